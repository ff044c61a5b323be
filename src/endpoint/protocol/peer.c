/* Finds peers by slot, by the user's number and by address. */
#include "common/error.h"
#include "endpoint/protocol/session.h"

static bool make_room(struct peer_array *array, uint32_t index)
{
	uint32_t capacity = power_of_two(max_u32(16, index + 1));
	struct peer **at;

	if (index < array->capacity)
		return true;
	at = reallocarray(array->at, capacity, sizeof(struct peer *));
	if (!at)
		return false;
	memset(at + array->capacity, 0, (capacity - array->capacity) * sizeof(struct peer *));
	*array = (struct peer_array){ at, capacity };
	return true;
}

static struct peer **place_of(const struct protocol *protocol, const struct identity *identity)
{
	uint64_t hash = mix_bits(mix_bits(identity->host[0], identity->host[1]), identity->queue);
	struct peer **place =
		&protocol->by_identity.at[hash & (protocol->by_identity.capacity - 1)];

	while (*place && memcmp(&(*place)->identity, identity, sizeof(*identity)) != 0)
		place = &(*place)->chain;
	return place;
}

static void add_by_identity(struct protocol *protocol, struct peer *peer)
{
	peer->chain = NULL;
	*place_of(protocol, &peer->identity) = peer;
}

static bool make_room_by_identity(struct protocol *protocol)
{
	struct peer_array *buckets = &protocol->by_identity;

	if (protocol->counts.peers < buckets->capacity)
		return true;
	if (!make_room(buckets, (uint32_t)protocol->counts.peers))
		return false;
	memset(buckets->at, 0, buckets->capacity * sizeof(struct peer *));
	for (uint32_t slot = 0; slot < protocol->by_slot.capacity; slot++)
		if (protocol->by_slot.at[slot])
			add_by_identity(protocol, protocol->by_slot.at[slot]);
	return true;
}

void peer_renew_token(struct protocol *protocol, struct peer *peer)
{
	peer->token = make_token(peer_slot(peer), peer->next_nonce);
	peer->next_nonce = protocol->next_nonce++;
}

static int add(struct protocol *protocol, const struct adv_address *address,
	       const struct identity *identity, struct peer **result)
{
	struct peer *peer;

	if (protocol->counts.peers == ADV_PEERS_MAX)
		return fail(-ENOSPC, "an endpoint can know at most %u peers", ADV_PEERS_MAX);
	while (peer_array_get(&protocol->by_slot, protocol->free_slot))
		protocol->free_slot++;
	if (!make_room(&protocol->by_slot, protocol->free_slot) ||
	    !make_room_by_identity(protocol) || !(peer = malloc(sizeof(*peer))))
		return fail_no_memory();
	*peer = (struct peer){
		.token = protocol->free_slot,
		.number = ADV_ANY_PEER,
		.next_nonce = protocol->next_nonce++,
		.identity = *identity,
		.address = *address,
	};
	peer_renew_token(protocol, peer);
	protocol->by_slot.at[protocol->free_slot] = peer;
	add_by_identity(protocol, peer);
	protocol->counts.peers++;
	*result = peer;
	return 0;
}

int peer_hold_by_address(struct protocol *protocol, const struct adv_address *address,
			 struct peer **peer)
{
	struct identity identity;
	int error = port_identify(protocol->config.port, address, &identity);

	if (error)
		return error;
	*peer = protocol->by_identity.capacity ? *place_of(protocol, &identity) : NULL;
	if (!*peer && (error = add(protocol, address, &identity, peer)))
		return error;
	(*peer)->holds++;
	return 0;
}

void peer_forget(struct protocol *protocol, struct peer *peer)
{
	*place_of(protocol, &peer->identity) = peer->chain;
	protocol->by_slot.at[peer_slot(peer)] = NULL;
	protocol->free_slot = min_u32(protocol->free_slot, peer_slot(peer));
	protocol->counts.peers--;
	free(peer);
}

static void take_number(struct protocol *protocol, struct peer *peer, uint32_t number)
{
	struct session *session;

	protocol->by_number.at[number] = NULL;
	peer->dismissed = !--peer->numbers;
	if (peer->number == number)
		peer->number = ADV_ANY_PEER;
	for (uint32_t other = 0; peer->numbers && peer->number == ADV_ANY_PEER; other++)
		if (protocol->by_number.at[other] == peer)
			peer->number = other;
	/* It is a session's end that says farewell. Without one, the record merely stays. */
	if (peer->dismissed && peer->state == PEER_OPEN)
		session_of(protocol, peer, &session);
	peer_release(protocol, peer);
}

int protocol_set_peer(struct protocol *protocol, uint32_t number, const struct adv_address *address)
{
	struct peer *old = peer_array_get(&protocol->by_number, number), *peer = NULL;
	int error;

	if (address && !make_room(&protocol->by_number, number))
		return fail_no_memory();
	if (address && (error = peer_hold_by_address(protocol, address, &peer)))
		return error;
	if (old)
		take_number(protocol, old, number);
	if (!peer)
		return 0;
	/* The same QP under another address has been made anew. */
	if (memcmp(&peer->address, address, sizeof(*address)) != 0) {
		if (peer->state == PEER_OPEN)
			handshake_end(protocol, peer, -ECONNRESET);
		peer->address = *address;
	}
	protocol->by_number.at[number] = peer;
	peer->number = number;
	peer->numbers++;
	peer->dismissed = false;
	peer->lost = 0;
	return 0;
}

void peers_free(struct protocol *protocol)
{
	for (uint32_t slot = 0; slot < protocol->by_slot.capacity; slot++)
		free(protocol->by_slot.at[slot]);
	free(protocol->by_slot.at);
	free(protocol->by_number.at);
	free(protocol->by_identity.at);
}
