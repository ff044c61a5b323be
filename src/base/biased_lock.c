/* Granting a thread the favour of the lock, and taking it away. */
#include "base/biased_lock.h"

#include "base/barrier.h"

#include <errno.h>

/* So many turns in a row save more than the membarrier that may follow them costs. */
#define FAVOUR_STREAK 512U
#define SEATS 64U /* later threads are never favoured */

__thread struct lock_seat *own_lock_seat;

void biased_lock_enable(struct biased_lock *lock)
{
	lock->can_favour = barrier_request(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

static void end_favour(struct biased_lock *lock, struct lock_seat *seat)
{
	int error = errno;

	atomic_store(&lock->favoured, NULL);
	if (!barrier_request(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
		/* A seccomp filter has come since. No store stays unseen for this long. */
		lock->can_favour = false;
		barrier_outwait(NS_PER_MS);
	}
	for (uint32_t turn = 0; atomic_load_explicit(&seat->inside, memory_order_acquire); turn++)
		lock_back_off(turn);
	errno = error;
}

static void count_turn(struct biased_lock *lock)
{
	static struct lock_seat seats[SEATS];
	static _Atomic uint32_t seats_used; /* by the holder of any lock */

	lock->streak = lock->last_thread == &own_lock_seat ? lock->streak + 1 : 0;
	lock->last_thread = &own_lock_seat;
	if (lock->streak < FAVOUR_STREAK || !lock->can_favour)
		return;
	if (!own_lock_seat && seats_used < SEATS) {
		uint32_t seat = seats_used++;

		own_lock_seat = seat < SEATS ? &seats[seat] : NULL;
	}
	atomic_store_explicit(&lock->favoured, own_lock_seat, memory_order_relaxed);
}

void biased_lock_take_slowly(struct biased_lock *lock)
{
	lock_take(&lock->lock);

	struct lock_seat *favoured = atomic_load_explicit(&lock->favoured, memory_order_relaxed);

	if (favoured)
		end_favour(lock, favoured);
	lock->holder = NULL;
	count_turn(lock);
}

bool biased_lock_try(struct biased_lock *lock)
{
	if (!lock_try(&lock->lock))
		return false;

	struct lock_seat *favoured = atomic_load_explicit(&lock->favoured, memory_order_relaxed);

	if (favoured && atomic_load_explicit(&favoured->inside, memory_order_relaxed)) {
		lock_drop(&lock->lock);
		return false;
	}
	if (favoured)
		end_favour(lock, favoured);
	lock->holder = NULL;
	return true;
}
