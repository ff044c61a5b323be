/* Makes, adopts, sizes, arms and destroys CQs. */
#include "engine/cq.h"

#include <stdlib.h>

#include "common/options.h"
#include "engine/qp.h"

/* Acknowledging takes a mutex. */
#define ACKNOWLEDGE_EVERY 64

static uint32_t entries_max(const struct adv_engine *engine)
{
	return (uint32_t)engine->device->limits.max_cqe;
}

static struct ibv_cq *create_stamped(struct adv_cq *cq, uint32_t entries)
{
	struct ibv_cq_init_attr_ex attributes = {
		.cqe = entries,
		.channel = cq->engine->waiter.own_channel,
		.wc_flags = IBV_WC_STANDARD_FLAGS | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP,
	};

	if (cq->engine->device->clock_khz)
		cq->extended = ibv_create_cq_ex(cq->engine->device->info.context, &attributes);
	return cq->extended ? ibv_cq_ex_to_cq(cq->extended) : NULL;
}

static int create_verbs(struct adv_cq *cq, const struct adv_cq_options *options)
{
	struct adv_engine *engine = cq->engine;

	if (options->flags & ADV_CQ_TIMESTAMPS)
		cq->verbs = create_stamped(cq, options->entries);
	if (!cq->verbs)
		cq->verbs = ibv_create_cq(engine->device->info.context, (int)options->entries, NULL,
					  engine->waiter.own_channel, 0);
	return cq->verbs ? 0 : fail_errno("cannot create a CQ of %u entries", options->entries);
}

static int settle_options(struct adv_engine *engine, struct adv_cq_options *options,
			  const struct adv_cq_options *given)
{
	int error;

	if ((error = options_copy(options, sizeof(*options), given)) ||
	    (error = option_check_flags(options->flags, "flags", ADV_CQ_TIMESTAMPS)) ||
	    (error = option_settle(&options->entries, "entries", 1024, entries_max(engine))) ||
	    !options->adopt)
		return error;
	if (options->flags & ADV_CQ_TIMESTAMPS)
		return fail(-EINVAL, "an adopted CQ gives no timestamps; let the engine make it");
	if (options->adopt->context != engine->device->info.context)
		return fail(-EINVAL, "the CQ is on another context; make the engine on an "
				     "adv_device that adopts the program's protection domain");
	if (cq_find(engine, options->adopt))
		return fail(-EEXIST, "the engine has this CQ already");
	return 0;
}

static void deallocate(struct adv_cq *cq)
{
	free(cq->timestamps_ns);
	free(cq->entries);
	free(cq);
}

int adv_cq_create(struct adv_engine *engine, const struct adv_cq_options *given,
		  struct adv_cq **result)
{
	static atomic_uint cqs_made;
	struct adv_cq_options options;
	struct adv_cq *cq;
	int error = settle_options(engine, &options, given);

	if (error)
		return error;
	cq = malloc(sizeof(*cq));
	if (!cq)
		return fail_no_memory();
	*cq = (struct adv_cq){
		.verbs = options.adopt,
		.adopted = options.adopt,
		.capacity = engine->options.budget,
		.first = cq,
		.engine = engine,
		.on_completion = options.on_completion,
		.context = options.context,
	};
	if (!cq->adopted && (error = create_verbs(cq, &options)))
		goto free_cq;
	cq->plain = !cq->extended;
	cq->entries = calloc(cq->capacity, sizeof(*cq->entries));
	if (cq->extended)
		cq->timestamps_ns = calloc(cq->capacity, sizeof(*cq->timestamps_ns));
	if (!cq->entries || (cq->extended && !cq->timestamps_ns))
		error = fail_no_memory();
	else if (cq->verbs->channel)
		error = waiter_watch(&engine->waiter, cq->verbs->channel);
	if (error)
		goto destroy_verbs;
	cq->stats = stats_open(STATS_FROM_ENGINE, STATS_CQ, atomic_fetch_add(&cqs_made, 1) + 1,
			       options.name ? options.name : "");

	engine_enter(engine);
	pthread_mutex_lock(&engine->device->lock);
	list_append(&engine->cqs, &cq->node);
	pthread_mutex_unlock(&engine->device->lock);
	engine_leave(engine);
	engine->cq_count++;
	engine_nudge(engine);
	*result = cq;
	return 0;

destroy_verbs:
	if (!cq->adopted)
		ibv_destroy_cq(cq->verbs);
free_cq:
	deallocate(cq);
	return error;
}

static void acknowledge(struct adv_cq *cq)
{
	if (cq->unacknowledged)
		ibv_ack_cq_events(cq->verbs, cq->unacknowledged);
	cq->unacknowledged = 0;
}

/* Leaves the list first, so that no event is routed by a pointer that is being freed. */
static int unlist(struct adv_cq *cq)
{
	struct adv_device *device = cq->engine->device;
	int result;

	pthread_mutex_lock(&device->lock);
	list_remove(&cq->node);
	pthread_mutex_unlock(&device->lock);
	result = cq->adopted ? 0 : ibv_destroy_cq(cq->verbs);
	if (!result)
		return 0;
	pthread_mutex_lock(&device->lock);
	list_append(&cq->engine->cqs, &cq->node);
	pthread_mutex_unlock(&device->lock);
	return fail(-EBUSY, "a QP of the program's own still uses the CQ; destroy that first");
}

static int destroy_one(struct adv_cq *cq)
{
	struct ibv_comp_channel *channel = cq->verbs->channel;
	struct adv_engine *engine = cq->engine;
	int error;

	acknowledge(cq);
	engine_enter(engine);
	remnants_expire(engine, UINT64_MAX);
	error = unlist(cq);
	engine_leave(engine);
	if (error)
		return error;
	if (channel)
		waiter_unwatch(&engine->waiter, channel);
	if (engine->default_cq == cq)
		engine->default_cq = NULL;
	engine->cq_count--;
	stats_close(cq->stats);
	deallocate(cq);
	return 0;
}

int adv_cq_destroy(struct adv_cq *cq)
{
	int error;

	if (!cq)
		return 0;
	error = engine_refuse_handler(cq->engine);
	if (error)
		return error;
	for (const struct adv_cq *part = cq; part; part = part->annex)
		if (part->reserved)
			return fail(-EBUSY, "a QP or SRQ still uses the CQ; close it first");
	for (struct adv_cq *annex; (annex = cq->annex);) {
		cq->annex = annex->annex;
		destroy_one(annex);
	}
	return destroy_one(cq);
}

struct ibv_cq *adv_cq_verbs(const struct adv_cq *cq)
{
	return cq->verbs;
}

static bool make_room(struct adv_cq *cq, uint32_t entries)
{
	uint64_t needed = (uint64_t)cq->reserved + entries, size = (uint64_t)cq->verbs->cqe;
	uint32_t limit = entries_max(cq->engine);

	return needed <= size ||
	       (needed <= limit &&
		!ibv_resize_cq(cq->verbs, (int)min_u64(max_u64(needed, 2 * size), limit)));
}

/* Every pass polls each annex, so they grow fast and stay few. */
static int add_annex(struct adv_cq *last, uint32_t entries)
{
	uint64_t size = max_u64(entries, 8 * (uint64_t)last->verbs->cqe);
	int error = adv_cq_create(
		last->engine,
		ADV_OPTIONS(adv_cq_options, .name = "annex",
			    .entries = (uint32_t)min_u64(size, entries_max(last->engine)),
			    .flags = last->extended ? ADV_CQ_TIMESTAMPS : 0,
			    .on_completion = last->on_completion, .context = last->context),
		&last->annex);

	if (!error)
		last->annex->first = last->first;
	return error;
}

int cq_reserve(struct adv_cq **place, uint32_t entries, bool movable)
{
	struct adv_cq *cq = *place;
	int error;

	for (; !cq->broken && !make_room(cq, entries); cq = cq->annex) {
		if (!movable || entries > entries_max(cq->engine))
			return fail(
				-ENOSPC,
				"the CQ cannot grow to the %llu entries that its queues may fill; "
				"create it larger, or spread the QPs over several CQs",
				(unsigned long long)cq->reserved + entries);
		if (!cq->annex && (error = add_annex(cq, entries)))
			return error;
	}
	if (cq->broken)
		return fail(-EIO, "the CQ has failed; make another");
	cq->reserved += entries;
	*place = cq;
	return 0;
}

void cq_unreserve(struct adv_cq *cq, uint32_t entries)
{
	cq->reserved -= entries;
}

struct adv_cq *cq_find(struct adv_engine *engine, const struct ibv_cq *verbs)
{
	list_for_each(node, &engine->cqs) {
		struct adv_cq *cq = container_of(node, struct adv_cq, node);

		if (cq->verbs == verbs)
			return cq;
	}
	return NULL;
}

bool cq_arm(struct adv_cq *cq)
{
	if (!cq->armed && !cq->broken && cq->verbs->channel)
		cq->armed = !ibv_req_notify_cq(cq->verbs, 0);
	return cq->armed || cq->broken;
}

void cq_note_event(struct adv_cq *cq)
{
	cq->armed = false;
	stats_add(cq->stats, STATS_CQ_EVENTS, 1);
	if (++cq->unacknowledged == ACKNOWLEDGE_EVERY)
		acknowledge(cq);
}

void cq_fail(struct adv_cq *cq)
{
	static const char text[] = "a CQ has failed; usual causes: requests that the program "
				   "posted itself overran it, or the device failed";

	if (cq->broken)
		return;
	cq->broken = true;
	cq->plain = false;
	list_for_each(node, &cq->engine->qps) {
		struct adv_qp *qp = container_of(node, struct adv_qp, node);

		if (qp->send_cq == cq || qp->receive_cq == cq)
			qp_fail(qp, -EOVERFLOW, "%s", text);
	}
	error_set_literal(text);
	engine_fail(cq->engine, -EOVERFLOW);
}
