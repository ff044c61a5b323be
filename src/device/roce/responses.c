/* What a responder sends: answers, and acknowledgements, which never overtake them. */
#include "device/roce/conn.h"

#include <sched.h>

/* Another make of requester may ask for 2 GiB at once; that goes out bit by bit. */
#define RUN_PACKETS 256U

static struct list owing = { &owing, &owing };

static bool has_answers(const struct responder *responder)
{
	return responder->reply_head != responder->reply_tail;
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

void reply_with_syndrome(struct conn *conn, uint8_t syndrome, uint32_t psn)
{
	struct packet packet = response_packet(conn, OP_ACKNOWLEDGE, psn);

	packet.syndrome = syndrome;
	wire_send(&conn->flow, &packet, NULL, 0);
	conn->responder.ack = ACK_NONE;
	conn->responder.unacked_packets = 0;
}

void reply_owe_ack(struct conn *conn, enum ack_need need, uint64_t now_ns)
{
	struct responder *responder = &conn->responder;

	if (!responder->ack)
		responder->ack_since_ns = now_ns;
	if (need > responder->ack)
		responder->ack = need;
	owe(conn);
}

void reply_pay_ack(struct conn *conn)
{
	struct responder *responder = &conn->responder;

	if (!responder->ack || has_answers(responder))
		return;
	if (responder->gap)
		reply_with_syndrome(conn, SYNDROME_NAK | NAK_SEQUENCE, responder->expected);
	else
		reply_with_syndrome(conn, SYNDROME_ACK | SYNDROME_NO_CREDITS,
				    responder->expected - 1);
}

bool reply_enqueue(struct conn *conn, const struct reply *reply)
{
	struct responder *responder = &conn->responder;

	if (responder->reply_tail - responder->reply_head == MAX_REPLIES)
		return false;
	responder->replies[responder->reply_tail++ % MAX_REPLIES] = *reply;
	owe(conn);
	return true;
}

/* False if the memory has been deregistered since the request was admitted. */
static bool send_read_response(struct conn *conn, struct reply *reply)
{
	uint32_t bytes = min_u32(reply->range.length, conn->mtu_bytes);
	bool last = bytes == reply->range.length;
	struct packet packet =
		response_packet(conn,
				last ? (reply->begun ? OP_RESPONSE_LAST : OP_RESPONSE_ONLY)
				     : (reply->begun ? OP_RESPONSE_MIDDLE : OP_RESPONSE_FIRST),
				reply->psn);
	struct ibv_sge part = { reply->range.addr, bytes, reply->range.lkey };
	struct extents memory;

	memory.count = 1;
	if (check_key(node.tables, conn->qp->shared, reply->pd, &opcode_rules[IBV_WR_RDMA_READ],
		      part, memory.at))
		return false;
	packet.payload_bytes = bytes;
	wire_send(&conn->flow, &packet, &memory, 0);
	reply->begun = true;
	reply->psn++;
	reply->range.addr += bytes;
	reply->range.length -= bytes;
	return true;
}

bool reply_send_answers(struct conn *conn)
{
	struct responder *responder = &conn->responder;

	for (uint32_t sent = 0; sent < RUN_PACKETS && has_answers(responder); sent++) {
		struct reply *reply = &responder->replies[responder->reply_head % MAX_REPLIES];

		if (reply->atomic) {
			struct packet packet =
				response_packet(conn, OP_ATOMIC_ACKNOWLEDGE, reply->psn);

			packet.original = reply->original;
			wire_send(&conn->flow, &packet, NULL, 0);
		} else if (!send_read_response(conn, reply)) {
			reply_with_syndrome(conn, SYNDROME_NAK | NAK_ACCESS, reply->psn);
			responder_refuse(conn_target(conn, NULL), CAUSE_REMOTE_KEY, NULL);
			return false;
		}
		responder->reply_head += reply->atomic || !reply->range.length;
	}
	return true;
}

bool replies_send_all(uint64_t lazy_ns, bool *moved)
{
	list_for_each(link, &owing) {
		struct conn *conn = container_of(link, struct conn, owing_link);
		struct responder *responder = &conn->responder;

		*moved |= has_answers(responder);
		if (!reply_send_answers(conn))
			continue;
		if (responder->ack != ACK_LAZY ||
		    wire_now_ns() - responder->ack_since_ns >= lazy_ns)
			reply_pay_ack(conn);
		if (!responder->ack && !has_answers(responder))
			list_remove(link);
	}
	wire_flush();
	return !list_empty(&owing);
}

void replies_forget(void)
{
	list_init(&owing);
}

/* A program may end as soon as it has its last message, whose sender still waits to hear so. */
static __attribute__((destructor)) void pay_acks_at_exit(void)
{
	bool moved = false;

	for (int tries = 0; tries < 1000 && load_relaxed(&COMMON_SHARD->work_pending);
	     tries++, sched_yield())
		if (node_try_lock()) {
			replies_send_all(0, &moved);
			node_unlock();
			return;
		}
}
