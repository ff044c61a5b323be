/* The links, the choice between them, and the operations that a new context gets. */
#include "device/roce/interfaces.h"
#include "device/roce/roce.h"
#include "device/roce/wire.h"
#include "device/runtime/traffic.h"
#include "device/shm/shm.h"
#include "device/tcp/tcp.h"
#include "device/verbs/context.h"
#include "device/verbs/qp.h"

const struct link *const links[LINK_COUNT] = { &roce_link, &tcp_link, &shm_link };

/* An address that leads nowhere goes to shared memory, which knows what becomes of it. */
const struct link *link_for_path(const struct device *device, const struct ibv_ah_attr *path)
{
	bool is_local = path && device_path_is_local(device, path);
	struct flow flow;

	if (device_is_roce(device))
		return is_local ? &shm_link : &roce_link;
	return path && (is_local ? link_choice == LINK_TCP : link_choice != LINK_LOCAL) &&
			       device_route(device, path, &flow)
		       ? &tcp_link
		       : &shm_link;
}

/* Packet faults need packets, and the trace would rather show real ones. */
bool link_prefers_tcp(void)
{
	return !faults_are_set && (link_choice == LINK_TCP ||
				   (link_choice == LINK_AUTO && !inspecting(INSPECT_TRACE)));
}

/* A QP number without a node is a card's. */
const struct link *link_for_peer(const struct qp *qp, const struct ibv_qp_attr *attr)
{
	const struct link *link = link_for_path(qp_device(qp), &attr->ah_attr);
	uint32_t peer_node = node_of(attr->dest_qp_num);

	if (link_choice == LINK_LOCAL || peer_node < FIRST_NODE || peer_node > LAST_NODE)
		return link;
	if (link == &roce_link) {
		if (!link_prefers_tcp() || qp->link == link)
			return link;
		wire_open(); /* for a peer that is not adverb; one that is needs no UDP */
		return &tcp_link;
	}
	return device_path_is_local(qp_device(qp), &attr->ah_attr) &&
			       (link_choice == LINK_TCP || qp->link == &tcp_link ||
				shm_is_other_user(COMMON_SHARD, peer_node))
		       ? &tcp_link
		       : link;
}

int link_send_to_other_user(struct qp *qp, struct send_wqe *wqe, const struct extents *local)
{
	return link_choice != LINK_LOCAL && device_path_is_local(qp_device(qp), &wqe->path) &&
			       shm_is_other_user(qp_shard(qp), node_of(wqe->destination))
		       ? tcp_link.send_datagram(qp, wqe, local)
		       : CAUSE_NO_PROCESS;
}

bool link_fall_back(struct qp *qp)
{
	if (!tcp_is_undecided(qp) || !wire_buffer_bytes() ||
	    link_for_path(qp_device(qp), &qp->attr.ah_attr) != &roce_link ||
	    roce_link.attach(qp, &qp->attr))
		return false;
	tcp_link.detach(qp);
	qp->link = &roce_link;
	qp_show_link(qp);
	if (qp->state >= IBV_QPS_RTS)
		roce_link.start(qp);
	return true;
}

void links_find_devices(void)
{
	interfaces_refresh();
}

int context_start(struct ibv_context *context)
{
	context->ops.post_send = post_send;
	context->ops.bind_mw = post_bind;
	context->ops.poll_cq = cq_poll;
	context->ops.req_notify_cq = cq_arm;
	return device_is_roce(to_device(context->device)) ? interfaces_watch() : 0;
}
