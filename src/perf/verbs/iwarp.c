/*
 * What iWARP changes. It has only RC, through the connection manager, and no immediate data. Nor
 * does it retry a SEND that finds no receive: that ends the connection. So a stream's sender READs
 * how many receives the peer has posted, well before it runs out of those.
 */
#include <endian.h>
#include <stdlib.h>

#include "perf/verbs/link.h"

int verbs_adapt_to_iwarp(struct verbs_link *link)
{
	struct perf_flow *flow = link->flow;
	const char *name = link->info->name;

	if (!perf_is_iwarp(link->info))
		return 0;
	if (link->transport != ADV_RC)
		return fail(-EOPNOTSUPP, "%s is iWARP, which has only RC; use an rc_ test", name);
	if (link->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		return fail(-EOPNOTSUPP, "%s is iWARP, which has no WRITE with immediate; %s", name,
			    flow->test->figure == PERF_LATENCY
				    ? "use rc_rdma_write_poll_lat"
				    : "--immediate, --verify and a qperf at either end need that");
	if (!flow->control->extended && !flow->parameters.use_cm)
		return fail(-EOPNOTSUPP,
			    "%s is iWARP, which connects only through librdmacm; give -cm1", name);
	flow->parameters.use_cm = 1;
	return 0;
}

int verbs_open_credits(struct verbs_link *link)
{
	const struct perf_flow *flow = link->flow;
	size_t bytes = link->lane_count * sizeof(*link->credits);

	if (!perf_is_iwarp(link->info) || !flow->control->extended ||
	    link->operation != VERBS_SEND || flow->test->figure == PERF_LATENCY)
		return 0;
	if (!(link->credits = calloc(1, bytes)))
		return fail_no_memory();
	link->credit_mr = ibv_reg_mr(link->info->pd, link->credits, bytes,
				     IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
					     IBV_ACCESS_REMOTE_WRITE);
	return link->credit_mr ? 0 : fail_errno("cannot register the counts of receives");
}

void verbs_close_credits(struct verbs_link *link)
{
	if (link->credit_mr)
		ibv_dereg_mr(link->credit_mr);
	free(link->credits);
}

void verbs_grant_credit(struct verbs_link *link, const struct verbs_lane *lane)
{
	uint64_t *granted = &link->credits[lane->index].granted;

	__atomic_store_n(granted, htole64(le64toh(*granted) + 1), __ATOMIC_RELEASE);
}

int verbs_ask_for_credit(struct verbs_link *link, struct verbs_lane *lane)
{
	struct ibv_sge sge = { (uintptr_t)&link->credits[lane->index].fetched, sizeof(uint64_t),
			       link->credit_mr->lkey };
	struct ibv_send_wr *bad, request = {
		.wr_id = CREDIT_ID | (uint64_t)lane->index << LANE_SHIFT,
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_READ,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { lane->credit_address, lane->credit_rkey },
	};
	int result;

	if (lane->asks_for_credit || lane->credit > lane->posted + link->receive_depth / 2)
		return 0;
	lane->asks_for_credit = true;
	result = ibv_post_send(lane->qp, &request, &bad);
	return result ? fail_verbs(result, "cannot post a request") : 0;
}

void verbs_take_credit(struct verbs_link *link, struct verbs_lane *lane)
{
	lane->credit = le64toh(link->credits[lane->index].fetched);
	lane->asks_for_credit = false;
}
