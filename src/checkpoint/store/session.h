/*
 * Carries out requests on a file system. The server has a session for each client. A copy has one
 * for its local side, so that both directions keep files safe by the same code.
 */
#pragma once
#include <pthread.h>

#include "checkpoint/format/protocol.h"

struct catalog;
struct handle;

struct session {
	/* NULL where paths are the user's own, and may lead anywhere: locally, and by ssh. */
	struct catalog *catalog;
	int root;
	int states; /* the directory of resume states; -1 to keep each beside its file */
	int watcher; /* an inotify instance, made on first need under `lock`; or -1 */
	pthread_mutex_t lock; /* of the table, and of each handle's users and failure */
	struct handle *handles[HANDLES_MAX];
};

void session_start(struct session *session, struct catalog *catalog, int root, int states);

/*
 * Requests for different handles may run at once. `payload` has room for the request's length, or
 * is NULL if what was sent did not prove to be the client's.
 */
void session_execute(struct session *session, const struct request *request, void *payload,
		     struct reply *reply);

/* For a write with REQUEST_MAY_BE_KNOWN, at any time before it runs: fills `payload` if it can. */
bool session_find_payload(struct session *session, const struct request *request, void *payload);

/* Whether a file or a rank is open. */
bool session_is_busy(struct session *session);

/* Closes all handles. No request may be running. */
void session_end(struct session *session);
