/*
 * An eventfd that counts undelivered events, so that a program can read, poll and epoll it, set
 * O_NONBLOCK and be interrupted as on a kernel's descriptor. The raw system calls are made under
 * a lock, where a cancellation point would leave it held.
 */
#pragma once
#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static inline int tally_open(void)
{
	return eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
}

static inline void tally_add(int fd)
{
	uint64_t one = 1;
	int error = errno;

	if (syscall(SYS_write, fd, &one, sizeof(one)) < 0)
		errno = error;
}

/* Takes one without waiting; false with errno if it cannot. Readers skip a count that is left over.
 */
static inline bool tally_take(int fd)
{
	uint64_t count;
	struct iovec into = { &count, sizeof(count) };

	return syscall(SYS_preadv2, fd, &into, 1, -1L, -1L, RWF_NOWAIT) > 0;
}

/* Returns 0, or -1 with errno. */
static inline int tally_wait(int fd)
{
	eventfd_t count;

	return eventfd_read(fd, &count);
}
