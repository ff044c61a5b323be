/*
 * A connected QP on the wire. PSNs are counted in 32 bits here and cut to 24 in packets; compare
 * them with psn_before().
 */
#pragma once
#include "device/roce/congestion.h"
#include "device/roce/reorder.h"
#include "device/roce/roce.h"
#include "device/roce/wire.h"
#include "device/verbs/responder.h"

#define SMALL_PACKET_BYTES 1024U /* of payload; such a packet fits any usual path */

static inline bool psn_before(uint32_t a, uint32_t b)
{
	return (int32_t)(a - b) < 0;
}

/* What one PSN in flight stands for: a packet of a SEND or WRITE, or one of a response. */
struct psn_slot {
	uint32_t position; /* in the send queue */
	uint32_t offset_bytes;
	uint16_t run; /* for a response, the PSNs from here to the end of its request; else 0 */
	bool responded;
	bool last; /* of its work request */
};

struct requester {
	/* oldest <= executed <= next. A SEND's packet is done when executed, a READ's when
	 * responded to. */
	uint32_t oldest, executed, next;
	uint32_t offset_bytes; /* of the request at sq.next */
	struct psn_slot *slots;
	uint32_t capacity;
	uint32_t responses_due; /* READ and atomic requests in flight */
	uint32_t responses_checked; /* missing responses before this have been asked for again */
	uint32_t since_ack_request;
	/* Recovery: [resend, resend_end) is to go again, and all before `recover` had gone before.
	 */
	uint32_t resend, resend_end, recover, retransmit_psn, retransmit_count;
	bool recovering;
	bool gaps_are_near;
	bool has_passed_any, has_passed_full; /* a packet; and one of the whole MTU */
	bool peer_keeps; /* what follows a gap, as far as the last retransmission showed */
	uint64_t retransmit_ns;
	uint64_t go_back_ns; /* unless the peer shows by then that it kept the rest; or 0 */
	/* On a long path: gaps that may yet close, and when they count as losses, or 0. */
	uint32_t nak_psn, responses_end;
	uint64_t nak_due_ns, responses_due_ns;
	uint32_t timed_psn;
	uint64_t timed_ns; /* when that left, or 0 */
	bool timed_unsure; /* the response may be to another copy */
	uint64_t timer_ns, progress_ns; /* when the timer was set, and the peer last heard from */
	uint32_t rnr_psn;
	uint32_t fatal_psn;
	enum cause fatal_cause; /* of a NAK that waits for earlier responses */
	struct congestion congestion;
};

/* A response that is still to be sent. */
struct response {
	uint32_t psn;
	bool atomic, begun;
	uint32_t pd;
	union {
		struct ibv_sge range; /* what is left of a READ */
		uint64_t original;
	};
};

#define MAX_RESPONSES (2 * MAX_RD_ATOMIC)

struct responder {
	uint32_t expected, msn;
	/* The message under way. */
	uint32_t message; /* IS_SEND, IS_WRITE or 0 */
	uint32_t offset_bytes, srq_num;
	struct ibv_sge range;
	/* Acknowledgements. */
	bool owes_ack;
	bool gap, not_ready; /* a NAK of that kind has been sent for `expected` */
	struct reorder reorder;
	struct response responses[MAX_RESPONSES];
	uint32_t response_head, response_tail;
	/* A duplicate atomic gets its old response, and is never executed again. */
	struct {
		uint32_t psn;
		uint64_t original;
	} atomics[MAX_RD_ATOMIC];
	uint32_t atomic_count;
};

struct conn {
	struct qp *qp;
	struct flow flow;
	uint32_t mtu_bytes;
	uint8_t transport;
	uint32_t plain_identifications; /* see ingress.c */
	struct list owing_link; /* on the list while the responder owes packets */
	struct requester requester;
	struct responder responder;
};

/* NULL unless the QP is on the wire. */
static inline struct conn *conn_of(const struct qp *qp)
{
	return qp->link == &roce_link ? *(struct conn *const *)qp->link_state : NULL;
}

static inline struct psn_slot *slot_of(const struct requester *requester, uint32_t psn)
{
	return &requester->slots[psn & (requester->capacity - 1)];
}

static inline struct packet conn_packet(const struct conn *conn, uint8_t operation, uint32_t psn)
{
	return (struct packet){ .transport = conn->transport,
				.operation = operation,
				.qp_num = conn->qp->attr.dest_qp_num,
				.psn = psn };
}

static inline uint32_t conn_packets_for(const struct conn *conn, uint32_t bytes)
{
	return bytes ? (bytes - 1) / conn->mtu_bytes + 1 : 1;
}

/* unreliable.c: one packet of a SEND or a WRITE, on any kind of connection. Returns its payload. */
uint32_t conn_send_packet(struct conn *conn, const struct send_wqe *wqe,
			  const struct extents *local, uint32_t offset_bytes, uint32_t psn,
			  bool wants_ack);
bool unreliable_advance(struct conn *conn);
int roce_send_datagram(struct qp *qp, struct send_wqe *wqe, const struct extents *local);

/* acks.c: the requester's side of responses and of time. */
void requester_take(struct conn *conn, const struct packet *packet, uint64_t now_ns);
void requester_check_time(struct conn *conn, uint64_t now_ns);

/* requester.c: asks again for the responses in [psn, psn + count), which are all of one request. */
void requester_ask(struct conn *conn, uint32_t psn, uint32_t count);
bool roce_transmit(struct qp *qp, bool posting);

/* responder.c */
void responder_take(struct conn *conn, const struct packet *packet);

/* responses.c: what the responder sends. */
void responder_send_syndrome(struct conn *conn, uint8_t syndrome, uint32_t psn);
/* The caller has made sure of room. */
void responder_enqueue(struct conn *conn, const struct response *response);
void responder_owe_ack(struct conn *conn);
/* Sends an acknowledgement that is owed, at once. */
void responder_send_ack(struct conn *conn);
/* Sends queued responses, up to a budget; false if the QP failed. */
bool responder_send_responses(struct conn *conn);
/* Does both for all QPs, before the program sees a completion. True if more is to be sent. */
bool responders_send_all(bool *moved);
void responders_forget(void);
