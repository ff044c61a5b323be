/* The requests that only a mount makes: files that are written in place, and renames. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "checkpoint/format/names.h"
#include "checkpoint/store/catalog.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/operation.h"

/* It is an output whose partial has no name, as one has after OP_PUBLISH. */
int do_edit(struct operation *operation)
{
	struct handle *handle = operation->handle;
	int error = operation_locate(operation);
	struct stat status;

	if (error)
		return error;
	handle->fd = openat(
		operation->directory, operation->leaf,
		O_RDWR | OPEN_FILE | (operation->request->attributes.mode ? O_CREAT : 0), 0600);
	if (handle->fd < 0 || fstat(handle->fd, &status))
		return operation_failed(operation, "open");
	if (!S_ISREG(status.st_mode))
		return fail(-EINVAL, PATH_FORMAT " is not a regular file", handle->path);
	reply_describe(operation->reply, &status);
	handle->output.charged_bytes = (uint64_t)status.st_blocks * S_BLKSIZE;
	handle->output.partial.directory = -1;
	return 0;
}

static int require_plain_output(const struct handle *handle)
{
	return handle->output.rank ? fail(-EBADF, "that is not for the file of a checkpoint") : 0;
}

int do_publish(struct operation *operation)
{
	const struct request *request = operation->request;
	struct handle *handle = operation->handle;
	struct partial *partial = &handle->output.partial;
	int error = require_plain_output(handle) ?: path_check(request->path, NAME_MAX);

	if (error)
		return error;
	if (strchr(request->path, '/') || is_reserved_at_top(request->path))
		return fail(-EINVAL, PATH_FORMAT " is no name for a file", request->path);
	if (operation_apply_attributes(operation, handle->fd, NULL, request->flags & REQUEST_TIME,
				       0) ||
	    fsync(handle->fd))
		return operation_failed(operation, "sync");
	if (*partial->name &&
	    partial_rename(partial, *request->path ? request->path : path_leaf(handle->path)))
		return operation_failed(operation, "give its name to");
	return operation_describe(operation, handle->fd);
}

/* It takes the place of a new partial, so that it has that one's name and state. */
int do_redirect(struct operation *operation)
{
	struct handle *handle = operation->handle;
	struct partial *partial = &handle->output.partial, next = { 0 };
	int fd, error = require_plain_output(handle);
	char *path;

	if (error || !*partial->name)
		return error ?: fail(-EINVAL, PATH_FORMAT " has its name already", handle->path);
	if (!*operation->request->path) {
		partial_remove(partial);
		return 0;
	}
	fd = operation_locate(operation) ?: output_open_partial(operation, &next, true);
	if (fd < 0)
		return fd;
	path = strdup(operation->request->path);
	if (!path || renameat(partial->directory, partial->name, next.directory, next.name)) {
		error = operation_failed(operation, "rename");
		partial_remove(&next);
		close(next.directory);
		free(path);
	} else {
		partial_remove(partial);
		close(partial->directory);
		*partial = next;
		partial->fd = handle->fd;
		free(handle->path);
		handle->path = path;
	}
	close(fd);
	return error;
}

int do_change(struct operation *operation)
{
	const struct request *request = operation->request;
	const struct handle *handle = operation->handle;
	int error = handle ? 0 : operation_locate(operation);
	/* The served directory's own mode is its owner's business. */
	unsigned int which = handle || *request->path ? request->flags : 0;
	mode_t added = !handle && S_ISDIR(request->attributes.mode)
			       ? request->attributes.mode & (S_ISGID | S_ISVTX)
			       : 0;
	struct stat status;

	if (error)
		return error;
	if (handle ? operation_apply_attributes(operation, handle->fd, NULL, which, 0) ||
			     fstat(handle->fd, &status)
		   : fstatat(operation->directory, operation->leaf, &status, AT_SYMLINK_NOFOLLOW) ||
			     operation_apply_attributes(operation, operation->directory,
							operation->leaf, which,
							S_ISDIR(status.st_mode) ? added : 0) ||
			     fstatat(operation->directory, operation->leaf, &status,
				     AT_SYMLINK_NOFOLLOW))
		return operation_failed(operation, "set the mode or time of");
	reply_describe(operation->reply, &status);
	return 0;
}

static int rename_or_link(const struct operation *from, const struct operation *to)
{
	int exists;

	if (from->request->op == OP_LINK)
		return linkat(from->directory, from->leaf, to->directory, to->leaf, 0);
	if (from->request->flags & REQUEST_STRICT) {
		if (!renameat2(from->directory, from->leaf, to->directory, to->leaf,
			       RENAME_NOREPLACE))
			return 0;
		exists = is_not_offered() ? name_exists(to->directory, to->leaf) : -1;
		if (exists > 0)
			errno = EEXIST;
		if (exists)
			return -1;
	}
	return renameat(from->directory, from->leaf, to->directory, to->leaf);
}

int do_rename(struct operation *operation)
{
	char path[PATH_BYTES_MAX + 1];
	struct request request = { .path = path };
	struct operation to = { operation->session, &request, .directory = -1 };
	int error = operation_read_text(operation, path) ?: operation_locate(operation) ?: operation_locate(&to);

	if (!error && rename_or_link(operation, &to))
		error = operation_failed(operation,
					 operation->request->op == OP_LINK ? "link" : "rename");
	close_if_open(to.directory);
	return error;
}

int do_space(struct operation *operation)
{
	struct codec codec = encoder(operation->payload, operation->request->payload.length);
	const struct catalog *catalog = operation->session->catalog;
	int error = operation_locate(operation), fd;
	struct statvfs system = { 0 };
	struct space space;

	if (error)
		return error;
	fd = openat(operation->directory, operation->leaf, OPEN_DIRECTORY | O_PATH);
	error = fd < 0 || fstatvfs(fd, &system) ? operation_failed(operation, "measure") : 0;
	close_if_open(fd);
	if (error)
		return error;
	space = (struct space){ system.f_blocks * system.f_frsize, system.f_bfree * system.f_frsize,
				system.f_bavail * system.f_frsize, system.f_files, system.f_ffree };
	if (catalog && catalog->quota_bytes && operation->session->root == catalog->root) {
		uint64_t used = 0;

		tree_measure(catalog->root, ".", &used);
		space.bytes = catalog->quota_bytes;
		space.free_bytes = space.available_bytes = space.bytes - min_u64(used, space.bytes);
	}
	codec_space(&codec, &space);
	operation->reply->payload.length = (uint32_t)codec.at;
	return 0;
}
