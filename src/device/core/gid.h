/* IP addresses, which are kept as RoCEv2's GIDs are: an IPv4 one is mapped into IPv6. */
#pragma once
#include "base/ip.h"

#include <arpa/inet.h>
#include <infiniband/verbs.h>
#include <string.h>

#define IPV4_IN_GID 12 /* the offset of the address */
#define LOOPBACK_GID ((union ibv_gid){ .raw = { [10] = 0xff, 0xff, IN_LOOPBACKNET, 0, 0, 1 } })

static inline bool gid_is_ipv4(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && !memcmp(gid->raw + 8, "\0\0\xff\xff", 4);
}

static inline bool gid_is_multicast(const union ibv_gid *gid)
{
	return gid_is_ipv4(gid) ? gid->raw[IPV4_IN_GID] >> 4 == 0xe : gid->raw[0] == 0xff;
}

static inline bool gid_equal(const union ibv_gid *a, const union ibv_gid *b)
{
	return a->global.subnet_prefix == b->global.subnet_prefix &&
	       a->global.interface_id == b->global.interface_id;
}

static inline bool gid_is_zero(const union ibv_gid *gid)
{
	return !gid->global.subnet_prefix && !gid->global.interface_id;
}

static inline union ibv_gid gid_from_ipv4(const void *address)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, [11] = 0xff } };

	memcpy(gid.raw + IPV4_IN_GID, address, sizeof(struct in_addr));
	return gid;
}

/* False for any family but the two of IP. */
static inline bool gid_from_sockaddr(union ibv_gid *gid, const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		*gid = gid_from_ipv4(&((const struct sockaddr_in *)address)->sin_addr);
	else if (address->sa_family == AF_INET6)
		memcpy(gid->raw, &((const struct sockaddr_in6 *)address)->sin6_addr,
		       sizeof(gid->raw));
	return address->sa_family == AF_INET || address->sa_family == AF_INET6;
}

static inline union ip_address gid_to_sockaddr(const union ibv_gid *gid, uint16_t port,
					       uint32_t ifindex)
{
	union ip_address address = { .v6 = { .sin6_family = AF_INET6,
					     .sin6_port = htobe16(port) } };

	if (gid_is_ipv4(gid)) {
		address.v4.sin_family = AF_INET;
		memcpy(&address.v4.sin_addr, gid->raw + IPV4_IN_GID, sizeof(address.v4.sin_addr));
	} else {
		memcpy(&address.v6.sin6_addr, gid, sizeof(*gid));
		address.v6.sin6_scope_id = ifindex;
	}
	return address;
}

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

static inline struct address_text gid_to_text(const union ibv_gid *gid)
{
	struct address_text address;

	inet_ntop(gid_is_ipv4(gid) ? AF_INET : AF_INET6,
		  gid->raw + (gid_is_ipv4(gid) ? IPV4_IN_GID : 0), address.text, sizeof(address));
	return address;
}
