/* What each kind of work request does, and which kinds of QP may post it. */
#pragma once
#include "base/util.h"

#include <infiniband/verbs.h>

#define TYPE_BIT(type) (1U << (type))
#define RELIABLE_TYPES (TYPE_BIT(IBV_QPT_RC) | TYPE_BIT(IBV_QPT_XRC_SEND))
#define CONNECTED_TYPES (RELIABLE_TYPES | TYPE_BIT(IBV_QPT_UC))
#define SENDING_TYPES (CONNECTED_TYPES | TYPE_BIT(IBV_QPT_UD))
#define DATA_OPCODE_COUNT (IBV_WR_ATOMIC_FETCH_AND_ADD + 1U) /* the rest deal with windows */
#define OPCODE_COUNT (IBV_WR_SEND_WITH_INV + 1U)

struct opcode_rule {
	uint16_t types;
	uint8_t completion; /* enum ibv_wc_opcode */
	uint8_t remote_access; /* what its rkey must allow; 0 if it has none */
	bool uses_receive;
	uint8_t receive_flags; /* in the completion of that receive */
	bool has_response; /* data comes back */
	bool atomic;
	bool local; /* no link sees it */
};

static const struct opcode_rule opcode_rules[OPCODE_COUNT] = {
	[IBV_WR_RDMA_WRITE] = { CONNECTED_TYPES, IBV_WC_RDMA_WRITE,
				.remote_access = IBV_ACCESS_REMOTE_WRITE },
	[IBV_WR_RDMA_WRITE_WITH_IMM] = { CONNECTED_TYPES, IBV_WC_RDMA_WRITE,
					 IBV_ACCESS_REMOTE_WRITE, .uses_receive = true,
					 .receive_flags = IBV_WC_WITH_IMM },
	[IBV_WR_SEND] = { SENDING_TYPES, IBV_WC_SEND, .uses_receive = true },
	[IBV_WR_SEND_WITH_IMM] = { SENDING_TYPES, IBV_WC_SEND, .uses_receive = true,
				   .receive_flags = IBV_WC_WITH_IMM },
	[IBV_WR_RDMA_READ] = { RELIABLE_TYPES, IBV_WC_RDMA_READ, IBV_ACCESS_REMOTE_READ,
			       .has_response = true },
	[IBV_WR_ATOMIC_CMP_AND_SWP] = { RELIABLE_TYPES, IBV_WC_COMP_SWAP, IBV_ACCESS_REMOTE_ATOMIC,
					.has_response = true, .atomic = true },
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = { RELIABLE_TYPES, IBV_WC_FETCH_ADD,
					  IBV_ACCESS_REMOTE_ATOMIC, .has_response = true,
					  .atomic = true },
	[IBV_WR_LOCAL_INV] = { TYPE_BIT(IBV_QPT_RC) | TYPE_BIT(IBV_QPT_UC), IBV_WC_LOCAL_INV,
			       .local = true },
	[IBV_WR_BIND_MW] = { CONNECTED_TYPES, IBV_WC_BIND_MW, .local = true },
	[IBV_WR_SEND_WITH_INV] = { TYPE_BIT(IBV_QPT_RC), IBV_WC_SEND, .uses_receive = true,
				   .receive_flags = IBV_WC_WITH_INV },
};

static inline bool opcode_has_imm(uint32_t opcode)
{
	return opcode_rules[opcode].receive_flags == IBV_WC_WITH_IMM;
}

/* The opcodes that a type of QP takes, as bits; these are also its IBV_QP_EX_WITH_* flags. */
static inline uint32_t opcodes_of_type(enum ibv_qp_type type)
{
	uint32_t opcodes = 0;

	for (uint32_t opcode = 0; opcode < OPCODE_COUNT; opcode++)
		if (opcode_rules[opcode].types & TYPE_BIT(type))
			opcodes |= 1U << opcode;
	return opcodes;
}
