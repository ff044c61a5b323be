/* The inside of a pool: its buffers, and the lock-free stack of those that nobody has. */
#pragma once
#include <adverb/engine.h>

#include "base/stats.h"
#include "engine/device.h"
#include "engine/doorbell.h"

/* Every buffer has this much room before its data, so that a datagram's payload lands aligned. */
#define GRH_BYTES ((uint32_t)sizeof(struct ibv_grh))

/*
 * Kept apart from the registered memory, where a peer could overwrite it. A plain message touches
 * only the first cache line.
 */
struct buffer {
	_Alignas(CACHE_LINE) struct adv_buffer public;
	atomic_uint references; /* stays 1 while the buffer is free */
	_Atomic uint32_t held; /* those of the references that are the program's to release */
	bool described; /* the message may have more than a QP and a length */
	struct adv_message message;
	struct adv_pool *pool;
	struct buffer *next_message; /* in a QP's inbox */
	_Atomic uint32_t next_free; /* index + 1, or 0 */
};

/* An engine's presence in a pool. */
struct pool_member {
	struct list node;
	struct doorbell *doorbell;
	_Atomic uint32_t cached; /* written by that engine alone */
};

struct adv_pool {
	struct adv_device *device;
	struct buffer *buffers;
	uint32_t count;
	uint32_t buffer_bytes;
	void *memory;
	size_t memory_bytes;
	int fd;
	struct ibv_mr *mr;
	struct stats_record *stats;
	/* Somebody found the stack empty. Whoever next pushes clears this and rings every member.
	 */
	atomic_bool hungry;

	/* The top's index + 1, under a count of changes that defeats ABA. */
	_Alignas(CACHE_LINE) _Atomic uint64_t top;
	_Atomic uint32_t free;

	_Alignas(CACHE_LINE) pthread_mutex_t lock; /* guards what follows */
	struct list members;
	uint32_t promised; /* the sum of its receive queues' depths */
};

static inline struct buffer *buffer_of(struct adv_buffer *public)
{
	return container_of(public, struct buffer, public);
}

static inline void buffer_reference(struct buffer *buffer)
{
	atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
}

/* Makes the only reference the program's. */
static inline struct adv_buffer *buffer_hand_out(struct buffer *buffer)
{
	atomic_store_explicit(&buffer->held, 1, memory_order_relaxed);
	return &buffer->public;
}

/* True if that was the last reference. A sole holder pays for no locked instruction. */
static inline bool buffer_unreference(struct buffer *buffer)
{
	/* Acquires the releases of the other holders' decrements. */
	if (likely(atomic_load_explicit(&buffer->references, memory_order_acquire) == 1))
		return true;
	if (atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) != 1)
		return false;
	atomic_store_explicit(&buffer->references, 1, memory_order_relaxed);
	return true;
}

/* Takes up to `wanted` buffers. After it returns 0, the next pool_give() rings every member. */
uint32_t pool_take(struct adv_pool *pool, struct buffer **buffers, uint32_t wanted);
void pool_give(struct adv_pool *pool, struct buffer *const *buffers, uint32_t count);

static inline void buffer_release(struct buffer *buffer)
{
	if (buffer_unreference(buffer))
		pool_give(buffer->pool, &buffer, 1);
}

void pool_join(struct adv_pool *pool, struct pool_member *member);
void pool_leave(struct adv_pool *pool, struct pool_member *member);

/* Refuses a receive queue that could starve for good because idle queues hold every buffer. */
int pool_promise(struct adv_pool *pool, uint32_t depth);
void pool_unpromise(struct adv_pool *pool, uint32_t depth);
