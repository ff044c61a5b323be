/* A simulated network and clock behind roce/wire.h. All that happens on it follows from a seed. */
#pragma once
#include "../../random.h"
#include "base/clock.h"
#include "device/roce/wire.h"

#define HOSTS 10U
#define SOURCE_PORT 49152

/* The way to one host. All senders share its queue. */
struct path {
	uint64_t delay_ns;
	uint32_t megabytes_per_s; /* 0 for no limit */
	uint32_t queue_bytes; /* 0 for no limit */
	uint32_t largest_packet_bytes; /* 0 for no limit */
	uint32_t drop, duplicate, reorder, corrupt; /* in a thousand */
	uint64_t reorder_ns; /* the most by which a packet is late */
	/* Takes the host's packets in place of the device. */
	void (*peer)(const struct packet *packet);
	uint64_t offered, overflowed; /* packets */
};

extern struct network {
	uint64_t now_ns;
	struct random random;
	bool ipv6;
	uint32_t socket_bytes;
	struct path to[HOSTS];
	/* Sees each packet as it is sent, and loses it by returning false. */
	bool (*tap)(uint32_t to_host, const struct packet *packet);
} network;

/* Empties the network and makes every path like this one. */
void network_reset(uint64_t seed, const struct path *path);

union ibv_gid host_gid(uint32_t host, bool ipv6);
struct flow host_flow(uint32_t from, uint32_t to);

/* Sends a packet with its own `payload`, as a peer that is not the device. */
void network_send(uint32_t from, uint32_t to, const struct packet *packet);

/* Seals the bytes and gives them to the device at once. */
void network_inject(uint32_t from, uint32_t to, uint16_t identification, char *bytes,
		    uint32_t length);

/* Moves the clock to the next arrival or look at the timers, and lets the device work. */
void network_step(void);
void network_run(uint64_t duration_ns);
