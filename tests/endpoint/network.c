/* The port of the simulation: datagrams that suffer, and lanes that check every key. */
#include "network.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define SLOTS 64 /* steps for which a packet may be on its way */
#define LANE_WRITES 3

struct datagram {
	struct datagram *next;
	uint32_t to, length;
	uint8_t bytes[];
};

struct port_pin {
	struct index_entry entry;
	struct iovec memory;
};

struct port_lane {
	struct index_entry entry;
	struct list node;
	struct port *port;
	struct lane *owner;
	uint64_t other_end;
	struct port_pin *ring;
	uint32_t count;
	struct write {
		const uint8_t *from;
		uint64_t pin; /* 0 for a packet, which `from` has a copy of */
		struct adv_span to;
		bool last;
	} writes[LANE_WRITES];
};

enum { PINS, LANES };

struct network network;
static struct datagram *slots[SLOTS], **slot_ends[SLOTS];
static struct index handles;
static struct list lanes;
static uint64_t next_handle, draws;

void network_give_up(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: with seed %llu, not true: %s\n", file, line,
		(unsigned long long)network.seed, condition);
	abort();
}

uint32_t network_random(uint32_t bound)
{
	return (uint32_t)(mix_bits(mix_bits(network.seed, 0), ++draws) % bound);
}

static bool chance(uint32_t percent)
{
	return percent && network_random(100) < percent;
}

static bool is_cut(const struct port *port)
{
	return port->cut_until_ns > network.now_ns || port->stopped;
}

struct adv_address network_address(const struct port *port)
{
	struct adv_address address = { 0 };

	memcpy(address.bytes, &port->number, 4);
	memcpy(address.bytes + 4, &port->life, 4);
	return address;
}

static void begin_life(struct port *port)
{
	struct protocol_config config = network.config;

	port->life++;
	port->cut_until_ns = 0;
	config.port = port;
	for (size_t kind = 0; kind < ADV_RESULT_REMOTE_READ; kind++)
		config.queues[kind] = &port->results;
	config.regions = &port->regions;
	config.address = network_address(port);
	config.seed = network_random(UINT32_MAX);
	require(!protocol_open(&port->protocol, &config));
}

static void end_life(struct port *port)
{
	port->cut_until_ns = UINT64_MAX;
	protocol_close(&port->protocol);
	results_truncate(&port->results, 0);
	require(!port->results.promised);
}

void network_restart(struct port *port)
{
	end_life(port);
	begin_life(port);
}

void network_open(uint32_t count)
{
	network.ports = calloc(count, sizeof(struct port));
	network.count = count;
	network.now_ns = NS_PER_S;
	draws = 0;
	list_init(&lanes);
	require(network.ports && index_open(&handles));
	for (size_t slot = 0; slot < SLOTS; slot++)
		slot_ends[slot] = &slots[slot];
	for (uint32_t i = 0; i < count; i++) {
		network.ports[i].number = i;
		require(index_open(&network.ports[i].regions));
		begin_life(&network.ports[i]);
	}
}

static void deliver(size_t slot, bool arrives)
{
	for (struct datagram *datagram; (datagram = slots[slot]); free(datagram)) {
		slots[slot] = datagram->next;
		if (arrives && !is_cut(&network.ports[datagram->to]))
			protocol_input(&network.ports[datagram->to].protocol, datagram->bytes,
				       datagram->length);
	}
	slot_ends[slot] = &slots[slot];
}

void network_close(void)
{
	for (struct port *port = network.ports; port < network.ports + network.count; port++) {
		end_life(port);
		free(port->results.ring);
		index_close(&port->regions);
	}
	for (size_t slot = 0; slot < SLOTS; slot++)
		deliver(slot, false);
	require(!network.routes && !network.pins && list_empty(&lanes));
	index_close(&handles);
	free(network.ports);
}

static bool holds(uint64_t key, uintptr_t address, uint64_t length)
{
	const struct port_pin *pin = (struct port_pin *)index_find(&handles, key, PINS);
	uintptr_t offset = pin ? address - (uintptr_t)pin->memory.iov_base : 0;

	return pin && offset <= pin->memory.iov_len && length <= pin->memory.iov_len - offset;
}

/* Carries out its oldest write. The source must be registered for as long as that is posted. */
static void step_lane(struct port_lane *lane)
{
	const struct port_lane *other = (void *)index_find(&handles, lane->other_end, LANES);
	struct write write = lane->writes[0];

	require(!write.pin || holds(write.pin, (uintptr_t)write.from, write.to.length));
	if (!other || is_cut(lane->port) || is_cut(other->port) || chance(network.lane_trouble) ||
	    !holds(write.to.key, write.to.address, write.to.length)) {
		lane_failed(lane->owner);
		return;
	}
	/* A packet may land back to front, in several steps. */
	if (!write.pin && chance(4 * network.reordering)) {
		uint64_t rest = lane->writes[0].to.length = network_random(write.to.length + 1);

		memcpy((uint8_t *)write.to.address + rest, write.from + rest,
		       write.to.length - rest);
		return;
	}
	memcpy((void *)write.to.address, write.from, write.to.length);
	if (!write.pin)
		free((void *)write.from);
	memmove(lane->writes, lane->writes + 1, --lane->count * sizeof(write));
	if (write.last)
		lane_written(lane->owner);
	lane_resume(lane->owner);
}

void network_step(void)
{
	network.now_ns += STEP_NS;
	deliver(network.now_ns / STEP_NS % SLOTS, true);
	list_for_each(node, &lanes)
		if (container_of(node, struct port_lane, node)->count)
			step_lane(container_of(node, struct port_lane, node));
	for (struct port *port = network.ports; port < network.ports + network.count; port++) {
		if (port->stopped)
			continue;
		if (chance(network.sleep))
			protocol_leave_rings(&port->protocol);
		else
			protocol_poll_rings(&port->protocol);
		if (protocol_deadline_ns(&port->protocol) <= network.now_ns)
			protocol_tick(&port->protocol, network.now_ns);
		if (protocol_wants_flush(&port->protocol))
			protocol_flush(&port->protocol);
	}
}

#define UNUSED __attribute__((unused))

uint64_t port_now_ns(UNUSED struct port *port)
{
	return network.now_ns;
}

int port_identify(UNUSED struct port *port, const struct adv_address *address,
		  struct identity *identity)
{
	uint32_t number;

	memcpy(&number, address->bytes, sizeof(number));
	*identity = (struct identity){ .host = { number / 2 }, .queue = number };
	return number < network.count ? 0 : -EPROTO;
}

int port_route_open(struct port *port, const struct adv_address *address, struct port_route **route)
{
	struct identity identity;

	if (port_identify(port, address, &identity))
		return -EPROTO;
	*route = (struct port_route *)&network.ports[identity.queue];
	network.routes++;
	return 0;
}

void port_route_close(UNUSED struct port_route *route)
{
	network.routes--;
}

bool port_route_is_stopped(struct port_route *route, UNUSED const struct adv_address *address)
{
	return ((struct port *)route)->stopped;
}

void port_route_heard(UNUSED struct port_route *route)
{
}

uint8_t *port_reserve(struct port *port, uint32_t bytes)
{
	require(bytes <= network.config.mtu_bytes);
	return chance(network.port_full) ? NULL : port->packet;
}

bool port_send(struct port *port, struct port_route *route, uint32_t bytes, UNUSED bool more)
{
	if (chance(network.port_full))
		return false;
	if (network.meddle)
		network.meddle(port->packet, &bytes);
	for (int copies = is_cut(port) || chance(network.loss) ? 0
							       : 1 + chance(network.duplication);
	     copies; copies--) {
		struct datagram *datagram = malloc(sizeof(*datagram) + bytes);
		size_t delay = 1 + (chance(network.reordering) ? network_random(SLOTS - 1) : 0);
		size_t slot = (network.now_ns / STEP_NS + delay) % SLOTS;

		require(datagram);
		*datagram = (struct datagram){ NULL, ((struct port *)route)->number, bytes };
		memcpy(datagram->bytes, port->packet, bytes);
		*slot_ends[slot] = datagram;
		slot_ends[slot] = &datagram->next;
	}
	return true;
}

void port_flush(UNUSED struct port *port)
{
}

struct port_lane *port_lane_open(struct port *port, struct lane *owner, struct adv_address *address)
{
	struct port_lane *lane = chance(network.lane_trouble) ? NULL : malloc(sizeof(*lane));

	if (!lane)
		return NULL;
	*lane = (struct port_lane){ .port = port, .owner = owner };
	index_add(&handles, &lane->entry, ++next_handle, LANES);
	list_append(&lanes, &lane->node);
	*address = (struct adv_address){ 0 };
	memcpy(address->bytes, &next_handle, sizeof(next_handle));
	return lane;
}

bool port_lane_connect(struct port_lane *lane, const struct adv_address *address)
{
	memcpy(&lane->other_end, address->bytes, sizeof(lane->other_end));
	return !chance(network.lane_trouble);
}

void port_lane_close(struct port_lane *lane)
{
	for (uint32_t i = 0; i < lane->count; i++)
		if (!lane->writes[i].pin)
			free((void *)lane->writes[i].from);
	if (lane->ring) {
		free(lane->ring->memory.iov_base);
		port_unpin(lane->ring);
	}
	index_remove(&handles, &lane->entry);
	list_remove(&lane->node);
	free(lane);
}

uint64_t port_lane_write(struct port_lane *lane, const void *from, struct port_pin *pin,
			 const struct adv_span *to, bool last)
{
	struct adv_span part = { to->address, min_u64(to->length, 8 * KIB), to->key };

	if (lane->count == LANE_WRITES)
		return 0;
	lane->writes[lane->count++] =
		(struct write){ from, pin->entry.key, part, last && part.length == to->length };
	return part.length;
}

uint8_t *port_lane_ring(struct port_lane *lane, uint32_t bytes, struct adv_span *window)
{
	struct iovec memory = { malloc(bytes), bytes };

	require(memory.iov_base && !lane->ring);
	memset(memory.iov_base, 0xff, bytes);
	lane->ring = port_pin(lane->port, &memory, window);
	if (lane->ring)
		return memory.iov_base;
	free(memory.iov_base);
	return NULL;
}

bool port_lane_send(struct port_lane *lane, const struct adv_span *to, UNUSED bool more)
{
	uint8_t *copy;

	if (lane->count == LANE_WRITES)
		return false;
	copy = malloc(to->length);
	require(copy);
	memcpy(copy, lane->port->packet, to->length);
	lane->writes[lane->count++] = (struct write){ .from = copy, .to = *to };
	return true;
}

struct port_pin *port_pin(UNUSED struct port *port, const struct iovec *memory,
			  struct adv_span *window)
{
	struct port_pin *pin = chance(network.lane_trouble) ? NULL : malloc(sizeof(*pin));

	if (!pin)
		return NULL;
	pin->memory = *memory;
	index_add(&handles, &pin->entry, ++next_handle, PINS);
	if (window)
		*window = (struct adv_span){ (uintptr_t)memory->iov_base, memory->iov_len,
					     next_handle };
	network.pins++;
	return pin;
}

void port_unpin(struct port_pin *pin)
{
	index_remove(&handles, &pin->entry);
	network.pins--;
	free(pin);
}
