/* Waiting, for the parts of the engine that have a wait of their own. */
#pragma once
#include "engine/engine.h"

/* Runs the engine, through signals and other traffic, until `is_over`. Not from a handler. */
int engine_wait_for(struct adv_engine *engine, uint64_t timeout_ns,
		    bool (*is_over)(const void *subject), const void *subject);

/*
 * Up to `passes` polls, until one finds something. For an engine with no progress thread or shared
 * descriptor, whose owner calls adv_engine_poll() now and then for the timers and the events.
 */
int engine_poll_without_clock(struct adv_engine *engine, uint32_t passes);

/*
 * A sleep in two halves, so that other threads may own the engine in between. It suits an engine
 * with no timers and no adopted CQ. The first half shortens the time-out if need be, and returns
 * how many `fds` to poll: 0 if there was work after all, and then the second half is left out.
 */
#define ENGINE_FDS_MAX 4
uint32_t engine_lie_down(struct adv_engine *engine, struct pollfd *fds, uint64_t *timeout_ns);
int engine_get_up(struct adv_engine *engine, const struct pollfd *fds);
