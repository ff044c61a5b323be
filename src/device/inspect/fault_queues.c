/* Faults that keep requests from the link, and completions from the program. */
#include "base/clock.h"
#include "device/inspect/internal.h"

/* How often a held request looks whether those before it have completed. */
#define TURN_NS (200 * NS_PER_US)

static struct list holding = { &holding, &holding };

/* The wire loses the packets instead, and finds that out by itself. */
static bool is_cut_off(const struct qp *qp)
{
	return ports_are_down && !conn_of(qp);
}

/* When the oldest held request is to be looked at again, or 0 if it is held no longer. */
static uint64_t release_oldest(struct qp *qp, uint64_t now_ns)
{
	struct sq *sq = &qp->sq;
	uint32_t position = sq->head - sq->held;
	const struct inspected_request *request = inspected_at(qp, position);
	enum ibv_wc_status doom = request->doom;
	uint64_t *unheard_since_ns = &qp->inspected.unheard_since_ns;

	if (now_ns < request->due_ns)
		return request->due_ns;
	if (!doom && is_cut_off(qp) && qp_is_reliable(qp)) {
		*unheard_since_ns = *unheard_since_ns ?: now_ns;
		if (!retry_has_timed_out(qp, now_ns - *unheard_since_ns, 0))
			return now_ns + NS_PER_MS;
		doom = IBV_WC_RETRY_EXC_ERR;
	}
	*unheard_since_ns = 0;
	if ((doom || is_cut_off(qp)) && (sq->done != position || qp->state != IBV_QPS_RTS))
		return now_ns + TURN_NS;
	sq->held--;
	if (doom) {
		sq_fail_with_status(qp, CAUSE_INJECTED, doom);
	} else if (is_cut_off(qp)) {
		stats_add(qp->stats, STATS_QP_DROPS, 1);
		sq->next++;
		sq_complete(qp);
	}
	return 0;
}

static void release(struct qp *qp, uint64_t now_ns)
{
	uint64_t again_ns = 0;
	uint32_t before;

	/* Running those that were let go may bring the turn of one that is to fail. */
	do {
		before = qp->sq.held;
		while (qp->sq.held && !(again_ns = release_oldest(qp, now_ns)))
			;
		if (qp->sq.held != before)
			sq_run(qp);
	} while (qp->sq.held && qp->sq.held != before);
	if (qp->sq.held)
		inspect_wake_at(again_ns);
	else
		list_remove(&qp->inspected.held_link);
}

void fault_hold_requests(struct qp *qp, uint32_t count)
{
	struct sq *sq = &qp->sq;
	bool troubled = sq->held || is_cut_off(qp);

	/* A fatal fault runs other work, which must not find these requests. */
	sq->held += count;
	for (uint32_t position = sq->head - count; position != sq->head; position++) {
		struct inspected_request *request = inspected_at(qp, position);

		fault_for_request(qp, sq_wqe(sq, position), request);
		troubled |= request->due_ns || request->doom || is_cut_off(qp);
	}
	if (!troubled || qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_SQE) {
		sq->held = 0;
		return;
	}
	if (list_empty(&qp->inspected.held_link))
		list_append(&holding, &qp->inspected.held_link);
	release(qp, clock_now_ns());
}

void fault_release_requests(void)
{
	list_for_each(link, &holding)
		release(container_of(link, struct qp, inspected.held_link), clock_now_ns());
}

void fault_forget_requests(void)
{
	list_init(&holding);
}

/* Whether the program can know that the CQ holds something, which then must not be hidden. */
static bool is_announced(struct cq *cq)
{
	const struct cqe *newest = &cq->entries[(load_relaxed(&cq->tail) - 1) & cq->mask];

	return load_relaxed(&cq->shared->notify) || load_relaxed(&cq->overrun) ||
	       (cq_count(cq) && newest->wc.status);
}

uint32_t fault_shown_completions(struct cq *cq, uint32_t wanted)
{
	struct inspected_cq *lag = &cq->inspected;

	fault_release_requests();
	if (!faults.lag_ns)
		return wanted;
	store_relaxed(&COMMON_SHARD->polled, true);
	links_call(take_in, COMMON_SHARD);
	if (load_relaxed(&COMMON_SHARD->work_pending))
		shard_retry(COMMON_SHARD, true);
	if (is_announced(cq))
		return wanted;

	uint32_t head = load_relaxed(&cq->head), count = cq_count(cq);
	uint64_t now_ns = clock_now_ns();

	/* Completions may have been taken or discarded since. */
	if (lag->noticed - head > count)
		lag->noticed = head;
	if (lag->shown - head > lag->noticed - head)
		lag->shown = head;
	if (now_ns >= lag->due_ns)
		lag->shown = lag->noticed;
	if (lag->shown == lag->noticed && lag->noticed != head + count) {
		lag->noticed = head + count;
		lag->due_ns = now_ns + faults.lag_ns;
	}
	return min_u32(wanted, lag->shown - head);
}
