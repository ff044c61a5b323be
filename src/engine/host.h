/* From a host's name to its addresses, and to the device that reaches them. */
#pragma once
#include <netdb.h>
#include <rdma/rdma_cma.h>

#include "base/ip.h"
#include "engine/device.h"

#define HOST_TEXT_BYTES (INET6_ADDRSTRLEN + 16) /* with an interface's name */
#define HOST_ADDRESSES_MAX 16
#define RESOLVE_TIMEOUT_MS 5000

struct host_route {
	union ip_address source;
	bool iwarp; /* whose GID says nothing of the route */
	char device[IBV_SYSFS_NAME_MAX];
	union ibv_gid gid;
	uint32_t port;
};

/* Free the result with freeaddrinfo(). */
int host_resolve(const char *host, uint16_t port, struct addrinfo **addresses);

/* The way to the first of the host's addresses that has one. */
int host_find_route(const char *host, struct host_route *route);

/* Those of the host's addresses that `device` reaches, at least one. Returns how many. */
int host_find_addresses(const char *host, uint16_t port, const struct adv_device *device,
			union ip_address addresses[HOST_ADDRESSES_MAX]);

/* For an iWARP device, whose GID is a MAC address: the IP address of its interface, or zeros. */
union ibv_gid host_find_interface(const struct adv_device *device);

/* The device's own IP address, if it has one. */
bool host_of_device(const struct adv_device *device, union ip_address *address);

/* The address in a GID of RoCEv2's kind, and back. A link-local one is taken to be on `interface`.
 */
union ip_address host_from_gid(const union ibv_gid *gid, uint32_t interface);
union ibv_gid host_to_gid(const union ip_address *address);

bool host_is_wildcard(const struct sockaddr *address);
bool host_id_is_on(const struct rdma_cm_id *id, const struct adv_device *device);

void host_describe(const struct sockaddr *address, char text[HOST_TEXT_BYTES]);

/* For a failure of rdma_create_event_channel(), or of rdma_create_id() without a channel. */
int host_fail_without_manager(void);
