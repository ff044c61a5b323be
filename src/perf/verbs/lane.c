/* Creates and destroys the queues of one lane. */
#include "perf/verbs/link.h"

static struct ibv_qp *try_create(const struct verbs_link *link)
{
	static const enum ibv_qp_type types[] = {
		[ADV_RC] = IBV_QPT_RC,
		[ADV_UC] = IBV_QPT_UC,
		[ADV_UD] = IBV_QPT_UD,
		[ADV_XRC] = IBV_QPT_XRC_SEND,
	};
	struct ibv_qp_init_attr_ex attributes = {
		.send_cq = link->cq,
		.cap = { .max_send_wr = link->depth + !!link->credits,
			 .max_send_sge = 1,
			 .max_inline_data = link->inline_bytes },
		.qp_type = types[link->transport],
		.comp_mask = IBV_QP_INIT_ATTR_PD,
		.pd = link->info->pd,
	};

	if (link->transport != ADV_XRC) {
		attributes.recv_cq = attributes.send_cq;
		attributes.cap.max_recv_wr = link->receives ? link->receive_depth : 1;
		attributes.cap.max_recv_sge = 1;
	}
	return ibv_create_qp_ex(link->info->context, &attributes);
}

static int create_receiving_half(const struct verbs_link *link, struct verbs_lane *lane)
{
	struct ibv_srq_init_attr_ex queue = {
		.attr = { .max_wr = link->receives ? link->receive_depth : 1, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = link->info->pd,
		.xrcd = link->xrcd,
		.cq = link->cq,
	};
	struct ibv_qp_init_attr_ex target = {
		.qp_type = IBV_QPT_XRC_RECV,
		.comp_mask = IBV_QP_INIT_ATTR_XRCD,
		.xrcd = link->xrcd,
	};

	lane->srq = ibv_create_srq_ex(link->info->context, &queue);
	if (!lane->srq)
		return fail_errno("cannot create an XRC SRQ");
	lane->target = ibv_create_qp_ex(link->info->context, &target);
	return lane->target ? 0 : fail_errno("cannot create the receiving half of an XRC QP");
}

/* Verbs has no query for the inline limit, but to try. */
int verbs_create_lane(struct verbs_link *link, struct verbs_lane *lane)
{
	bool demanded = perf_is_given(&link->flow->parameters, PERF_INLINE);

	while (!(lane->qp = try_create(link)) && link->inline_bytes && !demanded)
		link->inline_bytes /= 2;
	if (!lane->qp)
		return fail_errno("cannot %s", link->inline_bytes
						       ? "create a QP with that --inline size"
						       : "create a QP of this type");
	return link->transport == ADV_XRC ? create_receiving_half(link, lane) : 0;
}

void verbs_destroy_lane(struct verbs_lane *lane)
{
	adv_qp_close(lane->dialled);
	if (lane->target)
		ibv_destroy_qp(lane->target);
	if (lane->qp)
		ibv_destroy_qp(lane->qp);
	if (lane->srq)
		ibv_destroy_srq(lane->srq);
	if (lane->ah)
		ibv_destroy_ah(lane->ah);
}
