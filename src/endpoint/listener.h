/*
 * An endpoint's TCP listener. A thread accepts each connection and closes it, having sent the
 * endpoint's address if the program asked for a port. The kernel completes connections for a
 * stopped process too, so one that stays open shows that the process exists and does not run.
 */
#pragma once
#include <adverb/endpoint.h>
#include <pthread.h>
#include <stdbool.h>

struct listener {
	bool open, tells;
	int fd;
	uint32_t ipv4, port; /* as in struct adv_endpoint_info */
	pthread_t thread;
	struct adv_address address;
};

/* Writes into the spare bytes of `address` where it listens. */
int listener_open(struct listener *listener, const struct adv_device_info *device,
		  const struct adv_endpoint_options *options, struct adv_address *address);

/* Ignores one that is not open. */
void listener_close(struct listener *listener);

/* A connection to a peer's listener. */
struct listener_probe {
	int fd;
	bool stopped;
	uint64_t next_look_ns;
};

#define LISTENER_PROBE_IDLE ((struct listener_probe){ .fd = -1 })

/*
 * Whether the process at `address` is known to be stopped. It never waits, so call it again and
 * again. A host that is lost counts as stopped for about `timeout_ns` more.
 */
bool listener_probe(struct listener_probe *probe, const struct adv_address *address, bool near,
		    uint64_t timeout_ns);
void listener_probe_end(struct listener_probe *probe);
