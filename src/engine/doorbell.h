/*
 * How other threads get an engine's attention. While the owner is awake a ring is one bit in a word
 * that each pass reads; only a sleeping owner costs a system call.
 */
#pragma once
#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/util.h"

enum doorbell_reason {
	RING_WAKE = 1 << 0,
	RING_CALLS = 1 << 1,
	RING_EVENTS = 1 << 2,
	RING_BUFFERS = 1 << 3,
	RING_CM = 1 << 4,
	RING_LOOKUPS = 1 << 5,
	DOORBELL_ASLEEP = 1 << 6, /* written by the owner alone */
};

/* All changes to `state` are read-modify-writes, so a ring and a sleep cannot miss each other. */
struct doorbell {
	_Alignas(CACHE_LINE) atomic_uint state;
	int fd;
};

/* Safe in a signal's handler. Releases what the caller wrote to doorbell_answer(). */
static inline void doorbell_ring(struct doorbell *bell, enum doorbell_reason reason)
{
	if (atomic_fetch_or(&bell->state, reason) == DOORBELL_ASLEEP) {
		int saved_errno = errno;

		eventfd_write(bell->fd, 1);
		errno = saved_errno;
	}
}

static inline bool doorbell_rang(const struct doorbell *bell)
{
	return atomic_load_explicit(&bell->state, memory_order_relaxed) & ~DOORBELL_ASLEEP;
}

/* The reasons since the last answer. */
static inline unsigned int doorbell_answer(struct doorbell *bell)
{
	return atomic_exchange(&bell->state, 0) & ~DOORBELL_ASLEEP;
}

/* False if it has rung already, in which case the descriptor may never become readable. */
static inline bool doorbell_sleep(struct doorbell *bell)
{
	return !(atomic_fetch_or(&bell->state, DOORBELL_ASLEEP) & ~DOORBELL_ASLEEP);
}

static inline void doorbell_rise(struct doorbell *bell)
{
	atomic_fetch_and(&bell->state, ~DOORBELL_ASLEEP);
}
