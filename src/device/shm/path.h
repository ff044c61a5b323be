/* Whether a connected QP's path leads to its responder, and what migration makes of that. */
#pragma once
#include "device/shm/outbox.h"

/*
 * Returns 0, a cause, or STEP_WAIT if the responder has yet to hear of the path. `*status` is the
 * responder's, and may be replaced by a later one.
 */
int path_check(struct qp *qp, struct outbox *outbox, const struct shared_qp *responder,
	       uint32_t *status);

/* `qp` is NULL if it has gone. False if the record makes no sense. */
bool path_take(struct qp *qp, const struct record *record, uint32_t payload_bytes);
