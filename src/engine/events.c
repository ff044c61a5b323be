/* Reads asynchronous events, routes them between engines, and acts on them. */
#include "engine/events.h"

#include <stdlib.h>

#include "base/event_subject.h"
#include "engine/cq.h"
#include "engine/qp.h"
#include "engine/srq.h"
#include "engine/status.h"

/* The object may be gone by the time of delivery, so it is named, and never followed. */
struct routed_event {
	struct routed_event *next;
	struct ibv_async_event verbs;
	uint32_t qp_number;
	bool owned;
};

/* Fills in `event`, and says whether its object is this engine's. */
static bool resolve(struct adv_engine *engine, const struct routed_event *routed,
		    struct adv_event *event)
{
	enum event_subject subject = event_subject(routed->verbs.event_type);

	*event = (struct adv_event){ .type = routed->verbs.event_type };
	if (subject == ABOUT_PORT)
		event->port = (uint32_t)routed->verbs.element.port_num;
	else if (subject == ABOUT_QP)
		event->qp = qp_table_find(&engine->qp_table, routed->qp_number);
	else if (subject == ABOUT_CQ)
		event->cq = cq_find(engine, routed->verbs.element.cq);
	else if (subject == ABOUT_SRQ)
		event->srq = srq_find(engine, routed->verbs.element.srq);
	return event->qp || event->cq || event->srq;
}

/* Without memory the event is lost; a failed QP still shows itself by its completions. */
static void enqueue(struct adv_engine *engine, const struct routed_event *routed)
{
	struct routed_event *copy = malloc(sizeof(*copy));

	if (!copy)
		return;
	*copy = *routed;
	copy->next = engine->events;
	engine->events = copy;
	doorbell_ring(&engine->doorbell, RING_EVENTS);
}

static void route(struct adv_device *device, struct routed_event *routed)
{
	list_for_each(node, &device->engines) {
		struct adv_engine *engine = container_of(node, struct adv_engine, node);
		struct adv_event event;

		if (routed->qp_number && remnant_exists(engine, routed->qp_number))
			return;
		if (!resolve(engine, routed, &event))
			continue;
		/* A QP that is being stopped needs these two before its engine next polls. */
		if (event.qp && event.type == IBV_EVENT_QP_LAST_WQE_REACHED)
			atomic_store(&event.qp->left_srq, true);
		if (event.qp && fatal_event_causes(event.type))
			atomic_store(&event.qp->fatal_event, (int)event.type);
		routed->owned = true;
		enqueue(engine, routed);
		return;
	}
	list_for_each(node, &device->engines)
		enqueue(container_of(node, struct adv_engine, node), routed);
}

void events_route(struct adv_device *device)
{
	struct ibv_async_event verbs;

	if (!device->reads_events)
		return;
	pthread_mutex_lock(&device->lock);
	while (!ibv_get_async_event(device->info.context, &verbs)) {
		struct routed_event routed = { .verbs = verbs };

		if (event_subject(verbs.event_type) == ABOUT_QP)
			routed.qp_number = verbs.element.qp->qp_num;
		/* At once, since destroying an object waits for its events to be acknowledged. */
		ibv_ack_async_event(&verbs);
		route(device, &routed);
	}
	pthread_mutex_unlock(&device->lock);
}

static void fail_qps(struct adv_engine *engine, const struct adv_event *event)
{
	list_for_each(node, &engine->qps) {
		struct adv_qp *qp = container_of(node, struct adv_qp, node);

		if (!event->srq || qp->srq == event->srq)
			qp_fail(qp, -EIO, "%s; see the kernel's log",
				ibv_event_type_str(event->type));
	}
}

static void act(struct adv_engine *engine, const struct adv_event *event)
{
	if (event->qp)
		qp_note_event(event->qp, event->type);
	else if (event->cq)
		cq_fail(event->cq);
	else if (event->srq && event->type == IBV_EVENT_SRQ_LIMIT_REACHED)
		srq_note_limit(event->srq);
	else if (event->srq || event->type == IBV_EVENT_DEVICE_FATAL)
		fail_qps(engine, event);
}

static uint32_t deliver(struct adv_engine *engine, const struct routed_event *routed)
{
	struct adv_event event;

	if (!resolve(engine, routed, &event) && routed->owned)
		return 0;
	act(engine, &event);
	if (engine->options.on_event)
		engine->options.on_event(engine->options.context, &event);
	return 1;
}

/* The oldest first. */
static struct routed_event *take_all(struct adv_engine *engine)
{
	struct routed_event *newest, *oldest = NULL;

	pthread_mutex_lock(&engine->device->lock);
	newest = engine->events;
	engine->events = NULL;
	pthread_mutex_unlock(&engine->device->lock);
	for (struct routed_event *next; newest; newest = next) {
		next = newest->next;
		newest->next = oldest;
		oldest = newest;
	}
	return oldest;
}

uint32_t events_deliver(struct adv_engine *engine)
{
	uint32_t count = 0;

	for (struct routed_event *routed = take_all(engine), *next; routed; routed = next) {
		next = routed->next;
		count += deliver(engine, routed);
		free(routed);
	}
	return count;
}

void events_subscribe(struct adv_engine *engine)
{
	pthread_mutex_lock(&engine->device->lock);
	list_append(&engine->device->engines, &engine->node);
	pthread_mutex_unlock(&engine->device->lock);
}

void events_unsubscribe(struct adv_engine *engine)
{
	pthread_mutex_lock(&engine->device->lock);
	list_remove(&engine->node);
	pthread_mutex_unlock(&engine->device->lock);
	for (struct routed_event *routed = take_all(engine), *next; routed; routed = next) {
		next = routed->next;
		free(routed);
	}
}
