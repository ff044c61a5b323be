/*
 * A responder's checks of a request. They read only the shared tables, so a requester on the same
 * host can make them itself, by the same code.
 */
#pragma once
#include "device/verbs/opcode.h"
#include "device/verbs/rq.h"

static inline bool state_receives(uint32_t state)
{
	return state >= IBV_QPS_RTR && state <= IBV_QPS_SQE;
}

enum cause check_window(struct tables *tables, const struct shared_qp *qp, uint32_t pd,
			const struct opcode_rule *rule, struct ibv_sge range,
			enum key_fault as_region, struct extent *memory);

/* The key of an empty request is not looked at. */
static inline __attribute__((always_inline)) enum cause
check_key(struct tables *tables, const struct shared_qp *qp, uint32_t pd,
	  const struct opcode_rule *rule, struct ibv_sge range, struct extent *memory)
{
	enum key_fault fault =
		range_check(mr_of_key(tables, range.lkey), pd, &range, rule->remote_access, memory);

	if (likely(!fault) || !range.length)
		return CAUSE_NONE;

	struct extent window; /* so that `memory` can stay in registers */
	enum cause cause = check_window(tables, qp, pd, rule, range, fault, &window);

	*memory = window;
	return cause;
}

/* For WRITE, READ and atomics. `range` has the rkey. For XRC `pd` is the SRQ's; `qp` may be NULL.
 */
static inline __attribute__((always_inline)) enum cause
check_access(struct tables *tables, const struct shared_qp *qp, uint32_t pd,
	     const struct opcode_rule *rule, struct ibv_sge range, struct extent *memory)
{
	*memory = (struct extent){ 0 };
	if (unlikely(qp && !(qp->access & rule->remote_access)))
		return blame(CAUSE_QP_ACCESS, range, rule->remote_access, 0);
	if (unlikely(qp && rule->has_response && !qp->max_dest_rd_atomic))
		return blame(CAUSE_NO_DEST_RD_ATOMIC, range, rule->remote_access, 0);
	if (unlikely(rule->atomic && range.addr % sizeof(uint64_t)))
		return blame(CAUSE_MISALIGNED, range, rule->remote_access, 0);
	return check_key(tables, qp, pd, rule, range, memory);
}

/* For the first `bytes` of a message that lands in a receive. */
enum cause check_receive_length(const struct rq_view *rq, uint32_t slot, uint32_t bytes);
enum cause check_receive(struct tables *tables, const struct rq_view *rq, uint32_t slot,
			 uint32_t bytes, struct extents *memory);

/* Whether a SEND that comes by `qp` may invalidate the key. */
enum cause check_invalidation(struct tables *tables, const struct shared_qp *qp, uint32_t key);

/* Whether a QP in that status takes anything from one of this type and medium. */
enum cause check_peer(const struct shared_qp *peer, uint32_t status, const struct shared_qp *own);
