/* The reorder buffer: what it keeps, in which order it gives it back, and its limits. */
#include "device/roce/reorder.h"

#include "device/roce/congestion.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#define NEAR_THE_WRAP (PSN_MASK - 9)

/* The payload is `bytes` of `mark`, in memory that the next packet overwrites. */
static void keep(struct reorder *reorder, uint32_t expected, uint32_t distance, int mark,
		 uint32_t bytes)
{
	static char payload[MTU_BYTES];
	struct packet packet = { .psn = (expected + distance) & PSN_MASK,
				 .payload = memset(payload, mark, sizeof(payload)),
				 .payload_bytes = bytes };

	reorder_keep(reorder, &packet, distance);
}

static void expect_packet(struct reorder *reorder, uint32_t psn, int mark)
{
	struct early_packet *early = reorder_take(reorder, psn);

	assert_non_null(early);
	assert_int_equal(early->packet.psn, psn & PSN_MASK);
	assert_int_equal(((const char *)early->packet.payload)[early->packet.payload_bytes - 1],
			 (char)mark);
	reorder_free(early);
}

static void packets_come_back_by_psn_across_growth_and_the_wrap(void **state)
{
	struct reorder reorder = { 0 };

	(void)state;
	for (uint32_t i = 1; i < 1000; i++)
		keep(&reorder, NEAR_THE_WRAP, i * 7 % 1000, (int)(i * 7 % 1000), 100);
	assert_null(reorder_take(&reorder, NEAR_THE_WRAP));
	for (uint32_t distance = 1; distance < 1000; distance++)
		expect_packet(&reorder, NEAR_THE_WRAP + distance, (int)distance);
	assert_int_equal(reorder.count, 0);
	reorder_clear(&reorder);
}

static void duplicate_leaves_the_first_copy(void **state)
{
	struct reorder reorder = { 0 };

	(void)state;
	keep(&reorder, 0, 5, 'a', 8);
	keep(&reorder, 0, 5, 'b', 8);
	expect_packet(&reorder, 5, 'a');
	assert_null(reorder_take(&reorder, 5));
	reorder_clear(&reorder);
}

static void packet_whose_psn_was_skipped_is_never_taken_for_a_later_one(void **state)
{
	struct reorder reorder = { 0 };

	(void)state;
	keep(&reorder, 0, 5, 'a', 8);
	assert_null(reorder_take(&reorder, 5 + reorder.capacity));
	assert_int_equal(reorder.count, 0);
	reorder_clear(&reorder);
}

static void packet_beyond_two_windows_is_not_kept(void **state)
{
	struct reorder reorder = { 0 };

	(void)state;
	keep(&reorder, 0, 2 * MAX_WINDOW_PACKETS, 'a', 8);
	assert_int_equal(reorder.count, 0);
	keep(&reorder, 0, 2 * MAX_WINDOW_PACKETS - 1, 'b', 8);
	expect_packet(&reorder, 2 * MAX_WINDOW_PACKETS - 1, 'b');
	reorder_clear(&reorder);
}

static void all_buffers_share_64_mib_and_clearing_one_makes_room(void **state)
{
	struct reorder buffers[5] = { 0 };
	size_t kept_bytes = 0;

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++) {
		for (uint32_t distance = 1; distance <= 16 * MIB / MTU_BYTES; distance++)
			keep(&buffers[i], 0, distance, 'a', MTU_BYTES);
		kept_bytes += (size_t)buffers[i].count * MTU_BYTES;
	}
	assert_in_range(kept_bytes, 60 * MIB, 64 * MIB);
	assert_int_equal(buffers[4].count, 0);
	reorder_clear(&buffers[0]);
	keep(&buffers[4], 0, 1, 'b', MTU_BYTES);
	expect_packet(&buffers[4], 1, 'b');
	for (size_t i = 0; i < ARRAY_SIZE(buffers); i++)
		reorder_clear(&buffers[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(packets_come_back_by_psn_across_growth_and_the_wrap),
		cmocka_unit_test(duplicate_leaves_the_first_copy),
		cmocka_unit_test(packet_whose_psn_was_skipped_is_never_taken_for_a_later_one),
		cmocka_unit_test(packet_beyond_two_windows_is_not_kept),
		cmocka_unit_test(all_buffers_share_64_mib_and_clearing_one_makes_room),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
