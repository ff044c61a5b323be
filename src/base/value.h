/*
 * Values as people type them, and as adverb prints them. Each parser returns false unless all the
 * text, but for space around it, is one value. docs/cli.md has the rules.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define HOST_BYTES 256

bool parse_count(const char *text, uint64_t *count);
bool parse_size(const char *text, uint64_t *bytes);
/* A bare number is seconds. */
bool parse_time(const char *text, uint64_t *ns);
/* The unit must tell bits from bytes. */
bool parse_rate(const char *text, uint64_t *bytes_per_second);
/* 0 to 100, with or without its sign. */
bool parse_percent(const char *text, double *fraction);

/* HOST, HOST:PORT, [IPV6] or [IPV6]:PORT. `*port` stays as it is if the text names none. */
bool parse_host_port(const char *text, char host[HOST_BYTES], uint16_t *port);
