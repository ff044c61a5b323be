/* A responder's rare cases: a key that is no region's, and a request that ends the QP. */
#include "device/verbs/responder.h"

#include "device/verbs/qp.h"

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

void responder_fail(struct qp *qp, enum verdict verdict)
{
	stats_add(qp->stats, STATS_QP_ERRORS, 1);
	if (consequences[verdict].receive == IBV_WC_SUCCESS) {
		IF_CHECKING(explain_refused_request(qp, verdict == VERDICT_DENIED));
		qp_raise(qp, consequences[verdict].event);
	}
	qp_fail(qp);
}
