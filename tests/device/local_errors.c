/* Requests whose own buffers are at fault. */
#include "fixture/fixture.h"

static const enum ibv_wr_opcode opcodes[] = { SEND, WRITE, WRITE_IMM, READ, FETCH_ADD };

/* Puts a request with this list between two good ones. It changes nothing at the responder. */
static void check_protection_error(struct end *end, enum ibv_wr_opcode opcode,
				   const struct ibv_sge *sges, int count)
{
	const struct work chain[] = {
		{ WRITE, 1, .length = 8, .remote_offset = PAGE },
		{ opcode, 2, .sges = sges, .sge_count = count, .unsignalled = true },
		{ WRITE, 3, .length = 8 },
	};

	note("opcode %d", opcode);
	on(RESPONDER)
		if (!end->srq)
			receive(end, .length = PAGE);
	on(REQUESTER) {
		post_chain(end, chain);
		expect_success(end, 1);
		expect_status(end, 2, IBV_WC_LOC_PROT_ERR);
		expect_flushed(end, 3);
		check_equal(state_of(end->qp), IBV_QPS_ERR);
	}
	on(RESPONDER) {
		struct ibv_wc wc;

		check(!poll_once(end, &wc));
		check_equal(state_of(end->receiver), IBV_QPS_RTS);
		check_delivered(end, PAGE, 0, 8);
	}
	reconnect_ends(end);
}

TEST(unknown_local_key_is_a_protection_error, .over = RELIABLE)
{
	struct ibv_sge sge = region_sge(end->memory, 0, 8);

	sge.lkey = spoil_key(sge.lkey);
	for_each(opcode, opcodes)
		check_protection_error(end, *opcode, &sge, 1);
	check_untouched(end, 0, PAGE);
}

TEST(buffer_that_leaves_its_region_is_a_protection_error)
{
	struct ibv_sge after = region_sge(end->memory, end->memory->length - 7, 8);
	struct ibv_sge before = region_sge(end->memory, -(size_t)1, 8);

	for_each(opcode, opcodes) {
		check_protection_error(end, *opcode, &after, 1);
		check_protection_error(end, *opcode, &before, 1);
	}
}

TEST(every_entry_of_a_list_is_checked)
{
	struct ibv_sge sges[] = { region_sge(end->memory, 0, 8), region_sge(end->memory, 8, 8) };

	sges[1].lkey = spoil_key(sges[1].lkey);
	check_protection_error(end, SEND, sges, 2);
	check_protection_error(end, WRITE, sges, 2);
	check_protection_error(end, READ, sges, 2);
}

TEST(local_key_of_another_protection_domain_is_a_protection_error)
{
	struct ibv_pd *pd = must(ibv_alloc_pd(end->context));
	struct region alias = *end->memory;
	struct ibv_sge sge;

	region_register(&alias, pd, FULL_ACCESS);
	sge = region_sge(&alias, 0, 8);
	for_each(opcode, opcodes)
		check_protection_error(end, *opcode, &sge, 1);
	region_deregister(&alias);
	check_ok(ibv_dealloc_pd(pd));
}

TEST(local_key_that_has_just_worked_dies_with_its_region)
{
	struct region *region = add_region(end, PAGE, FULL_ACCESS);
	struct ibv_sge sge = region_sge(region, 0, 8);

	on(REQUESTER)
		perform(end, WRITE, .sges = &sge, .sge_count = 1, .remote_offset = PAGE);
	region_unmap(region);
	check_protection_error(end, WRITE, &sge, 1);
}

TEST(region_without_local_write_can_be_sent_but_not_filled)
{
	struct region *region = add_region(end, PAGE, 0);
	struct ibv_sge sge = region_sge(region, 0, 8);

	check_protection_error(end, READ, &sge, 1);
	check_protection_error(end, FETCH_ADD, &sge, 1);
	check_pattern(region->bytes, PAGE, end->rank, 0);
	on(REQUESTER)
		perform(end, WRITE, .sges = &sge, .sge_count = 1);
}

TEST(region_deregistered_under_a_waiting_request_fails_it)
{
	struct region *region = add_region(end, PAGE, FULL_ACCESS);
	struct ibv_sge sge = region_sge(region, 0, PAGE);

	on(REQUESTER) {
		post(end, SEND, .id = 1);
		post(end, READ, .id = 2, .sges = &sge, .sge_count = 1);
		region_unmap(region);
	}
	on(RESPONDER)
		receive(end);
	on(REQUESTER) {
		expect_success(end, 1);
		expect_status(end, 2, IBV_WC_LOC_PROT_ERR);
	}
}

TEST(unreliable_send_error_halts_only_the_send_queue_until_rts, .over = UC | UD)
{
	on(REQUESTER) {
		receive(end, .id = 9, .length = 8);
		post(end, SEND, .id = 1, .length = 8, .bad_lkey = true);
		post(end, SEND, .id = 2, .length = 8);
		expect_status(end, 1, IBV_WC_LOC_PROT_ERR);
		expect_flushed(end, 2);
		check_equal(state_of(end->qp), IBV_QPS_SQE);
		expect_outcome(end, IBV_WC_WR_FLUSH_ERR, SEND, .id = 3);
	}
	on(RESPONDER)
		perform(end, SEND, .length = 8);
	on(REQUESTER) {
		expect_message(end, 9, 8);
		move_to(end, IBV_QPS_RTS);
	}
	check_connection(end);
}

TEST(atomic_with_a_bad_local_key_has_happened, .over = RELIABLE)
{
	uint64_t before = *word_at(end, 0);

	on(REQUESTER)
		expect_outcome(end, IBV_WC_LOC_PROT_ERR, FETCH_ADD, .compare_add = 1,
			       .bad_lkey = true);
	check_equal(*word_at(end, 0), before + is(RESPONDER));
}
