/* The receiving half of a stream: puts packets in order, hands each on once, and acknowledges. */
#include "endpoint/protocol/operation.h"
#include "endpoint/protocol/ring.h"

#include <errno.h>

#define EARLY_TABLE_BYTES (WINDOW_MAX * sizeof(struct early *))

/* A packet that came before its turn, or found no room. */
struct early {
	uint32_t length;
	uint8_t bytes[];
};

/* The senders of the moment share the receive queue, less what is being refilled. */
static uint32_t window_to_offer(const struct protocol *protocol)
{
	uint32_t share = protocol->config.receive_depth * 3 / 4 / max_u32(1, protocol->senders);

	return min_u32(max_u32(share, WINDOW_MIN), WINDOW_MAX);
}

void inbound_acknowledge(struct session *session, uint8_t flags)
{
	struct protocol *protocol = session->protocol;
	struct packet packet = {
		.kind = PACKET_ACK,
		.flags = (flags ?: session->answer_due * FLAG_ANSWER) |
			 session->refused * FLAG_REFUSED,
		.token = peer_paired(session->peer, session->peer->remote_token),
		.acknowledgement = { .probe_us = session->answer_us,
				     .probe_order = session->answer_order },
	};
	struct acknowledgement *ack = &packet.acknowledgement;

	if (flags) {
		ack->probe_us = (uint32_t)(port_now_ns(protocol->config.port) / NS_PER_US);
		ack->probe_order = session->next_order;
	}
	for (enum stream_id stream = 0; stream < STREAMS; stream++) {
		const struct inbound *in = &session->in[stream];

		ack->streams[stream].expected = in->expected;
		ack->streams[stream].window = window_to_offer(protocol);
		for (uint32_t i = 0; in->early && i < WINDOW_MAX; i++)
			ack->streams[stream].early[i / 64] |= (uint64_t)(in->early[i] != NULL)
							      << i % 64;
	}
	if (!send_loose(protocol, session->route, &packet)) {
		session->ack_now = true;
		session_schedule(session);
		return;
	}
	session->in[REQUESTS].ack_owed = session->in[REPLIES].ack_owed = session->refused = false;
	if (!flags)
		session->ack_now = session->answer_due = false;
}

static inline void acknowledge_soon(struct session *session)
{
	session->ack_now = true;
	session_schedule(session);
}

static void *take_early_memory(struct protocol *protocol, size_t bytes)
{
	void *memory = NULL;

	if (protocol->counts.early_bytes + stock_bytes(bytes) <= protocol->config.early_bytes)
		memory = stock_take(&protocol->stock, bytes);
	if (memory)
		protocol->counts.early_bytes += stock_bytes(bytes);
	return memory;
}

static void return_early_memory(struct protocol *protocol, void *memory, size_t bytes)
{
	protocol->counts.early_bytes -= stock_bytes(bytes);
	stock_return(&protocol->stock, memory, bytes);
}

static void drop_empty_table(struct protocol *protocol, struct inbound *in)
{
	if (in->early_count)
		return;
	return_early_memory(protocol, in->early, EARLY_TABLE_BYTES);
	in->early = NULL;
}

/* False if there is no room. It is then left unacknowledged, and comes again. */
static bool keep(struct protocol *protocol, struct inbound *in, uint32_t sequence,
		 const uint8_t *bytes, uint32_t length)
{
	struct early **place;
	bool kept;

	if (!in->early) {
		in->early = take_early_memory(protocol, EARLY_TABLE_BYTES);
		if (!in->early)
			return false;
		memset(in->early, 0, EARLY_TABLE_BYTES);
	}
	place = &in->early[sequence % WINDOW_MAX];
	if (!*place && (*place = take_early_memory(protocol, sizeof(struct early) + length))) {
		(*place)->length = length;
		memcpy((*place)->bytes, bytes, length);
		in->early_count++;
	}
	kept = *place;
	drop_empty_table(protocol, in);
	return kept;
}

static void forget(struct protocol *protocol, struct inbound *in, uint32_t index)
{
	return_early_memory(protocol, in->early[index],
			    sizeof(struct early) + in->early[index]->length);
	in->early[index] = NULL;
	in->early_count--;
	drop_empty_table(protocol, in);
}

static enum verdict (*const takers[PACKET_KINDS])(struct session *, const struct packet *) = {
	[PACKET_WRITE] = target_write,	   [PACKET_READ] = target_read,
	[PACKET_ATOMIC] = target_atomic,   [PACKET_MORE] = operation_take_more,
	[PACKET_GRANT] = bulk_take_grant,  [PACKET_DATA] = bulk_take_bytes,
	[PACKET_PLACED] = bulk_take_bytes, [PACKET_RESULT] = operation_take_result,
	[PACKET_LANE] = lane_take_packet,  [PACKET_RING] = lane_take_ring,
};

/* It counts as taken meanwhile, so that its reply acknowledges it. A refusal sends nothing. */
static inline bool deliver(struct session *session, struct inbound *in, const struct packet *packet)
{
	enum verdict verdict = SENSELESS;

	in->expected++;
	in->ack_owed = true;
	if (likely(!session->filling || packet->kind >= PACKET_MORE))
		verdict = likely(packet->kind == PACKET_MESSAGE)
				  ? receive_message(session, packet)
				  : takers[packet->kind](session, packet);
	if (likely(verdict == TAKEN))
		return true;
	in->expected--;
	if (verdict == SENSELESS)
		session_doom(session, -EPROTO);
	else if (list_empty(&session->blocked_node))
		list_append(&session->protocol->blocked, &session->blocked_node);
	return false;
}

void inbound_resume(struct session *session, enum stream_id stream)
{
	struct inbound *in = &session->in[stream];

	while (in->early && in->early[in->expected % WINDOW_MAX] && !session->doom) {
		uint32_t index = in->expected % WINDOW_MAX;
		struct packet packet;

		if (!packet_parse(in->early[index]->bytes, in->early[index]->length, &packet) ||
		    !deliver(session, in, &packet))
			return;
		forget(session->protocol, in, index);
		acknowledge_soon(session);
	}
}

void inbound_clear(struct session *session, enum stream_id stream)
{
	struct inbound *in = &session->in[stream];

	for (uint32_t index = 0; in->early; index++)
		if (in->early[index])
			forget(session->protocol, in, index);
}

static __attribute__((noinline)) void take_out_of_turn(struct session *session,
						       const struct packet *packet,
						       const uint8_t *bytes, uint32_t length)
{
	struct inbound *in = &session->in[stream_of(packet->kind)];

	if (packet->sequence - in->expected < WINDOW_MAX &&
	    !keep(session->protocol, in, packet->sequence, bytes, length) &&
	    packet->sequence == in->expected)
		session->refused = true;
	acknowledge_soon(session);
}

static void take_ack(struct session *session, const struct packet *packet)
{
	outbound_catch_up(session);
	outbound_note_full(session, packet, packet->acknowledgement.streams[REQUESTS].expected);
	outbound_take_ack(session, packet);
	if (!(packet->flags & FLAG_PROBE))
		return;
	session->answer_us = packet->acknowledgement.probe_us;
	session->answer_order = packet->acknowledgement.probe_order;
	session->answer_due = true;
	acknowledge_soon(session);
}

static inline struct session *session_for(struct protocol *protocol, uint64_t token)
{
	struct peer *peer = peer_array_get(&protocol->by_slot, token & TOKEN_PART_MASK);
	struct session *session;

	if (unlikely(!peer || peer->state != PEER_OPEN || token != peer_paired(peer, peer->token) ||
		     session_of(protocol, peer, &session) || session->doom))
		return NULL;
	session->heard = session->confirmed = protocol->stirred = true;
	return session;
}

static inline void note_ack(struct session *session, uint32_t expected)
{
	struct outbound *out = &session->out[REQUESTS];

	if (likely(expected - out->told <= out->next - out->told))
		out->told = expected;
	if (unlikely(session->own_operations || out->lost))
		outbound_catch_up(session);
}

static inline bool is_short_message(const struct packet *packet)
{
	return packet->kind == PACKET_MESSAGE && !(packet->flags & ~SHORT_MESSAGE_FLAGS);
}

static inline __attribute__((always_inline)) void take_in_stream(struct session *session,
								 const struct packet *packet,
								 const uint8_t *bytes,
								 uint32_t length)
{
	struct inbound *in = &session->in[stream_of(packet->kind)];

	outbound_note_full(session, packet, packet->ack);
	note_ack(session, packet->ack);
	if (unlikely(packet->sequence != in->expected ||
		     (in->early && in->early[packet->sequence % WINDOW_MAX]) ||
		     !deliver(session, in, packet))) {
		take_out_of_turn(session, packet, bytes, length);
		return;
	}
	if (unlikely(in->early))
		inbound_resume(session, stream_of(packet->kind));
	if (unlikely(packet->flags & FLAG_ACK_NOW))
		acknowledge_soon(session);
	if (is_short_message(packet) && session->near &&
	    unlikely(++session->short_messages == session->protocol->config.ring_messages)) {
		session->short_messages = 0;
		ring_invite(session);
	}
}

void inbound_take_from_ring(struct session *session, const uint8_t *bytes, uint32_t length)
{
	const struct peer *peer = session->peer;
	struct packet packet;

	if (unlikely(!packet_parse(bytes, length, &packet) || !is_short_message(&packet) ||
		     packet.token != peer_paired(peer, peer->token) || session->doom)) {
		session->protocol->counts.packets_refused++;
		return;
	}
	session->heard = session->protocol->stirred = true;
	take_in_stream(session, &packet, bytes, length);
}

void protocol_input(struct protocol *protocol, const uint8_t *bytes, uint32_t length)
{
	struct session *session;
	struct packet packet;
	bool sound = packet_parse(bytes, length, &packet) && !protocol->error;

	if (unlikely(sound && packet.kind == PACKET_HELLO)) {
		handshake_input(protocol, &packet);
		return;
	}
	if (unlikely(!sound || !(session = session_for(protocol, packet.token)))) {
		protocol->counts.packets_refused++;
		return;
	}
	/* What was written before this was sent must not count as missing. */
	if (session->ring)
		ring_drain(session);
	if (unlikely(packet.kind == PACKET_ACK))
		take_ack(session, &packet);
	else
		take_in_stream(session, &packet, bytes, length);
}
