/* Posting to a send queue, by either API. What the fast path declines goes to the QP's link. */
#include "device/verbs/post.h"

#include "device/runtime/traffic.h"
#include "device/shm/fast.h"

static inline bool may_send_fast(const struct qp *qp)
{
	return likely(qp->is_fast && qp->sq.next == qp->sq.head && !inspecting(INSPECT_ANY));
}

static __attribute__((noinline)) int post_slowly(struct qp *qp, struct ibv_send_wr *wr,
						 struct ibv_send_wr **bad, uint32_t first)
{
	if (qp->link == &shm_link && first != qp->sq.next)
		shm_finish_sending(qp, first);

	int error = post_chain(qp, wr, bad);

	sq_unlock(qp_shard(qp));
	return error;
}

/* The requests from `first` on have been sent already. This unlocks the shard. */
static __attribute__((noinline)) int post_rest(struct qp *qp, struct ibv_send_wr *wr,
					       struct ibv_send_wr **bad, uint32_t first)
{
	int error = 0;

	if (!may_send_fast(qp))
		return post_slowly(qp, wr, bad, first);
	for (; wr; wr = wr->next) {
		struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.head);

		if (unlikely(error = wqe_build(qp, wqe, qp->sq.head, wr))) {
			*bad = wr;
			break;
		}
		post_admit(qp, wqe->length);
		if (unlikely(!shm_send_fast(qp, wqe)))
			return post_slowly(qp, wr->next, bad, first);
	}
	if (shm_finish_sending(qp, first))
		sq_run(qp);
	shard_unlock(qp_shard(qp));
	return error;
}

int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = to_qp(ibv);

	if (unlikely(qp->generation != node.generation)) {
		*bad = wr;
		return EIO;
	}

	struct shard *shard = batch_lock(&qp->shard, &qp->in_batch);
	uint32_t first = qp->sq.next;

	if (may_send_fast(qp))
		while (wr && shm_post_fast(qp, wr))
			wr = wr->next;
	if (wr)
		return post_rest(qp, wr, bad, first);
	if (first != qp->sq.next && shm_finish_sending(qp, first))
		sq_run(qp);
	shard_unlock(shard);
	return 0;
}

int post_bind(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	struct ibv_send_wr wr = { .wr_id = bind->wr_id,
				  .opcode = IBV_WR_BIND_MW,
				  .send_flags = bind->send_flags,
				  .bind_mw = { mw, ibv_inc_rkey(mw->rkey), bind->bind_info } },
			   *bad;
	int error = post_send(qp, &wr, &bad);

	if (!error)
		mw->rkey = wr.bind_mw.rkey;
	return error;
}

/* `count` requests stand after sq.head. */
static __attribute__((noinline)) int complete_slowly(struct qp *qp, uint32_t count, uint32_t first)
{
	int error = state_takes_sends(qp->state) ? 0 : refuse_early_send(qp);

	if (qp->link == &shm_link && first != qp->sq.next)
		shm_finish_sending(qp, first);
	if (!error)
		post_commit(qp, count);
	store_release(&qp->in_batch, false);
	sq_unlock(qp_shard(qp));
	return error;
}

static int complete_batch(struct ibv_qp_ex *ex)
{
	struct qp *qp = container_of(ex, struct qp, ex);

	batch_finish_request(qp);

	int error = qp->batch.error ?: qp->generation != node.generation ? EIO : 0;

	if (unlikely(error)) {
		store_release(&qp->in_batch, false);
		return error;
	}

	struct shard *shard = shard_lock(&qp->shard);
	uint32_t first = qp->sq.next, count = qp->batch.count;

	if (!may_send_fast(qp))
		return complete_slowly(qp, count, first);
	while (count--) {
		struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.head);

		post_admit(qp, wqe->length);
		if (unlikely(!shm_send_fast(qp, wqe)))
			return complete_slowly(qp, count, first);
	}
	if (shm_finish_sending(qp, first))
		sq_run(qp);
	store_release(&qp->in_batch, false);
	shard_unlock(shard);
	return 0;
}

void qp_set_operations(struct ibv_qp_ex *qp)
{
	batch_set_operations(qp);
	qp->wr_complete = complete_batch;
}
