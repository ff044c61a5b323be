/* What came of a test, and the figures that follow from it. */
#pragma once
#include <time.h>

#include "perf/host.h"
#include "perf/tally.h"
#include "perf/test.h"

enum perf_side { PERF_LOCAL, PERF_REMOTE, PERF_SIDES };

struct perf_result {
	const struct perf_test *test;
	struct perf_parameters parameters[PERF_SIDES]; /* as they were used */
	struct perf_host hosts[PERF_SIDES];
	struct perf_place places[PERF_SIDES];
	const char *server; /* as the user named it; NULL for a peer process */
	time_t date; /* when it began */
	bool extended;
	uint32_t message_bytes;
	struct perf_tally tallies[PERF_SIDES]; /* of all repeats */
	double repeats[PERF_REPEATS_MAX]; /* the main figure of each */
	size_t repeat_count;

	char errors[PERF_SIDES][PERF_TEXT_BYTES]; /* empty unless that side failed */
	char unmet[PERF_TEXT_BYTES]; /* empty unless a demand was not met */
};

/* Rates are for a second, and costs in seconds of CPU for 10^9 bytes. */
struct perf_figures {
	struct perf_count sent[PERF_SIDES], received[PERF_SIDES];
	uint64_t messages_sent, messages_received, messages_lost;
	uint64_t retransmissions; /* of the sides that count them */
	bool knows_retransmissions;
	double seconds;
	double send_bw, recv_bw, msg_rate, load_bw;
	double send_cost, recv_cost;
	const struct perf_histogram *round_trips;
	double legs; /* of a round trip */
	double latency_ns;
	double main; /* the latency, the bandwidth or the rate, as the test has it */
};

struct perf_spread {
	double minimum, median, maximum;
	double deviation; /* the standard deviation, as a fraction of the mean */
};

/* A bound on a test's figures. Zero demands nothing. */
struct perf_demands {
	uint64_t least_bytes_per_second;
	uint64_t most_latency_ns;
	double latency_percentile; /* negative for the mean */
};

static inline bool perf_has_failed(const struct perf_result *result)
{
	return *result->errors[PERF_LOCAL] || *result->errors[PERF_REMOTE];
}

static inline bool perf_used_software(const struct perf_result *result)
{
	return perf_is_software(&result->places[PERF_LOCAL]) ||
	       perf_is_software(&result->places[PERF_REMOTE]);
}

/* Only two adverbs wait for the messages that are under way, and so can count the lost ones. */
static inline bool perf_knows_loss(const struct perf_result *result)
{
	return result->extended && result->test->flags & PERF_UNRELIABLE;
}

/* `figures` points into `tallies`. */
void perf_compute_figures(const struct perf_test *test, const struct perf_tally tallies[PERF_SIDES],
			  struct perf_figures *figures);
double perf_latency_percentile_ns(const struct perf_figures *figures, double percent);
/* The time for which the host's CPUs were not idle. */
double perf_cpu_seconds(const struct perf_tally *tally);
struct perf_spread perf_spread_of(const struct perf_result *result);

/* "client: ...", "server: ..." or both. */
void perf_describe_failure(const struct perf_result *result, char *text, size_t size);

/* Sets `unmet`. */
void perf_judge(struct perf_result *result, const struct perf_demands *demands);
