/* Chooses and opens a device and one of its ports. */
#include "engine/device.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "common/options.h"
#include "engine/gid.h"
#include "engine/host.h"

int set_nonblocking(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	if (flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK))
		return fail_errno("cannot make descriptor %d non-blocking", fd);
	return 0;
}

static int use_port(struct adv_device *device, uint32_t port, const struct gid_wish *wish)
{
	struct adv_device_info *info = &device->info;
	struct ibv_gid_entry entry;
	int result = ibv_query_port(info->context, (uint8_t)port, &device->port);

	if (result)
		return fail_verbs(result, "cannot query port %u of %s", port, info->name);
	if (device->port.state != IBV_PORT_ACTIVE)
		return fail(-ENETDOWN,
			    "port %u of %s is not active; check its cable, its network "
			    "interface and, on InfiniBand, the subnet manager",
			    port, info->name);
	if (gid_choose(info->context, port, &device->port, wish, &entry))
		return fail(-ENODEV, "port %u of %s has no such GID; `ibv_devinfo -v` lists them",
			    port, info->name);
	if (info->context->device->transport_type == IBV_TRANSPORT_IWARP)
		device->network = NETWORK_IWARP;
	else if (device->port.link_layer == IBV_LINK_LAYER_ETHERNET)
		device->network = NETWORK_ROCE;
	else
		device->network = NETWORK_INFINIBAND;
	info->port = port;
	info->gid = entry.gid;
	info->gid_index = entry.gid_index;
	info->mtu_bytes = mtu_to_bytes(device->port.active_mtu);
	return 0;
}

static int use_context(struct adv_device *device, struct ibv_context *context, uint32_t wanted_port,
		       const struct gid_wish *wish)
{
	struct ibv_device_attr_ex attributes = { 0 };
	int result = ibv_query_device_ex(context, NULL, &attributes);
	const char *name = ibv_get_device_name(context->device);

	if (result)
		return fail_verbs(result, "cannot query %s", name);
	device->info.name = name;
	device->info.context = context;
	device->limits = attributes.orig_attr;
	device->clock_khz = attributes.completion_timestamp_mask ? attributes.hca_core_clock : 0;

	if (wanted_port > device->limits.phys_port_cnt || !device->limits.phys_port_cnt)
		return fail(-ENODEV, "%s has no port %u; it has %u", name, wanted_port,
			    device->limits.phys_port_cnt);
	if (wanted_port)
		return use_port(device, wanted_port, wish);
	for (uint32_t port = 1; port <= device->limits.phys_port_cnt; port++) {
		result = use_port(device, port, wish);
		if (!result)
			break;
	}
	return result;
}

static int try_device(struct adv_device *device, struct ibv_device *candidate, uint32_t port,
		      const struct gid_wish *wish)
{
	struct ibv_context *context = ibv_open_device(candidate);
	int error;

	if (!context)
		return fail_errno("cannot open %s", ibv_get_device_name(candidate));
	error = use_context(device, context, port, wish);
	if (error)
		goto close_context;
	device->info.pd = ibv_alloc_pd(context);
	if (device->info.pd)
		return 0;
	error = fail_errno("cannot allocate a protection domain on %s", device->info.name);

close_context:
	ibv_close_device(context);
	return error;
}

/* When no device fits, the message is the last candidate's. */
static int search(struct adv_device *device, const struct adv_device_options *options,
		  const struct gid_wish *wish)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	bool tried = false;
	int error = -ENODEV;

	for (size_t i = 0; error && list && list[i]; i++) {
		if (options->name && strcmp(options->name, ibv_get_device_name(list[i])) != 0)
			continue;
		tried = true;
		error = try_device(device, list[i], options->port, wish);
	}
	if (list)
		ibv_free_device_list(list);
	if (tried)
		return error;
	if (options->name)
		return fail(-ENODEV, "there is no RDMA device %s; `adverb devices` lists them",
			    options->name);
	return fail(-ENODEV, "there is no RDMA device; for the software device, run the program "
			     "under `adverb run`, or link it by `pkg-config --libs adverb`");
}

/* `route` keeps the name that `options` comes to point to. */
static int follow_route(struct adv_device_options *options, struct gid_wish *wish,
			struct host_route *route)
{
	const char *name = options->adopt ? ibv_get_device_name(options->adopt->context->device)
					  : options->name;
	int error = host_find_route(options->host, route);

	if (error)
		return error;
	if ((name && strcmp(name, route->device) != 0) ||
	    (options->port && options->port != route->port))
		return fail(-EXDEV, "the route to %s uses port %u of %s; name that one, or none",
			    options->host, route->port, route->device);
	options->name = route->device;
	options->port = route->port;
	if (wish->kind == GID_BEST && !route->iwarp)
		*wish = (struct gid_wish){ .kind = GID_BY_VALUE, .value = route->gid };
	return 0;
}

static int release_verbs(struct adv_device *device)
{
	int result = device->xrcd ? ibv_close_xrcd(device->xrcd) : 0;

	if (result)
		return fail_verbs(result, "cannot close the XRC domain of %s", device->info.name);
	device->xrcd = NULL;
	if (device->adopted)
		return 0;
	if (ibv_dealloc_pd(device->info.pd))
		return fail(-EBUSY, "%s still has memory regions or queues; destroy them first",
			    device->info.name);
	ibv_close_device(device->info.context);
	return 0;
}

int adv_device_open(const struct adv_device_options *given, struct adv_device **result)
{
	struct adv_device_options options;
	struct adv_device *device;
	struct host_route route = { 0 };
	struct gid_wish wish;
	int error;

	if ((error = options_copy(&options, sizeof(options), given)) ||
	    (error = option_check_flags(options.flags, "flags", ADV_DEVICE_TAKE_EVENTS)) ||
	    (error = gid_wish_parse(options.gid, &wish)) ||
	    (options.host && (error = follow_route(&options, &wish, &route))))
		return error;
	device = calloc(1, sizeof(*device));
	if (!device)
		return fail_no_memory();
	device->info.limits = &device->limits;
	device->info.port_attributes = &device->port;
	device->info.pd = options.adopt;
	device->adopted = options.adopt;
	device->reads_events = !options.adopt || options.flags & ADV_DEVICE_TAKE_EVENTS;

	if (options.adopt)
		error = use_context(device, options.adopt->context, options.port, &wish);
	else
		error = search(device, &options, &wish);
	if (error)
		goto free_device;
	if (device->network == NETWORK_IWARP)
		device->info.gid =
			options.host ? host_to_gid(&route.source) : host_find_interface(device);
	if (device->reads_events && (error = set_nonblocking(device->info.context->async_fd)))
		goto release;
	pthread_mutex_init(&device->lock, NULL);
	list_init(&device->engines);
	*result = device;
	return 0;

release:
	release_verbs(device);
free_device:
	free(device);
	return error;
}

int adv_device_close(struct adv_device *device)
{
	int error;

	if (!device)
		return 0;
	if (atomic_load(&device->users))
		return fail(-EBUSY, "%s still has %u engines or pools; destroy them first",
			    device->info.name, atomic_load(&device->users));
	error = release_verbs(device);
	if (error)
		return error;
	pthread_mutex_destroy(&device->lock);
	free(device);
	return 0;
}

const struct adv_device_info *adv_device_query(const struct adv_device *device)
{
	return &device->info;
}

int device_xrcd(struct adv_device *device, struct ibv_xrcd **xrcd)
{
	struct ibv_xrcd_init_attr attributes = {
		.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
		.fd = -1,
		.oflags = O_CREAT,
	};
	int error = 0;

	pthread_mutex_lock(&device->lock);
	if (!device->xrcd)
		device->xrcd = ibv_open_xrcd(device->info.context, &attributes);
	if (!device->xrcd)
		error = fail_errno("cannot open an XRC domain on %s", device->info.name);
	*xrcd = device->xrcd;
	pthread_mutex_unlock(&device->lock);
	return error;
}
