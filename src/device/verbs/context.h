/* An open device. */
#pragma once
#include "device/core/node.h"
#include "device/verbs/device.h"

struct context {
	struct list link; /* among all that are open */
	uint32_t generation;
	uint32_t pd_count, ah_count; /* under the node's lock */
	struct list events; /* asynchronous events not yet read */
	/*
	 * Programs built against a newer rdma-core find a longer verbs_context by growing downwards
	 * from its end, and check `sz` first.
	 */
	struct verbs_context verbs;
};

static inline struct context *to_context(struct ibv_context *context)
{
	return container_of(context, struct context, verbs.context);
}

struct ibv_context *context_open(struct ibv_device *device);
int context_close(struct ibv_context *context);

/* A hook, which runtime/ fills: adds the operations that carry traffic. Returns 0 or an errno. */
int context_start(struct ibv_context *context);

/* All that are open, a parent process's too; under the node's lock. */
extern struct list contexts;

/* Raises an event of the port in each context of the device, under the node's lock. */
void contexts_raise(struct device *device, enum ibv_event_type event);
