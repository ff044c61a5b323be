/* Waiting on one thread: races around arming, deadlines, fairness, timers, and the descriptor. */
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "spy.h"

static const enum adv_wait policies[] = { ADV_WAIT_ADAPTIVE, ADV_WAIT_SPIN, ADV_WAIT_SLEEP,
					  ADV_WAIT_EVENT };

static struct adv_engine *other_engine;
static struct adv_qp *other_qp;

static void open_other_engine(void)
{
	ok(adv_engine_create(ADV_OPTIONS(adv_engine_options, .pool = rig.pool), &other_engine));
	ok(adv_qp_create(other_engine, NULL, &other_qp));
	open_end(&rig.b, QP(.name = "b"));
	connect_qps(other_qp, rig.b.qp);
}

/* Returns only once the message is at the receiver. */
static void intrude(void)
{
	uint64_t ticket;

	spy.before_arming = spy.after_empty_poll = NULL;
	ok(adv_post(other_qp, REQUEST(.ticket = &ticket)));
	ok(adv_qp_wait(other_qp, ticket, PATIENCE));
}

static void intrude_once_armed(void)
{
	if (spy.arms)
		intrude();
}

/* A lost wake-up ends in the poll that follows the time-out, and so shows only as a delay. */
static void expect_message_without_timing_out(void)
{
	uint64_t start_ns = clock_now_ns();

	ok(adv_engine_wait(rig.engine, PATIENCE));
	assert_int_equal(rig.b.received, 1);
	assert_true(clock_now_ns() - start_ns < PATIENCE);
	ok(adv_engine_destroy(other_engine));
}

TEST(a_completion_between_the_last_poll_and_the_arming_is_not_lost)
{
	open_other_engine();
	spy_start();
	spy.before_arming = intrude;
	expect_message_without_timing_out();
}

TEST(a_completion_between_the_last_poll_and_the_sleep_is_not_lost)
{
	open_other_engine();
	spy_start();
	spy.after_empty_poll = intrude_once_armed;
	expect_message_without_timing_out();
}

TEST(every_policy_delivers_and_keeps_its_deadline)
{
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		uint64_t start_ns;

		remake_engine(ADV_OPTIONS(adv_engine_options, .wait = policies[i]));
		open_pair(NULL, NULL);
		start_ns = clock_now_ns();
		refused(adv_engine_wait(rig.engine, 5 * ADV_MILLISECOND), -ETIMEDOUT, "time-out");
		assert_true(clock_now_ns() - start_ns >= 5 * ADV_MILLISECOND);
		stream(&rig.a, 300, 8);
		run_until(rig.b.received == rig.a.posted && rig.a.succeeded == rig.a.posted);
	}
}

TEST(a_wait_without_a_deadline_is_refused)
{
	const struct adv_message *message;
	struct adv_qp *qp;

	ok(adv_qp_create(rig.engine, NULL, &qp));
	refused(adv_engine_wait(rig.engine, UINT64_MAX), -EINVAL, "at most a day");
	refused(adv_qp_wait(qp, 1, UINT64_MAX), -EINVAL, "at most a day");
	refused(adv_receive(qp, &message, UINT64_MAX), -EINVAL, "at most a day");
	refused(adv_qp_connect_socket(qp, -1, UINT64_MAX), -EINVAL, "at most a day");
}

static void count(void *counter)
{
	++*(uint32_t *)counter;
}

TEST(a_request_that_cannot_complete_times_out_however_busy_the_engine_is)
{
	struct adv_timer *timer;
	uint32_t ticks = 0;
	uint64_t ticket;

	open_pair(NULL, QP(.flags = ADV_QP_NO_RECEIVES));
	ok(adv_timer_create(rig.engine, count, &ticks, &timer));
	adv_timer_start(timer, 0, 1);
	ok(adv_post(rig.a.qp, REQUEST(.ticket = &ticket)));
	refused(adv_qp_wait(rig.a.qp, ticket, 10 * ADV_MILLISECOND), -ETIMEDOUT, "time-out");
	assert_true(ticks > 0);
}

TEST(an_idle_adaptive_engine_sleeps_and_stays_asleep)
{
	remake_engine(ADV_OPTIONS(adv_engine_options, .wait = ADV_WAIT_ADAPTIVE));
	open_pair(NULL, NULL);
	stream(&rig.a, 10, 8);
	run_until(rig.b.received == 10 && rig.a.succeeded == 10);
	refused(adv_engine_wait(rig.engine, ADV_MILLISECOND), -ETIMEDOUT, "time-out");
	spy_start();
	refused(adv_engine_wait(rig.engine, 200 * ADV_MILLISECOND), -ETIMEDOUT, "time-out");
	assert_in_range(spy.polls, 1, 10);
}

TEST(an_adaptive_engine_does_not_arm_while_traffic_lasts)
{
	remake_engine(ADV_OPTIONS(adv_engine_options, .spin_ns = PATIENCE));
	open_pair(NULL, NULL);
	spy_start();
	stream(&rig.a, 300, 8);
	run_for(5 * ADV_MILLISECOND);
	assert_int_equal(spy.arms, 0);
}

static void do_nothing(int signal_number __attribute__((unused)))
{
}

TEST(a_signal_ends_a_sleep)
{
	const struct itimerval often = { .it_interval.tv_usec = 5000, .it_value.tv_usec = 5000 };
	int result;

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = do_nothing }, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	result = adv_engine_wait(rig.engine, PATIENCE);
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	assert_int_equal(result, -EINTR);
}

TEST(a_flooded_cq_starves_no_other)
{
	static struct end quiet;
	struct adv_cq *flooded, *second;
	struct adv_address address;

	remake_engine(ADV_OPTIONS(adv_engine_options, .budget = 4));
	ok(adv_cq_create(rig.engine, NULL, &flooded));
	ok(adv_cq_create(rig.engine, NULL, &second));
	open_pair(NULL, QP(.receive_cq = flooded));
	open_end(&quiet, QP(.send_cq = second));
	adv_qp_address(quiet.qp, &address);
	ok(adv_qp_connect(quiet.qp, &address));
	stream(&rig.a, 60, 8);
	ok(adv_send(quiet.qp, "x", 1, 0));
	land(&rig.a);
	land(&quiet);
	spy_start();
	ok(adv_engine_poll(rig.engine));
	assert_int_equal(spy.largest_poll, 4);
	assert_int_equal(rig.b.received, 4);
	assert_int_equal(quiet.received, 1);
	assert_int_equal(rig.batches, 1);
}

static void acknowledge_batch(void *context)
{
	struct rig *self = context;

	if (self->batches < self->b.received)
		ok(adv_send(self->b.qp, &self->b.received, sizeof(self->b.received), 0));
	self->batches = self->b.received;
}

TEST(the_batch_hook_lets_one_reply_stand_for_many_messages)
{
	remake_engine(ADV_OPTIONS(adv_engine_options, .on_batch_end = acknowledge_batch));
	open_pair(NULL, NULL);
	stream(&rig.a, 60, 8);
	land(&rig.a);
	run_until(rig.a.last_data[0] == 60);
	assert_in_range(rig.a.received, 2, 6);
}

static void try_to_wait(void *context, const struct adv_message *message)
{
	record_message(context, message);
	refused(adv_engine_poll(rig.engine), -EDEADLK, "handler");
	refused(adv_engine_wait(rig.engine, 0), -EDEADLK, "handler");
	refused(adv_engine_destroy(rig.engine), -EDEADLK, "handler");
}

TEST(a_handler_may_not_wait)
{
	open_pair(NULL, QP(.on_receive = try_to_wait));
	stream(&rig.a, 1, 8);
	run_until(rig.b.received == 1);
}

struct alarm {
	struct adv_timer *timer;
	uint64_t earliest_ns, latest_ns; /* its deadline lies between these */
	bool stopped;
};

static uint32_t alarms_rung;
static uint64_t last_earliest_ns;

static void ring(void *context)
{
	struct alarm *alarm = context;

	assert_false(alarm->stopped);
	assert_true(clock_now_ns() >= alarm->earliest_ns);
	assert_true(alarm->latest_ns >= last_earliest_ns);
	last_earliest_ns = alarm->earliest_ns;
	alarms_rung++;
	adv_timer_destroy(alarm->timer);
}

TEST(timers_expire_in_order_never_early_and_not_when_stopped)
{
	static struct alarm alarms[300];

	for (size_t i = 0; i < ARRAY_SIZE(alarms); i++) {
		ok(adv_timer_create(rig.engine, ring, &alarms[i], &alarms[i].timer));
		adv_timer_start(alarms[i].timer, i % 2 ? UINT64_MAX : 0, 0);
	}
	for (size_t i = 0; i < ARRAY_SIZE(alarms); i++) {
		uint64_t delay_ns = i * 7919 % 300 * 100 * NS_PER_US;

		alarms[i].earliest_ns = clock_now_ns() + delay_ns;
		adv_timer_start(alarms[i].timer, delay_ns, 0);
		alarms[i].latest_ns = clock_now_ns() + delay_ns + 1;
	}
	for (size_t i = 0; i < ARRAY_SIZE(alarms); i += 3) {
		adv_timer_stop(alarms[i].timer);
		alarms[i].stopped = true;
	}
	run_until(alarms_rung == 200);
	run_for(5 * ADV_MILLISECOND);
}

TEST(a_periodic_timer_skips_the_periods_that_were_missed)
{
	struct adv_timer *timer;
	static uint32_t ticks;

	ok(adv_timer_create(rig.engine, count, &ticks, &timer));
	adv_timer_start(timer, 0, ADV_MILLISECOND);
	usleep(20000);
	assert_int_equal(adv_engine_poll(rig.engine), 1);
	run_until(ticks == 5);
}

static bool readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) > 0;
}

static void serve_once(int fd)
{
	assert_true(readable(fd, (int)(PATIENCE / NS_PER_MS)));
	ok(adv_engine_poll(rig.engine));
}

static void serve_until_quiet(int fd)
{
	for (int turns = 0; readable(fd, 10); turns++) {
		assert_in_range(turns, 0, 100);
		ok(adv_engine_poll(rig.engine));
	}
}

TEST(the_descriptor_is_readable_for_each_kind_of_work_and_else_quiet)
{
	int fd = adv_engine_fd(rig.engine);
	struct adv_timer *timer;
	uint32_t calls = 0;

	ok(fd);
	serve_until_quiet(fd);
	open_pair(NULL, NULL);
	serve_until_quiet(fd);

	/* More than a budget, and in a chain that nothing has posted yet. */
	for (int i = 0; i < 100; i++)
		ok(post_numbered(&rig.a, 8, ADV_MORE));
	while (rig.b.received < 100 || rig.a.succeeded < 100)
		serve_once(fd);
	serve_until_quiet(fd);

	ok(adv_timer_create(rig.engine, count, &calls, &timer));
	adv_timer_start(timer, 15 * ADV_MILLISECOND, 0);
	while (calls < 1)
		serve_once(fd);
	serve_until_quiet(fd);

	ok(adv_engine_call(rig.engine, count, &calls));
	serve_once(fd);
	assert_int_equal(calls, 2);

	/* A wait of the engine's own uses up the arming. */
	stream(&rig.a, 1, 8);
	run_for(5 * ADV_MILLISECOND);
	stream(&rig.a, 1, 8);
	while (rig.b.received < 102)
		serve_once(fd);
	serve_until_quiet(fd);
}

TEST(the_descriptor_loses_no_completion_that_races_with_the_arming)
{
	int fd = adv_engine_fd(rig.engine);

	open_other_engine();
	spy_start();
	spy.before_arming = intrude;
	while (!rig.b.received)
		serve_once(fd);
	ok(adv_engine_destroy(other_engine));
}

TEST(the_queue_of_calls_is_bounded_and_run_out_at_the_end)
{
	uint32_t calls = 0;

	for (int i = 0; i < 1024; i++)
		ok(adv_engine_call(rig.engine, count, &calls));
	refused(adv_engine_call(rig.engine, count, &calls), -EAGAIN, "full");
	assert_int_equal(adv_engine_poll(rig.engine), 1024);
	ok(adv_engine_call(rig.engine, count, &calls));
	remake_engine(ADV_OPTIONS(adv_engine_options, .wait = ADV_WAIT_EVENT));
	assert_int_equal(calls, 1025);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(a_completion_between_the_last_poll_and_the_arming_is_not_lost),
		RIGGED(a_completion_between_the_last_poll_and_the_sleep_is_not_lost),
		RIGGED(every_policy_delivers_and_keeps_its_deadline),
		RIGGED(a_wait_without_a_deadline_is_refused),
		RIGGED(a_request_that_cannot_complete_times_out_however_busy_the_engine_is),
		RIGGED(an_idle_adaptive_engine_sleeps_and_stays_asleep),
		RIGGED(an_adaptive_engine_does_not_arm_while_traffic_lasts),
		RIGGED(a_signal_ends_a_sleep),
		RIGGED(a_flooded_cq_starves_no_other),
		RIGGED(the_batch_hook_lets_one_reply_stand_for_many_messages),
		RIGGED(a_handler_may_not_wait),
		RIGGED(timers_expire_in_order_never_early_and_not_when_stopped),
		RIGGED(a_periodic_timer_skips_the_periods_that_were_missed),
		RIGGED(the_descriptor_is_readable_for_each_kind_of_work_and_else_quiet),
		RIGGED(the_descriptor_loses_no_completion_that_races_with_the_arming),
		RIGGED(the_queue_of_calls_is_bounded_and_run_out_at_the_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
