/*
 * The messages that two adverbs add to qperf's, as JSON objects. An encoder returns NULL if memory
 * runs out. A decoder ignores keys that it does not know, but not parameters.
 */
#pragma once
#include <jansson.h>

#include "perf/host.h"
#include "perf/tally.h"
#include "perf/test.h"

/* Where a flow's QPs are. */
struct perf_port {
	uint8_t gid[16];
	bool ethernet, iwarp, global;
	uint32_t lid, mtu_bytes;
};

/* What qperf's node lacks for XRC, --verify and iWARP. */
struct perf_lane {
	uint32_t target_qp_number; /* XRC's receiving half */
	uint32_t slots; /* messages that the memory of one QP holds */
	uint64_t credit_address; /* of the count of receives that were posted; may be 0 */
	uint32_t credit_rkey;
};

/* The server's first words, when the client's turn has come. */
json_t *perf_encode_welcome(const struct perf_host *host, bool ignores_quit);
int perf_decode_welcome(json_t *json, struct perf_host *host, bool *ignores_quit);

/* The whole request. It holds the parameters that were given, and decodes to settled ones. */
json_t *perf_encode_order(const struct perf_test *test, const struct perf_parameters *parameters,
			  const char *secret);
bool perf_order_has_secret(json_t *json, const char *secret);
int perf_decode_order(json_t *json, const struct perf_test **test,
		      struct perf_parameters *parameters);

json_t *perf_encode_port(const struct perf_port *port);
int perf_decode_port(json_t *json, struct perf_port *port);

json_t *perf_encode_lane(const struct perf_lane *lane);
int perf_decode_lane(json_t *json, struct perf_lane *lane);

json_t *perf_encode_place(const struct perf_place *place);
int perf_decode_place(json_t *json, struct perf_place *place);

/* A side has no more to start, and each flow of its peer should have received this many. */
json_t *perf_encode_done(const uint64_t *messages, size_t flows);
int perf_decode_done(json_t *json, uint64_t *messages, size_t flows);

/* The part of a tally that qperf's lacks. */
json_t *perf_encode_extras(const struct perf_tally *tally);
int perf_decode_extras(json_t *json, struct perf_tally *tally);
