/* Starts, pins, times and reaps the processes of a measurement. */
#include "group.h"

#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

enum { DEADLINE_S = 60 };

static pthread_barrier_t *barrier;

void *group_shared_memory(size_t length_bytes)
{
	void *memory =
		mmap(NULL, length_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(EXIT_FAILURE, "cannot map %zu bytes", length_bytes);
	return memory;
}

void group_pin(int rank, int size)
{
	cpu_set_t allowed, chosen;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		err(EXIT_FAILURE, "cannot learn which CPUs are allowed");
	if (CPU_COUNT(&allowed) < size)
		return;
	CPU_ZERO(&chosen);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && rank-- == 0)
			CPU_SET(cpu, &chosen);
	if (sched_setaffinity(0, sizeof(chosen), &chosen))
		err(EXIT_FAILURE, "cannot pin a process");
}

void group_run(int size, void (*member)(int rank))
{
	pthread_barrierattr_t attributes;
	int status;

	barrier = group_shared_memory(sizeof(*barrier));
	pthread_barrierattr_init(&attributes);
	pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(barrier, &attributes, (unsigned int)size);
	fflush(stdout);
	for (int rank = 0; rank < size; rank++) {
		pid_t pid = fork();

		if (pid < 0)
			err(EXIT_FAILURE, "cannot start process %d of %d", rank + 1, size);
		if (pid == 0) {
			/* So the parent's exit, after one member has failed, ends the others. */
			prctl(PR_SET_PDEATHSIG, SIGKILL);
			alarm(DEADLINE_S);
			group_pin(rank, size);
			member(rank);
			exit(EXIT_SUCCESS);
		}
	}
	while (wait(&status) > 0) {
		if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
			errx(EXIT_FAILURE, "a process did not finish in %d seconds", DEADLINE_S);
		if (WIFSIGNALED(status))
			errx(EXIT_FAILURE, "a process died: %s", strsignal(WTERMSIG(status)));
		if (WEXITSTATUS(status))
			exit(EXIT_FAILURE);
	}
}

void group_barrier(void)
{
	pthread_barrier_wait(barrier);
}

static int compare_times(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

double group_median_ns(void (*step)(void), int batches)
{
	uint64_t *times_ns = calloc((size_t)batches, sizeof(*times_ns)), median_ns;

	if (!times_ns)
		err(EXIT_FAILURE, "cannot hold %d timings", batches);
	for (int batch = 0; batch < batches; batch++) {
		uint64_t start_ns = clock_now_ns();

		for (int i = 0; i < GROUP_BATCH_STEPS; i++)
			step();
		times_ns[batch] = clock_now_ns() - start_ns;
	}
	qsort(times_ns, (size_t)batches, sizeof(*times_ns), compare_times);
	median_ns = times_ns[batches / 2];
	free(times_ns);
	return (double)median_ns / GROUP_BATCH_STEPS;
}

void group_enter_host(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0 || setns(fd, CLONE_NEWNET))
		err(EXIT_FAILURE, "cannot enter the network namespace %s", path);
	close(fd);
}
