/*
 * More spinning threads than CPUs. One that polls while its peer is off the CPU wastes a whole time
 * slice on one message, so a long run of empty polls ends here. None of it needs a lock.
 */
#include "device/shm/fast.h"

#include <sched.h>
#include <unistd.h>

#define LEAST_TURN_NS (2 * NS_PER_US)

/* True if the ring's other end is another thread that last idled on the same CPU. */
static bool shares_cpu(struct ring_memory *memory, enum ring_end end, uint64_t self)
{
	uint64_t other = load_relaxed(&memory->idlers[!end]);

	if (load_relaxed(&memory->idlers[end]) != self)
		store_relaxed(&memory->idlers[end], self);
	return other != self && (uint16_t)other == (uint16_t)self;
}

/* A stale tail gives a wrong guess at worst. */
__attribute__((no_sanitize("thread"))) bool shm_yield_to_peer(struct shard *shard,
							      uint32_t back_offs)
{
	struct shard_rings *rings = rings_of(shard);
	int error = errno;
	/* A thread's id may be another's in its PID namespace, so the node tells them apart too. */
	uint64_t self = (uint64_t)node.number << 48 | (uint64_t)gettid() << 16 |
			(uint16_t)(sched_getcpu() + 1);
	bool shared = false, unread = false, took_turns = false;

	for_each_ring(inbox, inbox, &rings->inboxes)
		shared |= shares_cpu(load_relaxed(&inbox->memory), READER, self);
	for_each_ring(outbox, outbox, &rings->outboxes) {
		struct ring_memory *memory = load_relaxed(&outbox->memory);
		uint64_t consumed = load_relaxed(&memory->shared.consumed);

		shared |= shares_cpu(memory, WRITER, self);
		unread |= back_offs > 1 &&
			  consumed != __atomic_load_n(&outbox->ring.tail, __ATOMIC_RELAXED);
	}
	/* If two that wait for absent peers always gave way at once, no pair would ever meet. */
	if (shared || (unread && __builtin_parityll(clock_now_ns()))) {
		uint64_t start_ns = clock_now_ns();

		sched_yield();
		took_turns = shared && clock_now_ns() - start_ns > LEAST_TURN_NS;
	}
	errno = error;
	return took_turns;
}
