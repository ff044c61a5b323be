/* Why a post is refused. */
#include "device/verbs/refuse_post.h"

#include "device/core/refusal.h"
#include "device/verbs/qp.h"

static int refuse_full_send_queue(const struct qp *qp)
{
	uint32_t oldest = load_relaxed(&qp->sq.freed), unsignalled = 0;

	while (inspecting(INSPECT_CHECK) && unsignalled < qp->sq.depth &&
	       !(sq_wqe(&qp->sq, oldest + unsignalled)->flags & IBV_SEND_SIGNALED))
		unsignalled++;
	if (unsignalled && unsignalled == qp->sq.depth && qp->state != IBV_QPS_ERR)
		return refusal_of_kind(FINDING_UNSIGNALLED, ENOMEM,
				       "all %u requests in the send queue of QP %#x are "
				       "unsignalled, and only polling a completion frees a slot. "
				       "Set IBV_SEND_SIGNALED at least once in every %u",
				       qp->sq.depth, qp->number, qp->sq.depth);
	return shortage(ENOMEM,
			"the send queue of QP %#x is full: it was made for %u requests, and a slot "
			"is free only once its completion, or a later one, has been polled",
			qp->number, qp->sq.depth);
}

int refuse_request(const struct qp *qp, uint32_t opcode)
{
	if (opcode >= OPCODE_COUNT || !(qp->sq.opcodes & 1U << opcode))
		return refusal(EINVAL, "%s QP %#x cannot carry %s", type_name(qp->type), qp->number,
			       opcode_name(opcode));
	stats_add(qp->stats, STATS_QP_STALLS, 1);
	return refuse_full_send_queue(qp);
}

int refuse_atomic_length(const struct send_wqe *wqe)
{
	return refusal(EINVAL, "an atomic's local buffer has %u bytes, and must have 8",
		       wqe->length);
}

int refuse_long_list(size_t count, const char *field, uint32_t most)
{
	return refusal(EINVAL, "num_sge is %d, and the queue was made with %s = %u", (int)count,
		       field, most);
}

int refuse_inline(const struct qp *qp, const struct send_wqe *wqe, size_t more_bytes)
{
	if (opcode_rules[wqe->opcode].has_response)
		return refusal(EINVAL, "%s brings data back, and so cannot be inline",
			       opcode_name(wqe->opcode));
	if (wqe->num_sge)
		return refusal(EINVAL,
			       "the request has a scatter list already, and so cannot be inline");
	return refusal(
		EINVAL,
		"the request has %zu bytes inline, and QP %#x was made with max_inline_data = %u",
		wqe->length + more_bytes, qp->number, qp->sq.max_inline_bytes);
}

int refuse_early_send(const struct qp *qp)
{
	return refusal(EINVAL, "QP %#x is in %s, and sends only from RTS on", qp->number,
		       state_name(qp->state));
}

int refuse_receive(const struct qp *qp)
{
	if (qp->srq)
		return refusal(EINVAL,
			       "QP %#x takes its receives from an SRQ; use ibv_post_srq_recv",
			       qp->number);
	if (!qp->recv_cq)
		return refusal(EINVAL, "%s QP %#x has no receive queue", type_name(qp->type),
			       qp->number);
	return refusal(EINVAL, "QP %#x is in RESET, and takes receives only from INIT on",
		       qp->number);
}
