/* One attempt at one checkpoint, as it stands in the staging directory. Most needs the lock. */
#pragma once
#include "checkpoint/store/catalog.h"

struct attempt {
	struct list node; /* on the catalog's list until it is published or thrown away */
	struct list writers;
	char job[JOB_BYTES_MAX + 1];
	char name[CATALOG_NAME_BYTES];
	struct identity identity;
	int directory;
	uint32_t committed;
	bool superseded; /* a checkpoint of this number or a later one is complete */
};

/* Finds it among those with writers, or on disk, or makes it. Takes `ranks` from a committed rank.
 */
int attempt_get(struct catalog *catalog, const char *job, const struct identity *identity,
		struct attempt **attempt);

/* Once it has no writer: frees it, and throws its directory away unless that is of use. */
void attempt_put(struct catalog *catalog, struct attempt *attempt);

/* -EEXIST, or -EALREADY for this very attempt, if the number is complete and may not be replaced.
 */
int attempt_check_vacant(const struct catalog *catalog, const char *job,
			 const struct identity *identity);

/*
 * Once all ranks are committed: requires that they are still there, and unless `may_be_empty`,
 * that they hold data. This needs no lock, since nobody writes to it any more.
 */
int attempt_check_whole(const struct attempt *attempt, bool may_be_empty);

/* Makes it a complete checkpoint, durably, or else throws it away. */
int attempt_publish(struct catalog *catalog, struct attempt *attempt);

/* Fills a payload with the unfinished checkpoints of `job`, or of all for "", but the first `skip`.
 */
int attempts_list(struct catalog *catalog, const char *job, uint64_t skip, void *payload,
		  uint32_t *length);

/* NULL unless the attempt of that name has a writer. */
struct attempt *attempt_find(struct catalog *catalog, const char *name);

/* Returns the job, within `name`, or NULL if that is no attempt's name. */
const char *attempt_parse_name(const char *name, struct identity *identity);
