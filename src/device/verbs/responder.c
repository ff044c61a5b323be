/* The responder's rare cases: scatter lists, messages in parts, and refusals. */
#include "device/verbs/responder.h"

#include <assert.h>

struct srq *responder_find_xrc_srq(const struct qp *qp, uint32_t srq_num)
{
	struct srq *srq = node_of(srq_num) == node.number ? table_get(&node.srqs, srq_num) : NULL;

	if (srq && srq->xrcd &&
	    !memcmp(&srq->xrcd->domain, &qp->xrcd->domain, sizeof(struct xrc_domain)))
		return srq;
	return NULL;
}

bool responder_find_held(struct target to, bool searches, uint32_t *slot)
{
	const struct rq_view *view = &to.srq->rq.view;
	uint32_t *hint = to.qp ? &to.qp->held_slot : &to.srq->held_slot;

	*slot = *hint - 1;
	if (*hint && *slot <= view->mask && rq_holder(view, *slot) == target_holder(&to))
		return true;
	*hint = searches && rq_find_held(view, target_holder(&to), slot) ? *slot + 1 : 0;
	return *hint;
}

enum cause responder_scatter(const struct rq *rq, uint32_t slot, uint32_t offset_bytes,
			     const char *payload, uint32_t bytes)
{
	uint32_t end = (uint32_t)min_u64((uint64_t)offset_bytes + bytes, UINT32_MAX);
	struct extents memory;
	enum cause cause = check_receive(node.tables, &rq->view, slot, end, &memory);

	if (likely(!cause))
		extents_scatter(&memory, offset_bytes, payload, bytes);
	return cause;
}

void responder_fail_receive(struct target to, uint32_t slot, enum ibv_wc_status status)
{
	struct cq *cq = target_cq(&to);

	assert(rq_count(target_rq(&to)));
	cq->receives -= !to.srq;
	cq_add_error(cq,
		     &(struct ibv_wc){ .wr_id = rq_retire(target_rq(&to), slot),
				       .status = status,
				       .opcode = IBV_WC_RECV,
				       .qp_num = to.qp_num },
		     NULL);
}

bool responder_is_too_long(const struct srq *srq, uint32_t bytes)
{
	uint32_t position, slot;

	return rq_peek(&srq->rq.view, &position, &slot) &&
	       check_receive_length(&srq->rq.view, slot, bytes);
}

/* Of the receive that a refused request takes; 0 if it takes none. */
static enum ibv_wc_status receive_status(const struct target *to, uint32_t opcode, enum cause cause)
{
	if (to->qp && to->qp->type == IBV_QPT_UD && cause == CAUSE_RECEIVE_TOO_SHORT)
		return 0;
	if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM && to->qp && to->qp->type == IBV_QPT_RC &&
	    consequences[cause].requester == IBV_WC_REM_ACCESS_ERR)
		return IBV_WC_LOC_ACCESS_ERR;
	return consequences[cause].receive;
}

void responder_refuse(struct target to, uint32_t opcode, enum cause cause, const uint32_t *slot)
{
	enum ibv_wc_status status = receive_status(&to, opcode, cause);
	uint32_t next = 0;

	assert(cause >= FIRST_REMOTE_CAUSE && cause < CAUSE_COUNT);
	if (!status && to.qp && !qp_is_reliable(to.qp)) {
		stats_add(to.qp->stats, STATS_QP_DROPS, 1);
		IF_CHECKING(explain_dropped_message(to.qp, cause, to.source_qp_num));
		return;
	}
	/* For XRC the receive may be another process's. */
	if (status && !slot && (to.srq || !target_is_xrc(&to)) &&
	    responder_take_receive(&to, 0, &next))
		slot = &next;
	if (status && slot) {
		IF_CHECKING(
			explain_failed_receive(target_rq(&to), *slot, to.qp_num, cause, status));
		responder_fail_receive(to, *slot, status);
	}
	if (!to.qp)
		return;
	stats_add(to.qp->stats, STATS_QP_ERRORS, 1);
	if (!consequences[cause].receive && !slot) {
		IF_CHECKING(explain_refused_request(to.qp, cause));
		qp_raise(to.qp, consequences[cause].event);
	}
	qp_fail(to.qp);
}
