/* The send queue of a UD QP, each of whose requests chooses its link. */
#include "device/verbs/qp.h"

static bool transmit(struct qp *qp, bool posting)
{
	uint32_t done = qp->sq.done;

	(void)posting;
	while (sq_may_advance(qp)) {
		struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next);
		struct extents local;
		int result = (int)sq_check_local(qp, wqe, &local);

		if (likely(!result))
			result = link_for_path(qp_device(qp), &wqe->path)
					 ->send_datagram(qp, wqe, &local);
		if (unlikely(result == CAUSE_NO_PROCESS))
			result = link_send_to_other_user(qp, wqe, &local);
		if (result == STEP_WAIT)
			break;
		if (unlikely(result)) {
			sq_fail(qp, (enum cause)result);
		} else {
			qp->sq.next++;
			sq_complete(qp);
		}
	}
	link_call(link_for_path(qp_device(qp), NULL), flush_datagrams, );
	return done != qp->sq.done;
}

const struct link datagram_link = { .name = "", .transmit = transmit };
