/* Send queues: requests from their posting to their completion, in order. */
#pragma once
#include "device/verbs/access.h"
#include "device/verbs/opcode.h"

struct qp;

/* The result of a step on a request; a positive one is the status that the request fails with. */
enum {
	STEP_DONE = 0,
	STEP_MORE = -1,
	STEP_WAIT = -2,
	STEP_LOST = -3, /* it succeeds, as unreliable requests do, though nothing arrived */
};

/* What a window is to become. */
struct binding {
	uint64_t address, length;
	uint32_t rkey, lkey; /* the window's new key, and the region's */
	uint32_t access;
};

struct send_wqe {
	uint64_t wr_id;
	uint32_t length; /* saturated */
	uint8_t opcode;
	uint8_t flags; /* enum ibv_send_flags */
	uint8_t num_sge;
	uint8_t awaits; /* the link's: what a started request still waits for, or 0 */
	union {
		__be32 imm;
		uint32_t invalidate_rkey;
	};
	uint32_t destination; /* the QP of a datagram, or the SRQ of an XRC request */
	uint64_t mark; /* the link's */
	union {
		struct {
			uint64_t remote_addr;
			uint64_t compare_add, swap;
			uint32_t rkey;
		};
		struct {
			struct ibv_ah_attr path;
			uint32_t qkey;
		};
		struct binding binding;
	};
	struct ibv_sge sge[]; /* or the inline bytes */
};

/* Positions only grow, and freed <= done <= next <= head. */
struct sq {
	uint32_t head; /* posted */
	uint32_t next; /* wholly handed to the link */
	uint32_t done; /* complete */
	_Atomic uint32_t freed; /* complete and polled; released by the poll, for ibv_wr_* */
	uint32_t drain_to; /* in SQD, the link stops here */
	uint32_t held; /* the newest, which a fault keeps from the link */
	uint32_t depth, mask, stride_bytes, max_sge, max_inline_bytes;
	uint32_t opcodes; /* as bits */
	uint8_t forced_flags; /* IBV_SEND_SIGNALED with sq_sig_all */
	char *wqes;
};

static inline struct send_wqe *sq_wqe(const struct sq *sq, uint32_t position)
{
	return (struct send_wqe *)(sq->wqes + (size_t)(position & sq->mask) * sq->stride_bytes);
}

static inline bool sq_has_room_at(struct sq *sq, uint32_t position)
{
	return position - load_acquire(&sq->freed) < sq->depth;
}

int sq_init(struct sq *sq, const struct ibv_qp_cap *cap, enum ibv_qp_type type, bool signal_all);
void sq_free(struct sq *sq);

/* The rest needs the node's lock. */

/* Checks a request's own length and memory. */
enum ibv_wc_status sq_check_local(struct qp *qp, struct send_wqe *wqe, struct extents *local);

/* Whether the link may start or continue the request at `next`. */
bool sq_may_advance(struct qp *qp);

/* Completes the oldest request, which the link has finished. */
void sq_complete(struct qp *qp);

/* Ends the oldest request with an error, and the queue or the whole QP with it. */
void sq_fail(struct qp *qp, enum ibv_wc_status status);

void sq_flush(struct qp *qp);

/* Lets the link work on the queue, and keeps the QP on the node's waiting list while it must. */
void sq_run(struct qp *qp);

/* Runs up to `limit` waiting QPs. True if any of them moved. */
bool sq_retry_waiting(uint32_t limit);
