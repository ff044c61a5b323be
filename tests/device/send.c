/* SEND and its receive: bytes, completions, lists, inline data and signalling. */
#include "fixture/fixture.h"

TEST(send_fills_the_start_of_a_receive, .over = ANY_TRANSPORT)
{
	on(RESPONDER)
		receive(end, .id = UINT64_MAX, .offset = 1000, .length = 500);
	on(REQUESTER)
		perform(end, SEND, .id = UINT64_MAX - 1, .offset = 7, .length = 300);
	on(RESPONDER) {
		struct ibv_wc wc = expect_message(end, UINT64_MAX, 300);

		check_equal(wc.opcode, IBV_WC_RECV);
		check_equal(wc.qp_num, end->receiver->qp_num);
		check_equal(wc.wc_flags & IBV_WC_WITH_IMM, 0);
		check_delivered(end, 1000, 7, 300);
	}
}

TEST(send_carries_immediate_data_at_any_length, .over = ANY_TRANSPORT)
{
	static const uint32_t lengths[] = { 0, 1, 32, 33, 1024 };

	for_each(length, lengths) {
		on(RESPONDER)
			receive(end, .length = 1024);
		on(REQUESTER)
			perform(end, SEND_IMM, .length = *length,
				.immediate = 0xfedc0000 + *length);
		on(RESPONDER) {
			struct ibv_wc wc = expect_message(end, 0, *length);

			check_equal(wc.opcode, IBV_WC_RECV);
			check(wc.wc_flags & IBV_WC_WITH_IMM);
			check_equal(be32toh(wc.imm_data), 0xfedc0000 + *length);
			check_delivered(end, 0, 0, *length);
		}
	}
}

TEST(empty_send_fits_an_empty_receive, .over = ANY_TRANSPORT)
{
	on(RESPONDER)
		receive(end, .id = 1);
	on(REQUESTER)
		perform(end, SEND);
	on(RESPONDER)
		expect_message(end, 1, 0);
}

TEST(messages_take_receives_in_order, .over = ANY_TRANSPORT)
{
	on(RESPONDER)
		for (size_t i = 0; i < DEFAULT_DEPTH; i++)
			receive(end, .id = i, .offset = i * KIB, .length = KIB);
	on(REQUESTER) {
		for (size_t i = 0; i < DEFAULT_DEPTH; i++)
			post(end, SEND, .id = i, .offset = i, .length = 31 * i);
		for (size_t i = 0; i < DEFAULT_DEPTH; i++)
			expect_success(end, i);
	}
	on(RESPONDER) {
		for (size_t i = 0; i < DEFAULT_DEPTH; i++) {
			expect_message(end, i, 31 * i);
			check_copied(end, i * KIB, i, 31 * i);
		}
	}
}

TEST(buffer_may_change_once_its_send_has_completed, .over = CONNECTED, .memory_bytes = MIB)
{
	static const uint32_t lengths[] = { 8, 5000, 40000, MIB };

	for_each(length, lengths) {
		on(RESPONDER)
			receive(end, .length = *length);
		on(REQUESTER) {
			restore(end, 0, *length);
			perform(end, SEND, .length = *length);
			memset(end->memory->bytes, 0, *length);
		}
		on(RESPONDER) {
			expect_message(end, 0, *length);
			check_delivered(end, 0, 0, *length);
		}
	}
}

TEST(inline_data_needs_no_key_and_is_taken_at_once, .over = ANY_TRANSPORT)
{
	static const uint32_t lengths[] = { 1, 31, 32, 33, 64, MAX_INLINE };
	uint8_t unregistered[MAX_INLINE];

	for_each(length, lengths) {
		struct ibv_sge halves[] = {
			{ (uintptr_t)unregistered, *length / 2, 0 },
			{ (uintptr_t)unregistered + *length / 2, *length - *length / 2, 0 },
		};

		on(RESPONDER)
			receive(end, .length = MAX_INLINE);
		on(REQUESTER) {
			pattern_fill(unregistered, *length, REQUESTER, 0);
			post(end, SEND, .sges = halves, .sge_count = 2, .flags = IBV_SEND_INLINE);
			memset(unregistered, 0, *length);
			expect_success(end, 0);
		}
		on(RESPONDER) {
			expect_message(end, 0, *length);
			check_delivered(end, 0, 0, *length);
		}
	}
}

TEST(inline_data_is_kept_while_its_request_waits, .over = RELIABLE)
{
	on(REQUESTER) {
		for (size_t i = 0; i < DEFAULT_DEPTH; i++)
			post(end, i % 2 ? WRITE : SEND, .id = i, .offset = i, .length = MAX_INLINE,
			     .remote_offset = i * MAX_INLINE, .flags = IBV_SEND_INLINE);
		memset(end->memory->bytes, 0, 2 * MAX_INLINE);
	}
	on(RESPONDER)
		for (size_t i = 0; i < DEFAULT_DEPTH; i += 2)
			receive(end, .id = i, .offset = i * MAX_INLINE, .length = MAX_INLINE);
	on(REQUESTER)
		for (size_t i = 0; i < DEFAULT_DEPTH; i++)
			expect_success(end, i);
	on(RESPONDER) {
		for (size_t i = 0; i < DEFAULT_DEPTH; i++) {
			if (i % 2 == 0)
				expect_message(end, i, MAX_INLINE);
			check_copied(end, i * MAX_INLINE, i, MAX_INLINE);
		}
	}
}

TEST(only_signalled_requests_complete, .over = ANY_TRANSPORT)
{
	on(RESPONDER)
		for (int i = 0; i < 9; i++)
			receive(end, .id = i, .length = 8);
	on(REQUESTER) {
		for (int i = 0; i < 9; i++)
			post(end, SEND, .id = i, .length = 8, .unsignalled = i % 4 != 3);
		expect_success(end, 3);
		expect_success(end, 7);
		expect_no_completion(end);
	}
	on(RESPONDER)
		for (int i = 0; i < 9; i++)
			expect_message(end, i, 8);
}

TEST(sq_sig_all_completes_every_request, .queues.signal_all = true)
{
	on(REQUESTER) {
		perform(end, WRITE, .id = 1, .length = 8, .unsignalled = true);
		perform(end, READ, .id = 2, .length = 8, .unsignalled = true);
	}
}

TEST(unsignalled_send_goes_out_without_a_further_call, .over = ANY_TRANSPORT)
{
	for (int i = 0; i < 3; i++) {
		on(RESPONDER)
			receive(end, .id = i, .length = 8);
		on(REQUESTER)
			post(end, SEND, .length = 8, .unsignalled = true);
		on(RESPONDER)
			expect_message(end, i, 8);
	}
}

TEST(sends_and_receives_complete_on_their_own_cqs)
{
	struct end *inbox = add_lone_queues(end, (struct queues){ 0 });
	struct ibv_qp_init_attr init = small_qp(end);

	init.recv_cq = inbox->cq;
	replace_qp(end, &init);
	receive(end, .id = 1, .length = 8);
	meet();
	perform(end, SEND, .id = 2, .offset = 8, .length = 8);
	expect_message(inbox, 1, 8);
	expect_no_completion(end);
	meet();
	destroy_qps(end);
}

/* The messages add up to many times any ring, and their lengths never line up with its end. */
TEST(long_stream_arrives_whole_in_both_directions, .over = RELIABLE, .memory_bytes = MIB,
     .seeded = true)
{
	enum { MESSAGES = 4000, SLOT = 12 * KIB, INBOX = 512 * KIB };
	struct random sent_lengths = seeded_random(), received_lengths = seeded_random();
	uint64_t posted = 0, sent = 0, received = 0;

	for (size_t slot = 0; slot < DEFAULT_DEPTH; slot++)
		receive(end, .id = slot, .offset = INBOX + slot * SLOT, .length = SLOT);
	while (sent < MESSAGES || received < MESSAGES) {
		size_t offset = INBOX + received % DEFAULT_DEPTH * SLOT;
		struct ibv_wc wc;

		for (; posted < MESSAGES && posted - sent < DEFAULT_DEPTH; posted++)
			post(end, SEND, .id = posted, .offset = posted,
			     .length = random_length(&sent_lengths, SLOT));
		wc = next_completion(end);
		if (wc.opcode == IBV_WC_SEND) {
			check_completion(&wc, sent++, IBV_WC_SUCCESS);
			continue;
		}
		check_completion(&wc, received, IBV_WC_SUCCESS);
		check_equal(wc.byte_len, random_length(&received_lengths, SLOT));
		check_copied(end, offset, received, wc.byte_len);
		receive(end, .id = received + DEFAULT_DEPTH, .offset = offset, .length = SLOT);
		received++;
	}
}

TEST(receiver_that_ends_at_once_has_acknowledged_its_message, .needs = OWN_PROCESSES)
{
	check_connection(end);
	on(RESPONDER)
		receive(end, .length = 8);
	if (is(RESPONDER)) {
		expect_message(end, 0, 8);
		exit_abruptly();
	}
	perform(end, SEND, .length = 8);
}
