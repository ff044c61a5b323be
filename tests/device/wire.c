/* What only RoCEv2 by UDP has: IP headers, a shared port, and kernels that lack things. */
#include "fixture/fixture.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <sys/syscall.h>

#define ROCE_PORT 4791
#define TRAFFIC_CLASS 0x68 /* tests/roce/capture.sh looks for it */
#define STREAM_BYTES (64 * KIB)

static bool is_ipv4(const union ibv_gid *gid)
{
	return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid);
}

TEST(traffic_class_and_hop_limit_reach_the_receiver, .needs = WIRE, .over = UD,
     .queues.unconnected = true)
{
	const struct ibv_grh *grh = (const struct ibv_grh *)end->memory->bytes;
	const struct iphdr *ip = (const struct iphdr *)(grh + 1) - 1;

	end->attr.ah_attr.grh.traffic_class = TRAFFIC_CLASS + 4 * end->rank + IPTOS_ECN_ECT0;
	end->attr.ah_attr.grh.hop_limit = 9 + end->rank;
	connect_ends(end);
	for (int sender = 0; sender < 2; sender++) {
		on(!sender)
			receive(end, .length = PAGE, .with_grh = true);
		on(sender)
			perform(end, SEND, .offset = PAGE, .length = 100);
		on(!sender) {
			bool ipv4 = is_ipv4(&end->peer.gid);
			struct ibv_wc wc = expect_message(end, 0, 100);

			check(wc.wc_flags & IBV_WC_GRH);
			check_equal(wc.sl, ipv4 ? 0xa : 0x9); /* the kind of packet */
			check_equal(ipv4 ? ip->tos : be32toh(grh->version_tclass_flow) >> 20 & 0xff,
				    TRAFFIC_CLASS + 4 * sender);
			check_equal(ipv4 ? ip->ttl : grh->hop_limit, 9 + sender);
		}
	}
}

/* In one packet and in three, so that tests/roce/capture.sh sees every opcode. */
TEST(each_kind_of_packet_does_its_work, .needs = WIRE, .over = ANY_TRANSPORT,
     .queues.unconnected = true)
{
	static const enum ibv_wr_opcode opcodes[] = { SEND, SEND_IMM, WRITE, WRITE_IMM, READ };
	enum transport transport = end->queues.transport;
	size_t count = transport & RELIABLE ? 5 : transport == UC ? 4 : 2;

	end->attr.path_mtu = IBV_MTU_256;
	end->attr.ah_attr.grh.traffic_class = TRAFFIC_CLASS;
	connect_ends(end);
	for (size_t i = 0; i < count; i++) {
		/* A plain WRITE on UC completes before it has landed. */
		bool silent = transport == UC && opcodes[i] == WRITE;

		for (uint32_t length = 101; length < (transport == UD ? 256 : 768); length += 500)
			if (!silent)
				transfer(end, opcodes[i], 0, 0, length, false);
			else if (is(REQUESTER))
				perform(end, WRITE, .remote_offset = 8 * PAGE, .length = length);
	}
	if (transport & RELIABLE && is(REQUESTER)) {
		perform(end, FETCH_ADD);
		perform(end, COMPARE_SWAP);
	}
	meet();
}

TEST(addresses_that_a_roce_card_refuses_are_refused, .needs = WIRE, .ends = 1,
     .queues.unconnected = true)
{
	struct ibv_qp_attr good = end->attr, bad[] = { good, good, good };
	static const int errors[] = { EINVAL, ENODATA, EINVAL };

	bad[0].ah_attr.is_global = 0;
	bad[1].ah_attr.grh.sgid_index = (uint8_t)(end->port.gid_tbl_len - 1);
	bad[2].ah_attr.grh.dgid.raw[11] ^= 0xff;
	if (!is_ipv4(&good.ah_attr.grh.dgid))
		bad[2].ah_attr.grh.dgid =
			(union ibv_gid){ .raw = { [10] = 0xff, 0xff, 127, 0, 0, 1 } };
	raise_to(end, IBV_QPS_INIT);
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		note("address %zu", i);
		check_refused(ibv_create_ah(end->pd, &bad[i].ah_attr), errors[i]);
		bad[i].qp_state = IBV_QPS_RTR;
		check_equal(ibv_modify_qp(end->qp, &bad[i], required_mask(IBV_QPT_RC, IBV_QPS_RTR)),
			    errors[i]);
	}
	connect_ends(end);
}

TEST(kernel_without_ipv6_carries_ipv4, .needs = WIRE | OWN_PROCESSES, .closed = true)
{
	if (config.gid_index)
		skip_test("only for IPv4");
	refuse_call(SYS_socket, 0, AF_INET6, EAFNOSUPPORT);
	check_equal(socket(AF_INET6, SOCK_DGRAM, 0), -1);
	open_end(end, 0);
	check_every_operation(end);
}

TEST(kernel_without_segmentation_carries_long_messages, .needs = WIRE | OWN_PROCESSES,
     .closed = true)
{
	refuse_call(SYS_getsockopt, 1, SOL_UDP, ENOPROTOOPT);
	refuse_call(SYS_setsockopt, 1, SOL_UDP, ENOPROTOOPT);
	open_end(end, 0);
	check_every_operation(end);
}

TEST(port_that_a_stranger_holds_is_in_use_until_it_lets_go, .needs = WIRE, .ends = 1,
     .queues.unconnected = true)
{
	struct sockaddr_in port = { .sin_family = AF_INET, .sin_port = htons(ROCE_PORT) };
	int stranger = socket(AF_INET, SOCK_DGRAM, 0);
	struct ibv_qp_attr attr = end->attr;

	/* Even one that would share it: its socket would take our packets. */
	check_ok(setsockopt(stranger, SOL_SOCKET, SO_REUSEPORT, &(int){ 1 }, sizeof(int)));
	check_ok(bind(stranger, (struct sockaddr *)&port, sizeof(port)));
	raise_to(end, IBV_QPS_INIT);
	attr.qp_state = IBV_QPS_RTR;
	check_equal(ibv_modify_qp(end->qp, &attr, required_mask(IBV_QPT_RC, IBV_QPS_RTR)),
		    EADDRINUSE);
	close(stranger);
	connect_ends(end);
	check_connection(end);
}

TEST(port_that_another_user_holds_is_in_use, .needs = WIRE | OWN_PROCESSES | ROOT, .closed = true)
{
	const uid_t nobody = 65534;

	if (is(RESPONDER) && setresuid(nobody, nobody, nobody))
		skip_for_lack("cannot change the user");
	end->queues.unconnected = true;
	open_end(end, 0);
	on(RESPONDER)
		raise_to(end, IBV_QPS_RTS);
	on(REQUESTER) {
		raise_to(end, IBV_QPS_INIT);
		end->attr.qp_state = IBV_QPS_RTR;
		check_equal(
			ibv_modify_qp(end->qp, &end->attr, required_mask(IBV_QPT_RC, IBV_QPS_RTR)),
			EADDRINUSE);
	}
	on(RESPONDER)
		exit_abruptly();
}

static void write_and_read_back(struct end *end, uint32_t round)
{
	post(end, WRITE, .id = 1, .offset = round % PAGE, .length = STREAM_BYTES / 2);
	post(end, READ, .id = 2, .offset = STREAM_BYTES, .length = STREAM_BYTES / 2);
	expect_success(end, 1);
	expect_success(end, 2);
	check_pattern(end->memory->bytes + STREAM_BYTES, STREAM_BYTES / 2, end->rank, round % PAGE);
}

/* Ends 2 and 3 come first, so one of them has founded the port; 4 and 5 come after their death. */
TEST(killing_the_first_processes_on_the_port_disturbs_no_other_stream,
     .needs = WIRE | OWN_PROCESSES, .ends = 6, .queues.unconnected = true)
{
	static const int order[] = { 2, 3, 0, 1 };

	for_each(rank, order)
		on(*rank)
			raise_to(end, IBV_QPS_RTS);
	if (is(2) || is(3))
		for (;;)
			perform(end, WRITE, .length = STREAM_BYTES);
	if (is(REQUESTER)) {
		for (uint32_t round = 0; round < 150; round++) {
			post(end, WRITE, .id = 3, .remote_offset = STREAM_BYTES, .length = PAGE);
			if (round == 50) {
				kill_end_after(2, 0);
				kill_end_after(3, 0);
			}
			expect_success(end, 3);
			write_and_read_back(end, round);
		}
	}
	meet();
	if (end->rank >= 4)
		raise_to(end, IBV_QPS_RTS);
	meet();
	if (is(REQUESTER) || is(4))
		write_and_read_back(end, 7);
	meet();
}

/* Unscaled, these QPs give up after 200 ms. */
static void post_to_a_stopped_peer(struct end *end)
{
	open_end(end, 0);
	check_connection(end);
	if (is(REQUESTER)) {
		stop_end(RESPONDER);
		post(end, WRITE, .id = 1, .length = 8);
	}
}

TEST(stopped_peer_is_given_up_on, .needs = WIRE | OWN_PROCESSES, .closed = true,
     .queues.impatient = true)
{
	post_to_a_stopped_peer(end);
	if (is(REQUESTER)) {
		expect_status(end, 1, IBV_WC_RETRY_EXC_ERR);
		resume_end(RESPONDER);
	}
	meet();
}

TEST(timeout_scale_leaves_time_to_debug_a_stopped_peer, .needs = WIRE | OWN_PROCESSES,
     .closed = true, .queues.impatient = true)
{
	check_ok(setenv("ADVERB_TIMEOUT_SCALE", "1000", 1));
	post_to_a_stopped_peer(end);
	if (is(REQUESTER)) {
		sleep_us(400000);
		expect_no_completion(end);
		resume_end(RESPONDER);
		expect_success(end, 1);
	}
	meet();
}
