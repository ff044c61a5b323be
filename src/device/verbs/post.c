/* Posting work requests. */
#include "device/verbs/post.h"

#include "device/core/profile.h"
#include "device/core/refusal.h"
#include "device/verbs/ah.h"
#include "device/verbs/srq.h"

int wqe_set_datagram(const struct qp *qp, struct send_wqe *wqe, struct ibv_ah *ah, uint32_t qpn,
		     uint32_t qkey)
{
	if (unlikely(!ah || qp->type != IBV_QPT_UD))
		return refusal(EINVAL, "a datagram needs a UD QP and an address handle");
	if (unlikely(card.lacks & CARD_UNSIGNALLED) && !(wqe->flags & IBV_SEND_SIGNALED))
		return refusal(EINVAL, "the card profile takes only signalled datagrams");
	wqe->path = to_ah(ah)->path;
	wqe->path.port_num = qp->attr.port_num;
	wqe->destination = qpn & NUMBER_MASK;
	/* A Q_Key with its top bit set stands for the QP's own. */
	wqe->qkey = qkey & 1U << 31 ? qp->attr.qkey : qkey;
	wqe->members_done = 0;
	return 0;
}

int wqe_set_binding(const struct qp *qp, struct send_wqe *wqe, const struct ibv_mw *mw,
		    uint32_t rkey, const struct ibv_mw_bind_info *info)
{
	const uint32_t tag = (1U << KEY_TAG_BITS) - 1;

	if (!mw || mw->context != qp->ex.qp_base.context || (info->length && !info->mr))
		return refusal(EINVAL, "a bind needs a window of the QP's context, and a region "
				       "unless its length is 0");
	wqe->binding = (struct binding){ info->addr, info->length, (mw->rkey & ~tag) | (rkey & tag),
					 info->length ? info->mr->lkey : 0, info->mw_access_flags };
	return 0;
}

void post_commit(struct qp *qp, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		post_admit(qp, sq_wqe(&qp->sq, qp->sq.head)->length);
	if (inspecting(INSPECT_ANY))
		inspect_post(qp, count);
	if (unlikely(qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_SQE))
		sq_flush(qp);
	else
		sq_run(qp);
}

int post_chain(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int error = state_takes_sends(qp->state) ? 0 : refuse_early_send(qp);
	uint32_t position = qp->sq.head;

	for (; !error && wr && !(error = wqe_build(qp, sq_wqe(&qp->sq, position), position, wr));
	     wr = wr->next)
		position++;
	if (state_takes_sends(qp->state))
		post_commit(qp, position - qp->sq.head);
	if (error)
		*bad = wr;
	return error;
}

struct shard *batch_await(struct shard *_Atomic *place, _Atomic bool *in_batch)
{
	for (uint32_t turn = 0;; turn++) {
		lock_back_off(turn);
		if (load_relaxed(in_batch))
			continue;

		struct shard *shard = shard_lock(place);

		if (!load_acquire(in_batch))
			return shard;
		shard_unlock(shard);
	}
}

static __attribute__((noinline)) void wake_sender(struct shared_rq *rq)
{
	links_call(wake_sender, atomic_exchange(&rq->waiter, 0));
}

static inline __attribute__((always_inline)) int add_receives(struct rq *rq, struct ibv_recv_wr *wr,
							      struct ibv_recv_wr **bad)
{
	int error = 0;

	while (wr && likely(!(error = rq_add(rq, wr))))
		wr = wr->next;
	rq_publish(rq);
	if (unlikely(load_relaxed(&rq->view.shared->waiter)))
		wake_sender(rq->view.shared);
	if (unlikely(error))
		*bad = wr;
	return error;
}

/* Returns 0 or an errno. */
static __attribute__((noinline)) int prepare_for_receives(struct qp *qp)
{
	if (qp->state == IBV_QPS_RESET || !qp->rq.view.shared)
		return refuse_receive(qp);
	/* Datagrams that came while there was no receive are lost, not kept for this one. */
	if (!qp_is_reliable(qp) && !cq_count(qp->recv_cq))
		links_call(take_in, qp_shard(qp));
	return 0;
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = to_qp(ibv);
	struct rq *rq = &qp->rq;
	int error = 0;

	if (unlikely(qp->generation != node.generation)) {
		*bad = wr;
		return EIO;
	}

	struct shard *shard = shard_lock(&qp->shard);

	if (unlikely(!rq_count(rq)) && (error = prepare_for_receives(qp))) {
		*bad = wr;
	} else {
		uint32_t posted = rq->posted;

		error = add_receives(rq, wr, bad);
		qp->recv_cq->receives += rq->posted - posted;
		if (unlikely(qp->state == IBV_QPS_ERR))
			qp_flush_receives(qp);
	}
	shard_unlock(shard);
	return error;
}

int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct srq *srq = to_srq(ibv);

	if (unlikely(srq->generation != node.generation)) {
		*bad = wr;
		return EIO;
	}

	struct shard *shard = shard_lock(&srq->shard);
	int error = add_receives(&srq->rq, wr, bad);

	shard_unlock(shard);
	return error;
}
