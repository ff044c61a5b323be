/* The spellings of the options of `adverb perf`. */
#pragma once
#include "base/settings.h"
#include "cli/perf/plan.h"

/* The options that are not parameters of a test. */
enum perf_action {
	ACTION_HOST,
	ACTION_LISTEN_PORT,
	ACTION_WAIT_SERVER,
	ACTION_LOOP,
	ACTION_MIN_BW,
	ACTION_MAX_LATENCY,
	ACTION_JSON,
	ACTION_CSV,
	ACTION_DETAILS,
	ACTION_PRECISION,
	ACTION_UNIFY_NODES,
	ACTION_UNIFY_UNITS,
	ACTION_BITS,
	ACTION_VERBOSE,
	ACTION_DEBUG,
	ACTION_HELP,
	ACTION_VERSION,
	ACTION_HOSTS,
	ACTION_LAUNCHER,
	ACTION_RING,
	ACTION_AGAINST,
	ACTION_TOLERANCE,
	ACTION_LISTEN,
	ACTION_AGENT,
	ACTION_BIND,
	ACTION_IGNORE_QUIT,
	ACTION_MAX_MEMORY,
	ACTION_MAX_TIME,
};

struct perf_action_row {
	const char *option, *short_option; /* without dashes; the second may be NULL */
	enum perf_action action;
	const char *placeholder; /* empty if it takes no value */
	const char *help;
	const char *expected; /* completes "must be ..." */
};

/* Exactly one of the three pointers is set. */
struct perf_option {
	const struct perf_action_row *action;
	const struct setting *setting;
	const struct perf_parameter_row *parameter;
	bool sides[PERF_SIDES]; /* that a parameter is for */
	bool takes_value;
};

bool perf_find_option(const char *spelling, struct perf_option *option);

/* What replaces an obsolete spelling, or NULL. */
const char *perf_newer_spelling(const char *spelling);

/* `topic` is NULL, a test, or one of qperf's categories. False if it is none of those. */
bool perf_print_help(const char *topic, bool as_qperf);
