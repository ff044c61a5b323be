/* Hands out the keys of queues. */
#include "engine/route.h"

#include <stdlib.h>

#include "common/error.h"

#define GENERATION_MASK ((UINT64_C(1) << ROUTE_SLOT_SHIFT) - ROUTE_GENERATION_ONE)

static int add_slot(struct routes *routes)
{
	if (routes->count == ROUTE_SLOTS_MAX)
		return fail(-ENOSPC, "an engine holds at most %u queues; use a second engine",
			    ROUTE_SLOTS_MAX);
	if (routes->count == routes->capacity) {
		uint32_t capacity = max_u32(16, 2 * routes->capacity);
		struct route *slots = reallocarray(routes->slots, capacity, sizeof(*slots));

		if (!slots)
			return fail_no_memory();
		routes->slots = slots;
		routes->capacity = capacity;
	}
	routes->slots[routes->count] = (struct route){
		.key = (uint64_t)ADV_WR_ID_TAG << ROUTE_TAG_SHIFT | (uint64_t)routes->count
									    << ROUTE_SLOT_SHIFT,
	};
	routes->first_unused = ++routes->count;
	return 0;
}

int route_add(struct routes *routes, void *queue, uint64_t kind, uint64_t *key)
{
	int error = routes->first_unused ? 0 : add_slot(routes);
	struct route *route;

	if (error)
		return error;
	route = &routes->slots[routes->first_unused - 1];
	routes->first_unused = route->next_unused;
	route->queue = queue;
	route->key = (route->key & ~ROUTE_RECEIVE) | kind;
	*key = route->key;
	return 0;
}

uint64_t route_renew(struct routes *routes, uint64_t key)
{
	key = (key & ~GENERATION_MASK) | ((key + ROUTE_GENERATION_ONE) & GENERATION_MASK);
	routes->slots[route_slot(key)].key = key;
	return key;
}

void route_remove(struct routes *routes, uint64_t key)
{
	if (!key)
		return;
	/* No work request carries the renewed key, so nothing finds the unused slot. */
	route_renew(routes, key);
	routes->slots[route_slot(key)].next_unused = routes->first_unused;
	routes->first_unused = route_slot(key) + 1;
}
