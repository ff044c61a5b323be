/* Requests from the network, which a listener takes or which are refused. */
#include "device/cm/request.h"

#include "device/cm/binding.h"
#include "device/cm/exchange.h"

#define NO_QP_TYPE ((enum ibv_qp_type)0)

struct cm_id *request_find(const struct flow *flow, const struct cm_message *request)
{
	struct cm_id *id = id_find(CM_BY_REQUEST, request->sender_id);

	while (id && !gid_equal(&id->flow.remote, &flow->remote))
		id = id_find_next(id, CM_BY_REQUEST);
	return id;
}

/* Keeps no state, and responds with no more bytes than came. */
static void refuse(const struct flow *flow, const struct cm_message *request, uint16_t reason,
		   const struct device *device)
{
	struct cm_message refusal =
		exchange_response(request, request->kind == CM_REQ ? CM_REJ : CM_SIDR_REP);

	if (request->kind == CM_REQ)
		refusal.status = reason;
	else
		refusal.status =
			reason == CM_REJ_NO_RESOURCES ? CM_SIDR_NO_QP : CM_SIDR_UNSUPPORTED;
	refusal.subject = CM_ABOUT_REQ;
	refusal.mtu = device ? (uint8_t)device->mtu : 0;
	exchange_transmit(flow, &refusal);
}

/* The type of the QP at this end. */
static enum ibv_qp_type qp_type_of(const struct cm_message *request)
{
	if (request->kind == CM_SIDR_REQ)
		return IBV_QPT_UD;
	if (request->transport == CM_EXTENDED && request->extended_transport == CM_EXTENDED_XRC)
		return IBV_QPT_XRC_RECV;
	if (request->transport == CM_UC)
		return IBV_QPT_UC;
	return request->transport == CM_RC ? IBV_QPT_RC : NO_QP_TYPE;
}

/* A request must not turn a QP on a third party: every address in it is one of its packet's. */
static bool names_its_own_path(const struct flow *flow, const struct cm_message *request)
{
	union ibv_gid sender = address_gid(&request->sender_ip);
	union ibv_gid receiver = address_gid(&request->receiver_ip);

	return gid_equal(&sender, &flow->remote) && gid_equal(&receiver, &flow->local) &&
	       (request->kind != CM_REQ || (gid_equal(&request->sender_gid, &flow->remote) &&
					    gid_equal(&request->receiver_gid, &flow->local)));
}

/* The reason to refuse, or 0. */
static uint16_t check_request(const struct flow *flow, const struct cm_message *request,
			      const struct cm_id *listener, const struct device *device)
{
	if (!listener || !device || !device_is_shown(device))
		return CM_REJ_INVALID_SERVICE;
	if (!names_its_own_path(flow, request))
		return CM_REJ_INVALID_GID;
	if (qp_type_of(request) != listener->qp_type)
		return CM_REJ_INVALID_TRANSPORT;
	if (request->kind == CM_REQ && (request->mtu < IBV_MTU_256 || request->mtu > device->mtu))
		return CM_REJ_INVALID_MTU;
	return request->sender_id ? 0 : CM_REJ_INVALID_ID;
}

static void take_terms(struct cm_id *id, const struct cm_message *request)
{
	id->flow.traffic_class = request->traffic_class;
	id->mtu = request->mtu;
	id->ack_timeout = request->ack_timeout;
	id->remote_qp_num = request->qp_num;
	id->send_psn = request->psn;
	id->responder_resources = request->initiator_depth;
	id->initiator_depth = request->responder_resources;
	id->retry_count = request->retry_count;
	id->rnr_retry_count = request->rnr_retry_count;
}

static bool admit(struct cm_id *listener, struct device *device, const struct flow *flow,
		  const struct cm_message *request)
{
	struct cm_id *id = id_create(listener->channel, listener->port_space, listener->qp_type);
	struct cm_event *event = id ? channel_post(listener, CM_EVENT_CONNECT_REQUEST, 0) : NULL;

	if (!event) {
		if (id)
			exchange_destroy(id);
		return false;
	}
	listener->backlog--;
	event->new_id = id;
	event->report.id = id_handle(id);
	channel_describe(event, request);

	id->hidden = true;
	id->device = device;
	id->source = address_make(&request->receiver_ip, listener->source.port, device->ifindex);
	id->destination = address_make(&request->sender_ip, request->sender_port, device->ifindex);
	id->flow.local = flow->local;
	id->flow.remote = flow->remote;
	id->flow.ifindex = device->ifindex;
	id_keep_to_stream(id, flow);
	id->mtu = (uint8_t)device->mtu;
	id->transaction = request->transaction;
	if (request->kind == CM_REQ)
		take_terms(id, request);
	id_choose_numbers(id);
	binding_subscribe(id); /* cannot fail beside the listener */
	id_index(id, CM_BY_REQUEST, request->sender_id);
	exchange_enter(id, request->kind == CM_REQ ? CM_REQ_RECEIVED : CM_SIDR_RECEIVED);
	exchange_set_peer(id, request->sender_id);
	return true;
}

void request_receive(const struct flow *flow, const struct cm_message *request)
{
	struct device *device = address_owner(&flow->local, flow->ifindex);
	struct cm_address address = address_make(&request->receiver_ip, (uint16_t)request->service,
						 device ? device->ifindex : 0);
	struct cm_id *listener = NULL;

	if (request->has_addresses && request->service <= UINT32_MAX)
		listener = binding_find_listener((uint16_t)(request->service >> 16), &address);

	uint16_t reason = check_request(flow, request, listener, device);

	/* Beyond the backlog Linux does not respond either, and the peer retransmits. */
	if (!reason && listener->backlog && !admit(listener, device, flow, request))
		reason = CM_REJ_NO_RESOURCES;
	if (reason)
		refuse(flow, request, reason, device);
}
