/* Why a request has failed, been lost, or stands still. */
#include "base/clock.h"
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"
#include "device/roce/conn.h"
#include "device/verbs/retry.h"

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
		qp->inspected.flights ? flight_at(qp, position)->stack : &no_stack;

	/* A request that fails within its own post still has the whole stack to show. */
	if (stack->depth == 1 && stack->frames[0] == visit.site && position == qp->sq.head - 1)
		return stack_of_post(visit.site, true);
	return stack;
}

static bool explain_window_request(struct reason *reason, const struct qp *qp,
				   const struct send_wqe *wqe)
{
	const struct binding *binding = &wqe->binding;
	uint32_t changes = binding->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);
	struct ibv_sge range = { binding->address, (uint32_t)min_u64(binding->length, UINT32_MAX),
				 binding->lkey };

	if (wqe->opcode != IBV_WR_BIND_MW)
		return say(reason,
			   "rkey %#x is not the present key of a window of type 2 in the QP's PD",
			   wqe->invalidate_rkey);
	return explain_range(reason, node.tables, qp->pd, &range,
			     IBV_ACCESS_MW_BIND | (changes ? IBV_ACCESS_LOCAL_WRITE : 0)) ||
	       say(reason,
		   "the window must be in the QP's PD; one of type 1 cannot be zero-based, and one "
		   "of type 2 needs a range, and must be invalidated before it is bound again");
}

static bool explain_local(struct reason *reason, const struct qp *qp, const struct send_wqe *wqe)
{
	const struct opcode_rule *rule = &opcode_rules[wqe->opcode];

	if (rule->local)
		return explain_window_request(reason, qp, wqe);
	if (qp->type == IBV_QPT_UD && wqe->length > mtu_bytes(qp_device(qp)->mtu))
		return say(reason, "it has %u bytes, and a datagram holds at most the MTU of %u",
			   wqe->length, mtu_bytes(qp_device(qp)->mtu));
	if (wqe->length > MAX_MESSAGE_BYTES)
		return say(reason, "it has more than the 2 GiB that a message can hold");
	if (rule->answered && !qp->attr.max_rd_atomic)
		return say(reason, "the QP was taken to RTS with max_rd_atomic = 0");
	return !(wqe->flags & IBV_SEND_INLINE) &&
	       explain_list(reason, node.tables, qp->pd, wqe->sge, wqe->num_sge,
			    rule->answered ? IBV_ACCESS_LOCAL_WRITE : 0);
}

/* By shared memory, the peer's tables tell. Returns FINDING_KINDS if they show nothing wrong. */
static enum finding_kind explain_refusal(struct reason *reason, const struct qp *qp,
					 const struct send_wqe *wqe, enum ibv_wc_status status)
{
	const struct route *route = &qp->route;
	uint32_t length = reason->length;

	if (qp->conn || !route->link || !route->qp_link)
		return FINDING_KINDS;
	if (!route->rq.shared) {
		say(reason, "remote_srqn %#x names no SRQ in the XRC domain of the peer",
		    wqe->destination);
		return FINDING_INVALID_REQUEST;
	}
	say(reason, "at the peer, QP %#x, ", qp->attr.dest_qp_num);
	if (explain_remote_access(reason, route->link->tables, route->responder, route->pd,
				  wqe->opcode,
				  &(struct ibv_sge){ wqe->remote_addr, wqe->length, wqe->rkey }))
		return status == IBV_WC_REM_INV_REQ_ERR ? FINDING_INVALID_REQUEST
							: FINDING_REMOTE_ACCESS;
	if (route->transfer.claimed && !opcode_rules[wqe->opcode].remote_access &&
	    explain_receive(reason, route->link->tables, &route->rq, route->transfer.slot,
			    wqe->length))
		return FINDING_BAD_RECEIVE;
	reason->length = length;
	return FINDING_KINDS;
}

static enum finding_kind explain_hearsay(struct reason *reason, const struct qp *qp,
					 const struct send_wqe *wqe, enum ibv_wc_status status)
{
	bool names_memory = opcode_rules[wqe->opcode].remote_access;

	say(reason, "the peer, QP %#x, refused its %u bytes", qp->attr.dest_qp_num, wqe->length);
	if (names_memory)
		say(reason, " at %#" PRIx64 " with rkey %#x", wqe->remote_addr, wqe->rkey);
	if (wqe->opcode == IBV_WR_SEND_WITH_INV)
		say(reason, ", which were to invalidate rkey %#x", wqe->invalidate_rkey);
	say(reason, "; with --check there, the peer says why");
	if (status == IBV_WC_REM_ACCESS_ERR)
		return FINDING_REMOTE_ACCESS;
	return status == IBV_WC_REM_OP_ERR && !names_memory ? FINDING_BAD_RECEIVE
							    : FINDING_INVALID_REQUEST;
}

static enum finding_kind explain_status(struct reason *reason, struct qp *qp,
					const struct send_wqe *wqe, enum ibv_wc_status status)
{
	enum finding_kind kind;

	switch (status) {
	case IBV_WC_RNR_RETRY_EXC_ERR:
		say(reason,
		    "the peer, QP %#x, had no receive posted, and rnr_retry is %u. Post receives "
		    "before the peer can send, or set rnr_retry to 7, which waits for ever",
		    qp->attr.dest_qp_num, qp->attr.rnr_retry);
		return FINDING_NO_RECEIVE;
	case IBV_WC_RETRY_EXC_ERR:
		if ((kind = explain_silence(reason, qp)) != FINDING_KINDS)
			return kind;
		say(reason,
		    "the peer, QP %#x, was not ready, or was being reset, for all of the retries",
		    qp->attr.dest_qp_num);
		return FINDING_PEER_GONE;
	case IBV_WC_REM_ACCESS_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
	case IBV_WC_REM_OP_ERR:
		kind = explain_refusal(reason, qp, wqe, status);
		return kind == FINDING_KINDS ? explain_hearsay(reason, qp, wqe, status) : kind;
	case IBV_WC_BAD_RESP_ERR:
		say(reason,
		    "the peer's answer does not fit it; the two may have different path MTUs");
		return FINDING_INVALID_REQUEST;
	default:
		if (!explain_local(reason, qp, wqe))
			say(reason, qp->type == IBV_QPT_UD
					    ? "UDP port 4791 cannot be opened; see `adverb doctor`"
					    : "its own keys or memory are not fit for it");
		return FINDING_LOCAL_ERROR;
	}
}

void explain_failed_request(struct qp *qp, enum ibv_wc_status status)
{
	const struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.done);
	const struct stack *stack = request_stack(qp, qp->sq.done);
	enum finding_kind kind = FINDING_INJECTED;
	struct flight *flight =
		qp->inspected.flights ? flight_at(qp, qp->sq.done) : &(struct flight){ 0 };
	struct reason reason = { 0 };

	if (flight->explained)
		return;
	flight->explained = qp->inspected.explained = true;
	say_request(&reason, qp, wqe);
	say(&reason,
	    " failed with %s (%d): ", status < STATUS_COUNT ? status_names[status] : "status",
	    status);
	if (flight->doom == status || (ports_are_down && status == IBV_WC_RETRY_EXC_ERR))
		say(&reason, "ADVERB_FAULT asked for it");
	else
		kind = explain_status(&reason, qp, wqe, status);
	end_sentence(&reason);
	/* Two programs that end together may well leave a last request that nobody waits for. */
	if (kind == FINDING_PEER_GONE)
		qp->inspected.failure = report_later(kind, stack, &reason);
	else
		report(kind, stack, &reason);
}

void explain_lost_request(struct qp *qp)
{
	const struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next);
	struct reason reason = { 0 };
	enum finding_kind kind;

	say_request(&reason, qp, wqe);
	say(&reason, " completes, and nothing arrives: ");
	if (qp->type == IBV_QPT_UD) {
		kind = explain_lost_datagram(&reason, qp, wqe);
	} else {
		kind = explain_silence(&reason, qp);
		if (kind == FINDING_KINDS)
			kind = explain_refusal(&reason, qp, wqe, IBV_WC_SUCCESS);
	}
	if (kind == FINDING_KINDS)
		say(&reason, qp->type == IBV_QPT_UD ? "the peer's process is not taking messages in"
						    : "the peer has no receive posted");
	end_sentence(&reason);
	report(kind == FINDING_KINDS || kind == FINDING_PEER_GONE ? FINDING_DROPPED : kind,
	       request_stack(qp, qp->sq.next), &reason);
}

/* Says why the oldest request is being tried again and again, if it is. */
static bool explain_stall(struct reason *reason, struct qp *qp)
{
	enum obstacle obstacle = qp->route.transfer.obstacle;

	if (qp->conn ? qp->conn->requester.rnr_tries : obstacle == OBSTACLE_NO_RECEIVE)
		return say(reason, "the peer, QP %#x, has no receive posted", qp->attr.dest_qp_num);
	return (qp->conn || obstacle == OBSTACLE_SILENCE) &&
	       explain_silence(reason, qp) != FINDING_KINDS;
}

void check_stalled_requests(uint64_t now_ns)
{
	list_for_each(link, &node.waiting) {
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
		say_request(&reason, qp, sq_wqe(&qp->sq, qp->sq.done));
		say(&reason, " has been tried for two seconds: ");
		if (!explain_stall(&reason, qp))
			continue;
		end_sentence(&reason);
		finding_show(report(FINDING_WAITING, request_stack(qp, qp->sq.done), &reason));
	}
}
