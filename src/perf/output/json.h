/* A result for programs. docs/perf.md lists the keys. */
#pragma once
#include <jansson.h>
#include <stdio.h>

#include "perf/result.h"

#define PERF_JSON_VERSION 1

/* These give NULL if memory runs out. `command` is the run's command line, in UTF-8. */
json_t *perf_result_to_json(const struct perf_result *result, const char *command);
json_t *perf_parameters_to_json(const struct perf_parameters *parameters);
json_t *perf_date_to_json(time_t date);

/* The key of each kind of test's main figure. */
extern const char *const perf_figure_keys[PERF_RATE + 1];

static inline bool perf_is_plausible(double figure)
{
	return figure >= 1e-9 && figure <= 1e18;
}

/* A key of an object, or of the object under its key `side`. A list ends with a NULL key. */
struct perf_column {
	const char *side, *key;
};

extern const struct perf_column perf_result_columns[];

/* The same as comma-separated values: one header, then a line for each object. */
void perf_print_csv_header(FILE *stream, const struct perf_column *columns);
void perf_print_csv_line(FILE *stream, const struct perf_column *columns, json_t *object);
