/* A peer that dies: what it finished stands, and what it did not ends in an error. */
#include "fixture/fixture.h"

enum { SLOTS = 4, SLOT = 256 * KIB, INBOX = SLOT + PAGE, TARGET = INBOX + SLOTS * SLOT };

#define MEMORY (TARGET + 2 * SLOT)
#define DIES .needs = OWN_PROCESSES, .queues.impatient = true
#define RECEIVE_ID 100

static void post_receive_slot(struct end *end, uint64_t slot)
{
	receive(end, .id = RECEIVE_ID + slot, .offset = INBOX + slot * SLOT, .length = SLOT);
}

static void post_random_request(struct end *end, struct random *random)
{
	static const enum ibv_wr_opcode opcodes[] = { SEND_IMM, SEND_IMM, WRITE, READ, FETCH_ADD };
	enum ibv_wr_opcode opcode = random_pick(random, opcodes);
	uint32_t length = is_atomic(opcode) ? 8 : random_length(random, SLOT);
	uint32_t source = random_up_to(random, PAGE);

	post(end, opcode, .offset = fetches(opcode) ? TARGET + SLOT : source, .length = length,
	     .remote_offset = TARGET, .immediate = source);
}

/*
 * Sends and receives until a request fails, which only the peer's death may cause. Every message
 * that is reported must be whole, and every request must complete.
 */
static void converse_until_failure(struct end *end, struct random *random, bool by_events)
{
	int requests = 0;
	bool failed = false;

	for (uint64_t slot = 0; slot < SLOTS; slot++)
		post_receive_slot(end, slot);
	while (!failed || requests) {
		struct ibv_wc wc;

		for (; !failed && requests < SLOTS; requests++)
			post_random_request(end, random);
		wc = by_events ? wait_by_events(end) : next_completion(end);
		requests -= wc.wr_id < RECEIVE_ID;
		if (wc.status != IBV_WC_SUCCESS) {
			check(was_killed(end->peer_rank));
			if (wc.status != IBV_WC_WR_FLUSH_ERR)
				check_equal(wc.status, IBV_WC_RETRY_EXC_ERR);
			failed = true;
		} else if (wc.wr_id >= RECEIVE_ID) {
			check_copied(end, INBOX + (wc.wr_id - RECEIVE_ID) * SLOT,
				     be32toh(wc.imm_data), wc.byte_len);
			post_receive_slot(end, wc.wr_id - RECEIVE_ID);
		}
	}
}

/* The moment may come before the two have exchanged a byte. */
TEST(sigkill_at_a_random_moment_ends_in_an_error_completion, .queues.channel = true, DIES,
     .runs = 50, .seeded = true, .memory_bytes = MEMORY)
{
	struct random random = seeded_random();
	int victim = (int)random_up_to(&random, 1);
	uint32_t delay_us = random_length(&random, 8000);

	random.state += end->rank;
	if (!is(victim))
		kill_end_after(victim, delay_us);
	converse_until_failure(end, &random, random_one_in(&random, 3));
	check_equal(state_of(end->qp), IBV_QPS_ERR);
	check_untouched(end, 0, INBOX);
	if (on_software_device())
		check_nothing_in_the_file_system();
}

TEST(completed_sends_survive_their_sender, DIES, .over = ANY_TRANSPORT, .memory_bytes = MEMORY)
{
	uint32_t lengths[] = { 8, KIB, end->queues.transport == UD ? 0 : SLOT };

	on(RESPONDER)
		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++)
			post_receive_slot(end, i);
	on(REQUESTER)
		for_each(length, lengths)
			perform(end, SEND, .length = *length);
	on(RESPONDER) {
		kill_end(REQUESTER);
		sleep_us(2000);
		for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
			expect_message(end, RECEIVE_ID + i, lengths[i]);
			check_copied(end, INBOX + i * SLOT, 0, lengths[i]);
		}
	}
}

/* Its rings, credits and mapped memory are all still there, and would take the request. */
TEST(no_request_succeeds_once_the_peer_is_dead, DIES)
{
	static const enum ibv_wr_opcode opcodes[] = { SEND, WRITE, READ, FETCH_ADD };
	struct end *links[ARRAY_SIZE(opcodes)];

	for_each(link, links) {
		*link = add_queues(end, .impatient = true);
		warm_up(*link);
		receive(*link, .length = 8);
	}
	on(REQUESTER) {
		kill_end(RESPONDER);
		/* This has no receive to take, so it ends only when the death has been noticed. */
		expect_outcome(end, IBV_WC_RETRY_EXC_ERR, SEND);
		for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
			post(links[i], opcodes[i], .id = 1, .length = 8);
		for_each(link, links)
			expect_status(*link, 1, IBV_WC_RETRY_EXC_ERR);
	}
}

TEST(idle_queue_pair_hears_nothing_of_its_peers_death, DIES)
{
	warm_up(end);
	on(RESPONDER) {
		receive(end, .length = 8);
		kill_end(REQUESTER);
		expect_no_completion(end);
		expect_no_event(end);
		check_equal(state_of(end->qp), IBV_QPS_RTS);
	}
}

/* It may die between claiming a receive and filling it. */
TEST(sender_killed_at_a_random_moment_does_not_jam_a_shared_queue, .over = UD, .ends = 3,
     .needs = OWN_PROCESSES, .runs = 10, .seeded = true, .queues.depth = 8)
{
	struct random random = seeded_random();
	struct address responder = address_of(end);

	tell_all(RESPONDER, responder);
	end->peer.qpn = responder.qpn;
	if (is(REQUESTER))
		kill_end_after(REQUESTER, random_length(&random, 4000));
	while (is(REQUESTER))
		perform(end, SEND, .length = KIB);

	if (is(BYSTANDER)) {
		within_deadline("the responder to hear the bystander") {
			if (others_are_waiting())
				break;
			if (was_killed(REQUESTER))
				perform(end, SEND, .length = 1);
		}
		return;
	}
	for (uint32_t i = 0; i < end->queues.depth; i++)
		receive(end, .length = KIB);
	/* Several times round the queue, past any receive that the dead sender held. */
	for (uint32_t heard = 0; heard < 3 * end->queues.depth;) {
		heard += expect_success(end, 0).byte_len == GRH_BYTES + 1;
		receive(end, .length = KIB);
	}
}

TEST(survivor_lets_go_of_all_that_it_held_for_a_dead_peer, .closed = true,
     .needs = SHARED_MEMORY | OWN_PROCESSES | SOFTWARE_DEVICE, .ends = 4)
{
	int descriptors, mappings;

	end->peer_rank = end->rank;
	open_end(end, 0);
	warm_up(end);
	descriptors = count_descriptors();
	mappings = count_mapped_files("/memfd:");
	for (int rank = 1; rank < 4; rank++) {
		struct end *link =
			add_queues_to(end, partner_when_pairing(0, rank), (struct queues){ 0 });

		warm_up(link);
		close_queues(link);
	}
	on(0) {
		for (int rank = 1; rank < 4; rank++)
			kill_end(rank);
		within_deadline("descriptors and mappings to be released")
			if (count_descriptors() <= descriptors &&
			    count_mapped_files("/memfd:") <= mappings)
				break;
	}
}

TEST(unreliable_requests_under_way_complete_when_the_peer_dies, .over = UC,
     .needs = OWN_PROCESSES | SOFTWARE_DEVICE, .memory_bytes = MEMORY, .runs = 3, .seeded = true)
{
	static const enum ibv_wr_opcode opcodes[] = { WRITE, SEND, WRITE_IMM };
	enum ibv_wr_opcode opcode = opcodes[seeded_random().state % ARRAY_SIZE(opcodes)];

	check_connection(end);
	receive(end, .length = MEMORY);
	on(REQUESTER) {
		stop_end(RESPONDER);
		post(end, opcode, .id = 1, .length = MEMORY);
		post(end, opcode, .id = 2, .length = 8);
		kill_end(RESPONDER);
		expect_success(end, 1);
		expect_success(end, 2);
	}
}

/* Each receive completes once, if only as flushed, or is left for the SRQ's other queue pairs. */
TEST(sender_killed_at_a_random_moment_costs_an_srq_no_receive, .needs = OWN_PROCESSES, .runs = 20,
     .seeded = true, .queues.srq = true)
{
	struct random random = seeded_random();
	uint32_t length = 1 + random_up_to(&random, 32 * KIB), outstanding = DEFAULT_DEPTH;
	struct ibv_qp_init_attr init = small_qp(end);
	struct ibv_wc wc;

	warm_up(end);
	if (is(REQUESTER))
		kill_end_after(REQUESTER, random_up_to(&random, 2000));
	while (is(REQUESTER))
		perform(end, SEND, .length = length);

	for (uint32_t i = 0; i < outstanding; i++)
		receive(end, .length = length);
	while (!others_are_waiting())
		if (poll_once(end, &wc))
			receive(end, .length = length);
	move_to(end, IBV_QPS_ERR);
	expect_event(end, IBV_EVENT_QP_LAST_WQE_REACHED, end->qp);
	while (poll_once(end, &wc))
		outstanding--;

	init.srq = end->srq;
	end->peer_rank = end->rank;
	replace_qp(end, &init);
	for (; outstanding; outstanding--) {
		note("%u receives are missing", outstanding);
		post(end, SEND);
		expect_success(end, 0);
		expect_success(end, 0);
	}
	note("all receives are accounted for");
	post(end, SEND);
	expect_no_completion(end);
}
