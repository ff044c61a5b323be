/* What is kept of a peer even while nothing is going on, and the tables that find it. */
#pragma once
#include "common/error.h"
#include "endpoint/protocol/packet.h"
#include "endpoint/protocol/protocol.h"

enum peer_state { PEER_CLOSED, PEER_CALLING, PEER_OPEN };

struct peer {
	struct session *session; /* NULL while it is idle */
	uint64_t token; /* ours, which its packets must bear */
	uint64_t remote_token;
	uint32_t number; /* the user's, or ADV_ANY_PEER */
	uint32_t holds; /* numbers, operations and the session */
	uint8_t state;
	bool dismissed; /* the user has taken its last number: forget it once it is idle */
	uint8_t full; /* KIND_FULL, as it last said */
	uint8_t lost; /* an errno that the next operation returns */
	uint16_t mtu_bytes;
	uint32_t next_nonce; /* of the token that we offer it for a new start */
	/* While it is idle. */
	uint32_t next_sequence[STREAMS], expected[STREAMS];

	uint32_t pairing; /* depends on both tokens, so a stream's packets fit only these two lives
			   */
	uint32_t numbers;
	struct peer *chain; /* in `by_identity` */
	struct identity identity;
	struct adv_address address;
};

static inline struct peer *peer_array_get(const struct peer_array *array, uint32_t index)
{
	return likely(index < array->capacity) ? array->at[index] : NULL;
}

static inline uint32_t peer_slot(const struct peer *peer)
{
	return peer->token & TOKEN_PART_MASK;
}

/* What stands for either token in all packets but hellos. */
static inline uint64_t peer_paired(const struct peer *peer, uint64_t token)
{
	return token ^ make_token(0, peer->pairing);
}

/* Finds or makes the record, and holds it. */
int peer_hold_by_address(struct protocol *protocol, const struct adv_address *address,
			 struct peer **peer);

/* Makes the packets that were meant for its present token, or answer it, count for nothing. */
void peer_renew_token(struct protocol *protocol, struct peer *peer);

void peer_forget(struct protocol *protocol, struct peer *peer);

/* An open peer stays, or its next packet would be refused. */
static inline void peer_release(struct protocol *protocol, struct peer *peer)
{
	if (unlikely(!--peer->holds) && peer->state != PEER_OPEN)
		peer_forget(protocol, peer);
}

static inline int peer_explain_unknown(uint32_t number)
{
	return fail(-EDESTADDRREQ,
		    "there is no peer %u; name it with adv_endpoint_set_peer() first", number);
}

void peers_free(struct protocol *protocol);
