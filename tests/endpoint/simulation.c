/* The protocol on a simulated network. usage: endpoint-simulation [SEED|random [ROUNDS [SKIP]]] */
#include <errno.h>

#include "../seed.h"
#include "../unit.h"
#undef fail /* cmocka has one, and so has the library */
#include "endpoint/protocol/session.h"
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
				 .sleep = 2,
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

static struct port *sender, *receiver;
static char payload[4 * KIB];

static void open_two(struct network weather)
{
	struct adv_address address;

	network = weather;
	network.seed = seed;
	network_open(2);
	sender = &network.ports[0];
	receiver = &network.ports[1];
	address = network_address(receiver);
	assert_int_equal(protocol_set_peer(&sender->protocol, 0, &address), 0);
}

static int send_payload(uint32_t flags, uint64_t tag, size_t bytes)
{
	const struct adv_operation send = { &(struct iovec){ payload, bytes }, 1,
					    .flags = flags | ADV_OP_TAGGED, .tag = tag };

	return protocol_send(&sender->protocol, &send, bytes);
}

static void run_for(uint64_t duration_ns)
{
	for (uint64_t ns = 0; ns < duration_ns; ns += STEP_NS)
		network_step();
}

/* The port's next result within five time-outs; -EINPROGRESS if there is none. */
static struct adv_result next_of(struct port *port)
{
	struct adv_result result = { .error = -EINPROGRESS };
	uint64_t deadline_ns = network.now_ns + 5 * network.config.peer_timeout_ns;

	while (!results_first(&port->results) && network.now_ns < deadline_ns)
		network_step();
	if (results_first(&port->results)) {
		result = *results_first(&port->results);
		results_drop_first(&port->results);
	}
	return result;
}

TEST(a_path_that_drops_long_packets_times_out)
{
	open_two((struct network){ .config = workload_config(0), .meddle = drop_long_packets });
	assert_int_equal(send_payload(ADV_OP_TRANSMITTED, 0, 900), 0);
	assert_int_equal(next_of(sender).error, -EHOSTUNREACH);
	network_close();
}

static void receive_tag(uint64_t tag, size_t bytes)
{
	static char memory[sizeof(payload)];
	const struct adv_operation receive = { &(struct iovec){ memory, sizeof(memory) }, 1,
					       ADV_OP_TAGGED, ADV_ANY_PEER, .tag = tag };
	struct adv_result result;

	memset(memory, 0, sizeof(memory));
	assert_int_equal(protocol_receive(&receiver->protocol, &receive, sizeof(memory)), 0);
	result = next_of(receiver);
	assert_int_equal(result.error, 0);
	assert_int_equal(result.length, bytes);
	assert_memory_equal(memory, payload, bytes);
}

TEST(past_the_bound_messages_stay_with_their_sender_and_block_nothing)
{
	static const size_t sizes[] = { 0, TINY_BYTES, TINY_BYTES + 1, 900, sizeof(payload) };
	static const uint32_t flags[] = { 0, ADV_OP_INJECT, ADV_OP_TRANSMITTED, ADV_OP_DELIVERED };
	const uint64_t count = 3000, envelopes = count * (ITEM_OWNER_BYTES + TINY_BYTES);

	memset(payload, 'p', sizeof(payload));
	open_two(storm(0));
	for (uint64_t tag = 0; tag < count; tag++)
		while (send_payload(ADV_OP_QUIET | flags[tag % 4], tag, sizes[tag % 5]))
			network_step();
	receive_tag(count - 1, sizes[(count - 1) % 5]);
	assert_true(receiver->protocol.counts.unexpected_bytes < envelopes + 256 * KIB);
	assert_false(protocol_settle(&sender->protocol));
	for (uint64_t tag = 0; tag < count - 1; tag++)
		receive_tag(tag, sizes[tag % 5]);
	assert_int_equal(next_of(sender).error, -EINPROGRESS);
	assert_true(protocol_settle(&sender->protocol));

	/* Once there is room again, a send needs no receive. */
	assert_int_equal(send_payload(0, 0, 900), 0);
	assert_int_equal(next_of(sender).error, 0);
	network_close();
}

/* Bursts of messages, each of another length and other bytes than those before it in its slot. */
static void exchange_numbered(uint32_t count)
{
	for (uint32_t first = 0, end; first < count; first = end) {
		end = min_u32(count, first + 1 + network_random(network_random(8) ? 3 : 40));
		for (uint32_t number = first; number < end; number++) {
			memset(payload, (int)number, sizeof(payload));
			while (send_payload(ADV_OP_QUIET | ADV_OP_INJECT, 0, number * 37 % 1100))
				network_step();
		}
		for (uint32_t number = first; number < end; number++) {
			memset(payload, (int)number, sizeof(payload));
			receive_tag(0, number * 37 % 1100);
		}
	}
}

TEST(a_ring_keeps_order_with_datagrams_and_outlives_its_lanes)
{
	struct network weather = storm(4);

	/* A lane that has failed is not opened again for a second. */
	for (uint32_t round = 0; round < rounds; round++, seed++) {
		open_two(weather);
		for (uint32_t laps = 0; sender->protocol.counts.ring_packets < 100; laps++) {
			require(laps < 200);
			exchange_numbered(200);
			run_for(NS_PER_S);
		}
		network_close();
	}
}

TEST(a_ring_takes_over_from_datagrams_and_needs_no_retransmission)
{
	open_two((struct network){ .config = workload_config(4) });
	for (int i = 0; i < 200; i++) {
		assert_int_equal(send_payload(ADV_OP_QUIET, 0, 8), 0);
		receive_tag(0, 8);
	}
	assert_in_range(sender->protocol.counts.ring_packets, 190, 200);
	assert_int_equal(sender->protocol.counts.packets_resent, 0);

	assert_true(protocol_leave_rings(&receiver->protocol));
	assert_false(protocol_leave_rings(&receiver->protocol));
	run_for(2 * STEP_NS);
	sender->protocol.counts.ring_packets = 0;
	for (int i = 0; i < 20; i++) {
		assert_int_equal(send_payload(ADV_OP_QUIET, 0, 8), 0);
		receive_tag(0, 8);
		protocol_leave_rings(&receiver->protocol);
	}
	assert_int_equal(sender->protocol.counts.ring_packets, 0);

	run_for(12 * NS_PER_S);
	assert_int_equal(receiver->protocol.ring_count + sender->protocol.counts.lanes, 0);
	network_close();
}

TEST(the_time_out_stands_still_for_as_long_as_the_peer_does)
{
	struct network weather = { .config = workload_config(0) };

	for (int awaits = 0; awaits <= 1; awaits++) {
		weather.config.flags = awaits ? ADV_ENDPOINT_AWAIT_STOPPED : 0;
		open_two(weather);
		receiver->stopped = true;
		assert_int_equal(send_payload(ADV_OP_TRANSMITTED, 0, 900), 0);
		assert_int_equal(next_of(sender).error, awaits ? -EINPROGRESS : -EHOSTUNREACH);
		receiver->stopped = false;
		assert_int_equal(next_of(sender).error, awaits ? 0 : -EINPROGRESS);
		receiver->cut_until_ns = UINT64_MAX;
		assert_int_equal(send_payload(ADV_OP_TRANSMITTED, 0, 900), 0);
		assert_int_equal(next_of(sender).error, -EHOSTUNREACH);
		network_close();
	}
}

TEST(a_deferred_loss_makes_no_result_and_fails_the_next_operation)
{
	struct network weather = { .config = workload_config(0) };

	weather.config.flags = ADV_ENDPOINT_DEFER_LOSSES;
	for (int open = 0; open <= 1; open++) {
		open_two(weather);
		if (open)
			assert_int_equal(send_payload(ADV_OP_QUIET, 0, 8), 0);
		run_for(10 * STEP_NS);
		receiver->cut_until_ns = UINT64_MAX;
		assert_int_equal(send_payload(ADV_OP_QUIET | ADV_OP_INJECT, 0, 8), 0);
		assert_int_equal(next_of(sender).error, -EINPROGRESS);
		assert_int_equal(send_payload(0, 0, 8), -EHOSTUNREACH);
		assert_int_equal(send_payload(0, 0, 8), 0);
		network_close();
	}
}

TEST(the_first_sample_is_the_round_trip)
{
	struct session *session;

	open_two((struct network){ .config = workload_config(0) });
	assert_int_equal(send_payload(ADV_OP_QUIET, 0, 8), 0);
	run_for(10 * STEP_NS);
	session = sender->protocol.by_number.at[0]->session;
	session->round_trip_ns = 0;
	inbound_acknowledge(session, FLAG_PROBE);
	run_for(2 * STEP_NS);
	assert_int_equal(session->round_trip_ns, 2 * STEP_NS);
	network_close();
}

TEST(a_message_has_the_bytes_that_the_manual_describes)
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
		cmocka_unit_test(a_message_has_the_bytes_that_the_manual_describes),
		cmocka_unit_test(a_peer_of_another_version_is_refused_at_once),
		cmocka_unit_test(a_path_that_drops_long_packets_times_out),
		cmocka_unit_test(past_the_bound_messages_stay_with_their_sender_and_block_nothing),
		cmocka_unit_test(a_ring_keeps_order_with_datagrams_and_outlives_its_lanes),
		cmocka_unit_test(a_ring_takes_over_from_datagrams_and_needs_no_retransmission),
		cmocka_unit_test(the_time_out_stands_still_for_as_long_as_the_peer_does),
		cmocka_unit_test(a_deferred_loss_makes_no_result_and_fails_the_next_operation),
		cmocka_unit_test(the_first_sample_is_the_round_trip),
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
