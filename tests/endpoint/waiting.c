/* Completion levels, waits, threads, and peers that go away. */
#include <poll.h>
#include <pthread.h>

#include "base/clock.h"
#include "rig.h"

#define THREADS 3
#define ROUNDS 300

TEST(delivery_is_reported_only_once_a_receive_has_the_message)
{
	SEND(A, source, 8, .flags = ADV_OP_DELIVERED, .peer = B, .context = sink);
	SEND(A, source, 8, .flags = ADV_OP_TRANSMITTED, .peer = B, .context = source);
	assert_ptr_equal(sent(A).context, source);
	assert_true(info_of(B).unexpected_bytes && is_empty(ends[A].sends));
	RECEIVE(B, sink, 8, .flags = ADV_OP_QUIET, .peer = A);
	assert_ptr_equal(sent(A).context, sink);
	assert_int_equal(adv_counter_read(ends[B].counters[ADV_RESULT_RECEIVE]).successes, 1);
	assert_true(is_empty(ends[B].receives));
}

static void *wait_for_result(void *outcome)
{
	*(int *)outcome = adv_queue_read(ends[A].receives, &(struct adv_result){ 0 }, 1, PATIENCE);
	return NULL;
}

TEST(a_wait_ends_by_its_time_out_or_by_another_thread)
{
	struct adv_result result;
	pthread_t thread;
	int outcome = 0;

	assert_int_equal(adv_queue_read(ends[A].receives, &result, 1, ADV_MILLISECOND), -ETIMEDOUT);
	assert_int_equal(adv_counter_wait(ends[A].counters[0], 1, ADV_MILLISECOND), -ETIMEDOUT);
	OK(pthread_create(&thread, NULL, wait_for_result, &outcome));
	poll(NULL, 0, 20);
	adv_queue_wake(ends[A].receives);
	OK(pthread_join(thread, NULL));
	assert_int_equal(outcome, -EINTR);
}

TEST(the_descriptor_is_readable_while_there_is_a_result)
{
	struct pollfd watch = { adv_queue_fd(ends[B].receives), POLLIN, 0 };

	RECEIVE(B, sink, LARGE, .peer = A);
	assert_int_equal(poll(&watch, 1, 0), 0);
	adv_domain_hand_over(ends[B].domain);
	SEND(A, source, LARGE, .peer = B);
	assert_int_equal(poll(&watch, 1, PATIENCE / ADV_MILLISECOND), 1);
	received(B);
	assert_int_equal(poll(&watch, 1, 0), 0);
}

TEST(a_counters_descriptor_is_readable_until_the_change_is_read)
{
	struct adv_counter *counter = ends[B].counters[ADV_RESULT_RECEIVE];
	struct pollfd watch = { adv_counter_fd(counter), POLLIN, 0 };

	RECEIVE(B, sink, 8, .peer = A);
	assert_int_equal(poll(&watch, 1, 0), 0);
	SEND(A, source, 8, .peer = B);
	assert_int_equal(poll(&watch, 1, PATIENCE / ADV_MILLISECOND), 1);
	assert_int_equal(adv_counter_read(counter).successes, 1);
	assert_int_equal(poll(&watch, 1, 0), 0);
	assert_int_equal(adv_queue_count(ends[B].receives), 1);
}

/* It takes whichever result is next, its own or another thread's. */
static void *exchange(void *argument)
{
	size_t index = (size_t)argument;
	struct adv_endpoint *endpoint = ends[index % 2].endpoint;
	struct adv_result result;

	for (int i = 0; i < ROUNDS; i++)
		if (adv_endpoint_receive(endpoint, OP(NULL, 0, .peer = ADV_ANY_PEER)) ||
		    adv_endpoint_send(endpoint,
				      OP(NULL, 0, .flags = ADV_OP_QUIET, .peer = !(index % 2))) ||
		    adv_queue_read(ends[index % 2].receives, &result, 1, PATIENCE) != 1)
			return source;
	return NULL;
}

TEST(threads_that_share_endpoints_lose_no_wake_up)
{
	pthread_t threads[2 * THREADS];
	void *failure;

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		OK(pthread_create(&threads[i], NULL, exchange, (void *)i));
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		OK(pthread_join(threads[i], &failure));
		assert_null(failure);
	}
	assert_int_equal(adv_counter_read(ends[A].counters[ADV_RESULT_RECEIVE]).successes,
			 THREADS * ROUNDS);
}

/* A to B, and nobody sleeps. */
static void pass_message(size_t number)
{
	size_t bytes = number * 61 % 4200;
	struct adv_result result;
	int count;

	RECEIVE(B, sink, bytes, .peer = A);
	SEND(A, source + number % KIB, bytes, .flags = ADV_OP_QUIET, .peer = B);
	while (!(count = adv_queue_read(ends[B].receives, &result, 1, 0)))
		assert_true(is_empty(ends[A].sends));
	assert_true(count == 1 && result.length == bytes && is_empty(ends[A].sends));
	assert_memory_equal(sink, source + number % KIB, bytes);
}

static void keep_busy_until_a_ring_has(uint64_t packets)
{
	uint64_t deadline_ns = clock_now_ns() + PATIENCE;

	for (size_t i = 0; with_lanes ? info_of(A).ring_packets < packets : i < 300; i++) {
		assert_true(clock_now_ns() < deadline_ns);
		pass_message(i);
	}
	assert_true(with_lanes || !info_of(A).ring_packets);
}

TEST(a_busy_peer_gets_a_ring_and_still_wakes_a_sleeper)
{
	struct pollfd watch = { adv_queue_fd(ends[B].receives), POLLIN, 0 };

	for (uint64_t round = 1; round <= 3; round++) {
		keep_busy_until_a_ring_has(100 * round);
		RECEIVE(B, sink, 8, .peer = A);
		adv_domain_hand_over(ends[B].domain);
		poll(NULL, 0, (int)round - 1);
		SEND(A, source, 8, .flags = ADV_OP_QUIET, .peer = B);
		assert_int_equal(poll(&watch, 1, PATIENCE / ADV_MILLISECOND), 1);
		received(B);
	}
}

static void close_end(int end)
{
	int error = adv_endpoint_destroy(ends[end].endpoint);

	assert_true(!error || error == -ETIMEDOUT);
	ends[end].endpoint = NULL;
}

TEST(a_silent_peer_fails_its_own_operations_and_no_others)
{
	rig_remake(A, (struct adv_endpoint_options){ .peer_timeout_ns = 50 * ADV_MILLISECOND });
	close_end(C);
	RECEIVE(A, sink, 8, .peer = ADV_ANY_PEER);
	SEND(A, source, 8, .peer = C);
	SEND(A, source, LARGE, .peer = C);
	assert_int_equal(next_result(ends[A].sends, -EHOSTUNREACH).peer, C);
	next_result(ends[A].sends, -EHOSTUNREACH);
	/* No other peer is sure to answer within so short a time-out. */
	SEND(A, source, 8, .peer = A);
	assert_int_equal(received(A).peer, A);
}

TEST(a_peer_that_closes_says_so)
{
	SEND(A, source, LARGE, .peer = B);
	settle(A, B);
	close_end(B);
	next_result(ends[A].sends, -ECONNRESET);
}

RIG_MAIN(RIGGED(delivery_is_reported_only_once_a_receive_has_the_message),
	 RIGGED(a_wait_ends_by_its_time_out_or_by_another_thread),
	 RIGGED(the_descriptor_is_readable_while_there_is_a_result),
	 RIGGED(a_counters_descriptor_is_readable_until_the_change_is_read),
	 RIGGED(threads_that_share_endpoints_lose_no_wake_up),
	 RIGGED(a_busy_peer_gets_a_ring_and_still_wakes_a_sleeper),
	 RIGGED(a_silent_peer_fails_its_own_operations_and_no_others),
	 RIGGED(a_peer_that_closes_says_so))
