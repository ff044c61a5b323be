/* A card works while its program does not: nothing here may need a call from the other end. */
#include "fixture/fixture.h"

TEST(every_operation_completes_while_the_target_sleeps, .over = RELIABLE)
{
	check_every_operation(end);
}

/* They take more room than any ring has. */
TEST(thousands_of_sends_complete_while_the_target_sleeps, .over = ANY_TRANSPORT,
     .queues.depth = 4096, .memory_bytes = 4 * MIB)
{
	if (link_is("wire") && !(end->queues.transport & RELIABLE))
		skip_test("without a window, what the socket cannot hold is lost");
	on(RESPONDER)
		for (size_t i = 0; i < end->queues.depth; i++)
			receive(end, .id = i, .offset = i * KIB, .length = KIB);
	on(REQUESTER)
		for (size_t i = 0; i < end->queues.depth; i++)
			perform(end, SEND, .offset = i, .length = KIB);
	on(RESPONDER) {
		for (size_t i = 0; i < end->queues.depth; i++) {
			expect_message(end, i, KIB);
			check_copied(end, i * KIB, i, KIB);
		}
	}
}

TEST(requests_go_on_while_their_requester_sleeps, .over = RELIABLE, .memory_bytes = 12 * MIB)
{
	const struct work chain[] = {
		{ READ, 1, .offset = 8 * MIB, .remote_offset = 8 * MIB, .length = 3 * MIB },
		{ FETCH_ADD, 2, .offset = 11 * MIB, .remote_offset = 11 * MIB },
		{ WRITE, 3, .length = 4 * MIB, .flags = IBV_SEND_FENCE },
		{ SEND, 4, .offset = 4 * MIB, .length = 4 * MIB },
	};

	on(REQUESTER)
		post_chain(end, chain);
	on(RESPONDER) {
		receive(end, .offset = 4 * MIB, .length = 4 * MIB);
		expect_message(end, 0, 4 * MIB);
		check_copied(end, 0, 0, 8 * MIB);
	}
	on(REQUESTER)
		for_each(work, chain)
			expect_success(end, work->id);
}

TEST(target_that_stops_polling_is_not_waited_for, .memory_bytes = MIB)
{
	static const enum ibv_wr_opcode opcodes[] = { WRITE, READ, SEND };

	for_each(opcode, opcodes) {
		for (int round = 0; round < 4; round++)
			transfer(end, *opcode, 0, 0, MIB, round % 2 == 0);
	}
}

TEST(target_that_polls_another_cq_is_not_waited_for, .memory_bytes = MIB)
{
	struct end *other = add_queues(end, .transport = RC);

	if (is(RESPONDER))
		receive(end, .length = MIB);
	meet();
	if (is(REQUESTER)) {
		perform(end, SEND, .length = MIB);
		perform(end, FETCH_ADD);
		perform(end, READ, .length = MIB);
	} else {
		poll_until_others_wait(other);
		expect_message(end, 0, MIB);
	}
}
