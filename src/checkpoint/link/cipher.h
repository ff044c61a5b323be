/*
 * The secrets of one connection. They come from an X25519 exchange, hashed with the greeting under
 * the shared key, so that a recording is of no use even to someone who gets that key later.
 */
#pragma once
#include <stdatomic.h>

#include "checkpoint/format/greeting.h"
#include "checkpoint/format/protocol.h"
#include "checkpoint/link/key.h"

#define MESSAGE_TAG_BYTES 16
#define MESSAGE_BYTES_MAX (REQUEST_BYTES_MAX + MESSAGE_TAG_BYTES)

enum role { ROLE_CLIENT, ROLE_SERVER };

struct cipher {
	enum role role;
	struct key exchange_secret;
	struct key proof_key, message_keys[2], payload_keys[2]; /* by the sender's role */
	uint64_t messages_sent, messages_received; /* the nonces; the engine's owner counts them */
	_Atomic uint64_t payloads_sealed;
};

void cipher_start(struct cipher *cipher, enum role role, uint8_t public_key[PUBLIC_KEY_BYTES]);

/* Once the hello and the claim are in the transcript. False for a public key that is no good. */
bool cipher_agree(struct cipher *cipher, const struct key *key, const uint8_t *their_public_key,
		  const struct transcript *transcript);

/* Puts this side's proof in the transcript, or checks the other side's. */
void cipher_prove(const struct cipher *cipher, struct transcript *transcript);
bool cipher_is_proven(const struct cipher *cipher, const struct transcript *transcript);

/* Seals in place, and returns the new size. Count `messages_sent` once it is posted. */
size_t cipher_seal_message(const struct cipher *cipher, uint8_t *message, size_t size);
/* Opens in place. False unless it is the very next message that the peer sealed. */
bool cipher_open_message(struct cipher *cipher, uint8_t *message, size_t *size);

/* Any thread. `plain` must not be open to RDMA. Opening fails for data that is not the peer's. */
int cipher_seal_payload(struct cipher *cipher, void *sealed, const void *plain,
			struct payload *payload);
bool cipher_open_payload(const struct cipher *cipher, void *plain, const void *sealed,
			 const struct payload *payload);

void cipher_end(struct cipher *cipher);
