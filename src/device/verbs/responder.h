/*
 * A responder's verdict on a request. These read only the shared tables, so a requester on the
 * same host reaches the verdict itself, by the same code.
 */
#pragma once
#include "device/verbs/access.h"
#include "device/verbs/opcode.h"
#include "device/verbs/rq.h"

enum verdict {
	VERDICT_FINE,
	VERDICT_INVALID, /* a request that the QP is not set up for */
	VERDICT_DENIED, /* key, range, access or protection domain */
	VERDICT_TOO_LONG, /* for the receive */
	VERDICT_BAD_RECEIVE, /* the receive's own keys or ranges */
	VERDICT_BAD_INVALIDATION, /* the key that a SEND was to end */
	VERDICT_COUNT,
};

/* What each verdict means at both ends; after any but the first, the responder's QP fails. */
static const struct consequence {
	enum ibv_wc_status requester;
	enum ibv_wc_status receive; /* of the receive that was used, if that is not success */
	enum ibv_event_type event; /* otherwise */
} consequences[VERDICT_COUNT] = {
	[VERDICT_INVALID] = { IBV_WC_REM_INV_REQ_ERR, .event = IBV_EVENT_QP_REQ_ERR },
	[VERDICT_DENIED] = { IBV_WC_REM_ACCESS_ERR, .event = IBV_EVENT_QP_ACCESS_ERR },
	[VERDICT_TOO_LONG] = { IBV_WC_REM_INV_REQ_ERR, .receive = IBV_WC_LOC_LEN_ERR },
	[VERDICT_BAD_RECEIVE] = { IBV_WC_REM_OP_ERR, .receive = IBV_WC_LOC_PROT_ERR },
	[VERDICT_BAD_INVALIDATION] = { IBV_WC_REM_ACCESS_ERR, .receive = IBV_WC_LOC_ACCESS_ERR },
};

struct qp;

/* A bad request ends the responder's QP, with an event if no receive tells of it. */
void responder_fail(struct qp *qp, enum verdict verdict);

static inline bool state_receives(uint32_t state)
{
	return state >= IBV_QPS_RTR && state <= IBV_QPS_SQE;
}

enum verdict judge_window(struct tables *tables, const struct shared_qp *qp, uint32_t pd,
			  const struct opcode_rule *rule, const struct ibv_sge *range,
			  struct extents *extents);

/* The key of an empty request is not looked at. */
static inline enum verdict judge_key(struct tables *tables, const struct shared_qp *qp, uint32_t pd,
				     const struct opcode_rule *rule, const struct ibv_sge *range,
				     struct extents *extents)
{
	if (likely(access_check_list(tables, pd, range, 1, range->length, rule->remote_access,
				     extents)))
		return VERDICT_FINE;
	return judge_window(tables, qp, pd, rule, range, extents);
}

/* For WRITE, READ and atomics. `range` holds the rkey; `pd` is the SRQ's for XRC. */
static inline enum verdict judge_access(struct tables *tables, const struct shared_qp *qp,
					uint32_t pd, const struct opcode_rule *rule,
					const struct ibv_sge *range, struct extents *extents)
{
	if (qp &&
	    (!(qp->access & rule->remote_access) || (rule->answered && !qp->max_dest_rd_atomic)))
		return VERDICT_INVALID;
	if (rule->atomic && range->addr % sizeof(uint64_t))
		return VERDICT_INVALID;
	return judge_key(tables, qp, pd, rule, range, extents);
}

/* For the first `bytes` of a message that lands in a receive. */
static inline enum verdict judge_receive(struct tables *tables, const struct rq_view *rq,
					 uint32_t slot, uint32_t bytes, struct extents *extents)
{
	const struct recv_wqe *wqe = rq_wqe(rq, slot);

	if (unlikely(bytes > wqe->capacity_bytes))
		return VERDICT_TOO_LONG;
	return access_check_list(tables, rq->pd, wqe->sge, min_u32(wqe->num_sge, rq->max_sge),
				 bytes, IBV_ACCESS_LOCAL_WRITE, extents)
		       ? VERDICT_FINE
		       : VERDICT_BAD_RECEIVE;
}

/* Returns the word's old value. */
static inline uint64_t execute_atomic(uint32_t opcode, void *address, uint64_t compare_add,
				      uint64_t swap)
{
	_Atomic uint64_t *word = address;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		return atomic_fetch_add(word, compare_add);
	atomic_compare_exchange_strong(word, &compare_add, swap);
	return compare_add;
}
