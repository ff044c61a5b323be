/* What one side counted, in one round or in several. */
#pragma once
#include "perf/histogram.h"

/* The wall clock, and then the columns of /proc/stat. */
enum perf_clock {
	PERF_REAL,
	PERF_USER,
	PERF_NICE,
	PERF_KERNEL,
	PERF_IDLE,
	PERF_IOWAIT,
	PERF_IRQ,
	PERF_SOFTIRQ,
	PERF_STEAL,
	PERF_CLOCKS
};

/* The target of a one-sided request cannot count it, so the requester does so for it. */
enum perf_direction {
	PERF_SENT,
	PERF_RECEIVED,
	PERF_PEER_SENT,
	PERF_PEER_RECEIVED,
	PERF_DIRECTIONS
};

struct perf_count {
	uint64_t bytes, messages, errors;
};

struct perf_tally {
	uint32_t cpus, max_cqes;
	uint64_t clocks_ns[PERF_CLOCKS]; /* of the whole host */
	struct perf_count counts[PERF_DIRECTIONS];

	/* A stock qperf tells none of these. */
	uint64_t active_ns; /* from the first message to the last */
	uint64_t load_bytes; /* that the load delivered */
	uint64_t retransmissions;
	bool counts_retransmissions;
	struct perf_histogram round_trips;
};

/* The clocks' present readings. Those that /proc/stat does not give are 0. */
void perf_read_clocks(uint64_t clocks_ns[PERF_CLOCKS]);

void perf_tally_merge(struct perf_tally *into, const struct perf_tally *from);
