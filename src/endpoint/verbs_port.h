/* The inside of the port that speaks verbs, by way of the engine. */
#pragma once
#include "common/error.h"
#include "endpoint/listener.h"
#include "endpoint/protocol/protocol.h"

/* Packets up to this size are built in `scratch`, and sent inline where the device can. */
#define PORT_SHORT_BYTES 128U

struct port_route {
	struct adv_peer *peer; /* NULL until it is made */
	struct port *port; /* NULL once that is closed */
	struct making *making; /* NULL unless it is being made */
	struct adv_address address;
	struct listener_probe probe;
	bool near, closed;
};

struct port {
	struct adv_engine *engine;
	struct protocol *protocol;
	struct adv_pool *pool;
	struct adv_pool *rings; /* NULL until one is needed */
	struct adv_qp *qp;
	struct list unfinished; /* routes that the engine is still making */
	struct adv_buffer *reserved; /* for the packet that is being built, unless it is short */
	uint8_t scratch[PORT_SHORT_BYTES];
	char error_text[ERROR_TEXT_BYTES]; /* why the protocol has failed */
};

/* Makes the UD QP, and fills in what `config` needs to know of it. */
int port_open(struct port *port, struct adv_engine *engine, struct protocol *protocol,
	      struct protocol_config *config);
void port_close(struct port *port);

/* port_route.c */

/* port_send() for a route that has no peer yet. */
bool route_send_later(struct port_route *route, const uint8_t *bytes, uint32_t length);

/* Lets go of the routes that are being made. */
void routes_abandon(struct port *port);

/* Ends the protocol, for that reason. */
void port_fail(struct port *port, int error, const char *text);
