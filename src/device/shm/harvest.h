/*
 * The short way for the commonest arrival: a whole message for a QP's own receive queue, on the CQ
 * that is being polled. It goes from the ring straight into the program's buffer and its array of
 * completions. The first record that is in any way unusual is left to the general way.
 */
#pragma once
#include "device/shm/addressee.h"
#include "device/shm/pace.h"
#include "device/verbs/datagram.h"

/* The QP of the record, if its next receive is vetted and completes on `cq`. */
static inline struct qp *harvest_qp(const struct record *record, const struct cq *cq)
{
	struct qp *qp = record_qp(record);

	return likely(qp && qp->recv_cq == cq && rq_count(&qp->rq) - 1 < qp->rq.vetted.receives &&
		      qp->rq.vetted.revocations == load_relaxed(&node.tables->revocations) &&
		      state_receives(qp->state))
		       ? qp
		       : NULL;
}

/* Where `bytes` go in the QP's next receive; NULL if it is too short. */
static inline char *harvest_buffer(const struct qp *qp, uint32_t bytes, uint64_t *wr_id)
{
	const struct recv_wqe *wqe = rq_wqe(&qp->rq.view, qp->rq.retired);

	*wr_id = wqe->wr_id;
	return likely(bytes <= wqe->capacity_bytes) ? (char *)(uintptr_t)wqe->sge[0].addr : NULL;
}

/* Fills in all but the wr_id, the flags and the way by which it came. */
static inline void harvest_complete(struct qp *qp, const struct record *record, uint32_t bytes,
				    struct ibv_wc *wc)
{
	wc->status = IBV_WC_SUCCESS;
	wc->opcode = IBV_WC_RECV;
	wc->vendor_err = 0;
	wc->byte_len = bytes;
	wc->qp_num = record->qp_num;
	wc->src_qp = record->source_qp_num;
	wc->pkey_index = 0;
	qp->rq.retired++;
	stats_add(qp->stats, STATS_QP_RECEIVES, 1);
	stats_add(qp->stats, STATS_QP_RECEIVE_BYTES, bytes);
}

static inline __attribute__((always_inline)) bool
harvest_message(const struct record *record, uint32_t bytes, struct cq *cq, struct ibv_wc *wc)
{
	bool with_imm = record->kind == RECORD_SEND_WITH_IMM;
	struct qp *qp;
	char *buffer;

	if (unlikely((record->flags & (RECORD_LAST | RECORD_INVALIDATES)) != RECORD_LAST ||
		     record->offset_bytes || record->srq != NO_INDEX ||
		     !(qp = harvest_qp(record, cq)) || record->slot != (uint16_t)qp->rq.retired ||
		     !(buffer = harvest_buffer(qp, bytes, &wc->wr_id))))
		return false;
	harvest_complete(qp, record, bytes, wc);
	wc->imm_data = with_imm ? record->imm : 0;
	wc->wc_flags = with_imm ? IBV_WC_WITH_IMM : 0;
	memcpy((char *)wc + offsetof(struct ibv_wc, slid), &qp->arrival, sizeof(qp->arrival));
	copy_bytes(buffer, record->payload, bytes);
	return true;
}

static inline __attribute__((always_inline)) bool
harvest_datagram(const struct record *record, uint32_t bytes, struct cq *cq, struct ibv_wc *wc)
{
	/* A record that has a GRH starts with it, as the receive does. */
	uint32_t flags = record->flags, skip = flags & RECORD_HAS_GRH ? 0 : GRH_BYTES;
	struct qp *qp = harvest_qp(record, cq);
	char *buffer;

	if (unlikely(!qp || qp->type != IBV_QPT_UD || record->qkey != qp->attr.qkey ||
		     skip + bytes < GRH_BYTES ||
		     !(buffer = harvest_buffer(qp, skip + bytes, &wc->wr_id))))
		return false;
	harvest_complete(qp, record, skip + bytes, wc);
	store_relaxed(&qp->shared->rq.taken, qp->rq.retired);
	wc->imm_data = flags & RECORD_HAS_IMM ? record->imm : 0;
	wc->wc_flags = (flags & RECORD_HAS_IMM ? IBV_WC_WITH_IMM : 0) | (skip ? 0 : IBV_WC_GRH);
	wc->slid = record->source_lid;
	wc->sl = (uint8_t)record->service_level;
	wc->dlid_path_bits = (uint8_t)record->path_bits;
	copy_bytes(buffer + skip, record->payload, bytes);
	return true;
}

/* Takes up to `room` messages of the link for an empty CQ, and returns how many. */
static inline __attribute__((always_inline)) uint32_t harvest(struct link *link, struct cq *cq,
							      struct ibv_wc *wc, uint32_t room)
{
	/* Beyond this the writer should hear of the room, which the general way sees to. */
	uint64_t limit = link->rx.head + FRAGMENT_BYTES;
	const struct record *record = ring_peek(&link->rx);
	uint32_t count = 0;

	if (!record)
		return 0;
	pace_arrival(link);
	do {
		uint32_t bytes = record->payload_bytes, kind = record->kind;

		if (unlikely(bytes > MAX_PAYLOAD_BYTES) ||
		    !(likely(kind == RECORD_SEND || kind == RECORD_SEND_WITH_IMM)
			      ? harvest_message(record, bytes, cq, wc)
			      : kind == RECORD_DATAGRAM && harvest_datagram(record, bytes, cq, wc)))
			break;
		link->rx.head += record_bytes(bytes);
		pace_read_ahead(link);
		wc++;
	} while (++count < room && link->rx.head < limit && (record = ring_peek(&link->rx)));
	if (likely(count)) {
		cq->receives -= count;
		link->pace.unanswered += count;
		link->pace.caught_up = !record;
		link_show_consumption(link);
	}
	return count;
}

static __attribute__((noinline, unused)) uint32_t harvest_in_turn(struct cq *cq, struct ibv_wc *wc,
								  uint32_t room)
{
	uint32_t count = 0;

	for (uint32_t left = load_relaxed(&watch_list.count); left && count < room; left--) {
		struct watch *watch = watch_next();

		if (watch_has_news(watch))
			count += harvest(watch->link, cq, wc + count, room - count);
	}
	return count;
}

/* The same for all links. */
static inline uint32_t shm_harvest(struct cq *cq, struct ibv_wc *wc, uint32_t room)
{
	return likely(load_relaxed(&watch_list.count) == 1)
		       ? harvest(watch_list.at[0].link, cq, wc, room)
		       : harvest_in_turn(cq, wc, room);
}
