/* A server in a child process, for tests on this host alone. It listens on no port. */
#pragma once
#include <stdbool.h>
#include <sys/types.h>

struct perf_local {
	pid_t pid; /* 0 when there is none */
	int fd; /* the control connection of all its tests */
};

/* It forks, so call it while no test is open. A test that fails ends the child. */
int perf_local_start(struct perf_local *local, bool debug);

/* The child is gone when this returns. If a signal had ended it, `fate` says so. */
void perf_local_end(struct perf_local *local, char *fate, size_t size);
