/* Keeps a session's handles, checks that a request fits them, and dispatches it. */
#include "checkpoint/store/session.h"

#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/format/names.h"
#include "checkpoint/store/attempt.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/operation.h"
#include "checkpoint/store/predecessor.h"
#include "checkpoint/store/reading.h"
#include "checkpoint/store/staging.h"

#define ANY_HANDLE (HANDLE_INPUT | HANDLE_DIRECTORY | HANDLE_OUTPUT | HANDLE_RANK | HANDLE_READING)

static int do_ping(struct operation *operation)
{
	(void)operation;
	return 0;
}

static int do_close(struct operation *operation)
{
	return operation->handle->kind == HANDLE_INPUT ? input_check_unchanged(operation) : 0;
}

static int do_begin(struct operation *operation)
{
	int error;

	operation->reply->identity = operation->request->identity;
	error = staging_begin(operation->session->catalog, operation->request->path,
			      &operation->reply->identity, &operation->handle->rank);
	if (!error && operation->handle->rank->predecessor)
		operation->reply->flags = REPLY_HAS_PREDECESSOR;
	return error;
}

/* The handle is out of the table by now, so nothing can start to use it. */
static int do_commit(struct operation *operation)
{
	struct session *session = operation->session;
	bool complete = false;
	int error = 0;

	pthread_mutex_lock(&session->lock);
	if (operation->handle->users > 1)
		error = fail(-EBUSY, "the rank still has an open file");
	else if (operation->handle->error)
		error = fail(operation->handle->error, "the rank has a file that failed");
	pthread_mutex_unlock(&session->lock);
	error = error
			?: staging_commit(session->catalog, operation->handle->rank,
					  operation->request->flags & REQUEST_MAY_BE_EMPTY,
					  &complete);
	operation->reply->flags = complete ? REPLY_COMPLETE : 0;
	return error;
}

static int do_restore(struct operation *operation)
{
	const struct request *request = operation->request;

	int error;

	operation->reply->identity = request->identity;
	error = reading_take(operation->session->catalog, request->path,
			     &operation->reply->identity, request->flags,
			     &operation->handle->reading);
	if (!error)
		operation_describe(operation, reading_directory(operation->handle->reading));
	return error;
}

static int do_verify(struct operation *operation)
{
	int result = reading_verify(operation->session->catalog, operation->handle->reading);

	operation->reply->flags = (uint16_t)(result > 0 ? result : 0);
	return result < 0 ? result : 0;
}

static int do_catalog(struct operation *operation)
{
	const struct request *request = operation->request;

	operation->reply->payload.length = request->payload.length;
	return (request->op == OP_CATALOG ? catalog_list : attempts_list)(
		operation->session->catalog, request->path, request->offset, operation->payload,
		&operation->reply->payload.length);
}

static int do_discard(struct operation *operation)
{
	return catalog_discard(operation->session->catalog, operation->request->path,
			       operation->request->identity.number);
}

static int do_mark(struct operation *operation)
{
	const struct request *request = operation->request;

	return catalog_mark(operation->session->catalog, request->path, request->identity.number,
			    request->offset, request->limit);
}

static const struct rule {
	int (*execute)(struct operation *operation);
	enum handle_kind opens; /* do_open() may make it a directory's */
	unsigned int uses, bases; /* the kinds that it takes */
	bool closes, names_job;
} rules[OP_COUNT] = {
	[OP_PING] = { .execute = do_ping },
	[OP_CLOSE] = { do_close, .uses = ANY_HANDLE, .closes = true },
	[OP_MAY_HAVE_CHANGED] = { do_may_have_changed, .uses = HANDLE_INPUT },
	[OP_STAT] = { .execute = do_stat },
	[OP_RESOLVE] = { .execute = do_resolve },
	[OP_OPEN] = { do_open, .opens = HANDLE_INPUT, .bases = HANDLE_READING },
	[OP_LIST] = { do_list, .uses = HANDLE_DIRECTORY },
	[OP_READ] = { do_read, .uses = HANDLE_INPUT | HANDLE_OUTPUT },
	[OP_SCAN] = { do_scan, .uses = HANDLE_INPUT | HANDLE_OUTPUT },
	[OP_CREATE] = { do_create, .opens = HANDLE_OUTPUT, .bases = HANDLE_RANK },
	[OP_TRUNCATE] = { do_truncate, .uses = HANDLE_OUTPUT },
	[OP_WRITE] = { do_write, .uses = HANDLE_OUTPUT, .bases = HANDLE_RANK },
	[OP_FINISH] = { do_finish, .uses = HANDLE_OUTPUT, .closes = true },
	[OP_MKDIR] = { do_mkdir, .bases = HANDLE_RANK },
	[OP_SYMLINK] = { do_symlink, .bases = HANDLE_RANK },
	[OP_SETTLE] = { .execute = do_settle },
	[OP_REMOVE] = { .execute = do_remove },
	[OP_EDIT] = { do_edit, .opens = HANDLE_OUTPUT },
	[OP_PUBLISH] = { do_publish, .uses = HANDLE_OUTPUT },
	[OP_REDIRECT] = { do_redirect, .uses = HANDLE_OUTPUT },
	[OP_CHANGE_FILE] = { do_change, .uses = HANDLE_INPUT | HANDLE_OUTPUT },
	[OP_CHANGE_PATH] = { .execute = do_change },
	[OP_RENAME] = { .execute = do_rename },
	[OP_LINK] = { .execute = do_rename },
	[OP_SPACE] = { .execute = do_space },
	[OP_BEGIN] = { do_begin, .opens = HANDLE_RANK, .names_job = true },
	[OP_COMMIT] = { do_commit, .uses = HANDLE_RANK, .closes = true },
	[OP_RESTORE] = { do_restore, .opens = HANDLE_READING, .names_job = true },
	[OP_VERIFY] = { do_verify, .uses = HANDLE_READING },
	[OP_CATALOG] = { do_catalog, .names_job = true },
	[OP_UNFINISHED] = { .execute = do_catalog },
	[OP_DISCARD] = { do_discard, .names_job = true },
	[OP_MARK] = { do_mark, .names_job = true },
};

void session_start(struct session *session, struct catalog *catalog, int root, int states)
{
	*session = (struct session){
		.catalog = catalog, .root = root, .states = states, .watcher = -1
	};
	pthread_mutex_init(&session->lock, NULL);
}

void handle_hold(struct session *session, struct handle *handle)
{
	pthread_mutex_lock(&session->lock);
	handle->users++;
	pthread_mutex_unlock(&session->lock);
}

static void handle_free(struct handle *handle)
{
	close_if_open(handle->fd);
	free(handle->error_text);
	free(handle->path);
	free(handle);
}

void handle_drop(struct session *session, struct handle *handle)
{
	bool last;

	pthread_mutex_lock(&session->lock);
	last = !--handle->users;
	pthread_mutex_unlock(&session->lock);
	if (!last)
		return;
	if (handle->kind == HANDLE_INPUT)
		watch_end(session, handle);
	else if (handle->kind == HANDLE_DIRECTORY)
		closedir(handle->directory.stream);
	else if (handle->kind == HANDLE_OUTPUT)
		output_release(session, handle);
	else if (handle->kind == HANDLE_RANK)
		staging_leave(session->catalog, handle->rank);
	else if (handle->kind == HANDLE_READING)
		reading_release(session->catalog, handle->reading);
	handle_free(handle);
}

void handle_spoil(struct session *session, struct handle *handle, int error)
{
	pthread_mutex_lock(&session->lock);
	if (!handle->error) {
		handle->error = error;
		handle->error_text = strdup(adv_last_error());
	}
	pthread_mutex_unlock(&session->lock);
}

/* Whatever it finds is the operation's to drop, even if it fails. */
static int find_handles(struct operation *operation, const struct rule *rule)
{
	const struct request *request = operation->request;
	struct handle **table = operation->session->handles, *own = table[request->handle];

	if (request->base) {
		if (!table[request->base] || !(table[request->base]->kind & rule->bases))
			return fail(-EBADF, "the checkpoint is not open");
		operation->base = table[request->base];
		operation->base->users++;
	}
	if (rule->opens && (own || !request->handle))
		return fail(-EBADF, "handle %u is not free", request->handle);
	if (!rule->uses)
		return 0;
	if (!own || !(own->kind & rule->uses))
		return fail(-EBADF, "handle %u is not open for that", request->handle);
	operation->handle = own;
	if (rule->closes)
		table[request->handle] = NULL;
	if (own->error && request->op != OP_CLOSE)
		return fail(own->error, "%s", own->error_text ?: "an earlier request failed");
	return 0;
}

static int open_handle(struct operation *operation, const struct rule *rule)
{
	struct handle *handle = calloc(1, sizeof(*handle));
	struct session *session = operation->session;
	int error;

	if (!handle)
		return fail_no_memory();
	handle->kind = rule->opens;
	handle->users = 1;
	handle->fd = -1;
	handle->path = strdup(operation->request->path);
	operation->handle = handle;
	error = handle->path ? rule->execute(operation) : fail_no_memory();
	operation->handle = NULL;
	if (error) {
		handle_free(handle);
		return error;
	}
	pthread_mutex_lock(&session->lock);
	session->handles[operation->request->handle] = handle;
	pthread_mutex_unlock(&session->lock);
	return 0;
}

static int run(struct operation *operation, const struct rule *rule)
{
	const struct request *request = operation->request;
	int error;

	pthread_mutex_lock(&operation->session->lock);
	error = find_handles(operation, rule);
	pthread_mutex_unlock(&operation->session->lock);
	if (error || (rule->names_job && (error = job_check(request->path))))
		return error;
	if (request->op >= OP_BEGIN && !operation->session->catalog)
		return fail(-EOPNOTSUPP, "checkpoints need a running `adverb serve`, and not ssh");
	if (op_sends_payload(request->op) &&
	    (error = payload_check(&request->payload, operation->payload,
				   operation->handle ? operation->handle->path : request->path)))
		return error;
	return rule->opens ? open_handle(operation, rule) : rule->execute(operation);
}

void session_execute(struct session *session, const struct request *request, void *payload,
		     struct reply *reply)
{
	struct operation operation = { session, request, reply, payload, .directory = -1 };
	const struct rule *rule = &rules[request->op];
	int error;

	*reply = (struct reply){ .slot = request->slot };
	error = run(&operation, rule);
	if (error) {
		reply_fail(reply, error);
		if (operation.handle && operation.handle->kind == HANDLE_OUTPUT)
			handle_spoil(session, operation.handle, error);
	} else if (reply->payload.length) {
		reply->payload.sum = checksum_of(payload, reply->payload.length);
	}
	close_if_open(operation.directory);
	if (operation.handle && rule->closes)
		handle_drop(session, operation.handle);
	if (operation.base)
		handle_drop(session, operation.base);
}

bool session_find_payload(struct session *session, const struct request *request, void *payload)
{
	struct operation operation = { session, request, .directory = -1 };
	bool is_found;

	pthread_mutex_lock(&session->lock);
	find_handles(&operation, &(struct rule){ .bases = HANDLE_RANK });
	pthread_mutex_unlock(&session->lock);
	if (!operation.base)
		return false;
	is_found = operation.base->rank->predecessor &&
		   predecessor_read(operation.base->rank->predecessor, &request->payload, payload);
	handle_drop(session, operation.base);
	return is_found;
}

bool session_is_busy(struct session *session)
{
	bool busy = false;

	pthread_mutex_lock(&session->lock);
	for (size_t i = 0; i < HANDLES_MAX; i++)
		busy |= session->handles[i] != NULL;
	pthread_mutex_unlock(&session->lock);
	return busy;
}

void session_end(struct session *session)
{
	for (size_t i = 0; i < HANDLES_MAX; i++)
		if (session->handles[i])
			handle_drop(session, session->handles[i]);
	close_if_open(session->watcher);
	pthread_mutex_destroy(&session->lock);
}
