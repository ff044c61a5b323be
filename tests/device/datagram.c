/* UD: addresses, the GRH, Q_Keys and the MTU. */
#include "fixture/fixture.h"

static uint32_t mtu_bytes(const struct end *end)
{
	return 128U << end->port.active_mtu;
}

static void replace_ah(struct end *end, struct ibv_ah *ah)
{
	check_ok(ibv_destroy_ah(end->ah));
	end->ah = must(ah);
}

static void need_infiniband(const struct end *end)
{
	if (end->port.link_layer == IBV_LINK_LAYER_ETHERNET)
		skip_test("only for the InfiniBand link layer");
}

TEST(datagram_lands_behind_the_grh_and_names_its_sender, .over = UD, .queues.unconnected = true)
{
	end->attr.ah_attr.sl = 5;
	connect_ends(end);
	on(RESPONDER)
		receive(end, .length = GRH_BYTES + 100, .with_grh = true);
	on(REQUESTER)
		perform(end, SEND, .length = 100);
	on(RESPONDER) {
		struct ibv_wc wc = expect_message(end, 0, 100);

		check_equal(wc.src_qp, end->peer.qpn);
		check_equal(!!(wc.wc_flags & IBV_WC_GRH), end->attr.ah_attr.is_global);
		check_copied(end, GRH_BYTES, 0, 100);
		if (end->port.link_layer == IBV_LINK_LAYER_INFINIBAND) {
			check_equal(wc.slid, end->peer.lid);
			check_equal(wc.sl, 5);
		} else if (on_software_device()) {
			check_equal(wc.sl,
				    end->peer.gid.raw[10] == 0xff ? 0xa : 0x9); /* IPv4 or 6 */
		}
	}
}

TEST(global_route_fills_in_the_grh, .over = UD, .queues.unconnected = true)
{
	const struct ibv_grh *grh = (const struct ibv_grh *)end->memory->bytes;

	need_infiniband(end);
	end->attr.ah_attr.is_global = 1;
	end->attr.ah_attr.grh.flow_label = 0xabcde;
	end->attr.ah_attr.grh.traffic_class = 0x12;
	end->attr.ah_attr.grh.hop_limit = 9;
	connect_ends(end);
	on(RESPONDER)
		receive(end, .length = PAGE, .with_grh = true);
	on(REQUESTER)
		perform(end, SEND, .length = 100);
	on(RESPONDER) {
		union ibv_gid mine = address_of(end).gid;

		check(expect_message(end, 0, 100).wc_flags & IBV_WC_GRH);
		check_equal(be32toh(grh->version_tclass_flow), 0x612abcde);
		check_equal(grh->next_hdr, 0x1b);
		check_equal(grh->hop_limit, 9);
		check(!memcmp(grh->sgid.raw, end->peer.gid.raw, sizeof(mine.raw)));
		check(!memcmp(grh->dgid.raw, mine.raw, sizeof(mine.raw)));
		check_copied(end, GRH_BYTES, 0, 100);
	}
}

TEST(reply_finds_its_way_by_a_handle_made_from_the_completion, .over = UD)
{
	for (int global = end->attr.ah_attr.is_global; global <= 1; global++) {
		on(RESPONDER)
			receive(end, .length = 8);
		on(REQUESTER) {
			end->attr.ah_attr.is_global = global;
			replace_ah(end, ibv_create_ah(end->pd, &end->attr.ah_attr));
			receive(end, .id = 1, .length = 8);
			perform(end, SEND, .length = 8);
		}
		on(RESPONDER) {
			struct ibv_wc wc = expect_message(end, 0, 8);

			replace_ah(end, ibv_create_ah_from_wc(end->pd, &wc,
							      (struct ibv_grh *)end->scratch->bytes,
							      PORT));
			end->peer.qpn = wc.src_qp;
			perform(end, SEND, .offset = 8, .length = 8);
		}
		on(REQUESTER) {
			check_equal(!!(expect_message(end, 1, 8).wc_flags & IBV_WC_GRH), global);
			check_delivered(end, 0, 8, 8);
		}
	}
}

/* The first datagram is lost without using a receive; the second, as `end` sends it, arrives. */
static void check_second_arrives(struct end *end, struct end *stray, uint32_t stray_qkey)
{
	on(RESPONDER)
		receive(end, .id = 1, .length = 100);
	on(REQUESTER) {
		perform(stray, SEND, .length = 10, .qkey = stray_qkey);
		perform(end, SEND, .length = 20);
	}
	on(RESPONDER)
		expect_message(end, 1, 20);
}

TEST(datagram_with_the_wrong_qkey_is_dropped, .over = UD)
{
	check_second_arrives(end, end, QKEY + 1);
}

TEST(datagram_to_the_wrong_lid_is_dropped, .over = UD)
{
	struct end *stray = add_queues(end, .transport = UD, .unconnected = true);

	need_infiniband(end);
	set_peer(stray, end->peer);
	stray->attr.ah_attr.dlid ^= 0x10;
	connect_ends(stray);
	check_second_arrives(end, stray, QKEY);
}

TEST(datagram_to_a_connected_queue_pair_is_dropped)
{
	struct end *stray = add_queues(end, .transport = UD);

	stray->peer.qpn = end->peer.qpn;
	check_second_arrives(end, stray, QKEY);
}

TEST(qkey_with_the_top_bit_set_stands_for_the_queue_pairs_own, .over = UD)
{
	on(RESPONDER)
		receive(end, .length = 8);
	on(REQUESTER)
		perform(end, SEND, .length = 8, .qkey = 0x80000000);
	on(RESPONDER)
		expect_message(end, 0, 8);
}

TEST(qkey_may_change_in_rts, .over = UD)
{
	check_connection(end);
	on(RESPONDER) {
		struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .qkey = 77 };

		check_ok(ibv_modify_qp(end->qp, &attr, IBV_QP_STATE | IBV_QP_QKEY));
		receive(end, .length = 100);
	}
	on(REQUESTER) {
		perform(end, SEND, .length = 10);
		perform(end, SEND, .length = 20, .qkey = 77);
	}
	on(RESPONDER)
		expect_message(end, 0, 20);
}

TEST(datagram_may_fill_the_mtu_but_not_exceed_it, .over = UD)
{
	transfer(end, SEND, 0, 0, mtu_bytes(end) - 1, false);
	transfer(end, SEND, 0, 0, mtu_bytes(end), false);
	on(REQUESTER) {
		expect_outcome(end, IBV_WC_LOC_LEN_ERR, SEND, .length = mtu_bytes(end) + 1);
		check_equal(state_of(end->qp), IBV_QPS_SQE);
	}
}

TEST(receive_must_have_room_for_the_grh_even_when_none_comes, .over = UD)
{
	on(RESPONDER)
		receive(end, .id = 1, .length = GRH_BYTES + 7, .with_grh = true);
	on(REQUESTER) {
		perform(end, SEND, .length = 8);
		perform(end, SEND, .length = 7);
	}
	on(RESPONDER)
		expect_message(end, 1, 7);
}

TEST(datagram_that_is_too_long_leaves_an_srq_its_receive, .over = UD, .queues.srq = true)
{
	on(RESPONDER) {
		receive(end, .id = 1, .length = 99);
		receive(end, .id = 2, .length = 100);
	}
	on(REQUESTER) {
		perform(end, SEND, .length = 100);
		perform(end, SEND, .length = 99);
	}
	on(RESPONDER) {
		expect_message(end, 1, 99);
		check_untouched(end, 99, PAGE);
		check_equal(state_of(end->qp), IBV_QPS_RTS);
	}
}

TEST(address_handle_needs_a_real_port_and_gid, .ends = 1)
{
	struct ibv_ah_attr attr = end->attr.ah_attr;

	attr.port_num = NO_PORT;
	check_refused(ibv_create_ah(end->pd, &attr), EINVAL);
	attr = end->attr.ah_attr;
	attr.is_global = 1;
	attr.grh.sgid_index = UINT8_MAX;
	check(!ibv_create_ah(end->pd, &attr));
}

TEST(datagram_without_an_address_handle_is_refused, .over = UD, .ends = 1, .needs = SOFTWARE_DEVICE)
{
	struct end bare = *end;

	bare.ah = NULL;
	check_equal(try_post(&bare, SEND, .length = 8), EINVAL);
}

enum { CROWD = 5, EACH = 200 };

TEST(one_queue_pair_talks_to_many_and_keeps_each_senders_order, .over = UD, .ends = CROWD,
     .queues.depth = CROWD * EACH)
{
	struct address address = address_of(end), crowd[CROWD];
	uint32_t received[CROWD] = { 0 };

	for (size_t i = 0; i < CROWD * EACH; i++)
		receive(end, .id = i, .offset = PAGE + i * 64, .length = 64);
	publish(&address, sizeof(address));
	for (int rank = 0; rank < CROWD; rank++)
		crowd[rank] = *(const struct address *)published_by(rank);

	for (uint32_t i = 0; i < CROWD * EACH; i++) {
		end->peer.qpn = crowd[i % CROWD].qpn;
		post(end, SEND_IMM, .offset = i / CROWD, .length = 64, .immediate = end->rank,
		     .unsignalled = true);
	}
	for (size_t i = 0; i < CROWD * EACH; i++) {
		struct ibv_wc wc = expect_message(end, i, 64);
		uint32_t sender = be32toh(wc.imm_data);

		check_at_most(sender, CROWD - 1);
		check_equal(wc.src_qp, crowd[sender].qpn);
		check_pattern(end->memory->bytes + PAGE + i * 64, 64, (int)sender,
			      received[sender]++);
	}
}
