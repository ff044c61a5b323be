/* Writing the completions of requests that a link has carried out. */
#pragma once
#include "device/verbs/qp.h"
#include "device/verbs/srq.h"

/* For the request that sq.done has just passed. */
static inline void complete_send(struct qp *qp, uint64_t wr_id, uint32_t opcode, uint32_t bytes,
				 enum ibv_wc_status status)
{
	struct cqe *cqe = cq_reserve(qp->send_cq);

	*cqe = (struct cqe){ .wc = { .wr_id = wr_id,
				     .status = status,
				     .opcode = opcode_rules[opcode].completion,
				     .byte_len = bytes,
				     .qp_num = qp->number },
			     .sq_freed = qp->sq.done,
			     .of_send = true,
			     .solicited = status != IBV_WC_SUCCESS };
	cq_commit(qp->send_cq, cqe);
}

/* Takes the next receive, for a message whose sender could not. False if there is none. */
static inline bool receive_take(struct qp *qp, struct srq *srq, uint32_t *slot)
{
	if (srq) {
		bool claimed = rq_claim(&srq->rq.view, slot, NULL);

		if (claimed)
			srq_check_limit(srq);
		return claimed;
	}
	if (!rq_count(&qp->rq))
		return false;
	*slot = qp->rq.retired;
	store_relaxed(&qp->shared->rq.taken, *slot + 1);
	return true;
}

/* Retires the receive and starts its completion, for finish_receive_completion(). */
static inline struct cqe *begin_receive_completion(struct rq *rq, uint32_t slot, struct cq *cq,
						   uint32_t qp_num, uint32_t opcode, uint32_t bytes,
						   __be32 imm)
{
	struct cqe *cqe = cq_reserve(cq);
	bool with_imm = opcode != IBV_WR_SEND;

	cq->receives -= !rq->free_slots;
	*cqe = (struct cqe){ .wc = { .wr_id = rq_retire(rq, slot),
				     .opcode = opcode == IBV_WR_RDMA_WRITE_WITH_IMM
						       ? IBV_WC_RECV_RDMA_WITH_IMM
						       : IBV_WC_RECV,
				     .byte_len = bytes,
				     .imm_data = with_imm ? imm : 0,
				     .qp_num = qp_num,
				     .wc_flags = with_imm ? IBV_WC_WITH_IMM : 0 } };
	return cqe;
}

/* For a SEND whose key has been invalidated. */
static inline void mark_invalidation(struct cqe *cqe, uint32_t key)
{
	cqe->wc.wc_flags = IBV_WC_WITH_INV;
	cqe->wc.invalidated_rkey = key;
}

/* `qp` is NULL if it is another process's. */
static inline void finish_receive_completion(struct qp *qp, struct cq *cq, struct cqe *cqe,
					     uint32_t source_qp_num, bool solicited)
{
	cqe->wc.src_qp = source_qp_num;
	cqe->solicited = solicited;
	if (qp) {
		memcpy((char *)&cqe->wc + offsetof(struct ibv_wc, slid), &qp->arrival,
		       sizeof(qp->arrival));
		stats_add(qp->stats, STATS_QP_RECEIVES, 1);
		stats_add(qp->stats, STATS_QP_RECEIVE_BYTES, cqe->wc.byte_len);
	}
	cq_commit(cq, cqe);
}
