/* A responder's checks that are not on the path of a small message. */
#include "device/verbs/checks.h"

enum cause check_window(struct tables *tables, const struct shared_qp *qp, uint32_t pd,
			const struct opcode_rule *rule, struct ibv_sge range,
			enum key_fault as_region, struct extent *memory)
{
	struct shared_mw *mw = mw_of_key(tables, range.lkey);
	enum key_fault fault = as_region;

	*memory = (struct extent){ 0 };
	if (is_window_key(range.lkey)) {
		fault = range_check(&mw->range, pd, &range, rule->remote_access, memory);
		if (fault != KEY_UNKNOWN && mw->qp != NO_INDEX &&
		    qp != &tables->qps[index_of(mw->qp)])
			fault = KEY_OTHER_QP;
	}
	if (fault) {
		blame_key(fault, tables, range, rule->remote_access);
		return CAUSE_REMOTE_KEY;
	}
	/* A zero-based window may start anywhere. */
	if (rule->atomic && memory->address % sizeof(uint64_t))
		return blame(CAUSE_MISALIGNED_WINDOW, range, rule->remote_access, 0);
	return CAUSE_NONE;
}

enum cause check_receive_length(const struct rq_view *rq, uint32_t slot, uint32_t bytes)
{
	uint32_t capacity_bytes = rq_wqe(rq, slot)->capacity_bytes;

	return likely(bytes <= capacity_bytes)
		       ? CAUSE_NONE
		       : blame(CAUSE_RECEIVE_TOO_SHORT, (struct ibv_sge){ .length = bytes }, 0,
			       capacity_bytes);
}

enum cause check_receive(struct tables *tables, const struct rq_view *rq, uint32_t slot,
			 uint32_t bytes, struct extents *memory)
{
	const struct recv_wqe *wqe = rq_wqe(rq, slot);

	if (check_receive_length(rq, slot, bytes))
		return CAUSE_RECEIVE_TOO_SHORT;
	return list_check(tables, rq->pd, wqe->sge, min_u32(wqe->num_sge, rq->max_sge), bytes,
			  IBV_ACCESS_LOCAL_WRITE, memory)
		       ? CAUSE_NONE
		       : CAUSE_RECEIVE_KEY;
}

enum cause check_invalidation(struct tables *tables, const struct shared_qp *qp, uint32_t key)
{
	const struct shared_mw *mw = mw_of_key(tables, key);

	return qp && key && mw->last_key == key && mw->range.pd == qp->pd && mw->qp != NO_INDEX &&
			       qp == &tables->qps[index_of(mw->qp)]
		       ? CAUSE_NONE
		       : blame(CAUSE_INVALIDATION, (struct ibv_sge){ .lkey = key }, 0, 0);
}

enum cause check_peer(const struct shared_qp *peer, uint32_t status, const struct shared_qp *own)
{
	if (unlikely(!state_receives(status_state(status))))
		return CAUSE_PEER_STATE;
	if (unlikely(peer->type != (own->type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : own->type)))
		return CAUSE_PEER_TYPE;
	return peer->medium == own->medium ? CAUSE_NONE : CAUSE_PEER_MEDIUM;
}
