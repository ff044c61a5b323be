/* The data socket of a flow. */
#pragma once
#include "perf/flow.h"

enum socket_kind { SOCKET_TCP, SOCKET_UDP, SOCKET_SCTP, SOCKET_SDP, SOCKET_RDS };

struct socket_channel {
	int fd; /* blocking */
	bool is_stream;
	bool is_addressed; /* not connected: each datagram goes to `peer` */
	union ip_address peer;
	uint8_t *buffer;
	uint64_t sent, received; /* in all rounds */
	uint8_t tag; /* the first byte of the latest datagram that the leader sent */
};

int socket_channel_open(struct perf_flow *flow);
void socket_channel_close(struct perf_flow *flow);
bool socket_channel_count_retransmissions(const struct perf_flow *flow, uint64_t *count);

/* path_probe.c, for UDP. */
int socket_probe_path(struct perf_flow *flow, struct socket_channel *channel);
