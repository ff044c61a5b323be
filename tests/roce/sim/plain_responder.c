/* A go-back-N responder, which also checks that requests keep to the standard. */
#include "plain.h"

struct resource {
	uint32_t psn, packets;
	struct ibv_sge range;
	uint64_t original;
};

static struct plain_responder {
	uint32_t host, mtu_bytes, rd_atomic;
	struct stream *stream;
	uint32_t expected;
	bool silent; /* a NAK has been sent for `expected` */
	uint32_t message, offset_bytes;
	struct ibv_sge range;
	struct resource resources[MAX_RD_ATOMIC];
	uint32_t resource_count;
} plain;

static char message[MIB];

static void respond(struct packet packet)
{
	packet.qp_num = plain.stream->from->qp->qp_num;
	network_send(plain.host, plain.stream->from->host, &packet);
}

static void acknowledge(uint8_t syndrome, uint32_t psn)
{
	respond((struct packet){ .operation = OP_ACKNOWLEDGE, .psn = psn, .syndrome = syndrome });
}

static void answer(const struct packet *request, const struct resource *resource)
{
	uint32_t length = request->range.length, psn = request->psn, at = 0;

	if (request->operation != OP_READ) {
		respond((struct packet){ .operation = OP_ATOMIC_ACKNOWLEDGE,
					 .psn = psn,
					 .original = resource->original });
		return;
	}
	do {
		uint32_t bytes = min_u32(length - at, plain.mtu_bytes);
		uint8_t operation = at + bytes == length
					    ? (at ? OP_RESPONSE_LAST : OP_RESPONSE_ONLY)
					    : (at ? OP_RESPONSE_MIDDLE : OP_RESPONSE_FIRST);

		respond((struct packet){ .operation = operation,
					 .psn = psn++,
					 .payload_bytes = bytes,
					 .payload = (const char *)(uintptr_t)request->range.addr +
						    at });
		at += bytes;
	} while (at < length);
}

static void take_duplicate(const struct packet *packet)
{
	if (packet_traits(packet) & (IS_SEND | IS_WRITE)) {
		acknowledge(SYNDROME_ACK, plain.expected - 1);
		return;
	}
	for (uint32_t i = 0; i < plain.rd_atomic; i++) {
		const struct resource *resource = &plain.resources[i];
		uint32_t ahead = (packet->psn - resource->psn) & PSN_MASK;

		if (ahead >= resource->packets)
			continue;
		require(packet->range.addr == resource->range.addr + ahead * plain.mtu_bytes);
		require(packet->range.length <= resource->range.length - ahead * plain.mtu_bytes);
		answer(packet, resource);
	}
}

static void take_question(const struct packet *packet)
{
	struct resource *resource = &plain.resources[plain.resource_count++ % plain.rd_atomic];
	uint32_t packets =
		max_u32((packet->range.length + plain.mtu_bytes - 1) / plain.mtu_bytes, 1);

	*resource = (struct resource){ packet->psn, packets, .range = packet->range };
	if (packet->operation != OP_READ) {
		uint64_t *word = (uint64_t *)(uintptr_t)packet->range.addr;

		resource->original = *word;
		if (packet->operation == OP_FETCH_ADD)
			*word += packet->swap_add;
		else if (*word == packet->compare)
			*word = packet->swap_add;
	}
	plain.expected += packets;
	answer(packet, resource);
}

static void take_packet(const struct packet *packet)
{
	uint32_t traits = packet_traits(packet);
	bool completes = (traits & IS_LAST) && (traits & (IS_SEND | HAS_IMM));

	if (completes && random_up_to(&network.random, 999) < plain.stream->load.late_receives &&
	    (traits & (IS_FIRST | IS_WRITE))) {
		plain.silent = true;
		acknowledge(SYNDROME_RNR | 1, plain.expected);
		return;
	}
	if (traits & IS_FIRST) {
		plain.offset_bytes = 0;
		plain.range = packet->range;
	}
	require((traits & IS_LAST) || packet->payload_bytes == plain.mtu_bytes);
	memcpy((traits & IS_SEND ? message : (char *)(uintptr_t)plain.range.addr) +
		       plain.offset_bytes,
	       packet->payload, packet->payload_bytes);
	plain.offset_bytes += packet->payload_bytes;
	plain.message = traits & IS_LAST ? 0 : traits & (IS_SEND | IS_WRITE);
	require(plain.message || (traits & IS_SEND) || plain.offset_bytes == plain.range.length);
	if (completes)
		stream_deliver(
			plain.stream,
			&(struct ibv_wc){ .opcode = traits & IS_SEND ? IBV_WC_RECV
								     : IBV_WC_RECV_RDMA_WITH_IMM,
					  .byte_len = plain.offset_bytes,
					  .imm_data = packet->imm,
					  .wc_flags = traits & HAS_IMM ? IBV_WC_WITH_IMM : 0 },
			message);
	if (packet->wants_ack)
		acknowledge(SYNDROME_ACK, plain.expected);
	plain.expected++;
}

static void take(const struct packet *packet)
{
	int32_t distance = psn_distance(packet->psn, plain.expected);
	uint32_t traits = packet_traits(packet), kind = traits & (IS_SEND | IS_WRITE);

	if (packet->qp_num != PLAIN_QP_NUM)
		return;
	if (distance < 0) {
		take_duplicate(packet);
	} else if (distance > 0) {
		if (!plain.silent)
			acknowledge(SYNDROME_NAK | NAK_SEQUENCE, plain.expected);
		plain.silent = true;
	} else {
		require(plain.message == (traits & IS_FIRST ? 0 : kind));
		plain.silent = false;
		(kind ? take_packet : take_question)(packet);
	}
}

void plain_responder_start(uint32_t host, struct stream *stream, const struct terms *terms)
{
	plain = (struct plain_responder){ host, mtu_bytes(terms->mtu), terms->rd_atomic, stream,
					  .expected = terms->psn };
	network.to[host].peer = take;
}
