/* The operations of the TCP link, and where each kind of frame goes. */
#include "device/tcp/conn.h"

struct sink *tcp_dispatch(struct stream *stream, const struct frame *frame, const char *payload)
{
	if (frame->kind == FRAME_HELLO)
		stream_take_hello(stream, frame, payload);
	else if (unlikely(!stream->node || (frame->kind == FRAME_MAD) == !stream->service))
		stream_end(stream, EPROTO);
	else if (frame->kind == FRAME_MAD)
		tcp_take_mad(stream, frame, payload);
	else if (frame->kind == FRAME_REQUEST)
		return tcp_take_request(stream, frame, payload);
	else if (frame->kind == FRAME_ACK || frame->kind == FRAME_RESPONSE)
		return tcp_take_response(stream, frame, payload);
	else if (frame->kind == FRAME_DATAGRAM)
		tcp_take_datagram(stream, frame, payload);
	else if (frame->kind == FRAME_GREETING)
		greeting_take(stream, frame);
	else
		greeting_take_welcome(stream, frame);
	return NULL;
}

static int attach(struct qp *qp, const struct ibv_qp_attr *attr)
{
	struct tcp_conn *conn = qp->link == &tcp_link ? tcp_conn_of(qp) : NULL;
	struct flow flow;
	uint8_t peer_port = device_route(qp_device(qp), &attr->ah_attr, &flow);
	int error = stream_listen(&flow, port_of_node(node.number), 0);

	/* If another program has the port, this node can still dial out. */
	if (error && error != EADDRINUSE)
		return error;
	if (conn) {
		greeting_end(conn);
	} else {
		if (!(conn = calloc(1, sizeof(*conn))))
			return ENOMEM;
		tcp_conn_of(qp) = conn;
		conn->qp = qp;
		conn->peer_qp_num = attr->dest_qp_num;
		tcp_requester_init(conn);
		tcp_responder_init(conn, attr->rq_psn);
	}
	conn->flow = flow;
	conn->port = attr->port_num;
	conn->peer_port = peer_port;
	greeting_start(conn);
	return 0;
}

static void start(struct qp *qp)
{
	tcp_conn_of(qp)->requester.oldest_psn = qp->attr.sq_psn;
}

static bool is_midway(const struct qp *qp)
{
	return tcp_conn_of(qp)->requester.offset_bytes;
}

static void query(const struct qp *qp, struct ibv_qp_attr *attr)
{
	attr->rq_psn = tcp_conn_of(qp)->responder.expected_psn;
	if (qp->state >= IBV_QPS_RTS)
		attr->sq_psn = next_psn(tcp_conn_of(qp));
}

static void halt(struct qp *qp)
{
	struct tcp_conn *conn = tcp_conn_of(qp);

	tcp_requester_rewind(conn);
	if (qp->state == IBV_QPS_SQE)
		return;
	tcp_responder_halt(conn);
	greeting_end(conn);
}

static void detach(struct qp *qp)
{
	struct tcp_conn *conn = tcp_conn_of(qp);

	greeting_end(conn);
	stream_hold(&conn->requester.stream, NULL);
	stream_hold(&conn->responder.stream, NULL);
	free(conn);
}

/* Only for set-up: polls read the streams in progress(). */
static bool take_in(struct shard *shard)
{
	if (shard == COMMON_SHARD && node.is_locked)
		streams_drain();
	return false;
}

static bool progress(struct shard *shard, bool by_program, bool *moved)
{
	return shard == COMMON_SHARD && streams_progress(by_program, moved);
}

static void attend(struct shard *shard, bool program_polls)
{
	if (shard == COMMON_SHARD)
		streams_attend(program_polls);
}

/* Without the node's lock it is one QP that is cut off, and halt() sees to that. */
static void revoke_memory(uint32_t key)
{
	(void)key;
	if (node.is_locked)
		list_for_each(link, &streams)
			stream_let_go_of_memory(container_of(link, struct stream, link));
}

static void stop(bool in_child)
{
	greetings_forget();
	dial_stop();
	streams_stop(in_child);
}

const struct link tcp_link = {
	.name = "tcp",
	.attach = attach,
	.start = start,
	.transmit = tcp_transmit,
	.is_midway = is_midway,
	.query = query,
	.halt = halt,
	.detach = detach,
	.is_wire = true,
	.open_datagrams = tcp_open_datagrams,
	.send_datagram = tcp_send_datagram,
	.take_in = take_in,
	.progress = progress,
	.attend = attend,
	.revoke = revoke_memory,
	.stop = stop,
};
