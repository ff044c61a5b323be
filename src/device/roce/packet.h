/* InfiniBand transport packets, as RoCEv2 carries them in UDP. Only packet.c knows their bytes. */
#pragma once
#include "device/core/caps.h"
#include "device/verbs/cause.h"

#include <infiniband/verbs.h>

#define BTH_BYTES 12U
#define ICRC_BYTES 4U
#define MAX_HEADER_BYTES 44U /* BTH, XRCETH and AtomicETH */
#define MAX_PACKET_BYTES (MAX_HEADER_BYTES + MTU_BYTES + ICRC_BYTES)

enum transport { TRANSPORT_RC = 0, TRANSPORT_UC = 1, TRANSPORT_UD = 3, TRANSPORT_XRC = 5 };

enum operation {
	OP_SEND_FIRST,
	OP_SEND_MIDDLE,
	OP_SEND_LAST,
	OP_SEND_LAST_IMM,
	OP_SEND_ONLY,
	OP_SEND_ONLY_IMM,
	OP_WRITE_FIRST,
	OP_WRITE_MIDDLE,
	OP_WRITE_LAST,
	OP_WRITE_LAST_IMM,
	OP_WRITE_ONLY,
	OP_WRITE_ONLY_IMM,
	OP_READ,
	OP_RESPONSE_FIRST,
	OP_RESPONSE_MIDDLE,
	OP_RESPONSE_LAST,
	OP_RESPONSE_ONLY,
	OP_ACKNOWLEDGE,
	OP_ATOMIC_ACKNOWLEDGE,
	OP_COMPARE_SWAP,
	OP_FETCH_ADD,
	OP_UNSUPPORTED, /* any other request on a reliable connection; a responder refuses it */
	OP_SEND_LAST_INV,
	OP_SEND_ONLY_INV,
	OP_COUNT,
};

enum operation_trait {
	IS_FIRST = 1 << 0,
	IS_LAST = 1 << 1,
	IS_SEND = 1 << 2,
	IS_WRITE = 1 << 3,
	IS_RESPONSE = 1 << 4, /* it goes to the requester */
	HAS_RETH = 1 << 5,
	HAS_ATOMIC = 1 << 6,
	HAS_AETH = 1 << 7,
	HAS_ORIGINAL = 1 << 8,
	HAS_IMM = 1 << 9,
	HAS_PAYLOAD = 1 << 10,
	HAS_IETH = 1 << 11,
};

extern const uint16_t operation_traits[OP_COUNT];

/* The top three bits of an AETH's syndrome; the rest has a NAK's code. */
enum {
	SYNDROME_KIND = 0xe0,
	SYNDROME_ACK = 0x00,
	SYNDROME_RNR = 0x20,
	SYNDROME_NAK = 0x60,
	SYNDROME_NO_CREDITS = 0x1f,
};

/* Only the fields of the headers that the operation has mean anything. */
struct packet {
	uint8_t transport, operation;
	bool solicited, wants_ack;
	uint32_t qp_num, psn;
	uint32_t qkey, source_qp_num; /* DETH */
	uint32_t srq_num; /* XRCETH */
	struct ibv_sge range; /* RETH or AtomicETH */
	uint64_t swap_add, compare;
	uint8_t syndrome;
	uint32_t msn;
	uint64_t original;
	__be32 imm;
	uint32_t invalidate_rkey; /* IETH */
	uint32_t payload_bytes;
	const char *payload; /* when it was received */
};

static inline uint32_t packet_traits(const struct packet *packet)
{
	return operation_traits[packet->operation];
}

/* The operation for one packet of a SEND or a WRITE. */
static inline uint8_t message_operation(bool writes, bool first, bool last, bool with_imm)
{
	uint8_t place = last ? (first ? OP_SEND_ONLY : OP_SEND_LAST) + with_imm
			     : (first ? OP_SEND_FIRST : OP_SEND_MIDDLE);

	return (uint8_t)(place + (writes ? OP_WRITE_FIRST : 0));
}

/* How far `psn` is ahead of `base`, in the 24 bits that the wire has. */
static inline int32_t psn_distance(uint32_t psn, uint32_t base)
{
	return (int32_t)((psn - base) << 8) >> 8;
}

/* The whole length, with padding and ICRC. */
uint32_t packet_bytes(const struct packet *packet);

/* Writes the headers and the padding, and returns where the payload goes. */
char *packet_encode(const struct packet *packet, char *bytes);

/* False if it is not a packet that we know. The ICRC is the caller's to check. */
bool packet_decode(struct packet *packet, const char *bytes, uint32_t length);
