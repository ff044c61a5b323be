/* Completion channels: arming, solicited events, and the descriptor. */
#include "fixture/fixture.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>

#define CHANNEL .queues.channel = true

enum { ANY_COMPLETION, SOLICITED_ONLY };

static void arm(struct end *end, int kind)
{
	check_ok(ibv_req_notify_cq(end->cq, kind));
}

/* Together. One message to the responder, which polls nothing. */
static void deliver(struct end *end, unsigned int flags)
{
	on(RESPONDER)
		receive(end, .length = 8);
	on(REQUESTER)
		perform(end, SEND, .length = 8, .flags = flags);
}

TEST(cq_notifies_once_for_each_arming, CHANNEL, .over = ANY_TRANSPORT)
{
	deliver(end, 0);
	on(RESPONDER) {
		expect_message(end, 0, 8);
		expect_no_notification(end);
		arm(end, ANY_COMPLETION);
		arm(end, ANY_COMPLETION);
	}
	deliver(end, 0);
	on(RESPONDER)
		expect_notification(end);
	deliver(end, 0);
	on(RESPONDER) {
		expect_message(end, 0, 8);
		expect_message(end, 0, 8);
		expect_no_notification(end);
	}
}

TEST(arming_ignores_entries_that_are_already_there, CHANNEL)
{
	deliver(end, 0);
	on(RESPONDER) {
		arm(end, ANY_COMPLETION);
		expect_no_notification(end);
	}
	deliver(end, 0);
	on(RESPONDER)
		expect_notification(end);
}

TEST(poll_that_leaves_entries_in_an_armed_cq_brings_no_event, CHANNEL, .needs = SOFTWARE_DEVICE)
{
	deliver(end, 0);
	deliver(end, 0);
	on(RESPONDER) {
		arm(end, ANY_COMPLETION);
		expect_message(end, 0, 8);
		expect_no_notification(end);
	}
}

static volatile sig_atomic_t was_held_up = true;

static void hold_up(int signal)
{
	(void)signal;
	for (uint64_t until_ns = clock_now_ns() + 20 * NS_PER_US; clock_now_ns() < until_ns;)
		;
	was_held_up = true;
}

enum { VOLLEYS = 3000 };

/*
 * A sender that is held up in its post may find its message taken, and the CQ armed again.
 * perftest takes each event for a message, and after a false one waits for ever.
 */
TEST(message_that_was_taken_does_not_fire_the_next_arming, CHANNEL, .over = ANY_TRANSPORT,
     .queues.depth = VOLLEYS, .needs = SOFTWARE_DEVICE)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;
	timer_t timer;

	check_ok(sigaction(SIGUSR1,
			   &(struct sigaction){ .sa_handler = hold_up, .sa_flags = SA_RESTART },
			   NULL));
	check_ok(timer_create(
		CLOCK_MONOTONIC,
		&(struct sigevent){ .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1 },
		&timer));
	for (int i = 0; i < VOLLEYS; i++)
		receive(end, .length = 8);
	arm(end, ANY_COMPLETION);
	meet();
	for (long turn = is(RESPONDER); turn < 2 * VOLLEYS + is(RESPONDER); turn++) {
		if (turn % 2 == 0) {
			post(end, SEND, .length = 8, .unsignalled = true);
			continue;
		}
		if (was_held_up) {
			was_held_up = false;
			check_ok(timer_settime(
				timer, 0,
				&(struct itimerspec){ .it_value.tv_nsec = 1 + turn * 37 % 8000 },
				NULL));
		}
		check_ok(ibv_get_cq_event(end->cq->channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
		arm(end, ANY_COMPLETION);
		check_equal(ibv_poll_cq(cq, 1, &wc), 1);
	}
	check_ok(timer_delete(timer));
	meet();
}

/* perftest polls one batch for each event, and would otherwise wait for ever on the rest. */
TEST(long_burst_is_paced_as_by_a_card, CHANNEL, .needs = SOFTWARE_DEVICE, .queues.depth = 64)
{
	struct ibv_wc wcs[16];

	for (int i = 0; i < 48; i++)
		deliver(end, 0);
	on(RESPONDER) {
		for (int left = 2; left >= 0; left--) {
			arm(end, ANY_COMPLETION);
			check_equal(ibv_poll_cq(end->cq, 16, wcs), 16);
			if (left)
				expect_notification(end);
		}
		expect_no_notification(end);
	}
}

TEST(solicited_only_waits_for_a_solicited_message, CHANNEL, .over = ANY_TRANSPORT)
{
	on(RESPONDER)
		arm(end, SOLICITED_ONLY);
	deliver(end, 0);
	on(RESPONDER) {
		expect_no_notification(end);
		expect_message(end, 0, 8);
		expect_no_notification(end);
	}
	deliver(end, IBV_SEND_SOLICITED);
	on(RESPONDER) {
		expect_notification(end);
		expect_message(end, 0, 8);
	}
}

TEST(solicited_flag_counts_on_any_message_but_not_at_its_sender, CHANNEL)
{
	static const enum ibv_wr_opcode opcodes[] = { WRITE_IMM, SEND_IMM };

	for_each(opcode, opcodes) {
		arm(end, SOLICITED_ONLY);
		on(RESPONDER)
			receive(end, .length = 100000);
		on(REQUESTER) {
			perform(end, *opcode, .length = 100000, .flags = IBV_SEND_SOLICITED);
			expect_no_notification(end);
		}
		on(RESPONDER) {
			expect_notification(end);
			expect_message(end, 0, 100000);
		}
	}
}

TEST(error_completion_counts_as_solicited, CHANNEL)
{
	arm(end, SOLICITED_ONLY);
	on(RESPONDER)
		receive(end, .length = 1);
	on(REQUESTER)
		post(end, SEND, .length = 8);
	expect_notification(end);
	expect_status(end, 0, is(REQUESTER) ? IBV_WC_REM_INV_REQ_ERR : IBV_WC_LOC_LEN_ERR);
}

TEST(arming_for_any_completion_wins_over_solicited_only, CHANNEL)
{
	for (int first = ANY_COMPLETION; first <= SOLICITED_ONLY; first++) {
		on(RESPONDER) {
			arm(end, first);
			arm(end, !first);
		}
		deliver(end, 0);
		on(RESPONDER) {
			expect_notification(end);
			expect_message(end, 0, 8);
		}
	}
}

TEST(requester_that_only_waits_for_events_sees_every_operation_complete, CHANNEL, .over = RELIABLE,
     .memory_bytes = 4 * MIB)
{
	static const struct work works[] = {
		{ SEND, .length = 8 },	    { SEND, .length = 4 * MIB },
		{ WRITE, .length = 8 },	    { WRITE, .length = 4 * MIB },
		{ READ, .length = 8 },	    { READ, .length = 4 * MIB },
		{ FETCH_ADD, .length = 8 },
	};
	struct ibv_wc wc;

	for_each(work, works) {
		on(REQUESTER) {
			arm(end, ANY_COMPLETION);
			check_ok(try_post_chain(end, work, 1));
		}
		on(RESPONDER)
			if (work->opcode == SEND)
				receive(end, .length = work->length);
		on(REQUESTER) {
			expect_notification(end);
			check(poll_once(end, &wc));
			check_completion(&wc, 0, IBV_WC_SUCCESS);
		}
	}
}

TEST(time_out_wakes_a_requester_that_waits_for_events, CHANNEL, .queues.impatient = true)
{
	on(RESPONDER)
		destroy_qps(end);
	on(REQUESTER) {
		post(end, SEND);
		check_equal(wait_by_events(end).status, IBV_WC_RETRY_EXC_ERR);
	}
}

/* Arming races with the peer's message at every distance, as the pauses vary. */
TEST(ping_pong_by_events_never_loses_a_wake_up, CHANNEL, .over = RC | UD | XRC, .seeded = true)
{
	struct random random = seeded_random();

	receive(end, .length = 8);
	meet();
	for (unsigned int round = 0; round < 1000 * config.effort; round++) {
		uint64_t until_ns = clock_now_ns() + random_length(&random, 20 * NS_PER_US);

		while (clock_now_ns() < until_ns)
			cpu_relax();
		if (is((int)(round % 2))) {
			post(end, SEND, .offset = 8, .length = 8, .unsignalled = round % 16 > 1);
			continue;
		}
		for (struct ibv_wc wc = { 0 }; wc.opcode != IBV_WC_RECV;) {
			wc = wait_by_events(end);
			check_equal(wc.status, IBV_WC_SUCCESS);
		}
		receive(end, .length = 8);
	}
}

TEST(one_channel_names_each_of_its_cqs, CHANNEL, .ends = 1)
{
	struct end *others[3];
	unsigned int seen = 0;

	for (uintptr_t i = 0; i < ARRAY_SIZE(others); i++) {
		struct end *other = others[i] = add_queues(end, .unconnected = true);
		struct ibv_qp_init_attr init;

		close_queues(other);
		other->cq_ex = NULL;
		other->cq = must(ibv_create_cq(end->context, 4, (void *)i, end->channel, 0));
		init = small_qp(other);
		replace_qp(other, &init);
		arm(other, ANY_COMPLETION);
		post(other, WRITE);
	}
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		struct ibv_cq *cq;
		void *index;

		check(becomes_readable(end->channel->fd, DEADLINE_MS));
		check_ok(ibv_get_cq_event(end->channel, &cq, &index));
		check_at_most((uintptr_t)index, ARRAY_SIZE(others) - 1);
		check(cq == others[(uintptr_t)index]->cq);
		ibv_ack_cq_events(cq, 1);
		seen |= 1U << (uintptr_t)index;
	}
	check_equal(seen, 7);
	expect_no_notification(end);
}

TEST(events_that_nobody_takes_add_up, CHANNEL, .ends = 1)
{
	for (int i = 0; i < 3; i++) {
		arm(end, ANY_COMPLETION);
		perform(end, WRITE);
	}
	for (int i = 0; i < 3; i++)
		expect_notification(end);
	expect_no_notification(end);
}

TEST(destroyed_cq_leaves_no_event_behind, CHANNEL, .ends = 1)
{
	arm(end, ANY_COMPLETION);
	perform(end, WRITE);
	destroy_qps(end);
	check_ok(ibv_destroy_cq(end->cq));
	end->cq = NULL;
	expect_no_notification(end);
}

static int try_get_event(struct end *end)
{
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(end->channel, &cq, &context))
		return errno;
	ibv_ack_cq_events(cq, 1);
	return 0;
}

TEST(descriptor_works_with_epoll_and_without_blocking, CHANNEL)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int epoll = epoll_create1(EPOLL_CLOEXEC);

	check_ok(fcntl(end->channel->fd, F_SETFL, O_NONBLOCK));
	check_ok(epoll_ctl(epoll, EPOLL_CTL_ADD, end->channel->fd, &event));
	for (int round = 0; round < 3; round++) {
		on(RESPONDER) {
			arm(end, ANY_COMPLETION);
			check_equal(try_get_event(end), EAGAIN);
			check_equal(epoll_wait(epoll, &event, 1, 0), 0);
		}
		deliver(end, 0);
		on(RESPONDER) {
			check_equal(epoll_wait(epoll, &event, 1, DEADLINE_MS), 1);
			check_ok(try_get_event(end));
			check(!becomes_readable(end->channel->fd, 0));
			expect_message(end, 0, 8);
		}
	}
	close(epoll);
}

TEST(blocking_wait_ends_with_the_message, CHANNEL)
{
	if (is(RESPONDER)) {
		receive(end, .length = 8);
		arm(end, ANY_COMPLETION);
	}
	meet();
	if (is(RESPONDER)) {
		check_ok(try_get_event(end));
		expect_message(end, 0, 8);
	} else {
		sleep_us(5000);
		perform(end, SEND, .length = 8);
	}
}

/* The timer repeats, since a signal may come before the wait has begun. */
TEST(blocking_waits_return_on_a_signal, CHANNEL, .needs = OWN_PROCESSES)
{
	struct ibv_async_event event;

	warm_up(end);
	arm(end, ANY_COMPLETION);
	interrupt_every(2000);
	check_equal(try_get_event(end), EINTR);
	check_equal(ibv_get_async_event(end->context, &event), -1);
	check_equal(errno, EINTR);
	interrupt_every(0);
	deliver(end, 0);
	on(RESPONDER)
		expect_notification(end);
}

TEST(descriptor_for_asynchronous_events_works_without_blocking, .ends = 1, .queues.srq = true)
{
	struct ibv_async_event event;

	check_ok(fcntl(end->context->async_fd, F_SETFL, O_NONBLOCK));
	check_equal(ibv_get_async_event(end->context, &event), -1);
	check_equal(errno, EAGAIN);
	move_to(end, IBV_QPS_ERR);
	expect_event(end, IBV_EVENT_QP_LAST_WQE_REACHED, end->qp);
	expect_no_event(end);
}

TEST(many_channels_toward_one_peer_each_get_their_own_events, CHANNEL)
{
	struct end *links[9];

	for_each(link, links)
		*link = add_queues(end, .channel = true);
	for (size_t round = 0; round < 4 * ARRAY_SIZE(links); round++) {
		struct end *link = links[round / 2 % ARRAY_SIZE(links)];

		if (is(RESPONDER))
			for_each(each, links)
				arm(*each, ANY_COMPLETION);
		deliver(link, 0);
		on(RESPONDER) {
			expect_notification(link);
			expect_message(link, 0, 8);
			for_each(each, links)
				check(!becomes_readable((*each)->channel->fd, 0));
		}
	}
}

static void await_descriptors(int wanted)
{
	within_deadline("the count of descriptors")
		if (count_descriptors() == wanted)
			return;
}

/* With a channel for each connection, a sender that lacked them would wake the peer's thread. */
TEST(sender_borrows_each_channel_until_it_is_destroyed, CHANNEL,
     .needs = OWN_PROCESSES | SHARED_MEMORY, .modes = MODE_PLAIN)
{
	struct end *links[20];

	check_connection(end);
	for_each(link, links)
		*link = add_queues(end, .channel = true);

	int before = count_descriptors();

	/* Stopped, the responder cannot fire the CQ before the sender has seen it armed. */
	for_each(link, links) {
		on(RESPONDER) {
			receive(*link, .length = 8);
			arm(*link, ANY_COMPLETION);
		}
		on(REQUESTER) {
			stop_end(RESPONDER);
			perform(*link, SEND, .length = 8);
			resume_end(RESPONDER);
		}
		on(RESPONDER)
			expect_notification(*link);
	}
	on(REQUESTER)
		await_descriptors(before + (int)ARRAY_SIZE(links));
	on(RESPONDER)
		for_each(link, links)
			close_queues(*link);
	on(REQUESTER)
		await_descriptors(before);
}
