/* What a responder can say of a request that it has refused or dropped. */
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"

#include <inttypes.h>

/* A requester in this process has told the same already, and knows more. */
static bool has_own_requester(const struct qp *qp)
{
	return qp && !qp->link->is_wire && qp_is_reliable(qp) &&
	       node_of(qp->attr.dest_qp_num) == node.number;
}

void explain_failed_receive(struct rq *rq, uint32_t slot, uint32_t qp_num, enum cause cause,
			    enum ibv_wc_status status)
{
	struct qp *qp = node_of(qp_num) == node.number ? qp_at(qp_num) : NULL;
	struct reason reason = { 0 };

	if (qp)
		qp->inspected.explained = true;
	if (has_own_requester(qp))
		return;
	say(&reason, "The receive with wr_id %#" PRIx64 " on QP %#x failed with %s (%d): ",
	    rq_wqe(&rq->view, slot)->wr_id, qp_num, status_names[status], status);
	if (cause == CAUSE_RECEIVE_TOO_SHORT)
		say(&reason, "the message is longer than its %u bytes", evidence.limit);
	else
		say_cause(&reason, cause);
	end_sentence(&reason);
	report(consequences[cause].receive ? FINDING_BAD_RECEIVE : kind_of_refusal(cause),
	       receive_stack(rq, slot), &reason);
}

void explain_dropped_message(struct qp *qp, enum cause cause, uint32_t source_qp_num)
{
	const struct rq *rq = qp->srq ? &qp->srq->rq : &qp->rq;
	enum finding_kind kind =
		rq->stacks || qp->type != IBV_QPT_UD ? FINDING_DROPPED : FINDING_NO_RECEIVE;
	struct reason reason = { 0 };

	say(&reason, "%s QP %#x, which was made here, dropped a %s from QP %#x",
	    type_name(qp->type), qp->number, qp->type == IBV_QPT_UD ? "datagram" : "message",
	    source_qp_num);
	if (cause == CAUSE_NO_RECEIVE) {
		say(&reason, ", for which no receive was posted");
	} else if (cause == CAUSE_QKEY) {
		say(&reason, ": that has the Q_Key %#x, and the QP %#x", evidence.range.lkey,
		    qp->attr.qkey);
		kind = FINDING_MISADDRESSED;
	} else if (cause == CAUSE_RECEIVE_TOO_SHORT) {
		uint32_t bytes = evidence.range.length - GRH_BYTES;

		say(&reason,
		    ": its receive has %u bytes, and a datagram of %u needs 40 more, for a GRH",
		    evidence.limit, bytes);
		kind = bytes <= evidence.limit ? FINDING_NO_GRH_ROOM : FINDING_BAD_RECEIVE;
	} else {
		say(&reason, ": ");
		say_cause(&reason, cause);
		kind = cause == CAUSE_PACKET_SEQUENCE ? kind : kind_of_refusal(cause);
	}
	end_sentence(&reason);
	report(kind, ledger_stack(qp), &reason);
}

void explain_refused_request(struct qp *qp, enum cause cause)
{
	enum finding_kind kind = kind_of_refusal(cause);
	struct reason reason = { 0 };

	qp->inspected.explained = true;
	if (has_own_requester(qp))
		return;
	say(&reason, "QP %#x, which was made here, has failed on %s from QP %#x: ", qp->number,
	    kind == FINDING_REMOTE_ACCESS ? "an access without the right" : "an invalid request",
	    qp->attr.dest_qp_num);
	say_cause(&reason, cause);
	end_sentence(&reason);
	report(kind, ledger_stack(qp), &reason);
}
