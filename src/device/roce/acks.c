/*
 * What a reliable requester makes of responses, and of their absence.
 *
 * The standard's NAK names only the first missing packet, and a standard responder drops all that
 * follows; ours keeps it. So the missing packet goes again by itself. If the acknowledgement then
 * leaps ahead, the rest was kept; if it covers just that packet, the rest goes again too.
 */
#include "device/roce/conn.h"

/* A peer made of software may be off its CPU for longer than a card's shortest time-outs. */
#define LEAST_TIMEOUT_NS (200 * NS_PER_MS)
#define LATEST_TICK_NS (32 * NS_PER_MS)
#define NEAR_PACKETS 16U /* between gaps */

static struct stall *stall_of(struct requester *requester)
{
	return &container_of(requester, struct conn, requester)->qp->stall;
}

static void end_timing(struct requester *requester, uint64_t now_ns)
{
	struct congestion *congestion = &requester->congestion;
	uint64_t rtt_ns = now_ns - requester->timed_ns;

	if (!requester->timed_unsure)
		congestion_sample(congestion, rtt_ns);
	else if (congestion_is_measured(congestion))
		congestion_bound(congestion, rtt_ns);
	else
		congestion_guess(congestion, rtt_ns);
	requester->timed_ns = 0;
}

static void retire(struct conn *conn, uint64_t now_ns)
{
	struct requester *requester = &conn->requester;
	uint32_t start = requester->oldest;

	for (; requester->oldest != requester->executed; requester->oldest++) {
		const struct psn_slot *slot = slot_of(requester, requester->oldest);

		/* A refusal stands, even if the peer goes on to acknowledge that request. */
		if ((slot->run && !slot->responded) ||
		    (unlikely(requester->fatal_cause) && requester->oldest == requester->fatal_psn))
			break;
		requester->responses_due -= slot->run == 1;
		requester->has_passed_any = true;
		requester->has_passed_full |= !slot->last;
		if (slot->last)
			sq_complete(conn->qp);
	}
	if (requester->oldest != start) {
		if (requester->timed_ns && psn_before(requester->timed_psn, requester->oldest))
			end_timing(requester, now_ns);
		congestion_acked(&requester->congestion, requester->oldest - start);
		requester->timer_ns = requester->progress_ns = now_ns;
		/* Keeps old marks from wrapping round and looking new. */
		if (!psn_before(requester->oldest, requester->resend_end))
			requester->resend = requester->resend_end = requester->oldest;
		if (psn_before(requester->responses_checked, requester->oldest))
			requester->responses_checked = requester->oldest;
	}
	if (requester->fatal_cause && !psn_before(requester->oldest, requester->fatal_psn))
		sq_fail(conn->qp, requester->fatal_cause);
}

static void note_executed(struct requester *requester, uint32_t end)
{
	if (psn_before(requester->executed, end))
		requester->executed = end;
	if (stall_of(requester)->rnr_tries && psn_before(requester->rnr_psn, end))
		*stall_of(requester) = (struct stall){ 0 };
}

/* Responses come in order, so responses that are missing before `end` were lost. */
static void ask_for_missing_responses(struct conn *conn, uint32_t end)
{
	struct requester *requester = &conn->requester;

	if (!requester->responses_due && psn_before(requester->responses_checked, end))
		requester->responses_checked = end;
	while (psn_before(requester->responses_checked, end)) {
		uint32_t psn = requester->responses_checked, count = 0;
		uint32_t most = min_u32(slot_of(requester, psn)->run, end - psn);

		while (count < most && !slot_of(requester, psn + count)->responded)
			count++;
		if (count) {
			requester_ask(conn, psn, count);
			congestion_lost(&requester->congestion, count);
			stats_add(conn->qp->stats, STATS_QP_RETRIES, 1);
		}
		requester->responses_checked += max_u32(count, 1);
	}
}

/* When a gap that shows now counts as a loss; 0 for at once. A long path loses little by waiting.
 */
static uint64_t gap_due_ns(const struct requester *requester, uint64_t now_ns)
{
	const struct congestion *congestion = &requester->congestion;
	uint64_t rtt_ns = congestion->least_rtt_ns ?: congestion->smoothed_rtt_ns ?: now_ns - (requester->timed_ns ?: now_ns);

	return rtt_ns > LONG_PATH_NS ? now_ns + rtt_ns / 16 : 0;
}

static void note_responses_end(struct conn *conn, uint32_t end, uint64_t now_ns)
{
	struct requester *requester = &conn->requester;

	if (requester->responses_due_ns)
		return;
	requester->responses_end = end;
	requester->responses_due_ns = requester->responses_due ? gap_due_ns(requester, now_ns) : 0;
	if (!requester->responses_due_ns)
		ask_for_missing_responses(conn, end);
}

static void retransmit(struct requester *requester, uint32_t psn, uint32_t count, uint64_t now_ns)
{
	uint32_t run = slot_of(requester, psn)->run;

	requester->recovering = true;
	requester->go_back_ns = 0;
	requester->retransmit_psn = psn;
	requester->retransmit_count = min_u32(max_u32(count, run), requester->next - psn);
	requester->retransmit_ns = requester->timer_ns = now_ns;
	requester->recover = requester->next;
	requester->resend = psn;
	requester->resend_end = psn + requester->retransmit_count;
}

static uint32_t retransmit_end(const struct requester *requester)
{
	return requester->retransmit_psn + requester->retransmit_count;
}

static void go_back(struct requester *requester)
{
	congestion_went_back(&requester->congestion);
	requester->recovering = requester->peer_keeps = false;
	requester->go_back_ns = 0;
	requester->resend = requester->executed;
	requester->resend_end = requester->next;
}

/* True while the responder has shown that it has the retransmission, and nothing after it. */
static bool stops_at_retransmission(struct requester *requester)
{
	if (!requester->recovering || psn_before(requester->executed, retransmit_end(requester)))
		return false;
	requester->peer_keeps |= requester->executed != retransmit_end(requester);
	requester->recovering = requester->executed == retransmit_end(requester) &&
				psn_before(requester->executed, requester->recover);
	return requester->recovering;
}

/* Each gap costs a round trip, so a long one, or a row of them, is retransmitted in bulk. */
static uint32_t next_retransmit_count(struct requester *requester, uint32_t psn)
{
	if (psn_before(psn, retransmit_end(requester)))
		return retransmit_end(requester) - psn;

	uint32_t distance = psn - retransmit_end(requester);
	bool near = distance < max_u32(NEAR_PACKETS, 2 * requester->retransmit_count);
	bool in_bulk = !distance || (near && requester->gaps_are_near);

	requester->gaps_are_near = near;
	return in_bulk ? 4 * (psn - requester->retransmit_psn) : 1;
}

static void take_sequence_nak(struct requester *requester, uint32_t psn, uint64_t now_ns)
{
	uint32_t count = 1;

	if (psn != requester->executed || stall_of(requester)->rnr_until_ns ||
	    (psn_before(requester->resend, requester->resend_end) &&
	     !psn_before(psn, requester->resend)))
		return;
	if (requester->recovering) {
		/* A NAK that was on its way before the retransmission arrived says nothing new. */
		if (psn_before(psn, retransmit_end(requester)) &&
		    now_ns - requester->retransmit_ns <
			    requester->congestion.smoothed_rtt_ns * 3 / 2)
			return;
		requester->peer_keeps |= psn_before(retransmit_end(requester), psn);
		count = next_retransmit_count(requester, psn);
	}
	retransmit(requester, psn, min_u32(count, requester->congestion.window), now_ns);
	congestion_lost(&requester->congestion,
			slot_of(requester, psn)->run ? 1 : (requester->retransmit_count + 3) / 4);
}

static void take_rnr_nak(struct conn *conn, uint32_t psn, uint32_t timer_code, uint64_t now_ns)
{
	struct requester *requester = &conn->requester;

	if (psn != requester->executed || conn->qp->stall.rnr_until_ns)
		return;
	if (!retry_after_rnr(conn->qp, timer_code, now_ns)) {
		requester->fatal_psn = psn;
		requester->fatal_cause = CAUSE_NO_RECEIVE;
		return;
	}
	requester->rnr_psn = psn;
	requester->congestion.backoffs = 0;
}

static void note_recovered(struct requester *requester, uint64_t now_ns)
{
	struct congestion *congestion = &requester->congestion;

	/* No retransmission is that quick, so the packet was only late. */
	if (now_ns - requester->retransmit_ns < congestion->least_rtt_ns * 3 / 4) {
		congestion_found(congestion);
		requester->gaps_are_near = false;
	}
	congestion_recovered(congestion, now_ns - requester->retransmit_ns);
}

static void take_acknowledge(struct conn *conn, const struct packet *packet, uint32_t psn,
			     uint64_t now_ns)
{
	struct requester *requester = &conn->requester;
	uint32_t kind = packet->syndrome & SYNDROME_KIND, code = packet->syndrome & ~SYNDROME_KIND;
	uint32_t end = psn + (kind == SYNDROME_ACK);

	if (kind != SYNDROME_ACK && kind != SYNDROME_RNR && kind != SYNDROME_NAK)
		return;
	if (unlikely(requester->recovering) && requester->executed == requester->retransmit_psn &&
	    psn_before(requester->executed, end))
		note_recovered(requester, now_ns);
	note_executed(requester, end);
	note_responses_end(conn, end, now_ns);
	if (kind == SYNDROME_ACK) {
		/* Had it kept anything beyond a gap, it would have sent a NAK. */
		if (stops_at_retransmission(requester))
			go_back(requester);
	} else if (kind == SYNDROME_RNR) {
		take_rnr_nak(conn, psn, code, now_ns);
	} else if (code == NAK_SEQUENCE) {
		if (psn == requester->executed &&
		    (!requester->nak_due_ns || requester->nak_psn != psn)) {
			requester->nak_psn = psn;
			requester->nak_due_ns = gap_due_ns(requester, now_ns);
		}
		if (!requester->nak_due_ns)
			take_sequence_nak(requester, psn, now_ns);
	} else {
		requester->fatal_psn = psn;
		requester->fatal_cause = cause_of_nak(code);
	}
}

static enum cause place_response(struct conn *conn, const struct packet *packet,
				 const struct psn_slot *slot)
{
	struct send_wqe *wqe = sq_wqe(&conn->qp->sq, slot->position);
	bool atomic = packet->operation == OP_ATOMIC_ACKNOWLEDGE;
	uint32_t bytes = min_u32(wqe->length - slot->offset_bytes, conn->mtu_bytes);

	if (!slot->run || atomic != opcode_rules[wqe->opcode].atomic ||
	    (!atomic && packet->payload_bytes != bytes))
		return CAUSE_BAD_RESPONSE;
	return sq_place_response(conn->qp, wqe, slot->offset_bytes,
				 atomic ? (const void *)&packet->original : packet->payload, bytes);
}

static void take_response(struct conn *conn, const struct packet *packet, uint32_t psn,
			  uint64_t now_ns)
{
	struct requester *requester = &conn->requester;
	struct psn_slot *slot = slot_of(requester, psn);

	if (slot->responded) {
		congestion_found(&requester->congestion);
		return;
	}

	enum cause cause = place_response(conn, packet, slot);

	if (cause && (!requester->fatal_cause || psn_before(psn, requester->fatal_psn))) {
		requester->fatal_psn = psn;
		requester->fatal_cause = cause;
	}
	slot->responded = !cause;
	note_executed(requester, psn + slot->run);
	note_responses_end(conn, psn - requester->congestion.disorder, now_ns);
	/* The responses to requests that were kept would follow at once. */
	if (stops_at_retransmission(requester))
		requester->go_back_ns = now_ns + requester->congestion.smoothed_rtt_ns / 4;
}

void requester_take(struct conn *conn, const struct packet *packet, uint64_t now_ns)
{
	struct requester *requester = &conn->requester;
	uint32_t ahead = (uint32_t)psn_distance(packet->psn, requester->oldest);
	uint32_t psn = requester->oldest + ahead;

	if (ahead >= requester->next - requester->oldest) {
		if (packet->operation != OP_ACKNOWLEDGE)
			congestion_found(&requester->congestion);
		return;
	}
	if (packet->operation == OP_ACKNOWLEDGE)
		take_acknowledge(conn, packet, psn, now_ns);
	else
		take_response(conn, packet, psn, now_ns);
	retire(conn, now_ns);
}

/* Tells of a silence that looks like a fault of the set-up. The checker has its own words. */
static void give_up(struct conn *conn)
{
	const struct requester *requester = &conn->requester;
	struct qp *qp = conn->qp;
	bool is_large = sq_wqe(&qp->sq, qp->sq.done)->length > SMALL_PACKET_BYTES;

	if (!inspecting(INSPECT_CHECK) && !faults_are_set &&
	    (!requester->has_passed_any || (is_large && !requester->has_passed_full)))
		retry_tell(
			"QP %#x at %s, UDP port 4791, does not respond: %s%s", qp->attr.dest_qp_num,
			gid_to_text(&conn->flow.remote).text,
			requester->has_passed_any
				? "short packets got through"
				: "no packet comes back. The host is down, the peer has ended or "
				  "is not in RTR, or a firewall drops the port",
			is_large ? ". The path may drop large packets, and need a lower MTU" : "");
	sq_fail(qp, CAUSE_NO_ACK);
}

static void check_gaps(struct conn *conn, uint64_t now_ns)
{
	struct requester *requester = &conn->requester;

	if (requester->nak_due_ns && now_ns >= requester->nak_due_ns) {
		requester->nak_due_ns = 0;
		if (requester->nak_psn != requester->next)
			take_sequence_nak(requester, requester->nak_psn, now_ns);
	}
	if (requester->responses_due_ns && now_ns >= requester->responses_due_ns) {
		requester->responses_due_ns = 0;
		ask_for_missing_responses(conn, requester->responses_end);
	}
}

void requester_check_time(struct conn *conn, uint64_t now_ns)
{
	struct requester *requester = &conn->requester;

	if (requester->oldest == requester->next)
		return;
	if (unlikely(stall_of(requester)->rnr_until_ns)) {
		if (now_ns < stall_of(requester)->rnr_until_ns)
			return;
		stall_of(requester)->rnr_until_ns = 0;
		requester->progress_ns = now_ns;
		retransmit(requester, requester->rnr_psn, 1, now_ns);
		return;
	}
	check_gaps(conn, now_ns);
	if (unlikely(requester->recovering) && requester->go_back_ns &&
	    now_ns >= requester->go_back_ns)
		go_back(requester);

	uint64_t due_ns = requester->timer_ns + congestion_timeout_ns(&requester->congestion);

	if (likely(now_ns < due_ns))
		return;
	/* Time in which this process stood still is not held against the peer. */
	if (now_ns - due_ns > LATEST_TICK_NS)
		requester->progress_ns += now_ns - due_ns;
	if (retry_has_timed_out(conn->qp, now_ns - requester->progress_ns, LEAST_TIMEOUT_NS) &&
	    requester->congestion.backoffs > conn->qp->attr.retry_cnt) {
		give_up(conn);
		return;
	}
	congestion_timed_out(&requester->congestion);
	requester->responses_checked =
		requester->oldest + slot_of(requester, requester->oldest)->run;
	retransmit(requester, requester->oldest, 1, now_ns);
}
