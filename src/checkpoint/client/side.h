/* The server's file system or the local one, behind the same requests. */
#pragma once
#include "checkpoint/client/store.h"
#include "checkpoint/store/session.h"

struct side {
	struct adv_store *store; /* which lends chunks and handles to the local side too */
	struct session *local; /* NULL for the server */
	uint16_t base;
};

/* Whether its paths are a user's own, which may lead anywhere, and not beneath a served directory.
 */
static inline bool side_is_native(const struct side *side)
{
	return side->local || side->store->has_any_path;
}

#define PATH_ROOM (PATH_BYTES_MAX + 2)

/* Checks a user's path. A native one keeps a slash at its end, which makes a link its directory. */
int side_settle_path(const struct side *side, const char *given, char path[PATH_ROOM]);

/* Sends a request whose payload is a text, and waits. */
int side_call_with_text(const struct side *side, struct request *request, const char *text,
			struct reply *reply);

/* As store_send() and store_call(). The local side has done all by the time that they return. */
void side_send(const struct side *side, struct request *request, struct chunk *chunk,
	       struct outcome *outcome, struct reply *reply);
int side_call(const struct side *side, struct request *request, struct chunk *chunk,
	      struct reply *reply);

/* Calls, and returns the checked payload in a chunk that the caller gives back. */
int side_fetch(const struct side *side, struct request *request, struct chunk **chunk,
	       struct codec *payload, struct reply *reply);

/* The path without links, of a native side. `flags` may be REQUEST_HOME. Free it. */
int side_resolve(const struct side *side, const char *path, uint16_t flags, char **resolved);

/* Free `entry` or `entries` whatever the outcome. The list is sorted, and has only plain names. */
int side_stat(const struct side *side, const char *path, struct entry *entry);
/* The same for any OP_STAT. */
int side_describe(const struct side *side, struct request *request, struct entry *entry,
		  struct reply *reply);
int side_list(const struct side *side, const char *path, uint16_t flags, struct entries *entries);
