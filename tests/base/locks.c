/* The biased lock, and with it the plain one. */
#include "../unit.h"
#include "base/biased_lock.h"

#include <pthread.h>
#include <unistd.h>

#define THREADS 3
#define BURSTS 100
#define BURST_TURNS 2000

static struct biased_lock lock;
static uint64_t turns, biased_turns;

static void *take_in_bursts(void *unused)
{
	for (int burst = 0; burst < BURSTS; burst++) {
		for (int i = 0; i < BURST_TURNS; i++) {
			biased_lock_take(&lock);
			turns++;
			biased_turns += lock.holder != NULL;
			biased_lock_drop(&lock);
		}
		usleep(20);
	}
	return unused;
}

static void bias_passes_between_threads_and_admits_one_at_a_time(void **state)
{
	pthread_t threads[THREADS];

	(void)state;
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, take_in_bursts, NULL), 0);
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_join(threads[i], NULL), 0);
	assert_int_equal(turns, THREADS * BURSTS * BURST_TURNS);
	assert_true(biased_turns);
}

static void holder_knows_that_it_holds_and_cannot_take_it_again(void **state)
{
	(void)state;
	for (int i = 0; i < BURST_TURNS; i++) {
		biased_lock_take(&lock);
		assert_true(biased_lock_any_is_held());
		assert_false(biased_lock_try(&lock));
		biased_lock_drop(&lock);
		assert_false(biased_lock_any_is_held());
	}
	assert_non_null(lock.holder);
	assert_true(biased_lock_try(&lock));
	biased_lock_drop(&lock);
	assert_ptr_equal(lock.bias, own_lock_slot);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bias_passes_between_threads_and_admits_one_at_a_time),
		cmocka_unit_test(holder_knows_that_it_holds_and_cannot_take_it_again),
	};

	biased_lock_enable(&lock);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
