/*
 * An open file of a mount. All who have it open share one handle on the server, which carries out
 * their requests in order.
 *
 * A file that is made, or cut to nothing as it is opened, is a draft: an unfinished copy on the
 * server, until it is synced or closed. Writes are not waited for. The first failure, and a lost
 * connection with writes unsynced, fail all that follows.
 */
#pragma once
#include "checkpoint/client/fetcher.h"
#include "checkpoint/mount/mount.h"

struct range {
	uint64_t offset, bytes;
};

/* One open(). */
struct opening {
	struct list node;
	pid_t pid;
	bool is_writing;
	bool is_closed; /* as far as can be seen, its last descriptor is gone */
};

/* Under its node's `file_lock`. */
struct file {
	struct list openings;
	struct link *link;
	uint16_t handle;
	bool is_writable, is_draft;
	bool is_dirty; /* the server has changes that it has not synced */
	bool owes_time; /* the kernel has given `time`, which the server gets after the writes */
	struct timespec time;
	struct outcome outcome;
	bool has_had_reader;
	uint64_t written_bytes,
		evicted_bytes; /* in all; and from its start, out of the page cache */

	struct fetcher fetcher; /* unless it is writable */
	struct extent block; /* the last that was fetched, if its chunk could be kept */
	uint64_t block_start;
};

/* file.c. `new_mode` is 0 unless the file is to be made. */
int file_open(struct adv_mount *mount, struct node *node, int flags, mode_t new_mode, pid_t pid,
	      struct opening **opening);
/*
 * Writes BLOCK_BYTES at most. May set `spent` to a part that the caller is to evict from the page
 * cache; see `is_evicting`.
 */
int file_write(struct adv_mount *mount, struct node *node, const void *data, uint32_t bytes,
	       uint64_t offset, struct range *spent);
/* One close(), by that process. */
int file_flush(struct adv_mount *mount, struct node *node, struct opening *opening, pid_t pid);
int file_sync(struct adv_mount *mount, struct node *node);
void file_release(struct adv_mount *mount, struct node *node, struct opening *opening);
/* For any plain node. `which` has FUSE_SET_ATTR_MODE, _SIZE and _MTIME. */
int file_change(struct adv_mount *mount, struct node *node, const struct stat *wanted, int which);
/* Has a draft get that path in the end, or none for "". Returns 1 if it is a draft, and else 0. */
int file_redirect(struct adv_mount *mount, struct node *node, const char *path);
/* Drops it, if it is open, without a word to the server. */
void file_free(struct node *node);
/* With the lock: opens it again on a new connection if nothing was lost, or else fails. */
int file_connect(struct adv_mount *mount, struct node *node);

/* reading.c. Answers the request, unless it fails. */
int file_read(struct adv_mount *mount, struct node *node, fuse_req_t request, size_t bytes,
	      uint64_t offset);
/* With the lock: forgets what was read ahead. */
void file_stop_reading(struct file *file);
