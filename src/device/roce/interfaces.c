/* Keeps the RoCE devices like the host's network interfaces. */
#include "device/roce/interfaces.h"

#include "device/core/profile.h"
#include "device/core/progress.h"
#include "device/verbs/context.h"

#include <ifaddrs.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* IPv6, UDP, the longest transport headers and the ICRC. */
#define OVERHEAD_BYTES 96U

static struct watcher changes = { .fd = -1 };

/* An alias such as eth0:1 belongs to eth0. */
static bool is_address_of(const struct ifaddrs *entry, const char *name, union ibv_gid *gid)
{
	size_t length = strcspn(entry->ifa_name, ":");

	return entry->ifa_addr && !strncmp(entry->ifa_name, name, length) && !name[length] &&
	       gid_from_sockaddr(gid, entry->ifa_addr);
}

static bool has_address(const struct ifaddrs *entries, const char *name,
			const union ibv_gid *wanted)
{
	union ibv_gid gid;

	for (; entries; entries = entries->ifa_next)
		if (is_address_of(entries, name, &gid) && gid_equal(&gid, wanted))
			return true;
	return false;
}

/* The system lists IPv4 addresses first, so index 0 is one of those if there is any. */
static bool update_gids(struct device *device, const struct ifaddrs *entries, const char *name)
{
	bool changed = false;
	union ibv_gid gid;

	for (uint32_t i = 0; i < MAX_GIDS; i++)
		if (!gid_is_zero(&device->gids[i]) &&
		    !has_address(entries, name, &device->gids[i])) {
			device->gids[i] = (union ibv_gid){ 0 };
			changed = true;
		}
	for (; entries; entries = entries->ifa_next) {
		if (!is_address_of(entries, name, &gid) || device_find_gid(device, &gid) >= 0)
			continue;

		uint32_t place = card.first_gid;

		while (place < MAX_GIDS && !gid_is_zero(&device->gids[place]))
			place++;
		if (place < MAX_GIDS)
			device->gids[place] = gid;
		changed |= place < MAX_GIDS;
	}
	return changed;
}

static enum ibv_mtu largest_mtu(uint32_t interface_mtu)
{
	enum ibv_mtu mtu = IBV_MTU_4096;

	while (mtu > IBV_MTU_256 && mtu_bytes(mtu) + OVERHEAD_BYTES > interface_mtu)
		mtu--;
	return mtu;
}

static void update(struct device *device, const struct ifaddrs *entries, int asker)
{
	struct ifreq request = { .ifr_ifindex = (int)device->ifindex };
	bool was_active = device->active;

	device->present = !ioctl(asker, SIOCGIFNAME, &request) &&
			  !strcmp(request.ifr_name, device->ibv.name + strlen(ROCE_NAME_PREFIX));
	if (device->present && !ioctl(asker, SIOCGIFMTU, &request))
		device->mtu = card_mtu(largest_mtu((uint32_t)request.ifr_mtu));
	device->active = device->present && !ioctl(asker, SIOCGIFFLAGS, &request) &&
			 (request.ifr_flags & IFF_UP) && (request.ifr_flags & IFF_RUNNING);
	if (device->active != was_active)
		contexts_raise(device, device->active ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR);
	if (update_gids(device, device->present ? entries : NULL, request.ifr_name))
		contexts_raise(device, IBV_EVENT_GID_CHANGE);
}

void interfaces_refresh(void)
{
	int asker = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), cancel_state;
	struct ifaddrs *entries;
	union ibv_gid gid;

	if (asker < 0)
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (!getifaddrs(&entries)) {
		for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
			struct ifreq request = { 0 };

			snprintf(request.ifr_name, sizeof(request.ifr_name), "%.*s",
				 (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
			if (is_address_of(entry, request.ifr_name, &gid) &&
			    !ioctl(asker, SIOCGIFINDEX, &request))
				device_for_interface((uint32_t)request.ifr_ifindex,
						     request.ifr_name);
		}
		for (struct device *device = devices_first(); device; device = device->next)
			if (device_is_roce(device))
				update(device, entries, asker);
		freeifaddrs(entries);
	}
	close(asker);
	pthread_setcancelstate(cancel_state, NULL);
}

/* What a message says does not matter; everything is read anew. */
static void take_changes(struct watcher *watcher)
{
	while (recv(watcher->fd, NULL, 0, MSG_DONTWAIT) >= 0 || errno == ENOBUFS)
		;
	interfaces_refresh();
}

int interfaces_watch(void)
{
	struct sockaddr_nl groups = { .nl_family = AF_NETLINK,
				      .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR |
						   RTMGRP_IPV6_IFADDR };

	if (changes.fd >= 0)
		return 0;

	int error = node_prepare();

	if (error || (error = progress_start()))
		return error;
	changes = (struct watcher){ socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE),
				    take_changes };
	/* gVisor refuses the groups, and its interfaces stay as they are. */
	error = changes.fd < 0 || (bind(changes.fd, (struct sockaddr *)&groups, sizeof(groups)) &&
				   errno != EPERM && errno != EACCES)
			? errno
			: progress_watch(&changes);
	if (error)
		interfaces_unwatch();
	else
		interfaces_refresh();
	return error;
}

void interfaces_unwatch(void)
{
	progress_close(&changes);
}
