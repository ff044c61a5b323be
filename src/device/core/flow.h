/* The two ends of a stream of packets, as this host sees them. */
#pragma once
#include "device/core/gid.h"

#define ROCE_PORT 4791
#define ECN_BITS 3U /* of a traffic class; cleared, since they promise a reaction to congestion */

struct flow {
	union ibv_gid local, remote;
	uint32_t ifindex; /* the interface, which a link-local address needs */
	uint8_t traffic_class;
	uint8_t hop_limit; /* 0 for the system's default */
	uint32_t stream_id; /* of the TCP stream by which a management datagram came, or 0 */
};

static inline bool socket_set(int fd, int level, int name, int value)
{
	return !setsockopt(fd, level, name, &value, sizeof(value));
}
