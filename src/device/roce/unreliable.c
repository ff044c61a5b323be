/* Sending what is never acknowledged: UC messages and datagrams. */
#include "device/core/mad.h"
#include "device/roce/conn.h"

#define RUN_PACKETS 256U

uint32_t conn_send_packet(struct conn *conn, const struct send_wqe *wqe,
			  const struct extents *local, uint32_t offset_bytes, uint32_t psn,
			  bool wants_ack)
{
	const struct opcode_rule *rule = &opcode_rules[wqe->opcode];
	uint32_t bytes = min_u32(wqe->length - offset_bytes, conn->mtu_bytes);
	bool last = offset_bytes + bytes == wqe->length;
	struct packet packet = conn_packet(conn,
					   message_operation(rule->remote_access, !offset_bytes,
							     last, opcode_has_imm(wqe->opcode)),
					   psn);

	if (unlikely(wqe->opcode == IBV_WR_SEND_WITH_INV) && last) {
		packet.operation = offset_bytes ? OP_SEND_LAST_INV : OP_SEND_ONLY_INV;
		packet.invalidate_rkey = wqe->invalidate_rkey;
	}
	packet.solicited = last && rule->uses_receive && (wqe->flags & IBV_SEND_SOLICITED);
	packet.wants_ack = wants_ack;
	packet.srq_num = wqe->destination;
	packet.range = (struct ibv_sge){ wqe->remote_addr, wqe->length, wqe->rkey };
	packet.imm = wqe->imm;
	packet.payload_bytes = bytes;
	wire_send(&conn->flow, &packet, local, offset_bytes);
	return bytes;
}

bool unreliable_advance(struct conn *conn)
{
	struct qp *qp = conn->qp;
	struct requester *requester = &conn->requester;
	uint32_t sent = 0;

	for (; sent < RUN_PACKETS && sq_may_advance(qp); sent++) {
		struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next);
		struct extents local;
		enum cause cause = sq_check_local(qp, wqe, &local);

		if (cause) {
			sq_fail(qp, cause);
			continue;
		}
		requester->offset_bytes += conn_send_packet(
			conn, wqe, &local, requester->offset_bytes, requester->next++, false);
		if (requester->offset_bytes == wqe->length) {
			requester->offset_bytes = 0;
			qp->sq.next++;
			sq_complete(qp);
		}
	}
	wire_flush();
	return sent;
}

int roce_send_datagram(struct qp *qp, struct send_wqe *wqe, const struct extents *local)
{
	struct flow flow = device_flow(qp_device(qp), &wqe->path);
	struct packet packet = {
		.transport = TRANSPORT_UD,
		.operation = message_operation(false, true, true, opcode_has_imm(wqe->opcode)),
		.solicited = wqe->flags & IBV_SEND_SOLICITED,
		.qp_num = wqe->destination,
		.psn = qp->attr.sq_psn,
		.qkey = wqe->qkey,
		.source_qp_num = qp->number,
		.imm = wqe->imm,
		.payload_bytes = wqe->length,
	};

	/* Without the port no reply could come, and that should not pass in silence. */
	if (!wire_buffer_bytes() && !node_is_held_for(COMMON_SHARD))
		return STEP_WAIT;
	if (wire_open())
		return CAUSE_NO_SOCKET;
	qp->attr.sq_psn = (qp->attr.sq_psn + 1) & PSN_MASK;
	wire_send(&flow, &packet, local, 0);
	return STEP_DONE;
}

void roce_send_mad(const struct flow *flow, const void *mad)
{
	static uint32_t psn;
	struct extents memory = { 1, { { .address = (uintptr_t)mad, .length = MAD_BYTES } } };
	struct packet packet = { .transport = TRANSPORT_UD,
				 .operation = OP_SEND_ONLY,
				 .qp_num = MAD_QP,
				 .psn = psn++,
				 .qkey = MAD_QKEY,
				 .source_qp_num = MAD_QP,
				 .payload_bytes = MAD_BYTES };

	/* By itself, because a batch goes whole to one process. */
	wire_flush();
	wire_send(flow, &packet, &memory, 0);
	wire_flush();
}
