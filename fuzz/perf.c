/*
 * Fuzzes the control protocol of `adverb perf`: its framing, through a socket, and every decoder.
 *
 * The first byte chooses the way. Two of them begin with valid messages, which the rest of the
 * input then damages, so that random inputs get far too.
 */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "perf/output/json.h"
#include "perf/output/text.h"
#include "perf/protocol/control.h"
#include "perf/protocol/extension.h"
#include "perf/protocol/qperf.h"
#include "target.h"

#define STREAM_BYTES_MAX 16384

static struct perf_result result;

static void require_text(const char *text)
{
	for (; *text; text++)
		assert(*text >= ' ' && *text <= '~');
}

static void require_sound(const struct perf_parameters *parameters)
{
	assert(parameters->threads >= 1 && parameters->threads <= PERF_THREADS_MAX);
	assert(parameters->repeat >= 1 && parameters->repeat <= PERF_REPEATS_MAX);
	assert(parameters->qps && parameters->msg_size <= UINT64_C(1) << 31);
	assert(parameters->time_ns || parameters->no_msgs);
	assert(perf_static_rate(parameters->static_rate) >= 0);
	require_text(parameters->id);
}

/* Whatever was accepted must print. */
static void print_result(void)
{
	const struct perf_style style = { 20, 2, 2, 2, .debug = true, .details = true };
	static FILE *nowhere;
	json_t *json;

	nowhere = nowhere ?: fopen("/dev/null", "we");
	result.test = perf_find_test("ud_lat");
	require_text(result.hosts[PERF_REMOTE].node);
	require_text(result.places[PERF_REMOTE].device);
	perf_print_result(nowhere, &result, &style, 0);
	json = perf_result_to_json(&result, "");
	assert(json);
	json_decref(json);
}

static void decode_json(json_t *json)
{
	struct perf_parameters parameters;
	const struct perf_test *test;
	struct perf_port port;
	struct perf_lane lane;
	uint64_t counts[2];
	bool flag;

	if (!perf_decode_order(json, &test, &parameters))
		require_sound(&parameters);
	if (!perf_decode_port(json, &port))
		assert(port.mtu_bytes >= 256 && port.mtu_bytes <= 4096);
	if (!perf_decode_lane(json, &lane))
		assert(lane.slots);
	perf_decode_done(json, counts, ARRAY_SIZE(counts));
	if (!perf_decode_welcome(json, &result.hosts[PERF_REMOTE], &flag) ||
	    !perf_decode_place(json, &result.places[PERF_REMOTE]) ||
	    !perf_decode_extras(json, &result.tallies[PERF_REMOTE]))
		print_result();
	require_text(perf_last_error());
}

static void decode_bytes(const uint8_t *bytes)
{
	struct perf_parameters parameters;
	const struct perf_test *test;
	struct perf_node node;

	if (!perf_decode_request(bytes, &test, &parameters))
		require_sound(&parameters);
	if (!perf_decode_node(bytes, &node))
		assert(node.lid <= UINT16_MAX);
	perf_decode_host(bytes, &result.hosts[PERF_REMOTE]);
	if (!perf_decode_tally(bytes, &result.tallies[PERF_REMOTE]))
		print_result();
}

static void read_stream(const uint8_t *bytes, size_t length)
{
	struct perf_control control;
	uint8_t ahead;
	json_t *json;
	int ends[2];

	assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	assert(write(ends[1], bytes, length) == (ssize_t)length);
	close(ends[1]);
	perf_control_init(&control, ends[0], true, NS_PER_S);
	if (!perf_control_await_answer(&control))
		while (!perf_control_attend(&control, &json, &ahead)) {
			decode_json(json);
			json_decref(json);
		}
	require_text(control.peer_error);
	close(ends[0]);
}

/* What a server might say, and an order. Returns its length. */
static size_t record_stream(uint8_t *bytes)
{
	struct perf_parameters parameters = { 0 };
	struct perf_tally tally = { .active_ns = 900 };
	struct perf_control control;
	ssize_t length;
	int ends[2];

	assert(!socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	perf_control_init(&control, ends[1], false, NS_PER_S);
	perf_parameter_parse(&parameters, PERF_THREADS, "60");
	perf_parameter_parse(&parameters, PERF_ID, "adv0:1");
	perf_histogram_add(&tally.round_trips, 900);
	perf_control_accept_offer(&control);
	perf_control_send_pulse(&control, 1);
	perf_control_send_json(&control,
			       perf_encode_welcome(&(struct perf_host){ .node = "far" }, true), "");
	perf_control_send_json(&control,
			       perf_encode_order(perf_find_test("rc_bw"), &parameters, NULL), "");
	perf_control_send_json(&control, perf_encode_port(&(struct perf_port){ .mtu_bytes = 256 }),
			       "");
	perf_control_send_json(&control, perf_encode_lane(&(struct perf_lane){ .slots = 1 }), "");
	perf_control_send_json(&control,
			       perf_encode_place(&(struct perf_place){ .device = "adv0" }), "");
	perf_control_send_json(&control, perf_encode_done((const uint64_t[]){ 1, 2 }, 2), "");
	perf_control_send_json(&control, perf_encode_extras(&tally), "");
	error_set("the end");
	perf_control_report_failure(&control, 0);
	length = read(ends[0], bytes, STREAM_BYTES_MAX);
	assert(length > 0);
	close(ends[0]);
	close(ends[1]);
	return (size_t)length;
}

/* Three bytes say where, and what to put there. */
static void damage(uint8_t *bytes, size_t length, const uint8_t *data, size_t size)
{
	for (size_t at = 1; at + 3 <= min_u64(size, 4 + 3 * (data[0] >> 2)); at += 3)
		bytes[(data[at] | (size_t)data[at + 1] << 8) % length] = data[at + 2];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t bytes[STREAM_BYTES_MAX] = { 0 };
	struct perf_parameters parameters = { 0 };
	size_t length;

	if (!size || size > sizeof(bytes))
		return 0;
	memset(&result, 0, sizeof(result));
	memcpy(bytes, data + 1, size - 1);
	if (data[0] % 4 == 0) {
		length = record_stream(bytes);
		damage(bytes, length, data, size);
		read_stream(bytes, length);
	} else if (data[0] % 4 == 1) {
		perf_settle_parameters(perf_find_test("rc_bw"), &parameters);
		perf_encode_request(bytes, perf_find_test("rc_bw"), &parameters);
		damage(bytes, PERF_REQUEST_BYTES, data, size);
		decode_bytes(bytes);
	} else if (data[0] % 4 == 2) {
		read_stream(bytes, size - 1);
	} else {
		decode_bytes(bytes);
	}
	return 0;
}
