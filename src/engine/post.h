/* The steps that all ways of posting share. */
#pragma once
#include "base/copy.h"
#include "engine/qp.h"

/* The requests were accepted, so each is still reported: by the failure of the QP. */
__attribute__((cold)) void post_tear(struct adv_qp *qp, int result);

static inline void note_posted(struct adv_qp *qp, uint32_t count, uint64_t bytes, int result)
{
	stats_add(qp->stats, STATS_QP_SENDS, count);
	stats_add(qp->stats, STATS_QP_SEND_BYTES, bytes);
	qp->engine->active = true;
	if (unlikely(result))
		post_tear(qp, result);
}

static inline uintptr_t keep_copy(struct chain *chain, const void *data, uint32_t length)
{
	unsigned char *copy = chain->copies + chain->copied_bytes;

	chain->copied_bytes += length;
	copy_bytes(copy, data, length);
	return (uintptr_t)copy;
}

/*
 * One request in `signal_every` is signalled, and that is at most half the depth, so a full queue
 * always has a completion coming.
 */
static inline void take_slot(struct send_queue *sq, struct ibv_send_wr *wr)
{
	uint64_t position = sq->head++;

	wr->wr_id = sq->key | (position & ROUTE_INDEX_MASK);
	if (unlikely(position + 1 - sq->last_signalled >= sq->signal_every)) {
		wr->send_flags |= IBV_SEND_SIGNALED;
		sq->last_signalled = position + 1;
	}
}
