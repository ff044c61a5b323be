/*
 * Trouble in the midst of a run of like messages. A device is apt to give such a run a short cut,
 * which must end with whatever it took for granted.
 */
#include "fixture/fixture.h"

#include <unistd.h>

#define SLOT 256
#define RUN 4

/* Together. Leaves the responder with RUN receives in `region`, of which the requester knows. */
static void get_going(struct end *end, const struct region *region)
{
	struct ibv_sge sge = region_sge(region, 0, SLOT);

	on(RESPONDER)
		for (int i = 0; i < 2 * RUN; i++)
			receive(end, .sges = &sge, .sge_count = 1);
	on(REQUESTER)
		for (int i = 0; i < RUN; i++)
			perform(end, SEND, .length = 8);
	on(RESPONDER)
		for (int i = 0; i < RUN; i++)
			expect_message(end, 0, 8);
}

TEST(short_receive_behind_long_ones_is_noticed)
{
	get_going(end, end->memory);
	on(RESPONDER)
		receive(end, .length = 7);
	on(REQUESTER) {
		for (int i = 0; i < RUN; i++)
			perform(end, SEND, .length = 8);
		expect_outcome(end, IBV_WC_REM_INV_REQ_ERR, SEND, .length = 8);
	}
}

TEST(long_message_behind_short_ones_is_noticed)
{
	get_going(end, end->memory);
	on(REQUESTER)
		expect_outcome(end, IBV_WC_REM_INV_REQ_ERR, SEND, .length = SLOT + 1);
}

TEST(bad_local_key_behind_good_ones_is_noticed, .over = RC | UC)
{
	get_going(end, end->memory);
	on(REQUESTER)
		expect_outcome(end, IBV_WC_LOC_PROT_ERR, SEND, .length = 8, .bad_lkey = true);
}

TEST(deregistration_of_the_receives_is_noticed)
{
	struct region *region = add_region(end, PAGE, FULL_ACCESS);

	get_going(end, region);
	region_deregister(region);
	on(REQUESTER)
		expect_outcome(end, IBV_WC_REM_OP_ERR, SEND, .length = 8);
}

TEST(deregistration_of_other_memory_does_no_harm)
{
	get_going(end, end->memory);
	for (int i = 0; i < RUN; i++) {
		region_deregister(add_region(end, PAGE, FULL_ACCESS));
		on(REQUESTER)
			perform(end, SEND, .length = 8);
		on(RESPONDER)
			expect_message(end, 0, 8);
	}
}

TEST(failure_of_the_responder_is_noticed, .queues.impatient = true)
{
	get_going(end, end->memory);
	on(RESPONDER)
		move_to(end, IBV_QPS_ERR);
	on(REQUESTER)
		expect_outcome(end, IBV_WC_RETRY_EXC_ERR, SEND, .length = 8);
}

TEST(death_of_the_responder_is_noticed, .queues.impatient = true, .needs = OWN_PROCESSES)
{
	get_going(end, end->memory);
	on(REQUESTER) {
		kill_end(RESPONDER);
		expect_outcome(end, IBV_WC_RETRY_EXC_ERR, SEND, .length = 8);
	}
}

TEST(own_change_of_state_is_noticed, .over = RC | UC)
{
	get_going(end, end->memory);
	on(REQUESTER) {
		move_to(end, IBV_QPS_SQD);
		post(end, SEND, .id = 1, .length = 8);
		expect_no_completion(end);
		move_to(end, IBV_QPS_RTS);
		expect_success(end, 1);
		move_to(end, IBV_QPS_ERR);
		expect_outcome(end, IBV_WC_WR_FLUSH_ERR, SEND, .length = 8);
	}
}

TEST(full_send_queue_is_noticed, .queues.depth = 2 * RUN, .needs = SOFTWARE_DEVICE)
{
	get_going(end, end->memory);
	on(RESPONDER)
		for (int i = 0; i < RUN; i++)
			receive(end, .length = SLOT);
	on(REQUESTER) {
		post(end, WRITE, .unsignalled = true);
		for (int i = 1; i < 2 * RUN; i++)
			post(end, SEND, .length = 8, .unsignalled = true);
		check_equal(try_post(end, SEND, .length = 8), ENOMEM);
	}
}

/* Counts the completions that succeed, up to the first that does not. */
static uint64_t send_until_failure(struct end *end, uint32_t length)
{
	for (uint64_t sent = 0;; sent++) {
		post(end, SEND, .length = length);
		if (next_completion(end).status != IBV_WC_SUCCESS)
			return sent;
	}
}

/* A reliable SEND that succeeded has been received, whatever the responder did meanwhile. */
static void check_no_success_is_false(struct end *end, bool by_deregistering)
{
	struct random random = seeded_random();

	for (unsigned int round = 0; round < 15 * config.effort; round++) {
		struct end *link = add_queues(end, .impatient = true, .depth = 512);
		struct region *region = add_region(end, PAGE, FULL_ACCESS);
		uint32_t length = 1 + random_length(&random, PAGE - 1);
		uint32_t before_the_cut = 1 + random_up_to(&random, 200);
		struct ibv_sge sge = region_sge(region, 0, PAGE);
		uint64_t count = 0, sent;
		struct ibv_wc wc;

		note("round %u, %u bytes", round, length);
		on(RESPONDER)
			for (uint32_t i = 0; i < link->queues.depth; i++)
				receive(link, .sges = &sge, .sge_count = 1);
		if (is(REQUESTER)) {
			count = send_until_failure(link, length);
		} else {
			for (; count < before_the_cut; count++)
				expect_message(link, 0, length);
			if (by_deregistering)
				region_deregister(region);
			else
				move_to(link, IBV_QPS_ERR);
			/* The sender may have used up the others, and would wait for ever. */
			receive(link, .sges = &sge, .sge_count = 1);
		}
		meet();
		while (is(RESPONDER) && poll_once(link, &wc))
			count += wc.status == IBV_WC_SUCCESS;
		sent = count;
		tell_all(REQUESTER, sent);
		check_at_most(sent, count);
		close_queues(link);
		region_unmap(region);
	}
}

TEST(no_send_succeeds_into_a_receive_that_is_flushed, .seeded = true)
{
	check_no_success_is_false(end, false);
}

TEST(no_send_succeeds_into_a_receive_that_is_deregistered, .seeded = true)
{
	check_no_success_is_false(end, true);
}

/* Together. Long enough for the requester to have mapped the memory, if it can. */
static struct remote get_writing(struct end *end, struct region *region)
{
	struct remote remote = swap_regions(end, region);

	for (int i = 0; i < RUN; i++)
		on(REQUESTER) {
			perform(end, WRITE, .length = 8, .remote = &remote);
			usleep(2000);
		}
	return remote;
}

TEST(write_past_the_end_behind_good_ones_is_noticed)
{
	struct remote remote = get_writing(end, add_region(end, PAGE, FULL_ACCESS));

	on(REQUESTER)
		expect_outcome(end, IBV_WC_REM_ACCESS_ERR, WRITE, .length = 8, .remote = &remote,
			       .remote_offset = PAGE - 7);
}

TEST(read_without_the_right_behind_good_writes_is_noticed)
{
	struct remote remote =
		get_writing(end, add_region(end, PAGE, FULL_ACCESS & ~IBV_ACCESS_REMOTE_READ));

	on(REQUESTER)
		expect_outcome(end, IBV_WC_REM_ACCESS_ERR, READ, .length = 8, .remote = &remote);
}

TEST(read_with_a_bad_local_key_behind_good_writes_is_noticed)
{
	struct remote remote = get_writing(end, add_region(end, PAGE, FULL_ACCESS));

	on(REQUESTER)
		expect_outcome(end, IBV_WC_LOC_PROT_ERR, READ, .length = 8, .remote = &remote,
			       .bad_lkey = true);
}

TEST(receive_that_leaves_its_region_behind_good_ones_is_noticed)
{
	struct region *region = add_region(end, PAGE, FULL_ACCESS);
	struct ibv_sge sge = region_sge(region, PAGE - 4, SLOT);

	get_going(end, region);
	on(RESPONDER)
		receive(end, .sges = &sge, .sge_count = 1);
	on(REQUESTER) {
		for (int i = 0; i < RUN; i++)
			perform(end, SEND, .length = 8);
		expect_outcome(end, IBV_WC_REM_OP_ERR, SEND, .length = 8);
	}
}
