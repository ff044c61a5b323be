/*
 * The timers: late acknowledgements, probes, giving up, and closing what is idle. Nothing is resent
 * blindly. A stream that stands still sends a probe, whose answer says what is missing.
 */
#include "endpoint/protocol/operation.h"

#include <errno.h>

#define RETRY_MIN_NS (2 * SWEEP_NS)
#define RETRY_MAX_NS (100 * NS_PER_MS)
#define BACKOFF_MAX 16
/* From this many unanswered probes on, ask also whether the peer still knows us. */
#define DOUBT_BACKOFF 3
#define IDLE_NS NS_PER_S

/* True if it has expired. Either way it runs on. */
static bool retry_is_due(struct session *session, struct retry *retry, uint64_t now_ns)
{
	struct protocol *protocol = session->protocol;
	bool due = retry->due_ns && retry->due_ns <= now_ns;

	retry->backoff += due && retry->backoff < BACKOFF_MAX;
	if (due || !retry->due_ns)
		retry->due_ns =
			now_ns +
			min_u64((2 * session->round_trip_ns + RETRY_MIN_NS) << retry->backoff,
				min_u64(RETRY_MAX_NS, protocol->config.peer_timeout_ns / 16));
	protocol->next_sweep_ns = min_u64(protocol->next_sweep_ns, retry->due_ns);
	return due;
}

/* Returns whether anything is on its way to the peer. */
static bool probe(struct session *session, uint64_t now_ns, bool keep_alive)
{
	bool probes = keep_alive, doubts = keep_alive && session->silent_ns, busy = false;

	for (struct outbound *out = session->out; out < session->out + STREAMS; out++) {
		if (out->advanced || !out->sent.first)
			out->retry = (struct retry){ 0 };
		out->advanced = false;
		busy |= out->sent.first || out->waiting.first;
		if (out->sent.first && retry_is_due(session, &out->retry, now_ns)) {
			probes = true;
			doubts |= out->retry.backoff >= DOUBT_BACKOFF;
		}
	}
	if (session->peer->state != PEER_CLOSED && !session->confirmed) {
		doubts = retry_is_due(session, &session->greeting, now_ns);
		busy = true;
	}
	if (doubts)
		handshake_greet(session);
	if (probes && session->peer->state == PEER_OPEN) {
		inbound_acknowledge(session, FLAG_PROBE);
		session->probed_ns = now_ns;
	}
	return busy;
}

/* A caller that was answered gets as long to confirm as any peer may be silent. */
static void close_if_idle(struct session *session)
{
	struct protocol *protocol = session->protocol;
	struct peer *peer = session->peer;

	if (session->lanes[INWARD] || session->lanes[OUTWARD] ||
	    session->idle_ns <
		    (peer->state == PEER_OPEN ? IDLE_NS : protocol->config.peer_timeout_ns))
		return;
	if (peer->dismissed)
		handshake_end(protocol, peer, -ECONNRESET);
	session_close(session);
}

/* A peer may answer every probe over a path that drops the longer packets. */
static bool is_stuck(struct session *session, uint64_t elapsed_ns)
{
	bool stuck = false;

	for (struct outbound *out = session->out; out < session->out + STREAMS; out++) {
		const struct flight *first = out->sent.first;

		out->stuck_ns = first && first->resent && !first->arrived && !out->advanced
					? out->stuck_ns + elapsed_ns
					: 0;
		stuck |= out->stuck_ns >= 2 * session->protocol->config.peer_timeout_ns;
	}
	return stuck;
}

/* From half the time-out on, the clock stands still for as long as the peer does. */
static bool is_stopped(struct session *session)
{
	const struct protocol_config *config = &session->protocol->config;
	bool doubted = config->flags & ADV_ENDPOINT_AWAIT_STOPPED && !session->heard &&
		       session->silent_ns >= config->peer_timeout_ns / 2;

	if (session->doubted && !doubted)
		port_route_heard(session->route);
	session->doubted = doubted;
	return doubted && port_route_is_stopped(session->route, &session->peer->address);
}

static void sweep(struct session *session, uint64_t now_ns, uint64_t elapsed_ns, uint64_t pulse_ns)
{
	struct protocol *protocol = session->protocol;
	bool heard = session->heard;
	bool waits = !list_empty(&session->operations) || session->in[REQUESTS].early ||
		     session->in[REPLIES].early;

	outbound_catch_up(session);
	if (is_stopped(session))
		elapsed_ns = 0;
	session->heard = false;
	session->silent_ns = heard || !session->expecting ? 0 : session->silent_ns + elapsed_ns;
	if (session->silent_ns >= protocol->config.peer_timeout_ns ||
	    is_stuck(session, elapsed_ns)) {
		handshake_end(protocol, session->peer, -EHOSTUNREACH);
		return;
	}
	session->expecting = probe(session, now_ns,
				   waits && session->silent_ns >= pulse_ns &&
					   now_ns - session->probed_ns >= pulse_ns) ||
			     waits;
	if (session->in[REQUESTS].ack_owed || session->in[REPLIES].ack_owed)
		inbound_acknowledge(session, 0);
	session->idle_ns = heard || session->expecting ? 0 : session->idle_ns + elapsed_ns;
	close_if_idle(session);
}

void protocol_tick(struct protocol *protocol, uint64_t now_ns)
{
	uint64_t pulse_ns = min_u64(protocol->config.peer_timeout_ns / 16, IDLE_NS / 2);
	/* Time for which this process stood still is not held against its peers. */
	uint64_t elapsed_ns = min_u64(now_ns - protocol->swept_ns, 2 * pulse_ns);
	uint32_t senders = 0;

	protocol->swept_ns = now_ns;
	protocol->next_sweep_ns = now_ns + pulse_ns;
	lanes_close_idle(protocol);
	list_for_each(node, &protocol->sessions) {
		struct session *session = container_of(node, struct session, node);

		senders += session->heard;
		sweep(session, now_ns, elapsed_ns, pulse_ns);
	}
	protocol->senders = senders;
	protocol->stirred = false;
	protocol->retry_blocked = !list_empty(&protocol->blocked);
	if (list_empty(&protocol->sessions))
		protocol->next_sweep_ns = UINT64_MAX;
}
