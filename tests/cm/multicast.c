/* Multicast groups that are joined through librdmacm. */
#include "rig.h"

#define GROUP "233.252.0.1"
#define GRH_BYTES 40

static struct rdma_cm_id *make_member(struct rdma_event_channel *channel, const char *host)
{
	struct rdma_cm_id *id = make_id(channel, RDMA_PS_UDP);

	assert_ok(rdma_bind_addr(id, address(host, 0)));
	add_qp(id);
	return id;
}

static struct rdma_ud_param enter_group(struct rdma_cm_id *id, const char *group)
{
	assert_ok(rdma_join_multicast(id, address(group, 0), id));

	struct rdma_ud_param param =
		expect(id->channel, RDMA_CM_EVENT_MULTICAST_JOIN, 0).event.param.ud;

	assert_int_equal(param.qp_num, 0xffffff);
	assert_int_equal(param.qkey, RDMA_UDP_QKEY);
	return param;
}

static void check_group(const char *host, const char *group)
{
	struct rdma_cm_id *members[] = { make_member(client_channel, host),
					 make_member(server_channel, host) };
	char text[] = "to the group", received[2][GRH_BYTES + sizeof(text)] = { "" };
	struct rdma_ud_param param = enter_group(members[0], group);
	struct ibv_ah *ah = ibv_create_ah(members[0]->pd, &param.ah_attr);
	struct ibv_mr *source = rdma_reg_msgs(members[0], text, sizeof(text));
	struct ibv_mr *sink = rdma_reg_msgs(members[0], received, sizeof(received));

	assert_non_null(ah);
	enter_group(members[1], group);
	for (int i = 0; i < 2; i++)
		assert_ok(rdma_post_recv(members[i], NULL, received[i], sizeof(received[i]), sink));
	assert_ok(rdma_post_ud_send(members[0], NULL, text, sizeof(text), source, 0, ah,
				    param.qp_num));
	assert_int_equal(await_completion(members[0]->send_cq).status, IBV_WC_SUCCESS);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(await_completion(members[i]->recv_cq).byte_len,
				 sizeof(received[i]));
		assert_string_equal(received[i] + GRH_BYTES, text);
		assert_ok(rdma_leave_multicast(members[i], address(group, 0)));
	}
	ibv_destroy_ah(ah);
	ibv_dereg_mr(source);
	ibv_dereg_mr(sink);
}

TEST(members_hear_a_group_of_ipv4)
{
	check_group(HERE, GROUP);
}

TEST(members_hear_a_group_on_loopback)
{
	check_group("127.0.0.1", GROUP);
}

TEST(members_hear_a_group_of_ipv6)
{
	need_ipv6();
	check_group(HERE_IPV6, "ff05::db8:0:1");
}

TEST(leaving_withdraws_an_event_that_was_not_taken)
{
	struct rdma_cm_id *id = make_id(client_channel, RDMA_PS_UDP);

	assert_ok(rdma_bind_addr(id, address(HERE, 0)));
	assert_ok(rdma_join_multicast(id, address(GROUP, 0), NULL));
	assert_ok(rdma_join_multicast(id, address("233.252.0.2", 0), NULL));
	assert_ok(rdma_leave_multicast(id, address(GROUP, 0)));
	assert_int_equal(expect(client_channel, RDMA_CM_EVENT_MULTICAST_JOIN, 0)
				 .event.param.ud.ah_attr.grh.dgid.raw[15],
			 2);
	assert_false(is_readable(client_channel->fd, 0));
	assert_ok(rdma_leave_multicast(id, address("233.252.0.2", 0)));
}

TEST(joining_needs_a_datagram_id_with_a_device_and_a_group_of_its_family)
{
	struct rdma_cm_id *id = make_id(client_channel, RDMA_PS_UDP);
	struct rdma_cm_id *stream = make_id(client_channel, RDMA_PS_TCP);

	assert_fails(rdma_join_multicast(id, address(GROUP, 0), NULL), EINVAL);
	assert_ok(rdma_bind_addr(id, address(HERE, 0)));
	assert_fails(rdma_join_multicast(id, address(HERE, 0), NULL), EINVAL);
	assert_fails(rdma_join_multicast(id, address("ff05::db8:0:1", 0), NULL), EINVAL);
	assert_ok(rdma_bind_addr(stream, address(HERE, 0)));
	assert_fails(rdma_join_multicast(stream, address(GROUP, 0), NULL), EINVAL);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		CASE(members_hear_a_group_of_ipv4),
		CASE(members_hear_a_group_on_loopback),
		CASE(members_hear_a_group_of_ipv6),
		CASE(leaving_withdraws_an_event_that_was_not_taken),
		CASE(joining_needs_a_datagram_id_with_a_device_and_a_group_of_its_family),
	};

	rig_start(argc, argv);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
