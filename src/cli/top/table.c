/* Lays a sample out in columns. */
#include "cli/top/table.h"

#include <stdlib.h>
#include <string.h>

#include "cli/message.h"

#define CELL_WIDTH 5
#define NETWORK_WIDTH 10

struct column {
	const char *heading;
	enum stats_counter counter;
	/* Trouble is rare, and would crowd out the name: it gets a second line where there is any.
	 */
	enum { VALUE, RATE, BATCH_SIZE, TROUBLE } shows;
};

static const struct column qp_columns[] = {
	{ "TX/S", STATS_QP_SENDS, RATE },
	{ "TXB/S", STATS_QP_SEND_BYTES, RATE },
	{ "RX/S", STATS_QP_RECEIVES, RATE },
	{ "RXB/S", STATS_QP_RECEIVE_BYTES, RATE },
	{ "ERRS", STATS_QP_ERRORS, TROUBLE },
	{ "DROPS", STATS_QP_DROPS, TROUBLE },
	{ "DEBT", STATS_QP_DEBT, TROUBLE },
	{ "RNR", STATS_QP_RNR, TROUBLE },
	{ "RETRY", STATS_QP_RETRIES, TROUBLE },
	{ "STALL", STATS_QP_STALLS, TROUBLE },
	{ NULL, 0, VALUE },
};

static const struct column cq_columns[] = {
	{ "CQE/S", STATS_CQ_COMPLETIONS, RATE },   { "BATCH", STATS_CQ_COMPLETIONS, BATCH_SIZE },
	{ "EMPTY/S", STATS_CQ_EMPTY_POLLS, RATE }, { "EVENT/S", STATS_CQ_EVENTS, RATE },
	{ "ERRS", STATS_CQ_ERRORS, TROUBLE },	   { NULL, 0, VALUE },
};

static const struct column pool_columns[] = {
	{ "BUFFERS", STATS_POOL_BUFFERS, VALUE },
	{ "BYTES", STATS_POOL_BUFFER_BYTES, VALUE },
	{ "FREE", STATS_POOL_FREE, VALUE },
	{ "RAN-DRY", STATS_POOL_EMPTY, VALUE },
	{ NULL, 0, VALUE },
};

/* A process's row is the sum of its QPs', and its id is how many it has. */
static const struct table {
	enum stats_kind kind;
	int id_width;
	const char *id_heading, *name_heading;
	const struct column *columns;
} tables[TOP_VIEWS] = {
	[TOP_PROCESSES] = { STATS_QP, 8, "QPS", "COMMAND", qp_columns },
	[TOP_QPS] = { STATS_QP, 8, "QP", "NAME", qp_columns },
	[TOP_CQS] = { STATS_CQ, 5, "CQ", "NAME", cq_columns },
	[TOP_POOLS] = { STATS_POOL, 5, "POOL", "NAME", pool_columns },
};

static int width_of(const struct column *column)
{
	return (int)max_u64(strlen(column->heading), CELL_WIDTH);
}

static double value_of(const struct top_object *row, const struct column *column)
{
	if (column->shows == VALUE || column->shows == TROUBLE)
		return (double)row->values[column->counter];
	if (column->shows == RATE)
		return row->rates[column->counter];
	return row->rates[STATS_CQ_BATCHES] > 0
		       ? row->rates[column->counter] / row->rates[STATS_CQ_BATCHES]
		       : 0;
}

/* Whole while it fits, and then three digits and a decimal prefix. */
static void print_cell(FILE *stream, const struct column *column, double value)
{
	bool is_whole = column->shows == VALUE || column->shows == TROUBLE;
	int width = column->shows == TROUBLE ? 1 : width_of(column);
	const char *prefix = "kMGTPEZ";

	if (value < 99999.5) {
		fprintf(stream, " %*.*f", width, !is_whole && value > 0 && value < 99.95 ? 1 : 0,
			value);
		return;
	}
	for (value /= 1000; value >= 999.5 && prefix[1]; prefix++)
		value /= 1000;
	fprintf(stream, " %*.*f%c", width - 1,
		value >= 99.95	 ? 0
		: value >= 9.995 ? 1
				 : 2,
		value, *prefix);
}

static void print_trouble(FILE *stream, enum top_view view, const struct top_object *row)
{
	bool any = false;

	for (const struct column *column = tables[view].columns; column->heading; column++) {
		if (column->shows != TROUBLE || !row->values[column->counter])
			continue;
		fprintf(stream, "%*s%s", any ? 2 : (int)strlen(TOP_HEADING), "", column->heading);
		print_cell(stream, column, value_of(row, column));
		any = true;
	}
	fputs(any ? "\n" : "", stream);
}

static void print_row(FILE *stream, enum top_view view, const struct top_object *row,
		      bool shows_network)
{
	/* Long names differ at their ends. */
	size_t cut = max_u64(strlen(row->network_name), NETWORK_WIDTH) - NETWORK_WIDTH;

	fprintf(stream, "%7d ", row->pid);
	if (shows_network)
		fprintf(stream, "%-*s ", NETWORK_WIDTH, row->network_name + cut);
	fprintf(stream, view == TOP_QPS ? "%-6s %#*x" : "%-6s %*u", top_source_name(row->source),
		tables[view].id_width, row->id);
	for (const struct column *column = tables[view].columns; column->heading; column++)
		if (column->shows != TROUBLE)
			print_cell(stream, column, value_of(row, column));
	fprintf(stream, " %s\n", view == TOP_PROCESSES ? row->command : row->name);
	if (*row->peer)
		fprintf(stream, "%*sto %s by %s\n", (int)strlen(TOP_HEADING), "", row->peer,
			row->link);
	print_trouble(stream, view, row);
}

static double activity(const struct top_object *row)
{
	if (row->kind == STATS_QP)
		return row->rates[STATS_QP_SENDS] + row->rates[STATS_QP_RECEIVES];
	return row->kind == STATS_CQ ? row->rates[STATS_CQ_COMPLETIONS] : 0;
}

/* Idle rows keep their places from one sample to the next. */
static int compare_rows(const void *left, const void *right)
{
	const struct top_object *a = left, *b = right;

	if (activity(a) != activity(b))
		return activity(a) > activity(b) ? -1 : 1;
	if (a->pid != b->pid)
		return a->pid < b->pid ? -1 : 1;
	if (a->source != b->source)
		return a->source < b->source ? -1 : 1;
	return (a->serial > b->serial) - (a->serial < b->serial);
}

static struct top_object sum_group(const struct top_object *first, const struct top_object *end)
{
	struct top_object sum = { .pid = first->pid, .source = first->source, .kind = STATS_QP };

	memcpy(sum.command, first->command, sizeof(sum.command));
	memcpy(sum.network_name, first->network_name, sizeof(sum.network_name));
	for (const struct top_object *object = first; object < end; object++) {
		if (object->kind != STATS_QP)
			continue;
		/* An SRQ is listed among the QPs, with no number. */
		sum.id += object->id != 0;
		for (size_t counter = 0; counter < STATS_COUNTERS; counter++) {
			sum.values[counter] += object->values[counter];
			sum.rates[counter] += object->rates[counter];
		}
	}
	return sum;
}

static size_t collect_rows(const struct top_sample *sample, enum top_view view,
			   struct top_object *rows)
{
	size_t count = 0;

	for (size_t first = 0, end; first < sample->count; first = end) {
		end = view == TOP_PROCESSES ? top_group_end(sample, first) : first + 1;
		if (view == TOP_PROCESSES)
			rows[count++] = sum_group(sample->objects + first, sample->objects + end);
		else if (sample->objects[first].kind == tables[view].kind)
			rows[count++] = sample->objects[first];
	}
	qsort(rows, count, sizeof(*rows), compare_rows);
	return count;
}

static void print_table(FILE *stream, enum top_view view, const struct top_object *rows,
			size_t count, size_t rows_max, bool shows_network)
{
	const struct table *table = &tables[view];
	size_t shown = count <= rows_max ? count : rows_max - 1;

	fputs(TOP_HEADING, stream);
	if (shows_network)
		fprintf(stream, "%-*s ", NETWORK_WIDTH, "NETNS");
	fprintf(stream, "%-6s %*s", "FROM", table->id_width, table->id_heading);
	for (const struct column *column = table->columns; column->heading; column++)
		if (column->shows != TROUBLE)
			fprintf(stream, " %*s", width_of(column), column->heading);
	fprintf(stream, " %s\n", table->name_heading);
	for (size_t i = 0; i < shown; i++)
		print_row(stream, view, &rows[i], shows_network);
	if (shown < count)
		fprintf(stream, "        and %zu more\n", count - shown);
}

static void print_notes(FILE *stream, const struct top_sample *sample)
{
	if (!sample->count)
		fputs("No process uses adverb's engine or software device.\n"
		      "Other users' are seen only by root.\n",
		      stream);
	if (sample->unlisted)
		fprintf(stream, "%llu objects were made beyond the %d that a process can list.\n",
			(unsigned long long)sample->unlisted, STATS_CAPACITY);
	if (sample->unreadable)
		fprintf(stream, "%u segments are of another version of adverb; use its `top`.\n",
			sample->unreadable);
}

void top_print_tables(FILE *stream, const struct top_sample *sample, enum top_view view,
		      size_t rows_max)
{
	struct top_object *rows = calloc(sample->count + 1, sizeof(*rows));
	bool first = true;

	if (!rows)
		cli_fail(EXIT_FAILURE, "out of memory");
	print_notes(stream, sample);
	for (enum top_view each = TOP_PROCESSES; each < TOP_VIEWS; each++) {
		size_t count =
			view == TOP_ALL || view == each ? collect_rows(sample, each, rows) : 0;

		if (!count)
			continue;
		if (!first)
			fputc('\n', stream);
		first = false;
		print_table(stream, each, rows, count, rows_max, sample->has_other_networks);
	}
	free(rows);
}
