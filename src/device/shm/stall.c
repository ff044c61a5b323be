/* What a request does when it cannot go on: wait, give up as a card would, or report a refusal. */
#include "device/shm/step.h"
#include "device/verbs/migration.h"

/* Looking at the count of receives takes its cache line from the process that is posting them. */
#define RECEIVE_RETRY_NS (2 * NS_PER_US)
#define RESPONDER_RETRY_NS (200 * NS_PER_US)

int wait_for_ring(struct qp *qp, struct outbox *outbox)
{
	/* Requests that can be withdrawn need no call: a patrol takes them back. */
	if (!outbox_can_withdraw(outbox))
		outbox_await(outbox, qp_sleeps(qp), ACK_TIMEOUT_NS);
	else if (qp_sleeps(qp))
		store_relaxed(&load_relaxed(&outbox->memory)->waiting, 1);
	return STEP_WAIT;
}

int wait_for_receive(struct qp *qp)
{
	struct route *route = route_of(qp);
	uint64_t now_ns = clock_now_ns();

	if (!qp_is_reliable(qp) || (now_ns >= qp->stall.rnr_until_ns &&
				    !retry_after_rnr(qp, route->responder->min_rnr_timer, now_ns)))
		return CAUSE_NO_RECEIVE;
	if (!qp_sleeps(qp)) {
		route->transfer.until_ns = now_ns + RECEIVE_RETRY_NS;
		return STEP_WAIT;
	}
	if (load_relaxed(&route->rq.shared->waiter) == node.number)
		return STEP_WAIT;
	/* Look once more after asking to be woken. A call that is still missed costs one tick. */
	atomic_store(&route->rq.shared->waiter, node.number);
	return STEP_MORE;
}

int wait_for_responder(struct qp *qp, enum cause cause)
{
	uint64_t now_ns = clock_now_ns();

	if (!qp_is_reliable(qp))
		return (int)cause;
	if (qp->stall.cause <= CAUSE_NO_RECEIVE) {
		qp->stall.since_ns = now_ns;
		stats_add(qp->stats, STATS_QP_RETRIES, 1);
	}
	qp->stall.cause = cause;
	if (!retry_has_timed_out(qp, now_ns - qp->stall.since_ns, 0)) {
		route_drop_job(qp);
		route_of(qp)->transfer.until_ns = now_ns + RESPONDER_RETRY_NS;
		return STEP_WAIT;
	}
	if (qp->attr.path_mig_state != IBV_MIG_ARMED)
		return (int)cause;
	migration_enter(qp, IBV_MIG_MIGRATED);
	return STEP_MORE;
}

int report_refusal(struct step *step, enum cause cause)
{
	struct qp *qp = step->qp;
	struct route *route = step->route;

	if (!qp_is_reliable(qp) && !consequences[cause].receive)
		return (int)cause;

	/* For XRC the receive and the QP may be in different processes, and both must hear. */
	struct outbox *hearers[] = { route->outbox, route->qp_outbox };
	size_t count = route->outbox->peer == route->qp_outbox->peer ? 1 : 2;

	if (!route_is_clear(qp))
		return wait_for_ring(qp, route->outbox);
	for (size_t i = 0; i < count; i++)
		if (!ring_reserve(&hearers[i]->ring, sizeof(struct notice)))
			return wait_for_ring(qp, hearers[i]);
	if (qp_is_reliable(qp))
		IF_CHECKING(explain_failed_request(qp, cause, consequences[cause].requester));
	for (size_t i = 0; i < count; i++) {
		notice_send(route, hearers[i], step->wqe, cause);
		peer_call(hearers[i]->peer, true, NO_INDEX);
	}
	route->transfer.claimed = false;
	route->ring_mark = route->outbox->ring.tail;
	return (int)cause;
}
