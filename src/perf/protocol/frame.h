/* What the steps of control.c are made of. `what` names the message that is due, for errors. */
#pragma once
#include <poll.h>

#include "perf/protocol/control.h"

enum frame_kind { FRAME_DATA = 'D', FRAME_JSON = 'J', FRAME_ERROR = 'E', FRAME_PULSE = 'P' };

struct frame {
	enum frame_kind kind;
	size_t length;
	char *payload;
};

/* False at the deadline. */
bool perf_await(struct pollfd *watches, nfds_t count, uint64_t deadline_ns);

/* `flags` are those of recv() and send(). */
int perf_read_bytes(struct perf_control *control, void *data, size_t bytes, int flags,
		    uint64_t deadline_ns, const char *what);
int perf_write_bytes(struct perf_control *control, const void *data, size_t bytes, int flags,
		     uint64_t deadline_ns);

/* On success the caller frees the payload. */
int perf_read_frame(struct perf_control *control, struct frame *frame, uint64_t deadline_ns,
		    const char *what);
int perf_write_frame(struct perf_control *control, enum frame_kind kind, const void *payload,
		     size_t length, uint64_t deadline_ns);

/* Fails with what a stock peer has said. Call it after POLLPRI. */
int perf_take_urgent_error(struct perf_control *control);
int perf_fail_silent(const struct perf_control *control, const char *what);
int perf_fail_gone(const struct perf_control *control);
int perf_fail_unexpected(const struct perf_control *control, const char *what);
