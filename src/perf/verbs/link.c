/* Sizes a flow's queues, and opens and closes all that it needs. */
#include "perf/verbs/link.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#define DEPTH 128
#define RECEIVE_DEPTH 512
/* By default no more is under way, so that a test ends soon after its time. */
#define FLIGHT_BYTES (128 * MIB)
#define CHECKED_BYTES (32 * MIB)
#define SIGNAL_EVERY 64
#define SIGNAL_BYTES (512 * KIB)
#define INLINE_BYTES 128
/* What a device may take for a QP, and for an entry of a queue. */
#define LANE_BYTES (16 * KIB)
#define ENTRY_BYTES 256

static enum ibv_wr_opcode choose_opcode(const struct verbs_link *link)
{
	const struct perf_flow *flow = link->flow;
	bool target_takes_part = !flow->control->extended || flow->parameters.immediate ||
				 link->checks || link->transport != ADV_RC ||
				 flow->test->figure == PERF_LATENCY;

	switch (link->operation) {
	case VERBS_SEND:
		return link->tagged ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND;
	case VERBS_WRITE:
		return target_takes_part ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
	case VERBS_WRITE_POLLED:
		return IBV_WR_RDMA_WRITE;
	case VERBS_READ:
		return IBV_WR_RDMA_READ;
	case VERBS_COMPARE_SWAP:
		return IBV_WR_ATOMIC_CMP_AND_SWP;
	default:
		return IBV_WR_ATOMIC_FETCH_AND_ADD;
	}
}

static void choose_traffic(struct verbs_link *link)
{
	struct perf_flow *flow = link->flow;
	const struct perf_test *test = flow->test;
	bool is_latency = test->figure == PERF_LATENCY;

	link->transport = test->transport;
	link->operation = test->operation;
	link->lane_count = (uint32_t)flow->parameters.qps;
	link->checks = flow->parameters.verify || test->flags & PERF_ALWAYS_VERIFIES;
	link->tagged = flow->control->extended && test->flags & PERF_UNRELIABLE &&
		       (link->checks || is_latency);
	link->opcode = choose_opcode(link);
	link->receives =
		(link->operation == VERBS_SEND || link->opcode == IBV_WR_RDMA_WRITE_WITH_IMM) &&
		(!flow->leads || is_latency || test->flags & PERF_BOTH_WAYS);
	link->inline_bytes = perf_is_given(&flow->parameters, PERF_INLINE)
				     ? (uint32_t)flow->parameters.inline_bytes
				     : INLINE_BYTES;
	if (verbs_is_atomic(link))
		flow->message_bytes = ATOMIC_BYTES;
}

/*
 * Both sides come to the same number of slots. There is one more than there are receives, since a
 * WRITE may land before it finds that none is posted.
 */
static int choose_depths(struct verbs_link *link)
{
	const struct perf_parameters *parameters = &link->flow->parameters;
	uint64_t bytes = link->flow->message_bytes, all_bytes = bytes * link->lane_count;
	uint64_t fitting = (link->checks ? CHECKED_BYTES : FLIGHT_BYTES) / all_bytes;
	uint64_t depth =
		parameters->depth ?: max_u64(min_u64(DEPTH, fitting), link->checks ? 1 : 2);
	uint32_t most = (uint32_t)link->info->limits->max_qp_wr - !!link->credits;

	if (link->flow->test->flags & PERF_ALWAYS_VERIFIES) {
		if (parameters->msg_size < ATOMIC_BYTES)
			return fail(-EINVAL, "this test needs a --msg_size of 8 or more");
		depth = min_u64(depth, parameters->msg_size / ATOMIC_BYTES);
	}
	if (parameters->depth > most)
		return fail(-EINVAL, "%s allows a --depth of at most %u", link->info->name, most);
	link->slots =
		link->checks && link->operation != VERBS_WRITE_POLLED ? (uint32_t)depth + 1 : 1;
	link->receive_depth = (uint32_t)min_u64(
		link->checks ? depth : max_u64(2 * depth, RECEIVE_DEPTH / link->lane_count), most);
	link->depth =
		(uint32_t)min_u64(link->flow->test->figure == PERF_LATENCY ? DEPTH : depth, most);
	link->signal_every = (uint32_t)max_u64(
		min_u64(min_u64(SIGNAL_EVERY, SIGNAL_BYTES / bytes), link->depth / 2), 1);
	return 0;
}

static int check_device(const struct verbs_link *link)
{
	const struct adv_device_info *info = link->info;
	const struct perf_flow *flow = link->flow;

	if (verbs_is_atomic(link) && info->limits->atomic_cap == IBV_ATOMIC_NONE)
		return fail(-EOPNOTSUPP, "%s has no atomics", info->name);
	if (flow->message_bytes > info->port_attributes->max_msg_sz)
		return fail(-EMSGSIZE, "%s allows a --msg_size of at most %u", info->name,
			    info->port_attributes->max_msg_sz);
	if (flow->parameters.rd_atomic > (uint64_t)info->limits->max_qp_rd_atom)
		return fail(-EINVAL, "%s allows an --rd_atomic of at most %d", info->name,
			    info->limits->max_qp_rd_atom);
	return 0;
}

static int open_cq(struct verbs_link *link, uint32_t entries)
{
	struct adv_cq *cq;
	int error;

	if (link->spins) {
		link->cq = ibv_create_cq(link->info->context, (int)entries, NULL, NULL, 0);
		return link->cq ? 0 : fail_errno("cannot create a CQ");
	}
	error = perf_check(adv_cq_create(link->engine,
					 ADV_OPTIONS(adv_cq_options, .name = link->flow->test->name,
						     .on_completion = verbs_complete,
						     .context = link, .entries = entries),
					 &cq));
	if (!error)
		link->cq = adv_cq_verbs(cq);
	return error;
}

static int open_engine(struct verbs_link *link)
{
	struct ibv_xrcd_init_attr domain = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	uint64_t entries =
		(uint64_t)link->lane_count *
		(link->depth + !!link->credits + (link->receives ? link->receive_depth : 1));
	int policy = perf_flow_wait_policy(link->flow);
	int error = perf_flow_reserve(link->flow,
				      link->lane_count * LANE_BYTES + entries * ENTRY_BYTES);

	if (error)
		return error;
	if (entries > (uint64_t)link->info->limits->max_cqe)
		return fail(-EINVAL,
			    "a CQ of %s cannot hold %" PRIu64 " entries; use fewer "
			    "--qps or less --depth",
			    link->info->name, entries);
	/* The engine wants room for queues as the device has rounded them, and some CQs cannot
	 * grow. */
	if (link->flow->parameters.use_cm)
		entries = min_u64(2 * entries + link->lane_count,
				  (uint64_t)link->info->limits->max_cqe);
	/* No signal ends a spinning wait. */
	link->wait_ns = policy == ADV_WAIT_SPIN ? ADV_MILLISECOND : ADV_SECOND;
	/* The engine must see the completions of a QP that it has dialled. */
	link->spins = policy == ADV_WAIT_SPIN && !link->flow->parameters.use_cm;
	error = perf_check(adv_engine_create(
			ADV_OPTIONS(adv_engine_options, .device = link->device, .wait = policy),
			&link->engine))
			?: open_cq(link, (uint32_t)entries);
	if (error || link->transport != ADV_XRC)
		return error;
	link->xrcd = ibv_open_xrcd(link->info->context, &domain);
	return link->xrcd ? 0 : fail_errno("cannot open an XRC domain");
}

/* Only the receiver of an unreliable stream sends nothing at all. */
static int find_path(struct verbs_link *link)
{
	struct perf_flow *flow = link->flow;
	uint32_t sent_bytes =
		link->source.data ? flow->message_bytes : !(flow->test->flags & PERF_UNRELIABLE);

	return verbs_find_path(flow, link->info, sent_bytes, &link->path);
}

static int open_lane(struct verbs_link *link, struct verbs_lane *lane)
{
	int error = verbs_create_lane(link, lane) ?: verbs_connect_lane(link, lane);

	for (uint32_t i = 0; !error && link->receives && i < link->receive_depth; i++)
		error = verbs_post_receive(link, lane, i % link->slots);
	return error;
}

int verbs_open(struct perf_flow *flow)
{
	struct verbs_link *link = calloc(1, sizeof(*link));
	int error;

	if (!link)
		return fail_no_memory();
	flow->state = link;
	link->flow = flow;
	/* It may have been asked for the sake of a load beside this flow. */
	if (!(flow->test->uses & PERF_BIT(PERF_USE_CM)))
		flow->parameters.use_cm = 0;
	choose_traffic(link);
	link->lanes = calloc(link->lane_count, sizeof(*link->lanes));
	if (!link->lanes)
		return fail_no_memory();
	error = flow->parameters.use_cm ? verbs_open_device_by_cm(link)
					: perf_flow_open_device(flow, &link->device);
	if (error)
		return error;
	link->info = adv_device_query(link->device);
	error = verbs_adapt_to_iwarp(link) ?: check_device(link) ?: verbs_open_credits(link) ?: choose_depths(link) ?: open_engine(link) ?: verbs_open_memory(link) ?: find_path(link);
	for (uint32_t i = 0; !error && i < link->lane_count; i++) {
		link->lanes[i].index = i;
		error = open_lane(link, &link->lanes[i]);
	}
	return error;
}

void verbs_close(struct perf_flow *flow)
{
	struct verbs_link *link = flow->state;

	/* Closing may run the handler, which must then neither post nor touch the last message. */
	link->error = -ECANCELED;
	for (uint32_t i = 0; link->lanes && i < link->lane_count; i++)
		verbs_destroy_lane(&link->lanes[i]);
	if (link->xrcd)
		ibv_close_xrcd(link->xrcd);
	if (link->spins && link->cq)
		ibv_destroy_cq(link->cq);
	adv_engine_destroy(link->engine);
	verbs_close_memory(link);
	verbs_close_credits(link);
	adv_device_close(link->device);
	free(link->lanes);
	free(link);
}
