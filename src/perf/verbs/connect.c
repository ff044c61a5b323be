/* Tells the peer of a lane, and connects it to the peer's. */
#include "perf/protocol/extension.h"
#include "perf/verbs/link.h"

#define PSN_MASK 0xffffff
#define MIN_RNR_TIMER 8 /* 0.16 ms */
#define ACK_TIMEOUT 14 /* 67 ms */
#define RETRIES 7 /* for RNR, that is for ever */

struct end {
	struct perf_node node;
	struct perf_lane lane;
};

static int describe(const struct verbs_link *link, const struct verbs_lane *lane, struct end *end)
{
	const struct perf_flow *flow = link->flow;
	const struct perf_parameters *parameters = &flow->parameters;
	const struct verbs_area *area = link->operation == VERBS_READ ? &link->source : &link->sink;
	const struct adv_device_info *info = link->info;

	*end = (struct end){
		.node = { .address = area->data ? (uintptr_t)(area->data + lane->offset) : 0,
			  .lid = info->port_attributes->lid + link->path.address.src_path_bits,
			  .qp_number = lane->qp->qp_num,
			  .psn = (uint32_t)clock_now_ns() & PSN_MASK,
			  .rkey = area->rkey,
			  .rd_atomic = (uint32_t)parameters->rd_atomic
					       ?: min_u32((uint32_t)info->limits->max_qp_rd_atom,
							  UINT8_MAX) },
		.lane = { .target_qp_number = (lane->target ?: lane->qp)->qp_num,
			  .slots = link->slots },
	};
	if (link->credits) {
		end->lane.credit_address = (uintptr_t)&link->credits[lane->index].granted;
		end->lane.credit_rkey = link->credit_mr->rkey;
	}
	if (lane->srq && ibv_get_srq_num(lane->srq, &end->node.srq_number))
		return fail_errno("cannot get the number of an XRC SRQ");
	if (!parameters->alt_port)
		return 0;
	if (flow->on_ethernet)
		return fail(-EOPNOTSUPP, "--alt_port needs InfiniBand, and %s is on Ethernet",
			    info->name);
	return verbs_query_lid(flow, info, parameters->alt_port, &end->node.alt_lid);
}

static int swap_ends(struct perf_control *control, const struct end *ours, struct end *theirs)
{
	uint8_t out[PERF_NODE_BYTES], in[PERF_NODE_BYTES];
	json_t *json = NULL;
	int error;

	perf_encode_node(out, &ours->node);
	error = perf_control_swap(control, out, in, sizeof(out), "its QP")
			?: perf_decode_node(in, &theirs->node);
	if (error)
		return error;
	theirs->lane.target_qp_number = theirs->node.qp_number;
	if (!control->extended)
		return 0;
	error = perf_control_send_json(control, perf_encode_lane(&ours->lane), "its lane") ?:
		perf_control_receive_json(control, &json, "its lane") ?:
		perf_decode_lane(json, &theirs->lane);
	json_decref(json);
	if (!error && theirs->lane.slots != ours->lane.slots)
		return fail(-EPROTO, "the peer lays its memory out differently; use one "
				     "release of adverb on both sides");
	return error;
}

static int fit_to_path(struct verbs_link *link)
{
	struct perf_flow *flow = link->flow;
	struct perf_parameters *parameters = &flow->parameters;
	uint32_t most = link->path.mtu_bytes;

	if (parameters->mtu_size > most)
		return fail(-EINVAL, "the ports allow an --mtu_size of at most %u", most);
	parameters->mtu_size = parameters->mtu_size ?: most;
	if (link->transport != ADV_UD || flow->message_bytes <= most)
		return 0;
	if (perf_is_given(parameters, PERF_MSG_SIZE))
		return fail(-EMSGSIZE,
			    "a datagram holds at most the ports' MTU, %u bytes; "
			    "give a smaller --msg_size",
			    most);
	parameters->msg_size = flow->message_bytes = most;
	return 0;
}

static int join(struct verbs_link *link, struct verbs_lane *lane, const struct end *ours,
		const struct end *theirs)
{
	const struct perf_parameters *parameters = &link->flow->parameters;
	struct ibv_qp_attr attributes = {
		.port_num = (uint8_t)link->info->port,
		.qkey = PERF_STOCK_QKEY,
		.qp_access_flags = verbs_is_atomic(link)	   ? IBV_ACCESS_REMOTE_ATOMIC
				   : link->operation == VERBS_READ ? IBV_ACCESS_REMOTE_READ
								   : IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = link->path.address,
		.path_mtu = IBV_MTU_256 + __builtin_ctzll(parameters->mtu_size / 256),
		.dest_qp_num = theirs->lane.target_qp_number,
		.rq_psn = theirs->node.psn,
		.sq_psn = ours->node.psn,
		.max_dest_rd_atomic = (uint8_t)ours->node.rd_atomic,
		.max_rd_atomic =
			(uint8_t)min_u32(min_u32(ours->node.rd_atomic, theirs->node.rd_atomic),
					 (uint32_t)link->info->limits->max_qp_init_rd_atom),
		.min_rnr_timer = MIN_RNR_TIMER,
		.timeout = ACK_TIMEOUT,
		.retry_cnt = RETRIES,
		.rnr_retry = RETRIES,
	};
	int error;

	if (!link->flow->control->extended)
		link->stock_lid = attributes.ah_attr.dlid = (uint16_t)theirs->node.lid;
	if (ours->node.alt_lid && theirs->node.alt_lid && link->transport <= ADV_UC) {
		attributes.alt_ah_attr = attributes.ah_attr;
		attributes.alt_ah_attr.is_global = 0;
		attributes.alt_ah_attr.dlid = (uint16_t)theirs->node.alt_lid;
		attributes.alt_ah_attr.port_num = attributes.alt_port_num =
			(uint8_t)parameters->alt_port;
		attributes.alt_timeout = ACK_TIMEOUT;
		attributes.path_mig_state = IBV_MIG_REARM;
	}
	error = qp_advance(lane->qp, &attributes, IBV_QPS_RESET, IBV_QPS_RTS);
	attributes.dest_qp_num = theirs->node.qp_number;
	if (error || link->transport != ADV_UD)
		return error
			       ?: lane->target ? qp_advance(lane->target, &attributes,
							    IBV_QPS_RESET, IBV_QPS_RTS)
					       : 0;
	lane->ah = ibv_create_ah(link->info->pd, &attributes.ah_attr);
	return lane->ah ? 0 : fail_errno("cannot create an address handle");
}

static void prepare_request(const struct verbs_link *link, struct verbs_lane *lane,
			    const struct perf_node *peer)
{
	const struct verbs_area *area = link->operation >= VERBS_READ ? &link->sink : &link->source;
	struct ibv_send_wr *request = &lane->request;

	lane->remote_address = peer->address;
	lane->sge = (struct ibv_sge){ (uintptr_t)area->data + lane->offset,
				      link->flow->message_bytes, area->lkey };
	*request =
		(struct ibv_send_wr){ .sg_list = &lane->sge, .num_sge = 1, .opcode = link->opcode };
	request->qp_type.xrc.remote_srqn = peer->srq_number;
	if (link->operation < VERBS_READ && lane->sge.length <= link->inline_bytes)
		request->send_flags = IBV_SEND_INLINE;
	if (link->transport == ADV_UD) {
		request->wr.ud.ah = lane->ah;
		request->wr.ud.remote_qpn = peer->qp_number;
		request->wr.ud.remote_qkey = PERF_STOCK_QKEY;
	} else if (verbs_is_atomic(link)) {
		request->wr.atomic.remote_addr = peer->address;
		request->wr.atomic.rkey = peer->rkey;
		request->wr.atomic.compare_add = link->operation == VERBS_FETCH_ADD;
	} else {
		request->wr.rdma.remote_addr = peer->address;
		request->wr.rdma.rkey = peer->rkey;
	}
}

int verbs_connect_lane(struct verbs_link *link, struct verbs_lane *lane)
{
	struct perf_flow *flow = link->flow;
	bool by_cm = flow->parameters.use_cm;
	struct end ours, theirs = { 0 };
	int error;

	if (!by_cm && !flow->control->extended && !perf_flow_lids_reach_peer(flow))
		return fail(-ENETUNREACH,
			    "a stock qperf knows only LIDs, which do not lead from "
			    "%s to it; use an RC test with -cm1, or adverb on both sides",
			    link->info->name);
	if ((by_cm && (error = verbs_connect_by_cm(link, lane))) ||
	    (error = describe(link, lane, &ours)) ||
	    (error = swap_ends(flow->control, &ours, &theirs)))
		return error;
	if (!by_cm && !flow->control->extended && !theirs.node.lid)
		return fail(-ENETUNREACH, "the peer has no LID; use an RC test with -cm1");
	if (!by_cm && (error = fit_to_path(link) ?: join(link, lane, &ours, &theirs)))
		return error;
	lane->credit_address = theirs.lane.credit_address;
	lane->credit_rkey = theirs.lane.credit_rkey;
	prepare_request(link, lane, &theirs.node);
	return 0;
}

int verbs_migrate_if_due(struct verbs_link *link)
{
	const struct perf_flow *flow = link->flow;

	if (!flow->parameters.migrate || link->migrated || flow->warming_up || flow->is_load ||
	    flow->control->is_client == !!flow->parameters.flip)
		return 0;
	link->migrated = true;
	for (uint32_t i = 0; i < link->lane_count; i++) {
		struct ibv_qp_init_attr creation;
		struct ibv_qp_attr attributes;
		int result = ibv_query_qp(link->lanes[i].qp, &attributes, IBV_QP_PATH_MIG_STATE,
					  &creation);

		if (!result && attributes.path_mig_state != IBV_MIG_ARMED)
			return fail(-EINVAL, "no alternate path is armed; --migrate needs "
					     "--alt_port on both sides, and a warm-up");
		attributes.path_mig_state = IBV_MIG_MIGRATED;
		result = result
				 ?: ibv_modify_qp(link->lanes[i].qp, &attributes,
						  IBV_QP_PATH_MIG_STATE);
		if (result)
			return fail_verbs(result, "cannot move a QP to its alternate path");
	}
	return 0;
}
