/* Working through a send queue: starting requests in order, by the fast path or step by step. */
#include "device/shm/fast.h"
#include "device/shm/guard.h"
#include "device/shm/mapping.h"
#include "device/shm/step.h"

#include <assert.h>

/* After this much, a call lets go of the lock; polls and the thread carry on. */
#define RUN_BYTES (4 * STEP_BYTES)

void request_publish_unreliably(struct qp *qp, struct record *record, uint32_t payload_bytes)
{
	struct route *route = route_of(qp);
	bool completes = (record->flags & RECORD_LAST) && opcode_rules[record->kind].uses_receive;
	bool solicited = record->flags & RECORD_SOLICITED;

	ring_publish(&route->outbox->ring, record, payload_bytes);
	route->ring_mark = route->outbox->ring.tail;
	outbox_announce(route->outbox,
			completes ? route->sink : (struct shared_sink){ .cq = NO_INDEX },
			route->rq.shared, solicited);
}

bool shm_copy_fast(struct qp *qp, struct send_wqe *wqe, char *local)
{
	const struct opcode_rule *rule = &opcode_rules[wqe->opcode];
	struct route *route = route_of(qp);
	struct peer *peer = route->outbox->peer;
	struct warrant warrant = { guard_revocations(peer), wqe->rkey };
	uint32_t bytes = wqe->length;
	struct extent remote;
	char *mapped;

	if (bytes - 1 >= FRAGMENT_BYTES || rule->atomic || !route_is_clear(qp) ||
	    load_acquire(&route->responder->status) != route->status ||
	    !tables_owner_lives(peer->tables) ||
	    check_access(peer->tables, route->responder, route->pd, rule,
			 (struct ibv_sge){ wqe->remote_addr, bytes, wqe->rkey }, &remote) ||
	    !(mapped = mapping_of(peer, &remote)) ||
	    (rule->has_response
		     ? guard_copy(peer, route->outbox->guard, warrant, local, mapped, bytes, 0)
		     : guard_copy(peer, route->outbox->guard, warrant, mapped, local, bytes,
				  write_tail_bytes(remote.address + bytes, bytes))) != COPY_DONE)
		return false;
	qp->sq.next++;
	sq_complete(qp);
	return true;
}

bool shm_wake_for_requests(struct qp *qp, uint32_t first)
{
	struct route *route = route_of(qp);
	struct outbox *outbox = route->outbox;
	uint32_t flags = 0, count = min_u32(qp->sq.next - first, qp->sq.next - qp->sq.done);
	bool has_message = false;

	for (uint32_t at = qp->sq.next - count; at != qp->sq.next; at++) {
		flags |= sq_wqe(&qp->sq, at)->flags;
		has_message |= opcode_rules[sq_wqe(&qp->sq, at)->opcode].uses_receive;
	}
	if (ring_unretired(&outbox->ring) == outbox->needing_peer)
		return false;
	if ((has_message && sink_is_armed(outbox->peer, route->sink, flags & IBV_SEND_SOLICITED) &&
	     !load_relaxed(&outbox->reader->is_awaited)) ||
	    ((flags & IBV_SEND_SIGNALED) && cq_may_sleep(qp->send_cq)))
		outbox_land(outbox);
	return route->careful;
}

/* A QP in RTR has an event for its first request, which may never pass through its ring. */
static bool make_contact(struct route *route)
{
	if (status_state(route->status) == IBV_QPS_RTR) {
		struct record *record = ring_reserve(&route->qp_outbox->ring, 0);

		if (!record)
			return false;
		record->kind = RECORD_CONTACT;
		record->flags = 0;
		record->to = route->address;
		ring_publish(&route->qp_outbox->ring, record, 0);
		peer_call(route->qp_outbox->peer, false, NO_INDEX);
	}
	return route->contacted = true;
}

static int take_step(struct qp *qp, struct send_wqe *wqe)
{
	struct route *route = route_of(qp);
	struct transfer *transfer = &route->transfer;
	struct step step;

	if (unlikely(transfer->until_ns) && !transfer->assisted_bytes) {
		if (!qp_sleeps(qp) && clock_now_ns() < transfer->until_ns)
			return STEP_WAIT;
		transfer->until_ns = 0;
	}
	if ((wqe->flags & IBV_SEND_FENCE) && qp->sq.done != qp->sq.next)
		return STEP_WAIT;

	int result = (int)sq_check_local(qp, wqe, &step.local);

	step.local_is_bad = sq_fails_late(&qp->sq, wqe, (enum cause)result);
	result = result && !step.local_is_bad ? result : (int)route->failure;
	if (unlikely(result))
		return result;
	/* The responder's state is one of the things that the count vouches for. */
	for (struct outbox *counted = NULL; !counted || counted != route->outbox;) {
		if ((counted = route->outbox))
			step.revocations = guard_revocations(counted->peer);
		if ((result = route_find(qp, wqe)))
			return result == STEP_WAIT ? result
						   : wait_for_responder(qp, (enum cause)result);
	}
	if (unlikely(qp->stall.cause > CAUSE_NO_RECEIVE))
		qp->stall.cause = CAUSE_NONE;
	step.qp = qp;
	step.route = route;
	step.peer = route->outbox->peer;
	step.wqe = wqe;
	step.rule = &opcode_rules[wqe->opcode];
	if (unlikely(!route->contacted) && !make_contact(route))
		return wait_for_ring(qp, route->qp_outbox);
	if (unlikely(!route->rq.shared))
		return report_refusal(&step, CAUSE_UNKNOWN_SRQ);
	/* Only a requester that looks for itself can tell the checker of what UC loses. */
	route->careful |=
		qp->type == IBV_QPT_UC && inspecting(INSPECT_CHECK) && !transfer->offset_bytes;
	return step.rule->remote_access ? step_rdma(&step) : step_send(&step);
}

static void finish_request(struct qp *qp)
{
	struct route *route = route_of(qp);
	bool awaits_ack = route->transfer.awaits_ack;

	route->transfer = (struct transfer){ 0 };
	route->careful = false;
	qp->stall = (struct stall){ 0 };
	qp->is_fast =
		qp->state == IBV_QPS_RTS && !qp->sq.is_fenced &&
		(qp->type == IBV_QPT_RC || (qp->type == IBV_QPT_UC && !inspecting(INSPECT_CHECK)));
	assert(awaits_ack || qp->sq.done == qp->sq.next);
	qp->sq.next++;
	if (!awaits_ack)
		sq_complete(qp);
}

/* Returns how many bytes it has moved, or about that. */
static uint32_t send_requests(struct qp *qp)
{
	struct transfer *transfer = &route_of(qp)->transfer;
	uint32_t spent_bytes = 0;

	while (sq_may_advance(qp) && spent_bytes < RUN_BYTES) {
		struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next);
		uint32_t before_bytes = transfer->offset_bytes;

		if (qp->is_fast && shm_send_fast(qp, wqe)) {
			spent_bytes += CACHE_LINE + wqe->length;
			continue;
		}
		qp->is_fast = false;

		int result = take_step(qp, wqe);

		/* An error, too, waits for its turn. */
		if (result == STEP_WAIT || (result > 0 && qp->sq.done != qp->sq.next))
			return spent_bytes + (transfer->offset_bytes != before_bytes);
		spent_bytes +=
			CACHE_LINE + min_u32(transfer->offset_bytes - before_bytes, STEP_BYTES);
		if (result == STEP_DONE) {
			finish_request(qp);
		} else if (result != STEP_MORE) {
			if (route_of(qp)->outbox)
				route_drop_transfer(qp);
			sq_fail(qp, (enum cause)result);
		}
	}
	return spent_bytes;
}

bool shm_transmit(struct qp *qp, bool posting)
{
	struct route *route = route_of(qp);
	bool moved = false;
	uint32_t first;

	(void)posting;
	if (route->outbox && ring_unretired(&route->outbox->ring))
		outbox_collect(route->outbox, NULL, 0);
	do {
		first = qp->sq.next;
		moved |= send_requests(qp) != 0;
	} while (first != qp->sq.next && shm_finish_sending(qp, first));
	if (route->outbox && route->outbox->needing_peer)
		wait_for_ring(qp, route->outbox);
	return moved;
}
