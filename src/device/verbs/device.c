/* The software devices and their addresses. */
#include "device/verbs/device.h"

#include "base/file.h"
#include "base/settings.h"
#include "device/core/host.h"
#include "device/core/node.h"
#include "device/core/profile.h"
#include "device/core/refusal.h"
#include "device/verbs/hooks.h"
#include "device/verbs/link.h"
#include "device/verbs/retry.h"

#include <linux/magic.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LIDS_PER_HOST (INFINIBAND_PORTS << LMC)
#define LID_ADDRESS_MASK 0xfffU /* the bits of a host's address that its LIDs hold */
#define SITE_LOCAL_PREFIX 0xfec0U
/* Such a GUID has this top byte, then the host's address, and the port in its lowest bit. */
#define ADDRESSED_GUID 0x06U
#define GUID_ADDRESS_SHIFT 24
#define FNV_START 0xcbf29ce484222325U

enum link_choice link_choice;

static struct device adv0;
static uint64_t fabric, host;
static uint32_t subnet_mask; /* of the hosts that a LID reaches */
static char *shown_names; /* NULL for all */

static uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
	for (const uint8_t *byte = bytes; length--; byte++)
		hash = (hash ^ *byte) * 0x100000001b3U;
	return hash ^ hash >> 29;
}

uint64_t device_hash(const void *bytes, size_t length)
{
	return hash_bytes(FNV_START, bytes, length);
}

/* The same in all processes that can reach each other, and almost surely in no others. */
static uint64_t host_identity(void)
{
	char boot_id[sizeof("01234567-0123-0123-0123-0123456789ab")];
	const char *path = "/proc/thread-self/ns/net";
	struct stat namespace;
	struct statfs system;

	file_read_text("/proc/sys/kernel/random/boot_id", boot_id, sizeof(boot_id));

	uint64_t hash = hash_bytes(fabric, boot_id, strlen(boot_id));

	/* gVisor makes up another number for each thread. */
	if (!statfs(path, &system) && system.f_type == NSFS_MAGIC && !stat(path, &namespace))
		hash = hash_bytes(hash, &namespace.st_ino, sizeof(namespace.st_ino));
	return hash;
}

static void name_device(struct device *device, const char *prefix, const char *name)
{
	struct ibv_device *ibv = &device->ibv;

	ibv->node_type = card_is_iwarp() ? IBV_NODE_RNIC : IBV_NODE_CA;
	ibv->transport_type = card_is_iwarp() ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
	/* All by which a program can know EFA. */
	if (card.lacks & CARD_UNSIGNALLED) {
		ibv->node_type = IBV_NODE_UNSPECIFIED;
		ibv->transport_type = IBV_TRANSPORT_UNSPECIFIED;
	}
	snprintf(ibv->name, sizeof(ibv->name), "%s%s", prefix, name);
	snprintf(ibv->dev_name, sizeof(ibv->dev_name), DEVICE_NODE_PREFIX "%s%s", prefix, name);
	snprintf(ibv->dev_path, sizeof(ibv->dev_path), "/sys/class/infiniband_verbs/%s",
		 ibv->dev_name);
	snprintf(ibv->ibdev_path, sizeof(ibv->ibdev_path), "/sys/class/infiniband/%s", ibv->name);
	/* Marked as locally administered. */
	device->guid = htobe64(UINT64_C(0x02) << 56 | hash_bytes(host, name, strlen(name)) >> 8);
}

static void read_settings(void)
{
	const char *name = setting_value(SETTING_FABRIC), *names = setting_value(SETTING_DEVICES);

	fabric = device_hash(name, name ? strlen(name) : 0);
	link_choice = setting_is(SETTING_LINK, "local")	 ? LINK_LOCAL
		      : setting_is(SETTING_LINK, "tcp")	 ? LINK_TCP
		      : setting_is(SETTING_LINK, "wire") ? LINK_WIRE
							 : LINK_AUTO;
	if (names && !strncmp(names, "adv", strlen("adv")))
		shown_names = strdup(names);
	timeout_scale = setting_number(SETTING_TIMEOUT_SCALE, 1);
	inspect_configure();
}

static uint16_t first_lid_at(uint32_t address)
{
	return (uint16_t)(LIDS_PER_HOST * (1 + (address & LID_ADDRESS_MASK)));
}

/* Makes adv0 a port of the fabric that spans the host's subnet. Returns a digest of that. */
static uint64_t join_subnet(uint32_t address)
{
	uint32_t subnet = address & (subnet_mask |= ~LID_ADDRESS_MASK);

	adv0.host = gid_from_ipv4(&(uint32_t){ htobe32(address) });
	adv0.lid = first_lid_at(address);
	adv0.guid =
		htobe64((uint64_t)ADDRESSED_GUID << 56 | (uint64_t)address << GUID_ADDRESS_SHIFT |
			(host & ((1U << GUID_ADDRESS_SHIFT) - 2)));
	return hash_bytes(fabric, &(uint32_t){ htobe32(subnet) }, sizeof(subnet));
}

static void make_first_device(void)
{
	read_settings();
	host = host_identity();
	name_device(&adv0, "adv", "0");
	adv0.present = adv0.active = true;
	adv0.mtu = card_mtu(IBV_MTU_4096);
	adv0.lid = (uint16_t)(LIDS_PER_HOST *
			      (1 + (host >> 16) % (FIRST_MULTICAST_LID / LIDS_PER_HOST - 1)));

	uint32_t address = host_address(&subnet_mask);
	uint64_t subnet = address ? join_subnet(address) : host;

	for (uint32_t i = 0; i < INFINIBAND_PORTS; i++) {
		adv0.gids[i].global.subnet_prefix =
			htobe64((uint64_t)SITE_LOCAL_PREFIX << 48 | (subnet & 0xffff));
		adv0.gids[i].global.interface_id =
			htobe64(device_port_guid(&adv0, PORT_NUMBER + i));
	}
}

struct device *devices_first(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_first_device);
	return &adv0;
}

struct device *device_for_interface(uint32_t ifindex, const char *name)
{
	struct device **place = &devices_first()->next;

	for (; *place; place = &(*place)->next)
		if ((*place)->ifindex == ifindex &&
		    !strcmp((*place)->ibv.name + strlen(ROCE_NAME_PREFIX), name))
			return *place;
	*place = calloc(1, sizeof(**place));
	if (*place) {
		name_device(*place, ROCE_NAME_PREFIX, name);
		(*place)->ifindex = ifindex;
		(*place)->mtu = IBV_MTU_256;
	}
	return *place;
}

bool device_is_shown(const struct device *device)
{
	size_t length = strlen(device->ibv.name);

	for (const char *name = shown_names; name && *name; name += *name == ',') {
		if (strcspn(name, ",") == length && !strncmp(name, device->ibv.name, length))
			return device->present;
		name += strcspn(name, ",");
	}
	return !shown_names && device->present &&
	       (device_is_roce(device) || !(card.first_gid || card_is_iwarp()));
}

uint64_t device_fabric(void)
{
	return fabric;
}

int device_find_gid(const struct device *device, const union ibv_gid *gid)
{
	for (uint32_t i = 0; i < MAX_GIDS; i++)
		if (gid_equal(&device->gids[i], gid))
			return (int)i;
	return -1;
}

int device_check_port(const struct device *device, const char *field, uint32_t port)
{
	if (device_has_port(device, port))
		return 0;
	return refusal(EINVAL, "%s is %u, and ports count from 1; %s has %u", field, port,
		       device->ibv.name, device_port_count(device));
}

static uint32_t first_gid_index(const struct device *device)
{
	uint32_t index = 0;

	while (index < MAX_GIDS - 1 && gid_is_zero(&device->gids[index]))
		index++;
	return index;
}

/* The links go by LIDs, also where the profile hides them. */
static int derive_lid(const struct device *device, struct ibv_ah_attr *path)
{
	int index = device_find_gid(device, &path->grh.dgid);

	if (!path->is_global)
		return refusal(EINVAL, "the card profile has no LIDs, so an address needs "
				       "is_global = 1 and grh.dgid");
	path->dlid = index < 0 ? 0 : device_lid(device, PORT_NUMBER + (uint32_t)index, 0);
	return 0;
}

int device_check_path(const struct device *device, struct ibv_ah_attr *path)
{
	if (device_check_port(device, "the address's port_num", path->port_num) ||
	    (card.lacks & CARD_LIDS && !device_is_roce(device) && derive_lid(device, path)))
		return EINVAL;
	if (!path->is_global && device_is_roce(device))
		return refusal(EINVAL,
			       "%s is RoCE, which has no LIDs, so an address needs is_global = 1, "
			       "grh.dgid and grh.sgid_index",
			       device->ibv.name);
	if (path->is_global && path->grh.sgid_index >= device_gid_count(device))
		return refusal(EINVAL, "grh.sgid_index is %u, and the GID table of %s ends at %u",
			       path->grh.sgid_index, device->ibv.name,
			       device_gid_count(device) - 1);
	if (!device_is_roce(device))
		return 0;

	const union ibv_gid *source = &device->gids[path->grh.sgid_index];

	if (gid_is_zero(source))
		return refusal(
			ENODATA,
			"grh.sgid_index is %u, where %s has no GID; its first is at index %u",
			path->grh.sgid_index, device->ibv.name, first_gid_index(device));
	if (gid_is_zero(&path->grh.dgid))
		return refusal(EINVAL, "grh.dgid is all zeros; the peer may have read an empty "
				       "entry of its GID table");
	if (gid_is_ipv4(source) != gid_is_ipv4(&path->grh.dgid))
		return refusal(EINVAL,
			       "one of grh.dgid and the GID at grh.sgid_index %u is IPv4, and the "
			       "other IPv6",
			       path->grh.sgid_index);
	return 0;
}

bool address_is_own(const union ibv_gid *gid)
{
	if (gid_is_ipv4(gid) && gid->raw[IPV4_IN_GID] == IN_LOOPBACKNET)
		return true;
	for (const struct device *device = adv0.next; device; device = device->next)
		if (device_find_gid(device, gid) >= 0)
			return true;
	return false;
}

bool device_path_is_local(const struct device *device, const struct ibv_ah_attr *path)
{
	if (device_is_roce(device))
		return link_choice != LINK_WIRE && address_is_own(&path->grh.dgid);

	uint32_t port = device_port_at(device, path->dlid);

	return port &&
	       (!path->is_global || gid_equal(&path->grh.dgid, device_gid(device, port, 0)));
}

uint16_t device_lid_of(const union ibv_gid *gid)
{
	uint64_t guid = be64toh(gid->global.interface_id);
	int index = device_find_gid(&adv0, gid);

	if (index >= 0)
		return device_lid(&adv0, PORT_NUMBER + (uint32_t)index, 0);
	return (uint16_t)(first_lid_at((uint32_t)(guid >> GUID_ADDRESS_SHIFT)) +
			  ((guid & 1) << LMC));
}

/* A GRH wins over a LID, which is turned into an address only within the subnet. */
uint8_t device_route(const struct device *device, const struct ibv_ah_attr *path, struct flow *flow)
{
	if (device_path_is_local(device, path)) {
		*flow = (struct flow){ .local = LOOPBACK_GID, LOOPBACK_GID };
		return device_port_at(device, path->dlid);
	}
	if (device_is_roce(device)) {
		*flow = device_flow(device, path);
		return PORT_NUMBER;
	}

	uint64_t guid = be64toh(path->grh.dgid.global.interface_id);
	uint32_t own = (uint32_t)be64toh(device->host.global.interface_id);
	uint32_t index = path->dlid / LIDS_PER_HOST - 1;
	uint32_t address = path->is_global ? (uint32_t)(guid >> GUID_ADDRESS_SHIFT)
					   : (own & ~LID_ADDRESS_MASK) | index;
	bool names_a_host =
		path->is_global
			? be64toh(path->grh.dgid.global.subnet_prefix) >> 48 == SITE_LOCAL_PREFIX &&
				  guid >> 56 == ADDRESSED_GUID
			: index <= LID_ADDRESS_MASK && !((address ^ own) & subnet_mask);

	*flow = (struct flow){ device->host, gid_from_ipv4(&(uint32_t){ htobe32(address) }),
			       .traffic_class = path->is_global ? path->grh.traffic_class : 0 };
	if (!own || !names_a_host || address == own)
		return 0;
	return PORT_NUMBER + (path->is_global ? guid & 1 : path->dlid % LIDS_PER_HOST >> LMC);
}

struct flow device_flow(const struct device *device, const struct ibv_ah_attr *path)
{
	return (struct flow){ *device_gid(device, path->port_num, path->grh.sgid_index),
			      path->grh.dgid,
			      device->ifindex,
			      path->grh.traffic_class,
			      path->grh.hop_limit,
			      .stream_id = 0 };
}

struct ibv_device **device_list(int *count)
{
	size_t room = 1;
	int shown = 0;

	node_watch_forks();
	node_lock();
	devices_first();
	if (!shown_names || strstr(shown_names, ROCE_NAME_PREFIX))
		links_find_devices();
	for (struct device *device = &adv0; device; device = device->next)
		room++;

	struct ibv_device **list = calloc(room, sizeof(struct ibv_device *));

	for (int last = 0; list && last <= 1; last++)
		for (struct device *device = &adv0; device; device = device->next)
			if (device_is_shown(device) && device_is_loopback(device) == last)
				list[shown++] = &device->ibv;
	node_unlock();
	if (count)
		*count = shown;
	return list;
}

void device_list_free(struct ibv_device **list)
{
	free(list);
}

const char *device_name(struct ibv_device *device)
{
	return device->name;
}

__be64 device_guid(struct ibv_device *device)
{
	return to_device(device)->guid;
}

/* The kernel's index, which a device that the kernel does not know lacks. */
int device_index(struct ibv_device *device)
{
	(void)device;
	return -1;
}
