/*
 * The checkpoints of a server.
 *
 *	@JOB/NUMBER/RANK/...  and  RANK.manifest	complete
 *	.adverb/staging/NUMBER.ATTEMPT.JOB/...		the same, while ranks are missing
 *	.adverb/trash/					on their way out
 *
 * A checkpoint comes and goes by one rename of its directory, under `lock`.
 */
#pragma once
#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"
#include "checkpoint/format/protocol.h"

#define PRIVATE_DIRECTORY ".adverb"
#define DAMAGE_NOTE "damaged" /* in a checkpoint's directory: what the last check found */
#define PINNED_NOTE "pinned" /* there too, and empty: the marks that users set */
#define BAD_NOTE "bad"
#define CATALOG_NAME_BYTES (JOB_BYTES_MAX + 48)
#define CEILINGS 1024

/* The highest number that one attempt's readers may get. */
struct ceiling {
	char job[JOB_BYTES_MAX + 1];
	uint64_t attempt;
	uint64_t below; /* that number + 1; 0 if the job had none */
};

struct catalog {
	/* The owner sets these before catalog_open(). */
	int root;
	uint32_t keep;
	uint64_t quota_bytes;
	void (*on_notice)(void *context, const char *text);
	void *context;

	int staging, trash;
	_Atomic uint64_t used_bytes; /* counted only with a quota */
	atomic_bool has_trash, draining;
	pthread_mutex_t trash_lock; /* held while the trash is emptied */

	pthread_mutex_t lock;
	struct list attempts, readings;
	struct ceiling ceilings[CEILINGS];
	size_t ceilings_made;
};

/* A checkpoint with either is not the latest, does not count for `keep`, and may be replaced. */
#define UNUSABLE (ADV_CHECKPOINT_DAMAGED | ADV_CHECKPOINT_BAD)

/* A job's complete checkpoints, in rising order. */
struct numbers {
	uint64_t *at;
	size_t count, room;
};

/* Finishes or clears whatever a server that died left. */
int catalog_open(struct catalog *catalog);
void catalog_close(struct catalog *catalog);

__attribute__((format(printf, 2, 3))) void catalog_notice(const struct catalog *catalog,
							  const char *format, ...);

/* Fills a payload with the listings from `from` on, and sets its length. */
int catalog_list(struct catalog *catalog, const char *job, uint64_t from, void *payload,
		 uint32_t *length);
int catalog_discard(struct catalog *catalog, const char *job, uint64_t number);
/* Sets and clears bits of ADV_CHECKPOINT_PINNED and ADV_CHECKPOINT_BAD, durably. */
int catalog_mark(struct catalog *catalog, const char *job, uint64_t number, uint64_t set,
		 uint64_t clear);
void catalog_empty_trash(struct catalog *catalog);

/* Counts space against the quota, or fails. A negative amount gives space back. */
int catalog_charge(struct catalog *catalog, int64_t bytes);

/* ---- For the other files of the catalog. All need `lock`, but for the last two. ---- */

/* None if there is no such job. Free `numbers->at`. */
int catalog_numbers(const struct catalog *catalog, const char *job, struct numbers *numbers);
/* "@JOB/NUMBER" */
void catalog_name(char name[CATALOG_NAME_BYTES], const char *job, uint64_t number);
/* Returns the checkpoint's directory, or fails with -ENOENT. */
int catalog_open_checkpoint(const struct catalog *catalog, const char *job, uint64_t number);
/* Which of ADV_CHECKPOINT_DAMAGED, _PINNED and _BAD its notes say; or fails, also with -ENOENT. */
int catalog_marks(const struct catalog *catalog, const char *job, uint64_t number);
/* The oldest number that `keep` keeps, or 0 while the job has fewer. */
uint64_t catalog_oldest_kept(const struct catalog *catalog, const char *job);
void catalog_prune(struct catalog *catalog, const char *job);
/* Returns -1 and sets errno if it cannot. */
int catalog_throw_away(struct catalog *catalog, int directory, const char *name);

/* Reads the header of the file RANK + `suffix`. -EBADMSG if that is missing too. */
int summary_read(int directory, uint32_t rank, const char *suffix, struct summary *summary);
/* What a failed read of a checkpoint's file comes to: damage, or a trouble that may pass. */
int damage_unless_passing(int error);
