/* Finding a connected QP's responder in its process's tables. */
#include "device/shm/route.h"

#include "device/shm/assist.h"
#include "device/shm/dial.h"
#include "device/shm/path.h"
#include "device/shm/step.h"

#include <assert.h>

int route_attach(struct qp *qp, const struct ibv_qp_attr *attr)
{
	if (qp->link != &shm_link)
		*route_of(qp) = (struct route){ 0 };
	/* Connect now, so that the first request seldom waits for it. */
	if (qp->type != IBV_QPT_XRC_RECV && device_path_is_local(qp_device(qp), &attr->ah_attr))
		peer_reach(qp_shard(qp), node_of(attr->dest_qp_num));
	return 0;
}

void route_change_path(struct qp *qp)
{
	struct route *route = route_of(qp);

	/* No responder has this status, so the next step binds the route again. */
	route->status = make_status(status_epoch(route->status), IBV_QPS_RESET);
	route->told_status = 0;
	if (qp->stall.cause != CAUSE_NO_RECEIVE)
		qp->stall.cause = CAUSE_NONE;
}

void route_drop_job(struct qp *qp)
{
	struct route *route = route_of(qp);

	if (route->transfer.assisted_bytes) {
		assist_abandon(route->outbox);
		guards_revoke(0);
		route->transfer.assisted_bytes = 0;
	}
}

/* If the ring is full, the receive stays in use until the responder's QP ends, as on a card. */
void route_drop_transfer(struct qp *qp)
{
	struct route *route = route_of(qp);

	route_drop_job(qp);
	if ((route->transfer.claimed || route->transfer.held) && route->address.srq != NO_INDEX &&
	    notice_send(route, route->outbox, NULL, CAUSE_NONE))
		peer_call(route->outbox->peer, false, NO_INDEX);
	route->transfer = (struct transfer){ 0 };
}

void route_rewind(struct qp *qp, const struct record *record)
{
	struct route *route = route_of(qp);

	assert(!route->transfer.claimed && !route->transfer.assisted_bytes);
	qp->sq.next = qp->sq.done;
	qp->is_fast = false;
	route->careful = true;
	route->sent_mark = route->outbox->ring.retired;
	route->transfer =
		(struct transfer){ min_u32(record->offset_bytes,
					   sq_wqe(&qp->sq, qp->sq.done)->length),
				   .held = record->offset_bytes || (record->flags & RECORD_HELD) };
	sq_defer(qp);
}

/* A program may post its last request and disconnect at once, and a card would have sent it. */
void route_quiesce(struct qp *qp)
{
	if (qp->sq.done == qp->sq.next)
		return;
	outbox_land(route_of(qp)->outbox);
	if (route_of(qp)->careful)
		sq_run(qp);
}

void route_halt(struct qp *qp)
{
	struct route *route = route_of(qp);

	if (route->outbox) {
		outbox_collect(route->outbox, NULL, 0);
		outbox_disown(route->outbox, qp);
		route_drop_transfer(qp);
	}
	/* After SQE the same responder may still have our records in its ring. */
	if (qp->state != IBV_QPS_SQE)
		*route = (struct route){ 0 };
}

/* A card would drop the packets, or send its acknowledgements elsewhere, unless all this holds. */
static enum cause check_connection(const struct shared_qp *responder, const struct qp *qp)
{
	if (responder->dest_qpn != qp->number)
		return CAUSE_PEER_CONNECTED_ELSEWHERE;
	return qp->type == IBV_QPT_UC || responder->rq_psn == qp->attr.sq_psn ? CAUSE_NONE
									      : CAUSE_PEER_PSN;
}

static bool aim_at_srq(struct route *route, struct peer *peer, uint32_t index)
{
	struct shared_srq *srq = &peer->tables->srqs[index % MAX_SRQ];
	uint32_t status = load_acquire(&srq->status);

	route->address.srq = (uint16_t)(index % MAX_SRQ);
	route->address.srq_epoch = status_epoch(status);
	return status_state(status) && rq_view_init(&route->rq, &peer->heap, &srq->shape, &srq->rq);
}

static bool aim_at_responder(struct qp *qp, struct outbox *outbox, struct shared_qp *responder)
{
	struct route *route = route_of(qp);
	struct peer *peer = outbox->peer;

	if (route->outbox != outbox)
		route->ring_mark = 0;
	route->outbox = outbox;
	route->pd = responder->pd;
	route->sink = responder->sink;
	route->address.srq = NO_INDEX;
	return responder->srq != NO_INDEX
		       ? aim_at_srq(route, peer, responder->srq)
		       : rq_view_init(&route->rq, &peer->heap, &responder->shape, &responder->rq);
}

static int bind_route(struct qp *qp)
{
	struct route *route = route_of(qp);
	uint32_t number = qp->attr.dest_qp_num;

	if (!device_path_is_local(qp_device(qp), &qp->attr.ah_attr))
		return CAUSE_WRONG_LID;

	int result = route->doomed ? CAUSE_NO_PROCESS : peer_reach(qp_shard(qp), node_of(number));

	if (result)
		return result;

	struct peer *peer = peers[node_of(number)];
	struct shared_qp *responder = &peer->tables->qps[index_of(number)];
	uint32_t status = load_acquire(&responder->status);
	bool is_new = !route->qp_outbox || route->responder != responder ||
		      status_epoch(status) != status_epoch(route->status);

	if ((result = (int)(check_peer(responder, status, qp->shared)
				    ?: check_connection(responder, qp))))
		return result;
	/* A responder that has started anew knows nothing of a message under way. */
	if (is_new && route_is_midway(qp))
		return CAUSE_PEER_RESTARTED;

	struct outbox *outbox =
		is_new ? outbox_to(qp_shard(qp), peer, responder->sink.shard) : route->qp_outbox;

	if (!outbox || (is_new && qp->sq.done != qp->sq.next))
		return STEP_WAIT;
	if ((result = path_check(qp, outbox, responder, &status)))
		return result;
	if (is_new && qp->type != IBV_QPT_XRC_SEND && !aim_at_responder(qp, outbox, responder))
		return CAUSE_PEER_RESTARTED;
	route->contacted &= !is_new;
	route->qp_outbox = outbox;
	route->responder = responder;
	route->status = status;
	route->address.qp_num = number;
	route->address.source_qp_num = qp->number;
	route->address.epoch = status_epoch(status);
	return 0;
}

/* An SRQ that is not there, or in another domain, leaves the route without a receive queue. */
static int aim_at_xrc_srq(struct qp *qp, uint32_t number)
{
	struct route *route = route_of(qp);
	int result = peer_reach(qp_shard(qp), node_of(number));
	struct peer *peer = peers[node_of(number)];
	struct outbox *next = result ? route->qp_outbox : outbox_to(qp_shard(qp), peer, 0);

	if (result == STEP_WAIT || !next)
		return STEP_WAIT;
	/* Requests in flight are all in one ring. */
	if (next != route->outbox && route->outbox && next->peer != route->outbox->peer) {
		if (qp->sq.done != qp->sq.next)
			return STEP_WAIT;
		if (route_is_midway(qp))
			return CAUSE_NO_PROCESS;
	}
	if (!route->outbox || next->peer != route->outbox->peer)
		route->outbox = next;

	const struct shared_srq *srq = &next->peer->tables->srqs[index_of(number)];

	if (result || !aim_at_srq(route, next->peer, index_of(number)) ||
	    memcmp(&srq->domain, &route->responder->domain, sizeof(srq->domain)) != 0) {
		route->address.srq = NO_INDEX;
		route->rq.shared = NULL;
		return 0;
	}
	route->pd = route->rq.pd;
	route->sink = srq->sink;
	return 0;
}

int route_find(struct qp *qp, const struct send_wqe *wqe)
{
	struct route *route = route_of(qp);
	int result = 0;

	if (unlikely(!route->qp_outbox ||
		     load_acquire(&route->responder->status) != route->status ||
		     !peer_lives(route->qp_outbox->peer)))
		result = bind_route(qp);
	if (!result && qp->type == IBV_QPT_XRC_SEND)
		result = aim_at_xrc_srq(qp, wqe->destination);
	if (result)
		return result;

	struct tables *tables = route->outbox->peer->tables;

	/* The responder's shard may have been merged into another, whose polls now read the ring.
	 */
	if (qp->type != IBV_QPT_XRC_SEND)
		route->outbox->reader = &tables->shards[route->responder->sink.shard % SHARDS];
	route->has_channel = route->sink.cq != NO_INDEX || qp->send_cq->ibv.channel;
	return 0;
}

bool route_is_current(const struct route *route)
{
	uint32_t status = load_acquire(&route->responder->status), srq = route->address.srq;

	return status_epoch(status) == route->address.epoch &&
	       state_receives(status_state(status)) &&
	       (srq == NO_INDEX || load_acquire(&route->outbox->peer->tables->srqs[srq].status) ==
					   make_status(route->address.srq_epoch, 1));
}

void routes_lose_closed(void)
{
	table_for_each(struct qp, qp, &node.qps) {
		struct route *route = route_of(qp);

		if (qp->link != &shm_link)
			continue;

		bool has_lost_qp = route->qp_outbox && !route->qp_outbox->peer;
		bool has_lost_ring = route->outbox && !route->outbox->peer;

		if (!has_lost_qp && !has_lost_ring)
			continue;
		/* For XRC, requests may be under way to an SRQ in a process that lives on. */
		if (route->outbox && !has_lost_ring) {
			outbox_disown(route->outbox, qp);
			route_drop_transfer(qp);
			qp->sq.next = qp->sq.done;
			sq_defer(qp);
		}
		qp->is_fast = false;
		*route = (struct route){ .doomed = has_lost_qp || route_is_midway(qp) };
	}
}
