/* A file of results from `adverb perf --json`, read and checked. */
#pragma once
#include <jansson.h>

#include "perf/cluster/matrix.h"

/* One result. Its texts may hold anything. */
struct report_entry {
	json_t *object;
	char *name; /* the test's, and whatever tells it from others in its file */
	const char *error; /* NULL unless it failed */
	enum perf_figure figure;
	double bytes;
	double value; /* microseconds, or bytes or messages a second; above 0 */
};

struct report_run {
	const char *path;
	json_t *json;
	struct report_entry *entries; /* by name, and then by size */
	size_t count;
	struct cluster_matrix *matrices; /* from --hosts */
	size_t matrix_count;
	bool software;
};

/* Free the run whether or not this succeeds. */
int report_read_run(const char *path, struct report_run *run);
void report_free_run(struct report_run *run);

/* names.c. Call this on all runs at once, before any of the functions that follow. */
int report_name_entries(struct report_run *runs, size_t count);

/* Says in `text` how the hosts, devices or parameters of two results differ. False if they do not.
 */
bool report_tell_apart(const struct report_entry *base, const struct report_entry *entry,
		       char *text, size_t size);
bool report_same_parameters(json_t *one, json_t *other);

/* Negative if `entry` comes before that name and size, as for qsort(). */
int report_compare(const struct report_entry *entry, const char *name, double bytes);
/* The first entry with that name and at least that size, or NULL. */
const struct report_entry *report_seek(const struct report_run *run, const char *name,
				       double bytes);
/* The first entry of `run` that comes after `entry`, which may be NULL; or NULL. */
const struct report_entry *report_next(const struct report_run *run,
				       const struct report_entry *entry);
/* The entry of `run` that stands for the same test and size, or NULL. */
const struct report_entry *report_match(const struct report_run *run,
					const struct report_entry *entry);
