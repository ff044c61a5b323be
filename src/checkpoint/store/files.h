/* System calls on files and trees, made whole. Each returns -1 and sets errno, with no message. */
#pragma once
#include <fcntl.h>
#include <sys/types.h>

#include "base/util.h"

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
/* Opening a FIFO or a terminal must neither block nor have an effect. */
#define OPEN_FILE (O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

/* In place of an offset, for a pipe. */
#define AT_POSITION UINT64_MAX

/* Reads less only at the end. */
ssize_t read_fully(int fd, void *data, size_t bytes, uint64_t offset);
int write_fully(int fd, const void *data, size_t bytes, uint64_t offset);

/* The first `bytes` of a file, or less. */
ssize_t read_head(int directory, const char *name, void *data, size_t bytes);
int write_small_file(int directory, const char *name, const void *data, size_t bytes);

/* Keeps errno. */
void close_if_open(int fd);

/* 1 if the name exists, and 0 if it surely does not. */
int name_exists(int directory, const char *name);

/* Whether errno says that the file system does not offer a call at all. */
bool is_not_offered(void);

/*
 * Locks a file until it is closed; if it is open for writing, alone. EWOULDBLOCK if another has it
 * still after `wait_ms`, and ENOLCK if the file system has no locks.
 */
int file_lock(int fd, unsigned int wait_ms);

/* Succeeds on a file system that has no way to sync a directory. */
int directory_sync(int fd);

/* Opens a directory, and first makes it if need be. */
int directory_make(int parent, const char *name, mode_t mode);

/*
 * Opens the directory that holds the last name of a checked path, and follows no link on the way.
 * With `make`, missing directories are made.
 */
int directory_beneath(int root, const char *path, bool make);

/* Calls `visit` for each name but "." and "..", until one returns other than 0, and returns that.
 */
int directory_each(int directory, int (*visit)(void *context, int directory, const char *name),
		   void *context);

/* These follow no link. `bytes` grows by the space that the files take, or took. */
int tree_remove(int directory, const char *name, uint64_t *bytes);
int tree_measure(int directory, const char *name, uint64_t *bytes);
int tree_sync_directories(int directory, const char *name);
