/* The addresses that programs give, and the devices that have them. */
#pragma once
#include "device/verbs/device.h"

struct cm_address {
	union ibv_gid ip;
	uint32_t scope; /* the interface, if the address is link-local */
	uint16_t port;
	sa_family_t family; /* AF_UNSPEC until there is an address */
};

/* The program's sockaddr_in or sockaddr_in6. Returns 0 or an errno. */
int address_import(struct cm_address *address, const struct sockaddr_in6 *given);
void address_export(const struct cm_address *address, struct sockaddr_in6 *result);

struct cm_address address_make(const union ibv_gid *ip, uint16_t port, uint32_t ifindex);
struct cm_address address_wildcard(sa_family_t family);
struct cm_address address_loopback(bool ipv4);
bool address_is_wildcard(const struct cm_address *address);
/* Ignores the ports. */
bool address_equal(const struct cm_address *a, const struct cm_address *b);

/* The GID that stands for an address: itself, but 127.0.0.1 for the unassigned rest of 127/8. */
union ibv_gid address_gid(const union ibv_gid *ip);

/* The device that has this GID, shown or not, or NULL. `ifindex` chooses for a link-local one. */
struct device *address_owner(const union ibv_gid *gid, uint32_t ifindex);
