/* Posting work requests. */
#pragma once
#include "device/verbs/qp.h"

int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
/* For a window of type 1. */
int post_bind(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* The steps that ibv_post_send and ibv_wr_* share. Those that return an int give 0 or an errno. */
int wqe_begin(struct qp *qp, uint32_t position, uint64_t wr_id, uint32_t opcode, uint32_t flags);
int wqe_set_list(const struct qp *qp, struct send_wqe *wqe, const struct ibv_sge *list,
		 size_t count);
int wqe_add_inline(const struct qp *qp, struct send_wqe *wqe, const void *bytes, size_t length);
int wqe_set_datagram(const struct qp *qp, struct send_wqe *wqe, struct ibv_ah *ah, uint32_t qpn,
		     uint32_t qkey);
int wqe_set_binding(const struct qp *qp, struct send_wqe *wqe, const struct ibv_mw *mw,
		    uint32_t rkey, const struct ibv_mw_bind_info *info);

static inline bool state_takes_sends(enum ibv_qp_state state)
{
	return state >= IBV_QPS_RTS;
}

/* Adds the next `count` requests to the queue and sets them going, under the node's lock. */
void post_commit(struct qp *qp, uint32_t count);

/* post_batch.c */
void qp_set_batch_operations(struct ibv_qp_ex *qp);

/* A Q_Key with its top bit set stands for the QP's own. */
static inline uint32_t qkey_to_send(const struct qp *qp, uint32_t qkey)
{
	return qkey & 1U << 31 ? qp->attr.qkey : qkey;
}
