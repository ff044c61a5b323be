/* The steps that a request is made of. Each returns STEP_* or the status to fail it with. */
#pragma once
#include "device/shm/link.h"
#include "device/verbs/qp.h"
#include "device/verbs/responder.h"

/* The most that one step copies, and so about the longest that a revocation waits. */
#define STEP_BYTES (2U * 1024 * 1024)

/* The request at sq.next, with what has been checked for this step. */
struct step {
	struct qp *qp;
	struct send_wqe *wqe;
	const struct opcode_rule *rule;
	uint32_t revocations; /* the responder's, from before the checks */
	struct extents local, remote;
};

/* message.c and rdma.c */
int step_message(struct step *step);
int step_rdma(struct step *step);
/* Whether a receive is waiting for the request; takes none. */
bool step_has_receive(struct step *step);

/* direct.c */
enum directness { DIRECT_IMPOSSIBLE, DIRECT_CROSS, DIRECT_MAPPED };
enum directness step_directness(struct step *step);
/* Chooses once for a request that could go directly, and step_count_way() ends that. */
enum way step_way(struct step *step, enum directness directness);
void step_count_way(struct transfer *transfer, uint32_t length);
/* Copies the next part between `local` and `remote`; STEP_DONE when all is there. */
int step_copy(struct step *step);
/* Carries out a run of small WRITEs or READs in one call, and leaves sq.next at the last. */
bool step_copy_batch(struct step *step);

/* obstacle.c */
/* The peer must read its ring first. */
int wait_for_ring(struct qp *qp, struct link *link);
int wait_for_receive(struct qp *qp);
int wait_for_responder(struct qp *qp, bool pending);
/* Tells the responder of a verdict against the request. */
int report_fault(struct step *step, enum verdict verdict);

/* Whether nobody here will poll, so that the peer has to call when it has moved. */
static inline bool qp_sleeps(struct qp *qp)
{
	return progress_is_unattended() || cq_is_armed(qp->send_cq);
}

/* Whether all that the QP has put in the ring has taken effect, so that nothing can overtake it. */
static inline bool route_is_clear(struct route *route)
{
	return !route->answers_due && ring_has_consumed(&route->link->tx, route->ring_mark);
}
