/* The plots of a report, as SVG. Runs have the classes `rN` and `dN`: a colour, and a kind of line.
 */
#pragma once
#include <stdio.h>

#include "perf/report/run.h"

#define REPORT_COLOURS 8
#define REPORT_DASHES 3

/* One test's figure against size. */
void report_plot_sweep(FILE *page, const struct report_run *runs, size_t count,
		       const struct report_entry *entry);

/* The percentiles of that test and size. Prints nothing if no run has them. */
void report_plot_distribution(FILE *page, const struct report_run *runs, size_t count,
			      const struct report_entry *entry);

/* A bar for each run's result of that test and size; `most` fills the width. */
void report_plot_bars(FILE *page, const struct report_run *runs, size_t count,
		      const struct report_entry *entry, double most);
