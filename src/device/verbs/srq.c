/* Shared receive queues. */
#include "device/verbs/srq.h"

#include "device/core/profile.h"
#include "device/core/refusal.h"
#include "device/shm/shm.h"
#include "device/verbs/qp.h"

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
	to_pd(srq->ibv.pd)->has_received = true;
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
	if (srq->xrcd) {
		cq_serve_srq(srq->cq, attr->max_wr);
		shared->sink = cq_sink(srq->cq);
	}
	srq->generation = node.generation;
	srq->epoch = (uint16_t)(status_epoch(load_relaxed(&shared->status)) + 1);
	store_release(&shared->status, make_status(srq->epoch, 1)); /* acquired in shm/route.c */
	count_use_of_parts(srq, 1);
	return 0;
}

static void free_srq(struct srq *srq)
{
	free(srq->holds);
	free(srq);
}

struct ibv_srq *srq_create_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *init)
{
	int error = check_init(context, init);

	if (error)
		return null_failure(error);

	struct srq *srq = calloc(1, sizeof(*srq));

	if (!srq)
		return NULL;
	srq->ibv.context = context;
	srq->ibv.srq_context = init->srq_context;
	srq->ibv.pd = init->pd;
	if (type_of(init) == IBV_SRQT_XRC) {
		srq->xrcd = to_xrcd(init->xrcd);
		srq->cq = to_cq(init->cq);
	}
	srq->holds = calloc(init->attr.max_wr, sizeof(*srq->holds));
	node_lock();
	error = srq->holds ? enter(srq, &init->attr) : ENOMEM;
	node_unlock();
	if (error) {
		free_srq(srq);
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
	shm_receive_all();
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
	shm_receive_all();
	*attr = (struct ibv_srq_attr){ srq->rq.depth, srq->rq.view.max_sge,
				       load_relaxed(&srq->shared->rq.limit) };
	node_unlock();
	return 0;
}

void srq_check_limit(struct srq *srq)
{
	struct shared_rq *shared = &srq->shared->rq;
	uint32_t limit = load_relaxed(&shared->limit);

	if (likely(!limit) || srq->rq.posted - load_relaxed(&shared->taken) >= limit)
		return;
	store_relaxed(&shared->limit, 0);
	events_raise(srq->ibv.context, &srq->events,
		     (struct ibv_async_event){ { .srq = &srq->ibv }, IBV_EVENT_SRQ_LIMIT_REACHED });
}

static uint32_t holds_in_all_srqs;

void srq_hold(struct srq *srq, uint32_t slot, struct srq_hold hold)
{
	srq->holds[slot] = hold;
	srq->hold_count++;
	holds_in_all_srqs++;
}

void srq_release(struct srq *srq, uint32_t slot)
{
	srq->holds[slot].qp_num = 0;
	srq->hold_count--;
	holds_in_all_srqs--;
}

static void abandon(struct srq *srq, uint32_t slot, bool flush)
{
	uint32_t qp_num = srq->holds[slot].qp_num;

	srq_release(srq, slot);
	if (flush)
		rq_fail(&srq->rq, slot, srq->cq ? srq->cq : qp_at(qp_num)->recv_cq, qp_num,
			IBV_WC_WR_FLUSH_ERR);
	else
		rq_requeue(&srq->rq, slot);
}

/* A hold matches by either field; neither is ever 0 in a real one. */
static void abandon_matching(struct srq_hold match, bool flush)
{
	if (!holds_in_all_srqs)
		return;
	table_for_each(struct srq, srq, &node.srqs)
		for (uint32_t slot = 0; srq->hold_count && slot < srq->rq.depth; slot++) {
			const struct srq_hold *hold = &srq->holds[slot];

			if (hold->qp_num && (hold->qp_num == match.qp_num ||
					     hold->sender_node == match.sender_node))
				abandon(srq, slot, flush);
		}
}

void srqs_abandon_qp(uint32_t qp_num, bool flush)
{
	abandon_matching((struct srq_hold){ .qp_num = qp_num }, flush);
}

void srqs_abandon_sender(uint32_t sender_node)
{
	abandon_matching((struct srq_hold){ .sender_node = sender_node }, false);
}

static void withdraw(struct srq *srq)
{
	shm_settle(true);
	store_relaxed(&srq->shared->status, make_status(srq->epoch, 0));
	shm_revoke();
	holds_in_all_srqs -= srq->hold_count;
	events_discard(srq->ibv.context, &srq->events);
	table_remove(&node.srqs, srq->ibv.handle);
	count_use_of_parts(srq, -1);
	rq_free(&srq->rq);
}

void srq_end(struct srq *srq)
{
	withdraw(srq);
	free_srq(srq);
}

int srq_destroy(struct ibv_srq *ibv)
{
	struct srq *srq = to_srq(ibv);

	if (!node_enter(srq->generation))
		return failure(EIO);

	bool used = srq->users;

	if (!used)
		withdraw(srq);
	node_unlock();
	if (used)
		return failure(refusal(EBUSY, "QPs still use the SRQ; destroy them first"));
	events_await_acks(&srq->events);
	free_srq(srq);
	return 0;
}
