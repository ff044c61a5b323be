/* The operations that the inline verbs reach while something is inspected. */
#include "device/inspect/check/check.h"
#include "device/verbs/srq.h"

#include <stdlib.h>

static struct verbs_context own; /* the device's, which are the same in every context */

/* A running program may be reading the pointer, and then gets the one or the other. */
#define REPLACE(operation, function) __atomic_store_n(&(operation), function, __ATOMIC_RELEASE)

#define SURROUND(type, operation, verb, parameters, first, arguments)         \
	static type operation parameters                                      \
	{                                                                     \
		RETURN_INSPECTED(type, verb, first, own.operation arguments); \
	}

SURROUND(int, query_port, VERB_QUERY_PORT,
	 (struct ibv_context * context, uint8_t port, struct ibv_port_attr *attr, size_t size),
	 context, (context, port, attr, size))
SURROUND(int, query_device_ex, VERB_QUERY_DEVICE,
	 (struct ibv_context * context, const struct ibv_query_device_ex_input *input,
	  struct ibv_device_attr_ex *attr, size_t size),
	 context, (context, input, attr, size))
SURROUND(struct ibv_cq_ex *, create_cq_ex, VERB_CREATE_CQ,
	 (struct ibv_context * context, struct ibv_cq_init_attr_ex *attr), context, (context, attr))
SURROUND(struct ibv_qp *, create_qp_ex, VERB_CREATE_QP,
	 (struct ibv_context * context, struct ibv_qp_init_attr_ex *attr), context, (context, attr))
SURROUND(struct ibv_srq *, create_srq_ex, VERB_CREATE_SRQ,
	 (struct ibv_context * context, struct ibv_srq_init_attr_ex *attr), context,
	 (context, attr))
SURROUND(struct ibv_xrcd *, open_xrcd, VERB_OPEN_XRCD,
	 (struct ibv_context * context, struct ibv_xrcd_init_attr *attr), context, (context, attr))
SURROUND(struct ibv_pd *, alloc_parent_domain, VERB_ALLOC_PD,
	 (struct ibv_context * context, struct ibv_parent_domain_init_attr *attr), context,
	 (context, attr))
SURROUND(int, close_xrcd, VERB_CLOSE_XRCD, (struct ibv_xrcd * xrcd), xrcd, (xrcd))

static struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type)
{
	RETURN_INSPECTED(struct ibv_mw *, VERB_ALLOC_MW, pd, own.context.ops.alloc_mw(pd, type));
}

static int bind_mw(struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind)
{
	RETURN_INSPECTED(int, VERB_BIND_MW, qp, own.context.ops.bind_mw(qp, mw, bind));
}

static int dealloc_mw(struct ibv_mw *mw)
{
	RETURN_INSPECTED(int, VERB_DEALLOC_MW, mw, own.context.ops.dealloc_mw(mw));
}

/*
 * The verbs that carry traffic cannot afford all that call_begin() does. Returns 0, or the errno
 * of a fault. ThreadSanitizer is told that a completion comes after its request.
 */
#define begin_traffic(verb) \
	(visit = (struct visit){ .site = __builtin_return_address(0) }, fault_in_traffic(verb))

static inline int fault_in_traffic(enum verb_id verb)
{
	if (inspecting(INSPECT_THREADS) && verb != VERB_POLL_CQ && verb != VERB_REQ_NOTIFY_CQ)
		__tsan_release(&own);
	return inspecting(INSPECT_FAULTS) ? failure(fault_for_call(verb)) : 0;
}

/* Returns `result`, which is negative or an errno if the verb has failed. */
static inline int end_traffic(enum verb_id verb, int result, bool failed)
{
	if (inspecting(INSPECT_THREADS) && verb == VERB_POLL_CQ)
		__tsan_acquire(&own);
	if (unlikely(failed))
		IF_CHECKING(check_failed_call(verb, abs(result)));
	visit.site = NULL;
	return result;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
	int error = begin_traffic(VERB_POST_SEND);

	if (error)
		*bad = wr;
	else
		error = own.context.ops.post_send(qp, wr, bad);
	return end_traffic(VERB_POST_SEND, error, error);
}

/* The batch may have been refused while it was built, so that reason stays. */
static int wr_complete(struct ibv_qp_ex *ex)
{
	visit.site = __builtin_return_address(0);

	int error = fault_in_traffic(VERB_POST_SEND);

	if (error)
		ex->wr_abort(ex);
	else
		error = to_qp(&ex->qp_base)->inspected.wr_complete(ex);
	if (!error)
		visit.refused = false;
	return end_traffic(VERB_POST_SEND, error, error);
}

static void note_receives(uint32_t generation, struct qp *qp, struct rq *rq,
			  const struct ibv_recv_wr *wr)
{
	if (!inspecting(INSPECT_CHECK) || generation != node.generation)
		return;
	shard_lock(&COMMON_SHARD->leader);
	check_new_receives(qp, rq, wr);
	shard_unlock(COMMON_SHARD);
}

static int post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct qp *qp = to_qp(ibv);
	int error = begin_traffic(VERB_POST_RECV);

	if (error) {
		*bad = wr;
	} else {
		note_receives(qp->generation, qp, &qp->rq, wr);
		error = own.context.ops.post_recv(ibv, wr, bad);
	}
	return end_traffic(VERB_POST_RECV, error, error);
}

static int post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	struct srq *srq = to_srq(ibv);
	int error = begin_traffic(VERB_POST_SRQ_RECV);

	if (error) {
		*bad = wr;
	} else {
		note_receives(srq->generation, NULL, &srq->rq, wr);
		error = own.context.ops.post_srq_recv(ibv, wr, bad);
	}
	return end_traffic(VERB_POST_SRQ_RECV, error, error);
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	int error = begin_traffic(VERB_REQ_NOTIFY_CQ)
			    ?: own.context.ops.req_notify_cq(cq, solicited_only);

	return end_traffic(VERB_REQ_NOTIFY_CQ, error, error);
}

static inline int shown_completions(struct cq *cq, int wanted)
{
	if (!inspecting(INSPECT_FAULTS) || wanted <= 0 || !node_enter(cq->generation))
		return wanted;
	wanted = (int)fault_shown_completions(cq, (uint32_t)wanted);
	node_unlock();
	return wanted;
}

/* An overrun has had its finding when it happened. */
static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
	int error = begin_traffic(VERB_POLL_CQ);
	int count = error ? -error
			  : own.context.ops.poll_cq(cq, shown_completions(to_cq(cq), wanted), wc);

	return end_traffic(VERB_POLL_CQ, count, count < 0 && count != -EOVERFLOW);
}

static int start_poll(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = container_of(ex, struct cq, ex);
	int error = begin_traffic(VERB_POLL_CQ);

	if (!error)
		error = shown_completions(cq, 1) ? cq->inspected.start_poll(ex, attr) : ENOENT;
	return end_traffic(VERB_POLL_CQ, error, error && error != ENOENT && error != EOVERFLOW);
}

static int next_poll(struct ibv_cq_ex *ex)
{
	struct cq *cq = container_of(ex, struct cq, ex);

	visit.site = __builtin_return_address(0);
	return end_traffic(VERB_POLL_CQ,
			   shown_completions(cq, 1) ? cq->inspected.next_poll(ex) : ENOENT, false);
}

/* An operation that the device leaves out stays out. */
#define REPLACE_IF_PRESENT(table, operation)                    \
	do {                                                    \
		if ((table)->operation)                         \
			REPLACE((table)->operation, operation); \
	} while (0)

void operations_replace(struct verbs_context *context)
{
	struct ibv_context_ops *ops = &context->context.ops;

	if (!own.sz)
		own = *context;
	REPLACE_IF_PRESENT(context, query_port);
	REPLACE_IF_PRESENT(context, query_device_ex);
	REPLACE_IF_PRESENT(context, create_cq_ex);
	REPLACE_IF_PRESENT(context, create_qp_ex);
	REPLACE_IF_PRESENT(context, create_srq_ex);
	REPLACE_IF_PRESENT(context, alloc_parent_domain);
	REPLACE_IF_PRESENT(context, open_xrcd);
	REPLACE_IF_PRESENT(context, close_xrcd);
	REPLACE_IF_PRESENT(ops, alloc_mw);
	REPLACE_IF_PRESENT(ops, bind_mw);
	REPLACE_IF_PRESENT(ops, dealloc_mw);
	REPLACE_IF_PRESENT(ops, post_send);
	REPLACE_IF_PRESENT(ops, post_recv);
	REPLACE_IF_PRESENT(ops, post_srq_recv);
	REPLACE_IF_PRESENT(ops, req_notify_cq);
	REPLACE_IF_PRESENT(ops, poll_cq);
}

void operations_replace_in_qp(struct qp *qp)
{
	qp->inspected.wr_complete = qp->ex.wr_complete;
	REPLACE_IF_PRESENT(&qp->ex, wr_complete);
}

void operations_replace_in_cq(struct cq *cq)
{
	cq->inspected.start_poll = cq->ex.start_poll;
	cq->inspected.next_poll = cq->ex.next_poll;
	REPLACE(cq->ex.start_poll, start_poll);
	REPLACE(cq->ex.next_poll, next_poll);
}
