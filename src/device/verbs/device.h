/* The software devices and their addresses. */
#pragma once
#include "device/core/caps.h"
#include "device/core/flow.h"

#include <infiniband/verbs.h>

#define DEVICE_NODE_PREFIX "uverbs_" /* then the device's name */
#define ROCE_NAME_PREFIX "adv_" /* then the interface's */
#define DEFAULT_PKEY 0xffff
#define PORT_NUMBER 1 /* the first, and a RoCE device's only one */
#define INFINIBAND_PORTS 2U
#define LMC 2U /* a port of adv0 has 2^LMC LIDs, and the next port's follow */
#define PATH_BITS_MASK ((1U << LMC) - 1)
#define FIRST_MULTICAST_LID 0xc000U
#define PERMISSIVE_LID 0xffffU
#define MAX_GIDS 32U

/* ADVERB_LINK, as it was when the devices were first listed. */
extern enum link_choice { LINK_AUTO, LINK_LOCAL, LINK_TCP, LINK_WIRE } link_choice;

/* A device is never freed. What follows `ifindex` changes, under the node's lock. */
struct device {
	struct ibv_device ibv;
	/* Vendors' libraries look here for rdma-core's private data; zeros make them refuse. */
	uint8_t padding[512];
	struct device *next;
	__be64 guid;
	uint16_t lid; /* the first port's first; 0 on RoCE */
	union ibv_gid host; /* the IPv4 address by which other hosts reach adv0, or zero */
	uint32_t ifindex; /* 0 for adv0, which is the one device that is not RoCE */
	bool present, active;
	enum ibv_mtu mtu;
	/* Zero where there is none; an address keeps its place. adv0 has one for each port. */
	union ibv_gid gids[MAX_GIDS];
};

static inline struct device *to_device(struct ibv_device *device)
{
	return container_of(device, struct device, ibv);
}

static inline bool device_is_roce(const struct device *device)
{
	return device->ifindex;
}

/*
 * Every host has the GID 127.0.0.1, so a library that chooses among ports could take it for a way
 * to other hosts. That device is therefore the last, and the slowest.
 */
static inline bool device_is_loopback(const struct device *device)
{
	return !strcmp(device->ibv.name, ROCE_NAME_PREFIX "lo");
}

static inline uint32_t device_gid_count(const struct device *device)
{
	return device_is_roce(device) ? MAX_GIDS : 1;
}

static inline uint32_t device_port_count(const struct device *device)
{
	return device_is_roce(device) ? 1 : INFINIBAND_PORTS;
}

static inline bool device_has_port(const struct device *device, uint32_t port)
{
	return port - PORT_NUMBER < device_port_count(device);
}

static inline const union ibv_gid *device_gid(const struct device *device, uint32_t port,
					      uint32_t index)
{
	return &device->gids[(port - PORT_NUMBER + index) % MAX_GIDS];
}

static inline uint16_t device_lid(const struct device *device, uint32_t port, uint32_t path_bits)
{
	if (device_is_roce(device))
		return 0;
	return (uint16_t)(device->lid + ((port - PORT_NUMBER) << LMC) +
			  (path_bits & PATH_BITS_MASK));
}

static inline uint64_t device_port_guid(const struct device *device, uint32_t port)
{
	return be64toh(device->guid) ^ (port - PORT_NUMBER);
}

/* The port of this host that a LID leads to, or 0. */
static inline uint8_t device_port_at(const struct device *device, uint16_t lid)
{
	uint32_t index = (uint32_t)(lid - device->lid) >> LMC;

	if (device_is_roce(device))
		return PORT_NUMBER;
	return index < INFINIBAND_PORTS ? (uint8_t)(PORT_NUMBER + index) : 0;
}

static inline bool lid_is_multicast(uint16_t lid)
{
	return lid >= FIRST_MULTICAST_LID && lid != PERMISSIVE_LID;
}

uint64_t device_hash(const void *bytes, size_t length);

/* A digest of the name that ADVERB_FABRIC had when the devices were first listed. */
uint64_t device_fabric(void);

struct ibv_device **device_list(int *count);
void device_list_free(struct ibv_device **list);
const char *device_name(struct ibv_device *device);
__be64 device_guid(struct ibv_device *device);
int device_index(struct ibv_device *device);

/* The rest needs the lock of a shard, and to change anything the node's. */

/* All devices, adv0 first, whether or not ADVERB_DEVICES shows them. */
struct device *devices_first(void);

/* The RoCE device of that interface, made if need be; NULL if memory is short. */
struct device *device_for_interface(uint32_t ifindex, const char *name);

/* Whether ADVERB_DEVICES lets programs see it. */
bool device_is_shown(const struct device *device);

/* The place of an address in the device's table, or -1. */
int device_find_gid(const struct device *device, const union ibv_gid *gid);

/* 0 or EINVAL. `field` is the program's name for the number. */
int device_check_port(const struct device *device, const char *field, uint32_t port);

/* 0 if a card would accept the address, else its errno. */
int device_check_path(const struct device *device, struct ibv_ah_attr *path);

/* Whether an IP address is one of this host's. */
bool address_is_own(const union ibv_gid *gid);

/* Whether the address is reached through shared memory. */
bool device_path_is_local(const struct device *device, const struct ibv_ah_attr *path);

/* The first LID of the port of adv0, on any host, that has this GID. */
uint16_t device_lid_of(const union ibv_gid *gid);

/* The IP addresses for TCP. Returns the number of the peer's port, or 0 if there is no way. */
uint8_t device_route(const struct device *device, const struct ibv_ah_attr *path,
		     struct flow *flow);

/* The two GIDs, which on RoCE are IP addresses. */
struct flow device_flow(const struct device *device, const struct ibv_ah_attr *path);
