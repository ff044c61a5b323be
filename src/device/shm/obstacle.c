/* What a request does when it cannot go on: wait, give up as a card would, or report a fault. */
#include "device/shm/express.h"
#include "device/shm/step.h"
#include "device/verbs/migration.h"
#include "device/verbs/retry.h"

/* A polling peer answers well within this; after it, its thread is called. */
#define RING_PATIENCE_NS (20 * NS_PER_US)
/* Looking at the count of receives takes its cache line from the process that is posting them. */
#define RECEIVE_RETRY_NS (2 * NS_PER_US)
#define SILENCE_RETRY_NS (200 * NS_PER_US)

int wait_for_ring(struct qp *qp, struct link *link)
{
	link_await(link, qp_sleeps(qp), RING_PATIENCE_NS);
	return STEP_WAIT;
}

/* True when the obstacle has lasted longer than the QP's retries would have. */
static bool outlasts(struct qp *qp, enum obstacle obstacle, uint64_t patience_ns, uint64_t gap_ns)
{
	struct transfer *transfer = &qp->route.transfer;
	uint64_t now_ns = clock_now_ns();

	if (transfer->obstacle != obstacle) {
		transfer->obstacle = obstacle;
		transfer->obstacle_since_ns = now_ns;
		stats_add(qp->stats, obstacle == OBSTACLE_SILENCE ? STATS_QP_RETRIES : STATS_QP_RNR,
			  1);
	}
	transfer->retry_ns = gap_ns ? now_ns + gap_ns : 0;
	return now_ns - transfer->obstacle_since_ns >= patience_ns;
}

int wait_for_receive(struct qp *qp)
{
	struct route *route = &qp->route;
	bool sleeps = qp_sleeps(qp);

	if (!qp_is_reliable(qp))
		return STEP_LOST;
	if (outlasts(qp, OBSTACLE_NO_RECEIVE,
		     rnr_patience_ns(&qp->attr, route->responder->min_rnr_timer),
		     sleeps ? 0 : RECEIVE_RETRY_NS))
		return IBV_WC_RNR_RETRY_EXC_ERR;
	if (!sleeps || load_relaxed(&route->rq.shared->waiter) == node.number)
		return STEP_WAIT;
	/* Look once more after asking to be woken. A call that is still missed costs one tick. */
	atomic_store(&route->rq.shared->waiter, node.number);
	return STEP_MORE;
}

int wait_for_responder(struct qp *qp, bool pending)
{
	/* A process that is slow or stopped would still have had a card answer for it. */
	if (pending) {
		qp->route.transfer.obstacle = OBSTACLE_NONE;
		return qp->sq.done != qp->sq.next && qp->route.link
			       ? wait_for_ring(qp, qp->route.link)
			       : STEP_WAIT;
	}
	if (!qp_is_reliable(qp))
		return STEP_LOST;
	if (!outlasts(qp, OBSTACLE_SILENCE, silence_patience_ns(&qp->attr, 0), SILENCE_RETRY_NS))
		return STEP_WAIT;
	if (qp->attr.path_mig_state != IBV_MIG_ARMED)
		return IBV_WC_RETRY_EXC_ERR;
	migration_enter(qp, IBV_MIG_MIGRATED);
	return STEP_MORE;
}

int report_fault(struct step *step, enum verdict verdict)
{
	struct qp *qp = step->qp;
	struct route *route = &qp->route;
	bool spoils_receive = consequences[verdict].receive != IBV_WC_SUCCESS;

	if (!qp_is_reliable(qp) && !spoils_receive)
		return STEP_LOST;

	/* For XRC the receive and the QP may be in different processes, and both must hear. */
	struct link *hearers[] = { route->link, route->qp_link };
	size_t count = route->link == route->qp_link ? 1 : 2;

	if (qp->sq.done != qp->sq.next)
		return wait_for_ring(qp, route->link);
	for (size_t i = 0; i < count; i++)
		if (!ring_reserve(&hearers[i]->tx, 0))
			return wait_for_ring(qp, hearers[i]);
	/* Once the responder has heard, it may destroy what the explanation is read from. */
	if (qp_is_reliable(qp))
		IF_CHECKING(explain_failed_request(qp, consequences[verdict].requester));
	for (size_t i = 0; i < count; i++) {
		struct record *record = ring_reserve(&hearers[i]->tx, 0);

		route_address(qp, record, RECORD_FAULT, 0);
		if (i)
			record->srq = NO_INDEX;
		record->verdict = verdict;
		record->slot = (uint16_t)route->transfer.slot;
		ring_publish(&hearers[i]->tx, record, 0);
		link_call(hearers[i], true);
	}
	if (spoils_receive && route->srq == NO_INDEX)
		route_spend_credit(route);
	return qp_is_reliable(qp) ? (int)consequences[verdict].requester : STEP_LOST;
}
