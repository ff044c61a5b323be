/*
 * The requester's end of a connection. The stream loses nothing, so a request is sent again only
 * after a NAK, and with it all that followed.
 */
#include "device/tcp/conn.h"

#define BULK_BYTES (256U * 1024)
#define BATCHED_POSTS 16U
#define CHECK_NS (250 * NS_PER_MS) /* between looks at whether a quiet peer's host is there */

static struct tcp_conn *conn_of_sink(struct sink *sink)
{
	return container_of(sink, struct tcp_conn, requester.sink);
}

static bool is_in_flight(const struct tcp_conn *conn)
{
	return conn->qp->sq.done != conn->qp->sq.next || conn->requester.offset_bytes;
}

void tcp_requester_rewind(struct tcp_conn *conn)
{
	struct tcp_requester *requester = &conn->requester;

	stream_let_go_of_memory(requester->stream);
	if (requester->stream && requester->stream->sink == &requester->sink)
		requester->stream->sink = NULL;
	list_remove(&requester->source.link);
	conn->qp->sq.next = conn->qp->sq.done;
	requester->attempt++;
	requester->offset_bytes = requester->response_bytes = 0;
	requester->responses_due = requester->long_responses_due = 0;
}

/* A long READ is carried out bit by bit, so whatever could change its bytes waits for it. */
static bool may_send(struct tcp_conn *conn)
{
	struct qp *qp = conn->qp;
	const struct tcp_requester *requester = &conn->requester;

	if (!sq_may_advance(qp) ||
	    unlikely(qp->stall.rnr_until_ns || (qp->stall.rnr_tries && qp->sq.next != qp->sq.done)))
		return false;
	if (likely(!requester->responses_due) || requester->offset_bytes)
		return true;

	const struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next);

	return !(wqe->flags & IBV_SEND_FENCE) &&
	       (wqe->opcode == IBV_WR_RDMA_READ || !requester->long_responses_due) &&
	       (!opcode_rules[wqe->opcode].has_response ||
		requester->responses_due < qp->attr.max_rd_atomic);
}

static void send_part(struct tcp_conn *conn, const struct send_wqe *wqe,
		      const struct extents *local)
{
	struct tcp_requester *requester = &conn->requester;
	const struct opcode_rule *rule = &opcode_rules[wqe->opcode];
	struct frame frame = {
		.kind = FRAME_REQUEST,
		.flags = (requester->offset_bytes ? 0 : FRAME_FIRST) |
			 (wqe->flags & IBV_SEND_SOLICITED ? FRAME_SOLICITED : 0),
		.opcode = wqe->opcode,
		.qp_num = conn->peer_qp_num,
		.source_qp_num = conn->qp->number,
		.psn = next_psn(conn),
		.attempt = requester->attempt,
		.imm = opcode_has_imm(wqe->opcode) ? be32toh(wqe->imm)
		       : rule->receive_flags	   ? wqe->invalidate_rkey
						   : 0,
		.srq_num = conn->qp->type == IBV_QPT_XRC_SEND ? wqe->destination : 0,
		.length = wqe->length,
		.rkey = rule->remote_access ? wqe->rkey : 0,
		.address = rule->remote_access ? wqe->remote_addr : 0,
	};

	if (rule->has_response) {
		uint64_t operands[] = { htole64(wqe->compare_add), htole64(wqe->swap) };

		frame.payload_bytes = rule->atomic ? sizeof(operands) : 0;

		char *payload = stream_put(requester->stream, &frame);

		if (payload)
			memcpy(payload, operands, frame.payload_bytes);
		requester->responses_due++;
		requester->long_responses_due += wqe->length > COPIED_BYTES;
	} else {
		frame.payload_bytes = min_u32(wqe->length - requester->offset_bytes, PART_BYTES);
		stream_put_memory(requester->stream, &frame, local, requester->offset_bytes);
		requester->offset_bytes += frame.payload_bytes;
		if (requester->offset_bytes < wqe->length)
			return;
	}
	requester->offset_bytes = 0;
	requester->left_at_bytes = requester->stream->queued_bytes;
	conn->qp->sq.next++;
}

static enum cause check_next(struct qp *qp, struct extents *local)
{
	struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next);
	enum cause cause = sq_check_local(qp, wqe, local);

	return sq_fails_late(&qp->sq, wqe, cause) ? CAUSE_NONE : cause;
}

static bool fill(struct source *source)
{
	struct tcp_conn *conn = container_of(source, struct tcp_conn, requester.source);
	struct qp *qp = conn->qp;

	while (may_send(conn)) {
		struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next);
		struct extents local;

		if (!stream_has_room(conn->requester.stream))
			return true;
		if (unlikely(check_next(qp, &local)))
			break; /* it fails in tcp_transmit(), when it is the oldest */
		send_part(conn, wqe, &local);
	}
	return false;
}

static void complete_oldest(struct tcp_conn *conn)
{
	conn->requester.oldest_psn++;
	conn->stuck_ns = 0;
	if (unlikely(conn->qp->stall.rnr_tries))
		conn->qp->stall = (struct stall){ 0 };
	sq_complete(conn->qp);
}

static void take_part(struct sink *sink, const char *payload, uint32_t bytes)
{
	struct tcp_conn *conn = conn_of_sink(sink);
	struct tcp_requester *requester = &conn->requester;
	struct send_wqe *wqe = sq_wqe(&conn->qp->sq, conn->qp->sq.done);
	enum cause cause = payload ? sq_place_response(conn->qp, wqe, requester->response_bytes,
						       payload, bytes)
				   : CAUSE_NONE;

	if (unlikely(cause)) {
		sq_fail(conn->qp, cause);
	} else if ((requester->response_bytes += bytes) == wqe->length) {
		requester->response_bytes = 0;
		requester->responses_due--;
		requester->long_responses_due -= wqe->length > COPIED_BYTES;
		complete_oldest(conn);
	}
}

static bool locate_part(struct sink *sink, uint32_t bytes, struct extents *memory, uint32_t *offset)
{
	struct tcp_conn *conn = conn_of_sink(sink);

	(void)bytes;
	*offset = conn->requester.response_bytes;
	return !sq_check_local(conn->qp, sq_wqe(&conn->qp->sq, conn->qp->sq.done), memory);
}

static void take_nak(struct tcp_conn *conn, const struct frame *frame)
{
	if (frame->nak <= NAK_OPERATION) {
		sq_fail(conn->qp, cause_of_nak(frame->nak));
		return;
	}
	tcp_requester_rewind(conn);
	if (frame->nak == NAK_RNR) {
		conn->stuck_ns = 0;
		if (!retry_after_rnr(conn->qp, frame->rnr_timer, clock_now_ns()))
			sq_fail(conn->qp, CAUSE_NO_RECEIVE);
	} else if (frame->nak != NAK_AGAIN) {
		stats_add(conn->qp->stats, STATS_QP_RETRIES, 1);
		conn->trouble = TROUBLE_NAK + frame->nak;
		stream_hold(&conn->stream, NULL);
	}
}

struct sink *tcp_take_response(struct stream *stream, const struct frame *frame,
			       const char *payload)
{
	struct qp *qp = qp_of_frame(frame);
	struct tcp_conn *conn = qp && qp->link == &tcp_link ? tcp_conn_of(qp) : NULL;

	if (!conn || conn->requester.stream != stream || !qp_is_reliable(qp) ||
	    frame->attempt != conn->requester.attempt)
		return NULL;

	struct sq *sq = &qp->sq;
	/* Of the requests before its PSN. A QP that is not there acknowledges nothing. */
	uint32_t count =
		frame->nak >= NAK_NO_QP ? 0 : (frame->psn - conn->requester.oldest_psn) & PSN_MASK;

	if (count > sq->next - sq->done)
		return NULL;
	for (; count && !opcode_rules[sq_wqe(sq, sq->done)->opcode].has_response; count--)
		complete_oldest(conn);
	if (!is_in_flight(conn) || (frame->kind == FRAME_ACK && !frame->nak))
		return NULL;

	const struct send_wqe *wqe = sq_wqe(sq, sq->done);
	const struct opcode_rule *rule = &opcode_rules[wqe->opcode];
	uint64_t original;

	if (!count && frame->nak) {
		take_nak(conn, frame);
	} else if (count || !rule->has_response ||
		   frame->payload_bytes > wqe->length - conn->requester.response_bytes ||
		   (rule->atomic && frame->payload_bytes != sizeof(original))) {
		sq_fail(qp, CAUSE_BAD_RESPONSE);
	} else if (rule->atomic) {
		memcpy(&original, payload, sizeof(original));
		original = le64toh(original);
		take_part(&conn->requester.sink, (const char *)&original, sizeof(original));
	} else {
		return &conn->requester.sink;
	}
	return NULL;
}

void tcp_requester_init(struct tcp_conn *conn)
{
	conn->requester = (struct tcp_requester){ .source.fill = fill,
						  .sink = { take_part, locate_part },
						  .attempt = (uint32_t)node_random() };
	list_init(&conn->requester.source.link);
}

/* Nobody can say which of the requests in flight were carried out, so RC sends none again. */
static void lose_stream(struct tcp_conn *conn)
{
	struct qp *qp = conn->qp;

	if (qp_is_reliable(qp) && is_in_flight(conn)) {
		conn->trouble = TROUBLE_LOST;
		stream_hold(&conn->greeted, NULL);
	}
	while (!qp_is_reliable(qp) && qp->sq.done != qp->sq.next)
		sq_complete(qp);
	tcp_requester_rewind(conn);
	stream_hold(&conn->requester.stream, NULL);
}

/* Changes to the stream that both ends prefer when nothing could be overtaken. */
static bool has_stream(struct tcp_conn *conn)
{
	struct tcp_requester *requester = &conn->requester;

	if (likely(requester->stream == conn->stream && stream_is_open(conn->stream)))
		return true;
	if (requester->stream && !stream_is_open(requester->stream))
		lose_stream(conn);
	if (is_in_flight(conn) || (requester->stream && !qp_is_reliable(conn->qp)))
		return true;
	if (!stream_is_open(conn->stream) || conn->trouble == TROUBLE_LOST)
		return false;
	list_remove(&requester->source.link);
	stream_hold(&requester->stream, conn->stream);
	return true;
}

static void check_time(struct tcp_conn *conn, uint64_t now_ns)
{
	struct qp *qp = conn->qp;
	struct tcp_requester *requester = &conn->requester;

	if (unlikely(qp->stall.rnr_until_ns) && now_ns >= qp->stall.rnr_until_ns)
		qp->stall.rnr_until_ns = 0;
	if (requester->quiet_position != qp->sq.done || !requester->quiet_ns) {
		requester->quiet_position = qp->sq.done;
		requester->quiet_ns = now_ns;
	}
	if (likely(now_ns - requester->quiet_ns < CHECK_NS) || now_ns < requester->next_check_ns)
		return;
	requester->next_check_ns = now_ns + CHECK_NS;
	if (qp_is_reliable(qp) && qp->sq.done != qp->sq.head &&
	    retry_has_timed_out(qp, now_ns - requester->quiet_ns, 0) &&
	    stream_is_unheard(requester->stream)) {
		conn->trouble = TROUBLE_UNHEARD;
		conn->stuck_ns = requester->quiet_ns;
		greeting_give_up(conn);
	}
}

/*
 * A server replies on one QP after another. From the third since the stream was last read, short
 * replies leave together: with a later one, or the next poll, or when an acknowledgement comes.
 */
static bool joins_batch(struct qp *qp, struct stream *stream)
{
	return qp_is_reliable(qp) && qp->sq.head - qp->sq.next == 1 &&
	       sq_wqe(&qp->sq, qp->sq.next)->length <= COPIED_BYTES && ++stream->posts > 2 &&
	       stream->posts % BATCHED_POSTS;
}

bool tcp_transmit(struct qp *qp, bool posting)
{
	struct tcp_conn *conn = tcp_conn_of(qp);
	struct tcp_requester *requester = &conn->requester;
	struct sq *sq = &qp->sq;
	bool moved = false, is_connected = has_stream(conn);
	struct extents local;
	enum cause cause;

	if (sq->done == sq->next && sq_may_advance(qp) &&
	    unlikely(cause = check_next(qp, &local))) {
		sq_fail(qp, cause);
		return true;
	}
	if (unlikely(!is_connected)) {
		if (sq_may_advance(qp))
			greeting_seek_peer(conn, clock_now_ns());
		return false;
	}
	if (!posting)
		check_time(conn, clock_now_ns());
	if (is_in_flight(conn) && sq_wqe(sq, sq->done)->length >= BULK_BYTES)
		qp_shard(qp)->awaits_bulk = true;
	if (list_empty(&requester->source.link) && may_send(conn)) {
		stream_add_source(requester->stream, &requester->source);
		moved = !(posting && joins_batch(qp, requester->stream)) &&
			stream_flush(requester->stream);
	}
	while (!qp_is_reliable(qp) && sq->done != sq->next &&
	       requester->stream->written_bytes >= requester->left_at_bytes)
		complete_oldest(conn);
	return moved;
}
