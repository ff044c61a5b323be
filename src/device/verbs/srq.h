/* Shared receive queues, plain and XRC. */
#pragma once
#include "device/verbs/cq.h"
#include "device/verbs/pd.h"
#include "device/verbs/rq.h"

/* A message that has begun to arrive in a slot. */
struct srq_hold {
	uint32_t qp_num; /* 0 if there is none */
	uint32_t sender_node;
};

struct srq {
	struct ibv_srq ibv; /* its handle is its index in the tables */
	uint32_t generation;
	uint16_t epoch;
	uint32_t users;
	struct rq rq;
	struct srq_hold *holds; /* by slot */
	uint32_t hold_count;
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

/* The rest needs the node's lock. */
void srq_end(struct srq *srq);

/* Raises the limit event if it is armed and due. Called when a receive has been claimed. */
void srq_check_limit(struct srq *srq);

void srq_hold(struct srq *srq, uint32_t slot, struct srq_hold hold);
void srq_release(struct srq *srq, uint32_t slot);

/* Give up half-received messages. Their receives are flushed, or else go back into the queue. */
void srqs_abandon_qp(uint32_t qp_num, bool flush);
void srqs_abandon_sender(uint32_t sender_node);
