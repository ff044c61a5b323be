/* Turns a request's path into a directory and a name. On the server nothing leads out of its base.
 */
#include <stdio.h>

#include "checkpoint/format/names.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/operation.h"
#include "checkpoint/store/reading.h"
#include "checkpoint/store/staging.h"

bool is_reserved_at_top(const char *name)
{
	size_t length = strcspn(name, "/");

	return *name == JOB_MARK ||
	       (length == strlen(PRIVATE_DIRECTORY) && !strncmp(name, PRIVATE_DIRECTORY, length));
}

int operation_failed(const struct operation *operation, const char *action)
{
	const char *path = operation->handle ? operation->handle->path : operation->request->path;
	bool on_server = operation->session->catalog;
	bool by_link = on_server && (errno == ELOOP || errno == ENOTDIR);
	int error = fail_errno("cannot %s " PATH_FORMAT "%s", action, *path ? path : ".",
			       on_server ? " on the server" : "");

	return by_link ? fail(error, "%s (it follows no symbolic link)", adv_last_error()) : error;
}

int operation_read_text(const struct operation *operation, char text[PATH_BYTES_MAX + 1])
{
	uint32_t length = operation->request->payload.length;

	if (length > PATH_BYTES_MAX || memchr(operation->payload, '\0', length))
		return fail(-EINVAL, "a path or a link's target is too long, or has a NUL");
	*(char *)mempcpy(text, operation->payload, length) = '\0';
	return 0;
}

int operation_describe(const struct operation *operation, int fd)
{
	struct stat status;

	if (fstat(fd, &status))
		return operation_failed(operation, "look at");
	reply_describe(operation->reply, &status);
	return 0;
}

static int locate_locally(struct operation *operation)
{
	const char *path = operation->request->path;
	char parent[PATH_BYTES_MAX + 2];

	if (strlen(path) > PATH_BYTES_MAX)
		return path_check(path, PATH_BYTES_MAX);
	snprintf(parent, sizeof(parent), "%.*s.", (int)(path_leaf(path) - path), path);
	operation->directory = open(parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return operation->directory < 0 ? operation_failed(operation, "reach") : 0;
}

int operation_locate(struct operation *operation)
{
	const char *path = operation->request->path;
	const struct handle *base = operation->base;
	bool in_rank = base && base->kind == HANDLE_RANK;
	int error, root = operation->session->root;

	operation->leaf = *path_leaf(path) ? path_leaf(path) : ".";
	if (!operation->session->catalog)
		return locate_locally(operation);
	/* A rank's files are read back as RANK/PATH, which must be a good path too. */
	if (in_rank && *path) {
		char whole[PATH_BYTES_MAX + 3];

		snprintf(whole, sizeof(whole), "0/%s", path);
		error = path_check(path, MEMBER_BYTES_MAX) ?: path_check(whole, PATH_BYTES_MAX);
	} else {
		error = path_check(path, PATH_BYTES_MAX);
	}
	if (error)
		return error;
	if (!base && (is_reserved_at_top(path) || is_partial_name(operation->leaf)))
		return fail(-EPERM,
			    "the server keeps the name " PATH_FORMAT
			    " for itself: '" PRIVATE_DIRECTORY
			    "' and '@...' in its top directory, and those of unfinished copies",
			    path);
	if (base)
		root = in_rank ? base->rank->directory : reading_directory(base->reading);
	operation->directory = directory_beneath(root, path, in_rank);
	return operation->directory < 0 ? operation_failed(operation, "reach") : 0;
}
