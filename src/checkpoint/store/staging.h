/*
 * Checkpoints that are being written. Each attempt at a number has a directory of its own. A rank
 * is committed once its manifest has its name there, and the last one to commit moves the directory
 * among the complete checkpoints.
 */
#pragma once
#include "checkpoint/store/catalog.h"

#define MANIFEST_PART_SUFFIX ".part"

struct attempt;

/* The live writer of one rank. */
struct rank {
	struct list node;
	struct attempt *attempt;
	struct identity identity;
	int directory; /* of its files */
	int attempt_directory; /* borrowed; where its manifest goes */
	struct predecessor *predecessor; /* or NULL */
	bool committed;
};

/* Settles `identity->number`, if that is ADV_CHECKPOINT_NEXT. */
int staging_begin(struct catalog *catalog, const char *job, struct identity *identity,
		  struct rank **rank);

/* Its files, and its manifest under MANIFEST_PART_SUFFIX, must be synced. */
int staging_commit(struct catalog *catalog, struct rank *rank, bool may_be_empty, bool *complete);

/* Clears the rank unless it is committed, and frees it. */
void staging_leave(struct catalog *catalog, struct rank *rank);

/* At the start: clears ranks that were not committed, and completes what needed only a rename. */
void staging_recover(struct catalog *catalog);

/* Clears the attempts that have no writer, and have not changed since that time. */
void staging_sweep(struct catalog *catalog, int64_t before_s);
