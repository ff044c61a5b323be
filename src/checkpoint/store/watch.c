/*
 * Shows, where that can be shown, that nobody had a file open for writing while it was read. A
 * write through a mapping moves no time stamp, so any other file has to be read twice.
 *
 * The kernel grants a read lease only while there is no writer, and a one-shot inotify watch ends
 * when one closes. Neither holds a writer up.
 */
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/vfs.h>

#include "checkpoint/store/files.h"
#include "checkpoint/store/operation.h"

/* Not on a network, where other hosts write too, nor an overlay, whose mappings are of other files.
 */
static bool sees_all_writers(int fd)
{
	struct statfs system;

	return !fstatfs(fd, &system) &&
	       (system.f_type == TMPFS_MAGIC || system.f_type == EXT4_SUPER_MAGIC ||
		system.f_type == XFS_SUPER_MAGIC || (uint32_t)system.f_type == BTRFS_SUPER_MAGIC);
}

void watch_start(struct session *session, struct handle *handle)
{
	char path[32];

	if (!sees_all_writers(handle->fd))
		return;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", handle->fd);
	pthread_mutex_lock(&session->lock);
	if (session->watcher < 0)
		session->watcher = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	handle->watch = inotify_add_watch(session->watcher, path,
					  IN_CLOSE_WRITE | IN_ONESHOT | IN_MASK_CREATE);
	pthread_mutex_unlock(&session->lock);
}

bool watch_end(struct session *session, struct handle *handle)
{
	bool was_on = handle->watch > 0 && !inotify_rm_watch(session->watcher, handle->watch);

	handle->watch = 0;
	return was_on;
}

/* A writer that comes while the lease is held raises a signal, so that is one ignored by default.
 */
static bool has_no_writer(int fd)
{
	return !fcntl(fd, F_SETSIG, SIGURG) && !fcntl(fd, F_SETLEASE, F_RDLCK) &&
	       !fcntl(fd, F_SETLEASE, F_UNLCK);
}

int do_may_have_changed(struct operation *operation)
{
	struct handle *handle = operation->handle;

	if (handle->watch <= 0 || !has_no_writer(handle->fd) ||
	    !watch_end(operation->session, handle))
		operation->reply->flags = REPLY_UNSURE;
	return 0;
}
