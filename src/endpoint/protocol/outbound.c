/* The sending half of a stream: segmentation, the window, and finding out what was lost. */
#include "endpoint/protocol/operation.h"

#include <errno.h>

/* A packet is taken for lost when one that was sent this much later has arrived. */
#define REORDER_PACKETS 3

struct flight *flight_make(struct protocol *protocol, const struct packet *packet)
{
	uint8_t body[BODY_BYTES_MAX];
	uint32_t bytes = packet_put_body(body, packet);
	struct flight *flight = flight_take(protocol, bytes + packet->payload_bytes);

	if (!flight)
		return NULL;
	flight->kind = packet->kind;
	flight->flags = packet->flags;
	flight->body_bytes = flight->room_bytes;
	memcpy(flight->body, body, bytes);
	copy_bytes(flight->body + bytes, packet->payload, packet->payload_bytes);
	return flight;
}

static inline struct flight *flights_take(struct flights *flights)
{
	struct flight *flight = flights->first;

	flights->first = flight->next;
	if (!flights->first)
		flights->end = &flights->first;
	return flight;
}

/* An operation that has been reported, and kept no copy, has no memory any more. */
static inline uint64_t payload_of(const struct flight *flight)
{
	const struct operation *source = flight->source;

	return source && (source->copy || !(source->flags & MARK_FINISHED)) ? flight->payload_bytes
									    : 0;
}

static bool transmit(struct session *session, const struct flight *flight, uint32_t sequence,
		     uint8_t flags, bool more)
{
	struct port *port = session->protocol->config.port;
	uint32_t payload_bytes = (uint32_t)payload_of(flight);
	uint32_t bytes = HEADER_BYTES + flight->body_bytes + payload_bytes;
	uint8_t *to = port_reserve(port, bytes);

	if (!to)
		return false;
	to = outbound_put_header(session, to, flight->kind, flags, sequence,
				 session->in[REQUESTS].expected);
	copy_bytes(to, flight->body, flight->body_bytes);
	if (payload_bytes)
		iov_gather(flight->source->iov, flight->source->iov_count, flight->offset,
			   to + flight->body_bytes, payload_bytes);
	return port_send(port, session->route, bytes, more);
}

static bool resend_lost(struct session *session, struct outbound *out)
{
	uint32_t sequence = out->acknowledged;

	for (struct flight *flight = out->sent.first; out->lost;
	     flight = flight->next, sequence++) {
		if (!flight->lost)
			continue;
		if (!transmit(session, flight, sequence, flight->flags | FLAG_ACK_NOW, true))
			return false;
		flight->lost = false;
		flight->resent = true;
		flight->order = session->next_order++;
		out->lost--;
		session->protocol->counts.packets_resent++;
	}
	/* A full window sends nothing more that would show a second loss. */
	if (!out->retry.backoff)
		inbound_acknowledge(session, FLAG_PROBE);
	return true;
}

/* Sends the front of a payload that is too long for one packet. */
static bool send_piece(struct session *session, struct outbound *out, struct flight *rest,
		       uint32_t bytes)
{
	struct flight *piece = flight_take(session->protocol, rest->body_bytes);
	uint8_t flags = (rest->flags & ~FLAG_ACK_NOW) | outbound_ask(out);

	if (!piece)
		return false;
	piece->source = rest->source;
	piece->offset = rest->offset;
	piece->payload_bytes = bytes;
	piece->body_bytes = rest->body_bytes;
	piece->kind = rest->kind;
	piece->flags = rest->flags & ~FLAG_ACK_NOW;
	copy_bytes(piece->body, rest->body, rest->body_bytes);
	if (!transmit(session, piece, out->next, flags, !session->near)) {
		flight_return(session->protocol, piece);
		return false;
	}
	outbound_note_sent(session, out, piece, flags);
	piece->source->holds++;
	rest->offset += bytes;
	rest->payload_bytes -= bytes;
	if (rest->kind != PACKET_DATA) {
		rest->kind = PACKET_MORE;
		rest->flags &= FLAG_ACK_NOW;
		rest->body_bytes = 0;
	}
	return true;
}

/*
 * For a peer that is full, the next message stays here until a receive has matched it, and only its
 * envelope goes. A tiny one goes whole, but is likewise outstanding until then.
 */
static __attribute__((noinline)) bool hold_back(struct session *session, struct outbound *out)
{
	struct flight *old = out->waiting.first, *new;
	struct operation *message = old->source;
	struct packet packet = { .kind = PACKET_MESSAGE, .flags = old->flags };
	bool held = message->length > TINY_BYTES;

	if (!held && old->flags & FLAG_AWAITED)
		return true;
	packet_take_envelope(old->body, &packet);
	packet.flags =
		(old->flags & (FLAG_TAGGED | FLAG_DATA)) | FLAG_AWAITED | (held ? FLAG_HELD : 0);
	packet.id = message->entry.key;
	packet.length = message->length;
	new = flight_make(session->protocol, &packet);
	if (!new)
		return false;
	if (held) {
		message->flags |= MARK_HELD;
		message->holds--;
	} else {
		new->source = message;
		new->payload_bytes = message->length;
	}
	operation_keep_for_match(message);
	new->next = old->next;
	out->waiting.first = new;
	if (!new->next)
		out->waiting.end = &new->next;
	flight_return(session->protocol, old);
	return true;
}

static bool send_next(struct session *session, struct outbound *out, bool more)
{
	if (unlikely(session->peer->full) && out->waiting.first->kind == PACKET_MESSAGE &&
	    out->waiting.first->source && !hold_back(session, out))
		return false;

	struct flight *flight = out->waiting.first;
	uint32_t room = session->peer->mtu_bytes - HEADER_BYTES - flight->body_bytes;
	uint8_t flags = flight->flags | outbound_ask(out);

	if (flight->source && payload_of(flight) > room)
		return send_piece(session, out, flight, room);
	if (!transmit(session, flight, out->next, flags, more || flight->next))
		return false;
	out->waiting_count--;
	outbound_note_sent(session, out, flights_take(&out->waiting), flags);
	if (flight->source)
		operation_note_sent(session->protocol, flight->source);
	return true;
}

static inline bool may_go(const struct session *session, const struct flight *flight)
{
	return flight && (likely(!flight->gate) ||
			  (int32_t)(session->ended[flight->gate] - flight->opens_at) >= 0);
}

void outbound_pump(struct session *session, enum stream_id stream, bool more)
{
	struct outbound *out = &session->out[stream];
	bool flowing;

	if (unlikely(session->peer->state != PEER_OPEN)) {
		if (session->peer->state == PEER_CLOSED && out->waiting.first)
			handshake_greet(session);
		return;
	}
	flowing = likely(!out->lost) || resend_lost(session, out);
	while (flowing && may_go(session, out->waiting.first) &&
	       out->next - out->acknowledged < out->window)
		flowing = send_next(session, out, more);
	if (!flowing)
		session_schedule(session);
	if (!more)
		port_flush(session->protocol->config.port);
}

void outbound_add(struct session *session, struct flight *flight, struct operation *source,
		  uint64_t bytes, bool more)
{
	enum stream_id stream = stream_of(flight->kind);

	flight->source = source;
	flight->payload_bytes = bytes;
	if (source)
		source->holds++;
	flights_append(&session->out[stream].waiting, flight);
	session->out[stream].waiting_count++;
	session->protocol->stirred = true;
	outbound_pump(session, stream, more);
}

void outbound_reply(struct session *session, const struct packet *packet, struct operation *source,
		    uint64_t bytes)
{
	struct flight *flight = flight_make(session->protocol, packet);

	/* It goes with the batch's other replies, at the flush that this asks for. */
	if (flight)
		outbound_add(session, flight, source, bytes, !session->near);
	else
		session_doom(session, -ENOMEM);
	if (!session->near)
		session_schedule(session);
}

static inline void grow_window(struct outbound *out, uint32_t packets)
{
	if (out->congestion_window == WINDOW_MAX)
		return;
	if (out->congestion_window < out->threshold) {
		out->congestion_window = min_u32(out->congestion_window + packets, WINDOW_MAX);
	} else if ((out->growth += packets) >= out->congestion_window) {
		out->growth = 0;
		out->congestion_window++;
	}
	out->window = min_u32(out->congestion_window, out->peer_window);
}

static void shrink_window(struct outbound *out, uint32_t lost_sequence)
{
	if (out->recovery_end - lost_sequence - 1 < WINDOW_MAX)
		return;
	out->recovery_end = out->next;
	out->congestion_window = max_u32(WINDOW_MIN, out->congestion_window * 3 / 4);
	out->threshold = out->congestion_window;
	out->window = min_u32(out->congestion_window, out->peer_window);
}

static inline void retire(struct protocol *protocol, struct flight *flight)
{
	if (flight->source)
		operation_note_acked(protocol, flight->source);
	flight_return(protocol, flight);
}

void outbound_advance(struct session *session, enum stream_id stream, uint32_t expected)
{
	struct outbound *out = &session->out[stream];
	uint32_t count = expected - out->acknowledged;

	if (count - 1 >= out->next - out->acknowledged)
		return;
	if (out->told - out->acknowledged < count)
		out->told = expected;
	out->acknowledged = expected;
	out->advanced = true;
	grow_window(out, count);
	while (count--) {
		struct flight *flight = flights_take(&out->sent);

		out->lost -= flight->lost;
		retire(session->protocol, flight);
	}
	if (unlikely(out->waiting.first))
		session_schedule(session);
	if (stream == REPLIES && !list_empty(&session->blocked_node))
		session->protocol->retry_blocked = true;
}

/* Whatever was sent before `horizon`, and has not arrived, is lost. */
static void find_losses(struct session *session, struct outbound *out, const struct stream_ack *ack,
			uint32_t horizon)
{
	uint32_t sequence = out->acknowledged;

	for (struct flight *flight = out->sent.first; flight; flight = flight->next, sequence++) {
		if (!(ack->early[sequence % WINDOW_MAX / 64] >> sequence % 64 & 1))
			continue;
		flight->arrived = true;
		out->lost -= flight->lost;
		flight->lost = false;
		/* Of a packet that went twice, nobody knows which copy arrived. */
		if (!flight->resent && (int32_t)(flight->order - REORDER_PACKETS - horizon) >= 0)
			horizon = flight->order - REORDER_PACKETS + 1;
	}
	sequence = out->acknowledged;
	for (struct flight *flight = out->sent.first; flight; flight = flight->next, sequence++)
		if (!flight->arrived && !flight->lost && (int32_t)(flight->order - horizon) < 0) {
			flight->lost = true;
			out->lost++;
			shrink_window(out, sequence);
			session_schedule(session);
		}
}

/* A peer that was away for a while gives a long sample, so the estimate falls faster than it rises.
 */
static void measure(struct session *session, uint32_t probe_us)
{
	uint32_t now_us = (uint32_t)(port_now_ns(session->protocol->config.port) / NS_PER_US);
	uint64_t sample_ns = (uint64_t)(now_us - probe_us) * NS_PER_US;
	uint64_t old_ns = session->round_trip_ns;

	if (!old_ns)
		session->round_trip_ns = sample_ns;
	else if (sample_ns < old_ns)
		session->round_trip_ns = (old_ns + sample_ns) / 2;
	else
		session->round_trip_ns = (7 * old_ns + sample_ns) / 8;
}

void outbound_take_ack(struct session *session, const struct packet *packet)
{
	const struct acknowledgement *ack = &packet->acknowledgement;
	bool answers = packet->flags & FLAG_ANSWER;

	if (answers)
		measure(session, ack->probe_us);
	for (enum stream_id stream = 0; stream < STREAMS; stream++) {
		const struct stream_ack *told = &ack->streams[stream];
		struct outbound *out = &session->out[stream];
		uint64_t early = 0;

		outbound_advance(session, stream, told->expected);
		if (packet->flags & FLAG_REFUSED)
			out->stuck_ns = 0;
		if (told->expected != out->acknowledged)
			continue;
		out->peer_window = told->window;
		out->window = min_u32(out->congestion_window, out->peer_window);
		for (size_t i = 0; i < ARRAY_SIZE(told->early); i++)
			early |= told->early[i];
		if (early || answers)
			find_losses(session, out, told,
				    answers ? ack->probe_order : session->next_order - (1U << 30));
		if (out->waiting.first)
			session_schedule(session);
	}
}

void outbound_clear(struct session *session, enum stream_id stream)
{
	struct outbound *out = &session->out[stream];

	while (out->sent.first)
		retire(session->protocol, flights_take(&out->sent));
	while (out->waiting.first)
		retire(session->protocol, flights_take(&out->waiting));
}

static bool is_owed(const struct flight *flight)
{
	if (flight->source)
		return flight->source->flags & (MARK_FINISHED | MARK_PEERS);
	if (flight->kind == PACKET_MESSAGE)
		return !(flight->flags & FLAG_AWAITED);
	return flight->kind == PACKET_DATA || flight->kind == PACKET_PLACED ||
	       flight->kind == PACKET_RESULT;
}

bool outbound_owes(const struct session *session, enum stream_id stream)
{
	const struct outbound *out = &session->out[stream];

	for (const struct flight *flight = out->sent.first; flight; flight = flight->next)
		if (is_owed(flight))
			return true;
	for (const struct flight *flight = out->waiting.first; flight; flight = flight->next)
		if (is_owed(flight))
			return true;
	return false;
}
