/* A ring that this process reads. Callers hold its shard's lock, unless a comment says otherwise.
 */
#pragma once
#include "device/shm/outbox.h"

struct inbox {
	/* A poll reads these without the lock: where the next record will show, and as what. */
	struct inbox *_Atomic next;
	_Atomic uint32_t *_Atomic stamp;
	_Atomic uint32_t expected;
	struct ring_memory *_Atomic memory;
	struct ring_reader ring;
	struct peer *peer;
	struct guard *guard;
	struct shard *_Atomic shard; /* NULL while it is closed */
	uint64_t head_at_last_tick;
};

/* Without the lock the place may be stale and hold payload by now: at worst a false yes. */
static inline __attribute__((no_sanitize("thread"))) bool inbox_has_news(struct inbox *inbox)
{
	return load_relaxed(load_relaxed(&inbox->stamp)) == load_relaxed(&inbox->expected);
}

/* Without the lock. */
static inline bool inboxes_are_new(struct shard_rings *rings)
{
	return unlikely(load_relaxed(&node.tables->rings_opened) !=
			load_relaxed(&rings->rings_seen));
}

/* Starts to read the rings that peers have opened to the shard. */
void inboxes_adopt(struct shard *shard);

/* Under the node's lock. What has arrived survives its sender. */
void inboxes_close(struct peer *peer);

/* Carries out records until the ring is empty or the poll is served. */
void inbox_drain(struct inbox *inbox, struct cq *cq, uint32_t wanted);
