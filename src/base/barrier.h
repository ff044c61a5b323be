/* A fence in other threads, which spares them one of their own on each pass. */
#pragma once
#include "base/clock.h"
#include "base/util.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

/* False if the kernel, or a seccomp filter, refuses. It leaves errno alone. */
static inline bool barrier_request(enum membarrier_cmd command)
{
	int error = errno;
	bool granted = !syscall(SYS_membarrier, command, 0, 0);

	errno = error;
	return granted;
}

/* In place of one that was refused: `ns` must be longer than any store stays unseen. */
static inline void barrier_outwait(uint64_t ns)
{
	for (uint64_t start_ns = clock_now_ns(); clock_now_ns() - start_ns < ns;)
		cpu_relax();
}
