/*
 * Functions of this part fail as libadverb's do, by the same code: they return a negative errno,
 * and leave a message for their thread. The library does not export that code, so each has its own
 * message.
 */
#pragma once
#include "common/error.h"

const char *perf_last_error(void);

/* Passes on the result of a call to libadverb, and its message if it failed. */
static inline int perf_check(int result)
{
	return result < 0 ? fail(result, "%s", adv_last_error()) : result;
}
