/* Why a request has failed, been lost, or stands still. */
#include "base/clock.h"
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"

#include <inttypes.h>

#define STALL_NS (2 * NS_PER_S)

void say_request(struct reason *reason, const struct qp *qp, const struct send_wqe *wqe)
{
	say(reason, "The %s with wr_id %#" PRIx64 " on %s QP %#x", opcode_name(wqe->opcode),
	    wqe->wr_id, type_name(qp->type), qp->number);
}

const struct stack *request_stack(const struct qp *qp, uint32_t position)
{
	const struct stack *stack =
		qp->inspected.requests ? inspected_at(qp, position)->stack : &no_stack;

	/* A request that fails within its own post still has the whole stack to show. */
	if (stack->depth == 1 && stack->frames[0] == visit.site && position == qp->sq.head - 1)
		return stack_of_post(visit.site, true);
	return stack;
}

static void explain_local(struct reason *reason, struct qp *qp, struct send_wqe *wqe,
			  enum cause cause)
{
	struct extents unused;

	/* A response may have met it some time ago, and other checks have failed since. */
	if (cause == CAUSE_LOCAL_KEY && sq_check_local(qp, wqe, &unused) != cause)
		say(reason, "its own keys were not fit for it when the response came");
	else if (cause == CAUSE_OVER_MTU)
		say(reason, "it has %u bytes, and a datagram holds at most the MTU of %u",
		    wqe->length, mtu_bytes(qp_device(qp)->mtu));
	else if (cause == CAUSE_LOCAL_INVALIDATION)
		say(reason, "rkey %#x is not the present key of a window of type 2 in the QP's PD",
		    wqe->invalidate_rkey);
	else
		say_cause(reason, cause);
}

/* A NAK tells no more than its code. */
static void explain_nak(struct reason *reason, const struct qp *qp, const struct send_wqe *wqe)
{
	say(reason, "the peer, QP %#x, refused its %u bytes", qp->attr.dest_qp_num, wqe->length);
	if (opcode_rules[wqe->opcode].remote_access)
		say(reason, " at %#" PRIx64 " with rkey %#x", wqe->remote_addr, wqe->rkey);
	if (wqe->opcode == IBV_WR_SEND_WITH_INV)
		say(reason, ", which were to invalidate rkey %#x", wqe->invalidate_rkey);
	say(reason, "; with --check there, the peer says why");
}

static enum finding_kind explain(struct reason *reason, struct qp *qp, struct send_wqe *wqe,
				 enum cause cause)
{
	if (cause > CAUSE_NO_RECEIVE)
		return say_no_responder(reason, qp, wqe, cause);
	if (cause == CAUSE_NO_RECEIVE && !qp_is_reliable(qp))
		return say(reason, "the peer has no receive posted") ? FINDING_DROPPED
								     : FINDING_KINDS;
	if (cause == CAUSE_NO_RECEIVE) {
		say(reason,
		    "the peer, QP %#x, had no receive posted, and rnr_retry is %u. Post receives "
		    "before the peer can send, or set rnr_retry to 7, which waits for ever",
		    qp->attr.dest_qp_num, qp->attr.rnr_retry);
		return FINDING_NO_RECEIVE;
	}
	if (cause < FIRST_REMOTE_CAUSE || cause == CAUSE_BAD_RESPONSE) {
		explain_local(reason, qp, wqe, cause);
	} else if (cause >= CAUSE_NAK_INVALID) {
		explain_nak(reason, qp, wqe);
	} else {
		say(reason, "at the peer, QP %#x, ", qp->attr.dest_qp_num);
		say_cause(reason, cause);
	}
	return kind_of_refusal(cause);
}

void explain_failed_request(struct qp *qp, enum cause cause, enum ibv_wc_status status)
{
	struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.done);
	const struct stack *stack = request_stack(qp, qp->sq.done);
	struct reason reason = { 0 };

	if (qp->inspected.explained_until == qp->sq.done + 1)
		return;
	qp->inspected.explained_until = qp->sq.done + 1;
	qp->inspected.explained = true;
	say_request(&reason, qp, wqe);
	say(&reason,
	    " failed with %s (%d): ", status < STATUS_COUNT ? status_names[status] : "status",
	    status);

	enum finding_kind kind =
		explain(&reason, qp, wqe,
			ports_are_down && cause > CAUSE_NO_RECEIVE ? CAUSE_INJECTED : cause);

	end_sentence(&reason);
	/* Two programs that end together may well leave a last request that nobody waits for. */
	if (kind == FINDING_PEER_GONE)
		qp->inspected.failure = report_later(kind, stack, &reason);
	else
		report(kind, stack, &reason);
}

void explain_lost_request(struct qp *qp, enum cause cause)
{
	struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next);
	struct reason reason = { 0 };

	say_request(&reason, qp, wqe);
	say(&reason, " completes, and nothing arrives: ");

	enum finding_kind kind = explain(&reason, qp, wqe, cause);

	end_sentence(&reason);
	report(kind == FINDING_PEER_GONE ? FINDING_DROPPED : kind, request_stack(qp, qp->sq.next),
	       &reason);
}

void check_stalled_requests(uint64_t now_ns)
{
	list_for_each(link, &COMMON_SHARD->waiting) {
		struct qp *qp = container_of(link, struct qp, waiting_link);
		struct inspected_qp *seen = &qp->inspected;
		struct reason reason = { 0 };

		if (!seen->stalled_since_ns || seen->stalled_at != qp->sq.done) {
			seen->stalled_since_ns = now_ns;
			seen->stalled_at = qp->sq.done;
		}
		if (seen->stalled_since_ns > now_ns - STALL_NS || qp->sq.done == qp->sq.head)
			continue;
		seen->stalled_since_ns = FOREVER_NS;
		if (!qp->stall.cause && !qp->link->is_wire) /* it is not being tried again */
			continue;
		say_request(&reason, qp, sq_wqe(&qp->sq, qp->sq.done));
		say(&reason, " has been tried for two seconds: ");
		if (qp->stall.cause == CAUSE_NO_RECEIVE)
			say(&reason, "the peer, QP %#x, has no receive posted",
			    qp->attr.dest_qp_num);
		else
			say_no_responder(&reason, qp, sq_wqe(&qp->sq, qp->sq.done),
					 qp->stall.cause);
		end_sentence(&reason);
		finding_show(report(FINDING_WAITING, request_stack(qp, qp->sq.done), &reason));
	}
}
