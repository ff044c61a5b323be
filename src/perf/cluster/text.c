/* A matrix for the terminal: figures while they fit, then a character for each link or block. */
#include <math.h>
#include <string.h>

#include "base/util.h"
#include "perf/cluster/matrix.h"
#include "perf/report/markup.h"

#define CELL_COLUMNS 7
#define NAME_COLUMNS_MAX 24
#define FINDINGS_SHOWN 20
#define MARK_EVERY 10

/* From the least to the most telling: a block shows its worst link. */
static const char symbols[] = " -.9876543210X";

static void print_label(FILE *stream, const struct cluster_matrix *matrix, uint32_t host, int width)
{
	const char *name = matrix->hosts[host].name;

	fprintf(stream, "%4u %-*.*s ", host + 1, width, width, name);
}

static void print_figures(FILE *stream, const struct cluster_matrix *matrix, int width)
{
	const char *unit;
	double scale = report_scale(matrix->figure, matrix->typical, &unit);

	fprintf(stream, "%*s ", width + 5, "from / to");
	for (uint32_t to = 0; to < matrix->host_count; to++)
		fprintf(stream, "%*u ", CELL_COLUMNS - 1, to + 1);
	for (uint32_t from = 0; from < matrix->host_count; from++) {
		fputc('\n', stream);
		print_label(stream, matrix, from, width);
		for (uint32_t to = 0; to < matrix->host_count; to++) {
			const struct cluster_link *link = cluster_link_at(matrix, from, to);
			bool is_dead = matrix->hosts[from].error || matrix->hosts[to].error;
			double value = link ? link->value * scale : 0;

			if (!cluster_link_counts(matrix, link) || link->error)
				fprintf(stream, "%*s ", CELL_COLUMNS - 1,
					is_dead		      ? "-"
					: link && link->error ? "FAILED"
							      : "");
			else
				fprintf(stream, "%*.*f%c", CELL_COLUMNS - 1,
					value < 9.995 ? 2 : value < 99.95, value,
					link->is_outlier ? '*' : ' ');
		}
	}
	fputc('\n', stream);
	if (matrix->typical > 0)
		fprintf(stream, "     in %s; * is an outlier\n", unit);
}

static char symbol_of(const struct cluster_matrix *matrix, uint32_t from, uint32_t to)
{
	const struct cluster_link *link = cluster_link_at(matrix, from, to);

	if (!cluster_link_counts(matrix, link))
		return matrix->hosts[from].error || matrix->hosts[to].error ? '-' : ' ';
	if (link->error || !link->is_outlier)
		return link->error ? 'X' : '.';
	return (char)('0' + (int)fmin(10 * cluster_share(matrix, link->value), 9));
}

static char worst_in_block(const struct cluster_matrix *matrix, uint32_t top, uint32_t left,
			   uint32_t step)
{
	size_t worst = 0;

	for (uint32_t from = top; from < min_u32(top + step, matrix->host_count); from++)
		for (uint32_t to = left; to < min_u32(left + step, matrix->host_count); to++)
			worst = max_u64(
				worst,
				(size_t)(strchr(symbols, symbol_of(matrix, from, to)) - symbols));
	return symbols[worst];
}

static void print_map(FILE *stream, const struct cluster_matrix *matrix, int width, uint32_t room)
{
	uint32_t count = matrix->host_count, step = (count + room - 1) / room;

	fprintf(stream, "%*s 1", width + 5, "from / to");
	for (uint32_t to = MARK_EVERY * step; to < count; to += MARK_EVERY * step)
		fprintf(stream, "%*u", MARK_EVERY, to + 1);
	for (uint32_t from = 0; from < count; from += step) {
		fputc('\n', stream);
		print_label(stream, matrix, from, width);
		for (uint32_t to = 0; to < count; to += step)
			fputc(worst_in_block(matrix, from, to, step), stream);
	}
	fputs("\n     . is sound, a digit is tenths of the typical speed, X failed, - is dead\n",
	      stream);
	if (step > 1)
		fprintf(stream, "     each is the worst link among %u by %u hosts\n", step, step);
}

static void print_verdict(FILE *stream, const struct cluster_matrix *matrix)
{
	size_t links = 0, recovered = 0;

	for (const struct cluster_link *link = matrix->links;
	     link < matrix->links + matrix->link_count; link++) {
		links += cluster_link_counts(matrix, link);
		recovered += cluster_link_counts(matrix, link) && link->measurements > 1 &&
			     !link->is_outlier;
	}
	fprintf(stream, "%zu links", links);
	if (matrix->typical > 0) {
		fputs("; typical: ", stream);
		report_put_figure(stream, matrix->figure, matrix->typical);
	}
	if (recovered)
		fprintf(stream, "; %zu slow at first, and sound when measured again", recovered);
	fputs(matrix->finding_count ? "\n" : "\nverdict: no outlier\n", stream);
	for (size_t i = 0; i < min_u64(matrix->finding_count, FINDINGS_SHOWN); i++)
		fprintf(stream, "verdict: %s\n", matrix->findings[i].text);
	if (matrix->finding_count > FINDINGS_SHOWN)
		fprintf(stream, "verdict: and %zu more, which --json lists\n",
			matrix->finding_count - FINDINGS_SHOWN);
}

void cluster_print_text(FILE *stream, const struct cluster_matrix *matrix, unsigned int columns)
{
	uint32_t width = strlen("from"), room;

	for (uint32_t i = 0; i < matrix->host_count; i++)
		width = max_u32(width, (uint32_t)strnlen(matrix->hosts[i].name, NAME_COLUMNS_MAX));
	room = max_u32(columns, 2 * NAME_COLUMNS_MAX) - width - (uint32_t)strlen("1234  ");
	fprintf(stream, "%s, ", matrix->test);
	report_put_size(stream, (double)matrix->message_bytes);
	fprintf(stream, "%s%s%s:\n", matrix->device ? ", on " : "", matrix->device ?: "",
		matrix->is_software ? " (software device: a CPU's figures)" : "");
	if (matrix->host_count * CELL_COLUMNS <= room)
		print_figures(stream, matrix, (int)width);
	else
		print_map(stream, matrix, (int)width, room);
	print_verdict(stream, matrix);
}
