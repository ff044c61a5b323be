/*
 * A ring of records with one writer and one reader. The reader finds a record by its stamp, which
 * depends on the position, so a message costs one cache line and no shared index. A record that
 * starts near the end runs on into slack behind the ring, and never wraps.
 *
 * Reliable requests are acknowledged by a count, and each is carried out exactly once, by one side
 * or the other. They belong to a round. The reader claims the round before it carries any out, and
 * skips those of earlier rounds. Either side may end the round: the reader by declining a request,
 * and the writer by withdrawing while there is no claim. The count then says which requests have
 * been carried out, and the rest are the writer's again. Neither side ever waits for the other.
 */
#pragma once
#include "device/shm/record.h"

#define RING_SLACK_BYTES (FRAGMENT_BYTES + 4096U)
#define RING_REQUESTS 512U /* unacknowledged */
#define RING_CLAIMED 1U
#define ONE_ROUND 2U

struct ring_shared {
	/* The round, and RING_CLAIMED. The writer changes it only while that is not set. */
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t claim;
	/* The reader releases these: its round above its count, and the position that it has
	 * reached. */
	_Alignas(2 * CACHE_LINE) _Atomic uint64_t ack;
	_Atomic uint64_t consumed;
};

/* An unacknowledged request. Its record stays as it is until the writer has retired it. */
struct ring_request {
	void *owner;
	uint32_t position, marks;
};

struct ring_writer {
	char *base;
	uint32_t bytes; /* a power of two */
	uint32_t round;
	uint64_t tail;
	uint64_t limit; /* of the room, as last seen */
	uint64_t owned; /* see ring_own_lines() */
	uint64_t payload_until; /* before this position, a line may start with old payload */
	uint32_t sent, retired; /* counts of requests */
	struct ring_request *requests;
	struct ring_shared *shared;
};

struct ring_reader {
	char *base;
	uint32_t bytes;
	uint32_t claim; /* 0 unless it holds one */
	uint64_t head;
	uint32_t executed;
	struct ring_shared *shared;
};

static inline uint32_t ring_stamp(uint64_t position)
{
	return (uint32_t)(position / CACHE_LINE) | 1U << 31;
}

static inline struct record *ring_record(char *base, uint32_t bytes, uint64_t position)
{
	return (struct record *)(base + (position & (bytes - 1)));
}

/* The writer's side. */

static inline bool ring_has_consumed(const struct ring_writer *ring, uint64_t position)
{
	return position + ring->bytes <= ring->limit ||
	       position <= load_acquire(&ring->shared->consumed);
}

bool ring_find_room(struct ring_writer *ring, uint64_t end);
void ring_own_lines(struct ring_writer *ring);

/* NULL if the ring is full. The line after the record must be free too, for its stamp. */
static inline struct record *ring_reserve_before(struct ring_writer *ring, uint32_t payload_bytes,
						 uint32_t spare_bytes)
{
	uint64_t end = ring->tail + record_bytes(payload_bytes) + CACHE_LINE + spare_bytes;

	if (unlikely(end > ring->limit) && !ring_find_room(ring, end))
		return NULL;
	return ring_record(ring->base, ring->bytes, ring->tail);
}

static inline struct record *ring_reserve(struct ring_writer *ring, uint32_t payload_bytes)
{
	return ring_reserve_before(ring, payload_bytes, 0);
}

static inline uint32_t ring_unretired(const struct ring_writer *ring)
{
	return ring->sent - ring->retired;
}

/* It leaves room for a notice of each request, should the reader stop and all be withdrawn. */
static inline struct record *ring_reserve_request(struct ring_writer *ring, uint32_t payload_bytes)
{
	return likely(ring_unretired(ring) < RING_REQUESTS)
		       ? ring_reserve_before(ring, payload_bytes, RING_REQUESTS * CACHE_LINE)
		       : NULL;
}

static inline void ring_publish(struct ring_writer *ring, struct record *record,
				uint32_t payload_bytes)
{
	uint32_t stamp = ring_stamp(ring->tail), bytes = record_bytes(payload_bytes);
	uint64_t tail = ring->tail += bytes;

	/* An owned line has no stamp, and to look at it might mean to wait for it. */
	if (unlikely(tail >= ring->owned) && tail < ring->payload_until) {
		struct record *next = ring_record(ring->base, ring->bytes, tail);

		if (unlikely(load_relaxed(&next->stamp) == ring_stamp(tail)))
			store_relaxed(&next->stamp, 0);
	}
	if (bytes > CACHE_LINE)
		ring->payload_until = tail + ring->bytes;
	record->payload_bytes = (uint16_t)payload_bytes;
	store_release(&record->stamp, stamp);
	if (unlikely(tail + bytes >= ring->owned) && bytes <= 4 * CACHE_LINE)
		ring_own_lines(ring);
}

static inline struct ring_request *ring_request_at(const struct ring_writer *ring, uint32_t count)
{
	return &ring->requests[count % RING_REQUESTS];
}

static inline void ring_publish_request(struct ring_writer *ring, struct record *record,
					uint32_t payload_bytes, void *owner, uint32_t marks)
{
	*ring_request_at(ring, ring->sent++) =
		(struct ring_request){ owner, (uint32_t)ring->tail, marks };
	record->to.round = (uint16_t)ring->round;
	ring_publish(ring, record, payload_bytes);
}

/* Of the word that `ack` holds. */
static inline uint32_t ack_count(uint64_t ack)
{
	return (uint32_t)ack;
}

static inline bool ack_ends_round(uint64_t ack, const struct ring_writer *ring)
{
	return (uint32_t)(ack >> 32) == ring->round + ONE_ROUND;
}

/* Ends the round, unless the reader is at work or has declined. If so the count is now final. */
static inline bool ring_withdraw(struct ring_writer *ring)
{
	uint32_t round = ring->round;

	return atomic_compare_exchange_strong(&ring->shared->claim, &round, round + ONE_ROUND);
}

/* After a round has ended and all that it acknowledged is retired: forgets the rest. */
static inline void ring_start_round(struct ring_writer *ring)
{
	ring->sent = ring->retired;
	ring->round += ONE_ROUND;
}

/* The reader's side. */

static inline struct record *ring_peek(const struct ring_reader *ring)
{
	struct record *record = ring_record(ring->base, ring->bytes, ring->head);

	return load_acquire(&record->stamp) == ring_stamp(ring->head) ? record : NULL;
}

/* Whether a reliable request is to be carried out. If so, count it in `executed` or decline it. */
static inline bool ring_claim(struct ring_reader *ring, const struct record *record)
{
	if (!ring->claim)
		ring->claim = atomic_fetch_add(&ring->shared->claim, RING_CLAIMED) + RING_CLAIMED;
	return (uint16_t)(record->to.round + RING_CLAIMED) == (uint16_t)ring->claim;
}

static inline void ring_decline(struct ring_reader *ring)
{
	ring->claim += ONE_ROUND;
}

/* Acknowledges what has been read, and frees its room. */
static inline void ring_acknowledge(struct ring_reader *ring)
{
	if (ring->claim)
		store_release(&ring->shared->ack,
			      (uint64_t)(ring->claim - RING_CLAIMED) << 32 | ring->executed);
	store_release(&ring->shared->consumed, ring->head);
}

/* The same when the reader pauses, after which the writer may withdraw again. */
static inline void ring_release(struct ring_reader *ring)
{
	ring_acknowledge(ring);
	if (ring->claim)
		store_release(&ring->shared->claim, ring->claim - RING_CLAIMED);
	ring->claim = 0;
}
