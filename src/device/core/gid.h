/* RoCEv2's GIDs are IP addresses; an IPv4 one is mapped into IPv6. */
#pragma once
#include <infiniband/verbs.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <string.h>

#define IPV4_IN_GID 12 /* the offset of the address */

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
