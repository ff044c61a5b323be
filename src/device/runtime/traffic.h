/* The verbs that carry traffic, into which the shm link's fast paths are inlined. */
#pragma once
#include <infiniband/verbs.h>

int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
/* For a window of type 1. */
int post_bind(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int cq_poll(struct ibv_cq *cq, int wanted, struct ibv_wc *wc);
int cq_arm(struct ibv_cq *cq, int solicited_only);
