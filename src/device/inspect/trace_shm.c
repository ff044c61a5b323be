/*
 * Shared memory carries no packets, so the requester writes those that two cards would have
 * exchanged: its request when that is posted, and the response when it completes.
 */
#include "device/inspect/internal.h"
#include "device/inspect/trace.h"

#define FIRST_SOURCE_PORT 0xc000U

/* An InfiniBand port appears as 127.0.H.L, with the two bytes of its LID. */
static union ibv_gid address_of_lid(uint16_t lid)
{
	return gid_from_ipv4((uint8_t[]){ 127, 0, (uint8_t)(lid >> 8), (uint8_t)lid });
}

static void emit(const struct qp *qp, const struct ibv_ah_attr *path, const struct packet *packet,
		 const struct extents *memory, uint32_t offset_bytes)
{
	const struct device *device = qp_device(qp);
	bool inbound = packet_traits(packet) & IS_RESPONSE;
	struct flow flow = { 0 };
	char bytes[MAX_PACKET_BYTES];

	if (device_is_roce(device)) {
		flow = device_flow(device, path);
	} else {
		flow.local =
			address_of_lid(device_lid(device, qp->attr.port_num, path->src_path_bits));
		flow.remote = address_of_lid(path->dlid);
	}

	uint32_t sender = inbound ? qp->attr.dest_qp_num : qp->number;
	struct envelope envelope = { inbound ? &flow.remote : &flow.local,
				     inbound ? &flow.local : &flow.remote,
				     (uint16_t)(FIRST_SOURCE_PORT | index_of(sender)) };

	extents_gather(memory, offset_bytes, packet_encode(packet, bytes), packet->payload_bytes);
	icrc_seal(&envelope, 0, bytes, packet_bytes(packet));
	trace_packet(&envelope, &flow, 0, bytes, packet_bytes(packet), inbound);
}

static uint8_t transport_of(const struct qp *qp)
{
	static const uint8_t transports[] = { [IBV_QPT_RC] = TRANSPORT_RC,
					      [IBV_QPT_UC] = TRANSPORT_UC,
					      [IBV_QPT_UD] = TRANSPORT_UD,
					      [IBV_QPT_XRC_SEND] = TRANSPORT_XRC };

	return transports[qp->type];
}

static uint32_t payload_bytes_of(const struct qp *qp)
{
	return qp->type == IBV_QPT_UD ? MTU_BYTES : mtu_bytes(qp->attr.path_mtu);
}

static uint32_t psns_of(const struct qp *qp, const struct send_wqe *wqe)
{
	return wqe->length ? (wqe->length - 1) / payload_bytes_of(qp) + 1 : 1;
}

/* Whether a card would put it on the wire, and this device does not. */
static bool is_traced(struct qp *qp, struct send_wqe *wqe, struct extents *local)
{
	return !conn_of(qp) && !opcode_rules[wqe->opcode].local &&
	       (qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_SQD) &&
	       (qp->type != IBV_QPT_UD || !device_is_roce(qp_device(qp)) ||
		device_path_is_local(qp_device(qp), &wqe->path)) &&
	       !sq_check_local(qp, wqe, local);
}

static uint8_t request_operation(uint32_t opcode)
{
	if (opcode == IBV_WR_RDMA_READ)
		return OP_READ;
	return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ? OP_FETCH_ADD : OP_COMPARE_SWAP;
}

void trace_request(struct qp *qp, uint32_t position)
{
	struct send_wqe *wqe = sq_wqe(&qp->sq, position);
	const struct opcode_rule *rule = &opcode_rules[wqe->opcode];
	struct inspected_request *request = inspected_at(qp, position);
	bool datagram = qp->type == IBV_QPT_UD, adds = wqe->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	struct extents local;

	request->traced = is_traced(qp, wqe, &local);
	if (!request->traced)
		return;
	request->psn = qp->attr.sq_psn + qp->inspected.traced_psns;
	qp->inspected.traced_psns += psns_of(qp, wqe);

	struct packet packet = { .transport = transport_of(qp),
				 .qp_num = datagram ? wqe->destination : qp->attr.dest_qp_num,
				 .psn = request->psn,
				 .qkey = wqe->qkey,
				 .source_qp_num = qp->number,
				 .srq_num = wqe->destination,
				 .range = { wqe->remote_addr, wqe->length, wqe->rkey },
				 .swap_add = adds ? wqe->compare_add : wqe->swap,
				 .compare = adds ? 0 : wqe->compare_add,
				 .invalidate_rkey = wqe->invalidate_rkey,
				 .imm = wqe->imm };

	for (uint32_t offset = 0, last = false; !last;
	     offset += packet.payload_bytes, packet.psn++) {
		packet.payload_bytes =
			rule->has_response ? 0
					   : min_u32(wqe->length - offset, payload_bytes_of(qp));
		last = rule->has_response || offset + packet.payload_bytes == wqe->length;
		packet.operation = rule->has_response
					   ? request_operation(wqe->opcode)
					   : message_operation(rule->remote_access, !offset, last,
							       opcode_has_imm(wqe->opcode));
		if (last && wqe->opcode == IBV_WR_SEND_WITH_INV)
			packet.operation = offset ? OP_SEND_LAST_INV : OP_SEND_ONLY_INV;
		packet.solicited = last && rule->uses_receive && (wqe->flags & IBV_SEND_SOLICITED);
		packet.wants_ack = last && qp_is_reliable(qp);
		emit(qp, datagram ? &wqe->path : &qp->attr.ah_attr, &packet, &local, offset);
	}
}

/* 0 if no packet says so. */
static uint8_t syndrome_of(const struct qp *qp, enum ibv_wc_status status)
{
	switch (status) {
	case IBV_WC_SUCCESS:
		return SYNDROME_ACK | SYNDROME_NO_CREDITS;
	case IBV_WC_RNR_RETRY_EXC_ERR:
		return SYNDROME_RNR |
		       (known_responder(qp) ? known_responder(qp)->min_rnr_timer : 0);
	case IBV_WC_REM_INV_REQ_ERR:
		return SYNDROME_NAK | NAK_INVALID;
	case IBV_WC_REM_ACCESS_ERR:
		return SYNDROME_NAK | NAK_ACCESS;
	case IBV_WC_REM_OP_ERR:
		return SYNDROME_NAK | NAK_OPERATION;
	default:
		return 0;
	}
}

static void emit_read_responses(const struct qp *qp, struct packet *packet,
				const struct extents *local, uint32_t length)
{
	for (uint32_t offset = 0, last = false; !last;
	     offset += packet->payload_bytes, packet->psn++) {
		packet->payload_bytes = min_u32(length - offset, payload_bytes_of(qp));
		last = offset + packet->payload_bytes == length;
		packet->operation = last ? (offset ? OP_RESPONSE_LAST : OP_RESPONSE_ONLY)
					 : (offset ? OP_RESPONSE_MIDDLE : OP_RESPONSE_FIRST);
		emit(qp, &qp->attr.ah_attr, packet, local, offset);
	}
}

void trace_response(struct qp *qp, uint32_t position, enum ibv_wc_status status)
{
	struct send_wqe *wqe = sq_wqe(&qp->sq, position);
	struct extents local;

	if (!qp->inspected.requests || !inspected_at(qp, position)->traced || !qp_is_reliable(qp) ||
	    !syndrome_of(qp, status) || sq_check_local(qp, wqe, &local))
		return;

	struct packet packet = { .transport = transport_of(qp),
				 .operation = OP_ACKNOWLEDGE,
				 .qp_num = qp->number,
				 .psn = inspected_at(qp, position)->psn,
				 .syndrome = syndrome_of(qp, status),
				 .msn = position - qp->inspected.first_position + !status };

	if (!status && wqe->opcode == IBV_WR_RDMA_READ) {
		emit_read_responses(qp, &packet, &local, wqe->length);
		return;
	}
	if (!status && opcode_rules[wqe->opcode].atomic) {
		packet.operation = OP_ATOMIC_ACKNOWLEDGE;
		extents_gather(&local, 0, &packet.original, sizeof(packet.original));
	} else if (!status) {
		packet.psn += psns_of(qp, wqe) - 1;
	}
	emit(qp, &qp->attr.ah_attr, &packet, &local, 0);
}
