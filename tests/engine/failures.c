/* Errors, flushes, closes and resets: each is told once, and every buffer comes back. */
#include <stdio.h>

#include "spy.h"

static int post_bad_write(struct adv_qp *qp, uint64_t *ticket)
{
	return adv_post(qp, REQUEST(.opcode = ADV_WRITE, .data = "12345678", .length = 8,
				    .rkey = 0xbad, .remote_address = 4096, .ticket = ticket));
}

static void force_error(struct adv_qp *qp)
{
	assert_int_equal(ibv_modify_qp(adv_qp_query(qp)->verbs,
				       &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				       IBV_QP_STATE),
			 0);
}

TEST(an_error_that_no_handler_takes_comes_from_the_wait_once)
{
	struct adv_qp *qp;
	int result;

	ok(adv_qp_create(rig.engine, QP(.name = "careless"), &qp));
	open_end(&rig.b, QP(.name = "b"));
	connect_qps(qp, rig.b.qp);
	ok(post_bad_write(qp, NULL));
	while ((result = adv_engine_wait(rig.engine, PATIENCE)) > 0)
		;
	refused(result, -EACCES, "careless");
	run_for(5 * ADV_MILLISECOND);
	refused(adv_send(qp, "x", 1, 0), -EACCES, "careless");
}

TEST(an_error_names_the_qp_the_request_the_status_and_its_causes)
{
	char number[32];

	open_pair(NULL, NULL);
	stream(&rig.a, 2, 8);
	ok(post_bad_write(rig.a.qp, NULL));
	run_until(rig.a.errors);
	snprintf(number, sizeof(number), "RC QP %#x (a)", adv_qp_query(rig.a.qp)->number);
	mentions(rig.a.error_text, number);
	mentions(rig.a.error_text, "request 3, RDMA WRITE of 8 bytes");
	mentions(rig.a.error_text, "remote access error");
	mentions(rig.a.error_text, "wrong rkey");
	assert_int_equal(rig.a.error, -EACCES);
	assert_string_equal(adv_qp_query(rig.a.qp)->error_text, rig.a.error_text);
}

static void keep_outcome(void *end, const struct adv_completion *completion)
{
	((struct end *)end)->last_failure = *completion;
}

TEST(an_error_shows_the_cards_own_code)
{
	spy_start();
	spy.vendor_err = 0x88;
	open_pair(NULL, NULL);
	ok(adv_post(rig.a.qp, REQUEST(.opcode = ADV_WRITE, .data = "x", .length = 1, .rkey = 1,
				      .on_done = keep_outcome, .context = &rig.a)));
	run_until(rig.a.errors);
	mentions(rig.a.error_text, "vendor_err 0x88");
	assert_int_equal(rig.a.last_failure.vendor_error, 0x88);
}

TEST(requests_before_a_failure_succeed_and_those_after_are_cancelled)
{
	open_pair(NULL, NULL);
	for (int i = 0; i < 5; i++)
		ok(post_numbered(&rig.a, 600, ADV_MORE));
	ok(adv_post(rig.a.qp,
		    REQUEST(.opcode = ADV_WRITE, .flags = ADV_MORE, .data = "x", .length = 1,
			    .rkey = 0xbad, .on_done = record_done, .context = &rig.a)));
	rig.a.posted++;
	for (int i = 0; i < 7; i++)
		ok(post_numbered(&rig.a, 600, ADV_MORE));
	run_until(rig.a.errors && rig.b.errors);
	assert_int_equal(rig.a.succeeded, 5);
	assert_int_equal(rig.a.failed, 1);
	assert_int_equal(rig.a.last_failure.status, IBV_WC_REM_ACCESS_ERR);
	assert_int_equal(rig.a.cancelled, 7);
	assert_int_equal(rig.b.received, 5);
	run_for(5 * ADV_MILLISECOND);
	assert_int_equal(rig.a.errors + rig.b.errors, 2);
	assert_int_equal(adv_pool_available(rig.pool), POOL_BUFFERS);
}

TEST(the_target_of_a_bad_write_learns_why_from_the_event)
{
	open_pair(NULL, NULL);
	ok(post_bad_write(rig.a.qp, NULL));
	run_until(rig.b.errors && rig.events[IBV_EVENT_QP_ACCESS_ERR]);
	assert_ptr_equal(rig.last_event.qp, rig.b.qp);
	mentions(rig.b.error_text, "the peer used a wrong rkey");
}

TEST(an_event_that_another_engine_reads_reaches_the_one_that_it_concerns)
{
	struct adv_engine *other;
	struct adv_qp *qp;
	uint64_t ticket;

	ok(adv_engine_create(ADV_OPTIONS(adv_engine_options, .pool = rig.pool), &other));
	ok(adv_qp_create(other, NULL, &qp));
	open_end(&rig.b, QP(.flags = ADV_QP_NO_RECEIVES));
	connect_qps(qp, rig.b.qp);
	ok(post_bad_write(qp, &ticket));
	refused(adv_qp_wait(qp, ticket, PATIENCE), -EACCES, "wrong rkey");
	refused(adv_engine_wait(other, 20 * ADV_MILLISECOND), -ETIMEDOUT, "time-out");
	ok(adv_engine_destroy(other));
	run_until(rig.b.errors);
	assert_int_equal(rig.events[IBV_EVENT_QP_ACCESS_ERR], 1);
	assert_ptr_equal(rig.last_event.qp, rig.b.qp);
}

TEST(a_spinning_engine_hears_of_a_failure_that_flushes_nothing)
{
	remake_engine(ADV_OPTIONS(adv_engine_options, .wait = ADV_WAIT_SPIN));
	open_pair(NULL, QP(.flags = ADV_QP_NO_RECEIVES));
	ok(post_bad_write(rig.a.qp, NULL));
	run_until(rig.b.errors);
	assert_int_equal(rig.b.error, -EPROTO);
}

TEST(a_ticket_gives_the_outcome_of_its_own_request)
{
	uint64_t good, bad;

	open_pair(NULL, NULL);
	ok(adv_post(rig.a.qp, REQUEST(.data = "x", .length = 1, .ticket = &good)));
	ok(post_bad_write(rig.a.qp, &bad));
	refused(adv_qp_wait(rig.a.qp, bad, PATIENCE), -EACCES, "wrong rkey");
	ok(adv_qp_wait(rig.a.qp, good, 0));
	ok(adv_qp_reset(rig.a.qp));
	refused(adv_qp_wait(rig.a.qp, bad, 0), -ECANCELED, "was reset");
}

TEST(a_flush_returns_every_buffer)
{
	open_pair(NULL, QP(.flags = ADV_QP_NO_RECEIVES));
	stream(&rig.a, 50, 600);
	assert_int_equal(adv_pool_available(rig.pool), POOL_BUFFERS - 64 - 50);
	force_error(rig.a.qp);
	run_until(rig.a.errors);
	assert_int_equal(rig.a.error, -ECANCELED);
	assert_int_equal(rig.a.cancelled, 50);
	assert_int_equal(adv_pool_available(rig.pool), POOL_BUFFERS);
}

TEST(a_close_reports_every_request_and_returns_every_buffer_before_it_returns)
{
	open_pair(NULL, QP(.flags = ADV_QP_NO_RECEIVES));
	stream(&rig.a, 50, 600);
	ok(post_numbered(&rig.a, 600, ADV_MORE));
	close_end(&rig.a);
	assert_int_equal(rig.a.cancelled, 51);
	assert_int_equal(rig.a.errors, 0);
	assert_int_equal(adv_pool_available(rig.pool), POOL_BUFFERS);
}

TEST(a_close_reports_what_had_succeeded_as_such_and_disturbs_no_other_qp)
{
	const struct timespec pause = timespec_from_ns(20 * NS_PER_MS);

	open_pair(NULL, NULL);
	stream(&rig.a, 40, 600);
	land(&rig.a);
	nanosleep(&pause, NULL); /* for a card's last acknowledgements */
	close_end(&rig.a);
	assert_int_equal(rig.a.succeeded, 40);
	assert_int_equal(rig.b.received, 0);
	run_until(rig.b.received == 40);
	assert_int_equal(rig.b.disordered, 0);
}

TEST(a_message_that_is_too_long_fails_both_ends_and_is_not_delivered)
{
	struct adv_pool *small;

	ok(adv_pool_create(rig.device, ADV_OPTIONS(adv_pool_options, .buffer_bytes = 100), &small));
	open_pair(NULL, QP(.pool = small));
	stream(&rig.a, 1, 101);
	run_until(rig.a.errors && rig.b.errors);
	assert_int_equal(rig.b.received, 0);
	assert_int_equal(rig.b.error, -EMSGSIZE);
	mentions(rig.b.error_text, "a buffer of 100 bytes");
	mentions(rig.a.error_text, "too short");
	close_end(&rig.b);
	ok(adv_pool_destroy(small));
}

TEST(a_peer_that_has_gone_or_posts_nothing_ends_in_an_error)
{
	open_pair(QP(.rnr_retries = 1, .ack_timeout = 8), QP(.flags = ADV_QP_NO_RECEIVES));
	stream(&rig.a, 1, 8);
	run_until(rig.a.errors == 1);
	assert_int_equal(rig.a.error, -ENOBUFS);

	ok(adv_qp_reset(rig.a.qp));
	ok(adv_qp_reset(rig.b.qp));
	connect_qps(rig.a.qp, rig.b.qp);
	close_end(&rig.b);
	stream(&rig.a, 1, 8);
	run_until(rig.a.errors == 2);
	assert_int_equal(rig.a.error, -EHOSTUNREACH);
	mentions(rig.a.error_text, "the peer has died");
}

TEST(messages_that_came_before_a_failure_are_received_before_its_error)
{
	const struct adv_message *message;
	struct adv_qp *reader;

	open_end(&rig.a, QP(.name = "a"));
	ok(adv_qp_create(rig.engine, NULL, &reader));
	connect_qps(rig.a.qp, reader);
	stream(&rig.a, 3, 8);
	ok(post_bad_write(rig.a.qp, NULL));
	for (int i = 0; i < 3; i++) {
		ok(adv_receive(reader, &message, PATIENCE));
		adv_buffer_release(message->buffer);
	}
	refused(adv_receive(reader, &message, PATIENCE), -EPROTO, "wrong rkey");
	run_for(5 * ADV_MILLISECOND);
}

static void use_again(enum adv_transport transport)
{
	need_transport(transport);
	open_pair(QP(.transport = transport), NULL);
	for (uint32_t round = 1; round <= 3; round++) {
		rig.a.posted = rig.a.succeeded = rig.a.cancelled = rig.b.received = 0;
		stream(&rig.a, 10, 600);
		run_until(rig.b.received == 10 && rig.a.succeeded == 10);
		force_error(rig.a.qp);
		ok(post_numbered(&rig.a, 600, 0));
		run_until(rig.a.errors == round);
		ok(adv_qp_reset(rig.a.qp));
		ok(adv_qp_reset(rig.b.qp));
		assert_null(adv_qp_query(rig.a.qp)->error_text);
		assert_int_equal(adv_qp_query(rig.a.qp)->receives_posted, 64);
		connect_qps(rig.a.qp, rig.b.qp);
	}
	assert_int_equal(rig.b.disordered + rig.b.errors, 0);
}

TEST(a_failed_rc_qp_is_reset_and_used_again)
{
	use_again(ADV_RC);
}

TEST(a_failed_uc_qp_is_reset_and_used_again)
{
	use_again(ADV_UC);
}

TEST(a_failed_ud_qp_is_reset_and_used_again)
{
	use_again(ADV_UD);
}

TEST(a_failed_xrc_qp_is_reset_and_used_again)
{
	use_again(ADV_XRC);
}

static void close_at_the_third(void *context, const struct adv_message *message)
{
	record_message(context, message);
	if (rig.b.received == 3) {
		close_end(&rig.b);
		assert_int_equal(*(uint32_t *)message->data, 2);
	}
}

TEST(a_receive_handler_may_close_its_qp_in_mid_batch)
{
	open_pair(NULL, QP(.on_receive = close_at_the_third));
	stream(&rig.a, 20, 8);
	run_until(!rig.b.qp && reported(&rig.a) == 20);
	assert_int_equal(rig.b.received, 3);
}

static void close_when_done(void *context, const struct adv_completion *completion)
{
	record_done(context, completion);
	adv_qp_close(completion->qp);
	refused(adv_send(completion->qp, "x", 1, 0), -ECANCELED, "closed");
}

TEST(send_handlers_may_close_their_qp_and_each_is_still_called_once)
{
	open_pair(NULL, NULL);
	for (; rig.a.posted < 10; rig.a.posted++)
		ok(adv_post(rig.a.qp, REQUEST(.flags = ADV_MORE, .on_done = close_when_done,
					      .context = &rig.a)));
	run_until(reported(&rig.a) >= 10);
	assert_int_equal(rig.a.succeeded, 10);
}

static void reset_on_error(void *context, struct adv_qp *qp, int error, const char *text)
{
	ok(adv_qp_reset(qp));
	assert_int_equal(error, -EACCES);
	mentions(text, "wrong rkey");
	((struct end *)context)->errors++;
}

TEST(an_error_handler_may_reset_its_qp)
{
	open_pair(QP(.on_error = reset_on_error), NULL);
	ok(post_bad_write(rig.a.qp, NULL));
	run_until(rig.a.errors && rig.b.errors);
	ok(adv_qp_reset(rig.b.qp));
	connect_qps(rig.a.qp, rig.b.qp);
	stream(&rig.a, 5, 8);
	run_until(rig.b.received == 5);
}

TEST(a_chain_that_the_device_refuses_in_part_is_still_reported_whole)
{
	open_pair(NULL, NULL);
	spy_start();
	spy.refuse_sends_after = 3;
	for (int i = 0; i < 10; i++)
		ok(post_numbered(&rig.a, 600, ADV_MORE));
	run_until(rig.a.errors);
	assert_int_equal(reported(&rig.a), 10);
	assert_in_range(rig.a.cancelled, 7, 10);
	mentions(rig.a.error_text, "refused a send");
}

TEST(a_refused_receive_fails_the_qp)
{
	open_pair(NULL, QP(.receive_depth = 4));
	spy_start();
	spy.refuse_receives = true;
	stream(&rig.a, 1, 8);
	run_until(rig.b.errors);
	mentions(rig.b.error_text, "refused a receive");
}

TEST(a_broken_cq_fails_its_qps_and_the_wait)
{
	open_pair(NULL, NULL);
	stream(&rig.a, 5, 600);
	spy_start();
	spy.break_polls = true;
	refused(adv_engine_wait(rig.engine, PATIENCE), -EOVERFLOW, "a CQ has failed");
	assert_int_equal(rig.a.errors + rig.b.errors, 2);
	assert_int_equal(adv_pool_available(rig.pool), POOL_BUFFERS);
	refused(adv_engine_wait(rig.engine, ADV_MILLISECOND), -ETIMEDOUT, "time-out");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(an_error_that_no_handler_takes_comes_from_the_wait_once),
		RIGGED(an_error_names_the_qp_the_request_the_status_and_its_causes),
		RIGGED(an_error_shows_the_cards_own_code),
		RIGGED(requests_before_a_failure_succeed_and_those_after_are_cancelled),
		RIGGED(the_target_of_a_bad_write_learns_why_from_the_event),
		RIGGED(an_event_that_another_engine_reads_reaches_the_one_that_it_concerns),
		RIGGED(a_spinning_engine_hears_of_a_failure_that_flushes_nothing),
		RIGGED(a_ticket_gives_the_outcome_of_its_own_request),
		RIGGED(a_flush_returns_every_buffer),
		RIGGED(a_close_reports_every_request_and_returns_every_buffer_before_it_returns),
		RIGGED(a_close_reports_what_had_succeeded_as_such_and_disturbs_no_other_qp),
		RIGGED(a_message_that_is_too_long_fails_both_ends_and_is_not_delivered),
		RIGGED(a_peer_that_has_gone_or_posts_nothing_ends_in_an_error),
		RIGGED(messages_that_came_before_a_failure_are_received_before_its_error),
		RIGGED(a_failed_rc_qp_is_reset_and_used_again),
		RIGGED(a_failed_uc_qp_is_reset_and_used_again),
		RIGGED(a_failed_ud_qp_is_reset_and_used_again),
		RIGGED(a_failed_xrc_qp_is_reset_and_used_again),
		RIGGED(a_receive_handler_may_close_its_qp_in_mid_batch),
		RIGGED(send_handlers_may_close_their_qp_and_each_is_still_called_once),
		RIGGED(an_error_handler_may_reset_its_qp),
		RIGGED(a_chain_that_the_device_refuses_in_part_is_still_reported_whole),
		RIGGED(a_refused_receive_fails_the_qp),
		RIGGED(a_broken_cq_fails_its_qps_and_the_wait),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
