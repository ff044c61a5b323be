/* Receiving: refill, debt, the two policies for an empty pool, SRQs, and what a message tells. */
#include <unistd.h>

#include "spy.h"

static void take_all_buffers(struct end *end)
{
	while ((end->kept[end->kept_count] = adv_qp_get_buffer(end->qp)))
		end->kept_count++;
}

TEST(receives_never_run_dry_and_are_reposted_in_batches)
{
	/* One RNR too many would fail the sender. */
	open_pair(QP(.send_depth = 16, .rnr_retries = 1), QP(.receive_depth = 64));
	spy_start();
	for (int burst = 0; burst < 200; burst++) {
		stream(&rig.a, 16, 8);
		run_until(rig.b.received == rig.a.posted);
		assert_in_range(adv_qp_query(rig.b.qp)->receives_posted, 49, 64);
	}
	assert_int_equal(rig.a.errors + rig.b.disordered, 0);
	assert_true(spy.receives >= 16 * spy.receive_calls);
}

TEST(an_empty_pool_is_a_debt_that_is_paid_when_buffers_return)
{
	open_pair(NULL, QP(.receive_depth = 16));
	take_all_buffers(&rig.a);
	rig.b.keeps = true;
	stream(&rig.a, 40, 8);
	run_until(rig.b.received == 16);
	run_for(5 * ADV_MILLISECOND);
	assert_int_equal(rig.b.received, 16);
	assert_int_equal(adv_qp_query(rig.b.qp)->debt, 16);
	assert_int_equal(adv_qp_query(rig.b.qp)->receives_posted, 0);

	release_kept(&rig.a);
	run_until(rig.b.received == 40 && rig.a.succeeded == 40);
	assert_int_equal(adv_qp_query(rig.b.qp)->debt, 0);
	assert_int_equal(rig.b.disordered + adv_qp_query(rig.b.qp)->drops, 0);
}

TEST(returned_buffers_go_to_each_debtor_in_turn)
{
	open_pair(QP(.receive_depth = 8), QP(.receive_depth = 8));
	take_all_buffers(&rig.a);
	rig.a.keeps = rig.b.keeps = true;
	stream(&rig.a, 20, 8);
	stream(&rig.b, 20, 8);
	run_until(rig.a.received == 8 && rig.b.received == 8);
	for (uint32_t returned = 1; returned <= 6; returned++) {
		adv_buffer_release(rig.a.kept[--rig.a.kept_count]);
		run_until(rig.a.received + rig.b.received == 16 + returned);
	}
	assert_int_equal(rig.a.received, 11);
}

TEST(a_qp_made_while_the_pool_is_empty_starts_in_debt)
{
	open_end(&rig.a, QP(.name = "a"));
	take_all_buffers(&rig.a);
	open_end(&rig.b, QP(.receive_depth = 8));
	assert_int_equal(adv_qp_query(rig.b.qp)->debt, 8);
	connect_qps(rig.a.qp, rig.b.qp);
	stream(&rig.a, 1, 8);
	release_kept(&rig.a);
	run_until(rig.b.received == 1);
}

TEST(the_drop_policy_keeps_the_queue_full_and_counts)
{
	open_pair(QP(.transport = ADV_UD), QP(.receive_depth = 16, .when_empty = ADV_EMPTY_DROP));
	take_all_buffers(&rig.a);
	rig.b.keeps = true;
	for (uint32_t sent = 1; sent <= 50; sent++) {
		stream(&rig.a, 1, 8);
		run_until(rig.b.received + adv_qp_query(rig.b.qp)->drops == sent);
		assert_in_range(adv_qp_query(rig.b.qp)->receives_posted, 12, 16);
	}
	assert_int_equal(rig.b.received, 4);

	release_kept(&rig.a);
	stream(&rig.a, 1, 8);
	run_until(rig.b.received == 5);
	assert_int_equal(adv_qp_query(rig.b.qp)->drops, 46);
}

TEST(a_held_buffer_keeps_its_message)
{
	open_pair(NULL, QP(.receive_depth = 4));
	rig.b.keeps = true;
	stream(&rig.a, 100, 8);
	run_until(rig.b.received == 100);
	for (uint32_t i = 0; i < 100; i++)
		assert_int_equal(*(uint32_t *)rig.b.kept[i]->data, i);
}

static void release_and_record(void *end, const struct adv_message *message)
{
	refused(adv_buffer_release(message->buffer), -EINVAL, "on_receive");
	record_message(end, message);
}

TEST(a_release_of_what_the_program_does_not_hold_is_refused_and_harmless)
{
	struct adv_buffer *buffer;

	open_pair(NULL, QP(.on_receive = release_and_record));
	stream(&rig.a, 3 * POOL_BUFFERS, 512);
	run_until(rig.b.received == 3 * POOL_BUFFERS);
	assert_int_equal(rig.b.disordered, 0);

	buffer = adv_qp_get_buffer(rig.a.qp);
	adv_buffer_hold(buffer);
	*(uint32_t *)buffer->data = rig.b.received;
	ok(adv_post(rig.a.qp,
		    REQUEST(.data = buffer->data, .length = BUFFER_BYTES, .buffer = buffer)));
	ok(adv_buffer_release(buffer));
	ok(adv_buffer_release(buffer));
	refused(adv_buffer_release(buffer), -EINVAL, "released already");
	buffer = adv_pool_get(rig.pool);
	ok(adv_buffer_release(buffer));
	refused(adv_buffer_release(buffer), -EINVAL, "released already");
}

TEST(an_unread_backlog_holds_the_sender_back_and_loses_nothing)
{
	const struct adv_message *message;
	struct adv_qp *reader;

	open_end(&rig.a, QP(.name = "a"));
	ok(adv_qp_create(rig.engine, QP(.receive_depth = 8, .backlog = 4), &reader));
	connect_qps(rig.a.qp, reader);
	refused(adv_receive(reader, &message, 0), -ETIMEDOUT, "time-out");
	refused(adv_receive(rig.a.qp, &message, 0), -EINVAL, "on_receive");
	stream(&rig.a, 100, 8);
	run_until(rig.a.succeeded);
	run_for(30 * ADV_MILLISECOND);
	assert_in_range(rig.a.succeeded, 1, 8 + 4);
	for (uint32_t i = 0; i < 100; i++) {
		ok(adv_receive(reader, &message, PATIENCE));
		assert_int_equal(*(uint32_t *)message->data, i);
		adv_buffer_release(message->buffer);
	}
}

TEST(queues_that_would_take_the_whole_pool_are_refused)
{
	struct adv_qp *qp;

	open_end(&rig.a, QP(.receive_depth = POOL_BUFFERS / 2));
	refused(adv_qp_create(rig.engine, QP(.receive_depth = POOL_BUFFERS / 2), &qp), -ENOBUFS,
		"larger pool");
	close_end(&rig.a);
	ok(adv_qp_create(rig.engine, QP(.receive_depth = POOL_BUFFERS - 1), &qp));
}

TEST(immediate_data_comes_in_host_order)
{
	struct adv_buffer *target = rig.a.kept[rig.a.kept_count++] = adv_pool_get(rig.pool);

	open_pair(NULL, NULL);
	ok(adv_post(rig.a.qp, REQUEST(.data = "abc", .length = 3, .flags = ADV_IMMEDIATE,
				      .immediate = 0x01020304)));
	run_until(rig.b.received == 1);
	assert_int_equal(rig.b.last.flags, ADV_MESSAGE_IMMEDIATE);
	assert_int_equal(rig.b.last.immediate, 0x01020304);
	assert_int_equal(rig.b.last.length, 3);

	ok(adv_post(rig.a.qp, REQUEST(.opcode = ADV_WRITE, .data = "hello", .length = 5,
				      .flags = ADV_IMMEDIATE, .immediate = 7, .rkey = target->rkey,
				      .remote_address = (uintptr_t)target->data)));
	run_until(rig.b.received == 2);
	assert_int_equal(rig.b.last.flags, ADV_MESSAGE_IMMEDIATE | ADV_MESSAGE_WRITE);
	assert_int_equal(rig.b.last.length, 0);
	assert_int_equal(rig.b.last.written_bytes, 5);
	assert_memory_equal(target->data, "hello", 5);
}

static void reply_to_sender(void *context, const struct adv_message *message)
{
	struct adv_peer *sender;

	record_message(context, message);
	ok(adv_peer_from_message(message, &sender));
	ok(adv_post(message->qp,
		    REQUEST(.data = "pong", .length = 4, .peer = sender, .flags = ADV_MORE)));
	adv_peer_release(sender);
}

TEST(a_datagram_comes_without_its_grh_and_with_its_sender)
{
	struct adv_address address;
	struct adv_peer *peer;

	open_end(&rig.a, QP(.transport = ADV_UD));
	open_end(&rig.b, QP(.transport = ADV_UD, .on_receive = reply_to_sender));
	adv_qp_address(rig.b.qp, &address);
	ok(adv_peer_create(rig.a.qp, &address, &peer));
	ok(adv_post(rig.a.qp, REQUEST(.data = "ping!", .length = 5, .peer = peer)));
	run_until(rig.a.received == 1);
	assert_int_equal(rig.b.last.length, 5);
	assert_memory_equal(rig.b.last_data, "ping!", 5);
	assert_int_equal((uintptr_t)rig.b.last.data % 64, 0);
	assert_int_equal(rig.b.last.source_qp, adv_qp_query(rig.a.qp)->number);
	assert_memory_equal(rig.a.last_data, "pong", 4);
}

static void take_peer(void *place, struct adv_peer *peer)
{
	assert_non_null(peer);
	*(struct adv_peer **)place = peer;
}

TEST(a_peer_can_be_made_aside_and_the_engine_waits_for_that_before_it_ends)
{
	struct adv_address_info info = { .size = sizeof(info) };
	static struct adv_peer *peer, *late;
	struct adv_address address;

	open_end(&rig.a, QP(.transport = ADV_UD));
	open_end(&rig.b, QP(.transport = ADV_UD));
	adv_qp_address(rig.b.qp, &address);
	ok(adv_address_query(rig.a.qp, &address, &info));
	assert_int_equal(info.qp_number, adv_qp_query(rig.b.qp)->number);
	ok(adv_peer_create_async(rig.a.qp, &address, take_peer, &peer));
	run_until(peer);
	ok(adv_send_to(rig.a.qp, peer, &(uint32_t){ 0 }, 4, 0));
	run_until(rig.b.received);
	ok(adv_peer_create_async(rig.a.qp, &address, take_peer, &late));
	remake_engine(ADV_OPTIONS(adv_engine_options));
	assert_non_null(late);
}

TEST(a_reused_buffer_tells_nothing_of_its_last_message)
{
	open_pair(NULL, QP(.receive_depth = 1));
	for (uint32_t i = 0; i < 20; i++) {
		ok(post_numbered(&rig.a, 8, i < 10 ? ADV_IMMEDIATE : 0));
		run_until(rig.b.received == i + 1);
		assert_int_equal(rig.b.last.flags, i < 10 ? ADV_MESSAGE_IMMEDIATE : 0);
	}
}

TEST(the_checksum_flag_is_passed_on)
{
	open_pair(NULL, NULL);
	spy_start();
	spy.extra_wc_flags = IBV_WC_IP_CSUM_OK;
	stream(&rig.a, 1, 8);
	run_until(rig.b.received == 1);
	assert_int_equal(rig.b.last.flags, ADV_MESSAGE_CHECKSUM_OK);
}

TEST(timestamps_are_in_nanoseconds_where_the_device_has_them)
{
	struct ibv_device_attr_ex device = { 0 };
	uint64_t first_ns, start_ns = clock_now_ns();
	struct adv_cq *cq;

	ok(adv_cq_create(rig.engine, ADV_OPTIONS(adv_cq_options, .flags = ADV_CQ_TIMESTAMPS), &cq));
	open_pair(QP(.send_cq = cq), QP(.send_cq = cq));
	stream(&rig.a, 1, 8);
	run_until(rig.b.received == 1);
	first_ns = rig.b.last.timestamp_ns;
	usleep(10000);
	ok(post_numbered(&rig.a, 9, ADV_IMMEDIATE));
	run_until(rig.b.received == 2 && rig.a.succeeded == 2);
	assert_int_equal(rig.b.last.length, 9);
	assert_int_equal(rig.b.last.flags, ADV_MESSAGE_IMMEDIATE);

	assert_int_equal(ibv_query_device_ex(adv_device_query(rig.device)->context, NULL, &device),
			 0);
	if (device.completion_timestamp_mask)
		assert_in_range(rig.b.last.timestamp_ns - first_ns, 9 * NS_PER_MS,
				2 * (clock_now_ns() - start_ns));
	else
		assert_int_equal(rig.b.last.timestamp_ns, 0);
}

static void share_an_srq(enum adv_transport transport)
{
	enum { PAIRS = 20, EACH = 30 };
	static struct end senders[PAIRS], receivers[PAIRS];
	struct adv_srq *srq;

	need_transport(transport);
	ok(adv_srq_create(rig.engine,
			  ADV_OPTIONS(adv_srq_options, .depth = 32, .transport = transport), &srq));
	for (int i = 0; i < PAIRS; i++) {
		senders[i] = receivers[i] = (struct end){ 0 };
		open_end(&senders[i], QP(.transport = transport, .receive_depth = 1));
		open_end(&receivers[i], QP(.transport = transport, .srq = srq));
		connect_qps(senders[i].qp, receivers[i].qp);
	}
	for (int i = 0; i < PAIRS; i++)
		stream(&senders[i], EACH, 8);
	for (int i = 0; i < PAIRS; i++) {
		run_until(receivers[i].received == EACH);
		assert_int_equal(receivers[i].disordered, 0);
		refused(adv_srq_destroy(srq), -EBUSY, "close them first");
		close_end(&receivers[i]);
	}
	ok(adv_srq_destroy(srq));
}

TEST(an_srq_serves_many_rc_qps_each_in_order)
{
	share_an_srq(ADV_RC);
}

TEST(an_srq_serves_many_xrc_qps_each_in_order)
{
	share_an_srq(ADV_XRC);
}

TEST(an_srq_limit_event_reaches_the_handler_and_is_armed_again)
{
	struct adv_srq *srq;

	ok(adv_srq_create(rig.engine, ADV_OPTIONS(adv_srq_options, .depth = 16), &srq));
	open_pair(NULL, QP(.srq = srq));
	for (uint32_t round = 1; round <= 3; round++) {
		for (int i = 0; i < 16; i++)
			ok(post_numbered(&rig.a, 8, ADV_MORE));
		land(&rig.a);
		run_until(rig.events[IBV_EVENT_SRQ_LIMIT_REACHED] == round &&
			  rig.b.received == rig.a.posted);
		assert_ptr_equal(rig.last_event.srq, srq);
		assert_int_equal(adv_qp_query(rig.b.qp)->receives_posted, 16);
	}
}

TEST(closing_a_busy_qp_costs_its_srq_no_receive)
{
	struct adv_srq *srq;

	ok(adv_srq_create(rig.engine, ADV_OPTIONS(adv_srq_options, .depth = 4), &srq));
	for (int round = 0; round < 10; round++) {
		open_pair(NULL, QP(.srq = srq));
		assert_int_equal(adv_qp_query(rig.b.qp)->receives_posted, 4);
		stream(&rig.a, 3, 600);
		close_end(&rig.b);
		close_end(&rig.a);
	}
	assert_int_equal(adv_pool_available(rig.pool), POOL_BUFFERS - 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(receives_never_run_dry_and_are_reposted_in_batches),
		RIGGED(an_empty_pool_is_a_debt_that_is_paid_when_buffers_return),
		RIGGED(returned_buffers_go_to_each_debtor_in_turn),
		RIGGED(a_qp_made_while_the_pool_is_empty_starts_in_debt),
		RIGGED(the_drop_policy_keeps_the_queue_full_and_counts),
		RIGGED(a_held_buffer_keeps_its_message),
		RIGGED(a_release_of_what_the_program_does_not_hold_is_refused_and_harmless),
		RIGGED(an_unread_backlog_holds_the_sender_back_and_loses_nothing),
		RIGGED(queues_that_would_take_the_whole_pool_are_refused),
		RIGGED(immediate_data_comes_in_host_order),
		RIGGED(a_datagram_comes_without_its_grh_and_with_its_sender),
		RIGGED(a_peer_can_be_made_aside_and_the_engine_waits_for_that_before_it_ends),
		RIGGED(a_reused_buffer_tells_nothing_of_its_last_message),
		RIGGED(the_checksum_flag_is_passed_on),
		RIGGED(timestamps_are_in_nanoseconds_where_the_device_has_them),
		RIGGED(an_srq_serves_many_rc_qps_each_in_order),
		RIGGED(an_srq_serves_many_xrc_qps_each_in_order),
		RIGGED(an_srq_limit_event_reaches_the_handler_and_is_armed_again),
		RIGGED(closing_a_busy_qp_costs_its_srq_no_receive),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
