/* The seed of a test program. */
#pragma once
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* From the first argument, which is a number or "random". Printed at once, in case of abort. */
static inline uint64_t seed_from_arguments(int argc, char **argv)
{
	uint64_t seed = argc < 2		     ? 1
			: !strcmp(argv[1], "random") ? (uint64_t)time(NULL)
						     : strtoull(argv[1], NULL, 0);

	printf("seed %" PRIu64 "\n", seed);
	fflush(stdout);
	return seed;
}
