/* Turns tallies into figures. */
#include "perf/result.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct perf_count add_counts(struct perf_count a, struct perf_count b)
{
	return (struct perf_count){ a.bytes + b.bytes, a.messages + b.messages,
				    a.errors + b.errors };
}

static double ratio(double amount, double whole)
{
	return whole > 0 ? amount / whole : 0;
}

double perf_cpu_seconds(const struct perf_tally *tally)
{
	double ns = 0;

	for (enum perf_clock clock = PERF_USER; clock < PERF_CLOCKS; clock++)
		ns += clock == PERF_IDLE ? 0 : (double)tally->clocks_ns[clock];
	return ns / 1e9;
}

/* A cost can be told only of a side that did nothing else. */
static void compute_costs(const struct perf_tally tallies[PERF_SIDES], struct perf_figures *figures)
{
	for (enum perf_side side = 0; side < PERF_SIDES; side++) {
		uint64_t sent = figures->sent[side].bytes, received = figures->received[side].bytes;
		double cpu = perf_cpu_seconds(&tallies[side]) * 1e9;

		if (sent && !received && !figures->sent[!side].bytes)
			figures->send_cost = cpu / (double)sent;
		if (received && !sent && !figures->received[!side].bytes)
			figures->recv_cost = cpu / (double)received;
	}
}

void perf_compute_figures(const struct perf_test *test, const struct perf_tally tallies[PERF_SIDES],
			  struct perf_figures *figures)
{
	double bytes_sent = 0, bytes_received = 0, sending_seconds = 0, load_bytes = 0;

	*figures = (struct perf_figures){
		.round_trips = &tallies[!tallies[PERF_LOCAL].round_trips.count].round_trips,
		.legs = test->flags & PERF_WHOLE_TRIP ? 1 : 2,
	};
	for (enum perf_side side = 0; side < PERF_SIDES; side++) {
		const struct perf_count *own = tallies[side].counts, *other = tallies[!side].counts;
		double seconds = (double)tallies[side].active_ns / 1e9;

		figures->sent[side] = add_counts(own[PERF_SENT], other[PERF_PEER_SENT]);
		figures->received[side] = add_counts(own[PERF_RECEIVED], other[PERF_PEER_RECEIVED]);
		figures->messages_sent += figures->sent[side].messages;
		figures->messages_received += figures->received[side].messages;
		bytes_sent += (double)figures->sent[side].bytes;
		bytes_received += (double)figures->received[side].bytes;
		figures->retransmissions += tallies[side].retransmissions;
		figures->knows_retransmissions |= tallies[side].counts_retransmissions;
		load_bytes += (double)tallies[side].load_bytes;
		/* A socket's sender is done while its last messages are still under way. */
		figures->seconds = fmax(figures->seconds, seconds);
		if (own[PERF_SENT].messages)
			sending_seconds = fmax(sending_seconds, seconds);
	}
	figures->messages_lost = max_u64(figures->messages_sent, figures->messages_received) -
				 figures->messages_received;
	figures->send_bw =
		ratio(bytes_sent, sending_seconds > 0 ? sending_seconds : figures->seconds);
	figures->recv_bw = ratio(bytes_received, figures->seconds);
	figures->msg_rate = ratio((double)figures->messages_received, figures->seconds);
	figures->load_bw = ratio(load_bytes, figures->seconds);
	figures->latency_ns = ratio((double)figures->round_trips->sum_ns / figures->legs,
				    (double)figures->round_trips->count);
	figures->main = test->figure == PERF_LATENCY	 ? figures->latency_ns
			: test->figure == PERF_BANDWIDTH ? figures->recv_bw
							 : figures->msg_rate;
	compute_costs(tallies, figures);
}

double perf_latency_percentile_ns(const struct perf_figures *figures, double percent)
{
	return perf_histogram_percentile_ns(figures->round_trips, percent) / figures->legs;
}

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

struct perf_spread perf_spread_of(const struct perf_result *result)
{
	double sorted[PERF_REPEATS_MAX], mean = 0, squares = 0;
	size_t count = result->repeat_count;

	if (!count)
		return (struct perf_spread){ 0 };
	memcpy(sorted, result->repeats, sizeof(sorted));
	qsort(sorted, count, sizeof(*sorted), compare_doubles);
	for (size_t i = 0; i < count; i++)
		mean += sorted[i] / (double)count;
	for (size_t i = 0; i < count; i++)
		squares += (sorted[i] - mean) * (sorted[i] - mean);
	return (struct perf_spread){
		.minimum = sorted[0],
		.median = (sorted[(count - 1) / 2] + sorted[count / 2]) / 2,
		.maximum = sorted[count - 1],
		.deviation = ratio(sqrt(ratio(squares, (double)count - 1)), mean),
	};
}

void perf_describe_failure(const struct perf_result *result, char *text, size_t size)
{
	const char *client = result->errors[PERF_LOCAL], *server = result->errors[PERF_REMOTE];

	if (!strcmp(client, server))
		snprintf(text, size, "client and server: %s", client);
	else if (*client && *server)
		snprintf(text, size, "client: %s; server: %s", client, server);
	else
		snprintf(text, size, "%s: %s", *client ? "client" : "server",
			 *client ? client : server);
}

void perf_judge(struct perf_result *result, const struct perf_demands *demands)
{
	enum perf_figure kind = result->test->figure;
	struct perf_figures figures;
	double latency_ns;

	perf_compute_figures(result->test, result->tallies, &figures);
	latency_ns = demands->latency_percentile < 0
			     ? figures.latency_ns
			     : perf_latency_percentile_ns(&figures, demands->latency_percentile);
	if (kind == PERF_BANDWIDTH && figures.recv_bw < (double)demands->least_bytes_per_second)
		snprintf(result->unmet, sizeof(result->unmet),
			 "the bandwidth is %.4g GB/s, and --min_bw demands %.4g GB/s",
			 figures.recv_bw / 1e9, (double)demands->least_bytes_per_second / 1e9);
	if (kind == PERF_LATENCY && demands->most_latency_ns &&
	    latency_ns > (double)demands->most_latency_ns)
		snprintf(result->unmet, sizeof(result->unmet),
			 "the latency is %.4g us, and --max_latency allows %.4g us",
			 latency_ns / 1e3, (double)demands->most_latency_ns / 1e3);
}
