/* Scales, axes, curves and bars. */
#include "perf/report/chart.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "perf/report/markup.h"

#define WIDTH 520
#define HEIGHT 290
#define LEFT 76.0
#define RIGHT (WIDTH - 34.0)
#define TOP 12.0
#define BOTTOM (HEIGHT - 46.0)
#define TICKS 6
/* The percentile axis counts nines, and the maximum stands one step after the last. */
#define NINES 5
#define PERCENTILES_MAX 64

/* The x of a point is the logarithm of a size, or a count of nines. */
struct chart {
	FILE *page;
	const struct report_entry *subject;
	bool is_distribution;
	double x_least, x_most, y_least, y_most;
};

struct point {
	double x, y;
	double label; /* the size or the percentile */
};

static bool percentile_at(const struct report_entry *entry, size_t index, struct point *point)
{
	json_t *pair =
		json_array_get(json_object_get(entry->object, "latency_percentiles_us"), index);
	double percent = json_number_value(json_array_get(pair, 0));

	*point = (struct point){ percent < 100 ? fmin(-log10(1 - percent / 100), NINES) : NINES + 1,
				 fmax(json_number_value(json_array_get(pair, 1)), 1e-3), percent };
	return index < PERCENTILES_MAX && json_array_size(pair) == 2 && percent >= 0 &&
	       point->y < 1e18;
}

/* `*index` starts at 0. False after the last point of this run's curve. */
static bool next_point(const struct chart *chart, const struct report_run *run, size_t *index,
		       struct point *point)
{
	const struct report_entry *subject = chart->subject;
	const struct report_entry *first = chart->is_distribution
						   ? report_match(run, subject)
						   : report_seek(run, subject->name, 0);

	if (!first || chart->is_distribution)
		return first && percentile_at(first, (*index)++, point);
	while (first + *index < run->entries + run->count &&
	       !strcmp(first[*index].name, first->name)) {
		const struct report_entry *entry = &first[(*index)++];

		if (entry->figure == subject->figure) {
			*point = (struct point){ log2(entry->bytes), entry->value, entry->bytes };
			return true;
		}
	}
	return false;
}

/* Latencies span powers of ten. Rates start from zero, so that no difference looks larger than it
 * is. */
static bool is_logarithmic(const struct chart *chart)
{
	return chart->subject->figure == PERF_LATENCY;
}

static double x_of(const struct chart *chart, double x)
{
	return LEFT + (RIGHT - LEFT) * (x - chart->x_least) / (chart->x_most - chart->x_least);
}

static double y_of(const struct chart *chart, double y)
{
	double share = is_logarithmic(chart)
			       ? log(y / chart->y_least) / log(chart->y_most / chart->y_least)
			       : y / chart->y_most;

	return BOTTOM - (BOTTOM - TOP) * share;
}

static bool find_extent(struct chart *chart, const struct report_run *runs, size_t count)
{
	struct point point;

	chart->x_least = chart->y_least = INFINITY;
	for (size_t run = 0; run < count; run++)
		for (size_t index = 0; next_point(chart, &runs[run], &index, &point);) {
			chart->x_least = fmin(chart->x_least, floor(point.x));
			chart->x_most = fmax(chart->x_most, ceil(point.x));
			chart->y_least = fmin(chart->y_least, point.y);
			chart->y_most = fmax(chart->y_most, point.y);
		}
	chart->x_most = fmax(chart->x_most, chart->x_least + 1);
	return chart->y_most > 0;
}

static void draw_level(const struct chart *chart, double value)
{
	double y = y_of(chart, value);

	fprintf(chart->page,
		"<path class=grid d='M%.0f %.1fH%.0f'/><text x=%.0f y=%.1f text-anchor=end>", LEFT,
		y, RIGHT, LEFT - 8, y + 4);
	report_put_figure(chart->page, chart->subject->figure, value);
	fputs("</text>\n", chart->page);
}

/* Widens the extent to the outer levels. */
static void draw_levels(struct chart *chart)
{
	int least = (int)floor(log10(chart->y_least)), most = (int)floor(log10(chart->y_most)) + 1,
	    steps;
	double step = pow(10, floor(log10(chart->y_most / TICKS)));

	if (is_logarithmic(chart)) {
		chart->y_least = pow(10, least);
		chart->y_most = pow(10, most);
		for (int power = least; power <= most; power++) {
			draw_level(chart, pow(10, power));
			if (power < most && most - least <= 2) {
				draw_level(chart, 2 * pow(10, power));
				draw_level(chart, 5 * pow(10, power));
			}
		}
		return;
	}
	step *= chart->y_most <= 2 * TICKS * step ? 2 : chart->y_most <= 5 * TICKS * step ? 5 : 10;
	steps = (int)ceil(chart->y_most / step);
	chart->y_most = steps * step;
	for (int i = 0; i <= steps; i++)
		draw_level(chart, i * step);
}

static void draw_columns(const struct chart *chart)
{
	static const char *const nines[NINES + 2] = { "min",	"90%",	   "99%", "99.9%",
						      "99.99%", "99.999%", "max" };
	int step = (int)ceil((chart->x_most - chart->x_least) / (TICKS + 1));

	for (int x = (int)chart->x_least; x <= (int)chart->x_most; x += step) {
		fprintf(chart->page,
			"<path class=grid d='M%.1f %.0fV%.0f'/><text x=%.1f y=%.0f "
			"text-anchor=middle>",
			x_of(chart, x), TOP, BOTTOM, x_of(chart, x), BOTTOM + 18);
		if (chart->is_distribution)
			fputs(nines[min_u32((uint32_t)x, NINES + 1)], chart->page);
		else
			report_put_size(chart->page, exp2(x));
		fputs("</text>\n", chart->page);
	}
	fprintf(chart->page, "<text x=%.0f y=%d text-anchor=middle>%s</text>\n", (LEFT + RIGHT) / 2,
		HEIGHT - 6,
		chart->is_distribution ? "share of messages that took no longer" : "message size");
}

static void draw_curve(const struct chart *chart, const struct report_run *run, size_t number)
{
	FILE *page = chart->page;
	struct point point;

	fprintf(page, "<g class='r%zu d%zu'><polyline points='", number % REPORT_COLOURS,
		number / REPORT_COLOURS % REPORT_DASHES);
	for (size_t index = 0; next_point(chart, run, &index, &point);)
		fprintf(page, "%.1f,%.1f ", x_of(chart, point.x), y_of(chart, point.y));
	fputs("'/>\n", page);
	for (size_t index = 0; next_point(chart, run, &index, &point);) {
		fprintf(page, "<circle cx=%.1f cy=%.1f r=3><title>", x_of(chart, point.x),
			y_of(chart, point.y));
		report_put_text(page, run->path);
		fputs(", ", page);
		if (chart->is_distribution)
			fprintf(page, "%g%%", point.label);
		else
			report_put_size(page, point.label);
		fputs(": ", page);
		report_put_figure(page, chart->subject->figure, point.y);
		fputs("</title></circle>\n", page);
	}
	fputs("</g>\n", page);
}

static void put_subject(FILE *page, const struct report_entry *entry, bool with_size)
{
	report_put_text(page, entry->name);
	if (!with_size)
		return;
	fputs(", ", page);
	report_put_size(page, entry->bytes);
}

static void plot(struct chart *chart, const struct report_run *runs, size_t count)
{
	FILE *page = chart->page;

	if (!find_extent(chart, runs, count))
		return;
	fputs("<figure><figcaption>", page);
	put_subject(page, chart->subject, chart->is_distribution);
	fprintf(page, "</figcaption>\n<svg viewBox='0 0 %d %d' role=img aria-label='", WIDTH,
		HEIGHT);
	put_subject(page, chart->subject, chart->is_distribution);
	fputs("; the table below has the figures'>\n", page);
	draw_levels(chart);
	draw_columns(chart);
	for (size_t run = 0; run < count; run++)
		draw_curve(chart, &runs[run], run);
	fputs("</svg></figure>\n", page);
}

void report_plot_sweep(FILE *page, const struct report_run *runs, size_t count,
		       const struct report_entry *entry)
{
	plot(&(struct chart){ .page = page, .subject = entry }, runs, count);
}

void report_plot_distribution(FILE *page, const struct report_run *runs, size_t count,
			      const struct report_entry *entry)
{
	plot(&(struct chart){ .page = page, .subject = entry, .is_distribution = true }, runs,
	     count);
}

void report_plot_bars(FILE *page, const struct report_run *runs, size_t count,
		      const struct report_entry *entry, double most)
{
	/* Colours no longer tell the runs apart then. */
	double left = count > REPORT_COLOURS ? WIDTH / 3.0 : 0;
	size_t rows = 0;

	for (size_t run = 0; run < count; run++)
		rows += report_match(&runs[run], entry) != NULL;
	fputs("<figure><figcaption>", page);
	put_subject(page, entry, true);
	fprintf(page, "</figcaption>\n<svg viewBox='0 0 %d %zu'>\n", WIDTH, 20 * rows);
	for (size_t run = 0, y = 0; run < count; run++) {
		const struct report_entry *own = report_match(&runs[run], entry);
		double width;

		if (!own || own->figure != entry->figure)
			continue;
		width = fmax((WIDTH - LEFT - left) * own->value / most, 1);
		if (left > 0) {
			fprintf(page, "<text x=%.0f y=%zu text-anchor=end>", left - 6, y + 12);
			report_put_text(page, runs[run].path);
			fputs("</text>", page);
		}
		fprintf(page, "<rect class=r%zu x=%.0f y=%zu width=%.1f height=16><title>",
			run % REPORT_COLOURS, left, y, width);
		report_put_text(page, runs[run].path);
		fprintf(page, "</title></rect><text x=%.1f y=%zu>", left + width + 6, y + 12);
		report_put_figure(page, own->figure, own->value);
		fputs("</text>\n", page);
		y += 20;
	}
	fputs("</svg></figure>\n", page);
}
