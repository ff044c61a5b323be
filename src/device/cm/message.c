/* Encodes and decodes connection management messages. Nothing else reads their bytes. */
#include "device/cm/message.h"

#define HEADER_BYTES 24
#define TRANSACTION_AT 8
#define ATTRIBUTE_AT 16
#define FIRST_ATTRIBUTE 0x10 /* REQ's; the others follow in the order of enum cm_kind */

/* Base version 1, the class of communication management, its version 2, and the method Send. */
static const uint8_t preamble[] = { 1, 7, 2, 3 };

/* The IP header of annex A11. An IPv4 address stands at the end of its 16 bytes, after zeros. */
enum { IP_VERSION_AT = 1, IP_PORT_AT = 2, IP_SENDER_AT = 4, IP_RECEIVER_AT = 20 };

/* A run of bits after the header: a member of the message or, if `size` is 0, a constant. */
struct field {
	uint16_t bit, width;
	uint16_t offset, size;
	uint16_t constant;
};

#define FIELD(member, byte, bit, width)                                         \
	{                                                                       \
		(byte) * 8 + (bit), width, offsetof(struct cm_message, member), \
			sizeof((struct cm_message){ 0 }.member), 0              \
	}
#define CONSTANT(value, byte, bit, width)              \
	{                                              \
		(byte) * 8 + (bit), width, 0, 0, value \
	}
#define BOTH_IDS FIELD(sender_id, 0, 0, 32), FIELD(receiver_id, 4, 0, 32)

#define PERMISSIVE_LID 0xffff
#define FULL_PKEY 0xffff
#define MOST_RETRIES 15
#define RESPONSE_TIMEOUT 20 /* 4.3 s, as Linux gives */

static const struct field req[] = {
	FIELD(sender_id, 0, 0, 32),
	FIELD(offered_mtu, 4, 0, 4),
	FIELD(service, 8, 0, 64),
	FIELD(guid, 16, 0, 64),
	FIELD(qp_num, 32, 0, 24),
	FIELD(responder_resources, 35, 0, 8),
	FIELD(initiator_depth, 39, 0, 8),
	CONSTANT(RESPONSE_TIMEOUT, 43, 0, 5),
	FIELD(transport, 43, 5, 2),
	FIELD(flow_control, 43, 7, 1),
	FIELD(psn, 44, 0, 24),
	CONSTANT(RESPONSE_TIMEOUT, 47, 0, 5),
	FIELD(retry_count, 47, 5, 3),
	CONSTANT(FULL_PKEY, 48, 0, 16),
	FIELD(mtu, 50, 0, 4),
	FIELD(rnr_retry_count, 50, 5, 3),
	CONSTANT(MOST_RETRIES, 51, 0, 4),
	FIELD(srq, 51, 4, 1),
	FIELD(extended_transport, 51, 5, 3),
	CONSTANT(PERMISSIVE_LID, 52, 0, 16),
	FIELD(receiver_lid, 54, 0, 16),
	FIELD(sender_gid, 56, 0, 128),
	FIELD(receiver_gid, 72, 0, 128),
	CONSTANT(IBV_RATE_MAX, 91, 2, 6),
	FIELD(traffic_class, 92, 0, 8),
	FIELD(hop_limit, 93, 0, 8),
	FIELD(ack_timeout, 95, 0, 5),
};

static const struct field mra[] = {
	BOTH_IDS,
	FIELD(subject, 8, 0, 2),
	FIELD(response_timeout, 9, 0, 5),
};

static const struct field rej[] = { BOTH_IDS, FIELD(subject, 8, 0, 2), FIELD(status, 10, 0, 16) };

static const struct field rep[] = {
	BOTH_IDS,
	FIELD(qp_num, 12, 0, 24),
	FIELD(xrc_qp_num, 16, 0, 24),
	FIELD(psn, 20, 0, 24),
	FIELD(responder_resources, 24, 0, 8),
	FIELD(initiator_depth, 25, 0, 8),
	FIELD(flow_control, 26, 7, 1),
	FIELD(rnr_retry_count, 27, 0, 3),
	FIELD(srq, 27, 3, 1),
	FIELD(offered_mtu, 27, 4, 4),
	FIELD(guid, 28, 0, 64),
};

static const struct field ids_alone[] = { BOTH_IDS };

/* The QP is the receiver's. */
static const struct field dreq[] = { BOTH_IDS, FIELD(qp_num, 8, 0, 24) };

static const struct field sidr_req[] = {
	FIELD(sender_id, 0, 0, 32),
	CONSTANT(FULL_PKEY, 4, 0, 16),
	FIELD(receiver_lid, 6, 0, 16),
	FIELD(service, 8, 0, 64),
};

static const struct field sidr_rep[] = {
	FIELD(receiver_id, 0, 0, 32), FIELD(status, 4, 0, 8), FIELD(qp_num, 8, 0, 24),
	FIELD(service, 12, 0, 64),    FIELD(qkey, 20, 0, 32),
};

/* What a REJ adds for two of its reasons, after the length of that in bytes. */
static const struct field rej_timeout[] = { CONSTANT(8, 9, 0, 7), FIELD(guid, 12, 0, 64) };
static const struct field rej_mtu[] = { CONSTANT(1, 9, 0, 7), FIELD(mtu, 12, 0, 4) };

struct fields {
	const struct field *first;
	size_t count;
};

#define ALL(array)                       \
	{                                \
		array, ARRAY_SIZE(array) \
	}

static const struct layout {
	struct fields fields;
	uint8_t addresses_at; /* 0 for none */
	uint8_t private_at; /* 0 for none; it runs to the end */
} layouts[CM_KINDS] = {
	[CM_REQ] = { ALL(req), 140, 140 + CM_OPENING_BYTES },
	[CM_MRA] = { ALL(mra), 0, 0 },
	[CM_REJ] = { ALL(rej), 0, 84 },
	[CM_REP] = { ALL(rep), 0, 36 },
	[CM_RTU] = { ALL(ids_alone), 0, 0 },
	[CM_DREQ] = { ALL(dreq), 0, 0 },
	[CM_DREP] = { ALL(ids_alone), 0, 0 },
	[CM_SIDR_REQ] = { ALL(sidr_req), 16, 16 + CM_OPENING_BYTES },
	[CM_SIDR_REP] = { ALL(sidr_rep), 0, 96 },
};

static struct fields additional_fields(const struct cm_message *message)
{
	if (message->kind == CM_REJ && message->status == CM_REJ_TIMEOUT)
		return (struct fields)ALL(rej_timeout);
	if (message->kind == CM_REJ && message->status == CM_REJ_INVALID_MTU)
		return (struct fields)ALL(rej_mtu);
	return (struct fields){ 0 };
}

uint8_t cm_private_bytes(enum cm_kind kind)
{
	uint8_t at = layouts[kind].private_at;

	return at ? (uint8_t)(MAD_BYTES - HEADER_BYTES - at) : 0;
}

static uint64_t get_bits(const uint8_t *bytes, uint32_t bit, uint32_t width)
{
	uint64_t value = 0;

	for (uint32_t end = bit + width; bit < end; bit++)
		value = value << 1 | (bytes[bit / 8] >> (7 - bit % 8) & 1);
	return value;
}

/* Into bits that are zero. */
static void put_bits(uint8_t *bytes, uint32_t bit, uint32_t width, uint64_t value)
{
	for (; width--; bit++)
		bytes[bit / 8] |= (uint8_t)((value >> width & 1) << (7 - bit % 8));
}

static uint64_t load_member(const void *member, size_t size)
{
	return size == 1   ? *(const uint8_t *)member
	       : size == 2 ? *(const uint16_t *)member
	       : size == 4 ? *(const uint32_t *)member
			   : *(const uint64_t *)member;
}

static void store_member(void *member, size_t size, uint64_t value)
{
	if (size == 1)
		*(uint8_t *)member = (uint8_t)value;
	else if (size == 2)
		*(uint16_t *)member = (uint16_t)value;
	else if (size == 4)
		*(uint32_t *)member = (uint32_t)value;
	else
		*(uint64_t *)member = value;
}

static void put_fields(uint8_t *body, const struct cm_message *message, struct fields fields)
{
	for (size_t i = 0; i < fields.count; i++) {
		const struct field *field = &fields.first[i];
		const char *member = (const char *)message + field->offset;

		if (field->size > sizeof(uint64_t))
			memcpy(body + field->bit / 8, member, field->size);
		else
			put_bits(body, field->bit, field->width,
				 field->size ? load_member(member, field->size) : field->constant);
	}
}

static void get_fields(const uint8_t *body, struct cm_message *message, struct fields fields)
{
	for (size_t i = 0; i < fields.count; i++) {
		const struct field *field = &fields.first[i];
		char *member = (char *)message + field->offset;

		if (field->size > sizeof(uint64_t))
			memcpy(member, body + field->bit / 8, field->size);
		else if (field->size)
			store_member(member, field->size, get_bits(body, field->bit, field->width));
	}
}

static void put_addresses(uint8_t *header, const struct cm_message *message)
{
	size_t skip = gid_is_ipv4(&message->sender_ip) ? IPV4_IN_GID : 0;

	header[IP_VERSION_AT] = (skip ? 4 : 6) << 4;
	put_bits(header, IP_PORT_AT * 8, 16, message->sender_port);
	memcpy(header + IP_SENDER_AT + skip, message->sender_ip.raw + skip, 16 - skip);
	memcpy(header + IP_RECEIVER_AT + skip, message->receiver_ip.raw + skip, 16 - skip);
}

static void get_addresses(const uint8_t *header, struct cm_message *message)
{
	int version = header[IP_VERSION_AT] >> 4;

	memcpy(message->opening, header, CM_OPENING_BYTES);
	if (header[0] || (version != 4 && version != 6))
		return;
	memcpy(message->sender_ip.raw, header + IP_SENDER_AT, 16);
	memcpy(message->receiver_ip.raw, header + IP_RECEIVER_AT, 16);
	if (version == 4) {
		message->sender_ip = gid_from_ipv4(header + IP_SENDER_AT + IPV4_IN_GID);
		message->receiver_ip = gid_from_ipv4(header + IP_RECEIVER_AT + IPV4_IN_GID);
	}
	message->sender_port = (uint16_t)get_bits(header, IP_PORT_AT * 8, 16);
	message->has_addresses =
		gid_is_ipv4(&message->sender_ip) == gid_is_ipv4(&message->receiver_ip);
}

void cm_encode(const struct cm_message *message, uint8_t mad[MAD_BYTES])
{
	const struct layout *layout = &layouts[message->kind];
	uint8_t *body = mad + HEADER_BYTES;

	memset(mad, 0, MAD_BYTES);
	memcpy(mad, preamble, sizeof(preamble));
	put_bits(mad, TRANSACTION_AT * 8, 64, message->transaction);
	put_bits(mad, ATTRIBUTE_AT * 8, 16, FIRST_ATTRIBUTE + message->kind);
	put_fields(body, message, layout->fields);
	put_fields(body, message, additional_fields(message));
	if (layout->addresses_at && message->has_addresses)
		put_addresses(body + layout->addresses_at, message);
	else if (layout->addresses_at)
		memcpy(body + layout->addresses_at, message->opening, CM_OPENING_BYTES);
	memcpy(body + layout->private_at, message->private_data, cm_private_bytes(message->kind));
}

bool cm_decode(struct cm_message *message, const uint8_t mad[MAD_BYTES])
{
	uint64_t kind = get_bits(mad, ATTRIBUTE_AT * 8, 16) - FIRST_ATTRIBUTE;

	if (memcmp(mad, preamble, sizeof(preamble)) != 0 || kind >= CM_KINDS)
		return false;

	const struct layout *layout = &layouts[kind];
	const uint8_t *body = mad + HEADER_BYTES;

	memset(message, 0, sizeof(*message));
	message->kind = (enum cm_kind)kind;
	message->transaction = get_bits(mad, TRANSACTION_AT * 8, 64);
	get_fields(body, message, layout->fields);
	get_fields(body, message, additional_fields(message));
	if (layout->addresses_at)
		get_addresses(body + layout->addresses_at, message);
	memcpy(message->private_data, body + layout->private_at, cm_private_bytes(message->kind));
	return true;
}
