/* Opens, empties and closes sessions. */
#include "common/error.h"
#include "endpoint/protocol/operation.h"

void session_rewind(struct session *session)
{
	for (enum stream_id stream = 0; stream < STREAMS; stream++) {
		struct outbound *out = &session->out[stream];
		uint32_t next = session->peer->next_sequence[stream];

		*out = (struct outbound){
			.next = next,
			.acknowledged = next,
			.told = next,
			.recovery_end = next,
			.window = WINDOW_FIRST,
			.congestion_window = WINDOW_FIRST,
			.peer_window = WINDOW_FIRST,
			.threshold = WINDOW_MAX,
		};
		flights_init(&out->waiting);
		flights_init(&out->sent);
		session->in[stream] =
			(struct inbound){ .expected = session->peer->expected[stream] };
	}
	session->confirmed = session->peer->state == PEER_OPEN;
	session->ack_now = session->answer_due = session->refused = session->expecting = false;
	session->silent_ns = session->idle_ns = 0;
	session->greeting = (struct retry){ 0 };
	session->doom = 0;
}

int session_open(struct protocol *protocol, struct peer *peer, struct session **result)
{
	struct session *session = calloc(1, sizeof(*session));
	int error;

	if (!session)
		return fail_no_memory();
	error = port_route_open(protocol->config.port, &peer->address, &session->route);
	if (error) {
		free(session);
		return error;
	}
	session->protocol = protocol;
	session->peer = peer;
	session->near =
		!memcmp(peer->identity.host, protocol->identity.host, sizeof(peer->identity.host));
	list_init(&session->operations);
	list_init(&session->ready_node);
	list_init(&session->blocked_node);
	list_append(&protocol->sessions, &session->node);
	session_rewind(session);
	peer->session = session;
	peer->holds++;
	protocol->counts.active_peers++;
	protocol->stirred = true;
	*result = session;
	return 0;
}

/* Messages that were reported as sent have no operation left to fail. */
static void report_loss(struct session *session, int error)
{
	struct results *queue = session->protocol->config.queues[ADV_RESULT_SEND];

	if (session->protocol->config.flags & ADV_ENDPOINT_DEFER_LOSSES)
		session->peer->lost = (uint8_t)-error;
	else if (queue && results_promise(queue))
		*results_add(queue) = (struct adv_result){
			.peer = session->peer->number,
			.kind = ADV_RESULT_SEND,
			.error = error,
		};
}

void session_clear(struct session *session, int error)
{
	struct protocol *protocol = session->protocol;

	outbound_catch_up(session);
	lane_drop(session->lanes[INWARD]);
	lane_drop(session->lanes[OUTWARD]);
	if (outbound_owes(session, REQUESTS))
		report_loss(session, error);
	while (!list_empty(&session->operations)) {
		struct operation *operation =
			container_of(session->operations.next, struct operation, session_node);

		if (operation->flags & MARK_UNEXPECTED)
			receive_orphan(protocol, operation, error);
		else
			operation_finish(protocol, operation, error);
	}
	for (enum stream_id stream = 0; stream < STREAMS; stream++) {
		outbound_clear(session, stream);
		inbound_clear(session, stream);
	}
	list_remove(&session->blocked_node);
}

void session_close(struct session *session)
{
	struct protocol *protocol = session->protocol;
	struct peer *peer = session->peer;

	for (enum stream_id stream = 0; stream < STREAMS; stream++) {
		peer->next_sequence[stream] = session->out[stream].next;
		peer->expected[stream] = session->in[stream].expected;
	}
	list_remove(&session->node);
	list_remove(&session->ready_node);
	list_remove(&session->blocked_node);
	port_route_close(session->route);
	free(session);
	protocol->counts.active_peers--;
	peer->session = NULL;
	peer_release(protocol, peer);
}

bool send_loose(struct protocol *protocol, struct port_route *route, const struct packet *packet)
{
	struct port *port = protocol->config.port;
	uint8_t body[BODY_BYTES_MAX];
	uint32_t bytes = packet_put_body(body, packet);
	uint8_t *to = port_reserve(port, HEADER_BYTES + bytes);

	if (!to)
		return false;
	packet_put_header(to, packet->kind | protocol->full, packet->flags, packet->token, 0, 0);
	memcpy(to + HEADER_BYTES, body, bytes);
	if (!port_send(port, route, HEADER_BYTES + bytes, false))
		return false;
	protocol->counts.packets_sent++;
	return true;
}
