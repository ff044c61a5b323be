/* Records that end in a receive. Inline, because they are the path of every small message. */
#pragma once
#include "device/shm/addressee.h"
#include "device/shm/channels.h"
#include "device/verbs/completion.h"
#include "device/verbs/datagram.h"
#include "device/verbs/mw.h"

static inline struct cq *addressee_cq(const struct addressee *to)
{
	if (to->srq && to->srq->cq)
		return to->srq->cq;
	if (!to->qp)
		__builtin_unreachable(); /* only an XRC SRQ serves another process's QP */
	return to->qp->recv_cq;
}

/* Whether the SRQ's receive that the record names is its sender's to use. */
static inline bool find_srq_receive(struct link *link, const struct record *record, struct srq *srq,
				    bool in_time)
{
	uint32_t slot = record->slot;

	if (slot >= srq->rq.depth || !rq_count(&srq->rq))
		return false;
	if (record->flags & RECORD_FIRST) {
		if (in_time)
			srq_check_limit(srq);
		else
			rq_requeue(&srq->rq, slot);
		return in_time;
	}
	if (!in_time || srq->holds[slot].qp_num != record->qp_num ||
	    srq->holds[slot].sender_node != link->number)
		return false;
	srq_release(srq, slot);
	return true;
}

/* The queue with the record's receive, or NULL if the record is to be ignored. */
static inline struct rq *find_receive(struct link *link, const struct record *record,
				      struct addressee *to)
{
	bool in_time = find_addressee(record, to);

	if (to->srq)
		return find_srq_receive(link, record, to->srq, in_time) ? &to->srq->rq : NULL;
	return likely(in_time && rq_count(&to->qp->rq) &&
		      record->slot == (uint16_t)to->qp->rq.retired)
		       ? &to->qp->rq
		       : NULL;
}

static inline void spoil_receive(const struct addressee *to, struct rq *rq, uint32_t slot,
				 uint32_t qp_num, enum verdict verdict)
{
	rq_fail(rq, slot, addressee_cq(to), qp_num, consequences[verdict].receive);
	fail_addressee(to, verdict);
}

/* For a sender that is in doubt; see route_check_consumption(). */
static inline void report_loss(struct link *link, const struct record *record,
			       uint32_t payload_bytes, enum ibv_wc_status status)
{
	store_relaxed(
		&link->tables->qps[index_of(record->source_qp_num)].lost_message,
		make_refusal(0, status, ring_stamp(link->rx.head + record_bytes(payload_bytes))));
}

static inline void refuse_message(struct link *link, const struct record *record,
				  uint32_t payload_bytes, const struct addressee *to, struct rq *rq,
				  enum verdict verdict)
{
	report_loss(link, record, payload_bytes, consequences[verdict].requester);
	spoil_receive(to, rq, record->slot, record->qp_num, verdict);
}

static inline void deliver_message(struct link *link, const struct record *record,
				   uint32_t payload_bytes)
{
	struct addressee to;
	struct rq *rq = find_receive(link, record, &to);
	uint32_t slot = record->slot, end = record->offset_bytes + payload_bytes;

	if (unlikely(!rq)) {
		report_loss(link, record, payload_bytes, IBV_WC_RETRY_EXC_ERR);
		return;
	}
	if (payload_bytes) {
		struct extents memory;
		enum verdict verdict = judge_receive(node.tables, &rq->view, slot, end, &memory);

		if (unlikely(verdict)) {
			refuse_message(link, record, payload_bytes, &to, rq, verdict);
			return;
		}
		extents_scatter(&memory, record->offset_bytes, record->payload, payload_bytes);
	}
	if (likely(record->flags & RECORD_LAST)) {
		bool invalidates = unlikely(record->flags & RECORD_INVALIDATES);

		if (invalidates &&
		    !(to.qp && mw_invalidate_for_peer(to.qp, record->invalidate_rkey))) {
			refuse_message(link, record, payload_bytes, &to, rq,
				       VERDICT_BAD_INVALIDATION);
			return;
		}

		struct cq *cq = addressee_cq(&to);
		struct cqe *cqe = begin_receive_completion(rq, slot, cq, record->qp_num,
							   record->kind, end, record->imm);

		if (invalidates)
			mark_invalidation(cqe, record->invalidate_rkey);
		offer_channel(link, cq);
		finish_receive_completion(to.qp, cq, cqe, record->source_qp_num,
					  record->flags & RECORD_SOLICITED);
	} else if (to.srq) {
		srq_hold(to.srq, slot, (struct srq_hold){ record->qp_num, link->number });
	}
}

static inline bool deliver_datagram(struct link *link, const struct record *record,
				    uint32_t payload_bytes)
{
	struct qp *qp = record_qp(record);
	uint32_t grh_bytes = record->flags & RECORD_HAS_GRH ? GRH_BYTES : 0;

	if (payload_bytes < grh_bytes)
		return false;
	if (!qp || qp->type != IBV_QPT_UD || !state_receives(qp->state))
		return true;
	offer_channel(link, qp->recv_cq);
	datagram_deliver(qp, &(struct datagram){ .source_qp_num = record->source_qp_num,
						 .qkey = record->qkey,
						 .imm = record->imm,
						 .with_imm = record->flags & RECORD_HAS_IMM,
						 .solicited = record->flags & RECORD_SOLICITED,
						 .arrival = { record->source_lid,
							      (uint8_t)record->service_level,
							      (uint8_t)record->path_bits },
						 .grh = grh_bytes ? record->payload : NULL,
						 .payload = record->payload + grh_bytes,
						 .payload_bytes = payload_bytes - grh_bytes });
	return true;
}
