/* The simulated wire: batches, queues, faults, and packets in flight in order of arrival. */
#include "network.h"

#include "device/core/node.h"
#include "device/roce/port.h"
#include "device/roce/roce.h"
#include "device/verbs/sq.h"
#include "require.h"

#define FRAMING_BYTES 66U /* Ethernet, IPv4 and UDP */
#define SHORTEST_STEP_NS (2 * NS_PER_US)
#define LONGEST_STEP_NS (100 * NS_PER_US)

struct flight {
	uint64_t due_ns, serial;
	uint32_t from, to, length;
	char bytes[];
};

struct network network;

static struct flight **heap, *batch[MAX_SEGMENTS];
static uint32_t heap_count, heap_capacity, batch_count;
static uint64_t serials, step_ns, busy_until_ps[HOSTS];

union ibv_gid host_gid(uint32_t host, bool ipv6)
{
	const uint8_t address[] = { 192, 0, 2, (uint8_t)(host + 1) };

	return ipv6 ? (union ibv_gid){ .raw = { 0x20, 0x01, 0x0d, 0xb8, [15] = address[3] } }
		    : gid_from_ipv4(address);
}

struct flow host_flow(uint32_t from, uint32_t to)
{
	return (struct flow){ host_gid(from, network.ipv6), host_gid(to, network.ipv6),
			      .ifindex = 1 };
}

static bool earlier(const struct flight *a, const struct flight *b)
{
	return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->serial < b->serial;
}

static void heap_push(struct flight *flight)
{
	uint32_t at = heap_count++;

	if (heap_count > heap_capacity) {
		heap_capacity = 2 * heap_count;
		heap = reallocarray(heap, heap_capacity, sizeof(struct flight *));
		require(heap);
	}
	flight->serial = serials++;
	for (; at && earlier(flight, heap[(at - 1) / 2]); at = (at - 1) / 2)
		heap[at] = heap[(at - 1) / 2];
	heap[at] = flight;
}

static struct flight *heap_pop(void)
{
	struct flight *first = heap[0], *last = heap[--heap_count];
	uint32_t at = 0;

	for (uint32_t child; (child = 2 * at + 1) < heap_count; at = child) {
		child += child + 1 < heap_count && earlier(heap[child + 1], heap[child]);
		if (!earlier(heap[child], last))
			break;
		heap[at] = heap[child];
	}
	heap[at] = last;
	return first;
}

void network_reset(uint64_t seed, const struct path *path)
{
	while (heap_count)
		free(heap[--heap_count]);
	while (batch_count)
		free(batch[--batch_count]);
	network = (struct network){ NS_PER_S, { seed }, .socket_bytes = 4 * MIB };
	step_ns = SHORTEST_STEP_NS;
	for (uint32_t host = 0; host < HOSTS; host++) {
		network.to[host] = *path;
		busy_until_ps[host] = 0;
	}
}

static bool happens(uint32_t in_a_thousand)
{
	return in_a_thousand && random_up_to(&network.random, 999) < in_a_thousand;
}

/* When the packet has passed the path's narrowest place, or 0 if it finds no room there. */
static uint64_t pass_queue(uint32_t to, uint32_t length)
{
	struct path *path = &network.to[to];
	uint64_t now_ps = network.now_ns * 1000, start_ps = max_u64(now_ps, busy_until_ps[to]);

	if (!path->megabytes_per_s)
		return network.now_ns;
	if (path->queue_bytes &&
	    (start_ps - now_ps) * path->megabytes_per_s / 1000000 + length > path->queue_bytes) {
		path->overflowed++;
		return 0;
	}
	busy_until_ps[to] = start_ps + (length + FRAMING_BYTES) * 1000000UL / path->megabytes_per_s;
	return busy_until_ps[to] / 1000;
}

static void launch_copy(const struct flight *original, uint64_t due_ns)
{
	const struct path *path = &network.to[original->to];
	struct flight *copy = malloc(sizeof(*copy) + original->length);

	require(copy);
	memcpy(copy, original, sizeof(*copy) + original->length);
	copy->due_ns = due_ns;
	if (happens(path->reorder))
		copy->due_ns += random_up_to(&network.random, (uint32_t)path->reorder_ns);
	if (happens(path->corrupt)) {
		uint32_t bit = random_up_to(&network.random, copy->length * 8 - 1);

		copy->bytes[bit / 8] = (char)(copy->bytes[bit / 8] ^ 1 << bit % 8);
	}
	heap_push(copy);
}

static void launch(struct flight *flight)
{
	struct path *path = &network.to[flight->to];
	bool fits = !path->largest_packet_bytes || flight->length <= path->largest_packet_bytes;
	uint64_t passed_ns = fits ? pass_queue(flight->to, flight->length) : 0;

	path->offered++;
	if (passed_ns && !happens(path->drop))
		for (uint32_t copies = 1 + happens(path->duplicate); copies; copies--)
			launch_copy(flight, passed_ns + path->delay_ns);
	free(flight);
}

static void seal(uint32_t from, uint32_t to, uint16_t identification, char *bytes, uint32_t length)
{
	struct flow flow = host_flow(from, to);

	icrc_seal(&(struct envelope){ &flow.local, &flow.remote, SOURCE_PORT }, identification,
		  bytes, length);
}

void wire_flush(void)
{
	for (uint32_t i = 0; i < batch_count; i++)
		launch(batch[i]);
	batch_count = 0;
}

void wire_send(const struct flow *flow, const struct packet *packet, const struct extents *memory,
	       uint32_t offset)
{
	uint32_t length = packet_bytes(packet);
	struct flight *flight = malloc(sizeof(*flight) + length);
	struct packet sent = { 0 };

	require(flight);
	*flight = (struct flight){ .from = flow->local.raw[15] - 1U,
				   .to = flow->remote.raw[15] - 1U,
				   .length = length };
	require(flight->from < HOSTS && flight->to < HOSTS);

	char *payload = packet_encode(packet, flight->bytes);

	if (packet->payload_bytes)
		extents_gather(memory, offset, payload, packet->payload_bytes);
	require(packet_decode(&sent, flight->bytes, length));
	if (network.tap && !network.tap(flight->to, &sent)) {
		free(flight);
		return;
	}
	if (batch_count == MAX_SEGMENTS || (batch_count && batch[0]->to != flight->to))
		wire_flush();
	seal(flight->from, flight->to, (uint16_t)batch_count, flight->bytes, length);
	batch[batch_count++] = flight;
}

void network_send(uint32_t from, uint32_t to, const struct packet *packet)
{
	struct flow flow = host_flow(from, to);
	struct extents memory = {
		1, { { .address = (uintptr_t)packet->payload, .length = packet->payload_bytes } }
	};

	wire_send(&flow, packet, &memory, 0);
	wire_flush();
}

void network_inject(uint32_t from, uint32_t to, uint16_t identification, char *bytes,
		    uint32_t length)
{
	struct flow flow = host_flow(to, from);

	if (length >= BTH_BYTES + ICRC_BYTES)
		seal(from, to, identification, bytes, length);
	node_lock();
	roce_take(&flow, SOURCE_PORT, bytes, length, network.now_ns);
	wire_flush();
	node_unlock();
}

static void arrive(const struct flight *flight)
{
	struct flow flow = host_flow(flight->to, flight->from);
	struct envelope envelope = { &flow.remote, &flow.local, SOURCE_PORT };
	struct packet packet = { 0 };

	if (!network.to[flight->to].peer)
		roce_take(&flow, SOURCE_PORT, flight->bytes, flight->length, network.now_ns);
	else if ((uint32_t)icrc_check(&envelope, flight->bytes, flight->length) < MAX_SEGMENTS &&
		 packet_decode(&packet, flight->bytes, flight->length))
		network.to[flight->to].peer(&packet);
}

bool wire_receive(bool by_program, bool *more)
{
	uint32_t count = 0;

	(void)by_program;
	for (; count < MAX_SEGMENTS && heap_count && heap[0]->due_ns <= network.now_ns; count++) {
		struct flight *flight = heap_pop();

		arrive(flight);
		free(flight);
	}
	*more = false;
	return count;
}

/* Steps lengthen while nothing happens, so that long silences are cheap. */
void network_step(void)
{
	uint64_t next_ns = network.now_ns + step_ns, before = serials - heap_count;

	/* On a real wire, a packet left in the batch would wait for the next one. */
	require(!batch_count);
	if (heap_count && heap[0]->due_ns < next_ns)
		next_ns = max_u64(heap[0]->due_ns, network.now_ns + SHORTEST_STEP_NS);
	network.now_ns = next_ns;
	node_lock();
	shard_retry(COMMON_SHARD, true);
	node_unlock();
	step_ns = serials - heap_count != before ? SHORTEST_STEP_NS
						 : min_u64(2 * step_ns, LONGEST_STEP_NS);
}

void network_run(uint64_t duration_ns)
{
	for (uint64_t end_ns = network.now_ns + duration_ns; network.now_ns < end_ns;)
		network_step();
}

int wire_open(void)
{
	store_relaxed(&COMMON_SHARD->has_sockets, true);
	return 0;
}

void port_show_headers(void)
{
}

uint64_t wire_now_ns(void)
{
	return network.now_ns;
}

uint32_t wire_buffer_bytes(void)
{
	return network.socket_bytes;
}

void wire_close(bool in_child)
{
	(void)in_child;
}
