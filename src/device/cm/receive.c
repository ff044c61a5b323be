/* The peer's side of the protocol: what each message does in each state. */
#include "device/cm/connection.h"
#include "device/cm/exchange.h"
#include "device/cm/host.h"
#include "device/cm/path.h"
#include "device/cm/request.h"

#define TIMEOUT_UNIT_NS UINT64_C(4096)
#define LATE_LISTENER_NS (2 * NS_PER_S)
#define MRA_TIMEOUT 22 /* 17 s */
#define MAX_MRA_TIMEOUT 24U /* 69 s, which Linux asks for */

static void repeat(struct cm_id *id, const struct cm_message *message)
{
	(void)message;
	exchange_retransmit(id);
}

/* The response to this request was lost. */
static void repeat_response(struct cm_id *id, const struct cm_message *message)
{
	if (id->sent.kind != CM_REJ && id->sent.kind != CM_SIDR_REP)
		return;
	id->sent.receiver_id = message->sender_id; /* unknown after a time-out */
	exchange_retransmit(id);
}

static void repeat_rtu(struct cm_id *id, const struct cm_message *message)
{
	if (id->sent.kind == CM_RTU)
		repeat(id, message);
}

/* The peer retransmits while the program has yet to accept or reject. */
static void ask_for_time(struct cm_id *id, const struct cm_message *message)
{
	struct cm_message receipt = exchange_compose(id, CM_MRA);

	receipt.subject = message->kind == CM_REQ ? CM_ABOUT_REQ : CM_ABOUT_REP;
	receipt.response_timeout = MRA_TIMEOUT;
	exchange_transmit(&id->flow, &receipt);
}

static void take_mra(struct cm_id *id, const struct cm_message *message)
{
	if (message->subject != (id->state == CM_REQ_SENT ? CM_ABOUT_REQ : CM_ABOUT_REP))
		return;
	exchange_extend(id, TIMEOUT_UNIT_NS << min_u32(message->response_timeout, MAX_MRA_TIMEOUT));
	exchange_set_peer(id, message->sender_id);
}

static void take_rep(struct cm_id *id, const struct cm_message *message)
{
	struct cm_message reply = *message;

	if (id->qp_type == IBV_QPT_XRC_SEND)
		reply.qp_num = reply.xrc_qp_num;
	id->mtu = reply.offered_mtu ? (uint8_t)min_u32(reply.offered_mtu, id->mtu) : id->sent.mtu;
	id->remote_qp_num = reply.qp_num;
	id->send_psn = reply.psn;
	id->responder_resources = reply.initiator_depth;
	id->initiator_depth = reply.responder_resources;
	id->rnr_retry_count = reply.rnr_retry_count;
	exchange_enter(id, CM_REP_RECEIVED);
	exchange_set_peer(id, reply.sender_id);
	channel_describe(channel_post(id, CM_EVENT_CONNECT_RESPONSE, 0), &reply);
}

static void take_rtu(struct cm_id *id, const struct cm_message *message)
{
	(void)message;
	connection_establish(id);
}

static void take_rej(struct cm_id *id, const struct cm_message *message)
{
	exchange_enter(id, CM_TIME_WAIT);
	channel_describe(channel_post(id, CM_EVENT_REJECTED, message->status), message);
}

/*
 * Some programs tell their port just before they listen on it. That takes a kernel no time, but may
 * have to open the wire here, so only a refusal of the repeated request counts. Others tell it over
 * an earlier connection, and may then lose their CPU, so such a host is given longer.
 */
static bool may_listen_soon(const struct cm_id *id)
{
	const struct cm_id *other = id_find(CM_BY_PEER, id_peer_key(id));

	while (other && !gid_equal(&other->flow.remote, &id->flow.remote))
		other = id_find_next(other, CM_BY_PEER);
	return id->interval_ns == CM_FIRST_INTERVAL_NS ||
	       (other && host_now_ns() - id->entered_ns < LATE_LISTENER_NS);
}

static void take_rej_of_req(struct cm_id *id, const struct cm_message *message)
{
	if (message->status != CM_REJ_INVALID_SERVICE || !may_listen_soon(id))
		take_rej(id, message);
}

static void confirm_dreq(const struct flow *flow, const struct cm_message *message)
{
	struct cm_message reply = exchange_response(message, CM_DREP);

	exchange_transmit(flow, &reply);
}

static void repeat_drep(struct cm_id *id, const struct cm_message *message)
{
	confirm_dreq(&id->flow, message);
}

/* Linux sends the DREP only when the program disconnects too, or ends. We could not after a crash.
 */
static void take_dreq(struct cm_id *id, const struct cm_message *message)
{
	connection_establish(id); /* if the RTU was lost */
	id->transaction = message->transaction;
	exchange_enter(id, CM_DREQ_RECEIVED);
	confirm_dreq(&id->flow, message);
	channel_post(id, CM_EVENT_DISCONNECTED, 0);
}

static void take_drep(struct cm_id *id, const struct cm_message *message)
{
	(void)message;
	exchange_enter(id, CM_TIME_WAIT);
	channel_post(id, CM_EVENT_DISCONNECTED, 0);
}

static void take_crossing_dreq(struct cm_id *id, const struct cm_message *message)
{
	struct cm_message reply = exchange_response(message, CM_DREP);

	exchange_send(id, &reply, CM_TIME_WAIT);
	channel_post(id, CM_EVENT_DISCONNECTED, 0);
}

static void take_sidr_rep(struct cm_id *id, const struct cm_message *message)
{
	struct cm_event *event = channel_post(
		id, message->status ? CM_EVENT_UNREACHABLE : CM_EVENT_ESTABLISHED, message->status);

	exchange_enter(id, CM_CLOSED);
	channel_describe(event, message);
	if (event && !message->status)
		path_address_vector(id, &event->report.param.ud.ah_attr);
}

/* Whatever is missing here is late or out of place, and is dropped. */
/* clang-format off */
static void (*const handlers[CM_STATES][CM_KINDS])(struct cm_id *, const struct cm_message *) = {
	[CM_SIDR_SENT] = { [CM_SIDR_REP] = take_sidr_rep },
	[CM_REQ_SENT] = { [CM_MRA] = take_mra, [CM_REJ] = take_rej_of_req, [CM_REP] = take_rep },
	[CM_REQ_RECEIVED] = { [CM_REQ] = ask_for_time, [CM_REJ] = take_rej },
	[CM_REP_SENT] = { [CM_REQ] = repeat, [CM_MRA] = take_mra, [CM_REJ] = take_rej,
			  [CM_RTU] = take_rtu, [CM_DREQ] = take_dreq },
	[CM_REP_RECEIVED] = { [CM_REJ] = take_rej, [CM_REP] = ask_for_time },
	[CM_ESTABLISHED] = { [CM_REJ] = take_rej, [CM_REP] = repeat_rtu, [CM_DREQ] = take_dreq },
	[CM_DREQ_SENT] = { [CM_REJ] = take_drep, [CM_DREQ] = take_crossing_dreq,
			   [CM_DREP] = take_drep },
	[CM_DREQ_RECEIVED] = { [CM_DREQ] = repeat_drep },
	[CM_TIME_WAIT] = { [CM_REQ] = repeat_response, [CM_SIDR_REQ] = repeat_response,
			   [CM_REP] = repeat_response, [CM_DREQ] = repeat_drep },
};
/* clang-format on */

/* Whether a message that has found this id comes from its peer, and belongs to it. */
static bool belongs(const struct cm_id *id, const struct flow *flow,
		    const struct cm_message *message)
{
	if (!gid_equal(&id->flow.remote, &flow->remote) ||
	    !gid_equal(&id->flow.local, &flow->local))
		return false;
	if (message->kind == CM_DREQ && message->qp_num != id->qp_num)
		return false;
	/* Until a REP, the peer's ID is at best a guess: its process may have been restarted. */
	return id->state == CM_REQ_SENT || !id->remote_id || id->remote_id == message->sender_id;
}

static struct cm_id *find_addressee(const struct flow *flow, const struct cm_message *message)
{
	/* A requester that gives up before any response cannot name the receiver either. */
	if (cm_is_request(message->kind) || (message->kind == CM_REJ && !message->receiver_id))
		return request_find(flow, message);

	struct cm_id *id = id_find(CM_BY_LOCAL_ID, message->receiver_id);

	return id && id->state != CM_CLOSED ? id : NULL;
}

static void respond_without_id(const struct flow *flow, const struct cm_message *message)
{
	if (cm_is_request(message->kind)) {
		request_receive(flow, message);
	} else if (message->kind == CM_DREQ) {
		confirm_dreq(flow, message);
	} else if (message->kind == CM_REP) {
		struct cm_message refusal = exchange_response(message, CM_REJ);

		refusal.subject = CM_ABOUT_REP;
		refusal.status = CM_REJ_INVALID_ID;
		exchange_transmit(flow, &refusal);
	}
}

void cm_receive(const struct flow *flow, const void *mad)
{
	struct cm_message message;

	if (!cm_decode(&message, mad))
		return;

	struct cm_id *id = find_addressee(flow, &message);

	if (!id) {
		respond_without_id(flow, &message);
		return;
	}

	void (*handler)(struct cm_id *, const struct cm_message *) =
		handlers[id->state][message.kind];

	if (!belongs(id, flow, &message))
		return;
	if (!id->flow.stream_id)
		id_keep_to_stream(id, flow);
	if (handler)
		handler(id, &message);
}

bool cm_uses_stream(uint32_t stream_id)
{
	return id_find(CM_BY_STREAM, stream_id);
}

void cm_note_closed_stream(uint32_t stream_id)
{
	for (struct cm_id *id; (id = id_find(CM_BY_STREAM, stream_id));) {
		id_unindex(id, CM_BY_STREAM);
		exchange_peer_gone(id);
	}
}

void cm_note_established(uint32_t qp_num)
{
	struct cm_id *id = id_find(CM_BY_QP, qp_num);

	if (id)
		connection_establish(id);
}
