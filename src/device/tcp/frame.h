/* What a stream carries: frames, each a header and a payload. Only frame.c knows their bytes. */
#pragma once
#include "device/core/caps.h"
#include "device/verbs/cause.h"

#define FRAME_BYTES 48U
#define FRAME_VERSION 0x32564441U /* "ADV2" */
#define HELLO_BYTES (2 * sizeof(union ibv_gid))
#define MAX_FRAME_PAYLOAD_BYTES (1U << 20)
/* A frame with no more than this is taken in whole. Only requests and responses have more. */
#define WHOLE_PAYLOAD_BYTES (GRH_BYTES + MTU_BYTES)

enum frame_kind {
	FRAME_HELLO, /* opens a stream. Its payload is the caller's address, and the one called */
	FRAME_GREETING, /* a QP asks whether its peer is there */
	FRAME_WELCOME, /* the response to that, which may have a NAK */
	FRAME_REQUEST, /* or a part of one. The payload of an atomic is its two operands */
	FRAME_RESPONSE, /* or a part of one; acknowledges all before its PSN */
	FRAME_ACK, /* of all before its PSN. A NAK is about the request with that PSN */
	FRAME_DATAGRAM,
	FRAME_MAD,
};

enum frame_flag { FRAME_FIRST = 1 << 0, FRAME_SOLICITED = 1 << 1, FRAME_HAS_GRH = 1 << 2 };

enum nak {
	NAK_NONE,
	NAK_RNR = NAK_OPERATION + 1, /* after those of nak_of_cause() */
	NAK_AGAIN, /* the request is at fault, and has to come again now that it is the oldest */
	NAK_NO_QP, /* or none that is aimed at the sender: a stranger is not told which */
	NAK_IN_INIT,
	NAK_WRONG_PSN,
	NAK_USES_ROCE,
	NAK_KINDS,
};

struct frame {
	uint8_t kind, flags;
	union {
		uint8_t opcode;
		uint8_t nak;
		uint8_t qp_type; /* of a greeting */
	};
	union {
		uint8_t rnr_timer;
		uint8_t port; /* of adv0, to which a greeting or a datagram is sent */
		uint8_t traffic_class; /* of a hello */
	};
	uint32_t payload_bytes;
	uint32_t qp_num, source_qp_num;
	union {
		uint32_t psn; /* one for each work request */
		uint32_t qkey;
		uint32_t version; /* of a hello */
	};
	/* Changes when a requester starts again, and comes back in each response. */
	uint32_t attempt;
	uint32_t imm; /* in the host's order; or the key to invalidate */
	union {
		uint32_t srq_num;
		uint32_t service_level;
		uint32_t source_port; /* of a greeting */
		uint32_t service; /* of a management datagram that is a request */
	};
	union {
		uint32_t length; /* of the whole message */
		uint32_t slid;
	};
	union {
		uint32_t rkey;
		uint32_t dlid;
		uint32_t nonce; /* of the QP that greets or welcomes */
	};
	union {
		uint64_t address;
		uint64_t fabric; /* of a hello */
		uint64_t mark; /* of a datagram */
	};
};

void frame_encode(const struct frame *frame, char *bytes);

/* False if no adverb would have sent it. */
bool frame_decode(struct frame *frame, const char *bytes);

/* The header of a response to `request`. */
static inline struct frame frame_response(const struct frame *request, enum frame_kind kind,
					  enum nak nak)
{
	return (struct frame){ .kind = kind,
			       .nak = nak,
			       .qp_num = request->source_qp_num,
			       .source_qp_num = request->qp_num,
			       .psn = request->psn,
			       .attempt = request->attempt };
}
