/* Ranks, attempts, damage and --keep: which checkpoint a restarted job gets. */
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>

#include "rig.h"

#define STAGING "dir/.adverb/staging"

static uint32_t commit_rank(struct part part)
{
	return commit_part(write_part(rig.store, part));
}

static void expect_latest(struct part part)
{
	struct adv_checkpoint *checkpoint = open_number(ADV_CHECKPOINT_LATEST);

	for (part.rank = 0; part.rank < part.ranks; part.rank++)
		expect_part(checkpoint, part);
	adv_checkpoint_close(checkpoint);
}

static void a_checkpoint_shows_only_when_all_ranks_have_committed(void **state)
{
	struct adv_checkpoint *checkpoint;

	(void)state;
	assert_int_equal(commit_rank((struct part){ 5, 9, 2, 3 }), 0);
	assert_int_equal(commit_rank((struct part){ 5, 9, 0, 3 }), 0);
	serve(); /* committed ranks outlast the server */
	expect_numbers("");
	FAILS(-ENOENT, "no complete",
	      adv_checkpoint_open(rig.store, JOB, ADV_CHECKPOINT_LATEST, NULL, &checkpoint));
	FAILS(-EALREADY, "rank 0", begin_part(rig.store, (struct part){ 5, 9, 0, 3 }, &checkpoint));
	FAILS(-EINVAL, "3 ranks", begin_part(rig.store, (struct part){ 5, 9, 1, 2 }, &checkpoint));
	assert_int_equal(commit_rank((struct part){ 5, 9, 1, 3 }), ADV_CHECKPOINT_COMPLETE);
	expect_latest((struct part){ 5, 9, 0, 3 });
	FAILS(-EEXIST, "complete",
	      begin_part(rig.store, (struct part){ 5, 10, 0, 3 }, &checkpoint));
}

static void a_live_rank_of_an_earlier_attempt_is_not_mixed_in(void **state)
{
	struct adv_checkpoint *straggler = write_part(rig.store, (struct part){ 1, 1, 1, 2 });

	(void)state;
	commit_rank((struct part){ 1, 1, 0, 2 });
	assert_int_equal(commit_rank((struct part){ 1, 2, 1, 2 }), 0);
	expect_numbers("");
	assert_int_equal(commit_rank((struct part){ 1, 2, 0, 2 }), ADV_CHECKPOINT_COMPLETE);
	FAILS(-EEXIST, "complete already", adv_checkpoint_commit(straggler));
	adv_checkpoint_close(straggler);
	expect_latest((struct part){ 1, 2, 0, 2 });
	await_entries(STAGING, 0);
}

static void a_rank_has_one_writer_at_a_time(void **state)
{
	struct part part = { 1, 1, 0, 1 };
	struct adv_checkpoint *first = write_part(rig.store, part), *second;
	struct adv_store *other = new_store();

	(void)state;
	FAILS(-EBUSY, "has a writer", begin_part(other, part, &second));
	adv_checkpoint_close(first);
	commit_part(write_part(other, part));
	expect_latest(part);
	OK(adv_store_close(other));
}

static void abandoned_parts_are_cleared(void **state)
{
	const struct timespec long_ago[2] = { { .tv_sec = 1 }, { .tv_sec = 1 } };

	(void)state;
	adv_checkpoint_close(write_part(rig.store, (struct part){ 1, 1, 0, 1 }));
	assert_int_equal(count_entries(STAGING), 0);

	commit_rank((struct part){ 2, 1, 0, 2 });
	commit_rank((struct part){ 4, 1, 0, 2 });
	commit_rank((struct part){ 5, 1, 0, 2 });
	save(3);
	assert_int_equal(count_entries(STAGING), 2);

	assert_int_equal(utimensat(AT_FDCWD, STAGING "/4.0000000000000001.job", long_ago, 0), 0);
	serve();
	await_entries(STAGING, 1);
	await_entries("dir/.adverb/trash", 0);
	assert_int_equal(commit_rank((struct part){ 5, 1, 1, 2 }), ADV_CHECKPOINT_COMPLETE);
}

static void a_damaged_latest_falls_back_and_says_so(void **state)
{
	struct adv_checkpoint *checkpoint;

	(void)state;
	for (uint64_t number = 0; number <= 6; number++)
		save(number);
	flip_byte("dir/@job/6/0/state", BLOCK + 5);
	flip_byte("dir/@job/5/0.manifest", 20);
	flip_byte("dir/@job/4/0.manifest", 100);
	assert_int_equal(truncate("dir/@job/3/0/state", BLOCK), 0);
	assert_int_equal(unlink("dir/@job/2/0/state"), 0);

	checkpoint = open_number(ADV_CHECKPOINT_LATEST);
	expect_part(checkpoint, (struct part){ 1, 1, 0, 1 });
	assert_non_null(strstr(adv_checkpoint_query(checkpoint)->fallback,
			       "@job/6 is damaged: rank 0: 'state' has changed"));
	assert_non_null(strstr(adv_checkpoint_query(checkpoint)->fallback, "@job/2 is damaged"));
	adv_checkpoint_close(checkpoint);
	expect_numbers("0 1 2! 3! 4! 5! 6! ");

	flip_byte("dir/@job/1/0/state", 0);
	flip_byte("dir/@job/0/0/state", 0);
	FAILS(-EBADMSG, "no whole checkpoint",
	      adv_checkpoint_open(rig.store, JOB, ADV_CHECKPOINT_LATEST, NULL, &checkpoint));
	commit_rank((struct part){ 6, 2, 0, 1 });
	expect_latest((struct part){ 6, 2, 0, 1 });
}

static void damage_after_the_opening_fails_the_read(void **state)
{
	struct adv_checkpoint *checkpoint;
	struct adv_file *file;
	uint8_t byte;

	(void)state;
	save(1);
	checkpoint = open_number(ADV_CHECKPOINT_LATEST);
	flip_byte("dir/@job/1/0/state", BLOCK + 5);
	OK(adv_file_open(checkpoint, 0, "state", &file));
	assert_int_equal(adv_file_read(file, &byte, 1, 0), 1);
	FAILS(-EBADMSG, "from byte 524288", adv_file_read(file, &byte, 1, BLOCK));
	FAILS(-EBADMSG, "damaged", adv_copy_from_checkpoint(checkpoint, 0, "restored", NULL));
	assert_int_equal(access("restored", F_OK), -1);
	adv_checkpoint_close(checkpoint);
}

static void readers_of_one_attempt_agree_on_the_latest(void **state)
{
	const struct adv_checkpoint_options *restart =
		ADV_OPTIONS(adv_checkpoint_options, .attempt = 77);
	struct adv_checkpoint *checkpoint;

	(void)state;
	for (uint64_t number = 1; number <= 2; number++) {
		save(number);
		OK(adv_checkpoint_open(rig.store, JOB, ADV_CHECKPOINT_LATEST, restart,
				       &checkpoint));
		assert_int_equal(adv_checkpoint_query(checkpoint)->number, 1);
		adv_checkpoint_close(checkpoint);
	}
	expect_latest((struct part){ 2, 1, 0, 1 });
}

static void keep_spares_what_is_being_restored_or_has_no_successor(void **state)
{
	struct adv_checkpoint *restoring, *refused;

	(void)state;
	serve(.keep = 1);
	save(1);
	commit_rank((struct part){ 2, 1, 0, 2 });
	expect_numbers("1 ");
	restoring = open_number(1);
	commit_rank((struct part){ 2, 1, 1, 2 });
	save(3);
	expect_numbers("1 3 ");
	FAILS(-EBUSY, "being restored", adv_checkpoint_remove(rig.store, JOB, 1));
	expect_part(restoring, (struct part){ 1, 1, 0, 1 });
	adv_checkpoint_close(restoring);
	expect_numbers("3 ");
	FAILS(-ERANGE, "keeps 1", begin_part(rig.store, (struct part){ 2, 5, 0, 1 }, &refused));
}

static size_t count_in_memory(void)
{
	char pattern[96];
	struct stat served;
	glob_t found;
	size_t count;

	assert_int_equal(stat("dir", &served), 0);
	snprintf(pattern, sizeof(pattern), "/dev/shm/adverb-*-%jx-%jx", (uintmax_t)served.st_dev,
		 (uintmax_t)served.st_ino);
	count = glob(pattern, 0, NULL, &found) ? 0 : found.gl_pathc;
	globfree(&found);
	return count;
}

static void checkpoints_in_memory_say_so_and_have_a_limit(void **state)
{
	struct part first = { 1, 1, 0, 1 }, third = { 3, 1, 0, 1 };
	struct adv_checkpoint *checkpoint;

	(void)state;
	serve(.memory_bytes = 3 * BLOCK);
	assert_int_equal(commit_rank(first), ADV_CHECKPOINT_COMPLETE | ADV_CHECKPOINT_IN_MEMORY);
	save(2);
	assert_int_equal(access("dir/@job", F_OK), -1);
	checkpoint = write_part(rig.store, third);
	FAILS(-ENOSPC, "--memory", adv_checkpoint_commit(checkpoint));
	adv_checkpoint_close(checkpoint);
	OK(adv_checkpoint_remove(rig.store, JOB, 1));
	save(3);
	expect_latest(third);
	assert_int_equal(count_in_memory(), 1);
	rig_stop();
	assert_int_equal(count_in_memory(), 0);
}

static void a_stopping_server_lets_a_checkpoint_end(void **state)
{
	struct part part = { 1, 1, 0, 1 };
	struct adv_checkpoint *checkpoint = write_part(rig.store, part), *next;
	int error;

	(void)state;
	adv_server_stop(rig.server);
	while (!(error = begin_part(rig.store, (struct part){ 2, 1, 0, 1 }, &next)))
		adv_checkpoint_close(next);
	FAILS(-ESHUTDOWN, "stopping", error);
	commit_part(checkpoint);
	serve();
	expect_latest(part);
}

static void a_directory_has_one_server(void **state)
{
	struct adv_server *second;

	(void)state;
	FAILS(-EBUSY, "another server",
	      adv_server_create(
		      ADV_OPTIONS(adv_server_options, .directory = "dir/", .listen = "127.0.0.1:0"),
		      &second));
	save(1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(a_checkpoint_shows_only_when_all_ranks_have_committed),
		RIGGED(a_live_rank_of_an_earlier_attempt_is_not_mixed_in),
		RIGGED(a_rank_has_one_writer_at_a_time),
		RIGGED(abandoned_parts_are_cleared),
		RIGGED(a_damaged_latest_falls_back_and_says_so),
		RIGGED(damage_after_the_opening_fails_the_read),
		RIGGED(readers_of_one_attempt_agree_on_the_latest),
		RIGGED(keep_spares_what_is_being_restored_or_has_no_successor),
		RIGGED(checkpoints_in_memory_say_so_and_have_a_limit),
		RIGGED(a_stopping_server_lets_a_checkpoint_end),
		RIGGED(a_directory_has_one_server),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
