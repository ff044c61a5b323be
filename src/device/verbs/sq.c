/* Send queues. */
#include "device/verbs/sq.h"

#include "device/core/profile.h"
#include "device/core/progress.h"
#include "device/roce/roce.h"
#include "device/shm/shm.h"
#include "device/verbs/completion.h"
#include "device/verbs/datagram.h"
#include "device/verbs/mw.h"
#include "device/verbs/retry.h"

#include <stdlib.h>

uint32_t timeout_scale = 1;

int sq_init(struct sq *sq, const struct ibv_qp_cap *cap, enum ibv_qp_type type, bool signal_all)
{
	size_t data_bytes =
		max_u64(cap->max_send_sge * sizeof(struct ibv_sge), cap->max_inline_data);

	*sq = (struct sq){
		.depth = cap->max_send_wr,
		.mask = power_of_two(cap->max_send_wr) - 1,
		.stride_bytes = (uint32_t)align_up(sizeof(struct send_wqe) + data_bytes, 8),
		.max_sge = cap->max_send_sge,
		.max_inline_bytes = cap->max_inline_data,
		.opcodes = opcodes_of_type(type) & ~card_missing_opcodes(),
		.forced_flags = signal_all ? IBV_SEND_SIGNALED : 0,
	};
	sq->wqes = malloc((size_t)(sq->mask + 1) * sq->stride_bytes);
	return sq->wqes ? 0 : ENOMEM;
}

void sq_free(struct sq *sq)
{
	free(sq->wqes);
}

enum ibv_wc_status sq_check_local(struct qp *qp, struct send_wqe *wqe, struct extents *local)
{
	const struct opcode_rule *rule = &opcode_rules[wqe->opcode];

	if (unlikely(wqe->length >
		     (qp->type == IBV_QPT_UD ? mtu_bytes(qp_device(qp)->mtu) : MAX_MESSAGE_BYTES)))
		return IBV_WC_LOC_LEN_ERR;
	if (unlikely(rule->answered && !qp->attr.max_rd_atomic))
		return IBV_WC_LOC_QP_OP_ERR;
	if (wqe->flags & IBV_SEND_INLINE) {
		local->count = wqe->length ? 1 : 0;
		local->at[0] =
			(struct extent){ .address = (uintptr_t)wqe->sge, .length = wqe->length };
		return IBV_WC_SUCCESS;
	}
	return access_check_list(node.tables, qp->pd, wqe->sge, wqe->num_sge, wqe->length,
				 rule->answered ? IBV_ACCESS_LOCAL_WRITE : 0, local)
		       ? IBV_WC_SUCCESS
		       : IBV_WC_LOC_PROT_ERR;
}

static bool next_is_due(const struct qp *qp)
{
	if (likely(qp->state == IBV_QPS_RTS))
		return qp->sq.next != qp->sq.head - qp->sq.held;
	return qp->state == IBV_QPS_SQD && qp->sq.next != qp->sq.drain_to;
}

static bool next_is_local(const struct sq *sq)
{
	return unlikely(opcode_rules[sq_wqe(sq, sq->next)->opcode].local);
}

bool sq_may_advance(struct qp *qp)
{
	return next_is_due(qp) && !next_is_local(&qp->sq);
}

void sq_complete(struct qp *qp)
{
	if (inspecting(INSPECT_TRACE))
		inspect_outcome(qp, IBV_WC_SUCCESS);

	const struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.done++);

	if (wqe->flags & IBV_SEND_SIGNALED)
		complete_send(qp, wqe->wr_id, wqe->opcode, wqe->length, IBV_WC_SUCCESS);
}

/* An error completes even when the request was not signalled. */
static void complete_with_error(struct qp *qp, enum ibv_wc_status status)
{
	const struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.done++);

	complete_send(qp, wqe->wr_id, wqe->opcode, 0, status);
}

void sq_flush(struct qp *qp)
{
	while (qp->sq.done != qp->sq.head)
		complete_with_error(qp, IBV_WC_WR_FLUSH_ERR);
	qp->sq.next = qp->sq.head;
	qp->sq.held = 0;
	list_remove(&qp->waiting_link);
}

void sq_fail(struct qp *qp, enum ibv_wc_status status)
{
	if (inspecting(INSPECT_ANY))
		inspect_outcome(qp, status);
	complete_with_error(qp, status);
	qp->sq.next = qp->sq.done;
	stats_add(qp->stats, STATS_QP_ERRORS, 1);
	if (qp_is_reliable(qp))
		qp_settle_and_fail(qp);
	else
		qp_fail_sending(qp);
}

static bool advance(struct qp *qp, bool posting)
{
	return qp->conn			? roce_advance(qp, posting)
	       : qp->type == IBV_QPT_UD ? datagrams_advance(qp)
					: shm_advance(qp);
}

/* A request that stays here waits for all before it, as if fenced. True if there was one. */
static bool execute_local(struct qp *qp)
{
	struct sq *sq = &qp->sq;

	if (likely(!next_is_due(qp) || sq->done != sq->next || !next_is_local(sq)))
		return false;

	enum ibv_wc_status status = mw_execute(qp, sq_wqe(sq, sq->next++));

	if (status)
		sq_fail(qp, status);
	else
		sq_complete(qp);
	return true;
}

static bool run(struct qp *qp, bool posting)
{
	uint32_t done = qp->sq.done;
	bool moved = false;

	do
		moved |= advance(qp, posting);
	while (execute_local(qp));
	moved |= done != qp->sq.done;
	if (unlikely(qp->state == IBV_QPS_SQD))
		qp_check_drained(qp);
	if (qp->sq.done == qp->sq.next && !sq_may_advance(qp)) {
		list_remove(&qp->waiting_link);
	} else if (list_empty(&qp->waiting_link)) {
		list_append(&node.waiting, &qp->waiting_link);
		progress_defer();
	}
	return moved;
}

void sq_run(struct qp *qp)
{
	run(qp, true);
}

bool sq_retry_waiting(uint32_t limit)
{
	struct list round;
	bool moved = false;

	cqs_settle_overruns();
	/* A run may take any QP off the list, so the end of the round is a node of its own. */
	list_append(&node.waiting, &round);
	while (node.waiting.next != &round && limit--) {
		struct list *link = node.waiting.next;

		list_remove(link);
		list_append(&node.waiting, link);
		moved |= run(container_of(link, struct qp, waiting_link), false);
	}
	list_remove(&round);
	cqs_settle_overruns();
	return moved;
}
