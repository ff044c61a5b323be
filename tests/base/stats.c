/* The statistics segment, as its writer and an outside reader see it. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../unit.h"
#include "base/stats.h"

static int find_segment(void)
{
	for (int fd = 0; fd < 256; fd++) {
		char path[32], target[64] = "";

		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (readlink(path, target, sizeof(target) - 1) > 0 &&
		    strstr(target, STATS_MEMFD_NAME))
			return fd;
	}
	return -1;
}

static struct stats_segment *view_segment(void)
{
	void *view =
		mmap(NULL, sizeof(struct stats_segment), PROT_READ, MAP_SHARED, find_segment(), 0);

	assert_ptr_not_equal(view, MAP_FAILED);
	return view;
}

static struct stats_record *open_qp(uint32_t id)
{
	return stats_open(STATS_FROM_DEVICE, STATS_QP, id, "a label that is too long to fit");
}

static int end_segment(void **state __attribute__((unused)))
{
	stats_end();
	return 0;
}

static void holds_in_child(bool (*check)(struct stats_record *inherited),
			   struct stats_record *record)
{
	pid_t child = fork();
	int status;

	if (!child)
		_exit(!check(record));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

TEST(the_segment_is_made_at_first_need_sealed_and_close_on_exec)
{
	struct stats_record *record;

	assert_int_equal(find_segment(), -1);
	record = open_qp(1);
	assert_true(fcntl(find_segment(), F_GETFD) & FD_CLOEXEC);
	assert_true(fcntl(find_segment(), F_GET_SEALS) & F_SEAL_SHRINK);
	stats_close(record);
}

TEST(a_reader_sees_a_record_from_open_to_close)
{
	struct stats_record *record = open_qp(77);
	struct stats_segment *view = view_segment();
	uint32_t serial = view->records[0].serial;

	stats_add(record, STATS_QP_SENDS, 2);
	stats_add(record, STATS_QP_SENDS, 3);
	assert_int_equal(view->magic, STATS_MAGIC);
	assert_int_equal(view->records[0].kind, STATS_QP);
	assert_int_equal(view->records[0].id, 77);
	assert_memory_equal(view->records[0].label, "a label that is too ", STATS_LABEL_BYTES);
	assert_int_equal(stats_get(&view->records[0], STATS_QP_SENDS), 5);
	stats_close(record);
	assert_int_equal(view->records[0].kind, STATS_UNUSED);

	record = open_qp(78);
	assert_int_equal(view->used, 1);
	assert_int_not_equal(view->records[0].serial, serial);
	assert_int_equal(stats_get(record, STATS_QP_SENDS), 0);
	stats_close(record);
	munmap(view, sizeof(*view));
}

TEST(memory_follows_the_records_in_use)
{
	struct stats_record *record = open_qp(1);
	struct stat file;

	assert_int_equal(fstat(find_segment(), &file), 0);
	/* One page, which may be a huge one. */
	assert_in_range(file.st_blocks * 512, 1, 2 * MIB);
	stats_close(record);
}

TEST(a_full_segment_still_gives_working_records)
{
	static struct stats_record *records[STATS_CAPACITY + 2];
	struct stats_segment *view;

	for (uint32_t i = 0; i < ARRAY_SIZE(records); i++)
		stats_add(records[i] = open_qp(i), STATS_QP_SENDS, i);
	view = view_segment();
	assert_int_equal(view->unlisted, 2);
	for (uint32_t i = 0; i < ARRAY_SIZE(records); i++) {
		assert_int_equal(stats_get(records[i], STATS_QP_SENDS), i);
		stats_close(records[i]);
	}
	munmap(view, sizeof(*view));
}

static bool counts_privately(int resource)
{
	struct stats_record *record;

	if (setrlimit(resource, &(struct rlimit){ 0, 0 }))
		return false;
	errno = EDOM;
	record = open_qp(1);
	stats_add(record, STATS_QP_SENDS, 1);
	return errno == EDOM && stats_get(record, STATS_QP_SENDS) == 1 && find_segment() < 0;
}

static bool works_without_descriptors(struct stats_record *unused __attribute__((unused)))
{
	return counts_privately(RLIMIT_NOFILE);
}

static bool works_without_file_size(struct stats_record *unused __attribute__((unused)))
{
	return counts_privately(RLIMIT_FSIZE);
}

TEST(limits_that_forbid_a_segment_fail_nobody)
{
	holds_in_child(works_without_descriptors, NULL);
	holds_in_child(works_without_file_size, NULL);
}

static bool starts_afresh(struct stats_record *inherited)
{
	bool had_none = find_segment() < 0;

	stats_add(inherited, STATS_QP_SENDS, 100);
	stats_close(inherited);
	return had_none && open_qp(2) != inherited && find_segment() >= 0;
}

TEST(a_forked_child_leaves_its_parents_counters_alone)
{
	struct stats_record *record = open_qp(1);

	stats_add(record, STATS_QP_SENDS, 1);
	holds_in_child(starts_afresh, record);
	assert_int_equal(stats_get(record, STATS_QP_SENDS), 1);
	assert_int_equal(record->kind, STATS_QP);
	stats_close(record);
}

static int reused_fd;

static bool keeps_the_reused_descriptor(struct stats_record *unused __attribute__((unused)))
{
	return fcntl(reused_fd, F_GETFD) >= 0;
}

TEST(a_descriptor_that_the_program_replaced_is_not_closed)
{
	struct stats_record *record = open_qp(1);

	reused_fd = dup2(STDERR_FILENO, find_segment());
	holds_in_child(keeps_the_reused_descriptor, record);
	stats_close(record);
	stats_end();
	assert_int_equal(close(reused_fd), 0);
}

static void *open_and_close(void *mark)
{
	for (int i = 0; i < 20000; i++) {
		struct stats_record *record = open_qp(1);

		stats_add(record, STATS_QP_SENDS, (uintptr_t)mark);
		if (stats_get(record, STATS_QP_SENDS) != (uintptr_t)mark)
			return mark;
		stats_close(record);
	}
	return NULL;
}

TEST(threads_never_share_a_record)
{
	pthread_t threads[3];
	void *complaint;

	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, open_and_close, (void *)(i + 1)),
				 0);
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++) {
		pthread_join(threads[i], &complaint);
		assert_null(complaint);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(
			the_segment_is_made_at_first_need_sealed_and_close_on_exec, end_segment),
		cmocka_unit_test_teardown(a_reader_sees_a_record_from_open_to_close, end_segment),
		cmocka_unit_test_teardown(memory_follows_the_records_in_use, end_segment),
		cmocka_unit_test_teardown(a_full_segment_still_gives_working_records, end_segment),
		cmocka_unit_test_teardown(limits_that_forbid_a_segment_fail_nobody, end_segment),
		cmocka_unit_test_teardown(a_forked_child_leaves_its_parents_counters_alone,
					  end_segment),
		cmocka_unit_test_teardown(a_descriptor_that_the_program_replaced_is_not_closed,
					  end_segment),
		cmocka_unit_test_teardown(threads_never_share_a_record, end_segment),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
