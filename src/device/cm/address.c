/* The addresses that programs give, and the devices that have them. */
#include "device/cm/address.h"

#include <errno.h>

static bool is_link_local(const union ibv_gid *ip)
{
	return ip->raw[0] == 0xfe && (ip->raw[1] & 0xc0) == 0x80;
}

struct cm_address address_make(const union ibv_gid *ip, uint16_t port, uint32_t ifindex)
{
	return (struct cm_address){ .ip = *ip,
				    .scope = is_link_local(ip) ? ifindex : 0,
				    .port = port,
				    .family = gid_is_ipv4(ip) ? AF_INET : AF_INET6 };
}

struct cm_address address_of_gid(const union ibv_gid *gid, uint16_t port, uint32_t ifindex)
{
	struct cm_address address = address_make(gid, port, ifindex);

	address.family = AF_IB;
	return address;
}

/* A service ID holds a port space and a port. Others are for services that we do not have. */
static int import_gid(struct cm_address *address, const struct sockaddr_ib *given)
{
	uint64_t service = be64toh(given->sib_sid & (given->sib_sid_mask ?: UINT64_MAX));
	union ibv_gid gid;

	memcpy(&gid, &given->sib_addr, sizeof(gid));
	*address = address_of_gid(&gid, (uint16_t)service, 0);
	address->port_space = (uint16_t)(service >> 16);
	return service > UINT32_MAX ? EINVAL : 0;
}

union socket_address {
	union ip_address ip;
	struct sockaddr_ib ib;
};

int address_import(struct cm_address *address, const void *given)
{
	union socket_address copy;
	union ibv_gid ip;

	memcpy(&copy, given, sizeof(copy));
	if (copy.ib.sib_family == AF_IB)
		return import_gid(address, &copy.ib);
	if (!gid_from_sockaddr(&ip, &copy.ip.any) ||
	    (is_link_local(&ip) && !copy.ip.v6.sin6_scope_id))
		return EINVAL;
	*address = address_make(&ip, ntohs(copy.ip.v6.sin6_port), copy.ip.v6.sin6_scope_id);
	address->family = copy.ip.any.sa_family;
	return 0;
}

uint16_t address_export(const struct cm_address *address, void *result)
{
	union socket_address copy = { .ip = gid_to_sockaddr(&address->ip, address->port,
							    address->scope) };
	uint16_t bytes = address->family == AF_INET ? sizeof(copy.ip.v4) : sizeof(copy.ip.v6);

	if (address->family == AF_INET6) {
		copy.ip.v6 = (struct sockaddr_in6){ AF_INET6, htons(address->port),
						    .sin6_scope_id = address->scope };
		memcpy(&copy.ip.v6.sin6_addr, &address->ip, sizeof(address->ip));
	} else if (address->family == AF_IB) {
		copy.ib = (struct sockaddr_ib){
			AF_IB, DEFAULT_PKEY,
			.sib_sid = htobe64((uint64_t)address->port_space << 16 | address->port),
			.sib_sid_mask = UINT64_MAX
		};
		memcpy(&copy.ib.sib_addr, &address->ip, sizeof(address->ip));
		bytes = sizeof(copy.ib);
	} else if (address->family == AF_UNSPEC) {
		bytes = 0;
	}
	memcpy(result, &copy, bytes);
	return bytes;
}

struct cm_address address_wildcard(sa_family_t family)
{
	struct cm_address address = { .family = family };

	if (family == AF_INET)
		address.ip = gid_from_ipv4(&(in_addr_t){ INADDR_ANY });
	return address;
}

struct cm_address address_loopback(bool ipv4)
{
	union ibv_gid ip = ipv4 ? LOOPBACK_GID : (union ibv_gid){ .raw[15] = 1 };

	return address_make(&ip, 0, 0);
}

bool address_is_wildcard(const struct cm_address *address)
{
	struct cm_address any = address_wildcard(gid_is_ipv4(&address->ip) ? AF_INET : AF_INET6);

	return gid_equal(&address->ip, &any.ip);
}

bool address_equal(const struct cm_address *a, const struct cm_address *b)
{
	return gid_equal(&a->ip, &b->ip) && a->scope == b->scope;
}

union ibv_gid address_gid(const union ibv_gid *ip)
{
	if (gid_is_ipv4(ip) && ip->raw[IPV4_IN_GID] == IN_LOOPBACKNET && !address_owner(ip, 0))
		return LOOPBACK_GID;
	return *ip;
}

struct device *address_owner(const union ibv_gid *gid, uint32_t ifindex)
{
	struct device *found = NULL;

	for (struct device *device = devices_first(); device; device = device->next) {
		if (!device_is_roce(device) || !device->present || device_find_gid(device, gid) < 0)
			continue;
		if (device->ifindex == ifindex)
			return device;
		if (!found && !is_link_local(gid))
			found = device;
	}
	return found;
}

struct device *address_find_device(const union ibv_gid *gid, bool or_near)
{
	struct device *near = NULL;

	for (struct device *device = devices_first(); device; device = device->next) {
		for (uint32_t i = 0; device_is_shown(device) && i < MAX_GIDS; i++) {
			if (gid_equal(&device->gids[i], gid))
				return device;
			if (!near && gid->global.subnet_prefix &&
			    gid->global.subnet_prefix == device->gids[i].global.subnet_prefix)
				near = device;
		}
	}
	return or_near ? near : NULL;
}
