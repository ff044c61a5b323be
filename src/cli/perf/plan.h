/* What a command line of `adverb perf`, or of `qperf`, asks for. */
#pragma once
#include "perf/output/text.h"
#include "perf/server.h"

/* One run of one test, with the options that were in force for it. */
struct perf_step {
	const struct perf_test *test;
	struct perf_parameters parameters[PERF_SIDES];
	char spellings[PERF_PARAMETERS][PERF_SIDES][24]; /* the option that set each, if any */
	struct perf_style style;
	struct perf_demands demands;
	char host[HOST_BYTES]; /* empty for a peer process */
	uint16_t port;
	uint64_t wait_ns;
	double tolerance; /* among --hosts; 0 for the default */
};

enum perf_format { PERF_TEXT, PERF_JSON, PERF_CSV };

struct perf_cluster_options {
	const char *hosts, *launcher, *against; /* NULL unless given */
	bool is_ring;
};

struct perf_plan {
	bool as_qperf;
	enum perf_format format;
	bool listens, is_agent;
	struct perf_cluster_options cluster;
	struct perf_server_options server;
	/* As qperf, each test runs as soon as it is read, before a later argument can be refused.
	 */
	void (*on_step)(struct perf_plan *plan, const struct perf_step *step);
};

/* Exits on --help and on wrong usage. */
void perf_read_arguments(struct perf_plan *plan, int argc, char **argv);

/* qperf prints these on standard output, and fails with exit code 1. */
void perf_warn(const struct perf_plan *plan, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
_Noreturn void perf_refuse(const struct perf_plan *plan, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
