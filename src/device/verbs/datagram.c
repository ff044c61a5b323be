/* Unreliable datagrams: each chooses its link, and the receiver matches it with a receive. */
#include "device/verbs/datagram.h"

#include "device/roce/roce.h"
#include "device/roce/wire.h"
#include "device/shm/multicast.h"
#include "device/shm/shm.h"
#include "device/verbs/completion.h"
#include "device/verbs/responder.h"

static int send_one(struct qp *qp, struct send_wqe *wqe)
{
	const struct device *device = qp_device(qp);
	struct extents local;
	enum ibv_wc_status status = sq_check_local(qp, wqe, &local);

	if (unlikely(status))
		return (int)status;
	if (device_path_is_local(device, &wqe->path))
		return shm_send_datagram(qp, wqe, &local);
	return device_is_roce(device) ? roce_send_datagram(qp, wqe, &local)
				      : shm_send_multicast(qp, wqe, &local);
}

bool datagrams_advance(struct qp *qp)
{
	uint32_t done = qp->sq.done;

	while (sq_may_advance(qp)) {
		int result = send_one(qp, sq_wqe(&qp->sq, qp->sq.next));

		if (result == STEP_WAIT) {
			shm_receive_own(); /* the copies of a multicast may have filled that ring */
			break;
		}
		if (unlikely(result > 0)) {
			sq_fail(qp, (enum ibv_wc_status)result);
			continue;
		}
		if (unlikely(result == STEP_LOST)) {
			stats_add(qp->stats, STATS_QP_DROPS, 1);
			IF_CHECKING(explain_lost_request(qp));
		}
		qp->sq.next++;
		sq_complete(qp);
		shm_receive_own();
	}
	wire_flush();
	return done != qp->sq.done;
}

void datagram_deliver(struct qp *qp, const struct datagram *datagram)
{
	struct rq *rq = qp->srq ? &qp->srq->rq : &qp->rq;
	uint32_t slot, bytes = GRH_BYTES + datagram->payload_bytes;
	struct extents memory;

	if (datagram->qkey != qp->attr.qkey || !receive_take(qp, qp->srq, &slot)) {
		stats_add(qp->stats, STATS_QP_DROPS, 1);
		IF_CHECKING(explain_dropped_datagram(qp, datagram));
		return;
	}

	enum verdict verdict = judge_receive(node.tables, &rq->view, slot, bytes, &memory);

	if (unlikely(verdict)) {
		IF_CHECKING(explain_failed_datagram(qp, rq, slot, datagram->payload_bytes));
		rq_fail(rq, slot, qp->recv_cq, qp->number, consequences[verdict].receive);
		responder_fail(qp, verdict);
		return;
	}
	/* The first 40 bytes of the receive are for a GRH, whether or not there is one. */
	if (datagram->grh)
		extents_scatter(&memory, 0, datagram->grh, GRH_BYTES);
	extents_scatter(&memory, GRH_BYTES, datagram->payload, datagram->payload_bytes);

	struct cqe *cqe = begin_receive_completion(
		rq, slot, qp->recv_cq, qp->number,
		datagram->with_imm ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND, bytes, datagram->imm);

	qp->arrival = datagram->arrival;
	if (datagram->grh && device_is_roce(qp_device(qp)))
		qp->arrival.sl = roce_packet_kind(datagram->grh);
	cqe->wc.wc_flags |= datagram->grh ? IBV_WC_GRH : 0;
	finish_receive_completion(qp, qp->recv_cq, cqe, datagram->source_qp_num,
				  datagram->solicited);
}
