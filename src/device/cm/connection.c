/* The program's side of the protocol: connect, accept, reject and disconnect. */
#include "device/cm/connection.h"

#include "device/cm/binding.h"
#include "device/cm/exchange.h"
#include "device/cm/host.h"
#include "device/cm/path.h"

#define MAX_RETRY_COUNT 7U

static bool fits(const struct cm_id *id, enum cm_kind kind, const struct rdma_ucm_conn_param *param)
{
	return param->valid &&
	       param->private_data_len <= id_opening_bytes(id, kind) + cm_private_bytes(kind);
}

/* Composes a request or a reply, which offers the program's QP. */
static struct cm_message offer(struct cm_id *id, enum cm_kind kind,
			       const struct rdma_ucm_conn_param *param)
{
	struct cm_message message = exchange_compose(id, kind);
	size_t opening_bytes = min_u64(id_opening_bytes(id, kind), param->private_data_len);

	message.qp_num = id->qp_num = param->qp_num & NUMBER_MASK;
	message.responder_resources = id->responder_resources = param->responder_resources;
	message.initiator_depth = id->initiator_depth = param->initiator_depth;
	message.psn = id->receive_psn;
	message.flow_control = !!param->flow_control;
	message.rnr_retry_count = (uint8_t)min_u32(param->rnr_retry_count, MAX_RETRY_COUNT);
	message.srq = !!param->srq;
	message.offered_mtu = id->mtu;
	memcpy(message.opening, param->private_data, opening_bytes);
	memcpy(message.private_data, param->private_data + opening_bytes,
	       param->private_data_len - opening_bytes);
	return message;
}

static void add_path(struct cm_message *request, const struct cm_id *id)
{
	request->service = binding_service(id->destination.port_space ?: id->source.port_space,
					   id->destination.port);
	request->has_addresses = id->source.family != AF_IB;
	request->sender_ip = id->source.ip;
	request->sender_port = id->source.port;
	request->receiver_ip = id->destination.ip;
	request->sender_gid = address_gid(&id->source.ip);
	request->receiver_gid = address_gid(&id->destination.ip);
	request->receiver_lid = path_lid(id, &id->destination);
	if (!request->receiver_lid && request->kind == CM_REQ)
		request->receiver_lid = PERMISSIVE_LID;
	request->traffic_class = id->flow.traffic_class;
	request->hop_limit = id->flow.hop_limit;
	/* Linux accepts any MTU, and then cannot send. This one fits every Ethernet. */
	request->mtu = (uint8_t)min_u32(id->mtu, IBV_MTU_1024);
	request->ack_timeout = id->ack_timeout;
	request->retry_count = id->retry_count;
}

int connection_connect(struct cm_id *id, const struct rdma_ucm_conn_param *param)
{
	enum cm_kind kind = id_is_datagram(id) ? CM_SIDR_REQ : CM_REQ;

	if (id->state != CM_ROUTE_RESOLVED || !fits(id, kind, param) ||
	    id->qp_type == IBV_QPT_XRC_RECV)
		return EINVAL;

	int error = host_start();

	if (error)
		return error;
	id_choose_numbers(id);
	id->transaction = node_random();
	id->retry_count = (uint8_t)min_u32(param->retry_count, MAX_RETRY_COUNT);

	struct cm_message request = offer(id, kind, param);

	add_path(&request, id);
	request.transport = id->qp_type == IBV_QPT_UC ? CM_UC : CM_RC;
	if (id->qp_type == IBV_QPT_XRC_SEND) {
		request.transport = CM_EXTENDED;
		request.extended_transport = CM_EXTENDED_XRC;
	}
	exchange_send(id, &request, id_is_datagram(id) ? CM_SIDR_SENT : CM_REQ_SENT);
	return 0;
}

int connection_accept(struct cm_id *id, const struct rdma_ucm_conn_param *param)
{
	enum cm_kind kind = id_is_datagram(id) ? CM_SIDR_REP : CM_REP;

	if ((id->state != CM_REQ_RECEIVED && id->state != CM_SIDR_RECEIVED) ||
	    !fits(id, kind, param))
		return EINVAL;

	struct cm_message reply = offer(id, kind, param);

	reply.qkey = CM_DATAGRAM_QKEY;
	if (id->qp_type == IBV_QPT_XRC_RECV) {
		reply.xrc_qp_num = reply.qp_num;
		reply.qp_num = 0;
		reply.srq = 1;
	}
	exchange_send(id, &reply, id_is_datagram(id) ? CM_TIME_WAIT : CM_REP_SENT);
	return 0;
}

int connection_confirm(struct cm_id *id)
{
	if (id->state != CM_REP_RECEIVED)
		return EINVAL;

	struct cm_message ready = exchange_compose(id, CM_RTU);

	exchange_send(id, &ready, CM_ESTABLISHED);
	return 0;
}

int connection_establish(struct cm_id *id)
{
	if (id->state != CM_REP_SENT)
		return id->state == CM_ESTABLISHED ? EISCONN : EINVAL;
	exchange_enter(id, CM_ESTABLISHED);
	channel_post(id, CM_EVENT_ESTABLISHED, 0);
	return 0;
}

int connection_reject(struct cm_id *id, uint8_t reason, const void *data, uint8_t length)
{
	struct cm_message refusal;

	if ((reason && reason != CM_REJ_CONSUMER && reason != CM_REJ_VENDOR_OPTION) ||
	    id->state >= CM_ESTABLISHED || !exchange_teardown(id, &refusal) ||
	    length > cm_private_bytes(refusal.kind))
		return EINVAL;
	if (refusal.kind == CM_REJ)
		refusal.status = reason ? reason : CM_REJ_CONSUMER;
	memcpy(refusal.private_data, data, length);
	exchange_send_teardown(id, &refusal);
	return 0;
}

/* As in Linux, it is no error that the connection has ended already, or was never complete. */
int connection_disconnect(struct cm_id *id)
{
	struct cm_message teardown;

	if (!id_has_peer(id))
		return EINVAL;
	if (id->state >= CM_ESTABLISHED && exchange_teardown(id, &teardown))
		exchange_send_teardown(id, &teardown);
	return 0;
}
