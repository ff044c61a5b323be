/*
 * The protocol's routes, as peers of the engine. On RoCE, making one waits for ARP, for a second if
 * the host is dead, so the engine does that aside, and the first packets wait here.
 */
#include <string.h>

#include "endpoint/verbs_port.h"

/* Beyond these the route counts as full. */
#define WAITING_PACKETS 4

struct making {
	struct port_route *route;
	struct list node; /* in the port */
	uint32_t count;
	struct {
		uint32_t length;
		uint8_t bytes[PORT_SHORT_BYTES];
	} packets[WAITING_PACKETS];
};

int port_identify(struct port *port, const struct adv_address *address, struct identity *identity)
{
	struct adv_address_info info = { .size = sizeof(info) };
	int error = adv_address_query(port->qp, address, &info);

	if (error)
		return error;
	memcpy(identity->host, info.gid.raw, sizeof(identity->host));
	identity->queue = info.qp_number | (uint64_t)info.lid << 32;
	return 0;
}

static void route_free(struct port_route *route)
{
	adv_peer_release(route->peer);
	free(route);
}

/* What cannot be sent is lost, as any packet may be. */
static void take_peer(void *context, struct adv_peer *peer)
{
	struct making *making = context;
	struct port_route *route = making->route;

	route->peer = peer;
	route->making = NULL;
	for (uint32_t i = 0; i < making->count && peer && route->port; i++)
		if (adv_send_to(route->port->qp, peer, making->packets[i].bytes,
				making->packets[i].length, 0))
			break;
	list_remove(&making->node);
	free(making);
	if (route->closed)
		route_free(route);
}

static void begin_making(struct port_route *route)
{
	struct making *making = malloc(sizeof(*making));

	if (!making || adv_peer_create_async(route->port->qp, &route->address, take_peer, making)) {
		free(making);
		return;
	}
	making->route = route;
	making->count = 0;
	list_append(&route->port->unfinished, &making->node);
	route->making = making;
}

/* Each packet after a failure tries again, until the protocol gives the peer up. */
bool route_send_later(struct port_route *route, const uint8_t *bytes, uint32_t length)
{
	struct making *making;

	if (!route->making)
		begin_making(route);
	making = route->making;
	if (!making)
		return true;
	if (making->count == WAITING_PACKETS || length > PORT_SHORT_BYTES)
		return false;
	making->packets[making->count].length = length;
	memcpy(making->packets[making->count++].bytes, bytes, length);
	return true;
}

void routes_abandon(struct port *port)
{
	list_for_each(node, &port->unfinished) {
		container_of(node, struct making, node)->route->port = NULL;
		list_remove(node);
	}
}

int port_route_open(struct port *port, const struct adv_address *address,
		    struct port_route **result)
{
	const struct adv_device_info *device = adv_device_query(adv_engine_device(port->engine));
	struct port_route *route;
	struct identity identity;
	int error = port_identify(port, address, &identity);

	if (error)
		return error;
	route = malloc(sizeof(*route));
	if (!route)
		return fail_no_memory();
	*route = (struct port_route){
		.port = port,
		.address = *address,
		.probe = LISTENER_PROBE_IDLE,
		.near = !memcmp(identity.host, device->gid.raw, sizeof(identity.host)),
	};
	if (route->near || device->port_attributes->link_layer != IBV_LINK_LAYER_ETHERNET)
		error = adv_peer_create(port->qp, address, &route->peer);
	if (error)
		free(route);
	else
		*result = route;
	return error;
}

void port_route_close(struct port_route *route)
{
	listener_probe_end(&route->probe);
	route->closed = true;
	if (!route->making)
		route_free(route);
}

bool port_route_is_stopped(struct port_route *route, const struct adv_address *address)
{
	return listener_probe(&route->probe, address, route->near,
			      route->port->protocol->config.peer_timeout_ns);
}

void port_route_heard(struct port_route *route)
{
	listener_probe_end(&route->probe);
}
