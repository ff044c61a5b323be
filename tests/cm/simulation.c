/* Stands in for the wire, the devices and host/, and checks how the manager uses them. */
#include "simulation.h"

#include "device/cm/host.h"
#include "device/cm/timer.h"
#include "device/roce/interfaces.h"
#include "device/verbs/retry.h"

#include <assert.h>

#define NODE_NUMBER 5

struct sim sim;
struct node node = { .number = NODE_NUMBER };
static struct device devices[2];

union ibv_gid sim_ip(enum sim_address address)
{
	return gid_from_ipv4((uint8_t[]){ 192, 0, 2, (uint8_t)(1 + address) });
}

struct flow sim_flow(enum sim_address local, enum sim_address remote)
{
	return (struct flow){ .local = sim_ip(local), .remote = sim_ip(remote) };
}

void sim_start(uint64_t seed)
{
	sim = (struct sim){ .now_ns = NS_PER_S, .random = seed };
	for (int i = 0; i < 2; i++) {
		channel_init(&sim.channels[i], i);
		devices[i] = (struct device){ .next = i ? NULL : &devices[1],
					      .guid = htobe64(0x100 + (uint64_t)i),
					      .ifindex = (uint32_t)i + 1,
					      .present = true,
					      .active = true,
					      .mtu = i == SIM_JUMBO ? IBV_MTU_4096 : IBV_MTU_1024,
					      .gids = { sim_ip(i) } };
	}
}

bool sim_stop(void)
{
	command_close(&sim.channels[0]);
	command_close(&sim.channels[1]);
	sim_advance(CM_TIMEOUT_NS + CM_TIME_WAIT_NS);
	return !ids_count() && !sim.alarm_ns && !sim.locks && !sim.listeners && !sim.watched &&
	       !sim.readable[0] && !sim.readable[1];
}

void sim_advance(uint64_t duration_ns)
{
	uint64_t end_ns = sim.now_ns + duration_ns;

	while (sim.alarm_ns && sim.alarm_ns <= end_ns) {
		sim.now_ns = max_u64(sim.now_ns, sim.alarm_ns);
		timers_run();
	}
	sim.now_ns = end_ns;
}

struct sim_datagram sim_take(uint32_t place)
{
	assert(place < sim.queued);

	struct sim_datagram datagram = sim.queue[place];

	memmove(&sim.queue[place], &sim.queue[place + 1],
		(--sim.queued - place) * sizeof(datagram));
	return datagram;
}

void sim_deliver(const struct sim_datagram *datagram)
{
	struct flow flow = { .local = datagram->flow.remote, .remote = datagram->flow.local };

	if (address_owner(&flow.local, 0))
		cm_receive(&flow, datagram->mad);
}

void sim_deliver_all(void)
{
	/* Two ends that answered each other for ever would be a fault of the protocol. */
	for (uint32_t turns = 0; sim.queued; turns++) {
		struct sim_datagram datagram = sim_take(0);

		assert(turns < 16 * SIM_QUEUE);
		sim_deliver(&datagram);
	}
}

void sim_inject(const struct flow *flow, const struct cm_message *message)
{
	uint8_t mad[MAD_BYTES];

	cm_encode(message, mad);
	cm_receive(flow, mad);
}

uint64_t node_random(void)
{
	sim.random += 0x9e3779b97f4a7c15U;

	uint64_t mixed = (sim.random ^ sim.random >> 30) * 0xbf58476d1ce4e5b9U;

	return mixed ^ mixed >> 27;
}

struct device *devices_first(void)
{
	return devices;
}

bool device_is_shown(const struct device *device)
{
	return device->present;
}

int device_find_gid(const struct device *device, const union ibv_gid *gid)
{
	return gid_equal(&device->gids[0], gid) ? 0 : -1;
}

/* This host has no adv0. */
uint16_t device_lid_of(const union ibv_gid *gid)
{
	(void)gid;
	return 0;
}

uint8_t device_route(const struct device *device, const struct ibv_ah_attr *path, struct flow *flow)
{
	(void)device;
	(void)path;
	(void)flow;
	return 0;
}

void retry_tell(const char *format, ...)
{
	sim.told = format;
}

void interfaces_refresh(void)
{
}

uint32_t timeout_scale = 1;

void mad_send(const struct flow *flow, const void *mad)
{
	if (sim.queued == SIM_QUEUE)
		return;
	sim.queue[sim.queued].flow = *flow;
	memcpy(sim.queue[sim.queued++].mad, mad, MAD_BYTES);
}

int mad_listen(uint32_t service)
{
	assert(service & UINT16_MAX);
	sim.listeners++;
	return 0;
}

void mad_unlisten(uint32_t service)
{
	assert(service & UINT16_MAX && sim.listeners);
	sim.listeners--;
}

int host_start(void)
{
	return 0;
}

uint64_t host_now_ns(void)
{
	return sim.now_ns;
}

void host_set_alarm(uint64_t due_ns)
{
	sim.alarm_ns = due_ns;
}

int host_lock_port(uint32_t service)
{
	assert(service & UINT16_MAX);
	return sim.locks++;
}

void host_unlock_port(int lock)
{
	assert(lock >= 0 && sim.locks);
	sim.locks--;
}

void host_show_listening(int lock)
{
	assert(lock >= 0);
}

bool host_allows_low_ports(void)
{
	return false;
}

bool host_binds_ipv6_only(void)
{
	return false;
}

bool host_owns_qps(void)
{
	return false;
}

int host_move_qp(uint32_t qp_num, const struct ib_uverbs_qp_attr *attr)
{
	(void)qp_num;
	(void)attr;
	return EINVAL;
}

int host_route(struct cm_address *source, const struct cm_address *destination)
{
	if (!gid_is_ipv4(&destination->ip))
		return ENETUNREACH;
	if (address_is_wildcard(source))
		source->ip = sim_ip(SIM_JUMBO);
	return 0;
}

void host_announce_event(struct cm_channel *channel, bool first)
{
	assert(sim.readable[channel->fd] != first);
	sim.readable[channel->fd] = true;
}

void host_clear_readable(struct cm_channel *channel)
{
	sim.readable[channel->fd] = false;
}

void liveness_watch(struct cm_id *id, uint32_t node_number)
{
	assert(!id->liveness && node_number < NODE_SLOTS);
	id->liveness = (struct liveness *)&sim;
	sim.watched++;
}

void liveness_unwatch(struct cm_id *id)
{
	sim.watched -= !!id->liveness;
	id->liveness = NULL;
}
