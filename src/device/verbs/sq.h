/* Send queues: requests from their posting to their completion, in order. */
#pragma once
#include "device/verbs/access.h"
#include "device/verbs/opcode.h"

struct qp;
struct shard;

/* The result of a step on a request; a positive one is the cause for which it goes no further. */
enum { STEP_DONE = 0, STEP_MORE = -1, STEP_WAIT = -2 };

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
	union {
		__be32 imm;
		uint32_t invalidate_rkey;
	};
	uint32_t destination; /* the QP of a datagram, or the SRQ of an XRC request */
	union {
		struct {
			uint64_t remote_addr;
			uint64_t compare_add, swap;
			uint32_t rkey;
		};
		struct {
			struct ibv_ah_attr path;
			uint32_t qkey;
			uint32_t members_done; /* of a multicast, by the link's count */
		};
		struct binding binding;
	};
	struct ibv_sge sge[]; /* or the inline bytes */
};

/* freed <= done <= next <= head. Only `next` ever goes back, when a link has to start again. */
struct sq {
	uint32_t head; /* posted */
	uint32_t next; /* wholly handed to the link */
	uint32_t done; /* complete */
	_Atomic uint32_t freed; /* complete and polled; released by the poll, for ibv_wr_* */
	uint32_t drain_to; /* in SQD, the link stops here */
	uint32_t held; /* the newest, which a fault keeps from the link */
	uint32_t depth, mask, stride_bytes, max_sge, max_inline_bytes;
	uint32_t posts_since_poll;
	uint32_t opcodes; /* as bits */
	uint8_t forced_flags; /* IBV_SEND_SIGNALED with sq_sig_all */
	bool is_fenced; /* every request is, until the queue is flushed */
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

/* An empty queue, but for its `wqes`. */
struct sq sq_shape(const struct ibv_qp_cap *cap, enum ibv_qp_type type, bool signal_all);

/* The rest needs the QP's lock. */

/* Checks a request's own length and memory. */
enum cause sq_check_local(struct qp *qp, struct send_wqe *wqe, struct extents *local);

/* A READ or an atomic goes out before its local key is looked at, but nothing follows it. */
static inline bool sq_fails_late(struct sq *sq, const struct send_wqe *wqe, enum cause cause)
{
	return cause == CAUSE_LOCAL_KEY && opcode_rules[wqe->opcode].has_response &&
	       (sq->is_fenced = true);
}

/* Puts part of the response to a READ or an atomic in the request's memory. */
enum cause sq_place_response(struct qp *qp, struct send_wqe *wqe, uint32_t offset_bytes,
			     const void *payload, uint32_t bytes);

/* Whether the link may start or continue the request at `next`. */
bool sq_may_advance(struct qp *qp);

/*
 * Ends the oldest request, which has met a cause. That fails the queue or the whole QP, except
 * that UC and UD hear nothing of the responder, and succeed.
 */
void sq_fail(struct qp *qp, enum cause cause);
void sq_fail_with_status(struct qp *qp, enum cause cause, enum ibv_wc_status status);

void sq_flush(struct qp *qp);

/* Has the QP run again by the next poll, or by the progress thread. */
void sq_defer(struct qp *qp);

/* Lets the link work on the queue, and keeps the QP on its shard's waiting list while it must. */
void sq_run(struct qp *qp);

/* Retries the links' waiting work and the shard's waiting QPs. True if anything moved. */
bool shard_retry(struct shard *shard, bool by_program);

/* Unlocks a shard whose QPs have been run, and runs again those that need the whole node. */
void sq_unlock(struct shard *shard);
