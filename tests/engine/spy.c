/* The wrappers around a context's operations. */
#include "spy.h"

struct spy spy;
static struct ibv_context_ops real;

static int refuse_part(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	struct ibv_send_wr *last = first, *rest;

	while (--spy.refuse_sends_after && last->next)
		last = last->next;
	rest = last->next;
	last->next = NULL;
	assert_int_equal(real.post_send(qp, first, bad), 0);
	last->next = *bad = rest;
	return rest ? EINVAL : 0;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *first, struct ibv_send_wr **bad)
{
	int result;

	if (!first)
		return EINVAL;
	spy.send_calls++;
	for (struct ibv_send_wr *wr = first; wr; wr = wr->next) {
		spy.sends++;
		spy.signalled += !!(wr->send_flags & IBV_SEND_SIGNALED);
		spy.inlined += !!(wr->send_flags & IBV_SEND_INLINE);
	}
	if (spy.refuse_sends_after)
		return refuse_part(qp, first, bad);
	result = real.post_send(qp, first, bad);
	/* ENOMEM here is an overrun of the send queue. */
	assert_int_equal(result, 0);
	return result;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *first, struct ibv_recv_wr **bad)
{
	if (spy.refuse_receives) {
		*bad = first;
		return EINVAL;
	}
	spy.receive_calls++;
	for (struct ibv_recv_wr *wr = first; wr; wr = wr->next)
		spy.receives++;
	return real.post_recv(qp, first, bad);
}

static int poll_cq(struct ibv_cq *cq, int wanted, struct ibv_wc *wc)
{
	int count = spy.break_polls ? -1 : real.poll_cq(cq, wanted, wc);

	spy.polls++;
	spy.largest_poll = max_u32(spy.largest_poll, (uint32_t)wanted);
	for (int i = 0; i < count; i++) {
		wc[i].wc_flags |= spy.extra_wc_flags;
		wc[i].vendor_err |= spy.vendor_err;
	}
	if (!count && spy.after_empty_poll)
		spy.after_empty_poll();
	return count;
}

static int req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	spy.arms++;
	if (spy.before_arming)
		spy.before_arming();
	return real.req_notify_cq(cq, solicited_only);
}

void spy_start(void)
{
	struct ibv_context_ops *ops = &adv_device_query(rig.device)->context->ops;

	spy = (struct spy){ 0 };
	real = *ops;
	ops->post_send = post_send;
	ops->post_recv = post_recv;
	ops->poll_cq = poll_cq;
	ops->req_notify_cq = req_notify_cq;
}
