/* Encodes the messages of a cluster's run, and decodes them into checked structs. */
#include "perf/cluster/messages.h"

#include <string.h>

#include "perf/error.h"
#include "perf/output/json.h"
#include "perf/protocol/extension.h"

/* Its value is the kind of message. It changes with any of them, so releases do not mix. */
#define KIND "adverb-agent-1"

#define COPY(field, text) perf_copy_as_text(field, sizeof(field), text, SIZE_MAX)

json_t *cluster_encode_pulse(void)
{
	return json_pack("{ss}", KIND, "pulse");
}

json_t *cluster_encode_hello(const struct cluster_hello *hello)
{
	json_t *ports = json_array();

	for (const struct cluster_port *port = hello->ports;
	     port < hello->ports + hello->port_count; port++)
		json_array_append_new(
			ports, json_pack("[ssb]", port->id, port->address, port->is_software));
	return json_pack("{ss ss ss ss si so}", KIND, "hello", "node", hello->node, "address",
			 hello->address, "secret", hello->secret, "port", hello->port, "ports",
			 ports);
}

static bool decode_hello(json_t *json, struct cluster_hello *hello)
{
	const char *node, *address, *secret, *id;
	json_t *ports;
	int number;

	if (json_unpack(json, "{ss ss ss si so}", "node", &node, "address", &address, "secret",
			&secret, "port", &number, "ports", &ports) ||
	    json_array_size(ports) > CLUSTER_PORTS_MAX)
		return false;
	COPY(hello->node, node);
	COPY(hello->address, address);
	COPY(hello->secret, secret);
	hello->port = (uint16_t)number;
	hello->port_count = (uint32_t)json_array_size(ports);
	for (uint32_t i = 0; i < hello->port_count; i++) {
		if (json_unpack(json_array_get(ports, i), "[ssb]", &id, &address, &number))
			return false;
		COPY(hello->ports[i].id, id);
		COPY(hello->ports[i].address, address);
		hello->ports[i].is_software = number;
	}
	return true;
}

json_t *cluster_encode_order(const struct cluster_order *order)
{
	const struct perf_demands *demands = &order->demands;

	return json_pack("{ss ss ss si s[oo] s[IIf]}", KIND, "order", "server", order->server,
			 "secret", order->secret, "port", order->port, "sides",
			 perf_encode_order(order->test, &order->parameters[PERF_LOCAL], NULL),
			 perf_encode_order(order->test, &order->parameters[PERF_REMOTE], NULL),
			 "demands", (json_int_t)demands->least_bytes_per_second,
			 (json_int_t)demands->most_latency_ns, demands->latency_percentile);
}

int cluster_decode_order(const char *line, struct cluster_order *order)
{
	json_t *json = json_loads(line, 0, NULL), *sides[PERF_SIDES];
	const char *kind, *server, *secret;
	json_int_t least = 0, most = 0;
	int port = 0, error = 0;

	if (json_unpack(json, "{ss ss ss si s[oo] s[IIF]}", KIND, &kind, "server", &server,
			"secret", &secret, "port", &port, "sides", &sides[PERF_LOCAL],
			&sides[PERF_REMOTE], "demands", &least, &most,
			&order->demands.latency_percentile)) {
		error = fail(-EPROTO, "--agent takes its orders from `adverb perf --hosts`, of "
				      "the same release");
	} else {
		COPY(order->server, server);
		COPY(order->secret, secret);
	}
	order->port = (uint16_t)port;
	order->demands.least_bytes_per_second = (uint64_t)least;
	order->demands.most_latency_ns = (uint64_t)most;
	for (enum perf_side side = 0; side < PERF_SIDES && !error; side++)
		error = perf_decode_order(sides[side], &order->test, &order->parameters[side]);
	json_decref(json);
	return error;
}

json_t *cluster_encode_answer(const struct cluster_answer *answer)
{
	return json_pack("{ss sf sI sI sb ss}", KIND, "answer", "value", answer->value,
			 "retransmissions", (json_int_t)answer->retransmissions, "msg_size",
			 (json_int_t)answer->message_bytes, "misses_demand", answer->misses_demand,
			 "error", answer->error);
}

static bool decode_answer(json_t *json, struct cluster_answer *answer)
{
	json_int_t retransmissions, bytes;
	const char *error;
	int misses_demand;

	if (json_unpack(json, "{sF sI sI sb ss}", "value", &answer->value, "retransmissions",
			&retransmissions, "msg_size", &bytes, "misses_demand", &misses_demand,
			"error", &error))
		return false;
	answer->retransmissions = retransmissions > INT64_MAX / UINT8_MAX ? -1 : retransmissions;
	answer->message_bytes = (uint32_t)bytes;
	answer->misses_demand = misses_demand;
	COPY(answer->error, error);
	return *answer->error || perf_is_plausible(answer->value);
}

enum cluster_message cluster_decode(const char *line, struct cluster_hello *hello,
				    struct cluster_answer *answer)
{
	json_t *json = json_loads(line, 0, NULL);
	const char *kind = json_string_value(json_object_get(json, KIND)) ?: "";
	enum cluster_message message = CLUSTER_NOISE;

	if (!strcmp(kind, "pulse"))
		message = CLUSTER_PULSE;
	else if (!strcmp(kind, "hello") && decode_hello(json, hello))
		message = CLUSTER_HELLO;
	else if (!strcmp(kind, "answer") && decode_answer(json, answer))
		message = CLUSTER_ANSWER;
	json_decref(json);
	return message;
}
