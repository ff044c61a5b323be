/*
 * A ring of records with one writer and one reader. The reader finds a record by its stamp, which
 * depends on the position, so a message costs one cache line and no shared index. A record that
 * starts near the end runs on into slack behind the ring, and never wraps.
 */
#pragma once
#include "device/shm/record.h"

#define RING_SLACK_BYTES (FRAGMENT_BYTES + 4096U)

#define RING_CLAIM_BYTES ((uint64_t)32 * CACHE_LINE)

static inline void prefetch_for_write(const void *line)
{
#if defined(__x86_64__)
	__asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
	__builtin_prefetch(line, 1);
#endif
}

struct ring_writer {
	char *base;
	uint32_t bytes; /* a power of two */
	uint64_t tail;
	uint64_t consumed; /* as last seen */
	uint64_t claimed; /* see ring_claim() */
	uint64_t payload_until; /* before this position, a line may start with old payload */
	_Atomic uint64_t
		*shared_consumed; /* released by the reader when it is done with the bytes */
};

struct ring_reader {
	char *base;
	uint32_t bytes;
	uint64_t head;
};

static inline uint32_t ring_stamp(uint64_t position)
{
	return (uint32_t)(position / CACHE_LINE) | 1U << 31;
}

static inline struct record *ring_record(char *base, uint32_t bytes, uint64_t position)
{
	return (struct record *)(base + (position & (bytes - 1)));
}

static inline bool ring_has_consumed(struct ring_writer *ring, uint64_t position)
{
	if (likely(ring->consumed >= position))
		return true;
	ring->consumed = load_acquire(ring->shared_consumed);
	return ring->consumed >= position;
}

/* NULL if the ring is full. The line after the record must be free too, for its stamp. */
static inline struct record *ring_reserve(struct ring_writer *ring, uint32_t payload_bytes)
{
	uint64_t end = ring->tail + record_bytes(payload_bytes) + CACHE_LINE;

	if (unlikely(end > ring->consumed + ring->bytes) &&
	    !ring_has_consumed(ring, end - ring->bytes))
		return NULL;
	return ring_record(ring->base, ring->bytes, ring->tail);
}

/*
 * Takes the next lines back from the reader's cache. Stores that follow each other closely wait for
 * their lines together, where those of successive short records would wait one by one. A prefetch
 * will not do: on AMD's processors it leaves a shared line shared.
 */
static __attribute__((noinline, unused)) void ring_claim(struct ring_writer *ring)
{
	uint64_t at = max_u64(ring->claimed, ring->tail + CACHE_LINE);
	uint64_t end = min_u64(at + RING_CLAIM_BYTES, ring->consumed + ring->bytes);
	char *base = ring->base;

	for (uint32_t bytes = ring->bytes; at < end; at += CACHE_LINE)
		store_relaxed(&ring_record(base, bytes, at)->stamp, 0);
	ring->claimed = at;
}

static inline void ring_publish(struct ring_writer *ring, struct record *record,
				uint32_t payload_bytes)
{
	uint32_t stamp = ring_stamp(ring->tail), bytes = record_bytes(payload_bytes);

	ring->tail += bytes;
	/* A claimed line has no stamp, and to look at it might mean to wait for it. */
	if (unlikely(ring->tail >= ring->claimed) && ring->tail < ring->payload_until) {
		struct record *next = ring_record(ring->base, ring->bytes, ring->tail);

		if (unlikely(load_relaxed(&next->stamp) == ring_stamp(ring->tail)))
			store_relaxed(&next->stamp, 0);
	}
	if (bytes > CACHE_LINE)
		ring->payload_until = ring->tail + ring->bytes;
	record->payload_bytes = (uint16_t)payload_bytes;
	store_release(&record->stamp, stamp);
	if (unlikely(ring->tail + bytes >= ring->claimed) && bytes <= 4 * CACHE_LINE)
		ring_claim(ring);
}

static inline struct record *ring_peek(const struct ring_reader *ring)
{
	struct record *record = ring_record(ring->base, ring->bytes, ring->head);

	return load_acquire(&record->stamp) == ring_stamp(ring->head) ? record : NULL;
}
