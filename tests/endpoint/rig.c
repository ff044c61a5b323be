/* Sets the fixture up, and takes it down. */
#include "rig.h"

struct end ends[ENDS];
bool with_lanes;
uint8_t *source, *sink;

void rig_remake(int number, struct adv_endpoint_options options)
{
	struct end *end = &ends[number];

	OK(adv_endpoint_destroy(end->endpoint));
	options.size = sizeof(options);
	options.send_queue = end->sends;
	options.receive_queue = end->receives;
	options.flags |= with_lanes ? 0 : ADV_ENDPOINT_NO_LANES;
	options.peer_timeout_ns = options.peer_timeout_ns ?: PATIENCE;
	memcpy(options.counters, end->counters, sizeof(options.counters));
	OK(adv_endpoint_create(end->domain, &options, &end->endpoint));
	for (uint32_t i = 0; i < ENDS * ENDS; i++) {
		struct adv_address address;

		if (!ends[i / ENDS].endpoint || !ends[i % ENDS].endpoint)
			continue;
		adv_endpoint_address(ends[i % ENDS].endpoint, &address);
		OK(adv_endpoint_set_peer(ends[i / ENDS].endpoint, i % ENDS, &address));
	}
}

int rig_set_up(__attribute__((unused)) void **state)
{
	memset(ends, 0, sizeof(ends));
	source = malloc(4 * LARGE);
	sink = calloc(4, LARGE);
	for (size_t i = 0; i < 4 * LARGE; i++)
		source[i] = (uint8_t)(1 + i % 251 + i / 4001);
	for (struct end *end = ends; end < ends + ENDS; end++) {
		OK(adv_domain_create(NULL, &end->domain));
		OK(adv_queue_create(end->domain, &end->sends));
		OK(adv_queue_create(end->domain, &end->receives));
		for (size_t kind = 0; kind < ARRAY_SIZE(end->counters); kind++)
			OK(adv_counter_create(end->domain, &end->counters[kind]));
		rig_remake((int)(end - ends), (struct adv_endpoint_options){ 0 });
	}
	return 0;
}

int rig_tear_down(__attribute__((unused)) void **state)
{
	for (struct end *end = ends; end < ends + ENDS; end++) {
		int error = adv_endpoint_destroy(end->endpoint);

		/* On a crowded machine the last acknowledgement may take longer than it waits. */
		assert_true(!error || error == -ETIMEDOUT);
		for (size_t kind = 0; kind < ARRAY_SIZE(end->counters); kind++)
			OK(adv_counter_destroy(end->counters[kind]));
		OK(adv_queue_destroy(end->sends));
		OK(adv_queue_destroy(end->receives));
		OK(adv_domain_destroy(end->domain));
	}
	free(source);
	free(sink);
	return 0;
}

struct adv_result next_result(struct adv_queue *queue, int error)
{
	struct adv_result result = { 0 };
	int count = adv_queue_read(queue, &result, 1, PATIENCE);

	if (count == -EIO)
		OK(adv_queue_read_failure(queue, &result));
	else
		assert_int_equal(count, 1);
	assert_int_equal(result.error, error);
	return result;
}

bool is_empty(struct adv_queue *queue)
{
	return !adv_queue_read(queue, &(struct adv_result){ 0 }, 1, 0);
}

struct adv_endpoint_info info_of(int end)
{
	struct adv_endpoint_info info = { .size = sizeof(info) };

	OK(adv_endpoint_query(ends[end].endpoint, &info));
	return info;
}

/* A read of nothing is answered in its turn. */
void settle(int from, int to)
{
	struct adv_counter *reads = ends[from].counters[ADV_RESULT_READ];
	uint64_t before = adv_counter_read(reads).successes;

	OK(adv_endpoint_read(ends[from].endpoint, &(struct adv_operation){ .flags = ADV_OP_QUIET,
									   .peer = (uint32_t)to }));
	OK(adv_counter_wait(reads, before + 1, PATIENCE));
}
