/* Opening a device, which fills in the operations that inline verbs call, and closing it. */
#include "device/verbs/context.h"

#include "device/core/tally.h"
#include "device/verbs/cq.h"
#include "device/verbs/hooks.h"
#include "device/verbs/mr.h"
#include "device/verbs/mw.h"
#include "device/verbs/post.h"
#include "device/verbs/qp.h"
#include "device/verbs/query.h"
#include "device/verbs/srq.h"

#include <stdlib.h>

/* An operation that is left out makes its inline verb fail with EOPNOTSUPP. */
static const struct verbs_context operations = {
	.query_port = query_port,
	.alloc_parent_domain = pd_alloc_parent,
	.alloc_td = td_alloc,
	.dealloc_td = td_dealloc,
	.query_rt_values = query_clock,
	.create_cq_ex = cq_create_ex,
	.query_device_ex = query_device_ex,
	.create_qp_ex = qp_create_ex,
	.get_srq_num = srq_number,
	.create_srq_ex = srq_create_ex,
	.open_xrcd = xrcd_open,
	.close_xrcd = xrcd_close,
	.sz = sizeof(struct verbs_context),
	.context = {
		.ops = {
			._compat_query_device = query_device,
			._compat_query_port = query_port_compat,
			.alloc_mw = mw_alloc,
			.dealloc_mw = mw_dealloc,
			.post_srq_recv = post_srq_recv,
			.post_recv = post_recv,
		},
		.num_comp_vectors = 1,
		.mutex = PTHREAD_MUTEX_INITIALIZER,
		.abi_compat = __VERBS_ABI_IS_EXTENDED,
	},
};

struct list contexts = { &contexts, &contexts };

void contexts_raise(struct device *device, enum ibv_event_type event)
{
	list_for_each(link, &contexts) {
		struct context *context = container_of(link, struct context, link);

		if (context->verbs.context.device == &device->ibv &&
		    context->generation == node.generation)
			events_raise(
				&context->verbs.context, NULL,
				(struct ibv_async_event){ { .port_num = PORT_NUMBER }, event });
	}
}

struct ibv_context *context_open(struct ibv_device *device)
{
	struct context *context = calloc(1, sizeof(*context));

	if (!context)
		return NULL;
	context->verbs = operations;
	context->verbs.context.device = device;
	context->verbs.context.async_fd = tally_open();
	if (context->verbs.context.async_fd < 0) {
		free(context);
		return NULL;
	}
	/* Programs duplicate it for ibv_import_device. It takes no commands. */
	context->verbs.context.cmd_fd = context->verbs.context.async_fd;
	list_init(&context->events);
	node_hold();
	node_lock();

	int error = context_start(&context->verbs.context);

	context->generation = node.generation;
	list_append(&contexts, &context->link);
	if (!error)
		error = inspect_context(context);
	node_unlock();
	if (!error)
		return &context->verbs.context;
	context_close(&context->verbs.context);
	return null_failure(error);
}

/* As the kernel does, this ends whatever the program left open. */
int context_close(struct ibv_context *ibv)
{
	node_lock();
	table_for_each(struct qp, qp, &node.qps)
		if (qp->ex.qp_base.context == ibv)
			qp_end(qp);
	table_for_each(struct srq, srq, &node.srqs)
		if (srq->ibv.context == ibv)
			srq_end(srq);
	table_for_each(struct cq, cq, &node.cqs)
		if (cq->ibv.context == ibv)
			cq_end(cq);
	table_for_each(struct mw, mw, &node.mws)
		if (mw->ibv.context == ibv)
			mw_end(mw);
	table_for_each(struct mr, mr, &node.mrs)
		if (mr->ibv.context == ibv)
			mr_end(mr);
	events_discard(ibv, NULL);
	list_remove(&to_context(ibv)->link);
	node_unlock();
	close(ibv->async_fd);
	free(to_context(ibv));
	node_release();
	return 0;
}
