/* The protocol on a simulated network. usage: endpoint-simulation [SEED|random [ROUNDS [SKIP]]] */
#include <errno.h>

#include "../seed.h"
#include "../unit.h"
#include "endpoint/protocol/packet.h"
#include "workload.h"

static uint64_t seed, rounds = 6;

static struct workload_totals run(uint32_t count, struct network weather, struct workload plan)
{
	struct workload_totals totals;

	network = weather;
	network.seed = seed++;
	network_open(count);
	totals = workload_run(plan);
	network_close();
	return totals;
}

static struct network storm(uint32_t lanes)
{
	return (struct network){ .loss = 5,
				 .duplication = 3,
				 .reordering = 5,
				 .port_full = 2,
				 .lane_trouble = 3,
				 .config = workload_config(lanes) };
}

TEST(a_thousand_peers_get_each_message_once_and_in_order)
{
	for (uint32_t lanes = 0; lanes <= 4; lanes += 4) {
		struct workload_totals totals =
			run(1000, storm(lanes), (struct workload){ 12000, 600, .upsets = 60 });

		assert_true(totals.delivered > 6000 && totals.failed && totals.resent &&
			    totals.refused);
		assert_true(totals.unexpected_peak_bytes > 19 * KIB);
		assert_int_equal(totals.lane_bytes > 0, lanes > 0);
	}
}

TEST(a_few_busy_peers_do_too)
{
	for (uint32_t round = 0; round < rounds; round++)
		assert_true(run(7, storm(round % 2 * 3),
				(struct workload){ 1500, 1500, round % 3 * 2, false })
				    .delivered);
}

TEST(a_network_that_loses_nothing_has_nothing_sent_twice)
{
	struct network calm = { .config = workload_config(4) };

	calm.config.early_bytes = 64 * MIB;
	assert_int_equal(run(7, calm, (struct workload){ .operations = 1000, .steps = 500 }).resent,
			 0);
}

static void change_version(uint8_t *bytes, __attribute__((unused)) uint32_t *length)
{
	bytes[HEADER_BYTES] += bytes[0] == PACKET_HELLO;
}

TEST(a_peer_of_another_version_is_refused_at_once)
{
	struct adv_address address;

	network = (struct network){ .config = workload_config(0), .meddle = change_version };
	network_open(2);
	address = network_address(&network.ports[1]);
	assert_int_equal(protocol_set_peer(&network.ports[0].protocol, 0, &address), 0);
	assert_int_equal(protocol_send(&network.ports[0].protocol, &(struct adv_operation){ 0 }, 0),
			 0);
	network_step();
	network_step();
	assert_non_null(results_first(&network.ports[0].results));
	assert_int_equal(results_first(&network.ports[0].results)->error, -EPROTONOSUPPORT);
	network_close();
}

static void drop_long_packets(__attribute__((unused)) uint8_t *bytes, uint32_t *length)
{
	*length = *length > 600 ? 0 : *length;
}

/* Sends 900 bytes that nobody receives, and returns how that ends within five time-outs. */
static int outcome_of_waiting(struct network weather)
{
	static char bytes[900];
	const struct adv_operation send = { &(struct iovec){ bytes, sizeof(bytes) }, 1,
					    .flags = ADV_OP_TRANSMITTED };
	struct adv_address address;
	int error = -EINPROGRESS;

	network = weather;
	network_open(2);
	address = network_address(&network.ports[1]);
	assert_int_equal(protocol_set_peer(&network.ports[0].protocol, 0, &address), 0);
	assert_int_equal(protocol_send(&network.ports[0].protocol, &send, sizeof(bytes)), 0);
	for (uint64_t ns = 0; ns < 5 * network.config.peer_timeout_ns; ns += STEP_NS)
		network_step();
	if (results_first(&network.ports[0].results))
		error = results_first(&network.ports[0].results)->error;
	network_close();
	return error;
}

TEST(a_path_that_drops_long_packets_times_out_and_a_full_receiver_does_not)
{
	struct network weather = { .config = workload_config(0), .meddle = drop_long_packets };

	assert_int_equal(outcome_of_waiting(weather), -EHOSTUNREACH);
	weather.meddle = NULL;
	assert_int_equal(outcome_of_waiting(weather), 0);
	weather.config.unexpected_bytes = 1;
	assert_int_equal(outcome_of_waiting(weather), -EINPROGRESS);
	weather.config.early_bytes = 1;
	assert_int_equal(outcome_of_waiting(weather), -EINPROGRESS);
}

/* These bytes are promised to every later release. */
TEST(a_message_of_version_1_is_still_understood)
{
	static const char bytes[] = "\2\3\1\0\0\7\0\0"
				    "\5\0\0\0\6\0\0\0"
				    "\x2a\0\0\0\0\0\0\0"
				    "\x09\0\0\0\0\0\0\0"
				    "hello";
	struct packet packet;

	assert_true(packet_parse((const uint8_t *)bytes, sizeof(bytes) - 1, &packet));
	assert_true(packet.kind == PACKET_MESSAGE && packet.token == make_token(1, 7));
	assert_true(packet.sequence == 5 && packet.ack == 6 && packet.tag == 42 &&
		    packet.data == 9);
	assert_int_equal(packet.length, 5);
	assert_memory_equal(packet.payload, "hello", 5);
	assert_false(packet_parse((const uint8_t *)bytes, 31, &packet));
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_message_of_version_1_is_still_understood),
		cmocka_unit_test(a_peer_of_another_version_is_refused_at_once),
		cmocka_unit_test(
			a_path_that_drops_long_packets_times_out_and_a_full_receiver_does_not),
		cmocka_unit_test(a_network_that_loses_nothing_has_nothing_sent_twice),
		cmocka_unit_test(a_few_busy_peers_do_too),
		cmocka_unit_test(a_thousand_peers_get_each_message_once_and_in_order),
	};

	seed = seed_from_arguments(argc, argv);
	if (argc > 2)
		rounds = strtoull(argv[2], NULL, 0);
	if (argc > 3)
		cmocka_set_skip_filter(argv[3]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
