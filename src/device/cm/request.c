/* Requests from the network, which a listener takes or which are refused. */
#include "device/cm/request.h"

#include "device/cm/binding.h"
#include "device/cm/exchange.h"
#include "device/cm/path.h"
#include "device/verbs/retry.h"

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

/* Whom a request is from and for, in the family of its listener. */
struct ends {
	struct cm_id *listener;
	struct device *device;
	struct cm_address receiver, sender;
};

static struct ends find_ends(const struct flow *flow, const struct cm_message *request)
{
	struct device *adv0 = devices_first(), *device = address_owner(&flow->local, flow->ifindex);
	uint16_t port_space = (uint16_t)(request->service >> 16), port = (uint16_t)request->service;
	uint32_t ifindex = device ? device->ifindex : 0;
	struct ends ends = { NULL, device, address_make(&request->receiver_ip, port, ifindex),
			     address_make(&request->sender_ip, request->sender_port, ifindex) };
	bool has_lid = request->receiver_lid && request->receiver_lid != PERMISSIVE_LID;

	if (request->service > UINT32_MAX)
		return ends;
	if (request->has_addresses && !has_lid)
		ends.listener = binding_find_listener(port_space, &ends.receiver);
	if (ends.listener)
		return ends;
	ends.receiver = address_of_gid(&flow->local, port, ifindex);
	ends.sender = address_of_gid(&flow->remote, 0, ifindex);
	if (has_lid) {
		uint8_t number = device_port_at(adv0, request->receiver_lid);

		ends.device = number && !device_is_roce(adv0) ? adv0 : NULL;
		ends.receiver = address_of_gid(device_gid(adv0, number, 0), port, 0);
		ends.sender = address_of_gid(&request->sender_gid, 0, 0);
	}
	ends.listener = binding_find_listener(port_space, &ends.receiver);
	return ends;
}

/* A request must not turn a QP on a third party: every address in it is one of its packet's. */
static bool names_its_own_path(const struct flow *flow, const struct cm_message *request,
			       const struct ends *ends)
{
	union ibv_gid sender = address_gid(&ends->sender.ip);
	union ibv_gid receiver = address_gid(&ends->receiver.ip);
	struct flow way = { .local = receiver, .remote = sender };

	if (request->kind == CM_REQ && (!gid_equal(&request->sender_gid, &sender) ||
					!gid_equal(&request->receiver_gid, &receiver)))
		return false;
	if (!device_is_roce(ends->device) && !path_on_fabric(&sender, &way))
		return request->kind == CM_SIDR_REQ; /* which names no sender, and aims no QP */
	return gid_equal(&way.remote, &flow->remote) && gid_equal(&way.local, &flow->local);
}

static uint8_t agreed_mtu(const struct cm_message *request, const struct device *device)
{
	return request->offered_mtu ? (uint8_t)min_u32(request->offered_mtu, device->mtu)
				    : request->mtu;
}

/* The reason to refuse, or 0. */
static uint16_t check_request(const struct flow *flow, const struct cm_message *request,
			      const struct ends *ends)
{
	if (!ends->listener || !ends->device || !device_is_shown(ends->device))
		return CM_REJ_INVALID_SERVICE;
	if (!names_its_own_path(flow, request, ends))
		return CM_REJ_INVALID_GID;
	if (qp_type_of(request) != ends->listener->qp_type)
		return CM_REJ_INVALID_TRANSPORT;

	uint8_t mtu = agreed_mtu(request, ends->device);

	if (request->kind == CM_REQ && mtu > ends->device->mtu && mtu <= IBV_MTU_4096)
		retry_tell("a connection from %s is refused: it needs packets of %u bytes, and %s "
			   "takes %u. Give both hosts' interfaces the same MTU",
			   gid_to_text(&flow->remote).text, 128U << mtu, ends->device->ibv.name,
			   128U << ends->device->mtu);
	if (request->kind == CM_REQ && (mtu < IBV_MTU_256 || mtu > ends->device->mtu))
		return CM_REJ_INVALID_MTU;
	return request->sender_id ? 0 : CM_REJ_INVALID_ID;
}

static void take_terms(struct cm_id *id, const struct cm_message *request)
{
	id->flow.traffic_class = request->traffic_class;
	id->mtu = agreed_mtu(request, id->device);
	id->ack_timeout = request->ack_timeout;
	id->remote_qp_num = request->qp_num;
	id->send_psn = request->psn;
	id->responder_resources = request->initiator_depth;
	id->initiator_depth = request->responder_resources;
	id->retry_count = request->retry_count;
	id->rnr_retry_count = request->rnr_retry_count;
}

static bool admit(const struct ends *ends, const struct flow *flow,
		  const struct cm_message *request)
{
	struct cm_id *listener = ends->listener;
	const struct device *carrier = address_owner(&flow->local, flow->ifindex);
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
	id->device = ends->device;
	id->source = ends->receiver;
	id->source.port_space = listener->source.port_space;
	id->destination = ends->sender;
	id->flow.local = flow->local;
	id->flow.remote = flow->remote;
	id->flow.ifindex = carrier ? carrier->ifindex : 0;
	id_keep_to_stream(id, flow);
	id->mtu = (uint8_t)id->device->mtu;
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
	struct ends ends = find_ends(flow, request);
	uint16_t reason = check_request(flow, request, &ends);

	/* Beyond the backlog Linux does not respond either, and the peer retransmits. */
	if (!reason && ends.listener->backlog && !admit(&ends, flow, request))
		reason = CM_REJ_NO_RESOURCES;
	if (reason)
		refuse(flow, request, reason, ends.device);
}
