/*
 * The socket tests. They make one blocking call for each message, as qperf does.
 *
 * A datagram's first byte is a tag, which tells a late answer from the awaited one, and is the key
 * of the pattern behind it. A stream's messages are keyed by their number.
 */
#include "perf/pattern.h"
#include "perf/sockets/channel.h"

/* What the network did to a datagram, or a passing lack of memory. */
static bool is_mishap(const struct socket_channel *channel)
{
	return !channel->is_stream && (errno == ENOBUFS || errno == ECONNREFUSED ||
				       errno == EAGAIN || errno == EHOSTUNREACH);
}

static int fail_to_move(const struct perf_flow *flow, const char *verb)
{
	if (errno == EMSGSIZE)
		return fail(-EMSGSIZE, "a datagram of this kind cannot hold %u bytes",
			    flow->message_bytes);
	return fail_errno("cannot %s", verb);
}

static void fill(struct perf_flow *flow, struct socket_channel *channel)
{
	if (channel->is_stream)
		perf_pattern_fill(channel->buffer, flow->message_bytes, channel->sent);
	else
		perf_pattern_fill(channel->buffer + 1, flow->message_bytes - 1, channel->buffer[0]);
}

static int check(struct perf_flow *flow, struct socket_channel *channel)
{
	size_t skipped = !channel->is_stream;

	return perf_pattern_check(channel->buffer + skipped, flow->message_bytes - skipped,
				  skipped ? channel->buffer[0] : channel->received,
				  channel->received);
}

static int send_message(struct perf_flow *flow)
{
	struct socket_channel *channel = flow->state;
	const struct sockaddr *to = channel->is_addressed ? &channel->peer.any : NULL;
	int flags = channel->is_stream ? MSG_NOSIGNAL : 0; /* RDS refuses it */

	if (flow->leads && !channel->is_stream)
		channel->buffer[0] = ++channel->tag;
	if (flow->parameters.verify)
		fill(flow, channel);
	for (size_t done = 0; done < flow->message_bytes;) {
		ssize_t put =
			sendto(channel->fd, channel->buffer + done, flow->message_bytes - done,
			       flags, to, to ? ip_length(&channel->peer) : 0);

		if (perf_flow_must_leave(flow) && !flow->control->extended)
			return 0;
		if (put >= 0)
			done += (size_t)put;
		else if (perf_flow_must_leave(flow))
			return 0;
		else if (is_mishap(channel))
			flow->errors[PERF_SENT]++;
		else if (errno != EINTR)
			return fail_to_move(flow, "send");
	}
	channel->sent++;
	perf_flow_count(flow, PERF_SENT, 1);
	return 0;
}

/* Returns 0 for a datagram that is not a message of this test. */
static ssize_t receive_datagram(struct perf_flow *flow, struct socket_channel *channel)
{
	union ip_address from = { 0 };
	socklen_t length = sizeof(from);
	ssize_t got = recvfrom(channel->fd, channel->buffer, flow->message_bytes, MSG_TRUNC,
			       &from.any, &length);

	if (got < 0)
		return got;
	if (got != flow->message_bytes || !ip_same_host(&from, &flow->control->peer)) {
		/* Between adverbs it is a probe that came late. */
		flow->errors[PERF_RECEIVED] += !flow->control->extended;
		return 0;
	}
	channel->peer = from;
	return got;
}

/* Returns 1 for a message, and 0 if it gave up. */
static int receive_message(struct perf_flow *flow)
{
	struct socket_channel *channel = flow->state;

	for (size_t done = 0; done < flow->message_bytes;) {
		ssize_t got;

		if (perf_flow_gives_up(flow))
			return 0;
		got = channel->is_stream ? recv(channel->fd, channel->buffer + done,
						flow->message_bytes - done, 0)
					 : receive_datagram(flow, channel);
		if (got > 0)
			done += (size_t)got;
		else if (!got && channel->is_stream)
			return fail(-ECONNRESET, "the peer has closed the data connection");
		else if (got && is_mishap(channel))
			flow->errors[PERF_RECEIVED]++;
		else if (got && errno != EINTR)
			return fail_to_move(flow, "receive");
	}
	if (flow->parameters.verify && check(flow, channel))
		return -EBADMSG;
	if (flow->parameters.access_recv)
		perf_touch(channel->buffer, flow->message_bytes);
	channel->received++;
	perf_flow_count(flow, PERF_RECEIVED, 1);
	return 1;
}

static int run_stream(struct perf_flow *flow)
{
	int result = 0;

	if (!flow->leads) {
		while ((result = receive_message(flow)) > 0)
			perf_flow_mark(flow);
		return result;
	}
	for (uint64_t started = 0; !result && perf_flow_may_start(flow, started); started++)
		result = send_message(flow);
	if (!result)
		perf_flow_finish(flow);
	return result;
}

static int await_answer(struct perf_flow *flow)
{
	struct socket_channel *channel = flow->state;
	int result;

	while ((result = receive_message(flow)) > 0 && !channel->is_stream &&
	       channel->buffer[0] != channel->tag)
		atomic_fetch_add_explicit(&flow->late_answers, 1, memory_order_relaxed);
	return result;
}

static int run_ping_pong(struct perf_flow *flow)
{
	int result;

	if (flow->leads)
		return perf_flow_ping_pong(flow, send_message, await_answer);
	while ((result = receive_message(flow)) > 0 && !(result = send_message(flow)))
		;
	return result;
}

static const struct perf_driver stream = { socket_channel_open, run_stream, socket_channel_close,
					   socket_channel_count_retransmissions };
static const struct perf_driver ping_pong = { socket_channel_open, run_ping_pong,
					      socket_channel_close,
					      socket_channel_count_retransmissions };

#define USES                                                                            \
	(PERF_BIT(PERF_MSG_SIZE) | PERF_BIT(PERF_PORT) | PERF_BIT(PERF_SOCK_BUF_SIZE) | \
	 PERF_BIT(PERF_VERIFY))
#define USES_IP (USES | PERF_BIT(PERF_TRAFFIC_CLASS))

#define BOTH_TESTS(prefix, kind, flags, stream_bytes, uses)                                     \
	{ prefix "_bw",                                                                         \
	  "bandwidth of a stream of " #kind " messages",                                        \
	  &stream,                                                                              \
	  PERF_BANDWIDTH,                                                                       \
	  flags,                                                                                \
	  stream_bytes,                                                                         \
	  (uses) | PERF_BIT(PERF_ACCESS_RECV),                                                  \
	  SOCKET_##kind,                                                                        \
	  0 },                                                                                  \
	{                                                                                       \
		prefix "_lat", "one-way latency of " #kind, &ping_pong, PERF_LATENCY, flags, 1, \
			uses, SOCKET_##kind, 0                                                  \
	}

const struct perf_test perf_socket_tests[] = {
	BOTH_TESTS("tcp", TCP, 0, 64 * KIB, USES_IP),
	BOTH_TESTS("udp", UDP, PERF_UNRELIABLE, 32 * KIB, USES_IP),
	BOTH_TESTS("sctp", SCTP, 0, 32 * KIB, USES_IP),
	BOTH_TESTS("rds", RDS, 0, 8 * KIB, USES),
	BOTH_TESTS("sdp", SDP, 0, 64 * KIB, USES),
	{ .name = NULL },
};
