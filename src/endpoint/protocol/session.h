/* What is kept of a peer while there is traffic: two reliable streams each way, and timers. */
#pragma once
#include "endpoint/protocol/peer.h"

#define WINDOW_FIRST 32U
#define WINDOW_MIN 8U
#define WAITING_MAX 1024U /* requests, or replies, that may wait for one peer's window */

#define OWN_OPERATIONS_MAX (1U << 22) /* to one peer */

struct operation;

/* What a request may have to wait for: our earlier operations to that peer, or the long writes. */
enum gate { NO_GATE, AFTER_ALL, AFTER_WRITES, GATES };

/* A packet that the peer has not acknowledged; or, while it waits, all the rest of a payload. */
struct flight {
	struct flight *next;
	struct operation *source; /* whose memory has the payload; NULL if `body` has it all */
	uint64_t offset, payload_bytes;
	union {
		uint32_t opens_at; /* while it waits: the session's `ended` for its gate */
		uint32_t order; /* among all transmissions to the peer; that of its latest */
	};
	uint16_t body_bytes, room_bytes;
	uint8_t kind, flags, gate;
	bool arrived, lost, resent;
	uint8_t body[];
};

struct flights {
	struct flight *first, **end;
};

struct retry {
	uint64_t due_ns; /* 0 unless the timer runs */
	uint8_t backoff;
};

struct outbound {
	struct flights waiting, sent;
	uint32_t next, acknowledged; /* sequence numbers: `sent` has those between */
	uint32_t told; /* may be ahead of `acknowledged`, until outbound_catch_up() */
	uint32_t window; /* the lesser of the next two */
	uint32_t congestion_window, peer_window;
	uint32_t threshold, growth; /* of the congestion window */
	uint32_t recovery_end; /* losses before this belong to one that was answered already */
	uint32_t unasked; /* packets since one asked for an acknowledgement */
	uint32_t lost; /* flights to send again */
	uint32_t waiting_count;
	bool advanced; /* since the last sweep */
	struct retry retry;
	uint64_t stuck_ns; /* for which its first packet has been sent again in vain */
};

struct inbound {
	uint32_t expected;
	uint32_t early_count;
	struct early **early; /* WINDOW_MAX of them, by sequence number; NULL if there are none */
	bool ack_owed; /* the next sweep sends one, unless a packet has carried it */
};

struct session {
	struct protocol *protocol;
	struct peer *peer;
	struct port_route *route;
	uint32_t next_order;
	bool near; /* on this host, where packets gain nothing by going together */
	bool heard; /* since the last sweep */
	bool expecting; /* the last sweep found it waiting for the peer */
	bool confirmed; /* the peer is known to be open too */
	bool ack_now, answer_due;
	bool refused; /* the next acknowledgement has FLAG_REFUSED */
	bool doubted; /* the port has been asked whether it is stopped */
	int doom; /* the error with which the next flush ends it */
	struct outbound out[STREAMS];
	struct inbound in[STREAMS];

	struct list operations;
	uint32_t own_operations, peers_operations, peers_messages;
	uint32_t long_writes; /* those of ours that later requests must not overtake */
	uint32_t ended[GATES]; /* how many of those that each gate waits for */
	uint32_t filling_number; /* the protocol's `fillings`, of which the next field is */
	uint32_t overdraft_bytes; /* of messages that it sent before it knew that we are full */
	struct operation *filling; /* takes PACKET_MORE */
	uint32_t answer_us, answer_order;

	uint64_t round_trip_ns; /* 0 until measured */
	uint64_t silent_ns, idle_ns, probed_ns;
	struct retry greeting; /* of the call, or the confirmation */

	struct lane *lanes[2]; /* inward and outward */
	uint32_t windows_open; /* operations that the inward lane may be writing to */
	uint64_t no_lane_until_ns;

	uint8_t *ring; /* of the inward lane, or NULL */
	bool ring_watched; /* as the peer was last told */
	uint32_t short_messages, sleeps; /* since ring_invite(); and the protocol's count then */
	struct port_lane *ring_lane; /* the outward lane, while the peer watches its ring */
	struct adv_span our_ring, their_ring;

	struct list node, ready_node, blocked_node;
};

/* What became of a packet that was next in its stream. */
enum verdict { TAKEN, NO_ROOM, SENSELESS };

/* session.c */

int session_open(struct protocol *protocol, struct peer *peer, struct session **session);

static inline int session_of(struct protocol *protocol, struct peer *peer, struct session **session)
{
	*session = peer->session;
	return likely(*session) ? 0 : session_open(protocol, peer, session);
}

/* Gives the streams the peer's sequence numbers, and forgets what they had learnt. */
void session_rewind(struct session *session);

/* Fails all its operations and empties its streams. */
void session_clear(struct session *session, int error);
void session_close(struct session *session);

static inline void session_schedule(struct session *session)
{
	if (list_empty(&session->ready_node))
		list_append(&session->protocol->ready, &session->ready_node);
}

/* For those who are in the middle of its lists. */
static inline void session_doom(struct session *session, int error)
{
	session->doom = session->doom ?: error;
	session_schedule(session);
}

/* Sends a packet that belongs to no stream. False if the port is full. */
bool send_loose(struct protocol *protocol, struct port_route *route, const struct packet *packet);

/* handshake.c */

/* Calls the peer or, if it is open, confirms that. */
void handshake_greet(struct session *session);
void handshake_input(struct protocol *protocol, const struct packet *packet);

/* Closes the peer, tells it if that can be done at once, and fails its operations. Hold it. */
void handshake_end(struct protocol *protocol, struct peer *peer, int error);

/* outbound.c */

static inline void flights_init(struct flights *flights)
{
	*flights = (struct flights){ NULL, &flights->first };
}

static inline void flights_append(struct flights *flights, struct flight *flight)
{
	flight->next = NULL;
	*flights->end = flight;
	flights->end = &flight->next;
}

/* With room for a body of that size, and no payload. NULL if memory is out. */
static inline struct flight *flight_take(struct protocol *protocol, uint32_t room_bytes)
{
	struct flight *flight = stock_take(&protocol->stock, sizeof(*flight) + room_bytes);

	if (likely(flight))
		*flight = (struct flight){ .room_bytes = (uint16_t)room_bytes };
	return flight;
}

static inline void flight_return(struct protocol *protocol, struct flight *flight)
{
	stock_return(&protocol->stock, flight, sizeof(*flight) + flight->room_bytes);
}

/* A flight with the packet's body, and a copy of its payload. NULL if memory is out. */
struct flight *flight_make(struct protocol *protocol, const struct packet *packet);

/* Whether a new packet would go at once. */
static inline bool outbound_is_clear(const struct session *session, const struct outbound *out)
{
	return !out->waiting.first && out->next - out->acknowledged < out->window &&
	       session->peer->state == PEER_OPEN;
}

/* Asks for an acknowledgement four times a window, unless they come with the peer's traffic. */
static inline uint8_t outbound_ask(const struct outbound *out)
{
	return 4 * min_u32(out->unasked, out->next - out->told) + 4 >= out->window ? FLAG_ACK_NOW
										   : 0;
}

/* Returns where the body goes. */
static inline uint8_t *outbound_put_header(const struct session *session, uint8_t *to, uint8_t kind,
					   uint8_t flags, uint32_t sequence, uint32_t ack)
{
	const struct peer *peer = session->peer;

	packet_put_header(to, kind | session->protocol->full, flags,
			  peer_paired(peer, peer->remote_token), sequence, ack);
	return to + HEADER_BYTES;
}

/* The books of a packet's first transmission. */
static inline void outbound_note_sent(struct session *session, struct outbound *out,
				      struct flight *flight, uint8_t flags)
{
	flight->order = session->next_order++;
	flights_append(&out->sent, flight);
	out->next++;
	out->unasked = flags & FLAG_ACK_NOW ? 0 : out->unasked + 1;
	session->in[REQUESTS].ack_owed = false;
	session->protocol->counts.packets_sent++;
	session->protocol->stirred = true;
}

/* Queues the flight, with the first `bytes` of `source` unless that is NULL, and sends what can. */
void outbound_add(struct session *session, struct flight *flight, struct operation *source,
		  uint64_t bytes, bool more);

/* Queues a reply. If memory is out, that is the session's doom. */
void outbound_reply(struct session *session, const struct packet *packet, struct operation *source,
		    uint64_t bytes);

/* Sends what was lost and what waits, as far as the window and the port allow. */
void outbound_pump(struct session *session, enum stream_id stream, bool more);

/* Whatever opens the window brings this news too, so at most a window is sent in ignorance. */
static inline void outbound_note_full(struct session *session, const struct packet *packet,
				      uint32_t expected)
{
	if (unlikely(packet->full != session->peer->full) &&
	    (int32_t)(expected - session->out[REQUESTS].told) >= 0)
		session->peer->full = packet->full;
}

/* Everything before `expected` has arrived. */
void outbound_advance(struct session *session, enum stream_id stream, uint32_t expected);

/*
 * The acknowledgement that comes with a message mostly frees only copies that nobody waits for.
 * That is left until our reply has gone, or until something depends on it.
 */
static inline void outbound_catch_up(struct session *session)
{
	struct outbound *out = &session->out[REQUESTS];

	if (out->told != out->acknowledged)
		outbound_advance(session, REQUESTS, out->told);
	out->told = out->acknowledged;
}

void outbound_take_ack(struct session *session, const struct packet *packet);
void outbound_clear(struct session *session, enum stream_id stream);

/* Whether the peer lacks something that was reported as sent, or an answer that it waits for. */
bool outbound_owes(const struct session *session, enum stream_id stream);

/* inbound.c */

/* `flags` is 0 or FLAG_PROBE. */
void inbound_acknowledge(struct session *session, uint8_t flags);

void inbound_take_from_ring(struct session *session, const uint8_t *bytes, uint32_t length);

/* Takes the held packets that are next, as far as there is room. */
void inbound_resume(struct session *session, enum stream_id stream);
void inbound_clear(struct session *session, enum stream_id stream);
