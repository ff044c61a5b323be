/* One port of an RDMA device, with a protection domain. Any number of threads may share it. */
#ifndef ADVERB_DEVICE_H
#define ADVERB_DEVICE_H

#include <adverb/common.h>
#include <infiniband/verbs.h>

struct adv_device;

enum adv_device_flags {
	/*
	 * With `adopt`: let engines read the context's asynchronous events. Without this flag they
	 * stay the program's to read, and reach no on_event handler.
	 */
	ADV_DEVICE_TAKE_EVENTS = 1 << 0,
};

struct adv_device_options {
	size_t size;
	const char *name; /* default: the first device that has a fitting, active port */
	/*
	 * A GID's index ("3"), or its value as an IPv4 or IPv6 address. Default: index 0 on
	 * InfiniBand; on Ethernet the best of RoCEv2 IPv4, RoCEv2 IPv6, link-local and RoCEv1.
	 */
	const char *gid;
	struct ibv_pd *adopt; /* the program's own domain to work in; it stays the program's */
	uint32_t port; /* from 1; default: the first active one */
	uint32_t flags; /* enum adv_device_flags */
	/*
	 * Choose the device, port and GID that the route to this host uses, as <adverb/cm.h> needs;
	 * the fields above must then be unset, or agree. For a server, its own address: "0.0.0.0"
	 * and "::" stand for the first that is not loopback, if there is one.
	 */
	const char *host;
};

/* What was chosen. The library owns this struct, and may add to its end. */
struct adv_device_info {
	const char *name;
	struct ibv_context *context;
	struct ibv_pd *pd; /* register your own memory here */
	const struct ibv_device_attr *limits;
	const struct ibv_port_attr *port_attributes; /* as they were when it was opened */
	union ibv_gid gid; /* on iWARP, the IP address in the form of RoCEv2 */
	uint32_t gid_index;
	uint32_t port;
	uint32_t mtu_bytes;
};

/* Chooses a device, port and GID. -ENODEV if none fits, -ENETDOWN if none that fits is active,
 * -ENXIO if `host` is unknown, and -EHOSTUNREACH if no device reaches it. */
ADV_API ADV_MUST_CHECK int adv_device_open(const struct adv_device_options *options,
					   struct adv_device **device);

/* -EBUSY, and nothing is closed, while an engine, pool or memory region uses it. Ignores NULL. */
ADV_API int adv_device_close(struct adv_device *device);

/* Valid until the device is closed. */
ADV_API const struct adv_device_info *adv_device_query(const struct adv_device *device);

#endif
