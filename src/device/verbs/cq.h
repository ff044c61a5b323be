/* Completion queues. */
#pragma once
#include "base/stats.h"
#include "device/verbs/channel.h"
#include "device/verbs/events.h"
#include "device/verbs/hooks.h"
#include "device/verbs/sq.h"

struct cqe {
	struct ibv_wc wc;
	uint64_t timestamp_ns;
	uint32_t sq_freed; /* polling it frees the send queue up to here */
	bool of_send;
};

struct cq {
	union {
		struct ibv_cq ibv; /* its handle is its index in the tables */
		struct ibv_cq_ex ex;
	};
	uint32_t generation;
	struct shard *_Atomic shard; /* its lock is the CQ's */
	/* While a poll finds the CQ empty, completions go straight into the program's array. */
	struct ibv_wc *out_start, *out, *out_end;
	/* Written under the lock; an empty poll reads them without it. */
	_Atomic uint32_t head, tail;
	_Atomic bool overrun;
	uint32_t mask;
	struct cqe *entries;
	struct stats_record *stats;
	bool special; /* it has a channel or timestamps */
	bool stamps, ignores_overrun;
	bool is_pacing, has_paced; /* this and the next are for cq_pace() */
	uint32_t paced_from, paced_until;
	uint32_t receives; /* posted to the own queues of the QPs that complete here */
	uint32_t users;
	struct shared_cq *shared;
	struct list channel_link;
	struct event_source completion_events, async_events;
	_Atomic bool in_batch; /* from ibv_start_poll to ibv_end_poll; it guards `current` */
	struct cqe current;
	struct inspected_cq inspected;
};

static inline struct cq *to_cq(struct ibv_cq *cq)
{
	return container_of(cq, struct cq, ibv);
}

static inline struct shard *cq_shard(struct cq *cq)
{
	return load_relaxed(&cq->shard);
}

static inline uint32_t cq_count(struct cq *cq)
{
	return load_relaxed(&cq->tail) - load_relaxed(&cq->head);
}

/* If so, messages that have landed must enter the CQ before anything is taken out. */
static inline bool cq_may_have_overrun(struct cq *cq)
{
	return cq_count(cq) && cq_count(cq) + cq->receives > (uint32_t)cq->ibv.cqe;
}

static inline bool cq_is_armed(struct cq *cq)
{
	return cq->special && (load_relaxed(&cq->shared->notify) & CQ_ARMED);
}

/* Whether its program may go to sleep without another look at it. */
static inline bool cq_may_sleep(struct cq *cq)
{
	return cq_is_armed(cq) && !load_relaxed(shard_awaited(cq_shard(cq)));
}

static inline uint32_t cq_unread_events(struct cq *cq)
{
	return (load_relaxed(&cq->shared->notify) -
		cq->completion_events.delivered * CQ_ONE_EVENT) /
	       CQ_ONE_EVENT;
}

/* The rest, down to the verbs, needs the CQ's lock. */
struct cqe *cq_reserve_when_full(struct cq *cq);
void cq_announce(struct cq *cq, struct cqe *cqe, bool solicited);

/* A place for the next completion, which cq_commit() adds. */
static inline struct ibv_wc *cq_begin(struct cq *cq)
{
	if (likely(cq->out != cq->out_end))
		return cq->out;
	if (unlikely(cq_count(cq) >= (uint32_t)cq->ibv.cqe))
		return &cq_reserve_when_full(cq)->wc;
	return &cq->entries[load_relaxed(&cq->tail) & cq->mask].wc;
}

/* `sq` is the queue of a send request, which sq->done has just passed; else NULL. */
static inline __attribute__((always_inline)) void cq_commit(struct cq *cq, struct ibv_wc *wc,
							    struct sq *sq, bool solicited)
{
	struct cqe *cqe = container_of(wc, struct cqe, wc);

	if (likely(wc == cq->out)) {
		cq->out = wc + 1;
		if (sq)
			store_release(&sq->freed, sq->done);
		return;
	}
	if (unlikely(load_relaxed(&cq->overrun)))
		return;
	cqe->of_send = sq;
	cqe->sq_freed = sq ? sq->done : 0;
	store_relaxed(&cq->tail, load_relaxed(&cq->tail) + 1);
	if (cq->special && (cq->stamps || cq_is_armed(cq)))
		cq_announce(cq, cqe, solicited);
}

/* From now on, the completions of the present poll pass through the CQ. */
static inline void cq_end_shortcut(struct cq *cq)
{
	cq->out_end = cq->out;
}

void cq_add_error(struct cq *cq, const struct ibv_wc *wc, struct sq *sq);
void cq_forget_qp(struct cq *cq, uint32_t qp_num);

/* Arms the CQ, which has a channel. */
void cq_notify(struct cq *cq, bool solicited_only);
/* After a poll of an armed CQ. */
void cq_pace(struct cq *cq);

/* Fails the QPs of CQs that have overrun; called where no QP is in the middle of a step. */
void cqs_fail_overrun(struct shard *shard);

/* What senders need to know of a queue that completes here. `cq` may be NULL. */
struct shared_sink cq_sink(const struct cq *cq, const struct shard *shard);

/* Ends and frees the CQ, under the node's lock. */
void cq_end(struct cq *cq);

struct ibv_cq *cq_create(struct ibv_context *context, int size, void *cq_context,
			 struct ibv_comp_channel *channel, int comp_vector);
struct ibv_cq_ex *cq_create_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr);
int cq_resize(struct ibv_cq *cq, int size);
int cq_destroy(struct ibv_cq *cq);

/* A hook, which runtime/ fills: the functions of ibv_start_poll and its kin. */
void cq_set_operations(struct ibv_cq_ex *cq);
