/* The inside of an engine, and the rules for entering it. */
#pragma once
#include "common/error.h"
#include "engine/cache.h"
#include "engine/calls.h"
#include "engine/chain.h"
#include "engine/cm.h"
#include "engine/progress.h"
#include "engine/qp_table.h"
#include "engine/remnant.h"
#include "engine/route.h"
#include "engine/timer.h"
#include "engine/waiter.h"

struct adv_engine {
	struct routes routes;
	struct list cqs;
	struct list caches;
	struct list ready; /* QPs with work that no completion will prompt */
	struct list unreported; /* failed QPs without on_error, of which the user has not heard */
	uint32_t cq_count;
	uint32_t depth; /* of calls into the library; not 0 at an entry means a handler */
	bool coalescing; /* sends are kept until the end of the pass */
	bool active; /* there was traffic since the last wait began */
	bool refill_due;
	bool has_garbage;
	int error; /* one that concerns no QP, and that the user has not heard of */
	uint64_t spin_until_ns;
	uint64_t next_event_check_ns;

	struct adv_engine_options options;
	struct adv_device *device;
	bool owns_device, owns_pool;
	struct adv_cq *default_cq;
	struct qp_table qp_table;
	struct list qps, closed_qps, srqs, peers;
	struct list lookups; /* peers that threads are making */
	uint32_t lookup_count;
	struct list remnants; /* changed under the device's lock */
	struct list node; /* in the device */
	struct routed_event *events; /* newest first; any engine adds, under the device's lock */

	struct cm cm;
	struct timers timers;
	struct waiter waiter;
	struct progress progress;
	struct chain chain;
	struct doorbell doorbell;
	struct calls calls;
	char error_text[ERROR_TEXT_BYTES];
};

/* Frees what handlers closed, now that no caller of a handler is left to look at it. */
void engine_reap(struct adv_engine *engine);

/* Keeps adv_last_error() and `error` for the next poll or wait to return. */
void engine_fail(struct adv_engine *engine, int error);

/* The engine's own CQ, made at first need, if `*cq` is NULL. Refuses another engine's. */
int engine_settle_cq(struct adv_engine *engine, struct adv_cq **cq);

/* Brackets all that the progress thread touches too, and every call that may run a handler. */
static inline void engine_enter(struct adv_engine *engine)
{
	if (!engine->depth++ && unlikely(engine->progress.running))
		pthread_mutex_lock(&engine->progress.lock);
}

static inline void engine_leave(struct adv_engine *engine)
{
	if (--engine->depth)
		return;
	if (unlikely(engine->has_garbage))
		engine_reap(engine);
	if (unlikely(engine->progress.running))
		pthread_mutex_unlock(&engine->progress.lock);
}

/* Ends a call that may leave work behind: a loop that waits on adv_engine_fd() must hear of it. */
static inline void engine_nudge(struct adv_engine *engine)
{
	if (unlikely(waiter_is_shared(&engine->waiter)) && !engine->depth)
		waiter_kick(engine);
}

static inline int engine_refuse_handler(const struct adv_engine *engine)
{
	if (likely(!engine->depth))
		return 0;
	return fail(-EDEADLK, "a handler may not poll, wait, or destroy a CQ or its engine; "
			      "return first, and do it from the main loop");
}
