/* Numbers as a command line gives them. Each parser returns false unless all the text is one. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

bool perf_parse_count(const char *text, uint64_t *count);
/* With one of size_units. As in qperf, the number may have an exponent. */
bool perf_parse_size(const char *text, uint64_t *bytes);
/* Seconds, or with ns, us, ms, s, m, h or d. */
bool perf_parse_time(const char *text, uint64_t *ns);
/* With a unit, which tells bits from bytes: 10GB/s, 10GB/sec, 10GB or 80Gb/s. */
bool perf_parse_bandwidth(const char *text, uint64_t *bytes_per_second);
