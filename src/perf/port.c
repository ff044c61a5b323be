/* Chooses the port of a flow. */
#include <arpa/inet.h>
#include <string.h>

#include "perf/flow.h"

void perf_flow_set_place(struct perf_flow *flow, const struct adv_device *device)
{
	const struct adv_device_info *info = adv_device_query(device);
	struct perf_place *place = &flow->place;

	*place = (struct perf_place){ .port = info->port, .gid_index = info->gid_index };
	perf_copy_as_text(place->device, sizeof(place->device), info->name, SIZE_MAX);
	flow->on_ethernet = info->port_attributes->link_layer == IBV_LINK_LAYER_ETHERNET;
	if (flow->on_ethernet || *flow->parameters.gid)
		inet_ntop(AF_INET6, &info->gid, place->gid, sizeof(place->gid));
}

union ip_address perf_address_of(const uint8_t gid[16])
{
	union ip_address address = { .v6.sin6_family = AF_INET6 };

	memcpy(&address.v6.sin6_addr, gid, sizeof(address.v6.sin6_addr));
	ip_unmap(&address);
	return address;
}

static bool is_down_and_has(struct ibv_context *context, uint8_t port, const union ip_address *own)
{
	struct ibv_port_attr attributes;

	if (ibv_query_port(context, port, &attributes) || attributes.state == IBV_PORT_ACTIVE)
		return false;
	for (int index = 0; index < attributes.gid_tbl_len; index++) {
		union ip_address address;
		union ibv_gid gid;

		if (ibv_query_gid(context, port, index, &gid))
			continue;
		address = perf_address_of(gid.raw);
		if (ip_same_host(&address, own))
			return true;
	}
	return false;
}

/* Another port must not stand in for one that has the address and is down. */
static int check_port_of(const union ip_address *own)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	char text[IP_TEXT_BYTES];
	int error = 0;

	for (size_t i = 0; devices && devices[i] && !error; i++) {
		struct ibv_context *context = ibv_open_device(devices[i]);
		struct ibv_device_attr limits;
		int ports =
			context && !ibv_query_device(context, &limits) ? limits.phys_port_cnt : 0;

		for (int port = 1; port <= ports && !error; port++)
			if (is_down_and_has(context, (uint8_t)port, own))
				error = fail(-ENETDOWN,
					     "port %d of %s, which has %s, is not active; "
					     "bring it up, or choose another with --id",
					     port, ibv_get_device_name(devices[i]),
					     ip_text(own, text));
		if (context)
			ibv_close_device(context);
	}
	if (devices)
		ibv_free_device_list(devices);
	return error;
}

/* iWARP's GIDs are no addresses, so only librdmacm knows which port has this end's. */
static void follow_route(const char *address, struct adv_device **device)
{
	struct adv_device *routed;

	if (!perf_is_iwarp(adv_device_query(*device)) ||
	    adv_device_open(ADV_OPTIONS(adv_device_options, .host = address), &routed))
		return;
	adv_device_close(*device);
	*device = routed;
}

/*
 * The port whose GID is this end's address on the control connection is on the way to the peer.
 * A peer on this host is reached by any port, and a stock qperf takes the first.
 */
int perf_flow_open_device(struct perf_flow *flow, struct adv_device **device)
{
	const struct perf_control *control = flow->control;
	struct adv_device_options options = { .size = sizeof(options) };
	char name[PERF_NAME_BYTES], address[IP_TEXT_BYTES];
	int error = -ENODEV;

	perf_split_id(flow->parameters.id, name, &options.port);
	options.name = *name ? name : NULL;
	if (!*flow->parameters.gid && control->extended &&
	    (*name || !perf_control_is_local(control))) {
		options.gid = ip_text(&control->local, address);
		error = adv_device_open(&options, device);
		if (error && !*name && check_port_of(&control->local))
			return -ENETDOWN;
	}
	if (error) {
		options.gid = *flow->parameters.gid ? flow->parameters.gid : NULL;
		error = perf_check(adv_device_open(&options, device));
		if (!error && !*name && !options.gid && !perf_control_is_local(control))
			follow_route(ip_text(&control->local, address), device);
	}
	if (!error)
		perf_flow_set_place(flow, *device);
	return error;
}

bool perf_flow_lids_reach_peer(const struct perf_flow *flow)
{
	return !flow->on_ethernet &&
	       (!perf_is_software(&flow->place) || perf_control_is_local(flow->control));
}
