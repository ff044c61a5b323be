/*
 * All that the protocol asks of the world. ../port.c and ../port_lane.c answer with verbs, and the
 * tests with a simulated network. None of these calls back into the protocol.
 */
#pragma once
#include <adverb/endpoint.h>

#include "base/util.h"

struct lane;
struct port;
struct port_route;
struct port_lane;
struct port_pin;

/* What stays the same when a program restarts and gets its QP number again. */
struct identity {
	uint64_t host[2];
	uint64_t queue;
};

uint64_t port_now_ns(struct port *port);

/* Fails if the address is unsound, or one that this port could never reach. */
int port_identify(struct port *port, const struct adv_address *address, struct identity *identity);

/* Never waits. Packets to a host that cannot be found are lost. */
int port_route_open(struct port *port, const struct adv_address *address,
		    struct port_route **route);
void port_route_close(struct port_route *route);

/*
 * Whether a peer that has fallen silent is known to be stopped. Finding out takes several calls,
 * and holds resources until port_route_heard().
 */
bool port_route_is_stopped(struct port_route *route, const struct adv_address *address);
void port_route_heard(struct port_route *route);

/* Where to build a packet, which port_send() must follow; NULL while the port is full. */
uint8_t *port_reserve(struct port *port, uint32_t bytes);

/* False if the port is full. With `more`, the packet may wait for the next, or for a flush. */
bool port_send(struct port *port, struct port_route *route, uint32_t bytes, bool more);
void port_flush(struct port *port);

/* NULL on failure. A lane that fails later is reported to lane_failed(). */
struct port_lane *port_lane_open(struct port *port, struct lane *owner,
				 struct adv_address *address);
bool port_lane_connect(struct port_lane *lane, const struct adv_address *address);

/* After this nothing is reported, and the device has let go of all memory. */
void port_lane_close(struct port_lane *lane);

/*
 * Writes at most `to->length` bytes, and returns how many: 0 while the lane is full, after which
 * lane_resume() is called. If that is all of them and `last` is set, lane_written() follows.
 */
uint64_t port_lane_write(struct port_lane *lane, const void *from, struct port_pin *pin,
			 const struct adv_span *to, bool last);

/* Memory for the other end to write to, until the lane is closed. NULL on failure. */
uint8_t *port_lane_ring(struct port_lane *lane, uint32_t bytes, struct adv_span *window);

/* In place of port_send(): writes the packet there. If this fails, the packet stays reserved. */
bool port_lane_send(struct port_lane *lane, const struct adv_span *to, bool more);

/* Registers memory; with `window`, for a peer to write to. NULL on failure. */
struct port_pin *port_pin(struct port *port, const struct iovec *memory, struct adv_span *window);
void port_unpin(struct port_pin *pin);
