/* A frame's header on the stream is struct frame, with its numbers little-endian. */
#include "device/tcp/frame.h"

#include "device/core/mad.h"
#include "device/verbs/opcode.h"

#include <endian.h>
#include <string.h>

_Static_assert(sizeof(struct frame) == FRAME_BYTES, "it has no padding");

static void swap_order(struct frame *frame)
{
	if (BYTE_ORDER == LITTLE_ENDIAN)
		return;

	uint32_t *const words[] = { &frame->payload_bytes, &frame->qp_num,  &frame->source_qp_num,
				    &frame->psn,	   &frame->attempt, &frame->imm,
				    &frame->srq_num,	   &frame->length,  &frame->rkey };

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		*words[i] = htole32(*words[i]);
	frame->address = htole64(frame->address);
}

void frame_encode(const struct frame *frame, char *bytes)
{
	struct frame copy = *frame;

	swap_order(&copy);
	memcpy(bytes, &copy, FRAME_BYTES);
}

static bool request_is_valid(const struct frame *frame)
{
	if (frame->opcode >= OPCODE_COUNT || frame->length > MAX_MESSAGE_BYTES)
		return false;

	const struct opcode_rule *rule = &opcode_rules[frame->opcode];

	if (!rule->has_response)
		return !rule->local && frame->payload_bytes <= MAX_FRAME_PAYLOAD_BYTES;
	return (frame->flags & FRAME_FIRST) &&
	       frame->payload_bytes == (rule->atomic ? 2 * sizeof(uint64_t) : 0);
}

bool frame_decode(struct frame *frame, const char *bytes)
{
	memcpy(frame, bytes, FRAME_BYTES);
	swap_order(frame);
	switch (frame->kind) {
	case FRAME_HELLO:
		return frame->version == FRAME_VERSION && frame->payload_bytes == HELLO_BYTES;
	case FRAME_GREETING:
		return !frame->payload_bytes;
	case FRAME_WELCOME:
		return !frame->payload_bytes && frame->nak < NAK_KINDS &&
		       (!frame->nak || frame->nak >= NAK_NO_QP);
	case FRAME_REQUEST:
		return request_is_valid(frame);
	case FRAME_RESPONSE:
		return !frame->nak && frame->payload_bytes <= MAX_FRAME_PAYLOAD_BYTES;
	case FRAME_ACK:
		return !frame->payload_bytes && frame->nak < NAK_KINDS;
	case FRAME_DATAGRAM:
		return (frame->opcode == IBV_WR_SEND || frame->opcode == IBV_WR_SEND_WITH_IMM) &&
		       frame->payload_bytes - (frame->flags & FRAME_HAS_GRH ? GRH_BYTES : 0) <=
			       MTU_BYTES;
	case FRAME_MAD:
		return !frame->payload_bytes || frame->payload_bytes == MAD_BYTES;
	default:
		return false;
	}
}
