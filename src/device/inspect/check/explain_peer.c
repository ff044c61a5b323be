/* Why nobody takes what a QP sends: the checks of the shm link's routes again, in words. */
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"
#include "device/roce/conn.h"
#include "device/verbs/responder.h"

#include <arpa/inet.h>

static bool was_answered(const struct qp *qp)
{
	return qp->established || qp->route.contacted || qp->route.doomed ||
	       (qp_is_reliable(qp) && qp->sq.done != qp->inspected.first_position);
}

static enum finding_kind explain_wire(struct reason *reason, const struct qp *qp)
{
	const union ibv_gid *gid = &qp->conn->flow.remote;
	char host[INET6_ADDRSTRLEN];

	if (gid_is_ipv4(gid))
		inet_ntop(AF_INET, gid->raw + IPV4_IN_GID, host, sizeof(host));
	else
		inet_ntop(AF_INET6, gid, host, sizeof(host));
	if (was_answered(qp)) {
		say(reason,
		    "QP %#x at %s has stopped answering. It has failed or ended, or the path drops "
		    "packets of %u bytes",
		    qp->attr.dest_qp_num, host, qp->conn->mtu_bytes);
		return FINDING_PEER_GONE;
	}
	say(reason,
	    "QP %#x at %s has never answered. It must be in RTR with dest_qp_num %#x and rq_psn "
	    "%#x; `adverb doctor %s` tests the path",
	    qp->attr.dest_qp_num, host, qp->number, qp->attr.sq_psn, host);
	return FINDING_NO_ANSWER;
}

static bool explain_lid(struct reason *reason, const struct device *device,
			const struct ibv_ah_attr *path)
{
	return !device_path_is_local(device, path) &&
	       say(reason, "dlid is %#x%s, and port 1 of %s has LID %#x and reaches only this host",
		   path->dlid, path->is_global ? " with a GRH" : "", device->ibv.name, device->lid);
}

static bool explain_kinship(struct reason *reason, const struct qp *qp, uint32_t number,
			    const struct shared_qp *peer)
{
	if (peer->type != (qp->type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : qp->type))
		return say(reason, "the peer, QP %#x, is of type %s", number,
			   type_name(peer->type));
	return peer->medium != qp->shared->medium &&
	       say(reason,
		   "the peer, QP %#x, is on another kind of device, or has another ADVERB_LINK",
		   number);
}

static bool explain_mismatch(struct reason *reason, const struct qp *qp,
			     const struct shared_qp *peer)
{
	uint32_t number = qp->attr.dest_qp_num;

	if (explain_kinship(reason, qp, number, peer))
		return true;
	if (peer->dest_qpn != qp->number)
		return say(reason, "the peer, QP %#x, is connected to QP %#x, not to this one",
			   number, peer->dest_qpn);
	if (qp_is_reliable(qp) && peer->rq_psn != qp->attr.sq_psn)
		return say(reason, "sq_psn is %#x here, and the peer, QP %#x, expects rq_psn %#x",
			   qp->attr.sq_psn, number, peer->rq_psn);
	if (peer->port != device_port_at(qp_device(qp), qp->attr.ah_attr.dlid))
		return say(reason,
			   "the peer, QP %#x, is on port %u, and dlid %#x is another port's",
			   number, peer->port, qp->attr.ah_attr.dlid);
	return qp_is_reliable(qp) && peer->peer_port != qp->attr.port_num &&
	       say(reason, "the dlid of the peer, QP %#x, does not lead back to this QP's port %u",
		   number, qp->attr.port_num);
}

/* The peer's state, with that of a missing one as RESET. */
static uint32_t state_of(const struct shared_qp *peer)
{
	return peer ? status_state(load_acquire(&peer->status)) : IBV_QPS_RESET;
}

static void explain_state(struct reason *reason, uint32_t number, bool has_process, uint32_t state)
{
	if (!has_process)
		say(reason,
		    "no process has QP %#x: it has ended or is in another fabric, or the number is "
		    "wrong",
		    number);
	else if (state & STATE_UNPLUGGED)
		say(reason, "a fault has taken the peer's port down");
	else if (state == IBV_QPS_INIT)
		say(reason, "the peer, QP %#x, is still in INIT, and receives only from RTR on",
		    number);
	else if (state == IBV_QPS_ERR)
		say(reason, "the peer, QP %#x, is in ERR: it has failed or disconnected", number);
	else
		say(reason, "QP %#x has been destroyed, is in RESET, or was never made", number);
}

enum finding_kind explain_silence(struct reason *reason, struct qp *qp)
{
	const struct shared_qp *peer =
		qp->route.doomed ? NULL : find_shared_qp(qp->attr.dest_qp_num);
	enum finding_kind gone = was_answered(qp) ? FINDING_PEER_GONE : FINDING_NO_ANSWER;
	uint32_t state = state_of(peer);

	if (qp->conn)
		return explain_wire(reason, qp);
	if (explain_lid(reason, qp_device(qp), &qp->attr.ah_attr))
		return FINDING_NO_ANSWER;
	if (!peer && was_answered(qp)) {
		say(reason, "the process that had the peer, QP %#x, has died or closed its device",
		    qp->attr.dest_qp_num);
		return FINDING_PEER_GONE;
	}
	if (peer && state_receives(state))
		return explain_mismatch(reason, qp, peer) ? gone : FINDING_KINDS;
	explain_state(reason, qp->attr.dest_qp_num, peer, state);
	if (state & STATE_UNPLUGGED)
		return FINDING_INJECTED;
	return state == IBV_QPS_ERR ? FINDING_PEER_GONE : gone;
}

enum finding_kind explain_lost_datagram(struct reason *reason, struct qp *qp,
					const struct send_wqe *wqe)
{
	const struct shared_qp *peer = find_shared_qp(wqe->destination);
	uint32_t state = state_of(peer);

	if (explain_lid(reason, qp_device(qp), &wqe->path))
		return FINDING_MISADDRESSED;
	if (!peer || !state_receives(state)) {
		explain_state(reason, wqe->destination, peer, state);
		return FINDING_DROPPED;
	}
	if (explain_kinship(reason, qp, wqe->destination, peer))
		return FINDING_MISADDRESSED;
	if (peer->qkey != wqe->qkey)
		say(reason, "remote_qkey is %#x, and QP %#x has the Q_Key %#x", wqe->qkey,
		    wqe->destination, peer->qkey);
	else if (peer->port != device_port_at(qp_device(qp), wqe->path.dlid))
		say(reason, "QP %#x is on port %u, and dlid %#x is another port's",
		    wqe->destination, peer->port, wqe->path.dlid);
	else
		return FINDING_KINDS;
	return FINDING_MISADDRESSED;
}
