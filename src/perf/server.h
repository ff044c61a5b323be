/* The server that listens. Each test runs in a child process, one at a time. */
#pragma once
#include "base/value.h"
#include "perf/serve.h"

struct perf_server_options {
	char address[HOST_BYTES]; /* empty for all */
	uint16_t port; /* 0 for any */
	uint64_t patience_ns; /* for a client's request */
	struct perf_limits limits;
	bool debug;
	void (*on_listening)(uint16_t port); /* may be NULL */
	/* `client` is an address, and `side` is "client" or "server". Called in children too. */
	void (*on_failure)(const char *client, const char *side, const char *cause);
};

/* Returns 0 once a client has asked it to quit. */
int perf_run_server(const struct perf_server_options *options);
