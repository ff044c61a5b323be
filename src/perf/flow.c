/* The services that a session gives to drivers, and a flow's counts. */
#include "perf/flow.h"

#include <adverb/engine.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>

int perf_flow_reserve(struct perf_flow *flow, uint64_t bytes)
{
	if (bytes <= *flow->memory_left_bytes) {
		*flow->memory_left_bytes -= bytes;
		return 0;
	}
	return fail(-ENOMEM,
		    "the test needs more memory than %s: %" PRIu64 " MiB for one thread; use "
		    "smaller messages, or fewer threads or QPs",
		    flow->control->is_client || !flow->control->over_network
			    ? "this host has"
			    : "the server's --max_memory allows",
		    align_up(bytes, MIB) / MIB);
}

int perf_flow_wait_policy(const struct perf_flow *flow)
{
	cpu_set_t cpus;

	if (perf_is_given(&flow->parameters, PERF_POLL_MODE))
		return flow->parameters.poll_mode ? ADV_WAIT_SPIN : ADV_WAIT_EVENT;
	/* On one CPU a spinner only keeps a peer on this host from answering. */
	if (!flow->parameters.affinity && !flow->control->over_network &&
	    !sched_getaffinity(0, sizeof(cpus), &cpus) && CPU_COUNT(&cpus) == 1)
		return ADV_WAIT_EVENT;
	return ADV_WAIT_ADAPTIVE;
}

void perf_flow_finish(struct perf_flow *flow)
{
	flow->last_ns = clock_now_ns();
	atomic_store_explicit(&flow->finished, true, memory_order_release);
	eventfd_write(flow->news_fd, 1);
}

void perf_flow_reset(struct perf_flow *flow, bool warming_up, int news_fd)
{
	uint64_t limit = flow->is_load ? 0 : flow->parameters.no_msgs;

	flow->limit = limit ?: UINT64_MAX;
	flow->warming_up = warming_up;
	flow->news_fd = news_fd;
	atomic_store(&flow->order, PERF_GO);
	atomic_store(&flow->overdue, false);
	atomic_store(&flow->finished, false);
	for (enum perf_direction direction = 0; direction < PERF_DIRECTIONS; direction++) {
		atomic_store(&flow->messages[direction], 0);
		flow->errors[direction] = 0;
	}
	flow->first_ns = flow->last_ns = 0;
	flow->max_cqes = 0;
	memset(&flow->round_trips, 0, sizeof(flow->round_trips));
}

void perf_flow_add_to_tally(const struct perf_flow *flow, struct perf_tally *tally)
{
	for (enum perf_direction direction = 0; direction < PERF_DIRECTIONS; direction++) {
		uint64_t messages = perf_flow_counted(flow, direction);
		struct perf_count *count = &tally->counts[direction];

		if (flow->is_load) {
			if (direction == PERF_RECEIVED || direction == PERF_PEER_RECEIVED)
				tally->load_bytes += messages * flow->message_bytes;
			continue;
		}
		count->messages += messages;
		count->bytes += messages * flow->message_bytes;
		count->errors += flow->errors[direction];
	}
	if (flow->is_load)
		return;
	tally->max_cqes = max_u32(tally->max_cqes, flow->max_cqes);
	perf_histogram_merge(&tally->round_trips, &flow->round_trips);
}
