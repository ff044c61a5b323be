/* Encodes bodies, and decodes and checks packets. All numbers are little-endian. */
#include "endpoint/protocol/packet.h"

#define XXH_INLINE_ALL
#include <isa-l/crc.h>
#include <xxhash.h>

#include "base/vectors.h"
#include "endpoint/protocol/arithmetic.h"

/* The fields of a body, in the order in which they stand. */
enum field {
	HAS_ID = 1 << 0,
	HAS_ENVELOPE = 1 << 1, /* the tag and the data, each if its flag is set */
	HAS_LENGTH = 1 << 2,
	HAS_CODE = 1 << 3,
	HAS_SPANS = 1 << 4,
	HAS_WINDOWS = 1 << 5,
	HAS_ADDRESS = 1 << 6,
	HAS_PAYLOAD = 1 << 7,
};

#define ANY_REPLY (FLAG_ACK_NOW | FLAG_TO_TARGET)

static const struct {
	uint8_t fields, flags;
} layouts[PACKET_KINDS] = {
	[PACKET_ACK] = { 0, FLAG_PROBE | FLAG_ANSWER | FLAG_REFUSED },
	[PACKET_MESSAGE] = { HAS_ENVELOPE | HAS_PAYLOAD, FLAG_ACK_NOW | FLAG_TAGGED | FLAG_DATA |
								 FLAG_LONG | FLAG_HELD |
								 FLAG_AWAITED },
	[PACKET_WRITE] = { HAS_ID | HAS_ENVELOPE | HAS_SPANS | HAS_PAYLOAD,
			   FLAG_ACK_NOW | FLAG_DATA | FLAG_LONG | FLAG_HELD },
	[PACKET_READ] = { HAS_ID | HAS_SPANS | HAS_WINDOWS, FLAG_ACK_NOW },
	[PACKET_ATOMIC] = { HAS_ID | HAS_ENVELOPE | HAS_CODE | HAS_SPANS | HAS_PAYLOAD,
			    FLAG_ACK_NOW | FLAG_DATA | FLAG_FETCH },
	[PACKET_MORE] = { HAS_PAYLOAD, FLAG_ACK_NOW },
	[PACKET_GRANT] = { HAS_ID | HAS_LENGTH | HAS_WINDOWS, FLAG_ACK_NOW },
	[PACKET_DATA] = { HAS_ID | HAS_PAYLOAD, ANY_REPLY },
	[PACKET_PLACED] = { HAS_ID, ANY_REPLY },
	[PACKET_RESULT] = { HAS_ID | HAS_CODE, FLAG_ACK_NOW },
	[PACKET_LANE] = { HAS_ID | HAS_CODE | HAS_ADDRESS, FLAG_ACK_NOW },
	[PACKET_RING] = { HAS_ID | HAS_LENGTH | HAS_WINDOWS, FLAG_ACK_NOW },
};

static inline uint32_t fields_of(const struct packet *packet)
{
	uint32_t fields = layouts[packet->kind].fields;

	if (packet->kind != PACKET_MESSAGE)
		return fields;
	return fields | (packet->flags & FLAG_AWAITED ? HAS_ID : 0) |
	       (packet->flags & (FLAG_LONG | FLAG_HELD) ? HAS_LENGTH : 0);
}

static uint8_t *put(uint8_t *to, uint64_t value, size_t bytes)
{
	value = htole64(value);
	return mempcpy(to, &value, bytes);
}

static uint8_t *put_spans(uint8_t *to, const struct adv_span *spans, uint32_t count)
{
	to = put(to, count, 1);
	for (uint32_t i = 0; i < count; i++)
		to = put(put(put(to, spans[i].address, 8), spans[i].length, 8), spans[i].key, 8);
	return to;
}

static uint8_t *put_hello(uint8_t *to, const struct hello *hello)
{
	to = put(put(put(to, hello->version, 1), hello->step, 1), hello->token, 6);
	to = mempcpy(to, &hello->address, sizeof(hello->address));
	to = put(to, hello->mtu_bytes, 2);
	return put(put(to, hello->expected[REQUESTS], 4), hello->expected[REPLIES], 4);
}

static uint8_t *put_acknowledgement(uint8_t *to, const struct acknowledgement *ack)
{
	to = put(put(to, ack->probe_us, 4), ack->probe_order, 4);
	for (const struct stream_ack *stream = ack->streams; stream < ack->streams + STREAMS;
	     stream++) {
		to = put(put(to, stream->expected, 4), stream->window, 4);
		for (size_t i = 0; i < ARRAY_SIZE(stream->early); i++)
			to = put(to, stream->early[i], 8);
	}
	return to;
}

uint32_t packet_put_body(uint8_t *start, const struct packet *packet)
{
	uint32_t fields = fields_of(packet);
	uint8_t *to = start;

	if (packet->kind == PACKET_HELLO)
		to = put_hello(to, &packet->hello);
	if (packet->kind == PACKET_ACK)
		to = put_acknowledgement(to, &packet->acknowledgement);
	if (fields & HAS_ID)
		to = put(to, packet->id, 8);
	if (fields & HAS_ENVELOPE)
		to = packet_put_envelope(to, packet->flags, packet->tag, packet->data);
	if (fields & HAS_LENGTH)
		to = put(to, packet->length, 8);
	if (fields & HAS_CODE)
		to = put(put(to, packet->code, 1), packet->type, 1);
	if (fields & HAS_SPANS)
		to = put_spans(to, packet->spans, packet->span_count);
	if (fields & HAS_WINDOWS)
		to = put_spans(to, packet->windows, packet->window_count);
	if (fields & HAS_ADDRESS)
		to = mempcpy(to, &packet->address, sizeof(packet->address));
	return (uint32_t)(to - start);
}

void packet_take_envelope(const uint8_t *body, struct packet *packet)
{
	const uint8_t *start = body + (fields_of(packet) & HAS_ID ? 8 : 0);

	packet->tag = packet->flags & FLAG_TAGGED ? packet_word(start) : 0;
	packet->data = packet->flags & FLAG_DATA
			       ? packet_word(start + packet_envelope_bytes(packet->flags) - 8)
			       : 0;
}

/* Each is several times as fast as the other on its side of the bound. */
static inline uint32_t hash_of(const uint8_t *packet, uint32_t bytes)
{
	uint32_t crc;

	if (likely(bytes <= 128))
		return (uint32_t)XXH3_64bits(packet, bytes);
	crc = crc32_gzip_refl(0, packet, bytes);
	vectors_tidy();
	return crc;
}

void packet_seal(uint8_t *packet, uint32_t bytes, uint32_t sequence)
{
	packet_put_word(packet + bytes,
			(uint16_t)sequence | bytes << 16 | (uint64_t)hash_of(packet, bytes) << 32);
}

const uint8_t *packet_unseal(const uint8_t *end, uint32_t room_bytes, uint64_t seal,
			     uint32_t *bytes)
{
	*bytes = (uint32_t)seal >> 16;
	if (*bytes > room_bytes || hash_of(end - *bytes, *bytes) != seal >> 32)
		return NULL;
	return end - *bytes;
}

/* Reading past the end gives zeros, and is found out afterwards. */
struct reader {
	const uint8_t *at, *end;
	bool bad;
};

static inline void take_bytes(struct reader *reader, void *to, size_t bytes)
{
	if (unlikely((size_t)(reader->end - reader->at) < bytes)) {
		reader->bad = true;
		memset(to, 0, bytes);
		return;
	}
	memcpy(to, reader->at, bytes);
	reader->at += bytes;
}

static inline uint64_t take(struct reader *reader, size_t bytes)
{
	uint64_t value = 0;

	take_bytes(reader, &value, bytes);
	return le64toh(value);
}

/* Returns their length together. */
static uint64_t take_spans(struct reader *reader, struct adv_span *spans, uint32_t *count)
{
	uint64_t length = 0;

	*count = (uint32_t)take(reader, 1);
	reader->bad |= *count > ADV_IOV_MAX;
	for (uint32_t i = 0; i < *count && !reader->bad; i++) {
		spans[i].address = take(reader, 8);
		spans[i].length = take(reader, 8);
		spans[i].key = take(reader, 8);
		reader->bad |= __builtin_add_overflow(length, spans[i].length, &length);
	}
	return length;
}

/* Every version begins alike, up to the address, so that any two can tell each other apart. */
static bool take_hello(struct reader *reader, struct hello *hello)
{
	*hello = (struct hello){ .version = (uint8_t)take(reader, 1) };
	hello->step = (uint8_t)take(reader, 1);
	hello->token = take(reader, 6);
	take_bytes(reader, &hello->address, sizeof(hello->address));
	if (hello->version != PROTOCOL_VERSION)
		return !reader->bad;
	hello->mtu_bytes = (uint16_t)take(reader, 2);
	hello->expected[REQUESTS] = (uint32_t)take(reader, 4);
	hello->expected[REPLIES] = (uint32_t)take(reader, 4);
	return !reader->bad && hello->step < HELLO_STEPS && hello->mtu_bytes >= PACKET_BYTES_MIN;
}

static bool take_acknowledgement(struct reader *reader, struct acknowledgement *ack)
{
	ack->probe_us = (uint32_t)take(reader, 4);
	ack->probe_order = (uint32_t)take(reader, 4);
	for (struct stream_ack *stream = ack->streams; stream < ack->streams + STREAMS; stream++) {
		stream->expected = (uint32_t)take(reader, 4);
		stream->window = (uint32_t)take(reader, 4);
		for (size_t i = 0; i < ARRAY_SIZE(stream->early); i++)
			stream->early[i] = take(reader, 8);
		reader->bad |= !stream->window || stream->window > WINDOW_MAX;
	}
	return !reader->bad;
}

/* Whether the bytes that a message or a write announces agree with those that it brings. */
static bool brings_its_length(const struct packet *packet)
{
	if (packet->flags & FLAG_HELD)
		return !(packet->flags & FLAG_LONG) && !packet->payload_bytes && packet->length &&
		       (packet->kind == PACKET_WRITE || packet->flags & FLAG_AWAITED);
	if (packet->flags & FLAG_LONG)
		return packet->payload_bytes <= packet->length && packet->length <= EAGER_BYTES_MAX;
	return packet->payload_bytes == packet->length;
}

static bool is_sound_atomic(const struct packet *packet)
{
	uint32_t element = arithmetic_bytes(packet->code, packet->type);

	if (!element || !packet->length || packet->length > ADV_ATOMIC_BYTES_MAX)
		return false;
	for (uint32_t i = 0; i < packet->span_count; i++)
		if (packet->spans[i].length % element)
			return false;
	return packet->payload_bytes == packet->length * arithmetic_inputs(packet->code);
}

static bool parse_body(struct reader *reader, struct packet *packet)
{
	uint32_t fields = fields_of(packet);

	if (packet->kind == PACKET_HELLO)
		return take_hello(reader, &packet->hello);
	if (packet->flags & ~layouts[packet->kind].flags)
		return false;
	if (packet->kind == PACKET_ACK)
		return take_acknowledgement(reader, &packet->acknowledgement);

	packet->id = fields & HAS_ID ? take(reader, 8) : 0;
	packet->tag = packet->flags & FLAG_TAGGED ? take(reader, 8) : 0;
	packet->data = packet->flags & FLAG_DATA ? take(reader, 8) : 0;
	packet->length = fields & HAS_LENGTH ? take(reader, 8) : 0;
	packet->code = fields & HAS_CODE ? (uint8_t)take(reader, 1) : 0;
	packet->type = fields & HAS_CODE ? (uint8_t)take(reader, 1) : 0;
	packet->span_count = packet->window_count = 0;
	if (fields & HAS_SPANS)
		packet->length = take_spans(reader, packet->spans, &packet->span_count);
	if (fields & HAS_WINDOWS &&
	    take_spans(reader, packet->windows, &packet->window_count) != packet->length)
		reader->bad |= packet->window_count > 0;
	if (fields & HAS_ADDRESS)
		take_bytes(reader, &packet->address, sizeof(packet->address));
	packet->payload = reader->at;
	packet->payload_bytes = (uint32_t)(reader->end - reader->at);
	if (reader->bad || (packet->payload_bytes && !(fields & HAS_PAYLOAD)))
		return false;

	switch (packet->kind) {
	case PACKET_MESSAGE:
		if (!(fields & HAS_LENGTH))
			packet->length = packet->payload_bytes;
		return brings_its_length(packet);
	case PACKET_WRITE:
		return brings_its_length(packet);
	case PACKET_ATOMIC:
		return is_sound_atomic(packet);
	case PACKET_GRANT:
		return packet->length;
	case PACKET_RESULT:
		return packet->code < STATUSES;
	case PACKET_LANE:
		return packet->code < LANE_STEPS;
	default:
		return true;
	}
}

bool packet_parse_body(const uint8_t *bytes, uint32_t length, struct packet *packet)
{
	struct reader reader = { bytes + HEADER_BYTES, bytes + length, false };

	return packet->kind < PACKET_KINDS && parse_body(&reader, packet);
}
