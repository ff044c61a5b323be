/* What entering a state does to a QP. */
#include "device/roce/mad.h"
#include "device/roce/roce.h"
#include "device/shm/shm.h"
#include "device/verbs/qp.h"
#include "device/verbs/responder.h"
#include "device/verbs/srq.h"

void qp_raise(struct qp *qp, enum ibv_event_type event)
{
	events_raise(qp->ex.qp_base.context, &qp->events,
		     (struct ibv_async_event){ { .qp = &qp->ex.qp_base }, event });
}

void qp_set_state(struct qp *qp, enum ibv_qp_state state)
{
	const struct device *device = qp_device(qp);
	const struct ibv_ah_attr *path = &qp->attr.ah_attr;
	struct shared_qp *shared = qp->shared;
	uint16_t epoch = (uint16_t)(status_epoch(qp->status) + (state == IBV_QPS_RESET));

	shared->access = (uint8_t)qp->attr.qp_access_flags;
	shared->min_rnr_timer = qp->attr.min_rnr_timer;
	shared->max_dest_rd_atomic = qp->attr.max_dest_rd_atomic;
	shared->dest_qpn = qp->attr.dest_qp_num;
	shared->path_mtu = (uint8_t)qp->attr.path_mtu;
	shared->rq_psn = qp->attr.rq_psn;
	shared->qkey = qp->attr.qkey;
	shared->medium = qp->conn		  ? MEDIUM_WIRE
			 : device_is_roce(device) ? MEDIUM_ROCE
						  : MEDIUM_INFINIBAND;
	shared->port = qp->attr.port_num;
	if (qp->attr.port_num)
		stats_set(qp->stats, STATS_QP_PORT, device_port_guid(device, qp->attr.port_num));
	shared->peer_port = device_port_at(device, path->dlid);
	if (!device_is_roce(device))
		qp->arrival = (struct arrival){ path->dlid, path->sl & 0xf,
						path->src_path_bits & PATH_BITS_MASK };
	if (state == IBV_QPS_RTR && qp->state != state && qp->rq.view.shared)
		store_relaxed(&shared->rq.taken, qp->rq.retired);
	if (state != IBV_QPS_RTS)
		qp->route.express = false;
	qp->state = state;
	qp->status = make_status(epoch, state) | qp->attr.path_mig_state << STATUS_MIGRATION_SHIFT;
	/* Acquired in shm/route.c. */
	store_release(&shared->status, qp->status | (ports_are_down ? STATE_UNPLUGGED : 0));
}

static void stop_sending(struct qp *qp)
{
	if (qp->conn)
		roce_halt(qp);
	else
		shm_detach(qp);
}

/* Afterwards no peer touches memory on this QP's behalf. */
static void cut_off(struct qp *qp, enum ibv_qp_state state, bool was_reachable)
{
	qp_set_state(qp, state);
	stop_sending(qp);
	if (was_reachable)
		shm_revoke();
}

/* Takes in what was sent to the QP in good faith. */
static bool settle(struct qp *qp)
{
	bool reachable = state_receives(qp->state);

	if (reachable)
		shm_settle(qp_is_reliable(qp) &&
			   (qp->type == IBV_QPT_XRC_RECV || qp->srq || rq_count(&qp->rq)));
	return reachable;
}

void qp_reset(struct qp *qp)
{
	cut_off(qp, IBV_QPS_RESET, settle(qp));
	if (qp->conn)
		roce_detach(qp);
	qp->attr = (struct ibv_qp_attr){ .cap = qp->attr.cap };
	list_remove(&qp->waiting_link);
	qp->sq.next = qp->sq.done = qp->sq.head;
	store_release(&qp->sq.freed, qp->sq.head);
	qp->sq.held = 0;
	inspect_reset(qp);
	qp->established = false;
	if (qp->send_cq)
		cq_forget_qp(qp->send_cq, qp->number);
	if (qp->recv_cq) {
		qp->recv_cq->receives -= rq_count(&qp->rq);
		qp->rq.retired = qp->rq.posted;
		cq_forget_qp(qp->recv_cq, qp->number);
	}
	srqs_abandon_qp(qp->number, false);
}

void qp_flush_receives(struct qp *qp)
{
	while (rq_count(&qp->rq))
		rq_fail(&qp->rq, qp->rq.retired, qp->recv_cq, qp->number, IBV_WC_WR_FLUSH_ERR);
}

void qp_fail(struct qp *qp)
{
	if (qp->state == IBV_QPS_ERR)
		return;
	cut_off(qp, IBV_QPS_ERR, state_receives(qp->state));
	sq_flush(qp);
	qp_flush_receives(qp);
	srqs_abandon_qp(qp->number, true);
	if (qp->srq)
		qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void qp_settle_and_fail(struct qp *qp)
{
	if (settle(qp) && qp->state == IBV_QPS_ERR)
		shm_revoke();
	qp_fail(qp);
}

void qp_fail_sending(struct qp *qp)
{
	qp_set_state(qp, IBV_QPS_SQE);
	stop_sending(qp);
	sq_flush(qp);
}

void qp_check_drained(struct qp *qp)
{
	if (qp->drain_event && qp->sq.done == qp->sq.drain_to) {
		qp->drain_event = false;
		qp_raise(qp, IBV_EVENT_SQ_DRAINED);
	}
}

void qp_establish(struct qp *qp)
{
	if (qp->established)
		return;
	qp->established = true;
	if (qp->state == IBV_QPS_RTR)
		qp_raise(qp, IBV_EVENT_COMM_EST);
	cm_note_established(qp->number);
}
