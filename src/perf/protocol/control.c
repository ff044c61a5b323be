/* Frames, urgent errors and deadlines on the control connection. */
#include "perf/protocol/control.h"

#include <endian.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "perf/host.h"

#define FRAME_BYTES_MAX (256 * KIB)
#define HEADER_BYTES 4
#define URGENT_TEXT_NS NS_PER_S

enum frame_kind { FRAME_DATA = 'D', FRAME_JSON = 'J', FRAME_ERROR = 'E', FRAME_PULSE = 'P' };

struct frame {
	enum frame_kind kind;
	size_t length;
	char *payload;
};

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

/* False at the deadline. */
static bool await(struct pollfd *watches, nfds_t count, uint64_t deadline_ns)
{
	int ready;

	do {
		uint64_t now_ns = clock_now_ns();
		struct timespec left = timespec_from_ns(max_u64(deadline_ns, now_ns) - now_ns);

		ready = ppoll(watches, count, &left, NULL);
	} while (ready < 0 && errno == EINTR);
	return ready > 0;
}

static int fail_silent(const struct perf_control *control, const char *what)
{
	return perf_fail(-ETIMEDOUT, "the %s was silent for %.3g s, with %s due%s",
			 perf_control_peer_name(control), (double)control->patience_ns / 1e9, what,
			 control->is_client && !control->extended
				 ? "; a stock qperf is so while it serves another client"
				 : "");
}

static int fail_gone(const struct perf_control *control)
{
	return perf_fail(-ECONNRESET, "the %s has closed the connection",
			 perf_control_peer_name(control));
}

static int fail_with_peer(struct perf_control *control, const char *text, size_t length)
{
	perf_copy_as_text(control->peer_error, sizeof(control->peer_error), text, length);
	if (!*control->peer_error)
		strcpy(control->peer_error, "it gave no reason");
	return perf_fail(-EREMOTEIO, "%s", control->peer_error);
}

/* The text runs from the urgent byte to the end of the stream. */
static int take_urgent_error(struct perf_control *control)
{
	uint64_t deadline_ns = clock_now_ns() + URGENT_TEXT_NS;
	struct pollfd watch = { .fd = control->fd, .events = POLLIN };
	bool after_mark = false;
	size_t length = 0;
	char text[256];

	recv(control->fd, text, 1, MSG_OOB | MSG_DONTWAIT);
	while (length < sizeof(text) && clock_now_ns() < deadline_ns) {
		ssize_t got;

		after_mark = after_mark || sockatmark(control->fd);
		got = recv(control->fd, text + length, sizeof(text) - length, MSG_DONTWAIT);
		if (got > 0)
			length += after_mark ? (size_t)got : 0;
		else if (!got || errno != EAGAIN || !await(&watch, 1, deadline_ns))
			break;
	}
	return fail_with_peer(control, text, length);
}

/* Reading past an urgent byte would discard it, so each read is preceded by a look. */
static int read_bytes(struct perf_control *control, void *data, size_t bytes, int flags,
		      uint64_t deadline_ns, const char *what)
{
	struct pollfd watch = { .fd = control->fd, .events = POLLIN | POLLPRI | POLLRDHUP };

	for (size_t done = 0; done < bytes;) {
		ssize_t got;

		if (!await(&watch, 1, deadline_ns))
			return fail_silent(control, what);
		if (watch.revents & POLLPRI)
			return take_urgent_error(control);
		got = recv(control->fd, (char *)data + done, bytes - done, MSG_DONTWAIT | flags);
		if (!got || (got < 0 && errno != EAGAIN && errno != EINTR))
			return fail_gone(control);
		done += got > 0 ? (size_t)got : 0;
	}
	return 0;
}

static int write_bytes(struct perf_control *control, const void *data, size_t bytes, int flags,
		       uint64_t deadline_ns)
{
	struct pollfd watch = { .fd = control->fd, .events = POLLOUT };

	for (size_t done = 0; done < bytes;) {
		ssize_t put = send(control->fd, (const char *)data + done, bytes - done,
				   MSG_DONTWAIT | MSG_NOSIGNAL | flags);

		if (put > 0)
			done += (size_t)put;
		else if (errno != EAGAIN && errno != EINTR)
			return fail_gone(control);
		else if (!await(&watch, 1, deadline_ns))
			return perf_fail(-ETIMEDOUT, "the %s has stopped reading",
					 perf_control_peer_name(control));
	}
	return 0;
}

static uint64_t next_deadline_ns(const struct perf_control *control)
{
	return clock_now_ns() + control->patience_ns;
}

static int write_frame(struct perf_control *control, enum frame_kind kind, const void *payload,
		       size_t length, uint64_t deadline_ns)
{
	uint32_t header = htole32((uint32_t)kind | (uint32_t)length << 8);

	return write_bytes(control, &header, HEADER_BYTES, length ? MSG_MORE : 0, deadline_ns)
		       ?: write_bytes(control, payload, length, 0, deadline_ns);
}

static int fail_unexpected(const struct perf_control *control, const char *what)
{
	return perf_fail(-EPROTO, "the %s sent something else where %s was due",
			 perf_control_peer_name(control), what);
}

/* On success the caller frees the payload. */
static int read_frame(struct perf_control *control, struct frame *frame, uint64_t deadline_ns,
		      const char *what)
{
	uint32_t header = 0;
	int error = read_bytes(control, &header, HEADER_BYTES, 0, deadline_ns, what);

	if (error)
		return error;
	frame->kind = le32toh(header) & 0xff;
	frame->length = le32toh(header) >> 8;
	if (frame->length > FRAME_BYTES_MAX)
		return fail_unexpected(control, what);
	frame->payload = calloc(1, frame->length + 1);
	if (!frame->payload)
		return perf_fail_no_memory();
	error = read_bytes(control, frame->payload, frame->length, 0, deadline_ns, what);
	if (!error && frame->kind == FRAME_ERROR)
		error = fail_with_peer(control, frame->payload, frame->length);
	if (error)
		free(frame->payload);
	return error;
}

/* Pulses do not put the deadline off, or a peer could keep us for ever. */
static int read_message(struct perf_control *control, struct frame *frame, const char *what)
{
	uint64_t deadline_ns = next_deadline_ns(control);
	int error;

	while (!(error = read_frame(control, frame, deadline_ns, what)) &&
	       frame->kind == FRAME_PULSE) {
		free(frame->payload);
		if (clock_now_ns() > deadline_ns)
			return fail_silent(control, what);
	}
	return error;
}

static int take_json(struct perf_control *control, struct frame *frame, json_t **json,
		     const char *what)
{
	*json = frame->kind == FRAME_JSON ? json_loadb(frame->payload, frame->length, 0, NULL)
					  : NULL;
	free(frame->payload);
	return *json ? 0 : fail_unexpected(control, what);
}

int perf_control_send(struct perf_control *control, const void *data, size_t bytes,
		      const char *what)
{
	trace(control, "sends", what);
	if (control->extended)
		return write_frame(control, FRAME_DATA, data, bytes, next_deadline_ns(control));
	return write_bytes(control, data, bytes, 0, next_deadline_ns(control));
}

int perf_control_receive(struct perf_control *control, void *data, size_t bytes, const char *what)
{
	struct frame frame;
	int error;

	trace(control, "awaits", what);
	if (!control->extended)
		return read_bytes(control, data, bytes, 0, next_deadline_ns(control), what);
	error = read_message(control, &frame, what);
	if (error)
		return error;
	if (frame.kind == FRAME_DATA && frame.length == bytes)
		memcpy(data, frame.payload, bytes);
	else
		error = fail_unexpected(control, what);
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
	return error ?: *port && *port == le32toh(wire) ? 0 : fail_unexpected(control, "a port");
}

int perf_control_expect(struct perf_control *control, const char *text)
{
	char seen[PERF_NAME_BYTES] = "";
	int error = perf_control_receive(control, seen, strnlen(text, sizeof(seen) - 1), text);

	return error ?: strcmp(seen, text) ? fail_unexpected(control, text) : 0;
}

int perf_control_send_json(struct perf_control *control, json_t *json, const char *what)
{
	char *text = json ? json_dumps(json, JSON_COMPACT) : NULL;
	int error;

	trace(control, "sends", what);
	error = text ? write_frame(control, FRAME_JSON, text, strlen(text),
				   next_deadline_ns(control))
		     : perf_fail_no_memory();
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
	if (!await(watches, ARRAY_SIZE(watches), next_deadline_ns(control)))
		return perf_fail(-ETIMEDOUT,
				 "waited %.3g s in vain for %s; is a firewall in the way?",
				 (double)control->patience_ns / 1e9, what);
	if (watches[0].revents)
		return 0;
	return watches[1].revents & POLLPRI ? take_urgent_error(control) : fail_gone(control);
}

int perf_control_accept_offer(struct perf_control *control)
{
	control->extended = true;
	return write_bytes(control, acceptance, sizeof(acceptance), 0, 0);
}

int perf_control_await_answer(struct perf_control *control)
{
	static const char what[] = "its answer";
	uint64_t deadline_ns = next_deadline_ns(control);
	uint8_t seen[sizeof(acceptance)] = { 0 };
	int error = read_bytes(control, seen, 1, MSG_PEEK, deadline_ns, what);

	if (error)
		return error;
	/* Only a stock server's port may begin as the acceptance does, and it comes in one piece.
	 */
	if (recv(control->fd, seen, sizeof(seen), MSG_PEEK | MSG_DONTWAIT) < 0)
		return fail_gone(control);
	control->extended = !memcmp(seen, acceptance, sizeof(seen));
	return control->extended ? read_bytes(control, seen, sizeof(seen), 0, deadline_ns, what)
				 : 0;
}

int perf_control_send_pulse(struct perf_control *control, uint8_t clients_ahead)
{
	return write_frame(control, FRAME_PULSE, &clients_ahead, clients_ahead ? 1 : 0, 0);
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
		return await(&watch, 1, 0) && watch.revents & POLLPRI ? take_urgent_error(control)
								      : fail_gone(control);
	error = read_frame(control, &frame, next_deadline_ns(control), what);
	if (error || frame.kind != FRAME_PULSE)
		return error ?: take_json(control, &frame, json, what);
	*clients_ahead = (uint8_t)frame.payload[0];
	free(frame.payload);
	return 0;
}

/* Closing with unread data would reset the connection, and might cost the peer our text. */
static void hear_out(struct perf_control *control, uint64_t deadline_ns)
{
	struct frame frame;
	char byte;

	do {
		if (control->extended ? read_frame(control, &frame, deadline_ns, "")
				      : read_bytes(control, &byte, 1, 0, deadline_ns, ""))
			return;
		if (control->extended)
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
		write_frame(control, FRAME_ERROR, cause, strlen(cause), deadline_ns);
	else if (!write_bytes(control, "?", 1, MSG_OOB, deadline_ns))
		write_bytes(control, cause, strlen(cause), 0, deadline_ns);
	shutdown(control->fd, SHUT_WR);
	hear_out(control, deadline_ns);
	perf_set_error("%s", cause);
}
