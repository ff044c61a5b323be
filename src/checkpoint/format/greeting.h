/*
 * The three messages with which a connection starts, over TCP: the server's hello, the client's
 * claim, and the server's verdict. The last two end with a proof of the key.
 */
#pragma once
#include <adverb/engine.h>

#include "checkpoint/format/bounds.h"
#include "checkpoint/format/codec.h"

#define PROTOCOL_VERSION 2
#define PUBLIC_KEY_BYTES 32
#define PROOF_BYTES 32
#define VERDICT_TEXT_BYTES 200

#define LANES_BYTES (2 + LANES_MAX * sizeof(struct adv_address))
#define HELLO_BYTES (14 + PUBLIC_KEY_BYTES + sizeof(union ibv_gid))
#define CLAIM_BYTES (16 + PUBLIC_KEY_BYTES + LANES_BYTES + PROOF_BYTES)
#define VERDICT_BYTES (4 + LANES_BYTES + VERDICT_TEXT_BYTES + PROOF_BYTES)

enum greeting_flags {
	GREETING_KEYED = 1 << 0, /* hello */
	GREETING_ETHERNET = 1 << 1, /* hello: `gid` is an IP address */
	GREETING_ENCRYPT = 1 << 2, /* hello or claim: either side may demand it */
	GREETING_IN_MEMORY = 1 << 3, /* verdict: checkpoints are not on disk */
	GREETING_MOUNT = 1 << 4, /* claim: its files are to be where checkpoints are */
	GREETING_ANY_PATH = 1 << 5, /* verdict: paths are the server's user's own */
};

struct lanes {
	uint16_t count;
	struct adv_address addresses[LANES_MAX];
};

struct hello {
	uint16_t oldest_version, newest_version, flags;
	uint8_t public_key[PUBLIC_KEY_BYTES];
	union ibv_gid gid;
};

struct claim {
	uint16_t version, flags;
	uint32_t timeout_s; /* the client's, which the server must outlast */
	uint8_t public_key[PUBLIC_KEY_BYTES];
	struct lanes lanes;
};

struct verdict {
	uint16_t error, flags;
	struct lanes lanes;
	char text[VERDICT_TEXT_BYTES];
};

/* The messages as they were sent. Each proof covers all that comes before it. */
struct transcript {
	uint8_t hello[HELLO_BYTES];
	uint8_t claim[CLAIM_BYTES];
	uint8_t verdict[VERDICT_BYTES];
};

/* These leave the proofs out, and return whether the message is well formed. */
bool codec_hello(struct codec codec, struct hello *hello);
bool codec_claim(struct codec codec, struct claim *claim);
bool codec_verdict(struct codec codec, struct verdict *verdict);
