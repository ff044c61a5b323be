/* Send queues. */
#include "device/verbs/sq.h"

#include "device/core/profile.h"
#include "device/core/progress.h"
#include "device/verbs/mw.h"

#include <assert.h>

#define POLL_RETRIES 32U /* waiting QPs that one poll retries */
#define GATHERED_REQUESTS 64U
#define GATHERED_BYTES (64U * 1024)

struct sq sq_shape(const struct ibv_qp_cap *cap, enum ibv_qp_type type, bool signal_all)
{
	size_t data_bytes =
		max_u64(cap->max_send_sge * sizeof(struct ibv_sge), cap->max_inline_data);

	return (struct sq){
		.depth = cap->max_send_wr,
		.mask = power_of_two(cap->max_send_wr) - 1,
		.stride_bytes = (uint32_t)align_up(sizeof(struct send_wqe) + data_bytes, 8),
		.max_sge = cap->max_send_sge,
		.max_inline_bytes = cap->max_inline_data,
		.opcodes = opcodes_of_type(type) & ~card_missing_opcodes(),
		.forced_flags = signal_all ? IBV_SEND_SIGNALED : 0,
	};
}

enum cause sq_check_local(struct qp *qp, struct send_wqe *wqe, struct extents *local)
{
	const struct opcode_rule *rule = &opcode_rules[wqe->opcode];

	if (unlikely(qp->type == IBV_QPT_UD && wqe->length > mtu_bytes(qp_device(qp)->mtu)))
		return CAUSE_OVER_MTU;
	if (unlikely(wqe->length > MAX_MESSAGE_BYTES))
		return CAUSE_OVER_MAX_MESSAGE;
	if (unlikely(rule->has_response && !qp->attr.max_rd_atomic))
		return CAUSE_NO_RD_ATOMIC;
	if (wqe->flags & IBV_SEND_INLINE) {
		local->count = wqe->length ? 1 : 0;
		local->at[0] =
			(struct extent){ .address = (uintptr_t)wqe->sge, .length = wqe->length };
		return CAUSE_NONE;
	}
	return list_check(node.tables, qp->pd, wqe->sge, wqe->num_sge, wqe->length,
			  rule->has_response ? IBV_ACCESS_LOCAL_WRITE : 0, local)
		       ? CAUSE_NONE
		       : CAUSE_LOCAL_KEY;
}

enum cause sq_place_response(struct qp *qp, struct send_wqe *wqe, uint32_t offset_bytes,
			     const void *payload, uint32_t bytes)
{
	char *only = sq_local_bytes(qp, wqe, IBV_ACCESS_LOCAL_WRITE);
	struct extents local;

	if (unlikely((uint64_t)offset_bytes + bytes > wqe->length))
		return CAUSE_BAD_RESPONSE;
	if (likely(only)) {
		copy_bytes(only + offset_bytes, payload, bytes);
		return CAUSE_NONE;
	}

	enum cause cause = sq_check_local(qp, wqe, &local);

	if (!cause)
		extents_scatter(&local, offset_bytes, payload, bytes);
	return cause;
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
	return next_is_due(qp) && !next_is_local(&qp->sq) &&
	       (!qp->sq.is_fenced || qp->sq.done == qp->sq.next);
}

/* An error completes even when the request was not signalled. */
static void complete_with_error(struct qp *qp, enum ibv_wc_status status)
{
	const struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.done++);

	cq_add_error(qp->send_cq,
		     &(struct ibv_wc){ .wr_id = wqe->wr_id,
				       .status = status,
				       .opcode = opcode_rules[wqe->opcode].completion,
				       .qp_num = qp->number },
		     &qp->sq);
}

void sq_flush(struct qp *qp)
{
	while (qp->sq.done != qp->sq.head)
		complete_with_error(qp, IBV_WC_WR_FLUSH_ERR);
	qp->sq.next = qp->sq.head;
	qp->sq.held = 0;
	qp->sq.is_fenced = false;
	qp->stall = (struct stall){ 0 };
	list_remove(&qp->waiting_link);
}

void sq_fail_with_status(struct qp *qp, enum cause cause, enum ibv_wc_status status)
{
	assert(status && qp->sq.done != qp->sq.head);
	if (inspecting(INSPECT_ANY))
		inspect_outcome(qp, cause, status);
	complete_with_error(qp, status);
	qp->sq.next = qp->sq.done;
	stats_add(qp->stats, STATS_QP_ERRORS, 1);
	if (qp_is_reliable(qp))
		qp_fail(qp);
	else
		qp_fail_sending(qp);
}

void sq_fail(struct qp *qp, enum cause cause)
{
	if (qp_is_reliable(qp) || cause < FIRST_REMOTE_CAUSE) {
		sq_fail_with_status(qp, cause, consequences[cause].requester);
		return;
	}
	assert(qp->sq.done == qp->sq.next);
	stats_add(qp->stats, STATS_QP_DROPS, 1);
	IF_CHECKING(explain_lost_request(qp, cause));
	qp->sq.next++;
	sq_complete(qp);
}

/* A request that stays here waits for all before it, as if fenced. True if there was one. */
static bool execute_local(struct qp *qp)
{
	struct sq *sq = &qp->sq;

	if (likely(!next_is_due(qp) || sq->done != sq->next || !next_is_local(sq)) ||
	    !node_is_held_for(qp_shard(qp)))
		return false;

	enum cause cause = mw_execute(qp, sq_wqe(sq, sq->next++));

	if (cause)
		sq_fail(qp, cause);
	else
		sq_complete(qp);
	return true;
}

void sq_defer(struct qp *qp)
{
	if (list_empty(&qp->waiting_link)) {
		list_append(&qp_shard(qp)->waiting, &qp->waiting_link);
		progress_defer(qp_shard(qp));
	}
}

static bool run(struct qp *qp, bool posting)
{
	struct sq *sq = &qp->sq;
	uint32_t done = sq->done;
	bool moved = false;

	do
		moved |= qp->link->transmit(qp, posting);
	while (execute_local(qp));
	assert(sq->next - sq->done <= sq->head - sq->done);
	if (unlikely(qp->state == IBV_QPS_SQD))
		qp_check_drained(qp);
	if (next_is_due(qp) ||
	    (sq->done != sq->next && (qp->link->is_wire || qp->state == IBV_QPS_SQD)))
		sq_defer(qp);
	else
		list_remove(&qp->waiting_link);
	return moved || done != sq->done;
}

/*
 * A program that posts one small request after another would pay a system call for each. From the
 * third on they wait for a full batch, or for its next poll, or for an acknowledgement.
 */
static bool gathers(struct sq *sq)
{
	uint32_t queued = sq->head - sq->next;

	return ++sq->posts_since_poll > 2 && sq->done != sq->next && queued < GATHERED_REQUESTS &&
	       (uint64_t)queued * sq_wqe(sq, sq->head - 1)->length < GATHERED_BYTES;
}

void sq_run(struct qp *qp)
{
	if (!qp->link->is_wire || !gathers(&qp->sq))
		run(qp, true);
}

static bool run_waiting(struct shard *shard, uint32_t limit)
{
	struct list round;
	bool moved = false;

	cqs_fail_overrun(shard);
	/* A run may take any QP off the list, so the end of the round is a node of its own. */
	list_append(&shard->waiting, &round);
	while (shard->waiting.next != &round && limit--) {
		struct list *link = shard->waiting.next;
		struct qp *qp = container_of(link, struct qp, waiting_link);

		list_remove(link);
		list_append(&shard->waiting, link);
		qp->sq.posts_since_poll = 0;
		moved |= run(qp, false);
		shard = load_relaxed(&shard->leader); /* the run may have merged it */
	}
	list_remove(&round);
	cqs_fail_overrun(shard);
	return moved;
}

bool shard_retry(struct shard *shard, bool by_program)
{
	bool moved = false, unfinished = false;

	shard->deferred = false;
	for (size_t i = 0; i < LINK_COUNT; i++)
		unfinished |= links[i]->progress && links[i]->progress(shard, by_program, &moved);
	moved |= run_waiting(shard, by_program ? POLL_RETRIES : UINT32_MAX);
	store_relaxed(&shard->work_pending,
		      unfinished || shard->deferred || !list_empty(&shard->waiting));
	return moved;
}

void sq_unlock(struct shard *shard)
{
	bool needs_node = shard->needs_node;

	shard->needs_node = false;
	shard_unlock(shard);
	if (likely(!needs_node))
		return;
	node_lock();
	run_waiting(load_relaxed(&shard->leader), UINT32_MAX);
	node_unlock();
}
