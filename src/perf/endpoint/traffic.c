/* The tests of the reliable endpoint, and their traffic while nothing is checked. */
#include "perf/endpoint/station.h"

static int answer(struct perf_flow *flow);

static inline int take_result(struct perf_flow *flow, struct station *station,
			      const struct adv_result *result)
{
	if (result->kind != ADV_RESULT_RECEIVE) {
		station_count_completion(flow, station);
		return 0;
	}
	station->arrived++;
	perf_flow_count(flow, PERF_RECEIVED, 1);
	if (flow->test->figure == PERF_LATENCY)
		return flow->leads ? 0 : answer(flow);
	return perf_check(adv_endpoint_receive(station->endpoint, &station->receive));
}

static inline int await_work(struct perf_flow *flow)
{
	return station_await_results(flow, take_result);
}

/* The receive for the next message is posted while this one is on its way. */
static int answer(struct perf_flow *flow)
{
	struct station *station = flow->state;

	perf_flow_count(flow, PERF_SENT, 1);
	return perf_check(adv_endpoint_send(station->endpoint, &station->request)
				  ?: adv_endpoint_receive(station->endpoint, &station->receive));
}

static inline int await_answer(struct perf_flow *flow)
{
	return station_await_message(flow, await_work);
}

static int start(struct perf_flow *flow, struct station *station)
{
	switch (flow->test->operation) {
	case TAGGED:
		return adv_endpoint_send(station->endpoint, &station->request);
	case WRITE:
		return adv_endpoint_write(station->endpoint, &station->request);
	case READ:
		return adv_endpoint_read(station->endpoint, &station->request);
	default:
		return adv_endpoint_atomic(station->endpoint, &station->request,
					   &(struct adv_atomic){ ADV_ATOMIC_SUM, ADV_UINT64,
								 .fetch = &station->sink,
								 .fetch_count = 1 });
	}
}

static int run(struct perf_flow *flow)
{
	if (flow->parameters.verify)
		return station_run_verified(flow);
	if (!flow->leads)
		return station_follow(flow, await_work);
	return flow->test->figure == PERF_LATENCY ? perf_flow_ping_pong(flow, answer, await_answer)
						  : station_lead_stream(flow, start, await_work);
}

/* The endpoint repeats its datagrams, and the port what goes by its lanes. */
static bool count_retransmissions(const struct perf_flow *flow, uint64_t *count)
{
	const struct station *station = flow->state;
	struct adv_endpoint_info info = { .size = sizeof(info) };

	perf_flow_count_port_retransmissions(flow, count);
	if (adv_endpoint_query(station->endpoint, &info))
		return false;
	*count += info.packets_resent;
	return true;
}

static const struct perf_driver driver = { station_open, run, station_close,
					   count_retransmissions };

#define SIZE PERF_BIT(PERF_MSG_SIZE)
#define DEPTH PERF_BIT(PERF_DEPTH)
#define TEST(name, summary, figure, bytes, uses, operation)                                  \
	{                                                                                    \
		name, summary, &driver, PERF_##figure, (operation) == READ ? PERF_PULLS : 0, \
			bytes,                                                               \
			PERF_BIT(PERF_ID) | PERF_BIT(PERF_GID) | PERF_BIT(PERF_POLL_MODE) |  \
				PERF_BIT(PERF_VERIFY) | (uses),                              \
			0, operation                                                         \
	}

const struct perf_test perf_endpoint_tests[] = {
	TEST("tag_lat", "one-way latency of the endpoint's tagged messages", LATENCY, 8, SIZE,
	     TAGGED),
	TEST("tag_bw", "their bandwidth", BANDWIDTH, MIB, SIZE | DEPTH, TAGGED),
	TEST("rma_write_bw", "bandwidth of the endpoint's writes", BANDWIDTH, MIB, SIZE | DEPTH,
	     WRITE),
	TEST("rma_read_bw", "bandwidth of its reads", BANDWIDTH, MIB, SIZE | DEPTH, READ),
	TEST("atomic_mr", "rate of its fetch-and-add", RATE, 8, DEPTH, ADD),
	{ .name = NULL },
};
