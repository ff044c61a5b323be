/* Shared receive queues. */
#include "device/verbs/srq.h"

#include "device/core/profile.h"
#include "device/core/refusal.h"
#include "device/verbs/responder.h"
#include "device/verbs/sharding.h"

#include <stdlib.h>

#define XRC_INIT_ATTRS (IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ)
#define KNOWN_INIT_ATTRS (IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD | XRC_INIT_ATTRS)

static enum ibv_srq_type type_of(const struct ibv_srq_init_attr_ex *init)
{
	return init->comp_mask & IBV_SRQ_INIT_ATTR_TYPE ? init->srq_type : IBV_SRQT_BASIC;
}

static int check_init(const struct ibv_context *context, const struct ibv_srq_init_attr_ex *init)
{
	if ((init->comp_mask & ~(uint32_t)KNOWN_INIT_ATTRS) || type_of(init) > IBV_SRQT_XRC)
		return refusal(EOPNOTSUPP, "comp_mask or srq_type asks for what the device lacks");
	if (card_lacks(CARD_SRQ))
		return EOPNOTSUPP;
	if (!(init->comp_mask & IBV_SRQ_INIT_ATTR_PD) || !init->pd || init->pd->context != context)
		return refusal(EINVAL, "pd is not given, or was made in another ibv_context");
	if (!init->attr.max_wr)
		return refusal(EINVAL,
			       "max_wr is 0, and an SRQ needs room for one receive or more");
	if (exceeds("max_wr", init->attr.max_wr, card.depth) ||
	    exceeds("max_sge", init->attr.max_sge, card.sge))
		return EINVAL;
	if (type_of(init) == IBV_SRQT_XRC &&
	    ((init->comp_mask & XRC_INIT_ATTRS) != XRC_INIT_ATTRS || !init->xrcd || !init->cq ||
	     init->cq->context != context || to_cq(init->cq)->generation != node.generation))
		return refusal(EINVAL, "an XRC SRQ needs an xrcd and a cq of the same ibv_context");
	return 0;
}

static void count_use_of_parts(struct srq *srq, int change)
{
	to_pd(srq->ibv.pd)->users += (uint32_t)change;
	if (srq->xrcd) {
		srq->xrcd->users += (uint32_t)change;
		srq->cq->users += (uint32_t)change;
	}
}

static int enter(struct srq *srq, const struct ibv_srq_attr *attr)
{
	int error = srq->xrcd ? node_join() : node_prepare();

	if (error)
		return error;
	if (!table_add(&node.srqs, srq, &srq->ibv.handle))
		return ENOMEM;

	struct shared_srq *shared = srq->shared = &node.tables->srqs[srq->ibv.handle];

	shared->shape = (struct rq_shape){ .max_sge = (uint16_t)attr->max_sge,
					   .is_srq = true,
					   .pd = srq->ibv.pd->handle };
	error = rq_init(&srq->rq, attr->max_wr, &shared->shape, &shared->rq);
	if (error) {
		table_remove(&node.srqs, srq->ibv.handle);
		return error;
	}
	shared->domain = srq->xrcd ? srq->xrcd->domain : (struct xrc_domain){ 0 };
	store_relaxed(&srq->shard, COMMON_SHARD); /* until a QP uses it */
	if (srq->xrcd) {
		shard_make_common(cq_shard(srq->cq));
		shared->sink = cq_sink(srq->cq, COMMON_SHARD);
	}
	srq->generation = node.generation;
	srq->epoch = (uint16_t)(status_epoch(load_relaxed(&shared->status)) + 1);
	store_release(&shared->status, make_status(srq->epoch, 1)); /* acquired in shm/route.c */
	count_use_of_parts(srq, 1);
	return 0;
}

struct ibv_srq *srq_create_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *init)
{
	int error = check_init(context, init);

	if (error)
		return null_failure(error);

	struct srq *srq = alloc_apart(sizeof(*srq));

	if (!srq)
		return NULL;
	*srq = (struct srq){ .ibv.context = context };
	srq->ibv.srq_context = init->srq_context;
	srq->ibv.pd = init->pd;
	if (type_of(init) == IBV_SRQT_XRC) {
		srq->xrcd = to_xrcd(init->xrcd);
		srq->cq = to_cq(init->cq);
	}
	node_lock();
	error = enter(srq, &init->attr);
	node_unlock();
	if (error) {
		free(srq);
		return null_failure(error);
	}
	return &srq->ibv;
}

struct ibv_srq *srq_create(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct ibv_srq_init_attr_ex extended = { .srq_context = init->srq_context,
						 .attr = init->attr,
						 .comp_mask = IBV_SRQ_INIT_ATTR_PD,
						 .pd = pd };

	return srq_create_ex(pd->context, &extended);
}

int srq_number(struct ibv_srq *srq, uint32_t *number)
{
	if (!to_srq(srq)->xrcd)
		return failure(EOPNOTSUPP);
	*number = node.number << INDEX_BITS | srq->handle;
	return 0;
}

int srq_modify(struct ibv_srq *ibv, struct ibv_srq_attr *attr, int mask)
{
	struct srq *srq = to_srq(ibv);

	if (mask & IBV_SRQ_MAX_WR)
		return failure(EOPNOTSUPP);
	if ((mask & ~IBV_SRQ_LIMIT) || (mask && attr->srq_limit > srq->rq.depth))
		return failure(refusal(
			EINVAL,
			"srq_limit is above the SRQ's %u receives, or the mask %#x is unknown",
			srq->rq.depth, mask));
	if (!node_enter(srq->generation))
		return failure(EIO);
	links_call(take_in, load_relaxed(&srq->shard));
	if (mask)
		atomic_store(&srq->shared->rq.limit, attr->srq_limit);
	node_unlock();
	return 0;
}

int srq_query(struct ibv_srq *ibv, struct ibv_srq_attr *attr)
{
	struct srq *srq = to_srq(ibv);

	if (!node_enter(srq->generation))
		return failure(EIO);
	links_call(take_in, load_relaxed(&srq->shard));
	*attr = (struct ibv_srq_attr){ srq->rq.depth, srq->rq.view.max_sge,
				       load_relaxed(&srq->shared->rq.limit) };
	node_unlock();
	return 0;
}

void srq_check_armed_limit(struct srq *srq)
{
	struct shared_rq *shared = &srq->shared->rq;
	uint32_t position, slot;

	if (rq_peek(&srq->rq.view, &position, &slot) &&
	    srq->rq.posted - position >= load_relaxed(&shared->limit))
		return;
	store_relaxed(&shared->limit, 0);
	events_raise(srq->ibv.context, &srq->events,
		     (struct ibv_async_event){ { .srq = &srq->ibv }, IBV_EVENT_SRQ_LIMIT_REACHED });
}

/* For the receives whose holder has those bits. They are flushed if there is a `qp`. */
static void abandon(struct srq *srq, uint64_t holder, uint64_t mask, struct qp *qp)
{
	for (uint32_t slot = 0; slot < srq->rq.depth; slot++) {
		if ((rq_holder(&srq->rq.view, slot) & mask) != holder)
			continue;
		if (qp)
			responder_fail_receive((struct target){ qp, srq, .qp_num = qp->number },
					       slot, IBV_WC_WR_FLUSH_ERR);
		else
			rq_requeue(&srq->rq, slot);
	}
}

void srqs_abandon_qp(struct qp *qp, bool flush)
{
	qp->held_slot = 0;
	if (qp->srq)
		abandon(qp->srq, qp->number, NUMBER_MASK, flush ? qp : NULL);
	if (!qp->xrcd)
		return;
	table_for_each(struct srq, srq, &node.srqs)
		if (srq->xrcd)
			abandon(srq, qp->number, NUMBER_MASK, flush ? qp : NULL);
}

void srqs_abandon_sender(uint32_t sender_node)
{
	table_for_each(struct srq, srq, &node.srqs)
		abandon(srq, make_holder(0, sender_node), ~(uint64_t)NUMBER_MASK, NULL);
}

static void withdraw(struct srq *srq)
{
	store_relaxed(&srq->shared->status, make_status(srq->epoch, 0));
	links_call(revoke, 0);
	links_call(take_in, load_relaxed(&srq->shard));
	events_discard(srq->ibv.context, &srq->events);
	table_remove(&node.srqs, srq->ibv.handle);
	count_use_of_parts(srq, -1);
	rq_free(&srq->rq);
}

void srq_end(struct srq *srq)
{
	withdraw(srq);
	free(srq);
}

int srq_destroy(struct ibv_srq *ibv)
{
	struct srq *srq = to_srq(ibv);

	if (!node_enter(srq->generation))
		return failure(EIO);

	int error = check_handle(&node.srqs, ibv->handle, srq);

	if (!error && srq->users)
		error = refusal(EBUSY, "QPs still use the SRQ; destroy them first");
	if (!error)
		withdraw(srq);
	node_unlock();
	if (error)
		return failure(error);
	events_await_acks(&srq->events);
	free(srq);
	return 0;
}
