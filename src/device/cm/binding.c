/* The port spaces. A port belongs to one process, and is shared there by Linux's rules. */
#include "device/cm/binding.h"

#include "device/cm/host.h"
#include "device/roce/interfaces.h"

#define FIRST_UNPRIVILEGED_PORT 1024
#define FIRST_EPHEMERAL_PORT 32768U
#define EPHEMERAL_PORTS 28232U

/*
 * A lock is a descriptor, and a program with a thousand connections has none to spare. Nothing is
 * steered by a connection's source port, so beyond this many locks it is only checked to be free.
 */
#define LOCKS_WORTH_SPARING 64U

static uint32_t lock_count;

#define for_each_sharer(other, service)                                       \
	for (struct cm_id * (other) = id_find(CM_BY_SERVICE, service); other; \
	     (other) = id_find_next(other, CM_BY_SERVICE))

static uint32_t service_of(const struct cm_id *id)
{
	return binding_service(id->source.port_space, id->source.port);
}

/* The two errors are Linux's. */
static int check_sharers(const struct cm_id *id, bool reuse_address)
{
	for_each_sharer(other, service_of(id)) {
		if (other == id || (reuse_address && other->reuse_address) ||
		    (id->one_family && other->one_family &&
		     id->source.family != other->source.family))
			continue;
		if (address_is_wildcard(&id->source) || address_is_wildcard(&other->source))
			return EADDRNOTAVAIL;
		if (address_equal(&id->source, &other->source))
			return EADDRINUSE;
	}
	return 0;
}

void binding_unlock(struct cm_id *id)
{
	if (id->port_lock < 0)
		return;
	host_unlock_port(id->port_lock);
	id->port_lock = -1;
	lock_count--;
}

/* One of the ids on a port holds its lock for all. */
static int find_lock(const struct cm_id *id)
{
	for_each_sharer(other, service_of(id))
		if (other->port_lock >= 0)
			return other->port_lock;
	return -1;
}

static int lock(struct cm_id *id)
{
	if (find_lock(id) >= 0)
		return 0;

	int result = host_lock_port(service_of(id));

	if (result < 0)
		return -result;
	id->port_lock = result;
	lock_count++;
	return 0;
}

static int take_given_port(struct cm_id *id)
{
	if (id->source.port < FIRST_UNPRIVILEGED_PORT && !host_allows_low_ports())
		return EACCES;

	int error = check_sharers(id, id->reuse_address);

	if (!error)
		error = lock(id);
	return error == EADDRINUSE && address_is_wildcard(&id->source) ? EADDRNOTAVAIL : error;
}

static int take_any_port(struct cm_id *id, bool passing)
{
	uint32_t start = (uint32_t)(node_random() % EPHEMERAL_PORTS);

	for (uint32_t i = 0; i < EPHEMERAL_PORTS; i++) {
		id->source.port = (uint16_t)(FIRST_EPHEMERAL_PORT + (start + i) % EPHEMERAL_PORTS);

		int error = id_find(CM_BY_SERVICE, service_of(id)) ? EADDRINUSE : lock(id);

		if (passing && lock_count > LOCKS_WORTH_SPARING)
			binding_unlock(id);
		if (error != EADDRINUSE)
			return error;
	}
	return EADDRNOTAVAIL;
}

static int find_device(struct cm_address *address, struct device **device)
{
	interfaces_refresh();

	union ibv_gid gid = address_gid(&address->ip);

	*device = address->family == AF_IB ? address_find_device(&gid, false)
					   : address_owner(&gid, address->scope);
	if (!*device)
		return EADDRNOTAVAIL;
	address->scope = address_make(&address->ip, 0, (*device)->ifindex).scope;
	return device_is_shown(*device) ? 0 : ENODEV;
}

/*
 * Linux gives loopback no device, and libraries bind there to learn nothing but that they can. A
 * server, which names its port, does get one, since many want it before they listen; and
 * so does an id for datagrams, which needs it to join a group.
 */
static bool leaves_device_open(const struct cm_id *id, const struct cm_address *address)
{
	struct cm_address loopback = address_loopback(gid_is_ipv4(&address->ip));

	return address_is_wildcard(address) ||
	       (!address->port && !id_is_datagram(id) && gid_equal(&address->ip, &loopback.ip));
}

/* As in Linux, an id of RDMA_PS_IB may take a port of TCP's space or of UDP's. */
static bool may_enter(const struct cm_id *id, uint16_t port_space)
{
	return port_space == id->port_space ||
	       (id->port_space == RDMA_PS_IB &&
		(port_space == RDMA_PS_TCP || port_space == RDMA_PS_UDP));
}

int binding_make(struct cm_id *id, const struct cm_address *given, bool passing)
{
	struct cm_address address = *given;
	struct device *device = NULL;

	address.port_space = address.port_space ?: id->port_space;
	if (id->state != CM_IDLE || !may_enter(id, address.port_space))
		return EINVAL;

	int error = leaves_device_open(id, &address) ? 0 : find_device(&address, &device);

	if (error)
		return error;
	if (!id->one_family_given)
		id->one_family = address.family == AF_INET ||
				 (address.family == AF_INET6 && host_binds_ipv6_only());
	id->source = address;
	error = address.port ? take_given_port(id) : take_any_port(id, passing);
	if (error) {
		id->source = (struct cm_address){ 0 };
		return error;
	}
	id_index(id, CM_BY_SERVICE, service_of(id));
	id->device = device;
	id->state = CM_BOUND;
	return 0;
}

int binding_subscribe(struct cm_id *id)
{
	int error = id_find(CM_BY_SUBSCRIPTION, service_of(id)) ? 0 : mad_listen(service_of(id));

	if (!error)
		id_index(id, CM_BY_SUBSCRIPTION, service_of(id));
	return error;
}

void binding_unsubscribe(struct cm_id *id)
{
	if (!id->entries[CM_BY_SUBSCRIPTION].previous)
		return;
	id_unindex(id, CM_BY_SUBSCRIPTION);
	if (!id_find(CM_BY_SUBSCRIPTION, service_of(id)))
		mad_unlisten(service_of(id));
}

int binding_listen(struct cm_id *id, uint32_t backlog)
{
	struct cm_address any = address_wildcard(AF_INET);
	int error = id->state == CM_IDLE ? binding_make(id, &any, false) : 0;

	if (!error && id->state != CM_BOUND)
		error = EINVAL;
	if (!error)
		error = check_sharers(id, false);
	if (!error)
		error = lock(id);
	if (!error)
		error = host_start();
	if (!error)
		error = binding_subscribe(id);
	if (error)
		return error;
	host_show_listening(find_lock(id));
	id->reuse_address = false;
	id->backlog = backlog && backlog < CM_MAX_BACKLOG ? backlog : CM_MAX_BACKLOG;
	id->state = CM_LISTENING;
	return 0;
}

void binding_release(struct cm_id *id)
{
	id_unindex(id, CM_BY_SERVICE);
	binding_unsubscribe(id);

	struct cm_id *heir = id->port_lock >= 0 ? id_find(CM_BY_SERVICE, service_of(id)) : NULL;

	if (heir) {
		heir->port_lock = id->port_lock;
		id->port_lock = -1;
	}
	binding_unlock(id);
}

static bool takes(const struct cm_id *listener, const struct cm_address *address)
{
	if ((listener->source.family == AF_IB) != (address->family == AF_IB))
		return false;
	if (!address_is_wildcard(&listener->source))
		return address_equal(&listener->source, address);
	return !listener->one_family || listener->source.family == address->family;
}

struct cm_id *binding_find_listener(uint16_t port_space, const struct cm_address *address)
{
	for_each_sharer(id, binding_service(port_space, address->port))
		if (id->state == CM_LISTENING && takes(id, address))
			return id;
	return NULL;
}
