/* The words for each cause for which nobody takes what a QP sends. */
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"
#include "device/tcp/tcp.h"

static bool has_had_contact(const struct qp *qp)
{
	return qp->established ||
	       (qp->link == &shm_link && (route_of(qp)->contacted || route_of(qp)->doomed)) ||
	       (qp_is_reliable(qp) && qp->sq.done != qp->inspected.first_position);
}

static enum finding_kind explain_wire(struct reason *reason, const struct qp *qp)
{
	struct address_text address = gid_to_text(&conn_of(qp)->flow.remote);
	const char *host = address.text;

	if (has_had_contact(qp)) {
		say(reason,
		    "QP %#x at %s has stopped answering. It has failed or ended, or the path drops "
		    "packets of %u bytes",
		    qp->attr.dest_qp_num, host, conn_of(qp)->mtu_bytes);
		return FINDING_PEER_GONE;
	}
	say(reason,
	    "QP %#x at %s has never answered. It must be in RTR with dest_qp_num %#x and rq_psn "
	    "%#x; `adverb doctor %s` tests the path",
	    qp->attr.dest_qp_num, host, qp->number, qp->attr.sq_psn, host);
	return FINDING_NO_ANSWER;
}

static enum finding_kind explain_state(struct reason *reason, uint32_t number, uint32_t state,
				       enum finding_kind otherwise)
{
	if (state & STATE_UNPLUGGED)
		return say(reason, "a fault has taken the peer's port down") ? FINDING_INJECTED
									     : otherwise;
	if (state == IBV_QPS_INIT)
		say(reason, "the peer, QP %#x, is still in INIT, and receives only from RTR on",
		    number);
	else if (state == IBV_QPS_ERR)
		say(reason, "the peer, QP %#x, is in ERR: it has failed or disconnected", number);
	else if (state == IBV_QPS_RESET)
		say(reason, "QP %#x has been destroyed, is in RESET, or was never made", number);
	else
		say(reason,
		    "the peer, QP %#x, was not ready, or was being reset, for all of the retries",
		    number);
	return state == IBV_QPS_ERR ? FINDING_PEER_GONE : otherwise;
}

static void explain_mismatch(struct reason *reason, const struct qp *qp, const struct send_wqe *wqe,
			     uint32_t number, const struct shared_qp *peer, enum cause cause)
{
	if (cause == CAUSE_PEER_TYPE)
		say(reason, "the peer, QP %#x, is of type %s", number, type_name(peer->type));
	else if (cause == CAUSE_PEER_MEDIUM)
		say(reason,
		    "the peer, QP %#x, is on another kind of device, or has another ADVERB_LINK",
		    number);
	else if (cause == CAUSE_PEER_CONNECTED_ELSEWHERE)
		say(reason, "the peer, QP %#x, is connected to QP %#x, not to this one", number,
		    peer->dest_qpn);
	else if (cause == CAUSE_PEER_PSN)
		say(reason, "sq_psn is %#x here, and the peer, QP %#x, expects rq_psn %#x",
		    qp->attr.sq_psn, number, peer->rq_psn);
	else if (cause == CAUSE_PEER_PORT)
		say(reason, "the peer, QP %#x, is on port %u, and dlid %#x is another port's",
		    number, peer->port,
		    qp->type == IBV_QPT_UD ? wqe->path.dlid : qp->attr.ah_attr.dlid);
	else if (cause == CAUSE_NO_WAY_BACK)
		say(reason, "the dlid of the peer, QP %#x, does not lead back to this QP's port %u",
		    number, qp->attr.port_num);
	else
		say(reason, "remote_qkey is %#x, and QP %#x has the Q_Key %#x", wqe->qkey, number,
		    peer->qkey);
}

enum finding_kind say_no_responder(struct reason *reason, const struct qp *qp,
				   const struct send_wqe *wqe, enum cause cause)
{
	bool is_datagram = qp->type == IBV_QPT_UD, is_gone = !is_datagram && has_had_contact(qp);
	uint32_t number = is_datagram ? wqe->destination : qp->attr.dest_qp_num;
	const struct ibv_ah_attr *path = is_datagram ? &wqe->path : &qp->attr.ah_attr;
	const struct shared_qp *peer = find_shared_qp(number);
	const struct device *device = qp_device(qp);
	enum finding_kind absent = is_datagram || is_gone ? FINDING_PEER_GONE : FINDING_NO_ANSWER;
	enum finding_kind wrong = is_datagram ? FINDING_MISADDRESSED : absent;

	if (conn_of(qp))
		return explain_wire(reason, qp);
	if (qp->link == &tcp_link) {
		char text[TCP_EXPLANATION_BYTES];

		tcp_explain(qp, text);
		say(reason, "%s", text);
		return absent;
	}
	if (cause == CAUSE_WRONG_LID) {
		say(reason, "dlid is %#x%s, which leads to no host; port 1 of %s has LID %#x",
		    path->dlid, path->is_global ? " with a GRH" : "", device->ibv.name,
		    device->lid);
		return is_datagram ? FINDING_MISADDRESSED : FINDING_NO_ANSWER;
	}
	if (cause == CAUSE_PEER_STALLED) {
		say(reason, "the peer's process is not taking messages in");
	} else if ((cause == CAUSE_NO_PROCESS || !peer) && is_gone) {
		say(reason, "the process that had the peer, QP %#x, has died or closed its device",
		    number);
	} else if (cause == CAUSE_NO_PROCESS || !peer) {
		say(reason,
		    "no process has QP %#x: it has ended or is in another fabric, or the number is "
		    "wrong",
		    number);
	} else if (cause == CAUSE_PEER_STATE || cause == CAUSE_PEER_RESTARTED) {
		return explain_state(reason, number, status_state(load_acquire(&peer->status)),
				     absent);
	} else {
		explain_mismatch(reason, qp, wqe, number, peer, cause);
		return wrong;
	}
	return absent;
}
