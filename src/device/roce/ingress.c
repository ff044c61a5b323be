/* Checking a packet from the network and handing it to its QP. */
#include "device/core/mad.h"
#include "device/roce/conn.h"
#include "device/verbs/ah.h"
#include "device/verbs/multicast.h"

#define PROOF_PACKETS 256U
#define IN_INIT_NS (300 * NS_PER_MS) /* a little less than the usual time-out */

/*
 * Accepting any IPv4 identification leaves 16 bits of check. A peer that has long used only those
 * of a batch's segments is one like us, and is held to them.
 */
static bool trusts_identification(struct conn *conn, int32_t identification)
{
	bool plain = (uint32_t)identification < MAX_SEGMENTS;

	if (conn->plain_identifications < PROOF_PACKETS) {
		conn->plain_identifications = plain ? conn->plain_identifications + 1 : 0;
		return true;
	}
	return plain;
}

static void take_connected(struct conn *conn, const struct flow *flow, const struct packet *packet,
			   int32_t identification, uint64_t now_ns)
{
	struct qp *qp = conn->qp;

	if (packet->transport != conn->transport || !gid_equal(&flow->remote, &conn->flow.remote) ||
	    !gid_equal(&flow->local, &conn->flow.local) ||
	    !trusts_identification(conn, identification))
		return;
	if (packet_traits(packet) & IS_RESPONSE)
		requester_take(conn, packet, now_ns);
	else if (qp->type != IBV_QPT_XRC_SEND)
		responder_take(conn, packet);
}

static void take_datagram(struct qp *qp, const struct flow *flow, const struct packet *packet,
			  uint32_t length)
{
	struct ibv_grh grh;

	grh_from_ip(&grh, &flow->remote, &flow->local, flow, length);
	responder_take_datagram(
		&(struct target){ qp, qp->srq, qp->number, packet->source_qp_num, 0 },
		(struct request){ packet_traits(packet) & HAS_IMM ? IBV_WR_SEND_WITH_IMM
								  : IBV_WR_SEND,
				  true,
				  packet->solicited,
				  { packet->imm },
				  .bytes = packet->payload_bytes,
				  .payload = packet->payload },
		&(struct datagram){ packet->qkey, { .sl = roce_packet_kind(&grh) }, &grh });
}

static void take_multicast(const struct flow *flow, const struct packet *packet, uint32_t length)
{
	for (uint32_t i = 0; i < members_used(node.tables); i++) {
		uint32_t qp_num = member_of(&node.tables->members[i], &flow->local, 0);
		struct qp *qp = qp_num ? qp_at(qp_num) : NULL;

		if (qp && qp_device(qp)->ifindex == flow->ifindex && state_receives(qp->state))
			take_datagram(qp, flow, packet, length);
	}
}

/* Only this end can tell why these requests are dropped, since no NAK says it. */
static void tell_of_stray(const struct qp *qp, const struct flow *flow, const struct packet *packet,
			  uint64_t now_ns)
{
	static struct {
		uint32_t qp_num;
		uint64_t since_ns;
	} in_init;
	const union ibv_gid *peer = &qp->attr.ah_attr.grh.dgid;

	if (qp_waits_in_init(qp->number)) {
		if (in_init.qp_num != qp->number)
			in_init = (typeof(in_init)){ qp->number, now_ns };
		if (now_ns - in_init.since_ns > IN_INIT_NS)
			retry_tell("QP %#x gets requests from %s, but is still in INIT, and "
				   "receives only from RTR on",
				   qp->number, gid_to_text(&flow->remote).text);
	} else if (qp_shard(qp) == COMMON_SHARD && qp->link->is_wire && !qp->established &&
		   packet->psn == qp->attr.rq_psn && !gid_equal(&flow->remote, peer)) {
		retry_tell("QP %#x is aimed at %s, but its requests come from %s: RoCEv2 cannot "
			   "pass NAT",
			   qp->number, gid_to_text(peer).text, gid_to_text(&flow->remote).text);
	}
}

bool roce_take(const struct flow *flow, uint16_t source_port, const char *bytes, uint32_t length,
	       uint64_t now_ns)
{
	struct envelope envelope = { &flow->remote, &flow->local, source_port };
	struct packet packet = { 0 };

	if (!inspect_arrival(&envelope, flow, bytes, length) ||
	    !packet_decode(&packet, bytes, length))
		return false;

	int32_t identification = icrc_check(&envelope, bytes, length);
	struct qp *qp = qp_at(packet.qp_num);

	if (qp && qp->number == packet.qp_num &&
	    unlikely(identification < 0 || qp_waits_in_init(qp->number)))
		tell_of_stray(qp, flow, &packet, now_ns);
	if (identification < 0)
		return false;
	if (packet.qp_num == MAD_QP && packet.transport == TRANSPORT_UD &&
	    packet.qkey == MAD_QKEY && packet.payload_bytes == MAD_BYTES)
		cm_receive(flow, packet.payload);
	if (packet.qp_num == MULTICAST_QP && packet.transport == TRANSPORT_UD)
		take_multicast(flow, &packet, length);
	if (!qp || qp->number != packet.qp_num || qp_shard(qp) != COMMON_SHARD ||
	    !state_receives(qp->state))
		return false;
	if (unlikely(!conn_of(qp)) && qp->link->is_wire && packet.transport != TRANSPORT_UD &&
	    gid_equal(&flow->remote, &qp->attr.ah_attr.grh.dgid))
		link_fall_back(qp);
	if (conn_of(qp))
		take_connected(conn_of(qp), flow, &packet, identification, now_ns);
	else if (qp->type == IBV_QPT_UD && packet.transport == TRANSPORT_UD &&
		 device_is_roce(qp_device(qp)) && device_find_gid(qp_device(qp), &flow->local) >= 0)
		take_datagram(qp, flow, &packet, length);
	return true;
}
