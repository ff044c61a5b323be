/* The path to a peer: finding it, and telling it in the forms that librdmacm asks for. */
#include "device/cm/path.h"

#include "device/cm/binding.h"
#include "device/cm/host.h"
#include "device/roce/interfaces.h"

#define EXACTLY 2 /* a path record's selector */
#define SELECTOR_SHIFT 6
#define NO_KERNEL_INDEX UINT32_MAX /* librdmacm then finds the device by its GUID */

bool path_on_fabric(const union ibv_gid *gid, struct flow *flow)
{
	const struct device *adv0 = devices_first();
	struct ibv_ah_attr path = { .grh.dgid = *gid, .is_global = 1 };

	path.dlid = device_lid_of(gid);
	return !device_is_roce(adv0) && device_route(adv0, &path, flow);
}

/* The QPs take adv0, and the messages go between the two hosts' own addresses. */
static int take_fabric(struct cm_id *id, const struct flow *flow)
{
	const struct device *carrier = address_owner(&flow->local, 0);

	if (!carrier)
		return ENETUNREACH;
	if (!device_is_shown(devices_first()) || (id->device && device_is_roce(id->device)))
		return ENODEV;
	if (!id->device)
		id->source.ip = devices_first()->gids[0];
	id->device = devices_first();
	id->flow.local = flow->local;
	id->flow.remote = flow->remote;
	id->flow.ifindex = carrier->ifindex;
	return 0;
}

static int take_route(struct cm_id *id)
{
	struct cm_address source = id->source;

	if (!address_is_wildcard(&source) &&
	    gid_is_ipv4(&source.ip) != gid_is_ipv4(&id->destination.ip))
		return EINVAL;

	int error = host_route(&source, &id->destination);

	if (error)
		return error;

	union ibv_gid local = address_gid(&source.ip);
	struct device *device = id->device ? id->device : address_owner(&local, source.scope);

	if (!device || !device_is_shown(device))
		return ENODEV;
	id->device = device;
	id->source.ip = source.ip;
	id->source.scope = source.scope;
	id->flow.local = local;
	id->flow.remote = address_gid(&id->destination.ip);
	id->flow.ifindex = device->ifindex;
	return 0;
}

static int find_path(struct cm_id *id)
{
	struct cm_address *destination = &id->destination, self = id->source;
	struct flow flow;

	interfaces_refresh();
	/* As in TCP, the wildcard as a destination means this host. */
	if (address_is_wildcard(destination)) {
		if (address_is_wildcard(&self))
			self = address_loopback(gid_is_ipv4(&destination->ip));
		destination->ip = self.ip;
		destination->scope = self.scope;
	}
	if (destination->family != AF_IB)
		return take_route(id);
	if (path_on_fabric(&destination->ip, &flow))
		return take_fabric(id, &flow);

	const struct device *device = id->device ?: address_find_device(&destination->ip, true);

	if (device && !device_is_roce(device))
		return EHOSTUNREACH;
	destination->scope = address_make(&destination->ip, 0, device ? device->ifindex : 0).scope;
	return take_route(id);
}

int path_resolve_address(struct cm_id *id, const struct cm_address *source,
			 const struct cm_address *destination)
{
	struct cm_address any = address_wildcard(destination->family);
	int error = id->state == CM_IDLE ? binding_make(id, source ? source : &any, true) : 0;

	if (error)
		return error;
	if (id->state != CM_BOUND || id->source.family != destination->family)
		return EINVAL;
	id->destination = *destination;
	error = find_path(id);
	if (!channel_post(id, error ? CM_EVENT_ADDR_ERROR : CM_EVENT_ADDR_RESOLVED, -error))
		return ENOMEM;
	if (!error)
		id->state = CM_ADDRESS_RESOLVED;
	return 0;
}

int path_resolve_route(struct cm_id *id)
{
	if (id->state != CM_ADDRESS_RESOLVED)
		return EINVAL;
	if (!channel_post(id, CM_EVENT_ROUTE_RESOLVED, 0))
		return ENOMEM;
	id->mtu = (uint8_t)id->device->mtu;
	id->state = CM_ROUTE_RESOLVED;
	return 0;
}

uint16_t path_lid(const struct cm_id *id, const struct cm_address *end)
{
	return device_is_roce(id->device) ? 0 : device_lid_of(&end->ip);
}

static uint8_t port_of(const struct cm_id *id)
{
	return device_port_at(id->device, path_lid(id, &id->source));
}

void path_describe_ends(const struct cm_id *id, bool as_gids, struct rdma_ucm_query_addr_resp *ends)
{
	struct cm_address source = id->source, destination = id->destination;

	if (as_gids) {
		source.ip = id->device ? address_gid(&source.ip) : (union ibv_gid){ 0 };
		destination.ip = address_gid(&destination.ip);
		source.family = destination.family = AF_IB;
	}
	ends->src_size = address_export(&source, &ends->src_addr);
	ends->dst_size = address_export(&destination, &ends->dst_addr);
	ends->ibdev_index = NO_KERNEL_INDEX;
	if (!id->device)
		return;
	ends->node_guid = id->device->guid;
	ends->port_num = port_of(id);
	ends->pkey = DEFAULT_PKEY;
}

void path_describe(const struct cm_id *id, struct path_report *report)
{
	if (id->state < CM_ROUTE_RESOLVED)
		return;
	report->count = 1;
	report->data.flags =
		IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL;
	report->data.path = (struct ibv_path_record){
		.dgid = address_gid(&id->destination.ip),
		.sgid = address_gid(&id->source.ip),
		.dlid = htobe16(path_lid(id, &id->destination)),
		.slid = htobe16(path_lid(id, &id->source)),
		.flowlabel_hoplimit = htobe32(id->flow.hop_limit),
		.tclass = id->flow.traffic_class,
		.reversible_numpath = IBV_PATH_RECORD_REVERSIBLE | 1,
		.pkey = DEFAULT_PKEY,
		.mtu = EXACTLY << SELECTOR_SHIFT | id->mtu,
		.rate = EXACTLY << SELECTOR_SHIFT,
		.packetlifetime =
			EXACTLY << SELECTOR_SHIFT | (id->ack_timeout ? id->ack_timeout - 1 : 0),
	};
}

int path_describe_route(const struct cm_id *id, struct rdma_ucm_query_route_resp *route)
{
	struct ib_user_path_rec *path = &route->ib_route[0];

	if (id->source.family == AF_IB)
		return EINVAL;
	address_export(&id->source, &route->src_addr);
	address_export(&id->destination, &route->dst_addr);
	route->ibdev_index = NO_KERNEL_INDEX;
	if (!id->device)
		return 0;
	route->node_guid = id->device->guid;
	route->port_num = PORT_NUMBER;
	route->num_paths = id->state >= CM_ROUTE_RESOLVED;
	memcpy(path->sgid, address_gid(&id->source.ip).raw, sizeof(path->sgid));
	memcpy(path->dgid, id->flow.remote.raw, sizeof(path->dgid));
	path->pkey = DEFAULT_PKEY;
	path->reversible = path->numb_path = 1;
	path->hop_limit = id->flow.hop_limit;
	path->traffic_class = id->flow.traffic_class;
	path->mtu = id->mtu;
	path->packet_life_time = id->ack_timeout ? id->ack_timeout - 1 : 0;
	path->mtu_selector = path->rate_selector = path->packet_life_time_selector = EXACTLY;
	return 0;
}

/* If the address has left the device, the index is one that verbs will refuse. */
void path_address_vector(const struct cm_id *id, struct ib_uverbs_ah_attr *vector)
{
	union ibv_gid local = address_gid(&id->source.ip);

	memcpy(vector->grh.dgid, address_gid(&id->destination.ip).raw, sizeof(vector->grh.dgid));
	vector->dlid = path_lid(id, &id->destination);
	vector->port_num = port_of(id);
	vector->grh.sgid_index =
		(uint8_t)(device_find_gid(id->device, &local) - (vector->port_num - PORT_NUMBER));
	vector->grh.hop_limit = id->flow.hop_limit;
	vector->grh.traffic_class = id->flow.traffic_class;
	vector->is_global = 1;
}

#define PLACE (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PEER (IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define SENDER (IBV_QP_STATE | IBV_QP_SQ_PSN)
#define REQUESTER (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)

static const uint32_t masks[][IBV_QPS_RTS + 1] = {
	[IBV_QPT_RC] = { 0, PLACE | IBV_QP_ACCESS_FLAGS, PEER | RESPONDER, SENDER | REQUESTER },
	[IBV_QPT_UC] = { 0, PLACE | IBV_QP_ACCESS_FLAGS, PEER, SENDER },
	[IBV_QPT_XRC_SEND] = { 0, PLACE | IBV_QP_ACCESS_FLAGS, PEER, SENDER | REQUESTER },
	[IBV_QPT_XRC_RECV] = { 0, PLACE | IBV_QP_ACCESS_FLAGS, PEER | RESPONDER,
			       SENDER | IBV_QP_TIMEOUT },
};

int path_qp_attributes(const struct cm_id *id, uint32_t state, struct ib_uverbs_qp_attr *attr)
{
	if (!id->device || state > IBV_QPS_ERR)
		return EINVAL;
	attr->qp_state = state;
	attr->port_num = port_of(id);
	/* Linux gives the attributes of INIT here, whatever state is asked for. */
	if (id_is_datagram(id) || !id_has_peer(id)) {
		attr->qp_attr_mask =
			PLACE | (id_is_datagram(id) ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
		attr->qkey = id_is_datagram(id) ? CM_DATAGRAM_QKEY : 0;
		return 0;
	}
	if (state == IBV_QPS_RESET || state > IBV_QPS_RTS || id->state > CM_ESTABLISHED ||
	    (id->state == CM_REQ_SENT && state != IBV_QPS_INIT))
		return EINVAL;
	attr->qp_attr_mask = masks[id->qp_type][state];
	attr->qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
	if (id->responder_resources)
		attr->qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
	path_address_vector(id, &attr->ah_attr);
	attr->path_mtu = id->mtu;
	attr->dest_qp_num = id->remote_qp_num;
	attr->rq_psn = id->receive_psn;
	attr->sq_psn = id->send_psn;
	attr->max_dest_rd_atomic = (uint8_t)min_u32(id->responder_resources, MAX_RD_ATOMIC);
	attr->max_rd_atomic = (uint8_t)min_u32(id->initiator_depth, MAX_RD_ATOMIC);
	attr->timeout = id->ack_timeout;
	attr->retry_cnt = id->retry_count;
	attr->rnr_retry = id->rnr_retry_count;
	return 0;
}
