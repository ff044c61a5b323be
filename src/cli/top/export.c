/* Prints a sample as JSON or in Prometheus's text format, both from one table of metrics. */
#include "cli/top/export.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "cli/message.h"

#define JSON_FORMAT_VERSION 1

static const struct {
	const char *one, *many;
} kind_names[STATS_KINDS] = {
	[STATS_CQ] = { "cq", "cqs" },
	[STATS_QP] = { "qp", "qps" },
	[STATS_POOL] = { "pool", "pools" },
};

static const struct metric {
	enum stats_kind kind;
	enum stats_counter counter;
	enum { COUNTER, GAUGE } type;
	const char *name, *help;
} metrics[] = {
	{ STATS_CQ, STATS_CQ_COMPLETIONS, COUNTER, "completions", "Completions polled." },
	{ STATS_CQ, STATS_CQ_BATCHES, COUNTER, "batches", "Polls that gave a completion." },
	{ STATS_CQ, STATS_CQ_EMPTY_POLLS, COUNTER, "empty_polls", "Polls that gave nothing." },
	{ STATS_CQ, STATS_CQ_EVENTS, COUNTER, "events", "Completion events." },
	{ STATS_CQ, STATS_CQ_ERRORS, COUNTER, "errors",
	  "Completions that failed or were flushed." },
	{ STATS_QP, STATS_QP_SENDS, COUNTER, "sends", "Requests posted to the send queue." },
	{ STATS_QP, STATS_QP_SEND_BYTES, COUNTER, "send_bytes", "Bytes of those requests." },
	{ STATS_QP, STATS_QP_RECEIVES, COUNTER, "receives", "Messages received." },
	{ STATS_QP, STATS_QP_RECEIVE_BYTES, COUNTER, "receive_bytes", "Bytes of those messages." },
	{ STATS_QP, STATS_QP_DEBT, GAUGE, "debt", "Receives that wait for a buffer." },
	{ STATS_QP, STATS_QP_DROPS, COUNTER, "drops", "Messages dropped." },
	{ STATS_QP, STATS_QP_RNR, COUNTER, "rnr", "Times that the peer had no receive posted." },
	{ STATS_QP, STATS_QP_RETRIES, COUNTER, "retries", "Times that the peer did not answer." },
	{ STATS_QP, STATS_QP_STALLS, COUNTER, "stalls", "Sends refused for want of room." },
	{ STATS_QP, STATS_QP_ERRORS, COUNTER, "errors", "Failures." },
	{ STATS_POOL, STATS_POOL_BUFFERS, GAUGE, "buffers", "Buffers in all." },
	{ STATS_POOL, STATS_POOL_BUFFER_BYTES, GAUGE, "buffer_bytes", "The size of each buffer." },
	{ STATS_POOL, STATS_POOL_FREE, GAUGE, "free", "Buffers not held, posted or cached." },
	{ STATS_POOL, STATS_POOL_EMPTY, COUNTER, "ran_dry", "Times that no buffer was free." },
};

static void must(int failed)
{
	if (failed)
		cli_fail(EXIT_FAILURE, "out of memory");
}

static json_t *object_to_json(const struct top_object *object)
{
	json_t *json = json_pack("{sI ss}", "id", (json_int_t)object->id, "name", object->name);

	if (*object->link)
		must(json_object_set_new(json, "link", json_string(object->link)));
	if (*object->peer)
		must(json_object_set_new(json, "peer", json_string(object->peer)));
	for (const struct metric *metric = metrics; metric < metrics + ARRAY_SIZE(metrics);
	     metric++) {
		json_int_t value = (json_int_t)min_u64(object->values[metric->counter], INT64_MAX);
		char rate_name[64];

		if (metric->kind != object->kind)
			continue;
		must(json_object_set_new(json, metric->name, json_integer(value)));
		if (metric->type == GAUGE)
			continue;
		snprintf(rate_name, sizeof(rate_name), "%s_per_second", metric->name);
		must(json_object_set_new(json, rate_name,
					 json_real(object->rates[metric->counter])));
	}
	return json;
}

static json_t *group_to_json(const struct top_object *first, const struct top_object *end)
{
	json_t *json = json_pack("{si ss ss ss s[] s[] s[]}", "pid", first->pid, "command",
				 first->command, "source", top_source_name(first->source), "netns",
				 first->network_name, "cqs", "qps", "pools");

	for (const struct top_object *object = first; object < end; object++)
		must(json_array_append_new(json_object_get(json, kind_names[object->kind].many),
					   object_to_json(object)));
	return json;
}

void top_print_json(FILE *stream, const struct top_sample *sample)
{
	json_t *json =
		json_pack("{si sf sI sI s[]}", "version", JSON_FORMAT_VERSION, "seconds",
			  sample->seconds, "unlisted_objects", (json_int_t)sample->unlisted,
			  "unreadable_segments", (json_int_t)sample->unreadable, "processes");

	must(!json);
	for (size_t first = 0, end; first < sample->count; first = end) {
		end = top_group_end(sample, first);
		must(json_array_append_new(
			json_object_get(json, "processes"),
			group_to_json(sample->objects + first, sample->objects + end)));
	}
	json_dumpf(json, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(12));
	fputc('\n', stream);
	json_decref(json);
}

/* The text is printable ASCII already, which leaves two characters to escape. */
static void print_label(FILE *stream, const char *name, const char *text)
{
	fprintf(stream, ",%s=\"", name);
	for (; *text; text++)
		fprintf(stream, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
	fputc('"', stream);
}

static void print_metric(FILE *stream, const struct metric *metric, const struct top_sample *sample)
{
	char name[64];

	snprintf(name, sizeof(name), "adverb_%s_%s%s", kind_names[metric->kind].one, metric->name,
		 metric->type == COUNTER ? "_total" : "");
	fprintf(stream, "# HELP %s %s\n# TYPE %s %s\n", name, metric->help, name,
		metric->type == COUNTER ? "counter" : "gauge");
	for (size_t i = 0; i < sample->count; i++) {
		const struct top_object *object = &sample->objects[i];

		if (object->kind != metric->kind)
			continue;
		/* Ids and names may repeat, and two series may not. */
		fprintf(stream, "%s{pid=\"%d\",id=\"%" PRIu32 "\",serial=\"%" PRIu32 "\"", name,
			object->pid, object->id, object->serial);
		print_label(stream, "source", top_source_name(object->source));
		print_label(stream, "command", object->command);
		print_label(stream, "netns", object->network_name);
		print_label(stream, "name", object->name);
		fprintf(stream, "} %" PRIu64 "\n", object->values[metric->counter]);
	}
}

void top_print_prometheus(FILE *stream, const struct top_sample *sample)
{
	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		print_metric(stream, &metrics[i], sample);
}
