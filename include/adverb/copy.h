/*
 * Files and trees to and from `adverb serve`: what `adverb cp`, `ls` and `rm` do.
 *
 * A path on the server is relative to the directory that it serves; "" is that directory.
 */
#ifndef ADVERB_COPY_H
#define ADVERB_COPY_H

#include <adverb/checkpoint.h>

enum adv_copy_flags {
	ADV_COPY_RECURSIVE = 1 << 0,
	ADV_COPY_FOLLOW_LINKS = 1 << 1, /* copy what links lead to; not from a served directory */
	ADV_COPY_KEEP_LINKS = 1 << 2, /* to save: store as a link even one that leads outside */
	ADV_COPY_DELETE = 1 << 3, /* to restore: remove the files that no rank has */
	ADV_COPY_MERGE = 1 << 4, /* to restore: leave them */
	ADV_COPY_MAKE_PARENTS = 1 << 5, /* make the directories on the way to the destination */
	ADV_COPY_DRY_RUN =
		1 << 6, /* only call `on_file`. A checkpoint must not be committed after it */
};

/* In place of a rank to restore: each, into a directory that has its number. */
#define ADV_ALL_RANKS UINT32_MAX

/* The library owns this struct, and may add to its end. */
struct adv_copy_progress {
	uint64_t files_total, files_done;
	uint64_t bytes_total; /* 0 for a pipe */
	uint64_t bytes_done; /* with holes, and with what the destination had already */
	uint64_t bytes_sent;
};

struct adv_copy_options {
	size_t size;
	/* Called on the caller's thread, about ten times a second and at the end. */
	void (*on_progress)(void *context, const struct adv_copy_progress *progress);
	void *context;
	uint64_t flags; /* enum adv_copy_flags */
	/* Told of each file that was copied, and with a NULL `from` of each removed. Any thread. */
	void (*on_file)(void *context, const char *from, const char *to);
	/* Told of warnings, and of each file that fails after the first. Any thread. */
	void (*on_notice)(void *context, const char *text);
	/*
	 * Shell patterns for what to leave out of trees, and then NULL. One matches the last names
	 * of a path; with '/' in front, the whole path within the tree; with '/' behind, only
	 * directories.
	 */
	const char *const *excludes;
	const char
		*member; /* to restore: only this file or tree of the rank, as `cp` would copy it */
	uint64_t bytes_per_second; /* default: no limit */
};

/*
 * These two copy as `cp -p` does: into `destination` if that is a directory, and else to that name.
 * `sources` ends with NULL. The local path "-" is standard input or output. They return 0 once all
 * is synced. After a failure each file is either as it was or whole, and the same call resumes.
 * A file that changes, vanishes or cannot be read fails alone: the rest is copied, and the first
 * failure is returned.
 */
ADV_API ADV_MUST_CHECK int adv_copy_to_store(struct adv_store *store, const char *const *sources,
					     const char *destination,
					     const struct adv_copy_options *options);
ADV_API ADV_MUST_CHECK int adv_copy_from_store(struct adv_store *store, const char *const *sources,
					       const char *destination,
					       const struct adv_copy_options *options);

/*
 * Adds local files and trees to the rank that is being written, each under its last name, and
 * standard input as "stdin". If the only source is a directory, its contents are added instead.
 * -EXDEV if a link leads to data that would not be in the checkpoint.
 */
ADV_API ADV_MUST_CHECK int adv_copy_to_checkpoint(struct adv_checkpoint *checkpoint,
						  const char *const *sources,
						  const struct adv_copy_options *options);

/*
 * Restores a rank of an opened checkpoint into the directory `destination`, which is made if need
 * be; or to standard output, if that is "-" and the rank has just one file.
 * -ENOTEMPTY if the directory has files that no rank has. After any failure it is as it was.
 */
ADV_API ADV_MUST_CHECK int adv_copy_from_checkpoint(struct adv_checkpoint *checkpoint,
						    uint32_t rank, const char *destination,
						    const struct adv_copy_options *options);

/* Calls `visit` for the file at `path`, or for each entry of that directory, by name. */
ADV_API ADV_MUST_CHECK int
adv_store_list(struct adv_store *store, const char *path,
	       int (*visit)(void *context, const struct adv_file_info *file), void *context);

/*
 * Calls `visit` for each path that matches a shell pattern, by name. A name that exists stands for
 * itself, and so does a pattern that matches nothing.
 */
ADV_API ADV_MUST_CHECK int adv_store_glob(struct adv_store *store, const char *pattern,
					  int (*visit)(void *context, const char *path),
					  void *context);

/* Removes a file, and any unfinished copy to it; with ADV_COPY_RECURSIVE a tree too. */
ADV_API ADV_MUST_CHECK int adv_store_remove(struct adv_store *store, const char *path,
					    uint64_t flags);

#endif
