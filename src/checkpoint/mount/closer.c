/*
 * FUSE reports every close() alike, though a descriptor may have copies, and tells of the last one
 * only afterwards, when no error can be returned. /proc shows which is the last, and whether it is
 * the kernel's doing for a process that was killed.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "checkpoint/mount/mount.h"
#include "checkpoint/store/files.h"

#define PF_SIGNALED 0x400 /* among the kernel's flags of a task */
#define FIELDS_BEFORE_FLAGS 6 /* in /proc/PID/stat, after the name */

struct wanted {
	dev_t device;
	uint64_t inode;
};

/* Only cached attributes are read, so that no file system is asked: least of all this one. */
static int is_writer(void *context, int directory, const char *name)
{
	const struct wanted *wanted = context;
	struct statx file;
	struct stat link;

	return !statx(directory, name, AT_STATX_DONT_SYNC, STATX_INO, &file) &&
	       file.stx_ino == wanted->inode &&
	       makedev(file.stx_dev_major, file.stx_dev_minor) == wanted->device &&
	       !fstatat(directory, name, &link, AT_SYMLINK_NOFOLLOW) && link.st_mode & S_IWUSR;
}

bool process_writes_to(const struct adv_mount *mount, pid_t pid, const struct node *node)
{
	char path[32];
	bool writes;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	fd = open(path, OPEN_DIRECTORY);
	writes = fd >= 0 &&
		 directory_each(fd, is_writer, &(struct wanted){ mount->device, node->number }) > 0;
	close_if_open(fd);
	return writes;
}

bool process_is_killed(pid_t pid)
{
	char path[32], text[256];
	const char *at;

	snprintf(path, sizeof(path), "/proc/%d/stat", pid);
	file_read_text(path, text, sizeof(text));
	at = strrchr(text, ')');
	for (int i = 0; at && i <= FIELDS_BEFORE_FLAGS; i++)
		at = strchr(at + 1, ' ');
	return at && strtoul(at, NULL, 10) & PF_SIGNALED;
}
