/* Asynchronous events. */
#include "device/verbs/events.h"

#include "base/clock.h"
#include "base/event_subject.h"
#include "base/thread.h"
#include "device/core/tally.h"
#include "device/verbs/cq.h"
#include "device/verbs/qp.h"
#include "device/verbs/srq.h"

#include <stdlib.h>

struct event {
	struct list link;
	struct event_source *source;
	struct ibv_async_event ibv;
};

static struct lock raise_lock; /* between shards */
static _Atomic uint32_t ack_waiters;
static pthread_mutex_t ack_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t acked = PTHREAD_COND_INITIALIZER;

void events_raise(struct ibv_context *context, struct event_source *source,
		  struct ibv_async_event ibv)
{
	struct event *event = malloc(sizeof(*event));

	if (!event)
		return; /* the kernel, too, drops an event that it has no memory for */
	*event = (struct event){ .source = source, .ibv = ibv };
	lock_take(&raise_lock);
	list_append(&to_context(context)->events, &event->link);
	lock_drop(&raise_lock);
	tally_add(context->async_fd);
}

void events_discard(struct ibv_context *context, const struct event_source *source)
{
	list_for_each(link, &to_context(context)->events) {
		struct event *event = container_of(link, struct event, link);

		if (source && event->source != source)
			continue;
		list_remove(link);
		free(event);
		if (source)
			tally_take(context->async_fd);
	}
}

int events_get(struct ibv_context *context, struct ibv_async_event *ibv)
{
	struct list *events = &to_context(context)->events;
	struct event *event = NULL;

	while (!event) {
		if (tally_wait(context->async_fd))
			return -1;
		node_lock();
		if (!list_empty(events)) {
			event = container_of(events->next, struct event, link);
			list_remove(&event->link);
			if (event->source)
				event->source->delivered++;
		}
		node_unlock();
	}
	*ibv = event->ibv;
	free(event);
	return 0;
}

void events_acknowledge(struct event_source *source, uint32_t count)
{
	uint32_t acknowledged = atomic_fetch_add(&source->acknowledged, count) + count;

	if (inspecting(INSPECT_CHECK) && (int32_t)(acknowledged - source->delivered) > 0)
		explain_excess_acknowledgements(acknowledged - source->delivered);
	if (likely(!atomic_load(&ack_waiters)))
		return;
	pthread_mutex_lock(&ack_mutex);
	pthread_cond_broadcast(&acked);
	pthread_mutex_unlock(&ack_mutex);
}

void events_ack(struct ibv_async_event *event)
{
	switch (event_subject(event->event_type)) {
	case ABOUT_CQ:
		events_acknowledge(&to_cq(event->element.cq)->async_events, 1);
		break;
	case ABOUT_QP:
		events_acknowledge(&to_qp(event->element.qp)->events, 1);
		break;
	case ABOUT_SRQ:
		events_acknowledge(&to_srq(event->element.srq)->events, 1);
		break;
	default:
		break;
	}
}

void events_await_acks(const struct event_source *source)
{
	uint64_t deadline_ns = clock_now_ns() + THREADS_TIMEOUT_NS;
	bool checks = inspecting(INSPECT_CHECK), is_late = false;

	atomic_fetch_add(&ack_waiters, 1);
	pthread_mutex_lock(&ack_mutex);
	for (int32_t owed; (owed = (int32_t)(source->delivered - source->acknowledged)) > 0;) {
		if (checks && explain_unacknowledged((uint32_t)owed, is_late))
			break;
		checks = checks && !is_late;
		if (checks)
			is_late = condition_wait_until(&acked, &ack_mutex, deadline_ns);
		else
			pthread_cond_wait(&acked, &ack_mutex);
	}
	pthread_mutex_unlock(&ack_mutex);
	atomic_fetch_sub(&ack_waiters, 1);
}
