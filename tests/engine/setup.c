/* Setting up: devices, options, pools and addresses. */
#include <stdio.h>

#include "rig.h"

#define POOL(...) ADV_OPTIONS(adv_pool_options, __VA_ARGS__)

TEST(a_device_is_chosen_by_name_port_and_gid)
{
	const struct adv_device_info *first = adv_device_query(rig.device);
	struct adv_device *device;
	char index[16];

	snprintf(index, sizeof(index), "%u", first->gid_index);
	ok(adv_device_open(DEVICE(.name = first->name, .port = first->port, .gid = index),
			   &device));
	assert_memory_equal(&adv_device_query(device)->gid, &first->gid, sizeof(first->gid));
	ok(adv_device_close(device));

	refused(adv_device_open(DEVICE(.name = "nonesuch"), &device), -ENODEV, "adverb devices");
	refused(adv_device_open(DEVICE(.port = 99), &device), -ENODEV, "no port 99");
	refused(adv_device_open(DEVICE(.gid = "198.51.100.7"), &device), -ENODEV, "no such GID");
	refused(adv_device_open(DEVICE(.gid = "256"), &device), -EINVAL, "a GID is");
}

TEST(options_of_an_older_or_newer_header_are_read_as_far_as_they_go)
{
	struct {
		struct adv_pool_options known;
		uint64_t newer;
	} longer = { .known = { .size = sizeof(longer), .buffers = 3 } };
	struct adv_pool_options shorter = { offsetof(struct adv_pool_options, buffers),
					    .buffers = 3 };
	struct adv_pool *pool;

	ok(adv_pool_create(rig.device, &shorter, &pool));
	assert_int_equal(adv_pool_available(pool), 1024);
	ok(adv_pool_destroy(pool));
	ok(adv_pool_create(rig.device, &longer.known, &pool));
	assert_int_equal(adv_pool_available(pool), 3);
	ok(adv_pool_destroy(pool));

	longer.newer = 1;
	refused(adv_pool_create(rig.device, &longer.known, &pool), -EOPNOTSUPP, "newer library");
	shorter.size = 0;
	refused(adv_pool_create(rig.device, &shorter, &pool), -EINVAL, "ADV_OPTIONS");
}

TEST(bad_options_are_refused_by_name)
{
	struct adv_engine *engine = rig.engine;
	struct adv_pool *pool;
	struct adv_srq *srq;
	struct adv_qp *qp;

	refused(adv_qp_create(engine, QP(.send_depth = 1 << 20), &qp), -EINVAL, "send_depth");
	refused(adv_qp_create(engine, QP(.mtu_bytes = 1500), &qp), -EINVAL, "mtu_bytes");
	refused(adv_qp_create(engine, QP(.reply_room = 65), &qp), -EINVAL, "reply_room");
	refused(adv_qp_create(engine, QP(.flags = 64), &qp), -EINVAL, "flags");
	refused(adv_qp_create(engine, QP(.transport = (enum adv_transport)9), &qp), -EINVAL,
		"transport");
	refused(adv_qp_create(engine, QP(.when_empty = ADV_EMPTY_DROP), &qp), -EINVAL, "reliable");
	ok(adv_srq_create(engine, NULL, &srq));
	refused(adv_qp_create(engine, QP(.srq = srq, .transport = ADV_UD), &qp), -EINVAL, "agree");
	refused(adv_pool_create(rig.device, POOL(.alignment = 96), &pool), -EINVAL, "alignment");
	refused(adv_pool_create(rig.device, POOL(.buffers = 1 << 16, .buffer_bytes = 1U << 31),
				&pool),
		-ENOMEM, "larger than");
	refused(adv_engine_create(ADV_OPTIONS(adv_engine_options, .budget = 5000), &engine),
		-EINVAL, "budget");
}

TEST(buffers_are_aligned_apart_and_counted)
{
	struct adv_buffer *one, *two;
	struct adv_pool *pool;

	ok(adv_pool_create(rig.device, POOL(.buffers = 2, .buffer_bytes = 4096, .alignment = 4096),
			   &pool));
	one = adv_pool_get(pool);
	two = adv_pool_get(pool);
	assert_null(adv_pool_get(pool));
	assert_int_equal(((uintptr_t)one->data | (uintptr_t)two->data) % 4096, 0);
	memset(one->data, 1, one->capacity);
	memset(two->data, 2, two->capacity);
	assert_null(memchr(one->data, 2, one->capacity));

	adv_buffer_hold(one);
	adv_buffer_release(one);
	adv_buffer_release(two);
	assert_int_equal(adv_pool_available(pool), 1);
	refused(adv_pool_destroy(pool), -EBUSY, "1 of the pool's buffers");
	adv_buffer_release(one);
	ok(adv_pool_destroy(pool));
}

TEST(nothing_is_destroyed_while_it_is_in_use)
{
	struct adv_cq *cq;

	ok(adv_cq_create(rig.engine, NULL, &cq));
	open_end(&rig.a, QP(.send_cq = cq));
	refused(adv_cq_destroy(cq), -EBUSY, "close it first");
	refused(adv_pool_destroy(rig.pool), -EBUSY, "close it first");
	refused(adv_device_close(rig.device), -EBUSY, "destroy them first");
	close_end(&rig.a);
	ok(adv_cq_destroy(cq));
}

TEST(a_cq_grows_to_hold_all_that_its_queues_can_complete)
{
	struct adv_cq *cq;

	ok(adv_cq_create(rig.engine, ADV_OPTIONS(adv_cq_options, .entries = 1), &cq));
	open_pair(QP(.send_cq = cq), QP(.send_cq = cq, .receive_depth = 128));
	assert_true(adv_cq_verbs(cq)->cqe >= 128 + 64 + 128 + 128);
	stream(&rig.a, 128, 8);
	run_until(rig.b.received == 128);
}

TEST(a_thousand_qps_on_one_srq_each_get_their_own_message)
{
	static struct end ends[1000];
	struct adv_srq *srq;

	ok(adv_srq_create(rig.engine, NULL, &srq));
	for (size_t i = 0; i < ARRAY_SIZE(ends); i += 2) {
		open_end(&ends[i], QP(.srq = srq, .send_depth = 1));
		open_end(&ends[i + 1], QP(.srq = srq, .send_depth = 1));
		connect_qps(ends[i].qp, ends[i + 1].qp);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++)
		stream(&ends[i], 1, 4 + (uint32_t)i % 100);
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		run_until(ends[i].received);
		assert_int_equal(ends[i].last.length, 4 + (i ^ 1) % 100);
	}
}

TEST(the_lesser_mtu_is_agreed_on)
{
	open_pair(NULL, QP(.mtu_bytes = 512));
	assert_int_equal(adv_qp_query(rig.a.qp)->mtu_bytes, 512);
	assert_int_equal(adv_qp_query(rig.b.qp)->mtu_bytes, 512);
}

TEST(a_damaged_or_unfitting_address_is_refused)
{
	static const struct {
		size_t offset;
		uint8_t flip;
		const char *words;
	} damages[] = {
		{ 0, 1, "did not come from" }, { 4, 2, "version" },  { 5, 1, "must be alike" },
		{ 5, 8, "damaged" },	       { 6, 8, "damaged" },  { 7, 1, "Ethernet" },
		{ 24, 1, "damaged" },	       { 32, 1, "damaged" },
	};
	struct adv_address good, bad;

	open_end(&rig.a, QP(.name = "a"));
	adv_qp_address(rig.a.qp, &good);
	for (size_t i = 0; i < ARRAY_SIZE(damages); i++) {
		bad = good;
		bad.bytes[damages[i].offset] ^= damages[i].flip;
		refused(adv_qp_connect(rig.a.qp, &bad), -EPROTO, damages[i].words);
	}
	ok(adv_qp_connect(rig.a.qp, &good));
	refused(adv_qp_connect(rig.a.qp, &good), -EISCONN, "reset it first");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(a_device_is_chosen_by_name_port_and_gid),
		RIGGED(options_of_an_older_or_newer_header_are_read_as_far_as_they_go),
		RIGGED(bad_options_are_refused_by_name),
		RIGGED(buffers_are_aligned_apart_and_counted),
		RIGGED(nothing_is_destroyed_while_it_is_in_use),
		RIGGED(a_cq_grows_to_hold_all_that_its_queues_can_complete),
		RIGGED(a_thousand_qps_on_one_srq_each_get_their_own_message),
		RIGGED(the_lesser_mtu_is_agreed_on),
		RIGGED(a_damaged_or_unfitting_address_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
