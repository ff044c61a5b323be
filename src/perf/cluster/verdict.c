/*
 * Finds the outliers among the links, and names the fewest causes that explain them.
 *
 * A host's sending, a row of the matrix, is a cause if most of that row is bad; so is its
 * receiving, a column. The clearest is taken first, and its links then count against nobody else.
 */
#include <stdlib.h>

#include "perf/cluster/matrix.h"
#include "perf/error.h"
#include "perf/report/markup.h"

enum { SENDING, RECEIVING, ROLES };

/* A row or a column. It counts the links that nothing has explained yet. */
struct suspect {
	uint32_t links, outliers;
	bool is_blamed;
};

/* What the links of one finding have in common. */
struct evidence {
	uint32_t links, outliers, failures, slow;
	double sum;
	const struct cluster_link *failed;
	bool misses_demand;
};

static int compare_doubles(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* The faster quartile, since among three or four hosts a slow one has half of the links. */
static int find_typical(struct cluster_matrix *matrix)
{
	double *values = calloc(matrix->link_count + 1, sizeof(*values));
	size_t count = 0;

	if (!values)
		return fail_no_memory();
	for (size_t i = 0; i < matrix->link_count; i++)
		if (cluster_link_counts(matrix, &matrix->links[i]) && matrix->links[i].value > 0)
			values[count++] = matrix->links[i].value;
	qsort(values, count, sizeof(*values), compare_doubles);
	matrix->typical = !count			   ? 0
			  : matrix->figure == PERF_LATENCY ? values[count / 4]
							   : values[count - 1 - count / 4];
	free(values);
	return 0;
}

static void weigh(const struct cluster_matrix *matrix, const struct cluster_link *link,
		  struct evidence *evidence)
{
	if (!cluster_link_counts(matrix, link))
		return;
	evidence->links++;
	if (!link->is_outlier)
		return;
	evidence->outliers++;
	evidence->misses_demand |= link->misses_demand;
	evidence->failures += !!link->error;
	evidence->slow += !link->error;
	evidence->sum += link->error ? 0 : link->value;
	if (link->error && (!evidence->failed || link->failures > evidence->failed->failures))
		evidence->failed = link;
}

static void put_evidence(FILE *text, const struct cluster_matrix *matrix,
			 const struct evidence *evidence)
{
	const struct cluster_link *failed = evidence->failed;

	if (evidence->slow) {
		double mean = evidence->sum / evidence->slow;

		report_put_figure(text, matrix->figure, mean);
		fputs(", where ", text);
		report_put_figure(text, matrix->figure, matrix->typical);
		fprintf(text, " is typical%s%s",
			evidence->misses_demand ? ", misses the demand" : "", failed ? "; " : "");
	}
	if (failed && failed->failures < failed->measurements)
		fprintf(text, "failed %u of %u times: ", failed->failures, failed->measurements);
	if (failed)
		fputs(failed->error, text);
}

static int name(struct cluster_matrix *matrix, enum cluster_blame blame, uint32_t from, uint32_t to,
		const struct evidence *evidence)
{
	const char *one = matrix->hosts[from].name, *other = matrix->hosts[to].name;
	const char *fault = evidence->failures > evidence->slow ? "fails" : "is slow";
	char *words = NULL;
	size_t length;
	FILE *text = open_memstream(&words, &length);

	if (!text)
		return fail_no_memory();
	if (blame == BLAME_ALL)
		fprintf(text, "every link %s: ", fault);
	else if (blame == BLAME_LINK)
		fprintf(text, "the link between %s and %s %s: ", one, other, fault);
	else if (blame == BLAME_DIRECTION)
		fprintf(text, "the link from %s to %s %s, in that direction only: ", one, other,
			fault);
	else
		fprintf(text, "host %s %s%s, on %u of %u links: ", one, fault,
			blame == BLAME_HOST	 ? ""
			: blame == BLAME_SENDING ? " when it sends"
						 : " when it receives",
			evidence->outliers, evidence->links);
	put_evidence(text, matrix, evidence);
	fclose(text);
	return cluster_add_finding(matrix, blame, from, to, words);
}

static struct cluster_link *link_of(const struct cluster_matrix *matrix, uint32_t host, int role,
				    uint32_t other)
{
	return role == SENDING ? cluster_link_at(matrix, host, other)
			       : cluster_link_at(matrix, other, host);
}

static bool is_clearer(const struct suspect *a, const struct suspect *b)
{
	uint64_t left = (uint64_t)a->outliers * b->links, right = (uint64_t)b->outliers * a->links;

	return left > right || (left == right && a->outliers > b->outliers);
}

static void blame_hosts(const struct cluster_matrix *matrix, struct suspect (*suspects)[ROLES])
{
	for (;;) {
		struct suspect *worst = NULL;
		uint32_t host = 0;
		int role = 0;

		for (uint32_t i = 0; i < ROLES * matrix->host_count; i++) {
			struct suspect *suspect = &suspects[i / ROLES][i % ROLES];

			if (suspect->is_blamed || suspect->outliers < 2 ||
			    3 * suspect->outliers < 2 * suspect->links ||
			    (worst && !is_clearer(suspect, worst)))
				continue;
			worst = suspect;
			host = i / ROLES;
			role = (int)(i % ROLES);
		}
		if (!worst)
			return;
		worst->is_blamed = true;
		for (uint32_t other = 0; other < matrix->host_count; other++) {
			const struct cluster_link *link = link_of(matrix, host, role, other);

			if (!cluster_link_counts(matrix, link))
				continue;
			suspects[other][!role].links--;
			suspects[other][!role].outliers -= link->is_outlier;
		}
	}
}

static int name_host(struct cluster_matrix *matrix, uint32_t host,
		     const struct suspect suspects[ROLES])
{
	bool sends = suspects[SENDING].is_blamed, receives = suspects[RECEIVING].is_blamed;
	struct evidence evidence = { 0 };

	if (!sends && !receives)
		return 0;
	for (int role = SENDING; role < ROLES; role++)
		for (uint32_t other = 0; suspects[role].is_blamed && other < matrix->host_count;
		     other++)
			weigh(matrix, link_of(matrix, host, role, other), &evidence);
	return name(matrix,
		    !receives ? BLAME_SENDING
		    : !sends  ? BLAME_RECEIVING
			      : BLAME_HOST,
		    host, host, &evidence);
}

static bool is_unexplained(const struct cluster_link *link, struct suspect (*suspects)[ROLES])
{
	return link && link->is_outlier && !suspects[link->from][SENDING].is_blamed &&
	       !suspects[link->to][RECEIVING].is_blamed;
}

static int name_link(struct cluster_matrix *matrix, const struct cluster_link *link,
		     struct suspect (*suspects)[ROLES])
{
	const struct cluster_link *back = cluster_link_at(matrix, link->to, link->from);
	bool both_ways = is_unexplained(back, suspects);
	struct evidence evidence = { 0 };

	if (!is_unexplained(link, suspects) || (both_ways && link->from > link->to))
		return 0;
	weigh(matrix, link, &evidence);
	weigh(matrix, both_ways ? back : NULL, &evidence);
	return name(matrix, both_ways ? BLAME_LINK : BLAME_DIRECTION, link->from, link->to,
		    &evidence);
}

static int name_the_dead(struct cluster_matrix *matrix)
{
	int error = 0;

	for (uint32_t i = 0; i < matrix->host_count && !error; i++) {
		const struct cluster_host *host = &matrix->hosts[i];
		char *text;

		if (!host->error)
			continue;
		if (asprintf(&text, "host %s %s", host->name, host->error) < 0)
			text = NULL;
		error = cluster_add_finding(matrix, BLAME_DEAD, i, i, text);
	}
	return error;
}

static int name_causes(struct cluster_matrix *matrix, struct suspect (*suspects)[ROLES])
{
	struct evidence all = { 0 };
	int error = 0;

	for (size_t i = 0; i < matrix->link_count; i++) {
		struct cluster_link *link = &matrix->links[i];
		bool counts = cluster_link_counts(matrix, link);

		link->is_outlier =
			counts && (link->error || link->misses_demand ||
				   cluster_share(matrix, link->value) < 1 - matrix->tolerance);
		suspects[link->from][SENDING].links += counts;
		suspects[link->from][SENDING].outliers += link->is_outlier;
		suspects[link->to][RECEIVING].links += counts;
		suspects[link->to][RECEIVING].outliers += link->is_outlier;
		weigh(matrix, link, &all);
	}
	if (all.outliers > 2 && all.outliers == all.links)
		return name(matrix, BLAME_ALL, 0, 0, &all);
	blame_hosts(matrix, suspects);
	for (uint32_t host = 0; host < matrix->host_count && !error; host++)
		error = name_host(matrix, host, suspects[host]);
	for (size_t i = 0; i < matrix->link_count && !error; i++)
		error = name_link(matrix, &matrix->links[i], suspects);
	return error;
}

int cluster_judge(struct cluster_matrix *matrix)
{
	struct suspect(*suspects)[ROLES] = calloc(matrix->host_count + 1, sizeof(*suspects));
	int error;

	if (!suspects)
		return fail_no_memory();
	cluster_clear_findings(matrix);
	error = find_typical(matrix) ?: name_the_dead(matrix) ?: name_causes(matrix, suspects);
	free(suspects);
	return error;
}
