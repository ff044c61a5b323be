/* How a function fails: a negative errno, and a message for adv_last_error(). */
#pragma once
#include <adverb/common.h>
#include <errno.h>

#define ERROR_TEXT_BYTES 512

/* These three keep errno. The first only stores the pointer, and so suits a hot path. */
void error_set_literal(const char *text);
__attribute__((cold, format(printf, 1, 2))) void error_set(const char *format, ...);
/* Appends what errno means and, where it has a usual cure, that. */
__attribute__((cold, format(printf, 1, 2))) void error_set_errno(const char *format, ...);

static inline int negative_errno(void)
{
	int error = -errno;

	return error < 0 ? error : -EIO;
}

#define fail(error, ...) (error_set(__VA_ARGS__), (error))
#define fail_errno(...) (error_set_errno(__VA_ARGS__), negative_errno())
/* For the verbs calls that return an errno. Some providers return -1 and set errno instead. */
#define fail_verbs(result, ...) (errno = (result) > 0 ? (result) : errno, fail_errno(__VA_ARGS__))
#define fail_no_memory() fail(-ENOMEM, "out of memory")
