/* Waiting, for the parts of the engine that have a wait of their own. */
#pragma once
#include "engine/engine.h"

/* Runs the engine, through signals and other traffic, until `is_over`. Not from a handler. */
int engine_wait_for(struct adv_engine *engine, uint64_t timeout_ns,
		    bool (*is_over)(const void *subject), const void *subject);
