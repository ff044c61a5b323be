/* The server's side of one test. */
#pragma once
#include "perf/protocol/control.h"
#include "perf/protocol/qperf.h"

/* The longest that a server waits for one step of a client, whatever that asks for. */
#define PERF_SERVER_PATIENCE_MAX_NS (60 * ADV_SECOND)

struct perf_limits {
	uint64_t memory_bytes;
	uint64_t time_ns; /* 0 for none */
	bool ignores_quit;
	const char *secret; /* if set, only a client that knows it is served */
};

/*
 * Answers `request`; if that offered the extension, it has been accepted. The client is told of a
 * failure. Returns 1 if the server is to quit.
 */
int perf_serve(struct perf_control *control, const uint8_t request[PERF_REQUEST_BYTES],
	       const struct perf_limits *limits);
