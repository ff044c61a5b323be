/* One turn of the engine. The caller has entered it. Each returns how many things it handled. */
#pragma once
#include "engine/engine.h"

/* Makes up to `passes` passes, and stops after the first that handles something. */
uint32_t engine_pass(struct adv_engine *engine, uint32_t passes);

/* The same, but it leaves the refill of receive queues to the next. */
uint32_t engine_pass_without_refill(struct adv_engine *engine, uint32_t passes);

/* What depends on the time: timers, and a look at the device's events now and then. */
uint32_t engine_tick(struct adv_engine *engine, uint64_t now_ns);
