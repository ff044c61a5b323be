/*
 * Stands in front of pread(), pwrite(), fsync() and renameat(), for the whole process. Each call is
 * a line of the log, such as "fsync /tmp/x/dir" or "rename /tmp/x/a /tmp/x/b".
 */
#pragma once
#include <stdbool.h>

/* Empties the log, and ends any trap. */
void spy_reset(void);

/*
 * The `nth` call from now that matches the shell pattern first calls `action`, unless that is NULL,
 * and then fails with `error`, unless that is 0.
 */
void spy_trap(const char *pattern, int nth, int error, void (*action)(void));
bool spy_has_sprung(void);

/* Requires lines that match these patterns, which end with NULL, in this order. */
void spy_expect_order(const char *const *patterns);
/* The position of the last line that matches, or -1. */
int spy_find_last(const char *pattern);
