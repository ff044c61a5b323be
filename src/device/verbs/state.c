/* What entering a state does to a QP. */
#include "device/core/profile.h"
#include "device/verbs/qp.h"
#include "device/verbs/responder.h"
#include "device/verbs/srq.h"

void qp_raise(struct qp *qp, enum ibv_event_type event)
{
	events_raise(qp->ex.qp_base.context, &qp->events,
		     (struct ibv_async_event){ { .qp = &qp->ex.qp_base }, event });
}

void qp_show_link(const struct qp *qp)
{
	struct flow flow;

	strncpy(qp->stats->link, qp->link->name, STATS_LINK_BYTES - 1);
	if (qp->link->is_wire && device_route(qp_device(qp), &qp->attr.ah_attr, &flow))
		strncpy(qp->stats->peer, gid_to_text(&flow.remote).text, STATS_PEER_BYTES - 1);
	else
		*qp->stats->peer = '\0';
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
	shared->medium = qp->link->is_wire	  ? MEDIUM_WIRE
			 : device_is_roce(device) ? MEDIUM_ROCE
						  : MEDIUM_INFINIBAND;
	shared->port = qp->attr.port_num;
	if (qp->attr.port_num)
		stats_set(qp->stats, STATS_QP_PORT, device_port_guid(device, qp->attr.port_num));
	qp_show_link(qp);
	shared->peer_port = device_port_at(device, path->dlid);
	if (!device_is_roce(device))
		qp->arrival =
			(struct arrival){ .slid = path->dlid,
					  .sl = path->sl & 0xf,
					  .dlid_path_bits = path->src_path_bits & PATH_BITS_MASK };
	if (state == IBV_QPS_RTR && qp->state != state && qp->rq.view.shared)
		store_relaxed(&shared->rq.taken, qp->rq.retired);
	qp->is_fast = false;
	qp->state = state;
	qp->status = make_status(epoch, state) | qp->attr.path_mig_state << STATUS_MIGRATION_SHIFT;
	/* Acquired in shm/route.c. */
	store_release(&shared->status, qp->status | (ports_are_down ? STATE_UNPLUGGED : 0));
}

/* Afterwards no peer touches memory on this QP's behalf. */
static void cut_off(struct qp *qp, enum ibv_qp_state state)
{
	bool was_reachable = state_receives(qp->state);

	qp_set_state(qp, state);
	link_call(qp->link, halt, qp);
	if (was_reachable)
		links_call(revoke, 0);
}

void qp_reset(struct qp *qp)
{
	link_call(qp->link, quiesce, qp);
	links_call(take_in, qp_shard(qp));
	cut_off(qp, IBV_QPS_RESET);
	link_call(qp->link, detach, qp);
	qp->link = &datagram_link;
	qp_show_link(qp);
	qp->attr = (struct ibv_qp_attr){ .cap = qp->attr.cap };
	qp->sq.done = qp->sq.head; /* so that the flush completes nothing */
	sq_flush(qp);
	store_release(&qp->sq.freed, qp->sq.head);
	inspect_reset(qp);
	qp->established = false;
	if (qp->send_cq)
		cq_forget_qp(qp->send_cq, qp->number);
	if (qp->recv_cq) {
		qp->recv_cq->receives -= rq_count(&qp->rq);
		qp->rq.retired = qp->rq.posted;
		cq_forget_qp(qp->recv_cq, qp->number);
	}
	srqs_abandon_qp(qp, false);
}

void qp_flush_receives(struct qp *qp)
{
	while (rq_count(&qp->rq))
		responder_fail_receive((struct target){ qp, .qp_num = qp->number }, qp->rq.retired,
				       IBV_WC_WR_FLUSH_ERR);
}

void qp_fail(struct qp *qp)
{
	if (qp->state == IBV_QPS_ERR)
		return;
	cut_off(qp, IBV_QPS_ERR);
	/* A requester that placed a message, and then still saw the old state, counts it as sent.
	 */
	qp->is_flushing = true;
	links_call(take_in, qp_shard(qp));
	qp->is_flushing = false;
	sq_flush(qp);
	qp_flush_receives(qp);
	srqs_abandon_qp(qp, true);
	if (qp->srq && !(card.lacks & CARD_LAST_WQE))
		qp_raise(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
}

void qp_fail_sending(struct qp *qp)
{
	qp_set_state(qp, IBV_QPS_SQE);
	link_call(qp->link, halt, qp);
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
	qp->established = true;
	if (qp->state == IBV_QPS_RTR)
		qp_raise(qp, IBV_EVENT_COMM_EST);
}
