/* The steps on the control connection, each as a stock qperf or an adverb expects it. */
#include "perf/protocol/control.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "perf/protocol/frame.h"
#include "perf/protocol/qperf.h"

/* A stock server begins with a port, a page's address or a text, and none of those begins so. */
static const uint8_t acceptance[] = { 0xad, 0xb5, 0xad, 0x01 };

void perf_control_init(struct perf_control *control, int fd, bool is_client, uint64_t patience_ns)
{
	*control = (struct perf_control){ .fd = fd,
					  .is_client = is_client,
					  .patience_ns = patience_ns,
					  .local = ip_own_address(fd) };
	control->over_network = control->local.any.sa_family != AF_UNIX;
	if (control->over_network) {
		control->peer = ip_peer_address(fd);
	} else {
		control->local.v4 = (struct sockaddr_in){ .sin_family = AF_INET,
							  .sin_addr = { htonl(INADDR_LOOPBACK) } };
		control->peer = control->local;
	}
}

bool perf_control_is_local(const struct perf_control *control)
{
	return ip_same_host(&control->local, &control->peer) || ip_is_loopback(&control->peer);
}

const char *perf_control_peer_name(const struct perf_control *control)
{
	return control->is_client ? "server" : "client";
}

static void trace(const struct perf_control *control, const char *step, const char *what)
{
	if (control->debug)
		fprintf(stderr, "%s: %s %s\n", control->is_client ? "client" : "server", step,
			what);
}

static uint64_t next_deadline_ns(const struct perf_control *control)
{
	return clock_now_ns() + control->patience_ns;
}

/* Pulses do not put the deadline off, or a peer could keep us for ever. */
static int read_message(struct perf_control *control, struct frame *frame, const char *what)
{
	uint64_t deadline_ns = next_deadline_ns(control);
	int error;

	while (!(error = perf_read_frame(control, frame, deadline_ns, what)) &&
	       frame->kind == FRAME_PULSE) {
		free(frame->payload);
		frame->payload = NULL;
		if (clock_now_ns() > deadline_ns)
			return perf_fail_silent(control, what);
	}
	return error;
}

static int take_json(struct perf_control *control, struct frame *frame, json_t **json,
		     const char *what)
{
	*json = frame->kind == FRAME_JSON ? json_loadb(frame->payload, frame->length, 0, NULL)
					  : NULL;
	free(frame->payload);
	return *json ? 0 : perf_fail_unexpected(control, what);
}

int perf_control_send(struct perf_control *control, const void *data, size_t bytes,
		      const char *what)
{
	trace(control, "sends", what);
	if (control->extended)
		return perf_write_frame(control, FRAME_DATA, data, bytes,
					next_deadline_ns(control));
	return perf_write_bytes(control, data, bytes, 0, next_deadline_ns(control));
}

int perf_control_receive(struct perf_control *control, void *data, size_t bytes, const char *what)
{
	struct frame frame;
	int error;

	trace(control, "awaits", what);
	if (!control->extended)
		return perf_read_bytes(control, data, bytes, 0, next_deadline_ns(control), what);
	error = read_message(control, &frame, what);
	if (error)
		return error;
	if (frame.kind == FRAME_DATA && frame.length == bytes)
		memcpy(data, frame.payload, bytes);
	else
		error = perf_fail_unexpected(control, what);
	free(frame.payload);
	return error;
}

int perf_control_swap(struct perf_control *control, const void *ours, void *theirs, size_t bytes,
		      const char *what)
{
	return perf_control_send(control, ours, bytes, what)
		       ?: perf_control_receive(control, theirs, bytes, what);
}

int perf_control_send_port(struct perf_control *control, uint16_t port)
{
	uint32_t wire = htole32(port);

	return perf_control_send(control, &wire, sizeof(wire), "a port");
}

int perf_control_receive_port(struct perf_control *control, uint16_t *port)
{
	uint32_t wire = 0;
	int error = perf_control_receive(control, &wire, sizeof(wire), "a port");

	*port = (uint16_t)le32toh(wire);
	return error
		       ?: *port && *port == le32toh(wire) ? 0
							  : perf_fail_unexpected(control, "a port");
}

int perf_control_expect(struct perf_control *control, const char *text)
{
	char seen[PERF_NAME_BYTES] = "";
	int error = perf_control_receive(control, seen, strnlen(text, sizeof(seen) - 1), text);

	return error ?: strcmp(seen, text) ? perf_fail_unexpected(control, text) : 0;
}

int perf_control_synchronize(struct perf_control *control)
{
	return perf_control_send(control, PERF_SYNC_BEFORE, strlen(PERF_SYNC_BEFORE),
				 PERF_SYNC_BEFORE)
		       ?: perf_control_expect(control, PERF_SYNC_BEFORE);
}

int perf_control_send_json(struct perf_control *control, json_t *json, const char *what)
{
	char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
	int error;

	trace(control, "sends", what);
	error = text ? perf_write_frame(control, FRAME_JSON, text, strlen(text),
					next_deadline_ns(control))
		     : fail_no_memory();
	json_decref(json);
	free(text);
	return error;
}

int perf_control_receive_json(struct perf_control *control, json_t **json, const char *what)
{
	struct frame frame;

	trace(control, "awaits", what);
	*json = NULL;
	return read_message(control, &frame, what) ?: take_json(control, &frame, json, what);
}

int perf_control_await_fd(struct perf_control *control, int fd, short events, const char *what)
{
	struct pollfd watches[] = { { .fd = fd, .events = events },
				    { .fd = control->fd, .events = POLLPRI | POLLRDHUP } };

	trace(control, "awaits", what);
	if (!perf_await(watches, ARRAY_SIZE(watches), next_deadline_ns(control)))
		return fail(-ETIMEDOUT, "waited %.3g s in vain for %s; is a firewall in the way?",
			    (double)control->patience_ns / 1e9, what);
	if (watches[0].revents)
		return 0;
	return watches[1].revents & POLLPRI ? perf_take_urgent_error(control)
					    : perf_fail_gone(control);
}

int perf_control_accept_offer(struct perf_control *control)
{
	control->extended = true;
	return perf_write_bytes(control, acceptance, sizeof(acceptance), 0, 0);
}

int perf_control_await_answer(struct perf_control *control)
{
	static const char what[] = "its answer";
	uint64_t deadline_ns = next_deadline_ns(control);
	uint8_t seen[sizeof(acceptance)] = { 0 };
	int error = perf_read_bytes(control, seen, 1, MSG_PEEK, deadline_ns, what);

	if (error)
		return error;
	/* Only a stock server's port may begin as the acceptance does, and it comes whole. */
	if (recv(control->fd, seen, sizeof(seen), MSG_PEEK | MSG_DONTWAIT) < 0)
		return perf_fail_gone(control);
	control->extended = !memcmp(seen, acceptance, sizeof(seen));
	return control->extended
		       ? perf_read_bytes(control, seen, sizeof(seen), 0, deadline_ns, what)
		       : 0;
}

int perf_control_send_pulse(struct perf_control *control, uint8_t clients_ahead)
{
	return perf_write_frame(control, FRAME_PULSE, &clients_ahead, clients_ahead ? 1 : 0, 0);
}

short perf_control_events(const struct perf_control *control)
{
	/* A stock peer's results may come while we still run, and must stay where they are. */
	return control->extended ? POLLIN : POLLPRI | POLLRDHUP;
}

int perf_control_attend(struct perf_control *control, json_t **json, uint8_t *clients_ahead)
{
	static const char what[] = "a sign of life";
	struct pollfd watch = { .fd = control->fd, .events = POLLPRI };
	struct frame frame;
	int error;

	*json = NULL;
	*clients_ahead = 0;
	if (!control->extended)
		return perf_await(&watch, 1, 0) && watch.revents & POLLPRI
			       ? perf_take_urgent_error(control)
			       : perf_fail_gone(control);
	error = perf_read_frame(control, &frame, next_deadline_ns(control), what);
	if (error || frame.kind != FRAME_PULSE)
		return error ?: take_json(control, &frame, json, what);
	*clients_ahead = (uint8_t)frame.payload[0];
	free(frame.payload);
	return 0;
}

/* Closing with unread data would reset the connection, and might cost the peer our text. */
static void hear_out(struct perf_control *control, uint64_t deadline_ns)
{
	do {
		struct frame frame = { 0 };
		char byte;

		if (control->extended ? perf_read_frame(control, &frame, deadline_ns, "")
				      : perf_read_bytes(control, &byte, 1, 0, deadline_ns, ""))
			return;
		free(frame.payload);
	} while (clock_now_ns() < deadline_ns);
}

void perf_control_report_failure(struct perf_control *control, uint64_t linger_ns)
{
	uint64_t deadline_ns = clock_now_ns() + linger_ns;
	char cause[PERF_TEXT_BYTES];

	if (*control->peer_error)
		return;
	snprintf(cause, sizeof(cause), "%s", perf_last_error());
	if (control->extended)
		perf_write_frame(control, FRAME_ERROR, cause, strlen(cause), deadline_ns);
	else if (!perf_write_bytes(control, "?", 1, MSG_OOB, deadline_ns))
		perf_write_bytes(control, cause, strlen(cause), 0, deadline_ns);
	shutdown(control->fd, SHUT_WR);
	hear_out(control, deadline_ns);
	error_set("%s", cause);
}
