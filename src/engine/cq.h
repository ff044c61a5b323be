/* The inside of a CQ: the completions that were fetched and not yet dispatched. */
#pragma once
#include "engine/engine.h"

/* The progress thread may run no handler and touch no send queue. */
enum actor { BY_OWNER, BY_PROGRESS_THREAD };

struct adv_cq {
	struct list node; /* in the engine */
	struct ibv_cq *verbs;
	struct stats_record *stats;
	/* From `next` to `count` are waiting. cq_drain() moves them, even under a handler. */
	struct ibv_wc *entries;
	uint64_t *timestamps_ns; /* beside the entries; NULL without timestamps */
	uint32_t next, count, capacity;
	bool plain; /* neither broken nor stamped: ibv_poll_cq() will do */
	bool broken;
	bool armed; /* notification was asked for, and its event not yet read */
	bool adopted;
	uint32_t unacknowledged;
	uint32_t reserved; /* the most completions that its queues can have outstanding */
	/* Where one cannot grow, more queues go to an annex, which the program never sees. */
	struct adv_cq *first, *annex;
	struct ibv_cq_ex *extended;
	struct adv_engine *engine;
	void (*on_completion)(void *context, const struct ibv_wc *completion);
	void *context;
};

/*
 * Grows the CQ if need be, so that it cannot overrun. If it cannot grow and the queue is `movable`,
 * `*cq` becomes one of its annexes.
 */
int cq_reserve(struct adv_cq **cq, uint32_t entries, bool movable);
void cq_unreserve(struct adv_cq *cq, uint32_t entries);

struct adv_cq *cq_find(struct adv_engine *engine, const struct ibv_cq *verbs);

/* False if the CQ cannot give an event. A completion that is already there will give none. */
bool cq_arm(struct adv_cq *cq);
void cq_note_event(struct adv_cq *cq);

/* Stops using the CQ, and fails its QPs. */
void cq_fail(struct adv_cq *cq);

/*
 * Takes up to `budget` completions early, without calling a handler. Messages go to their QPs'
 * inboxes and sends are marked complete; what else there is waits in `entries`.
 */
void cq_drain(struct adv_cq *cq, uint64_t budget, enum actor actor);

int cq_fetch_extended(struct adv_cq *cq, uint32_t budget);

/* Appends up to `budget` completions, for which there must be room. Negative if the CQ failed. */
static inline int cq_fetch(struct adv_cq *cq, uint32_t budget)
{
	int count = likely(cq->plain) ? ibv_poll_cq(cq->verbs, (int)budget, cq->entries + cq->count)
				      : cq_fetch_extended(cq, budget);

	if (count > 0) {
		cq->count += (uint32_t)count;
		stats_add(cq->stats, STATS_CQ_COMPLETIONS, (uint64_t)count);
		stats_add(cq->stats, STATS_CQ_BATCHES, 1);
	} else {
		stats_add(cq->stats, STATS_CQ_EMPTY_POLLS, 1);
	}
	return count;
}

static inline uint64_t cq_timestamp_ns(const struct adv_cq *cq, uint32_t entry)
{
	return unlikely(cq->timestamps_ns) ? cq->timestamps_ns[entry] : 0;
}
