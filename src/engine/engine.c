/* Makes and destroys engines. */
#include "engine/engine.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "common/options.h"
#include "engine/cq.h"
#include "engine/events.h"
#include "engine/peer.h"
#include "engine/qp.h"
#include "engine/srq.h"

#define BUDGET_MAX 1024

static int settle_options(struct adv_engine_options *options,
			  const struct adv_engine_options *given)
{
	int error;

	if ((error = options_copy(options, sizeof(*options), given)) ||
	    (error = option_settle(&options->budget, "budget", 32, BUDGET_MAX)))
		return error;
	if ((uint32_t)options->wait > ADV_WAIT_EVENT)
		return fail(-EINVAL, "wait is %u, which is no ADV_WAIT_* value", options->wait);
	if (max_u64(max_u64(options->spin_ns, options->sleep_ns), options->progress_interval_ns) >
	    ADV_TIMEOUT_MAX)
		return fail(-EINVAL,
			    "spin_ns, sleep_ns and progress_interval_ns may be at most a day");
	options->spin_ns = options->spin_ns ?: 100 * NS_PER_US;
	options->sleep_ns = options->sleep_ns ?: 100 * NS_PER_US;
	options->progress_budget = options->progress_budget ?: 256;
	if (!options->device && options->pool)
		options->device = options->pool->device;
	return 0;
}

static struct adv_engine *allocate(const struct adv_engine_options *options)
{
	struct adv_engine *engine = aligned_alloc(CACHE_LINE, sizeof(*engine));

	if (!engine)
		return NULL;
	memset(engine, 0, sizeof(*engine));
	engine->options = *options;
	engine->device = options->device;
	engine->owns_device = !options->device;
	list_init(&engine->cqs);
	list_init(&engine->caches);
	list_init(&engine->ready);
	list_init(&engine->unreported);
	list_init(&engine->qps);
	list_init(&engine->closed_qps);
	list_init(&engine->srqs);
	list_init(&engine->peers);
	list_init(&engine->lookups);
	list_init(&engine->remnants);
	list_init(&engine->cm.listeners);
	list_init(&engine->timers.all);
	chain_init(&engine->chain);
	pthread_mutex_init(&engine->calls.lock, NULL);
	return engine;
}

static void deallocate(struct adv_engine *engine)
{
	pthread_mutex_destroy(&engine->calls.lock);
	free(engine->qp_table.buckets);
	free(engine->routes.slots);
	free(engine);
}

int adv_engine_create(const struct adv_engine_options *given, struct adv_engine **result)
{
	struct adv_engine_options options;
	struct adv_engine *engine;
	int error = settle_options(&options, given);

	if (error)
		return error;
	engine = allocate(&options);
	if (!engine)
		return fail_no_memory();
	if (engine->owns_device && (error = adv_device_open(NULL, &engine->device)))
		goto free_engine;
	error = waiter_open(engine);
	if (error)
		goto close_device;
	if (options.progress_interval_ns && (error = progress_start(engine)))
		goto close_waiter;
	events_subscribe(engine);
	atomic_fetch_add(&engine->device->users, 1);
	*result = engine;
	return 0;

close_waiter:
	waiter_close(engine);
close_device:
	if (engine->owns_device)
		adv_device_close(engine->device);
free_engine:
	deallocate(engine);
	return error;
}

/* The handlers that this runs may queue calls, and make and close QPs, in their turn. */
static void run_last_handlers(struct adv_engine *engine)
{
	engine_enter(engine);
	while (calls_run(&engine->calls) || peer_lookups_finish(engine, true) ||
	       !list_empty(&engine->qps))
		if (!list_empty(&engine->qps))
			adv_qp_close(container_of(engine->qps.next, struct adv_qp, node));
	engine_leave(engine);
}

/* Destroying one takes its annexes off the list too, so start over each time. */
static int destroy_cqs(struct adv_engine *engine)
{
	int error = 0;

	while (!list_empty(&engine->cqs)) {
		struct adv_cq *cq = container_of(engine->cqs.next, struct adv_cq, node)->first;
		int result = adv_cq_destroy(cq);

		if (!result)
			continue;
		error = result;
		pthread_mutex_lock(&engine->device->lock);
		for (; cq; cq = cq->annex)
			list_remove(&cq->node);
		pthread_mutex_unlock(&engine->device->lock);
	}
	return error;
}

int adv_engine_destroy(struct adv_engine *engine)
{
	int error;

	if (!engine)
		return 0;
	error = engine_refuse_handler(engine);
	if (error)
		return error;
	progress_stop(engine);
	run_last_handlers(engine);
	cm_close(engine);
	list_for_each(node, &engine->srqs)
		error = adv_srq_destroy(container_of(node, struct adv_srq, node)) ?: error;
	error = destroy_cqs(engine) ?: error;
	list_for_each(node, &engine->peers)
		peer_free(container_of(node, struct adv_peer, node));
	/* An SRQ that could not be destroyed has left its cache, and that points to the doorbell.
	 */
	list_for_each(node, &engine->caches)
		container_of(node, struct cache, node)->users = 0;
	caches_reap(engine);
	timers_free(&engine->timers);
	events_unsubscribe(engine);
	waiter_close(engine);

	atomic_fetch_sub(&engine->device->users, 1);
	if (!error && engine->owns_pool)
		error = adv_pool_destroy(engine->options.pool);
	if (!error && engine->owns_device)
		error = adv_device_close(engine->device);
	deallocate(engine);
	return error;
}

struct adv_device *adv_engine_device(const struct adv_engine *engine)
{
	return engine->device;
}

void adv_engine_wake(struct adv_engine *engine)
{
	doorbell_ring(&engine->doorbell, RING_WAKE);
}

void engine_reap(struct adv_engine *engine)
{
	engine->has_garbage = false;
	list_for_each(node, &engine->closed_qps)
		qp_free(container_of(node, struct adv_qp, node));
	caches_reap(engine);
}

void engine_fail(struct adv_engine *engine, int error)
{
	if (engine->error)
		return;
	engine->error = error;
	snprintf(engine->error_text, sizeof(engine->error_text), "%s", adv_last_error());
}

int engine_settle_cq(struct adv_engine *engine, struct adv_cq **cq)
{
	int error = 0;

	if (*cq)
		return (*cq)->engine == engine ? 0 : fail(-EINVAL, "the CQ is another engine's");
	if (!engine->default_cq)
		error = adv_cq_create(engine, ADV_OPTIONS(adv_cq_options, .name = "default"),
				      &engine->default_cq);
	*cq = engine->default_cq;
	return error;
}
