/* Makes, adopts and destroys shared receive queues, and arms their limit events. */
#include "engine/srq.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/options.h"

static int create_verbs(struct adv_srq *srq, uint32_t depth)
{
	struct adv_device *device = srq->engine->device;
	struct ibv_srq_attr size = { .max_wr = depth, .max_sge = 1 };

	if (srq->transport == ADV_XRC) {
		struct ibv_srq_init_attr_ex attributes = {
			.attr = size,
			.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
				     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
			.srq_type = IBV_SRQT_XRC,
			.pd = device->info.pd,
			.cq = srq->rq.cq->verbs,
		};
		int error = device_xrcd(device, &attributes.xrcd);

		if (error)
			return error;
		srq->verbs = ibv_create_srq_ex(device->info.context, &attributes);
	} else {
		srq->verbs = ibv_create_srq(device->info.pd,
					    &(struct ibv_srq_init_attr){ .attr = size });
	}
	return srq->verbs ? 0 : fail_errno("cannot create an SRQ of %u receives", depth);
}

static int adopted_depth(struct adv_engine *engine, const struct adv_srq_options *options,
			 uint32_t *depth)
{
	struct ibv_srq_attr attributes;
	int result;

	if (options->adopt->pd != engine->device->info.pd || options->transport == ADV_XRC)
		return fail(-EINVAL, "an adopted SRQ must be in the engine's protection domain, "
				     "and not be for XRC");
	if (srq_find(engine, options->adopt))
		return fail(-EEXIST, "the engine has this SRQ already");
	result = ibv_query_srq(options->adopt, &attributes);
	if (result)
		return fail_verbs(result, "cannot query the SRQ to adopt");
	*depth = attributes.max_wr;
	return 0;
}

static int make_plan(struct adv_engine *engine, const struct adv_srq_options *options,
		     struct receive_plan *plan)
{
	uint32_t limit = (uint32_t)engine->device->limits.max_srq_wr;
	int error;

	*plan = (struct receive_plan){ options->depth, options->backlog, options->transport,
				       options->when_empty };
	if (!limit)
		return fail(-EOPNOTSUPP, "%s has no SRQs", engine->device->info.name);
	if ((error = receive_plan_check(plan)) ||
	    (options->adopt && (error = adopted_depth(engine, options, &limit))))
		return error;
	return option_settle(&plan->depth, "depth", 256, min_u32(limit, QUEUE_DEPTH_MAX));
}

static void set_listed(struct adv_srq *srq, bool listed)
{
	pthread_mutex_lock(&srq->engine->device->lock);
	if (listed)
		list_append(&srq->engine->srqs, &srq->node);
	else
		list_remove(&srq->node);
	pthread_mutex_unlock(&srq->engine->device->lock);
}

static void deallocate(struct adv_srq *srq)
{
	receive_close(&srq->rq);
	cq_unreserve(srq->rq.cq, srq->reserved);
	cache_detach(srq->engine, srq->rq.cache);
	stats_close(srq->rq.stats);
	free(srq);
}

static int set_up(struct adv_srq *srq, const struct adv_srq_options *options,
		  const struct receive_plan *plan)
{
	char label[STATS_LABEL_BYTES + 1];
	int error = cq_reserve(&srq->rq.cq, plan->depth, !options->adopt);

	if (error)
		return error;
	srq->reserved = plan->depth;
	snprintf(label, sizeof(label), "SRQ %.16s", options->name ? options->name : "");
	srq->rq.stats = stats_open(STATS_FROM_ENGINE, STATS_QP, 0, label);
	if ((error = cache_attach(srq->engine, options->pool, &srq->rq.cache)) ||
	    (error = receive_open(&srq->rq, plan)) ||
	    (!options->adopt && (error = create_verbs(srq, plan->depth))))
		return error;
	error = receive_start(&srq->rq);
	if (error) {
		/* Even an adopted one: it may hold receives that point into the pool. */
		ibv_destroy_srq(srq->verbs);
		return error;
	}
	set_listed(srq, true);
	srq_arm_if_full(srq);
	return 0;
}

int adv_srq_create(struct adv_engine *engine, const struct adv_srq_options *given,
		   struct adv_srq **result)
{
	struct adv_srq_options options;
	struct receive_plan plan;
	struct adv_srq *srq;
	int error;

	if ((error = options_copy(&options, sizeof(options), given)) ||
	    (error = make_plan(engine, &options, &plan)) ||
	    (error = engine_settle_cq(engine, &options.cq)))
		return error;
	srq = malloc(sizeof(*srq));
	if (!srq)
		return fail_no_memory();
	*srq = (struct adv_srq){
		.rq = { .srq = srq, .cq = options.cq },
		.verbs = options.adopt,
		.engine = engine,
		.transport = options.transport,
	};
	engine_enter(engine);
	error = set_up(srq, &options, &plan);
	if (error)
		deallocate(srq);
	else
		*result = srq;
	engine_leave(engine);
	return error;
}

int adv_srq_destroy(struct adv_srq *srq)
{
	struct adv_engine *engine;
	int error = 0;

	if (!srq)
		return 0;
	if (srq->users)
		return fail(-EBUSY, "%u QPs still use the SRQ; close them first", srq->users);
	engine = srq->engine;
	engine_enter(engine);
	remnants_expire(engine, UINT64_MAX);
	set_listed(srq, false);
	if (ibv_destroy_srq(srq->verbs)) {
		set_listed(srq, true);
		error = fail(-EBUSY,
			     "a QP of the program's own still uses the SRQ; destroy it first");
	} else {
		deallocate(srq);
		receives_refill(engine, BY_OWNER);
	}
	engine_leave(engine);
	engine_nudge(engine);
	return error;
}

struct adv_srq *srq_find(struct adv_engine *engine, const struct ibv_srq *verbs)
{
	list_for_each(node, &engine->srqs) {
		struct adv_srq *srq = container_of(node, struct adv_srq, node);

		if (srq->verbs == verbs)
			return srq;
	}
	return NULL;
}

void srq_note_limit(struct adv_srq *srq)
{
	srq->limit_armed = false;
	receive_ask(&srq->rq);
}

/* Counting completions keeps the queue full by itself, so a device without limits loses nothing. */
void srq_arm(struct adv_srq *srq)
{
	struct ibv_srq_attr attributes = { .srq_limit = srq->rq.depth / 4 };

	if (srq->engine->device->reads_events)
		ibv_modify_srq(srq->verbs, &attributes, IBV_SRQ_LIMIT);
	srq->limit_armed = true;
}
