/* The receive queue of a QP or an SRQ: which buffers are posted, and how many are owed. */
#pragma once
#include "engine/cq.h"

struct receive_queue {
	uint64_t key; /* 0 if the queue is not open */
	struct buffer **slots; /* by the index in the wr_id; NULL where nothing is posted */
	uint16_t *vacant; /* a stack of those indexes */
	uint32_t missing; /* its height */
	uint32_t depth;
	uint32_t batch; /* refilled once this many are missing */
	uint32_t drop_above; /* more missing than this, and no buffer: drop. Else UINT32_MAX */
	uint32_t header_bytes; /* the GRH, for datagrams */
	uint32_t held; /* messages that wait in inboxes */
	uint32_t backlog;
	bool plain; /* of one QP that is ready, with on_receive and no timestamp or dropping */
	bool stopped; /* its QP has failed */
	struct adv_qp *qp; /* one of these two */
	struct adv_srq *srq;
	struct cache *cache;
	struct adv_cq *cq;
	struct stats_record *stats;
	struct list needy_node; /* in the cache */
};

struct receive_plan {
	uint32_t depth;
	uint32_t backlog;
	enum adv_transport transport;
	enum adv_when_empty when_empty;
};

int receive_plan_check(const struct receive_plan *plan);

/* The caller has set `qp` or `srq`, and `cache`, `cq` and `stats`. It opens stopped. */
int receive_open(struct receive_queue *rq, const struct receive_plan *plan);

/* Posts all that the pool has buffers for; the rest is debt. */
int receive_start(struct receive_queue *rq);

/* Takes back the posted buffers, which the device must have let go of. */
void receive_reclaim(struct receive_queue *rq);

/* Reclaims and frees. Ignores a queue that is not open. */
void receive_close(struct receive_queue *rq);

/* Pays every queue what it is owed, as far as buffers last, and in turn. */
void receives_refill(struct adv_engine *engine, enum actor actor);

/* Posts another buffer for one that a message took. False if the message has to be dropped. */
bool receive_replace(struct receive_queue *rq);

/* Takes back the buffer of a receive that failed, was dropped, or is for no QP of ours. */
void receive_reject(struct receive_queue *rq, struct adv_qp *qp, struct buffer *buffer,
		    const struct ibv_wc *wc);

static inline void receive_vacate(struct receive_queue *rq, uint32_t index)
{
	rq->slots[index] = NULL;
	rq->vacant[rq->missing++] = (uint16_t)index;
}

/* How many receives to post now. A backlog over its limit holds as many back. */
static inline uint32_t receive_wanted(const struct receive_queue *rq)
{
	uint32_t excess = rq->held - min_u32(rq->held, rq->backlog);

	return rq->stopped ? 0 : rq->missing - min_u32(rq->missing, excess);
}

static inline void receive_ask(struct receive_queue *rq)
{
	if (list_empty(&rq->needy_node))
		list_append(&rq->cache->needy, &rq->needy_node);
	if (unlikely(rq->cache->dry))
		stats_set(rq->stats, STATS_QP_DEBT, receive_wanted(rq));
}
