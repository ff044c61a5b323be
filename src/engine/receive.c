/* Keeps receive queues full: batches, debts, and what to do when the pool is empty. */
#include "engine/receive.h"

#include <stdlib.h>

#include "engine/qp.h"
#include "engine/srq.h"
#include "engine/status.h"

#define REFILL_BATCH_MAX 32

int receive_plan_check(const struct receive_plan *plan)
{
	if ((uint32_t)plan->transport > ADV_XRC)
		return fail(-EINVAL,
			    "transport is %u, which is none of ADV_RC, ADV_UC, ADV_UD and "
			    "ADV_XRC",
			    plan->transport);
	if ((uint32_t)plan->when_empty > ADV_EMPTY_DROP)
		return fail(-EINVAL, "when_empty is %u, which is no ADV_EMPTY_* value",
			    plan->when_empty);
	if (plan->when_empty == ADV_EMPTY_DROP && plan->transport != ADV_UC &&
	    plan->transport != ADV_UD)
		return fail(-EINVAL, "a reliable QP may not drop messages; use ADV_EMPTY_WAIT");
	return 0;
}

int receive_open(struct receive_queue *rq, const struct receive_plan *plan)
{
	int error = pool_promise(rq->cache->pool, plan->depth);

	if (error)
		return error;
	rq->slots = calloc(plan->depth, sizeof(struct buffer *));
	rq->vacant = calloc(plan->depth, sizeof(*rq->vacant));
	if (rq->slots && rq->vacant)
		error = route_add(&rq->cq->engine->routes, rq, ROUTE_RECEIVE, &rq->key);
	else
		error = fail_no_memory();
	if (error) {
		free(rq->slots);
		free(rq->vacant);
		pool_unpromise(rq->cache->pool, plan->depth);
		return error;
	}
	rq->depth = plan->depth;
	rq->backlog = plan->backlog ?: plan->depth;
	rq->batch = max_u32(1, min_u32(REFILL_BATCH_MAX, plan->depth / 4));
	/* A queue of one has its only receive missing at every message. */
	rq->drop_above =
		plan->when_empty == ADV_EMPTY_DROP ? min_u32(rq->batch, rq->depth - 1) : UINT32_MAX;
	rq->header_bytes = plan->transport == ADV_UD ? GRH_BYTES : 0;
	rq->stopped = true;
	list_init(&rq->needy_node);
	while (rq->missing < rq->depth) {
		rq->vacant[rq->missing] = (uint16_t)rq->missing;
		rq->missing++;
	}
	return 0;
}

static void unpost(struct receive_queue *rq, uint32_t index)
{
	cache_put(rq->cache, rq->slots[index]);
	receive_vacate(rq, index);
}

void receive_reclaim(struct receive_queue *rq)
{
	for (uint32_t index = 0; index < rq->depth; index++)
		if (rq->slots[index])
			unpost(rq, index);
	rq->key = route_renew(&rq->cq->engine->routes, rq->key);
	rq->stopped = true;
	list_remove(&rq->needy_node);
	stats_set(rq->stats, STATS_QP_DEBT, 0);
}

void receive_close(struct receive_queue *rq)
{
	if (!rq->key)
		return;
	receive_reclaim(rq);
	route_remove(&rq->cq->engine->routes, rq->key);
	rq->key = 0;
	pool_unpromise(rq->cache->pool, rq->depth);
	free(rq->slots);
	free(rq->vacant);
}

/* Keeps the order in which they came back, so that the processor can see where memory is going. */
static inline void describe_batch(struct receive_queue *rq, struct buffer *const *buffers,
				  uint32_t count, struct ibv_recv_wr *requests,
				  struct ibv_sge *sges)
{
	uint32_t header_bytes = rq->header_bytes;
	const uint16_t *indexes = &rq->vacant[rq->missing -= count];
	struct ibv_sge sge = {
		.length = buffers[0]->public.capacity + header_bytes,
		.lkey = buffers[0]->public.lkey,
	};
	struct buffer **slots = rq->slots;
	uint64_t key = rq->key;

	for (uint32_t i = 0; i < count; i++) {
		slots[indexes[i]] = buffers[i];
		sge.addr = (uintptr_t)buffers[i]->public.data - header_bytes;
		sges[i] = sge;
		requests[i].wr_id = key | indexes[i];
		requests[i].next = &requests[i + 1];
		requests[i].sg_list = &sges[i];
		requests[i].num_sge = 1;
	}
	requests[count - 1].next = NULL;
}

/* Posts up to `wanted` buffers in one call. Returns how many, or a negative errno. */
static int post_batch(struct receive_queue *rq, uint32_t wanted)
{
	struct ibv_recv_wr requests[REFILL_BATCH_MAX], *bad = requests;
	struct ibv_sge sges[REFILL_BATCH_MAX];
	uint32_t count = min_u32(wanted, REFILL_BATCH_MAX);
	struct buffer *const *buffers = cache_get_many(rq->cache, &count);
	int result;

	if (unlikely(!count))
		return 0;
	describe_batch(rq, buffers, count, requests, sges);
	result = rq->srq ? ibv_post_srq_recv(rq->srq->verbs, requests, &bad)
			 : ibv_post_recv(rq->qp->verbs, requests, &bad);
	if (likely(!result))
		return (int)count;
	for (; bad; bad = bad->next)
		unpost(rq, route_index(bad->wr_id));
	return fail_verbs(result, "the device refused a receive");
}

int receive_start(struct receive_queue *rq)
{
	int posted = 1;

	rq->stopped = false;
	while (posted > 0 && receive_wanted(rq))
		posted = post_batch(rq, receive_wanted(rq));
	if (posted < 0)
		return posted;
	if (receive_wanted(rq)) {
		rq->cache->dry = true;
		receive_ask(rq);
	}
	return 0;
}

static void note_refusal(struct receive_queue *rq, int error)
{
	if (rq->qp)
		qp_fail(rq->qp, error, "%s", adv_last_error());
	else
		engine_fail(rq->cq->engine, error);
}

static void publish_debts(struct cache *cache)
{
	list_for_each(node, &cache->needy) {
		struct receive_queue *rq = container_of(node, struct receive_queue, needy_node);

		stats_set(rq->stats, STATS_QP_DEBT, receive_wanted(rq));
	}
}

/* A queue that got something goes to the back, so that no busy QP takes every returned buffer. */
static void refill_from(struct cache *cache, enum actor actor)
{
	while (!list_empty(&cache->needy)) {
		struct receive_queue *rq =
			container_of(cache->needy.next, struct receive_queue, needy_node);
		uint32_t wanted = receive_wanted(rq);
		int posted = post_batch(rq, wanted);

		if (unlikely(wanted && !posted)) {
			if (!cache->dry)
				publish_debts(cache);
			cache->dry = true;
			return;
		}
		/* Only the owner may fail a QP. It will meet the same refusal. */
		if (unlikely(posted < 0) && actor == BY_PROGRESS_THREAD)
			return;
		list_remove(&rq->needy_node);
		if (unlikely(posted < 0))
			note_refusal(rq, posted);
		else if ((uint32_t)posted < wanted)
			receive_ask(rq);
		else
			stats_set(rq->stats, STATS_QP_DEBT, 0);
		if (rq->srq && actor == BY_OWNER)
			srq_arm_if_full(rq->srq);
	}
	cache->dry = false;
}

static void wake_starved(struct cache *cache)
{
	if (!cache_stock(cache))
		return;
	list_for_each(node, &cache->starved) {
		list_remove(node);
		qp_schedule(container_of(node, struct adv_qp, starved_node));
	}
}

void receives_refill(struct adv_engine *engine, enum actor actor)
{
	list_for_each(node, &engine->caches) {
		struct cache *cache = container_of(node, struct cache, node);

		if (!list_empty(&cache->needy))
			refill_from(cache, actor);
		if (unlikely(!list_empty(&cache->starved)))
			wake_starved(cache);
		cache_share_if_asked(cache);
	}
}

/* A datagram that is too long harms only itself on some devices, and the whole QP on others. */
static void note_failure(struct receive_queue *rq, struct adv_qp *qp, const struct ibv_wc *wc)
{
	enum ibv_wc_status status = wc->status;

	if (status == IBV_WC_WR_FLUSH_ERR) {
		qp_note_flush(qp);
	} else if (rq->header_bytes && status == IBV_WC_LOC_LEN_ERR &&
		   verbs_state(qp->verbs) == IBV_QPS_RTS) {
		stats_add(qp->stats, STATS_QP_DROPS, 1);
	} else {
		qp_fail(qp, status_error(status),
			"a receive into a buffer of %u bytes: %s (vendor_err %#x); usual causes: "
			"%s",
			rq->cache->pool->buffer_bytes, ibv_wc_status_str(status), wc->vendor_err,
			status_causes(status));
	}
}

/* If the device refuses it, the refill will meet the same refusal, and deal with it. */
bool receive_replace(struct receive_queue *rq)
{
	post_batch(rq, receive_wanted(rq));
	return rq->stopped || rq->missing <= rq->drop_above;
}

void receive_reject(struct receive_queue *rq, struct adv_qp *qp, struct buffer *buffer,
		    const struct ibv_wc *wc)
{
	cache_put(rq->cache, buffer);
	if (wc->status != IBV_WC_SUCCESS) {
		stats_add(rq->cq->stats, STATS_CQ_ERRORS, 1);
		if (qp)
			note_failure(rq, qp, wc);
	} else if (qp) {
		stats_add(qp->stats, STATS_QP_DROPS, 1);
		post_batch(rq, 1);
	} else {
		stats_add(rq->stats, STATS_QP_DROPS, 1);
	}
}
