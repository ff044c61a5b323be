/*
 * A read-only view of the software devices in /sys/class and /dev/infiniband. Nothing of it is in
 * the file system: an open file or directory is a memfd that is named after its path, and a working
 * directory is a removed one that is named so, which children inherit.
 */
#pragma once
#include "base/util.h"
#include "device/core/atomic.h"
#include "device/view/cards.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* Until these are set, no descriptor and no relative path needs a second look. */
extern _Atomic bool view_is_in_use, view_has_opened_directory, view_has_been_entered;

/* Whether the descriptor, or AT_FDCWD, is the view's. It is async-signal-safe, and keeps errno. */
bool view_holds(int fd);

/* Whether an absolute path is in one of the view's folders. A sanitizer need not be ready for it.
 */
bool view_covers(const char *path);

/* Whether the functions below are to answer for the path, which is relative to `at`. */
static inline __attribute__((always_inline)) bool view_claims(int at, const char *path)
{
	if (!path)
		return false;
	if (*path == '/')
		return unlikely(view_covers(path)) && !cards_chosen();
	return unlikely(load_relaxed(at == AT_FDCWD ? &view_has_been_entered
						    : &view_has_opened_directory)) &&
	       view_holds(at);
}

/* Each returns what its namesake in libc does. A path may lead out again, by "..". */
int view_open(int at, const char *path, int flags, mode_t mode);
FILE *view_fopen(const char *path, const char *mode);
int view_stat(int at, const char *path, struct stat *status, int flags);
int view_statx(int at, const char *path, int flags, struct statx *status);
int view_access(int at, const char *path, int mode);
ssize_t view_readlink(int at, const char *path, char *room, size_t size);
char *view_realpath(const char *path, char *room);
int view_chdir(int at, const char *path);
char *view_getcwd(char *room, size_t size);

/* Corrects what fstat has said, if the descriptor is one of the view's. */
void view_amend_status(int fd, struct stat *status);

/* The path of the descriptor or of AT_FDCWD, in PATH_MAX bytes. False if it is not the view's. */
bool view_path_of(int fd, char *path);
