/*
 * The ibv_wr_* way of posting. A batch is built in the free slots after the queue's head, without
 * the QP's lock, and joins the queue whole or not at all.
 */
#include "device/verbs/post.h"

#include "device/core/refusal.h"

static struct qp *from_ex(struct ibv_qp_ex *ex)
{
	return container_of(ex, struct qp, ex);
}

static void fail_if(struct qp *qp, int error)
{
	if (unlikely(error)) {
		qp->batch.error = error;
		qp->batch.wqe = NULL;
	}
}

/* The request being built, or NULL once the batch has failed. */
static struct send_wqe *current(struct qp *qp)
{
	if (unlikely(!qp->batch.wqe) && !qp->batch.error)
		qp->batch.error = refusal(
			EINVAL,
			"an ibv_wr_set_* call came before the call that names the operation");
	return qp->batch.wqe;
}

void batch_refuse_unfinished(struct qp *qp)
{
	fail_if(qp,
		refusal(EINVAL, "the request lacks its %s",
			qp->batch.lacks_destination ? "ibv_wr_set_ud_addr or ibv_wr_set_xrc_srqn"
						    : "ibv_wr_set_sge"));
}

static inline struct send_wqe *begin(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode)
{
	struct qp *qp = from_ex(ex);
	uint32_t position = qp->sq.head + qp->batch.count++;

	batch_finish_request(qp);
	if (unlikely(qp->batch.error))
		return NULL;
	qp->batch.wqe = sq_wqe(&qp->sq, position);
	qp->batch.lacks_destination = qp->type == IBV_QPT_UD || qp->type == IBV_QPT_XRC_SEND;
	fail_if(qp, wqe_begin(qp, qp->batch.wqe, position, ex->wr_id, opcode, ex->wr_flags));
	return qp->batch.wqe;
}

static struct send_wqe *begin_remote(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t rkey,
				     uint64_t remote_addr)
{
	struct send_wqe *wqe = begin(ex, opcode);

	if (wqe) {
		wqe->rkey = rkey;
		wqe->remote_addr = remote_addr;
	}
	return wqe;
}

static void set_imm(struct send_wqe *wqe, __be32 imm)
{
	if (wqe)
		wqe->imm = imm;
}

static void set_operands(struct send_wqe *wqe, uint64_t compare_add, uint64_t swap)
{
	if (wqe) {
		wqe->compare_add = compare_add;
		wqe->swap = swap;
	}
}

static void wr_send(struct ibv_qp_ex *ex)
{
	begin(ex, IBV_WR_SEND);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 imm)
{
	set_imm(begin(ex, IBV_WR_SEND_WITH_IMM), imm);
}

static void wr_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr)
{
	begin_remote(ex, IBV_WR_RDMA_WRITE, rkey, remote_addr);
}

static void wr_write_imm(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr, __be32 imm)
{
	set_imm(begin_remote(ex, IBV_WR_RDMA_WRITE_WITH_IMM, rkey, remote_addr), imm);
}

static void wr_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr)
{
	begin_remote(ex, IBV_WR_RDMA_READ, rkey, remote_addr);
}

static void wr_compare_swap(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr,
			    uint64_t compare, uint64_t swap)
{
	set_operands(begin_remote(ex, IBV_WR_ATOMIC_CMP_AND_SWP, rkey, remote_addr), compare, swap);
}

static void wr_fetch_add(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote_addr, uint64_t add)
{
	set_operands(begin_remote(ex, IBV_WR_ATOMIC_FETCH_AND_ADD, rkey, remote_addr), add, 0);
}

static void set_invalidation(struct send_wqe *wqe, uint32_t rkey)
{
	if (wqe)
		wqe->invalidate_rkey = rkey;
}

static void wr_send_invalidate(struct ibv_qp_ex *ex, uint32_t rkey)
{
	set_invalidation(begin(ex, IBV_WR_SEND_WITH_INV), rkey);
}

static void wr_local_invalidate(struct ibv_qp_ex *ex, uint32_t rkey)
{
	set_invalidation(begin(ex, IBV_WR_LOCAL_INV), rkey);
}

static void wr_bind(struct ibv_qp_ex *ex, struct ibv_mw *mw, uint32_t rkey,
		    const struct ibv_mw_bind_info *info)
{
	struct qp *qp = from_ex(ex);
	struct send_wqe *wqe = begin(ex, IBV_WR_BIND_MW);

	if (wqe)
		fail_if(qp, wqe_set_binding(qp, wqe, mw, rkey, info));
	qp->batch.lacks_destination = false;
}

static void set_ud_address(struct ibv_qp_ex *ex, struct ibv_ah *ah, uint32_t qpn, uint32_t qkey)
{
	struct qp *qp = from_ex(ex);
	struct send_wqe *wqe = current(qp);

	if (wqe)
		fail_if(qp, wqe_set_datagram(qp, wqe, ah, qpn, qkey));
	qp->batch.lacks_destination = false;
}

static void set_xrc_srq(struct ibv_qp_ex *ex, uint32_t srq_number)
{
	struct qp *qp = from_ex(ex);
	struct send_wqe *wqe = current(qp);

	if (wqe && qp->type == IBV_QPT_XRC_SEND) {
		wqe->destination = srq_number & NUMBER_MASK;
		qp->batch.lacks_destination = false;
	}
}

static void set_inline_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_data_buf *list)
{
	struct qp *qp = from_ex(ex);
	struct send_wqe *wqe;

	for (size_t i = 0; i < count && (wqe = current(qp)); i++)
		fail_if(qp, wqe_add_inline(qp, wqe, list[i].addr, list[i].length));
}

static void set_inline(struct ibv_qp_ex *ex, void *bytes, size_t length)
{
	set_inline_list(ex, 1, &(struct ibv_data_buf){ bytes, length });
}

static inline void set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *list)
{
	struct qp *qp = from_ex(ex);
	struct send_wqe *wqe = current(qp);

	if (likely(wqe))
		fail_if(qp, unlikely(wqe->flags & IBV_SEND_INLINE)
				    ? refusal(EINVAL, "the request has inline data already")
				    : wqe_set_list(qp, wqe, list, count));
}

static void set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length)
{
	set_sge_list(ex, 1, &(struct ibv_sge){ address, length, lkey });
}

static void start(struct ibv_qp_ex *ex)
{
	struct qp *qp = from_ex(ex);
	struct shard *shard = batch_lock(&qp->shard, &qp->in_batch);

	store_relaxed(&qp->in_batch, true);
	shard_unlock(shard);
	qp->batch = (struct batch){ 0 };
}

static void abandon(struct ibv_qp_ex *ex)
{
	store_release(&from_ex(ex)->in_batch, false);
}

void batch_set_operations(struct ibv_qp_ex *ex)
{
	ex->wr_start = start;
	ex->wr_abort = abandon;
	ex->wr_send = wr_send;
	ex->wr_send_imm = wr_send_imm;
	ex->wr_rdma_write = wr_write;
	ex->wr_rdma_write_imm = wr_write_imm;
	ex->wr_rdma_read = wr_read;
	ex->wr_atomic_cmp_swp = wr_compare_swap;
	ex->wr_atomic_fetch_add = wr_fetch_add;
	ex->wr_send_inv = wr_send_invalidate;
	ex->wr_local_inv = wr_local_invalidate;
	ex->wr_bind_mw = wr_bind;
	ex->wr_set_ud_addr = set_ud_address;
	ex->wr_set_xrc_srqn = set_xrc_srq;
	ex->wr_set_inline_data = set_inline;
	ex->wr_set_inline_data_list = set_inline_list;
	ex->wr_set_sge = set_sge;
	ex->wr_set_sge_list = set_sge_list;
}
