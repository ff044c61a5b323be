/* The requests that read files and directories. */
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "checkpoint/format/names.h"
#include "checkpoint/store/catalog.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/operation.h"
#include "checkpoint/store/scan.h"

#define ENTRY_BYTES_MAX (2 * PATH_BYTES_MAX + 64)
#define ENTRIES_AT_ONCE 4096

/* Returns -1 and sets errno if it cannot. */
static int encode_entry(struct codec *codec, int directory, const char *name, struct reply *reply)
{
	char target[PATH_BYTES_MAX + 1];
	struct entry entry = { .path = (char *)name, .target = target };
	struct stat status;

	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW))
		return -1;
	entry.attributes = attributes_of(&status);
	if (reply)
		reply_describe(reply, &status);
	if (S_ISLNK(status.st_mode)) {
		ssize_t length = readlinkat(directory, name, target, PATH_BYTES_MAX);

		if (length < 0)
			return -1;
		target[length] = '\0';
	}
	codec_entry(codec, &entry);
	errno = EOVERFLOW;
	return codec->failed ? -1 : 0;
}

int do_stat(struct operation *operation)
{
	struct codec codec = encoder(operation->payload, operation->request->payload.length);
	int error = operation_locate(operation);

	if (error)
		return error;
	if (encode_entry(&codec, operation->directory, operation->leaf, operation->reply))
		return operation_failed(operation, "find");
	operation->reply->payload.length = (uint32_t)codec.at;
	return operation->request->flags & REQUEST_MARKER ? tree_find_marker(operation) : 0;
}

/* For "~" and "~USER". */
static const char *find_home(const char *path, struct passwd *user, char *buffer, size_t bytes)
{
	struct passwd *found = NULL;

	if (!path[1])
		return getenv("HOME") ?: ".";
	getpwnam_r(path + 1, user, buffer, bytes, &found);
	return found ? found->pw_dir : path;
}

int do_resolve(struct operation *operation)
{
	const char *path = operation->request->path;
	char buffer[16 * KIB];
	struct passwd user;

	if (operation->session->catalog)
		return fail(-EPERM, "the server follows no symbolic link");
	if (operation->request->payload.length < PATH_MAX)
		return fail(-EMSGSIZE, "a path does not fit the buffer offered");
	if (operation->request->flags & REQUEST_HOME && *path == '~')
		path = find_home(path, &user, buffer, sizeof(buffer));
	if (!realpath(path, operation->payload))
		return operation_failed(operation, "find");
	operation->reply->payload.length = (uint32_t)strlen(operation->payload);
	return 0;
}

static int become_directory(struct operation *operation, bool of_jobs)
{
	struct handle *handle = operation->handle;
	bool at_top = operation->session->catalog && !*operation->request->path;

	handle->directory.stream = fdopendir(handle->fd);
	if (!handle->directory.stream)
		return operation_failed(operation, "list");
	handle->directory.shows = of_jobs ? SHOW_JOBS : at_top ? SHOW_TOP : SHOW_ALL;
	handle->kind = HANDLE_DIRECTORY;
	handle->fd = -1;
	return 0;
}

int do_open(struct operation *operation)
{
	const struct catalog *catalog = operation->session->catalog;
	bool of_jobs = catalog && operation->request->flags & REQUEST_JOBS;
	struct handle *handle = operation->handle;
	int error = of_jobs ? 0 : operation_locate(operation);

	if (error)
		return error;
	handle->fd = of_jobs ? openat(catalog->root, ".", OPEN_DIRECTORY)
			     : openat(operation->directory, operation->leaf, O_RDONLY | OPEN_FILE);
	if (handle->fd < 0 || fstat(handle->fd, &handle->opened))
		return operation_failed(operation, "open");
	reply_describe(operation->reply, &handle->opened);
	if (S_ISDIR(handle->opened.st_mode))
		return become_directory(operation, of_jobs);
	if (!S_ISREG(handle->opened.st_mode))
		return fail(-EINVAL, PATH_FORMAT " is not a regular file", handle->path);
	if (operation->request->flags & REQUEST_WATCH)
		watch_start(operation->session, handle);
	return 0;
}

static bool is_shown(const struct handle *handle, const char *name)
{
	if (handle->directory.shows == SHOW_JOBS)
		return *name == JOB_MARK;
	return strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && !is_partial_name(name) &&
	       !(handle->directory.shows == SHOW_TOP && is_reserved_at_top(name));
}

int do_list(struct operation *operation)
{
	struct codec codec = encoder(operation->payload, operation->request->payload.length);
	DIR *stream = operation->handle->directory.stream;

	for (size_t listed = 0;
	     listed < ENTRIES_AT_ONCE && codec_left(&codec) >= ENTRY_BYTES_MAX;) {
		const struct dirent *entry;

		errno = 0;
		entry = readdir(stream);
		if (!entry && !errno)
			break;
		if (entry && !is_shown(operation->handle, entry->d_name))
			continue;
		if (entry && !encode_entry(&codec, dirfd(stream), entry->d_name, NULL))
			listed++;
		else if (!entry || errno != ENOENT)
			return operation_failed(operation, "list");
	}
	operation->reply->payload.length = (uint32_t)codec.at;
	return 0;
}

int do_read(struct operation *operation)
{
	const struct request *request = operation->request;
	const struct handle *handle = operation->handle;
	bool is_input = handle->kind == HANDLE_INPUT;
	struct attributes opened =
		is_input ? attributes_of(&handle->opened) : (struct attributes){ 0 };
	uint64_t end = request->offset + request->payload.length;
	ssize_t got;

	if (opened.sparse && end <= opened.bytes) {
		operation->reply->offset = skip_hole(handle->fd, request->offset, opened.bytes);
		if (operation->reply->offset >= end)
			return 0;
	}
	got = read_fully(handle->fd, operation->payload, request->payload.length, request->offset);
	if (got < 0)
		return operation_failed(operation, "read");
	if (got < request->payload.length && is_input)
		return source_changed(handle->path);
	operation->reply->payload.length = (uint32_t)got;
	operation->reply->offset = end;
	return 0;
}

int do_scan(struct operation *operation)
{
	const struct request *request = operation->request;
	struct reply *reply = operation->reply;
	struct scan scan;

	if (request->offset % BLOCK_BYTES)
		return fail(-EINVAL, "a scan must start where a block does");
	if (scan_file(operation->handle->fd, request->offset, request->limit, &scan))
		return operation_failed(operation, "read");
	memcpy(reply->blocks, scan.blocks, scan.count * sizeof(*scan.blocks));
	reply->block_count = (uint8_t)scan.count;
	reply->offset = scan.end;
	return 0;
}

/*
 * The change time shows a write even if the writer put the other time back. It moves too when the
 * file is unlinked or replaced, which does not harm what is being read.
 */
int input_check_unchanged(struct operation *operation)
{
	const struct handle *handle = operation->handle;
	const struct stat *before = &handle->opened;
	struct attributes then = attributes_of(before), now;
	struct stat status;
	char beyond;

	if (fstat(handle->fd, &status))
		return operation_failed(operation, "read");
	now = attributes_of(&status);
	if (!attributes_match(&then, &now) || pread(handle->fd, &beyond, 1, before->st_size) > 0 ||
	    (status.st_nlink == before->st_nlink &&
	     (status.st_ctim.tv_sec != before->st_ctim.tv_sec ||
	      status.st_ctim.tv_nsec != before->st_ctim.tv_nsec)))
		return source_changed(handle->path);
	if (operation->request->flags & REQUEST_SYNC && fsync(handle->fd))
		return operation_failed(operation, "sync");
	return 0;
}
