/*
 * Why a request does not succeed. Every check returns a cause, one table says what each cause means
 * at both ends, and the checker only puts it into words.
 */
#pragma once
#include <infiniband/verbs.h>

enum cause {
	CAUSE_NONE,
	/* The requester's own. */
	CAUSE_LOCAL_KEY,
	CAUSE_LOCAL_UNMAPPED,
	CAUSE_OVER_MTU,
	CAUSE_OVER_MAX_MESSAGE,
	CAUSE_NO_RD_ATOMIC,
	CAUSE_NO_SOCKET,
	CAUSE_BIND_KEY,
	CAUSE_BIND_WINDOW,
	CAUSE_LOCAL_INVALIDATION,
	CAUSE_INJECTED,
	/* The responder refuses the request. */
	FIRST_REMOTE_CAUSE,
	CAUSE_QP_ACCESS = FIRST_REMOTE_CAUSE,
	CAUSE_NO_DEST_RD_ATOMIC,
	CAUSE_MISALIGNED,
	CAUSE_MISALIGNED_WINDOW,
	CAUSE_UNKNOWN_SRQ,
	CAUSE_UNKNOWN_OPCODE,
	CAUSE_PACKET_SIZE,
	CAUSE_PACKET_SEQUENCE,
	CAUSE_REMOTE_KEY,
	CAUSE_REMOTE_UNMAPPED,
	CAUSE_RECEIVE_TOO_SHORT,
	CAUSE_RECEIVE_KEY,
	CAUSE_RECEIVE_UNMAPPED,
	CAUSE_INVALIDATION,
	/* A response says no more than this; in the order of the NAKs. */
	CAUSE_NAK_INVALID,
	CAUSE_NAK_ACCESS,
	CAUSE_NAK_OPERATION,
	CAUSE_BAD_RESPONSE,
	/* A reliable requester tries again for a while. */
	CAUSE_NO_RECEIVE,
	CAUSE_NO_ACK,
	CAUSE_WRONG_LID,
	CAUSE_NO_PROCESS,
	CAUSE_PEER_STATE,
	CAUSE_PEER_TYPE,
	CAUSE_PEER_MEDIUM,
	CAUSE_PEER_CONNECTED_ELSEWHERE,
	CAUSE_PEER_PSN,
	CAUSE_PEER_PORT,
	CAUSE_NO_WAY_BACK,
	CAUSE_PEER_RESTARTED,
	CAUSE_QKEY,
	CAUSE_PEER_STALLED,
	CAUSE_COUNT,
};

/* After a refusal the responder's QP fails, and either a receive or an event tells its program. */
extern const struct consequence {
	enum ibv_wc_status requester, receive;
	enum ibv_event_type event;
} consequences[CAUSE_COUNT];

/* The codes of InfiniBand's NAKs, which both links between hosts use. */
enum { NAK_SEQUENCE, NAK_INVALID, NAK_ACCESS, NAK_OPERATION };

static inline uint8_t nak_of_cause(enum cause cause)
{
	enum ibv_wc_status status = consequences[cause].requester;

	return status == IBV_WC_REM_ACCESS_ERR ? NAK_ACCESS
	       : status == IBV_WC_REM_OP_ERR   ? NAK_OPERATION
					       : NAK_INVALID;
}

/* Of any but NAK_SEQUENCE. */
static inline enum cause cause_of_nak(uint32_t nak)
{
	return CAUSE_NAK_INVALID + (nak > NAK_OPERATION ? NAK_OPERATION + 1 : nak) - NAK_INVALID;
}

enum key_fault {
	KEY_FITS,
	KEY_UNKNOWN,
	KEY_OTHER_PD,
	KEY_LACKS_RIGHT,
	KEY_OUT_OF_BOUNDS,
	KEY_OTHER_QP, /* of a window of type 2 */
};

/* What this thread's last check that failed had before it, for the checker's words. */
extern __thread __attribute__((tls_model("initial-exec"))) struct evidence {
	struct ibv_sge range; /* for a receive that is too short, just the message's length */
	uint32_t access; /* that the range needed */
	uint32_t limit; /* a receive's capacity, or a packet's */
	enum key_fault fault; /* this and the next are for the causes that name a key */
	struct tables *tables;
} evidence;

/* Each notes the evidence, and the first returns `cause`. */
enum cause blame(enum cause cause, struct ibv_sge range, uint32_t access, uint32_t limit)
	__attribute__((cold));
void blame_key(enum key_fault fault, struct tables *tables, struct ibv_sge range, uint32_t access)
	__attribute__((cold));
