/* When bytes land: requests that a target leaves behind when it stops polling. */
#include "fixture/fixture.h"

#define ROUNDS 20

/* Long enough for a requester to leave its requests to this end. */
static void poll_for_a_while(struct end *end)
{
	struct ibv_wc wc;

	for (int i = 0; i < 3000; i++)
		check(!poll_once(end, &wc));
}

TEST(message_has_landed_when_its_sender_sees_it_complete, .over = RELIABLE)
{
	warm_up(end);
	for (size_t round = 0; round < ROUNDS; round++) {
		on(RESPONDER) {
			receive(end, .id = round, .length = 64);
			poll_for_a_while(end);
		}
		on(REQUESTER)
			perform(end, SEND, .offset = round, .length = 64);
		on(RESPONDER) {
			check_copied(end, 0, round, 64);
			expect_message(end, round, 64);
		}
	}
}

TEST(requests_land_in_order_though_neither_program_calls_again, .over = CONNECTED)
{
	warm_up(end);
	for (uint64_t round = 1; round <= ROUNDS; round++) {
		*word_at(end, PAGE) = is(REQUESTER) ? round : 0;
		on(RESPONDER) {
			receive(end, .id = round, .length = 64);
			poll_for_a_while(end);
		}
		on(REQUESTER) {
			post(end, SEND, .id = 1, .offset = round, .length = 64);
			post(end, WRITE, .id = 2, .offset = PAGE, .remote_offset = PAGE,
			     .length = 8);
		}
		on(RESPONDER) {
			within_deadline("the WRITE")
				if (__atomic_load_n(word_at(end, PAGE), __ATOMIC_ACQUIRE) == round)
					break;
			check_copied(end, 0, round, 64);
			expect_message(end, round, 64);
		}
		on(REQUESTER) {
			expect_success(end, 1);
			expect_success(end, 2);
		}
	}
}

/* Each message that was carried out twice would take a second receive. */
TEST(requests_are_carried_out_once_whenever_the_target_pauses, .over = RELIABLE, .seeded = true,
     .queues.depth = 2048)
{
	enum { MESSAGES = 2000, BURST = 10 };
	struct random random = seeded_random();
	uint64_t before = *word_at(end, 64 * KIB);

	for (size_t i = 0; is(RESPONDER) && i <= MESSAGES; i++)
		receive(end, .id = i, .offset = 8 * i, .length = 8);
	meet();
	for (size_t i = 0; is(REQUESTER) && i < MESSAGES; i += BURST) {
		for (size_t k = i; k < i + BURST; k++)
			post(end, SEND, .offset = 8 * k, .length = 8, .unsignalled = true);
		perform(end, FETCH_ADD, .offset = 64 * KIB, .remote_offset = 64 * KIB,
			.compare_add = 1);
	}
	for (size_t i = 0; is(RESPONDER) && i < MESSAGES; i++) {
		expect_message(end, i, 8);
		if (random_one_in(&random, 50))
			sleep_us(random_up_to(&random, 300));
	}
	meet();
	on(RESPONDER) {
		expect_no_completion(end);
		check_copied(end, 0, 0, (size_t)8 * MESSAGES);
		check_equal(*word_at(end, 64 * KIB), before + MESSAGES / BURST);
	}
}

TEST(cqs_that_are_in_use_can_be_joined_by_a_new_queue_pair)
{
	struct end *other = add_queues(end, .transport = RC),
		   *third = add_queues(end, .transport = RC);
	struct ibv_qp_init_attr init = small_qp(end);

	warm_up(end);
	warm_up(other);
	on(RESPONDER)
		receive(other, .id = 1, .length = 8);
	on(REQUESTER)
		post(other, SEND, .id = 1, .length = 8);
	init.recv_cq = other->cq;

	struct ibv_qp *joint = must(ibv_create_qp(end->pd, &init));

	expect_success(other, 1);
	restore(end, 0, 8);
	check_every_operation(end);
	check_every_operation(other);
	check_every_operation(third);
	check_ok(ibv_destroy_qp(joint));
}

/* More pairs of CQs than the first rings of a peer. */
TEST(datagrams_go_from_every_cq_to_every_other, .over = UD)
{
	enum { QUEUES = 6 };
	struct end *ends[QUEUES];
	uint32_t numbers[QUEUES];

	for (int i = 0; i < QUEUES; i++) {
		ends[i] = add_queues(end, .transport = UD);
		numbers[i] = ends[i]->peer.qpn;
	}
	for (int from = 0; from < QUEUES; from++)
		for (int to = 0; to < QUEUES; to++) {
			on(RESPONDER)
				receive(ends[to], .length = 8);
			ends[from]->peer.qpn = numbers[to];
			on(REQUESTER)
				perform(ends[from], SEND, .length = 8);
			on(RESPONDER)
				expect_message(ends[to], 0, 8);
		}
}
