/* The attributes that each step to ready to send needs, and why a step may fail. */
#include "common/qp_states.h"

#include <stdbool.h>

#include "common/error.h"

#define INIT_CONNECTED (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define RTR_CONNECTED (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RTR_RESPONDER (RTR_CONNECTED | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define RTS_REQUESTER                                                           \
	(IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | \
	 IBV_QP_MAX_QP_RD_ATOMIC)

/* What each type of QP requires on the way into INIT, RTR and RTS. */
static const int masks[][3] = {
	[IBV_QPT_RC] = { INIT_CONNECTED, RTR_RESPONDER, RTS_REQUESTER },
	[IBV_QPT_UC] = { INIT_CONNECTED, RTR_CONNECTED, IBV_QP_SQ_PSN },
	[IBV_QPT_UD] = { IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY, 0, IBV_QP_SQ_PSN },
	[IBV_QPT_XRC_SEND] = { INIT_CONNECTED, RTR_CONNECTED, RTS_REQUESTER },
	[IBV_QPT_XRC_RECV] = { INIT_CONNECTED, RTR_RESPONDER, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
};

const char *wire_causes(int error)
{
	switch (error) {
	case EADDRINUSE:
		return " (RoCE's UDP port 4791 is held by another user, or by a kernel driver such "
		       "as rdma_rxe; `ss -uaep sport 4791` shows which. Stop that, or use a "
		       "network namespace of your own)";
	case EUSERS:
		return " (too many processes of this host share RoCE's UDP port 4791; end some)";
	default:
		return "";
	}
}

int qp_advance(struct ibv_qp *verbs, struct ibv_qp_attr *attributes, enum ibv_qp_state from,
	       enum ibv_qp_state to)
{
	static const char *const steps[] = {
		"INIT",
		"RTR (on Ethernet, the peer's GID must be reachable from this one)",
		"RTS",
	};

	for (enum ibv_qp_state state = from; state < to && state < IBV_QPS_RTS; state++) {
		bool loads_path = state == IBV_QPS_RTR && attributes->alt_port_num;
		int result;

		attributes->qp_state = state + 1;
		result = ibv_modify_qp(
			verbs, attributes,
			IBV_QP_STATE | masks[verbs->qp_type][state] |
				(loads_path ? IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE : 0));
		if (result)
			return fail_verbs(result, "cannot move QP %#x to %s%s", verbs->qp_num,
					  steps[state], wire_causes(result));
	}
	return 0;
}
