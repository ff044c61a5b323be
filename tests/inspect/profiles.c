/* A profile's limits are reported, and enforced at exactly those values. */
#include "apart.h"
#include "base/util.h"
#include "kit.h"

#include <fcntl.h>
#include <poll.h>

static struct end a, b;

static int error_of_qp(enum ibv_qp_type type, struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr init = {
		.send_cq = a.cq, .recv_cq = a.cq, .cap = cap, .qp_type = type
	};
	struct ibv_qp *qp = ibv_create_qp(a.pd, &init);

	return qp ? ibv_destroy_qp(qp) : errno;
}

static void sizes_stop_where_they_are_reported(void)
{
	struct ibv_device_attr limits;

	end_open(&a, (struct plan){ 0 });
	require(!ibv_query_device(a.context, &limits));
	require(limits.max_qp_wr == 100 && limits.max_sge == 3 && limits.max_cqe == 500);
	require(!error_of_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 100, 100, 3, 3, 24 }));
	for (int field = 0; field < 5; field++)
		require(error_of_qp(IBV_QPT_RC,
				    (struct ibv_qp_cap){ 100 + (field == 0), 100 + (field == 1),
							 3 + (field == 2), 3 + (field == 3),
							 24 + (field == 4) }) == EINVAL);
	require(!ibv_resize_cq(a.cq, 500) && ibv_resize_cq(a.cq, 501) == EINVAL);
	require(!ibv_create_cq(a.context, 501, NULL, NULL, 0) && errno == EINVAL);
	require(!ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { 101, 1, 0 } }) &&
		errno == EINVAL);
	end_close(&a);
}

static void reads_and_mtu_are_limited(void)
{
	end_open(&a, (struct plan){ 0 });

	struct change change = change_to_rtr(&a, &a);

	require(a.port.active_mtu == IBV_MTU_512);
	change.attr.max_dest_rd_atomic = 3;
	require(try_change(&a, change) == EINVAL);
	change.attr.max_dest_rd_atomic = 2;
	change.attr.path_mtu = IBV_MTU_1024;
	require(try_change(&a, change) == EINVAL);
	change.attr.path_mtu = IBV_MTU_512;
	require(!try_change(&a, change));
	end_close(&a);
}

static void a_limit_is_never_raised(void)
{
	struct ibv_device_attr limits;

	end_open(&a, (struct plan){ 0 });
	require(!ibv_query_device(a.context, &limits) && limits.max_sge == 16);
	end_close(&a);
}

static void missing_features_are_neither_shown_nor_served(void)
{
	struct ibv_xrcd_init_attr domain = { IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1,
					     O_CREAT };
	struct ibv_cq_init_attr_ex stamped = { .cqe = 1,
					       .wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP };
	struct ibv_device_attr_ex all = { 0 };

	pair_open(&a, &b, (struct plan){ 0 });
	require(!ibv_query_device_ex(a.context, NULL, &all));
	require(all.orig_attr.atomic_cap == IBV_ATOMIC_NONE && !all.orig_attr.max_srq &&
		!all.orig_attr.max_mw);
	require(!(all.device_cap_flags_ex & IBV_DEVICE_XRC) && !all.completion_timestamp_mask);
	require(try_post(&a, request_for(&a, &b, IBV_WR_ATOMIC_FETCH_AND_ADD, 8)) == EINVAL);
	require(error_of_qp(IBV_QPT_UC, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }) == EOPNOTSUPP);
	require(!ibv_open_xrcd(a.context, &domain) && errno == EOPNOTSUPP);
	require(!ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } }) &&
		errno == EOPNOTSUPP);
	require(!ibv_create_cq_ex(a.context, &stamped) && errno == EOPNOTSUPP);
	require(!ibv_alloc_mw(a.pd, IBV_MW_TYPE_1) && errno == EOPNOTSUPP);
	require(!outcome_of(&a, request_for(&a, &b, IBV_WR_RDMA_READ, BUFFER_BYTES)));
	pair_close(&a, &b);
}

static void the_first_device_is_roce_with_its_gid_at_index_3(void)
{
	end_open(&a, (struct plan){ 0 });

	struct change change = change_to_rtr(&a, &a);

	require(a.port.link_layer == IBV_LINK_LAYER_ETHERNET && a.gid_index == 3);
	change.attr.ah_attr.grh.sgid_index = 0;
	require(try_change(&a, change) == ENODATA);
	end_connect(&a, &a);
	require(!outcome_of(&a, request_for(&a, &a, IBV_WR_RDMA_WRITE, 8)));
	end_close(&a);
}

static void a_qp_cannot_be_reset_nor_a_cq_resized(void)
{
	pair_open(&a, &b, (struct plan){ 0 });
	require(ibv_resize_cq(a.cq, 500) == EOPNOTSUPP);
	require(!ibv_modify_qp(a.qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_RESET },
			       IBV_QP_STATE));
	require(a.qp->state == IBV_QPS_ERR);
	require(ibv_modify_qp(a.qp,
			      &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
			      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				      IBV_QP_ACCESS_FLAGS) == EINVAL);
	pair_close(&a, &b);
}

static void no_event_says_that_a_qp_has_left_its_srq(void)
{
	end_open(&a, (struct plan){ 0 });

	struct ibv_srq *srq =
		ibv_create_srq(a.pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	struct ibv_qp *qp = ibv_create_qp(
		a.pd,
		&(struct ibv_qp_init_attr){
			.send_cq = a.cq, .recv_cq = a.cq, .srq = srq, .qp_type = IBV_QPT_RC });

	require(qp &&
		!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE));
	require(!poll(&(struct pollfd){ .fd = a.context->async_fd, .events = POLLIN }, 1, 0));
	require(!ibv_destroy_qp(qp) && !ibv_destroy_srq(srq));
	end_close(&a);
}

static void datagrams_need_a_signal_and_a_grh_and_there_is_no_rc(void)
{
	struct ibv_ah_attr path = { .port_num = 1 };
	struct ibv_send_wr send = { .opcode = IBV_WR_SEND }, *bad;

	end_open(&a, (struct plan){ .type = IBV_QPT_UD });
	require(!try_change(&a, change_to_rtr(&a, &a)) && !try_change(&a, change_to_rts(&a)));
	require(!a.port.lid && a.port.link_layer == IBV_LINK_LAYER_UNSPECIFIED);
	require(error_of_qp(IBV_QPT_RC, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }) == EOPNOTSUPP);
	require(!ibv_create_ah(a.pd, &path) && errno == EINVAL);
	path.is_global = 1;
	require(!ibv_query_gid(a.context, 1, 0, &path.grh.dgid));
	require((send.wr.ud.ah = ibv_create_ah(a.pd, &path)));
	require(ibv_post_send(a.qp, &send, &bad) == EINVAL);
	send.send_flags = IBV_SEND_SIGNALED;
	require(!ibv_post_send(a.qp, &send, &bad) && !ibv_destroy_ah(send.wr.ud.ah));
	end_close(&a);
}

static void a_qp_cannot_be_connected_by_hand_and_there_is_no_ud(void)
{
	end_open(&a, (struct plan){ 0 });
	require(a.context->device->transport_type == IBV_TRANSPORT_IWARP);
	require(try_change(&a, change_to_rtr(&a, &a)) == EINVAL);
	require(error_of_qp(IBV_QPT_UD, (struct ibv_qp_cap){ 1, 1, 1, 1, 0 }) == EOPNOTSUPP);
	end_close(&a);
}

int main(int argc, char **argv)
{
	static const struct scene scenes[] = {
		SCENE(sizes_stop_where_they_are_reported, "depth=100, sge=3, cqe=500, inline=24"),
		SCENE(sizes_stop_where_they_are_reported,
		      "depth=100,sge=3,cqe=500,inline=24,connectx-roce,no-uc"),
		SCENE(reads_and_mtu_are_limited, "reads=2,mtu=512"),
		SCENE(a_limit_is_never_raised, "sge=30"),
		SCENE(missing_features_are_neither_shown_nor_served, "minimal"),
		SCENE(the_first_device_is_roce_with_its_gid_at_index_3, "connectx-roce"),
		SCENE(a_qp_cannot_be_reset_nor_a_cq_resized, "no-reset,no-resize-cq"),
		SCENE(no_event_says_that_a_qp_has_left_its_srq, "no-last-wqe"),
		SCENE(datagrams_need_a_signal_and_a_grh_and_there_is_no_rc, "efa"),
		SCENE(a_qp_cannot_be_connected_by_hand_and_there_is_no_ud, "siw"),
	};

	return play_apart("ADVERB_PROFILE", scenes, ARRAY_SIZE(scenes), argc > 1 ? argv[1] : NULL);
}
