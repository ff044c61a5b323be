/*
 * The calls that take a path, for the view of the devices in /sys/class and /dev. UCX and
 * librdmacm look there, and so do scripts, through the shell's usual tools and Python.
 *
 * Names that start with __x, __lx and __fx are those of stat in programs that were built for glibc
 * before 2.33, and those that end in _2 or _chk come from _FORTIFY_SOURCE.
 */
#include "device/cm/host/descriptor.h"
#include "device/libc/forward.h"
#include "device/view/view.h"

#include <stdarg.h>

#define BY_PATH(type, failed, name, parameters, at, result, ...)                              \
	ENTRY(type, name, parameters)                                                         \
	{                                                                                     \
		return view_claims(at, path) ? (result) : FORWARD(name, failed, __VA_ARGS__); \
	}
#define WITH_64(definition, name, ...) \
	definition(name, __VA_ARGS__) definition(name##64, __VA_ARGS__)
#define PATH const char *path
#define AT int at, const char *path

#define OPEN(name, parameters, at, ...)                                                     \
	ENTRY(int, name, parameters)                                                        \
	{                                                                                   \
		mode_t mode = 0;                                                            \
                                                                                            \
		if ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE) {                \
			va_list rest;                                                       \
                                                                                            \
			va_start(rest, flags);                                              \
			mode = va_arg(rest, mode_t);                                        \
			va_end(rest);                                                       \
		}                                                                           \
		return view_claims(at, path) ? view_open(at, path, flags, mode)             \
					     : FORWARD(name, -1, __VA_ARGS__, flags, mode); \
	}
#define CHECKED_OPEN(name, parameters, at, ...) \
	BY_PATH(int, -1, name, parameters, at, view_open(at, path, flags, 0), __VA_ARGS__, flags)
#define FOPEN(name, parameters) \
	BY_PATH(FILE *, NULL, name, parameters, AT_FDCWD, view_fopen(path, mode), path, mode)

WITH_64(OPEN, open, (PATH, int flags, ...), AT_FDCWD, path)
WITH_64(OPEN, openat, (AT, int flags, ...), at, at, path)
CHECKED_OPEN(__open_2, (PATH, int flags), AT_FDCWD, path)
CHECKED_OPEN(__open64_2, (PATH, int flags), AT_FDCWD, path)
CHECKED_OPEN(__openat_2, (AT, int flags), at, at, path)
CHECKED_OPEN(__openat64_2, (AT, int flags), at, at, path)
WITH_64(FOPEN, fopen, (PATH, const char *mode))

#define STATUS struct stat *status
#define STAT(name, parameters, at, flags, ...) \
	BY_PATH(int, -1, name, parameters, at, view_stat(at, path, status, flags), __VA_ARGS__)

WITH_64(STAT, stat, (PATH, STATUS), AT_FDCWD, 0, path, status)
WITH_64(STAT, lstat, (PATH, STATUS), AT_FDCWD, AT_SYMLINK_NOFOLLOW, path, status)
WITH_64(STAT, fstatat, (AT, STATUS, int flags), at, flags, at, path, status, flags)
WITH_64(STAT, __xstat, (int version, PATH, STATUS), AT_FDCWD, 0, version, path, status)
WITH_64(STAT, __lxstat, (int version, PATH, STATUS), AT_FDCWD, AT_SYMLINK_NOFOLLOW, version, path,
	status)
WITH_64(STAT, __fxstatat, (int version, AT, STATUS, int flags), at, flags, version, at, path,
	status, flags)
BY_PATH(int, -1, statx, (AT, int flags, unsigned int mask, struct statx *status), at,
	view_statx(at, path, flags, status), at, path, flags, mask, status)

static int amend_status(int fd, struct stat *status)
{
	if (unlikely(descriptor_may_be_ours(fd)) && descriptor_is_ours(fd)) {
		status->st_mode = S_IFCHR | DEFFILEMODE;
		status->st_rdev = descriptor_device_number();
	} else if (unlikely(!status->st_nlink) && load_relaxed(&view_is_in_use)) {
		view_amend_status(fd, status);
	}
	return 0;
}

#define FSTAT(name, parameters, ...)                                                   \
	ENTRY(int, name, parameters)                                                   \
	{                                                                              \
		return FORWARD(name, -1, __VA_ARGS__) ? -1 : amend_status(fd, status); \
	}

WITH_64(FSTAT, fstat, (int fd, STATUS), fd, status)
WITH_64(FSTAT, __fxstat, (int version, int fd, STATUS), version, fd, status)

#define ACCESS(name, parameters, at, ...) \
	BY_PATH(int, -1, name, parameters, at, view_access(at, path, mode), __VA_ARGS__)

ACCESS(access, (PATH, int mode), AT_FDCWD, path, mode)
ACCESS(eaccess, (PATH, int mode), AT_FDCWD, path, mode)
ACCESS(euidaccess, (PATH, int mode), AT_FDCWD, path, mode)
ACCESS(faccessat, (AT, int mode, int flags), at, at, path, mode, flags)

#define ROOM char *room, size_t size

BY_PATH(ssize_t, -1, readlink, (PATH, ROOM), AT_FDCWD, view_readlink(AT_FDCWD, path, room, size),
	path, room, size)
BY_PATH(ssize_t, -1, readlinkat, (AT, ROOM), at, view_readlink(at, path, room, size), at, path,
	room, size)
BY_PATH(char *, NULL, realpath, (PATH, char *room), AT_FDCWD, view_realpath(path, room), path, room)
BY_PATH(char *, NULL, __realpath_chk, (PATH, ROOM), AT_FDCWD, view_realpath(path, room), path, room,
	size)

BY_PATH(int, -1, chdir, (PATH), AT_FDCWD, view_chdir(AT_FDCWD, path), path)

ENTRY(int, fchdir, (int fd))
{
	return view_claims(fd, "") ? view_chdir(fd, "") : FORWARD(fchdir, -1, fd);
}

#define GETCWD(name, parameters, ...)                                                \
	ENTRY(char *, name, parameters)                                              \
	{                                                                            \
		return view_claims(AT_FDCWD, "") ? view_getcwd(room, size)           \
						 : FORWARD(name, NULL, __VA_ARGS__); \
	}

GETCWD(getcwd, (ROOM), room, size)
GETCWD(__getcwd_chk, (ROOM, size_t known_size), room, size, known_size)

/* `ls -l` asks for these, and complains if the file seems to have gone. */
static ssize_t no_attributes(const char *path)
{
	if (!view_access(AT_FDCWD, path, F_OK))
		errno = ENOTSUP;
	return -1;
}

#define XATTR(name, parameters, ...) \
	BY_PATH(ssize_t, -1, name, parameters, AT_FDCWD, no_attributes(path), __VA_ARGS__)

XATTR(getxattr, (PATH, const char *key, ROOM), path, key, room, size)
XATTR(lgetxattr, (PATH, const char *key, ROOM), path, key, room, size)
XATTR(listxattr, (PATH, ROOM), path, room, size)
XATTR(llistxattr, (PATH, ROOM), path, room, size)
