/* Asynchronous events, and the wait for their acknowledgement when an object is destroyed. */
#pragma once
#include <infiniband/verbs.h>

/* Part of each object that events can name. */
struct event_source {
	_Atomic uint32_t delivered; /* under the node's lock, or a completion channel's */
	_Atomic uint32_t acknowledged;
};

/* Raising needs a shard's lock, and discarding the node's. A NULL source discards every event of
 * the context. */
void events_raise(struct ibv_context *context, struct event_source *source,
		  struct ibv_async_event event);
void events_discard(struct ibv_context *context, const struct event_source *source);

int events_get(struct ibv_context *context, struct ibv_async_event *event);
void events_ack(struct ibv_async_event *event);
void events_acknowledge(struct event_source *source, uint32_t count);

/* Waits, as the destroying verbs must, until the program has acknowledged what it has read. */
void events_await_acks(const struct event_source *source);
