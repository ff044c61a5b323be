/*
 * First contact: call, answer, confirm. A side opens only on a packet that repeats a token which it
 * has not used before, so no packet of an earlier life can open anything, or end what is open.
 */
#include "endpoint/protocol/session.h"

#include <errno.h>

/* Strangers' calls are ignored while so many peers are active. */
#define ACTIVE_PEERS_MAX (1U << 17)
/* Nothing acknowledges a reset, and a peer that misses it waits for its time-out. */
#define RESET_COPIES 3

static struct packet make_hello(const struct protocol *protocol, enum hello_step step,
				uint64_t own_token, uint64_t their_token)
{
	return (struct packet){
		.kind = PACKET_HELLO,
		.token = their_token,
		.hello = { .version = PROTOCOL_VERSION,
			   .step = (uint8_t)step,
			   .mtu_bytes = (uint16_t)protocol->config.mtu_bytes,
			   .token = own_token,
			   .address = protocol->config.address },
	};
}

void handshake_greet(struct session *session)
{
	struct peer *peer = session->peer;
	bool open = peer->state == PEER_OPEN;
	struct packet packet = make_hello(session->protocol, open ? HELLO_CONFIRM : HELLO_CALL,
					  peer->token, open ? peer->remote_token : 0);

	if (!open)
		peer->state = PEER_CALLING;
	session->protocol->stirred = true;
	send_loose(session->protocol, session->route, &packet);
}

static void forget_streams(struct protocol *protocol, struct peer *peer, int error)
{
	struct session *session = peer->session;

	peer->state = PEER_CLOSED;
	peer->full = 0;
	if (session)
		session_clear(session, error);
	memset(peer->next_sequence, 0, sizeof(peer->next_sequence));
	memset(peer->expected, 0, sizeof(peer->expected));
	peer_renew_token(protocol, peer);
	if (session)
		session_rewind(session);
}

void handshake_end(struct protocol *protocol, struct peer *peer, int error)
{
	struct session *session = peer->session;

	if (session && peer->state == PEER_OPEN) {
		struct packet packet =
			make_hello(protocol, HELLO_RESET, peer->token, peer->remote_token);

		for (enum stream_id stream = 0; stream < STREAMS; stream++)
			packet.hello.expected[stream] = session->in[stream].expected;
		for (int i = 0; i < RESET_COPIES; i++)
			send_loose(protocol, session->route, &packet);
	}
	forget_streams(protocol, peer, error);
}

static void disown(struct protocol *protocol, const struct packet *packet)
{
	struct packet reply =
		make_hello(protocol, HELLO_UNKNOWN, packet->token, packet->hello.token);
	struct port_route *route;

	protocol->counts.packets_refused++;
	if (port_route_open(protocol->config.port, &packet->hello.address, &route))
		return;
	send_loose(protocol, route, &reply);
	port_route_close(route);
}

/* The token that an open peer gets if it proves to have started afresh. */
static uint64_t next_token(const struct peer *peer)
{
	return make_token(peer_slot(peer), peer->next_nonce);
}

static void take_call(struct protocol *protocol, const struct hello *hello)
{
	struct session *session;
	struct peer *peer;

	if (peer_hold_by_address(protocol, &hello->address, &peer)) {
		protocol->counts.packets_refused++;
		return;
	}
	if ((peer->holds > 1 || protocol->counts.active_peers < ACTIVE_PEERS_MAX) &&
	    !session_of(protocol, peer, &session)) {
		bool afresh = peer->state == PEER_OPEN && peer->remote_token != hello->token;
		struct packet reply =
			make_hello(protocol, HELLO_ANSWER, afresh ? next_token(peer) : peer->token,
				   hello->token);

		session->idle_ns = 0;
		send_loose(protocol, session->route, &reply);
	}
	peer_release(protocol, peer);
}

static void become_open(struct session *session, const struct packet *packet)
{
	const struct hello *hello = &packet->hello;
	struct peer *peer = session->peer;

	peer->state = PEER_OPEN;
	peer->remote_token = hello->token;
	peer->pairing = (uint32_t)(mix_bits(peer->token, 0) + mix_bits(hello->token, 0));
	peer->mtu_bytes = (uint16_t)min_u32(hello->mtu_bytes, session->protocol->config.mtu_bytes);
	peer->address = hello->address;
	peer->full = packet->full;
	session->heard = true;
	session->greeting = (struct retry){ 0 };
	session->protocol->stirred = true;
	session_schedule(session);
}

static bool take_confirmation(struct protocol *protocol, struct peer *peer,
			      const struct packet *packet)
{
	bool open = peer->state == PEER_OPEN;
	struct session *session;

	if (open && packet->token == next_token(peer)) {
		forget_streams(protocol, peer, -ECONNRESET);
		open = false;
	}
	if (packet->token != peer->token || (open && packet->hello.token != peer->remote_token))
		return false;
	if (session_of(protocol, peer, &session))
		return true;
	if (!open)
		become_open(session, packet);
	session->confirmed = session->ack_now = true;
	session_schedule(session);
	return true;
}

static bool take_reply(struct protocol *protocol, struct peer *peer, const struct packet *packet)
{
	const struct hello *hello = &packet->hello;

	if (hello->version == PROTOCOL_VERSION && hello->step == HELLO_CONFIRM)
		return take_confirmation(protocol, peer, packet);
	if (packet->token != peer->token)
		return false;
	if (hello->version != PROTOCOL_VERSION) {
		if (peer->state == PEER_CALLING)
			forget_streams(protocol, peer, -EPROTONOSUPPORT);
	} else if (hello->step == HELLO_ANSWER) {
		if (peer->state == PEER_CALLING) {
			become_open(peer->session, packet);
			handshake_greet(peer->session);
		}
	} else if (peer->state == PEER_OPEN && hello->token == peer->remote_token) {
		for (enum stream_id stream = 0;
		     stream < STREAMS && peer->session && hello->step == HELLO_RESET; stream++)
			outbound_advance(peer->session, stream, hello->expected[stream]);
		forget_streams(protocol, peer, -ECONNRESET);
	}
	return true;
}

/* The record that the packet's token names, if the packet is from there. */
static struct peer *named_peer(struct protocol *protocol, const struct packet *packet)
{
	struct peer *peer = peer_array_get(&protocol->by_slot, packet->token & TOKEN_PART_MASK);
	struct identity identity;

	if (!peer || port_identify(protocol->config.port, &packet->hello.address, &identity))
		return NULL;
	return memcmp(&identity, &peer->identity, sizeof(identity)) == 0 ? peer : NULL;
}

void handshake_input(struct protocol *protocol, const struct packet *packet)
{
	const struct hello *hello = &packet->hello;
	bool ours = hello->version == PROTOCOL_VERSION, taken = false;
	struct peer *peer;

	if (hello->step == HELLO_CALL) {
		if (ours)
			take_call(protocol, hello);
		else
			disown(protocol, packet);
		return;
	}
	peer = named_peer(protocol, packet);
	if (peer) {
		peer->holds++;
		taken = take_reply(protocol, peer, packet);
		peer_release(protocol, peer);
	}
	if (!taken && ours && hello->step == HELLO_CONFIRM)
		disown(protocol, packet);
}
