/* The program's side of the protocol: connect, accept, reject and disconnect. */
#pragma once
#include "device/cm/channel.h"

/* Each returns 0 or an errno. */
int connection_connect(struct cm_id *id, const struct rdma_ucm_conn_param *param);
int connection_accept(struct cm_id *id, const struct rdma_ucm_conn_param *param);
/* The active side's QP is ready, after a REP. */
int connection_confirm(struct cm_id *id);
/* The passive side has received the RTU, or data in its place. */
int connection_establish(struct cm_id *id);
int connection_reject(struct cm_id *id, uint8_t reason, const void *data, uint8_t length);
int connection_disconnect(struct cm_id *id);
