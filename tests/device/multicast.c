/* Multicast groups of UD QPs. */
#include "fixture/fixture.h"

#define MULTICAST_QP 0xffffff
#define LID 0xc123

/* On RoCE the packets leave by a real interface, so only a host of the tests' own will do. */
static union ibv_gid group_of(const struct end *end, uint8_t number)
{
	if (end->port.link_layer == IBV_LINK_LAYER_INFINIBAND)
		return (union ibv_gid){ .raw = { 0xff, 0x12, [15] = number } };
	if (!on_the_wire())
		skip_test("only on a host without a network");
	if (end->peer.gid.global.subnet_prefix || end->peer.gid.raw[10] != 0xff)
		return (union ibv_gid){ .raw = { 0xff, 0x05, [10] = 0x0d, 0xb8, [15] = number } };
	return (union ibv_gid){ .raw = { [10] = 0xff, 0xff, 233, 252, 0, number } };
}

static void aim_at(struct end *end, union ibv_gid group)
{
	struct ibv_ah_attr path = end->attr.ah_attr;

	path.is_global = 1;
	path.dlid = LID;
	path.grh.dgid = group;
	check_ok(ibv_destroy_ah(end->ah));
	end->ah = must(ibv_create_ah(end->pd, &path));
	end->peer.qpn = MULTICAST_QP;
}

TEST(every_member_gets_one_copy_and_so_does_the_sender, .over = UD, .ends = 3)
{
	union ibv_gid group = group_of(end, 1);
	uint32_t sender = end->qp->qp_num;

	tell_all(REQUESTER, sender);
	check_ok(ibv_attach_mcast(end->qp, &group, LID));
	check_ok(ibv_attach_mcast(end->qp, &group, LID));
	receive(end, .id = 1, .offset = PAGE, .length = GRH_BYTES + 100, .with_grh = true);
	receive(end, .id = 2, .length = 100);
	aim_at(end, group);
	on(REQUESTER)
		post(end, SEND, .length = 100, .unsignalled = true);

	struct ibv_wc wc = expect_message(end, 1, 100);

	check_equal(wc.src_qp, sender);
	check(wc.wc_flags & IBV_WC_GRH);
	check(!memcmp(end->memory->bytes + PAGE + GRH_BYTES - 4, group.raw + 12, 4));
	check_pattern(end->memory->bytes + PAGE + GRH_BYTES, 100, REQUESTER, 0);
	expect_no_completion(end);
	check_ok(ibv_detach_mcast(end->qp, &group, LID));
}

TEST(sender_reaches_those_who_join_later_and_none_who_have_left, .over = UD)
{
	union ibv_gid group = group_of(end, 2), other = group_of(end, 3);

	aim_at(end, group);
	on(RESPONDER)
		receive(end, .id = 1, .length = 100);
	on(REQUESTER)
		perform(end, SEND, .length = 1);
	on(RESPONDER) {
		check_ok(ibv_attach_mcast(end->qp, &other, LID));
		expect_no_completion(end);
		check_ok(ibv_attach_mcast(end->qp, &group, LID));
	}
	on(REQUESTER) {
		perform(end, SEND, .length = 2, .qkey = QKEY + 1);
		perform(end, SEND, .length = 3);
	}
	on(RESPONDER) {
		expect_message(end, 1, 3);
		check_ok(ibv_detach_mcast(end->qp, &group, LID));
		receive(end, .id = 2, .length = 100);
	}
	on(REQUESTER)
		perform(end, SEND, .length = 4);
	on(RESPONDER) {
		expect_no_completion(end);
		check_ok(ibv_detach_mcast(end->qp, &other, LID));
	}
}

TEST(copies_for_many_members_outgrow_a_ring_and_all_arrive, .over = UD, .ends = 1)
{
	union ibv_gid group = group_of(end, 4);
	uint32_t length = 128U << end->port.active_mtu;
	struct end *members[48];

	for_each(member, members) {
		*member = add_queues(end, .transport = UD, .depth = 2);
		check_ok(ibv_attach_mcast((*member)->qp, &group, LID));
		receive(*member, .id = 1, .offset = PAGE, .length = length);
		receive(*member, .id = 2, .offset = PAGE, .length = length);
	}
	aim_at(end, group);
	perform(end, SEND, .length = length);
	perform(end, SEND, .length = 1);
	for_each(member, members) {
		expect_message(*member, 1, length);
		expect_message(*member, 2, 1);
		check_ok(ibv_detach_mcast((*member)->qp, &group, LID));
	}
}

TEST(mistakes_are_refused, .over = UD, .ends = 1)
{
	union ibv_gid group = group_of(end, 5), unicast = address_of(end).gid;

	check_equal(ibv_attach_mcast(end->qp, &unicast, LID), EINVAL);
	check_equal(ibv_attach_mcast(add_queues(end, .transport = RC)->qp, &group, LID), EINVAL);
	if (end->port.link_layer == IBV_LINK_LAYER_INFINIBAND)
		check_equal(ibv_attach_mcast(end->qp, &group, end->port.lid), EINVAL);
	check_equal(ibv_detach_mcast(end->qp, &group, LID), EINVAL);
	check_ok(ibv_attach_mcast(end->qp, &group, LID));
	check_equal(ibv_destroy_qp(end->qp), EBUSY);
	check_ok(ibv_detach_mcast(end->qp, &group, LID));
}

TEST(attachments_end_at_the_stated_limit, .over = UD, .ends = 1, .needs = SHARED_MEMORY)
{
	union ibv_gid group = group_of(end, 6);
	struct ibv_device_attr limits;

	check_ok(ibv_query_device(end->context, &limits));
	for (int i = 0; i < limits.max_total_mcast_qp_attach; i++)
		check_ok(ibv_attach_mcast(end->qp, &group, LID + i));
	check_equal(ibv_attach_mcast(end->qp, &group, LID - 1), ENOMEM);
	for (int i = 0; i < limits.max_total_mcast_qp_attach; i++)
		check_ok(ibv_detach_mcast(end->qp, &group, LID + i));
}
