/*
 * Once a call has taken memory away from the device, no peer touches it: not even one that was
 * stopped in the middle of a copy and goes on afterwards. Nor does the call wait for that peer.
 */
#include "fixture/fixture.h"

#define LENGTH MIB
#define ROUNDS (8 * config.effort)
#define WINDOW 4
#define REVOKES                                                             \
	.seeded = true, .memory_bytes = LENGTH, .queues.unconnected = true, \
	.needs = (OWN_PROCESSES | SOFTWARE_DEVICE)

static void deregister(struct end *end)
{
	region_deregister(end->memory);
}

static void reset_qp(struct end *end)
{
	move_to(end, IBV_QPS_RESET);
}

/* The memory is the program's again once the last flushed completion has been polled. */
static void flush_qp(struct end *end)
{
	move_to(end, IBV_QPS_ERR);
	within_deadline("room for a last request") {
		struct ibv_wc wc;

		if (!(is(REQUESTER) ? try_post(end, SEND, .id = 1) : try_receive(end, .id = 1)))
			break;
		poll_once(end, &wc);
	}
	while (next_completion(end).wr_id != 1)
		;
}

/* Together. A new connection, over memory that holds its pattern and is registered. */
static struct end *open_round(struct end *end)
{
	if (!end->memory->mr)
		region_register(end->memory, end->pd, FULL_ACCESS);
	restore(end, 0, LENGTH);
	return add_queues(end, .impatient = true, .depth = 256);
}

/* Keeps the window full. Returns false after an error, with nothing outstanding. */
static bool stream_step(struct end *end, enum ibv_wr_opcode opcode, int *outstanding)
{
	for (; *outstanding < WINDOW; ++*outstanding)
		post(end, opcode, .length = is_atomic(opcode) ? 8 : LENGTH, .compare_add = 1);
	--*outstanding;
	if (next_completion(end).status == IBV_WC_SUCCESS)
		return true;
	for (; *outstanding; --*outstanding)
		expect_flushed(end, 0);
	return false;
}

/* Takes completions, and posts receives if the requester needs them, for about `duration_us`. */
static void serve(struct end *end, enum ibv_wr_opcode opcode, uint64_t duration_us)
{
	uint64_t until_ns = clock_now_ns() + duration_us * NS_PER_US;
	struct ibv_wc wc;

	do {
		while (opcode == SEND && !try_receive(end, .length = LENGTH))
			;
		for (int i = 0; i < 16; i++)
			poll_once(end, &wc);
	} while (clock_now_ns() < until_ns);
}

/* From the back, so as to meet a copy that is still running rather than follow it. */
static void clear_memory(struct end *end)
{
	for (size_t offset = LENGTH; offset; offset -= PAGE)
		memset(end->memory->bytes + offset - PAGE, 0, PAGE);
}

/* Takes the memory away and clears it, while the peer is stopped or while it runs. */
static void take_back(struct end *end, void (*revoke)(struct end *end), bool stop_peer)
{
	if (stop_peer)
		stop_end(end->peer_rank);
	revoke(end);
	clear_memory(end);
	if (stop_peer)
		resume_end(end->peer_rank);
}

/* The revoked memory is still clear, and none of its zeros has reached the peer. */
static void close_round(struct end *end, int revoker, enum ibv_wr_opcode opcode)
{
	meet();
	close_queues(end);
	meet();
	if (is(revoker))
		check_zero(end->memory->bytes, LENGTH);
	else if (!is_atomic(opcode))
		check(!memchr(end->memory->bytes, 0, LENGTH));
	discard_events(end);
}

static void revoke_at_responder(struct end *end, enum ibv_wr_opcode opcode,
				void (*revoke)(struct end *end))
{
	struct random random = seeded_random();

	for (unsigned int round = 0; round < ROUNDS; round++) {
		struct end *link = open_round(end);
		int outstanding = 0;

		note("round %u", round);
		if (is(REQUESTER)) {
			while (stream_step(link, opcode, &outstanding))
				;
		} else {
			serve(link, opcode, random_up_to(&random, 1000));
			sleep_us(random_up_to(&random, 1000));
			take_back(link, revoke, round % 2);
		}
		close_round(link, RESPONDER, opcode);
	}
}

/* A polling responder may copy to or from the requester's memory on its behalf. */
static void revoke_at_requester(struct end *end, enum ibv_wr_opcode opcode,
				void (*revoke)(struct end *end))
{
	struct random random = seeded_random();

	for (unsigned int round = 0; round < ROUNDS; round++) {
		struct end *link = open_round(end);
		int outstanding = 0;

		note("round %u", round);
		if (is(REQUESTER)) {
			for (uint32_t steps = 2 + random_up_to(&random, 8); steps; steps--)
				check(stream_step(link, opcode, &outstanding));
			take_back(link, revoke, round % 2);
			sleep_us(2000);
		} else {
			while (!others_are_waiting())
				serve(link, opcode, 0);
		}
		close_round(link, REQUESTER, opcode);
	}
}

/* The requester has checked the key and is about to enter the kernel when it is stopped. */
static void revoke_at_the_last_moment(struct end *end, enum ibv_wr_opcode opcode,
				      void (*revoke)(struct end *end))
{
	struct end *link = open_round(end);

	note("opcode %d", opcode);
	warm_up(link);
	restore(end, 0, LENGTH);
	on(RESPONDER)
		receive(link, .length = LENGTH);
	if (is(REQUESTER)) {
		stop_before_next_cross_memory_call();
		post(link, opcode, .length = PAST_THE_RING);
		check(next_completion(link).status != IBV_WC_SUCCESS);
		check(breakpoint_was_hit());
	} else {
		await_breakpoint();
		revoke(link);
		clear_memory(link);
		resume_end(REQUESTER);
	}
	close_round(link, RESPONDER, opcode);
}

TEST(peer_stopped_between_its_check_and_its_copy_touches_nothing, REVOKES | SHARED_MEMORY,
     .modes = CROSS_MEMORY_MODES)
{
	static const enum ibv_wr_opcode opcodes[] = { WRITE, READ, SEND };
	static void (*const revocations[])(struct end * end) = { deregister, destroy_qps, reset_qp,
								 flush_qp };

	for_each(opcode, opcodes)
		for_each(revoke, revocations)
			revoke_at_the_last_moment(end, *opcode, *revoke);
}

TEST(no_write_lands_after_deregistration, REVOKES)
{
	revoke_at_responder(end, WRITE, deregister);
}

TEST(no_send_lands_after_deregistration, REVOKES)
{
	revoke_at_responder(end, SEND, deregister);
}

TEST(no_atomic_lands_after_deregistration, REVOKES)
{
	revoke_at_responder(end, FETCH_ADD, deregister);
}

TEST(no_read_sees_memory_after_deregistration, REVOKES)
{
	revoke_at_responder(end, READ, deregister);
}

TEST(no_write_lands_after_the_queue_pair_is_destroyed, REVOKES)
{
	revoke_at_responder(end, WRITE, destroy_qps);
}

TEST(no_send_lands_after_the_queue_pair_is_destroyed, REVOKES)
{
	revoke_at_responder(end, SEND, destroy_qps);
}

TEST(no_write_lands_after_the_queue_pair_is_reset, REVOKES)
{
	revoke_at_responder(end, WRITE, reset_qp);
}

TEST(no_send_lands_in_a_flushed_receive, REVOKES)
{
	revoke_at_responder(end, SEND, flush_qp);
}

TEST(no_answer_to_a_read_lands_after_deregistration, REVOKES)
{
	revoke_at_requester(end, READ, deregister);
}

TEST(no_answer_to_a_read_lands_after_the_queue_pair_is_destroyed, REVOKES)
{
	revoke_at_requester(end, READ, destroy_qps);
}

TEST(no_answer_lands_in_a_flushed_read, REVOKES)
{
	revoke_at_requester(end, READ, flush_qp);
}

TEST(no_write_takes_its_bytes_after_deregistration, REVOKES)
{
	revoke_at_requester(end, WRITE, deregister);
}

TEST(no_send_takes_its_bytes_after_the_queue_pair_is_destroyed, REVOKES)
{
	revoke_at_requester(end, SEND, destroy_qps);
}
