/* The responder's end of a connection: has each request carried out in order, and says so. */
#include "device/core/mad.h"
#include "device/tcp/conn.h"

static struct list owing = { &owing, &owing };

static bool has_responses(const struct tcp_responder *responder)
{
	return responder->head != responder->tail;
}

/* It never overtakes a response. */
static void send_ack(struct tcp_conn *conn)
{
	struct tcp_responder *responder = &conn->responder;
	struct frame ack = frame_response(&responder->request, FRAME_ACK, responder->nak);

	list_remove(&responder->owing_link);
	if (has_responses(responder))
		return;
	ack.psn = responder->expected_psn;
	ack.rnr_timer = conn->qp->attr.min_rnr_timer;
	responder->nak = NAK_NONE;
	stream_put(responder->stream, &ack);
}

static void owe_ack(struct tcp_conn *conn)
{
	if (list_empty(&conn->responder.owing_link) && qp_is_reliable(conn->qp))
		list_append(&owing, &conn->responder.owing_link);
}

void tcp_send_acks(void)
{
	list_for_each(link, &owing)
		send_ack(container_of(link, struct tcp_conn, responder.owing_link));
}

static void drop_message(struct tcp_responder *responder)
{
	responder->is_midway = false;
	if (responder->stream && responder->stream->sink == &responder->sink)
		responder->stream->sink = NULL;
}

static void send_nak(struct tcp_conn *conn, enum nak nak)
{
	drop_message(&conn->responder);
	if (!qp_is_reliable(conn->qp))
		return;
	conn->responder.has_refused = true;
	conn->responder.nak = nak;
	send_ack(conn);
}

static void refuse(struct tcp_conn *conn, const struct target *target, enum cause cause)
{
	if (cause == CAUSE_NO_RECEIVE && qp_is_reliable(conn->qp)) {
		send_nak(conn, NAK_RNR);
	} else if (has_responses(&conn->responder)) {
		send_nak(conn, NAK_AGAIN);
	} else {
		send_nak(conn, nak_of_cause(cause));
		responder_refuse(*target, conn->responder.request.opcode, cause, NULL);
	}
}

/* Sends a part of the oldest response. The memory may have been deregistered since it was due. */
static void send_response(struct tcp_conn *conn)
{
	struct tcp_responder *responder = &conn->responder;
	struct tcp_response *response = &responder->responses[responder->head % MAX_RD_ATOMIC];
	struct frame frame = frame_response(&responder->request, FRAME_RESPONSE, NAK_NONE);
	struct ibv_sge part = response->range;
	struct extents memory;

	frame.psn = response->psn;
	frame.payload_bytes = part.length = min_u32(part.length, PART_BYTES);
	memory.count = 1;
	memory.at[0] = (struct extent){ (uintptr_t)&response->original, .length = part.length };
	if (!response->is_atomic && check_key(node.tables, conn->qp->shared, response->pd,
					      &opcode_rules[IBV_WR_RDMA_READ], part, memory.at)) {
		responder->head = responder->tail;
		responder->expected_psn = response->psn;
		refuse(conn, &(struct target){ conn->qp, .qp_num = conn->qp->number },
		       CAUSE_REMOTE_KEY);
		return;
	}
	stream_put_memory(responder->stream, &frame, &memory, 0);
	response->range.addr += part.length;
	response->range.length -= part.length;
	responder->head += !response->range.length;
}

static bool fill(struct source *source)
{
	struct tcp_conn *conn = container_of(source, struct tcp_conn, responder.source);
	struct tcp_responder *responder = &conn->responder;

	while (has_responses(responder)) {
		if (!stream_has_room(responder->stream))
			return true;
		send_response(conn);
	}
	/* A response acknowledges no more than itself. */
	if (state_receives(conn->qp->state) &&
	    (responder->nak || !opcode_rules[responder->request.opcode].has_response))
		send_ack(conn);
	return false;
}

static void finish_request(struct tcp_responder *responder)
{
	responder->is_midway = false;
	responder->expected_psn = (responder->request.psn + 1) & PSN_MASK;
}

/* A READ or an atomic. */
static enum cause respond(struct tcp_conn *conn, const struct target *target, const char *payload)
{
	struct tcp_responder *responder = &conn->responder;
	const struct frame *request = &responder->request;
	bool is_atomic = opcode_rules[request->opcode].atomic;
	struct tcp_response response = { request->psn, target_pd(target), is_atomic,
					 .range = { request->address,
						    is_atomic ? sizeof(uint64_t) : request->length,
						    request->rkey } };
	struct extent memory;
	enum cause cause = responder_check_access(target, request->opcode, response.range, &memory);
	uint64_t operands[2];

	if (cause || responder->tail - responder->head == MAX_RD_ATOMIC)
		return cause ?: CAUSE_PACKET_SEQUENCE;
	if (is_atomic) {
		memcpy(operands, payload, sizeof(operands));
		response.original = htole64(responder_atomic(
			request->opcode, &memory, le64toh(operands[0]), le64toh(operands[1])));
	}
	finish_request(responder);
	responder->responses[responder->tail++ % MAX_RD_ATOMIC] = response;
	/* A short READ takes its bytes at once, before a later request can change them. */
	if (responder->tail - responder->head == 1 && response.range.length <= COPIED_BYTES &&
	    responder->stream->end - responder->stream->start < 16 * MIB)
		send_response(conn);
	else
		stream_add_source(responder->stream, &responder->source);
	return CAUSE_NONE;
}

/* What is left of a WRITE is checked as a whole each time, so that a bad one changes nothing. */
static struct ibv_sge rest_of_write(const struct tcp_responder *responder)
{
	return (struct ibv_sge){ responder->request.address + responder->offset_bytes,
				 responder->request.length - responder->offset_bytes,
				 responder->request.rkey };
}

static void take_part(struct sink *sink, const char *payload, uint32_t bytes)
{
	struct tcp_conn *conn = container_of(sink, struct tcp_conn, responder.sink);
	struct tcp_responder *responder = &conn->responder;
	const struct frame *first = &responder->request;
	struct request request = { first->opcode,
				   responder->offset_bytes + bytes == first->length,
				   first->flags & FRAME_SOLICITED,
				   { opcode_has_imm(first->opcode) ? htobe32(first->imm)
								   : first->imm },
				   responder->offset_bytes,
				   bytes,
				   payload,
				   rest_of_write(responder) };
	struct target target;
	enum cause cause = responder_find_target(conn->qp, first->srq_num, &target);

	if (likely(!cause && payload))
		cause = responder_execute(&target, &request);
	if (unlikely(cause)) {
		refuse(conn, &target, cause);
		return;
	}
	responder->offset_bytes += bytes;
	if (request.last && state_receives(conn->qp->state)) {
		finish_request(responder);
		responder->stream->receives += opcode_rules[first->opcode].uses_receive;
		owe_ack(conn);
	}
}

static bool locate_part(struct sink *sink, uint32_t bytes, struct extents *memory, uint32_t *offset)
{
	struct tcp_conn *conn = container_of(sink, struct tcp_conn, responder.sink);
	const struct tcp_responder *responder = &conn->responder;
	struct target target;
	uint32_t slot;

	if (responder_find_target(conn->qp, responder->request.srq_num, &target))
		return false;
	if (opcode_rules[responder->request.opcode].remote_access) {
		memory->count = 1;
		return !responder_check_access(&target, responder->request.opcode,
					       rest_of_write(responder), memory->at);
	}
	*offset = responder->offset_bytes;
	return responder_take_receive(&target, *offset, &slot) &&
	       !check_receive(node.tables, &target_rq(&target)->view, slot, *offset + bytes,
			      memory);
}

static void drop_responses(struct tcp_responder *responder)
{
	stream_let_go_of_memory(responder->stream);
	responder->head = responder->tail;
	responder->nak = NAK_NONE;
	list_remove(&responder->source.link);
	list_remove(&responder->owing_link);
}

/* False if the request is not to be carried out. */
static bool begin_request(struct tcp_conn *conn, struct stream *stream, const struct frame *frame)
{
	struct tcp_responder *responder = &conn->responder;
	struct qp *qp = conn->qp;

	if (unlikely(stream != responder->stream || frame->attempt != responder->request.attempt)) {
		drop_message(responder);
		drop_responses(responder);
		stream_hold(&responder->stream, stream);
		responder->has_refused = false;
	}
	if (unlikely(responder->has_refused))
		return false;
	responder->request = *frame;
	responder->offset_bytes = 0;
	if (unlikely(frame->psn != responder->expected_psn) && qp_is_reliable(qp)) {
		send_nak(conn, NAK_WRONG_PSN);
		return false;
	}
	if (unlikely(!qp->established)) {
		stream->is_stranger = false;
		qp_establish(qp);
		cm_note_established(qp->number);
	}
	return responder->is_midway = true;
}

struct sink *tcp_take_request(struct stream *stream, const struct frame *frame, const char *payload)
{
	enum nak nak;
	struct tcp_conn *conn = tcp_find_conn(stream, frame, &nak);

	if (unlikely(!conn || conn->qp->type == IBV_QPT_XRC_SEND ||
		     (stream->is_translated && stream != conn->stream))) {
		struct frame ack = frame_response(frame, FRAME_ACK, nak);

		stream_put(stream, &ack);
		return NULL;
	}

	struct tcp_responder *responder = &conn->responder;

	if (frame->flags & FRAME_FIRST ? !begin_request(conn, stream, frame)
				       : !responder->is_midway || stream != responder->stream)
		return NULL;

	const struct frame *first = &responder->request;
	const struct opcode_rule *rule = &opcode_rules[first->opcode];
	bool is_allowed =
		rule->types & TYPE_BIT(conn->qp->xrcd ? IBV_QPT_XRC_SEND : conn->qp->type);

	if (likely(is_allowed && !rule->has_response &&
		   frame->payload_bytes <= first->length - responder->offset_bytes))
		return &responder->sink;

	struct target target;
	enum cause cause = responder_find_target(conn->qp, first->srq_num, &target);

	if (!cause)
		cause = !is_allowed	     ? CAUSE_UNKNOWN_OPCODE
			: rule->has_response ? respond(conn, &target, payload)
					     : CAUSE_PACKET_SEQUENCE;
	if (cause)
		refuse(conn, &target, cause);
	return NULL;
}

/* A card would have acknowledged all that the program has been given, and then gone silent. */
void tcp_responder_halt(struct tcp_conn *conn)
{
	struct tcp_responder *responder = &conn->responder;
	bool is_awaited = responder->is_midway || has_responses(responder);

	if (!list_empty(&responder->owing_link))
		send_ack(conn);
	drop_message(responder);
	drop_responses(responder);
	if (is_awaited)
		send_nak(conn, NAK_NO_QP);
	if (responder->stream)
		stream_write(responder->stream, false);
}

void tcp_responder_init(struct tcp_conn *conn, uint32_t psn)
{
	conn->responder = (struct tcp_responder){ .source.fill = fill,
						  .sink = { take_part, locate_part },
						  .expected_psn = psn };
	list_init(&conn->responder.source.link);
	list_init(&conn->responder.owing_link);
}
