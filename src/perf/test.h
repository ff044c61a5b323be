/* The tests. A family of them is a table in a file of its own, listed in tests.c. */
#pragma once
#include "perf/parameters.h"

struct perf_flow;

/* How one thread of one side makes a test's traffic; flow.h has the rules. */
struct perf_driver {
	/* Sets up, with the peer's flow doing the same at the other end of the control socket. */
	int (*open)(struct perf_flow *flow);
	/* One round, on a thread of its own. */
	int (*run)(struct perf_flow *flow);
	/* Called if `open` set the flow's `state`, whether or not it succeeded. */
	void (*close)(struct perf_flow *flow);
	/* Adds the flow's count so far, between rounds. False if nothing counts them. */
	bool (*count_retransmissions)(const struct perf_flow *flow, uint64_t *count);
};

enum perf_figure { PERF_NO_FIGURE, PERF_LATENCY, PERF_BANDWIDTH, PERF_RATE };

enum perf_test_flags {
	PERF_UNRELIABLE = 1 << 0, /* messages may be lost */
	PERF_BOTH_WAYS = 1 << 1, /* both sides lead */
	PERF_WHOLE_TRIP = 1 << 2, /* the latency is that of a whole round trip, not half of one */
	PERF_STOCK_COUNTS = 1 << 3, /* a stock qperf ends this test by --no_msgs */
	PERF_ALWAYS_VERIFIES = 1 << 4, /* even without --verify */
	PERF_PULLS = 1 << 5, /* the data go to the side that leads */
};

/* What the session does for every test that has a figure. */
#define PERF_USES_ALWAYS                                                          \
	(PERF_BIT(PERF_AFFINITY) | PERF_BIT(PERF_FLIP) | PERF_BIT(PERF_NO_MSGS) | \
	 PERF_BIT(PERF_TIME) | PERF_BIT(PERF_TIMEOUT) | PERF_BIT(PERF_THREADS) |  \
	 PERF_BIT(PERF_WARM_UP) | PERF_BIT(PERF_REPEAT))

struct perf_test {
	const char *name; /* NULL ends a family */
	const char *summary;
	const struct perf_driver *driver; /* NULL for `conf` and `quit` */
	enum perf_figure figure;
	unsigned int flags;
	uint32_t default_bytes;
	uint64_t uses; /* a PERF_BIT for each parameter that the driver reads */
	int transport, operation; /* the driver's own */
};

extern const struct perf_test perf_verbs_tests[], perf_socket_tests[], perf_endpoint_tests[];

/* The test with this index among all, or NULL after the last. */
const struct perf_test *perf_test_at(size_t index);
const struct perf_test *perf_find_test(const char *name);

/* The parameters that have an effect on `test`, given these. */
uint64_t perf_test_uses(const struct perf_test *test, const struct perf_parameters *parameters);

/* Clears the parameters that have none, and fills in those whose default is known beforehand. */
void perf_settle_parameters(const struct perf_test *test, struct perf_parameters *parameters);

/* The test that runs beside this one, or NULL. */
static inline const struct perf_test *perf_load_of(const struct perf_parameters *parameters)
{
	return perf_find_test(parameters->load);
}
