/*
 * The control connection of one test, with a deadline on every step.
 *
 * With a stock qperf, messages are bare bytes, and a failure is an urgent byte followed by its
 * text. Between adverbs every message is a frame: a kind, a length of three bytes, and the payload.
 */
#pragma once
#include <jansson.h>
#include <stdint.h>

#include "base/ip.h"
#include "perf/error.h"
#include "perf/parameters.h"

struct perf_control {
	int fd;
	bool is_client;
	bool over_network; /* false if the server is the client's own child */
	bool extended; /* the peer is an adverb */
	bool debug; /* trace each step on standard error */
	uint64_t patience_ns; /* the longest that a working peer may be silent */
	union ip_address local, peer; /* loopback unless `over_network` */
	const char *host; /* the server's name, on a client */
	char peer_error[PERF_TEXT_BYTES / 2]; /* what the peer said when it failed */
};

void perf_control_init(struct perf_control *control, int fd, bool is_client, uint64_t patience_ns);

/* Whether the peer is on this host. */
bool perf_control_is_local(const struct perf_control *control);

/* "server" or "client". */
const char *perf_control_peer_name(const struct perf_control *control);

/* `what` names the message in errors. These give -EREMOTEIO once the peer has failed. */
int perf_control_send(struct perf_control *control, const void *data, size_t bytes,
		      const char *what);
int perf_control_receive(struct perf_control *control, void *data, size_t bytes, const char *what);
/* Both sides call this, with the same number of bytes, at most 64 KiB. */
int perf_control_swap(struct perf_control *control, const void *ours, void *theirs, size_t bytes,
		      const char *what);
int perf_control_send_port(struct perf_control *control, uint16_t port);
int perf_control_receive_port(struct perf_control *control, uint16_t *port);
/* Fails unless the next message is `text`. */
int perf_control_expect(struct perf_control *control, const char *text);
/* Returns when both sides have come this far. */
int perf_control_synchronize(struct perf_control *control);

/* Between adverbs only. The first takes over `json`, which may be NULL for want of memory. */
int perf_control_send_json(struct perf_control *control, json_t *json, const char *what);
int perf_control_receive_json(struct perf_control *control, json_t **json, const char *what);

/* Waits until `fd` has one of `events`, or else fails with the peer or after the patience. */
int perf_control_await_fd(struct perf_control *control, int fd, short events, const char *what);

/* ---- The opening ---- */

/* The server takes up a request's offer of the extension. */
int perf_control_accept_offer(struct perf_control *control);
/* The client learns whether it did, and sets `extended`. */
int perf_control_await_answer(struct perf_control *control);

/* ---- During a round, and in the queue ---- */

/* Tells an adverb that we are alive, and how many clients are served before it. Never waits. */
int perf_control_send_pulse(struct perf_control *control, uint8_t clients_ahead);

/* The poll events that call for perf_control_attend(). */
short perf_control_events(const struct perf_control *control);

/* Takes in one piece of news. `*json` stays NULL unless it is a message. */
int perf_control_attend(struct perf_control *control, json_t **json, uint8_t *clients_ahead);

/* Passes this thread's error to the peer, and waits up to `linger_ns` for the peer's own. */
void perf_control_report_failure(struct perf_control *control, uint64_t linger_ns);
