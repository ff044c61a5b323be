/*
 * Tries a path with a few datagrams before a test takes it. The client's go first, so the server
 * sends nothing to an address that it has not heard from. The server's carry a secret that the
 * client must repeat, so a forged source gains no stream.
 */
#pragma once
#include "perf/protocol/control.h"

#define PERF_PROBE_SMALL_BYTES 8

struct perf_probe {
	/* A datagram of `bytes` that carries `secret`. */
	int (*send)(struct perf_probe *probe, uint32_t bytes, uint32_t secret);
	/* Never waits. Returns the size of a datagram from the peer's address, or 0. */
	int (*receive)(struct perf_probe *probe, uint32_t *secret);
	/* The largest datagram that the test needs from this side; 0 if it sends nothing. */
	uint32_t bytes;
	const char *kind; /* of packets */
	const char *port_cure, *size_option;
};

/* Both sides call this, between adverbs. It fails on both, and says whether size was the cause. */
int perf_probe_path(struct perf_probe *probe, struct perf_control *control);
