/*
 * The responder, for every link and transport: it takes a receive, places bytes, invalidates and
 * completes. A link hands it each request in order, and acknowledges or refuses by the cause that
 * comes back. It is inline because it is the path of every small message.
 */
#pragma once
#include "device/verbs/checks.h"
#include "device/verbs/mw.h"
#include "device/verbs/srq.h"

#define RESPONDER_INLINE static inline __attribute__((always_inline))

/* Where a request's receive and memory are looked up. */
struct target {
	struct qp *qp; /* NULL for XRC when the QP is another process's */
	struct srq *srq; /* or NULL */
	uint32_t qp_num, source_qp_num;
	uint32_t sender_node; /* 0 on the wire */
};

/* A SEND or WRITE, or as much of one as a packet or a record holds. */
struct request {
	uint32_t opcode;
	bool last, solicited;
	union {
		__be32 imm;
		uint32_t invalidate_rkey;
	};
	uint32_t offset_bytes, bytes; /* of the payload within the message */
	const char *payload;
	struct ibv_sge range; /* of a WRITE: from this payload on, and at least as long */
};

static inline struct rq *target_rq(const struct target *to)
{
	return to->srq ? &to->srq->rq : &to->qp->rq;
}

static inline bool target_is_xrc(const struct target *to)
{
	return !to->qp || !to->qp->recv_cq;
}

static inline struct cq *target_cq(const struct target *to)
{
	return to->srq && target_is_xrc(to) ? to->srq->cq : to->qp->recv_cq;
}

static inline uint32_t target_pd(const struct target *to)
{
	return to->srq && target_is_xrc(to) ? to->srq->rq.view.pd : to->qp->pd;
}

static inline uint64_t target_holder(const struct target *to)
{
	return make_holder(to->qp_num, to->sender_node);
}

RESPONDER_INLINE enum cause responder_check_access(const struct target *to, uint32_t opcode,
						   struct ibv_sge range, struct extent *memory)
{
	return check_access(node.tables, to->qp ? to->qp->shared : NULL, target_pd(to),
			    &opcode_rules[opcode], range, memory);
}

struct srq *responder_find_xrc_srq(const struct qp *qp, uint32_t srq_num);

/* For a request from another host, where XRC reaches only the SRQs of the QP's own process. */
static inline enum cause responder_find_target(struct qp *qp, uint32_t srq_num, struct target *to)
{
	*to = (struct target){ qp, qp->srq, qp->number, qp->attr.dest_qp_num, 0 };
	if (qp->type == IBV_QPT_XRC_RECV && !(to->srq = responder_find_xrc_srq(qp, srq_num)))
		return blame(CAUSE_UNKNOWN_SRQ, (struct ibv_sge){ .lkey = srq_num }, 0, 0);
	return CAUSE_NONE;
}

/* The receive that the rest of a message goes to, or that UC keeps after losing part of one. */
bool responder_find_held(struct target to, bool searches, uint32_t *slot);

/* False if there is none. Unless it is completed, the receive stays the next for this QP. */
RESPONDER_INLINE bool responder_take_receive(const struct target *to, uint32_t offset_bytes,
					     uint32_t *slot)
{
	if (!to->srq) {
		*slot = to->qp->rq.retired;
		return likely(rq_count(&to->qp->rq));
	}

	const struct rq_view *view = &to->srq->rq.view;
	uint32_t position = 0, held, *hint = to->qp ? &to->qp->held_slot : &to->srq->held_slot;

	if (unlikely(offset_bytes || *hint)) {
		bool found = responder_find_held(*to, offset_bytes, &held);

		*slot = held;
		if (found || offset_bytes)
			return found;
	}
	do
		if (unlikely(!rq_peek(view, &position, slot)))
			return false;
	while (unlikely(!rq_claim(view, position, *slot, target_holder(to))));
	store_relaxed(&view->shared->taken, position + 1);
	*hint = *slot + 1;
	srq_check_limit(to->srq);
	return true;
}

enum cause responder_scatter(const struct rq *rq, uint32_t slot, uint32_t offset_bytes,
			     const char *payload, uint32_t bytes);

RESPONDER_INLINE enum cause responder_place(const struct rq *rq, uint32_t slot,
					    uint32_t offset_bytes, const char *payload,
					    uint32_t bytes)
{
	const struct recv_wqe *wqe = rq_wqe(&rq->view, slot);
	char *memory;

	if (unlikely(wqe->num_sge != 1 || (uint64_t)offset_bytes + bytes > wqe->capacity_bytes ||
		     !(memory = region_bytes(node.tables, rq->view.pd, *wqe->sge,
					     IBV_ACCESS_LOCAL_WRITE))))
		return responder_scatter(rq, slot, offset_bytes, payload, bytes);
	copy_bytes(memory + offset_bytes, payload, bytes);
	return CAUSE_NONE;
}

/* The message is whole in that receive. `flags` are those that the opcode does not imply. */
RESPONDER_INLINE void responder_complete(const struct target *to, const struct request *request,
					 uint32_t slot, unsigned int flags)
{
	struct qp *qp = to->qp;
	struct cq *cq = target_cq(to);
	const struct opcode_rule *rule = &opcode_rules[request->opcode];
	struct ibv_wc *wc = cq_begin(cq);
	uint32_t bytes = request->offset_bytes + request->bytes;

	wc->wr_id = rq_retire(target_rq(to), slot);
	wc->status = IBV_WC_SUCCESS;
	wc->opcode = rule->remote_access ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV;
	wc->vendor_err = 0;
	wc->byte_len = bytes;
	wc->imm_data = rule->receive_flags ? request->imm : 0;
	wc->qp_num = to->qp_num;
	wc->src_qp = to->source_qp_num;
	wc->wc_flags = flags | rule->receive_flags;
	memcpy(&wc->pkey_index, qp ? &qp->arrival : &(struct arrival){ 0 }, sizeof(struct arrival));
	cq->receives -= !to->srq;
	if (qp) {
		if (to->srq && qp->held_slot == slot + 1)
			qp->held_slot = 0;
		stats_add(qp->stats, STATS_QP_RECEIVES, 1);
		stats_add(qp->stats, STATS_QP_RECEIVE_BYTES, bytes);
	}
	cq_commit(cq, wc, NULL, request->solicited);
}

/* After a receive of a QP's own queue has been used here: tells a requester which is the next. */
static inline void responder_show_taken(const struct target *to)
{
	if (!to->srq)
		store_relaxed(&to->qp->rq.view.shared->taken, to->qp->rq.retired);
}

/* For a SEND or a WRITE. After CAUSE_NO_RECEIVE nothing has happened. */
RESPONDER_INLINE enum cause responder_execute(const struct target *to,
					      const struct request *request)
{
	const struct opcode_rule *rule = &opcode_rules[request->opcode];
	bool completes = request->last && rule->uses_receive;
	uint32_t slot = 0;
	enum cause cause;

	if (rule->remote_access) {
		struct extent memory;

		cause = responder_check_access(to, request->opcode, request->range, &memory);
		if (unlikely(cause))
			return cause;
		if (completes && !responder_take_receive(to, 0, &slot))
			return CAUSE_NO_RECEIVE;
		if (extent_is_split(&memory))
			split_copy(memory, (char *)request->payload, request->bytes, true);
		else
			write_in_order(extent_bytes(&memory), request->payload, request->bytes);
	} else {
		if (!responder_take_receive(to, request->offset_bytes, &slot))
			return CAUSE_NO_RECEIVE;
		cause = responder_place(target_rq(to), slot, request->offset_bytes,
					request->payload, request->bytes);
		if (unlikely(request->opcode == IBV_WR_SEND_WITH_INV) && completes && !cause)
			cause = mw_invalidate_for_peer(to->qp, request->invalidate_rkey);
		if (unlikely(cause))
			return cause;
	}
	if (completes) {
		responder_complete(to, request, slot, 0);
		responder_show_taken(to);
	}
	return CAUSE_NONE;
}

/* Ends a receive with an error. */
void responder_fail_receive(struct target to, uint32_t slot, enum ibv_wc_status status);

/*
 * What a cause does to the responder: UC and UD drop the message unless its receive is at fault,
 * and otherwise the QP fails. A datagram is also dropped if it is too long, since anyone may send
 * one. `slot` is the receive's, or NULL for the one that is next.
 */
void responder_refuse(struct target to, uint32_t opcode, enum cause cause, const uint32_t *slot);

/* Returns the word's old value. */
static inline uint64_t execute_atomic(uint32_t opcode, void *address, uint64_t compare_add,
				      uint64_t swap)
{
	_Atomic uint64_t *word = address;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		return atomic_fetch_add(word, compare_add);
	atomic_compare_exchange_strong(word, &compare_add, swap);
	return compare_add;
}

static inline uint64_t responder_atomic(uint32_t opcode, const struct extent *word,
					uint64_t compare_add, uint64_t swap)
{
	return extent_is_split(word)
		       ? split_atomic(*word, opcode, compare_add, swap)
		       : execute_atomic(opcode, extent_bytes(word), compare_add, swap);
}

struct datagram {
	uint32_t qkey;
	struct arrival arrival;
	const void *grh; /* or NULL */
};

/* For the SRQ's next receive, which is not taken. */
bool responder_is_too_long(const struct srq *srq, uint32_t bytes);

/* Puts a SEND in the next receive of a UD QP that is ready, or drops it. */
RESPONDER_INLINE void responder_take_datagram(const struct target *to, struct request request,
					      const struct datagram *datagram)
{
	enum cause cause = CAUSE_NO_RECEIVE;
	uint32_t slot = 0;

	/* The first 40 bytes of the receive are for a GRH, whether or not there is one. */
	request.offset_bytes = GRH_BYTES;
	if (unlikely(datagram->qkey != to->qp->attr.qkey))
		cause = blame(CAUSE_QKEY, (struct ibv_sge){ .lkey = datagram->qkey }, 0, 0);
	else if (to->srq && responder_is_too_long(to->srq, GRH_BYTES + request.bytes))
		cause = CAUSE_RECEIVE_TOO_SHORT;
	else if (likely(responder_take_receive(to, 0, &slot)))
		cause = responder_place(target_rq(to), slot, GRH_BYTES, request.payload,
					request.bytes);
	if (unlikely(cause)) {
		responder_refuse(*to, IBV_WR_SEND, cause, NULL);
		return;
	}
	if (datagram->grh)
		responder_scatter(target_rq(to), slot, 0, datagram->grh, GRH_BYTES);
	to->qp->arrival = datagram->arrival;
	responder_complete(to, &request, slot, datagram->grh ? IBV_WC_GRH : 0);
	responder_show_taken(to);
}
