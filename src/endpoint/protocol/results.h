/* A ring of results. Room is promised before an operation starts, so none is ever lost. */
#pragma once
#include <adverb/endpoint.h>

#include "base/util.h"

#define RESULTS_MAX (1U << 24)

struct results {
	struct adv_result *ring;
	uint32_t capacity; /* a power of two, or 0 */
	uint32_t head, tail; /* `head` is the next to read */
	uint32_t promised; /* includes those that are in the ring */
};

bool results_grow(struct results *results);

/* `results` may be NULL, for an endpoint without that queue. */
static inline bool results_promise(struct results *results)
{
	if (!results)
		return true;
	if (unlikely(results->promised == results->capacity) && !results_grow(results))
		return false;
	results->promised++;
	return true;
}

static inline void results_release(struct results *results)
{
	if (results)
		results->promised--;
}

/* Keeps a promise. */
static inline struct adv_result *results_add(struct results *results)
{
	return &results->ring[results->tail++ & (results->capacity - 1)];
}

/* NULL if there is none. */
static inline const struct adv_result *results_first(const struct results *results)
{
	return results->head == results->tail
		       ? NULL
		       : &results->ring[results->head & (results->capacity - 1)];
}

/* An empty ring starts over, so that light traffic stays within a few cache lines. */
static inline void results_drop_first(struct results *results)
{
	results->promised--;
	if (++results->head == results->tail)
		results->head = results->tail = 0;
}

/* Drops all but the first `count`. */
static inline void results_truncate(struct results *results, uint32_t count)
{
	results->promised -= results->tail - results->head - count;
	results->tail = results->head + count;
}
