/*
 * Draws a matrix as SVG, with one path for each shade so that 65,536 links make a small page. Where
 * cells are too small for names, the hosts of findings keep theirs, and a bad link gets a ring.
 */
#include "perf/report/heat_map.h"

#include <math.h>
#include <string.h>

#include "base/util.h"
#include "perf/report/markup.h"

#define MAP_PIXELS 832.0
#define CELL_PIXELS_MAX 52.0
#define FIGURE_PIXELS 40.0 /* the least cell that holds a figure */
#define LINE_PIXELS 13.0
#define LETTER_PIXELS 8.4
#define NAME_LETTERS_MAX 28
#define FINDINGS_SHOWN 100
#define TIPS_MAX 4096

enum { SHADE_FAILED = 6, SHADE_DEAD, SHADES, SHADE_NONE = SHADES };

static const struct {
	double least_share;
	const char *name;
} shades[SHADES] = {
	{ 0.9, "90% of typical speed or more" },
	{ 0.7, "70–90%" },
	{ 0.5, "50–70%" },
	{ 0.3, "30–50%" },
	{ 0.1, "10–30%" },
	{ 0, "under 10%" },
	[SHADE_FAILED] = { 0, "failed" },
	[SHADE_DEAD] = { 0, "dead host" },
};

/* Slower is darker, so the order shows without colour too. */
const char report_heat_map_style[] =
	".h0 { color: #d5e8df } .h1 { color: #fbe38e } .h2 { color: #fdb24e } .h3 { color: #ef6f32 "
	"}\n"
	".h4 { color: #c4262b } .h5 { color: #74082a } .h6 { color: #2447e0 } .h7 { color: #8d8d8d "
	"}\n"
	".map path { fill: currentColor; shape-rendering: crispEdges }\n"
	".map .tip { fill: transparent } .map .tip:hover { stroke: #000 }\n"
	".map .ring { fill: none; stroke: #000; stroke-width: 1.5; pointer-events: all }\n"
	".map .bad { fill: var(--bad) } .map .cell { fill: #000; pointer-events: none }\n"
	".map .dark { fill: #fff } .map .rule { stroke: #fff; stroke-opacity: .6 }\n"
	".key > span { white-space: nowrap; margin-right: 1em } li { overflow-wrap: anywhere }\n";

struct map {
	FILE *page;
	const struct cluster_matrix *matrix;
	double cell, margin;
};

static int shade_of(const struct cluster_matrix *matrix, uint32_t from, uint32_t to)
{
	const struct cluster_link *link = cluster_link_at(matrix, from, to);
	int shade = 0;

	if (matrix->hosts[from].error || matrix->hosts[to].error)
		return SHADE_DEAD;
	if (!link || link->error)
		return link ? SHADE_FAILED : SHADE_NONE;
	while (cluster_share(matrix, link->value) < shades[shade].least_share)
		shade++;
	/* One that only misses a demand must not look sound. */
	return shade || !link->is_outlier ? shade : 1;
}

static void draw_shade(const struct map *map, int shade)
{
	uint32_t count = map->matrix->host_count;

	fprintf(map->page, "<path class=h%d transform='scale(%g)' d='", shade, map->cell);
	for (uint32_t from = 0; from < count; from++)
		for (uint32_t left = 0, right = 0; left < count; left = ++right) {
			while (right < count && shade_of(map->matrix, from, right) == shade)
				right++;
			if (right > left)
				fprintf(map->page, "M%u %uh%uv1H%uz", left, from, right - left,
					left);
		}
	fputs("'/>\n", map->page);
}

static void draw_name(const struct map *map, uint32_t host, bool is_named)
{
	double at = (host + 0.5) * map->cell + 4;
	char name[NAME_LETTERS_MAX + 1];

	snprintf(name, sizeof(name), "%s", map->matrix->hosts[host].name);
	for (int is_column = 0; is_column < 2; is_column++) {
		if (is_column)
			fprintf(map->page, "<text transform='translate(%.1f -5) rotate(-90)'", at);
		else
			fprintf(map->page, "<text x=-5 y=%.1f text-anchor=end", at);
		fputs(is_named ? " class=bad>" : ">", map->page);
		report_put_text(map->page, name);
		fputs("</text>", map->page);
	}
	fputc('\n', map->page);
}

/* Takes the room of the `reach` hosts on either side, unless a name is there already. */
static void place_name(const struct map *map, uint32_t host, bool is_named, bool *is_covered)
{
	uint32_t reach = (uint32_t)ceil(LINE_PIXELS / map->cell) - 1;

	if (is_covered[host])
		return;
	for (uint32_t i = host - min_u32(host, reach); i <= host + reach && i < CLUSTER_HOSTS_MAX;
	     i++)
		is_covered[i] = true;
	draw_name(map, host, is_named);
}

static void draw_names(const struct map *map)
{
	const struct cluster_matrix *matrix = map->matrix;
	uint32_t step = power_of_two((uint32_t)ceil(LINE_PIXELS / map->cell));
	bool is_covered[CLUSTER_HOSTS_MAX] = { false };

	for (size_t i = 0; i < min_u64(matrix->finding_count, FINDINGS_SHOWN); i++) {
		if (matrix->findings[i].blame == BLAME_ALL)
			continue;
		place_name(map, matrix->findings[i].from, true, is_covered);
		place_name(map, matrix->findings[i].to, true, is_covered);
	}
	for (uint32_t host = 0; host<matrix->host_count; host += step> 1 ? 2 * step : 1)
		place_name(map, host, false, is_covered);
}

static void put_title(const struct map *map, const struct cluster_link *link)
{
	FILE *page = map->page;

	fputs("<title>", page);
	report_put_text(page, map->matrix->hosts[link->from].name);
	fputs(" → ", page);
	report_put_text(page, map->matrix->hosts[link->to].name);
	fputs(": ", page);
	if (link->error)
		report_put_text(page, link->error);
	else
		report_put_figure(page, map->matrix->figure, link->value);
	if (link->retransmissions > 0)
		fprintf(page, ", %lld retransmissions", (long long)link->retransmissions);
	fputs("</title>", page);
}

static void draw_details(const struct map *map)
{
	const struct cluster_matrix *matrix = map->matrix;
	const char *unit;
	double scale = report_scale(matrix->figure, matrix->typical, &unit), cell = map->cell;
	size_t tips = 0;

	for (const struct cluster_link *link = matrix->links;
	     link < matrix->links + matrix->link_count && tips < TIPS_MAX; link++) {
		double value = link->value * scale;

		if (matrix->link_count > TIPS_MAX && !link->is_outlier)
			continue;
		tips++;
		fprintf(map->page, "<rect class=tip x=%g y=%g width=%g height=%g>", link->to * cell,
			link->from * cell, cell, cell);
		put_title(map, link);
		fputs("</rect>\n", map->page);
		if (cell >= FIGURE_PIXELS && !link->error)
			fprintf(map->page,
				"<text class='cell%s' x=%g y=%g text-anchor=middle>%.*f</text>\n",
				shade_of(matrix, link->from, link->to) > 3 ? " dark" : "",
				(link->to + 0.5) * cell, (link->from + 0.5) * cell + 4,
				value < 9.995 ? 2 : value < 99.95, value);
	}
	for (uint32_t i = 1; cell >= LINE_PIXELS && i < matrix->host_count; i++)
		fprintf(map->page, "<path class=rule d='M%g 0v%gM0 %gh%g'/>", i * cell,
			matrix->host_count * cell, i * cell, matrix->host_count * cell);
}

static void draw_ring(const struct map *map, const struct cluster_link *link)
{
	if (!link)
		return;
	fprintf(map->page, "<circle class=ring cx=%g cy=%g r=9>", (link->to + 0.5) * map->cell,
		(link->from + 0.5) * map->cell);
	put_title(map, link);
	fputs("</circle>\n", map->page);
}

static void draw_rings(const struct map *map)
{
	for (size_t i = 0; i < min_u64(map->matrix->finding_count, FINDINGS_SHOWN); i++) {
		const struct cluster_finding *finding = &map->matrix->findings[i];

		draw_ring(map, cluster_link_at(map->matrix, finding->from, finding->to));
		if (finding->blame == BLAME_LINK)
			draw_ring(map, cluster_link_at(map->matrix, finding->to, finding->from));
	}
}

static void draw_map(FILE *page, const struct cluster_matrix *matrix)
{
	struct map map = { page, matrix, fmin(MAP_PIXELS / matrix->host_count, CELL_PIXELS_MAX),
			   0 };
	double side;

	for (uint32_t i = 0; i < matrix->host_count; i++)
		map.margin =
			fmax(map.margin, 10 + LETTER_PIXELS * (double)strnlen(matrix->hosts[i].name,
									      NAME_LETTERS_MAX));
	side = map.margin + map.cell * matrix->host_count + 12;
	fprintf(page,
		"<svg class=map viewBox='%.0f %.0f %.0f %.0f' style='max-width: %.0fpx' role=img "
		"aria-label='the links; the list above names the bad ones'>\n",
		-map.margin, -map.margin, side, side, side);
	for (int shade = 0; shade < SHADES; shade++)
		draw_shade(&map, shade);
	draw_names(&map);
	draw_details(&map);
	if (map.cell < LINE_PIXELS)
		draw_rings(&map);
	fputs("</svg>\n", page);
}

static void put_findings(FILE *page, const struct cluster_matrix *matrix)
{
	fputs(matrix->finding_count ? "<ul>\n" : "<p>No outlier.</p>\n", page);
	for (size_t i = 0; i < min_u64(matrix->finding_count, FINDINGS_SHOWN); i++) {
		fputs("<li class=bad>", page);
		report_put_text(page, matrix->findings[i].text);
		fputc('\n', page);
	}
	if (matrix->finding_count > FINDINGS_SHOWN)
		fprintf(page, "<li>and %zu more, which the file lists\n",
			matrix->finding_count - FINDINGS_SHOWN);
	fputs(matrix->finding_count ? "</ul>\n" : "", page);
}

void report_put_heat_map(FILE *page, const struct cluster_matrix *matrix, const char *path)
{
	fputs("<h2>", page);
	report_put_text(page, matrix->test);
	fputs(", ", page);
	report_put_size(page, (double)matrix->message_bytes);
	fprintf(page, ", %u hosts%s", matrix->host_count, matrix->device ? " on " : "");
	report_put_text(page, matrix->device);
	fputs(path ? " <small>" : "", page);
	report_put_text(page, path);
	fputs(path ? "</small></h2>\n" : "</h2>\n", page);
	put_findings(page, matrix);
	fputs("<p>A row sends, and a column receives.", page);
	if (matrix->typical > 0) {
		fputs(" Typical: ", page);
		report_put_figure(page, matrix->figure, matrix->typical);
		fputc('.', page);
	}
	fputs("<br><small class=key>", page);
	for (int shade = 0; shade < SHADES; shade++)
		fprintf(page, "<span><span class=h%d>■</span> %s</span> ", shade,
			shades[shade].name);
	fputs("</small></p>\n", page);
	draw_map(page, matrix);
}
