/*
 * Requests and replies. They are SENDs on a client's first QP; a payload moves by the server's RDMA
 * READ or WRITE on any of its QPs.
 *
 * The client numbers its handles itself, so that it need not wait for one to open. The requests of
 * one handle are carried out in the order sent, and those of different handles in any order.
 */
#pragma once
#include "checkpoint/format/manifest.h"

#define REQUEST_BYTES_MAX 4288
#define REPLY_BYTES_MAX 640
#define REPLY_TEXT_MAX 447
#define SCAN_BLOCKS_MAX 16
#define PIECE_HEADER_BYTES 12
#define MISSING_TEXT_MAX 255

/* `base` is 0 for the served directory, or a handle from OP_BEGIN or OP_RESTORE. */
enum op {
	OP_PING,
	OP_CLOSE, /* any handle. Fails if a file that was being read has changed */
	OP_MAY_HAVE_CHANGED, /* a file that was read -> REPLY_UNSURE */

	OP_STAT, /* path -> payload: its entry */
	OP_RESOLVE, /* path -> payload: the same without links. Only where paths are the user's own
		     */
	OP_OPEN, /* path -> attributes */
	OP_LIST, /* -> payload: more entries, or none at the end */
	OP_READ, /* offset, length -> payload; or none, and the offset where the hole ends */
	OP_SCAN, /* offset, limit -> the blocks that are not zeros, up to the reply's offset */

	OP_CREATE, /* path, attributes -> offset: how much an earlier copy has left */
	OP_TRUNCATE, /* offset */
	OP_WRITE, /* payload: `limit` bytes for `offset`, and then pieces with headers */
	OP_FINISH, /* attributes. Syncs the file, names it, and closes the handle */
	OP_MKDIR, /* path */
	OP_SYMLINK, /* path, attributes, payload: the target */
	OP_SETTLE, /* path, and attributes unless their mode is 0. Syncs a directory */
	OP_REMOVE, /* path */

	/* For a mount. Those that open, change or find a file describe it in the reply. */
	OP_EDIT, /* path. Opens a file to write in place; makes it if `attributes` has a mode */
	OP_PUBLISH, /* syncs a file; an unfinished one gets its name, or `path` in its directory */
	OP_REDIRECT, /* path: the name that an unfinished file is to get. For "", it is unlinked */
	OP_CHANGE_FILE, /* attributes, as REQUEST_MODE and REQUEST_TIME say */
	OP_CHANGE_PATH, /* the same for a path */
	OP_RENAME, /* path, payload: the new path */
	OP_LINK, /* the same */
	OP_SPACE, /* path -> payload: a struct space */

	/* In these, `path` is a job. */
	OP_BEGIN, /* identity -> identity */
	OP_COMMIT, /* closes the handle */
	OP_RESTORE, /* identity -> identity */
	OP_VERIFY, /* one step */
	OP_CATALOG, /* offset: the least number -> payload: listings */
	OP_UNFINISHED, /* of all jobs for "". offset: how many to skip -> payload: listings */
	OP_DISCARD, /* identity */
	OP_MARK, /* identity. Sets the state bits in `offset`, and clears those in `limit` */
	OP_COUNT
};

enum request_flags {
	REQUEST_RECURSIVE = 1 << 0, /* OP_REMOVE */
	REQUEST_RESUMABLE = 1 << 1, /* OP_CREATE: keep what arrives, and use what was kept */
	REQUEST_STREAM = 1 << 2, /* OP_CREATE: the size is not known */
	REQUEST_MANIFEST = 1 << 3, /* OP_CREATE: the rank's manifest */
	REQUEST_JOBS = 1 << 4, /* OP_OPEN: the list of jobs */
	REQUEST_SYNC = 1 << 5, /* OP_CLOSE: sync the file */
	REQUEST_AT_MOST = 1 << 6, /* OP_RESTORE: the highest number up to the one given */
	REQUEST_AFRESH = 1 << 7, /* OP_RESTORE: forget what earlier checks found */
	REQUEST_MAY_BE_EMPTY = 1 << 8, /* OP_COMMIT */
	/* OP_MKDIR, OP_STAT, OP_SETTLE: leave, look for or remove the marker of a tree's copy. */
	REQUEST_MARKER = 1 << 9, /* `offset` tells the source */
	REQUEST_WATCH = 1 << 10, /* OP_OPEN: OP_MAY_HAVE_CHANGED will be asked */
	REQUEST_MODE = 1 << 11,
	REQUEST_TIME = 1 << 12, /* also OP_PUBLISH */
	/* OP_RENAME: replace nothing. OP_REMOVE: only an empty directory. */
	REQUEST_STRICT = 1 << 13,
	/* OP_WRITE, with the rank as `base`: the job's last checkpoint may have this payload. */
	REQUEST_MAY_BE_KNOWN = 1 << 14,
	REQUEST_HOME = 1 << 15, /* OP_RESOLVE: the path is "~" or "~USER" */
};

enum reply_flags {
	REPLY_CREATED = 1 << 0, /* OP_MKDIR */
	REPLY_COMPLETE = 1 << 1, /* OP_COMMIT: by this rank. OP_VERIFY: all is checked */
	REPLY_WAIT = 1 << 2, /* OP_VERIFY: others are checking the rest */
	REPLY_UNSURE = 1 << 3, /* OP_MAY_HAVE_CHANGED: only reading it again can tell */
	REPLY_MARKED = 1 << 4, /* OP_STAT */
	REPLY_ATTRIBUTES_REFUSED = 1 << 5, /* the file system keeps no mode, or no time */
	REPLY_HAS_PREDECESSOR = 1 << 6, /* OP_BEGIN: REQUEST_MAY_BE_KNOWN is worth giving */
	REPLY_PULLED = 1 << 7, /* to that flag: it was not known, and `offset` bytes had to move */
};

/* Of an encrypted payload. */
struct seal {
	uint64_t nonce;
	uint8_t tag[16];
};

struct payload {
	uint32_t length; /* in a request that fetches one: the room for it */
	struct checksum sum;
	struct seal seal;
};

struct request {
	uint8_t op;
	uint8_t slot; /* below WINDOW; the reply repeats it */
	uint16_t flags, handle, base;
	uint64_t offset, limit;
	uint64_t address; /* with `rkey`, the memory that the client offers for the payload */
	uint32_t rkey;
	struct payload payload;
	struct attributes attributes;
	struct identity identity;
	const char *path; /* NULL is "" */
};

struct reply {
	uint8_t slot;
	uint8_t block_count;
	uint16_t flags;
	uint16_t error; /* an errno, and then `text` says why */
	uint64_t offset;
	struct payload payload;
	struct attributes attributes;
	uint64_t inode;
	uint32_t links;
	struct identity identity;
	union {
		char text[REPLY_TEXT_MAX + 1];
		struct block blocks[SCAN_BLOCKS_MAX];
	};
};

/* One line of OP_CATALOG or OP_UNFINISHED. */
struct listing {
	struct summary summary;
	uint8_t state; /* enum adv_checkpoint_state */
	/* Only of an unfinished one. */
	uint32_t ranks_missing;
	char missing[MISSING_TEXT_MAX + 1];
	char job[JOB_BYTES_MAX + 1];
};

struct space {
	uint64_t bytes, free_bytes, available_bytes, files, free_files;
};

static inline bool op_sends_payload(enum op op)
{
	return op == OP_WRITE || op == OP_SYMLINK || op == OP_RENAME || op == OP_LINK;
}

static inline bool op_fetches_payload(enum op op)
{
	return op == OP_STAT || op == OP_RESOLVE || op == OP_LIST || op == OP_READ ||
	       op == OP_CATALOG || op == OP_UNFINISHED || op == OP_SPACE;
}

static inline struct payload payload_of(const void *data, uint32_t length)
{
	return (struct payload){ .length = length, .sum = checksum_of(data, length) };
}

/* -EBADMSG, with a message that names `path`, unless the data has its sum. NULL never has. */
int payload_check(const struct payload *payload, const void *data, const char *path);

/* Fails with -ESTALE, for a file that changed while it was being read. */
int source_changed(const char *path);

/* -EPROTO unless the reply to an OP_SCAN moves on, and keeps within what was asked. */
int scan_check(const struct request *request, const struct reply *reply);

void reply_describe(struct reply *reply, const struct stat *status);
/* Makes it the refusal of its request, with this thread's last message. */
void reply_fail(struct reply *reply, int error);

/* These return the size, or 0 if the message breaks a bound. */
size_t request_encode(struct request *request, uint8_t bytes[REQUEST_BYTES_MAX]);
size_t reply_encode(struct reply *reply, uint8_t bytes[REPLY_BYTES_MAX]);

bool request_decode(const void *bytes, size_t size, struct request *request,
		    char path[PATH_BYTES_MAX + 1]);
bool reply_decode(const void *bytes, size_t size, struct reply *reply);

/* What stands before each piece of an OP_WRITE but the first. */
void codec_piece(struct codec *codec, uint64_t *offset, uint32_t *length);
void codec_space(struct codec *codec, struct space *space);
void codec_listing(struct codec *codec, struct listing *listing);
