/* Memory is freed as soon as its operation is reported, so a sanitizer sees any later touch. */
#include "workload.h"

#include <errno.h>
#include <string.h>

#define NEIGHBOURS 6
#define BYTES_MAX (40 * KIB)
#define RECEIVES 3
#define PEER_TIMEOUT_NS (400 * NS_PER_MS)

enum job_kind { JOB_SEND, JOB_WRITE, JOB_READ, JOB_ADD, JOB_RECEIVE };

struct job {
	enum job_kind kind;
	uint32_t from, to, length;
	uint64_t turn; /* of the receive that this is, or that took it */
	uint8_t *memory;
	struct region region; /* at `to`, for this job alone */
	bool started, reported, revoked, delivered;
	int error;
	struct list node; /* of a receive */
};

static struct node {
	struct list receives;
	uint32_t posted;
	bool upset;
	uint64_t sum, adds_started, adds_done;
	struct region sum_region;
	uint64_t last_turns[NEIGHBOURS];
} * nodes;

static struct workload plan;
static struct workload_totals totals;
static struct job *jobs;
static uint64_t turns, outstanding;

struct protocol_config workload_config(uint32_t lanes)
{
	return (struct protocol_config){
		.peer_timeout_ns = PEER_TIMEOUT_NS,
		.unexpected_bytes = 20 * KIB,
		.early_bytes = 32 * KIB,
		.mtu_bytes = 1024,
		.receive_depth = 64,
		.lanes = lanes,
		.ring_messages = 2,
		.eager_bytes = 6 * KIB,
		.lone_eager_bytes = 12 * KIB,
		.flags = lanes ? ADV_ENDPOINT_ORDERED : 0,
	};
}

static uint8_t pattern(const struct job *job, size_t at)
{
	return (uint8_t)((size_t)(job - jobs) * 131 + at + at / 251);
}

static void *patterned(const struct job *job, bool filled)
{
	uint8_t *memory = calloc(1, job->length + !job->length);

	require(memory);
	for (size_t at = 0; filled && at < job->length; at++)
		memory[at] = pattern(job, at);
	return memory;
}

static void check_bytes(const struct job *job, const uint8_t *memory, size_t length)
{
	for (size_t at = 0; at < length; at++)
		require(memory[at] == pattern(job, at));
}

static struct adv_operation describe(struct job *job, struct iovec *iov)
{
	uint32_t cut = network_random(job->length + 1);

	iov[0] = (struct iovec){ job->memory, cut };
	iov[1] = (struct iovec){ job->memory + cut, job->length - cut };
	return (struct adv_operation){ .iov = iov, .iov_count = 2, .context = job };
}

static void close_region(struct job *job)
{
	if (!job->region.memory)
		return;
	index_remove(&network.ports[job->to].regions, &job->region.entry);
	protocol_revoke(&network.ports[job->to].protocol, &job->region);
	require(!job->region.users);
	free(job->region.memory);
	job->region.memory = NULL;
}

static int start_remote(struct job *job, struct adv_operation operation)
{
	struct protocol *protocol = &network.ports[job->from].protocol;
	uint64_t key = (uint64_t)(job - jobs), cut = network_random(job->length + 1), one = 1;
	struct adv_span spans[] = { { 0, cut, key }, { cut, job->length - cut, key } };

	operation.spans = spans;
	operation.span_count = 2;
	if (job->kind == JOB_ADD) {
		const struct adv_atomic add = { ADV_ATOMIC_SUM, ADV_UINT64, .fetch = operation.iov,
						.fetch_count = 2 };

		nodes[job->to].adds_started++;
		operation.iov = &(struct iovec){ &one, 8 };
		operation.iov_count = operation.span_count = 1;
		spans[0] = (struct adv_span){ 0, 8, UINT64_MAX };
		return protocol_atomic(protocol, &operation, &add, 8);
	}
	job->region = (struct region){ .memory = patterned(job, job->kind == JOB_READ),
				       .length = job->length,
				       .flags = ADV_REGION_READ | ADV_REGION_WRITE };
	index_add(&network.ports[job->to].regions, &job->region.entry, key, 0);
	return (job->kind == JOB_READ ? protocol_read : protocol_write)(protocol, &operation,
									job->length);
}

/* None, one that fits the header, and one that does not. */
static uint64_t data_of(uint64_t tag)
{
	return tag % 3 ? tag << (tag % 3 - 1) * 32 : 0;
}

static void start(struct job *job)
{
	static const uint32_t levels[] = { 0, 0, ADV_OP_TRANSMITTED, ADV_OP_DELIVERED };
	static const uint32_t sizes[] = { 9, 9, 1100, 8 * KIB, BYTES_MAX };
	uint32_t neighbour = network_random(NEIGHBOURS), kind = network_random(8);
	struct adv_operation operation;
	struct protocol *protocol;
	struct iovec iov[2];

	/* Endpoint 0 is everybody's neighbour, and so hears from all. */
	job->from = network_random(network.count);
	job->to = neighbour ? (job->from + neighbour - 1) % network.count : 0;
	job->kind = kind <= JOB_ADD ? kind : JOB_SEND;
	job->length =
		job->kind == JOB_ADD ? 8 : network_random(sizes[network_random(ARRAY_SIZE(sizes))]);
	job->memory = patterned(job, job->kind <= JOB_WRITE);
	protocol = &network.ports[job->from].protocol;
	operation = describe(job, iov);
	operation.peer = job->to;
	if (job->to >= protocol->by_number.capacity || !protocol->by_number.at[job->to]) {
		struct adv_address address = network_address(&network.ports[job->to]);

		require(!protocol_set_peer(protocol, job->to, &address));
	}
	if (job->kind == JOB_SEND) {
		operation.flags = ADV_OP_TAGGED | levels[network_random(ARRAY_SIZE(levels))];
		operation.tag = (uint64_t)(job - jobs);
		operation.data = data_of(operation.tag);
		operation.flags |= operation.data ? ADV_OP_DATA : 0;
		operation.flags |= network_random(20) ? 0 : ADV_OP_FENCE;
		require(!protocol_send(protocol, &operation, job->length));
	} else {
		require(!start_remote(job, operation));
	}
	job->started = true;
	outstanding++;
}

static void post_receive(uint32_t number)
{
	struct job *job = calloc(1, sizeof(*job));
	struct adv_operation operation;
	struct iovec iov[2];

	require(job);
	*job = (struct job){ .kind = JOB_RECEIVE, .to = number, .turn = ++turns };
	job->length = network_random(8) ? BYTES_MAX : network_random(BYTES_MAX / 2);
	job->memory = malloc(job->length + 1);
	list_append(&nodes[number].receives, &job->node);
	nodes[number].posted++;
	operation = describe(job, iov);
	operation.flags = ADV_OP_TAGGED;
	operation.peer = ADV_ANY_PEER;
	operation.ignore = UINT64_MAX;
	require(!protocol_receive(&network.ports[number].protocol, &operation, job->length));
}

static void free_receive(struct job *receive)
{
	nodes[receive->to].posted--;
	list_remove(&receive->node);
	free(receive->memory);
	free(receive);
}

static void check_receive(const struct job *receive, const struct adv_result *result)
{
	struct job *message;

	require(result->tag < plan.operations);
	message = &jobs[result->tag];
	require(message->kind == JOB_SEND && message->to == receive->to && !message->turn);
	message->turn = receive->turn;
	if (result->error && result->error != -EMSGSIZE)
		return;
	require(result->length == min_u32(message->length, receive->length));
	require(result->length + result->lost_bytes == message->length);
	require(!result->error == !result->lost_bytes);
	require(result->data == data_of(result->tag));
	check_bytes(message, receive->memory, result->length);
	message->delivered = true;
	totals.delivered++;
}

static void end(struct job *job, int error)
{
	require(!job->reported);
	job->reported = true;
	job->error = error;
	outstanding--;
	totals.failed += !!error;
	if (!error && !plan.trusting) {
		if (job->kind == JOB_READ)
			check_bytes(job, job->memory, job->length);
		if (job->kind == JOB_WRITE && !job->revoked)
			check_bytes(job, (uint8_t *)job->region.memory, job->length);
		nodes[job->to].adds_done += job->kind == JOB_ADD;
	}
	close_region(job);
	free(job->memory);
}

static void attend(struct port *port, bool hurries)
{
	const struct adv_endpoint_info *counts = &port->protocol.counts;

	for (const struct adv_result *first; (first = results_first(&port->results));) {
		struct adv_result result = *first;
		struct job *job = result.context;

		results_drop_first(&port->results);
		if (job && job->kind == JOB_RECEIVE) {
			if (!plan.trusting)
				check_receive(job, &result);
			free_receive(job);
		} else if (job) {
			end(job, result.error);
		}
	}
	while (nodes[port->number].posted < RECEIVES && (hurries || !network_random(400)))
		post_receive(port->number);
	require(counts->early_bytes <= network.config.early_bytes);
	require(counts->lanes <= network.config.lanes);
	totals.unexpected_peak_bytes =
		max_u64(totals.unexpected_peak_bytes, counts->unexpected_bytes);
}

static void forget_life(struct port *port)
{
	list_for_each(node, &nodes[port->number].receives)
		free_receive(container_of(node, struct job, node));
	for (struct job *job = jobs; outstanding && job < jobs + plan.operations; job++)
		if (job->started && !job->reported && job->from == port->number)
			end(job, -ECANCELED);
}

static void upset(void)
{
	struct port *port = &network.ports[1 + network_random(network.count - 1)];

	nodes[port->number].upset = true;
	if (network_random(2)) {
		port->cut_until_ns = network.now_ns + network_random(2 * PEER_TIMEOUT_NS);
		return;
	}
	network_restart(port);
	forget_life(port);
}

static void step(bool hurries)
{
	network_step();
	for (struct port *port = network.ports; port < network.ports + network.count; port++)
		attend(port, hurries);
}

/* Between two that were left in peace nothing may fail. Between any two, order holds. */
static void check_books(void)
{
	for (const struct job *job = jobs; job < jobs + plan.operations; job++) {
		uint32_t neighbour =
			job->to ? 1 + (job->to + network.count - job->from) % network.count : 0;
		uint64_t *last_turn = &nodes[job->from].last_turns[neighbour];

		if (!nodes[job->from].upset && !nodes[job->to].upset) {
			require(!job->error || job->revoked);
			require(job->kind != JOB_SEND || job->delivered);
		}
		require(!job->turn || job->turn > *last_turn);
		*last_turn = job->turn ?: *last_turn;
	}
	for (const struct node *node = nodes; node < nodes + network.count; node++)
		require(node->adds_done <= node->sum && node->sum <= node->adds_started);
}

static bool is_quiet(void)
{
	for (struct port *port = network.ports; port < network.ports + network.count; port++)
		if (port->protocol.counts.active_peers || port->protocol.counts.unexpected_bytes)
			return false;
	return true;
}

static void settle(void)
{
	uint64_t deadline_ns = network.now_ns + 60 * NS_PER_S;

	while (outstanding) {
		require(network.now_ns < deadline_ns);
		step(true);
	}
	/* Timers alone are left, so the clock may leap. */
	for (uint32_t count = 1; !is_quiet(); count++) {
		require(network.now_ns < deadline_ns);
		network.now_ns += count > 500 && count % 4 == 0 ? 64 * STEP_NS : 0;
		network.now_ns += count > 1500 ? 640 * STEP_NS : 0;
		step(true);
	}
	require(!network.routes && !network.pins);
	check_books();
}

struct workload_totals workload_run(struct workload given)
{
	uint32_t started = 0;

	plan = given;
	totals = (struct workload_totals){ 0 };
	jobs = calloc(plan.operations, sizeof(*jobs));
	nodes = calloc(network.count, sizeof(*nodes));
	require(jobs && nodes);
	for (uint32_t i = 0; i < network.count; i++) {
		list_init(&nodes[i].receives);
		nodes[i].sum_region =
			(struct region){ .memory = (char *)&nodes[i].sum,
					 .length = 8,
					 .flags = ADV_REGION_READ | ADV_REGION_WRITE };
		index_add(&network.ports[i].regions, &nodes[i].sum_region.entry, UINT64_MAX, 0);
	}
	for (uint32_t count = 1; count <= plan.steps; count++) {
		while (started < (uint64_t)plan.operations * count / plan.steps)
			start(&jobs[started++]);
		if (started && !network_random(4)) {
			struct job *job = &jobs[started - 1 - network_random(min_u32(started, 50))];

			job->revoked |= job->region.memory != NULL;
			close_region(job);
		}
		if (network_random(plan.steps) < plan.upsets)
			upset();
		step(plan.trusting && count % 2);
	}
	if (!plan.trusting)
		settle();
	for (struct port *port = network.ports; port < network.ports + network.count; port++) {
		totals.resent += port->protocol.counts.packets_resent;
		totals.refused += port->protocol.counts.packets_refused;
		totals.lane_bytes += port->protocol.counts.lane_bytes;
		network_restart(port);
		forget_life(port);
	}
	free(jobs);
	free(nodes);
	return totals;
}
