/* Asking /proc what the program's threads are doing. */
#include "device/inspect/check/threads.h"

#include "base/file.h"
#include "base/util.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_POLLED 1024U

bool program_has_one_thread(void)
{
	struct stat tasks;

	/* A folder has two links of its own. */
	return !fstatat(AT_FDCWD, "/proc/self/task", &tasks, 0) && tasks.st_nlink == 2 + 2;
}

/* The thread may have woken since, and its memory gone. */
static bool copy_safely(void *to, uintptr_t from, size_t bytes)
{
	return process_vm_readv(getpid(), &(struct iovec){ to, bytes }, 1,
				&(struct iovec){ (void *)from, bytes }, 1, 0) == (ssize_t)bytes;
}

/* With `fd` itself, or an epoll instance that watches it. */
static bool leads_to(long watched, int fd)
{
	char path[64], line[256];
	bool found = watched == fd;

	snprintf(path, sizeof(path), "/proc/self/fdinfo/%ld", watched);

	FILE *information = found ? NULL : fopen(path, "re");

	while (information && !found && fgets(line, sizeof(line), information))
		found = !strncmp(line, "tfd:", 4) && strtol(line + 4, NULL, 10) == fd;
	if (information)
		fclose(information);
	return found;
}

static bool is_polled(uintptr_t address, size_t count, int fd)
{
	struct pollfd polled[MAX_POLLED];

	count = min_u64(count, MAX_POLLED);
	if (!copy_safely(polled, address, count * sizeof(*polled)))
		return false;
	for (size_t i = 0; i < count; i++)
		if (leads_to(polled[i].fd, fd))
			return true;
	return false;
}

static bool is_selected(uintptr_t address, size_t count, int fd)
{
	uint8_t bits;

	return (size_t)fd < count && copy_safely(&bits, address + (size_t)fd / CHAR_BIT, 1) &&
	       (bits >> fd % CHAR_BIT & 1);
}

/* `text` is the number of a system call and its arguments, or "running". */
static bool call_waits_for(char *text, int fd)
{
	char *rest;
	long call = strtol(text, &rest, 10);

	if (rest == text)
		return false;

	uintptr_t first = strtoul(rest, &rest, 16), second = strtoul(rest, NULL, 16);

	switch (call) {
#ifdef SYS_poll
	case SYS_poll:
#endif
	case SYS_ppoll:
		return is_polled(first, second, fd);
#ifdef SYS_select
	case SYS_select:
#endif
	case SYS_pselect6:
		return is_selected(second, first, fd);
#ifdef SYS_epoll_wait
	case SYS_epoll_wait:
#endif
	case SYS_epoll_pwait:
	case SYS_read:
		return leads_to((int)first, fd);
	default:
		return false;
	}
}

bool a_thread_sleeps_on(int fd)
{
	DIR *tasks = opendir("/proc/self/task");
	bool found = false;

	for (struct dirent *task; tasks && !found && (task = readdir(tasks));) {
		char path[sizeof("/proc/self/task//syscall") + sizeof(task->d_name)], text[256];

		snprintf(path, sizeof(path), "/proc/self/task/%s/syscall", task->d_name);
		file_read_text(path, text, sizeof(text));
		found = *task->d_name != '.' && call_waits_for(text, fd);
	}
	if (tasks)
		closedir(tasks);
	return found;
}
