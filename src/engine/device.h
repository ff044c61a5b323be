/* The inside of a device. */
#pragma once
#include <adverb/device.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/list.h"

/* These numbers stand in addresses. EFA goes with InfiniBand: its GID is no IP address either. */
enum network { NETWORK_INFINIBAND, NETWORK_ROCE, NETWORK_IWARP, NETWORKS };

struct adv_device {
	struct adv_device_info info;
	struct ibv_device_attr limits;
	struct ibv_port_attr port;
	enum network network;
	uint64_t clock_khz; /* of completion timestamps; 0 if the device has none */
	bool adopted;
	bool reads_events;
	atomic_uint users; /* engines and pools */

	/*
	 * Guards what follows. An engine also holds it to change its QP table, its lists of CQs and
	 * SRQs and its queue of events, so that any other engine can route an event to it.
	 */
	pthread_mutex_t lock;
	struct list engines;
	struct ibv_xrcd *xrcd;
};

static inline uint32_t mtu_to_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

/* The domain that all XRC objects of the device share, opened at first need. */
int device_xrcd(struct adv_device *device, struct ibv_xrcd **xrcd);

int set_nonblocking(int fd);
