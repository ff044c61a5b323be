/*
 * The wire format, which docs/endpoint.md describes. Nothing else reads or writes raw bytes.
 * A packet is a header, a body whose fields depend on its kind and flags, and a payload.
 */
#pragma once
#include <adverb/endpoint.h>
#include <endian.h>
#include <string.h>

#include "base/util.h"

#define PROTOCOL_VERSION 2
#define HEADER_BYTES 16U
#define BODY_BYTES_MAX 224U
#define PACKET_BYTES_MIN 1024U /* every path must carry this much */
#define PACKET_BYTES_MAX 4096U
#define EAGER_BYTES_MAX (256U * 1024) /* the most that may follow a request unasked */
#define TINY_BYTES 64U /* so little may follow a message to a receiver that is full */
#define WINDOW_MAX 256U
#define TOKEN_PART_MASK 0xffffffU

/* Replies never wait behind requests, which a receiver with no room may refuse for a while. */
enum stream_id { REQUESTS, REPLIES, STREAMS };

enum packet_kind {
	PACKET_HELLO,
	PACKET_ACK,
	/* Requests. */
	PACKET_MESSAGE,
	PACKET_WRITE,
	PACKET_READ,
	PACKET_ATOMIC,
	PACKET_MORE, /* the next bytes of the last request */
	/* Replies. */
	PACKET_GRANT, /* send the bytes that you hold */
	PACKET_DATA, /* the next of those bytes; none if their memory was withdrawn */
	PACKET_PLACED, /* they all went through the lane */
	PACKET_RESULT,
	PACKET_LANE,
	PACKET_RING, /* with a window: I watch this ring of your lane. Without: no longer */
	PACKET_KINDS
};

/* Beside any kind: its sender has its fill of unexpected messages, so keep yours until asked. */
#define KIND_FULL 0x80U

enum packet_flags {
	FLAG_TAGGED = 1 << 0,
	FLAG_DATA = 1 << 1,
	FLAG_ACK_NOW = 1 << 2,
	FLAG_LONG = 1 << 3, /* the payload goes on in PACKET_MORE */
	FLAG_HELD = 1 << 4, /* the sender holds the payload until it is granted */
	FLAG_AWAITED = 1 << 5, /* a message that has an id, because a reply must name it */
	FLAG_FETCH = 1 << 6,
	FLAG_TO_TARGET = 1 << 7, /* a reply about an operation that its sender began */
	/* Of PACKET_ACK. */
	FLAG_PROBE = 1 << 0,
	FLAG_ANSWER = 1 << 1,
	FLAG_REFUSED =
		1 << 2, /* the expected packet has come since the last one, and found no room */
};

/* All that a message may have which is whole in one packet, and awaits nothing. */
#define SHORT_MESSAGE_FLAGS (FLAG_TAGGED | FLAG_DATA | FLAG_ACK_NOW)

_Static_assert((int)FLAG_TAGGED == (int)ADV_OP_TAGGED && (int)FLAG_DATA == (int)ADV_OP_DATA,
	       "these two pass unchanged between operations and packets");

enum hello_step {
	HELLO_CALL,
	HELLO_ANSWER,
	HELLO_CONFIRM,
	HELLO_RESET, /* the sender ends what the two had */
	HELLO_UNKNOWN, /* the sender knows nothing of what was confirmed, or of that version */
	HELLO_STEPS
};

/* The side that writes opens a lane. Each side may close it, or the other's. */
enum lane_step {
	LANE_OPEN,
	LANE_READY,
	LANE_CLOSE_MINE,
	LANE_CLOSE_YOURS,
	LANE_WANTED, /* open one, and I will give it a ring */
	LANE_STEPS
};

enum status {
	STATUS_DONE,
	STATUS_NO_KEY,
	STATUS_RANGE,
	STATUS_ACCESS,
	STATUS_MISALIGNED,
	STATUSES
};

/* A token is the slot of a peer's record in its low 24 bits, and a nonce in the next 24. */
static inline uint64_t make_token(uint32_t slot, uint32_t nonce)
{
	return slot | (uint64_t)(nonce & TOKEN_PART_MASK) << 24;
}

struct hello {
	uint8_t version;
	uint8_t step;
	uint16_t mtu_bytes;
	uint64_t token; /* the sender's; the header has the receiver's, except in a call */
	struct adv_address address;
	uint32_t expected[STREAMS]; /* in a reset: the last word on what has arrived */
};

struct acknowledgement {
	/* A probe's, which its answer repeats: the time, and how many packets were sent before. */
	uint32_t probe_us;
	uint32_t probe_order;
	struct stream_ack {
		uint32_t expected;
		uint32_t window;
		uint64_t early[WINDOW_MAX / 64]; /* a bit for each sequence number, modulo 256 */
	} streams[STREAMS];
};

/* Only the fields that its kind has are set. */
struct packet {
	uint8_t kind, flags;
	uint8_t full; /* KIND_FULL or 0 */
	uint8_t code; /* enum status, enum lane_step or enum adv_atomic_op */
	uint8_t type; /* enum adv_atomic_type */
	uint32_t sequence;
	uint32_t ack; /* the next request that its sender expects */
	uint32_t payload_bytes;
	uint64_t token;
	const uint8_t *payload;
	uint64_t id, tag, data;
	uint64_t length; /* of a request: that of all its bytes, wherever they are */
	uint32_t span_count, window_count;
	union {
		struct {
			struct adv_span spans[ADV_IOV_MAX]; /* in regions */
			struct adv_span windows[ADV_IOV_MAX]; /* registered for a lane */
		};
		struct hello hello;
		struct acknowledgement acknowledgement;
		struct adv_address address; /* of a lane */
	};
};

static inline enum stream_id stream_of(enum packet_kind kind)
{
	return kind >= PACKET_GRANT ? REPLIES : REQUESTS;
}

static inline void packet_put_header(uint8_t *to, uint8_t kind, uint8_t flags, uint64_t token,
				     uint32_t sequence, uint32_t ack)
{
	const uint64_t words[] = { htole64(kind | (uint64_t)flags << 8 | token << 16),
				   htole64(sequence | (uint64_t)ack << 32) };

	memcpy(to, words, HEADER_BYTES);
}

static inline uint8_t *packet_put_word(uint8_t *to, uint64_t word)
{
	word = htole64(word);
	memcpy(to, &word, sizeof(word));
	return to + sizeof(word);
}

static inline uint32_t packet_envelope_bytes(uint32_t flags)
{
	return (flags & FLAG_TAGGED ? 8 : 0) + (flags & FLAG_DATA ? 8 : 0);
}

/* The body of a message that is whole in one packet, and awaits nothing. Returns its end. */
static inline uint8_t *packet_put_envelope(uint8_t *to, uint32_t flags, uint64_t tag, uint64_t data)
{
	if (flags & FLAG_TAGGED)
		to = packet_put_word(to, tag);
	return flags & FLAG_DATA ? packet_put_word(to, data) : to;
}

/* Writes at most BODY_BYTES_MAX, and returns how many. */
uint32_t packet_put_body(uint8_t *to, const struct packet *packet);

static inline uint64_t packet_word(const uint8_t *at)
{
	uint64_t word;

	memcpy(&word, at, sizeof(word));
	return le64toh(word);
}

/* Reads back the tag and the data of a message's body, which was written with `packet->flags`. */
void packet_take_envelope(const uint8_t *body, struct packet *packet);

/*
 * In a ring a seal follows the packet: 16 bits of its sequence number, 16 of its length and 32 of
 * its hash. Verbs does not say in which order the bytes of a WRITE land, so only the hash shows
 * that all have.
 */
#define SEAL_BYTES 8U

void packet_seal(uint8_t *packet, uint32_t bytes, uint32_t sequence);

static inline bool seal_names(uint64_t seal, uint32_t sequence)
{
	return (uint16_t)seal == (uint16_t)sequence;
}

/* The packet in the `room_bytes` before `end`, or NULL if those do not fit the seal. */
const uint8_t *packet_unseal(const uint8_t *end, uint32_t room_bytes, uint64_t seal,
			     uint32_t *bytes);

/* For packet_parse(), which has read the header. */
bool packet_parse_body(const uint8_t *bytes, uint32_t length, struct packet *packet);

/* False unless the bytes are a sound packet. Its payload stays where it is. */
static inline bool packet_parse(const uint8_t *bytes, uint32_t length, struct packet *packet)
{
	uint32_t start = HEADER_BYTES;
	uint64_t first, second;

	if (unlikely(length < HEADER_BYTES || length > PACKET_BYTES_MAX))
		return false;
	first = packet_word(bytes);
	second = packet_word(bytes + 8);
	packet->kind = (uint8_t)(first & ~KIND_FULL);
	packet->full = first & KIND_FULL;
	packet->flags = (uint8_t)(first >> 8);
	packet->token = first >> 16;
	packet->sequence = (uint32_t)second;
	packet->ack = (uint32_t)(second >> 32);
	if (unlikely(packet->kind != PACKET_MESSAGE || packet->flags & ~SHORT_MESSAGE_FLAGS))
		return packet_parse_body(bytes, length, packet);

	start += packet_envelope_bytes(packet->flags);
	if (unlikely(length < start))
		return false;
	packet->id = 0;
	packet->tag = packet->flags & FLAG_TAGGED ? packet_word(bytes + HEADER_BYTES) : 0;
	packet->data = packet->flags & FLAG_DATA ? packet_word(bytes + start - 8) : 0;
	packet->payload = bytes + start;
	packet->length = packet->payload_bytes = length - start;
	return true;
}
