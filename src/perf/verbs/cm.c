/* Connects RC QPs through the connection manager, on a port that the server names. */
#include <adverb/cm.h>
#include <netdb.h>
#include <poll.h>
#include <string.h>

#include "perf/verbs/link.h"

/* A stock qperf names its port before it listens. */
#define STOCK_HEAD_START_NS (50 * NS_PER_MS)
#define LOOK_NS (100 * NS_PER_MS)

/* A stock qperf uses IPv4 for this, even if its control connection does not. */
static int find_server(const struct perf_control *control, char text[IP_TEXT_BYTES])
{
	const struct addrinfo hints = { .ai_family = AF_INET };
	union ip_address server = control->is_client ? control->peer : control->local;
	struct addrinfo *found;

	if (!control->extended && server.any.sa_family != AF_INET) {
		server.v4 = (struct sockaddr_in){
			.sin_family = AF_INET,
			.sin_addr = { htonl(perf_control_is_local(control) ? INADDR_LOOPBACK
									   : INADDR_ANY) },
		};
		if (control->is_client && !perf_control_is_local(control)) {
			if (getaddrinfo(control->host, NULL, &hints, &found))
				return fail(-ENXIO,
					    "a stock qperf's connection manager needs IPv4; "
					    "give the server's IPv4 address");
			memcpy(&server.v4, found->ai_addr, sizeof(server.v4));
			freeaddrinfo(found);
		}
	}
	ip_text(&server, text);
	return 0;
}

/* Between adverbs on iWARP the ports were chosen as for any test, and have told their addresses. */
static int find_listener(const struct verbs_link *link, char text[IP_TEXT_BYTES])
{
	const struct perf_control *control = link->flow->control;
	const union ibv_gid *gid =
		control->is_client ? &link->path.address.grh.dgid : &link->info->gid;
	const union ip_address server = perf_address_of(gid->raw);

	if (!control->extended || !perf_is_iwarp(link->info))
		return find_server(control, text);
	ip_text(&server, text);
	return 0;
}

int verbs_open_device_by_cm(struct verbs_link *link)
{
	char server[IP_TEXT_BYTES];
	int error =
		find_server(link->flow->control, server)
			?: perf_check(adv_device_open(
				   ADV_OPTIONS(adv_device_options, .host = server), &link->device));

	if (!error)
		perf_flow_set_place(link->flow, link->device);
	return error;
}

static int dial(struct perf_control *control, struct adv_qp *qp, const char *server,
		const struct adv_handshake_options *options)
{
	const struct timespec head_start = timespec_from_ns(STOCK_HEAD_START_NS);
	uint16_t port;
	int error = perf_control_receive_port(control, &port);

	if (!error && !control->extended)
		nanosleep(&head_start, NULL);
	return error ?: perf_check(adv_qp_dial(qp, server, port, options));
}

/* A client that has failed must not keep the server from its next test. */
static int await_caller(struct perf_control *control, struct adv_listener *listener,
			struct adv_party **caller)
{
	struct pollfd watch = { .fd = control->fd, .events = POLLPRI | POLLRDHUP };
	uint64_t deadline_ns = clock_now_ns() + control->patience_ns;
	int error;

	while ((error = adv_listener_wait(listener, caller, LOOK_NS)) == -ETIMEDOUT &&
	       clock_now_ns() < deadline_ns)
		if (poll(&watch, 1, 0) > 0)
			return perf_control_expect(control, "its call");
	return perf_check(error);
}

static int answer(struct verbs_link *link, struct adv_qp *qp, const char *server,
		  const struct adv_handshake_options *options)
{
	struct adv_listener *listener = NULL;
	struct adv_party *caller = NULL;
	int error = perf_check(adv_listen(link->engine, ADV_OPTIONS(adv_listener_options, .host = server),
					  &listener)) ?:
		    perf_control_send_port(link->flow->control, adv_listener_port(listener)) ?:
		    await_caller(link->flow->control, listener, &caller) ?:
 perf_check(adv_qp_accept(qp, caller, options));

	adv_listener_close(listener);
	return error;
}

int verbs_connect_by_cm(struct verbs_link *link, struct verbs_lane *lane)
{
	const struct perf_parameters *parameters = &link->flow->parameters;
	struct perf_control *control = link->flow->control;
	const struct adv_handshake_options options = {
		.size = sizeof(options),
		.timeout_ns = control->patience_ns,
		.flags = control->is_client ? ADV_AWAIT_LISTENER : 0,
	};
	char server[IP_TEXT_BYTES];
	int error =
		find_listener(link, server)
			?: perf_check(adv_qp_create(
				   link->engine,
				   ADV_OPTIONS(
					   adv_qp_options, .adopt = lane->qp,
					   .flags = ADV_QP_NO_RECEIVES,
					   /* What a stock qperf accepts with, whatever is asked. */
					   .outstanding_reads =
						   control->extended
							   ? (uint32_t)parameters->rd_atomic
							   : 1,
					   .traffic_class = (uint32_t)parameters->traffic_class),
				   &lane->dialled));

	if (error)
		return error;
	return control->is_client ? dial(control, lane->dialled, server, &options)
				  : answer(link, lane->dialled, server, &options);
}
