/* What each state sends, repeats and waits for, and how it ends with the peer or the program. */
#include "device/cm/exchange.h"

#include "device/cm/binding.h"
#include "device/cm/host.h"
#include "device/cm/timer.h"
#include "device/verbs/retry.h"

/* What a process sent before it ended may be read after its end is noticed. */
#define GRACE_NS (20 * NS_PER_MS)

struct teardown {
	enum cm_state next; /* CM_IDLE if no message is due */
	enum cm_kind kind;
	uint8_t subject;
	uint16_t status;
};

struct ending {
	enum cm_state next; /* CM_IDLE if the state cannot end so */
	enum cm_event_type event;
	int status;
};

/* clang-format off */
#define REJECT(subject, reason) { CM_TIME_WAIT, CM_REJ, subject, reason }
#define UNREACHABLE { CM_TIME_WAIT, CM_EVENT_UNREACHABLE, -ETIMEDOUT }
#define REJECTED { CM_TIME_WAIT, CM_EVENT_REJECTED, CM_REJ_CONSUMER }

/* A peer's death ends a state as the REJ or DREQ from its kernel would have. */
static const struct rule {
	struct teardown teardown;
	struct ending timeout; /* a state that has this retransmits until it times out */
	struct ending peer_gone;
} rules[CM_STATES] = {
	[CM_SIDR_SENT] = { .timeout = UNREACHABLE },
	[CM_SIDR_RECEIVED] = { .teardown = { CM_TIME_WAIT, CM_SIDR_REP, 0, CM_SIDR_REJECT } },
	[CM_REQ_SENT] = { REJECT(CM_ABOUT_OTHER, CM_REJ_TIMEOUT), UNREACHABLE, REJECTED },
	[CM_REQ_RECEIVED] = { REJECT(CM_ABOUT_REQ, CM_REJ_CONSUMER), .peer_gone = REJECTED },
	[CM_REP_SENT] = { REJECT(CM_ABOUT_OTHER, CM_REJ_CONSUMER), UNREACHABLE, REJECTED },
	[CM_REP_RECEIVED] = { REJECT(CM_ABOUT_REP, CM_REJ_CONSUMER), .peer_gone = REJECTED },
	[CM_ESTABLISHED] = { { CM_DREQ_SENT, CM_DREQ, 0, 0 },
			     .peer_gone = { CM_DREQ_RECEIVED, CM_EVENT_DISCONNECTED, 0 } },
	[CM_DREQ_SENT] = { .timeout = { CM_TIME_WAIT, CM_EVENT_DISCONNECTED, -ETIMEDOUT },
			   .peer_gone = { CM_TIME_WAIT, CM_EVENT_DISCONNECTED, 0 } },
	[CM_DREQ_RECEIVED] = { .teardown = { CM_TIME_WAIT, CM_DREP, 0, 0 } },
};
/* clang-format on */

struct cm_message exchange_compose(const struct cm_id *id, enum cm_kind kind)
{
	return (struct cm_message){ .kind = kind,
				    .transaction = id->transaction,
				    .sender_id = id_local(id),
				    .receiver_id = id->remote_id,
				    .service =
					    binding_service(id->source.port_space, id->source.port),
				    .guid = be64toh(id->device->guid) };
}

struct cm_message exchange_response(const struct cm_message *request, enum cm_kind kind)
{
	return (struct cm_message){ .kind = kind,
				    .transaction = request->transaction,
				    .sender_id = request->receiver_id,
				    .receiver_id = request->sender_id,
				    .service = request->service };
}

void exchange_transmit(const struct flow *flow, const struct cm_message *message)
{
	uint8_t mad[MAD_BYTES];

	cm_encode(message, mad);
	mad_send(flow, mad);
}

void exchange_retransmit(struct cm_id *id)
{
	exchange_transmit(&id->flow, &id->sent);
}

void exchange_enter(struct cm_id *id, enum cm_state state)
{
	uint64_t now_ns = host_now_ns();

	id->state = state;
	id->entered_ns = now_ns;
	id->give_up_ns = now_ns + CM_TIMEOUT_NS * timeout_scale;
	id->interval_ns = CM_FIRST_INTERVAL_NS;
	id->disconnected |= state == CM_DREQ_SENT || state == CM_DREQ_RECEIVED;
	id_unindex(id, CM_BY_QP);
	if (state == CM_REP_SENT)
		id_index(id, CM_BY_QP, id->qp_num);
	id_unindex(id, CM_BY_PEER);
	if (state == CM_ESTABLISHED)
		id_index(id, CM_BY_PEER, id_peer_key(id));
	if (state >= CM_ESTABLISHED)
		binding_unsubscribe(id);
	if (state >= CM_TIME_WAIT)
		liveness_unwatch(id);

	if (id->peer_gone && rules[state].peer_gone.next)
		timer_set(id, now_ns + GRACE_NS);
	else if (rules[state].timeout.next)
		timer_set(id, now_ns + id->interval_ns);
	else if (state == CM_TIME_WAIT)
		timer_set(id, now_ns + CM_TIME_WAIT_NS);
	else
		timer_cancel(id);
}

void exchange_send(struct cm_id *id, const struct cm_message *message, enum cm_state state)
{
	id->sent = *message;
	exchange_enter(id, state);
	exchange_retransmit(id);
}

void exchange_extend(struct cm_id *id, uint64_t wait_ns)
{
	uint64_t until_ns = min_u64(host_now_ns() + wait_ns, id->entered_ns + CM_LONGEST_WAIT_NS);

	id->give_up_ns = max_u64(id->give_up_ns, until_ns);
}

void exchange_set_peer(struct cm_id *id, uint32_t remote_id)
{
	if (id->remote_id == remote_id)
		return;
	liveness_unwatch(id);
	id->remote_id = remote_id;
	id->peer_gone = false;
	if (address_owner(&id->flow.remote, id->flow.ifindex))
		liveness_watch(id, remote_id >> MAD_ID_NODE_SHIFT);
}

bool exchange_teardown(const struct cm_id *id, struct cm_message *message)
{
	const struct teardown *teardown = &rules[id->state].teardown;

	if (!teardown->next)
		return false;
	*message = exchange_compose(id, teardown->kind);
	message->subject = teardown->subject;
	message->status = teardown->status;
	if (teardown->kind == CM_DREQ) {
		message->qp_num = id->remote_qp_num;
		message->transaction = node_random();
	}
	return true;
}

void exchange_send_teardown(struct cm_id *id, const struct cm_message *teardown)
{
	exchange_send(id, teardown, rules[id->state].teardown.next);
}

void exchange_destroy(struct cm_id *id)
{
	struct cm_message teardown;

	list_for_each(link, &id->events) {
		struct cm_event *event = container_of(link, struct cm_event, id_link);
		struct cm_id *new_id = event->new_id;

		channel_discard(event);
		if (new_id)
			exchange_destroy(new_id);
	}
	binding_release(id);
	id_abandon(id);
	if (exchange_teardown(id, &teardown))
		exchange_send_teardown(id, &teardown);
	if (id->state != CM_DREQ_SENT && id->state != CM_TIME_WAIT)
		id_free(id);
}

void exchange_at_exit(struct cm_id *id)
{
	struct cm_message teardown;
	enum cm_kind last = id->sent.kind;

	if (id->peer_gone)
		return;
	if (exchange_teardown(id, &teardown))
		exchange_transmit(&id->flow, &teardown);
	else if (id->state == CM_DREQ_SENT ||
		 (id->state == CM_TIME_WAIT &&
		  (last == CM_REJ || last == CM_DREP || last == CM_SIDR_REP)))
		exchange_retransmit(id);
}

static void end(struct cm_id *id, const struct ending *ending)
{
	exchange_enter(id, ending->next);
	channel_post(id, ending->event, ending->status);
}

static void close_id(struct cm_id *id)
{
	if (!id->channel) {
		id_free(id);
		return;
	}
	id_unindex(id, CM_BY_REQUEST);
	exchange_enter(id, CM_CLOSED);
	if (id->disconnected)
		channel_post(id, CM_EVENT_TIMEWAIT_EXIT, 0);
}

void exchange_expire(struct cm_id *id)
{
	const struct rule *rule = &rules[id->state];
	uint64_t now_ns = host_now_ns();
	struct cm_message teardown;

	if (id->state == CM_TIME_WAIT) {
		close_id(id);
	} else if (id->peer_gone && rule->peer_gone.next) {
		end(id, &rule->peer_gone);
	} else if (rule->timeout.next && now_ns >= id->give_up_ns) {
		/* It may be only the peer's messages that are lost. */
		if (exchange_teardown(id, &teardown)) {
			teardown.status = CM_REJ_TIMEOUT;
			exchange_send_teardown(id, &teardown);
		}
		end(id, &rule->timeout);
	} else if (rule->timeout.next) {
		id->interval_ns = min_u64(id->interval_ns * 2, CM_LONGEST_INTERVAL_NS);
		timer_set(id, min_u64(now_ns + id->interval_ns, id->give_up_ns));
		exchange_retransmit(id);
	}
}

void exchange_peer_gone(struct cm_id *id)
{
	id->peer_gone = true;
	if (rules[id->state].peer_gone.next)
		timer_set(id, host_now_ns() + GRACE_NS);
}
