/* Asks a server for a test, finds out whether it is an adverb, and collects the result. */
#include "perf/client.h"

#include <adverb/socket.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "perf/protocol/extension.h"
#include "perf/protocol/qperf.h"

#define QUEUE_WAIT_MIN_NS (3600 * NS_PER_S)
#define CONNECT_MIN_NS NS_PER_S
#define TRIES_MAX 3
#define LINGER_NS (500 * NS_PER_MS)

struct call {
	const struct perf_client *client;
	struct perf_result *result;
	struct perf_control control;
	bool ignores_quit;
};

static void note(const struct call *call, bool is_warning, const char *text)
{
	if (call->client->on_note)
		call->client->on_note(call->client->context, is_warning, text);
}

static void warn(const struct call *call, const char *text)
{
	note(call, true, text);
}

static int send_request(struct call *call)
{
	const struct perf_client *client = call->client;
	struct perf_result *result = call->result;
	uint64_t wait_ns = min_u64(max_u64(client->wait_ns, CONNECT_MIN_NS), ADV_TIMEOUT_MAX);
	int fd = client->host ? adv_socket_connect(client->host, client->port, wait_ns)
			      : client->local->fd;
	uint8_t request[PERF_REQUEST_BYTES];

	if (fd < 0)
		return fail(fd, "%s%s", adv_last_error(),
			    fd == -ECONNREFUSED && !client->secret
				    ? "; start `adverb perf --listen` there"
			    : fd == -ENXIO
				    ? ""
				    : "; see whether the link is up, and that TCP port open");
	perf_control_init(&call->control, fd, true, result->parameters[PERF_LOCAL].timeout_ns);
	call->control.host = client->host;
	call->control.debug = client->debug;
	perf_encode_request(request, result->test, &result->parameters[PERF_REMOTE]);
	return perf_control_send(&call->control, request, sizeof(request), "the request")
		       ?: perf_control_await_answer(&call->control);
}

static void hang_up(struct call *call)
{
	if (call->client->host && call->control.fd >= 0)
		close(call->control.fd);
	call->control.fd = -1;
}

static int await_turn(struct call *call)
{
	uint64_t wait_ns = call->client->secret ? 2 * call->control.patience_ns
						: max_u64(call->client->wait_ns, QUEUE_WAIT_MIN_NS);
	uint64_t deadline_ns = clock_now_ns() + wait_ns;
	uint8_t ahead, told = 0;
	char text[PERF_TEXT_BYTES];
	json_t *json;
	int error;

	while (!(error = perf_control_attend(&call->control, &json, &ahead)) && !json) {
		if (clock_now_ns() > deadline_ns)
			return fail(-ETIMEDOUT,
				    "the server has been busy for %.0f s; "
				    "--wait_server can allow more",
				    (double)wait_ns / 1e9);
		if (ahead == told)
			continue;
		told = ahead;
		snprintf(text, sizeof(text), "the server is busy; waiting behind %u other client%s",
			 ahead, ahead == 1 ? "" : "s");
		note(call, false, text);
	}
	error = error
			?: perf_decode_welcome(json, &call->result->hosts[PERF_REMOTE],
					       &call->ignores_quit);
	json_decref(json);
	return error;
}

static int check_stock_can(const struct perf_parameters *parameters)
{
	for (enum perf_parameter id = 0; id < PERF_PARAMETERS; id++) {
		const struct perf_parameter_row *row = &perf_parameter_rows[id];

		if (row->flags & PERF_NEEDS_ADVERB && perf_is_given(parameters, id) &&
		    (id == PERF_LOAD ? !!perf_load_of(parameters)
				     : perf_parameter_number(parameters, id) > row->minimum))
			return fail(
				-EOPNOTSUPP,
				"the server is a stock qperf or an older adverb, and --%s needs "
				"`adverb perf --listen` there",
				row->option);
	}
	return 0;
}

static int agree_with_stock(struct call *call)
{
	struct perf_parameters *parameters = call->result->parameters;
	const struct perf_parameters asked = parameters[PERF_LOCAL];
	int error = check_stock_can(&asked);

	if (error)
		return error;
	for (enum perf_side side = 0; side < PERF_SIDES; side++)
		perf_restrict_to_stock(call->result->test, &parameters[side]);
	if (asked.flip)
		warn(call, "a stock qperf server cannot flip, so the client leads");
	if (asked.no_msgs != parameters->no_msgs)
		warn(call,
		     "a stock qperf server cannot end this test by a count, so it ends by time");
	if (asked.time_ns && asked.time_ns != parameters->time_ns)
		warn(call, "a stock qperf server counts whole seconds, so the time is rounded up");
	if (*parameters[PERF_REMOTE].gid || parameters[PERF_REMOTE].traffic_class ||
	    parameters[PERF_REMOTE].inline_bytes)
		warn(call, "a stock qperf server takes no GID, traffic class or inline size");
	return 0;
}

/* Without the connection manager a stock qperf knows only LIDs, and those do not lead there. */
static bool stock_needs_cm(struct call *call)
{
	struct perf_flow probe = { .parameters = call->result->parameters[PERF_LOCAL],
				   .control = &call->control };
	struct adv_device *device;

	if (!(call->result->test->uses & PERF_BIT(PERF_USE_CM)) ||
	    perf_is_given(&probe.parameters, PERF_USE_CM) || perf_flow_open_device(&probe, &device))
		return false;
	adv_device_close(device);
	return !perf_flow_lids_reach_peer(&probe);
}

static int ask_again_with_cm(struct call *call)
{
	error_set("the client will ask again, with the connection manager");
	perf_control_report_failure(&call->control, LINGER_NS);
	hang_up(call);
	for (enum perf_side side = 0; side < PERF_SIDES; side++) {
		perf_parameter_set_number(&call->result->parameters[side], PERF_USE_CM, 1);
		perf_settle_parameters(call->result->test, &call->result->parameters[side]);
	}
	return send_request(call);
}

static int agree(struct call *call)
{
	struct perf_result *result = call->result;
	int error = send_request(call);

	if (error == -EREMOTEIO && !perf_is_stock_test(result->test) &&
	    strstr(call->control.peer_error, "index"))
		strcpy(call->control.peer_error,
		       "a stock qperf lacks this test; run `adverb perf --listen` there");
	if (!error && !call->control.extended && stock_needs_cm(call))
		error = ask_again_with_cm(call);
	result->extended = call->control.extended;
	if (error || !result->extended)
		return error ?: agree_with_stock(call);
	return await_turn(call)
		       ?: perf_control_send_json(&call->control,
						 perf_encode_order(result->test,
								   &result->parameters[PERF_REMOTE],
								   call->client->secret),
						 "the parameters");
}

static void take_round(void *context, const struct perf_tally tallies[PERF_SIDES])
{
	struct perf_result *result = ((struct call *)context)->result;
	struct perf_figures figures;

	perf_compute_figures(result->test, tallies, &figures);
	result->repeats[result->repeat_count++] = figures.main;
	for (enum perf_side side = 0; side < PERF_SIDES; side++)
		perf_tally_merge(&result->tallies[side], &tallies[side]);
}

static void pass_progress(void *context, const struct perf_progress *progress)
{
	const struct perf_client *client = ((struct call *)context)->client;

	client->on_progress(client->context, progress);
}

static void take_choices(struct perf_result *result, const struct perf_session *session)
{
	const struct perf_flow *flow = &session->flows[0];

	result->places[PERF_LOCAL] = flow->place;
	result->places[PERF_REMOTE] = session->peer_place;
	result->message_bytes = flow->message_bytes;
	for (enum perf_side side = 0; side < PERF_SIDES; side++) {
		result->parameters[side].msg_size = flow->parameters.msg_size;
		result->parameters[side].mtu_size = flow->parameters.mtu_size;
		result->parameters[side].use_cm |= flow->parameters.use_cm;
	}
}

static int measure(struct call *call, struct perf_session *session)
{
	struct perf_result *result = call->result;
	struct perf_figures figures;
	int error;

	*session = (struct perf_session){
		.control = &call->control,
		.test = result->test,
		.parameters = result->parameters[PERF_LOCAL],
		.memory_left_bytes = perf_host_memory_bytes() / (call->client->host ? 1 : 2),
		.on_round = take_round,
		.on_progress = call->client->on_progress ? pass_progress : NULL,
		.context = call,
	};
	error = perf_session_open(session);
	if (session->flow_count)
		take_choices(result, session);
	if (error || (error = perf_session_run(session)))
		return error;
	perf_compute_figures(result->test, result->tallies, &figures);
	if (figures.main > 0)
		return 0;
	return fail(-ETIMEDOUT, "no message got through in the test's time; %s",
		    session->flows->stall_causes);
}

static int fetch_configuration(struct call *call)
{
	uint8_t bytes[PERF_HOST_BYTES];
	int error;

	/* An adverb has told it already. */
	if (call->control.extended)
		return 0;
	error = perf_control_receive(&call->control, bytes, sizeof(bytes), "the configuration");
	if (!error)
		perf_decode_host(bytes, &call->result->hosts[PERF_REMOTE]);
	return error;
}

static int end_server(struct call *call)
{
	if (call->ignores_quit)
		note(call, false, "the server ignores quit");
	return perf_control_synchronize(&call->control);
}

/* A stock qperf tells its configuration only when that is the test. */
static void ask_stock_for_configuration(const struct perf_client *client,
					struct perf_result *result)
{
	const struct perf_test *test = result->test;
	struct call call = { client, result, { .fd = -1 }, false };

	result->test = perf_find_test("conf");
	if (!send_request(&call))
		fetch_configuration(&call);
	hang_up(&call);
	result->test = test;
}

static void record_failure(struct call *call, int error)
{
	char(*errors)[PERF_TEXT_BYTES] = call->result->errors;
	struct perf_control *control = &call->control;

	if (error != -EREMOTEIO || !*control->peer_error)
		perf_copy_as_text(errors[PERF_LOCAL], PERF_TEXT_BYTES, perf_last_error(), SIZE_MAX);
	if (control->fd >= 0)
		perf_control_report_failure(control, LINGER_NS);
	snprintf(errors[PERF_REMOTE], PERF_TEXT_BYTES, "%s", control->peer_error);
	if (!call->client->host)
		perf_local_end(call->client->local,
			       *control->peer_error ? NULL : errors[PERF_REMOTE], PERF_TEXT_BYTES);
}

static int try_once(const struct perf_client *client, const struct perf_test *test,
		    const struct perf_parameters parameters[PERF_SIDES], struct perf_result *result)
{
	struct call call = { client, result, { .fd = -1 }, false };
	struct perf_session session = { 0 };
	int error;

	memset(result, 0, sizeof(*result));
	result->test = test;
	result->server = client->host;
	result->date = time(NULL);
	for (enum perf_side side = 0; side < PERF_SIDES; side++) {
		result->parameters[side] = parameters[side];
		perf_settle_parameters(test, &result->parameters[side]);
	}
	result->message_bytes = (uint32_t)result->parameters->msg_size ?: test->default_bytes;
	perf_describe_host(&result->hosts[PERF_LOCAL]);
	error = agree(&call);
	if (!error)
		error = test->driver		      ? measure(&call, &session)
			: !strcmp(test->name, "quit") ? end_server(&call)
						      : fetch_configuration(&call);
	if (error)
		record_failure(&call, error);
	perf_session_close(&session);
	hang_up(&call);
	if (!error && test->driver && !result->extended && client->wants_configuration)
		ask_stock_for_configuration(client, result);
	return error;
}

/*
 * A stock qperf names its connection manager's port before it listens. If a request is refused
 * meanwhile, and a repeat of it is not, that server fails on the request that follows.
 */
static bool lost_race_with_stock(const struct perf_result *result, int error)
{
	return error && !result->extended && result->parameters->use_cm &&
	       (error == -ECONNABORTED || strstr(result->errors[PERF_REMOTE], "unexpected event"));
}

int perf_run_client(const struct perf_client *client, const struct perf_test *test,
		    const struct perf_parameters parameters[PERF_SIDES], struct perf_result *result)
{
	int error, tries = 0;

	do
		error = try_once(client, test, parameters, result);
	while (++tries < TRIES_MAX && lost_race_with_stock(result, error));
	return error;
}
