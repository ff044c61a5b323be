/* An engine's timers: a binary heap by deadline. */
#pragma once
#include <adverb/engine.h>

#include "base/clock.h"
#include "base/list.h"

struct timers {
	uint32_t running;
	uint32_t made;
	uint32_t capacity; /* of the heap; at least `made`, so that starting never allocates */
	struct adv_timer **heap;
	struct list all;
};

/* Calls the handlers of those that are due at `now_ns`, and returns how many. */
uint32_t timers_expire(struct timers *timers, uint64_t now_ns);

/* UINT64_MAX if none is running. */
uint64_t timers_next_ns(const struct timers *timers);

void timers_free(struct timers *timers);

/* 0 once the deadline has passed. */
static inline uint64_t time_left_ns(uint64_t deadline_ns)
{
	uint64_t now_ns = clock_now_ns();

	return deadline_ns > now_ns ? deadline_ns - now_ns : 0;
}
