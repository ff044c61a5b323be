/* Starts launchers, passes lines to and from their agents, and notices those that die. */
#include "perf/cluster/fleet.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "perf/error.h"

#define STARTING_MAX 64
#define EVENTS_MAX 64
#define CHECK_MS 200
/* For a launcher to say why it has ended, or to end. */
#define FAREWELL_NS (3 * NS_PER_S)

void fleet_tell(const struct fleet *fleet, const char *format, ...)
{
	char text[PERF_TEXT_BYTES];
	va_list arguments;

	if (!fleet->on_progress)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	fleet->on_progress(text);
}

static bool is_pending(const struct fleet_member *member)
{
	return member->state == MEMBER_STARTING || member->state == MEMBER_BUSY;
}

static void enter(struct fleet *fleet, struct fleet_member *member, enum member_state state)
{
	fleet->pending -= is_pending(member);
	member->state = state;
	fleet->pending += is_pending(member);
	member->deadline_ns = clock_now_ns() + member->patience_ns;
}

static void close_stream(const struct fleet *fleet, struct member_stream *stream)
{
	if (stream->fd < 0)
		return;
	epoll_ctl(fleet->epoll_fd, EPOLL_CTL_DEL, stream->fd, NULL);
	close(stream->fd);
	stream->fd = -1;
}

/* The launcher is reaped only at the end, so its number stays ours until then. */
static void bury(struct fleet *fleet, struct fleet_member *member)
{
	char cause[64] = "its launcher has ended";

	if (member->out.fd >= 0)
		snprintf(cause, sizeof(cause), "no answer in %.3g s",
			 (double)member->patience_ns / 1e9);
	snprintf(member->fate, sizeof(member->fate), "%s: %s%s%s",
		 member->state == MEMBER_STARTING ? "cannot be reached" : "was lost during the run",
		 member->out.fd >= 0 || !*member->last_words ? cause : "",
		 member->out.fd >= 0 && *member->last_words ? "; " : "", member->last_words);
	close_stream(fleet, &member->out);
	close_stream(fleet, &member->err);
	if (member->launcher)
		kill(-member->launcher, SIGTERM);
	enter(fleet, member, MEMBER_DEAD);
}

static void take_line(struct fleet *fleet, struct member_stream *stream, char *line)
{
	static struct cluster_hello hello;
	struct fleet_member *member = stream->member;
	enum cluster_message message = CLUSTER_NOISE;
	struct cluster_answer answer;

	line[strcspn(line, "\r")] = '\0';
	if (!*line)
		return;
	if (stream == &member->out)
		message = cluster_decode(line, &hello, &answer);
	if (message == CLUSTER_HELLO && member->state == MEMBER_STARTING) {
		member->hello = hello;
		*member->last_words = '\0';
		enter(fleet, member, MEMBER_IDLE);
	} else if (message == CLUSTER_ANSWER && member->state == MEMBER_BUSY) {
		member->answer = answer;
		enter(fleet, member, MEMBER_IDLE);
	} else if (message == CLUSTER_PULSE) {
		enter(fleet, member, member->state);
	} else {
		perf_copy_as_text(member->last_words, sizeof(member->last_words), line, SIZE_MAX);
	}
}

static void hear(struct fleet *fleet, struct member_stream *stream)
{
	struct fleet_member *member = stream->member;
	ssize_t got = read(stream->fd, stream->line + stream->length,
			   sizeof(stream->line) - 1 - stream->length);
	char *line = stream->line, *end;

	if (got < 0 && errno == EINTR)
		return;
	stream->length += got > 0 ? (size_t)got : 0;
	/* A line without an end is taken as it is. */
	if (got <= 0 ||
	    (stream->length == sizeof(stream->line) - 1 && !memchr(line, '\n', stream->length)))
		line[stream->length++] = '\n';
	for (; (end = memchr(line, '\n', stream->length)); line = end + 1) {
		*end = '\0';
		stream->length -= (size_t)(end + 1 - line);
		take_line(fleet, stream, line);
	}
	memmove(stream->line, line, stream->length);
	if (got > 0)
		return;
	close_stream(fleet, stream);
	if (member->out.fd < 0 && member->err.fd < 0)
		bury(fleet, member);
	else if (member->out.fd < 0)
		member->deadline_ns = clock_now_ns() + FAREWELL_NS;
}

/* What has come is read first, since this process may itself have stood still. */
static void take_news(struct fleet *fleet)
{
	struct epoll_event events[EVENTS_MAX];
	uint64_t now_ns = clock_now_ns();
	int count = epoll_wait(fleet->epoll_fd, events, EVENTS_MAX, CHECK_MS);

	for (int i = 0; i < count; i++)
		if (((struct member_stream *)events[i].data.ptr)->fd >= 0)
			hear(fleet, events[i].data.ptr);
	if (count < 0 || count == EVENTS_MAX || now_ns < fleet->check_ns)
		return;
	fleet->check_ns = now_ns + CHECK_MS * NS_PER_MS;
	for (uint32_t i = 0; i < fleet->count; i++)
		if (is_pending(&fleet->members[i]) && now_ns > fleet->members[i].deadline_ns)
			bury(fleet, &fleet->members[i]);
}

/* In a session of its own, so that it asks the terminal nothing, and all of it can be ended. */
static int spawn(const struct fleet *fleet, struct fleet_member *member, int in_and_out, int err)
{
	const char *const arguments[] = { "sh",	      "-c",	    fleet->launcher,
					  "launcher", member->name, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	int result;

	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	result = posix_spawn_file_actions_adddup2(&actions, in_and_out, STDIN_FILENO) ?:
		 posix_spawn_file_actions_adddup2(&actions, in_and_out, STDOUT_FILENO) ?:
		 posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO) ?:
		 posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID) ?:
		 posix_spawn(&member->launcher, "/bin/sh", &actions, &attributes,
			     (char *const *)arguments, environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	errno = result;
	return result;
}

static int watch(const struct fleet *fleet, struct member_stream *stream)
{
	return epoll_ctl(fleet->epoll_fd, EPOLL_CTL_ADD, stream->fd,
			 &(struct epoll_event){ .events = EPOLLIN, .data.ptr = stream });
}

/* If it cannot be sent, the launcher has ended or hangs, and either is noticed. */
static void send_text(const struct fleet_member *member, const char *text)
{
	struct iovec parts[] = { { (char *)text, strlen(text) }, { "\n", 1 } };

	sendmsg(member->out.fd,
		&(struct msghdr){ .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) },
		MSG_DONTWAIT | MSG_NOSIGNAL);
}

static int launch(struct fleet *fleet, struct fleet_member *member)
{
	int talk[2] = { -1, -1 }, errors[2] = { -1, -1 }, error = 0;
	bool failed = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, talk) ||
		      pipe2(errors, O_CLOEXEC);

	member->out.fd = talk[0];
	member->err.fd = errors[0];
	if (failed || watch(fleet, &member->out) || watch(fleet, &member->err) ||
	    spawn(fleet, member, talk[1], errors[1]))
		error = fail_errno("cannot start the launcher for %s", member->name);
	if (talk[1] >= 0)
		close(talk[1]);
	if (errors[1] >= 0)
		close(errors[1]);
	if (error)
		return error;
	send_text(member, fleet->script);
	member->patience_ns = fleet->wait_ns;
	enter(fleet, member, MEMBER_STARTING);
	return 0;
}

int fleet_start(struct fleet *fleet)
{
	struct rlimit files;
	int error = 0;

	if (!getrlimit(RLIMIT_NOFILE, &files) && files.rlim_cur < 2 * fleet->count + 64) {
		files.rlim_cur = min_u64(2 * fleet->count + 64, files.rlim_max);
		setrlimit(RLIMIT_NOFILE, &files);
	}
	signal(SIGCHLD, SIG_DFL);
	if ((fleet->epoll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return fail_errno("cannot make an epoll descriptor");
	if (!(fleet->members = calloc(fleet->count, sizeof(*fleet->members))))
		return fail_no_memory();
	for (uint32_t i = 0; i < fleet->count; i++) {
		struct fleet_member *member = &fleet->members[i];

		member->name = fleet->names[i];
		member->out.member = member->err.member = member;
		member->out.fd = member->err.fd = -1;
	}
	for (uint32_t started = 0; !error && (started < fleet->count || fleet->pending);) {
		fleet_tell(fleet, "starting: %u of %u hosts", started - fleet->pending,
			   fleet->count);
		if (started < fleet->count && fleet->pending < STARTING_MAX)
			error = launch(fleet, &fleet->members[started++]);
		else
			take_news(fleet);
	}
	return error;
}

void fleet_send(struct fleet *fleet, struct fleet_member *member, const struct cluster_order *order,
		uint64_t patience_ns)
{
	json_t *json = cluster_encode_order(order);
	char *text = json_dumps(json, JSON_COMPACT);

	send_text(member, text ?: "");
	free(text);
	json_decref(json);
	member->patience_ns = member->out.fd < 0 ? FAREWELL_NS : patience_ns;
	enter(fleet, member, MEMBER_BUSY);
}

void fleet_await(struct fleet *fleet)
{
	while (fleet->pending)
		take_news(fleet);
}

void fleet_end(struct fleet *fleet)
{
	if (!fleet->members)
		return;
	for (uint32_t i = 0; i < fleet->count; i++) {
		struct fleet_member *member = &fleet->members[i];

		if (member->state == MEMBER_DEAD || !member->launcher)
			continue;
		shutdown(member->out.fd, SHUT_WR);
		member->patience_ns = FAREWELL_NS;
		enter(fleet, member, MEMBER_BUSY);
	}
	fleet_await(fleet);
	for (uint32_t i = 0; i < fleet->count; i++) {
		pid_t launcher = fleet->members[i].launcher;

		if (launcher) {
			kill(-launcher, SIGKILL);
			waitpid(launcher, NULL, 0);
		}
	}
	free(fleet->members);
	close(fleet->epoll_fd);
}
