/* Biasing a lock towards a thread, and revoking that. */
#include "base/biased_lock.h"

#include "base/clock.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

/* So many turns in a row save more than the membarrier that may follow them costs. */
#define BIAS_STREAK 512U
#define SLOTS 256U /* later threads get no bias */

__thread struct lock_slot *own_lock_slot;
__thread uint32_t own_plain_locks;

/* False if the kernel, or a seccomp filter, refuses. It leaves errno alone. */
static bool membarrier(enum membarrier_cmd command)
{
	int error = errno;
	bool granted = !syscall(SYS_membarrier, command, 0, 0);

	errno = error;
	return granted;
}

void biased_lock_enable(struct biased_lock *lock)
{
	lock->can_bias = membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

static bool is_inside(const struct biased_lock *lock, struct lock_slot *slot)
{
	return atomic_load_explicit(&slot->inside, memory_order_acquire) == lock;
}

/* The caller holds the plain lock. */
static void revoke_bias(struct biased_lock *lock)
{
	struct lock_slot *slot = atomic_load_explicit(&lock->bias, memory_order_relaxed);

	if (slot && slot != own_lock_slot) {
		int error = errno;

		atomic_store(&lock->bias, NULL);
		lock->streak = 0;
		if (!membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED)) {
			/* A seccomp filter has come since. No store stays unseen for this long. */
			lock->can_bias = false;
			for (uint64_t start_ns = clock_now_ns();
			     clock_now_ns() - start_ns < NS_PER_MS;)
				cpu_relax();
		}
		for (uint32_t turn = 0; is_inside(lock, slot); turn++)
			lock_back_off(turn);
		errno = error;
	}
	lock->holder = NULL;
}

static void count_turn(struct biased_lock *lock)
{
	static struct lock_slot slots[SLOTS];
	static _Atomic uint32_t slots_used; /* by the holder of any lock */

	lock->streak = lock->last_thread == &own_lock_slot ? lock->streak + 1 : 0;
	lock->last_thread = &own_lock_slot;
	if (lock->streak < BIAS_STREAK || !lock->can_bias)
		return;
	if (!own_lock_slot && slots_used < SLOTS) {
		uint32_t slot = slots_used++;

		own_lock_slot = slot < SLOTS ? &slots[slot] : NULL;
	}
	atomic_store_explicit(&lock->bias, own_lock_slot, memory_order_relaxed);
}

void biased_lock_seize(struct biased_lock *lock)
{
	own_plain_locks++;
	lock_take(&lock->lock);
	revoke_bias(lock);
}

void biased_lock_take_slowly(struct biased_lock *lock)
{
	biased_lock_seize(lock);
	count_turn(lock);
}

bool biased_lock_try(struct biased_lock *lock)
{
	if (!lock_try(&lock->lock))
		return false;

	struct lock_slot *slot = atomic_load_explicit(&lock->bias, memory_order_relaxed);

	if (slot && is_inside(lock, slot)) {
		lock_drop(&lock->lock);
		return false;
	}
	own_plain_locks++;
	revoke_bias(lock);
	return true;
}
