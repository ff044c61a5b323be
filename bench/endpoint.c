/*
 * What the endpoint's tables cost. Each prints one number.
 *
 *   bench-endpoint posted|unexpected DEPTH
 *	nanoseconds for a message to itself, sent, matched in random order and reported, with
 *	that many tags queued
 *   bench-endpoint ring|datagrams MESSAGES
 *	the same with one tag, for callgrind to count; prints how many missed the ring, as some do
 *	whenever this thread was kept from its CPU
 *   bench-endpoint peers COUNT
 *	bytes of heap for each idle peer
 */
#include <adverb/endpoint.h>
#include <endian.h>
#include <errno.h>
#include <malloc.h>
#include <string.h>

#include "../examples/example.h"
#include "base/clock.h"

#define MATCHES 500000
#define QP_NUMBER_AT 24 /* in an address */

static struct adv_endpoint *endpoint;
static struct adv_queue *queue;

static void post(bool sends, uint64_t tag)
{
	const struct adv_operation operation = { .flags = ADV_OP_TAGGED, .tag = tag };
	int error;

	do
		error = (sends ? adv_endpoint_send : adv_endpoint_receive)(endpoint, &operation);
	while (error == -EAGAIN);
	check(error);
}

/* What is matched is queued again at once, so the depth stays. */
static inline void match(bool unexpected, long depth, long messages)
{
	static uint64_t random = 1;
	struct adv_result result;

	while (messages--) {
		random = random * 6364136223846793005U + 1;

		uint64_t tag = (random >> 32) * (uint64_t)depth >> 32;

		post(!unexpected, tag);
		check(adv_queue_read(queue, &result, 1, TIMEOUT));
		post(unexpected, tag);
		check(adv_queue_read(queue, &result, 1, 0));
	}
}

/* Callgrind counts from its entry to its exit. */
static __attribute__((noinline)) void counted_lap(long messages)
{
	match(false, 1, messages);
}

static uint64_t ring_packets(void)
{
	struct adv_endpoint_info info = { .size = sizeof(info) };

	check(adv_endpoint_query(endpoint, &info));
	return info.ring_packets;
}

static double match_ns(bool unexpected, long depth)
{
	uint64_t start_ns;

	for (long tag = 0; tag < depth; tag++)
		post(unexpected, (uint64_t)tag);
	match(unexpected, depth, MATCHES / 10);
	start_ns = clock_now_ns();
	match(unexpected, depth, MATCHES);
	return (double)(clock_now_ns() - start_ns) / MATCHES;
}

static uint64_t count_misses(long messages)
{
	uint64_t before;

	post(false, 0);
	match(false, 1, messages / 10);
	before = ring_packets();
	counted_lap(messages);
	return (uint64_t)messages - (ring_packets() - before);
}

static size_t heap_bytes(void)
{
	struct mallinfo2 info = mallinfo2();

	return info.uordblks + info.hblkhd;
}

/* Naming a peer sends nothing, so these need not exist. */
static double peer_bytes(struct adv_address address, long count)
{
	size_t before = heap_bytes();

	for (uint32_t peer = 1; peer <= count; peer++) {
		uint32_t number = htobe32(peer);

		memcpy(address.bytes + QP_NUMBER_AT, &number, sizeof(number));
		check(adv_endpoint_set_peer(endpoint, peer, &address));
	}
	return (double)(heap_bytes() - before) / (double)count;
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
	bool datagrams = count > 0 && !strcmp(argv[1], "datagrams");
	struct adv_address address;
	struct adv_domain *domain;

	if (count < 1) {
		fputs("usage: bench-endpoint posted|unexpected|ring|datagrams|peers COUNT\n",
		      stderr);
		return 2;
	}
	check(adv_domain_create(NULL, &domain));
	check(adv_queue_create(domain, &queue));
	check(adv_endpoint_create(domain,
				  ADV_OPTIONS(adv_endpoint_options, .receive_queue = queue,
					      .flags = datagrams ? ADV_ENDPOINT_NO_LANES : 0),
				  &endpoint));
	adv_endpoint_address(endpoint, &address);
	check(adv_endpoint_set_peer(endpoint, 0, &address));
	if (!strcmp(argv[1], "peers"))
		printf("%.1f\n", peer_bytes(address, count));
	else if (datagrams || !strcmp(argv[1], "ring"))
		printf("%llu\n", (unsigned long long)count_misses(count));
	else
		printf("%.1f\n", match_ns(!strcmp(argv[1], "unexpected"), count));
	adv_endpoint_destroy(endpoint);
	return adv_queue_destroy(queue) || adv_domain_destroy(domain);
}
