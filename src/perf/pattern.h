/* The contents of messages, for --verify and --access_recv. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* Every byte depends on its place and on `key`, so that stale and misplaced data show. */
void perf_pattern_fill(void *data, size_t bytes, uint64_t key);

/* Fails with the first byte that differs. `message` is only for that text. */
int perf_pattern_check(const void *data, size_t bytes, uint64_t key, uint64_t message);

/* The same for the word that an atomic fetched. */
int perf_pattern_check_word(uint64_t found, uint64_t due, uint64_t atomic);

/* Reads every word. */
void perf_touch(const void *data, size_t bytes);
