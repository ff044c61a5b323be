/*
 * What stands behind an rdma_cm_id: a listener, or one end of a connection. Everything in this
 * folder is under the node's lock unless it says otherwise.
 */
#pragma once
#include "device/cm/address.h"
#include "device/cm/message.h"

#define CM_MAX_IDS 32768U
#define CM_MAX_ORPHANS 4096U
#define CM_MAX_BACKLOG 1024U

enum cm_state {
	CM_IDLE,
	CM_BOUND,
	CM_LISTENING,
	CM_ADDRESS_RESOLVED,
	CM_ROUTE_RESOLVED,
	/* From here on there is a peer. */
	CM_SIDR_SENT,
	CM_SIDR_RECEIVED,
	CM_REQ_SENT,
	CM_REQ_RECEIVED,
	CM_REP_SENT,
	CM_REP_RECEIVED,
	CM_ESTABLISHED,
	CM_DREQ_SENT,
	CM_DREQ_RECEIVED,
	CM_TIME_WAIT, /* over, but the peer may have missed the last message */
	CM_CLOSED,
};
#define CM_STATES (CM_CLOSED + 1)

/* The ways to find an id. Several ids may have one key. */
enum cm_index {
	CM_BY_HANDLE, /* the program's name for it */
	CM_BY_LOCAL_ID, /* its communication ID */
	CM_BY_REQUEST, /* the communication ID in the request that made it */
	CM_BY_QP, /* while it waits for an RTU */
	CM_BY_PEER, /* the end of its peer's address, while it is established */
	CM_BY_STREAM,
	CM_BY_SERVICE, /* port space and port, while it is bound */
	CM_BY_SUBSCRIPTION, /* the same, while it needs the requests for that port */
	CM_INDEXES,
};

struct cm_entry {
	struct cm_id *next, **previous; /* `previous` is NULL while the id is not in the index */
	uint32_t key;
};

struct cm_id {
	enum cm_state state;
	struct cm_entry entries[CM_INDEXES];

	/* NULL for an orphan: an id that the program has destroyed, which finishes on its own. */
	struct cm_channel *channel;
	struct list link; /* among its channel's ids, or the orphans */
	struct list events;
	/* librdmacm's name for it; 0, and no events, until a request is accepted. */
	uint64_t cookie;
	uint32_t events_reported;
	bool hidden; /* made by a request of which the program has not heard yet */

	uint16_t port_space;
	enum ibv_qp_type qp_type;
	struct cm_address source, destination;
	struct device *device;
	int port_lock; /* a descriptor, or -1 */
	bool reuse_address, one_family, one_family_given;
	uint32_t backlog; /* how many more requests may wait */
	bool *memberships; /* which of MAX_MEMBERS numbers are taken; NULL before any join */

	struct flow flow; /* the IP addresses between which its messages go */
	/* What the two ends agree on for their QPs. */
	uint32_t remote_id, qp_num, remote_qp_num, send_psn, receive_psn;
	uint8_t mtu, ack_timeout, retry_count, rnr_retry_count;
	uint8_t responder_resources, initiator_depth;

	uint64_t transaction; /* of the request */
	struct cm_message sent; /* the last that may need repeating */
	uint64_t entered_ns, give_up_ns, interval_ns;
	uint64_t due_ns;
	uint32_t timer_place; /* 0 if no timer runs */
	bool disconnected;
	bool peer_gone;
	struct liveness *liveness;
	struct list liveness_link;
};

static inline uint32_t id_handle(const struct cm_id *id)
{
	return id->entries[CM_BY_HANDLE].key;
}

static inline uint32_t id_local(const struct cm_id *id)
{
	return id->entries[CM_BY_LOCAL_ID].key;
}

static inline uint32_t id_peer_key(const struct cm_id *id)
{
	return (uint32_t)be64toh(id->flow.remote.global.interface_id);
}

static inline bool id_is_datagram(const struct cm_id *id)
{
	return id->qp_type == IBV_QPT_UD;
}

/* Under AF_IB the opening of a request's private data is the program's too. */
static inline uint8_t id_opening_bytes(const struct cm_id *id, enum cm_kind kind)
{
	return id->source.family == AF_IB && cm_is_request(kind) ? CM_OPENING_BYTES : 0;
}

static inline bool id_has_peer(const struct cm_id *id)
{
	return id->state > CM_ROUTE_RESOLVED;
}

/* NULL at the limit, or if memory is short. */
struct cm_id *id_create(struct cm_channel *channel, uint16_t port_space, enum ibv_qp_type qp_type);
/* Takes it from the program. If there are too many orphans then, the oldest is freed. */
void id_abandon(struct cm_id *id);
/* For an orphan. */
void id_free(struct cm_id *id);
/* Gives it an unused communication ID and a PSN. The wire must be open. */
void id_choose_numbers(struct cm_id *id);

void id_index(struct cm_id *id, enum cm_index index, uint32_t key);
void id_unindex(struct cm_id *id, enum cm_index index);
struct cm_id *id_find(enum cm_index index, uint32_t key);
/* The next with the same key. */
struct cm_id *id_find_next(const struct cm_id *id, enum cm_index index);

/* If the flow is a TCP stream, the id's messages take that from now on. */
void id_keep_to_stream(struct cm_id *id, const struct flow *flow);

uint32_t ids_count(void);
/* `visit` may free the id that it is given. */
void ids_visit(void (*visit)(struct cm_id *id));
