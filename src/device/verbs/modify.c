/* ibv_modify_qp: the legal changes of state, and the attributes that each needs and allows. */
#include "device/core/profile.h"
#include "device/core/refusal.h"
#include "device/verbs/migration.h"
#include "device/verbs/qp.h"
#include "device/verbs/sharding.h"

enum service { RC, UC, UD, XRC_SEND, XRC_RECV, SERVICE_COUNT };

#define ACCESS IBV_QP_ACCESS_FLAGS
#define PLACE (IBV_QP_PKEY_INDEX | IBV_QP_PORT)
#define PEER (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RESPONDER (IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define REQUESTER (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)
#define MIGRATION (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE)
#define RUNNING (IBV_QP_CUR_STATE | ACCESS | MIGRATION)
#define EACH(connected, datagram)                                    \
	{                                                            \
		connected, connected, datagram, connected, connected \
	}
#define WHILE_RUNNING                                                                             \
	{                                                                                         \
		RUNNING | IBV_QP_MIN_RNR_TIMER, RUNNING, IBV_QP_CUR_STATE | IBV_QP_QKEY, RUNNING, \
			RUNNING | IBV_QP_MIN_RNR_TIMER                                            \
	}
#define WHILE_DRAINED (IBV_QP_AV | IBV_QP_PKEY_INDEX | ACCESS | MIGRATION)

/* From the InfiniBand specification. Any state may also go to RESET or ERR, with no attributes. */
/* clang-format off */
static const struct transition {
	enum ibv_qp_state from, to;
	int needs[SERVICE_COUNT], allows[SERVICE_COUNT];
} transitions[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, .needs = EACH(PLACE | ACCESS, PLACE | IBV_QP_QKEY) },
	{ IBV_QPS_INIT, IBV_QPS_INIT, .allows = EACH(PLACE | ACCESS, PLACE | IBV_QP_QKEY) },
	{ IBV_QPS_INIT, IBV_QPS_RTR,
	  .needs = { PEER | RESPONDER, PEER, 0, PEER, PEER | RESPONDER },
	  .allows = EACH(IBV_QP_ALT_PATH | ACCESS | IBV_QP_PKEY_INDEX,
			 IBV_QP_PKEY_INDEX | IBV_QP_QKEY) },
	{ IBV_QPS_RTR, IBV_QPS_RTS,
	  .needs = { IBV_QP_SQ_PSN | REQUESTER, IBV_QP_SQ_PSN, IBV_QP_SQ_PSN,
		     IBV_QP_SQ_PSN | REQUESTER, IBV_QP_SQ_PSN | IBV_QP_TIMEOUT },
	  .allows = WHILE_RUNNING },
	{ IBV_QPS_RTS, IBV_QPS_RTS, .allows = WHILE_RUNNING },
	{ IBV_QPS_RTS, IBV_QPS_SQD,
	  .allows = EACH(IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY) },
	{ IBV_QPS_SQD, IBV_QPS_RTS, .allows = WHILE_RUNNING },
	{ IBV_QPS_SQD, IBV_QPS_SQD,
	  .allows = { WHILE_DRAINED | IBV_QP_PORT | REQUESTER | RESPONDER, WHILE_DRAINED,
		      IBV_QP_PKEY_INDEX | IBV_QP_QKEY, WHILE_DRAINED | IBV_QP_PORT | REQUESTER,
		      WHILE_DRAINED | IBV_QP_PORT | IBV_QP_TIMEOUT | RESPONDER } },
	{ IBV_QPS_SQE, IBV_QPS_RTS,
	  .allows = { [UC] = IBV_QP_CUR_STATE | ACCESS, [UD] = IBV_QP_CUR_STATE | IBV_QP_QKEY } },
};
/* clang-format on */

#define FIELD(bit, name)                                                                        \
	{                                                                                       \
		bit, offsetof(struct ibv_qp_attr, name), sizeof((struct ibv_qp_attr){ 0 }.name) \
	}

static const struct field {
	int bit;
	uint16_t offset, size;
} fields[] = {
	FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
	FIELD(IBV_QP_PKEY_INDEX, pkey_index),
	FIELD(IBV_QP_PORT, port_num),
	FIELD(IBV_QP_QKEY, qkey),
	FIELD(IBV_QP_AV, ah_attr),
	FIELD(IBV_QP_PATH_MTU, path_mtu),
	FIELD(IBV_QP_TIMEOUT, timeout),
	FIELD(IBV_QP_RETRY_CNT, retry_cnt),
	FIELD(IBV_QP_RNR_RETRY, rnr_retry),
	FIELD(IBV_QP_RQ_PSN, rq_psn),
	FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
	FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
	FIELD(IBV_QP_SQ_PSN, sq_psn),
	FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
	FIELD(IBV_QP_DEST_QPN, dest_qp_num),
	FIELD(IBV_QP_ALT_PATH, alt_ah_attr),
	FIELD(IBV_QP_ALT_PATH, alt_pkey_index),
	FIELD(IBV_QP_ALT_PATH, alt_port_num),
	FIELD(IBV_QP_ALT_PATH, alt_timeout),
};

static enum service service_of(enum ibv_qp_type type)
{
	static const enum service services[] = { [IBV_QPT_RC] = RC,
						 [IBV_QPT_UC] = UC,
						 [IBV_QPT_UD] = UD,
						 [IBV_QPT_XRC_SEND] = XRC_SEND,
						 [IBV_QPT_XRC_RECV] = XRC_RECV };

	return services[type];
}

static int check_transition(const struct qp *qp, enum ibv_qp_state to, int mask)
{
	enum service service = service_of(qp->type);

	mask &= ~IBV_QP_STATE;
	if (to == IBV_QPS_RESET || to == IBV_QPS_ERR)
		return mask ? refusal(EINVAL,
				      "the change to %s takes only IBV_QP_STATE, and the mask also "
				      "has %s",
				      state_name(to), attribute_names((uint32_t)mask).text)
			    : 0;
	for (size_t i = 0; i < ARRAY_SIZE(transitions); i++) {
		const struct transition *change = &transitions[i];
		int needs = change->needs[service];
		int lacking = needs & ~mask, surplus = mask & ~(needs | change->allows[service]);

		if (change->from != qp->state || change->to != to)
			continue;
		if (!lacking && !surplus)
			return 0;
		return refusal(EINVAL, "to take %s QP %#x from %s to %s, the mask %s %s",
			       type_name(qp->type), qp->number, state_name(qp->state),
			       state_name(to), lacking ? "also needs" : "must not have",
			       attribute_names((uint32_t)(lacking ?: surplus)).text);
	}
	/* An error may have ended the QP at any moment, without the program's knowledge. */
	if (qp->state == IBV_QPS_ERR && qp->ex.qp_base.state != IBV_QPS_ERR)
		return shortage(EINVAL, "QP %#x has failed, and can leave ERR only for RESET",
				qp->number);
	return refusal(EINVAL, "QP %#x cannot go from %s to %s; the way is RESET, INIT, RTR, RTS",
		       qp->number, state_name(qp->state), state_name(to));
}

static bool overflows(const char *field, uint32_t value, uint32_t most)
{
	return value > most &&
	       refusal(EINVAL, "%s is %u, and can be at most %u", field, value, most);
}

/* `attr` has every field, old and new; `mask` names the new. */
static bool values_fit(const struct device *device, const struct ibv_qp_attr *attr, int mask)
{
	if ((mask & IBV_QP_PORT) && device_check_port(device, "port_num", attr->port_num))
		return false;
	if ((mask & IBV_QP_AV) && attr->ah_attr.port_num != attr->port_num)
		return !refusal(EINVAL, "ah_attr.port_num is %u, and the QP is on port %u",
				attr->ah_attr.port_num, attr->port_num);
	if ((mask & IBV_QP_PATH_MTU) &&
	    (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > IBV_MTU_4096))
		return !refusal(EINVAL,
				"path_mtu is %u, and must be one of IBV_MTU_256 to IBV_MTU_4096, "
				"which are 1 to 5",
				attr->path_mtu);
	return !((mask & IBV_QP_PATH_MTU) &&
		 exceeds("path_mtu in bytes", mtu_bytes(attr->path_mtu), card.mtu_bytes)) &&
	       !overflows("pkey_index", attr->pkey_index, 0) &&
	       !overflows("timeout", attr->timeout, 31) &&
	       !overflows("min_rnr_timer", attr->min_rnr_timer, 31) &&
	       !overflows("retry_cnt", attr->retry_cnt, 7) &&
	       !overflows("rnr_retry", attr->rnr_retry, 7) &&
	       !overflows("dest_qp_num", attr->dest_qp_num, NUMBER_MASK) &&
	       !exceeds("max_rd_atomic", attr->max_rd_atomic, card.reads) &&
	       !exceeds("max_dest_rd_atomic", attr->max_dest_rd_atomic, card.reads);
}

static int merge(const struct qp *qp, const struct ibv_qp_attr *given, int mask,
		 struct ibv_qp_attr *merged)
{
	*merged = qp->attr;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (mask & fields[i].bit)
			memcpy((char *)merged + fields[i].offset,
			       (const char *)given + fields[i].offset, fields[i].size);
	merged->rq_psn &= PSN_MASK;
	merged->sq_psn &= PSN_MASK;

	int error = migration_check(qp, merged, mask, given->path_mig_state);

	if (error)
		return error;
	if (!values_fit(qp_device(qp), merged, mask))
		return EINVAL;
	return mask & IBV_QP_AV ? device_check_path(qp_device(qp), &merged->ah_attr) : 0;
}

/* A connection takes one link or the other for good; datagrams may come by either. */
static int choose_link(struct qp *qp, const struct ibv_qp_attr *attr, enum ibv_qp_state to,
		       int mask)
{
	if (qp->type == IBV_QPT_UD && to == IBV_QPS_RTR)
		links_call(open_datagrams, qp);
	if (!(mask & IBV_QP_AV))
		return 0;

	const struct link *link = link_for_peer(qp, attr);

	if (to != IBV_QPS_RTR && link != qp->link)
		return refusal(EINVAL, "a connected QP cannot move between a peer on this host and "
				       "one on another");
	if (link->is_wire)
		shard_make_common(qp_shard(qp));

	int error = link->attach(qp, attr);

	if (!error)
		qp->link = link;
	return error;
}

static void enter_working_state(struct qp *qp, enum ibv_qp_state to, int mask, bool drain_event)
{
	enum ibv_qp_state from = qp->state;

	if (to == IBV_QPS_SQD && from != IBV_QPS_SQD) {
		qp->sq.drain_to = qp->sq.next + (qp->link->is_midway && qp->link->is_midway(qp));
		qp->drain_event = drain_event;
	}
	qp_set_state(qp, to);
	if (mask & IBV_QP_SQ_PSN)
		link_call(qp->link, start, qp);
	link_call(qp->link, change_path, qp);
	if (from >= IBV_QPS_RTR && (mask & ACCESS))
		links_call(revoke, 0);
	if (from >= IBV_QPS_RTS)
		sq_run(qp);
}

static int modify(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_attr merged;

	link_call(qp->link, quiesce, qp);
	links_call(take_in, qp_shard(qp)); /* what has arrived did so in the old state */

	enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : qp->state;

	if (to == IBV_QPS_RESET && card.lacks & CARD_RESET)
		to = IBV_QPS_ERR;
	if (check_transition(qp, to, mask))
		return EINVAL;
	if ((mask & IBV_QP_CUR_STATE) && attr->cur_qp_state != qp->state)
		return refusal(EINVAL, "cur_qp_state is %s, and the QP is in %s",
			       state_name(attr->cur_qp_state), state_name(qp->state));
	if (to == IBV_QPS_SQD && qp->state == to && qp->sq.done != qp->sq.drain_to)
		return refusal(EBUSY,
			       "the send queue is still draining; wait for IBV_EVENT_SQ_DRAINED");

	int error = merge(qp, attr, mask, &merged);

	if (error || (error = choose_link(qp, &merged, to, mask)))
		return error;
	qp->attr = merged;
	if (mask & IBV_QP_PATH_MIG_STATE)
		migration_enter(qp, attr->path_mig_state);
	if (to == IBV_QPS_RESET)
		qp_reset(qp);
	else if (to == IBV_QPS_ERR)
		qp_fail(qp);
	else
		enter_working_state(qp, to, mask,
				    (mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) &&
					    attr->en_sqd_async_notify);
	if (mask & IBV_QP_STATE)
		qp->ex.qp_base.state = to;
	return 0;
}

/* Linux takes RC's attributes for both halves of XRC, and drops those that do not apply. */
static int ignored_attributes(enum ibv_qp_type type)
{
	if (type == IBV_QPT_XRC_RECV)
		return REQUESTER & ~IBV_QP_TIMEOUT;
	return type == IBV_QPT_XRC_SEND ? RESPONDER : 0;
}

int qp_modify(struct ibv_qp *ibv, struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = to_qp(ibv);

	if (card_is_iwarp() && mask & IBV_QP_AV)
		return failure(refusal(
			EINVAL, "the card profile is iWARP, where only librdmacm connects a QP"));
	if (!node_enter(qp->generation))
		return failure(EIO);

	int error = modify(qp, attr, mask & ~ignored_attributes(qp->type));

	node_unlock();
	return failure(error);
}

int qp_modify_for_manager(uint32_t number, const struct ibv_qp_attr *attr, int mask)
{
	struct qp *qp = table_get(&node.qps, index_of(number));

	return qp && qp->number == number ? modify(qp, attr, mask) : EINVAL;
}
