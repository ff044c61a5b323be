/* What a responder can say of a request that it has refused or dropped. */
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"
#include "device/roce/conn.h"
#include "device/verbs/datagram.h"
#include "device/verbs/srq.h"

#include <inttypes.h>

static struct packet latest;

void check_packet(const char *bytes, uint32_t length)
{
	if (!packet_decode(&latest, bytes, length))
		latest.qp_num = 0;
}

/* The packet that a QP on the wire is refusing, unless that came early and had been kept. */
static const struct packet *refused_packet(const struct qp *qp)
{
	return qp && qp->conn && latest.qp_num == qp->number &&
			       !psn_distance(latest.psn, qp->conn->responder.expected)
		       ? &latest
		       : NULL;
}

static void say_receive(struct reason *reason, const struct rq *rq, uint32_t slot, uint32_t qp_num,
			enum ibv_wc_status status)
{
	say(reason, "The receive with wr_id %#" PRIx64 " on QP %#x failed with %s (%d): ",
	    rq_wqe(&rq->view, slot)->wr_id, qp_num, status_names[status], status);
}

/* A requester in this process has told the same already, and knows more. */
static bool has_own_requester(const struct qp *qp)
{
	return qp && !qp->conn && qp_is_reliable(qp) &&
	       node_of(qp->attr.dest_qp_num) == node.number;
}

void explain_failed_receive(struct rq *rq, uint32_t slot, uint32_t qp_num,
			    enum ibv_wc_status status)
{
	struct qp *qp = node_of(qp_num) == node.number ? qp_at(qp_num) : NULL;
	struct reason reason = { 0 };

	if (status == IBV_WC_WR_FLUSH_ERR || (qp && qp->type == IBV_QPT_UD))
		return;
	if (qp)
		qp->inspected.explained = true;
	if (has_own_requester(qp) && status != IBV_WC_LOC_ACCESS_ERR)
		return;
	say_receive(&reason, rq, slot, qp_num, status);
	if (status == IBV_WC_LOC_LEN_ERR)
		say(&reason, "the message is longer than its %u bytes",
		    rq_wqe(&rq->view, slot)->capacity_bytes);
	else if (status == IBV_WC_LOC_ACCESS_ERR)
		say(&reason,
		    "the message was to invalidate a key that is not that of a window of type 2 "
		    "which this QP has bound");
	else if (!explain_receive(&reason, node.tables, &rq->view, slot, 0))
		say(&reason, "its memory could not be written when the message came");
	end_sentence(&reason);
	report(FINDING_BAD_RECEIVE, receive_stack(rq, slot), &reason);
}

void explain_failed_datagram(struct qp *qp, struct rq *rq, uint32_t slot, uint32_t payload_bytes)
{
	uint32_t capacity = rq_wqe(&rq->view, slot)->capacity_bytes;
	bool fits = GRH_BYTES + payload_bytes <= capacity;
	bool lacks_grh_room = !fits && payload_bytes <= capacity;
	struct reason reason = { 0 };

	qp->inspected.explained = true;
	say_receive(&reason, rq, slot, qp->number, fits ? IBV_WC_LOC_PROT_ERR : IBV_WC_LOC_LEN_ERR);
	if (fits)
		explain_receive(&reason, node.tables, &rq->view, slot, 0);
	else
		say(&reason, "it has %u bytes, and a datagram of %u needs 40 more, for a GRH",
		    capacity, payload_bytes);
	end_sentence(&reason);
	report(lacks_grh_room ? FINDING_NO_GRH_ROOM : FINDING_BAD_RECEIVE, receive_stack(rq, slot),
	       &reason);
}

void explain_dropped_datagram(struct qp *qp, const struct datagram *datagram)
{
	const struct rq *rq = qp->srq ? &qp->srq->rq : &qp->rq;

	if (datagram->qkey != qp->attr.qkey)
		reportf(FINDING_MISADDRESSED, ledger_stack(qp),
			"UD QP %#x, which was made here, dropped a datagram from QP %#x: that has "
			"the Q_Key %#x, and the QP %#x.",
			qp->number, datagram->source_qp_num, datagram->qkey, qp->attr.qkey);
	else
		reportf(rq->stacks ? FINDING_DROPPED : FINDING_NO_RECEIVE, ledger_stack(qp),
			"UD QP %#x, which was made here, dropped a datagram from QP %#x, for which "
			"no receive was posted.",
			qp->number, datagram->source_qp_num);
}

static bool explain_packet(struct reason *reason, const struct qp *qp, const struct packet *packet)
{
	uint32_t traits = packet_traits(packet), mtu = qp->conn->mtu_bytes;
	uint32_t opcode = traits & IS_WRITE		 ? IBV_WR_RDMA_WRITE
			  : packet->operation == OP_READ ? IBV_WR_RDMA_READ
			  : traits & HAS_ATOMIC		 ? IBV_WR_ATOMIC_FETCH_AND_ADD
							 : IBV_WR_SEND;

	if (packet->operation == OP_UNSUPPORTED)
		return say(reason, "the device does not know its operation");
	if ((traits & (IS_SEND | IS_WRITE)) &&
	    (traits & IS_LAST ? packet->payload_bytes > mtu : packet->payload_bytes != mtu))
		return say(reason,
			   "a packet has %u bytes, and path_mtu here is %u; both ends must have "
			   "the same",
			   packet->payload_bytes, mtu);
	return qp->type != IBV_QPT_XRC_RECV &&
	       explain_remote_access(reason, node.tables, qp->shared, qp->pd, opcode,
				     traits & IS_FIRST ? &packet->range
						       : &qp->conn->responder.range);
}

void explain_refused_request(struct qp *qp, bool denied)
{
	const struct packet *packet = refused_packet(qp);
	struct reason reason = { 0 };

	qp->inspected.explained = true;
	if (has_own_requester(qp))
		return;
	say(&reason, "QP %#x, which was made here, has failed on %s from QP %#x: ", qp->number,
	    denied ? "an access without the right" : "an invalid request", qp->attr.dest_qp_num);
	if (!packet || !explain_packet(&reason, qp, packet))
		say(&reason, qp->conn ? "its packets do not make a request that the QP can serve"
				      : "with --check there, the peer says why");
	end_sentence(&reason);
	report(denied ? FINDING_REMOTE_ACCESS : FINDING_INVALID_REQUEST, ledger_stack(qp), &reason);
}
