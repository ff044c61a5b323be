/*
 * One request on the slow path. Either it goes through the ring, fragment by fragment, and the
 * responder carries it out; or the requester makes the responder's checks on the shared tables,
 * takes the receive, copies the bytes itself, and leaves a notice for the completion.
 */
#include "device/shm/fast.h"
#include "device/shm/guard.h"
#include "device/shm/mapping.h"
#include "device/shm/step.h"

static int put_fragment(struct step *step)
{
	struct route *route = step->route;
	struct transfer *transfer = &route->transfer;
	const struct opcode_rule *rule = step->rule;
	uint32_t left = step->wqe->length - transfer->offset_bytes, payload_bytes;
	uint32_t bytes = min_u32(left, FRAGMENT_BYTES);
	bool last = bytes == left, solicited = step->wqe->flags & IBV_SEND_SOLICITED;
	struct record *record;
	char *payload = request_begin(step->qp, step->wqe, rule, step->qp->type != IBV_QPT_UC,
				      transfer->offset_bytes, bytes, NULL, &record, &payload_bytes);

	if (!payload)
		return wait_for_ring(step->qp, route->outbox);
	if (!rule->has_response)
		extents_gather(&step->local, transfer->offset_bytes, payload, bytes);
	if (!last)
		record->message_bytes = step->wqe->length;
	if (transfer->held && !transfer->offset_bytes)
		record->flags |= RECORD_HELD;
	transfer->offset_bytes += bytes;
	transfer->held = true;
	route->careful = false;
	if (step->qp->type == IBV_QPT_UC) {
		transfer->needs_ring = true; /* we cannot know whether the start was dropped */
		request_publish_unreliably(step->qp, record, payload_bytes);
		return last ? STEP_DONE : STEP_MORE;
	}

	struct outbox *outbox = route->outbox;
	bool needs_peer = !route_target_polls(route) || transfer->needs_ring;

	request_publish(step->qp, record, payload_bytes,
			(last ? MARK_LAST : 0) | (rule->has_response ? MARK_RESPONSE : 0) |
				(needs_peer ? MARK_NEEDS_PEER : 0));
	outbox->needing_peer += needs_peer;
	route->sent_mark = outbox->ring.sent;
	transfer->awaits_ack = last;
	if (needs_peer && last && rule->uses_receive &&
	    sink_is_armed(step->peer, route->sink, solicited)) {
		uint32_t position, slot;

		/* The program that this wakes will read the ring, so its thread need not be called.
		 */
		sink_fire(outbox, route->sink, solicited, rq_peek(&route->rq, &position, &slot));
		outbox->called_tail = outbox->ring.tail;
		outbox->nudge_ns = clock_now_ns() + (outbox->nudge_gap_ns = 10 * ACK_TIMEOUT_NS);
	} else if (needs_peer && !last && bytes == transfer->offset_bytes) {
		wait_for_ring(step->qp, outbox); /* it can start while we copy the rest */
	}
	return last ? STEP_DONE : STEP_MORE;
}

struct notice *notice_send(const struct route *route, struct outbox *outbox,
			   const struct send_wqe *wqe, enum cause cause)
{
	struct record *record = ring_reserve(&outbox->ring, sizeof(struct notice));

	if (!record)
		return NULL;

	struct notice *notice = (struct notice *)record->payload;

	record->kind = RECORD_NOTICE;
	record->flags = wqe ? wqe->flags & RECORD_SOLICITED : 0;
	record->imm = wqe ? wqe->imm : 0;
	record->offset_bytes = wqe ? wqe->length : 0;
	record->to = route->address;
	if (outbox != route->outbox)
		record->to.srq = NO_INDEX;
	*notice =
		(struct notice){ wqe ? NOTICE_OPEN : NOTICE_CANCELLED, wqe ? wqe->opcode : 0, cause,
				 route->transfer.claimed ? route->transfer.slot : SLOT_HELD };
	ring_publish(&outbox->ring, record, sizeof(*notice));
	return notice;
}

/* The bytes have landed. */
static int put_notice(struct step *step)
{
	struct route *route = step->route;
	struct notice *notice = notice_send(route, route->outbox, step->wqe, CAUSE_NONE);
	uint32_t slot = route->transfer.slot, open = NOTICE_OPEN;
	bool solicited = step->wqe->flags & IBV_SEND_SOLICITED;

	if (!notice)
		return wait_for_ring(step->qp, route->outbox);
	/* By compare-and-swap, in case we were stopped and the queue has started anew. */
	if (!route->rq.order)
		atomic_compare_exchange_strong(&route->rq.shared->taken, &slot, slot + 1);
	/* Either we see that the responder has ended, or it sees the notice before it flushes. */
	full_fence();
	if (unlikely(!route_is_current(route)) &&
	    atomic_compare_exchange_strong(&notice->state, &open, NOTICE_CANCELLED)) {
		route->transfer = (struct transfer){ 0 };
		return STEP_MORE;
	}

	bool fires = sink_is_armed(step->peer, route->sink, solicited);

	if (fires)
		sink_fire(route->outbox, route->sink, solicited, true);
	/* An overrun, or an SRQ's limit, must show even if the program never polls. */
	if (load_relaxed(&step->peer->tables->attention) == ATTENTION_ASLEEP &&
	    (!fires || load_relaxed(&route->rq.shared->limit)))
		peer_call(step->peer, false, NO_INDEX);
	return STEP_DONE;
}

static uint64_t holder_of(const struct route *route)
{
	return make_holder(route->address.qp_num, node.number);
}

/* Sets the transfer's slot, and takes nothing. */
static bool find_receive(struct step *step)
{
	struct route *route = step->route;
	struct transfer *transfer = &route->transfer;

	step->is_held = transfer->claimed;
	if (!step->is_held && transfer->held && route->rq.order && !step->rule->remote_access) {
		step->is_held = rq_find_held(&route->rq, holder_of(route), &transfer->slot);
		if (!(transfer->held = step->is_held))
			transfer->offset_bytes = 0;
	}
	return step->is_held || rq_peek(&route->rq, &step->position, &transfer->slot);
}

/* False if another sender has taken it meanwhile. */
static bool claim_receive(struct step *step)
{
	struct route *route = step->route;

	if (!step->is_held && route->rq.order) {
		if (!rq_claim(&route->rq, step->position, route->transfer.slot, holder_of(route)))
			return false;
		atomic_compare_exchange_strong(&route->rq.shared->taken, &step->position,
					       step->position + 1);
	}
	return route->transfer.claimed = true;
}

/*
 * Whether the requester can place the bytes itself; if not, a helper must leave them alone too.
 * Only an instruction on the word itself is atomic with those of other peers.
 */
static bool can_copy(struct step *step, bool is_mapped)
{
	if (likely(!step->local_is_bad && !extents_are_split(&step->local) &&
		   !extents_are_split(&step->remote)))
		return is_mapped || step->route->transfer.assisted_bytes ||
		       (!step->rule->atomic && guard_can_cross(step->peer));
	route_drop_job(step->qp);
	return false;
}

int step_send(struct step *step)
{
	struct route *route = step->route;
	struct transfer *transfer = &route->transfer;
	struct send_wqe *wqe = step->wqe;
	bool invalidates = wqe->opcode == IBV_WR_SEND_WITH_INV;

	transfer->needs_ring |= invalidates; /* only the responder can end a key */

	bool by_ring = step_takes_ring(step, !route->receives_are_plain);

	if (by_ring && !route->careful)
		return put_fragment(step);
	if (!route_is_clear(step->qp))
		return wait_for_ring(step->qp, route->outbox);
	if (!find_receive(step))
		return wait_for_receive(step->qp);

	enum cause cause = check_receive(step->peer->tables, &route->rq, transfer->slot,
					 wqe->length, &step->remote);

	if (!cause && invalidates)
		cause = check_invalidation(step->peer->tables, route->responder,
					   wqe->invalidate_rkey);
	if (!cause && by_ring)
		return put_fragment(step);
	if (!cause && wqe->length) {
		route->receives_are_plain = !step->remote.at->file && !step->peer->is_self;
		if (!can_copy(step, step_is_mapped(step))) {
			*transfer = (struct transfer){ .held = transfer->claimed || transfer->held,
						       .needs_ring = true };
			return STEP_MORE;
		}
	}
	if (!claim_receive(step))
		return STEP_MORE;
	if (cause)
		return report_refusal(step, cause);

	int result = transfer->offset_bytes < wqe->length ? step_copy(step) : STEP_DONE;

	return result == STEP_DONE ? put_notice(step) : result;
}

static int execute_mapped_atomic(struct step *step)
{
	uint64_t value = step->wqe->compare_add;

	if (guard_atomic(step->peer, step->route->outbox->guard, step->revocations,
			 step->wqe->opcode, mapping_of(step->peer, step->remote.at), &value,
			 step->wqe->swap) != COPY_DONE)
		return STEP_MORE;
	extents_scatter(&step->local, 0, &value, sizeof(value));
	return STEP_DONE;
}

int step_rdma(struct step *step)
{
	struct route *route = step->route;
	struct transfer *transfer = &route->transfer;
	struct send_wqe *wqe = step->wqe;
	bool uses_receive = step->rule->uses_receive;
	bool has_landed = transfer->offset_bytes && transfer->offset_bytes == wqe->length;

	if (!has_landed) {
		enum cause cause =
			check_access(step->peer->tables, route->responder, route->pd, step->rule,
				     (struct ibv_sge){ wqe->remote_addr, wqe->length, wqe->rkey },
				     step->remote.at);

		if (unlikely(cause))
			return report_refusal(step, cause);
		step->remote.count = wqe->length ? 1 : 0;

		bool is_mapped = step_is_mapped(step);

		transfer->needs_ring |= wqe->length && !can_copy(step, is_mapped);

		bool by_ring = step_takes_ring(step, is_mapped);

		if (by_ring && !(route->careful && uses_receive))
			return put_fragment(step);
		if (!route_is_clear(step->qp))
			return wait_for_ring(step->qp, route->outbox);
		if (uses_receive && (by_ring || !route_is_midway(step->qp)) && !find_receive(step))
			return wait_for_receive(step->qp);
		if (by_ring)
			return put_fragment(step);
		if (step->rule->atomic)
			return execute_mapped_atomic(step);

		int result = !wqe->length || (!is_mapped && step_copy_batch(step))
				     ? STEP_DONE
				     : step_copy(step);

		if (result != STEP_DONE || !uses_receive)
			return result;
	}
	if (!find_receive(step))
		return wait_for_receive(step->qp);
	return claim_receive(step) ? put_notice(step) : STEP_MORE;
}
