/* Looks up hosts, and asks librdmacm for the way to them. */
#include "engine/host.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "engine/error.h"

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

bool host_of_device(const struct adv_device *device, struct sockaddr_storage *address)
{
	struct sockaddr_in6 v6 = { .sin6_family = AF_INET6 };
	struct sockaddr_in v4 = { .sin_family = AF_INET };
	struct ibv_gid_entry entry;

	if (device->port.link_layer != IBV_LINK_LAYER_ETHERNET ||
	    ibv_query_gid_ex(device->info.context, device->info.port, device->info.gid_index,
			     &entry, 0))
		return false;
	memcpy(&v6.sin6_addr, entry.gid.raw, sizeof(v6.sin6_addr));
	memcpy(&v4.sin_addr, &entry.gid.raw[12], sizeof(v4.sin_addr));
	if (IN6_IS_ADDR_LINKLOCAL(&v6.sin6_addr))
		v6.sin6_scope_id = entry.ndev_ifindex;
	if (IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr))
		memcpy(address, &v4, sizeof(v4));
	else
		memcpy(address, &v6, sizeof(v6));
	return true;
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
					      .port = id->port_num };
		memcpy(&route->address, address, length_of(address));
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

/* A server on every address is best placed on a device that other hosts can reach. */
static bool find_outward(sa_family_t family, struct host_route *route)
{
	struct ifaddrs *all;
	bool found = false;

	if (getifaddrs(&all))
		return false;
	for (const struct ifaddrs *one = all; one && !found; one = one->ifa_next)
		found = one->ifa_addr && one->ifa_addr->sa_family == family &&
			(one->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
			!ask(one->ifa_name, one->ifa_addr, NULL, route);
	freeifaddrs(all);
	return found;
}

int host_find_route(const char *host, uint16_t port, const struct adv_device *device,
		    struct host_route *route)
{
	struct addrinfo *addresses;
	int error = host_resolve(host, port, &addresses);

	if (error)
		return error;
	if (device || !host_is_wildcard(addresses->ai_addr) ||
	    !find_outward(addresses->ai_addr->sa_family, route)) {
		const struct addrinfo *address = addresses;

		do
			error = ask(host, address->ai_addr, device, route);
		while (error && (address = address->ai_next));
	}
	freeaddrinfo(addresses);
	return error;
}
