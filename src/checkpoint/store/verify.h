/* Compares the stored files of one rank with its manifest, in steps of a bounded length. */
#pragma once
#include "base/list.h"
#include "checkpoint/format/manifest.h"

#define VERIFIER_DONE 1

struct verifier {
	struct list node;
	struct identity identity;
	bool loaded;
	struct manifest manifest;
	size_t entry, block; /* the next to check */
	uint64_t offset;
};

/* Reads and checks the manifest RANK + `suffix`. Free its entries whatever the outcome. */
int manifest_load(int checkpoint, const struct identity *identity, const char *suffix,
		  struct manifest *manifest);

/*
 * Requires that manifest, and each file that it names at its size, without reading the data. Adds
 * the rank's size to `bytes`.
 */
int rank_check_presence(int checkpoint, const struct identity *identity, const char *suffix,
			uint64_t *bytes);

/* Opens a file of a rank, and requires that it has the entry's size. */
int stored_file_open(int checkpoint, uint32_t rank, const struct entry *entry);

struct verifier *verifier_create(const struct identity *checkpoint, uint32_t rank);
void verifier_free(struct verifier *verifier);

/* Returns 0 if there is more, VERIFIER_DONE, -EBADMSG for damage, or an error that may pass. */
int verifier_step(struct verifier *verifier, int checkpoint);
