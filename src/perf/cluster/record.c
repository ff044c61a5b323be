/* A matrix for programs: as JSON, which it also reads, and as CSV. docs/cluster.md has the keys. */
#include <stdlib.h>
#include <string.h>

#include "perf/cluster/matrix.h"
#include "perf/error.h"
#include "perf/output/json.h"

#define DUMP (JSON_REAL_PRECISION(6) | JSON_ENCODE_ANY)

static const char *const blames[BLAMES] = { "dead", "host",	 "sending", "receiving",
					    "link", "direction", "all" };

static json_t *figure_or_null(double value)
{
	return value > 0 ? json_real(value) : NULL;
}

static json_t *host_to_json(const struct cluster_matrix *matrix, size_t index)
{
	const struct cluster_host *host = &matrix->hosts[index];

	return json_pack("{ss ss* ss* ss*}", "host", host->name, "node", host->node, "device",
			 host->device, "error", host->error);
}

static json_t *link_to_json(const struct cluster_matrix *matrix, size_t index)
{
	const struct cluster_link *link = &matrix->links[index];
	bool again = link->measurements > 1;

	return json_pack(
		"{ss ss so* so* so* so* so* so* ss*}", "from", matrix->hosts[link->from].name, "to",
		matrix->hosts[link->to].name, perf_figure_keys[matrix->figure],
		figure_or_null(link->value), "retransmissions",
		link->retransmissions < 0 ? NULL : json_integer(link->retransmissions), "outlier",
		link->is_outlier ? json_true() : NULL, "measurements",
		again ? json_integer(link->measurements) : NULL, "first",
		figure_or_null(again ? link->first_value : 0), "failures",
		link->failures ? json_integer(link->failures) : NULL, "error", link->error);
}

static json_t *finding_to_json(const struct cluster_matrix *matrix, size_t index)
{
	const struct cluster_finding *finding = &matrix->findings[index];
	const char *from = matrix->hosts[finding->from].name, *to = matrix->hosts[finding->to].name;
	bool is_link = finding->from != finding->to;

	return json_pack("{ss ss* ss* ss* ss}", "kind", blames[finding->blame], "host",
			 is_link || finding->blame == BLAME_ALL ? NULL : from, "from",
			 is_link ? from : NULL, "to", is_link ? to : NULL, "text", finding->text);
}

/* Item by item, so that the whole is never in memory twice. */
static int print_list(FILE *stream, const struct cluster_matrix *matrix, const char *key,
		      size_t count, json_t *(*to_json)(const struct cluster_matrix *, size_t))
{
	const char *comma = "";

	fprintf(stream, ",\n  \"%s\": [", key);
	for (size_t i = 0; i < count; i++) {
		json_t *item;

		if (to_json == link_to_json && !cluster_link_counts(matrix, &matrix->links[i]))
			continue;
		if (!(item = to_json(matrix, i)))
			return fail_no_memory();
		fprintf(stream, "%s\n    ", comma);
		json_dumpf(item, stream, DUMP);
		json_decref(item);
		comma = ",";
	}
	fputs(*comma ? "\n  ]" : "]", stream);
	return 0;
}

static json_t *head_to_json(const struct cluster_matrix *matrix, time_t date, const char *command)
{
	return json_pack("{si ss sI ss* sb so ss sO ss so* sf}", "version", CLUSTER_JSON_VERSION,
			 "test", matrix->test, "msg_size", (json_int_t)matrix->message_bytes,
			 "device", matrix->device, "software_device", matrix->is_software, "date",
			 perf_date_to_json(date), "command", command, "parameters",
			 matrix->parameters, "figure", perf_figure_keys[matrix->figure], "typical",
			 figure_or_null(matrix->typical), "tolerance", matrix->tolerance);
}

int cluster_print_json(FILE *stream, const struct cluster_matrix *matrix, time_t date,
		       const char *command)
{
	json_t *head = head_to_json(matrix, date, command), *value;
	const char *key, *before = "{";
	int error;

	if (!head)
		return fail_no_memory();
	json_object_foreach(head, key, value) {
		fprintf(stream, "%s\n  \"%s\": ", before, key);
		json_dumpf(value, stream, DUMP);
		before = ",";
	}
	json_decref(head);
	error = print_list(stream, matrix, "findings", matrix->finding_count, finding_to_json) ?:
		print_list(stream, matrix, "hosts", matrix->host_count, host_to_json) ?:
		print_list(stream, matrix, "links", matrix->link_count, link_to_json);
	fputs("\n}", stream);
	return error;
}

static const struct perf_column columns[] = {
	{ NULL, "test" },
	{ NULL, "msg_size" },
	{ NULL, "from" },
	{ NULL, "from_device" },
	{ NULL, "to" },
	{ NULL, "to_device" },
	{ NULL, "latency_us" },
	{ NULL, "bytes_per_second" },
	{ NULL, "messages_per_second" },
	{ NULL, "retransmissions" },
	{ NULL, "outlier" },
	{ NULL, "error" },
	{ NULL, "date" },
	{ NULL, "command" },
	{ NULL, NULL },
};

static void print_csv_line(FILE *stream, json_t *head, json_t *line)
{
	json_object_update_missing(line, head);
	perf_print_csv_line(stream, columns, line);
	json_decref(line);
}

void cluster_print_csv(FILE *stream, const struct cluster_matrix *matrix, time_t date,
		       const char *command, bool with_header)
{
	json_t *head = head_to_json(matrix, date, command);

	if (with_header)
		perf_print_csv_header(stream, columns);
	for (const struct cluster_host *host = matrix->hosts;
	     host < matrix->hosts + matrix->host_count; host++)
		if (host->error)
			print_csv_line(stream, head,
				       json_pack("{ss sb ss}", "from", host->name, "outlier", true,
						 "error", host->error));
	for (size_t i = 0; i < matrix->link_count; i++) {
		const struct cluster_link *link = &matrix->links[i];
		json_t *line;

		if (!cluster_link_counts(matrix, link))
			continue;
		line = link_to_json(matrix, i);
		json_object_set_new(line, "from_device",
				    json_string(matrix->hosts[link->from].device));
		json_object_set_new(line, "to_device", json_string(matrix->hosts[link->to].device));
		print_csv_line(stream, head, line);
	}
	json_decref(head);
}

/* ---- Reading ---- */

static char *copy_text(json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? strdup(text) : NULL;
}

/* `numbers` has each host's index under its name. */
static bool find_host(json_t *numbers, json_t *object, const char *key, uint32_t *index)
{
	json_t *number =
		json_object_get(numbers, json_string_value(json_object_get(object, key)) ?: "");

	*index = (uint32_t)json_integer_value(number);
	return number;
}

static bool read_figure(json_t *object, const char *key, double *figure)
{
	json_t *value = json_object_get(object, key);

	*figure = json_number_value(value);
	return !value || perf_is_plausible(*figure);
}

static int read_hosts(json_t *list, json_t *numbers, struct cluster_matrix *matrix)
{
	for (uint32_t i = 0; i < matrix->host_count; i++) {
		json_t *object = json_array_get(list, i);
		struct cluster_host *host = &matrix->hosts[i];

		*host = (struct cluster_host){ copy_text(object, "host"), copy_text(object, "node"),
					       copy_text(object, "device"),
					       copy_text(object, "error") };
		if (!host->name || !*host->name || json_object_get(numbers, host->name) ||
		    json_object_set_new(numbers, host->name, json_integer(i)))
			return fail(-EINVAL, "has a host with no name of its own");
	}
	return 0;
}

static int read_link(json_t *object, json_t *numbers, struct cluster_matrix *matrix)
{
	json_t *retransmissions = json_object_get(object, "retransmissions");
	struct cluster_link *link;
	uint32_t from, to;
	int error;

	if (!find_host(numbers, object, "from", &from) || !find_host(numbers, object, "to", &to) ||
	    from == to || cluster_link_at(matrix, from, to))
		return fail(-EINVAL, "has a link twice, or one that joins no two of its hosts");
	if ((error = cluster_add_link(matrix, from, to)))
		return error;
	link = cluster_link_at(matrix, from, to);
	link->measurements = 1;
	link->error = copy_text(object, "error");
	link->is_outlier = json_is_true(json_object_get(object, "outlier"));
	link->retransmissions = retransmissions ? json_integer_value(retransmissions) : -1;
	if (read_figure(object, perf_figure_keys[matrix->figure], &link->value) &&
	    (link->value > 0 || link->error))
		return 0;
	return fail(-EINVAL, "has a figure that is not a plausible number");
}

static int read_finding(json_t *object, json_t *numbers, struct cluster_matrix *matrix)
{
	const char *kind = json_string_value(json_object_get(object, "kind")) ?: "";
	bool is_link = json_object_get(object, "from");
	enum cluster_blame blame = 0;
	uint32_t from = 0, to = 0;

	while (blame < BLAMES && strcmp(kind, blames[blame]) != 0)
		blame++;
	if (blame == BLAMES || !json_is_string(json_object_get(object, "text")) ||
	    (blame != BLAME_ALL && (!find_host(numbers, object, is_link ? "from" : "host", &from) ||
				    !find_host(numbers, object, is_link ? "to" : "host", &to))))
		return fail(-EINVAL, "has a finding that is not about its hosts");
	return cluster_add_finding(matrix, blame, from, to, copy_text(object, "text"));
}

int cluster_read_json(json_t *record, struct cluster_matrix *matrix)
{
	const char *figure = json_string_value(json_object_get(record, "figure")) ?: "";
	json_t *hosts = json_object_get(record, "hosts"), *numbers, *object;
	double bytes;
	size_t index;
	int error;

	*matrix = (struct cluster_matrix){
		.test = copy_text(record, "test"),
		.device = copy_text(record, "device"),
		.parameters = json_incref(json_object_get(record, "parameters")),
		.is_software = json_is_true(json_object_get(record, "software_device")),
		.tolerance = json_number_value(json_object_get(record, "tolerance")),
	};
	for (enum perf_figure kind = PERF_LATENCY; kind <= PERF_RATE; kind++)
		matrix->figure = strcmp(figure, perf_figure_keys[kind]) ? matrix->figure : kind;
	if (!matrix->test || !matrix->figure || !read_figure(record, "msg_size", &bytes) ||
	    !read_figure(record, "typical", &matrix->typical) || !json_array_size(hosts) ||
	    json_array_size(hosts) > CLUSTER_HOSTS_MAX)
		return fail(-EINVAL, "lacks its test, its size, its figure or its hosts");
	matrix->message_bytes = (uint64_t)bytes;
	numbers = json_object();
	error = cluster_make_matrix(matrix, (uint32_t)json_array_size(hosts))
			?: read_hosts(hosts, numbers, matrix);
	json_array_foreach(json_object_get(record, "links"), index, object)
		error = error ?: read_link(object, numbers, matrix);
	json_array_foreach(json_object_get(record, "findings"), index, object)
		error = error ?: read_finding(object, numbers, matrix);
	json_decref(numbers);
	return error;
}
