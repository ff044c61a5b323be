/* Waiting for a lock. */
#include "base/lock.h"

#include "base/clock.h"
#include "base/util.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FIRST_NAP_NS (10 * NS_PER_US)

enum { FAIR_TURNS = 16, SPIN_TURNS = 200, YIELD_TURNS = SPIN_TURNS + 4, NAP_DOUBLINGS = 4 };

/*
 * Naps grow, since in a virtual machine a short one can be over before this thread has left the
 * CPU. A holder that it has preempted there would wait for a whole time slice.
 */
static void nap(uint32_t count)
{
	struct timespec length = timespec_from_ns(FIRST_NAP_NS << min_u32(count, NAP_DOUBLINGS));

	/* Raw, because the wrapper is a cancellation point. */
	syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &length, NULL);
}

void lock_back_off(uint32_t turn)
{
	if (turn < SPIN_TURNS)
		cpu_relax();
	else if (turn < YIELD_TURNS)
		sched_yield();
	else
		nap(turn - YIELD_TURNS);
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
