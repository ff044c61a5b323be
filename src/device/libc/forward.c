/* Finding the functions of libc that ours stand in front of. */
#include "device/libc/forward.h"

/* Before glibc 2.36, a plain search from here gives the oldest version of a function. */
static const struct {
	const char *name, *version;
} revised[] = { { "glob", "GLIBC_2.27" }, { "glob64", "GLIBC_2.27" }, { "realpath", "GLIBC_2.3" } };

bool forward_matches(const char *text, const char *pattern)
{
	for (; *text && *text == *pattern; text++)
		pattern++;
	return *text == *pattern || *pattern == '*';
}

void *forward_find(const char *name)
{
	int error = errno;
	void *function = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(revised); i++)
		if (forward_matches(name, revised[i].name))
			function = dlvsym(RTLD_NEXT, name, revised[i].version);
	if (!function && !(function = dlsym(RTLD_NEXT, name)))
		dlerror();
	errno = error;
	return function;
}
