/* Whom a record is for. */
#pragma once
#include "device/shm/link.h"
#include "device/verbs/qp.h"
#include "device/verbs/responder.h"
#include "device/verbs/srq.h"

struct addressee {
	struct qp *qp; /* NULL for XRC when the QP is another process's */
	struct srq *srq;
};

/* The QP that a record names, unless it has been reset or destroyed since. */
static inline struct qp *record_qp(const struct record *record)
{
	struct qp *qp = qp_at(record->qp_num);

	return likely(qp && qp->number == record->qp_num &&
		      status_epoch(qp->status) == record->epoch)
		       ? qp
		       : NULL;
}

/* False if the record comes too late. The SRQ is found even then, for the receive that it claimed.
 */
static inline bool find_addressee(const struct record *record, struct addressee *to)
{
	to->qp = record_qp(record);
	to->srq = NULL;
	if (record->srq != NO_INDEX) {
		to->srq = table_get(&node.srqs, record->srq);
		if (!to->srq || to->srq->epoch != record->srq_epoch) {
			to->srq = NULL;
			return false;
		}
		if (to->srq->xrcd && node_of(record->qp_num) != node.number)
			return true;
	}
	return to->qp && state_receives(to->qp->state);
}

static inline void fail_addressee(const struct addressee *to, enum verdict verdict)
{
	if (to->qp)
		responder_fail(to->qp, verdict);
}
