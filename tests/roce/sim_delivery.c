/* Mixed requests on bad networks arrive once and in order. Arguments: a seed and a count. */
#include "../seed.h"
#include "../unit.h"
#include "sim/plain.h"

#define ROUND_REQUESTS 500U
#define TIMEOUT_NS (600 * NS_PER_S)

static uint64_t seed, requests = 15000;
static struct end ends[2];
static struct stream streams[2];

static uint32_t any_rate(struct random *random)
{
	static const uint32_t rates[] = { 0, 0, 2, 10, 50, 200 };

	return random_pick(random, rates);
}

static void choose_network(struct random *random)
{
	static const uint32_t speeds[] = { 0, 100, 3000 }, queues[] = { 0, 32 * KIB, MIB };
	struct path path = { .delay_ns = NS_PER_US << random_up_to(random, 8) };

	path.megabytes_per_s = random_pick(random, speeds);
	path.queue_bytes = random_pick(random, queues);
	path.drop = any_rate(random);
	path.duplicate = any_rate(random);
	path.reorder = any_rate(random);
	path.corrupt = any_rate(random);
	path.reorder_ns = path.delay_ns << random_up_to(random, 5);
	if (random_one_in(random, 8))
		path.drop = path.duplicate = path.reorder = path.corrupt = 200;
	network_reset(random_next(random), &path);
	network.ipv6 = random_one_in(random, 2);
}

static struct terms choose_terms(struct random *random)
{
	struct terms terms = usual_terms;

	terms.mtu = IBV_MTU_256 + random_up_to(random, 4);
	terms.depth = 1 + random_length(random, 127);
	terms.psn = (PSN_MASK - random_length(random, 4096)) >> random_one_in(random, 4);
	terms.rd_atomic = (uint8_t)(1 + random_up_to(random, MAX_RD_ATOMIC - 1));
	terms.rnr_timer = (uint8_t)(1 + random_up_to(random, 13));
	terms.timeout = 18;
	return terms;
}

static struct load choose_load(struct random *random, const struct terms *terms)
{
	struct load load = { ALL_OPCODES, .requests = ROUND_REQUESTS };

	if (random_one_in(random, 3))
		load.opcodes = 1 + random_up_to(random, ALL_OPCODES - 1);
	load.most_bytes = mtu_bytes(terms->mtu) << random_up_to(random, 5);
	load.late_receives = any_rate(random);
	return load;
}

static uint32_t join_devices(struct random *random, struct terms *terms)
{
	uint32_t count = random_one_in(random, 4) ? 1 : 2;

	terms->srq = random_one_in(random, 3);
	if (count == 1 && !random_one_in(random, 4))
		terms->type = IBV_QPT_XRC_SEND;
	ends_join(ends, 0, 1, terms);
	for (uint32_t i = 0; i < count; i++) {
		struct load load = choose_load(random, terms);

		stream_open(&streams[i], &ends[i], &ends[!i], &load);
	}
	return count;
}

static int close_all(void **state)
{
	(void)state;
	for (uint32_t i = 0; i < 2; i++) {
		end_close(&ends[i]);
		stream_close(&streams[i]);
	}
	return 0;
}

/* Late copies are given time to do harm. */
static void run_to_the_end(uint32_t count)
{
	assert_true(streams_run(streams, count, TIMEOUT_NS));
	network_run(network.to[0].reorder_ns + 2 * network.to[0].delay_ns);
	assert_true(streams_run(streams, count, 1));
}

TEST(requests_between_two_devices_all_succeed)
{
	struct random random = { seed };

	for (uint64_t done = 0; done < requests; close_all(NULL)) {
		choose_network(&random);

		struct terms terms = choose_terms(&random);
		uint32_t count = join_devices(&random, &terms);

		run_to_the_end(count);
		for (uint32_t i = 0; i < count; i++) {
			assert_int_equal(streams[i].error, IBV_WC_SUCCESS);
			assert_int_equal(streams[i].succeeded, ROUND_REQUESTS);
			done += ROUND_REQUESTS;
		}
	}
}

TEST(requests_to_a_plain_responder_all_succeed)
{
	struct random random = { seed + 1 };

	for (uint64_t done = 0; done < requests / 2; done += ROUND_REQUESTS, close_all(NULL)) {
		choose_network(&random);

		struct terms terms = choose_terms(&random);
		struct load load = choose_load(&random, &terms);

		end_open(&ends[0], 0, &terms);
		end_connect(&ends[0], 1, PLAIN_QP_NUM, &terms);
		stream_open(&streams[0], &ends[0], &ends[1], &load);
		plain_responder_start(1, &streams[0], &terms);
		run_to_the_end(1);
		assert_int_equal(streams[0].error, IBV_WC_SUCCESS);
		assert_int_equal(streams[0].succeeded, ROUND_REQUESTS);
	}
}

/* Few retries, and a path that fails for good in one direction at some moment. */
TEST(impatient_connections_succeed_up_to_an_error_of_a_card)
{
	struct random random = { seed + 2 };
	uint32_t seen = 0;

	for (uint64_t round = 0; round < requests / 250; round++, close_all(NULL)) {
		choose_network(&random);

		struct terms terms = choose_terms(&random);

		terms.timeout = (uint8_t)(1 + random_up_to(&random, 12));
		terms.retry_cnt = (uint8_t)random_up_to(&random, 7);
		terms.rnr_retry = (uint8_t)random_up_to(&random, 7);

		uint32_t count = join_devices(&random, &terms);

		streams_run(streams, count, random_length(&random, 100 * NS_PER_MS));
		network.to[random_up_to(&random, 1)].drop = 1000;
		run_to_the_end(count);
		for (uint32_t i = 0; i < count; i++)
			seen |= 1U << streams[i].error;
	}
	assert_int_equal(seen & ~(1U << IBV_WC_SUCCESS),
			 1U << IBV_WC_RETRY_EXC_ERR | 1U << IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(a_plain_requester_gets_huge_reads_whole)
{
	static uint64_t memory[MIB];
	struct random random = { seed + 3 };
	struct ibv_mr *mr = sim_register(memory, sizeof(memory), IBV_ACCESS_REMOTE_READ);
	struct terms terms = usual_terms;
	struct ibv_sge ranges[] = { { (uintptr_t)memory, sizeof(memory), mr->rkey },
				    { (uintptr_t)memory + 5, 1, mr->rkey },
				    { (uintptr_t)memory + 3, 3 * MIB + 1, mr->rkey } };

	for (size_t i = 0; i < ARRAY_SIZE(memory); i++)
		memory[i] = random_next(&random);
	for (uint32_t faults = 0; faults <= 2; faults++, close_all(NULL)) {
		network_reset(random_next(&random),
			      &(struct path){ NS_PER_US, .drop = faults, .duplicate = faults });
		terms.mtu = IBV_MTU_4096;
		end_open(&ends[0], 0, &terms);
		end_connect(&ends[0], 1, PLAIN_QP_NUM, &terms);
		assert_true(plain_requester_read(1, &ends[0], &terms, ranges, ARRAY_SIZE(ranges),
						 NS_PER_S));
	}
	mr_deregister(mr);
}

TEST(one_seed_gives_one_history)
{
	uint64_t ends_ns[2], packets[2];

	for (uint32_t run = 0; run < 2; run++, close_all(NULL)) {
		struct random random = { seed };

		choose_network(&random);

		struct terms terms = choose_terms(&random);

		run_to_the_end(join_devices(&random, &terms));
		ends_ns[run] = network.now_ns;
		packets[run] = network.to[1].offered;
	}
	assert_int_equal(ends_ns[0], ends_ns[1]);
	assert_int_equal(packets[0], packets[1]);
}

TEST(a_requester_that_stood_still_does_not_blame_its_peer)
{
	struct terms terms = usual_terms;

	terms.timeout = 10;
	terms.retry_cnt = 1;
	network_reset(seed, &(struct path){ .delay_ns = NS_PER_US, .drop = 1000 });
	ends_join(ends, 0, 1, &terms);
	stream_open(&streams[0], &ends[0], &ends[1],
		    &(struct load){ ALL_OPCODES, 100, .requests = 10 });
	assert_false(streams_run(streams, 1, 50 * NS_PER_MS));
	network.now_ns += NS_PER_S;
	network.to[0].drop = network.to[1].drop = 0;
	run_to_the_end(1);
	assert_int_equal(streams[0].succeeded, 10);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(requests_between_two_devices_all_succeed, close_all),
		cmocka_unit_test_teardown(requests_to_a_plain_responder_all_succeed, close_all),
		cmocka_unit_test_teardown(impatient_connections_succeed_up_to_an_error_of_a_card,
					  close_all),
		cmocka_unit_test_teardown(a_plain_requester_gets_huge_reads_whole, close_all),
		cmocka_unit_test_teardown(a_requester_that_stood_still_does_not_blame_its_peer,
					  close_all),
		cmocka_unit_test_teardown(one_seed_gives_one_history, close_all),
	};

	seed = seed_from_arguments(argc, argv);
	if (argc > 2)
		requests = strtoull(argv[2], NULL, 0);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
