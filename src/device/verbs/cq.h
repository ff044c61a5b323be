/* Completion queues. */
#pragma once
#include "base/stats.h"
#include "device/verbs/channel.h"
#include "device/verbs/events.h"
#include "device/verbs/hooks.h"

struct cqe {
	struct ibv_wc wc;
	uint64_t timestamp_ns;
	uint32_t sq_freed; /* polling it frees the send queue up to here */
	bool of_send;
	bool solicited;
};

struct cq {
	union {
		struct ibv_cq ibv; /* its handle is its index in the tables */
		struct ibv_cq_ex ex;
	};
	uint32_t generation;
	/* Written under the node's lock; an empty poll reads them without it. */
	_Atomic uint32_t head, tail;
	_Atomic bool overrun;
	uint32_t mask;
	struct cqe *entries;
	struct stats_record *stats;
	bool special; /* it has a channel or timestamps */
	bool stamps, ignores_overrun;
	bool eager; /* a poll takes in all that has arrived, so that an overrun shows */
	uint32_t receives; /* posted to the own queues of the QPs that complete here */
	uint32_t largest_srq; /* the depth of the deepest that has */
	uint32_t users;
	struct shared_cq *shared;
	struct list channel_link;
	struct event_source completion_events, async_events;
	/* Held from ibv_start_poll to ibv_end_poll; it guards `current`. */
	struct lock batch_lock;
	struct cqe current;
	struct inspected_cq inspected;
};

static inline struct cq *to_cq(struct ibv_cq *cq)
{
	return container_of(cq, struct cq, ibv);
}

static inline uint32_t cq_count(struct cq *cq)
{
	return load_relaxed(&cq->tail) - load_relaxed(&cq->head);
}

static inline bool cq_is_armed(struct cq *cq)
{
	return cq->special && (load_relaxed(&cq->shared->notify) & CQ_ARMED);
}

static inline uint32_t cq_unread_events(struct cq *cq)
{
	return (load_relaxed(&cq->shared->notify) -
		cq->completion_events.delivered * CQ_ONE_EVENT) /
	       CQ_ONE_EVENT;
}

struct cqe *cq_reserve_when_full(struct cq *cq);
void cq_announce(struct cq *cq, struct cqe *cqe);

/* A place for the next completion, which cq_commit() adds. Both need the node's lock. */
static inline struct cqe *cq_reserve(struct cq *cq)
{
	if (unlikely(cq_count(cq) >= (uint32_t)cq->ibv.cqe))
		return cq_reserve_when_full(cq);
	return &cq->entries[load_relaxed(&cq->tail) & cq->mask];
}

static inline void cq_commit(struct cq *cq, struct cqe *cqe)
{
	if (unlikely(load_relaxed(&cq->overrun)))
		return;
	store_relaxed(&cq->tail, load_relaxed(&cq->tail) + 1);
	if (cq->special && (cq->stamps || cq_is_armed(cq)))
		cq_announce(cq, cqe);
}

/* These need the node's lock. */
void cq_forget_qp(struct cq *cq, uint32_t qp_num);
void cq_end(struct cq *cq);
/* How senders are to treat a queue that completes here. */
struct shared_sink cq_sink(const struct cq *cq);
void cq_become_eager(struct cq *cq);

/* Messages wait in the rings until a poll wants them, unless that could hide an overrun. */
static inline void cq_check_room(struct cq *cq)
{
	uint32_t possible = cq->receives + max_u32(cq_count(cq), cq->largest_srq);

	if (unlikely(possible > (uint32_t)cq->ibv.cqe) && !cq->eager)
		cq_become_eager(cq);
}

static inline void cq_serve_srq(struct cq *cq, uint32_t depth)
{
	cq->largest_srq = max_u32(cq->largest_srq, depth);
	cq_check_room(cq);
}

/* Fails the QPs of CQs that have overrun; called where no QP is in the middle of a step. */
void cqs_settle_overruns(void);

struct ibv_cq *cq_create(struct ibv_context *context, int size, void *cq_context,
			 struct ibv_comp_channel *channel, int comp_vector);
struct ibv_cq_ex *cq_create_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int cq_resize(struct ibv_cq *cq, int size);
int cq_destroy(struct ibv_cq *cq);

/* cq_poll.c */
int cq_poll(struct ibv_cq *cq, int wanted, struct ibv_wc *wc);
int cq_arm(struct ibv_cq *cq, int solicited_only);
void cq_set_batch_operations(struct ibv_cq_ex *cq);
