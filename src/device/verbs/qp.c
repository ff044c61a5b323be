/* Making, describing and ending queue pairs. */
#include "device/verbs/qp.h"

#include "device/core/profile.h"
#include "device/core/refusal.h"
#include "device/verbs/multicast.h"
#include "device/verbs/post.h"
#include "device/verbs/sharding.h"
#include "device/verbs/srq.h"

#include <stdlib.h>

#define KNOWN_INIT_ATTRS                                                               \
	(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS | \
	 IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)

static bool type_sends(enum ibv_qp_type type)
{
	return type != IBV_QPT_XRC_RECV;
}

static bool type_receives(enum ibv_qp_type type)
{
	return type != IBV_QPT_XRC_RECV && type != IBV_QPT_XRC_SEND;
}

static int check_features(const struct ibv_qp_init_attr_ex *init)
{
	switch (init->qp_type) {
	case IBV_QPT_RC:
	case IBV_QPT_UD:
		if (card_lacks(init->qp_type == IBV_QPT_RC ? CARD_RC : CARD_UD))
			return EOPNOTSUPP;
		break;
	case IBV_QPT_UC:
	case IBV_QPT_XRC_SEND:
	case IBV_QPT_XRC_RECV:
		if (card_lacks(init->qp_type == IBV_QPT_UC ? CARD_UC : CARD_XRC))
			return EOPNOTSUPP;
		break;
	case IBV_QPT_RAW_PACKET:
	case IBV_QPT_DRIVER:
		return refusal(EOPNOTSUPP, "the device has no raw-packet or vendor's QPs");
	default:
		return refusal(EINVAL, "qp_type is %u, which is no type of QP", init->qp_type);
	}
	if ((init->comp_mask & ~(uint32_t)KNOWN_INIT_ATTRS) ||
	    ((init->comp_mask & IBV_QP_INIT_ATTR_CREATE_FLAGS) && init->create_flags))
		return refusal(EOPNOTSUPP,
			       "comp_mask %#x, or create_flags, asks for what the device lacks",
			       init->comp_mask);

	uint64_t opcodes = opcodes_of_type(init->qp_type) & ~card_missing_opcodes();

	if ((init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) &&
	    (init->send_ops_flags & ~opcodes))
		return refusal(
			EOPNOTSUPP, "send_ops_flags asks for %s, which the device's %s QPs lack",
			opcode_name((uint32_t)__builtin_ctzll(init->send_ops_flags & ~opcodes)),
			type_name(init->qp_type));
	return 0;
}

static bool usable_cq(struct ibv_cq *cq, const struct ibv_context *context)
{
	return cq && cq->context == context && to_cq(cq)->generation == node.generation;
}

static bool usable_srq(struct ibv_srq *srq, const struct ibv_context *context)
{
	return srq->context == context && !to_srq(srq)->xrcd &&
	       to_srq(srq)->generation == node.generation;
}

/* The field that is missing or another context's, or NULL. */
static const char *unfit_part(const struct ibv_context *context,
			      const struct ibv_qp_init_attr_ex *init)
{
	if (!type_sends(init->qp_type))
		return (init->comp_mask & IBV_QP_INIT_ATTR_XRCD) && init->xrcd &&
				       init->xrcd->context == context
			       ? NULL
			       : "xrcd";
	if (!(init->comp_mask & IBV_QP_INIT_ATTR_PD) || !init->pd || init->pd->context != context)
		return "pd";
	if (!usable_cq(init->send_cq, context))
		return "send_cq";
	if (!type_receives(init->qp_type))
		return NULL;
	if (!usable_cq(init->recv_cq, context))
		return "recv_cq";
	return init->srq && !usable_srq(init->srq, context) ? "srq" : NULL;
}

/* Drops the sizes of queues that this QP does not have, and checks the rest. */
static bool fit_capacities(struct ibv_qp_cap *cap, const struct ibv_qp_init_attr_ex *init)
{
	*cap = type_sends(init->qp_type) ? init->cap : (struct ibv_qp_cap){ 0 };
	if (!type_receives(init->qp_type) || init->srq)
		cap->max_recv_wr = cap->max_recv_sge = 0;
	/* Cards let inline data use the room of the list, and programs count on it unasked. */
	cap->max_inline_data =
		max_u32(cap->max_inline_data,
			min_u64(cap->max_send_sge * sizeof(struct ibv_sge), card.inline_bytes));
	return !exceeds("max_send_wr", cap->max_send_wr, card.depth) &&
	       !exceeds("max_recv_wr", cap->max_recv_wr, card.depth) &&
	       !exceeds("max_send_sge", cap->max_send_sge, card.sge) &&
	       !exceeds("max_recv_sge", cap->max_recv_sge, card.sge) &&
	       !exceeds("max_inline_data", cap->max_inline_data, card.inline_bytes);
}

static void adopt_parts(struct qp *qp, const struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp *ibv = &qp->ex.qp_base;

	ibv->qp_context = init->qp_context;
	ibv->qp_type = qp->type = init->qp_type;
	if (!type_sends(qp->type)) {
		qp->xrcd = to_xrcd(init->xrcd);
		/* Unused, but rdma-core shows it and librdmacm reads it back. */
		ibv->pd = init->comp_mask & IBV_QP_INIT_ATTR_PD ? init->pd : NULL;
		return;
	}
	ibv->pd = init->pd;
	ibv->send_cq = init->send_cq;
	qp->pd = init->pd->handle;
	qp->send_cq = to_cq(init->send_cq);
	qp->batches = init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
	if (qp->batches)
		qp_set_operations(&qp->ex);
	if (!type_receives(qp->type))
		return;
	ibv->recv_cq = init->recv_cq;
	ibv->srq = init->srq;
	qp->recv_cq = to_cq(init->recv_cq);
	qp->srq = init->srq ? to_srq(init->srq) : NULL;
}

static void count_use_of_parts(struct qp *qp, int change)
{
	if (type_sends(qp->type))
		to_pd(qp->ex.qp_base.pd)->users += (uint32_t)change;
	if (qp->xrcd)
		qp->xrcd->users += (uint32_t)change;
	if (qp->send_cq)
		qp->send_cq->users += (uint32_t)change;
	if (qp->recv_cq)
		qp->recv_cq->users += (uint32_t)change;
	if (qp->srq)
		qp->srq->users += (uint32_t)change;
}

static int publish(struct qp *qp)
{
	struct shared_qp *shared = qp->shared;

	shared->type = (uint8_t)qp->type;
	shared->pd = qp->pd;
	shared->srq = qp->srq ? (uint16_t)qp->srq->ibv.handle : NO_INDEX;
	shared->domain = qp->xrcd ? qp->xrcd->domain : (struct xrc_domain){ 0 };
	shared->shape =
		(struct rq_shape){ .max_sge = (uint16_t)qp->attr.cap.max_recv_sge, .pd = qp->pd };
	shared->sink = cq_sink(qp->recv_cq, qp_shard(qp));
	return qp->srq || !qp->recv_cq
		       ? 0
		       : rq_init(&qp->rq, qp->attr.cap.max_recv_wr, &shared->shape, &shared->rq);
}

static int enter(struct qp *qp)
{
	struct ibv_qp *ibv = &qp->ex.qp_base;
	int error = node_join();

	if (error)
		return error;
	if (!table_add(&node.qps, qp, &ibv->handle))
		return ENOMEM;
	ibv->qp_num = qp->number = node.number << INDEX_BITS | ibv->handle;
	qp->generation = node.generation;
	qp->shared = &node.tables->qps[ibv->handle];
	qp->status = load_relaxed(&qp->shared->status);
	shard_gather(qp);
	error = publish(qp);
	if (error) {
		table_remove(&node.qps, ibv->handle);
		return error;
	}
	count_use_of_parts(qp, 1);
	inspect_qp(qp);
	qp->stats = stats_open(STATS_FROM_DEVICE, STATS_QP, qp->number, ibv->context->device->name);
	return 0;
}

static void free_qp(struct qp *qp)
{
	free(qp->inspected.requests);
	free(qp);
}

struct ibv_qp *qp_create_ex(struct ibv_context *context, struct ibv_qp_init_attr_ex *init)
{
	struct ibv_qp_cap cap;
	int error = check_features(init);

	if (error)
		return null_failure(error);

	const char *unfit = unfit_part(context, init);

	if (unfit)
		return null_failure(refusal(
			EINVAL, "%s is not given, or was made in another ibv_context or process",
			unfit));
	if (!fit_capacities(&cap, init))
		return null_failure(EINVAL);

	struct sq sq = sq_shape(&cap, init->qp_type, init->sq_sig_all);
	struct qp *qp = alloc_apart(sizeof(*qp) + (size_t)(sq.mask + 1) * sq.stride_bytes);

	if (!qp)
		return NULL;
	*qp = (struct qp){ .ex.qp_base.context = context, .link = &datagram_link, .attr.cap = cap };
	qp->sq = sq;
	qp->sq.wqes = (char *)(qp + 1);
	list_init(&qp->waiting_link);
	adopt_parts(qp, init);
	node_lock();
	error = enter(qp);
	node_unlock();
	if (error) {
		free_qp(qp);
		return null_failure(error);
	}
	init->cap = cap;
	return &qp->ex.qp_base;
}

struct ibv_qp *qp_create(struct ibv_pd *pd, struct ibv_qp_init_attr *init)
{
	struct ibv_qp_init_attr_ex extended = { .qp_context = init->qp_context,
						.send_cq = init->send_cq,
						.recv_cq = init->recv_cq,
						.srq = init->srq,
						.cap = init->cap,
						.qp_type = init->qp_type,
						.sq_sig_all = init->sq_sig_all,
						.comp_mask = IBV_QP_INIT_ATTR_PD,
						.pd = pd };
	struct ibv_qp *qp = qp_create_ex(pd->context, &extended);

	init->cap = extended.cap;
	return qp;
}

struct ibv_qp_ex *qp_extension(struct ibv_qp *qp)
{
	return to_qp(qp)->batches ? &to_qp(qp)->ex : NULL;
}

int qp_query(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init)
{
	struct qp *qp = to_qp(ibv);

	if (qp->generation != node.generation)
		return failure(EIO);

	struct shard *shard = shard_lock(&qp->shard);

	links_call(take_in, shard); /* a peer's bad request may have ended it */
	cqs_fail_overrun(shard);
	/* Programs built against the oldest headers have no room for rate_limit. */
	memcpy(attr, &qp->attr, offsetof(struct ibv_qp_attr, rate_limit));
	attr->qp_state = attr->cur_qp_state = qp->state;
	attr->sq_draining = qp->state == IBV_QPS_SQD && qp->sq.done != qp->sq.drain_to;
	link_call(qp->link, query, qp, attr);
	if (mask & IBV_QP_RATE_LIMIT)
		attr->rate_limit = 0;
	if (mask & IBV_QP_STATE)
		ibv->state = qp->state;
	*init = (struct ibv_qp_init_attr){ ibv->qp_context,
					   ibv->send_cq,
					   ibv->recv_cq,
					   ibv->srq,
					   qp->attr.cap,
					   qp->type,
					   qp->sq.forced_flags != 0 };
	shard_unlock(shard);
	return 0;
}

static void withdraw(struct qp *qp)
{
	qp_reset(qp);
	events_discard(qp->ex.qp_base.context, &qp->events);
	table_remove(&node.qps, qp->ex.qp_base.handle);
	count_use_of_parts(qp, -1);
	rq_free(&qp->rq);
	stats_close(qp->stats);
}

void qp_end(struct qp *qp)
{
	multicast_detach_all(qp);
	withdraw(qp);
	free_qp(qp);
}

int qp_destroy(struct ibv_qp *ibv)
{
	struct qp *qp = to_qp(ibv);

	if (!node_enter(qp->generation))
		return failure(EIO);

	int error = check_handle(&node.qps, ibv->handle, qp);

	if (!error && multicast_has(qp))
		error = refusal(EBUSY, "the QP is in a multicast group; detach it first");
	if (!error)
		withdraw(qp);
	node_unlock();
	if (error)
		return failure(error);
	events_await_acks(&qp->events);
	free_qp(qp);
	return 0;
}
