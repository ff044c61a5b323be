/* What each cause means at both ends. */
#include "device/verbs/cause.h"

#define INVALID                                                       \
	{                                                             \
		IBV_WC_REM_INV_REQ_ERR, .event = IBV_EVENT_QP_REQ_ERR \
	}
#define DENIED                                                          \
	{                                                               \
		IBV_WC_REM_ACCESS_ERR, .event = IBV_EVENT_QP_ACCESS_ERR \
	}

const struct consequence consequences[CAUSE_COUNT] = {
	[CAUSE_LOCAL_KEY... CAUSE_LOCAL_UNMAPPED] = { .requester = IBV_WC_LOC_PROT_ERR },
	[CAUSE_OVER_MTU... CAUSE_OVER_MAX_MESSAGE] = { .requester = IBV_WC_LOC_LEN_ERR },
	[CAUSE_NO_RD_ATOMIC... CAUSE_NO_SOCKET] = { .requester = IBV_WC_LOC_QP_OP_ERR },
	[CAUSE_BIND_KEY... CAUSE_LOCAL_INVALIDATION] = { .requester = IBV_WC_MW_BIND_ERR },
	[CAUSE_QP_ACCESS... CAUSE_PACKET_SEQUENCE] = INVALID,
	[CAUSE_REMOTE_KEY... CAUSE_REMOTE_UNMAPPED] = DENIED,
	[CAUSE_RECEIVE_TOO_SHORT] = { IBV_WC_REM_INV_REQ_ERR, .receive = IBV_WC_LOC_LEN_ERR },
	[CAUSE_RECEIVE_KEY...
		CAUSE_RECEIVE_UNMAPPED] = { IBV_WC_REM_OP_ERR, .receive = IBV_WC_LOC_PROT_ERR },
	[CAUSE_INVALIDATION] = { IBV_WC_REM_ACCESS_ERR, .receive = IBV_WC_LOC_ACCESS_ERR },
	[CAUSE_NAK_INVALID] = { .requester = IBV_WC_REM_INV_REQ_ERR },
	[CAUSE_NAK_ACCESS] = { .requester = IBV_WC_REM_ACCESS_ERR },
	[CAUSE_NAK_OPERATION] = { .requester = IBV_WC_REM_OP_ERR },
	[CAUSE_BAD_RESPONSE] = { .requester = IBV_WC_BAD_RESP_ERR },
	[CAUSE_NO_RECEIVE] = { .requester = IBV_WC_RNR_RETRY_EXC_ERR },
	[CAUSE_NO_ACK... CAUSE_PEER_STALLED] = { .requester = IBV_WC_RETRY_EXC_ERR },
};

__thread struct evidence evidence;

enum cause blame(enum cause cause, struct ibv_sge range, uint32_t access, uint32_t limit)
{
	evidence = (struct evidence){ range, access, .limit = limit };
	return cause;
}

void blame_key(enum key_fault fault, struct tables *tables, struct ibv_sge range, uint32_t access)
{
	evidence = (struct evidence){ range, access, .fault = fault, .tables = tables };
}
