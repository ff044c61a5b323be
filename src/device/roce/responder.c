/* The responder's end of a connection: puts packets in order, has each carried out once, says so.
 */
#include "device/core/mad.h"
#include "device/roce/conn.h"

static enum ibv_wr_opcode opcode_of(const struct packet *packet)
{
	uint32_t traits = packet_traits(packet);

	if (traits & IS_WRITE)
		return traits & HAS_IMM ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
	if (traits & IS_SEND)
		return traits & HAS_IMM	   ? IBV_WR_SEND_WITH_IMM
		       : traits & HAS_IETH ? IBV_WR_SEND_WITH_INV
					   : IBV_WR_SEND;
	return packet->operation == OP_READ	   ? IBV_WR_RDMA_READ
	       : packet->operation == OP_FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD
						   : IBV_WR_ATOMIC_CMP_AND_SWP;
}

/* The whole of what is left of a WRITE is checked each time, so that a bad one changes nothing. */
static enum cause execute_message(struct conn *conn, const struct target *target,
				  const struct packet *packet)
{
	struct responder *responder = &conn->responder;
	uint32_t traits = packet_traits(packet), bytes = packet->payload_bytes;

	if (traits & IS_LAST ? bytes > conn->mtu_bytes || (!bytes && !(traits & IS_FIRST))
			     : bytes != conn->mtu_bytes)
		return blame(CAUSE_PACKET_SIZE, (struct ibv_sge){ .length = bytes }, 0,
			     conn->mtu_bytes);
	if (traits & IS_FIRST) {
		responder->offset_bytes = 0;
		responder->range = packet->range;
		responder->srq_num = packet->srq_num;
	}
	if (traits & IS_SEND   ? responder->offset_bytes > MAX_MESSAGE_BYTES - bytes
	    : traits & IS_LAST ? bytes != responder->range.length
			       : bytes >= responder->range.length)
		return CAUSE_PACKET_SEQUENCE;

	struct request request = { opcode_of(packet), traits & IS_LAST,	       packet->solicited,
				   { packet->imm },   responder->offset_bytes, bytes,
				   packet->payload,   responder->range };

	if (unlikely(traits & HAS_IETH))
		request.invalidate_rkey = packet->invalidate_rkey;

	enum cause cause = responder_execute(target, &request);

	/* An XRC SRQ may have been destroyed, and another made in its place, within a message. */
	if (unlikely(cause))
		return cause == CAUSE_NO_RECEIVE && (traits & IS_SEND) && request.offset_bytes
			       ? CAUSE_PACKET_SEQUENCE
			       : cause;
	responder->offset_bytes += bytes;
	responder->range.addr += bytes;
	responder->range.length -= bytes;
	responder->message = traits & IS_LAST ? 0 : traits & (IS_SEND | IS_WRITE);
	responder->expected++;
	return CAUSE_NONE;
}

/* For a READ or an atomic. */
static enum cause check_request(const struct target *target, const struct packet *packet,
				struct extent *memory)
{
	if (packet->range.length > MAX_MESSAGE_BYTES)
		return CAUSE_PACKET_SEQUENCE;
	return responder_check_access(target, opcode_of(packet), packet->range, memory);
}

static enum cause execute_request(struct conn *conn, const struct target *target,
				  const struct packet *packet)
{
	struct responder *responder = &conn->responder;
	struct response response = { responder->expected, packet->operation != OP_READ,
				     .pd = target_pd(target), .range = packet->range };
	struct extent memory;
	enum cause cause = check_request(target, packet, &memory);

	if (cause || responder->response_tail - responder->response_head == MAX_RESPONSES)
		return cause ?: CAUSE_PACKET_SEQUENCE;
	if (response.atomic) {
		uint32_t place = responder->atomic_count++ % MAX_RD_ATOMIC;
		bool adds = packet->operation == OP_FETCH_ADD;

		response.original = responder_atomic(opcode_of(packet), &memory,
						     adds ? packet->swap_add : packet->compare,
						     packet->swap_add);
		responder->atomics[place].psn = response.psn;
		responder->atomics[place].original = response.original;
	}
	responder->expected += conn_packets_for(conn, packet->range.length);
	responder_enqueue(conn, &response);
	return CAUSE_NONE;
}

static enum cause execute(struct conn *conn, const struct packet *packet, struct target *target)
{
	struct responder *responder = &conn->responder;
	uint32_t traits = packet_traits(packet), kind = traits & (IS_SEND | IS_WRITE);
	enum cause cause = responder_find_target(
		conn->qp, traits & IS_FIRST ? packet->srq_num : responder->srq_num, target);

	if (unlikely(!conn->qp->established)) {
		qp_establish(conn->qp);
		cm_note_established(conn->qp->number);
	}
	if (unlikely(packet->operation == OP_UNSUPPORTED))
		return CAUSE_UNKNOWN_OPCODE;
	if (unlikely(responder->message != (traits & IS_FIRST ? 0 : kind)))
		return CAUSE_PACKET_SEQUENCE;
	if (likely(!cause))
		cause = kind ? execute_message(conn, target, packet)
			     : execute_request(conn, target, packet);
	responder->msn += !cause && (traits & IS_LAST);
	return cause;
}

static void refuse(struct conn *conn, const struct target *target, uint32_t opcode,
		   enum cause cause)
{
	conn->responder.message = 0;
	if (!responder_send_responses(conn))
		return;
	responder_send_syndrome(conn, SYNDROME_NAK | nak_of_cause(cause), conn->responder.expected);
	responder_refuse(*target, opcode, cause, NULL);
}

/* A READ is read again; the responses that were queued behind it are the requester's to ask for. */
static void respond_again(struct conn *conn, const struct packet *packet, uint32_t psn)
{
	struct responder *responder = &conn->responder;
	struct response response = { psn, packet->operation != OP_READ, .range = packet->range };
	struct extent memory;
	struct target target;

	if (response.atomic) {
		uint32_t place = min_u32(responder->atomic_count, MAX_RD_ATOMIC);

		while (place && responder->atomics[place - 1].psn != psn)
			place--;
		if (!place)
			return;
		response.original = responder->atomics[place - 1].original;
	} else if (!responder_find_target(conn->qp, packet->srq_num, &target) &&
		   conn_packets_for(conn, packet->range.length) <= responder->expected - psn &&
		   !check_request(&target, packet, &memory)) {
		response.pd = target_pd(&target);
	} else {
		return; /* a late copy, whose memory may rightly be gone */
	}
	responder->response_head = responder->response_tail;
	responder_enqueue(conn, &response);
	responder_send_responses(conn);
}

/* False if what follows the packet cannot be carried out either. */
static bool take_in_turn(struct conn *conn, const struct packet *packet)
{
	struct responder *responder = &conn->responder;
	struct target target;
	enum cause cause = execute(conn, packet, &target);

	responder->gap = false;
	responder->not_ready = cause == CAUSE_NO_RECEIVE;
	if (unlikely(cause) && !responder->not_ready) {
		refuse(conn, &target, opcode_of(packet), cause);
		return false;
	}
	if (!responder_send_responses(conn))
		return false;
	if (responder->not_ready) {
		reorder_clear(&responder->reorder);
		responder_send_syndrome(conn, SYNDROME_RNR | conn->qp->attr.min_rnr_timer,
					responder->expected);
		return false;
	}
	if (packet->wants_ack && (packet_traits(packet) & (IS_SEND | IS_WRITE)))
		responder_owe_ack(conn);
	return true;
}

static void take_reliably(struct conn *conn, const struct packet *packet)
{
	struct responder *responder = &conn->responder;
	int32_t distance = psn_distance(packet->psn, responder->expected);

	if (unlikely(distance < 0)) {
		if (packet_traits(packet) & (IS_SEND | IS_WRITE))
			responder_owe_ack(conn);
		else if (packet->operation != OP_UNSUPPORTED)
			respond_again(conn, packet, responder->expected + (uint32_t)distance);
		return;
	}
	if (unlikely(distance > 0)) {
		if (responder->not_ready)
			return;
		reorder_keep(&responder->reorder, packet, (uint32_t)distance);
		/* Once for the gap, and again in case that NAK, or the retransmission, was lost. */
		if (!responder->gap || packet->wants_ack)
			responder_owe_ack(conn);
		responder->gap = true;
		return;
	}

	bool was_retransmission = responder->gap || responder->not_ready;
	bool goes_on = take_in_turn(conn, packet);

	for (struct early_packet *early;
	     goes_on && (early = reorder_take(&responder->reorder, responder->expected));) {
		goes_on = take_in_turn(conn, &early->packet);
		reorder_free(early);
	}
	if (goes_on && was_retransmission) {
		responder->gap = responder->reorder.count;
		responder_owe_ack(conn);
	}
}

/* After a loss, UC drops the rest of that message and starts afresh with the next. */
static void take_unreliably(struct conn *conn, const struct packet *packet)
{
	struct responder *responder = &conn->responder;
	int32_t distance = psn_distance(packet->psn, responder->expected);

	if (distance || (packet_traits(packet) & IS_FIRST))
		responder->message = 0;
	responder->expected = packet->psn;

	bool is_orphan = !responder->message && !(packet_traits(packet) & IS_FIRST);
	struct target target;
	enum cause cause = is_orphan ? CAUSE_NONE : execute(conn, packet, &target);

	if (cause) {
		responder->message = 0;
		responder_refuse(target, opcode_of(packet), cause, NULL);
	}
}

void responder_take(struct conn *conn, const struct packet *packet)
{
	if (conn->transport == TRANSPORT_UC)
		take_unreliably(conn, packet);
	else
		take_reliably(conn, packet);
}
