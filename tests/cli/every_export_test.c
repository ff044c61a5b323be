/*
 * Calls each public function of libibverbs on the software device's objects: it works, or refuses
 * with EOPNOTSUPP. exports.sh checks that none is left out; tests/device goes into depth.
 */
#include <endian.h>
#include <errno.h>
#include <infiniband/sa.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_sa.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../unit.h"
#include "base/util.h"
#include "station.h"

/* For what not every version's public headers declare; the name cannot clash where they do. */
#define DECLARE(type, name, ...) type call_##name(__VA_ARGS__) __asm__(#name)

DECLARE(int, _ibv_query_comp_cntr_caps, struct ibv_context *, void *, size_t);
DECLARE(void *, ibv_alloc_buf, struct ibv_pd *, size_t, void **);
DECLARE(void *, ibv_alloc_dmah, struct ibv_context *, void *);
DECLARE(void, ibv_copy_ah_attr_from_kern, struct ibv_ah_attr *, struct ib_uverbs_ah_attr *);
DECLARE(void, ibv_copy_path_rec_from_kern, struct ibv_sa_path_rec *, struct ib_user_path_rec *);
DECLARE(void, ibv_copy_path_rec_to_kern, struct ib_user_path_rec *, struct ibv_sa_path_rec *);
DECLARE(void, ibv_copy_qp_attr_from_kern, struct ibv_qp_attr *, struct ib_uverbs_qp_attr *);
DECLARE(void *, ibv_create_comp_cntr, struct ibv_context *, void *);
DECLARE(int, ibv_dealloc_dmah, void *);
DECLARE(int, ibv_destroy_comp_cntr, void *);
DECLARE(int, ibv_dm_export_dmabuf_fd, void *);
DECLARE(int, ibv_dofork_range, void *, size_t);
DECLARE(int, ibv_dontfork_range, void *, size_t);
DECLARE(int, ibv_export_buf_dmabuf_fd, void *);
DECLARE(void, ibv_free_buf, void *);
DECLARE(const char *, ibv_get_sysfs_path, void);
DECLARE(int, ibv_inc_comp_cntr, void *, uint64_t);
DECLARE(int, ibv_inc_err_comp_cntr, void *, uint64_t);
DECLARE(int, ibv_qp_attach_comp_cntr, struct ibv_qp *, void *, void *);
DECLARE(int, ibv_query_port_speed, struct ibv_context *, uint32_t, uint64_t *);
DECLARE(int, ibv_read_comp_cntr, void *, uint64_t *);
DECLARE(int, ibv_read_err_comp_cntr, void *, uint64_t *);
DECLARE(int, ibv_read_sysfs_file, const char *, const char *, char *, size_t);
DECLARE(struct ibv_mr *, ibv_reg_buf_mr, struct ibv_pd *, void *, void *, size_t, int);
DECLARE(struct ibv_mr *, ibv_reg_mr_ex, struct ibv_pd *, void *);
DECLARE(void, ibv_register_driver, const char *, void *);
DECLARE(int, ibv_set_comp_cntr, void *, uint64_t);
DECLARE(int, ibv_set_err_comp_cntr, void *, uint64_t);

/* Both the result that this function gives for a failure, and errno. */
#define assert_refused(call, failure)                \
	do {                                         \
		errno = 0;                           \
		assert_true((call) == (failure));    \
		assert_int_equal(errno, EOPNOTSUPP); \
	} while (0)

static struct station station;
static struct ibv_qp *qp;
/* In place of attributes, and of objects that the device never hands out. */
static uint64_t blank[32];

static int set_up(void **state __attribute__((unused)))
{
	char fabric[32];

	snprintf(fabric, sizeof(fabric), "every-export-%d", getpid());
	setenv("ADVERB_FABRIC", fabric, 1);
	setenv("ADVERB_DEVICES", "software", 1);
	alarm(30);
	station_open(&station, 4);
	qp = station_create_qp(&station, 1);
	station_connect(&station, qp, qp->qp_num);
	return 0;
}

TEST(the_device_and_its_port_are_described)
{
	struct ibv_context *context = station.context;
	struct ibv_gid_entry entry, table[4];
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	uint64_t speed = 0;
	union ibv_gid gid;
	__be16 pkey;

	assert_string_equal(ibv_get_device_name(context->device), "adv0");
	/* The index is the kernel's, and -1 is how rdma-core says that there is none. */
	assert_int_equal(ibv_get_device_index(context->device), -1);
	assert_int_equal(ibv_query_device(context, &device), 0);
	assert_int_equal(ibv_get_device_guid(context->device), device.node_guid);
	/* Parentheses, here and below, reach the function behind the header's macro. */
	assert_int_equal((ibv_query_port)(context, 1, (struct _compat_ibv_port_attr *)&port), 0);
	assert_int_equal(port.lid, station.lid);
	assert_int_equal(call_ibv_query_port_speed(context, 1, &speed), 0);
	assert_true(speed > 0);
	assert_int_equal(ibv_query_gid(context, 1, 0, &gid), 0);
	assert_int_equal(ibv_query_gid_ex(context, 1, 0, &entry, 0), 0);
	assert_memory_equal(&entry.gid, &gid, sizeof(gid));
	assert_int_equal(ibv_query_gid_table(context, table, 4, 0), device.phys_port_cnt);
	assert_memory_equal(&table[0].gid, &gid, sizeof(gid));
	assert_int_equal(ibv_query_pkey(context, 1, 0, &pkey), 0);
	assert_int_equal(ibv_get_pkey_index(context, 1, pkey), 0);
}

TEST(memory_registers_in_each_way)
{
	/* struct ibv_mr_init_attr, with its mask bit for the address. */
	struct {
		size_t length;
		int access;
		uint64_t comp_mask, iova;
		void *address;
		uint64_t unused[4];
	} attributes = { .length = sizeof(blank), .comp_mask = 1 << 1, .address = blank };
	struct ibv_mr *regions[] = {
		(ibv_reg_mr)(station.pd, blank, sizeof(blank), 0),
		(ibv_reg_mr_iova)(station.pd, blank, sizeof(blank), (uintptr_t)blank, 0),
		ibv_reg_mr_iova2(station.pd, blank, sizeof(blank), (uintptr_t)blank, 0),
		call_ibv_reg_mr_ex(station.pd, &attributes),
	};

	for (size_t i = 0; i < ARRAY_SIZE(regions); i++) {
		assert_non_null(regions[i]);
		assert_int_equal(regions[i]->length, sizeof(blank));
		assert_int_equal(ibv_dereg_mr(regions[i]), 0);
	}
	assert_int_equal(ibv_fork_init(), 0);
	assert_int_equal(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
	assert_int_equal(call_ibv_dontfork_range(blank, sizeof(blank)), 0);
	assert_int_equal(call_ibv_dofork_range(blank, sizeof(blank)), 0);
}

TEST(queues_are_queried_and_changed)
{
	struct ibv_srq_init_attr init = { .attr = { .max_wr = 8, .max_sge = 1 } };
	struct ibv_srq *srq = ibv_create_srq(station.pd, &init);
	struct ibv_srq_attr shared = { .srq_limit = 0 };
	struct ibv_qp_init_attr created;
	struct ibv_qp_attr attributes;

	assert_non_null(srq);
	assert_int_equal(ibv_modify_srq(srq, &shared, IBV_SRQ_LIMIT), 0);
	assert_int_equal(ibv_query_srq(srq, &shared), 0);
	assert_true(shared.max_wr >= 8);
	assert_int_equal(ibv_destroy_srq(srq), 0);
	assert_int_equal(ibv_resize_cq(station.cq, 100), 0);
	assert_true(station.cq->cqe >= 100);
	assert_int_equal(ibv_query_qp(qp, &attributes, IBV_QP_STATE, &created), 0);
	assert_int_equal(attributes.qp_state, IBV_QPS_RTS);
	assert_int_equal(ibv_query_qp_data_in_order(qp, IBV_WR_RDMA_WRITE, 0), 0);
	/* Only a QP made with send_ops_flags has the extension. */
	assert_null(ibv_qp_to_qp_ex(qp));
}

TEST(addresses_come_from_attributes_or_completions)
{
	struct ibv_wc completion = { .slid = station.lid };
	struct ibv_ah_attr path;
	struct ibv_ah *ah;

	assert_int_equal(ibv_init_ah_from_wc(station.context, 1, &completion, NULL, &path), 0);
	assert_int_equal(path.dlid, station.lid);
	ah = ibv_create_ah(station.pd, &path);
	assert_non_null(ah);
	assert_int_equal(ibv_destroy_ah(ah), 0);
	ah = ibv_create_ah_from_wc(station.pd, &completion, NULL, 1);
	assert_non_null(ah);
	assert_int_equal(ibv_destroy_ah(ah), 0);
}

TEST(events_arrive_and_are_acknowledged)
{
	struct ibv_srq_init_attr shared = { .attr = { .max_wr = 1, .max_sge = 1 } };
	struct ibv_qp_init_attr init = {
		.send_cq = station.cq,
		.recv_cq = station.cq,
		.srq = ibv_create_srq(station.pd, &shared),
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };
	struct ibv_qp *doomed = ibv_create_qp(station.pd, &init);
	struct ibv_async_event event;
	struct ibv_cq *cq;
	void *cq_context;

	assert_int_equal(ibv_req_notify_cq(station.cq, 0), 0);
	station_send(&station, qp, 1);
	assert_int_equal(ibv_get_cq_event(station.channel, &cq, &cq_context), 0);
	assert_ptr_equal(cq, station.cq);
	ibv_ack_cq_events(cq, 1);

	assert_non_null(doomed);
	assert_int_equal(ibv_modify_qp(doomed, &error, IBV_QP_STATE), 0);
	assert_int_equal(ibv_get_async_event(station.context, &event), 0);
	assert_int_equal(event.event_type, IBV_EVENT_QP_LAST_WQE_REACHED);
	ibv_ack_async_event(&event);
	assert_int_equal(ibv_destroy_qp(doomed), 0);
	assert_int_equal(ibv_destroy_srq(init.srq), 0);
}

TEST(helpers_that_take_no_object_work)
{
	struct ibv_sa_path_rec path = { .dlid = htobe16(7) }, copy;
	struct ib_user_path_rec kernel_path;
	struct ibv_qp_attr attributes;
	char text[16];

	assert_string_equal(ibv_wc_status_str(IBV_WC_SUCCESS), "success");
	assert_string_equal(ibv_event_type_str(IBV_EVENT_CQ_ERR), "CQ error");
	assert_string_equal(ibv_node_type_str(IBV_NODE_CA), "InfiniBand channel adapter");
	assert_string_equal(ibv_port_state_str(IBV_PORT_ACTIVE), "active");
	assert_int_equal(ibv_rate_to_mbps(IBV_RATE_10_GBPS), 10000);
	assert_int_equal(mbps_to_ibv_rate(10000), IBV_RATE_10_GBPS);
	assert_int_equal(ibv_rate_to_mult(IBV_RATE_10_GBPS), 4);
	assert_int_equal(mult_to_ibv_rate(4), IBV_RATE_10_GBPS);
	assert_string_equal(call_ibv_get_sysfs_path(), "/sys");
	assert_int_equal(call_ibv_read_sysfs_file("/proc/sys/kernel", "ostype", text, sizeof(text)),
			 5);
	assert_string_equal(text, "Linux");

	call_ibv_copy_path_rec_to_kern(&kernel_path, &path);
	call_ibv_copy_path_rec_from_kern(&copy, &kernel_path);
	assert_int_equal(copy.dlid, path.dlid);
	call_ibv_copy_qp_attr_from_kern(&attributes, &(struct ib_uverbs_qp_attr){ .qkey = 8 });
	assert_int_equal(attributes.qkey, 8);
	call_ibv_copy_ah_attr_from_kern(&attributes.ah_attr,
					&(struct ib_uverbs_ah_attr){ .dlid = 9 });
	assert_int_equal(attributes.ah_attr.dlid, 9);
}

TEST(a_region_is_registered_again)
{
	assert_int_equal(ibv_rereg_mr(station.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
				      IBV_ACCESS_LOCAL_WRITE),
			 0);
}

TEST(a_connected_qp_joins_no_group)
{
	union ibv_gid group = { .raw = { 0xff } };

	assert_int_equal(ibv_attach_mcast(qp, &group, 0xc001), EINVAL);
	assert_int_equal(ibv_detach_mcast(qp, &group, 0xc001), EINVAL);
}

TEST(features_of_cards_are_refused)
{
	struct ibv_ah_attr path = { .port_num = 1 };
	uint8_t mac[ETHERNET_LL_SIZE];
	struct ibv_ece ece = { 0 };
	uint16_t vlan;

	/* Not EBADF, which UCX would take for support of GPU memory. */
	assert_refused(ibv_reg_dmabuf_mr(station.pd, 0, 4096, 0, -1, 0), NULL);
	assert_refused(ibv_query_ece(qp, &ece), EOPNOTSUPP);
	assert_refused(ibv_set_ece(qp, &ece), EOPNOTSUPP);
	assert_refused(ibv_resolve_eth_l2_from_gid(station.context, &path, mac, &vlan),
		       -EOPNOTSUPP);
	assert_refused(call_ibv_dm_export_dmabuf_fd(blank), -1);
	assert_refused(call_ibv_alloc_dmah(station.context, blank), NULL);
	assert_refused(call_ibv_dealloc_dmah(blank), EOPNOTSUPP);
}

/* rdma-core 65's ibv_rc_pingpong gets its memory in this way alone. */
TEST(a_provider_buffer_is_allocated_and_registered)
{
	enum { LENGTH_BYTES = 10000 };
	void *buffer, *memory = call_ibv_alloc_buf(station.pd, LENGTH_BYTES, &buffer);
	struct ibv_mr *mr;

	assert_non_null(memory);
	assert_int_equal((uintptr_t)memory % (uintptr_t)getpagesize(), 0);
	memset(memory, 1, LENGTH_BYTES);
	mr = call_ibv_reg_buf_mr(station.pd, buffer, memory, LENGTH_BYTES, IBV_ACCESS_LOCAL_WRITE);
	assert_non_null(mr);
	assert_ptr_equal(mr->addr, memory);
	assert_refused(call_ibv_export_buf_dmabuf_fd(buffer), -1);
	assert_int_equal(ibv_dereg_mr(mr), 0);
	call_ibv_free_buf(buffer);
}

TEST(imports_are_refused)
{
	assert_refused(ibv_import_device(station.context->cmd_fd), NULL);
	assert_refused(ibv_import_pd(station.context, station.pd->handle), NULL);
	assert_refused(ibv_import_mr(station.pd, station.mr->handle), NULL);
	assert_refused(ibv_import_dm(station.context, 0), NULL);
	/* These have no result. The last test shows that they left the objects whole. */
	assert_refused((ibv_unimport_pd(station.pd), 0), 0);
	assert_refused((ibv_unimport_mr(station.mr), 0), 0);
	assert_refused((ibv_unimport_dm((struct ibv_dm *)blank), 0), 0);
}

TEST(completion_counters_are_refused)
{
	uint64_t value;

	assert_refused(call__ibv_query_comp_cntr_caps(station.context, blank, sizeof(blank)),
		       EOPNOTSUPP);
	assert_refused(call_ibv_create_comp_cntr(station.context, blank), NULL);
	assert_refused(call_ibv_qp_attach_comp_cntr(qp, blank, blank), EOPNOTSUPP);
	assert_refused(call_ibv_set_comp_cntr(blank, 1), EOPNOTSUPP);
	assert_refused(call_ibv_set_err_comp_cntr(blank, 1), EOPNOTSUPP);
	assert_refused(call_ibv_inc_comp_cntr(blank, 1), EOPNOTSUPP);
	assert_refused(call_ibv_inc_err_comp_cntr(blank, 1), EOPNOTSUPP);
	assert_refused(call_ibv_read_comp_cntr(blank, &value), EOPNOTSUPP);
	assert_refused(call_ibv_read_err_comp_cntr(blank, &value), EOPNOTSUPP);
	assert_refused(call_ibv_destroy_comp_cntr(blank), EOPNOTSUPP);
}

TEST(an_old_provider_adds_no_device)
{
	struct ibv_device **devices;
	int before, after;

	ibv_free_device_list(ibv_get_device_list(&before));
	call_ibv_register_driver("old", NULL);
	devices = ibv_get_device_list(&after);
	assert_int_equal(after, before);
	ibv_free_device_list(devices);
}

TEST(everything_is_destroyed)
{
	assert_int_equal(ibv_destroy_qp(qp), 0);
	assert_int_equal(ibv_dereg_mr(station.mr), 0);
	assert_int_equal(ibv_destroy_cq(station.cq), 0);
	assert_int_equal(ibv_destroy_comp_channel(station.channel), 0);
	assert_int_equal(ibv_dealloc_pd(station.pd), 0);
	assert_int_equal(ibv_close_device(station.context), 0);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_device_and_its_port_are_described),
		cmocka_unit_test(memory_registers_in_each_way),
		cmocka_unit_test(queues_are_queried_and_changed),
		cmocka_unit_test(addresses_come_from_attributes_or_completions),
		cmocka_unit_test(events_arrive_and_are_acknowledged),
		cmocka_unit_test(helpers_that_take_no_object_work),
		cmocka_unit_test(a_region_is_registered_again),
		cmocka_unit_test(a_connected_qp_joins_no_group),
		cmocka_unit_test(features_of_cards_are_refused),
		cmocka_unit_test(a_provider_buffer_is_allocated_and_registered),
		cmocka_unit_test(imports_are_refused),
		cmocka_unit_test(completion_counters_are_refused),
		cmocka_unit_test(an_old_provider_adds_no_device),
		cmocka_unit_test(everything_is_destroyed),
	};

	return cmocka_run_group_tests(tests, set_up, NULL);
}
