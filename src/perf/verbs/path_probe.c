/* The probe of an RDMA path: a UD QP that sends on that very path, and knows what came by it. */
#include <endian.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "perf/probe.h"
#include "perf/verbs/link.h"

#define RECEIVES 128
#define PAYLOAD_BYTES_MAX 4096

struct path_probe {
	struct perf_probe probe;
	const struct adv_device_info *port;
	struct ibv_ah_attr address;
	uint64_t patience_ns;
	uint32_t peer_qp_number;
	struct ibv_cq *send_cq, *receive_cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	struct ibv_ah *ah;
	/* All receives share this, since only the latest sender matters. */
	struct {
		struct ibv_grh grh;
		uint8_t payload[PAYLOAD_BYTES_MAX];
	} sink;
	uint8_t source[PAYLOAD_BYTES_MAX];
};

static int post_receive(struct path_probe *path)
{
	struct ibv_sge sge = { (uintptr_t)&path->sink, sizeof(path->sink), path->mr->lkey };
	struct ibv_recv_wr *bad, request = { .sg_list = &sge, .num_sge = 1 };
	int result = ibv_post_recv(path->qp, &request, &bad);

	return result ? fail_verbs(result, "cannot post a receive") : 0;
}

/* Returns how many completions there were, which is 0 or 1. */
static int poll_one(struct ibv_cq *cq, struct ibv_wc *completion)
{
	int count = ibv_poll_cq(cq, 1, completion);

	if (count < 0)
		return fail(-EIO, "cannot poll the CQ");
	if (count && completion->status != IBV_WC_SUCCESS)
		return fail(-EIO, "a probe of the path failed: %s; see `adverb doctor`",
			    ibv_wc_status_str(completion->status));
	return count;
}

/* One at a time, so that no device joins a small one to a large one that is dropped. */
static int send_datagram(struct perf_probe *probe, uint32_t bytes, uint32_t secret)
{
	struct path_probe *path = container_of(probe, struct path_probe, probe);
	uint64_t deadline_ns = clock_now_ns() + path->patience_ns;
	struct ibv_sge sge = { (uintptr_t)path->source, bytes, path->mr->lkey };
	struct ibv_send_wr *bad, request = { .sg_list = &sge,
					     .num_sge = 1,
					     .opcode = IBV_WR_SEND_WITH_IMM,
					     .send_flags = IBV_SEND_SIGNALED,
					     .imm_data = htobe32(secret) };
	struct ibv_wc completion;
	int result;

	/* On RoCE this asks the network for the address, so the server does it only now. */
	path->ah = path->ah ?: ibv_create_ah(path->port->pd, &path->address);
	if (!path->ah)
		return fail_errno("cannot find the way to the peer's port");
	request.wr.ud.ah = path->ah;
	request.wr.ud.remote_qpn = path->peer_qp_number;
	request.wr.ud.remote_qkey = PERF_STOCK_QKEY;
	if ((result = ibv_post_send(path->qp, &request, &bad)))
		return fail_verbs(result, "cannot post a request");
	for (int polls = 0; !(result = poll_one(path->send_cq, &completion)); polls++) {
		if (clock_now_ns() > deadline_ns)
			return fail(-ETIMEDOUT, "%s sends nothing; is its link down, or paused?",
				    path->port->name);
		poll(NULL, 0, polls > 100);
	}
	return result < 0 ? result : 0;
}

static bool came_by_the_path(struct path_probe *path, struct ibv_wc *completion)
{
	const struct adv_device_info *port = path->port;
	struct ibv_ah_attr back;

	if (port->port_attributes->link_layer == IBV_LINK_LAYER_INFINIBAND &&
	    completion->slid != path->address.dlid)
		return false;
	return !path->address.is_global ||
	       (!ibv_init_ah_from_wc(port->context, (uint8_t)port->port, completion,
				     &path->sink.grh, &back) &&
		back.is_global &&
		!memcmp(&back.grh.dgid, &path->address.grh.dgid, sizeof(back.grh.dgid)));
}

static int receive_datagram(struct perf_probe *probe, uint32_t *secret)
{
	struct path_probe *path = container_of(probe, struct path_probe, probe);
	struct ibv_wc completion;
	int result = poll_one(path->receive_cq, &completion);

	if (result <= 0)
		return result;
	if (!(completion.wc_flags & IBV_WC_WITH_IMM) || !came_by_the_path(path, &completion))
		return post_receive(path);
	*secret = be32toh(completion.imm_data);
	return post_receive(path) ?: (int)(completion.byte_len - GRH_BYTES);
}

static int open_probe(struct path_probe *path)
{
	const struct adv_device_info *port = path->port;
	uint32_t receives = min_u32(RECEIVES, (uint32_t)port->limits->max_qp_wr);
	struct ibv_qp_init_attr creation = {
		.send_cq = path->send_cq = ibv_create_cq(port->context, 1, NULL, NULL, 0),
		.recv_cq = path->receive_cq = ibv_create_cq(port->context, RECEIVES, NULL, NULL, 0),
		.cap = { 1, receives, 1, 1, 0 },
		.qp_type = IBV_QPT_UD,
	};
	int error;

	if (!path->send_cq || !path->receive_cq ||
	    !(path->mr = ibv_reg_mr(port->pd, path, sizeof(*path), IBV_ACCESS_LOCAL_WRITE)) ||
	    !(path->qp = ibv_create_qp(port->pd, &creation)))
		return fail_errno("cannot create the QP that probes the path");
	error = qp_advance(
		path->qp,
		&(struct ibv_qp_attr){ .port_num = (uint8_t)port->port, .qkey = PERF_STOCK_QKEY },
		IBV_QPS_RESET, IBV_QPS_RTS);
	while (!error && receives--)
		error = post_receive(path);
	return error;
}

static void close_probe(struct path_probe *path)
{
	if (path->qp)
		ibv_destroy_qp(path->qp);
	if (path->ah)
		ibv_destroy_ah(path->ah);
	if (path->mr)
		ibv_dereg_mr(path->mr);
	if (path->receive_cq)
		ibv_destroy_cq(path->receive_cq);
	if (path->send_cq)
		ibv_destroy_cq(path->send_cq);
	free(path);
}

static int swap_numbers(struct path_probe *path, struct perf_control *control)
{
	uint32_t ours = htobe32(path->qp->qp_num), theirs = 0;
	int error = perf_control_swap(control, &ours, &theirs, sizeof(ours), "its probe's QP");

	path->peer_qp_number = be32toh(theirs) & 0xffffff;
	return error;
}

int verbs_probe_path(struct perf_flow *flow, const struct adv_device_info *port,
		     const struct ibv_ah_attr *address, uint32_t packet_bytes)
{
	struct path_probe *path = calloc(1, sizeof(*path));
	int error;

	if (!path)
		return fail_no_memory();
	path->probe = (struct perf_probe){
		.send = send_datagram,
		.receive = receive_datagram,
		.bytes = packet_bytes,
		.kind = flow->on_ethernet ? "RoCE" : "InfiniBand",
		.port_cure =
			flow->on_ethernet
				? "open UDP port 4791 in the firewalls, or choose other addresses "
				  "with --id and --gid"
				: "choose ports of one subnet with --id, and see `ibstat`; for "
				  "adv0, open TCP ports 61441 to 65535",
		.size_option = "--mtu_size",
	};
	path->port = port;
	path->address = *address;
	path->patience_ns = flow->control->patience_ns / 2;
	error = open_probe(path) ?: swap_numbers(path, flow->control)
			?: perf_probe_path(&path->probe, flow->control);
	close_probe(path);
	return error;
}
