/* Opens a test's flows, runs its rounds, and brings the server's tallies to the client. */
#include "perf/session.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "perf/protocol/extension.h"
#include "perf/protocol/qperf.h"
#include "perf/round.h"

/* Far slower than any link: a large message is given this much longer for each byte. */
#define PATIENCE_NS_PER_BYTE 20

uint64_t perf_host_memory_bytes(void)
{
	return (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static void become_load(struct perf_flow *flow)
{
	struct perf_parameters *parameters = &flow->parameters;

	flow->is_load = true;
	flow->test = perf_load_of(parameters);
	parameters->msg_size = parameters->load_size ?: flow->test->default_bytes;
	parameters->given &= ~PERF_BIT(PERF_MSG_SIZE);
	parameters->given |= parameters->load_size ? PERF_BIT(PERF_MSG_SIZE) : 0;
	parameters->affinity = 0;
	parameters->qps = 1;
}

static void set_up_flow(struct perf_session *session, struct perf_flow *flow, size_t index)
{
	struct perf_parameters *parameters = &flow->parameters;

	flow->test = session->test;
	flow->control = session->control;
	flow->memory_left_bytes = &session->memory_left_bytes;
	flow->is_first = !index;
	flow->stall_causes = "the path may drop them all, or those of this size";
	*parameters = session->parameters;
	if (parameters->affinity)
		parameters->affinity += index;
	if (parameters->port)
		parameters->port = min_u64(parameters->port + index, UINT16_MAX);
	if (index == parameters->threads)
		become_load(flow);
	flow->message_bytes = (uint32_t)parameters->msg_size;
	flow->leads = flow->test->flags & PERF_BOTH_WAYS ||
		      session->control->is_client == !parameters->flip;
}

/* On the CPU that will run it, so that its memory is near that CPU. */
static int open_flow(struct perf_flow *flow)
{
	uint64_t affinity = flow->parameters.affinity;
	cpu_set_t before, wanted;
	int error;

	if (!affinity)
		return flow->test->driver->open(flow);
	CPU_ZERO(&wanted);
	CPU_SET(affinity - 1, &wanted);
	if (sched_getaffinity(0, sizeof(before), &before) ||
	    sched_setaffinity(0, sizeof(wanted), &wanted))
		return fail(-EINVAL,
			    "cannot run on CPU %" PRIu64 "; --cpu_affinity counts from 1, and "
			    "each further thread takes the next",
			    affinity);
	error = flow->test->driver->open(flow);
	sched_setaffinity(0, sizeof(before), &before);
	return error;
}

static int pass_place(struct perf_session *session)
{
	static const char what[] = "the server's device";
	const struct perf_flow *flow = &session->flows[0];
	json_t *json;
	int error;

	if (!session->control->is_client)
		return perf_control_send_json(session->control, perf_encode_place(&flow->place),
					      what);
	error = perf_control_receive_json(session->control, &json, what)
			?: perf_decode_place(json, &session->peer_place);
	json_decref(json);
	return error;
}

int perf_session_open(struct perf_session *session)
{
	const struct perf_parameters *parameters = &session->parameters;
	size_t count = parameters->threads + !!perf_load_of(parameters);
	int error = 0;

	session->control->patience_ns +=
		max_u64(parameters->msg_size, parameters->load_size) * PATIENCE_NS_PER_BYTE;
	session->flows = calloc(count, sizeof(*session->flows));
	if (!session->flows)
		return fail_no_memory();
	while (session->flow_count < count && !error) {
		struct perf_flow *flow = &session->flows[session->flow_count];

		set_up_flow(session, flow, session->flow_count++);
		error = open_flow(flow);
	}
	if (session->test->figure == PERF_LATENCY)
		perf_ticker();
	return error ?: session->control->extended ? pass_place(session) : 0;
}

static int send_tally(struct perf_control *control, const struct perf_tally *tally)
{
	uint8_t bytes[PERF_TALLY_BYTES];
	int error;

	perf_encode_tally(bytes, tally);
	error = perf_control_send(control, bytes, sizeof(bytes), "the results");
	if (!error && control->extended)
		error = perf_control_send_json(control, perf_encode_extras(tally), "the details");
	return error ?: perf_control_expect(control, PERF_SYNC_AFTER);
}

static int receive_tally(struct perf_control *control, struct perf_tally *tally)
{
	uint8_t bytes[PERF_TALLY_BYTES];
	json_t *json = NULL;
	int error = perf_control_receive(control, bytes, sizeof(bytes), "the results")
			    ?: perf_decode_tally(bytes, tally);

	if (!error && control->extended)
		error = perf_control_receive_json(control, &json, "the details")
				?: perf_decode_extras(json, tally);
	json_decref(json);
	return error
		       ?: perf_control_send(control, PERF_SYNC_AFTER, sizeof(PERF_SYNC_AFTER) - 1,
					    PERF_SYNC_AFTER);
}

int perf_session_run(struct perf_session *session)
{
	struct perf_control *control = session->control;
	struct perf_tally tallies[2];
	int error = 0;

	for (uint64_t round = !session->parameters.warm_up_ns;
	     round <= session->parameters.repeat && !error; round++) {
		error = perf_run_round(session, round, &tallies[0]);
		if (!error)
			error = control->is_client ? receive_tally(control, &tallies[1])
						   : send_tally(control, &tallies[0]);
		if (!error && round && session->on_round)
			session->on_round(session->context, tallies);
	}
	return error;
}

void perf_session_close(struct perf_session *session)
{
	for (size_t i = 0; i < session->flow_count; i++)
		if (session->flows[i].state)
			session->flows[i].test->driver->close(&session->flows[i]);
	free(session->flows);
	session->flows = NULL;
	session->flow_count = 0;
}
