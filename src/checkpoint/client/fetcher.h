/* Reads a file on the server block by block, and ahead while it is read in order. */
#pragma once
#include "checkpoint/client/store.h"

#define FETCHES_MAX 8

/* A block of data, or a run of zeros. */
struct extent {
	struct chunk *chunk; /* the taker's to give back; NULL for zeros */
	struct payload payload; /* its taker must check the data against this */
	uint64_t end;
};

struct fetch {
	uint64_t offset;
	struct chunk *chunk;
	bool kept;
	struct outcome outcome;
	struct reply reply;
};

struct fetcher {
	struct adv_store *store;
	uint16_t handle;
	uint64_t size;
	const struct entry *expected; /* the manifest's entry, if the file has one */

	uint64_t next_offset; /* of a reader that goes in order */
	size_t first, count;
	struct fetch fetches[FETCHES_MAX];
};

/* `offset` is where a block starts, before the end. -EBADMSG if it is not what was expected. */
int fetcher_take(struct fetcher *fetcher, uint64_t offset, struct extent *extent);

/* Waits for what is on its way, and drops it. */
void fetcher_cancel(struct fetcher *fetcher);
