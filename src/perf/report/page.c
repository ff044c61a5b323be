/* Lays the report out: the runs, the plots, and a table of all figures. */
#include "perf/report/page.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "perf/report/chart.h"
#include "perf/report/heat_map.h"
#include "perf/report/markup.h"

#define COLUMNS_MAX 8 /* with more runs, the table has a row for each */
#define FAILURES_SHOWN 20

/* The colours are Okabe and Ito's, which the colour-blind can tell apart. */
static const char head[] =
	"<!DOCTYPE html>\n<html lang=en>\n<head>\n<meta charset=utf-8>\n"
	"<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src "
	"'unsafe-inline'\">\n"
	"<meta name=viewport content='width=device-width, initial-scale=1'>\n"
	"<title>adverb report</title>\n<style>\n"
	":root { color-scheme: light dark; --line: #8884; --faint: #666; --bad: #b3261e }\n"
	"@media (prefers-color-scheme: dark) { :root { --faint: #aaa; --bad: #ff8a80 } }\n"
	"body { font: 15px/1.45 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; "
	"padding: 0 1rem }\n"
	"h2 { margin: 2rem 0 .6rem; font-size: 1.2rem }\n"
	".plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), "
	"1fr)); gap: 1rem 2rem; align-items: start }\n"
	".plots + .plots { margin-top: 1rem }\n"
	"figure { margin: 0 } figcaption { font-weight: 600; overflow-wrap: anywhere }\n"
	"svg { display: block; width: 100% } text { font-size: 12px; fill: var(--faint) }\n"
	".grid { stroke: var(--line) } polyline { fill: none; stroke: currentColor; stroke-width: "
	"2 }\n"
	"circle, rect { fill: currentColor }\n"
	".r0 { color: #0072b2 } .r1 { color: #e69f00 } .r2 { color: #009e73 } .r3 { color: #cc79a7 "
	"}\n"
	".r4 { color: #56b4e9 } .r5 { color: #d55e00 } .r6 { color: #b5a800 } .r7 { color: #888 }\n"
	".wide { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: "
	"tabular-nums }\n"
	"th, td { padding: .25rem 1.4rem .25rem 0; border-bottom: 1px solid var(--line); "
	"text-align: left; vertical-align: top }\n"
	"small { color: var(--faint) } .bad { color: var(--bad); font-weight: 600 }\n"
	".d1 polyline { stroke-dasharray: 7 4 } .d2 polyline { stroke-dasharray: 2 3 }\n";

/* Visits each test and size once, from NULL on, by a result with a figure if any run has one. */
static bool advance(const struct report *report, const struct report_entry **cursor)
{
	const struct report_entry *least = NULL;

	for (size_t i = 0; i < report->count; i++) {
		const struct report_entry *entry = report_next(&report->runs[i], *cursor);
		int order;

		if (!entry)
			continue;
		order = least ? report_compare(entry, least->name, least->bytes) : -1;
		if (order < 0 || (!order && !least->figure))
			least = entry;
	}
	*cursor = least;
	return least;
}

static void put_run_name(FILE *page, const struct report *report, size_t index)
{
	fprintf(page, "<span class=r%zu>%s</span> ", index % REPORT_COLOURS,
		(const char *[REPORT_DASHES]){ "■", "╍╍",
					       "┈┈" }[index / REPORT_COLOURS % REPORT_DASHES]);
	report_put_text(page, report->runs[index].path);
}

/* By the first result that used a device, or else the first of all. */
static void put_side(FILE *page, const struct report_run *run, const char *key)
{
	static const char *const details[] = { "cpu", "os", "device", "gid" };
	json_t *side = NULL;
	bool has_others = false;

	for (size_t i = 0; i < run->count && !json_object_get(side, "device"); i++) {
		json_t *other = json_object_get(run->entries[i].object, key);

		side = !side || json_object_get(other, "device") ? other : side;
	}
	for (size_t i = 0; i < run->count; i++) {
		json_t *node =
			json_object_get(json_object_get(run->entries[i].object, key), "node");

		has_others |= node && !json_equal(node, json_object_get(side, "node"));
	}
	fputs("<td>", page);
	report_put_text(page, json_string_value(json_object_get(side, "node")));
	fputs(has_others ? ", and others" : "", page);
	for (size_t i = 0; i < ARRAY_SIZE(details); i++) {
		const char *text = json_string_value(json_object_get(side, details[i]));

		if (!text)
			continue;
		fputs("<br><small>", page);
		report_put_text(page, text);
		fputs("</small>", page);
	}
}

static void put_origin(FILE *page, const struct report_run *run)
{
	static const char *const keys[] = { "date", "command" };

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		json_t *value = json_object_get(json_array_get(run->json, 0), keys[i]);

		if (!value)
			continue;
		fputs("<br><small>", page);
		report_put_text(page, json_string_value(value));
		fputs("</small>", page);
	}
}

static void put_runs(FILE *page, const struct report *report)
{
	bool has_pairs = advance(report, &(const struct report_entry *){ NULL });

	fprintf(page, "<div class=wide><table>\n<tr><th>Run%s\n",
		has_pairs ? "<th>Client<th>Server" : "");
	for (size_t i = 0; i < report->count; i++) {
		fputs("<tr><td>", page);
		put_run_name(page, report, i);
		put_origin(page, &report->runs[i]);
		if (report->runs[i].software)
			fputs("<br><b>Software device:</b> these figures are a CPU's, not a card's",
			      page);
		if (has_pairs) {
			put_side(page, &report->runs[i], "client");
			put_side(page, &report->runs[i], "server");
		}
		fputc('\n', page);
	}
	fputs("</table></div>\n", page);
}

static void put_failure(void *page, const char *text)
{
	fputs("<li>", page);
	report_put_text(page, text);
	fputc('\n', page);
}

static void put_verdict(FILE *page, const struct report *report)
{
	size_t count = report_run_gate(report, 0, NULL, NULL).failed;

	if (count)
		fprintf(page, "<p class=bad>%zu %s", count,
			count == 1 ? "result is" : "results are");
	else
		fputs("<p>No result is", page);
	fprintf(page,
		" missing, unlike, or more than %g%% worse than in the first run.</p>\n<ul>\n",
		report->allowed * 100);
	report_run_gate(report, FAILURES_SHOWN, put_failure, page);
	fputs("</ul>\n", page);
}

static bool has_other_sizes(const struct report *report, const struct report_entry *entry)
{
	for (const struct report_run *run = report->runs; run < report->runs + report->count;
	     run++) {
		const struct report_entry *first = report_seek(run, entry->name, 0);

		if (first && (first->bytes != entry->bytes ||
			      report_seek(run, entry->name, entry->bytes + 1)))
			return true;
	}
	return false;
}

/* Visits the smallest size of each test that has this figure. */
static bool next_test(const struct report *report, const struct report_entry **cursor,
		      enum perf_figure figure)
{
	const char *last = *cursor ? (*cursor)->name : NULL;

	while (advance(report, cursor))
		if ((*cursor)->figure == figure && (!last || strcmp(last, (*cursor)->name) != 0))
			return true;
	return false;
}

static double longest_bar(const struct report *report, enum perf_figure figure)
{
	double most = 0;

	for (const struct report_run *run = report->runs; run < report->runs + report->count; run++)
		for (size_t i = 0; i < run->count; i++)
			if (run->entries[i].figure == figure &&
			    !has_other_sizes(report, &run->entries[i]))
				most = fmax(most, run->entries[i].value);
	return most;
}

/* False if no run has this figure. */
static bool begin_plots(FILE *page, const struct report *report, enum perf_figure figure,
			const char *title)
{
	if (!next_test(report, &(const struct report_entry *){ NULL }, figure))
		return false;
	fprintf(page, "<h2>%s</h2>\n", title);
	for (size_t i = 0; i < report->count && report->count > 1 &&
			   report->count <= REPORT_COLOURS * REPORT_DASHES;
	     i++) {
		fputs(i ? " &emsp;" : "<p>", page);
		put_run_name(page, report, i);
	}
	fputs("<div class=plots>\n", page);
	return true;
}

static void put_plots(FILE *page, const struct report *report, enum perf_figure figure,
		      const char *title)
{
	double most = longest_bar(report, figure);

	if (!begin_plots(page, report, figure, title))
		return;
	for (const struct report_entry *at = NULL; next_test(report, &at, figure);)
		if (has_other_sizes(report, at))
			report_plot_sweep(page, report->runs, report->count, at);
	fputs("</div><div class=plots>\n", page);
	for (const struct report_entry *at = NULL; next_test(report, &at, figure);)
		if (!has_other_sizes(report, at))
			report_plot_bars(page, report->runs, report->count, at, most);
	fputs("</div>\n", page);
}

static void put_distributions(FILE *page, const struct report *report)
{
	if (!begin_plots(page, report, PERF_LATENCY, "Latency distribution"))
		return;
	for (const struct report_entry *at = NULL; next_test(report, &at, PERF_LATENCY);)
		report_plot_distribution(page, report->runs, report->count, at);
	fputs("</div>\n", page);
}

static void put_details(FILE *page, const struct report_entry *entry)
{
	double median = json_number_value(json_object_get(entry->object, "latency_median_us"));
	double tail = json_number_value(json_object_get(entry->object, "latency_p99_us"));
	double lost = json_number_value(json_object_get(entry->object, "lost_messages"));
	double sent = json_number_value(json_object_get(entry->object, "sent_messages"));

	if (median > 0 && tail > 0) {
		fputs(" <small>median ", page);
		report_put_figure(page, PERF_LATENCY, median);
		fputs(", p99 ", page);
		report_put_figure(page, PERF_LATENCY, tail);
		fputs("</small>", page);
	}
	if (lost > 0 && sent > 0)
		fprintf(page, " <small>%.3g%% lost</small>", 100 * lost / sent);
}

static void put_cells(FILE *page, const struct report *report, size_t run,
		      const struct report_entry *subject)
{
	const struct report_entry *base = report_match(report->runs, subject);
	const struct report_entry *entry = report_match(&report->runs[run], subject);
	const struct report_comparison comparison = report_compare_results(report, base, entry);
	double loss = comparison.loss;
	bool fails = comparison.fails;

	fputs(entry && entry->error ? "<td class=bad>failed: " : "<td>", page);
	if (entry && entry->figure) {
		report_put_figure(page, entry->figure, entry->value);
		put_details(page, entry);
	} else {
		report_put_text(page, entry ? entry->error : "–");
	}
	if (!run)
		return;
	fputs(fails ? "<td class=bad>" : "<td>", page);
	if (isnan(loss))
		fputs(fails ? "missing" : "", page);
	else if (fabs(loss) < 0.0005)
		fputs("the same", page);
	else
		fprintf(page, "%.1f%% %s", 100 * fabs(loss), loss > 0 ? "worse" : "better");
	if (*comparison.unlike) {
		fputs(" <small>with ", page);
		report_put_text(page, comparison.unlike);
		fputs("</small>", page);
	}
}

static void put_subject(FILE *page, const struct report_entry *entry)
{
	fputs("\n<tr><td>", page);
	report_put_text(page, entry->name);
	fputs("<td>", page);
	report_put_size(page, entry->bytes);
}

static void put_runs_as_columns(FILE *page, const struct report *report)
{
	for (size_t run = 0; run < report->count; run++) {
		fputs("<th>", page);
		put_run_name(page, report, run);
		fputs(run ? "<th>Against the first" : "", page);
	}
	for (const struct report_entry *at = NULL; advance(report, &at);) {
		put_subject(page, at);
		for (size_t run = 0; run < report->count; run++)
			put_cells(page, report, run, at);
	}
}

static void put_runs_as_rows(FILE *page, const struct report *report)
{
	fputs("<th>Run<th>Figure<th>Against the first", page);
	for (const struct report_entry *at = NULL; advance(report, &at);)
		for (size_t run = 0; run < report->count; run++) {
			if (!report_match(&report->runs[run], at) &&
			    !report_match(report->runs, at))
				continue;
			put_subject(page, at);
			fputs("<td>", page);
			put_run_name(page, report, run);
			put_cells(page, report, run, at);
		}
}

static void put_table(FILE *page, const struct report *report)
{
	if (!advance(report, &(const struct report_entry *){ NULL }))
		return;
	fputs("<h2>All figures</h2>\n<div class=wide><table>\n<tr><th>Test<th>Size", page);
	(report->count > COLUMNS_MAX ? put_runs_as_rows : put_runs_as_columns)(page, report);
	fputs("\n</table></div>\n", page);
}

void report_write_page(FILE *page, const struct report *report)
{
	fprintf(page, "%s%s</style>\n</head>\n<body>\n<h1>adverb report</h1>\n", head,
		report_heat_map_style);
	if (report->allowed >= 0)
		put_verdict(page, report);
	put_runs(page, report);
	for (const struct report_run *run = report->runs; run < report->runs + report->count; run++)
		for (size_t i = 0; i < run->matrix_count; i++)
			report_put_heat_map(page, &run->matrices[i],
					    report->count > 1 ? run->path : NULL);
	put_plots(page, report, PERF_BANDWIDTH, "Bandwidth");
	put_plots(page, report, PERF_LATENCY, "Mean latency");
	put_distributions(page, report);
	put_plots(page, report, PERF_RATE, "Message rate");
	put_table(page, report);
	fputs("</body>\n</html>\n", page);
}
