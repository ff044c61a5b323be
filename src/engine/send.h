/*
 * A send queue's accounts. Requests are counted from the QP's creation, and
 *
 *	tail <= completed <= head <= tail + depth
 *
 * where those before `tail` were reported, and those before `completed` have an outcome.
 */
#pragma once
#include "engine/peer.h"
#include "engine/pool.h"

struct send_entry {
	void (*on_done)(void *context, const struct adv_completion *completion);
	void *context;
	struct buffer *buffer; /* held for the device */
	struct adv_peer *peer;
	uint32_t length;
	uint32_t vendor_error;
	uint8_t opcode;
	uint8_t status;
};

struct send_queue {
	uint64_t key;
	uint64_t head, completed, tail;
	/* Each of these three is the value that `head` had just after the last such request. */
	uint64_t last_signalled;
	uint64_t last_awaited; /* somebody waits for it, so it may not stay unsignalled for long */
	uint64_t last_owing; /* there is a handler to call, or something to release */
	struct send_entry *ring;
	uint32_t mask;
	uint32_t depth;
	uint32_t signal_every;
	uint32_t inline_bytes;
	uint32_t length_max;
	uint32_t opcodes; /* a bit for each that may be posted now; 0 unless the QP is ready */
	uint32_t short_bytes; /* adv_send() takes its short way up to this; 0 unless ready */
	uint32_t short_datagram_bytes; /* the same for adv_send_to() */
	bool stalled; /* on_room is owed */
	bool torn; /* the device refused a chain, so some requests will never complete */
	uint64_t timestamp_ns; /* of the last completion */
	uint64_t first_failed; /* UINT64_MAX if none has */
	uint64_t epoch; /* `head` at the last reset */
};

static inline uint32_t send_room(const struct send_queue *sq)
{
	return sq->depth - (uint32_t)(sq->head - sq->tail);
}

/* Records the outcome of a request, and the success of all before it. Calls no handler. */
void send_complete(struct adv_qp *qp, const struct ibv_wc *wc, uint64_t timestamp_ns);

/* Gives all that have no outcome that of a flush. The device must have let go of them. */
void send_cancel_rest(struct send_queue *sq);

/* Reports each request that has an outcome. A handler may close the QP. */
void send_retire(struct adv_qp *qp);
