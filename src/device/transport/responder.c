/* The verdict on a request whose key is no region's. */
#include "device/transport/responder.h"

enum verdict judge_window(struct tables *tables, const struct shared_qp *qp, uint32_t pd,
			  const struct opcode_rule *rule, const struct ibv_sge *range,
			  struct extents *extents)
{
	struct shared_mw *mw = mw_of_key(tables, range->lkey);

	extents->count = 1;
	if (!is_window_key(range->lkey) ||
	    !range_check(&mw->range, pd, range, rule->remote_access, extents->at) ||
	    (mw->qp != NO_INDEX && qp != &tables->qps[index_of(mw->qp)]))
		return VERDICT_DENIED;
	/* A zero-based window may start anywhere. */
	return rule->atomic && extents->at->address % sizeof(uint64_t) ? VERDICT_INVALID
								       : VERDICT_FINE;
}
