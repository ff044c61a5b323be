/* A group of processes that measure something together. Any failure ends the whole program. */
#pragma once
#include <stddef.h>

/* Zeroed memory that the members of a later group_run share with each other and their parent. */
void *group_shared_memory(size_t length_bytes);

/*
 * Runs `member` in `size` new processes and waits for them, for a minute at most. Members are
 * pinned, each to a CPU of its own, if there are enough.
 */
void group_run(int size, void (*member)(int rank));

/* Pins the calling thread as group_run pins that member. */
void group_pin(int rank, int size);

/* Returns once every member has called it. */
void group_barrier(void);

/* The median time of one call of `step`. Calls are timed in batches, to leave out the clock. */
double group_median_ns(void (*step)(void), int batches);

/* The calls of `step` that group_median_ns makes for each batch. */
enum { GROUP_BATCH_STEPS = 16 };

/* Moves this process to the host whose network namespace is the file at `path`. */
void group_enter_host(const char *path);
