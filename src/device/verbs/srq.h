/* Shared receive queues, plain and XRC. */
#pragma once
#include "device/verbs/cq.h"
#include "device/verbs/pd.h"
#include "device/verbs/rq.h"

struct qp;

struct srq {
	struct ibv_srq ibv; /* its handle is its index in the tables */
	uint32_t generation;
	uint16_t epoch;
	uint32_t users;
	struct rq rq;
	struct shard *_Atomic shard; /* its lock is the SRQ's */
	uint32_t held_slot; /* as in a QP, for the QPs of other processes */
	struct shared_srq *shared;
	struct xrcd *xrcd; /* this and the next are NULL unless it is for XRC */
	struct cq *cq;
	struct event_source events;
};

static inline struct srq *to_srq(struct ibv_srq *srq)
{
	return container_of(srq, struct srq, ibv);
}

struct ibv_srq *srq_create(struct ibv_pd *pd, struct ibv_srq_init_attr *init);
struct ibv_srq *srq_create_ex(struct ibv_context *context, struct ibv_srq_init_attr_ex *init);
int srq_number(struct ibv_srq *srq, uint32_t *number);
int srq_modify(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask);
int srq_query(struct ibv_srq *srq, struct ibv_srq_attr *attr);
int srq_destroy(struct ibv_srq *srq);

/* Ends and frees the SRQ, under the node's lock. */
void srq_end(struct srq *srq);

void srq_check_armed_limit(struct srq *srq);

/* Raises the limit event if it is armed and due. Called when a receive has been claimed. */
static inline void srq_check_limit(struct srq *srq)
{
	if (unlikely(load_relaxed(&srq->rq.view.shared->limit)))
		srq_check_armed_limit(srq);
}

/* Give up half-received messages. Their receives are flushed, or else go back into the queue. */
void srqs_abandon_qp(struct qp *qp, bool flush);
void srqs_abandon_sender(uint32_t sender_node);
