/* A connected QP on the TCP link. */
#pragma once
#include "device/tcp/stream.h"
#include "device/tcp/tcp.h"
#include "device/verbs/responder.h"

/* What one QP sends at a time of a long message, before the others of its stream have a turn. */
#define PART_BYTES MAX_FRAME_PAYLOAD_BYTES
#define LEAST_DIAL_NS (4 * NS_PER_S) /* since a SYN may be lost */

/* Why requests are not getting through: an errno of the stream, or one of these plus a NAK. */
enum { TROUBLE_NAK = 1000, TROUBLE_DIALLING = 2000, TROUBLE_UNHEARD, TROUBLE_LOST };

struct tcp_requester {
	struct stream *stream; /* of the requests in flight */
	struct source source;
	struct sink sink;
	uint32_t attempt;
	uint32_t oldest_psn; /* of the request at sq.done */
	uint32_t offset_bytes; /* sent of the request at sq.next */
	uint32_t response_bytes; /* received of the response to that at sq.done */
	uint32_t responses_due, long_responses_due;
	uint64_t left_at_bytes; /* UC: all have left when the stream has written so many */
	uint32_t quiet_position; /* sq.done, since `quiet_ns` */
	uint64_t quiet_ns, next_check_ns;
};

/* A response that is still to be sent. */
struct tcp_response {
	uint32_t psn, pd;
	bool is_atomic;
	struct ibv_sge range; /* what is left of a READ */
	uint64_t original;
};

struct tcp_responder {
	struct stream *stream; /* by which the latest request came */
	struct source source;
	struct sink sink;
	struct list owing_link; /* on the list while an acknowledgement is due */
	uint32_t expected_psn;
	struct frame request; /* the first frame of the latest */
	uint32_t offset_bytes;
	bool is_midway;
	bool has_refused; /* `request`, so that the rest of that attempt is dropped */
	enum nak nak; /* which follows the responses */
	uint32_t head, tail;
	struct tcp_response responses[MAX_RD_ATOMIC];
};

struct tcp_conn {
	struct qp *qp;
	struct flow flow;
	uint32_t peer_qp_num;
	uint8_t port, peer_port;
	/* greeting.c */
	struct stream *stream; /* on which the peer has been met */
	struct stream *greeted; /* on which a greeting awaits its response */
	uint32_t nonce, peer_nonce; /* the latter is 0 until the two first meet */
	struct list unmet_link;
	uint64_t attached_ns, greeted_ns;
	uint64_t stuck_ns; /* since when requests have found no peer, or 0 */
	uint32_t stuck_head; /* sq.head at that time */
	int trouble;
	struct tcp_requester requester;
	struct tcp_responder responder;
};

/* In the second place, because RoCEv2 attaches to the first before this link is detached. */
#define tcp_conn_of(qp) (((struct tcp_conn **)(qp)->link_state)[1])

/* Of the request at sq.next. One that no link sees is never in flight, and has none. */
static inline uint32_t next_psn(const struct tcp_conn *conn)
{
	return (conn->requester.oldest_psn + conn->qp->sq.next - conn->qp->sq.done) & PSN_MASK;
}

/* The QP that a frame names, if it can be used under the common shard's lock. */
static inline struct qp *qp_of_frame(const struct frame *frame)
{
	struct qp *qp = qp_at(frame->qp_num);

	return qp && qp->number == frame->qp_num && qp_shard(qp) == COMMON_SHARD ? qp : NULL;
}

/* greeting.c. This gives the connection that a frame is for, or NULL and why. */
struct tcp_conn *tcp_find_conn(const struct stream *stream, const struct frame *frame,
			       enum nak *nak);
void greeting_start(struct tcp_conn *conn);
void greeting_end(struct tcp_conn *conn);
void greeting_take(struct stream *stream, const struct frame *frame);
void greeting_take_welcome(struct stream *stream, const struct frame *frame);
/* For a QP with requests and no stream. It may fail them, or leave for RoCEv2 and free `conn`. */
void greeting_seek_peer(struct tcp_conn *conn, uint64_t now_ns);
/* Fails the requests that are stuck, for `trouble`. */
void greeting_give_up(struct tcp_conn *conn);
void greetings_forget(void);

/* requester.c */
void tcp_requester_init(struct tcp_conn *conn);
bool tcp_transmit(struct qp *qp, bool posting);
struct sink *tcp_take_response(struct stream *stream, const struct frame *frame,
			       const char *payload);
/* Gives up what is in flight; the next request is the oldest again. */
void tcp_requester_rewind(struct tcp_conn *conn);

/* responder.c */
void tcp_responder_init(struct tcp_conn *conn, uint32_t psn);
struct sink *tcp_take_request(struct stream *stream, const struct frame *frame,
			      const char *payload);
void tcp_responder_halt(struct tcp_conn *conn);

/* datagram.c */
void tcp_open_datagrams(const struct qp *qp);
int tcp_send_datagram(struct qp *qp, struct send_wqe *wqe, const struct extents *local);
void tcp_take_datagram(struct stream *stream, const struct frame *frame, const char *payload);
