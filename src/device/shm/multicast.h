/* Multicast among the processes of one host. Callers hold the node's lock. */
#pragma once
#include "device/verbs/sq.h"

/* Starts to link this node with all others that take part; any number of calls. 0 or an errno. */
int shm_multicast_start(void);
/* False while some of those have yet to answer, for a bounded time. */
bool shm_multicast_is_ready(void);
void shm_multicast_stop(void);

/* Returns STEP_* or a status; STEP_LOST if the address is not a group's. */
int shm_send_multicast(struct qp *qp, struct send_wqe *wqe, const struct extents *local);
