/* Reads the host's clocks, and adds tallies up. */
#include "perf/tally.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"

void perf_read_clocks(uint64_t clocks_ns[PERF_CLOCKS])
{
	uint64_t ns_per_tick = NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK);
	FILE *file = fopen("/proc/stat", "re");
	char line[512] = "", *at = line + strlen("cpu ");

	memset(clocks_ns, 0, PERF_CLOCKS * sizeof(*clocks_ns));
	if (file && fgets(line, sizeof(line), file) && !strncmp(line, "cpu ", strlen("cpu ")))
		for (enum perf_clock clock = PERF_USER; clock < PERF_CLOCKS; clock++)
			clocks_ns[clock] = strtoull(at, &at, 10) * ns_per_tick;
	if (file)
		fclose(file);
	clocks_ns[PERF_REAL] = clock_now_ns();
}

void perf_tally_merge(struct perf_tally *into, const struct perf_tally *from)
{
	into->cpus = from->cpus;
	into->max_cqes = max_u32(into->max_cqes, from->max_cqes);
	for (enum perf_clock clock = 0; clock < PERF_CLOCKS; clock++)
		into->clocks_ns[clock] += from->clocks_ns[clock];
	for (enum perf_direction direction = 0; direction < PERF_DIRECTIONS; direction++) {
		into->counts[direction].bytes += from->counts[direction].bytes;
		into->counts[direction].messages += from->counts[direction].messages;
		into->counts[direction].errors += from->counts[direction].errors;
	}
	into->active_ns += from->active_ns;
	into->retransmissions += from->retransmissions;
	into->counts_retransmissions |= from->counts_retransmissions;
	into->load_bytes += from->load_bytes;
	perf_histogram_merge(&into->round_trips, &from->round_trips);
}
