/* A connected responder: puts requests in order, carries them out once, and says so. */
#include "device/verbs/responder.h"

#include "device/roce/conn.h"
#include "device/verbs/completion.h"
#include "device/verbs/mw.h"
#include "device/verbs/srq.h"

/* With no more than this unacknowledged, the program's reply may carry the acknowledgement. */
#define LAZY_PACKETS 2U

enum outcome { EXECUTED, NOT_READY, REFUSED };

static const uint8_t nak_codes[VERDICT_COUNT] = {
	[VERDICT_INVALID] = NAK_INVALID,	 [VERDICT_DENIED] = NAK_ACCESS,
	[VERDICT_TOO_LONG] = NAK_INVALID,	 [VERDICT_BAD_RECEIVE] = NAK_OPERATION,
	[VERDICT_BAD_INVALIDATION] = NAK_ACCESS,
};

/* Where a request's receive and memory are looked up. */
struct target {
	struct srq *srq;
	struct rq *rq;
	struct cq *cq;
	uint32_t pd;
};

/* Over the wire, an XRC request reaches only the SRQs of the process that has the QP. */
static bool find_target(struct qp *qp, uint32_t srq_num, struct target *target)
{
	if (qp->type != IBV_QPT_XRC_RECV) {
		*target = (struct target){ qp->srq, qp->srq ? &qp->srq->rq : &qp->rq, qp->recv_cq,
					   qp->pd };
		return true;
	}

	struct srq *srq = node_of(srq_num) == node.number ? table_get(&node.srqs, srq_num) : NULL;

	if (!srq || !srq->xrcd ||
	    memcmp(&srq->xrcd->domain, &qp->xrcd->domain, sizeof(struct xrc_domain)) != 0)
		return false;
	*target = (struct target){ srq, &srq->rq, srq->cq, srq->rq.view.pd };
	return true;
}

/* UC keeps the receive of a message that it lost part of, for the next. */
static bool hold_receive(struct conn *conn, const struct target *target)
{
	struct responder *responder = &conn->responder;

	if (!responder->holds_receive && receive_take(conn->qp, target->srq, &responder->slot)) {
		responder->holds_receive = true;
		if (target->srq)
			srq_hold(target->srq, responder->slot,
				 (struct srq_hold){ conn->qp->number, NODE_SLOTS });
	}
	return responder->holds_receive;
}

/* An XRC SRQ may have been destroyed, and another made in its place, in the middle of a message. */
static bool still_holds_receive(const struct conn *conn, const struct target *target)
{
	uint32_t slot = conn->responder.slot;

	return !target->srq ||
	       (slot < target->rq->depth && target->srq->holds[slot].qp_num == conn->qp->number);
}

static uint32_t release_receive(struct conn *conn, const struct target *target)
{
	conn->responder.holds_receive = false;
	if (target->srq)
		srq_release(target->srq, conn->responder.slot);
	return conn->responder.slot;
}

static enum outcome refuse(struct conn *conn, const struct target *target, enum verdict verdict)
{
	struct qp *qp = conn->qp;
	enum ibv_wc_status receive_status = consequences[verdict].receive;

	conn->responder.message = 0;
	if (conn->transport == TRANSPORT_UC && !receive_status)
		return REFUSED;
	if (conn->transport != TRANSPORT_UC && reply_send_answers(conn))
		reply_with_syndrome(conn, SYNDROME_NAK | nak_codes[verdict],
				    conn->responder.expected);
	if (qp->state == IBV_QPS_ERR)
		return REFUSED;
	if (receive_status)
		rq_fail(target->rq, release_receive(conn, target), target->cq, qp->number,
			receive_status);
	responder_fail(qp, verdict);
	return REFUSED;
}

static enum verdict place_send(struct conn *conn, const struct target *target,
			       const struct packet *packet)
{
	struct responder *responder = &conn->responder;
	struct extents memory;

	if (!still_holds_receive(conn, target) ||
	    responder->offset_bytes > MAX_MESSAGE_BYTES - packet->payload_bytes)
		return VERDICT_INVALID;

	enum verdict verdict =
		judge_receive(node.tables, &target->rq->view, responder->slot,
			      responder->offset_bytes + packet->payload_bytes, &memory);

	if (likely(!verdict))
		extents_scatter(&memory, responder->offset_bytes, packet->payload,
				packet->payload_bytes);
	return verdict;
}

/* The whole of what is left is checked each time, so that a bad WRITE changes nothing. */
static enum verdict place_write(struct conn *conn, const struct target *target,
				const struct packet *packet)
{
	struct ibv_sge *left = &conn->responder.range;
	uint32_t bytes = packet->payload_bytes;
	struct extents memory;

	if (packet_traits(packet) & IS_LAST ? bytes != left->length : bytes >= left->length)
		return VERDICT_INVALID;

	enum verdict verdict = judge_access(node.tables, conn->qp->shared, target->pd,
					    &opcode_rules[IBV_WR_RDMA_WRITE], left, &memory);

	if (verdict || !bytes)
		return verdict;
	write_in_order(extent_bytes(&memory.at[0]), packet->payload, bytes);
	left->addr += bytes;
	left->length -= bytes;
	return VERDICT_FINE;
}

static void complete_receive(struct conn *conn, const struct target *target,
			     const struct packet *packet)
{
	struct qp *qp = conn->qp;
	uint32_t traits = packet_traits(packet), bytes = conn->responder.offset_bytes;
	uint32_t opcode = traits & IS_WRITE  ? IBV_WR_RDMA_WRITE_WITH_IMM
			  : traits & HAS_IMM ? IBV_WR_SEND_WITH_IMM
					     : IBV_WR_SEND;
	struct cqe *cqe =
		begin_receive_completion(target->rq, release_receive(conn, target), target->cq,
					 qp->number, opcode, bytes, packet->imm);

	if (unlikely(traits & HAS_IETH))
		mark_invalidation(cqe, packet->invalidate_rkey);
	finish_receive_completion(qp, target->cq, cqe, qp->attr.dest_qp_num, packet->solicited);
}

static enum outcome execute_piece(struct conn *conn, const struct target *target,
				  const struct packet *packet)
{
	struct responder *responder = &conn->responder;
	uint32_t traits = packet_traits(packet), bytes = packet->payload_bytes;

	if (traits & IS_LAST ? bytes > conn->mtu_bytes || (!bytes && !(traits & IS_FIRST))
			     : bytes != conn->mtu_bytes)
		return refuse(conn, target, VERDICT_INVALID);
	if ((traits & (IS_SEND | HAS_IMM)) && !hold_receive(conn, target))
		return NOT_READY;
	if (traits & IS_FIRST) {
		responder->offset_bytes = 0;
		responder->range = packet->range;
		responder->srq_num = packet->srq_num;
	}

	enum verdict verdict = traits & IS_SEND ? place_send(conn, target, packet)
						: place_write(conn, target, packet);

	if (unlikely(traits & HAS_IETH) && !verdict &&
	    !mw_invalidate_for_peer(conn->qp, packet->invalidate_rkey))
		verdict = VERDICT_BAD_INVALIDATION;
	if (unlikely(verdict))
		return refuse(conn, target, verdict);
	responder->offset_bytes += bytes;
	responder->message = traits & IS_LAST ? 0 : traits & (IS_SEND | IS_WRITE);
	responder->expected++;
	responder->unacked_packets++;
	if ((traits & IS_LAST) && (traits & (IS_SEND | HAS_IMM)))
		complete_receive(conn, target, packet);
	return EXECUTED;
}

static enum ibv_wr_opcode opcode_of(const struct packet *packet)
{
	return packet->operation == OP_READ	   ? IBV_WR_RDMA_READ
	       : packet->operation == OP_FETCH_ADD ? IBV_WR_ATOMIC_FETCH_AND_ADD
						   : IBV_WR_ATOMIC_CMP_AND_SWP;
}

static enum verdict judge_question(struct conn *conn, const struct target *target,
				   const struct packet *packet, struct extents *memory)
{
	if (packet->range.length > MAX_MESSAGE_BYTES)
		return VERDICT_INVALID;
	return judge_access(node.tables, conn->qp->shared, target->pd,
			    &opcode_rules[opcode_of(packet)], &packet->range, memory);
}

static enum outcome execute_question(struct conn *conn, const struct target *target,
				     const struct packet *packet)
{
	struct responder *responder = &conn->responder;
	struct reply reply = { responder->expected, packet->operation != OP_READ, .pd = target->pd,
			       .range = packet->range };
	struct extents memory;
	enum verdict verdict = judge_question(conn, target, packet, &memory);

	if (!verdict && responder->reply_tail - responder->reply_head == MAX_REPLIES)
		verdict = VERDICT_INVALID;
	if (verdict)
		return refuse(conn, target, verdict);
	if (reply.atomic) {
		uint32_t place = responder->atomic_count++ % MAX_RD_ATOMIC;
		bool adds = packet->operation == OP_FETCH_ADD;

		reply.original =
			execute_atomic(opcode_of(packet), extent_bytes(&memory.at[0]),
				       adds ? packet->swap_add : packet->compare, packet->swap_add);
		responder->atomics[place].psn = reply.psn;
		responder->atomics[place].original = reply.original;
	}
	responder->expected += conn_packets_for(conn, packet->range.length);
	reply_enqueue(conn, &reply);
	return EXECUTED;
}

static enum outcome execute(struct conn *conn, const struct packet *packet)
{
	struct responder *responder = &conn->responder;
	uint32_t traits = packet_traits(packet), kind = traits & (IS_SEND | IS_WRITE);
	struct target target = { 0 };

	if (unlikely(!conn->qp->established))
		qp_establish(conn->qp);
	if (unlikely(responder->message != (traits & IS_FIRST ? 0 : kind) ||
		     packet->operation == OP_UNSUPPORTED ||
		     !find_target(conn->qp,
				  traits & IS_FIRST ? packet->srq_num : responder->srq_num,
				  &target)))
		return refuse(conn, &target, VERDICT_INVALID);

	enum outcome outcome = kind ? execute_piece(conn, &target, packet)
				    : execute_question(conn, &target, packet);

	responder->msn += outcome == EXECUTED && (traits & IS_LAST);
	return outcome;
}

/* A READ is read again; the answers that were queued behind it are the requester's to ask for. */
static void answer_again(struct conn *conn, const struct packet *packet, uint32_t psn)
{
	struct responder *responder = &conn->responder;
	struct reply reply = { psn, packet->operation != OP_READ, .range = packet->range };
	struct extents memory;
	struct target target;

	if (reply.atomic) {
		uint32_t place = min_u32(responder->atomic_count, MAX_RD_ATOMIC);

		while (place && responder->atomics[place - 1].psn != psn)
			place--;
		if (!place)
			return;
		reply.original = responder->atomics[place - 1].original;
	} else if (find_target(conn->qp, packet->srq_num, &target) &&
		   conn_packets_for(conn, packet->range.length) <= responder->expected - psn &&
		   !judge_question(conn, &target, packet, &memory)) {
		reply.pd = target.pd;
	} else {
		return; /* a late copy, whose memory may rightly be gone */
	}
	responder->reply_head = responder->reply_tail;
	reply_enqueue(conn, &reply);
	reply_send_answers(conn);
}

/* False if what follows the packet cannot be carried out either. */
static bool take_in_turn(struct conn *conn, const struct packet *packet, uint64_t now_ns)
{
	struct responder *responder = &conn->responder;
	enum outcome outcome = execute(conn, packet);
	uint32_t traits = packet_traits(packet);

	responder->gap = false;
	responder->not_ready = outcome == NOT_READY;
	if (outcome == REFUSED || !reply_send_answers(conn))
		return false;
	if (outcome == NOT_READY) {
		reorder_clear(&responder->reorder);
		reply_with_syndrome(conn, SYNDROME_RNR | conn->qp->attr.min_rnr_timer,
				    responder->expected);
		return false;
	}
	if (packet->wants_ack && (traits & (IS_SEND | IS_WRITE))) {
		bool completes = (traits & IS_LAST) && (traits & (IS_SEND | HAS_IMM));

		reply_owe_ack(conn,
			      completes && responder->unacked_packets <= LAZY_PACKETS ? ACK_LAZY
										      : ACK_SOON,
			      now_ns);
	}
	return true;
}

static void take_reliably(struct conn *conn, const struct packet *packet, uint64_t now_ns)
{
	struct responder *responder = &conn->responder;
	int32_t distance = psn_distance(packet->psn, responder->expected);

	if (unlikely(distance < 0)) {
		if (packet_traits(packet) & (IS_SEND | IS_WRITE))
			reply_owe_ack(conn, ACK_SOON, now_ns);
		else if (packet->operation != OP_UNSUPPORTED)
			answer_again(conn, packet, responder->expected + (uint32_t)distance);
		return;
	}
	if (unlikely(distance > 0)) {
		if (responder->not_ready)
			return;
		reorder_keep(&responder->reorder, packet, (uint32_t)distance);
		/* Once for the gap, and again in case that NAK, or the repair, was lost. */
		if (!responder->gap || packet->wants_ack)
			reply_owe_ack(conn, ACK_SOON, now_ns);
		responder->gap = true;
		return;
	}

	bool was_repair = responder->gap || responder->not_ready;
	bool goes_on = take_in_turn(conn, packet, now_ns);

	for (struct early_packet *early;
	     goes_on && (early = reorder_take(&responder->reorder, responder->expected));) {
		goes_on = take_in_turn(conn, &early->packet, now_ns);
		reorder_free(early);
	}
	if (goes_on && was_repair) {
		responder->gap = responder->reorder.count;
		reply_owe_ack(conn, ACK_SOON, now_ns);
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
	if (execute(conn, packet) != EXECUTED) {
		responder->message = 0;
		stats_add(conn->qp->stats, STATS_QP_DROPS, packet_traits(packet) & IS_FIRST);
	}
}

void responder_take(struct conn *conn, const struct packet *packet, uint64_t now_ns)
{
	if (conn->transport == TRANSPORT_UC)
		take_unreliably(conn, packet);
	else
		take_reliably(conn, packet, now_ns);
}
