/* One test among many hosts, on one device of each: the links' figures, and the verdict. */
#pragma once
#include <jansson.h>
#include <stdio.h>
#include <time.h>

#include "perf/test.h"

#define CLUSTER_HOSTS_MAX 4096
#define CLUSTER_JSON_VERSION 2

/* The matrix owns every text. Those that are not known are NULL. */
struct cluster_host {
	char *name; /* as it was listed */
	char *node, *device;
	char *error; /* why it takes no part; its links then count for nothing */
};

/* The data go from one host to the other. Of a round trip, both links have the one figure. */
struct cluster_link {
	uint32_t from, to;
	/* The best and the first measurement, in the unit of the figure's JSON key; 0 for none. */
	double value, first_value;
	int64_t retransmissions; /* in all measurements; negative if nothing counts them */
	char *error; /* the first, which a later success does not undo */
	uint8_t measurements, failures;
	bool misses_demand, is_outlier;
};

enum cluster_blame {
	BLAME_DEAD, /* it cannot be reached, or lacks the device */
	BLAME_HOST,
	BLAME_SENDING,
	BLAME_RECEIVING,
	BLAME_LINK, /* both ways */
	BLAME_DIRECTION,
	BLAME_ALL,
	BLAMES
};

struct cluster_finding {
	enum cluster_blame blame;
	uint32_t from, to; /* the same, if it is about one host */
	char *text;
};

struct cluster_matrix {
	char *test, *device; /* the device by the name that it has on most hosts */
	enum perf_figure figure;
	uint64_t message_bytes;
	json_t *parameters;
	bool is_software;
	double typical; /* 0 if no link has a figure */
	double tolerance; /* how much slower than that a link may be, as a fraction */

	struct cluster_host *hosts;
	uint32_t host_count;
	struct cluster_link *links;
	size_t link_count;
	uint32_t *places; /* of each pair's link in `links`, plus 1; 0 if it has none */
	struct cluster_finding *findings;
	size_t finding_count;
};

/* matrix.c. Free a matrix whether or not anything succeeded. */
int cluster_make_matrix(struct cluster_matrix *matrix, uint32_t host_count);
void cluster_free_matrix(struct cluster_matrix *matrix);
/* It moves the other links. */
int cluster_add_link(struct cluster_matrix *matrix, uint32_t from, uint32_t to);
/* It takes over `text`, which may be NULL for want of memory. */
int cluster_add_finding(struct cluster_matrix *matrix, enum cluster_blame blame, uint32_t from,
			uint32_t to, char *text);
void cluster_clear_findings(struct cluster_matrix *matrix);

static inline struct cluster_link *cluster_link_at(const struct cluster_matrix *matrix,
						   uint32_t from, uint32_t to)
{
	uint32_t place = matrix->places[(size_t)from * matrix->host_count + to];

	return place ? &matrix->links[place - 1] : NULL;
}

static inline bool cluster_link_counts(const struct cluster_matrix *matrix,
				       const struct cluster_link *link)
{
	return link && link->measurements && !matrix->hosts[link->from].error &&
	       !matrix->hosts[link->to].error;
}

/* A figure's speed as a share of the typical one: below 1 if slower, and 0 for no figure. */
static inline double cluster_share(const struct cluster_matrix *matrix, double value)
{
	if (value <= 0 || matrix->typical <= 0)
		return 0;
	return matrix->figure == PERF_LATENCY ? matrix->typical / value : value / matrix->typical;
}

/* verdict.c: sets `typical`, each link's `is_outlier`, and the findings. */
int cluster_judge(struct cluster_matrix *matrix);

/* record.c. The object has a line for each link, and no newline at its end. */
int cluster_print_json(FILE *stream, const struct cluster_matrix *matrix, time_t date,
		       const char *command);
void cluster_print_csv(FILE *stream, const struct cluster_matrix *matrix, time_t date,
		       const char *command, bool with_header);
/* The message completes "result N ...". */
int cluster_read_json(json_t *record, struct cluster_matrix *matrix);

/* text.c */
void cluster_print_text(FILE *stream, const struct cluster_matrix *matrix, unsigned int columns);
