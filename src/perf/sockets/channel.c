/* Makes and connects data sockets, in the steps that qperf takes. */
#include "perf/sockets/channel.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What the out-of-tree SDP module took; a stock kernel has AF_IB there. */
#define AF_SDP 27

static const struct kind {
	const char *name;
	int family; /* 0 for that of the control connection */
	int type, protocol;
	const char *cure;
} kinds[] = {
	[SOCKET_TCP] = { "TCP", 0, SOCK_STREAM, 0, "" },
	[SOCKET_UDP] = { "UDP", 0, SOCK_DGRAM, 0, "" },
	[SOCKET_SCTP] = { "SCTP", 0, SOCK_STREAM, IPPROTO_SCTP, "; try `modprobe sctp`" },
	[SOCKET_SDP] = { "SDP", AF_SDP, SOCK_STREAM, IPPROTO_TCP, ", which Linux never included" },
	[SOCKET_RDS] = { "RDS", AF_RDS, SOCK_SEQPACKET, 0,
			 "; try `modprobe rds_tcp` or `modprobe rds_rdma`" },
};

static int set_option(int fd, int level, int name, uint64_t value, const char *what)
{
	int number = (int)value;

	if (!value || !setsockopt(fd, level, name, &number, sizeof(number)))
		return 0;
	return fail_errno("cannot set the socket's %s", what);
}

static int make_socket(const struct perf_flow *flow, const struct kind *kind, int *fd)
{
	const struct perf_parameters *parameters = &flow->parameters;
	int family = kind->family ?: flow->control->local.any.sa_family;

	*fd = socket(family, kind->type | SOCK_CLOEXEC, kind->protocol);
	if (*fd < 0 &&
	    (errno == EAFNOSUPPORT || errno == EPROTONOSUPPORT || errno == ESOCKTNOSUPPORT))
		return fail(-EOPNOTSUPP, "the kernel has no %s%s", kind->name, kind->cure);
	if (*fd < 0)
		return fail_errno("cannot make a %s socket", kind->name);
	return set_option(*fd, SOL_SOCKET, SO_REUSEADDR, kind->type == SOCK_STREAM, "reuse") ?:
	       set_option(*fd, SOL_SOCKET, SO_SNDBUF, parameters->sock_buf_size, "buffer") ?:
	       set_option(*fd, SOL_SOCKET, SO_RCVBUF, parameters->sock_buf_size, "buffer") ?:
	       set_option(*fd, family == AF_INET ? IPPROTO_IP : IPPROTO_IPV6,
			  family == AF_INET ? IP_TOS : IPV6_TCLASS,
			  kind->family ? 0 : parameters->traffic_class, "traffic class");
}

/* Only on the address that the peer has reached already. The server takes --ip_port. */
static int bind_and_tell(struct perf_flow *flow, const struct kind *kind, int fd, uint64_t port)
{
	union ip_address address = ip_with_port(&flow->control->local, (uint16_t)port);
	socklen_t length = ip_length(&address);
	char text[IP_TEXT_BYTES];

	if (bind(fd, &address.any, length) || getsockname(fd, &address.any, &length) ||
	    (kind->type == SOCK_STREAM && listen(fd, 1)))
		return fail_errno("cannot take %s port %u of %s", kind->name, (uint16_t)port,
				  ip_text(&flow->control->local, text));
	return perf_control_send_port(flow->control, ip_port(&address));
}

static int learn_peer(struct perf_control *control, union ip_address *peer)
{
	uint16_t port;
	int error = perf_control_receive_port(control, &port);

	*peer = ip_with_port(&control->peer, port);
	return error;
}

static int connect_to_server(struct perf_flow *flow, const struct kind *kind, int fd)
{
	socklen_t length = sizeof(int);
	union ip_address server;
	int error = learn_peer(flow->control, &server), outcome = 0;

	if (error)
		return error;
	fcntl(fd, F_SETFL, O_NONBLOCK);
	if (connect(fd, &server.any, ip_length(&server)))
		outcome = errno;
	if (outcome == EINPROGRESS) {
		error = perf_control_await_fd(flow->control, fd, POLLOUT, "the data connection");
		getsockopt(fd, SOL_SOCKET, SO_ERROR, &outcome, &length);
	}
	fcntl(fd, F_SETFL, 0);
	if (error || !outcome)
		return error;
	return fail(-outcome, "cannot connect to the server's %s port %u: %s", kind->name,
		    ip_port(&server), strerror(outcome));
}

/* Replaces the listener in `*fd` by the connection. */
static int accept_client(struct perf_flow *flow, const struct kind *kind, int *fd, uint64_t port)
{
	union ip_address client = { 0 };
	socklen_t length = sizeof(client);
	int listener = *fd, error;

	fcntl(listener, F_SETFL, O_NONBLOCK);
	if ((error = bind_and_tell(flow, kind, listener, port)) ||
	    (error = perf_control_await_fd(flow->control, listener, POLLIN, "the data connection")))
		return error;
	*fd = accept4(listener, &client.any, &length, SOCK_CLOEXEC);
	if (*fd < 0)
		error = fail_errno("cannot accept the data connection");
	close(listener);
	ip_unmap(&client);
	if (!error && !ip_same_host(&client, &flow->control->peer))
		return fail(-EACCES, "the data connection came from another host than the client");
	return error;
}

static int open_stream(struct perf_flow *flow, const struct kind *kind, int *fd, uint64_t port)
{
	return make_socket(flow, kind, fd)
		       ?: flow->control->is_client ? connect_to_server(flow, kind, *fd)
						   : accept_client(flow, kind, fd, port);
}

/* A server that leads is told the client's port; otherwise each datagram shows it. */
static int open_udp(struct perf_flow *flow, struct socket_channel *channel)
{
	const struct kind *kind = &kinds[SOCKET_UDP];
	struct perf_control *control = flow->control;
	bool flipped = flow->parameters.flip;
	int error = make_socket(flow, kind, &channel->fd);

	if (error)
		return error;
	channel->is_addressed = !control->is_client;
	if (control->is_client)
		error = (flipped ? bind_and_tell(flow, kind, channel->fd, 0) : 0)
				?: connect_to_server(flow, kind, channel->fd);
	else
		error = bind_and_tell(flow, kind, channel->fd, flow->parameters.port)
				?: flipped ? learn_peer(control, &channel->peer)
					   : 0;
	if (error || !control->extended || !control->over_network)
		return error;
	return socket_probe_path(flow, channel);
}

/* qperf makes a TCP connection only to tell each side its address, which we know already. */
static int open_rds(struct perf_flow *flow, struct socket_channel *channel)
{
	char theirs[NI_MAXHOST] = "", ours[NI_MAXHOST];
	struct perf_control *control = flow->control;
	int fd = -1, error = make_socket(flow, &kinds[SOCKET_RDS], &channel->fd);

	channel->is_addressed = true;
	ip_text(&control->peer, theirs);
	error = error ?: open_stream(flow, &kinds[SOCKET_TCP], &fd, 0) ?:
		perf_control_swap(control, theirs, ours, sizeof(ours), "an address");
	if (fd >= 0)
		close(fd);
	return error ?:
	       bind_and_tell(flow, &kinds[SOCKET_RDS], channel->fd,
			     control->is_client ? 0 : flow->parameters.port) ?:
	       learn_peer(control, &channel->peer);
}

int socket_channel_open(struct perf_flow *flow)
{
	enum socket_kind kind = flow->test->transport;
	struct socket_channel *channel = calloc(1, sizeof(*channel));
	int error;

	if (!channel)
		return fail_no_memory();
	flow->state = channel;
	channel->fd = -1;
	channel->is_stream = kinds[kind].type == SOCK_STREAM;
	error = perf_flow_reserve(flow, flow->message_bytes + 2 * flow->parameters.sock_buf_size);
	if (error)
		return error;
	channel->buffer = malloc(flow->message_bytes);
	if (!channel->buffer)
		return fail_no_memory();
	memset(channel->buffer, 0xa5, flow->message_bytes);
	if (channel->is_stream) {
		flow->stall_causes = "its port is open, so the path's MTU may be too small";
		return open_stream(flow, &kinds[kind], &channel->fd, flow->parameters.port);
	}
	return kind == SOCKET_UDP ? open_udp(flow, channel) : open_rds(flow, channel);
}

bool socket_channel_count_retransmissions(const struct perf_flow *flow, uint64_t *count)
{
	const struct socket_channel *channel = flow->state;
	struct tcp_info info;
	socklen_t length = sizeof(info);

	if (flow->test->transport != SOCKET_TCP ||
	    getsockopt(channel->fd, IPPROTO_TCP, TCP_INFO, &info, &length))
		return false;
	*count += info.tcpi_total_retrans;
	return true;
}

void socket_channel_close(struct perf_flow *flow)
{
	struct socket_channel *channel = flow->state;

	if (channel->fd >= 0)
		close(channel->fd);
	free(channel->buffer);
	free(channel);
}
