/* The completion loop: poll each CQ on a budget, dispatch, post the replies, refill. */
#include "engine/pass.h"

#include "base/clock.h"
#include "engine/events.h"
#include "engine/inbox.h"
#include "engine/status.h"

/* An engine that never sleeps must spend a system call to see an event, so it does so rarely. */
#define EVENT_CHECK_NS (50 * NS_PER_MS)

static __attribute__((noinline)) void dispatch_foreign(struct adv_cq *cq, struct ibv_wc wc)
{
	if (route_is_ours(wc.wr_id))
		return;
	if (wc.status != IBV_WC_SUCCESS)
		stats_add(cq->stats, STATS_CQ_ERRORS, 1);
	if (cq->on_completion)
		cq->on_completion(cq->context, &wc);
	else if (wc.status != IBV_WC_SUCCESS)
		engine_fail(cq->engine,
			    fail(status_error(wc.status),
				 "QP %#x: the program's own request %#llx: %s (vendor_err %#x); "
				 "usual causes: %s",
				 wc.qp_num, (unsigned long long)wc.wr_id,
				 ibv_wc_status_str(wc.status), wc.vendor_err,
				 status_causes(wc.status)));
}

static inline void dispatch_send(struct adv_qp *qp, const struct ibv_wc *wc, uint64_t timestamp_ns)
{
	send_complete(qp, wc, timestamp_ns);
	/* A failed request is reported once the QP has stopped, and the cause is known. */
	if (unlikely(qp->state != QP_READY))
		return;
	send_retire(qp);
	if (unlikely(qp->sq.stalled || qp->inbox) && qp->state != QP_CLOSED)
		qp_schedule(qp);
}

/*
 * A card writes to memory and not to the cache, so start on the next message during this one. The
 * reply to the last message has nothing to wait for, and so is not kept for a chain.
 */
static inline void look_ahead(struct adv_engine *engine, const struct adv_cq *cq,
			      const struct receive_queue *rq)
{
	uint64_t index;

	if (cq->next == cq->count) {
		engine->coalescing = false;
		return;
	}
	index = cq->entries[cq->next].wr_id - rq->key;
	if (index < rq->depth && rq->slots[index])
		__builtin_prefetch(rq->slots[index]->public.data);
}

static inline void dispatch_receive(struct adv_engine *engine, struct adv_cq *cq,
				    struct receive_queue *rq, const struct ibv_wc *wc,
				    uint64_t timestamp_ns)
{
	struct buffer *buffer = receive_complete(rq, wc, timestamp_ns);
	struct adv_qp *qp;

	if (unlikely(!buffer))
		return;
	qp = buffer->message.qp;
	if (unlikely(qp->inbox || !may_deliver(qp))) {
		inbox_add(qp, buffer);
		return;
	}
	look_ahead(engine, cq, rq);
	message_deliver(qp, buffer);
}

/*
 * The commonest case: a run of plain messages for one QP. Returns how many it delivered, and leaves
 * whatever is unusual to dispatch_receive(). A close or a reset changes the key, which ends the
 * run.
 */
static inline uint32_t dispatch_plain(struct adv_engine *engine, struct adv_cq *cq,
				      struct receive_queue *rq, uint32_t budget)
{
	struct adv_qp *qp = rq->qp;
	uint64_t bytes = 0;
	uint32_t count = 0;

	do {
		const struct ibv_wc *wc = &cq->entries[cq->next];
		uint64_t index = wc->wr_id - rq->key;
		struct buffer *buffer;

		if (unlikely(index >= rq->depth ||
			     wc->status | (wc->wc_flags & ~(uint32_t)IBV_WC_GRH) || qp->inbox ||
			     !has_reply_room(qp) || !(buffer = rq->slots[index])))
			break;
		cq->next++;
		receive_vacate(rq, (uint32_t)index);
		message_begin(buffer, qp, wc->byte_len);
		if (rq->header_bytes) {
			message_note_source(&buffer->message, wc);
			buffer->described = true;
		}
		bytes += buffer->message.length;
		look_ahead(engine, cq, rq);
		message_deliver(qp, buffer);
	} while (++count < budget && cq->next < cq->count);

	stats_add(qp->stats, STATS_QP_RECEIVES, count);
	stats_add(qp->stats, STATS_QP_RECEIVE_BYTES, bytes);
	if (rq->missing >= rq->batch && !rq->stopped)
		receive_ask(rq);
	return count;
}

/* Returns how many completions it took: at least one. */
static inline uint32_t dispatch_next(struct adv_engine *engine, struct adv_cq *cq, uint32_t budget)
{
	uint32_t entry = cq->next, count;
	const struct ibv_wc *wc = &cq->entries[entry];
	void *queue = route_find(&engine->routes, wc->wr_id);
	struct receive_queue *rq = wc->wr_id & ROUTE_RECEIVE ? queue : NULL;

	engine->coalescing = true;
	if (likely(rq && rq->plain && (count = dispatch_plain(engine, cq, rq, budget))))
		return count;
	cq->next++;
	if (rq)
		dispatch_receive(engine, cq, rq, wc, cq_timestamp_ns(cq, entry));
	else if (likely(queue))
		dispatch_send(queue, wc, cq_timestamp_ns(cq, entry));
	else
		dispatch_foreign(cq, *wc);
	return 1;
}

/* A handler that closes a QP moves the entries, so no pointer to one is kept across it. */
static inline uint32_t dispatch(struct adv_engine *engine, struct adv_cq *cq)
{
	uint32_t count = 0, budget = engine->options.budget;

	do {
		count += dispatch_next(engine, cq, budget - count);
	} while (count < budget && cq->next < cq->count);
	if (likely(cq->next == cq->count))
		cq->next = cq->count = 0;
	engine->active = true;
	return count;
}

static inline uint32_t poll_cq(struct adv_engine *engine, struct adv_cq *cq)
{
	if (likely(!cq->count)) {
		int count = cq_fetch(cq, engine->options.budget);

		if (unlikely(count < 0)) {
			cq_fail(cq);
			return 1;
		}
		if (!count)
			return 0;
	}
	return dispatch(engine, cq);
}

/* Those that are scheduled meanwhile wait for the next pass. */
static __attribute__((noinline)) uint32_t service_ready(struct adv_engine *engine)
{
	uint32_t count = 0;

	list_for_each(node, &engine->ready)
		count++;
	engine->coalescing = true;
	for (uint32_t i = 0; i < count && !list_empty(&engine->ready); i++) {
		struct adv_qp *qp = container_of(engine->ready.next, struct adv_qp, ready_node);

		list_remove(&qp->ready_node);
		qp_service(qp);
	}
	return count;
}

static __attribute__((noinline)) uint32_t answer_doorbell(struct adv_engine *engine)
{
	unsigned int reasons = doorbell_answer(&engine->doorbell);
	uint32_t count = !!(reasons & RING_WAKE);

	engine->coalescing = true;
	if (reasons & RING_CALLS) {
		count += calls_run(&engine->calls);
		engine->active = true;
	}
	if (reasons & RING_EVENTS)
		count += events_deliver(engine);
	if (reasons & RING_CM)
		count += cm_serve(engine);
	if (reasons & RING_LOOKUPS)
		count += peer_lookups_finish(engine, false);
	if (reasons & RING_BUFFERS)
		receives_refill(engine, BY_OWNER);
	engine->coalescing = false;
	return count;
}

/* Replies go before the refill, which no peer is waiting for. */
static inline void end_batch(struct adv_engine *engine)
{
	if (engine->options.on_batch_end) {
		engine->coalescing = true;
		engine->options.on_batch_end(engine->options.context);
	}
	engine->coalescing = false;
	chain_flush(&engine->chain);
	receives_refill(engine, BY_OWNER);
}

uint32_t engine_pass(struct adv_engine *engine, uint32_t passes)
{
	uint32_t count = 0;

	chain_flush(&engine->chain);
	do {
		if (unlikely(doorbell_rang(&engine->doorbell)))
			count = answer_doorbell(engine);
		list_for_each(node, &engine->cqs)
			count += poll_cq(engine, container_of(node, struct adv_cq, node));
		if (unlikely(!list_empty(&engine->ready)))
			count += service_ready(engine);
	} while (!count && --passes);
	if (count)
		end_batch(engine);
	return count;
}

uint32_t engine_tick(struct adv_engine *engine, uint64_t now_ns)
{
	uint32_t count;

	if (unlikely(now_ns >= engine->next_event_check_ns)) {
		engine->next_event_check_ns = now_ns + EVENT_CHECK_NS;
		events_route(engine->device);
		remnants_expire(engine, now_ns);
	}
	if (engine->cm.channel && unlikely(now_ns >= engine->cm.next_check_ns))
		cm_check(engine, now_ns);
	list_for_each(node, &engine->caches)
		cache_share_if_asked(container_of(node, struct cache, node));
	if (likely(!engine->timers.running || timers_next_ns(&engine->timers) > now_ns))
		return 0;
	engine->coalescing = true;
	count = timers_expire(&engine->timers, now_ns);
	end_batch(engine);
	return count;
}
