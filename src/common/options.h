/* Reads the options that a caller gives, whichever version of the headers it was built with. */
#pragma once
#include "base/util.h"
#include "common/error.h"

/* Copies `given`, which may be NULL, shorter or longer, into `copy`, and zeroes the rest. */
int options_copy(void *copy, size_t size, const void *given);

/* Gives a zero `*value` its default. Fails, naming the option, if it is above `limit`. */
int option_settle(uint32_t *value, const char *name, uint32_t fallback, uint32_t limit);

int option_check_flags(uint64_t flags, const char *name, uint64_t known);

static inline int timeout_check(uint64_t timeout_ns)
{
	if (likely(timeout_ns <= ADV_TIMEOUT_MAX))
		return 0;
	return fail(-EINVAL, "a time-out may be at most a day; wait in a loop for longer");
}

/* Fills a caller's struct, which begins with its size and may be shorter or longer than `ours`. */
int info_copy(void *theirs, const void *ours, size_t size);
