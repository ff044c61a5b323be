/* Posting: signalling, chains, inline, back-pressure, each opcode, and bad requests. */
#include "spy.h"

static int post_and_wait(struct adv_request *request)
{
	uint64_t ticket;
	int error;

	request->ticket = &ticket;
	error = adv_post(rig.a.qp, request) ?: adv_qp_wait(rig.a.qp, ticket, PATIENCE);
	request->ticket = NULL;
	return error;
}

static struct adv_buffer *borrow_buffer(void)
{
	struct adv_buffer *buffer = adv_pool_get(rig.pool);

	assert_non_null(buffer);
	return rig.a.kept[rig.a.kept_count++] = buffer;
}

TEST(unsignalled_requests_never_overrun_the_send_queue)
{
	open_pair(QP(.send_depth = 16, .signal_every = 1000), NULL);
	spy_start();
	for (uint32_t number = 0; number < 2000; number++) {
		int error;

		run_until((error = adv_send(rig.a.qp, &number, sizeof(number), 0)) != -EAGAIN);
		ok(error);
	}
	run_until(rig.b.received == 2000);
	assert_int_equal(rig.b.disordered, 0);
	assert_int_equal(spy.signalled, 2000 / 8);
}

TEST(a_chain_is_one_call_that_signals_one_in_n_and_its_last)
{
	open_pair(QP(.signal_every = 8), NULL);
	spy_start();
	for (int i = 0; i < 20; i++)
		ok(post_numbered(&rig.a, 8, ADV_MORE));
	assert_int_equal(spy.send_calls, 0);
	ok(post_numbered(&rig.a, 8, 0));
	assert_int_equal(spy.send_calls, 1);
	assert_int_equal(spy.signalled, 3);
	run_until(rig.a.succeeded == 21 && rig.b.received == 21);
	assert_int_equal(rig.b.disordered, 0);
}

TEST(the_last_few_of_a_burst_of_any_length_are_reported)
{
	open_pair(QP(.signal_every = 16), QP(.receive_depth = 128));
	for (uint32_t burst = 1; burst <= 70; burst++) {
		for (uint32_t i = 0; i < burst; i++)
			ok(post_numbered(&rig.a, i % 3 ? 8 : 700, ADV_MORE));
		run_until(rig.a.succeeded == rig.a.posted && rig.b.received == rig.a.posted);
	}
	assert_int_equal(rig.b.disordered, 0);
}

static uintptr_t next_to_report;

static void check_order(void *context, const struct adv_completion *completion)
{
	assert_int_equal(completion->error, 0);
	assert_int_equal((uintptr_t)context, next_to_report++);
}

TEST(requests_are_reported_once_and_in_order_past_the_wrap_of_their_index)
{
	struct adv_buffer *target = borrow_buffer();

	open_pair(QP(.send_depth = 100), NULL);
	for (uintptr_t number = next_to_report = 0; number < 70000; number++) {
		struct adv_request *write =
			REQUEST(.opcode = ADV_WRITE, .flags = ADV_MORE, .rkey = target->rkey,
				.remote_address = (uintptr_t)target->data, .on_done = check_order,
				.context = (void *)number);

		run_until(adv_post(rig.a.qp, write) != -EAGAIN);
	}
	run_until(next_to_report == 70000);
}

TEST(an_awaited_request_is_reported_though_unawaited_ones_follow_it)
{
	open_pair(NULL, NULL);
	ok(post_numbered(&rig.a, 8, ADV_MORE));
	ok(adv_send(rig.a.qp, "x", 1, 0));
	run_until(rig.a.succeeded == 1);
}

TEST(a_full_queue_is_back_pressure_and_on_room_follows_once)
{
	open_pair(QP(.send_depth = 4), NULL);
	for (int i = 0; i < 4; i++)
		ok(post_numbered(&rig.a, 8, 0));
	refused(post_numbered(&rig.a, 8, 0), -EAGAIN, "full");
	refused(post_numbered(&rig.a, 8, 0), -EAGAIN, "full");
	run_until(rig.a.succeeded == 4);
	assert_int_equal(rig.a.rooms, 1);
	assert_int_equal(rig.a.errors, 0);
	ok(post_numbered(&rig.a, 8, 0));
}

TEST(a_queue_of_one_works)
{
	open_pair(QP(.send_depth = 1), QP(.receive_depth = 1));
	stream(&rig.a, 20, 600);
	run_until(rig.b.received == 20);
	assert_int_equal(rig.b.disordered, 0);
}

TEST(a_copy_without_a_buffer_is_back_pressure_too)
{
	open_pair(NULL, NULL);
	while ((rig.a.kept[rig.a.kept_count] = adv_qp_get_buffer(rig.a.qp)))
		rig.a.kept_count++;
	refused(post_numbered(&rig.a, 1500, 0), -EAGAIN, "no buffer");
	run_for(5 * ADV_MILLISECOND);
	assert_int_equal(rig.a.rooms, 0);
	release_kept(&rig.a);
	run_until(rig.a.rooms == 1);
	ok(post_numbered(&rig.a, 1500, 0));
}

TEST(data_goes_inline_exactly_when_it_fits)
{
	uint32_t limit;

	open_pair(QP(.inline_bytes = 1024), NULL);
	limit = adv_qp_query(rig.a.qp)->inline_bytes;
	assert_in_range(limit, 8, 1024);
	spy_start();
	ok(post_numbered(&rig.a, limit, 0));
	assert_int_equal(spy.inlined, 1);
	ok(post_numbered(&rig.a, limit + 1, 0));
	ok(post_numbered(&rig.a, 8, ADV_NO_INLINE));
	assert_int_equal(spy.inlined, 1);
	run_until(rig.b.received == 3);
	assert_int_equal(rig.b.disordered, 0);
}

TEST(kept_inline_data_of_the_largest_size_is_copied_whole)
{
	open_pair(QP(.inline_bytes = 1024), NULL);
	for (int i = 0; i < 60; i++)
		ok(post_numbered(&rig.a, adv_qp_query(rig.a.qp)->inline_bytes, ADV_MORE));
	run_until(rig.b.received == 60);
	assert_int_equal(rig.b.disordered, 0);
}

static void check_pattern(void *context, const struct adv_message *message)
{
	struct end *end = context;

	assert_int_equal(message->length, end->received % 200);
	for (uint32_t i = 0; i < message->length; i++)
		assert_int_equal(((const uint8_t *)message->data)[i], (uint8_t)(end->received + i));
	end->received++;
}

TEST(short_sends_of_each_length_keep_their_bytes_and_order_chained_or_not)
{
	uint8_t bytes[200];

	open_pair(QP(.on_receive = check_pattern), QP(.on_receive = check_pattern));
	for (uint32_t number = 0; number < 1000; number++) {
		for (size_t i = 0; i < sizeof(bytes); i++)
			bytes[i] = (uint8_t)(number + i);
		run_until(adv_send(rig.a.qp, bytes, number % 200, number % 7 ? ADV_MORE : 0) !=
			  -EAGAIN);
		if (number < 400)
			run_until(adv_send(rig.b.qp, bytes, number % 200, ADV_MORE) != -EAGAIN);
	}
	run_until(rig.b.received == 1000 && rig.a.received == 400);
}

TEST(short_writes_of_each_length_land_in_order_chained_or_not)
{
	struct adv_buffer *target = rig.b.kept[rig.b.kept_count++] = adv_pool_get(rig.pool);
	uint8_t bytes[200];

	open_pair(NULL, NULL);
	for (uint32_t length = sizeof(bytes); length; length--) {
		memset(bytes, (int)length, sizeof(bytes));
		run_until(adv_write(rig.a.qp, bytes, length, (uintptr_t)target->data, target->rkey,
				    length % 3 ? 0 : ADV_MORE) != -EAGAIN);
	}
	stream(&rig.a, 1, 8);
	run_until(rig.b.received);
	for (uint32_t i = 0; i < sizeof(bytes); i++)
		assert_int_equal(((const uint8_t *)target->data)[i], i + 1);

	ok(adv_write(rig.a.qp, bytes, 8, 4096, 0xbad, 0));
	run_until(rig.a.errors);
	mentions(rig.a.error_text, "RDMA WRITE of 8 bytes");
	refused(adv_write(rig.a.qp, bytes, 8, 4096, 0xbad, 0), -EACCES, "wrong rkey");
}

TEST(a_posted_buffer_is_held_until_its_send_completes)
{
	struct adv_buffer *buffer;
	uint32_t before;

	open_pair(NULL, NULL);
	before = adv_pool_available(rig.pool);
	buffer = adv_qp_get_buffer(rig.a.qp);
	memset(buffer->data, 7, 1500);
	ok(adv_post(rig.a.qp, REQUEST(.data = buffer->data, .length = 1500, .buffer = buffer)));
	adv_buffer_release(buffer);
	assert_int_equal(adv_pool_available(rig.pool), before - 1);
	/* The buffer that it arrived in is free too, until the next refill. */
	run_until(adv_pool_available(rig.pool) == before + 1);
	assert_int_equal(rig.b.last_data[1499], 7);
}

static void reply_with_the_same(void *context, const struct adv_message *message)
{
	record_message(context, message);
	ok(adv_post(message->qp, REQUEST(.data = message->data, .length = message->length,
					 .buffer = message->buffer)));
}

TEST(replies_within_one_batch_are_posted_together)
{
	struct adv_cq *cq;

	ok(adv_cq_create(rig.engine, NULL, &cq));
	open_pair(NULL, QP(.send_cq = cq, .on_receive = reply_with_the_same));
	for (int i = 0; i < 16; i++)
		ok(post_numbered(&rig.a, 8, ADV_MORE));
	adv_engine_flush(rig.engine);
	spy_start();
	run_until(rig.a.received == 16);
	assert_int_equal(rig.a.disordered, 0);
	assert_in_range(spy.send_calls, 1, 8);
}

TEST(reply_room_means_that_a_reply_never_meets_a_full_queue)
{
	open_pair(QP(.send_depth = 256), QP(.send_depth = 2, .receive_depth = 32, .reply_room = 1,
					    .on_receive = reply_with_the_same));
	stream(&rig.a, 600, 600);
	run_until(rig.a.received == 600);
	assert_int_equal(rig.a.disordered + rig.b.disordered, 0);
}

static void exercise_one_sided(enum adv_transport transport)
{
	struct adv_buffer *local = borrow_buffer(), *remote = borrow_buffer();
	uint64_t *mine = local->data, *theirs = remote->data;
	struct adv_request request = {
		.data = mine,
		.length = 8,
		.buffer = local,
		.remote_address = (uintptr_t)theirs,
		.rkey = remote->rkey,
	};

	need_transport(transport);
	open_pair(QP(.transport = transport), NULL);
	*mine = 40;
	request.opcode = ADV_WRITE;
	ok(post_and_wait(&request));
	assert_int_equal(*theirs, 40);

	request.opcode = ADV_FETCH_ADD;
	request.operand = 2;
	ok(post_and_wait(&request));
	assert_int_equal(*theirs, 42);

	request.opcode = ADV_COMPARE_SWAP;
	request.compare = 42;
	request.operand = 99;
	ok(post_and_wait(&request));
	assert_int_equal(*mine, 42);

	request.opcode = ADV_READ;
	request.flags = ADV_FENCE;
	ok(post_and_wait(&request));
	assert_int_equal(*mine, 99);
}

TEST(write_atomics_and_read_work_on_rc)
{
	exercise_one_sided(ADV_RC);
}

TEST(write_atomics_and_read_work_on_xrc)
{
	exercise_one_sided(ADV_XRC);
}

TEST(a_region_or_a_list_of_the_users_own_is_sent_in_place)
{
	static char text[] = "scatter, gather";
	struct ibv_mr *mr = ibv_reg_mr(adv_device_query(rig.device)->pd, text, sizeof(text), 0);
	struct ibv_sge sges[3];

	assert_non_null(mr);
	open_pair(QP(.max_sges = 3), NULL);
	ok(post_and_wait(REQUEST(.data = text, .length = 7, .mr = mr, .flags = ADV_NO_INLINE)));
	run_until(rig.b.received == 1);
	assert_memory_equal(rig.b.last_data, "scatter", 7);

	sges[0] = (struct ibv_sge){ (uintptr_t)text + 9, 6, mr->lkey };
	sges[1] = (struct ibv_sge){ (uintptr_t)text, 0, mr->lkey };
	sges[2] = (struct ibv_sge){ (uintptr_t)text, 1, mr->lkey };
	ok(post_and_wait(REQUEST(.sges = sges, .sge_count = 3)));
	run_until(rig.b.received == 2);
	assert_int_equal(rig.b.last.length, 7);
	assert_memory_equal(rig.b.last_data, "gathers", 7);

	refused(adv_post(rig.a.qp, REQUEST(.data = text + 9, .length = 8, .mr = mr)), -EFAULT,
		"region");
	refused(adv_post(rig.a.qp, REQUEST(.sges = sges, .sge_count = 4)), -EINVAL, "max_sges");
	assert_int_equal(ibv_dereg_mr(mr), 0);
}

TEST(bad_requests_are_refused_and_leave_the_qp_working)
{
	static char large[BUFFER_BYTES + 1];
	struct adv_buffer *buffer = borrow_buffer();
	struct adv_qp *qp;

	open_pair(NULL, NULL);
	qp = rig.a.qp;
	refused(adv_post(qp, REQUEST(.opcode = (enum adv_opcode)77)), -EINVAL, "opcode");
	refused(adv_post(qp, REQUEST(.flags = 1U << 20)), -EINVAL, "flags");
	refused(adv_send(qp, NULL, 8, 0), -EINVAL, "needs data");
	refused(adv_send(qp, large, sizeof(large), 0), -EMSGSIZE, "larger buffers");
	refused(adv_send(qp, large, UINT32_MAX, 0), -EMSGSIZE, "largest message");
	refused(adv_post(qp, REQUEST(.opcode = ADV_READ, .data = large, .length = 8)), -EINVAL,
		"buffer or mr");
	refused(adv_post(qp, REQUEST(.opcode = ADV_READ, .flags = ADV_IMMEDIATE)), -EINVAL,
		"immediate");
	refused(adv_post(qp, REQUEST(.opcode = ADV_FETCH_ADD, .data = buffer->data, .length = 4,
				     .buffer = buffer)),
		-EINVAL, "8 bytes");
	refused(adv_post(qp, REQUEST(.data = large, .length = 8, .buffer = buffer)), -EFAULT,
		"within its buffer");
	refused(adv_qp_wait(qp, 5, 0), -EINVAL, "no ticket");

	assert_int_equal(adv_qp_query(qp)->send_room, adv_qp_query(qp)->send_depth);
	ok(post_and_wait(REQUEST(.length = 0)));
	run_until(rig.b.received == 1);
	assert_int_equal(rig.b.last.length, 0);
}

TEST(a_transport_refuses_what_it_cannot_do)
{
	open_end(&rig.a, QP(.transport = ADV_UC));
	refused(adv_send(rig.a.qp, "x", 1, 0), -ENOTCONN, "connect it first");
	open_end(&rig.b, QP(.transport = ADV_UC));
	connect_qps(rig.a.qp, rig.b.qp);
	refused(adv_post(rig.a.qp, REQUEST(.opcode = ADV_READ)), -EOPNOTSUPP, "UC");

	close_end(&rig.b);
	open_end(&rig.b, QP(.transport = ADV_UD, .mtu_bytes = 256));
	refused(adv_post(rig.b.qp, REQUEST(.opcode = ADV_WRITE)), -EOPNOTSUPP, "UD");
	refused(adv_send(rig.b.qp, "x", 1, 0), -EDESTADDRREQ, "peer");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(unsignalled_requests_never_overrun_the_send_queue),
		RIGGED(a_chain_is_one_call_that_signals_one_in_n_and_its_last),
		RIGGED(the_last_few_of_a_burst_of_any_length_are_reported),
		RIGGED(requests_are_reported_once_and_in_order_past_the_wrap_of_their_index),
		RIGGED(an_awaited_request_is_reported_though_unawaited_ones_follow_it),
		RIGGED(a_full_queue_is_back_pressure_and_on_room_follows_once),
		RIGGED(a_queue_of_one_works),
		RIGGED(a_copy_without_a_buffer_is_back_pressure_too),
		RIGGED(data_goes_inline_exactly_when_it_fits),
		RIGGED(kept_inline_data_of_the_largest_size_is_copied_whole),
		RIGGED(short_sends_of_each_length_keep_their_bytes_and_order_chained_or_not),
		RIGGED(short_writes_of_each_length_land_in_order_chained_or_not),
		RIGGED(a_posted_buffer_is_held_until_its_send_completes),
		RIGGED(replies_within_one_batch_are_posted_together),
		RIGGED(reply_room_means_that_a_reply_never_meets_a_full_queue),
		RIGGED(write_atomics_and_read_work_on_rc),
		RIGGED(write_atomics_and_read_work_on_xrc),
		RIGGED(a_region_or_a_list_of_the_users_own_is_sent_in_place),
		RIGGED(bad_requests_are_refused_and_leave_the_qp_working),
		RIGGED(a_transport_refuses_what_it_cannot_do),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
