/* What a ring's writer does once in many records. */
#include "device/shm/ring.h"

#define OWNED_BYTES ((uint64_t)32 * CACHE_LINE)

__attribute__((noinline)) bool ring_find_room(struct ring_writer *ring, uint64_t end)
{
	uint64_t free_from = min_u64(load_acquire(&ring->shared->consumed), ring->tail);

	if (ring_unretired(ring)) {
		uint32_t age =
			(uint32_t)ring->tail - ring_request_at(ring, ring->retired)->position;

		free_from = min_u64(free_from, ring->tail - age);
	}
	ring->limit = free_from + ring->bytes;
	return end <= ring->limit;
}

/*
 * Takes the next lines back from the reader's cache. Stores that follow each other closely wait for
 * their lines together, where those of successive short records would wait one by one. A prefetch
 * will not do: on AMD's processors it leaves a shared line shared.
 */
__attribute__((noinline)) void ring_own_lines(struct ring_writer *ring)
{
	uint64_t at = max_u64(ring->owned, ring->tail + CACHE_LINE);
	uint64_t end = min_u64(at + OWNED_BYTES, ring->limit);
	char *base = ring->base;

	for (uint32_t bytes = ring->bytes; at < end; at += CACHE_LINE)
		store_relaxed(&ring_record(base, bytes, at)->stamp, 0);
	ring->owned = at;
}
