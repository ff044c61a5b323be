/* Builds the JSON object of a result. */
#include "perf/output/json.h"

#include "base/value.h"

const char *const perf_figure_keys[] = { [PERF_LATENCY] = "latency_us",
					 [PERF_BANDWIDTH] = "bytes_per_second",
					 [PERF_RATE] = "messages_per_second" };

/* An object that remembers whether memory ran out. */
struct builder {
	json_t *object;
	int failed;
};

static void set(struct builder *builder, const char *key, json_t *value)
{
	builder->failed |= json_object_set_new(builder->object, key, value);
}

static void set_real(struct builder *builder, const char *key, double value)
{
	set(builder, key, json_real(value));
}

static void set_count(struct builder *builder, const char *key, uint64_t value)
{
	set(builder, key, json_integer((json_int_t)min_u64(value, INT64_MAX)));
}

static void set_text_if_any(struct builder *builder, const char *key, const char *text)
{
	if (*text)
		set(builder, key, json_string(text));
}

static json_t *finish(struct builder *builder)
{
	if (!builder->failed)
		return builder->object;
	json_decref(builder->object);
	return NULL;
}

json_t *perf_parameters_to_json(const struct perf_parameters *parameters)
{
	struct builder builder = { json_object(), 0 };

	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++) {
		const struct perf_parameter_row *row = &perf_parameter_rows[id];
		uint64_t number = perf_parameter_number(parameters, id);

		if (row->kind == PERF_KIND_TEXT)
			set_text_if_any(&builder, row->key, perf_parameter_text(parameters, id));
		else if (!number && !perf_is_given(parameters, id))
			continue;
		else if (row->kind == PERF_KIND_TIME)
			set_real(&builder, row->key, (double)number / 1e9);
		else
			set_count(&builder, row->key, number);
	}
	return finish(&builder);
}

static json_t *side_to_json(const struct perf_result *result, enum perf_side side)
{
	const struct perf_host *host = &result->hosts[side];
	const struct perf_place *place = &result->places[side];
	const struct perf_tally *tally = &result->tallies[side];
	struct builder builder = { json_object(), 0 };

	if (side == PERF_REMOTE && result->server) {
		char name[4 * HOST_BYTES];

		perf_copy_as_text(name, sizeof(name), result->server, SIZE_MAX);
		set(&builder, "host", json_string(name));
	}
	set_text_if_any(&builder, "node", host->node);
	set_text_if_any(&builder, "cpu", host->cpu);
	set_text_if_any(&builder, "os", host->os);
	set_text_if_any(&builder, "qperf", host->qperf);
	set_text_if_any(&builder, "adverb", host->adverb);
	if (*place->device) {
		set(&builder, "device", json_string(place->device));
		set_count(&builder, "port", place->port);
		set(&builder, "software_device", json_boolean(perf_is_software(place)));
	}
	if (*place->gid) {
		set(&builder, "gid", json_string(place->gid));
		set_count(&builder, "gid_index", place->gid_index);
	}
	if (tally->clocks_ns[PERF_REAL])
		set_real(&builder, "cpus_used",
			 perf_cpu_seconds(tally) * 1e9 / (double)tally->clocks_ns[PERF_REAL]);
	if (result->test->driver)
		set(&builder, "parameters", perf_parameters_to_json(&result->parameters[side]));
	return finish(&builder);
}

static void set_latencies(struct builder *builder, const struct perf_figures *figures)
{
	static const double percents[] = { 0,	 1,    5,     10,    20,     30, 40, 50,
					   60,	 70,   80,    90,    95,     98, 99, 99.5,
					   99.8, 99.9, 99.95, 99.99, 99.999, 100 };
	json_t *points = json_array();

	set_real(builder, "latency_us", figures->latency_ns / 1e3);
	set_real(builder, "latency_min_us", perf_latency_percentile_ns(figures, 0) / 1e3);
	set_real(builder, "latency_median_us", perf_latency_percentile_ns(figures, 50) / 1e3);
	set_real(builder, "latency_p99_us", perf_latency_percentile_ns(figures, 99) / 1e3);
	set_real(builder, "latency_p999_us", perf_latency_percentile_ns(figures, 99.9) / 1e3);
	set_real(builder, "latency_max_us", perf_latency_percentile_ns(figures, 100) / 1e3);
	for (size_t i = 0; i < ARRAY_SIZE(percents); i++)
		builder->failed |= json_array_append_new(
			points, json_pack("[ff]", percents[i],
					  perf_latency_percentile_ns(figures, percents[i]) / 1e3));
	set(builder, "latency_percentiles_us", points);
}

static void set_repeats(struct builder *builder, const struct perf_result *result)
{
	double divisor = result->test->figure == PERF_LATENCY ? 1e3 : 1;
	json_t *values = json_array();

	for (size_t i = 0; i < result->repeat_count; i++)
		builder->failed |=
			json_array_append_new(values, json_real(result->repeats[i] / divisor));
	set(builder, "repeats", values);
	set_real(builder, "repeat_stddev", perf_spread_of(result).deviation);
}

static void set_figures(struct builder *builder, const struct perf_result *result)
{
	const struct perf_test *test = result->test;
	bool is_latency = test->figure == PERF_LATENCY;
	struct perf_figures figures;

	perf_compute_figures(test, result->tallies, &figures);
	if (is_latency)
		set_latencies(builder, &figures);
	if (test->figure == PERF_BANDWIDTH)
		set_real(builder, "bytes_per_second", figures.recv_bw);
	if (test->figure == PERF_BANDWIDTH && test->flags & PERF_UNRELIABLE)
		set_real(builder, "sent_bytes_per_second", figures.send_bw);
	if (!is_latency)
		set_real(builder, "messages_per_second", figures.msg_rate);
	set_count(builder, "messages",
		  is_latency ? figures.round_trips->count : figures.messages_received);
	set_real(builder, "seconds", figures.seconds);
	if (perf_knows_loss(result)) {
		set_count(builder, "sent_messages", figures.messages_sent);
		set_count(builder, "lost_messages", figures.messages_lost);
	}
	if (figures.knows_retransmissions)
		set_count(builder, "retransmissions", figures.retransmissions);
	if (perf_load_of(result->parameters))
		set_real(builder, "load_bytes_per_second", figures.load_bw);
	if (result->repeat_count > 1)
		set_repeats(builder, result);
}

json_t *perf_date_to_json(time_t date)
{
	char text[sizeof("2000-01-01T00:00:00Z")] = "";
	struct tm parts;

	strftime(text, sizeof(text), "%FT%TZ", gmtime_r(&date, &parts));
	return json_string(text);
}

json_t *perf_result_to_json(const struct perf_result *result, const char *command)
{
	struct builder builder = { json_object(), 0 };
	char failure[3 * PERF_TEXT_BYTES];

	set_count(&builder, "version", PERF_JSON_VERSION);
	set(&builder, "test", json_string(result->test->name));
	if (result->test->driver)
		set_count(&builder, "msg_size", result->message_bytes);
	if (perf_has_failed(result)) {
		perf_describe_failure(result, failure, sizeof(failure));
		set(&builder, "error", json_string(failure));
	} else if (result->test->driver) {
		set_figures(&builder, result);
	}
	set_text_if_any(&builder, "unmet", result->unmet);
	set_text_if_any(&builder, "device", result->places[PERF_LOCAL].device);
	set(&builder, "software_device", json_boolean(perf_used_software(result)));
	set(&builder, "date", perf_date_to_json(result->date));
	set(&builder, "command", json_string(command));
	set(&builder, "client", side_to_json(result, PERF_LOCAL));
	set(&builder, "server", side_to_json(result, PERF_REMOTE));
	return finish(&builder);
}
