/* The probe of a UDP test's path, on the test's own socket. */
#include <endian.h>
#include <string.h>

#include "perf/probe.h"
#include "perf/sockets/channel.h"

/* It fills a jumbo frame. A longer datagram would only tell of loss among its fragments. */
#define PROBE_BYTES_MAX 8972

struct path_probe {
	struct perf_probe probe;
	struct perf_flow *flow;
	struct socket_channel *channel;
};

/* A probe that comes late must not pass for a message, so it never has a message's size. */
static uint32_t length_for(const struct perf_flow *flow, uint32_t bytes)
{
	return bytes - (bytes == flow->message_bytes);
}

/* What the network reports of one datagram is the same as its loss. */
static int send_datagram(struct perf_probe *probe, uint32_t bytes, uint32_t secret)
{
	struct path_probe *path = container_of(probe, struct path_probe, probe);
	const struct socket_channel *channel = path->channel;
	uint32_t datagram[PROBE_BYTES_MAX / 4] = { htobe32(secret) };

	sendto(channel->fd, datagram, length_for(path->flow, bytes), MSG_DONTWAIT,
	       channel->is_addressed ? &channel->peer.any : NULL,
	       channel->is_addressed ? ip_length(&channel->peer) : 0);
	return 0;
}

static int receive_datagram(struct perf_probe *probe, uint32_t *secret)
{
	struct path_probe *path = container_of(probe, struct path_probe, probe);
	union ip_address from = { 0 };
	socklen_t length = sizeof(from);
	uint32_t wire;
	ssize_t got = recvfrom(path->channel->fd, &wire, sizeof(wire), MSG_DONTWAIT | MSG_TRUNC,
			       &from.any, &length);

	if (got < (ssize_t)sizeof(wire) || !ip_same_host(&from, &path->flow->control->peer))
		return 0;
	path->channel->peer = from;
	*secret = be32toh(wire);
	return (int)got + (got + 1 == path->flow->message_bytes && got != PERF_PROBE_SMALL_BYTES);
}

int socket_probe_path(struct perf_flow *flow, struct socket_channel *channel)
{
	bool sends = flow->leads || flow->test->figure == PERF_LATENCY;
	struct path_probe path = {
		.probe = { .send = send_datagram,
			   .receive = receive_datagram,
			   .bytes = sends ? min_u32(flow->message_bytes, PROBE_BYTES_MAX) : 0,
			   .kind = "UDP",
			   .port_cure = "open a port in the firewalls, and give it as --ip_port",
			   .size_option = "--msg_size" },
		.flow = flow,
		.channel = channel,
	};

	if (path.probe.bytes == PERF_PROBE_SMALL_BYTES + 1)
		path.probe.bytes--;
	return perf_probe_path(&path.probe, flow->control);
}
