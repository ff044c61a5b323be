/*
 * A preload that answers as the file systems of clusters do. GRUDGING lists what it refuses:
 * locks, attributes, links and directory-syncs. With "owners", files belong to somebody else, as
 * under root_squash. Flags of renameat2() are always refused.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

static bool refuses(const char *what, int error)
{
	bool is_listed = strstr(getenv("GRUDGING") ?: "", what);

	if (is_listed && error)
		errno = error;
	return is_listed;
}

EXPORT int fcntl(int fd, int command, ...)
{
	va_list arguments;
	long argument;

	va_start(arguments, command);
	argument = va_arg(arguments, long);
	va_end(arguments);
	if ((command == F_OFD_SETLK || command == F_SETLEASE) && refuses("locks", ENOSYS))
		return -1;
	return (int)syscall(SYS_fcntl, fd, command, argument);
}

EXPORT int renameat2(int from, const char *name, int to, const char *new_name, unsigned int flags)
{
	errno = EINVAL;
	return flags ? -1 : renameat(from, name, to, new_name);
}

EXPORT int fchmod(int fd, mode_t mode)
{
	return refuses("attributes", EPERM) ? -1 : (int)syscall(SYS_fchmod, fd, mode);
}

EXPORT int utimensat(int directory, const char *name, const struct timespec times[2], int flags)
{
	return refuses("attributes", EOPNOTSUPP)
		       ? -1
		       : (int)syscall(SYS_utimensat, directory, name, times, flags);
}

EXPORT int futimens(int fd, const struct timespec times[2])
{
	return refuses("attributes", ENOSYS) ? -1 : (int)syscall(SYS_utimensat, fd, NULL, times, 0);
}

EXPORT int linkat(int from, const char *name, int to, const char *new_name, int flags)
{
	return refuses("links", EPERM) ? -1
				       : (int)syscall(SYS_linkat, from, name, to, new_name, flags);
}

EXPORT int fstat(int fd, struct stat *status)
{
	int result = fstatat(fd, "", status, AT_EMPTY_PATH);

	/* The device's memory, which has no name, is left alone. */
	if (!result && status->st_nlink && refuses("owners", 0))
		status->st_uid++;
	return result;
}

EXPORT int fsync(int fd)
{
	struct stat status;

	if (!fstat(fd, &status) && S_ISDIR(status.st_mode) && refuses("directory-syncs", EINVAL))
		return -1;
	return (int)syscall(SYS_fsync, fd);
}
