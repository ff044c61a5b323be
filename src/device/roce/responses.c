/* What a responder sends: responses, and acknowledgements, which never overtake them. */
#include "device/roce/conn.h"

/* Another make of requester may ask for 2 GiB at once; that goes out bit by bit. */
#define RUN_PACKETS 256U

static struct list owing = { &owing, &owing };

static bool has_responses(const struct responder *responder)
{
	return responder->response_head != responder->response_tail;
}

static void owe(struct conn *conn)
{
	if (list_empty(&conn->owing_link))
		list_append(&owing, &conn->owing_link);
}

static struct packet response_packet(const struct conn *conn, uint8_t operation, uint32_t psn)
{
	struct packet packet = conn_packet(conn, operation, psn);

	packet.syndrome = SYNDROME_ACK | SYNDROME_NO_CREDITS;
	packet.msn = conn->responder.msn;
	return packet;
}

void responder_send_syndrome(struct conn *conn, uint8_t syndrome, uint32_t psn)
{
	struct packet packet = response_packet(conn, OP_ACKNOWLEDGE, psn);

	packet.syndrome = syndrome;
	wire_send(&conn->flow, &packet, NULL, 0);
	conn->responder.owes_ack = false;
}

void responder_owe_ack(struct conn *conn)
{
	conn->responder.owes_ack = true;
	owe(conn);
}

void responder_send_ack(struct conn *conn)
{
	struct responder *responder = &conn->responder;

	if (!responder->owes_ack || has_responses(responder))
		return;
	if (responder->gap)
		responder_send_syndrome(conn, SYNDROME_NAK | NAK_SEQUENCE, responder->expected);
	else
		responder_send_syndrome(conn, SYNDROME_ACK | SYNDROME_NO_CREDITS,
					responder->expected - 1);
}

void responder_enqueue(struct conn *conn, const struct response *response)
{
	struct responder *responder = &conn->responder;

	responder->responses[responder->response_tail++ % MAX_RESPONSES] = *response;
	owe(conn);
}

/* False if the memory has been deregistered since the request was admitted. */
static bool send_read_response(struct conn *conn, struct response *response)
{
	uint32_t bytes = min_u32(response->range.length, conn->mtu_bytes);
	bool last = bytes == response->range.length;
	struct packet packet =
		response_packet(conn,
				last ? (response->begun ? OP_RESPONSE_LAST : OP_RESPONSE_ONLY)
				     : (response->begun ? OP_RESPONSE_MIDDLE : OP_RESPONSE_FIRST),
				response->psn);
	struct ibv_sge part = { response->range.addr, bytes, response->range.lkey };
	struct extents memory;

	memory.count = 1;
	if (check_key(node.tables, conn->qp->shared, response->pd, &opcode_rules[IBV_WR_RDMA_READ],
		      part, memory.at))
		return false;
	packet.payload_bytes = bytes;
	wire_send(&conn->flow, &packet, &memory, 0);
	response->begun = true;
	response->psn++;
	response->range.addr += bytes;
	response->range.length -= bytes;
	return true;
}

bool responder_send_responses(struct conn *conn)
{
	struct responder *responder = &conn->responder;

	for (uint32_t sent = 0; sent < RUN_PACKETS && has_responses(responder); sent++) {
		struct response *response =
			&responder->responses[responder->response_head % MAX_RESPONSES];

		if (response->atomic) {
			struct packet packet =
				response_packet(conn, OP_ATOMIC_ACKNOWLEDGE, response->psn);

			packet.original = response->original;
			wire_send(&conn->flow, &packet, NULL, 0);
		} else if (!send_read_response(conn, response)) {
			responder_send_syndrome(conn, SYNDROME_NAK | NAK_ACCESS, response->psn);
			responder_refuse((struct target){ conn->qp, .qp_num = conn->qp->number },
					 IBV_WR_RDMA_READ, CAUSE_REMOTE_KEY, NULL);
			return false;
		}
		responder->response_head += response->atomic || !response->range.length;
	}
	return true;
}

bool responders_send_all(bool *moved)
{
	list_for_each(link, &owing) {
		struct conn *conn = container_of(link, struct conn, owing_link);
		struct responder *responder = &conn->responder;

		*moved |= has_responses(responder);
		if (!responder_send_responses(conn))
			continue;
		responder_send_ack(conn);
		if (!has_responses(responder))
			list_remove(link);
	}
	wire_flush();
	return !list_empty(&owing);
}

void responders_forget(void)
{
	list_init(&owing);
}
