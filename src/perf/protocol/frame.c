/* Moves bytes and frames on the control connection, and takes in a peer's urgent error. */
#include "perf/protocol/frame.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/util.h"
#include "perf/host.h"

#define FRAME_BYTES_MAX (256 * KIB)
#define HEADER_BYTES 4
#define URGENT_TEXT_NS NS_PER_S

bool perf_await(struct pollfd *watches, nfds_t count, uint64_t deadline_ns)
{
	int ready;

	do {
		uint64_t now_ns = clock_now_ns();
		struct timespec left = timespec_from_ns(max_u64(deadline_ns, now_ns) - now_ns);

		ready = ppoll(watches, count, &left, NULL);
	} while (ready < 0 && errno == EINTR);
	return ready > 0;
}

int perf_fail_silent(const struct perf_control *control, const char *what)
{
	return fail(-ETIMEDOUT, "the %s was silent for %.3g s, with %s due%s",
		    perf_control_peer_name(control), (double)control->patience_ns / 1e9, what,
		    control->is_client && !control->extended
			    ? "; a stock qperf is so while it serves another client"
			    : "");
}

int perf_fail_gone(const struct perf_control *control)
{
	return fail(-ECONNRESET, "the %s has closed the connection",
		    perf_control_peer_name(control));
}

static int fail_with_peer(struct perf_control *control, const char *text, size_t length)
{
	perf_copy_as_text(control->peer_error, sizeof(control->peer_error), text, length);
	if (!*control->peer_error)
		strcpy(control->peer_error, "it gave no reason");
	return fail(-EREMOTEIO, "%s", control->peer_error);
}

/* The text runs from the urgent byte to the end of the stream. */
int perf_take_urgent_error(struct perf_control *control)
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
		else if (!got || errno != EAGAIN || !perf_await(&watch, 1, deadline_ns))
			break;
	}
	return fail_with_peer(control, text, length);
}

/* Reading past an urgent byte would discard it, so each read is preceded by a look. */
int perf_read_bytes(struct perf_control *control, void *data, size_t bytes, int flags,
		    uint64_t deadline_ns, const char *what)
{
	struct pollfd watch = { .fd = control->fd, .events = POLLIN | POLLPRI | POLLRDHUP };

	for (size_t done = 0; done < bytes;) {
		ssize_t got;

		if (!perf_await(&watch, 1, deadline_ns))
			return perf_fail_silent(control, what);
		if (watch.revents & POLLPRI)
			return perf_take_urgent_error(control);
		got = recv(control->fd, (char *)data + done, bytes - done, MSG_DONTWAIT | flags);
		if (!got || (got < 0 && errno != EAGAIN && errno != EINTR))
			return perf_fail_gone(control);
		done += got > 0 ? (size_t)got : 0;
	}
	return 0;
}

int perf_write_bytes(struct perf_control *control, const void *data, size_t bytes, int flags,
		     uint64_t deadline_ns)
{
	struct pollfd watch = { .fd = control->fd, .events = POLLOUT };

	for (size_t done = 0; done < bytes;) {
		ssize_t put = send(control->fd, (const char *)data + done, bytes - done,
				   MSG_DONTWAIT | MSG_NOSIGNAL | flags);

		if (put > 0)
			done += (size_t)put;
		else if (errno != EAGAIN && errno != EINTR)
			return perf_fail_gone(control);
		else if (!perf_await(&watch, 1, deadline_ns))
			return fail(-ETIMEDOUT, "the %s has stopped reading",
				    perf_control_peer_name(control));
	}
	return 0;
}

int perf_write_frame(struct perf_control *control, enum frame_kind kind, const void *payload,
		     size_t length, uint64_t deadline_ns)
{
	uint32_t header = htole32((uint32_t)kind | (uint32_t)length << 8);

	return perf_write_bytes(control, &header, HEADER_BYTES, length ? MSG_MORE : 0, deadline_ns)
		       ?: perf_write_bytes(control, payload, length, 0, deadline_ns);
}

int perf_fail_unexpected(const struct perf_control *control, const char *what)
{
	return fail(-EPROTO, "the %s sent something else where %s was due",
		    perf_control_peer_name(control), what);
}

int perf_read_frame(struct perf_control *control, struct frame *frame, uint64_t deadline_ns,
		    const char *what)
{
	uint32_t header = 0;
	int error = perf_read_bytes(control, &header, HEADER_BYTES, 0, deadline_ns, what);

	if (error)
		return error;
	frame->kind = le32toh(header) & 0xff;
	frame->length = le32toh(header) >> 8;
	if (frame->length > FRAME_BYTES_MAX)
		return perf_fail_unexpected(control, what);
	frame->payload = calloc(1, frame->length + 1);
	if (!frame->payload)
		return fail_no_memory();
	error = perf_read_bytes(control, frame->payload, frame->length, 0, deadline_ns, what);
	if (!error && frame->kind == FRAME_ERROR)
		error = fail_with_peer(control, frame->payload, frame->length);
	if (error)
		free(frame->payload);
	return error;
}
