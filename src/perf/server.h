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
	int listener;
	/* `client` is an address, and `side` is "client" or "server". Called in children too; may
	 * be NULL. */
	void (*on_failure)(const char *client, const char *side, const char *cause);
};

/* Sets `listener`, and `port` if that was 0. */
int perf_listen(struct perf_server_options *options);

/* Returns once a client has asked it to quit. */
void perf_run_server(const struct perf_server_options *options);
