/* The addresses that programs give, and the devices that have them. */
#pragma once
#include "device/verbs/device.h"

#include <infiniband/ib.h>

struct cm_address {
	union ibv_gid ip; /* under AF_IB, a GID */
	uint32_t scope; /* the interface, if the address is link-local */
	uint16_t port;
	uint16_t port_space; /* 0 for the id's own; only AF_IB can name another */
	sa_family_t family; /* AF_UNSPEC until there is an address */
};

/* Both have room for any family's sockaddr. The first returns 0 or an errno, the second a size. */
int address_import(struct cm_address *address, const void *given);
uint16_t address_export(const struct cm_address *address, void *result);

struct cm_address address_make(const union ibv_gid *ip, uint16_t port, uint32_t ifindex);
struct cm_address address_of_gid(const union ibv_gid *gid, uint16_t port, uint32_t ifindex);
struct cm_address address_wildcard(sa_family_t family);
struct cm_address address_loopback(bool ipv4);
bool address_is_wildcard(const struct cm_address *address);
/* Ignores the ports. */
bool address_equal(const struct cm_address *a, const struct cm_address *b);

/* The GID that stands for an address: itself, but 127.0.0.1 for the unassigned rest of 127/8. */
union ibv_gid address_gid(const union ibv_gid *ip);

/* The RoCE device that has this GID, shown or not, or NULL. `ifindex` decides if link-local. */
struct device *address_owner(const union ibv_gid *gid, uint32_t ifindex);
/* For AF_IB: the shown device that has this GID or else, if `or_near`, the first of its subnet. */
struct device *address_find_device(const union ibv_gid *gid, bool or_near);
