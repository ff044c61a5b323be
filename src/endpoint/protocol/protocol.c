/* Opens and closes the protocol, and does what packets and operations have left for the flush. */
#include "common/error.h"
#include "endpoint/protocol/operation.h"

static void free_tables(struct protocol *protocol)
{
	peers_free(protocol);
	matcher_close(&protocol->matchers[0]);
	matcher_close(&protocol->matchers[1]);
	index_close(&protocol->awaited);
	stock_free(&protocol->stock);
}

int protocol_open(struct protocol *protocol, const struct protocol_config *config)
{
	int error;

	*protocol = (struct protocol){
		.config = *config,
		.next_nonce = (uint32_t)mix_bits(config->seed, 1),
		.next_sweep_ns = UINT64_MAX,
	};
	list_init(&protocol->sessions);
	list_init(&protocol->ready);
	list_init(&protocol->blocked);
	list_init(&protocol->claimed);
	list_init(&protocol->lanes);
	error = port_identify(config->port, &config->address, &protocol->identity);
	if (error)
		return error;
	if (matcher_open(&protocol->matchers[0], &protocol->stock) &&
	    matcher_open(&protocol->matchers[1], &protocol->stock) &&
	    index_open(&protocol->awaited))
		return 0;
	free_tables(protocol);
	return fail_no_memory();
}

void protocol_fail(struct protocol *protocol, int error)
{
	protocol->error = error;
	list_for_each(node, &protocol->sessions) {
		struct session *session = container_of(node, struct session, node);

		handshake_end(protocol, session->peer, error);
		session_close(session);
	}
	receive_clear(protocol, error);
}

void protocol_close(struct protocol *protocol)
{
	struct results *const *queues = protocol->config.queues;
	uint32_t counts[RESULT_KINDS];

	/* The queues outlive the endpoint, so each promise is taken back and none is kept. */
	memset(protocol->config.counters, 0, sizeof(protocol->config.counters));
	for (size_t kind = 0; kind < RESULT_KINDS; kind++)
		counts[kind] = queues[kind] ? queues[kind]->tail - queues[kind]->head : 0;
	protocol_fail(protocol, -ECANCELED);
	for (size_t kind = 0; kind < RESULT_KINDS; kind++)
		if (queues[kind])
			results_truncate(queues[kind], counts[kind]);
	free_tables(protocol);
}

/* Moves all of `from` to `to`, which need not be initialised. */
static void take_list(struct list *to, struct list *from)
{
	list_append(from, to);
	list_remove(from);
}

static void retry_blocked(struct protocol *protocol)
{
	struct list blocked;

	protocol->retry_blocked = false;
	take_list(&blocked, &protocol->blocked);
	while (!list_empty(&blocked)) {
		struct session *session = container_of(blocked.next, struct session, blocked_node);

		list_remove(&session->blocked_node);
		inbound_resume(session, REQUESTS);
	}
}

void protocol_flush(struct protocol *protocol)
{
	struct list ready;

	if (protocol->retry_blocked)
		retry_blocked(protocol);
	take_list(&ready, &protocol->ready);
	while (!list_empty(&ready)) {
		struct session *session = container_of(ready.next, struct session, ready_node);

		list_remove(&session->ready_node);
		if (unlikely(session->doom)) {
			handshake_end(protocol, session->peer, session->doom);
			continue;
		}
		outbound_pump(session, REPLIES, true);
		outbound_pump(session, REQUESTS, true);
		if (session->ack_now)
			inbound_acknowledge(session, 0);
	}
	port_flush(protocol->config.port);
}

/* The program has heard the last of a quiet, injected message, though it may still be held here. */
static bool holds_injected(const struct session *session)
{
	const uint32_t unheard = ADV_OP_INJECT | ADV_OP_QUIET;

	list_for_each(node, &session->operations) {
		const struct operation *operation =
			container_of(node, struct operation, session_node);

		if (operation->kind == ADV_RESULT_SEND && (operation->flags & unheard) == unheard)
			return true;
	}
	return false;
}

bool protocol_settle(struct protocol *protocol)
{
	bool settled = true;

	list_for_each(node, &protocol->sessions) {
		struct session *session = container_of(node, struct session, node);

		outbound_catch_up(session);
		if (session->in[REQUESTS].ack_owed || session->in[REPLIES].ack_owed)
			inbound_acknowledge(session, 0);
		settled &= !outbound_owes(session, REQUESTS) && !outbound_owes(session, REPLIES) &&
			   !holds_injected(session);
	}
	return settled;
}
