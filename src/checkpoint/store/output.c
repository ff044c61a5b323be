/* The requests that write a file: a copy, as a partial, or a file of a rank, under its own name. */
#include <stdio.h>
#include <unistd.h>

#include "checkpoint/format/names.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/operation.h"
#include "checkpoint/store/staging.h"

/* The disk starts on this much while more arrives, so that the last fsync has little to do. */
#define WRITEBACK_BYTES (8 * MIB)
#define HOLE_BYTES 4096

static int create_in_rank(struct operation *operation)
{
	const struct rank *rank = operation->base->rank;
	struct handle *handle = operation->handle;
	int flags = O_RDWR | O_CREAT | O_EXCL | OPEN_FILE, error;
	char name[CATALOG_NAME_BYTES];

	if (operation->request->flags & REQUEST_MANIFEST) {
		snprintf(name, sizeof(name), "%u" MANIFEST_PART_SUFFIX, rank->identity.rank);
		handle->fd = openat(rank->attempt_directory, name, flags, 0600);
	} else {
		error = operation_locate(operation);
		if (error)
			return error;
		handle->fd = openat(operation->directory, operation->leaf, flags, 0600);
	}
	if (handle->fd < 0)
		return operation_failed(operation, "create");
	handle->output.rank = operation->base;
	handle->output.partial.directory = -1;
	handle_hold(operation->session, operation->base);
	return 0;
}

int output_open_partial(struct operation *operation, struct partial *partial, bool with_state)
{
	const struct request *request = operation->request;
	struct stat status;

	if (!fstatat(operation->directory, operation->leaf, &status, AT_SYMLINK_NOFOLLOW) &&
	    !S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode))
		return fail(S_ISDIR(status.st_mode) ? -EISDIR : -EEXIST,
			    "cannot replace " PATH_FORMAT ", which is not a file", request->path);
	partial->directory = operation->directory;
	partial->states =
		operation->session->states < 0 ? partial->directory : operation->session->states;
	if (partial_open(partial, request->path, with_state ? &request->attributes : NULL) < 0)
		return operation_failed(operation, "create");
	operation->directory = -1;
	return partial->fd;
}

static int create_partial(struct operation *operation)
{
	const struct request *request = operation->request;
	struct handle *handle = operation->handle;
	struct partial *partial = &handle->output.partial;
	/* A stream gets a state too, so that it is found if this process dies. */
	int fd = operation_locate(operation)
			 ?: output_open_partial(operation, partial,
						request->flags &
							(REQUEST_RESUMABLE | REQUEST_STREAM));
	struct stat status;

	if (fd < 0)
		return fd;
	handle->fd = fd;
	handle->output.keep = request->flags & REQUEST_RESUMABLE && *partial->state_name;
	if (handle->output.keep && !fstat(handle->fd, &status))
		operation->reply->offset = min_u64((uint64_t)status.st_size, FILE_BYTES_MAX);
	return 0;
}

int do_create(struct operation *operation)
{
	operation->handle->output.sparse = operation->request->attributes.sparse;
	return operation->base ? create_in_rank(operation) : create_partial(operation);
}

int do_truncate(struct operation *operation)
{
	if (ftruncate(operation->handle->fd, (off_t)operation->request->offset))
		return operation_failed(operation, "write");
	return 0;
}

/* Leaves out the pages of zeros. The copy of a sparse file writes each byte at most once. */
static int write_sparsely(int fd, const uint8_t *data, size_t length, uint64_t offset)
{
	size_t start = 0;

	for (size_t at = 0; at < length; at += HOLE_BYTES) {
		size_t page = min_u64(HOLE_BYTES, length - at);

		if (!is_all_zeros(data + at, page))
			continue;
		if (write_fully(fd, data + start, at - start, offset + start))
			return -1;
		start = at + page;
	}
	return write_fully(fd, data + start, length - start, offset + start);
}

static int write_pieces(struct operation *operation)
{
	const struct request *request = operation->request;
	struct codec codec = decoder(operation->payload, request->payload.length);
	const struct handle *handle = operation->handle;
	uint32_t length = (uint32_t)request->limit;
	uint64_t offset = request->offset;

	while (codec_require(&codec, length <= codec_left(&codec))) {
		const uint8_t *data = codec.bytes + codec.at;

		if (handle->output.sparse ? write_sparsely(handle->fd, data, length, offset)
					  : write_fully(handle->fd, data, length, offset))
			return operation_failed(operation, "write");
		codec.at += length;
		if (!codec_left(&codec))
			return 0;
		codec_piece(&codec, &offset, &length);
	}
	return fail(-EPROTO, "a write's pieces do not add up to its length");
}

/* Reserves the payload's length first, and then counts what the file really takes. */
static int write_within_quota(struct operation *operation)
{
	struct catalog *catalog = operation->session->catalog;
	int64_t reserved = operation->request->payload.length, grown = 0;
	struct handle *handle = operation->handle;
	int error = catalog_charge(catalog, reserved);
	struct stat status;

	if (error)
		return error;
	error = write_pieces(operation);
	if (!fstat(handle->fd, &status))
		grown = status.st_blocks * S_BLKSIZE - (int64_t)handle->output.charged_bytes;
	handle->output.charged_bytes += (uint64_t)grown;
	catalog->used_bytes += (uint64_t)(grown - reserved);
	return error;
}

int do_write(struct operation *operation)
{
	struct handle *handle = operation->handle;
	const struct catalog *catalog = operation->session->catalog;
	bool counted = catalog && catalog->quota_bytes &&
		       (handle->output.rank || operation->session->root == catalog->root);
	int error = counted ? write_within_quota(operation) : write_pieces(operation);

	handle->output.unflushed_bytes += operation->request->payload.length;
	if (!error && handle->output.unflushed_bytes >= WRITEBACK_BYTES) {
		/* This does not wait, and so takes no error away from fsync. */
		sync_file_range(handle->fd, 0, 0, SYNC_FILE_RANGE_WRITE);
		handle->output.unflushed_bytes = 0;
	}
	return error;
}

int do_finish(struct operation *operation)
{
	off_t bytes = (off_t)operation->request->attributes.bytes;
	struct handle *handle = operation->handle;
	bool in_rank = handle->output.rank;

	/* The manifest has a file's true mode. Here the server must be able to read it back. */
	if ((lseek(handle->fd, 0, SEEK_END) != bytes && ftruncate(handle->fd, bytes)) ||
	    operation_apply_attributes(operation, handle->fd, NULL, REQUEST_MODE | REQUEST_TIME,
				       in_rank ? S_IRUSR : 0))
		return operation_failed(operation, "write");
	if (fsync(handle->fd)) {
		/* The cache may now hold data that the disk does not, so none of it is kept. */
		handle->output.keep = false;
		return operation_failed(operation, "sync");
	}
	if (!in_rank && partial_rename(&handle->output.partial, path_leaf(handle->path)))
		return operation_failed(operation, "give its name to");
	handle->output.finished = true;
	return 0;
}

void output_release(struct session *session, struct handle *handle)
{
	struct handle *rank = handle->output.rank;

	if (!rank) {
		/* On a full disk, the space is worth more than the head start. */
		if (!handle->output.keep || handle->error == -ENOSPC || handle->error == -EDQUOT)
			partial_remove(&handle->output.partial);
		close_if_open(handle->output.partial.directory);
		return;
	}
	if (!handle->output.finished) {
		if (handle->error_text)
			error_set("%s", handle->error_text);
		else
			error_set(PATH_FORMAT " was abandoned", handle->path);
		handle_spoil(session, rank, handle->error ?: -ECANCELED);
	}
	handle_drop(session, rank);
}
