/*
 * A lock that the thread which keeps using it takes with plain stores. An atomic exchange would
 * wait for that thread's last message to reach the other CPU's cache, and halve its rate. Any other
 * thread first revokes the bias, which costs it a membarrier. A thread may take one such lock of a
 * library at a time, or seize any number.
 */
#pragma once
#include "base/lock.h"

struct biased_lock;

/* One for each thread that has ever had a bias; only that thread writes it. */
struct lock_slot {
	_Alignas(2 * CACHE_LINE) struct biased_lock *_Atomic inside;
};

struct biased_lock {
	struct lock_slot *_Atomic bias;
	struct lock_slot *holder; /* NULL if the holder took `lock` */
	struct lock lock;
	const void *last_thread; /* this and the next are under `lock` */
	uint32_t streak;
	bool can_bias;
};

extern __thread __attribute__((tls_model("initial-exec"))) struct lock_slot *own_lock_slot;
/* How many this thread holds without a bias. A lock that is taken within them may count here too.
 */
extern __thread __attribute__((tls_model("initial-exec"))) uint32_t own_plain_locks;

static inline bool biased_lock_any_is_held(void)
{
	return own_plain_locks || (own_lock_slot && atomic_load_explicit(&own_lock_slot->inside,
									 memory_order_relaxed));
}

/* Cheapest before the process has a second thread. Call it holding the lock. */
void biased_lock_enable(struct biased_lock *lock);
void biased_lock_take_slowly(struct biased_lock *lock);

/* Takes the lock without earning a bias, and without losing one that this thread has. */
void biased_lock_seize(struct biased_lock *lock);

/* Seizes it if it is free. For exit, which a signal handler may call while its thread holds it. */
bool biased_lock_try(struct biased_lock *lock);

static inline bool biased_lock_take_quickly(struct biased_lock *lock)
{
	struct lock_slot *slot = own_lock_slot;

	if (unlikely(!slot))
		return false;
	atomic_store_explicit(&slot->inside, lock, memory_order_relaxed);
	atomic_signal_fence(memory_order_seq_cst); /* the other half is the membarrier */
	if (likely(atomic_load_explicit(&lock->bias, memory_order_acquire) == slot)) {
		lock->holder = slot;
		return true;
	}
	atomic_store_explicit(&slot->inside, NULL, memory_order_release);
	return false;
}

static inline void biased_lock_take(struct biased_lock *lock)
{
	if (!biased_lock_take_quickly(lock))
		biased_lock_take_slowly(lock);
}

static inline void biased_lock_drop(struct biased_lock *lock)
{
	if (likely(lock->holder)) {
		atomic_store_explicit(&lock->holder->inside, NULL, memory_order_release);
		return;
	}
	lock_drop(&lock->lock);
	own_plain_locks--;
}
