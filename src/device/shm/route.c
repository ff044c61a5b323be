/* Finding a connected QP's responder in its process's tables. */
#include "device/shm/route.h"

#include "device/shm/assist.h"
#include "device/shm/express.h"
#include "device/shm/path.h"
#include "device/shm/rendezvous.h"
#include "device/shm/shm.h"
#include "device/verbs/qp.h"
#include "device/verbs/responder.h"

void shm_attach(struct qp *qp)
{
	qp->route.qp_link = NULL;
	qp->route.express = false;
	qp->route.told_status = 0;
	/* Connect now, so that the first request seldom waits for it. */
	if (qp->type != IBV_QPT_XRC_RECV && device_path_is_local(qp_device(qp), &qp->attr.ah_attr))
		link_reach(node_of(qp->attr.dest_qp_num));
}

void route_drop_job(struct qp *qp)
{
	if (qp->route.transfer.assisted_bytes) {
		assist_abandon(qp->route.link);
		shm_revoke();
		qp->route.transfer.assisted_bytes = 0;
	}
}

/* If the ring is full, the receive stays in use until the responder's QP ends, as on a card. */
static void give_back_receive(struct qp *qp)
{
	struct route *route = &qp->route;
	struct record *record = route->transfer.begun && route->srq != NO_INDEX
					? ring_reserve(&route->link->tx, 0)
					: NULL;

	if (!record)
		return;
	route_address(qp, record, RECORD_ABANDON, 0);
	record->slot = (uint16_t)route->transfer.slot;
	ring_publish(&route->link->tx, record, 0);
	link_call(route->link, false);
}

void shm_detach(struct qp *qp)
{
	struct link *link = qp->route.link;

	route_drop_job(qp);
	give_back_receive(qp);
	/* After SQE the same responder may still have our records in its ring. */
	qp->route = qp->state == IBV_QPS_SQE
			    ? (struct route){ .link = link, .ring_mark = qp->route.ring_mark }
			    : (struct route){ 0 };
}

bool shm_is_midway(const struct qp *qp)
{
	return qp->route.transfer.offset_bytes || qp->route.transfer.claimed ||
	       qp->route.transfer.assisted_bytes;
}

static struct link *reach(uint32_t number, bool *pending)
{
	enum reach reach = link_reach(node_of(number));

	*pending = reach == REACH_PENDING;
	return reach == REACH_READY ? links[node_of(number)] : NULL;
}

/* A card would drop the packets, or send its acknowledgements elsewhere, unless all this holds. */
static bool answers_to(const struct shared_qp *responder, const struct qp *qp)
{
	if (responder->type != (qp->type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : qp->type) ||
	    responder->medium != qp->shared->medium || responder->dest_qpn != qp->number)
		return false;
	return qp->type == IBV_QPT_UC || responder->rq_psn == qp->attr.sq_psn;
}

static bool aim_at_srq(struct route *route, struct link *link, uint32_t index)
{
	struct shared_srq *srq = &link->tables->srqs[index % MAX_SRQ];
	uint32_t status = load_acquire(&srq->status);

	route->srq = (uint16_t)(index % MAX_SRQ);
	route->srq_epoch = status_epoch(status);
	return status_state(status) &&
	       rq_view_init(&route->rq, link->tables, &srq->shape, &srq->rq);
}

static bool aim_at_responder(struct route *route, struct link *link, struct shared_qp *responder)
{
	route->link = link;
	route->pd = responder->pd;
	if (responder->srq != NO_INDEX)
		return aim_at_srq(route, link, responder->srq);
	route->srq = NO_INDEX;
	route->taken = route->doubt_until = load_relaxed(&responder->rq.taken);
	route->credits = route->revocations = 0;
	return rq_view_init(&route->rq, link->tables, &responder->shape, &responder->rq);
}

static bool bind_route(struct qp *qp, bool *pending)
{
	struct route *route = &qp->route;
	bool was_bound = route->qp_link;

	route->express = false;
	if (route->doomed || !device_path_is_local(qp_device(qp), &qp->attr.ah_attr))
		return false;

	struct link *link = reach(qp->attr.dest_qp_num, pending);

	if (!link)
		return false;

	struct shared_qp *responder = &link->tables->qps[index_of(qp->attr.dest_qp_num)];
	uint32_t status = load_acquire(&responder->status);

	if (!state_receives(status_state(status)) || !answers_to(responder, qp) ||
	    !path_leads_to(qp, link, responder, &status, pending))
		return false;
	if (!was_bound || status_epoch(status) != status_epoch(route->status)) {
		/* A responder that has started anew knows nothing of a message under way. */
		if (shm_is_midway(qp) ||
		    (qp->type != IBV_QPT_XRC_SEND && !aim_at_responder(route, link, responder)))
			return false;
		route->contacted = false;
	}
	route->qp_link = link;
	route->responder = responder;
	route->status = status;
	return true;
}

/* An SRQ that is not there, or in another domain, leaves the route without a receive queue. */
static bool aim_at_xrc_srq(struct qp *qp, uint32_t number, bool *pending)
{
	struct route *route = &qp->route;
	struct link *link = reach(number, pending);

	if (*pending)
		return false;

	struct link *next = link ? link : route->qp_link;

	if (next != route->link) {
		/* Requests in flight are all on one link. */
		*pending = qp->sq.done != qp->sq.next;
		if (*pending || shm_is_midway(qp))
			return false;
		route->link = next;
		route->ring_mark = next->tx.tail;
	}

	const struct shared_srq *srq = &next->tables->srqs[index_of(number)];

	if (!link || !aim_at_srq(route, link, index_of(number)) ||
	    memcmp(&srq->domain, &route->responder->domain, sizeof(srq->domain)) != 0) {
		route->srq = NO_INDEX;
		route->rq.shared = NULL;
		return true;
	}
	route->pd = route->rq.pd;
	route->sink = srq->sink;
	return true;
}

bool route_find(struct qp *qp, const struct send_wqe *wqe, bool *pending)
{
	struct route *route = &qp->route;

	*pending = false;
	if (unlikely(!route->qp_link || load_acquire(&route->responder->status) != route->status ||
		     !link_lives(route->qp_link)) &&
	    !bind_route(qp, pending))
		return false;
	if (qp->type == IBV_QPT_XRC_SEND)
		return aim_at_xrc_srq(qp, wqe->destination, pending);
	route->sink = route->responder->sink;
	return true;
}

bool route_refresh_credits(struct route *route)
{
	uint32_t revocations = guard_revocations(route->link);
	uint32_t credits = rq_credits(&route->rq, route->taken);

	if (revocations != route->revocations) {
		route->revocations = revocations;
		route->sink = route->responder->sink;
		route->doubt_until = route->taken + credits;
	}

	uint32_t doubtful = route->doubt_until - route->taken;

	if (unlikely(doubtful && doubtful <= credits)) {
		route->credits = doubtful;
		route->sure_bytes = 0;
	} else {
		route->credits = credits;
		route->sure_bytes = load_relaxed(&route->rq.shared->sure_bytes);
		route->doubt_until = route->taken;
	}
	return credits;
}

void route_check_consumption(struct qp *qp, struct send_wqe *wqe)
{
	if ((wqe->awaits != AWAITS_CONSUMPTION && wqe->awaits != AWAITS_DELIVERY) ||
	    !ring_has_consumed(&qp->route.link->tx, wqe->mark))
		return;

	uint64_t lost = load_relaxed(&qp->shared->lost_message);
	bool doubted = wqe->awaits == AWAITS_DELIVERY;

	wqe->awaits = AWAITS_NOTHING;
	if (!doubted)
		return;
	qp->route.in_doubt = false;
	if (lost && (uint32_t)lost == ring_stamp(wqe->mark)) {
		wqe->awaits = AWAITS_FAILURE;
		wqe->mark = refusal_status(lost);
	}
}

static void fail_requests_in_flight(struct qp *qp)
{
	if (qp->sq.next != qp->sq.head)
		sq_wqe(&qp->sq, qp->sq.next)->awaits = AWAITS_NOTHING;
	for (uint32_t at = qp->sq.done; at != qp->sq.next; at++) {
		struct send_wqe *wqe = sq_wqe(&qp->sq, at);

		route_check_consumption(qp, wqe);
		if (wqe->awaits && wqe->awaits != AWAITS_FAILURE) {
			wqe->awaits = qp_is_reliable(qp) ? AWAITS_FAILURE : AWAITS_NOTHING;
			wqe->mark = IBV_WC_RETRY_EXC_ERR;
		}
	}
}

void routes_lose(struct link *link)
{
	table_for_each(struct qp, qp, &node.qps) {
		struct route *route = &qp->route;

		if (route->link != link && route->qp_link != link)
			continue;

		bool doomed = route->qp_link == link || shm_is_midway(qp);

		fail_requests_in_flight(qp);
		route_drop_job(qp);
		*route = (struct route){ .doomed = doomed };
	}
}
