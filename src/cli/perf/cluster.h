/* `adverb perf --hosts`. */
#pragma once
#include "cli/perf/plan.h"

/* Runs the steps among the plan's hosts, and prints each verdict. Returns the exit code. */
int perf_run_cluster(const struct perf_plan *plan, const struct perf_step *steps, size_t count,
		     const char *command);
