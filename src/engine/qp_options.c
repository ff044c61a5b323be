/* Checks a QP's options against each other, the device, and a QP that is being adopted. */
#include "common/options.h"
#include "engine/qp.h"
#include "engine/srq.h"

#define REMOTE_ACCESS (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC)
#define DEFAULT_QKEY 0x0adb0adb
#define QKEY_MAX 0x7fffffff /* those above are controlled, and need privilege */
#define RNR_RETRY_FOR_EVER 7

const char *transport_name(enum adv_transport transport)
{
	static const char *const names[] = {
		[ADV_RC] = "RC",
		[ADV_UC] = "UC",
		[ADV_UD] = "UD",
		[ADV_XRC] = "XRC",
	};

	return names[transport];
}

static int adopt_transport(struct adv_qp_options *options)
{
	switch (options->adopt->qp_type) {
	case IBV_QPT_RC:
		options->transport = ADV_RC;
		return 0;
	case IBV_QPT_UC:
		options->transport = ADV_UC;
		return 0;
	case IBV_QPT_UD:
		options->transport = ADV_UD;
		return 0;
	default:
		return fail(-EOPNOTSUPP, "only an RC, UC or UD QP can be adopted");
	}
}

static uint32_t within(uint32_t wish, uint32_t capacity, uint32_t limit)
{
	return min_u32(min_u32(wish ?: capacity, capacity), limit);
}

static int adopt(struct adv_engine *engine, struct adv_qp_options *options)
{
	struct ibv_qp *verbs = options->adopt;
	struct ibv_qp_init_attr creation;
	struct ibv_qp_attr now;
	int result = adopt_transport(options);

	if (result)
		return result;
	if (verbs->pd != engine->device->info.pd)
		return fail(-EINVAL, "the QP is in another protection domain; make the engine on "
				     "an adv_device that adopts that domain");
	if (qp_table_find(&engine->qp_table, verbs->qp_num))
		return fail(-EEXIST, "the engine has QP %#x already", verbs->qp_num);
	options->send_cq = cq_find(engine, verbs->send_cq);
	options->receive_cq = cq_find(engine, verbs->recv_cq);
	if (!options->send_cq || !options->receive_cq)
		return fail(-EINVAL, "adopt the QP's CQs first, with adv_cq_create()");
	options->srq = verbs->srq ? srq_find(engine, verbs->srq) : NULL;

	result = ibv_query_qp(verbs, &now, IBV_QP_STATE | IBV_QP_CAP | IBV_QP_QKEY, &creation);
	if (result)
		return fail_verbs(result, "cannot query the QP to adopt");
	if (now.qp_state > IBV_QPS_RTS || !now.cap.max_send_wr)
		return fail(-EINVAL, "the QP to adopt is draining, in error, or has no send queue");
	if (!options->srq && (verbs->srq || !now.cap.max_recv_wr))
		options->flags |= ADV_QP_NO_RECEIVES;
	if (options->transport == ADV_UD && now.qp_state != IBV_QPS_RESET)
		options->qkey = now.qkey;
	options->send_depth = within(options->send_depth, now.cap.max_send_wr, QUEUE_DEPTH_MAX);
	options->receive_depth =
		within(options->receive_depth, now.cap.max_recv_wr, QUEUE_DEPTH_MAX);
	options->max_sges = within(options->max_sges, now.cap.max_send_sge, REQUEST_SGES_MAX);
	options->inline_bytes =
		within(options->inline_bytes, now.cap.max_inline_data, REQUEST_INLINE_MAX);
	return 0;
}

static int settle_sizes(const struct ibv_device_attr *limits, struct adv_qp_options *options)
{
	uint32_t depth_max = min_u32((uint32_t)limits->max_qp_wr, QUEUE_DEPTH_MAX), half;
	int error;

	if ((error = option_settle(&options->send_depth, "send_depth", 128, depth_max)) ||
	    (error = option_settle(&options->receive_depth, "receive_depth", 64, depth_max)) ||
	    (error = option_settle(&options->max_sges, "max_sges", 1,
				   min_u32((uint32_t)limits->max_sge, REQUEST_SGES_MAX))) ||
	    (error = option_settle(&options->inline_bytes, "inline_bytes", options->adopt ? 0 : 128,
				   REQUEST_INLINE_MAX)))
		return error;
	half = max_u32(1, options->send_depth / 2);
	options->signal_every = min_u32(options->signal_every ?: 32, half);
	return option_settle(&options->reply_room, "reply_room", 0, half);
}

static int settle_path(const struct ibv_device_attr *limits, struct adv_qp_options *options)
{
	int error;

	if ((error = option_settle(&options->mtu_bytes, "mtu_bytes", 4096, 4096)) ||
	    (error = option_settle(&options->service_level, "service_level", 0, 15)) ||
	    (error = option_settle(&options->traffic_class, "traffic_class", 0, UINT8_MAX)) ||
	    (error = option_settle(&options->ack_timeout, "ack_timeout", 14, 31)) ||
	    (error = option_settle(&options->rnr_retries, "rnr_retries", 0,
				   RNR_RETRY_FOR_EVER - 1)) ||
	    (!options->adopt &&
	     (error = option_settle(&options->qkey, "qkey", DEFAULT_QKEY, QKEY_MAX))) ||
	    (error = option_check_flags(options->access, "access", REMOTE_ACCESS)))
		return error;
	if (options->mtu_bytes < 256 || power_of_two(options->mtu_bytes) != options->mtu_bytes)
		return fail(-EINVAL, "mtu_bytes is %u, and must be 256, 512, 1024, 2048 or 4096",
			    options->mtu_bytes);
	if (options->adopt && options->adopt->state == IBV_QPS_RESET)
		options->qkey = options->qkey ?: DEFAULT_QKEY;
	options->rnr_retries = options->rnr_retries ?: RNR_RETRY_FOR_EVER;
	options->outstanding_reads = min_u32(options->outstanding_reads ?: UINT8_MAX, UINT8_MAX);
	options->access = options->access ?: REMOTE_ACCESS;
	if (limits->atomic_cap == IBV_ATOMIC_NONE)
		options->access &= ~(uint32_t)IBV_ACCESS_REMOTE_ATOMIC;
	if (options->transport == ADV_UC)
		options->access &= IBV_ACCESS_REMOTE_WRITE;
	return 0;
}

static int settle_queues(struct adv_engine *engine, struct adv_qp_options *options)
{
	const struct adv_srq *srq = options->srq;
	int error = engine_settle_cq(engine, &options->send_cq);

	if (error)
		return error;
	if (options->flags & ADV_QP_NO_RECEIVES && (srq || options->on_receive))
		return fail(-EINVAL, "a QP for which the engine posts no receives can have neither "
				     "an SRQ nor on_receive");
	if (!srq) {
		options->receive_cq = options->receive_cq ?: options->send_cq;
		return engine_settle_cq(engine, &options->receive_cq);
	}
	if (!options->receive_cq || (!options->adopt && options->receive_cq == srq->rq.cq->first))
		options->receive_cq = srq->rq.cq;
	options->pool = options->pool ?: srq->rq.cache->pool;
	if (srq->engine != engine || srq->transport != options->transport ||
	    srq->rq.cq != options->receive_cq)
		return fail(-EINVAL, "a QP and its SRQ must agree in engine, transport and CQ");
	return 0;
}

/* EFA, the one card that is neither InfiniBand, RoCE nor iWARP, refuses an unsignalled send. */
static int suit_device(const struct adv_device *device, struct adv_qp_options *options)
{
	if (device->network == NETWORK_IWARP && options->transport != ADV_RC)
		return fail(-EOPNOTSUPP, "%s is an iWARP device, and iWARP has only RC QPs, no %s",
			    device->info.name, transport_name(options->transport));
	if (device->network != NETWORK_IWARP &&
	    device->info.context->device->transport_type != IBV_TRANSPORT_IB)
		options->signal_every = 1;
	return 0;
}

int qp_options_settle(struct adv_engine *engine, struct adv_qp_options *options,
		      const struct adv_qp_options *given)
{
	const struct ibv_device_attr *limits = &engine->device->limits;
	int error;

	if ((error = options_copy(options, sizeof(*options), given)) ||
	    (error = option_check_flags(options->flags, "flags", ADV_QP_NO_RECEIVES)) ||
	    (options->adopt && (error = adopt(engine, options))) ||
	    (error = receive_plan_check(&(struct receive_plan){
		     .transport = options->transport, .when_empty = options->when_empty })) ||
	    (error = suit_device(engine->device, options)) ||
	    (error = settle_sizes(limits, options)) || (error = settle_path(limits, options)))
		return error;
	return settle_queues(engine, options);
}
