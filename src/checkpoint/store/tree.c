/* The requests that make directories and links, and remove things. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "checkpoint/store/files.h"
#include "checkpoint/store/operation.h"

/* Takes the result of a call that sets a mode or a time, which many mounts do not allow. */
static int unless_refused(const struct operation *operation, int result)
{
	if (!result || !(is_not_offered() || errno == EPERM || errno == EACCES))
		return result;
	operation->reply->flags |= REPLY_ATTRIBUTES_REFUSED;
	return 0;
}

/* Owners are not copied, so a set-ID file would run as whoever received it. */
int operation_apply_attributes(const struct operation *operation, int fd, const char *name,
			       unsigned int which, mode_t added)
{
	const struct attributes *attributes = &operation->request->attributes;
	mode_t mode =
		(attributes->mode &
		 (ACCESSPERMS | (operation->request->op == OP_SETTLE ? S_ISGID | S_ISVTX : 0))) |
		added;
	struct timespec times[] = { { .tv_nsec = UTIME_OMIT },
				    { attributes->modified_s, attributes->modified_ns } };

	if (which & REQUEST_MODE &&
	    unless_refused(operation,
			   name ? fchmodat(fd, name, mode, AT_SYMLINK_NOFOLLOW) : fchmod(fd, mode)))
		return -1;
	if (!(which & REQUEST_TIME))
		return 0;
	return unless_refused(operation, name ? utimensat(fd, name, times, AT_SYMLINK_NOFOLLOW)
					      : futimens(fd, times));
}

/* An empty file in a directory that a copy made, until that copy has finished. */
static void name_marker(const struct request *request, char name[PARTIAL_NAME_BYTES])
{
	char text[32];

	snprintf(text, sizeof(text), "tree/%" PRIx64, request->offset);
	partial_name_for(name, text);
}

int tree_find_marker(const struct operation *operation)
{
	int fd = openat(operation->directory, operation->leaf, OPEN_DIRECTORY | O_PATH), exists;
	char name[PARTIAL_NAME_BYTES];

	name_marker(operation->request, name);
	exists = fd >= 0 ? name_exists(fd, name) : errno == ENOTDIR ? 0 : -1;
	close_if_open(fd);
	if (exists > 0)
		operation->reply->flags |= REPLY_MARKED;
	return exists < 0 && errno != EACCES ? operation_failed(operation, "look into") : 0;
}

/* As mkdirat(), but the directory never shows without its marker. */
static int make_marked(const struct operation *operation, mode_t mode)
{
	char draft[PARTIAL_NAME_BYTES], marker[PARTIAL_NAME_BYTES], text[PATH_BYTES_MAX + 2];
	int parent = operation->directory, fd, result = name_exists(parent, operation->leaf);

	if (result > 0)
		errno = EEXIST;
	if (result)
		return -1;
	snprintf(text, sizeof(text), "%s/", operation->leaf);
	partial_name_for(draft, text);
	name_marker(operation->request, marker);
	fd = directory_make(parent, draft, mode);
	result = fd < 0 || write_small_file(fd, marker, "", 0)
			 ? -1
			 : renameat(parent, draft, parent, operation->leaf);
	close_if_open(fd);
	if (result) {
		int cause = errno;

		tree_remove(parent, draft, NULL);
		errno = name_exists(parent, operation->leaf) > 0 ? EEXIST : cause;
	}
	return result;
}

/* It stays its owner's to write until OP_SETTLE gives it its mode. */
int do_mkdir(struct operation *operation)
{
	mode_t mode = (operation->request->attributes.mode & ACCESSPERMS) | S_IRWXU;
	int error = operation_locate(operation);
	struct stat status;

	if (error)
		return error;
	if (operation->request->flags & REQUEST_MARKER
		    ? !make_marked(operation, mode)
		    : !mkdirat(operation->directory, operation->leaf, mode)) {
		operation->reply->flags = REPLY_CREATED;
		return 0;
	}
	if (errno != EEXIST ||
	    fstatat(operation->directory, operation->leaf, &status, AT_SYMLINK_NOFOLLOW))
		return operation_failed(operation, "make the directory");
	if (!S_ISDIR(status.st_mode))
		return fail(-ENOTDIR,
			    "cannot make the directory " PATH_FORMAT ": a file or link has "
			    "that name",
			    operation->request->path);
	if (~status.st_mode & S_IRWXU)
		fchmodat(operation->directory, operation->leaf, status.st_mode | S_IRWXU,
			 AT_SYMLINK_NOFOLLOW);
	return 0;
}

int do_symlink(struct operation *operation)
{
	char target[PATH_BYTES_MAX + 1], unique[PARTIAL_NAME_BYTES];
	int error = operation_locate(operation) ?: operation_read_text(operation, target);
	int directory = operation->directory;
	/* In a rank nothing is replaced, since the manifest would then name what is gone. */
	const char *name = operation->base ? operation->leaf : unique;

	if (error)
		return error;
	partial_unique_name(unique);
	if (symlinkat(target, directory, name))
		return operation_failed(operation, "make the link");
	if (!operation_apply_attributes(operation, directory, name, REQUEST_TIME, 0) &&
	    (name != unique || !renameat(directory, unique, directory, operation->leaf)))
		return 0;
	error = operation_failed(operation, "make the link");
	unlinkat(directory, name, 0);
	return error;
}

static int sync_directory(struct operation *operation, const char *name, bool with_attributes)
{
	int fd = openat(operation->directory, name, OPEN_DIRECTORY), error = 0;
	char marker[PARTIAL_NAME_BYTES];

	if (fd >= 0 && operation->request->flags & REQUEST_MARKER) {
		name_marker(operation->request, marker);
		unlinkat(fd, marker, 0);
	}

	if (fd >= 0 && with_attributes &&
	    operation_apply_attributes(operation, fd, NULL, REQUEST_MODE | REQUEST_TIME, 0))
		error = operation_failed(operation, "set the mode and time of");
	else if (fd < 0 || directory_sync(fd))
		error = operation_failed(operation, "sync the directory of");
	close_if_open(fd);
	return error;
}

int do_settle(struct operation *operation)
{
	const struct request *request = operation->request;
	/* The served directory's own mode is its owner's business. */
	bool with_attributes =
		request->attributes.mode && (*request->path || !operation->session->catalog);

	return operation_locate(operation)
		       ?: sync_directory(operation, operation->leaf, with_attributes);
}

int do_remove(struct operation *operation)
{
	const struct request *request = operation->request;
	int error = operation_locate(operation);
	struct stat status;
	bool had_partial;

	if (error)
		return error;
	if (!strcmp(operation->leaf, ".") || !strcmp(operation->leaf, ".."))
		return fail(-EPERM,
			    "the server's directory itself cannot be removed, nor '.' or '..'");
	if (request->flags & REQUEST_STRICT)
		return partials_remove_directory(operation->directory, operation->leaf)
			       ? operation_failed(operation, "remove")
			       : 0;
	had_partial = partial_discard(operation->directory,
				      operation->session->states < 0 ? operation->directory
								     : operation->session->states,
				      request->path);
	if (fstatat(operation->directory, operation->leaf, &status, AT_SYMLINK_NOFOLLOW))
		return had_partial && errno == ENOENT ? 0 : operation_failed(operation, "remove");
	if (S_ISDIR(status.st_mode) && !(request->flags & REQUEST_RECURSIVE))
		return fail(-EISDIR, PATH_FORMAT " is a directory; remove it with -r",
			    request->path);
	if (tree_remove(operation->directory, operation->leaf, NULL))
		return operation_failed(operation, "remove");
	return sync_directory(operation, ".", false);
}
