/* One test among the hosts of one rail, from the plan to the verdict. */
#pragma once
#include "perf/cluster/pairs.h"
#include "perf/cluster/rails.h"

struct cluster_survey {
	struct fleet *fleet;
	const struct cluster_rail *rail;
	const struct perf_test *test;
	const struct perf_parameters *parameters; /* the client's and the server's */
	struct perf_demands demands;
	enum cluster_pattern pattern;
	uint32_t hub; /* a member's index */
	double tolerance; /* 0 for the default */
};

/* Free `matrix` whether or not it succeeds. A host's or a link's failure is none of its own. */
int cluster_run_survey(const struct cluster_survey *survey, struct cluster_matrix *matrix);
