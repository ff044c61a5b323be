/* The comparison of later runs with the first. */
#pragma once
#include "perf/report/run.h"

struct report {
	const struct report_run *runs; /* the first is the baseline */
	size_t count;
	double allowed; /* the loss, as a fraction; negative if there is no gate */
	bool compares_unlike;
};

struct report_comparison {
	double loss; /* as a fraction of the baseline's figure; negative if better; NAN if none */
	char unlike[PERF_TEXT_BYTES / 4]; /* how the two differ; empty if they are alike */
	bool fails;
};

/* Either result may be NULL. */
struct report_comparison report_compare_results(const struct report *report,
						const struct report_entry *base,
						const struct report_entry *entry);

struct report_tally {
	size_t compared, failed;
};

/* Calls `tell` with a sentence for each of the first `most` results and links that fail. */
struct report_tally report_run_gate(const struct report *report, size_t most,
				    void (*tell)(void *context, const char *text), void *context);
