/*
 * Checkpoints: write them to `adverb serve`, and restore them on any host.
 *
 * A checkpoint has a job's name and a number, and holds the files of one or many ranks. Any number
 * of threads may share a store, a checkpoint or a file, but none may use what another is closing.
 *
 * A call that hears nothing from the server for the store's time-out fails with -ETIMEDOUT, and one
 * that loses the server with -ECONNRESET. The store is then of no more use: close it.
 *
 * Structs that the library passes to you may gain fields at their end.
 */
#ifndef ADVERB_CHECKPOINT_H
#define ADVERB_CHECKPOINT_H

#include <adverb/common.h>

struct adv_store;
struct adv_checkpoint;
struct adv_file;

/* ---- Stores: connections to a server ---- */

#define ADV_STORE_PORT 18791

enum adv_store_flags {
	ADV_STORE_ENCRYPT = 1 << 0, /* fail without a key. With one, encryption is the default */
	ADV_STORE_NO_ENCRYPT = 1 << 1, /* send data in the clear, if the other side says so too */
};

struct adv_store_options {
	size_t size;
	const char *server; /* HOST, HOST:PORT or [IPV6]:PORT; default: 127.0.0.1 */
	const char *key_file; /* default: adv_key_default_path(), if the server asks for a key */
	const char *device; /* default: the one on the way to the server */
	/* For chunks; default 8 MiB, at most 1 GiB. You get what the locked-memory limit allows. */
	uint64_t pool_bytes;
	uint64_t timeout_ns; /* default 2 minutes */
	uint64_t flags; /* enum adv_store_flags */
};

/* -EACCES if either side does not accept the other, -EUSERS if the server is full. */
ADV_API ADV_MUST_CHECK int adv_store_connect(const struct adv_store_options *options,
					     struct adv_store **store);

/* -EBUSY, and nothing is closed, while one of its checkpoints is open. Ignores NULL. */
ADV_API int adv_store_close(struct adv_store *store);

/* ---- Checkpoints ---- */

/* Numbers run from 0 to 2^63 - 1. These two stand in for one. */
#define ADV_CHECKPOINT_LATEST UINT64_MAX
#define ADV_CHECKPOINT_NEXT UINT64_MAX

enum adv_checkpoint_flags {
	ADV_CHECKPOINT_VERIFY = 1 << 0, /* to open: first have the server read and check it all */
	ADV_CHECKPOINT_ALLOW_EMPTY = 1
				     << 1, /* to write: complete it even if no rank has any data */
};

struct adv_checkpoint_options {
	size_t size;
	/*
	 * Names this run of the job: the same in all its ranks, and another after each restart. The
	 * parts of different attempts are never mixed. Writing needs one if `ranks` is above 1.
	 * Readers that give the same one get the same latest, even if a later one completes
	 * meanwhile, until their attempt completes one itself.
	 */
	uint64_t attempt;
	uint32_t rank; /* to write: from 0 */
	uint32_t ranks; /* to write: default 1; at most 2^20 */
	uint64_t flags; /* enum adv_checkpoint_flags */
};

enum adv_checkpoint_state {
	/* All ranks have committed. Of a checkpoint's writers, only the last is told so. */
	ADV_CHECKPOINT_COMPLETE = 1 << 0,
	ADV_CHECKPOINT_IN_MEMORY = 1 << 1, /* the server holds it in RAM: it is not on disk */
	ADV_CHECKPOINT_DAMAGED = 1 << 2, /* in a list: the last check found damage */
	ADV_CHECKPOINT_PINNED = 1 << 3, /* in a list: nothing removes or replaces it */
	/* In a list: it is never the latest, the server keeps others for it, and it may be
	   replaced. */
	ADV_CHECKPOINT_BAD = 1 << 4,
};

struct adv_checkpoint_info {
	const char *job;
	/* Of an opened latest: which later ones were passed over as damaged, and why. Or NULL. */
	const char *fallback;
	uint64_t number;
	uint64_t files; /* these three only in a list, over all ranks */
	uint64_t bytes;
	int64_t committed_s; /* since 1970, by the writers' clocks */
	uint32_t ranks;
	uint32_t state; /* enum adv_checkpoint_state */
	uint64_t attempt; /* of its writers */
	/* Of an unfinished one: the ranks that have not committed, as in "1,4-7,...". Else NULL. */
	const char *missing;
	uint32_t ranks_missing;
};

/*
 * Sets `rank` and `ranks`, and `attempt` unless that is set, from the variables of torchrun, Open
 * MPI's mpirun or Slurm's srun: the first of these that started this process. -ENOENT if none did.
 */
ADV_API ADV_MUST_CHECK int adv_checkpoint_ask_launcher(struct adv_checkpoint_options *options);

/*
 * Starts to write one rank of a checkpoint. ADV_CHECKPOINT_NEXT, for one rank only, takes the
 * number after the job's highest, or 1. A job's name is 1 to 128 bytes, without '/' or control
 * characters.
 *
 * -EEXIST: that number is complete, and neither known to be damaged nor marked bad.
 * -EALREADY: this rank of this attempt is committed. So ask again after a commit without an answer.
 * -EBUSY: another live writer has this rank of this attempt.
 * -ERANGE: the server keeps so few that it would remove this number at once.
 */
ADV_API ADV_MUST_CHECK int adv_checkpoint_begin(struct adv_store *store, const char *job,
						uint64_t number,
						const struct adv_checkpoint_options *options,
						struct adv_checkpoint **checkpoint);

/*
 * Ends all writing, and returns once the server has synced this rank. It does not wait for other
 * ranks. It fails if any write did. After adv_checkpoint_commit_async(), it waits for that outcome.
 *
 * The last rank gets -ENODATA if no rank has a byte of data, and the checkpoint is then dropped.
 */
ADV_API ADV_MUST_CHECK int adv_checkpoint_commit(struct adv_checkpoint *checkpoint);

/* Starts the commit on a thread of its own. You may begin the next checkpoint meanwhile. */
ADV_API ADV_MUST_CHECK int adv_checkpoint_commit_async(struct adv_checkpoint *checkpoint);

/* The outcome of a commit that was started, or -EINPROGRESS if it has none by the time-out. */
ADV_API ADV_MUST_CHECK int adv_checkpoint_wait(struct adv_checkpoint *checkpoint,
					       uint64_t timeout_ns);

/*
 * Opens a complete checkpoint to read any of its ranks; the server keeps it until it is closed.
 * ADV_CHECKPOINT_LATEST gives the highest number that the server finds whole in all ranks.
 * -ENOENT if there is none, -EBADMSG if there are only damaged ones. An error that may pass, such
 * as -EIO, is returned as it is, and no earlier checkpoint is taken.
 */
ADV_API ADV_MUST_CHECK int adv_checkpoint_open(struct adv_store *store, const char *job,
					       uint64_t number,
					       const struct adv_checkpoint_options *options,
					       struct adv_checkpoint **checkpoint);

/* Valid until it is closed. Do not read `state` while a commit is under way. */
ADV_API const struct adv_checkpoint_info *
adv_checkpoint_query(const struct adv_checkpoint *checkpoint);

/*
 * Closes it and its files. It waits for a commit that was started, and without one abandons what
 * was written. Ignores NULL.
 */
ADV_API void adv_checkpoint_close(struct adv_checkpoint *checkpoint);

/*
 * Calls `visit` for each complete checkpoint of `job`, or of all jobs if that is NULL, in rising
 * order. A result other than 0 ends the list, and is returned. `visit` may use the store.
 */
ADV_API ADV_MUST_CHECK int
adv_checkpoint_list(struct adv_store *store, const char *job,
		    int (*visit)(void *context, const struct adv_checkpoint_info *checkpoint),
		    void *context);

/* The same for each attempt that has ranks yet to commit, in no order. */
ADV_API ADV_MUST_CHECK int adv_checkpoint_list_unfinished(
	struct adv_store *store, const char *job,
	int (*visit)(void *context, const struct adv_checkpoint_info *checkpoint), void *context);

/* Sets and clears ADV_CHECKPOINT_PINNED and ADV_CHECKPOINT_BAD of a complete checkpoint. */
ADV_API ADV_MUST_CHECK int adv_checkpoint_mark(struct adv_store *store, const char *job,
					       uint64_t number, uint32_t set, uint32_t clear);

/* -EBUSY while it is being restored, and -EPERM while it is pinned. */
ADV_API ADV_MUST_CHECK int adv_checkpoint_remove(struct adv_store *store, const char *job,
						 uint64_t number);

/* ---- Files ---- */

struct adv_file_info {
	const char *name;
	const char *target; /* of a symbolic link, else NULL */
	uint64_t bytes;
	int64_t modified_s;
	uint32_t modified_ns;
	uint32_t mode; /* as st_mode: type and permissions */
};

/*
 * Makes a file in the rank that is being written. `name` is a relative path of up to 4,000 bytes,
 * without "." or ".."; its directories are made. A store can have 1,000 files open (-EMFILE).
 */
ADV_API ADV_MUST_CHECK int adv_file_create(struct adv_checkpoint *checkpoint, const char *name,
					   struct adv_file **file);

/*
 * Writes all of `data`, which is yours again on return. Where writes overlap the later one counts,
 * and gaps read as zeros. Small writes are gathered, so the error of one may come from a later
 * call. From 4 MiB the server fetches the data from where it is, unless it is to be encrypted.
 */
ADV_API ADV_MUST_CHECK int adv_file_write(struct adv_file *file, const void *data, size_t bytes,
					  uint64_t offset);

/* adv_file_write() at the file's end. Appends from several threads do not interleave. */
ADV_API ADV_MUST_CHECK int adv_file_append(struct adv_file *file, const void *data, size_t bytes);

/* Calls `visit` for each file of a rank of an opened checkpoint, by name; ends as a list does. */
ADV_API ADV_MUST_CHECK int
adv_checkpoint_files(struct adv_checkpoint *checkpoint, uint32_t rank,
		     int (*visit)(void *context, const struct adv_file_info *file), void *context);

/* Opens a file of any rank of an opened checkpoint. */
ADV_API ADV_MUST_CHECK int adv_file_open(struct adv_checkpoint *checkpoint, uint32_t rank,
					 const char *name, struct adv_file **file);

/*
 * Returns how many bytes it read: fewer than `bytes` only at the file's end. Reading in order
 * starts read-ahead. -EBADMSG if the data is not what its writer sent.
 */
ADV_API ADV_MUST_CHECK int64_t adv_file_read(struct adv_file *file, void *data, size_t bytes,
					     uint64_t offset);

ADV_API uint64_t adv_file_size(struct adv_file *file);

/* Optional. It does not wait for the disk; an error here fails the commit too. Ignores NULL. */
ADV_API int adv_file_close(struct adv_file *file);

#endif
