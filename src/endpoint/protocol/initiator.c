/* Turns the user's sends, writes, reads and atomics into requests. */
#include "common/error.h"
#include "endpoint/protocol/arithmetic.h"
#include "endpoint/protocol/operation.h"
#include "endpoint/protocol/ring.h"

#define ENVELOPE_BYTES_MAX 16U

static __attribute__((cold)) int tell_of_loss(struct peer *peer, uint32_t number)
{
	errno = peer->lost;
	peer->lost = 0;
	error_set("an earlier operation to peer %u has failed: %s", number,
		  adv_result_explain(-errno));
	return negative_errno();
}

static inline int admit(struct protocol *protocol, const struct adv_operation *given,
			struct session **session)
{
	struct peer *peer = peer_array_get(&protocol->by_number, given->peer);
	int error;

	if (unlikely(!peer))
		return peer_explain_unknown(given->peer);
	if (unlikely(peer->lost))
		return tell_of_loss(peer, given->peer);
	if (unlikely(error = session_of(protocol, peer, session)))
		return error;
	outbound_catch_up(*session);
	if (likely((*session)->out[REQUESTS].waiting_count < WAITING_MAX &&
		   (*session)->own_operations < OWN_OPERATIONS_MAX))
		return 0;
	error_set_literal("too much is outstanding to that peer; read the queues, and try again");
	return -EAGAIN;
}

/* A lane's trips and registrations cost a message more than copies, unless others hide them. */
static inline bool goes_alone(const struct session *session, uint64_t length)
{
	return length <= session->protocol->config.lone_eager_bytes && !session->near &&
	       !session->own_operations;
}

/* Only a long write can be overtaken: its bytes follow a grant, and not its request. */
static inline uint32_t marks_for(const struct session *session, enum adv_result_kind kind,
				 uint64_t length, uint32_t flags)
{
	const struct protocol *protocol = session->protocol;

	if (length <= protocol->config.eager_bytes || flags & ADV_OP_INJECT ||
	    kind == ADV_RESULT_READ || (kind == ADV_RESULT_SEND && goes_alone(session, length)))
		return 0;
	return kind == ADV_RESULT_WRITE && protocol->config.flags & ADV_ENDPOINT_ORDERED
		       ? MARK_HELD | MARK_LONG_WRITE
		       : MARK_HELD;
}

static int start(struct protocol *protocol, enum adv_result_kind kind,
		 const struct adv_operation *given, uint64_t length, struct operation **result)
{
	struct operation *operation;
	struct session *session;
	int error = admit(protocol, given, &session);

	if (error)
		return error;
	operation = operation_begin(protocol, kind,
				    (given->flags & ~ADV_OP_DATA) |
					    marks_for(session, kind, length, given->flags),
				    session->peer);
	if (!operation)
		return operation_explain_shortage();
	operation->context = given->context;
	operation->length = length;
	operation->entry.key = protocol->next_id++;
	operation_set_memory(operation, given->iov, given->iov_count, length);
	operation_tie(operation, session);
	*result = operation;
	return 0;
}

static void describe(struct packet *packet, enum packet_kind kind,
		     const struct operation *operation, const struct adv_operation *given)
{
	packet->kind = (uint8_t)kind;
	packet->flags = given->flags & (FLAG_TAGGED | FLAG_DATA);
	packet->id = operation->entry.key;
	packet->tag = given->tag;
	packet->data = given->data;
	packet->length = operation->length;
	packet->payload = NULL;
	packet->payload_bytes = packet->window_count = packet->span_count = 0;
	for (; kind != PACKET_MESSAGE && packet->span_count < given->span_count;
	     packet->span_count++)
		packet->spans[packet->span_count] = given->spans[packet->span_count];
}

/* It is among the session's operations already, and must not wait for itself. */
static void set_gate(struct flight *flight, const struct operation *operation)
{
	const struct session *session = operation->session;
	uint32_t writes = session->long_writes - !!(operation->flags & MARK_LONG_WRITE);

	if (unlikely(operation->flags & ADV_OP_FENCE)) {
		flight->gate = AFTER_ALL;
		flight->opens_at = session->ended[AFTER_ALL] + session->own_operations - 1;
	} else if (unlikely(writes)) {
		flight->gate = AFTER_WRITES;
		flight->opens_at = session->ended[AFTER_WRITES] + writes;
	}
}

/* With `eager`, the operation's bytes follow the packet. On failure the operation is gone. */
static int launch(struct operation *operation, const struct packet *packet, bool eager)
{
	struct session *session = operation->session;
	struct protocol *protocol = session->protocol;
	bool copies = eager && operation->flags & (MARK_ON_SENT | ADV_OP_INJECT);
	struct flight *flight = NULL;

	if (!copies || operation_reserve_copy(protocol, operation))
		flight = flight_make(protocol, packet);
	if (!flight) {
		/* No gate waits for it, so its end must open none. */
		session->ended[AFTER_ALL]--;
		session->ended[AFTER_WRITES] -= !!(operation->flags & MARK_LONG_WRITE);
		operation_abandon(protocol, operation);
		return fail_no_memory();
	}
	set_gate(flight, operation);
	if (copies && operation->flags & ADV_OP_INJECT)
		operation_detach(operation);
	if (!(operation->flags & (MARK_ON_SENT | MARK_ON_ACKED)))
		operation_await(operation);
	outbound_add(session, flight, eager ? operation : NULL, eager ? operation->length : 0,
		     operation->flags & ADV_OP_MORE);
	return 0;
}

/* Sends the request of a message or a write, with its bytes or with the offer of them. */
static int send_bytes(struct operation *operation, struct packet *packet)
{
	struct session *session = operation->session;
	uint32_t mtu_bytes =
		session->peer->state == PEER_OPEN ? session->peer->mtu_bytes : PACKET_BYTES_MIN;
	int error;

	if (!(operation->flags & MARK_HELD)) {
		if (operation->length > mtu_bytes - HEADER_BYTES - BODY_BYTES_MAX)
			packet->flags |= FLAG_LONG;
		return launch(operation, packet, true);
	}
	/* The lane is asked for first, so that the peer has it when it grants. */
	lane_for_writing(session);
	packet->flags |= FLAG_HELD;
	error = launch(operation, packet, false);
	if (!error)
		bulk_prepare(operation);
	return error;
}

static __attribute__((noinline)) int send_any(struct protocol *protocol,
					      const struct adv_operation *given, uint64_t length)
{
	struct operation *operation;
	struct packet packet;
	int error = start(protocol, ADV_RESULT_SEND, given, length, &operation);

	if (error)
		return error;
	describe(&packet, PACKET_MESSAGE, operation, given);
	if (operation->flags & (MARK_HELD | ADV_OP_DELIVERED)) {
		packet.flags |= FLAG_AWAITED;
	} else if (operation->flags & ADV_OP_TRANSMITTED) {
		packet.flags |= FLAG_ACK_NOW;
		operation->flags |= MARK_ON_ACKED;
	} else {
		operation->flags |= MARK_ON_SENT;
	}
	return send_bytes(operation, &packet);
}

/* A message of one packet needs no operation, and its books are done while it is on its way. */
static inline bool send_short(struct session *session, const struct adv_operation *given,
			      uint32_t length)
{
	struct protocol *protocol = session->protocol;
	struct outbound *out = &session->out[REQUESTS];
	uint8_t kept_flags = given->flags & (FLAG_TAGGED | FLAG_DATA);
	uint8_t flags = kept_flags | outbound_ask(out);
	uint32_t bytes = length + packet_envelope_bytes(flags);
	struct flight *flight = flight_take(protocol, bytes);
	uint32_t packet_bytes = HEADER_BYTES + bytes;
	bool by_ring = ring_takes(session, packet_bytes), more = given->flags & ADV_OP_MORE;
	uint8_t *packet, *to;

	if (unlikely(!flight))
		return false;
	packet = port_reserve(protocol->config.port, packet_bytes + (by_ring ? SEAL_BYTES : 0));
	if (likely(packet)) {
		to = outbound_put_header(session, packet, PACKET_MESSAGE, flags, out->next,
					 session->in[REQUESTS].expected);
		iov_gather(given->iov, given->iov_count, 0,
			   packet_put_envelope(to, flags, given->tag, given->data), length);
	}
	if (unlikely(!packet ||
		     !((by_ring && ring_send(session, packet, packet_bytes, more)) ||
		       port_send(protocol->config.port, session->route, packet_bytes, more)))) {
		flight_return(protocol, flight);
		return false;
	}
	iov_gather(given->iov, given->iov_count, 0,
		   packet_put_envelope(flight->body, kept_flags, given->tag, given->data), length);
	flight->kind = PACKET_MESSAGE;
	flight->flags = kept_flags;
	flight->body_bytes = (uint16_t)bytes;
	outbound_note_sent(session, out, flight, flags);
	if (out->told - out->acknowledged >= WINDOW_MIN / 2)
		outbound_catch_up(session);
	return true;
}

int protocol_send(struct protocol *protocol, const struct adv_operation *given, uint64_t length)
{
	struct peer *peer = peer_array_get(&protocol->by_number, given->peer);
	struct results *queue = protocol->config.queues[ADV_RESULT_SEND];
	struct session *session = likely(peer) ? peer->session : NULL;
	struct adv_result *result;

	if (unlikely(!session || !outbound_is_clear(session, &session->out[REQUESTS]) ||
		     length > peer->mtu_bytes - HEADER_BYTES - ENVELOPE_BYTES_MAX ||
		     given->flags & (ADV_OP_TRANSMITTED | ADV_OP_DELIVERED | ADV_OP_FENCE) ||
		     (peer->full | peer->lost | session->long_writes) || !results_promise(queue)))
		return send_any(protocol, given, length);
	if (unlikely(!send_short(session, given, (uint32_t)length))) {
		results_release(queue);
		return send_any(protocol, given, length);
	}
	result = report(protocol, ADV_RESULT_SEND, given->flags, 0);
	if (result)
		*result = (struct adv_result){
			.context = given->context,
			.length = length,
			.peer = peer->number,
			.flags = given->flags & ADV_OP_TAGGED,
			.kind = ADV_RESULT_SEND,
		};
	return 0;
}

int protocol_write(struct protocol *protocol, const struct adv_operation *given, uint64_t length)
{
	struct operation *operation;
	struct packet packet;
	int error = start(protocol, ADV_RESULT_WRITE, given, length, &operation);

	if (error)
		return error;
	describe(&packet, PACKET_WRITE, operation, given);
	return send_bytes(operation, &packet);
}

int protocol_read(struct protocol *protocol, const struct adv_operation *given, uint64_t length)
{
	struct operation *operation;
	struct packet packet;
	int error = start(protocol, ADV_RESULT_READ, given, length, &operation);

	if (error)
		return error;
	describe(&packet, PACKET_READ, operation, given);
	bulk_expect(operation, &packet);
	return launch(operation, &packet, false);
}

int protocol_atomic(struct protocol *protocol, const struct adv_operation *given,
		    const struct adv_atomic *atomic, uint64_t length)
{
	uint32_t inputs = arithmetic_inputs(atomic->op);
	uint8_t values[2 * ADV_ATOMIC_BYTES_MAX];
	struct operation *operation;
	struct packet packet;
	int error = start(protocol, atomic->fetch_count ? ADV_RESULT_READ : ADV_RESULT_WRITE, given,
			  length, &operation);

	if (error)
		return error;
	describe(&packet, PACKET_ATOMIC, operation, given);
	if (inputs > 0)
		iov_gather(given->iov, given->iov_count, 0, values, length);
	if (inputs > 1)
		iov_gather(atomic->compare, atomic->compare_count, 0, values + length, length);
	packet.code = (uint8_t)atomic->op;
	packet.type = (uint8_t)atomic->type;
	packet.payload = values;
	packet.payload_bytes = inputs * (uint32_t)length;
	operation->flags |= ADV_OP_ATOMIC;
	operation_set_memory(operation, atomic->fetch, atomic->fetch_count, length);
	if (atomic->fetch_count) {
		packet.flags |= FLAG_FETCH;
		operation->flags |= MARK_SINK;
	}
	return launch(operation, &packet, false);
}
