/*
 * A file on its way to its final name. It stands beside that name, under one that follows from it,
 * so that the next try finds it. Its writer holds a lock on it, and only a holder of that lock may
 * rename or remove it. Where the file system has no locks, a later writer takes the name from an
 * earlier one, which then fails. Failures return -1 and set errno.
 */
#pragma once
#include "checkpoint/format/entry.h"

#define PARTIAL_NAME_BYTES 56

struct partial {
	int directory; /* owned */
	int states; /* the directory of resume states; borrowed */
	int fd; /* borrowed */
	bool is_unlocked; /* another writer may take its name */
	char name[PARTIAL_NAME_BYTES]; /* "" once it has its final name */
	char state_name[PARTIAL_NAME_BYTES]; /* "" if it has no resume state */
};

/* Whether `name` is one of those that unfinished copies use. */
bool is_partial_name(const char *name);

/* A name of that kind that follows from `text`. */
void partial_name_for(char name[PARTIAL_NAME_BYTES], const char *text);
/* A name of that kind that nobody else has. */
void partial_unique_name(char name[PARTIAL_NAME_BYTES]);

/*
 * Returns a descriptor for the partial of `path`, whose last name is in `partial->directory`. With
 * a `source`, it gets a resume state, and keeps what a copy of the same source left; else it is
 * empty.
 */
int partial_open(struct partial *partial, const char *path, const struct attributes *source);

/* The file must be synced. EBUSY if another writer has taken its place. */
int partial_rename(struct partial *partial, const char *leaf);

/* Whether this user's files in `directory` get that owner, as they may not on NFS. */
bool is_own_file(int directory, const struct stat *status);

/* Before its descriptor is closed. */
void partial_remove(struct partial *partial);

/* Removes what an unfinished copy to `path` left, unless it is at work. True if there was any. */
bool partial_discard(int directory, int states, const char *path);

/* As rmdir(), but the partials of writers that are gone do not count. */
int partials_remove_directory(int parent, const char *name);

/* Discards the unfinished copies beneath `root` that nobody has written to since that time. */
void partials_sweep(int root, int states, int64_t before_s);
