/* A peer that is stopped, as in a debugger: requests that need it wait, and nothing else does. */
#include "fixture/fixture.h"

#define STOPS .needs = (OWN_PROCESSES | SOFTWARE_DEVICE)

TEST(transfers_need_nothing_from_a_stopped_target, STOPS | SHARED_MEMORY, .modes = DIRECT_MODES,
     .memory_bytes = 3 * MIB)
{
	warm_up(end);
	on(RESPONDER) {
		receive(end, .id = 1, .offset = MIB, .length = MIB);
		receive(end, .id = 2, .length = 8);
	}
	on(REQUESTER) {
		stop_end(RESPONDER);
		perform(end, READ, .offset = 2 * MIB, .length = MIB);
		check_delivered(end, 2 * MIB, 0, MIB);
		perform(end, WRITE, .remote_offset = 2 * MIB, .length = MIB);
		perform(end, SEND, .length = MIB);
		perform(end, SEND, .length = 8);
		resume_end(RESPONDER);
	}
	on(RESPONDER) {
		expect_message(end, 1, MIB);
		expect_message(end, 2, 8);
		check_copied(end, MIB, 0, MIB);
		check_copied(end, 2 * MIB, 0, MIB);
	}
}

static void check_send_needs_nothing(struct end *end)
{
	on(RESPONDER)
		receive(end, .length = 8);
	on(REQUESTER) {
		stop_end(RESPONDER);
		perform(end, SEND, .length = 8);
		resume_end(RESPONDER);
	}
	on(RESPONDER)
		expect_message(end, 0, 8);
}

TEST(sends_need_nothing_from_a_target_that_was_stopped_after_tidying_up, STOPS | SHARED_MEMORY,
     .modes = DIRECT_MODES)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_INIT, IBV_QPS_RTS };

	warm_up(end);
	for_each(state, states) {
		struct end *other = add_queues(end, .unconnected = true, .srq = true);

		raise_to(other, *state);
		for (int times = 0; times < 2; times++) {
			move_to(other, IBV_QPS_ERR);
			check_send_needs_nothing(end);
		}
		destroy_qps(other);
		check_send_needs_nothing(end);
		close_queues(other);
		check_send_needs_nothing(end);
	}
}

TEST(atomics_on_mapped_memory_need_nothing_from_a_stopped_target, STOPS | SHARED_MEMORY,
     .modes = MODE_MAPPED)
{
	on(REQUESTER) {
		int mappings = count_mapped_files("memfd:test-region");

		/* The target has to run once, to hand over its memfd. */
		perform(end, READ, .offset = 64 * KIB, .length = 8);
		within_deadline("the target's memory to be mapped")
			if (count_mapped_files("memfd:test-region") > mappings)
				break;
		stop_end(RESPONDER);
		perform(end, FETCH_ADD, .remote_offset = 64);
		check_delivered(end, 0, 64, 8);
		resume_end(RESPONDER);
	}
}

/* A card would answer for the stopped program, so its peer's time-out must not run. */
TEST(requests_outlast_their_time_out_while_the_target_is_stopped, STOPS, .over = RELIABLE,
     .queues.impatient = true)
{
	const struct work chain[] = {
		{ FETCH_ADD, 1, .offset = 64 * KIB, .remote_offset = 64 * KIB },
		{ WRITE, 2, .length = 50000 },
		{ READ, 3, .offset = 64 * KIB, .remote_offset = 64 * KIB, .length = 50000 },
	};

	for (int warm = 0; warm < 2; warm++) {
		on(REQUESTER) {
			stop_end(RESPONDER);
			post_chain(end, chain);
			sleep_us(40000);
			resume_end(RESPONDER);
			for_each(work, chain)
				expect_success(end, work->id);
			check_delivered(end, 64 * KIB, 64 * KIB, 50000);
		}
		on(RESPONDER)
			check_delivered(end, 0, 0, 50000);
	}
}

/* Fills whatever lies between the requester and a stopped responder. */
static void flood(struct end *end)
{
	for (size_t i = 0; i < end->queues.depth; i++)
		post(end, SEND, .id = i, .offset = i, .length = KIB);
}

static void prepare_for_flood(struct end *end)
{
	for (size_t i = 0; i < end->queues.depth; i++)
		receive(end, .id = i, .offset = i * KIB, .length = KIB);
}

TEST(stopped_peer_blocks_no_call_and_delays_no_other_peer, STOPS, .ends = 3, .queues.depth = 2048,
     .memory_bytes = 2 * MIB)
{
	struct end *other = add_queues_to(end, BYSTANDER - end->rank, (struct queues){ 0 });

	check_connection(end);
	on(RESPONDER)
		prepare_for_flood(end);
	on(BYSTANDER)
		receive(other, .length = MIB);
	on(REQUESTER) {
		stop_end(RESPONDER);
		flood(end);
		perform(other, SEND, .length = MIB);
		perform(other, FETCH_ADD, .offset = MIB);
		perform(other, READ, .offset = MIB, .length = MIB);
		resume_end(RESPONDER);
		for (size_t i = 0; i < end->queues.depth; i++)
			expect_success(end, i);
	}
	on(RESPONDER) {
		for (size_t i = 0; i < end->queues.depth; i++) {
			expect_message(end, i, KIB);
			check_copied(end, i * KIB, i, KIB);
		}
	}
}

TEST(datagrams_to_a_stopped_peer_do_not_block_those_to_another, STOPS, .over = UD, .ends = 3,
     .queues.depth = 2048, .memory_bytes = 2 * MIB)
{
	struct address bystander = address_of(end);

	tell_all(BYSTANDER, bystander);
	check_connection(end);
	prepare_for_flood(end);
	on(REQUESTER) {
		stop_end(RESPONDER);
		flood(end);
		expect_success(end, 0);
		end->peer.qpn = bystander.qpn;
		post(end, SEND, .length = 8);
	}
	on(BYSTANDER) {
		expect_message(end, 0, 8);
		resume_end(RESPONDER);
	}
}

TEST(everything_can_be_torn_down_while_the_peer_is_stopped, STOPS, .over = ANY_TRANSPORT,
     .queues.depth = 2048, .memory_bytes = 2 * MIB)
{
	warm_up(end);
	on(RESPONDER)
		prepare_for_flood(end);
	on(REQUESTER) {
		stop_end(RESPONDER);
		flood(end);
		close_end(end);
		resume_end(RESPONDER);
	}
	on(RESPONDER) {
		expect_message(end, 0, KIB);
		check_copied(end, 0, 0, KIB);
	}
}

TEST(answer_to_a_flushed_request_touches_nothing_and_completes_nothing, STOPS,
     .modes = MODE_PLAIN | MODE_REFUSED | MODE_PID_NAMESPACES)
{
	warm_up(end);
	on(REQUESTER) {
		stop_end(RESPONDER);
		post(end, FETCH_ADD, .id = 1);
		post(end, READ, .id = 2, .length = 50000);
		move_to(end, IBV_QPS_ERR);
		expect_flushed(end, 1);
		expect_flushed(end, 2);
		restore(end, 0, 50000);
		resume_end(RESPONDER);
	}
	reconnect_ends(end);
	check_connection(end);
	check_untouched(end, 0, 50000);
	check_every_operation(end);
}

TEST(request_that_waits_for_a_stopped_peer_fails_when_it_is_killed, .queues.channel = true, STOPS,
     .queues.impatient = true)
{
	on(REQUESTER) {
		stop_end(RESPONDER);
		post(end, SEND, .id = 1);
		expect_no_completion(end);
		kill_end(RESPONDER);
		check_equal(wait_by_events(end).status, IBV_WC_RETRY_EXC_ERR);
	}
}

/* It may have taken on half of a copy when it stopped. */
TEST(transfers_are_whole_when_a_polling_target_is_stopped_at_any_moment, STOPS, .seeded = true,
     .ends = 3, .memory_bytes = 2 * MIB)
{
	struct random random = seeded_random();

	warm_up(end);
	for (unsigned int round = 0; round < 10 * config.effort; round++) {
		if (is(BYSTANDER)) {
			sleep_us(random_up_to(&random, 1000));
			stop_end(RESPONDER);
			sleep_us(random_up_to(&random, 1000));
			resume_end(RESPONDER);
		} else if (is(REQUESTER)) {
			for (size_t i = 0; i < 4; i++) {
				perform(end, WRITE, .offset = i, .length = MIB - 4);
				perform(end, READ, .offset = MIB, .length = MIB - 4);
				check_pattern(end->memory->bytes + MIB, MIB - 4, REQUESTER, i);
			}
		} else {
			poll_until_others_wait(end);
		}
		meet();
	}
}

TEST(message_that_was_broken_off_costs_an_srq_no_receive, STOPS, .over = UC, .memory_bytes = MIB,
     .queues.srq = true, .modes = MODE_REFUSED)
{
	check_connection(end);
	on(RESPONDER)
		receive(end, .id = 1, .length = MIB);
	on(REQUESTER) {
		stop_end(RESPONDER);
		post(end, SEND, .length = MIB);
		move_to(end, IBV_QPS_RESET);
		resume_end(RESPONDER);
		raise_to(end, IBV_QPS_RTS);
		sleep_us(QUIET_MS * 1000);
		perform(end, SEND, .length = 8);
	}
	on(RESPONDER)
		expect_message(end, 1, 8);
}
