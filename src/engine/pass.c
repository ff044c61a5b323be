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

/* The reply to the last message has nothing to wait for, and so is not kept for a chain. */
static inline void note_if_last(struct adv_engine *engine, const struct adv_cq *cq)
{
	engine->coalescing = cq->next != cq->count;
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
	note_if_last(engine, cq);
	message_deliver(qp, buffer);
}

/*
 * The commonest case: a run of plain messages for one QP. Returns how many it delivered, and leaves
 * whatever is unusual to dispatch_receive(). A close or a reset changes the key, which ends the
 * run; whatever else puts a message into the inbox takes the CQ's other entries with it.
 */
static inline __attribute__((always_inline)) uint32_t
dispatch_run(struct adv_engine *engine, struct adv_cq *cq, struct receive_queue *rq,
	     uint32_t budget, bool datagrams, bool needs_room)
{
	struct adv_qp *qp = rq->qp;
	uint32_t left = budget;
	uint64_t bytes = 0;

	do {
		const struct ibv_wc *wc = &cq->entries[cq->next];
		uint64_t index = wc->wr_id - rq->key;
		struct buffer *buffer;

		if (unlikely(index >= rq->depth ||
			     wc->status | (wc->wc_flags & ~(datagrams ? IBV_WC_GRH : 0U)) ||
			     (needs_room && !has_reply_room(qp)) || !(buffer = rq->slots[index])))
			break;
		cq->next++;
		note_if_last(engine, cq);
		receive_vacate(rq, (uint32_t)index);
		if (datagrams)
			message_begin_datagram(buffer, qp, wc);
		else
			message_begin(buffer, qp, wc->byte_len);
		bytes += buffer->message.length;
		message_deliver(qp, buffer);
	} while (--left && cq->next < cq->count);

	stats_add(qp->stats, STATS_QP_RECEIVES, budget - left);
	stats_add(qp->stats, STATS_QP_RECEIVE_BYTES, bytes);
	if (rq->missing >= rq->batch && !rq->stopped)
		receive_ask(rq);
	return budget - left;
}

static inline uint32_t dispatch_plain(struct adv_engine *engine, struct adv_cq *cq,
				      struct receive_queue *rq, uint32_t budget)
{
	if (rq->header_bytes)
		return dispatch_run(engine, cq, rq, budget, true, true);
	if (rq->qp->options.reply_room)
		return dispatch_run(engine, cq, rq, budget, false, true);
	return dispatch_run(engine, cq, rq, budget, false, false);
}

/* Returns how many completions it took: at least one. */
static inline uint32_t dispatch_next(struct adv_engine *engine, struct adv_cq *cq, uint32_t budget)
{
	uint32_t entry = cq->next, count;
	const struct ibv_wc *wc = &cq->entries[entry];
	void *queue = route_find(&engine->routes, wc->wr_id);
	struct receive_queue *rq = wc->wr_id & ROUTE_RECEIVE ? queue : NULL;

	engine->coalescing = true;
	if (likely(rq && rq->plain && !rq->qp->inbox &&
		   (count = dispatch_plain(engine, cq, rq, budget))))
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
static __attribute__((noinline)) uint32_t dispatch(struct adv_engine *engine, struct adv_cq *cq)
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

static inline void end_batch(struct adv_engine *engine)
{
	if (unlikely(engine->options.on_batch_end)) {
		engine->coalescing = true;
		engine->options.on_batch_end(engine->options.context);
	}
	engine->coalescing = false;
	chain_flush(&engine->chain);
	engine->refill_due = true;
}

static inline void engine_refill(struct adv_engine *engine)
{
	if (!engine->refill_due)
		return;
	engine->refill_due = false;
	receives_refill(engine, BY_OWNER);
}

inline __attribute__((always_inline)) uint32_t engine_pass_without_refill(struct adv_engine *engine,
									  uint32_t passes)
{
	uint32_t count = 0;

	chain_flush(&engine->chain);
	engine_refill(engine);
	do {
		if (unlikely(doorbell_rang(&engine->doorbell)))
			count = answer_doorbell(engine);
		/* A handler may add a CQ, but not destroy one. */
		for (struct list *node = engine->cqs.next; node != &engine->cqs; node = node->next)
			count += poll_cq(engine, container_of(node, struct adv_cq, node));
		if (unlikely(!list_empty(&engine->ready)))
			count += service_ready(engine);
	} while (!count && --passes);
	if (count)
		end_batch(engine);
	return count;
}

/* Replies go before the refill, which no peer is waiting for. */
uint32_t engine_pass(struct adv_engine *engine, uint32_t passes)
{
	uint32_t count = engine_pass_without_refill(engine, passes);

	engine_refill(engine);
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
	engine_refill(engine);
	return count;
}
