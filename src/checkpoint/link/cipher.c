/*
 * Proofs and sealed messages, by libsodium. Payloads are sealed by libgcrypt's AES-OCB, which is
 * ten times as fast as libsodium's ChaCha20-Poly1305.
 */
#include "checkpoint/link/cipher.h"

#include <gcrypt.h>
#include <sodium.h>

#include "base/vectors.h"
#include "common/error.h"

struct nonce {
	uint8_t bytes[crypto_aead_chacha20poly1305_ietf_NPUBBYTES];
};

static struct nonce nonce_of(uint64_t count)
{
	struct nonce nonce = { 0 };
	struct codec codec = encoder(nonce.bytes, sizeof(nonce.bytes));

	codec_number(&codec, count, sizeof(count));
	return nonce;
}

/* Where the proof of `role` stands in the transcript, and so how much it covers. */
static size_t proof_offset(enum role role)
{
	return HELLO_BYTES + CLAIM_BYTES + (role == ROLE_SERVER ? VERDICT_BYTES : 0) - PROOF_BYTES;
}

void cipher_start(struct cipher *cipher, enum role role, uint8_t public_key[PUBLIC_KEY_BYTES])
{
	*cipher = (struct cipher){ .role = role };
	crypto_kx_keypair(public_key, cipher->exchange_secret.bytes);
}

bool cipher_agree(struct cipher *cipher, const struct key *key, const uint8_t *their_public_key,
		  const struct transcript *transcript)
{
	struct key *const derived[] = { &cipher->proof_key, &cipher->message_keys[0],
					&cipher->message_keys[1], &cipher->payload_keys[0],
					&cipher->payload_keys[1] };
	crypto_generichash_state hash;
	struct key shared, master;

	if (crypto_scalarmult(shared.bytes, cipher->exchange_secret.bytes, their_public_key))
		return false;
	crypto_generichash_init(&hash, key->bytes, sizeof(*key), sizeof(master));
	crypto_generichash_update(&hash, shared.bytes, sizeof(shared));
	crypto_generichash_update(&hash, (const uint8_t *)transcript, proof_offset(ROLE_CLIENT));
	crypto_generichash_final(&hash, master.bytes, sizeof(master));
	for (size_t i = 0; i < ARRAY_SIZE(derived); i++)
		crypto_kdf_derive_from_key(derived[i]->bytes, sizeof(struct key), i, "advstore",
					   master.bytes);
	sodium_memzero(&cipher->exchange_secret, sizeof(struct key));
	sodium_memzero(&shared, sizeof(shared));
	sodium_memzero(&master, sizeof(master));
	return true;
}

void cipher_prove(const struct cipher *cipher, struct transcript *transcript)
{
	uint8_t *bytes = (uint8_t *)transcript;
	size_t covered = proof_offset(cipher->role);

	crypto_auth(bytes + covered, bytes, covered, cipher->proof_key.bytes);
}

bool cipher_is_proven(const struct cipher *cipher, const struct transcript *transcript)
{
	const uint8_t *bytes = (const uint8_t *)transcript;
	size_t covered = proof_offset(!cipher->role);

	return !crypto_auth_verify(bytes + covered, bytes, covered, cipher->proof_key.bytes);
}

size_t cipher_seal_message(const struct cipher *cipher, uint8_t *message, size_t size)
{
	struct nonce nonce = nonce_of(cipher->messages_sent);

	crypto_aead_chacha20poly1305_ietf_encrypt(message, NULL, message, size, NULL, 0, NULL,
						  nonce.bytes,
						  cipher->message_keys[cipher->role].bytes);
	return size + MESSAGE_TAG_BYTES;
}

bool cipher_open_message(struct cipher *cipher, uint8_t *message, size_t *size)
{
	struct nonce nonce = nonce_of(cipher->messages_received++);

	if (crypto_aead_chacha20poly1305_ietf_decrypt(message, NULL, NULL, message, *size, NULL, 0,
						      nonce.bytes,
						      cipher->message_keys[!cipher->role].bytes))
		return false;
	*size -= MESSAGE_TAG_BYTES;
	return true;
}

/* Close `*handle` whatever the outcome. */
static gcry_error_t start_payload(gcry_cipher_hd_t *handle, const struct key *key,
				  const struct seal *seal)
{
	struct nonce nonce = nonce_of(seal->nonce);

	return gcry_cipher_open(handle, GCRY_CIPHER_AES256, GCRY_CIPHER_MODE_OCB, 0)
		       ?: gcry_cipher_setkey(*handle, key, sizeof(*key))
		       ?: gcry_cipher_setiv(*handle, &nonce, sizeof(nonce))
		       ?: gcry_cipher_final(*handle);
}

int cipher_seal_payload(struct cipher *cipher, void *sealed, const void *plain,
			struct payload *payload)
{
	gcry_cipher_hd_t handle = NULL;
	gcry_error_t error;

	payload->seal.nonce = atomic_fetch_add(&cipher->payloads_sealed, 1);
	error = start_payload(&handle, &cipher->payload_keys[cipher->role], &payload->seal)
			?: gcry_cipher_encrypt(handle, sealed, payload->length, plain, payload->length)
			?: gcry_cipher_gettag(handle, payload->seal.tag, sizeof(payload->seal.tag));
	gcry_cipher_close(handle);
	vectors_tidy();
	return error ? fail(-EIO, "libgcrypt cannot encrypt: %s", gcry_strerror(error)) : 0;
}

bool cipher_open_payload(const struct cipher *cipher, void *plain, const void *sealed,
			 const struct payload *payload)
{
	gcry_cipher_hd_t handle = NULL;
	gcry_error_t error = start_payload(&handle, &cipher->payload_keys[!cipher->role], &payload->seal)
			?: gcry_cipher_decrypt(handle, plain, payload->length, sealed, payload->length)
			?: gcry_cipher_checktag(handle, payload->seal.tag, sizeof(payload->seal.tag));

	gcry_cipher_close(handle);
	vectors_tidy();
	return !error;
}

void cipher_end(struct cipher *cipher)
{
	sodium_memzero(cipher, sizeof(*cipher));
}
