/* Posting work requests: the checks that a driver makes at once, before a card sees anything. */
#include "device/verbs/post.h"

#include "device/core/refusal.h"
#include "device/shm/express.h"
#include "device/shm/shm.h"
#include "device/verbs/ah.h"
#include "device/verbs/pd.h"
#include "device/verbs/srq.h"

#define SEND_FLAGS (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED)

int wqe_begin(struct qp *qp, uint32_t position, uint64_t wr_id, uint32_t opcode, uint32_t flags)
{
	if (unlikely(opcode >= OPCODE_COUNT || !(qp->sq.opcodes & 1U << opcode)))
		return refusal(EINVAL, "%s QP %#x cannot carry %s", type_name(qp->type), qp->number,
			       opcode_name(opcode));
	if (unlikely(!sq_has_room_at(&qp->sq, position))) {
		stats_add(qp->stats, STATS_QP_STALLS, 1);
		return refuse_full_send_queue(qp);
	}

	struct send_wqe *wqe = sq_wqe(&qp->sq, position);

	wqe->wr_id = wr_id;
	wqe->length = 0;
	wqe->opcode = (uint8_t)opcode;
	wqe->flags = (uint8_t)((flags & SEND_FLAGS) | qp->sq.forced_flags);
	wqe->num_sge = 0;
	wqe->awaits = 0;
	return 0;
}

int wqe_set_list(const struct qp *qp, struct send_wqe *wqe, const struct ibv_sge *list,
		 size_t count)
{
	uint64_t length = 0;

	if (unlikely(count > qp->sq.max_sge))
		return refuse_long_list(count, "max_send_sge", qp->sq.max_sge);
	for (size_t i = 0; i < count; i++) {
		wqe->sge[i] = list[i];
		length += list[i].length;
	}
	wqe->num_sge = (uint8_t)count;
	wqe->length = (uint32_t)min_u64(length, UINT32_MAX);
	if (unlikely(opcode_rules[wqe->opcode].atomic && length != sizeof(uint64_t)))
		return refusal(EINVAL, "an atomic's local buffer has %u bytes, and must have 8",
			       wqe->length);
	return 0;
}

int wqe_add_inline(const struct qp *qp, struct send_wqe *wqe, const void *bytes, size_t length)
{
	if (unlikely(opcode_rules[wqe->opcode].answered || wqe->num_sge ||
		     length > qp->sq.max_inline_bytes - wqe->length))
		return refuse_inline(qp, wqe, length);
	if (length)
		copy_bytes((char *)wqe->sge + wqe->length, bytes, length);
	wqe->length += (uint32_t)length;
	wqe->flags |= IBV_SEND_INLINE;
	return 0;
}

int wqe_set_datagram(const struct qp *qp, struct send_wqe *wqe, struct ibv_ah *ah, uint32_t qpn,
		     uint32_t qkey)
{
	if (unlikely(!ah || qp->type != IBV_QPT_UD))
		return refusal(EINVAL, "a datagram needs a UD QP and an address handle");
	wqe->path = to_ah(ah)->path;
	wqe->path.port_num = qp->attr.port_num;
	wqe->destination = qpn & NUMBER_MASK;
	wqe->qkey = qkey_to_send(qp, qkey);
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

static int set_data(const struct qp *qp, struct send_wqe *wqe, const struct ibv_send_wr *wr)
{
	int error = 0;

	if (!(wr->send_flags & IBV_SEND_INLINE) || !wr->num_sge)
		return wqe_set_list(qp, wqe, wr->sg_list, (size_t)wr->num_sge);
	if ((uint32_t)wr->num_sge > qp->sq.max_sge)
		return refuse_long_list((size_t)wr->num_sge, "max_send_sge", qp->sq.max_sge);
	for (int i = 0; i < wr->num_sge && !error; i++)
		error = wqe_add_inline(qp, wqe, (const void *)(uintptr_t)wr->sg_list[i].addr,
				       wr->sg_list[i].length);
	return error;
}

static int build(struct qp *qp, uint32_t position, const struct ibv_send_wr *wr)
{
	struct send_wqe *wqe = sq_wqe(&qp->sq, position);
	int error = wqe_begin(qp, position, wr->wr_id, wr->opcode, wr->send_flags);

	if (error)
		return error;
	wqe->imm = wr->imm_data; /* or the key to invalidate */
	if (unlikely(opcode_rules[wr->opcode].local))
		return wr->opcode == IBV_WR_BIND_MW
			       ? wqe_set_binding(qp, wqe, wr->bind_mw.mw, wr->bind_mw.rkey,
						 &wr->bind_mw.bind_info)
			       : 0;
	if ((error = set_data(qp, wqe, wr)))
		return error;
	if (qp->type == IBV_QPT_UD)
		return wqe_set_datagram(qp, wqe, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					wr->wr.ud.remote_qkey);
	wqe->destination = wr->qp_type.xrc.remote_srqn & NUMBER_MASK;
	if (opcode_rules[wqe->opcode].atomic) {
		wqe->remote_addr = wr->wr.atomic.remote_addr;
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->compare_add = wr->wr.atomic.compare_add;
		wqe->swap = wr->wr.atomic.swap;
	} else {
		wqe->remote_addr = wr->wr.rdma.remote_addr;
		wqe->rkey = wr->wr.rdma.rkey;
	}
	return 0;
}

void post_commit(struct qp *qp, uint32_t count)
{
	stats_add(qp->stats, STATS_QP_SENDS, count);
	for (uint32_t i = 0; i < count; i++)
		stats_add(qp->stats, STATS_QP_SEND_BYTES, sq_wqe(&qp->sq, qp->sq.head++)->length);
	if (inspecting(INSPECT_ANY))
		inspect_post(qp, count);
	if (unlikely(qp->state == IBV_QPS_ERR || qp->state == IBV_QPS_SQE))
		sq_flush(qp);
	else
		sq_run(qp);
}

static __attribute__((noinline)) int queue_chain(struct qp *qp, struct ibv_send_wr *wr,
						 struct ibv_send_wr **bad)
{
	int error = state_takes_sends(qp->state) ? 0 : refuse_early_send(qp);
	uint32_t count = 0;

	while (!error && wr && !(error = build(qp, qp->sq.head + count, wr))) {
		count++;
		wr = wr->next;
	}
	if (count)
		post_commit(qp, count);
	if (error)
		*bad = wr;
	return error;
}

/* The short way leaves nothing in the queue, so the checker is shown first what may take it. */
static __attribute__((noinline)) void show_ahead(struct qp *qp, const struct ibv_send_wr *wr)
{
	uint32_t count = 0;

	if (!qp->route.express || qp->sq.done != qp->sq.head)
		return;
	for (; wr && wr->num_sge == 1 && sq_has_room_at(&qp->sq, qp->sq.head + count) &&
	       !build(qp, qp->sq.head + count, wr);
	     wr = wr->next)
		count++;
	inspect_requests(qp, qp->sq.head, count);
}

int post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	struct qp *qp = to_qp(ibv);
	int error = 0;

	if (unlikely(qp->generation != node.generation)) {
		*bad = wr;
		return EIO;
	}
	if (unlikely(qp->batches))
		lock_take(&qp->batch_lock);
	node_lock();
	IF_CHECKING(show_ahead(qp, wr));
	wr = express_send(qp, wr);
	if (wr)
		error = queue_chain(qp, wr, bad);
	node_unlock();
	if (unlikely(qp->batches))
		lock_drop(&qp->batch_lock);
	return error;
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

static inline int add_receives(struct rq *rq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	int error = 0;

	while (wr && !(error = rq_add(rq, wr)))
		wr = wr->next;
	rq_publish(rq);
	if (error)
		*bad = wr;
	return error;
}

static inline void wake_sender(struct rq *rq)
{
	if (unlikely(load_relaxed(&rq->view.shared->waiter)))
		shm_wake_waiter(rq->view.shared);
}

static inline void count_receives(struct qp *qp, uint32_t posted_before)
{
	if (qp->type == IBV_QPT_RC)
		to_pd(qp->ex.qp_base.pd)->has_received = true;
	qp->recv_cq->receives += qp->rq.posted - posted_before;
	cq_check_room(qp->recv_cq);
	wake_sender(&qp->rq);
}

static __attribute__((noinline)) int queue_receives(struct qp *qp, struct ibv_recv_wr *wr,
						    struct ibv_recv_wr **bad)
{
	if (unlikely(qp->state == IBV_QPS_RESET || !qp->rq.view.shared)) {
		refuse_receive(qp);
		*bad = wr;
		return EINVAL;
	}
	/* Datagrams that came while there was no receive are lost, not kept for this one. */
	if (qp->type == IBV_QPT_UD && !rq_count(&qp->rq) && !cq_count(qp->recv_cq))
		shm_receive_all();

	uint32_t posted = qp->rq.posted;
	int error = add_receives(&qp->rq, wr, bad);

	count_receives(qp, posted);
	if (unlikely(qp->state == IBV_QPS_ERR))
		qp_flush_receives(qp);
	return error;
}

int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = to_qp(ibv);
	struct rq *rq = &qp->rq;
	int error = 0;

	if (!node_enter(qp->generation)) {
		*bad = wr;
		return EIO;
	}
	if (likely(qp_is_working(qp) && rq->view.max_sge &&
		   (rq_count(rq) || qp->type != IBV_QPT_UD) && !inspecting(INSPECT_ANY))) {
		uint32_t posted = rq->posted;

		wr = rq_add_plain(rq, load_relaxed(&node.tables->revocations), wr);
		rq_publish(rq);
		count_receives(qp, posted);
	}
	if (unlikely(wr))
		error = queue_receives(qp, wr, bad);
	node_unlock();
	return error;
}

int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct srq *srq = to_srq(ibv);

	if (!node_enter(srq->generation)) {
		*bad = wr;
		return EIO;
	}

	int error = add_receives(&srq->rq, wr, bad);

	wake_sender(&srq->rq);
	node_unlock();
	return error;
}
