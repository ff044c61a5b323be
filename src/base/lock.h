/*
 * A lock. Taking it costs one atomic exchange and releasing it a plain store; neither
 * enters the kernel unless another thread holds it for long.
 */
#pragma once
#include "base/util.h"
#include <stdatomic.h>

struct lock {
	_Atomic uint32_t held;
	_Atomic uint32_t waiters;
};

void lock_take_slowly(struct lock *lock);

/* One turn of waiting for another thread; later turns give up the CPU. */
void lock_back_off(uint32_t turn);

/* Acquires what lock_drop() released. */
static inline bool lock_try(struct lock *lock)
{
	return !atomic_load_explicit(&lock->waiters, memory_order_relaxed) &&
	       !atomic_exchange_explicit(&lock->held, 1, memory_order_acquire);
}

static inline void lock_take(struct lock *lock)
{
	if (unlikely(!lock_try(lock)))
		lock_take_slowly(lock);
}

static inline void lock_drop(struct lock *lock)
{
	atomic_store_explicit(&lock->held, 0, memory_order_release);
}
