/*
 * Shards, which let threads work side by side. Each CQ belongs to one, and with it the QPs that
 * complete there and their SRQs. A shard's lock covers those objects and the rings that serve them,
 * so a post or a poll takes one lock, and threads with CQs of their own share none.
 */
#pragma once
#include "base/biased_lock.h"
#include "base/list.h"
#include "device/core/atomic.h"
#include "device/core/caps.h"

#include <stdlib.h>

#define SHARD_LINK_BYTES 128

struct shard {
	_Alignas(2 * CACHE_LINE) struct biased_lock lock;
	bool awaits_bulk; /* a link sets this in each poll that finds a long request in flight */
	bool needs_node; /* a waiting QP needs the node's lock to go on */
	bool has_overrun; /* one of its CQs has, and that CQ's QPs have yet to fail */
	bool deferred; /* progress_defer() has been called since the waiting work was last retried
			*/
	bool unattended; /* the progress thread is working here, and no poll will follow it */
	uint32_t index, cq_count;
	struct list waiting; /* QPs that have to be run again */

	/* The rest is read without the lock. There is work that no arriving record will announce.
	 */
	_Alignas(CACHE_LINE) _Atomic bool work_pending;
	/* Set by the program, and cleared by the progress thread at each look. */
	_Atomic bool polled, armed, active;
	_Atomic bool has_sockets; /* polls can read them, which spares the thread its wake-ups */
	struct shard *_Atomic leader; /* itself, or the shard that it has been merged into */
	_Alignas(8) char link_state[SHARD_LINK_BYTES]; /* the shm link's */
};

struct shard *shard_lock_slowly(struct shard *_Atomic *place);

/* Locks the shard of an object. `place` changes only under the node's lock. */
static inline struct shard *shard_lock(struct shard *_Atomic *place)
{
	struct shard *shard = load_relaxed(place);

	if (likely(biased_lock_take_quickly(&shard->lock))) {
		if (likely(shard == load_relaxed(place)))
			return shard;
		biased_lock_drop(&shard->lock);
	}
	return shard_lock_slowly(place);
}

static inline void shard_unlock(struct shard *shard)
{
	biased_lock_drop(&shard->lock);
}

/* For what a shard's data path writes: memory that shares no cache line with anything else. */
static inline void *alloc_apart(size_t bytes)
{
	return aligned_alloc(CACHE_LINE, align_up(bytes, CACHE_LINE));
}
