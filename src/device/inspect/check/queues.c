/* Queues that are set up so that they will fail, if not yet. */
#include "device/inspect/check/check.h"
#include "device/verbs/srq.h"

#include <inttypes.h>
#include <stdlib.h>

/* A program that leaves requests unsignalled may have sized its CQ for the others. */
void check_cq_size(struct qp *qp, bool signals)
{
	struct cq *cqs[] = { qp->send_cq, qp->recv_cq };

	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++) {
		uint32_t sends = cqs[i] == qp->send_cq ? qp->sq.depth : 0;
		uint32_t receives = cqs[i] == qp->recv_cq ? qp->rq.depth : 0;

		if (!cqs[i] || cqs[i]->ignores_overrun || cqs[i]->inspected.too_small ||
		    max_u32(signals ? sends : 0, receives) <= (uint32_t)cqs[i]->ibv.cqe)
			continue;
		cqs[i]->inspected.too_small = true;
		reportf(FINDING_CQ_TOO_SMALL, ledger_stack(cqs[i]),
			"The CQ that was made here has room for %d completions, and QP %#x can "
			"have %u sends and %u receives outstanding on it. A CQ that overruns is "
			"lost with its QPs.",
			cqs[i]->ibv.cqe, qp->number, sends, receives);
	}
}

static void check_cq_room(struct cq *cq, uint32_t more_receives)
{
	uint32_t receives = cq->receives + more_receives;

	if (likely(receives <= (uint32_t)cq->ibv.cqe) || cq->ignores_overrun ||
	    cq->inspected.too_small)
		return;
	cq->inspected.too_small = true;
	reportf(FINDING_CQ_TOO_SMALL, ledger_stack(cq),
		"The CQ that was made here has room for %d completions, and its QPs have %u "
		"receives posted. If messages come faster than it is polled, it overruns and is "
		"lost with them.",
		cq->ibv.cqe, receives);
}

void explain_overrun(struct cq *cq)
{
	reportf(FINDING_CQ_TOO_SMALL, ledger_stack(cq),
		"The CQ that was made here has overrun: it held all of its %d completions when "
		"another came. Its QPs now fail. Make it larger, or poll it sooner.",
		cq->ibv.cqe);
}

static void check_grh_room(const struct qp *qp, const struct ibv_recv_wr *wr,
			   const struct stack *stack)
{
	uint64_t bytes = 0;

	for (int i = 0; i < wr->num_sge && (uint32_t)i < qp->rq.view.max_sge; i++)
		bytes += wr->sg_list[i].length;
	if (bytes < GRH_BYTES)
		reportf(FINDING_NO_GRH_ROOM, stack,
			"The receive with wr_id %#" PRIx64 " on UD QP %#x has %" PRIu64
			" bytes. Every datagram takes 40 for a GRH, before its payload.",
			wr->wr_id, qp->number, bytes);
}

void check_new_receives(struct qp *qp, struct rq *rq, const struct ibv_recv_wr *wr)
{
	uint32_t count = 0, room = rq->depth - rq_count(rq);

	if (!rq->view.shared ||
	    (!rq->stacks && !(rq->stacks = calloc(rq->view.mask + 1, sizeof(void *)))))
		return;

	const struct stack *stack = stack_of_post(visit.site, checks_all);

	for (; wr && count < room; wr = wr->next, count++) {
		uint32_t slot =
			rq->free_slots ? rq->free_slots[room - 1 - count] : rq->posted + count;

		rq->stacks[slot & rq->view.mask] = stack;
		if (qp && qp->type == IBV_QPT_UD)
			check_grh_room(qp, wr, stack);
	}
	if (qp && unlikely(!rq->posted))
		check_cq_size(qp, qp->sq.forced_flags);
	if (qp)
		check_cq_room(qp->recv_cq, count);
}

/* Shared memory has no packets, so the message arrives all the same. */
void check_mtu(const struct qp *qp, uint32_t position)
{
	const struct shared_qp *peer = known_responder(qp);
	const struct send_wqe *wqe = sq_wqe(&qp->sq, position);

	if (!peer || likely(peer->path_mtu == qp->attr.path_mtu) || !peer->path_mtu ||
	    wqe->length <= mtu_bytes(min_u32(peer->path_mtu, qp->attr.path_mtu)))
		return;

	struct reason reason = { 0 };

	say_request(&reason, qp, wqe);
	say(&reason,
	    " has %u bytes, and a card would fail it: path_mtu is %u bytes here and %u at the "
	    "peer, QP %#x. Both must have the same.",
	    wqe->length, mtu_bytes(qp->attr.path_mtu), mtu_bytes(peer->path_mtu),
	    qp->attr.dest_qp_num);
	report(FINDING_MTU_MISMATCH, request_stack(qp, position), &reason);
}

/* A card has up to max_rd_atomic under way, of those that the program has not seen complete. */
void check_reads(const struct qp *qp, uint32_t position)
{
	const struct shared_qp *peer = known_responder(qp) ?: find_shared_qp(qp->attr.dest_qp_num);
	uint32_t allowed = peer ? peer->max_dest_rd_atomic : 0, count = 0;

	if (!allowed || allowed >= qp->attr.max_rd_atomic)
		return;
	for (uint32_t at = position + 1; at-- != load_relaxed(&qp->sq.freed) && count <= allowed;) {
		count += opcode_rules[sq_wqe(&qp->sq, at)->opcode].has_response;
		if (sq_wqe(&qp->sq, at)->flags & IBV_SEND_FENCE)
			break;
	}
	if (count > allowed)
		reportf(FINDING_TOO_MANY_READS, request_stack(qp, position),
			"QP %#x has more READs and atomics in flight than the %u that its peer's "
			"max_dest_rd_atomic allows, which a card may refuse. Lower max_rd_atomic "
			"from "
			"%u to that.",
			qp->number, allowed, qp->attr.max_rd_atomic);
}

void explain_foreign_invalidation(struct qp *qp)
{
	reportf(FINDING_FOREIGN_INVALIDATION, request_stack(qp, qp->sq.done),
		"A LOCAL_INV on QP %#x frees a window that another QP has bound, which a card may "
		"refuse. Post it on the QP that bound the window.",
		qp->number);
}
