/*
 * What a coordinator and its agents say, as lines of JSON on the launcher's standard input and
 * output. No order comes by any other way, so only who may log in can aim one host at another.
 */
#pragma once
#include <jansson.h>

#include "base/ip.h"
#include "base/value.h"
#include "perf/result.h"

#define CLUSTER_LINE_BYTES 16384
#define CLUSTER_PORTS_MAX 64

/* An active port that may lead to other hosts. */
struct cluster_port {
	char id[PERF_NAME_BYTES]; /* DEVICE:PORT */
	char address[PERF_NAME_BYTES]; /* of IP; may be empty */
	bool is_software;
};

/* An agent's first words. */
struct cluster_hello {
	char node[PERF_NAME_BYTES];
	char address[PERF_NAME_BYTES]; /* that the launcher came to; may be empty */
	char secret[PERF_NAME_BYTES]; /* without which its server refuses a client */
	uint16_t port; /* of that server */
	uint32_t port_count;
	struct cluster_port ports[CLUSTER_PORTS_MAX];
};

/* Be the client of one test. */
struct cluster_order {
	char server[HOST_BYTES], secret[PERF_NAME_BYTES];
	uint16_t port;
	const struct perf_test *test;
	struct perf_parameters parameters[PERF_SIDES];
	struct perf_demands demands;
};

struct cluster_answer {
	double value; /* in the unit of the figure's JSON key; 0 if it failed */
	int64_t retransmissions; /* negative if nothing counts them */
	uint32_t message_bytes;
	bool misses_demand;
	char error[PERF_TEXT_BYTES];
};

enum cluster_message { CLUSTER_NOISE, CLUSTER_PULSE, CLUSTER_HELLO, CLUSTER_ANSWER };

/* These give NULL if memory runs out. */
json_t *cluster_encode_pulse(void);
json_t *cluster_encode_hello(const struct cluster_hello *hello);
json_t *cluster_encode_order(const struct cluster_order *order);
json_t *cluster_encode_answer(const struct cluster_answer *answer);

/* Noise is whatever a login prints, or anything else that is not well-formed. */
enum cluster_message cluster_decode(const char *line, struct cluster_hello *hello,
				    struct cluster_answer *answer);
int cluster_decode_order(const char *line, struct cluster_order *order);
