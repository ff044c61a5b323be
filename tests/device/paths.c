/* The ports of adv0, their LIDs, and automatic path migration. */
#include "fixture/fixture.h"

#define OTHER_PORT 2
#define UNCONNECTED .queues.unconnected = true, .queues.impatient = true
#define PATH_MODES .modes = MODE_PLAIN | MODE_REFUSED | MODE_ONE_PROCESS

static struct ibv_port_attr query_port(const struct end *end, uint8_t number)
{
	struct ibv_port_attr port;

	if (strcmp(config.device, "adv0") != 0)
		skip_test("only for adv0");
	check_ok(ibv_query_port(end->context, number, &port));
	return port;
}

static struct ibv_ah_attr path_between(const struct end *end, uint8_t from, uint8_t from_bits,
				       uint8_t to, uint8_t to_bits)
{
	return (struct ibv_ah_attr){ .port_num = from,
				     .src_path_bits = from_bits,
				     .dlid = query_port(end, to).lid + to_bits };
}

static void connect_by(struct end *end, struct ibv_ah_attr path)
{
	end->attr.port_num = path.port_num;
	end->attr.ah_attr = path;
	connect_ends(end);
}

static int try_rearm(struct ibv_qp *qp, struct ibv_ah_attr path)
{
	struct ibv_qp_attr attr = { .alt_ah_attr = path,
				    .alt_port_num = path.port_num,
				    .alt_timeout = 11,
				    .path_mig_state = IBV_MIG_REARM };

	return ibv_modify_qp(qp, &attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE);
}

static int try_enter(struct ibv_qp *qp, enum ibv_mig_state state)
{
	return ibv_modify_qp(qp, &(struct ibv_qp_attr){ .path_mig_state = state },
			     IBV_QP_PATH_MIG_STATE);
}

/* The QP that takes part in a message from the requester to the responder. */
static struct ibv_qp *active_qp(const struct end *end)
{
	return is(REQUESTER) ? end->qp : end->receiver;
}

/* Together. */
static void arm(struct end *end, struct ibv_ah_attr alternate)
{
	check_ok(try_rearm(active_qp(end), alternate));
	check_equal(query_qp(active_qp(end)).path_mig_state, IBV_MIG_REARM);
	meet();
	check_connection(end);
	check_equal(query_qp(active_qp(end)).path_mig_state, IBV_MIG_ARMED);
	meet();
}

static void check_migrated(struct end *end, struct ibv_ah_attr path)
{
	expect_event(end, IBV_EVENT_PATH_MIG, active_qp(end));

	struct ibv_qp_attr attr = query_qp(active_qp(end));

	check_equal(attr.path_mig_state, IBV_MIG_MIGRATED);
	check_equal(attr.port_num, path.port_num);
	check_equal(attr.ah_attr.dlid, path.dlid);
	check_equal(attr.timeout, 11);
}

TEST(each_port_has_its_own_gid_and_lids, .ends = 1, .modes = MODE_PLAIN)
{
	struct ibv_port_attr first = query_port(end, PORT), second = query_port(end, OTHER_PORT);
	struct ibv_gid_entry gids[3];

	check_equal(second.state, IBV_PORT_ACTIVE);
	check_equal(first.lmc, 2);
	check_equal(second.lmc, 2);
	check(first.lid != second.lid && first.lid % 4 == 0 && second.lid % 4 == 0);
	check_equal(ibv_query_gid_table(end->context, gids, ARRAY_SIZE(gids), 0), 2);
	check_equal(gids[1].port_num, OTHER_PORT);
	check_equal(gids[1].gid_index, 0);
	check(gids[0].gid.global.subnet_prefix == gids[1].gid.global.subnet_prefix);
	check(gids[0].gid.global.interface_id != gids[1].gid.global.interface_id);
}

TEST(completion_shows_the_port_and_path_bits_of_both_ends, .over = RC | UC | UD, UNCONNECTED,
     PATH_MODES)
{
	connect_by(end, is(REQUESTER) ? path_between(end, OTHER_PORT, 3, PORT, 1)
				      : path_between(end, PORT, 1, OTHER_PORT, 3));
	on(RESPONDER)
		receive(end, .length = 8);
	on(REQUESTER)
		perform(end, SEND, .length = 8);
	on(RESPONDER) {
		struct ibv_wc wc = expect_message(end, 0, 8);

		check_equal(wc.slid, query_port(end, OTHER_PORT).lid + 3);
		check_equal(wc.dlid_path_bits, 1);
	}
	check_connection(end);
}

TEST(reply_from_the_second_port_finds_its_global_route, .over = UD, UNCONNECTED, PATH_MODES)
{
	struct ibv_ah_attr path = path_between(end, OTHER_PORT, 2, OTHER_PORT, 1);

	path.is_global = 1;
	check_ok(ibv_query_gid(end->context, OTHER_PORT, 0, &path.grh.dgid));
	connect_by(end, path);
	on(RESPONDER)
		receive(end, .length = 8);
	on(REQUESTER)
		perform(end, SEND, .length = 8);
	on(RESPONDER) {
		struct ibv_grh *grh = (struct ibv_grh *)end->scratch->bytes;
		struct ibv_wc wc = expect_message(end, 0, 8);
		struct ibv_ah_attr back;

		check(ibv_init_ah_from_wc(end->context, PORT, &wc, grh, &back));
		check_ok(ibv_init_ah_from_wc(end->context, OTHER_PORT, &wc, grh, &back));
		check_equal(back.dlid, path.dlid + 1);
		check_equal(back.src_path_bits, 1);
		check_equal(back.grh.sgid_index, 0);
		check(!memcmp(&back.grh.dgid, &path.grh.dgid, sizeof(back.grh.dgid)));
	}
}

TEST(request_to_the_wrong_port_is_lost, .over = ANY_TRANSPORT, UNCONNECTED, PATH_MODES)
{
	connect_by(end, path_between(end, PORT, 0, is(REQUESTER) ? OTHER_PORT : PORT, 0));
	on(RESPONDER)
		receive(end, .length = 8);
	on(REQUESTER)
		expect_outcome(end,
			       end->queues.transport & RELIABLE ? IBV_WC_RETRY_EXC_ERR
								: IBV_WC_SUCCESS,
			       SEND, .length = 8);
	on(RESPONDER)
		expect_no_completion(end);
}

TEST(reliable_request_needs_a_way_back, UNCONNECTED, PATH_MODES)
{
	connect_by(end, path_between(end, PORT, 0, is(REQUESTER) ? PORT : OTHER_PORT, 0));
	on(REQUESTER)
		expect_outcome(end, IBV_WC_RETRY_EXC_ERR, WRITE, .length = 8);
}

TEST(migration_by_one_end_takes_the_other_along_again_and_again, .over = CONNECTED, .needs = NO_TCP,
     UNCONNECTED, PATH_MODES)
{
	connect_by(end, path_between(end, PORT, 0, PORT, 0));
	for (uint8_t round = 1; round <= 3; round++) {
		uint8_t port = PORT + round % 2;
		struct ibv_ah_attr alternate = path_between(end, port, round, port, round);

		arm(end, alternate);
		on(RESPONDER)
			receive(end, .length = 8);
		on(REQUESTER) {
			check_ok(try_enter(end->qp, IBV_MIG_MIGRATED));
			perform(end, SEND, .offset = 8, .length = 8);
		}
		on(RESPONDER) {
			check_equal(expect_message(end, 0, 8).slid, alternate.dlid);
			check_delivered(end, 0, 8, 8);
		}
		check_migrated(end, alternate);
		check_connection(end);
	}
	expect_no_event(end);
}

TEST(armed_requester_migrates_when_its_retries_run_out, .over = RELIABLE, .needs = NO_TCP,
     UNCONNECTED, PATH_MODES)
{
	struct ibv_ah_attr alternate = path_between(end, OTHER_PORT, 0, OTHER_PORT, 0);

	connect_ends(end);
	arm(end, alternate);
	on(RESPONDER)
		check_ok(try_enter(end->receiver, IBV_MIG_MIGRATED));
	transfer(end, WRITE, 0, 0, 100, false);
	check_migrated(end, alternate);
}

TEST(migration_loses_no_message_that_is_under_way, .needs = NO_TCP, UNCONNECTED, PATH_MODES,
     .memory_bytes = 16 * MIB)
{
	struct ibv_ah_attr alternate = path_between(end, OTHER_PORT, 0, OTHER_PORT, 0);
	const uint32_t length = 12 * MIB;

	connect_ends(end);
	arm(end, alternate);
	on(RESPONDER)
		receive(end, .length = length);
	on(REQUESTER) {
		post(end, SEND, .id = 1, .length = length);
		check_ok(try_enter(end->qp, IBV_MIG_MIGRATED));
		expect_success(end, 1);
	}
	on(RESPONDER) {
		expect_message(end, 0, length);
		check_delivered(end, 0, 0, length);
	}
	check_connection(end);
	check_migrated(end, alternate);
}

TEST(one_end_alone_never_becomes_armed, UNCONNECTED, PATH_MODES)
{
	struct ibv_ah_attr alternate = path_between(end, OTHER_PORT, 0, OTHER_PORT, 0);

	connect_ends(end);
	on(REQUESTER)
		check_ok(try_rearm(end->qp, alternate));
	check_connection(end);
	on(REQUESTER) {
		check_equal(query_qp(end->qp).path_mig_state, IBV_MIG_REARM);
		check_ok(try_enter(end->qp, IBV_MIG_MIGRATED));
		check_equal(query_qp(end->qp).port_num, PORT);
	}
	check_connection(end);
	expect_no_event(end);
}

TEST(migration_by_a_path_that_the_responder_has_not_loaded_is_an_error, .needs = NO_TCP,
     UNCONNECTED, PATH_MODES)
{
	struct ibv_ah_attr alternate = path_between(end, OTHER_PORT, is(REQUESTER), OTHER_PORT, 0);

	connect_ends(end);
	arm(end, alternate);
	on(REQUESTER) {
		check_ok(try_enter(end->qp, IBV_MIG_MIGRATED));
		expect_outcome(end, IBV_WC_RETRY_EXC_ERR, WRITE, .length = 8);
	}
	on(RESPONDER) {
		expect_event(end, IBV_EVENT_PATH_MIG_ERR, end->qp);
		check_equal(query_qp(end->qp).path_mig_state, IBV_MIG_ARMED);
		check_untouched(end, 0, 8);
	}
}

TEST(bad_alternate_path_or_state_is_refused, .ends = 1, .modes = MODE_PLAIN,
     .needs = SOFTWARE_DEVICE)
{
	struct ibv_ah_attr path = end->attr.ah_attr;

	if (end->port.link_layer == IBV_LINK_LAYER_ETHERNET) {
		check_equal(try_rearm(end->qp, path), EOPNOTSUPP);
		return;
	}
	check_equal(try_enter(end->qp, IBV_MIG_REARM), EINVAL);
	path.port_num = NO_PORT;
	check_equal(try_rearm(end->qp, path), EINVAL);
	path.port_num = OTHER_PORT;
	check_ok(try_rearm(end->qp, path));
	check_equal(try_enter(end->qp, IBV_MIG_ARMED), EINVAL);
	check_equal(query_qp(end->qp).alt_port_num, OTHER_PORT);
}
