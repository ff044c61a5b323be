/* The operations of the RoCEv2 link. */
#include "device/roce/conn.h"

#include "device/roce/interfaces.h"
#include "device/roce/port.h"

#include <stdlib.h>

/* Enough for a fast local path; eight such senders fit in a 4 MiB socket. */
#define MODEST_WINDOW_BYTES (512U * 1024)

static uint8_t transport_of(enum ibv_qp_type type)
{
	return type == IBV_QPT_RC   ? TRANSPORT_RC
	       : type == IBV_QPT_UC ? TRANSPORT_UC
				    : TRANSPORT_XRC;
}

static int attach(struct qp *qp, const struct ibv_qp_attr *attr)
{
	int error = wire_open();

	if (error)
		return error;

	struct conn *conn = conn_of(qp);

	if (!conn) {
		if (!(conn = calloc(1, sizeof(*conn))))
			return ENOMEM;
		*(struct conn **)qp->link_state = conn;
		conn->qp = qp;
		conn->mtu_bytes = mtu_bytes(attr->path_mtu);
		conn->transport = transport_of(qp->type);
		conn->responder.expected = attr->rq_psn;
		list_init(&conn->owing_link);
	}
	conn->flow = device_flow(qp_device(qp), &attr->ah_attr);
	return 0;
}

static void start(struct qp *qp)
{
	struct requester *requester = &conn_of(qp)->requester;
	/* The peer's socket is taken to be like ours. */
	uint32_t window_bytes = min_u32(MODEST_WINDOW_BYTES, wire_buffer_bytes() / 2);

	requester->oldest = requester->executed = requester->next = qp->attr.sq_psn;
	requester->responses_checked = requester->resend = requester->resend_end = qp->attr.sq_psn;
	congestion_init(&requester->congestion, window_bytes / conn_of(qp)->mtu_bytes);
}

static void halt(struct qp *qp)
{
	struct conn *conn = conn_of(qp);

	conn->requester.offset_bytes = 0;
	if (qp->state == IBV_QPS_SQE)
		return;
	/* A card would have acknowledged all that the program has been given. */
	conn->responder.response_head = conn->responder.response_tail;
	responder_send_ack(conn);
	wire_flush();
	list_remove(&conn->owing_link);
	reorder_clear(&conn->responder.reorder);
}

static void detach(struct qp *qp)
{
	free(conn_of(qp)->requester.slots);
	free(conn_of(qp));
}

static bool is_midway(const struct qp *qp)
{
	return conn_of(qp)->requester.offset_bytes;
}

static void query(const struct qp *qp, struct ibv_qp_attr *attr)
{
	attr->rq_psn = conn_of(qp)->responder.expected & PSN_MASK;
	if (qp->state >= IBV_QPS_RTS)
		attr->sq_psn = conn_of(qp)->requester.next & PSN_MASK;
}

static void open_datagrams(const struct qp *qp)
{
	if (!device_is_roce(qp_device(qp)) || link_choice == LINK_LOCAL)
		return;
	port_show_headers();
	wire_open(); /* without the port the QP still reaches this host */
}

static int join_group(const struct qp *qp, const union ibv_gid *gid)
{
	return wire_join(gid, qp_device(qp)->ifindex);
}

static void leave_group(const struct qp *qp, const union ibv_gid *gid)
{
	wire_leave(gid, qp_device(qp)->ifindex);
}

/* Reads the socket, and sends the responses that are owed. */
static bool progress(struct shard *shard, bool by_program, bool *moved)
{
	bool more = false;

	if (shard != COMMON_SHARD)
		return false;
	*moved |= wire_receive(by_program, &more);
	more |= faults_release(moved);
	return responders_send_all(moved) || more;
}

static void attend(struct shard *shard, bool program_polls)
{
	if (shard == COMMON_SHARD)
		wire_attend(program_polls);
}

static void stop(bool in_child)
{
	responders_forget();
	faults_forget();
	interfaces_unwatch();
	wire_close(in_child);
}

const struct link roce_link = {
	.name = "roce",
	.attach = attach,
	.start = start,
	.transmit = roce_transmit,
	.is_midway = is_midway,
	.query = query,
	.halt = halt,
	.detach = detach,
	.is_wire = true,
	.open_datagrams = open_datagrams,
	.send_datagram = roce_send_datagram,
	.flush_datagrams = wire_flush,
	.join_group = join_group,
	.leave_group = leave_group,
	.progress = progress,
	.attend = attend,
	.stop = stop,
};
