/* Starts and reaps the child process that plays the server. */
#include "perf/local.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf/serve.h"
#include "perf/session.h"

#define FAREWELL_MS 1000

/* It waits for the next request for as long as its parent lives. */
static _Noreturn void be_server(int fd, bool debug)
{
	const struct perf_limits limits = { .memory_bytes = perf_host_memory_bytes() / 2 };
	struct pollfd watch = { .fd = fd, .events = POLLIN };
	uint8_t request[PERF_REQUEST_BYTES];
	struct perf_control control;

	/* The parent's handlers finish its output. It takes this process with it. */
	signal(SIGINT, SIG_IGN);
	signal(SIGHUP, SIG_IGN);
	signal(SIGTERM, SIG_DFL);
	/* Had the parent died before this, the socket would say so. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	do {
		while (poll(&watch, 1, -1) < 0 && errno == EINTR)
			;
		perf_control_init(&control, fd, false, PERF_SERVER_PATIENCE_MAX_NS);
		control.debug = debug;
	} while (!perf_control_receive(&control, request, sizeof(request), "a request") &&
		 !perf_control_accept_offer(&control) && !perf_serve(&control, request, &limits));
	exit(EXIT_SUCCESS);
}

int perf_local_start(struct perf_local *local, bool debug)
{
	int ends[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return fail_errno("cannot make a socket pair");
	fflush(NULL);
	pid = fork();
	if (pid < 0) {
		error_set_errno("cannot start the peer process");
		close(ends[0]);
		close(ends[1]);
		return -EAGAIN;
	}
	close(ends[!!pid]);
	if (!pid)
		be_server(ends[1], debug);
	*local = (struct perf_local){ pid, ends[0] };
	return 0;
}

void perf_local_end(struct perf_local *local, char *fate, size_t size)
{
	struct pollfd farewell = { .fd = local->fd, .events = POLLRDHUP };
	bool left;
	int status = 0;

	if (!local->pid)
		return;
	shutdown(local->fd, SHUT_WR);
	left = poll(&farewell, 1, FAREWELL_MS) > 0;
	if (!left)
		kill(local->pid, SIGKILL);
	waitpid(local->pid, &status, 0);
	close(local->fd);
	*local = (struct perf_local){ 0, -1 };
	if (fate && left && WIFSIGNALED(status))
		snprintf(fate, size, "ended by signal %d (%s)", WTERMSIG(status),
			 strsignal(WTERMSIG(status)));
}
