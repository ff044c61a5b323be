/* The slow path: the steps that a request is made of. Each returns STEP_* or a cause. */
#pragma once
#include "device/shm/route.h"
#include "device/verbs/checks.h"

/* The most that one step copies, and so about the longest that a revocation waits. */
#define STEP_BYTES (2U * 1024 * 1024)

/* The request at sq.next, with what has been checked for this step. */
struct step {
	struct qp *qp;
	struct route *route;
	struct peer *peer; /* that has the memory */
	struct send_wqe *wqe;
	const struct opcode_rule *rule;
	uint32_t revocations; /* the peer's, from before the checks */
	uint32_t position; /* of the receive that has been found, unless it is held already */
	bool is_held;
	bool local_is_bad; /* which a card finds only when the response comes */
	struct extents local, remote;
};

/* message.c */
int step_send(struct step *step);
int step_rdma(struct step *step);
/* Tells of a message that has landed or been refused; without a `wqe`, gives its receive back. */
struct notice *notice_send(const struct route *route, struct outbox *outbox,
			   const struct send_wqe *wqe, enum cause cause);

/* direct.c: whether `remote` is all mapped here. */
bool step_is_mapped(struct step *step);
/* Whether the request is to go through the ring, and not by a direct copy. */
bool step_takes_ring(struct step *step, bool is_mapped);
/* Copies the next part between `local` and `remote`; STEP_DONE when all is there. */
int step_copy(struct step *step);
/* Carries out a run of small WRITEs or READs in one call, and completes all but the last. */
bool step_copy_batch(struct step *step);

/* stall.c: the peer must read its ring first. */
int wait_for_ring(struct qp *qp, struct outbox *outbox);
int wait_for_receive(struct qp *qp);
int wait_for_responder(struct qp *qp, enum cause cause);
/* Tells the responder of the cause that its checks have found against the request. */
int report_refusal(struct step *step, enum cause cause);

/* Whether nobody here will poll, so that the peer has to call when it has moved. */
static inline bool qp_sleeps(struct qp *qp)
{
	return qp_shard(qp)->unattended || cq_may_sleep(qp->send_cq);
}
