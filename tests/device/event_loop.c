/* The device works inside the waits of an event loop, and they must still mean what they did. */
#include "fixture/fixture.h"

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>

#define CHANNEL .queues.channel = true

/* The device knows nothing of the last. */
enum call { POLL, PPOLL, EPOLL_WAIT, EPOLL_PWAIT, SELECT, CALL_COUNT };

/* Only PPOLL and EPOLL_PWAIT take the mask. */
static int wait_by(enum call call, int fd, int timeout_ms, const sigset_t *mask)
{
	struct timespec timeout = timespec_from_ns((uint64_t)timeout_ms * NS_PER_MS);
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	struct epoll_event event = { .events = EPOLLIN };
	fd_set set;

	if (call == POLL)
		return poll(&readable, 1, timeout_ms);
	if (call == PPOLL)
		return ppoll(&readable, 1, &timeout, mask);
	if (call == SELECT) {
		FD_ZERO(&set);
		FD_SET(fd, &set);
		return pselect(fd + 1, &set, NULL, NULL, &timeout, NULL);
	}

	int epoll_fd = epoll_create1(0);

	check_ok(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event));

	int result = call == EPOLL_WAIT ? epoll_wait(epoll_fd, &event, 1, timeout_ms)
					: epoll_pwait(epoll_fd, &event, 1, timeout_ms, mask);
	int error = errno;

	close(epoll_fd);
	errno = error;
	return result;
}

/* The CQ is armed before and after. */
static void take_message(struct end *end, enum call call)
{
	for (bool has_message = false; !has_message;) {
		struct ibv_cq *cq;
		struct ibv_wc wc;
		void *context;

		check_equal(wait_by(call, end->channel->fd, DEADLINE_MS, NULL), 1);
		check_ok(ibv_get_cq_event(end->channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
		check_ok(ibv_req_notify_cq(cq, 0));
		while (poll_once(end, &wc)) {
			check_equal(wc.status, IBV_WC_SUCCESS);
			has_message |= wc.opcode == IBV_WC_RECV;
		}
	}
	receive(end, .length = 8);
}

/* Together. Enough messages for the device to rely on both loops. */
static void converse(struct end *end, enum call call)
{
	for (int round = 0; round < 60; round++)
		if (is(round % 2))
			post(end, SEND, .offset = 8, .length = 8, .unsignalled = round % 8 > 1);
		else
			take_message(end, call);
}

static void start(struct end *end)
{
	receive(end, .length = 8);
	check_ok(ibv_req_notify_cq(end->cq, 0));
	meet();
}

TEST(loop_that_changes_its_call_misses_no_event, CHANNEL, .over = RC | UD, .seeded = true)
{
	struct random random = seeded_random();

	start(end);
	for (unsigned int turn = 0; turn < 12 * config.effort; turn++)
		converse(end, (enum call)(random_length(&random, UINT16_MAX) % CALL_COUNT));
}

TEST(target_that_leaves_its_loop_is_not_waited_for, CHANNEL)
{
	start(end);
	converse(end, EPOLL_WAIT);
	on(REQUESTER) {
		post(end, SEND, .offset = 8, .length = 8, .unsignalled = true);
		post(end, WRITE, .offset = 8, .remote_offset = 8, .length = 8, .id = 1);
		while (wait_by_events(end).wr_id != 1)
			;
	}
	on(RESPONDER)
		take_message(end, SELECT);
}

TEST(wait_lasts_for_its_time_out, CHANNEL, .ends = 1)
{
	for (enum call call = POLL; call < SELECT; call++) {
		uint64_t start_ns = clock_now_ns();

		check_ok(ibv_req_notify_cq(end->cq, 0));
		check_equal(wait_by(call, end->channel->fd, 0, NULL), 0);
		check_equal(wait_by(call, end->channel->fd, 3, NULL), 0);
		check_at_least(clock_now_ns() - start_ns, 3 * NS_PER_MS);
	}
}

static void ignore(int number)
{
	(void)number;
}

TEST(wait_takes_the_signals_of_its_mask_and_restores_the_old_one, CHANNEL, .ends = 1)
{
	static const enum call calls[] = { PPOLL, EPOLL_PWAIT };
	sigset_t blocked, none, after;

	sigemptyset(&none);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR2);
	check_ok(sigaction(SIGUSR2, &(struct sigaction){ .sa_handler = ignore }, NULL));
	check_ok(pthread_sigmask(SIG_SETMASK, &blocked, NULL));
	for_each(call, calls) {
		check_ok(raise(SIGUSR2));
		check_ok(ibv_req_notify_cq(end->cq, 0));
		check_equal(wait_by(*call, end->channel->fd, 1, NULL), 0);
		check_ok(ibv_req_notify_cq(end->cq, 0));
		check_equal(wait_by(*call, end->channel->fd, DEADLINE_MS, &none), -1);
		check_equal(errno, EINTR);
		check_ok(pthread_sigmask(SIG_SETMASK, NULL, &after));
		check(sigismember(&after, SIGUSR2) && !sigismember(&after, SIGUSR1));
	}
}

TEST(wait_after_the_device_is_closed_is_plain, CHANNEL, .ends = 1)
{
	int fds[2];

	check_ok(pipe(fds));
	check_ok(ibv_req_notify_cq(end->cq, 0));
	close_end(end);
	check_equal(wait_by(POLL, fds[0], 1, NULL), 0);
	close(fds[0]);
	close(fds[1]);
}
