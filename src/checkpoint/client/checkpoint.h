/* An open checkpoint, and what its files have in common. */
#pragma once
#include "base/list.h"
#include "checkpoint/client/store.h"

enum checkpoint_phase { PHASE_READING, PHASE_WRITING, PHASE_COMMITTING, PHASE_ENDED };

struct adv_checkpoint {
	struct adv_store *store;
	struct adv_checkpoint_info info;
	char job[JOB_BYTES_MAX + 1];
	struct identity identity;
	uint16_t handle; /* 0 once a commit has closed it */
	bool may_be_empty, has_predecessor;
	struct outcome outcome; /* of all writing, and of the commit */

	pthread_mutex_t lock; /* taken before a file's */
	pthread_cond_t ended;
	_Atomic enum checkpoint_phase phase;
	struct list files;
	bool has_committer;
	pthread_t committer;
	struct manifest *manifests; /* reading: one for each rank, zeroed until it is loaded */
	char *fallback;

	pthread_mutex_t entries_lock; /* taken last */
	struct entries entries; /* writing: the files that have ended */
};

struct adv_file {
	struct list node;
	struct adv_checkpoint *checkpoint;
	pthread_mutex_t lock; /* of the rest, and of the reader or writer that it is part of */
	bool writes;
	uint16_t handle; /* 0 once it has ended */
	uint64_t size;
};

/* Reads the options, and makes a checkpoint that has no handle yet. */
int checkpoint_new(struct adv_store *store, const char *job,
		   const struct adv_checkpoint_options *given,
		   struct adv_checkpoint_options *options, struct adv_checkpoint **checkpoint);
/* Takes over the handle and the identity that the server gave. */
void checkpoint_adopt(struct adv_checkpoint *checkpoint, uint16_t handle,
		      const struct identity *identity);
/* Fails unless it is being read, or written. */
int checkpoint_require(const struct adv_checkpoint *checkpoint, enum checkpoint_phase phase);
void checkpoint_add_file(struct adv_checkpoint *checkpoint, struct adv_file *file);

/* commit.c. Moves `entry` into the rank's manifest, or frees it. */
int checkpoint_add_entry(struct adv_checkpoint *checkpoint, struct entry *entry);

/* Lets the server take the payload of a write from the job's last checkpoint. True if it may. */
bool checkpoint_offer_known(const struct adv_checkpoint *checkpoint, struct request *write);

/* restore.c. The entries last until the checkpoint is closed. */
int checkpoint_entries(struct adv_checkpoint *checkpoint, uint32_t rank,
		       const struct entries **entries);
/* Opens the stored file of a manifest's entry. -EBADMSG if it is missing, or has another size. */
int checkpoint_open_stored(struct adv_checkpoint *checkpoint, uint32_t rank,
			   const struct entry *entry, uint16_t *handle);

/* writer.c. Sends what is left, without waiting for the disk; nothing can be written after it. */
int writer_end(struct adv_file *file);
/* These two free what the file has, but for its handle and itself. */
void writer_release(struct adv_file *file);
void reader_release(struct adv_file *file);
