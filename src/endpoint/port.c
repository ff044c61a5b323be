/* The protocol's packets, as datagrams of one UD QP. */
#include <stdio.h>

#include "endpoint/protocol/packet.h"
#include "endpoint/verbs_port.h"

#define RECEIVE_DEPTH 512U
#define SEND_DEPTH 256U
#define SPARE_BUFFERS 64U

static void take_packet(void *context, const struct adv_message *message)
{
	protocol_input(((struct port *)context)->protocol, message->data, message->length);
}

void port_fail(struct port *port, int error, const char *text)
{
	if (port->protocol->error)
		return;
	snprintf(port->error_text, sizeof(port->error_text), "%s", text);
	protocol_fail(port->protocol, error);
}

static void take_error(void *context, __attribute__((unused)) struct adv_qp *qp,
		       __attribute__((unused)) int error, const char *text)
{
	port_fail(context, -EIO, text);
}

int port_open(struct port *port, struct adv_engine *engine, struct protocol *protocol,
	      struct protocol_config *config)
{
	struct adv_device *device = adv_engine_device(engine);
	const struct adv_device_info *info = adv_device_query(device);
	uint32_t depth_max = (uint32_t)min_u32(info->limits->max_qp_wr, info->limits->max_cqe / 4);
	uint32_t receives = min_u32(RECEIVE_DEPTH, depth_max),
		 sends = min_u32(SEND_DEPTH, depth_max);
	int error;

	if (info->context->device->transport_type == IBV_TRANSPORT_IWARP)
		return fail(
			-EOPNOTSUPP,
			"%s is an iWARP device, which has no UD QPs, and an endpoint needs one; "
			"on an E810, switch the port to RoCE",
			info->name);
	if (info->mtu_bytes < PACKET_BYTES_MIN)
		return fail(-EMSGSIZE,
			    "%s has an MTU of %u bytes, and an endpoint needs %u; raise the "
			    "interface's",
			    info->name, info->mtu_bytes, PACKET_BYTES_MIN);
	*port = (struct port){ .engine = engine, .protocol = protocol };
	list_init(&port->unfinished);
	error = adv_pool_create(device,
				ADV_OPTIONS(adv_pool_options, .name = "endpoint",
					    .buffers = receives + sends + SPARE_BUFFERS,
					    .buffer_bytes = info->mtu_bytes),
				&port->pool);
	if (error)
		return error;
	error = adv_qp_create(engine,
			      ADV_OPTIONS(adv_qp_options, .name = "endpoint", .transport = ADV_UD,
					  .pool = port->pool, .on_receive = take_packet,
					  .on_error = take_error, .context = port,
					  .send_depth = sends, .receive_depth = receives,
					  .inline_bytes = PORT_SHORT_BYTES),
			      &port->qp);
	if (error) {
		adv_pool_destroy(port->pool);
		return error;
	}
	config->port = port;
	config->mtu_bytes = info->mtu_bytes;
	config->receive_depth = receives;
	adv_qp_address(port->qp, &config->address);
	return 0;
}

void port_close(struct port *port)
{
	routes_abandon(port);
	adv_qp_close(port->qp);
	adv_pool_destroy(port->rings);
	adv_pool_destroy(port->pool);
}

uint64_t port_now_ns(__attribute__((unused)) struct port *port)
{
	return clock_now_ns();
}

uint8_t *port_reserve(struct port *port, uint32_t bytes)
{
	if (bytes <= PORT_SHORT_BYTES)
		return port->scratch;
	port->reserved = adv_qp_get_buffer(port->qp);
	return port->reserved ? port->reserved->data : NULL;
}

/* Any other error than a full queue is the QP's, which is reported by itself. */
static __attribute__((noinline)) bool send_long(struct port *port, struct port_route *route,
						uint32_t bytes, uint32_t flags)
{
	struct adv_buffer *buffer = port->reserved;
	bool sent = !route->peer
			    ? route_send_later(route, buffer->data, bytes)
			    : adv_post(port->qp, &(struct adv_request){ .flags = flags,
									.data = buffer->data,
									.length = bytes,
									.buffer = buffer,
									.peer = route->peer }) !=
				      -EAGAIN;

	adv_buffer_release(buffer);
	port->reserved = NULL;
	return sent;
}

bool port_send(struct port *port, struct port_route *route, uint32_t bytes, bool more)
{
	uint32_t flags = more ? ADV_MORE : 0;

	if (unlikely(port->reserved))
		return send_long(port, route, bytes, flags);
	if (unlikely(!route->peer))
		return route_send_later(route, port->scratch, bytes);
	return adv_send_to(port->qp, route->peer, port->scratch, bytes, flags) != -EAGAIN;
}

void port_flush(struct port *port)
{
	adv_engine_flush(port->engine);
}
