/* Looks up hosts, and asks librdmacm for the way to them. */
#include "engine/host.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "common/error.h"

int host_resolve(const char *host, uint16_t port, struct addrinfo **addresses)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
	char service[sizeof("65535")];
	int result;

	snprintf(service, sizeof(service), "%u", port);
	result = getaddrinfo(host, service, &hints, addresses);
	if (result)
		return fail(-ENXIO, "cannot find host %s: %s", host, gai_strerror(result));
	return 0;
}

int host_fail_without_manager(void)
{
	return fail_errno("cannot open the connection manager (for a card, load the rdma_ucm "
			  "module; for the software device, see `adverb devices`)");
}

static socklen_t length_of(const struct sockaddr *address)
{
	return address->sa_family == AF_INET ? sizeof(struct sockaddr_in)
					     : sizeof(struct sockaddr_in6);
}

void host_describe(const struct sockaddr *address, char text[HOST_TEXT_BYTES])
{
	if (getnameinfo(address, length_of(address), text, HOST_TEXT_BYTES, NULL, 0,
			NI_NUMERICHOST))
		snprintf(text, HOST_TEXT_BYTES, "unknown");
}

/* librdmacm opens each device for itself, so the contexts differ. */
bool host_id_is_on(const struct rdma_cm_id *id, const struct adv_device *device)
{
	return id->verbs && id->port_num == device->info.port &&
	       !strcmp(ibv_get_device_name(id->verbs->device), device->info.name);
}

static int ask(const char *host, struct sockaddr *address, const struct adv_device *device,
	       struct host_route *route)
{
	struct rdma_cm_id *id;
	int error = 0;

	if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP))
		return host_fail_without_manager();
	if (rdma_resolve_addr(id, NULL, address, RESOLVE_TIMEOUT_MS) || !id->verbs) {
		error = fail(-EHOSTUNREACH,
			     "no RDMA device reaches %s: %s; compare `ip route get` with the "
			     "addresses that `adverb devices` shows",
			     host, strerror(errno));
	} else {
		*route = (struct host_route){ .gid = id->route.addr.addr.ibaddr.sgid,
					      .port = id->port_num,
					      .iwarp = id->verbs->device->transport_type ==
						       IBV_TRANSPORT_IWARP };
		memcpy(&route->source, rdma_get_local_addr(id), length_of(rdma_get_local_addr(id)));
		route->source = ip_with_port(&route->source, 0);
		snprintf(route->device, sizeof(route->device), "%s",
			 ibv_get_device_name(id->verbs->device));
		if (device && !host_id_is_on(id, device))
			error = fail(-EXDEV,
				     "the route to %s uses port %u of %s, and the engine is on "
				     "port %u of %s; open its device with that `host`",
				     host, route->port, route->device, device->info.port,
				     device->info.name);
	}
	rdma_destroy_id(id);
	return error;
}

bool host_is_wildcard(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return !((const struct sockaddr_in *)address)->sin_addr.s_addr;
	return IN6_IS_ADDR_UNSPECIFIED(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

/* The first running interface of that family that has RDMA: through `device`, unless NULL. */
static bool find_interface(sa_family_t family, bool loopback, const struct adv_device *device,
			   struct host_route *route)
{
	unsigned int flags = IFF_RUNNING | (loopback ? IFF_LOOPBACK : 0);
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *one = all; one && !found; one = one->ifa_next)
		found = one->ifa_addr && one->ifa_addr->sa_family == family &&
			(one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == flags &&
			!ask(one->ifa_name, one->ifa_addr, device, route);
	freeifaddrs(all);
	return found;
}

union ibv_gid host_find_interface(const struct adv_device *device)
{
	struct host_route route;

	if (find_interface(AF_INET, false, device, &route) ||
	    find_interface(AF_INET6, false, device, &route) ||
	    find_interface(AF_INET, true, device, &route))
		return host_to_gid(&route.source);
	return (union ibv_gid){ 0 };
}

bool host_of_device(const struct adv_device *device, union ip_address *address)
{
	struct ibv_gid_entry entry;

	if (device->network == NETWORK_INFINIBAND ||
	    ibv_query_gid_ex(device->info.context, device->info.port, device->info.gid_index,
			     &entry, 0))
		return false;
	*address = host_from_gid(&device->info.gid, entry.ndev_ifindex);
	return !host_is_wildcard(&address->any);
}

union ip_address host_from_gid(const union ibv_gid *gid, uint32_t interface)
{
	union ip_address address = { .v6 = { .sin6_family = AF_INET6 } };

	memcpy(&address.v6.sin6_addr, gid->raw, sizeof(gid->raw));
	if (IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr))
		address.v6.sin6_scope_id = interface;
	ip_unmap(&address);
	return address;
}

union ibv_gid host_to_gid(const union ip_address *address)
{
	union ibv_gid gid = { .raw = { [10] = 0xff, [11] = 0xff } };

	if (ip_is_v4(address))
		memcpy(gid.raw + 12, &address->v4.sin_addr, sizeof(address->v4.sin_addr));
	else
		memcpy(gid.raw, &address->v6.sin6_addr, sizeof(gid.raw));
	return gid;
}

/* A server on every address is best placed on a device that other hosts can reach. */
int host_find_route(const char *host, struct host_route *route)
{
	struct addrinfo *addresses;
	int error = host_resolve(host, 0, &addresses);

	if (error)
		return error;
	if (!host_is_wildcard(addresses->ai_addr) ||
	    !find_interface(addresses->ai_addr->sa_family, false, NULL, route)) {
		const struct addrinfo *address = addresses;

		do
			error = ask(host, address->ai_addr, NULL, route);
		while (error && (address = address->ai_next));
	}
	freeaddrinfo(addresses);
	return error;
}

int host_find_addresses(const char *host, uint16_t port, const struct adv_device *device,
			union ip_address addresses[HOST_ADDRESSES_MAX])
{
	struct host_route route;
	struct addrinfo *all;
	int error = host_resolve(host, port, &all), count = 0;

	if (error)
		return error;
	for (const struct addrinfo *one = all; one && count < HOST_ADDRESSES_MAX;
	     one = one->ai_next)
		if (!(error = ask(host, one->ai_addr, device, &route)))
			memcpy(&addresses[count++], one->ai_addr, length_of(one->ai_addr));
	freeaddrinfo(all);
	return count ?: error;
}
