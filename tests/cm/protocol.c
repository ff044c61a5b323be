/* The protocol on a simulated network and clock: loss, duplicates, silence, floods, forgeries. */
#include "simulation.h"

#include <stdio.h>

#include "../unit.h"

/* The listener and what it accepts are on one channel, and the client on the other. */
enum { SERVER, CLIENT };
enum { CLIENT_QP = 0x111, SERVER_QP = 0x222 };

static const struct rdma_ucm_conn_param client_offer = { .qp_num = CLIENT_QP,
							 .responder_resources = 2,
							 .initiator_depth = 3,
							 .retry_count = 5,
							 .rnr_retry_count = 6 };
static const struct rdma_ucm_conn_param server_offer = {
	.qp_num = SERVER_QP, .responder_resources = 3, .initiator_depth = 1, .rnr_retry_count = 4
};

static uint32_t listener, client, server;

static int set_up(void **state)
{
	(void)state;
	sim_start(1);
	return 0;
}

static int tear_down(void **state)
{
	(void)state;
	return sim_stop() ? 0 : -1;
}

static struct rdma_ucm_event_resp expect_event(int channel, enum cm_event_type type, int status)
{
	struct rdma_ucm_event_resp event;

	assert_int_equal(sim_event(channel, &event), 0);
	assert_int_equal(event.event, type);
	assert_int_equal((int)event.status, status);
	return event;
}

static void expect_no_event(void)
{
	assert_false(sim.readable[SERVER]);
	assert_false(sim.readable[CLIENT]);
}

static struct cm_message peek(enum cm_kind kind)
{
	struct cm_message message;

	assert_int_equal(sim.queued, 1);
	assert_true(cm_decode(&message, sim.queue[0].mad));
	assert_int_equal(message.kind, kind);
	return message;
}

static struct sim_datagram lose(enum cm_kind kind)
{
	peek(kind);
	return sim_take(0);
}

static struct sim_datagram pass(enum cm_kind kind)
{
	struct sim_datagram datagram = lose(kind);

	sim_deliver(&datagram);
	return datagram;
}

static void run_for(uint64_t duration_ns)
{
	for (uint64_t end_ns = sim.now_ns + duration_ns; sim.now_ns < end_ns; sim_deliver_all())
		sim_advance(CM_FIRST_INTERVAL_NS);
}

static void start_listener(uint16_t port_space, uint32_t backlog)
{
	assert_int_equal(sim_create(SERVER, port_space, 0, &listener), 0);
	assert_int_equal(sim_listen(listener, AF_INET6, SIM_PORT, backlog), 0);
}

static void start_client(uint16_t port_space, enum sim_address to)
{
	assert_int_equal(sim_create(CLIENT, port_space, 0, &client), 0);
	assert_int_equal(sim_resolve(client, SIM_JUMBO, to, SIM_PORT), 0);
	expect_event(CLIENT, CM_EVENT_ADDR_RESOLVED, 0);
	expect_event(CLIENT, CM_EVENT_ROUTE_RESOLVED, 0);
	assert_int_equal(sim_connect(client, &client_offer), 0);
}

static struct sim_datagram reach_request(void)
{
	start_listener(RDMA_PS_TCP, 0);
	start_client(RDMA_PS_TCP, SIM_JUMBO);

	struct sim_datagram request = pass(CM_REQ);

	server = expect_event(SERVER, CM_EVENT_CONNECT_REQUEST, 0).id;
	return request;
}

/* Leaves the RTU in the queue. */
static void reach_rtu(void)
{
	reach_request();
	assert_int_equal(sim_accept(server, &server_offer), 0);
	pass(CM_REP);
	expect_event(CLIENT, CM_EVENT_CONNECT_RESPONSE, 0);
	assert_int_equal(sim_accept(client, NULL), 0);
}

static void establish(void)
{
	reach_rtu();
	pass(CM_RTU);
	expect_event(SERVER, CM_EVENT_ESTABLISHED, 0);
}

static struct cm_message remote_request(uint32_t sender_id)
{
	return (struct cm_message){ .kind = CM_REQ,
				    .sender_id = sender_id,
				    .service = RDMA_PS_TCP << 16 | SIM_PORT,
				    .mtu = IBV_MTU_1024,
				    .has_addresses = true,
				    .sender_ip = sim_ip(SIM_REMOTE),
				    .sender_gid = sim_ip(SIM_REMOTE),
				    .receiver_ip = sim_ip(SIM_JUMBO),
				    .receiver_gid = sim_ip(SIM_JUMBO) };
}

static void inject_from(enum sim_address sender, const struct cm_message *message)
{
	struct flow flow = sim_flow(SIM_JUMBO, sender);

	sim_inject(&flow, message);
}

TEST(request_has_the_standard_layout)
{
	start_client(RDMA_PS_TCP, SIM_REMOTE);

	const uint8_t *mad = sim.queue[0].mad, *body = mad + 24;

	assert_memory_equal(mad, "\x01\x07\x02\x03\0\0\0\0", 8);
	assert_memory_equal(mad + 16, "\0\x10\0\0\0\0\0\0", 8);
	assert_memory_equal(body + 8, "\0\0\0\0\x01\x06\x1d\x2f", 8);
	assert_memory_equal(body + 32, "\0\x01\x11\x02\0\0\0\x03\0\0\0\xa0", 12);
	assert_memory_equal(body + 47, "\xa5\xff\xff\x36\xf0\xff\xff\xff\xff", 9);
	assert_memory_equal(body + 82, "\xff\xff\xc0\0\x02\x03", 6);
	assert_memory_equal(body + 140, "\0\x40", 2);
	assert_memory_equal(body + 154, "\0\0\xc0\0\x02\x01", 6);
	assert_memory_equal(body + 170, "\0\0\xc0\0\x02\x03", 6);
}

TEST(both_ends_get_matching_qp_attributes)
{
	struct ib_uverbs_qp_attr active, passive;

	establish();
	assert_int_equal(sim_qp_attributes(client, IBV_QPS_RTR, &active), 0);
	assert_int_equal(sim_qp_attributes(server, IBV_QPS_RTR, &passive), 0);
	assert_int_equal(active.dest_qp_num, SERVER_QP);
	assert_int_equal(passive.dest_qp_num, CLIENT_QP);
	assert_int_equal(active.sq_psn, passive.rq_psn);
	assert_int_equal(active.rq_psn, passive.sq_psn);
	assert_int_equal(active.max_rd_atomic, 3);
	assert_int_equal(active.max_dest_rd_atomic, 1);
	assert_int_equal(passive.retry_cnt, 5);
	assert_int_equal(passive.rnr_retry, 6);
	assert_int_equal(active.rnr_retry, 4);
}

TEST(an_idle_connection_sets_no_alarm)
{
	establish();
	assert_int_equal(sim.alarm_ns, 0);
}

TEST(each_lost_message_of_the_handshake_is_repeated)
{
	start_listener(RDMA_PS_TCP, 0);
	start_client(RDMA_PS_TCP, SIM_JUMBO);
	lose(CM_REQ);
	sim_advance(CM_FIRST_INTERVAL_NS);
	pass(CM_REQ);
	server = expect_event(SERVER, CM_EVENT_CONNECT_REQUEST, 0).id;
	assert_int_equal(sim_accept(server, &server_offer), 0);
	lose(CM_REP);
	sim_advance(CM_FIRST_INTERVAL_NS);
	pass(CM_REP);
	expect_event(CLIENT, CM_EVENT_CONNECT_RESPONSE, 0);
	assert_int_equal(sim_accept(client, NULL), 0);
	lose(CM_RTU);
	sim_advance(2 * CM_FIRST_INTERVAL_NS);
	pass(CM_REP);
	pass(CM_RTU);
	expect_event(SERVER, CM_EVENT_ESTABLISHED, 0);
	expect_no_event();
}

TEST(a_first_packet_stands_in_for_a_lost_rtu)
{
	reach_rtu();
	lose(CM_RTU);
	cm_note_established(CLIENT_QP);
	expect_no_event();
	cm_note_established(SERVER_QP);
	expect_event(SERVER, CM_EVENT_ESTABLISHED, 0);
	assert_int_equal(sim.alarm_ns, 0);
}

TEST(a_dreq_stands_in_for_a_lost_rtu)
{
	reach_rtu();
	lose(CM_RTU);
	assert_int_equal(sim_disconnect(client), 0);
	pass(CM_DREQ);
	expect_event(SERVER, CM_EVENT_ESTABLISHED, 0);
	expect_event(SERVER, CM_EVENT_DISCONNECTED, 0);
}

TEST(a_repeated_request_is_reported_once)
{
	struct sim_datagram request = reach_request();

	sim_deliver(&request);
	assert_int_equal(peek(CM_MRA).subject, CM_ABOUT_REQ);
	lose(CM_MRA);
	assert_int_equal(sim_accept(server, &server_offer), 0);
	lose(CM_REP);
	sim_deliver(&request);
	lose(CM_REP);
	expect_no_event();
}

TEST(slow_programs_are_waited_for)
{
	reach_request();
	run_for(10 * CM_TIMEOUT_NS);
	assert_int_equal(sim_accept(server, &server_offer), 0);
	run_for(10 * CM_TIMEOUT_NS);
	expect_event(CLIENT, CM_EVENT_CONNECT_RESPONSE, 0);
	assert_int_equal(sim_accept(client, NULL), 0);
	pass(CM_RTU);
	expect_event(SERVER, CM_EVENT_ESTABLISHED, 0);
}

TEST(a_program_that_never_decides_is_given_up_on)
{
	reach_request();
	run_for(CM_LONGEST_WAIT_NS - NS_PER_S);
	expect_no_event();
	run_for(NS_PER_S);
	expect_event(CLIENT, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
	assert_int_equal(sim_accept(server, &server_offer), EINVAL);
}

TEST(a_silent_peer_is_unreachable)
{
	start_client(RDMA_PS_TCP, SIM_REMOTE);
	sim_advance(CM_TIMEOUT_NS - 1);
	expect_no_event();
	assert_in_range(sim.queued, 10, 16);
	sim_advance(1);
	expect_event(CLIENT, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

TEST(an_unanswered_reply_is_unreachable)
{
	reach_request();
	assert_int_equal(sim_accept(server, &server_offer), 0);
	sim_advance(CM_TIMEOUT_NS);
	expect_event(SERVER, CM_EVENT_UNREACHABLE, -ETIMEDOUT);
}

TEST(an_unanswered_disconnect_ends_all_the_same)
{
	establish();
	assert_int_equal(sim_disconnect(client), 0);
	sim_advance(CM_TIMEOUT_NS);
	expect_event(CLIENT, CM_EVENT_DISCONNECTED, -ETIMEDOUT);
}

TEST(a_lost_rejection_is_repeated_after_the_id_is_gone)
{
	reach_request();
	assert_int_equal(sim_reject(server, 0), 0);
	assert_int_equal(sim_destroy(server), 0);
	lose(CM_REJ);
	run_for(CM_FIRST_INTERVAL_NS);
	expect_event(CLIENT, CM_EVENT_REJECTED, CM_REJ_CONSUMER);
	expect_no_event();
}

TEST(a_reply_to_an_abandoned_request_is_rejected)
{
	reach_request();
	assert_int_equal(sim_destroy(client), 0);
	lose(CM_REJ);
	sim_advance(CM_TIME_WAIT_NS);
	assert_int_equal(sim_accept(server, &server_offer), 0);
	sim_deliver_all();
	expect_event(SERVER, CM_EVENT_REJECTED, CM_REJ_INVALID_ID);
}

TEST(a_withdrawn_request_cannot_be_accepted)
{
	reach_request();
	assert_int_equal(sim_destroy(client), 0);
	pass(CM_REJ);
	assert_int_equal(sim_accept(server, &server_offer), EINVAL);
}

TEST(a_lost_drep_is_repeated_and_time_wait_ends)
{
	establish();
	assert_int_equal(sim_disconnect(client), 0);
	pass(CM_DREQ);
	expect_event(SERVER, CM_EVENT_DISCONNECTED, 0);
	lose(CM_DREP);
	run_for(CM_FIRST_INTERVAL_NS);
	expect_event(CLIENT, CM_EVENT_DISCONNECTED, 0);
	assert_int_equal(sim_disconnect(server), 0);
	expect_no_event();
	run_for(CM_TIME_WAIT_NS);
	expect_event(SERVER, CM_EVENT_TIMEWAIT_EXIT, 0);
	expect_event(CLIENT, CM_EVENT_TIMEWAIT_EXIT, 0);
	assert_int_equal(sim.alarm_ns, 0);
}

TEST(crossing_disconnects_are_reported_once_each)
{
	establish();
	assert_int_equal(sim_disconnect(client), 0);
	assert_int_equal(sim_disconnect(server), 0);
	sim_deliver_all();
	expect_event(SERVER, CM_EVENT_DISCONNECTED, 0);
	expect_event(CLIENT, CM_EVENT_DISCONNECTED, 0);
	expect_no_event();
}

TEST(a_destroyed_id_repeats_its_disconnect)
{
	establish();
	assert_int_equal(sim_destroy(client), 0);
	lose(CM_DREQ);
	run_for(CM_FIRST_INTERVAL_NS);
	expect_event(SERVER, CM_EVENT_DISCONNECTED, 0);
}

TEST(a_handshake_keeps_attracting_requests_after_its_listener)
{
	reach_rtu();
	assert_int_equal(sim_destroy(listener), 0);
	assert_int_equal(sim.listeners, 1);
	pass(CM_RTU);
	assert_int_equal(sim.listeners, 0);
}

TEST(a_listener_that_is_a_moment_late_is_found)
{
	start_client(RDMA_PS_TCP, SIM_JUMBO);
	pass(CM_REQ);
	pass(CM_REJ);
	start_listener(RDMA_PS_TCP, 0);
	run_for(CM_FIRST_INTERVAL_NS);
	expect_event(SERVER, CM_EVENT_CONNECT_REQUEST, 0);
	expect_no_event();
}

TEST(a_host_that_is_connected_already_has_two_seconds_to_listen)
{
	establish();
	assert_int_equal(sim_destroy(listener), 0);
	start_client(RDMA_PS_TCP, SIM_JUMBO);
	run_for(2 * NS_PER_S);
	expect_no_event();
	run_for(CM_LONGEST_INTERVAL_NS);
	expect_event(CLIENT, CM_EVENT_REJECTED, CM_REJ_INVALID_SERVICE);
}

static uint32_t mtu_of(uint32_t handle)
{
	struct ib_uverbs_qp_attr attr;

	assert_int_equal(sim_qp_attributes(handle, IBV_QPS_RTR, &attr), 0);
	return attr.path_mtu;
}

static void agree_on(enum sim_address to, enum ibv_mtu mtu)
{
	start_client(RDMA_PS_TCP, to);
	pass(CM_REQ);
	server = expect_event(SERVER, CM_EVENT_CONNECT_REQUEST, 0).id;
	assert_int_equal(sim_accept(server, &server_offer), 0);
	pass(CM_REP);
	expect_event(CLIENT, CM_EVENT_CONNECT_RESPONSE, 0);
	assert_int_equal(mtu_of(client), mtu);
	assert_int_equal(mtu_of(server), mtu);
}

TEST(the_smaller_mtu_is_agreed_on)
{
	start_listener(RDMA_PS_TCP, 0);
	agree_on(SIM_SMALL, IBV_MTU_1024);
	agree_on(SIM_JUMBO, IBV_MTU_4096);
}

TEST(a_server_of_another_make_gets_an_mtu_that_any_ethernet_carries)
{
	start_client(RDMA_PS_TCP, SIM_REMOTE);

	struct cm_message request = peek(CM_REQ), reply = exchange_response(&request, CM_REP);

	assert_int_equal(request.mtu, IBV_MTU_1024);
	reply.sender_id = 1;
	inject_from(SIM_REMOTE, &reply);
	assert_int_equal(mtu_of(client), IBV_MTU_1024);
}

TEST(a_client_of_another_make_with_too_large_an_mtu_is_refused_aloud)
{
	struct cm_message request = remote_request(1);
	struct flow flow = sim_flow(SIM_SMALL, SIM_REMOTE);

	start_listener(RDMA_PS_TCP, 0);
	request.receiver_ip = request.receiver_gid = flow.local;
	request.mtu = IBV_MTU_4096;
	sim_inject(&flow, &request);
	assert_int_equal(peek(CM_REJ).status, CM_REJ_INVALID_MTU);
	assert_non_null(strstr(sim.told ?: "", "the same MTU"));
}

static void expect_refusal(const struct cm_message *request, uint16_t reason)
{
	inject_from(SIM_REMOTE, request);
	assert_int_equal(peek(CM_REJ).status, reason);
	assert_int_equal(peek(CM_REJ).receiver_id, request->sender_id);
	lose(CM_REJ);
	expect_no_event();
	assert_int_equal(ids_count(), 1);
}

TEST(bad_requests_are_refused_with_their_reasons)
{
	struct cm_message requests[7];

	start_listener(RDMA_PS_TCP, 0);
	for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
		requests[i] = remote_request(1);
	requests[0].service++;
	expect_refusal(&requests[0], CM_REJ_INVALID_SERVICE);
	requests[1].service |= UINT64_C(1) << 40;
	expect_refusal(&requests[1], CM_REJ_INVALID_SERVICE);
	requests[2].has_addresses = false;
	expect_refusal(&requests[2], CM_REJ_INVALID_SERVICE);
	requests[3].sender_gid = sim_ip(SIM_STRANGER);
	expect_refusal(&requests[3], CM_REJ_INVALID_GID);
	requests[4].sender_ip = sim_ip(SIM_STRANGER);
	expect_refusal(&requests[4], CM_REJ_INVALID_GID);
	requests[5].transport = CM_UC;
	expect_refusal(&requests[5], CM_REJ_INVALID_TRANSPORT);
	requests[6].mtu = 0;
	expect_refusal(&requests[6], CM_REJ_INVALID_MTU);
}

TEST(only_the_peer_can_end_a_connection)
{
	establish();

	const struct cm_id *id = id_find(CM_BY_HANDLE, server);
	struct cm_message dreq = { .kind = CM_DREQ,
				   .sender_id = id->remote_id,
				   .receiver_id = id_local(id),
				   .qp_num = SERVER_QP };
	struct cm_message wrong_qp = dreq, wrong_sender = dreq;

	wrong_qp.qp_num++;
	wrong_sender.sender_id++;
	inject_from(SIM_STRANGER, &dreq);
	inject_from(SIM_JUMBO, &wrong_qp);
	inject_from(SIM_JUMBO, &wrong_sender);
	expect_no_event();
	inject_from(SIM_JUMBO, &dreq);
	expect_event(SERVER, CM_EVENT_DISCONNECTED, 0);
}

static void flood(uint32_t first_id, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		struct cm_message request = remote_request(first_id + i);

		inject_from(SIM_REMOTE, &request);
	}
}

TEST(a_flood_stops_at_the_backlog)
{
	start_listener(RDMA_PS_TCP, UINT32_MAX);
	flood(1, 5 * CM_MAX_BACKLOG);
	assert_int_equal(ids_count(), 1 + CM_MAX_BACKLOG);
	assert_int_equal(sim.queued, 0);
	expect_event(SERVER, CM_EVENT_CONNECT_REQUEST, 0);
	flood(1U << 20, 10);
	assert_int_equal(ids_count(), 2 + CM_MAX_BACKLOG);
}

TEST(a_flood_that_is_rejected_leaves_a_bounded_trace)
{
	start_listener(RDMA_PS_TCP, 0);
	for (uint32_t i = 1; i <= 2 * CM_MAX_ORPHANS; i++) {
		flood(i, 1);
		assert_int_equal(sim_destroy(expect_event(SERVER, CM_EVENT_CONNECT_REQUEST, 0).id),
				 0);
	}
	assert_int_equal(ids_count(), 1 + CM_MAX_ORPHANS);
	sim_advance(CM_TIME_WAIT_NS);
	assert_int_equal(ids_count(), 1);
}

TEST(a_flood_that_is_kept_is_refused_at_the_limit_of_ids)
{
	start_listener(RDMA_PS_TCP, 0);
	for (uint32_t i = 1; i < CM_MAX_IDS; i++) {
		flood(i, 1);
		expect_event(SERVER, CM_EVENT_CONNECT_REQUEST, 0);
	}
	flood(CM_MAX_IDS, 1);
	assert_int_equal(peek(CM_REJ).status, CM_REJ_NO_RESOURCES);
	assert_int_equal(sim_create(CLIENT, RDMA_PS_TCP, 0, &client), ENOMEM);
}

TEST(a_lost_sidr_reply_is_repeated)
{
	start_listener(RDMA_PS_UDP, 0);
	start_client(RDMA_PS_UDP, SIM_JUMBO);
	run_for(NS_PER_S);
	server = expect_event(SERVER, CM_EVENT_CONNECT_REQUEST, 0).id;
	assert_int_equal(sim_accept(server, &server_offer), 0);
	lose(CM_SIDR_REP);
	run_for(CM_LONGEST_INTERVAL_NS);
	assert_int_equal(expect_event(CLIENT, CM_EVENT_ESTABLISHED, 0).param.ud.qp_num, SERVER_QP);
	expect_no_event();
}

/* A second thread uses these while the first is still within librdmacm's first call. */
TEST(the_commands_that_know_only_ip_are_served)
{
	struct cm_channel *channel = &sim.channels[CLIENT];
	struct cm_address any = { address_wildcard(AF_INET).ip, .port = SIM_PORT,
				  .family = AF_INET };
	struct cm_address peer = { sim_ip(SIM_JUMBO), .port = SIM_PORT + 1, .family = AF_INET };
	struct cm_address group = { gid_from_ipv4((uint8_t[]){ 239, 0, 0, 1 }), .family = AF_INET };
	struct rdma_ucm_query_route_resp route;
	uint32_t membership;

	assert_int_equal(sim_create(CLIENT, RDMA_PS_UDP, 0, &client), 0);

	struct rdma_ucm_bind_ip bind = { .id = client };
	struct rdma_ucm_resolve_ip resolve = { .id = client };
	struct rdma_ucm_query query = { (uintptr_t)&route, .id = client };
	struct rdma_ucm_join_ip_mcast join = { (uintptr_t)&membership, 77, .id = client };

	address_export(&any, &bind.addr);
	address_export(&peer, &resolve.dst_addr);
	address_export(&group, &join.addr);
	assert_int_equal(sim_command(channel, RDMA_USER_CM_CMD_BIND_IP, &bind, sizeof(bind)), 0);
	assert_int_equal(
		sim_command(channel, RDMA_USER_CM_CMD_RESOLVE_IP, &resolve, sizeof(resolve)), 0);
	expect_event(CLIENT, CM_EVENT_ADDR_RESOLVED, 0);
	assert_int_equal(sim_command(channel, RDMA_USER_CM_CMD_QUERY_ROUTE, &query, sizeof(query)),
			 0);
	assert_int_equal(ntohs(route.src_addr.sin6_port), SIM_PORT);
	assert_int_equal(ntohs(route.dst_addr.sin6_port), SIM_PORT + 1);
	assert_int_equal(route.node_guid, address_owner(&peer.ip, 0)->guid);
	assert_memory_equal(route.ib_route[0].dgid, &peer.ip, sizeof(peer.ip));
	assert_int_equal(sim_command(channel, RDMA_USER_CM_CMD_JOIN_IP_MCAST, &join, sizeof(join)),
			 0);
	assert_int_equal(expect_event(CLIENT, CM_EVENT_MULTICAST_JOIN, 0).uid, 77);
}

TEST(malformed_commands_are_refused)
{
	struct rdma_ucm_cmd_hdr overlong = { RDMA_USER_CM_CMD_LISTEN, 8, 0 };
	struct rdma_ucm_get_event nowhere = { 0 };
	struct rdma_ucm_listen listen = { 0 };

	assert_int_equal(command_run(&sim.channels[0], &overlong, 4), EINVAL);
	assert_int_equal(command_run(&sim.channels[0], &overlong, sizeof(overlong)), EINVAL);
	assert_int_equal(sim_command(&sim.channels[0], 1000, &listen, sizeof(listen)), EINVAL);
	assert_int_equal(sim_command(&sim.channels[0], RDMA_USER_CM_CMD_GET_EVENT, &nowhere,
				     sizeof(nowhere)),
			 EFAULT);
	assert_int_equal(sim_disconnect(12345), ENOENT);
	assert_int_equal(sim_create(CLIENT, 7, 0, &client), EINVAL);
	assert_int_equal(sim_create(CLIENT, RDMA_PS_TCP, 0, &listen.id), 0);
	assert_int_equal(sim_command(&sim.channels[SERVER], RDMA_USER_CM_CMD_LISTEN, &listen,
				     sizeof(listen)),
			 EINVAL);
}

/* Both programs answer each event at once, and the client disconnects when the server is up. */
static void react(int channel, uint32_t seen[])
{
	struct rdma_ucm_event_resp event;

	while (!sim_event(channel, &event)) {
		seen[event.event]++;
		if (event.event == CM_EVENT_CONNECT_REQUEST)
			sim_accept(event.id, &server_offer);
		else if (event.event == CM_EVENT_CONNECT_RESPONSE)
			sim_accept(event.id, NULL);
		else if (event.event == CM_EVENT_ESTABLISHED)
			sim_disconnect(client);
		else if (event.event == CM_EVENT_DISCONNECTED)
			sim_disconnect(event.id);
	}
}

static bool survives_a_bad_network(uint64_t seed)
{
	uint32_t seen[CM_EVENT_INTERNAL + 1] = { 0 };

	sim_start(seed);
	start_listener(RDMA_PS_TCP, 0);
	start_client(RDMA_PS_TCP, SIM_JUMBO);
	while (sim.queued || sim.alarm_ns) {
		if (sim.queued) {
			struct sim_datagram datagram =
				sim_take((uint32_t)(node_random() % sim.queued));

			if (node_random() % 5)
				sim_deliver(&datagram);
			if (!(node_random() % 5))
				mad_send(&datagram.flow, datagram.mad);
		}
		sim_advance(node_random() % (50 * NS_PER_MS));
		react(SERVER, seen);
		react(CLIENT, seen);
	}
	return seen[CM_EVENT_CONNECT_REQUEST] == 1 && seen[CM_EVENT_CONNECT_RESPONSE] == 1 &&
	       seen[CM_EVENT_ESTABLISHED] == 1 && seen[CM_EVENT_DISCONNECTED] == 2 &&
	       seen[CM_EVENT_TIMEWAIT_EXIT] == 2 && sim_stop();
}

TEST(each_event_comes_once_despite_loss_duplication_and_reordering)
{
	for (uint64_t seed = 1; seed <= 3000; seed++)
		if (!survives_a_bad_network(seed))
			fail_msg("with seed %u", (unsigned int)seed);
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		CASE(request_has_the_standard_layout),
		CASE(both_ends_get_matching_qp_attributes),
		CASE(an_idle_connection_sets_no_alarm),
		CASE(each_lost_message_of_the_handshake_is_repeated),
		CASE(a_first_packet_stands_in_for_a_lost_rtu),
		CASE(a_dreq_stands_in_for_a_lost_rtu),
		CASE(a_repeated_request_is_reported_once),
		CASE(slow_programs_are_waited_for),
		CASE(a_program_that_never_decides_is_given_up_on),
		CASE(a_silent_peer_is_unreachable),
		CASE(an_unanswered_reply_is_unreachable),
		CASE(an_unanswered_disconnect_ends_all_the_same),
		CASE(a_lost_rejection_is_repeated_after_the_id_is_gone),
		CASE(a_reply_to_an_abandoned_request_is_rejected),
		CASE(a_withdrawn_request_cannot_be_accepted),
		CASE(a_lost_drep_is_repeated_and_time_wait_ends),
		CASE(crossing_disconnects_are_reported_once_each),
		CASE(a_destroyed_id_repeats_its_disconnect),
		CASE(a_handshake_keeps_attracting_requests_after_its_listener),
		CASE(a_listener_that_is_a_moment_late_is_found),
		CASE(a_host_that_is_connected_already_has_two_seconds_to_listen),
		CASE(the_smaller_mtu_is_agreed_on),
		CASE(a_server_of_another_make_gets_an_mtu_that_any_ethernet_carries),
		CASE(a_client_of_another_make_with_too_large_an_mtu_is_refused_aloud),
		CASE(bad_requests_are_refused_with_their_reasons),
		CASE(only_the_peer_can_end_a_connection),
		CASE(a_flood_stops_at_the_backlog),
		CASE(a_flood_that_is_rejected_leaves_a_bounded_trace),
		CASE(a_flood_that_is_kept_is_refused_at_the_limit_of_ids),
		CASE(a_lost_sidr_reply_is_repeated),
		CASE(the_commands_that_know_only_ip_are_served),
		CASE(malformed_commands_are_refused),
		CASE(each_event_comes_once_despite_loss_duplication_and_reordering),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
