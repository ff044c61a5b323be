/* Compares each result and link of the first run with its like in each later one. */
#include "perf/report/gate.h"

#include <math.h>
#include <string.h>

/* Keeps a loss of exactly what is allowed from failing by a rounding. */
#define ROUNDING 1e-12
#define ABSENT UINT32_MAX

struct gate {
	const struct report *report;
	const struct report_run *run;
	struct report_tally tally;
	size_t most;
	void (*tell)(void *context, const char *text);
	void *context;
};

static double loss_of(enum perf_figure figure, double was, double is)
{
	return (figure == PERF_LATENCY ? is - was : was - is) / was;
}

static bool exceeds(const struct report *report, double loss)
{
	return report->allowed >= 0 && !(loss <= report->allowed + ROUNDING);
}

struct report_comparison report_compare_results(const struct report *report,
						const struct report_entry *base,
						const struct report_entry *entry)
{
	struct report_comparison comparison = { .loss = NAN };

	if (!base || !base->figure)
		return comparison;
	if (entry && entry->figure == base->figure) {
		comparison.loss = loss_of(base->figure, base->value, entry->value);
		report_tell_apart(base, entry, comparison.unlike, sizeof(comparison.unlike));
	}
	comparison.fails = exceeds(
		report, *comparison.unlike && !report->compares_unlike ? NAN : comparison.loss);
	return comparison;
}

static void count(struct gate *gate, const char *name, double bytes, bool is_there,
		  const struct report_comparison *comparison)
{
	const char *base = gate->report->runs->path;
	char verdict[PERF_TEXT_BYTES], text[4 * PERF_TEXT_BYTES];

	gate->tally.compared++;
	if (!comparison->fails || gate->tally.failed++ >= gate->most)
		return;
	if (isnan(comparison->loss))
		snprintf(verdict, sizeof(verdict), is_there ? "has no figure" : "is missing");
	else if (*comparison->unlike && !gate->report->compares_unlike)
		snprintf(verdict, sizeof(verdict),
			 "is not like that in %s: it has %s; --compare-unlike allows that", base,
			 comparison->unlike);
	else
		snprintf(verdict, sizeof(verdict), "is %.1f%% worse than in %s",
			 100 * comparison->loss, base);
	snprintf(text, sizeof(text), "%s: %s at %.0f bytes %s", gate->run->path, name, bytes,
		 verdict);
	gate->tell(gate->context, text);
}

static bool are_same_text(const char *a, const char *b)
{
	return !strcmp(a ?: "", b ?: "");
}

/* Gives each host of `base` its index in `matrix`, where it has the same device. */
static bool map_hosts(const struct cluster_matrix *base, const struct cluster_matrix *matrix,
		      bool any_device, uint32_t *map)
{
	bool any = false;

	for (uint32_t i = 0; i < base->host_count; i++) {
		map[i] = ABSENT;
		for (uint32_t j = 0; j < matrix->host_count && map[i] == ABSENT; j++)
			if (!matrix->hosts[j].error && !base->hosts[i].error &&
			    !strcmp(base->hosts[i].name, matrix->hosts[j].name) &&
			    (any_device ||
			     are_same_text(base->hosts[i].device, matrix->hosts[j].device)))
				map[i] = j;
		any |= map[i] != ABSENT;
	}
	return any;
}

static const struct cluster_matrix *find_matrix(const struct report_run *run,
						const struct cluster_matrix *base, bool any_kind,
						uint32_t *map)
{
	for (const struct cluster_matrix *matrix = run->matrices;
	     matrix < run->matrices + run->matrix_count; matrix++)
		if (!strcmp(matrix->test, base->test) && matrix->figure == base->figure &&
		    matrix->message_bytes == base->message_bytes &&
		    (any_kind || report_same_parameters(matrix->parameters, base->parameters)) &&
		    map_hosts(base, matrix, any_kind, map))
			return matrix;
	return NULL;
}

static void compare_links(struct gate *gate, const struct cluster_matrix *base)
{
	uint32_t map[CLUSTER_HOSTS_MAX];
	const struct cluster_matrix *matrix = find_matrix(gate->run, base, false, map);

	if (!matrix && gate->report->compares_unlike)
		matrix = find_matrix(gate->run, base, true, map);
	for (const struct cluster_link *was = base->links; was < base->links + base->link_count;
	     was++) {
		bool has_hosts = matrix && map[was->from] != ABSENT && map[was->to] != ABSENT;
		const struct cluster_link *link =
			has_hosts ? cluster_link_at(matrix, map[was->from], map[was->to]) : NULL;
		struct report_comparison comparison = { .loss = NAN };
		char name[PERF_TEXT_BYTES];

		if (was->error)
			continue;
		if (link && !link->error)
			comparison.loss = loss_of(base->figure, was->value, link->value);
		comparison.fails = exceeds(gate->report, comparison.loss);
		snprintf(name, sizeof(name), "%s from %s to %s%s%s", base->test,
			 base->hosts[was->from].name, base->hosts[was->to].name,
			 base->device ? " on " : "", base->device ?: "");
		count(gate, name, (double)base->message_bytes, link, &comparison);
	}
}

struct report_tally report_run_gate(const struct report *report, size_t most,
				    void (*tell)(void *context, const char *text), void *context)
{
	const struct report_run *base = report->runs;
	struct gate gate = { .report = report, .most = most, .tell = tell, .context = context };

	for (gate.run = base + 1; gate.run < base + report->count; gate.run++) {
		for (const struct report_entry *was = base->entries;
		     was < base->entries + base->count; was++) {
			const struct report_entry *entry = report_match(gate.run, was);
			struct report_comparison comparison =
				report_compare_results(report, was, entry);

			if (was->figure)
				count(&gate, was->name, was->bytes, entry, &comparison);
		}
		for (size_t i = 0; i < base->matrix_count; i++)
			compare_links(&gate, &base->matrices[i]);
	}
	return gate.tally;
}
