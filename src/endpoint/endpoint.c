/* Makes and destroys endpoints, and names their peers. */
#include <sys/random.h>

#include "base/settings.h"
#include "common/options.h"
#include "endpoint/domain.h"

#define DEFAULT_PEER_TIMEOUT_NS (30 * NS_PER_S)
#define PEER_TIMEOUT_MIN_NS (10 * NS_PER_MS)
#define DEFAULT_UNEXPECTED_BYTES (64 * MIB)
#define DEFAULT_LANES 64
#define LANES_MAX 4096
#define EARLY_BYTES (16 * MIB)
#define EAGER_BYTES (64 * KIB)
#define LONE_EAGER_BYTES (256 * KIB)
#define RING_MESSAGES 64
#define LINGER_NS (2 * NS_PER_S)
#define KNOWN_FLAGS                                                                  \
	(ADV_ENDPOINT_NO_LANES | ADV_ENDPOINT_ORDERED | ADV_ENDPOINT_AWAIT_STOPPED | \
	 ADV_ENDPOINT_DEFER_LOSSES | ADV_ENDPOINT_ANY_PORT)

static int settle(const struct adv_domain *domain, struct adv_endpoint_options *options,
		  const struct adv_endpoint_options *given)
{
	bool foreign;
	int error;

	if ((error = options_copy(options, sizeof(*options), given)) ||
	    (error = option_check_flags(options->flags, "flags", KNOWN_FLAGS)) ||
	    (error = option_settle(&options->lanes, "lanes", DEFAULT_LANES, LANES_MAX)) ||
	    (error = timeout_check(options->peer_timeout_ns)))
		return error;
	if (!options->peer_timeout_ns)
		options->peer_timeout_ns =
			DEFAULT_PEER_TIMEOUT_NS * setting_number(SETTING_TIMEOUT_SCALE, 1);
	if (options->peer_timeout_ns < PEER_TIMEOUT_MIN_NS)
		return fail(-EINVAL, "peer_timeout_ns must be at least 10 ms");
	if (options->port > UINT16_MAX)
		return fail(-EINVAL, "a port is at most %d", UINT16_MAX);
	foreign = (options->send_queue && options->send_queue->domain != domain) ||
		  (options->receive_queue && options->receive_queue->domain != domain);
	for (size_t kind = 0; kind < RESULT_KINDS; kind++)
		foreign |= options->counters[kind] && options->counters[kind]->domain != domain;
	return foreign ? fail(-EINVAL, "an endpoint's queues and counters must be of its domain")
		       : 0;
}

static void count_users(const struct adv_endpoint *endpoint, int change)
{
	const struct adv_endpoint_options *options = &endpoint->options;

	if (options->send_queue)
		options->send_queue->users += (uint32_t)change;
	if (options->receive_queue)
		options->receive_queue->users += (uint32_t)change;
	for (size_t kind = 0; kind < RESULT_KINDS; kind++)
		if (options->counters[kind])
			options->counters[kind]->users += (uint32_t)change;
	endpoint->domain->objects += (uint32_t)change;
}

static int start(struct adv_endpoint *endpoint)
{
	const struct adv_endpoint_options *options = &endpoint->options;
	struct results *sends = options->send_queue ? &options->send_queue->results : NULL;
	struct results *receives = options->receive_queue ? &options->receive_queue->results : NULL;
	struct protocol_config config = {
		.queues = { [ADV_RESULT_SEND] = sends,
			    [ADV_RESULT_WRITE] = sends,
			    [ADV_RESULT_READ] = sends,
			    [ADV_RESULT_RECEIVE] = receives,
			    [ADV_RESULT_REMOTE_WRITE] = receives },
		.regions = &endpoint->domain->regions,
		.peer_timeout_ns = options->peer_timeout_ns,
		.unexpected_bytes = options->unexpected_bytes ?: DEFAULT_UNEXPECTED_BYTES,
		.early_bytes = EARLY_BYTES,
		.lanes = options->flags & ADV_ENDPOINT_NO_LANES ? 0 : options->lanes,
		.ring_messages = RING_MESSAGES,
		.eager_bytes = EAGER_BYTES,
		.lone_eager_bytes = LONE_EAGER_BYTES,
		.flags = options->flags,
	};
	int error;

	for (size_t kind = 0; kind < RESULT_KINDS; kind++)
		config.counters[kind] =
			options->counters[kind] ? &options->counters[kind]->counts : NULL;
	if (getrandom(&config.seed, sizeof(config.seed), 0) != sizeof(config.seed))
		return fail_errno("cannot draw the endpoint's random numbers");
	error = port_open(&endpoint->port, endpoint->domain->engine, &endpoint->protocol, &config);
	if (error)
		return error;
	if (options->port || options->flags & (ADV_ENDPOINT_AWAIT_STOPPED | ADV_ENDPOINT_ANY_PORT))
		error = listener_open(&endpoint->listener,
				      adv_device_query(adv_engine_device(endpoint->domain->engine)),
				      options, &config.address);
	error = error ?: protocol_open(&endpoint->protocol, &config);
	if (error) {
		listener_close(&endpoint->listener);
		port_close(&endpoint->port);
		return error;
	}
	list_append(&endpoint->domain->endpoints, &endpoint->node);
	count_users(endpoint, 1);
	return 0;
}

int adv_endpoint_create(struct adv_domain *domain, const struct adv_endpoint_options *options,
			struct adv_endpoint **result)
{
	struct adv_endpoint *endpoint = calloc(1, sizeof(*endpoint));
	int error = endpoint ? settle(domain, &endpoint->options, options) : fail_no_memory();

	if (!error) {
		endpoint->domain = domain;
		domain_enter(domain);
		error = start(endpoint);
		domain->changed = true;
		domain_leave(domain);
	}
	if (error)
		free(endpoint);
	else
		*result = endpoint;
	return error;
}

static bool is_settled(void *subject)
{
	return protocol_settle(subject);
}

int adv_endpoint_destroy(struct adv_endpoint *endpoint)
{
	uint64_t deadline_ns = clock_now_ns() + LINGER_NS, now_ns;
	struct adv_domain *domain;
	int error = -EINTR;

	if (!endpoint)
		return 0;
	domain = endpoint->domain;
	domain_enter(domain);
	while (error == -EINTR && (now_ns = clock_now_ns()) < deadline_ns)
		error = domain_wait(domain, deadline_ns - now_ns, is_settled, &endpoint->protocol);
	list_remove(&endpoint->node);
	protocol_close(&endpoint->protocol);
	port_close(&endpoint->port);
	count_users(endpoint, -1);
	domain_leave(domain);
	listener_close(&endpoint->listener);
	free(endpoint);
	return error ? fail(-ETIMEDOUT, "a peer has not acknowledged all that was sent to it") : 0;
}

void adv_endpoint_address(const struct adv_endpoint *endpoint, struct adv_address *address)
{
	*address = endpoint->protocol.config.address;
}

int adv_endpoint_query(struct adv_endpoint *endpoint, struct adv_endpoint_info *info)
{
	struct adv_endpoint_info all;

	domain_enter(endpoint->domain);
	all = endpoint->protocol.counts;
	domain_leave(endpoint->domain);
	all.ipv4 = endpoint->listener.ipv4;
	all.port = endpoint->listener.port;
	return info_copy(info, &all, sizeof(all));
}

int adv_endpoint_set_peer(struct adv_endpoint *endpoint, uint32_t peer,
			  const struct adv_address *address)
{
	int error;

	if (peer >= ADV_PEERS_MAX)
		return fail(-EINVAL, "a peer's number must be below %u, and %u is not",
			    ADV_PEERS_MAX, peer);
	domain_enter(endpoint->domain);
	error = protocol_set_peer(&endpoint->protocol, peer, address);
	endpoint->domain->changed = true;
	domain_leave(endpoint->domain);
	return error;
}
