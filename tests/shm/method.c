/* The choice of a large message's method, on machines that exist only as tables of speeds. */
#include "device/shm/method.h"
#include "../unit.h"
#include "device/shm/stream.h"

#define METHODS (METHOD_STREAMED + 1)
#define GIB (1024 * MIB)

static struct probes probes;
static uint64_t bytes_by[METHODS];

/* Sends that many bytes, and returns how many went in a nanosecond. */
static double run(enum probe_kind kind, uint32_t length, uint64_t bytes,
		  const double speeds[METHODS])
{
	double total_ns = 0;
	uint64_t sent = 0;

	memset(bytes_by, 0, sizeof(bytes_by));
	for (; sent < bytes; sent += length) {
		struct probe *probe = probe_for(&probes, kind, false, length);
		double spent_ns = length / speeds[probe->method];

		bytes_by[probe->method] += length;
		total_ns += spent_ns;
		probe_count(probe, length, (uint64_t)spent_ns);
	}
	return (double)sent / total_ns;
}

static int forget(void **state __attribute__((unused)))
{
	memset(&probes, 0, sizeof(probes));
	return 0;
}

TEST(fastest_method_wins_at_every_size_and_losers_cost_little)
{
	for (uint32_t length = 32 * KIB; length <= 8 * MIB; length *= 2) {
		for (int best = 0; best < METHODS - !CAN_STREAM; best++) {
			double speeds[METHODS] = { 2, 3, 4, 5 };

			speeds[best] = 12;
			forget(NULL);
			run(PROBE_OF_POLLED, length, 8 * GIB, speeds);
			assert_true(run(PROBE_OF_POLLED, length, 16 * GIB, speeds) > 0.96 * 12);
		}
	}
}

TEST(change_of_the_machine_is_followed)
{
	run(PROBE_OF_POLLED, 64 * KIB, 4 * GIB, (double[]){ 5, 5, 20, 5 });
	run(PROBE_OF_POLLED, 64 * KIB, GIB, (double[]){ 10, 5, 2, 5 });
	assert_true(run(PROBE_OF_POLLED, 64 * KIB, 4 * GIB, (double[]){ 10, 5, 2, 5 }) > 9.5);
}

TEST(close_race_is_not_run_again_and_again)
{
	double total = 0;

	for (int i = 0; i < 64; i++)
		total +=
			run(PROBE_OF_POLLED, MIB, 32 * MIB, (double[]){ 12 + i % 2 * 2, 13, 1, 1 });
	assert_true(total / 64 > 11.5);
}

TEST(sizes_choose_apart)
{
	for (int i = 0; i < 4; i++) {
		run(PROBE_OF_POLLED, 8 * KIB, GIB, (double[]){ 3, 3, 12, 3 });
		assert_true(bytes_by[METHOD_RING] > GIB * 9 / 10);
		run(PROBE_OF_POLLED, 8 * KIB + 1, GIB, (double[]){ 12, 3, 3, 3 });
		assert_true(bytes_by[METHOD_ALONE] > GIB * 9 / 10);
	}
}

TEST(method_that_a_message_cannot_take_is_never_tried)
{
	run(PROBE_OF_UNPOLLED, MIB, GIB, (double[]){ 1, 1, 50, 50 });
	assert_int_equal(bytes_by[METHOD_RING] + bytes_by[METHOD_STREAMED], 0);
	run(PROBE_OF_POLLED, RING_ONLY_BYTES, GIB, (double[]){ 50, 50, 1, 1 });
	assert_int_equal(bytes_by[METHOD_ALONE] + bytes_by[METHOD_SHARED], 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(fastest_method_wins_at_every_size_and_losers_cost_little,
				       forget),
		cmocka_unit_test_setup(change_of_the_machine_is_followed, forget),
		cmocka_unit_test_setup(close_race_is_not_run_again_and_again, forget),
		cmocka_unit_test_setup(sizes_choose_apart, forget),
		cmocka_unit_test_setup(method_that_a_message_cannot_take_is_never_tried, forget),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
