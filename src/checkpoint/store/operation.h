/* What the files that carry out requests share. */
#pragma once
#include <dirent.h>

#include "checkpoint/store/partial.h"
#include "checkpoint/store/session.h"
#include "common/error.h"

enum handle_kind {
	HANDLE_INPUT = 1 << 0,
	HANDLE_DIRECTORY = 1 << 1,
	HANDLE_OUTPUT = 1 << 2,
	HANDLE_RANK = 1 << 3,
	HANDLE_READING = 1 << 4,
};

struct handle {
	enum handle_kind kind;
	uint32_t users; /* the table, each request that has it as base, and each output in it */
	/* Of an output or a rank: the first failure, with which all that follows fails too. */
	int error;
	char *error_text;
	int fd;
	char *path;
	union {
		struct {
			struct stat opened;
			int watch; /* of the session's watcher, or 0 */
		}; /* input */
		struct {
			DIR *stream;
			enum { SHOW_ALL, SHOW_TOP, SHOW_JOBS } shows;
		} directory;
		struct {
			struct handle *rank; /* or NULL, and then it is a partial */
			struct partial partial;
			uint64_t unflushed_bytes, charged_bytes;
			bool sparse, keep, finished;
		} output;
		struct rank *rank;
		struct reading *reading;
	};
};

struct operation {
	struct session *session;
	const struct request *request;
	struct reply *reply;
	void *payload;
	struct handle *handle; /* the request's, or the one that it is opening */
	struct handle *base;
	/* For a request that names a file. Set `directory` to -1 to keep it open. */
	int directory;
	const char *leaf;
};

void handle_hold(struct session *session, struct handle *handle);
void handle_drop(struct session *session, struct handle *handle);
/* Records the last error in it, unless it has one. */
void handle_spoil(struct session *session, struct handle *handle, int error);

/* Sets `directory` and `leaf` from the request's path and base. */
int operation_locate(struct operation *operation);
/* The text that the request has as its payload. */
int operation_read_text(const struct operation *operation, char text[PATH_BYTES_MAX + 1]);
/* Describes an open file in the reply. */
int operation_describe(const struct operation *operation, int fd);
/* Fails with errno, for the request's path. */
int operation_failed(const struct operation *operation, const char *action);
/* Whether clients may not use that name in the top directory. */
bool is_reserved_at_top(const char *name);

/* input.c */
int do_stat(struct operation *operation);
int do_resolve(struct operation *operation);
int do_open(struct operation *operation);
int do_list(struct operation *operation);
int do_read(struct operation *operation);
int do_scan(struct operation *operation);
int input_check_unchanged(struct operation *operation);

/* watch.c */
void watch_start(struct session *session, struct handle *handle);
/* Returns whether the watch was still on, so that no writer has closed the file since its start. */
bool watch_end(struct session *session, struct handle *handle);
int do_may_have_changed(struct operation *operation);

/* output.c */
int do_create(struct operation *operation);
int do_truncate(struct operation *operation);
int do_write(struct operation *operation);
int do_finish(struct operation *operation);
/* Opens the partial of the request's path, which is located. Returns a descriptor. */
int output_open_partial(struct operation *operation, struct partial *partial, bool with_state);
void output_release(struct session *session, struct handle *handle);

/* mounted.c */
int do_edit(struct operation *operation);
int do_publish(struct operation *operation);
int do_redirect(struct operation *operation);
int do_change(struct operation *operation);
int do_rename(struct operation *operation);
int do_space(struct operation *operation);

/* tree.c */
int do_mkdir(struct operation *operation);
int do_symlink(struct operation *operation);
int do_settle(struct operation *operation);
int do_remove(struct operation *operation);
/* Sets REPLY_MARKED if the located directory has the request's marker. */
int tree_find_marker(const struct operation *operation);
/*
 * Gives the request's mode or time, as `which` has REQUEST_MODE and REQUEST_TIME, to an open file,
 * or with a `name` to that in the directory `fd`. Notes in the reply if the file system refuses
 * them. Returns -1 and sets errno.
 */
int operation_apply_attributes(const struct operation *operation, int fd, const char *name,
			       unsigned int which, mode_t added);
