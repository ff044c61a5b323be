/* An event loop's wait is where a program with an armed CQ goes to sleep; see runtime/wait.c. */
#include "base/clock.h"
#include "device/libc/forward.h"
#include "device/runtime/wait.h"

#include <poll.h>
#include <sys/epoll.h>

struct poll_set {
	struct pollfd *fds;
	nfds_t count;
};

struct epoll_set {
	int fd, most;
	struct epoll_event *events;
};

static wait_function wait_by_poll, wait_by_epoll;

static int64_t from_ms(int timeout_ms)
{
	return timeout_ms < 0 ? -1 : timeout_ms * (int64_t)NS_PER_MS;
}

ENTRY(int, ppoll,
      (struct pollfd * fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask))
{
	/* The kernel deals with a time-out that is wrong, or too long to count in nanoseconds. */
	if (!waiter.shards || (timeout && ((uint64_t)timeout->tv_sec > INT32_MAX ||
					   (uint64_t)timeout->tv_nsec >= NS_PER_S)))
		return FORWARD(ppoll, -1, fds, count, timeout, mask);
	return wait_in_event_loop(
		wait_by_poll, &(struct poll_set){ fds, count },
		timeout ? timeout->tv_sec * (int64_t)NS_PER_S + timeout->tv_nsec : -1, mask);
}

ENTRY(int, poll, (struct pollfd * fds, nfds_t count, int timeout_ms))
{
	return waiter.shards ? wait_in_event_loop(wait_by_poll, &(struct poll_set){ fds, count },
						  from_ms(timeout_ms), NULL)
			     : FORWARD(poll, -1, fds, count, timeout_ms);
}

ENTRY(int, epoll_pwait,
      (int fd, struct epoll_event *events, int most, int timeout_ms, const sigset_t *mask))
{
	return waiter.shards
		       ? wait_in_event_loop(wait_by_epoll, &(struct epoll_set){ fd, most, events },
					    from_ms(timeout_ms), mask)
		       : FORWARD(epoll_pwait, -1, fd, events, most, timeout_ms, mask);
}

ENTRY(int, epoll_wait, (int fd, struct epoll_event *events, int most, int timeout_ms))
{
	return waiter.shards ? export_epoll_pwait(fd, events, most, timeout_ms, NULL)
			     : FORWARD(epoll_wait, -1, fd, events, most, timeout_ms);
}

static int wait_by_poll(void *descriptors, int64_t timeout_ns, const sigset_t *mask)
{
	const struct poll_set *set = descriptors;
	struct timespec timeout = timespec_from_ns((uint64_t)timeout_ns);

	return FORWARD(ppoll, -1, set->fds, set->count, timeout_ns < 0 ? NULL : &timeout, mask);
}

static int wait_by_epoll(void *descriptors, int64_t timeout_ns, const sigset_t *mask)
{
	const struct epoll_set *set = descriptors;
	int timeout_ms =
		timeout_ns < 0 ? -1 : (int)(((uint64_t)timeout_ns + NS_PER_MS - 1) / NS_PER_MS);

	return FORWARD(epoll_pwait, -1, set->fd, set->events, set->most, timeout_ms, mask);
}
