/* The heap of receive queues, as its owner and as a peer see it. */
#include "device/core/heap.h"
#include "../random.h"
#include "../unit.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

static struct heap heap;
static struct heap_view own, peers;
static int fd;

static int open_heap(void **state __attribute__((unused)))
{
	fd = memfd_make("heap", 0);
	return !heap_view_open(&own, fd) || !heap_view_open(&peers, fd);
}

static int close_heap(void **state __attribute__((unused)))
{
	heap_clear(&heap);
	heap_view_close(&own, true);
	heap_view_close(&peers, true);
	return close(fd);
}

static void ranges_never_overlap_and_all_come_back(void **state __attribute__((unused)))
{
	struct {
		uint32_t offset, bytes;
	} held[64] = { { 0 } };
	struct random random = { 1 };
	uint32_t offset;

	for (int step = 0; step < 20000 + 64; step++) {
		uint32_t i = step < 20000 ? random_up_to(&random, 63) : (uint32_t)step - 20000;

		if (held[i].bytes) {
			const char *seen = heap_bytes_at(&peers, held[i].offset, held[i].bytes);

			assert_true(seen[0] == (char)i && seen[held[i].bytes - 1] == (char)i);
			heap_give(&heap, held[i].offset, held[i].bytes);
		}
		if (step >= 20000)
			continue;
		held[i].bytes = 1 + random_length(&random, 2 * MIB);
		assert_int_equal(heap_take(&heap, fd, held[i].bytes, &held[i].offset), 0);
		for (uint32_t k = 0; k < 64; k++)
			assert_true(k == i || !held[k].bytes ||
				    held[k].offset >= held[i].offset + held[i].bytes ||
				    held[i].offset >= held[k].offset + held[k].bytes);

		char *bytes = heap_bytes_at(&own, held[i].offset, held[i].bytes);

		bytes[0] = bytes[held[i].bytes - 1] = (char)i;
	}
	for (uint32_t bytes = MIB, start = 0; bytes <= 256 * MIB; start += bytes, bytes *= 4) {
		assert_int_equal(heap_take(&heap, fd, bytes, &offset), 0);
		assert_int_equal(offset, start);
	}
	assert_int_equal(heap_take(&heap, fd, 1, &offset), ENOMEM);
}

static void file_and_mappings_grow_with_use(void **state __attribute__((unused)))
{
	struct stat small, large;
	uint32_t offset;

	assert_int_equal(heap_take(&heap, fd, 100, &offset) | fstat(fd, &small), 0);
	assert_non_null(heap_bytes_at(&peers, offset, 100));
	assert_int_equal(heap_take(&heap, fd, 2 * MIB, &offset) | fstat(fd, &large), 0);
	assert_int_equal(large.st_size - small.st_size, 4 * MIB);
	assert_null(peers.segments[1].base);
}

static void range_that_makes_no_sense_is_refused(void **state __attribute__((unused)))
{
	assert_null(heap_bytes_at(&peers, 1, 8));
	assert_null(heap_bytes_at(&peers, MIB - HEAP_UNIT_BYTES, 2 * HEAP_UNIT_BYTES));
	assert_null(heap_bytes_at(&peers, UINT32_MAX - HEAP_UNIT_BYTES + 1, HEAP_UNIT_BYTES));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(ranges_never_overlap_and_all_come_back, open_heap,
						close_heap),
		cmocka_unit_test_setup_teardown(file_and_mappings_grow_with_use, open_heap,
						close_heap),
		cmocka_unit_test_setup_teardown(range_that_makes_no_sense_is_refused, open_heap,
						close_heap),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
