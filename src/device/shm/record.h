/* What one process writes into another's ring. */
#pragma once
#include "device/core/atomic.h"
#include "device/core/caps.h"
#include "device/verbs/opcode.h"

#define FRAGMENT_BYTES (16U * 1024)

/* A kind below these is a request's opcode: the record is a request, or a fragment of one. */
enum record_kind {
	RECORD_DATAGRAM = OPCODE_COUNT,
	RECORD_NOTICE, /* has a struct notice */
	RECORD_CONTACT, /* a first request has reached a QP in RTR */
	RECORD_JOB, /* see assist.h */
	RECORD_PATH, /* has a struct path_header; see path.c */
};

enum record_flags {
	RECORD_SOLICITED = IBV_SEND_SOLICITED,
	RECORD_LAST = 1,
	RECORD_RELIABLE = 2, /* it belongs to a round, and is acknowledged; see ring.h */
	RECORD_HAS_IMM = 8, /* of a datagram */
	RECORD_HAS_GRH = 16, /* of a datagram, whose payload then starts with it */
	RECORD_HELD = 32, /* either end has taken an SRQ's receive for it, and not finished */
};

/* What all records of a connection have in common. */
struct record_address {
	uint32_t qp_num, source_qp_num;
	uint16_t epoch; /* of the QP that it is for */
	union {
		struct {
			uint16_t srq, srq_epoch; /* the index is NO_INDEX without an SRQ */
			uint16_t round; /* ring_publish_request() fills it in */
		};
		struct {
			uint16_t source_lid, service_level, path_bits; /* of a datagram */
		};
	};
};

/* It starts a cache line, of which it leaves 32 bytes for the payload. */
struct record {
	_Atomic uint32_t stamp; /* released last by ring_publish(); acquired by ring_peek() */
	uint8_t kind;
	uint8_t flags;
	uint16_t payload_bytes;
	union {
		__be32 imm;
		uint32_t invalidate_rkey;
		uint32_t message_bytes; /* in a fragment that is not the last */
	};
	union {
		uint32_t offset_bytes; /* of the payload within the message */
		uint32_t qkey;
	};
	struct record_address to;
	char payload[];
};

/*
 * The payload of a WRITE, a READ or an atomic. The rest is the bytes, or the operands. The
 * responder puts its response there, so a response needs no record and no room of its own.
 */
struct remote_request {
	struct ibv_sge range;
	char rest[];
};

/* The requester has placed a message itself, or found that its request ends the responder. */
struct notice {
	_Atomic uint32_t state; /* the responder takes it, unless the requester cancels it first */
	uint32_t opcode, cause, slot;
};

#define SLOT_HELD UINT32_MAX /* whichever the responder has taken for a message in fragments */

enum { NOTICE_OPEN, NOTICE_TAKEN, NOTICE_CANCELLED };

#define MAX_PAYLOAD_BYTES (FRAGMENT_BYTES + sizeof(struct remote_request))

/*
 * The reader's processor prefetches past the end of a payload, and would take the lines of the next
 * record away from its writer. So a gap follows where that is a large part of the record.
 */
#define LEAST_SPACED_BYTES 1024U
#define MOST_GAP_BYTES 2048U

static inline uint32_t record_bytes(uint32_t payload_bytes)
{
	if (unlikely(payload_bytes - LEAST_SPACED_BYTES < FRAGMENT_BYTES - LEAST_SPACED_BYTES))
		payload_bytes += min_u32(payload_bytes / 2, MOST_GAP_BYTES);
	return (uint32_t)align_up(sizeof(struct record) + payload_bytes, CACHE_LINE);
}
