/* The table of RDMA tests. The default sizes are qperf's. */
#include "perf/verbs/link.h"

static const struct perf_driver stream = { verbs_open, verbs_run_stream, verbs_close,
					   perf_flow_count_port_retransmissions };
static const struct perf_driver ping_pong = { verbs_open, verbs_run_ping_pong, verbs_close,
					      perf_flow_count_port_retransmissions };
static const struct perf_driver polled = { verbs_open, verbs_run_polled, verbs_close,
					   perf_flow_count_port_retransmissions };

#define USES_UD                                                                                   \
	(PERF_BIT(PERF_ID) | PERF_BIT(PERF_GID) | PERF_BIT(PERF_MTU_SIZE) |                       \
	 PERF_BIT(PERF_SERVICE_LEVEL) | PERF_BIT(PERF_STATIC_RATE) |                              \
	 PERF_BIT(PERF_SRC_PATH_BITS) | PERF_BIT(PERF_TRAFFIC_CLASS) | PERF_BIT(PERF_POLL_MODE) | \
	 PERF_BIT(PERF_MEMORY) | PERF_BIT(PERF_QPS) | PERF_BIT(PERF_VERIFY))
#define USES_XRC USES_UD
#define USES_UC (USES_UD | PERF_BIT(PERF_ALT_PORT))
#define USES_RC (USES_UC | PERF_BIT(PERF_USE_CM) | PERF_BIT(PERF_MIGRATE))

#define SIZE PERF_BIT(PERF_MSG_SIZE)
#define DEPTH PERF_BIT(PERF_DEPTH)
#define CARRIES (SIZE | PERF_BIT(PERF_INLINE))
#define STREAMS (CARRIES | DEPTH | PERF_BIT(PERF_ACCESS_RECV))
#define FETCHES (DEPTH | PERF_BIT(PERF_RD_ATOMIC))

#define TEST(name, summary, driver, figure, flags, bytes, uses, transport, operation)             \
	{                                                                                         \
		name, summary, &(driver), PERF_##figure, flags, bytes, USES_##transport | (uses), \
			ADV_##transport, VERBS_##operation                                        \
	}

#define SENDS(prefix, transport, flags, bytes)                                                     \
	TEST(prefix "_bw", "bandwidth of " #transport " SENDs", stream, BANDWIDTH,                 \
	     (flags) | PERF_STOCK_COUNTS, bytes, STREAMS, transport, SEND),                        \
		TEST(prefix "_bi_bw", "the same, both ways at once", stream, BANDWIDTH,            \
		     (flags) | PERF_BOTH_WAYS, bytes, STREAMS, transport, SEND),                   \
		TEST(prefix "_lat", "one-way latency of " #transport " SENDs", ping_pong, LATENCY, \
		     flags, 1, CARRIES, transport, SEND)

#define WRITES(prefix, transport, flags, uses)                                                     \
	TEST(prefix "_rdma_write_bw", "bandwidth of " #transport " WRITEs", stream, BANDWIDTH,     \
	     flags, 64 * KIB, CARRIES | DEPTH | (uses), transport, WRITE),                         \
		TEST(prefix "_rdma_write_lat", "one-way latency of WRITEs with immediate",         \
		     ping_pong, LATENCY, flags, 1, CARRIES, transport, WRITE),                     \
		TEST(prefix "_rdma_write_poll_lat",                                                \
		     "the same of WRITEs to memory that the peer watches", polled, LATENCY, flags, \
		     1, CARRIES, transport, WRITE_POLLED)

const struct perf_test perf_verbs_tests[] = {
	SENDS("rc", RC, 0, 64 * KIB),
	SENDS("uc", UC, PERF_UNRELIABLE, 64 * KIB),
	SENDS("ud", UD, PERF_UNRELIABLE, 2 * KIB),
	SENDS("xrc", XRC, 0, 64 * KIB),
	WRITES("rc", RC, 0, PERF_BIT(PERF_IMMEDIATE)),
	WRITES("uc", UC, PERF_UNRELIABLE, 0),
	TEST("rc_rdma_read_bw", "bandwidth of READs", stream, BANDWIDTH, PERF_PULLS, 64 * KIB,
	     SIZE | FETCHES | PERF_BIT(PERF_ACCESS_RECV), RC, READ),
	TEST("rc_rdma_read_lat", "the time of one READ", ping_pong, LATENCY, PERF_WHOLE_TRIP, 1,
	     SIZE, RC, READ),
	TEST("rc_compare_swap_mr", "rate of compare-and-swap", stream, RATE, 0, ATOMIC_BYTES,
	     FETCHES, RC, COMPARE_SWAP),
	TEST("rc_fetch_add_mr", "rate of fetch-and-add", stream, RATE, 0, ATOMIC_BYTES, FETCHES, RC,
	     FETCH_ADD),
	TEST("ver_rc_compare_swap", "compare-and-swap, with every result checked", stream, RATE,
	     PERF_ALWAYS_VERIFIES, 64 * KIB, SIZE | FETCHES, RC, COMPARE_SWAP),
	TEST("ver_rc_fetch_add", "fetch-and-add, with every result checked", stream, RATE,
	     PERF_ALWAYS_VERIFIES, 64 * KIB, SIZE | FETCHES, RC, FETCH_ADD),
	{ .name = NULL },
};
