/* An engine's side of librdmacm: one event channel, its listeners and its connections. */
#pragma once
#include <adverb/cm.h>

#include "engine/host.h"

struct cm {
	struct rdma_event_channel *channel; /* made at first need */
	struct list listeners;
	struct adv_listener *pairing; /* on iWARP: for QPs that are connected by address */
	union ip_address own_host; /* of that listener */
	uint32_t handshakes; /* under way */
	uint64_t next_check_ns;
};

/* The context of each id. It is told of an event only once that has been acknowledged. */
struct cm_owner {
	/* NULL for a caller. If that gives up, the attempt to accept it finds out. */
	void (*take)(struct cm_owner *owner, const struct rdma_cm_event *event);
};

/* A caller, and then a QP's connection. */
struct connection {
	struct adv_party party;
	struct cm_owner owner;
	struct rdma_cm_id *id; /* NULL once it is over */
	struct rdma_conn_param terms; /* of a caller's request */

	/* While it is a caller. */
	struct adv_listener *listener;
	struct list node;

	struct adv_qp *qp;
	struct adv_handshake_options options;
	struct adv_timer *timer; /* only during the handshake */
	uint64_t deadline_ns;
	union ip_address destinations[HOST_ADDRESSES_MAX]; /* of a dial, tried in turn */
	uint32_t destination_count, tried;
	bool established;
	bool was_refused;
	bool paired; /* made for adv_qp_connect(), and not shown to the program */

	char host[HOST_TEXT_BYTES], local_host[HOST_TEXT_BYTES];
	uint8_t our_data[ADV_ACCEPT_DATA_MAX], their_data[ADV_ACCEPT_DATA_MAX];
};

/* cm.c */

/* An id on the engine's channel. */
int cm_create_id(struct adv_engine *engine, struct cm_owner *owner, struct rdma_cm_id **id);
int cm_open(struct adv_engine *engine);
/* Closes the listeners too. No QP is left. */
void cm_close(struct adv_engine *engine);

/* Handles the events that wait, and returns how many. */
uint32_t cm_serve(struct adv_engine *engine);
/* For an engine that does not sleep, and so is not woken by the channel. */
void cm_check(struct adv_engine *engine, uint64_t now_ns);

/* cm_listener.c */

void listeners_close(struct cm *cm);
/* Takes a caller off its listener's books. */
void listener_forget(struct connection *caller);

/* cm_connection.c */

struct connection *connection_create(void);
void connection_note_addresses(struct connection *connection);
/* iWARP does not pad private data, so this does. */
void connection_note_data(struct connection *connection, const struct rdma_cm_event *event,
			  uint32_t padded_bytes);

void connection_end_handshake(struct connection *connection);
/* Sends the rejection or the disconnect that the id's state calls for. */
void connection_drop_id(struct connection *connection);
/* Tells the peer, in whatever state. What is known of the peer stays. Both ignore NULL. */
void connection_end(struct connection *connection);
void connection_free(struct connection *connection);

/* cm_handshake.c */

/* Gives a caller to the QP, or else leaves both as they were. */
int connection_adopt(struct connection *caller, struct adv_qp *qp,
		     const struct adv_handshake_options *given);
/* The rest of adv_qp_accept(). From here on a failure is the QP's. */
int connection_accept(struct connection *connection);

/* Gives the QP a connection that has its options, and starts its time-out. Else frees it. */
int connection_attach(struct connection *connection, struct adv_qp *qp);
/* Calls its destinations. A failure is the QP's. */
int connection_dial(struct connection *connection);
/* Runs the engine until the QP's handshake is over, and returns its outcome. */
int connection_await(struct adv_qp *qp, uint64_t timeout_ns);

/* cm_pairing.c */

struct address;

/* Where the engine listens for its QPs' peers. Port 0 if it cannot. */
void pairing_locate(struct adv_engine *engine, union ibv_gid *host, uint16_t *port);
/* adv_qp_connect() on iWARP. */
int pairing_begin(struct adv_qp *qp, const struct address *theirs);
/* Rejects the QP's suitor, if it has one. */
void pairing_dismiss(struct adv_qp *qp);
