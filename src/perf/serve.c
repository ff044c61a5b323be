/* Checks a request against the server's limits, and plays the server's part in it. */
#include "perf/serve.h"

#include <string.h>

#include "perf/protocol/extension.h"
#include "perf/session.h"

#define LINGER_NS NS_PER_S
/* For setting up, and for the messages that are under way when the time is up. */
#define SLACK_NS (10 * NS_PER_S)

static int refuse_stranger(void)
{
	return fail(-EACCES, "this server belongs to a run of `adverb perf --hosts`; wait for "
			     "its end, or start one on another port");
}

static int take_order(struct perf_session *session, const struct perf_limits *limits)
{
	struct perf_host host;
	json_t *json = NULL;
	int error;

	perf_describe_host(&host);
	error = perf_control_send_json(session->control,
				       perf_encode_welcome(&host, limits->ignores_quit), "a welcome") ?:
		perf_control_receive_json(session->control, &json, "the parameters") ?:
		perf_decode_order(json, &session->test, &session->parameters);
	if (!error && limits->secret && !perf_order_has_secret(json, limits->secret))
		error = refuse_stranger();
	json_decref(json);
	return error;
}

static int send_configuration(struct perf_control *control)
{
	uint8_t bytes[PERF_HOST_BYTES];
	struct perf_host host;

	perf_describe_host(&host);
	perf_encode_host(bytes, &host);
	return control->extended
		       ? 0
		       : perf_control_send(control, bytes, sizeof(bytes), "the configuration");
}

static int agree_to_quit(struct perf_control *control, const struct perf_limits *limits)
{
	return perf_control_synchronize(control) ?: !limits->ignores_quit;
}

static int measure(struct perf_session *session, const struct perf_limits *limits)
{
	const struct perf_parameters *parameters = &session->parameters;
	double asked_ns =
		(double)parameters->time_ns * (double)parameters->repeat +
		(perf_is_given(parameters, PERF_WARM_UP) ? (double)parameters->warm_up_ns : 0);

	if (limits->time_ns && asked_ns > (double)limits->time_ns)
		return fail(-E2BIG,
			    "the test would take %.6g s, and the server's --max_time "
			    "allows %.6g s",
			    asked_ns / 1e9, (double)limits->time_ns / 1e9);
	session->memory_left_bytes = limits->memory_bytes;
	session->deadline_ns = limits->time_ns ? clock_now_ns() + limits->time_ns +
							 (parameters->time_ns ? SLACK_NS : 0)
					       : 0;
	session->control->patience_ns =
		min_u64(parameters->timeout_ns, PERF_SERVER_PATIENCE_MAX_NS);
	return perf_session_open(session) ?: perf_session_run(session);
}

int perf_serve(struct perf_control *control, const uint8_t request[PERF_REQUEST_BYTES],
	       const struct perf_limits *limits)
{
	struct perf_session session = { .control = control };
	int result = control->extended ? take_order(&session, limits)
		     : limits->secret
			     ? refuse_stranger()
			     : perf_decode_request(request, &session.test, &session.parameters);

	if (!result)
		result = session.test->driver		       ? measure(&session, limits)
			 : !strcmp(session.test->name, "quit") ? agree_to_quit(control, limits)
							       : send_configuration(control);
	if (result < 0)
		perf_control_report_failure(control, LINGER_NS);
	perf_session_close(&session);
	return result;
}
