/* The datagrams of adv0 between hosts, and those of any device between users. */
#include "device/tcp/conn.h"
#include "device/verbs/ah.h"
#include "device/verbs/sharding.h"

#define BACKLOG_BYTES (2 * MIB) /* beyond the socket's own; then the queue waits */
/* One stopped peer must not hold up a queue that serves many; after this its datagrams are lost. */
#define STALL_TIMEOUT_NS (250 * NS_PER_MS)
/* A QP's number is all that keeps a stranger out, so all strangers together get this many tries. */
#define MAX_GUESSES 16U

static struct {
	uint32_t qp_nums[MAX_GUESSES], count;
} guesses;

void tcp_open_datagrams(const struct qp *qp)
{
	const struct device *device = qp_device(qp);

	if (link_choice == LINK_LOCAL || (device_is_roce(device) && link_choice == LINK_WIRE))
		return;
	/* Without a port the QP still reaches this user's processes. */
	if (!gid_is_zero(&device->host))
		stream_listen(&(struct flow){ .local = device->host }, port_of_node(node.number),
			      0);
	stream_listen(&(struct flow){ .local = LOOPBACK_GID }, port_of_node(node.number), 0);
}

static int wait_or_drop(struct stream *stream)
{
	uint64_t now_ns = clock_now_ns();

	if (!stream->full_ns || stream->full_at_bytes != stream->written_bytes)
		stream->full_ns = now_ns;
	stream->full_at_bytes = stream->written_bytes;
	return now_ns - stream->full_ns < STALL_TIMEOUT_NS ? STEP_WAIT : CAUSE_PEER_STALLED;
}

/* A datagram that a fault has taken out of the stream. */
struct stray {
	struct flow flow;
	struct frame frame;
	char payload[WHOLE_PAYLOAD_BYTES];
};

/* The stream that the node at the other end of `dialled` has dialled in turn. */
static struct stream *find_twin(const struct stream *dialled)
{
	list_for_each(link, &streams) {
		struct stream *stream = container_of(link, struct stream, link);

		if (stream->node == dialled->node && !stream->dialled_port && !stream->service &&
		    !stream->error && stream->mark &&
		    gid_equal(&stream->flow.remote, &dialled->flow.remote) &&
		    gid_equal(&stream->flow.local, &dialled->flow.local) &&
		    stream->flow.traffic_class == dialled->flow.traffic_class)
			return stream;
	}
	return NULL;
}

/*
 * Each node dials, since only the port proves a peer's number. But with a stream for each direction
 * TCP's acknowledgements are packets of their own. So the datagrams on the one that is not
 * preferred have marks that cannot be guessed, which those on the other echo. An echo of the latest
 * proves who sent it, and that nothing can be overtaken; from then on the preferred stream carries
 * all.
 */
static struct stream *stream_for(const struct flow *flow, struct frame *frame)
{
	struct stream *stream = stream_dial(flow, port_of_node(node_of(frame->qp_num)), 0);

	if (!stream_is_open(stream))
		return stream;
	if (unlikely(!stream->carries_datagrams)) {
		stream->carries_datagrams = true;
		stream->mark = node_random();
		dial_start_timer();
	}

	struct stream *twin = find_twin(stream);

	if (stream_is_preferred(stream))
		frame->mark = twin ? twin->mark : 0;
	else if (twin && (twin->is_proven |= twin->mark == stream->mark))
		return twin;
	else
		frame->mark = ++stream->mark;
	return stream;
}

/* A refusal is not told of, since a peer that has ended gives one. */
bool tcp_check_datagrams(uint64_t now_ns)
{
	bool is_dialling = false;

	list_for_each(link, &streams) {
		const struct stream *stream = container_of(link, struct stream, link);

		if (!stream->carries_datagrams || stream->written_bytes)
			continue;
		if (now_ns - stream->opened_ns < LEAST_DIAL_NS)
			is_dialling = true;
		else if (stream_is_unheard(stream))
			retry_tell("datagrams for %s, TCP port %u, do not arrive: the host is down "
				   "or behind NAT, or a firewall drops the port",
				   gid_to_text(&stream->flow.remote).text, stream->dialled_port);
	}
	return is_dialling;
}

/* A corrupt one would fail its CRC. */
static void send_stray(const void *item, uint64_t damage)
{
	const struct stray *stray = item;
	struct frame frame = stray->frame;
	struct stream *stream = damage ? NULL : stream_for(&stray->flow, &frame);
	char *payload = stream ? stream_put(stream, &frame) : NULL;

	if (payload) {
		memcpy(payload, stray->payload, stray->frame.payload_bytes);
		stream_flush(stream);
	}
}

static void fill(char *payload, const struct qp *qp, const struct send_wqe *wqe,
		 const struct extents *local)
{
	struct ibv_grh grh;

	if (wqe->path.is_global) {
		grh_build(&grh, qp_device(qp), &wqe->path, wqe->length,
			  opcode_has_imm(wqe->opcode));
		payload = mempcpy(payload, &grh, GRH_BYTES);
	}
	extents_gather(local, 0, payload, wqe->length);
}

int tcp_send_datagram(struct qp *qp, struct send_wqe *wqe, const struct extents *local)
{
	const struct ibv_ah_attr *path = &wqe->path;
	struct flow flow;
	struct frame frame = {
		.kind = FRAME_DATAGRAM,
		.flags = (wqe->flags & IBV_SEND_SOLICITED ? FRAME_SOLICITED : 0) |
			 (path->is_global ? FRAME_HAS_GRH : 0),
		.opcode = wqe->opcode,
		.port = device_route(qp_device(qp), path, &flow),
		.payload_bytes = (path->is_global ? GRH_BYTES : 0) + wqe->length,
		.qp_num = wqe->destination,
		.source_qp_num = qp->number,
		.qkey = wqe->qkey,
		.imm = opcode_has_imm(wqe->opcode) ? be32toh(wqe->imm) : 0,
		.service_level = path->sl,
		.slid = device_lid(qp_device(qp), path->port_num, path->src_path_bits),
		.dlid = device_is_roce(qp_device(qp)) ? 0 : path->dlid,
	};
	struct fate fate;

	/* Making an address handle for another host has done this. */
	if (unlikely(qp_shard(qp) != COMMON_SHARD)) {
		if (!node_is_held_for(qp_shard(qp)))
			return STEP_WAIT;
		shard_gather_datagrams();
	}

	struct stream *stream = streams_are_started() ? stream_for(&flow, &frame) : NULL;

	if (!stream)
		return CAUSE_NO_SOCKET;
	if (stream->queued_bytes - stream->written_bytes > BACKLOG_BYTES)
		return wait_or_drop(stream);
	if (fault_strikes(&fate)) {
		struct stray stray = { flow, frame, "" };

		fill(stray.payload, qp, wqe, local);
		fault_carry_out(&fate, send_stray, &stray,
				offsetof(struct stray, payload) + frame.payload_bytes);
		return STEP_DONE;
	}

	char *payload = stream_put(stream, &frame);

	if (!payload)
		return CAUSE_NO_PROCESS;
	fill(payload, qp, wqe, local);
	if (qp->sq.next + 1 == qp->sq.head || !stream_has_room(stream))
		stream_flush(stream);
	return STEP_DONE;
}

static bool has_dialled(const union ibv_gid *host)
{
	list_for_each(link, &streams) {
		const struct stream *stream = container_of(link, struct stream, link);

		if (stream->dialled_port && !stream->service &&
		    gid_equal(&stream->flow.remote, host))
			return true;
	}
	return false;
}

static bool admits(struct stream *stream, const struct qp *qp, uint32_t qp_num)
{
	if (!stream->is_translated && has_dialled(&stream->flow.remote))
		return qp;
	if (guesses.count == MAX_GUESSES || qp)
		return guesses.count < MAX_GUESSES;
	for (uint32_t i = 0; i < guesses.count; i++)
		if (guesses.qp_nums[i] == qp_num)
			return false;
	/* A number of another node's cannot be right, and so is no try. */
	if (node_of(qp_num) == node.number)
		guesses.qp_nums[guesses.count++] = qp_num;
	return false;
}

void tcp_take_datagram(struct stream *stream, const struct frame *frame, const char *payload)
{
	struct qp *qp = qp_of_frame(frame);
	uint32_t grh_bytes = frame->flags & FRAME_HAS_GRH ? GRH_BYTES : 0;
	bool is_roce = !frame->slid;

	if (qp && (qp->type != IBV_QPT_UD || device_is_roce(qp_device(qp)) != is_roce ||
		   (is_roce && (!grh_bytes || !gid_equal(&stream->flow.local, &LOOPBACK_GID)))))
		qp = NULL;
	if (unlikely(!stream->knows_a_datagram_qp) && !admits(stream, qp, frame->qp_num))
		return;
	stream->knows_a_datagram_qp = true;
	stream->is_stranger = false;
	if (!stream->dialled_port)
		stream->mark = frame->mark;
	if (!qp || !state_receives(qp->state) || frame->port != qp->attr.port_num || ports_are_down)
		return;
	responder_take_datagram(
		&(struct target){ qp, qp->srq, qp->number, frame->source_qp_num & NUMBER_MASK, 0 },
		(struct request){ frame->opcode,
				  true,
				  frame->flags & FRAME_SOLICITED,
				  { htobe32(frame->imm) },
				  .bytes = frame->payload_bytes - grh_bytes,
				  .payload = payload + grh_bytes },
		&(struct datagram){
			frame->qkey,
			{ .slid = (uint16_t)frame->slid,
			  .sl = is_roce ? roce_packet_kind(payload) : frame->service_level & 0xf,
			  .dlid_path_bits = frame->dlid & PATH_BITS_MASK },
			grh_bytes ? payload : NULL });
}
