/*
 * Standing in for a function of libc. The files that do so may run before a sanitizer is ready,
 * and in signal handlers, so for all that is not ours they do no more than compare and pass on.
 */
#pragma once
#include "base/util.h"
#include "device/core/atomic.h"

#include <dlfcn.h>
#include <errno.h>

/*
 * The pattern may end in '*'. Without libc, whose string functions a sanitizer may not be ready to
 * intercept yet.
 */
bool forward_matches(const char *text, const char *pattern);

/* The function that would have been called without us, or NULL. */
void *forward_find(const char *name);

/*
 * The C name is ours and the symbol is theirs, because libc's headers rename and wrap these. The
 * next function is looked up at the start, since dlsym is not for signal handlers.
 */
#define ENTRY(type, name, parameters)                                                        \
	__attribute__((visibility("default"))) type export_##name parameters __asm__(#name); \
	static void *_Atomic next_##name;                                                    \
	static __attribute__((constructor)) void find_##name(void)                           \
	{                                                                                    \
		store_relaxed(&next_##name, forward_find(#name));                            \
	}                                                                                    \
	type export_##name parameters

/* `failed` is the result if there is no next function. */
#define FORWARD(name, failed, ...)                                                         \
	(likely(load_relaxed(&next_##name)) || (find_##name(), load_relaxed(&next_##name)) \
		 ? ((__typeof__(export_##name) *)load_relaxed(&next_##name))(__VA_ARGS__)  \
		 : (errno = ENOSYS, (failed)))
