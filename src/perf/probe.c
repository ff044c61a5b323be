/* Sends volleys of datagrams of falling size, and tells the sender the largest that arrived. */
#include "perf/probe.h"

#include <endian.h>
#include <sys/random.h>

#include "base/clock.h"
#include "base/util.h"
#include "perf/protocol/frame.h"

#define VOLLEYS_MAX 96
/* So many small datagrams without a large one are no accident of loss. */
#define CONVINCING 24
#define LOOK_NS (200 * NS_PER_US)
#define LEAST_MTU_BYTES 256

struct outcome {
	uint32_t largest_bytes, secret;
};

static bool has_news(const struct perf_control *control, uint64_t wait_ns)
{
	struct pollfd watch = { .fd = control->fd, .events = POLLIN };

	return perf_await(&watch, 1, clock_now_ns() + wait_ns);
}

static int send_volley(struct perf_probe *probe, uint32_t bytes, uint32_t secret)
{
	int error = 0;

	for (; !error && bytes > PERF_PROBE_SMALL_BYTES;
	     bytes = bytes > LEAST_MTU_BYTES ? power_of_two(bytes) / 2 : 0)
		error = probe->send(probe, bytes, secret);
	return error ?: probe->send(probe, PERF_PROBE_SMALL_BYTES, secret);
}

static int speak(struct perf_probe *probe, struct perf_control *control, uint32_t bytes,
		 struct outcome *outcome)
{
	uint64_t pause_ns = NS_PER_MS;
	uint32_t secret;
	int error = 0;

	if (getrandom(&secret, sizeof(secret), 0) != sizeof(secret))
		return fail_errno("cannot get a random number");
	for (int volley = 0; volley < VOLLEYS_MAX && !error; volley++) {
		error = send_volley(probe, bytes, secret);
		if (has_news(control, pause_ns))
			break;
		pause_ns = min_u64(pause_ns + pause_ns / 4, control->patience_ns / VOLLEYS_MAX / 2);
	}
	if (error ||
	    (error = perf_control_receive(control, outcome, sizeof(*outcome), "what it has heard")))
		return error;
	outcome->largest_bytes = be32toh(outcome->largest_bytes);
	if (outcome->largest_bytes && be32toh(outcome->secret) != secret)
		return fail(-EACCES, "the %s is not at the address that it has named",
			    perf_control_peer_name(control));
	return 0;
}

static int listen_for(struct perf_probe *probe, struct perf_control *control, uint32_t bytes,
		      struct outcome *outcome)
{
	uint64_t deadline_ns = clock_now_ns() + control->patience_ns / 2;
	struct outcome wire;

	for (int small = 0; outcome->largest_bytes < bytes && small < CONVINCING;) {
		bool is_late = clock_now_ns() > deadline_ns;
		int got = probe->receive(probe, &outcome->secret);

		if (got < 0)
			return got;
		outcome->largest_bytes = max_u32(outcome->largest_bytes, (uint32_t)got);
		small += got == PERF_PROBE_SMALL_BYTES;
		if (is_late && (!got || clock_now_ns() > deadline_ns + control->patience_ns / 4))
			break;
		/* The speaker says nothing now, unless it has failed. */
		if (!got && has_news(control, LOOK_NS))
			return perf_control_receive(control, &wire, 0, "a probe")
				       ?: perf_fail_unexpected(control, "a probe");
	}
	wire = (struct outcome){ htobe32(outcome->largest_bytes), htobe32(outcome->secret) };
	return perf_control_send(control, &wire, sizeof(wire), "what it has heard");
}

static int try_direction(struct perf_probe *probe, struct perf_control *control, bool from_client,
			 uint32_t bytes)
{
	const char *from = from_client ? "client" : "server",
		   *to = from_client ? "server" : "client";
	struct outcome outcome = { 0 };
	int error = (from_client == control->is_client ? speak : listen_for)(probe, control, bytes,
									     &outcome);

	if (error || outcome.largest_bytes >= bytes)
		return error;
	if (!outcome.largest_bytes)
		return fail(-EHOSTUNREACH, "no %s packet gets from the %s to the %s; %s",
			    probe->kind, from, to, probe->port_cure);
	return fail(-EMSGSIZE,
		    "the path's MTU is too small: %s packets with %u bytes get from the %s to "
		    "the %s, and those with %u do not; lower the interfaces' MTU or %s",
		    probe->kind, outcome.largest_bytes, from, to, bytes, probe->size_option);
}

int perf_probe_path(struct perf_probe *probe, struct perf_control *control)
{
	uint32_t ours = htobe32(probe->bytes), theirs, from_client, from_server;
	int error =
		perf_control_swap(control, &ours, &theirs, sizeof(ours), "the size of its probe");

	if (error)
		return error;
	from_client = control->is_client ? probe->bytes : be32toh(theirs);
	from_server = control->is_client ? be32toh(theirs) : probe->bytes;
	error = try_direction(probe, control, true, max_u32(from_client, PERF_PROBE_SMALL_BYTES));
	if (error || !from_server)
		return error;
	return try_direction(probe, control, false, max_u32(from_server, PERF_PROBE_SMALL_BYTES));
}
