/* Whole reads and writes, and walks that stay beneath a directory. */
#include "checkpoint/store/files.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_PAUSE_MS 10

/* A pipe that somebody else made non-blocking is still waited for, as `cat` would. */
static bool may_retry(int fd, short events)
{
	if (errno == EAGAIN)
		return poll(&(struct pollfd){ .fd = fd, .events = events }, 1, -1) > 0 ||
		       errno == EINTR;
	return errno == EINTR;
}

ssize_t read_fully(int fd, void *data, size_t bytes, uint64_t offset)
{
	size_t done = 0;

	while (done < bytes) {
		char *at = (char *)data + done;
		ssize_t got = offset == AT_POSITION
				      ? read(fd, at, bytes - done)
				      : pread(fd, at, bytes - done, (off_t)(offset + done));

		if (!got)
			break;
		if (got > 0)
			done += (size_t)got;
		else if (!may_retry(fd, POLLIN))
			return -1;
	}
	return (ssize_t)done;
}

int write_fully(int fd, const void *data, size_t bytes, uint64_t offset)
{
	for (size_t done = 0; done < bytes;) {
		const char *at = (const char *)data + done;
		ssize_t put = offset == AT_POSITION
				      ? write(fd, at, bytes - done)
				      : pwrite(fd, at, bytes - done, (off_t)(offset + done));

		if (!put)
			errno = ENOSPC;
		if (put > 0)
			done += (size_t)put;
		else if (!may_retry(fd, POLLOUT))
			return -1;
	}
	return 0;
}

void close_if_open(int fd)
{
	int saved_errno = errno;

	if (fd >= 0)
		close(fd);
	errno = saved_errno;
}

ssize_t read_head(int directory, const char *name, void *data, size_t bytes)
{
	int fd = openat(directory, name, O_RDONLY | OPEN_FILE);
	ssize_t got = fd < 0 ? -1 : read_fully(fd, data, bytes, 0);

	close_if_open(fd);
	return got;
}

int write_small_file(int directory, const char *name, const void *data, size_t bytes)
{
	int fd = openat(directory, name, O_WRONLY | O_CREAT | O_TRUNC | OPEN_FILE, 0600);
	int result = fd < 0 ? -1 : write_fully(fd, data, bytes, 0);

	close_if_open(fd);
	return result;
}

int name_exists(int directory, const char *name)
{
	struct stat status;

	if (!fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW))
		return 1;
	return errno == ENOENT ? 0 : -1;
}

bool is_not_offered(void)
{
	return errno == ENOSYS || errno == EOPNOTSUPP || errno == EINVAL;
}

/* A record lock, since flock() is local to a host on GPFS, and unseen by NFS's clients. */
int file_lock(int fd, unsigned int wait_ms)
{
	struct flock lock = { .l_type = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY ? F_RDLCK
										     : F_WRLCK };

	for (unsigned int waited_ms = 0;; waited_ms += LOCK_PAUSE_MS) {
		if (!fcntl(fd, F_OFD_SETLK, &lock))
			return 0;
		if (is_not_offered())
			errno = ENOLCK;
		else if (errno == EACCES)
			errno = EWOULDBLOCK;
		if (errno != EWOULDBLOCK || waited_ms >= wait_ms)
			return -1;
		usleep(LOCK_PAUSE_MS * 1000);
	}
}

int directory_sync(int fd)
{
	return fsync(fd) && !is_not_offered() ? -1 : 0;
}

int directory_make(int parent, const char *name, mode_t mode)
{
	if (mkdirat(parent, name, mode) && errno != EEXIST)
		return -1;
	return openat(parent, name, OPEN_DIRECTORY);
}

int directory_beneath(int root, const char *path, bool make)
{
	int directory = root;

	for (const char *slash; directory >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
		char name[NAME_MAX + 1];
		int next;

		snprintf(name, sizeof(name), "%.*s", (int)(slash - path), path);
		next = openat(directory, name, OPEN_DIRECTORY | O_PATH);
		if (next < 0 && errno == ENOENT && make)
			next = directory_make(directory, name, 0777);
		if (directory != root)
			close_if_open(directory);
		directory = next;
	}
	return directory == root ? fcntl(root, F_DUPFD_CLOEXEC, 0) : directory;
}

int directory_each(int directory, int (*visit)(void *context, int directory, const char *name),
		   void *context)
{
	int fd = openat(directory, ".", OPEN_DIRECTORY), result = 0, saved_errno;
	DIR *stream = fd < 0 ? NULL : fdopendir(fd);

	if (!stream) {
		close_if_open(fd);
		return -1;
	}
	while (!result) {
		struct dirent *entry;

		errno = 0;
		entry = readdir(stream);
		if (!entry) {
			result = errno ? -1 : 0;
			break;
		}
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			result = visit(context, fd, entry->d_name);
	}
	saved_errno = errno;
	closedir(stream);
	errno = saved_errno;
	return result;
}

struct walk {
	enum { WALK_REMOVE, WALK_MEASURE, WALK_SYNC } job;
	uint64_t bytes;
};

static int walk_from(void *context, int directory, const char *name)
{
	struct walk *walk = context;
	struct stat status;
	int fd, result;

	if (fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT && walk->job != WALK_SYNC ? 0 : -1;
	if (!S_ISDIR(status.st_mode)) {
		if (walk->job == WALK_REMOVE && unlinkat(directory, name, 0))
			return errno == ENOENT ? 0 : -1;
		walk->bytes += S_ISREG(status.st_mode) ? (uint64_t)status.st_blocks * S_BLKSIZE : 0;
		return 0;
	}
	if (walk->job == WALK_REMOVE && ~status.st_mode & S_IRWXU)
		fchmodat(directory, name, status.st_mode | S_IRWXU, AT_SYMLINK_NOFOLLOW);
	fd = openat(directory, name, OPEN_DIRECTORY);
	result = fd < 0 ? -1 : directory_each(fd, walk_from, walk);
	if (!result && walk->job == WALK_SYNC)
		result = directory_sync(fd);
	if (!result && walk->job == WALK_REMOVE)
		result = unlinkat(directory, name, AT_REMOVEDIR);
	close_if_open(fd);
	return result;
}

static int walk_counting(struct walk walk, int directory, const char *name, uint64_t *bytes)
{
	int result = walk_from(&walk, directory, name);

	if (bytes)
		*bytes += walk.bytes;
	return result;
}

int tree_remove(int directory, const char *name, uint64_t *bytes)
{
	return walk_counting((struct walk){ .job = WALK_REMOVE }, directory, name, bytes);
}

int tree_measure(int directory, const char *name, uint64_t *bytes)
{
	return walk_counting((struct walk){ .job = WALK_MEASURE }, directory, name, bytes);
}

int tree_sync_directories(int directory, const char *name)
{
	return walk_counting((struct walk){ .job = WALK_SYNC }, directory, name, NULL);
}
