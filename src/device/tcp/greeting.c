/*
 * How two connected QPs meet. Each dials the other's node and sends a greeting that names both; one
 * greeting that gets through is enough, so one side may be behind NAT. No request is sent before,
 * and so a QP that has not met its peer can still take RoCEv2.
 */
#include "device/tcp/conn.h"

#include <stdio.h>

#define EAGER_NS (10 * NS_PER_S) /* for which a QP without requests repeats its greeting */
#define FIRST_INTERVAL_NS (200 * NS_PER_US)
#define LONGEST_INTERVAL_NS (100 * NS_PER_MS)
/* Before RoCEv2 is taken, or UC drops its requests: after a refusal, and after anything else. */
#define REFUSED_NS (20 * NS_PER_MS)
#define SILENT_NS (250 * NS_PER_MS)
/* A peer made of software is slower than a card's shortest time-outs. */
#define LEAST_TIMEOUT_NS (200 * NS_PER_MS)

static struct list unmet = { &unmet, &unmet };

struct tcp_conn *tcp_find_conn(const struct stream *stream, const struct frame *frame,
			       enum nak *nak)
{
	const struct qp *qp = qp_of_frame(frame);

	*nak = qp_waits_in_init(frame->qp_num) ? NAK_IN_INIT : NAK_NO_QP;
	if (!qp || !state_receives(qp->state) || !qp->link->is_wire || ports_are_down ||
	    qp->attr.dest_qp_num != frame->source_qp_num ||
	    node_of(frame->source_qp_num) != stream->node)
		return NULL;
	if (qp->link != &tcp_link) {
		*nak = NAK_USES_ROCE;
		return NULL;
	}
	return gid_equal(&tcp_conn_of(qp)->flow.remote, &stream->flow.remote) ? tcp_conn_of(qp)
									      : NULL;
}

static void greet(struct tcp_conn *conn, uint64_t now_ns)
{
	const struct qp *qp = conn->qp;

	conn->greeted_ns = now_ns;
	stream_hold(&conn->greeted,
		    stream_dial(&conn->flow, port_of_node(node_of(conn->peer_qp_num)), 0));
	if (!conn->greeted) {
		conn->trouble = ENOMEM;
		return;
	}
	stream_put(conn->greeted,
		   &(struct frame){ FRAME_GREETING, .qp_type = qp->type, .port = conn->peer_port,
				    .source_port = conn->port, .qp_num = conn->peer_qp_num,
				    .source_qp_num = qp->number, .attempt = conn->nonce,
				    .nonce = conn->nonce });
	stream_flush(conn->greeted);
}

void greeting_start(struct tcp_conn *conn)
{
	conn->nonce = (uint32_t)node_random() | 1;
	conn->attached_ns = clock_now_ns();
	list_append(&unmet, &conn->unmet_link);
	dial_start_timer();
	greet(conn, conn->attached_ns);
}

void greeting_end(struct tcp_conn *conn)
{
	list_remove(&conn->unmet_link);
	stream_hold(&conn->stream, NULL);
	stream_hold(&conn->greeted, NULL);
}

void greetings_forget(void)
{
	list_init(&unmet);
}

static void meet(struct tcp_conn *conn, struct stream *stream, uint32_t peer_nonce)
{
	stream->is_stranger = false;
	list_remove(&conn->unmet_link);
	if (stream_is_open(conn->stream) &&
	    (peer_nonce != conn->peer_nonce || !stream_is_preferred(stream)))
		return;
	if (!stream->service)
		stream_outlast_outages(stream);
	stream_hold(&conn->stream, stream);
	conn->peer_nonce = peer_nonce | 1;
}

static enum ibv_qp_type type_of_peer(enum ibv_qp_type type)
{
	return type == IBV_QPT_XRC_SEND	  ? IBV_QPT_XRC_RECV
	       : type == IBV_QPT_XRC_RECV ? IBV_QPT_XRC_SEND
					  : type;
}

void greeting_take(struct stream *stream, const struct frame *frame)
{
	enum nak nak;
	struct tcp_conn *conn = tcp_find_conn(stream, frame, &nak);
	struct frame welcome = frame_response(frame, FRAME_WELCOME, nak);

	if (conn && frame->qp_type == type_of_peer(conn->qp->type) && frame->port == conn->port &&
	    frame->source_port == conn->peer_port) {
		meet(conn, stream, frame->nonce);
		welcome.nak = NAK_NONE;
		welcome.nonce = conn->nonce;
	}
	stream_put(stream, &welcome);
}

void greeting_take_welcome(struct stream *stream, const struct frame *frame)
{
	enum nak nak;
	struct tcp_conn *conn = tcp_find_conn(stream, frame, &nak);

	if (!conn || conn->greeted != stream || frame->attempt != conn->nonce)
		return;
	stream_hold(&conn->greeted, NULL);
	if (!frame->nak)
		meet(conn, stream, frame->nonce);
	else if (frame->nak != NAK_USES_ROCE || !link_fall_back(conn->qp))
		conn->trouble = TROUBLE_NAK + frame->nak;
}

static void note_failed_dial(struct tcp_conn *conn)
{
	if (conn->greeted && !stream_is_open(conn->greeted)) {
		conn->trouble = conn->greeted->error;
		stream_hold(&conn->greeted, NULL);
	}
}

/* A peer that reaches RTR later cannot dial a QP that is behind NAT. */
bool tcp_tick(uint64_t now_ns)
{
	list_for_each(link, &unmet) {
		struct tcp_conn *conn = container_of(link, struct tcp_conn, unmet_link);

		note_failed_dial(conn);
		if (now_ns - conn->attached_ns > EAGER_NS)
			list_remove(link);
		else if (!conn->greeted && !conn->stuck_ns)
			greet(conn, now_ns);
	}
	return !list_empty(&unmet);
}

/* An address that a caller has only claimed gets no packets, since it may be a third host's. */
bool tcp_is_undecided(const struct qp *qp)
{
	if (qp->link != &tcp_link || qp->established || tcp_conn_of(qp)->peer_nonce)
		return false;
	list_for_each(link, &streams) {
		const struct stream *stream = container_of(link, struct stream, link);

		if (stream->is_translated && stream->service &&
		    gid_equal(&stream->flow.remote, &tcp_conn_of(qp)->flow.remote))
			return false;
	}
	return true;
}

static const char *words_for(int trouble)
{
	switch (trouble) {
	case ECONNREFUSED:
		return "nothing listens there. The peer's program has ended, has not yet taken its "
		       "QP to RTR or does not run under adverb, or a firewall rejects the port";
	case TROUBLE_DIALLING:
	case ETIMEDOUT:
		return "no packet comes back. The host is down, or a firewall drops the port";
	case ECONNRESET:
	case EPIPE:
	case EPROTO:
		return "the connection was closed. The peer's program has ended, or has another "
		       "ADVERB_FABRIC or another version of adverb";
	case TROUBLE_LOST:
		return "the connection broke in mid-request. The peer's program has probably ended";
	case TROUBLE_UNHEARD:
		return "the host has stopped acknowledging. It is down, or the path drops large "
		       "packets and needs a lower MTU";
	case TROUBLE_NAK + NAK_IN_INIT:
		return "that QP is still in INIT, and receives only from RTR on";
	case TROUBLE_NAK + NAK_NO_QP:
		return "that QP has failed or ended, or is not connected to this one";
	case TROUBLE_NAK + NAK_WRONG_PSN:
		return "its rq_psn is not this QP's sq_psn";
	case TROUBLE_NAK + NAK_USES_ROCE:
		return "that QP uses RoCEv2, which this one cannot";
	case 0:
		return "its process does not take requests in, and may be stopped";
	default:
		return strerror(trouble);
	}
}

static bool is_private(const union ibv_gid *ip)
{
	const uint8_t *byte = ip->raw + IPV4_IN_GID;

	return gid_is_ipv4(ip) &&
	       (byte[0] == 10 || (byte[0] == 172 && byte[1] >> 4 == 1) ||
		(byte[0] == 192 && byte[1] == 168) || (byte[0] == 100 && byte[1] >> 6 == 1));
}

/* A private address that leads nowhere, or into the silence of another network than ours. */
static bool suggests_nat(const struct flow *flow, int trouble)
{
	bool is_elsewhere =
		memcmp(flow->local.raw + IPV4_IN_GID, flow->remote.raw + IPV4_IN_GID, 2) != 0;

	return is_private(&flow->remote) &&
	       (trouble == EHOSTUNREACH || trouble == ENETUNREACH ||
		((trouble == TROUBLE_DIALLING || trouble == ETIMEDOUT) && is_elsewhere));
}

void tcp_explain(const struct qp *qp, char text[TCP_EXPLANATION_BYTES])
{
	const struct tcp_conn *conn = tcp_conn_of(qp);
	int trouble = conn->stuck_ns ? conn->trouble : 0;

	snprintf(text, TCP_EXPLANATION_BYTES, "QP %#x at %s, TCP port %u, does not respond: %s",
		 conn->peer_qp_num, gid_to_text(&conn->flow.remote).text,
		 port_of_node(node_of(conn->peer_qp_num)),
		 suggests_nat(&conn->flow, trouble)
			 ? "that private address cannot be reached. If both ends are behind NAT, "
			   "give one its host's network. Else the host is down, or a firewall "
			   "blocks the port"
			 : words_for(trouble));
}

/* A peer that was met and has ended is no fault of the set-up. The checker has its own words. */
void greeting_give_up(struct tcp_conn *conn)
{
	char text[TCP_EXPLANATION_BYTES];

	if ((!conn->peer_nonce || conn->trouble == TROUBLE_UNHEARD) && !inspecting(INSPECT_CHECK)) {
		tcp_explain(conn->qp, text);
		retry_tell("%s", text);
	}
	if (qp_is_reliable(conn->qp)) {
		sq_fail(conn->qp, CAUSE_NO_ACK);
		return;
	}
	/* Those that were posted later may have been posted after the peer was ready. */
	while ((int32_t)(conn->stuck_head - conn->qp->sq.done) > 0 && sq_may_advance(conn->qp))
		sq_fail(conn->qp, CAUSE_NO_ACK);
	conn->stuck_ns = 0;
}

/* Judges by when the latest greeting was sent, so that no time counts in which we stood still. */
void greeting_seek_peer(struct tcp_conn *conn, uint64_t now_ns)
{
	struct qp *qp = conn->qp;

	if (!conn->stuck_ns) {
		conn->stuck_ns = now_ns;
		conn->stuck_head = qp->sq.head;
	}
	note_failed_dial(conn);

	uint64_t waited_ns = max_u64(conn->greeted_ns, conn->stuck_ns) - conn->stuck_ns;
	uint64_t least_ns = LEAST_TIMEOUT_NS;

	if (conn->trouble == TROUBLE_LOST) {
		waited_ns = now_ns - conn->stuck_ns;
	} else if (conn->greeted && conn->greeted->written_bytes) {
		if (now_ns - conn->greeted_ns < LEAST_DIAL_NS || !stream_is_unheard(conn->greeted))
			return; /* a stopped peer is waited for */
		conn->trouble = TROUBLE_UNHEARD;
		waited_ns = now_ns - conn->stuck_ns;
	} else if (conn->greeted) {
		conn->trouble = TROUBLE_DIALLING;
		waited_ns = now_ns - conn->greeted->opened_ns;
		least_ns = LEAST_DIAL_NS;
	}

	bool is_adverb = conn->trouble >= TROUBLE_NAK && conn->trouble < TROUBLE_DIALLING;

	if (waited_ns >= (is_adverb || conn->trouble == ECONNREFUSED ? REFUSED_NS : SILENT_NS)) {
		if (!is_adverb && link_fall_back(qp))
			return;
		if (qp_is_reliable(qp) ? retry_has_timed_out(qp, waited_ns, least_ns)
				       : least_ns != LEAST_DIAL_NS || waited_ns >= least_ns) {
			greeting_give_up(conn);
			return;
		}
	}
	if (!conn->greeted && conn->trouble != TROUBLE_LOST &&
	    now_ns - conn->greeted_ns >=
		    min_u64(FIRST_INTERVAL_NS + waited_ns / 2, LONGEST_INTERVAL_NS))
		greet(conn, now_ns);
}
