/* Fills and checks messages and the results of atomics. */
#include "perf/verbs/contents.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "perf/pattern.h"

static uint8_t *slot_in(const struct verbs_link *link, const struct verbs_area *area,
			const struct verbs_lane *lane, uint64_t number)
{
	return area->data + lane->offset + number % link->slots * link->stride;
}

/* The target's word before that atomic. */
static uint64_t word_before(const struct verbs_link *link, uint64_t number)
{
	return link->operation == VERBS_FETCH_ADD ? number : number * UINT64_C(0x9e3779b97f4a7c15);
}

/* An immediate has 32 bits, and a READ's source is filled once. */
static uint64_t key_of(const struct verbs_link *link, const struct verbs_lane *lane,
		       uint64_t number)
{
	return verbs_key(lane->index,
			 (uint32_t)(link->operation == VERBS_READ ? number % link->slots : number));
}

/*
 * A READ goes to the slot of its number among those in flight, which are one fewer than the slots
 * that it comes from. So what an earlier one left there cannot pass for it.
 */
static uint8_t *result_of(const struct verbs_link *link, const struct verbs_lane *lane,
			  uint64_t number)
{
	return slot_in(link, &link->sink, lane, number % max_u32(link->slots - 1, 1));
}

void verbs_compose(struct verbs_link *link, struct verbs_lane *lane, uint64_t number)
{
	struct ibv_send_wr *request = &lane->request;
	uint8_t *data;

	if (link->tagged)
		request->imm_data = htobe32((uint32_t)number);
	if (!link->checks)
		return;
	if (link->operation < VERBS_READ) {
		data = slot_in(link, &link->source, lane, number);
		perf_pattern_fill(data, link->flow->message_bytes, key_of(link, lane, number));
	} else {
		data = result_of(link, lane, number);
	}
	lane->sge.addr = (uintptr_t)data;
	if (link->operation == VERBS_COMPARE_SWAP) {
		request->wr.atomic.compare_add = word_before(link, number);
		request->wr.atomic.swap = word_before(link, number + 1);
	} else if (link->operation == VERBS_WRITE || link->operation == VERBS_READ) {
		request->wr.rdma.remote_addr =
			lane->remote_address + number % link->slots * link->stride;
	}
}

static int examine(const struct verbs_link *link, const struct verbs_lane *lane,
		   const uint8_t *data, uint64_t number)
{
	if (link->checks)
		return perf_pattern_check(data, link->flow->message_bytes,
					  key_of(link, lane, number), number);
	perf_touch(data, link->flow->message_bytes);
	return 0;
}

int verbs_examine_message(struct verbs_link *link, struct verbs_lane *lane,
			  const struct ibv_wc *completion, uint32_t slot)
{
	uint64_t number = link->tagged ? be32toh(completion->imm_data) : lane->received;
	uint32_t bytes = completion->byte_len - (link->transport == ADV_UD ? GRH_BYTES : 0);

	if (link->checks && bytes != link->flow->message_bytes)
		return fail(-EBADMSG,
			    "verification failed: message %" PRIu64 " has %u bytes, "
			    "and should have %u",
			    number, bytes, link->flow->message_bytes);
	return examine(
		link, lane,
		slot_in(link, &link->sink, lane, link->operation == VERBS_SEND ? slot : number),
		number);
}

int verbs_examine_result(struct verbs_link *link, struct verbs_lane *lane, uint64_t number)
{
	const uint8_t *data = result_of(link, lane, number);
	uint64_t word;

	if (!verbs_is_atomic(link))
		return examine(link, lane, data, number);
	memcpy(&word, data, sizeof(word));
	return link->checks ? perf_pattern_check_word(word, word_before(link, number), number) : 0;
}
