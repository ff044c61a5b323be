/* Puts QPs together and takes them apart. */
#include "engine/qp.h"

#include <stdio.h>
#include <stdlib.h>

#include "engine/srq.h"

static struct ibv_qp *try_create(const struct adv_qp *qp, struct ibv_qp_init_attr_ex *attributes)
{
	static const enum ibv_qp_type types[] = {
		[ADV_RC] = IBV_QPT_RC,
		[ADV_UC] = IBV_QPT_UC,
		[ADV_UD] = IBV_QPT_UD,
		[ADV_XRC] = IBV_QPT_XRC_SEND,
	};
	const struct adv_device_info *device = &qp->engine->device->info;
	const struct adv_qp_options *options = &qp->options;

	*attributes = (struct ibv_qp_init_attr_ex){
		.send_cq = qp->send_cq->verbs,
		.cap = { .max_send_wr = options->send_depth,
			 .max_send_sge = options->max_sges,
			 .max_inline_data = options->inline_bytes },
		.qp_type = types[options->transport],
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = device->pd,
	};
	if (options->transport != ADV_XRC) {
		attributes->recv_cq = qp->receive_cq->verbs;
		attributes->srq = qp->srq ? qp->srq->verbs : NULL;
		attributes->cap.max_recv_wr = qp->srq ? 0 : options->receive_depth;
		attributes->cap.max_recv_sge = qp->srq ? 0 : 1;
	}
	return ibv_create_qp_ex(device->context, attributes);
}

static int fail_to_create(const struct adv_qp *qp)
{
	return fail_errno("cannot create a %s QP on %s", transport_name(qp->options.transport),
			  qp->engine->device->info.name);
}

/* Verbs has no query for the inline limit, but to try. */
static int create_verbs(struct adv_qp *qp)
{
	struct ibv_qp_init_attr_ex attributes;

	while (!(qp->verbs = try_create(qp, &attributes)) && qp->options.inline_bytes)
		qp->options.inline_bytes = power_of_two(qp->options.inline_bytes) / 2;
	return qp->verbs ? 0 : fail_to_create(qp);
}

static int create_xrc_target(struct adv_qp *qp, struct ibv_qp **target)
{
	struct ibv_qp_init_attr_ex attributes = {
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
	};
	int result = device_xrcd(qp->engine->device, &attributes.xrcd);

	if (result)
		return result;
	result = ibv_get_srq_num(qp->srq->verbs, &qp->srq_number);
	if (result)
		return fail_verbs(result, "cannot get the number of an XRC SRQ");
	*target = ibv_create_qp_ex(qp->engine->device->info.context, &attributes);
	return *target ? 0 : fail_errno("cannot create the receiving half of an XRC QP");
}

/* Even XRC's WRITEs name an SRQ, so one that receives nothing still needs one. */
static int attach_srq(struct adv_qp *qp)
{
	const struct adv_qp_options *options = &qp->options;

	qp->srq = options->srq;
	if (!qp->srq && options->transport == ADV_XRC) {
		int error = adv_srq_create(
			qp->engine,
			ADV_OPTIONS(adv_srq_options, .name = qp->name, .cq = qp->receive_cq,
				    .pool = options->pool, .transport = ADV_XRC,
				    .depth = options->receive_depth, .backlog = options->backlog),
			&qp->srq);

		if (error)
			return error;
		qp->owns_srq = true;
	}
	if (qp->srq)
		qp->srq->users++;
	return 0;
}

static int reserve_completions(struct adv_qp *qp)
{
	uint32_t receives = qp->srq ? 0 : qp->options.receive_depth;
	int error = cq_reserve(&qp->send_cq, qp->options.send_depth, !qp->options.adopt);

	if (error)
		return error;
	qp->reserved_sends = qp->options.send_depth;
	error = cq_reserve(&qp->receive_cq, receives, !qp->options.adopt);
	if (!error)
		qp->reserved_receives = receives;
	return error;
}

static int open_send_queue(struct adv_qp *qp)
{
	const struct adv_qp_options *options = &qp->options;
	uint32_t size = power_of_two(options->send_depth);

	qp->sq = (struct send_queue){
		.ring = calloc(size, sizeof(struct send_entry)),
		.mask = size - 1,
		.depth = options->send_depth,
		.signal_every = options->signal_every,
		.inline_bytes = options->inline_bytes,
		.first_failed = UINT64_MAX,
	};
	if (!qp->sq.ring)
		return fail_no_memory();
	return route_add(&qp->engine->routes, qp, 0, &qp->sq.key);
}

/* One that only sends needs no pool, unless it has to copy what it had hoped to send inline. */
static int open_receive_queue(struct adv_qp *qp, uint32_t wanted_inline_bytes)
{
	const struct adv_qp_options *options = &qp->options;
	bool receives = !(options->flags & ADV_QP_NO_RECEIVES);
	int error;

	if ((receives || options->pool || options->inline_bytes < wanted_inline_bytes) &&
	    (error = cache_attach(qp->engine, options->pool, &qp->cache)))
		return error;
	if (qp->srq) {
		qp->rq = &qp->srq->rq;
		qp->rq_cache = qp->rq->cache;
		return 0;
	}
	if (!receives)
		return 0;
	qp->own_rq = (struct receive_queue){
		.qp = qp,
		.cache = qp->cache,
		.cq = qp->receive_cq,
		.stats = qp->stats,
	};
	qp->rq = &qp->own_rq;
	qp->rq_cache = qp->cache;
	return receive_open(qp->rq,
			    &(struct receive_plan){ options->receive_depth, options->backlog,
						    options->transport, options->when_empty });
}

static int enter_in_table(struct adv_qp *qp)
{
	struct adv_engine *engine = qp->engine;
	int error;

	pthread_mutex_lock(&engine->device->lock);
	error = qp_table_add(&engine->qp_table, &qp->entry, qp, qp->verbs->qp_num);
	if (!error && qp->xrc_target)
		error = qp_table_add(&engine->qp_table, &qp->target_entry, qp,
				     qp->xrc_target->qp_num);
	pthread_mutex_unlock(&engine->device->lock);
	return error;
}

static void open_stats(struct adv_qp *qp)
{
	char label[STATS_LABEL_BYTES + 1];

	snprintf(label, sizeof(label), "%s %.16s", transport_name(qp->options.transport), qp->name);
	qp->stats = stats_open(STATS_FROM_ENGINE, STATS_QP, qp->verbs->qp_num, label);
}

/* Gives up the device's QPs, and leaves the pointers to them dangling. */
static void drop_verbs(struct adv_qp *qp)
{
	struct adv_engine *engine = qp->engine;

	if (qp->xrc_target)
		ibv_destroy_qp(qp->xrc_target);
	if (qp->verbs && !qp->options.adopt) {
		if (qp_may_hold_srq_receive(qp))
			remnant_add(engine, qp->verbs);
		else
			ibv_destroy_qp(qp->verbs);
	}
	pthread_mutex_lock(&engine->device->lock);
	qp_table_remove(&engine->qp_table, &qp->entry);
	qp_table_remove(&engine->qp_table, &qp->target_entry);
	pthread_mutex_unlock(&engine->device->lock);
}

int qp_renew(struct adv_qp *qp)
{
	struct ibv_qp_init_attr_ex attributes;
	struct ibv_qp *verbs = try_create(qp, &attributes), *target = NULL;
	int error = verbs ? 0 : fail_to_create(qp);

	if (!error && qp->xrc_target && (error = create_xrc_target(qp, &target)))
		ibv_destroy_qp(verbs);
	if (error)
		return error;
	drop_verbs(qp);
	qp->verbs = verbs;
	qp->xrc_target = target;
	stats_close(qp->stats);
	open_stats(qp);
	qp->own_rq.stats = qp->stats;
	return enter_in_table(qp);
}

static int assemble(struct adv_qp *qp)
{
	uint32_t wanted_inline_bytes = qp->options.inline_bytes;
	int error;

	if ((error = attach_srq(qp)) || (error = reserve_completions(qp)) ||
	    (!qp->verbs && (error = create_verbs(qp))) ||
	    (qp->options.transport == ADV_XRC && (error = create_xrc_target(qp, &qp->xrc_target))))
		return error;
	open_stats(qp);
	if ((error = open_send_queue(qp)) ||
	    (error = open_receive_queue(qp, wanted_inline_bytes)) || (error = enter_in_table(qp)))
		return error;
	error = qp_start(qp);
	/* Receives that point into the pool must not stay behind on the program's QP. */
	if (error && qp->options.adopt && qp->own_rq.missing < qp->own_rq.depth)
		ibv_modify_qp(qp->verbs, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
			      IBV_QP_STATE);
	return error;
}

int adv_qp_create(struct adv_engine *engine, const struct adv_qp_options *given,
		  struct adv_qp **result)
{
	struct adv_qp_options options;
	struct adv_qp *qp;
	int error = qp_options_settle(engine, &options, given);

	if (error)
		return error;
	qp = malloc(sizeof(*qp));
	if (!qp)
		return fail_no_memory();
	*qp = (struct adv_qp){
		.engine = engine,
		.verbs = options.adopt,
		.options = options,
		.send_cq = options.send_cq,
		.receive_cq = options.receive_cq,
		.fatal_event = NO_EVENT,
	};
	snprintf(qp->name, sizeof(qp->name), "%s", options.name ? options.name : "");
	qp->options.name = qp->name;
	list_init(&qp->ready_node);
	list_init(&qp->unreported_node);
	list_init(&qp->starved_node);

	engine_enter(engine);
	list_append(&engine->qps, &qp->node);
	error = assemble(qp);
	if (error)
		qp_dismantle(qp);
	else
		*result = qp;
	engine_leave(engine);
	return error;
}

void qp_dismantle(struct adv_qp *qp)
{
	struct adv_engine *engine = qp->engine;

	drop_verbs(qp);
	qp->verbs = qp->xrc_target = NULL;
	route_remove(&engine->routes, qp->sq.key);
	receive_close(&qp->own_rq);
	qp->rq = NULL;
	if (qp->srq)
		qp->srq->users--;
	if (qp->owns_srq)
		adv_srq_destroy(qp->srq);
	cq_unreserve(qp->send_cq, qp->reserved_sends);
	cq_unreserve(qp->receive_cq, qp->reserved_receives);
	cache_detach(engine, qp->cache);
	adv_peer_release(qp->peer);
	connection_free(qp->connection);
	qp->connection = NULL;

	list_remove(&qp->ready_node);
	list_remove(&qp->unreported_node);
	list_remove(&qp->starved_node);
	list_remove(&qp->node);
	list_append(&engine->closed_qps, &qp->node);
	engine->has_garbage = true;
}

void qp_free(struct adv_qp *qp)
{
	list_remove(&qp->node);
	stats_close(qp->stats);
	free(qp->error_text);
	free(qp->sq.ring);
	free(qp);
}

const struct adv_qp_info *adv_qp_query(struct adv_qp *qp)
{
	const struct receive_queue *rq = qp->rq;

	engine_enter(qp->engine);
	qp->info = (struct adv_qp_info){
		.verbs = qp->verbs,
		.context = qp->options.context,
		.error_text = qp->error ? qp->error_text ?: "out of memory" : NULL,
		.error = qp->error,
		.number = qp->entry.number,
		.send_depth = qp->sq.depth,
		.send_room = send_room(&qp->sq),
		.inline_bytes = qp->sq.inline_bytes,
		.mtu_bytes = qp->mtu_bytes,
		.receives_posted = rq ? rq->depth - rq->missing : 0,
		.debt = rq && !list_empty(&rq->needy_node) ? receive_wanted(rq) : 0,
		.drops = stats_get(qp->stats, STATS_QP_DROPS),
	};
	engine_leave(qp->engine);
	return &qp->info;
}
