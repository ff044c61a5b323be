/* Unreliable datagrams, whichever link they take. */
#pragma once
#include "device/verbs/qp.h"

struct datagram {
	uint32_t source_qp_num, qkey;
	__be32 imm;
	bool with_imm, solicited;
	struct arrival arrival;
	const void *grh; /* or NULL */
	const void *payload;
	uint32_t payload_bytes;
};

/* RoCE has no service level. Cards put the kind of packet there, to say how to read the GRH. */
static inline uint8_t roce_packet_kind(const void *grh)
{
	enum { KIND_IPV6 = 0x9, KIND_IPV4 = 0xa };

	return *(const uint8_t *)grh ? KIND_IPV6 : KIND_IPV4;
}

/* Puts the datagram in the next receive of a UD QP that is ready, or drops it. */
void datagram_deliver(struct qp *qp, const struct datagram *datagram);

/* Works through a UD QP's send queue. True if anything moved. */
bool datagrams_advance(struct qp *qp);
