/* Accepts clients, reads their requests without waiting for any, and gives each its turn. */
#include "perf/server.h"

#include <adverb/socket.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

#define CLIENTS_MAX 64
#define PULSE_NS (250 * NS_PER_MS)
/* A child keeps to the limit itself. This is for one that hangs, as in a driver. */
#define CHILD_GRACE_NS (2 * PERF_SERVER_PATIENCE_MAX_NS)
#define EXIT_QUIT 3

struct client {
	struct perf_control control;
	uint8_t request[PERF_REQUEST_BYTES];
	size_t length; /* of the request so far */
	uint64_t arrived_ns, pulsed_ns;
};

struct server {
	const struct perf_server_options *options;
	int listener;
	struct client clients[CLIENTS_MAX]; /* in the order of arrival */
	size_t count;
	pid_t child;
	int child_fd; /* a pipe that closes when it exits; -1 without a child */
	uint64_t child_deadline_ns;
	union ip_address child_client;
	bool quits;
};

static void log_failure(const struct server *server, const union ip_address *client,
			const char *side, const char *cause)
{
	char address[IP_TEXT_BYTES];

	if (server->options->on_failure)
		server->options->on_failure(ip_text(client, address), side, cause);
}

static bool has_request(const struct client *client)
{
	return client->length == PERF_REQUEST_BYTES;
}

static void remove_client(struct server *server, struct client *client)
{
	struct client *end = &server->clients[--server->count];

	close(client->control.fd);
	memmove(client, client + 1, (size_t)(end - client) * sizeof(*client));
}

/* With this thread's error as the reason. */
static void refuse(struct server *server, struct client *client)
{
	log_failure(server, &client->control.peer, "server", perf_last_error());
	perf_control_report_failure(&client->control, 0);
	remove_client(server, client);
}

/* So that connections which say nothing cannot keep out one that has a request. */
static bool make_room(struct server *server)
{
	for (size_t i = 0; i < server->count && server->count == CLIENTS_MAX; i++) {
		if (has_request(&server->clients[i]))
			continue;
		error_set("no request came, and the server's queue is full");
		refuse(server, &server->clients[i]);
	}
	return server->count < CLIENTS_MAX;
}

static void admit(struct server *server)
{
	const struct timespec pause = timespec_from_ns(10 * NS_PER_MS);
	int fd = adv_socket_accept(server->listener, 0);
	struct client client = { .arrived_ns = clock_now_ns() };

	if (fd < 0) {
		/* Such as a lack of descriptors, which would otherwise make us spin. */
		nanosleep(&pause, NULL);
		return;
	}
	perf_control_init(&client.control, fd, false, server->options->patience_ns);
	client.control.debug = server->options->debug;
	client.pulsed_ns = client.arrived_ns;
	if (make_room(server)) {
		server->clients[server->count++] = client;
		return;
	}
	error_set("%d clients are waiting already; try again later", CLIENTS_MAX);
	log_failure(server, &client.control.peer, "server", perf_last_error());
	perf_control_report_failure(&client.control, 0);
	close(fd);
}

/* A client with a whole request is watched only for its going away. */
static void hear(struct server *server, struct client *client)
{
	ssize_t got = has_request(client)
			      ? 0
			      : recv(client->control.fd, client->request + client->length,
				     PERF_REQUEST_BYTES - client->length, MSG_DONTWAIT);

	if (got < 0 && errno == EAGAIN)
		return;
	if (got <= 0) {
		remove_client(server, client);
		return;
	}
	client->length += (size_t)got;
	if (perf_check_request_version(client->request, client->length) ||
	    (has_request(client) && perf_request_offers_extension(client->request) &&
	     perf_control_accept_offer(&client->control)))
		refuse(server, client);
}

static _Noreturn void be_child(struct server *server, struct client *client, pid_t parent)
{
	struct perf_control *control = &client->control;
	int result;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
	close(server->listener);
	close(server->child_fd);
	for (size_t i = 0; i < server->count; i++)
		if (&server->clients[i] != client)
			close(server->clients[i].control.fd);
	result = perf_serve(control, client->request, &server->options->limits);
	if (result < 0)
		log_failure(server, &control->peer, result == -EREMOTEIO ? "client" : "server",
			    perf_last_error());
	exit(result > 0 ? EXIT_QUIT : EXIT_SUCCESS);
}

static void start_child(struct server *server, struct client *client)
{
	uint64_t limit_ns = server->options->limits.time_ns;
	pid_t parent = getpid();
	int ends[2];

	if (pipe2(ends, O_CLOEXEC)) {
		error_set_errno("cannot make a pipe");
		refuse(server, client);
		return;
	}
	server->child_fd = ends[0];
	fflush(NULL);
	server->child = fork();
	if (!server->child)
		be_child(server, client, parent);
	if (server->child < 0) {
		error_set_errno("cannot start a process");
		close(ends[0]);
		server->child_fd = -1;
		refuse(server, client);
	} else {
		server->child_deadline_ns =
			limit_ns ? clock_now_ns() + limit_ns + CHILD_GRACE_NS : UINT64_MAX;
		server->child_client = client->control.peer;
		remove_client(server, client);
	}
	close(ends[1]);
}

static void reap_child(struct server *server)
{
	int status = 0;

	waitpid(server->child, &status, 0);
	close(server->child_fd);
	server->child_fd = -1;
	server->quits = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_QUIT;
	if (!WIFSIGNALED(status))
		return;
	error_set("the test was ended by signal %d (%s)", WTERMSIG(status),
		  strsignal(WTERMSIG(status)));
	log_failure(server, &server->child_client, "server", perf_last_error());
}

/* Returns an error if the client is to be refused. */
static int keep_waiting(struct client *client, uint8_t ahead)
{
	uint64_t now_ns = clock_now_ns();

	if (!has_request(client) && now_ns - client->arrived_ns > client->control.patience_ns)
		return fail(-ETIMEDOUT, "no request came in %.3g s",
			    (double)client->control.patience_ns / 1e9);
	if (!client->control.extended || now_ns - client->pulsed_ns < PULSE_NS)
		return 0;
	client->pulsed_ns = now_ns;
	return perf_control_send_pulse(&client->control, ahead);
}

static void tend_queue(struct server *server)
{
	uint8_t ahead = 1;

	for (size_t i = 0; i < server->count;) {
		struct client *client = &server->clients[i];

		if (has_request(client) && server->child_fd < 0) {
			start_child(server, client);
		} else if (keep_waiting(client, ahead)) {
			refuse(server, client);
		} else {
			ahead += has_request(client);
			i++;
		}
	}
	if (server->child_fd >= 0 && clock_now_ns() > server->child_deadline_ns)
		kill(server->child, SIGKILL);
}

static void await_news(struct server *server)
{
	struct pollfd watches[2 + CLIENTS_MAX] = {
		{ .fd = server->listener, .events = POLLIN },
		{ .fd = server->child_fd, .events = POLLIN },
	};
	bool idle = !server->count && server->child_fd < 0;

	for (size_t i = 0; i < server->count; i++)
		watches[2 + i] = (struct pollfd){
			.fd = server->clients[i].control.fd,
			.events = has_request(&server->clients[i]) ? POLLRDHUP : POLLIN,
		};
	poll(watches, 2 + server->count,
	     idle	     ? -1
	     : server->count ? (int)(PULSE_NS / NS_PER_MS)
			     : 10000);
	/* From the last, since a client that goes moves those behind it. */
	for (size_t i = server->count; i--;)
		if (watches[2 + i].revents)
			hear(server, &server->clients[i]);
	if (watches[1].revents)
		reap_child(server);
	if (watches[0].revents)
		admit(server);
}

int perf_listen(struct perf_server_options *options)
{
	int fd = adv_socket_listen(*options->address ? options->address : "::", &options->port);

	if (fd < 0 && fd != -EADDRINUSE && !*options->address)
		fd = adv_socket_listen("0.0.0.0", &options->port);
	if (fd == -EADDRINUSE)
		return fail(fd, "%s; end that server, or give --listen_port", adv_last_error());
	options->listener = fd;
	return fd < 0 ? perf_check(fd) : 0;
}

void perf_run_server(const struct perf_server_options *options)
{
	struct server server = { .options = options,
				 .listener = options->listener,
				 .child_fd = -1 };

	/* An inherited SIG_IGN would hide the children's exit codes. */
	signal(SIGCHLD, SIG_DFL);
	while (!server.quits) {
		tend_queue(&server);
		await_news(&server);
	}
	close(server.listener);
	while (server.count) {
		error_set("another client told the server to quit");
		refuse(&server, &server.clients[0]);
	}
}
