/* Opens and closes a flow's endpoint, and meets the peer's. */
#include "perf/endpoint/station.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "perf/pattern.h"
#include "perf/verbs/path.h"

#define DEFAULT_DEPTH 128U
#define DEPTH_MAX 1024U
#define BYTES_IN_FLIGHT (16 * MIB) /* limits the default depth */
#define PAGE_BYTES 4096
#define TAG 1
#define GREETING_TAG 2
#define PATTERN 1

static int make_memory(struct perf_flow *flow, struct station *station)
{
	size_t bytes = flow->message_bytes, room = station->slot_count * station->stride;
	int error = perf_flow_reserve(flow, 2 * room + 4 * MIB);
	char *memory = error ? NULL : aligned_alloc(PAGE_BYTES, 2 * room);

	if (!memory)
		return error ?: fail_no_memory();
	station->source = (struct iovec){ memory, bytes };
	station->sink = (struct iovec){ memory + room, bytes };
	perf_pattern_fill(memory, bytes, PATTERN);
	memset(memory + room, 0, room);
	return 0;
}

static int make_endpoint(struct perf_flow *flow, struct station *station)
{
	const struct iovec *open =
		flow->test->operation == READ ? &station->source : &station->sink;
	int policy = perf_flow_wait_policy(flow);

	station->wait_ns = policy == ADV_WAIT_SPIN ? 0 : 100 * ADV_MILLISECOND;
	return perf_check(
		adv_domain_create(ADV_OPTIONS(adv_domain_options, .device = station->device,
					      .spin_ns = policy == ADV_WAIT_EVENT),
				  &station->domain)
			?: adv_queue_create(station->domain, &station->queue)
			?: adv_region_create(station->domain,
					     ADV_OPTIONS(adv_region_options, .memory = open->iov_base,
							 .length = station->slot_count * station->stride,
							 .flags = ADV_REGION_READ | ADV_REGION_WRITE),
					     &station->region)
			?: adv_endpoint_create(station->domain,
					       ADV_OPTIONS(adv_endpoint_options,
							   .send_queue = station->queue,
							   .receive_queue = station->queue),
					       &station->endpoint));
}

/* The endpoint makes its own path, so this one only tells why that would carry nothing. */
static int check_path(struct perf_flow *flow, struct station *station)
{
	bool sends_data = flow->test->figure == PERF_LATENCY ||
			  flow->leads != (flow->test->operation == READ);
	struct verbs_path path;

	return verbs_find_path(flow, adv_device_query(station->device),
			       sends_data ? flow->message_bytes : 1, &path);
}

/*
 * The server starts nothing until a message has come from the address that the client named. A
 * forged one gains no stream, since the endpoint stops where acknowledgements do.
 */
static int greet(struct perf_control *control, struct station *station)
{
	struct adv_operation greeting = { .flags = ADV_OP_TAGGED, .tag = GREETING_TAG };
	struct adv_result result;
	int count;

	if (control->is_client) {
		greeting.flags |= ADV_OP_QUIET;
		count = adv_endpoint_send(station->endpoint, &greeting);
		adv_domain_hand_over(station->domain);
		return perf_check(count);
	}
	count = adv_endpoint_receive(station->endpoint, &greeting)
			?: adv_queue_read(station->queue, &result, 1, control->patience_ns / 2);
	if (count == -ETIMEDOUT)
		return fail(count, "nothing comes from the endpoint that the client has named");
	return count < 0 ? perf_check(count) : 0;
}

static int meet_peer(struct perf_flow *flow, struct station *station)
{
	struct {
		struct adv_address address;
		uint64_t key;
	} ours = { .key = htobe64(adv_region_key(station->region)) }, theirs;
	int error;

	adv_endpoint_address(station->endpoint, &ours.address);
	error = perf_control_swap(flow->control, &ours, &theirs, sizeof(ours),
				  "the endpoint's address");
	if (error)
		return error;
	station->span = (struct adv_span){ 0, flow->message_bytes, be64toh(theirs.key) };
	error = perf_check(adv_endpoint_set_peer(station->endpoint, 0, &theirs.address));
	return error || !flow->control->over_network ? error : greet(flow->control, station);
}

int station_open(struct perf_flow *flow)
{
	bool tagged = flow->test->operation == TAGGED,
	     is_latency = flow->test->figure == PERF_LATENCY;
	struct station *station;
	int error;

	if (flow->parameters.depth > DEPTH_MAX)
		return fail(-EINVAL, "this test allows a --depth of at most %u", DEPTH_MAX);
	if (flow->test->operation == ADD)
		flow->message_bytes = sizeof(uint64_t);
	flow->state = station = calloc(1, sizeof(*station));
	if (!station)
		return fail_no_memory();
	station->depth =
		flow->parameters.depth
			?: max_u32(2, min_u32(DEFAULT_DEPTH,
					      BYTES_IN_FLIGHT / (flow->message_bytes + 1ULL)));
	station->slot_count = flow->parameters.verify && !is_latency ? station->depth : 1;
	station->stride = align_up(flow->message_bytes + 1ULL, PAGE_BYTES);
	station->request = (struct adv_operation){
		.iov = flow->test->operation == READ ? &station->sink : &station->source,
		.iov_count = 1,
		.flags = (tagged ? ADV_OP_TAGGED : 0) | (is_latency ? ADV_OP_QUIET : 0),
		.span_count = 1,
		.spans = &station->span,
		.tag = TAG,
	};
	station->receive = (struct adv_operation){ &station->sink, 1, ADV_OP_TAGGED, .tag = TAG };
	error = make_memory(flow, station) ?: perf_flow_open_device(flow, &station->device)
			?: check_path(flow, station) ?: make_endpoint(flow, station) ?: meet_peer(flow, station);
	if (flow->parameters.verify)
		return error ?: station_open_verified(flow, station);
	for (uint32_t i = 0;
	     tagged && !error && !flow->leads && i < (is_latency ? 1 : station->depth); i++)
		error = perf_check(adv_endpoint_receive(station->endpoint, &station->receive));
	return error;
}

void station_close(struct perf_flow *flow)
{
	struct station *station = flow->state;

	adv_endpoint_destroy(station->endpoint);
	adv_region_destroy(station->region);
	adv_queue_destroy(station->queue);
	adv_domain_destroy(station->domain);
	adv_device_close(station->device);
	free(station->source.iov_base);
	free(station->ledger);
	free(station);
}
