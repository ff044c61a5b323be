/* TCP set-up and exchanges, each with a deadline. */
#include <adverb/socket.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "common/options.h"
#include "engine/host.h"
#include "engine/timer.h"

#define DEFAULT_HOST "127.0.0.1"
#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
#define RETRY_PAUSE_NS (20 * NS_PER_MS)

/* Leaves errno set, and no message. */
static int await(int fd, short events, uint64_t deadline_ns)
{
	struct pollfd watch = { .fd = fd, .events = events };
	int ready;

	do {
		struct timespec left = timespec_from_ns(time_left_ns(deadline_ns));

		ready = ppoll(&watch, 1, &left, NULL);
	} while (ready < 0 && errno == EINTR);
	if (!ready)
		errno = ETIMEDOUT;
	return ready > 0 ? 0 : -1;
}

static void enable(int fd, int level, int option)
{
	int on = 1;

	setsockopt(fd, level, option, &on, sizeof(on));
}

static int close_keeping_errno(int fd)
{
	int saved_errno = errno;

	close(fd);
	errno = saved_errno;
	return -1;
}

static int listen_on(const struct addrinfo *address, uint16_t *port)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0);
	union {
		struct sockaddr_in6 v6;
		struct sockaddr_in v4;
		struct sockaddr any;
	} bound = { 0 };
	socklen_t length = sizeof(bound);

	if (fd < 0)
		return -1;
	enable(fd, SOL_SOCKET, SO_REUSEADDR);
	if (bind(fd, address->ai_addr, address->ai_addrlen) || listen(fd, SOMAXCONN) ||
	    getsockname(fd, &bound.any, &length))
		return close_keeping_errno(fd);
	*port = ntohs(address->ai_family == AF_INET ? bound.v4.sin_port : bound.v6.sin6_port);
	return fd;
}

int adv_socket_listen(const char *host, uint16_t *port)
{
	struct addrinfo *addresses;
	int fd = -1, error;

	host = host ? host : DEFAULT_HOST;
	error = host_resolve(host, *port, &addresses);
	if (error)
		return error;
	/* Another address of the name would hide a port that is taken from its clients. */
	for (struct addrinfo *address = addresses; address; address = address->ai_next)
		if ((fd = listen_on(address, port)) >= 0 || errno == EADDRINUSE)
			break;
	if (fd < 0)
		fd = fail_errno("cannot listen on %s port %u", host, *port);
	freeaddrinfo(addresses);
	return fd;
}

int adv_socket_accept(int listener, uint64_t timeout_ns)
{
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;
	int error = timeout_check(timeout_ns);

	if (error)
		return error;
	if (listener < 0)
		return fail(-EBADF, "%d is not a listening socket", listener);
	while (!await(listener, POLLIN, deadline_ns)) {
		int fd = accept4(listener, NULL, NULL, SOCKET_FLAGS);

		if (fd >= 0) {
			enable(fd, IPPROTO_TCP, TCP_NODELAY);
			return fd;
		}
		if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
			break;
	}
	return fail_errno("no client connected");
}

/* While nobody listens on a local port, the kernel may pick that port as our own. */
static bool reached_itself(int fd)
{
	struct sockaddr_storage ours, theirs;
	socklen_t our_length = sizeof(ours), their_length = sizeof(theirs);

	return !getsockname(fd, (struct sockaddr *)&ours, &our_length) &&
	       !getpeername(fd, (struct sockaddr *)&theirs, &their_length) &&
	       our_length == their_length && !memcmp(&ours, &theirs, our_length);
}

static int connect_to(const struct addrinfo *address, uint64_t deadline_ns)
{
	int fd = socket(address->ai_family, SOCK_STREAM | SOCKET_FLAGS, 0);
	int outcome = 0;
	socklen_t length = sizeof(outcome);

	if (fd < 0)
		return -1;
	if ((connect(fd, address->ai_addr, address->ai_addrlen) && errno != EINPROGRESS) ||
	    await(fd, POLLOUT, deadline_ns) ||
	    getsockopt(fd, SOL_SOCKET, SO_ERROR, &outcome, &length))
		return close_keeping_errno(fd);
	if (!outcome && reached_itself(fd)) {
		/* A reset leaves no TIME_WAIT, which would keep the server from its port. */
		setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 },
			   sizeof(struct linger));
		outcome = ECONNREFUSED;
	}
	if (outcome) {
		errno = outcome;
		return close_keeping_errno(fd);
	}
	enable(fd, IPPROTO_TCP, TCP_NODELAY);
	return fd;
}

/* If any address refused, now or before, errno says so: that host is there, and worth a try. */
static int connect_to_any(const struct addrinfo *addresses, uint64_t deadline_ns, bool refused)
{
	for (const struct addrinfo *address = addresses; address; address = address->ai_next) {
		int fd = connect_to(address, deadline_ns);

		if (fd >= 0)
			return fd;
		refused |= errno == ECONNREFUSED;
	}
	if (refused)
		errno = ECONNREFUSED;
	return -1;
}

int adv_socket_connect(const char *host, uint16_t port, uint64_t timeout_ns)
{
	const struct timespec pause = timespec_from_ns(RETRY_PAUSE_NS);
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;
	struct addrinfo *addresses;
	int fd, error;

	host = host ? host : DEFAULT_HOST;
	if ((error = timeout_check(timeout_ns)) || (error = host_resolve(host, port, &addresses)))
		return error;
	fd = connect_to_any(addresses, deadline_ns, false);
	while (fd < 0 && errno == ECONNREFUSED && clock_now_ns() + RETRY_PAUSE_NS < deadline_ns) {
		nanosleep(&pause, NULL);
		fd = connect_to_any(addresses, deadline_ns, true);
	}
	if (fd < 0)
		fd = fail_errno("cannot connect to %s port %u", host, port);
	freeaddrinfo(addresses);
	return fd;
}

/* Adds what a send or receive moved to `*done`. */
static int account(ssize_t moved, size_t *done)
{
	if (moved > 0)
		*done += (size_t)moved;
	else if (!moved || errno == EPIPE || errno == ECONNRESET)
		return fail(-ECONNRESET, "the peer closed the connection");
	else if (errno != EAGAIN && errno != EINTR)
		return fail_errno("cannot talk to the peer");
	return 0;
}

int adv_socket_exchange(int fd, const void *out, size_t out_bytes, void *in, size_t in_bytes,
			uint64_t timeout_ns)
{
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;
	size_t sent = 0, received = 0;
	int error = timeout_check(timeout_ns);

	while (!error) {
		short events;

		if (sent < out_bytes)
			error = account(send(fd, (const char *)out + sent, out_bytes - sent,
					     MSG_DONTWAIT | MSG_NOSIGNAL),
					&sent);
		if (!error && received < in_bytes)
			error = account(
				recv(fd, (char *)in + received, in_bytes - received, MSG_DONTWAIT),
				&received);
		events = (short)((sent < out_bytes ? POLLOUT : 0) |
				 (received < in_bytes ? POLLIN : 0));
		if (error || !events)
			break;
		if (await(fd, events, deadline_ns))
			error = fail_errno("the peer did not answer");
	}
	return error;
}
