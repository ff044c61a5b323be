/*
 * The short way for the commonest request: a small SEND on a connected QP whose queue is empty and
 * whose responder has a receive that is sure to fit. It goes from the program's request straight
 * into the ring. Whatever is in any way unusual is left to the general way, which also finds
 * errors.
 */
#pragma once
#include "device/shm/guard.h"
#include "device/verbs/completion.h"
#include "device/verbs/post.h"

/* Fills in what every record for the route's responder has. */
static inline void route_address(const struct qp *qp, struct record *record, uint8_t kind,
				 uint8_t flags)
{
	record->kind = kind;
	record->flags = flags;
	record->qp_num = qp->attr.dest_qp_num;
	record->epoch = status_epoch(qp->route.status);
	record->srq = qp->route.srq;
	record->srq_epoch = qp->route.srq_epoch;
	record->source_qp_num = qp->number;
}

/* Uses up the next receive of the responder's own queue. */
static inline void route_spend_credit(struct route *route)
{
	route->credits--;
	store_relaxed(&route->rq.shared->taken, ++route->taken);
}

/* After a message's last record: whether the responder has begun to withdraw something meanwhile.
 */
static inline bool is_in_doubt(const struct qp *qp, uint32_t revocations)
{
	if (STORES_ARE_ORDERED)
		atomic_signal_fence(memory_order_seq_cst); /* and see fence_senders() */
	else
		full_fence();
	return unlikely(guard_revocations(qp->route.link) != (revocations & ~1U)) &&
	       qp_is_reliable(qp);
}

static inline void await_delivery(struct route *route, struct send_wqe *wqe)
{
	wqe->awaits = AWAITS_DELIVERY;
	wqe->mark = route->link->tx.tail;
	route->in_doubt = true;
}

static __attribute__((noinline, cold, unused)) void queue_in_doubt(struct qp *qp,
								   const struct ibv_send_wr *wr)
{
	struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.head);

	wqe_begin(qp, qp->sq.head, wr->wr_id, wr->opcode, wr->send_flags);
	wqe->length = wr->sg_list->length;
	await_delivery(&qp->route, wqe);
	qp->sq.next = ++qp->sq.head;
}

/* The one stretch of local memory that a request names, if it may be read. */
static inline bool express_source(const struct qp *qp, const struct ibv_send_wr *wr,
				  struct extent *source)
{
	source->address = wr->sg_list->addr;
	return wr->send_flags & IBV_SEND_INLINE
		       ? wr->sg_list->length <= qp->sq.max_inline_bytes
		       : access_check(node.tables, qp->pd, wr->sg_list, 0, source);
}

static inline void express_complete(struct qp *qp, const struct ibv_send_wr *wr, uint32_t opcode)
{
	struct sq *sq = &qp->sq;

	sq->next = sq->done = ++sq->head;
	if ((wr->send_flags | sq->forced_flags) & IBV_SEND_SIGNALED)
		complete_send(qp, wr->wr_id, opcode, wr->sg_list->length, IBV_WC_SUCCESS);
}

static inline void express_count(struct qp *qp, uint32_t bytes)
{
	stats_add(qp->stats, STATS_QP_SENDS, 1);
	stats_add(qp->stats, STATS_QP_SEND_BYTES, bytes);
}

static inline bool express_message(struct qp *qp, const struct ibv_send_wr *wr)
{
	struct route *route = &qp->route;
	uint32_t bytes = wr->sg_list->length;
	struct extent source;

	if ((!route->credits && !route_refresh_credits(route)) ||
	    bytes - 1 >= min_u32(route->sure_bytes, SMALL_MESSAGE_BYTES) ||
	    !express_source(qp, wr, &source))
		return false;

	struct ring_writer *ring = &route->link->tx;
	struct record *record = ring_reserve(ring, bytes);

	if (!record)
		return false;
	copy_bytes(record->payload, extent_bytes(&source), bytes);
	route_address(qp, record, (uint8_t)wr->opcode,
		      RECORD_FIRST | RECORD_LAST |
			      (wr->send_flags & IBV_SEND_SOLICITED ? RECORD_SOLICITED : 0));
	record->imm = wr->imm_data;
	record->slot = (uint16_t)route->taken;
	record->offset_bytes = 0;
	ring_publish(ring, record, bytes);
	route_spend_credit(route);
	route->ring_mark = ring->tail;
	express_count(qp, bytes);
	if (is_in_doubt(qp, route->revocations))
		queue_in_doubt(qp, wr);
	else
		express_complete(qp, wr, IBV_WR_SEND);
	return true;
}

/* express.c: the same for a short WRITE or READ of memory that is mapped here. */
bool express_rdma(struct qp *qp, const struct ibv_send_wr *wr, uint32_t revocations);

/* datagram.c: express_send() for UD. */
struct ibv_send_wr *express_datagrams(struct qp *qp, struct ibv_send_wr *wr);

/* Sends the start of the chain, and returns the rest. */
static inline struct ibv_send_wr *express_send(struct qp *qp, struct ibv_send_wr *wr)
{
	struct route *route = &qp->route;
	unsigned int flags = 0;
	bool sent = false;

	if (!route->express)
		return qp->type == IBV_QPT_UD ? express_datagrams(qp, wr) : wr;
	if (qp->sq.done != qp->sq.head)
		return wr;

	uint32_t revocations = guard_revocations(route->link);

	if (load_relaxed(&route->responder->status) != route->status ||
	    !tables_owner_lives(route->link->tables))
		return wr;
	for (; wr && !route->in_doubt && wr->num_sge == 1 && sq_has_room_at(&qp->sq, qp->sq.head);
	     wr = wr->next) {
		if (likely(wr->opcode == IBV_WR_SEND || wr->opcode == IBV_WR_SEND_WITH_IMM)) {
			if (revocations != route->revocations || !express_message(qp, wr))
				break;
			flags |= wr->send_flags;
			sent = true;
		} else if (!express_rdma(qp, wr, revocations)) {
			break;
		}
	}
	if (sent) {
		link_announce(route->link, route->sink, flags & IBV_SEND_SOLICITED);
		if (unlikely(route->link->is_self))
			link_drain_self();
		if (unlikely(route->in_doubt))
			sq_run(qp);
	}
	return wr;
}
