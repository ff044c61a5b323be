/*
 * A flow of the endpoint's tests: it has a domain, and knows its peer as number 0.
 *
 * The loops take their steps as arguments and are inlined, so --verify costs nothing without it.
 */
#pragma once
#include <adverb/endpoint.h>

#include "perf/flow.h"

#define STATION_BATCH 32
#define STATION_LOOP static inline __attribute__((always_inline))

/* A test's `operation`. */
enum station_operation { TAGGED, WRITE, READ, ADD };

struct station {
	struct adv_device *device;
	struct adv_domain *domain;
	struct adv_queue *queue;
	struct adv_endpoint *endpoint;
	struct adv_region *region;
	struct iovec source, sink; /* of the first slot */
	struct adv_operation request, receive;
	struct adv_span span;
	uint32_t depth;
	uint64_t wait_ns; /* 0 to spin */
	uint64_t started, completed, arrived;

	/* With --verify each operation in flight has a slot; else they all share one. */
	uint32_t slot_count;
	size_t stride;
	struct station_ledger *ledger; /* --verify's */
};

/* station.c: a driver's `open` and `close`. */
int station_open(struct perf_flow *flow);
void station_close(struct perf_flow *flow);

/* verified.c. The first makes the ledger, and fills the slots or posts their receives. */
int station_open_verified(struct perf_flow *flow, struct station *station);
int station_run_verified(struct perf_flow *flow);

static inline void station_count_completion(struct perf_flow *flow, struct station *station)
{
	station->completed++;
	if (flow->test->operation == READ) {
		perf_flow_count(flow, PERF_RECEIVED, 1);
		perf_flow_count(flow, PERF_PEER_SENT, 1);
	} else if (flow->test->operation != TAGGED) {
		perf_flow_count(flow, PERF_PEER_RECEIVED, 1);
	}
}

STATION_LOOP int station_await_results(struct perf_flow *flow,
				       int (*take_result)(struct perf_flow *flow,
							  struct station *station,
							  const struct adv_result *result))
{
	struct station *station = flow->state;
	struct adv_result results[STATION_BATCH];
	int count = adv_queue_read(station->queue, results, STATION_BATCH, station->wait_ns),
	    error = 0;

	if (unlikely(count < 0))
		return count == -ETIMEDOUT || count == -EINTR ? 0 : perf_check(count);
	for (int i = 0; i < count && !error; i++)
		error = take_result(flow, station, &results[i]);
	return error;
}

/* Returns 1 when it has come, and 0 if the flow must leave first. */
STATION_LOOP int station_await_message(struct perf_flow *flow,
				       int (*await_work)(struct perf_flow *flow))
{
	struct station *station = flow->state;
	int error = 0;

	for (uint64_t before = station->arrived; !error && station->arrived == before;) {
		if (perf_flow_must_leave(flow))
			return 0;
		error = await_work(flow);
	}
	return error ?: 1;
}

/* `start` returns what libadverb does. */
STATION_LOOP int station_lead_stream(struct perf_flow *flow,
				     int (*start)(struct perf_flow *flow, struct station *station),
				     int (*await_work)(struct perf_flow *flow))
{
	struct station *station = flow->state;
	uint64_t first = station->started;
	int error = 0;

	while (!error && !perf_flow_must_leave(flow)) {
		bool goes_on = perf_flow_may_start(flow, station->started - first);

		if (!goes_on && station->completed == station->started) {
			perf_flow_finish(flow);
			break;
		}
		if (!goes_on || station->started - station->completed == station->depth ||
		    (error = start(flow, station)) == -EAGAIN) {
			error = await_work(flow);
		} else if (!(error = perf_check(error))) {
			station->started++;
			perf_flow_count(flow, PERF_SENT, flow->test->operation != READ);
		}
	}
	return error;
}

STATION_LOOP int station_follow(struct perf_flow *flow, int (*await_work)(struct perf_flow *flow))
{
	struct station *station = flow->state;
	bool is_latency = flow->test->figure == PERF_LATENCY;
	int error = 0;

	while (!error && !perf_flow_must_leave(flow)) {
		uint64_t before = station->arrived;

		error = await_work(flow);
		if (!is_latency && station->arrived != before)
			perf_flow_mark(flow);
	}
	return error;
}
