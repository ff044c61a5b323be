/* Receives that cannot take their message. */
#include "fixture/fixture.h"

static const uint32_t lengths[] = { 8, 3000, 100000 };

/* Sends a good message, one of `length` bytes into `bad`, and another; then connects again. */
static void check_failed_receive(struct end *end, struct work *bad, uint32_t length,
				 enum ibv_wc_status sent, enum ibv_wc_status received)
{
	const struct work chain[] = { { SEND, .id = 1 },
				      { SEND, 2, .length = length },
				      { SEND, .id = 3 } };

	note("%u bytes", length);
	bad->id = 12;
	on(RESPONDER) {
		receive(end, .id = 11);
		check_ok(try_post_receive(end, bad));
		if (!end->srq)
			receive(end, .id = 13);
	}
	on(REQUESTER) {
		post_chain(end, chain);
		expect_success(end, 1);
		expect_status(end, 2, sent);
		expect_flushed(end, 3);
		check_equal(state_of(end->qp), IBV_QPS_ERR);
	}
	on(RESPONDER) {
		expect_message(end, 11, 0);
		expect_status(end, 12, received);
		if (!end->srq)
			expect_flushed(end, 13);
		await_state(end->receiver, IBV_QPS_ERR);
	}
	reconnect_ends(end);
}

TEST(receive_one_byte_too_short_fails_both_ends, .over = RELIABLE)
{
	for_each(length, lengths) {
		check_failed_receive(end, WORK(.length = *length - 1), *length,
				     IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR);
		check_untouched(end, *length - 1, PAGE);
	}
	check_connection(end);
}

TEST(empty_receive_is_too_short_for_one_byte, .queues.srq = true)
{
	check_failed_receive(end, WORK(.length = 0), 1, IBV_WC_REM_INV_REQ_ERR, IBV_WC_LOC_LEN_ERR);
}

TEST(receive_with_an_unknown_key_fails_both_ends, .over = RELIABLE)
{
	for_each(length, lengths)
		check_failed_receive(end, WORK(.length = *length, .bad_lkey = true), *length,
				     IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
	check_untouched(end, 0, end->memory->length);
}

TEST(receive_that_leaves_its_region_fails_both_ends)
{
	for_each(length, lengths)
		check_failed_receive(
			end, WORK(.offset = end->memory->length - *length + 1, .length = *length),
			*length, IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
}

TEST(receive_needs_the_right_to_write_locally)
{
	struct region *region = add_region(end, DEFAULT_MEMORY, IBV_ACCESS_REMOTE_READ);
	struct ibv_sge sge = region_sge(region, 0, region->length);

	for_each(length, lengths)
		check_failed_receive(end, WORK(.sges = &sge, .sge_count = 1), *length,
				     IBV_WC_REM_OP_ERR, IBV_WC_LOC_PROT_ERR);
	check_pattern(region->bytes, region->length, end->rank, 0);
}

TEST(receive_whose_region_was_deregistered_is_not_written)
{
	for_each(length, lengths) {
		struct region *region = add_region(end, DEFAULT_MEMORY, FULL_ACCESS);
		struct ibv_sge sge = region_sge(region, 0, region->length);

		note("%u bytes", *length);
		warm_up(end);
		on(RESPONDER) {
			receive(end, .id = 1, .sges = &sge, .sge_count = 1);
			region_deregister(region);
		}
		on(REQUESTER)
			expect_outcome(end, IBV_WC_REM_OP_ERR, SEND, .length = *length);
		on(RESPONDER) {
			expect_status(end, 1, IBV_WC_LOC_PROT_ERR);
			check_pattern(region->bytes, region->length, end->rank, 0);
		}
		reconnect_ends(end);
	}
}

/* The sender was told that it arrived, so it must be there, whenever the receiver looks. */
TEST(message_that_arrived_before_deregistration_is_in_place, .over = RELIABLE)
{
	struct region *region = add_region(end, PAGE, FULL_ACCESS);
	struct ibv_sge sge = region_sge(region, 0, PAGE);

	warm_up(end);
	on(RESPONDER)
		receive(end, .id = 1, .sges = &sge, .sge_count = 1);
	on(REQUESTER)
		perform(end, SEND, .length = 8);
	on(RESPONDER) {
		region_deregister(region);
		check_pattern(region->bytes, 8, REQUESTER, 0);
		region_unmap(region);
		expect_message(end, 1, 8);
	}
}

TEST(short_unreliable_receive_fails_at_the_responder_only, .over = UC)
{
	on(RESPONDER)
		receive(end, .id = 1, .length = 99);
	on(REQUESTER)
		perform(end, SEND, .length = 100);
	on(RESPONDER) {
		expect_status(end, 1, IBV_WC_LOC_LEN_ERR);
		check_untouched(end, 99, PAGE);
	}
	on(REQUESTER)
		check_equal(state_of(end->qp), IBV_QPS_RTS);
}

TEST(refused_write_with_immediate_fails_its_receive)
{
	on(RESPONDER) {
		receive(end, .id = 1);
		receive(end, .id = 2);
	}
	on(REQUESTER)
		expect_outcome(end, IBV_WC_REM_ACCESS_ERR, WRITE_IMM, .length = 64,
			       .bad_rkey = true);
	on(RESPONDER) {
		expect_status(end, 1, IBV_WC_LOC_ACCESS_ERR);
		expect_flushed(end, 2);
	}
}
