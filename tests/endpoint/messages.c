/* Sending, receiving and matching, on the device. */
#include <sys/mman.h>

#include "rig.h"

#define TAGGED .flags = ADV_OP_TAGGED

TEST(every_size_arrives_through_scatter_lists_expected_or_not)
{
	static const size_t sizes[] = { 0,    1,    104,   105,	  992,	    993,
					4064, 4065, 65536, 65537, 3 * LARGE };

	for (size_t i = 0; i < 2 * ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i / 2];
		struct iovec from[] = { { source, size / 3 },
					{ NULL, 0 },
					{ source + size / 3, size - size / 3 } };
		struct iovec to[] = { { sink, size / 2 }, { sink + size / 2, LARGE * 3 } };
		const struct adv_operation receive = { to, 2, .peer = ADV_ANY_PEER, .context = to };
		struct adv_result result;

		memset(sink, 0, size + 1);
		if (i % 2)
			OK(adv_endpoint_receive(ends[B].endpoint, &receive));
		OK(adv_endpoint_send(
			ends[A].endpoint,
			&(struct adv_operation){ from, 3, ADV_OP_DATA, B, .data = ~i }));
		settle(A, B);
		if (!(i % 2))
			OK(adv_endpoint_receive(ends[B].endpoint, &receive));
		result = received(B);
		assert_true(result.length == size && result.peer == A && result.data == ~i);
		assert_true(result.context == to && result.flags == ADV_OP_DATA && !sink[size]);
		assert_memory_equal(sink, source, size);
		assert_int_equal(sent(A).length, size);
	}
	assert_int_equal(info_of(A).lane_bytes, with_lanes ? 2 * (65537 + 3 * LARGE) : 0);
}

TEST(tags_masks_and_senders_choose_the_oldest_match)
{
	SEND(A, "plain", 5, .peer = B);
	SEND(A, source, LARGE, TAGGED, .peer = B, .tag = 0x12);
	SEND(A, "small", 5, TAGGED, .peer = B, .tag = 0x13);
	settle(A, B);
	SEND(C, "other", 5, TAGGED, .peer = B, .tag = 0x12);
	settle(C, B);
	assert_true(info_of(B).unexpected_bytes < 4 * KIB);
	RECEIVE(B, sink, LARGE, TAGGED, .peer = C, .tag = 0x12);
	assert_int_equal(received(B).peer, C);
	RECEIVE(B, sink, LARGE, TAGGED, .peer = ADV_ANY_PEER, .tag = 0x10, .ignore = 0xf);
	assert_int_equal(received(B).length, LARGE);
	RECEIVE(B, sink, LARGE, TAGGED, .peer = A, .ignore = UINT64_MAX);
	assert_int_equal(received(B).tag, 0x13);
	RECEIVE(B, sink, LARGE, TAGGED, .peer = A, .ignore = UINT64_MAX, .context = sink);
	assert_true(is_empty(ends[B].receives));
	OK(adv_endpoint_cancel(ends[B].endpoint, sink));
	assert_ptr_equal(next_result(ends[B].receives, -ECANCELED).context, sink);
	assert_int_equal(adv_endpoint_cancel(ends[B].endpoint, sink), -ENOENT);
}

/* The model is two plain lists. There are more masks here than the matcher keeps indexes for. */
TEST(deep_queues_match_as_a_plain_search_would)
{
	enum { STEPS = 3000 };
	static struct item {
		uint64_t tag, ignore;
		bool is_receive, waits;
	} items[STEPS];
	unsigned short seed[3] = { 4, 5, 6 };

	settle(A, A);
	for (struct item *new = items; new < items + STEPS; new ++) {
		size_t step = (size_t)(new - items);
		struct item *old = items;

		*new = (struct item){ (uint64_t)nrand48(seed) % 256, 0,
				      nrand48(seed) % 10 < (step / 500 % 2 ? 9 : 1), true };
		new->ignore =
			new->is_receive ? (uint64_t)nrand48(seed) % (step < STEPS / 2 ? 3 : 12) : 0;
		if (new->is_receive) {
			RECEIVE(A, NULL, 0, TAGGED, .peer = step % 2 ? A : ADV_ANY_PEER,
				.tag = new->tag, .ignore = new->ignore, .context = new);
		} else {
			SEND(A, NULL, 0, .flags = ADV_OP_TAGGED | ADV_OP_DATA | ADV_OP_QUIET,
			     .peer = A, .tag = new->tag, .data = step);
			settle(A, A);
		}
		while (old < new && !(old->waits && old->is_receive != new->is_receive &&
				      !((old->tag ^ new->tag) & ~(old->ignore | new->ignore))))
			old++;
		if (old < new) {
			struct adv_result result = received(A);

			assert_ptr_equal(result.context, new->is_receive ? new : old);
			assert_ptr_equal(&items[result.data], new->is_receive ? old : new);
			old->waits = new->waits = false;
		}
		assert_true(is_empty(ends[A].receives));
	}
}

TEST(truncation_says_how_much_was_lost)
{
	static const size_t cases[][2] = {
		{ 10, 4 }, { 20000, 5000 }, { LARGE, 0 }, { LARGE, LARGE - 1 }
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct adv_result result;

		memset(sink, 0, LARGE);
		RECEIVE(B, sink, cases[i][1], .peer = A);
		SEND(A, source, cases[i][0], .peer = B);
		result = next_result(ends[B].receives, -EMSGSIZE);
		assert_true(result.length == cases[i][1] && !sink[result.length]);
		assert_int_equal(result.lost_bytes, cases[i][0] - cases[i][1]);
		assert_memory_equal(sink, source, result.length);
		sent(A);
	}
}

TEST(a_message_can_be_peeked_claimed_and_discarded)
{
	RECEIVE(B, NULL, 0, .flags = ADV_OP_PEEK, .peer = A);
	next_result(ends[B].receives, -ENOMSG);
	for (size_t size = 10; size <= LARGE; size += LARGE - 10) {
		for (size_t i = 0; i < 3; i++)
			SEND(A, source + i, size, .flags = ADV_OP_DATA, .peer = B, .data = i);
		settle(A, B);
		RECEIVE(B, NULL, 0, .flags = ADV_OP_PEEK, .peer = A);
		assert_int_equal(received(B).length, size);
		RECEIVE(B, NULL, 0, .flags = ADV_OP_PEEK | ADV_OP_DISCARD, .peer = A);
		assert_int_equal(received(B).data, 0);
		for (size_t i = 1; i < 3; i++) {
			RECEIVE(B, NULL, 0, .flags = ADV_OP_PEEK | ADV_OP_CLAIM, .peer = A,
				.context = sink + i);
			assert_int_equal(received(B).data, i);
		}
		RECEIVE(B, sink, size, .flags = ADV_OP_CLAIM, .context = sink + 2);
		received(B);
		assert_memory_equal(sink, source + 2, size);
		RECEIVE(B, NULL, 0, .flags = ADV_OP_CLAIM | ADV_OP_DISCARD, .context = sink + 1);
		assert_int_equal(received(B).data, 1);
		for (size_t i = 0; i < 3; i++)
			sent(A);
		assert_int_equal(info_of(B).unexpected_bytes, 0);
	}
	assert_int_equal(adv_endpoint_receive(ends[B].endpoint, OP(sink, 1, .flags = ADV_OP_CLAIM)),
			 -ENOMSG);
}

TEST(a_multi_receive_is_given_back_with_its_last_part)
{
	size_t total = 0;

	SEND(A, source, 100, .peer = B);
	settle(A, B);
	RECEIVE(B, sink, LARGE + 300, .flags = ADV_OP_MULTI, .peer = A, .min_bytes = 101);
	SEND(A, source + 100, LARGE, .peer = B);
	SEND(A, source + 100 + LARGE, 100, .peer = B);
	SEND(A, source, 1, .peer = B);
	for (int i = 0; i < 3; i++) {
		struct adv_result result = received(B);

		assert_int_equal(result.flags, i == 2 ? ADV_OP_MULTI : 0);
		assert_memory_equal(result.buffer, source + ((uint8_t *)result.buffer - sink),
				    result.length);
		total += result.length;
	}
	assert_true(total == LARGE + 200 && !sink[total]);
}

TEST(past_the_bound_nothing_is_dropped_and_a_later_message_gets_through)
{
	enum { COUNT = 400, BYTES = 16 * KIB };

	rig_remake(B, (struct adv_endpoint_options){ .unexpected_bytes = 64 * KIB });
	for (size_t i = 0; i < COUNT; i++)
		SEND(A, source + i, BYTES, .peer = B);
	SEND(A, "last", 4, TAGGED, .peer = B);
	RECEIVE(B, sink, 4, TAGGED, .peer = A);
	received(B);
	assert_true(info_of(B).unexpected_bytes < 2 * MIB);
	for (size_t i = 0; i < COUNT; i++) {
		RECEIVE(B, sink, BYTES, .peer = A);
		received(B);
		assert_memory_equal(sink, source + i, BYTES);
	}
	for (size_t i = 0; i <= COUNT; i++)
		sent(A);
}

TEST(a_fence_waits_for_all_before_it_and_holds_up_all_behind_it)
{
	SEND(A, source, LARGE, TAGGED, .peer = B);
	SEND(A, "fenced", 6, .flags = ADV_OP_FENCE, .peer = B);
	SEND(A, "later", 5, .peer = B);
	RECEIVE(B, sink, 8, .peer = A);
	RECEIVE(B, sink, 8, .peer = A);
	assert_int_equal(adv_queue_read(ends[B].receives, &(struct adv_result){ 0 }, 1,
					20 * ADV_MILLISECOND),
			 -ETIMEDOUT);
	RECEIVE(B, sink + 8, LARGE, .flags = ADV_OP_TAGGED | ADV_OP_QUIET, .peer = A);
	assert_int_equal(sent(A).length, LARGE);
	assert_int_equal(received(B).length, 6);
	assert_int_equal(received(B).length, 5);
}

TEST(an_ordered_endpoint_lets_nothing_overtake_a_long_write)
{
	struct adv_region *region;
	struct adv_span whole, last;
	uint8_t byte = 0;

	rig_remake(A, (struct adv_endpoint_options){ .flags = ADV_ENDPOINT_ORDERED });
	OK(adv_region_create(ends[B].domain,
			     ADV_OPTIONS(adv_region_options, .memory = sink, .length = LARGE,
					 .flags = ADV_REGION_READ | ADV_REGION_WRITE),
			     &region));
	whole = (struct adv_span){ 0, LARGE, adv_region_key(region) };
	last = (struct adv_span){ LARGE - 1, 1, whole.key };
	RECEIVE(B, NULL, 0, .peer = A);
	OK(adv_endpoint_write(ends[A].endpoint,
			      OP(source, LARGE, .peer = B, .span_count = 1, .spans = &whole)));
	OK(adv_endpoint_read(ends[A].endpoint,
			     OP(&byte, 1, .peer = B, .span_count = 1, .spans = &last)));
	OK(adv_endpoint_write(ends[A].endpoint,
			      OP(source + 1, LARGE, .peer = B, .span_count = 1, .spans = &whole)));
	OK(adv_endpoint_write(ends[A].endpoint,
			      OP("", 1, .peer = B, .span_count = 1, .spans = &last)));
	SEND(A, NULL, 0, .peer = B);
	received(B);
	assert_memory_equal(sink, source + 1, LARGE - 1);
	assert_int_equal(sink[LARGE - 1], 0);
	for (int i = 0; i < 5; i++)
		sent(A);
	assert_int_equal(byte, source[LARGE - 1]);
	adv_region_destroy(region);
}

TEST(memory_that_is_mapped_anew_at_the_same_address_is_what_moves)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	uint8_t *area = NULL;

	for (int round = 0; round < 3; round++, flags |= MAP_FIXED) {
		area = mmap(area, 2 * LARGE, PROT_READ | PROT_WRITE, flags, -1, 0);
		memcpy(area, source + round, LARGE);
		RECEIVE(B, area + LARGE, LARGE, .peer = A);
		SEND(A, area, LARGE, .peer = B);
		sent(A);
		memset(area, 0, LARGE);
		received(B);
		assert_memory_equal(area + LARGE, source + round, LARGE);
	}
	munmap(area, 2 * LARGE);
}

TEST(peers_beyond_the_number_of_lanes_are_served_all_the_same)
{
	rig_remake(B, (struct adv_endpoint_options){ .lanes = 1 });
	for (uint32_t from = A; from <= C; from += C) {
		RECEIVE(B, sink + from * LARGE, LARGE, .peer = from);
		SEND(from, source, LARGE, .peer = B);
		received(B);
		assert_memory_equal(sink + from * LARGE, source, LARGE);
		assert_int_equal(info_of(B).lanes, with_lanes);
	}
}

TEST(mistakes_are_refused_with_their_cause)
{
	struct adv_endpoint *endpoint = ends[A].endpoint;

	assert_int_equal(adv_endpoint_send(endpoint, OP(source, 1, .peer = 9)), -EDESTADDRREQ);
	assert_non_null(strstr(adv_last_error(), "no peer 9"));
	assert_int_equal(adv_endpoint_send(endpoint, OP(NULL, 1, .peer = B)), -EFAULT);
	assert_int_equal(adv_endpoint_send(endpoint, OP(source, 4097, .flags = ADV_OP_INJECT)),
			 -EMSGSIZE);
	assert_int_equal(adv_endpoint_send(endpoint, OP(source, 1, .flags = ADV_OP_PEEK)), -EINVAL);
	assert_int_equal(adv_endpoint_send(endpoint, &(struct adv_operation){ .iov_count = 5 }),
			 -EINVAL);
	assert_int_equal(adv_endpoint_write(endpoint, OP(source, 1, .peer = B)), -EINVAL);
	assert_int_equal(adv_endpoint_set_peer(endpoint, 5, &(struct adv_address){ 0 }), -EPROTO);
	assert_int_equal(adv_endpoint_set_peer(endpoint, ADV_PEERS_MAX, NULL), -EINVAL);
	assert_int_equal(adv_queue_destroy(ends[A].sends), -EBUSY);
	assert_int_equal(adv_domain_destroy(ends[A].domain), -EBUSY);
}

RIG_MAIN(RIGGED(every_size_arrives_through_scatter_lists_expected_or_not),
	 RIGGED(tags_masks_and_senders_choose_the_oldest_match),
	 RIGGED(deep_queues_match_as_a_plain_search_would),
	 RIGGED(truncation_says_how_much_was_lost),
	 RIGGED(a_message_can_be_peeked_claimed_and_discarded),
	 RIGGED(a_multi_receive_is_given_back_with_its_last_part),
	 RIGGED(past_the_bound_nothing_is_dropped_and_a_later_message_gets_through),
	 RIGGED(a_fence_waits_for_all_before_it_and_holds_up_all_behind_it),
	 RIGGED(an_ordered_endpoint_lets_nothing_overtake_a_long_write),
	 RIGGED(memory_that_is_mapped_anew_at_the_same_address_is_what_moves),
	 RIGGED(peers_beyond_the_number_of_lanes_are_served_all_the_same),
	 RIGGED(mistakes_are_refused_with_their_cause))
