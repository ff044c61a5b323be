/* Multicast among the processes of one host. */
#pragma once
#include "device/verbs/qp.h"

/* Under the node's lock: starts to connect with all others that take part. Returns 0 or an errno.
 */
int shm_join_group(const struct qp *qp, const union ibv_gid *gid);
/* False while some of those have yet to answer, for a bounded time. */
bool shm_multicast_is_ready(void);
void shm_multicast_stop(void);

/* These return STEP_* or a cause. The first two are in datagram.c. */
int shm_send_datagram(struct qp *qp, struct send_wqe *wqe, const struct extents *local);
int shm_send_unicast(struct qp *qp, const struct send_wqe *wqe, const struct extents *local);
int shm_send_multicast(struct qp *qp, struct send_wqe *wqe, const struct extents *local);
