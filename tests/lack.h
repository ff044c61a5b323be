/* A test that cannot run because of the machine, as opposed to one that does not apply. */
#pragma once
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

/* Says so, in the words that `make test` collects. Returns whether that is a failure. */
static inline bool report_lack(const char *what)
{
	const char *no_skips = getenv("NO_SKIPS");

	fprintf(stderr, "this machine lacks: %s\n", what);
	return no_skips && *no_skips;
}
