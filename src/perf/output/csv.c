/* Prints chosen keys of results' objects as comma-separated values. */
#include <string.h>

#include "perf/output/json.h"

/* New columns go at the end. */
const struct perf_column perf_result_columns[] = {
	{ NULL, "version" },
	{ NULL, "test" },
	{ NULL, "msg_size" },
	{ NULL, "latency_us" },
	{ NULL, "latency_min_us" },
	{ NULL, "latency_median_us" },
	{ NULL, "latency_p99_us" },
	{ NULL, "latency_p999_us" },
	{ NULL, "latency_max_us" },
	{ NULL, "bytes_per_second" },
	{ NULL, "sent_bytes_per_second" },
	{ NULL, "messages_per_second" },
	{ NULL, "messages" },
	{ NULL, "seconds" },
	{ NULL, "sent_messages" },
	{ NULL, "lost_messages" },
	{ NULL, "load_bytes_per_second" },
	{ NULL, "repeat_stddev" },
	{ NULL, "software_device" },
	{ "client", "node" },
	{ "client", "device" },
	{ "client", "cpus_used" },
	{ "server", "node" },
	{ "server", "device" },
	{ "server", "cpus_used" },
	{ NULL, "unmet" },
	{ NULL, "error" },
	{ NULL, "retransmissions" },
	{ NULL, "date" },
	{ NULL, "command" },
	{ "server", "host" },
	{ NULL, NULL },
};

void perf_print_csv_header(FILE *stream, const struct perf_column *columns)
{
	for (size_t i = 0; columns[i].key; i++)
		fprintf(stream, "%s%s%s%s", i ? "," : "", columns[i].side ?: "",
			columns[i].side ? "_" : "", columns[i].key);
	fputc('\n', stream);
}

/* A spreadsheet takes a cell that begins like a sum for a formula, quoted or not. */
static void print_text(FILE *stream, const char *text)
{
	char first = text[strspn(text, " ")];

	fputs(first && strchr("=+-@", first) ? "\"'" : "\"", stream);
	for (; *text; text++) {
		if (*text == '"')
			fputc('"', stream);
		fputc(*text, stream);
	}
	fputc('"', stream);
}

void perf_print_csv_line(FILE *stream, const struct perf_column *columns, json_t *object)
{
	for (size_t i = 0; columns[i].key; i++) {
		json_t *holder =
			columns[i].side ? json_object_get(object, columns[i].side) : object;
		json_t *value = json_object_get(holder, columns[i].key);

		if (i)
			fputc(',', stream);
		if (json_is_string(value))
			print_text(stream, json_string_value(value));
		else if (value)
			json_dumpf(value, stream, JSON_ENCODE_ANY | JSON_REAL_PRECISION(12));
	}
	fputc('\n', stream);
}
