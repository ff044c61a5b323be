/* Encodes the extension's messages, and decodes them into checked structs. */
#include "perf/protocol/extension.h"

#include <arpa/inet.h>
#include <string.h>

#include "perf/error.h"

static int malformed(const char *what)
{
	return fail(-EPROTO, "the peer sent a malformed %s", what);
}

static bool get_number(json_t *json, uint64_t maximum, uint64_t *number)
{
	*number = (uint64_t)json_integer_value(json);
	return json_is_integer(json) && json_integer_value(json) >= 0 && *number <= maximum;
}

static bool get_u64(json_t *json, const char *key, uint64_t *number)
{
	return get_number(json_object_get(json, key), INT64_MAX, number);
}

static bool get_u32(json_t *json, const char *key, uint32_t maximum, uint32_t *number)
{
	uint64_t wide;
	bool valid = get_number(json_object_get(json, key), maximum, &wide);

	*number = (uint32_t)wide;
	return valid;
}

static bool get_text(json_t *json, const char *key, char text[PERF_NAME_BYTES])
{
	const char *value = json_string_value(json_object_get(json, key));

	perf_copy_as_text(text, PERF_NAME_BYTES, value ?: "", SIZE_MAX);
	return value;
}

json_t *perf_encode_welcome(const struct perf_host *host, bool ignores_quit)
{
	return json_pack("{ss ss ss ss ss sb}", "node", host->node, "cpu", host->cpu, "os",
			 host->os, "qperf", host->qperf, "adverb", host->adverb, "ignores_quit",
			 ignores_quit);
}

int perf_decode_welcome(json_t *json, struct perf_host *host, bool *ignores_quit)
{
	*ignores_quit = json_is_true(json_object_get(json, "ignores_quit"));
	if (get_text(json, "node", host->node) && get_text(json, "cpu", host->cpu) &&
	    get_text(json, "os", host->os) && get_text(json, "qperf", host->qperf) &&
	    get_text(json, "adverb", host->adverb))
		return 0;
	return malformed("welcome");
}

json_t *perf_encode_order(const struct perf_test *test, const struct perf_parameters *parameters,
			  const char *secret)
{
	json_t *given = json_object();
	int failed = 0;

	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++) {
		const char *text = perf_parameter_text(parameters, id);
		json_int_t number = (json_int_t)perf_parameter_number(parameters, id);

		if (perf_is_given(parameters, id))
			failed |= json_object_set_new(given, perf_parameter_rows[id].key,
						      text ? json_string(text)
							   : json_integer(number));
	}
	if (!failed)
		return json_pack("{ss so ss*}", "test", test->name, "parameters", given, "secret",
				 secret);
	json_decref(given);
	return NULL;
}

static int get_parameter(const char *key, json_t *value, struct perf_parameters *parameters)
{
	char name[PERF_NAME_BYTES];
	uint64_t number;

	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++) {
		const struct perf_parameter_row *row = &perf_parameter_rows[id];

		if (strcmp(key, row->key) != 0)
			continue;
		if (json_is_string(value)
			    ? perf_parameter_set_text(parameters, id, json_string_value(value))
			    : get_number(value, INT64_MAX, &number) &&
				      perf_parameter_set_number(parameters, id, number))
			return 0;
		return fail(-EINVAL, "--%s must be %s", row->option, row->expected);
	}
	perf_copy_as_text(name, sizeof(name), key, SIZE_MAX);
	return fail(-EOPNOTSUPP, "adverb " ADVERB_VERSION " has no parameter %s; update it", name);
}

int perf_decode_order(json_t *json, const struct perf_test **test,
		      struct perf_parameters *parameters)
{
	json_t *given = json_object_get(json, "parameters"), *value;
	char name[PERF_NAME_BYTES];
	const char *key;

	*parameters = (struct perf_parameters){ 0 };
	if (!get_text(json, "test", name) || !json_is_object(given))
		return malformed("request");
	*test = perf_find_test(name);
	if (!*test)
		return fail(-ENOENT, "adverb " ADVERB_VERSION " has no test %s; update it", name);
	json_object_foreach(given, key, value) {
		int error = get_parameter(key, value, parameters);

		if (error)
			return error;
	}
	perf_settle_parameters(*test, parameters);
	return 0;
}

bool perf_order_has_secret(json_t *json, const char *secret)
{
	return !strcmp(json_string_value(json_object_get(json, "secret")) ?: "", secret);
}

json_t *perf_encode_port(const struct perf_port *port)
{
	char gid[INET6_ADDRSTRLEN];

	return json_pack("{sb ss sb sb si si}", "iwarp", port->iwarp, "gid",
			 inet_ntop(AF_INET6, port->gid, gid, sizeof(gid)), "ethernet",
			 port->ethernet, "global", port->global, "lid", (int)port->lid, "mtu",
			 (int)port->mtu_bytes);
}

int perf_decode_port(json_t *json, struct perf_port *port)
{
	char gid[PERF_NAME_BYTES];

	port->ethernet = json_is_true(json_object_get(json, "ethernet"));
	port->iwarp = json_is_true(json_object_get(json, "iwarp"));
	port->global = port->ethernet || json_is_true(json_object_get(json, "global"));
	if (get_text(json, "gid", gid) && inet_pton(AF_INET6, gid, port->gid) == 1 &&
	    get_u32(json, "lid", UINT16_MAX, &port->lid) &&
	    get_u32(json, "mtu", 4096, &port->mtu_bytes) && port->mtu_bytes >= 256 &&
	    power_of_two(port->mtu_bytes) == port->mtu_bytes)
		return 0;
	return malformed("port");
}

json_t *perf_encode_lane(const struct perf_lane *lane)
{
	return json_pack("{sI sI si si}", "credit_address", (json_int_t)lane->credit_address,
			 "credit_rkey", (json_int_t)lane->credit_rkey, "target_qp",
			 (int)lane->target_qp_number, "slots", (int)lane->slots);
}

int perf_decode_lane(json_t *json, struct perf_lane *lane)
{
	if (get_u64(json, "credit_address", &lane->credit_address) &&
	    get_u32(json, "credit_rkey", UINT32_MAX, &lane->credit_rkey) &&
	    get_u32(json, "target_qp", 0xffffff, &lane->target_qp_number) &&
	    get_u32(json, "slots", 1 << 20, &lane->slots) && lane->slots)
		return 0;
	return malformed("lane");
}

json_t *perf_encode_place(const struct perf_place *place)
{
	return json_pack("{ss si ss si}", "device", place->device, "port", (int)place->port, "gid",
			 place->gid, "gid_index", (int)place->gid_index);
}

int perf_decode_place(json_t *json, struct perf_place *place)
{
	if (get_text(json, "device", place->device) && get_text(json, "gid", place->gid) &&
	    get_u32(json, "port", UINT8_MAX, &place->port) &&
	    get_u32(json, "gid_index", UINT16_MAX, &place->gid_index))
		return 0;
	return malformed("description of its device");
}

/* Takes over both. If either is NULL, or memory runs out, so is the result. */
static json_t *append(json_t *array, json_t *item)
{
	if (!json_array_append_new(array, item))
		return array;
	json_decref(array);
	return NULL;
}

json_t *perf_encode_done(const uint64_t *messages, size_t flows)
{
	json_t *counts = json_array();

	for (size_t i = 0; i < flows; i++)
		counts = append(counts, json_integer((json_int_t)messages[i]));
	return json_pack("{so}", "done", counts);
}

int perf_decode_done(json_t *json, uint64_t *messages, size_t flows)
{
	json_t *counts = json_object_get(json, "done");
	bool valid = json_array_size(counts) == flows;

	for (size_t i = 0; valid && i < flows; i++)
		valid = get_number(json_array_get(counts, i), INT64_MAX, &messages[i]);
	return valid ? 0 : malformed("count of messages");
}

json_t *perf_encode_extras(const struct perf_tally *tally)
{
	const struct perf_histogram *histogram = &tally->round_trips;
	json_t *buckets = json_array();

	for (int i = 0; i < PERF_BUCKETS; i++)
		if (histogram->buckets[i])
			buckets = append(buckets,
					 json_pack("[iI]", i, (json_int_t)histogram->buckets[i]));
	return json_pack("{sb sI sI sI sI sI sI so}", "counts_retransmissions",
			 tally->counts_retransmissions, "retransmissions",
			 (json_int_t)tally->retransmissions, "active_ns",
			 (json_int_t)tally->active_ns, "load_bytes", (json_int_t)tally->load_bytes,
			 "sum_ns", (json_int_t)histogram->sum_ns, "minimum_ns",
			 (json_int_t)histogram->minimum_ns, "maximum_ns",
			 (json_int_t)histogram->maximum_ns, "buckets", buckets);
}

int perf_decode_extras(json_t *json, struct perf_tally *tally)
{
	struct perf_histogram *histogram = memset(&tally->round_trips, 0, sizeof(*histogram));
	json_t *buckets = json_object_get(json, "buckets");
	bool valid = json_is_array(buckets) && json_array_size(buckets) <= PERF_BUCKETS &&
		     get_u64(json, "retransmissions", &tally->retransmissions) &&
		     get_u64(json, "active_ns", &tally->active_ns) &&
		     get_u64(json, "load_bytes", &tally->load_bytes) &&
		     get_u64(json, "sum_ns", &histogram->sum_ns) &&
		     get_u64(json, "minimum_ns", &histogram->minimum_ns) &&
		     get_u64(json, "maximum_ns", &histogram->maximum_ns) &&
		     histogram->minimum_ns <= histogram->maximum_ns;

	tally->counts_retransmissions =
		json_is_true(json_object_get(json, "counts_retransmissions"));
	for (size_t i = 0; valid && i < json_array_size(buckets); i++) {
		json_t *pair = json_array_get(buckets, i);
		uint64_t bucket, count;

		valid = get_number(json_array_get(pair, 0), PERF_BUCKETS - 1, &bucket) &&
			get_number(json_array_get(pair, 1), INT64_MAX / PERF_BUCKETS, &count);
		if (valid) {
			histogram->buckets[bucket] += count;
			histogram->count += count;
		}
	}
	return valid ? 0 : malformed("result");
}
