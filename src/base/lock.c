/* Waiting for a lock. */
#include "base/lock.h"

#include "base/clock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FAIR_TURNS = 16, SPIN_TURNS = 200, YIELD_TURNS = SPIN_TURNS + 4 };

void lock_back_off(uint32_t turn)
{
	struct timespec nap = timespec_from_ns(10 * NS_PER_US);

	if (turn < SPIN_TURNS)
		cpu_relax();
	else if (turn < YIELD_TURNS)
		sched_yield();
	else /* raw, because the wrapper is a cancellation point */
		syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &nap, NULL);
}

void lock_take_slowly(struct lock *lock)
{
	/* Those who were waiting go first, or a thread that posts in a loop would starve them. */
	for (uint32_t turn = 0;
	     turn < FAIR_TURNS && atomic_load_explicit(&lock->waiters, memory_order_relaxed);
	     turn++)
		cpu_relax();
	atomic_fetch_add(&lock->waiters, 1);
	for (uint32_t turn = 0; atomic_load_explicit(&lock->held, memory_order_relaxed) ||
				atomic_exchange(&lock->held, 1);
	     turn++)
		lock_back_off(turn);
	atomic_fetch_sub(&lock->waiters, 1);
}
