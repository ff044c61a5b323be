/* The client's side of one test. */
#pragma once
#include "perf/local.h"
#include "perf/result.h"
#include "perf/session.h"

struct perf_client {
	const char *host; /* NULL: use `local` */
	uint16_t port;
	uint64_t wait_ns; /* for a server that is not listening yet */
	const char *secret; /* of a cluster's server, which has no other clients to wait behind */
	struct perf_local *local;
	bool debug;
	bool wants_configuration; /* even from a stock server, which takes a second request */

	/* Something that the user should know; `is_warning` if an option had not its effect. */
	void (*on_note)(void *context, bool is_warning, const char *text);
	void (*on_progress)(void *context, const struct perf_progress *progress);
	void *context;
};

/* Fills in `result`, also if it fails. */
int perf_run_client(const struct perf_client *client, const struct perf_test *test,
		    const struct perf_parameters parameters[PERF_SIDES],
		    struct perf_result *result);
