/* From a host's name to its addresses, and to the device that reaches them. */
#pragma once
#include <netdb.h>
#include <rdma/rdma_cma.h>

#include "engine/device.h"

#define HOST_TEXT_BYTES (INET6_ADDRSTRLEN + 16) /* with an interface's name */
#define RESOLVE_TIMEOUT_MS 5000

struct host_route {
	struct sockaddr_storage address;
	char device[IBV_SYSFS_NAME_MAX];
	union ibv_gid gid;
	uint32_t port;
};

/* Free the result with freeaddrinfo(). */
int host_resolve(const char *host, uint16_t port, struct addrinfo **addresses);

/* The way to the first of the host's addresses that has one: through `device`, unless NULL. */
int host_find_route(const char *host, uint16_t port, const struct adv_device *device,
		    struct host_route *route);

/* The device's own address, if its GID is one. */
bool host_of_device(const struct adv_device *device, struct sockaddr_storage *address);

bool host_is_wildcard(const struct sockaddr *address);
bool host_id_is_on(const struct rdma_cm_id *id, const struct adv_device *device);

void host_describe(const struct sockaddr *address, char text[HOST_TEXT_BYTES]);

/* For a failure of rdma_create_event_channel(), or of rdma_create_id() without a channel. */
int host_fail_without_manager(void);
