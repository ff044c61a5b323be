/* A reliable requester's sending: new packets as the window allows, and old ones again. */
#include "device/roce/conn.h"

#include <stdlib.h>

#define FIRST_SLOTS 16U
#define RUN_PACKETS 512U /* then the lock is let go */
/* The responder sends a READ's response in one burst, so a long READ is asked for in parts. */
#define MAX_READ_PACKETS 256U
#define PACED_PACKETS 16U

static bool make_room(struct requester *requester, uint32_t count)
{
	uint32_t needed = requester->next - requester->oldest + count;

	if (likely(needed <= requester->capacity))
		return true;

	uint32_t capacity = max_u32(power_of_two(needed), FIRST_SLOTS);
	struct psn_slot *slots = malloc(capacity * sizeof(*slots));

	if (!slots)
		return false;
	for (uint32_t psn = requester->oldest; psn != requester->next; psn++)
		slots[psn & (capacity - 1)] = *slot_of(requester, psn);
	free(requester->slots);
	requester->slots = slots;
	requester->capacity = capacity;
	return true;
}

void requester_ask(struct conn *conn, uint32_t psn, uint32_t count)
{
	const struct psn_slot *slot = slot_of(&conn->requester, psn);
	const struct send_wqe *wqe = sq_wqe(&conn->qp->sq, slot->position);
	bool adds = wqe->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	struct packet packet = conn_packet(conn,
					   wqe->opcode == IBV_WR_RDMA_READ ? OP_READ
					   : adds			   ? OP_FETCH_ADD
									   : OP_COMPARE_SWAP,
					   psn);

	packet.wants_ack = true;
	packet.srq_num = wqe->destination;
	packet.range = (struct ibv_sge){
		wqe->remote_addr + slot->offset_bytes,
		min_u32(wqe->length - slot->offset_bytes, count * conn->mtu_bytes), wqe->rkey
	};
	packet.swap_add = adds ? wqe->compare_add : wqe->swap;
	packet.compare = adds ? 0 : wqe->compare_add;
	wire_send(&conn->flow, &packet, NULL, 0);
}

/* A request that has gone bad fails when it is the oldest, and holds up the rest until then. */
static bool check_local(struct qp *qp, uint32_t position, struct extents *local)
{
	enum cause cause = sq_check_local(qp, sq_wqe(&qp->sq, position), local);

	if (unlikely(sq_fails_late(&qp->sq, sq_wqe(&qp->sq, position), cause)))
		return true;
	if (unlikely(cause) && position == qp->sq.done)
		sq_fail(qp, cause);
	return !cause;
}

/*
 * An acknowledgement could now be for either copy, or have waited for this one, so it gives only a
 * bound, or a guess for want of better. The first guess is from the first copy, and errs on the
 * long side, unless the peer has shown that copy to be missing.
 */
static void time_again(struct requester *requester, uint32_t psn, uint64_t now_ns)
{
	const struct congestion *congestion = &requester->congestion;
	bool is_probe = congestion->backoffs;

	requester->timed_unsure = true;
	if (congestion_is_measured(congestion)) {
		if (is_probe || !requester->peer_keeps) /* the bound would be too loose */
			requester->timed_ns = 0;
	} else if ((congestion->smoothed_rtt_ns && psn == requester->oldest) ||
		   (!is_probe && psn == requester->timed_psn)) {
		requester->timed_psn = psn;
		requester->timed_ns = now_ns;
	}
}

static uint32_t resend(struct conn *conn, uint64_t now_ns)
{
	struct requester *requester = &conn->requester;
	uint32_t sent = 0;

	if (psn_before(requester->resend, requester->oldest))
		requester->resend = requester->oldest;
	/* The window may have shrunk since these first went. */
	while (psn_before(requester->resend, requester->resend_end) && sent < RUN_PACKETS &&
	       now_ns >= requester->congestion.paced_until_ns &&
	       (int32_t)(requester->resend - requester->executed) <
		       (int32_t)requester->congestion.window) {
		uint32_t psn = requester->resend;
		const struct psn_slot *slot = slot_of(requester, psn);
		struct extents local;

		if (slot->run && !slot->responded) {
			/* To the end, so that a request that never arrived is not split in two. */
			requester_ask(conn, psn, slot->run);
			requester->resend += slot->run;
		} else if (slot->run || psn_before(psn, requester->executed)) {
			requester->resend++;
			continue;
		} else if (check_local(conn->qp, slot->position, &local)) {
			requester->resend++;
			conn_send_packet(conn, sq_wqe(&conn->qp->sq, slot->position), &local,
					 slot->offset_bytes, psn,
					 requester->resend == requester->resend_end ||
						 sent % 4 == 3);
		} else {
			break;
		}
		time_again(requester, psn, now_ns);
		requester->timer_ns = now_ns;
		if (congestion_is_paced(&requester->congestion))
			congestion_sent(&requester->congestion, requester->resend - psn, now_ns);
		stats_add(conn->qp->stats, STATS_QP_RETRIES, 1);
		sent++;
	}
	return sent;
}

static uint32_t window_room(const struct requester *requester)
{
	uint32_t window = requester->congestion.window;
	uint32_t flying = requester->next - requester->oldest;

	/* Packets behind a gap have left the network: they wait at the responder, or are lost. */
	if (unlikely(requester->recovering))
		window = requester->peer_keeps ? window << !requester->congestion.doomed : 0;
	return flying < window ? window - flying : 0;
}

static void start_timing(struct requester *requester, uint32_t psn, uint64_t now_ns)
{
	if (!requester->timed_ns) {
		requester->timed_psn = psn;
		requester->timed_ns = now_ns;
		requester->timed_unsure = false;
	}
}

/* Gives the next `count` PSNs to the request at sq.next. */
static void take_psns(struct conn *conn, const struct send_wqe *wqe, uint32_t count,
		      bool has_response)
{
	struct requester *requester = &conn->requester;
	struct sq *sq = &conn->qp->sq;
	bool last = false;

	for (uint32_t left = count; left; left--) {
		last = wqe->length - requester->offset_bytes <= conn->mtu_bytes;
		*slot_of(requester, requester->next++) =
			(struct psn_slot){ sq->next, requester->offset_bytes,
					   has_response ? (uint16_t)left : 0, false, last };
		requester->offset_bytes = last ? 0 : requester->offset_bytes + conn->mtu_bytes;
	}
	sq->next += last;
}

static uint32_t ask_next(struct conn *conn, const struct send_wqe *wqe, uint64_t now_ns)
{
	struct requester *requester = &conn->requester;
	uint32_t allowed = conn->qp->attr.max_rd_atomic, psn = requester->next;
	uint32_t parts = congestion_is_paced(&requester->congestion) ? (allowed + 1) / 2
								     : min_u32(allowed, 4);
	uint32_t part = max_u32(requester->congestion.window / parts, 1);
	uint32_t count = min_u32(conn_packets_for(conn, wqe->length - requester->offset_bytes),
				 min_u32(part, MAX_READ_PACKETS));

	if (requester->responses_due >= allowed || count > window_room(requester) ||
	    !make_room(requester, count))
		return 0;
	take_psns(conn, wqe, count, true);
	requester->responses_due++;
	start_timing(requester, psn + count - 1, now_ns);
	requester_ask(conn, psn, count);
	return count;
}

static uint32_t batch_packets(const struct conn *conn)
{
	return min_u32(BATCH_BYTES / (BTH_BYTES + conn->mtu_bytes + ICRC_BYTES), MAX_SEGMENTS);
}

/*
 * A message that has to pause does so at the end of a batch. A WRITE's first packet is longer than
 * the rest, so its batch has only one more.
 */
static uint32_t in_whole_batches(const struct conn *conn, const struct send_wqe *wqe,
				 uint32_t count)
{
	uint32_t batch = batch_packets(conn);
	uint32_t end = conn->requester.offset_bytes / conn->mtu_bytes + count;
	uint32_t excess = (end + batch - (opcode_rules[wqe->opcode].remote_access ? 2 : 0)) % batch;

	return excess < count ? count - excess : count;
}

static uint32_t send_next(struct conn *conn, const struct send_wqe *wqe,
			  const struct extents *local, uint32_t most, uint64_t now_ns)
{
	struct requester *requester = &conn->requester;
	uint32_t room = window_room(requester), window = requester->congestion.window;
	/* An acknowledgement costs a fifth of a batch, so few are asked for while nothing is lost.
	 */
	uint32_t stride = requester->congestion.round_lost
				  ? window / 4
				  : min_u32(window / 2, 4 * batch_packets(conn));
	uint32_t left = conn_packets_for(conn, wqe->length - requester->offset_bytes);
	uint32_t count = min_u32(min_u32(left, room), most);

	if (unlikely(congestion_is_paced(&requester->congestion)))
		count = min_u32(count, PACED_PACKETS);
	/* A trickle of short batches costs more than waiting for the next acknowledgement. */
	else if (count < left) {
		if (count < (requester->congestion.round_lost ? min_u32(stride, batch_packets(conn))
							      : stride) &&
		    requester->oldest != requester->next)
			return 0;
		count = in_whole_batches(conn, wqe, count);
	}
	if (!count || !make_room(requester, count))
		return 0;
	for (uint32_t i = 1; i <= count; i++) {
		uint32_t psn = requester->next, offset_bytes = requester->offset_bytes;
		bool wants_ack = i == count || ++requester->since_ack_request >= stride;

		if (wants_ack) {
			requester->since_ack_request = 0;
			start_timing(requester, psn, now_ns);
		}
		take_psns(conn, wqe, 1, false);
		conn_send_packet(conn, wqe, local, offset_bytes, psn, wants_ack);
	}
	return count;
}

static uint32_t send_new(struct conn *conn, uint64_t now_ns)
{
	struct qp *qp = conn->qp;
	struct requester *requester = &conn->requester;
	uint32_t sent = 0, count = 1;

	if (requester->oldest == requester->next)
		requester->timer_ns = requester->progress_ns = now_ns;
	for (; count && sent < RUN_PACKETS && sq_may_advance(qp); sent += count) {
		const struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next);
		struct extents local;

		if (now_ns < requester->congestion.paced_until_ns ||
		    ((wqe->flags & IBV_SEND_FENCE) && requester->responses_due &&
		     !requester->offset_bytes) ||
		    !check_local(qp, qp->sq.next, &local))
			break;
		count = opcode_rules[wqe->opcode].has_response
				? ask_next(conn, wqe, now_ns)
				: send_next(conn, wqe, &local, RUN_PACKETS - sent, now_ns);
		if (unlikely(congestion_is_paced(&requester->congestion)))
			congestion_sent(&requester->congestion, count, now_ns);
	}
	return sent;
}

bool roce_transmit(struct qp *qp, bool posting)
{
	struct conn *conn = conn_of(qp);
	struct requester *requester = &conn->requester;

	(void)posting;
	if (conn->transport == TRANSPORT_UC)
		return unreliable_advance(conn);

	uint64_t now_ns = wire_now_ns();
	uint32_t sent = 0;

	requester_check_time(conn, now_ns);
	if (qp->state == IBV_QPS_ERR || qp->stall.rnr_until_ns)
		return false;
	sent = resend(conn, now_ns);
	if (qp->state != IBV_QPS_ERR && !psn_before(requester->resend, requester->resend_end) &&
	    !qp->stall.rnr_tries && !requester->fatal_cause)
		sent += send_new(conn, now_ns);
	if (sent)
		wire_flush();
	return sent;
}
