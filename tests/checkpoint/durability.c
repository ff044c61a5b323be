/* The order of writes, syncs and renames, and what is left when each of them fails. */
#include <arpa/inet.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "checkpoint/store/files.h"
#include "rig.h"
#include "spy.h"

#define ORDER(...) spy_expect_order((const char *const[]){ __VA_ARGS__, NULL })
#define SOURCES(...) ((const char *const[]){ __VA_ARGS__, NULL })
#define FILE_BYTES (9 * BLOCK + 7)
#define STAGED "dir/.adverb/staging/2.0000000000000001.job"

static void a_checkpoint_is_synced_before_it_shows_and_before_keep_removes(void **state)
{
	(void)state;
	serve(.keep = 1);
	save(1);
	spy_reset();
	save(2);
	ORDER("write */0/state", "fsync */0/state", "fsync */staging/2.*.job/0",
	      "fsync */staging/2.*.job", "rename */0.part */0.manifest", "fsync */staging/2.*.job",
	      "fsync */staging", "fsync */dir", "rename */staging/2.*.job */dir/@job/2",
	      "fsync */dir/@job", "rename */dir/@job/1 */trash/*", "fsync */dir/@job");
	ORDER("write */0.part", "fsync */0.part", "rename */0.part */0.manifest");
	assert_true(spy_find_last("write */state") < spy_find_last("fsync */state"));
	assert_true(spy_find_last("write */0.part") < spy_find_last("fsync */0.part"));
}

static void put_noise(const char *path, uint64_t seed)
{
	uint8_t *data = noise(FILE_BYTES, seed);

	put_file(path, data, FILE_BYTES);
	free(data);
}

static bool holds_noise(const char *path, uint64_t seed)
{
	uint8_t *data = noise(FILE_BYTES, seed), *seen = malloc(FILE_BYTES + 1);
	bool same = read_head(AT_FDCWD, path, seen, FILE_BYTES + 1) == FILE_BYTES &&
		    !memcmp(seen, data, FILE_BYTES);

	free(seen);
	free(data);
	return same;
}

static void a_copy_is_synced_before_it_is_named_and_its_directories_after(void **state)
{
	const struct adv_copy_options *recursive =
		ADV_OPTIONS(adv_copy_options, .flags = ADV_COPY_RECURSIVE);

	(void)state;
	assert_int_equal(mkdir("tree", 0700), 0);
	put_noise("tree/file", 1);
	spy_reset();
	OK(adv_copy_to_store(rig.store, SOURCES("tree"), "up", recursive));
	ORDER("write */up/*.part", "fsync */up/*.part", "rename */up/*.part */up/file",
	      "fsync */dir/up", "fsync */dir");
	assert_true(spy_find_last("write *") < spy_find_last("fsync *.part"));
	spy_reset();
	OK(adv_copy_from_store(rig.store, SOURCES("up"), "down", recursive));
	ORDER("write */down/*.part", "fsync */down/*.part", "rename */down/*.part */down/file",
	      "fsync */down", "fsync */adverb-test-??????");
	assert_true(spy_find_last("write *") < spy_find_last("fsync *.part"));
}

static int try_to_save(struct part part)
{
	struct adv_checkpoint *checkpoint = write_part(rig.store, part);
	int error = adv_checkpoint_commit(checkpoint);

	adv_checkpoint_close(checkpoint);
	return error;
}

static void fail_each_call_of_a_commit(const char *pattern, int error, const char *words)
{
	struct part part = { 2, 1, 0, 1 };
	struct adv_checkpoint *checkpoint;
	int nth = 1, result;

	save(1);
	for (;; nth++) {
		spy_trap(pattern, nth, error, NULL);
		result = try_to_save(part);
		if (!spy_has_sprung())
			break;
		FAILS(-error, words, result);
		spy_reset();
		expect_numbers("1 ");
	}
	spy_reset();
	OK(result);
	assert_true(nth > 1);
	checkpoint = open_number(ADV_CHECKPOINT_LATEST);
	expect_part(checkpoint, part);
	adv_checkpoint_close(checkpoint);
	OK(adv_checkpoint_remove(rig.store, JOB, 1));
	OK(adv_checkpoint_remove(rig.store, JOB, 2));
}

static void a_commit_fails_with_any_of_its_calls_and_can_be_made_again(void **state)
{
	(void)state;
	fail_each_call_of_a_commit("fsync *", EIO, "Input/output error");
	fail_each_call_of_a_commit("write *", ENOSPC, "No space left");
	fail_each_call_of_a_commit("rename * *.manifest", EIO, "Input/output error");
	fail_each_call_of_a_commit("rename * */@job/2", EIO, "Input/output error");
}

static void a_failed_copy_leaves_the_version_before_it(void **state)
{
	static const struct {
		const char *pattern;
		int nth, error;
	} faults[] = { { "write *.part", 3, ENOSPC },
		       { "fsync *.part", 1, EIO },
		       { "write *.resume", 1, EDQUOT } };

	(void)state;
	assert_int_equal(mkdir("here", 0700) || mkdir("dir/there", 0700), 0);
	put_noise("here/file", 1);
	put_noise("dir/there/file", 2);
	for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
		spy_trap(faults[i].pattern, faults[i].nth, faults[i].error, NULL);
		FAILS(-faults[i].error, strerror(faults[i].error),
		      adv_copy_to_store(rig.store, SOURCES("here/file"), "there", NULL));
		spy_trap(faults[i].pattern, faults[i].nth, faults[i].error, NULL);
		FAILS(-faults[i].error, strerror(faults[i].error),
		      adv_copy_from_store(rig.store, SOURCES("there/file"), "here", NULL));
		assert_true(holds_noise("here/file", 1) && holds_noise("dir/there/file", 2));
		assert_int_equal(count_entries("here") + count_entries("dir/there"), 2);
	}
}

static void remember_progress(void *last, const struct adv_copy_progress *progress)
{
	*(struct adv_copy_progress *)last = *progress;
}

static int damage_partial(void *context, int directory, const char *name)
{
	char path[128];

	(void)directory;
	snprintf(path, sizeof(path), "%s/%.60s", (const char *)context, name);
	if (strstr(name, ".part"))
		flip_byte(path, 4 * BLOCK + 1);
	return 0;
}

static void a_copy_resumes_from_the_first_block_that_differs(void **state)
{
	static const struct {
		int (*copy)(struct adv_store *, const char *const *, const char *,
			    const struct adv_copy_options *);
		const char *to, *directory, *result;
	} ways[] = { { adv_copy_to_store, "", "dir", "dir/file" },
		     { adv_copy_from_store, "back", "back", "back/file" } };
	struct adv_copy_progress last;

	(void)state;
	put_noise("file", 1);
	assert_int_equal(mkdir("back", 0700), 0);
	for (size_t i = 0; i < ARRAY_SIZE(ways); i++) {
		int directory = open(ways[i].directory, OPEN_DIRECTORY);

		spy_trap("write *.part", 8, EIO, NULL);
		FAILS(-EIO, "write", ways[i].copy(rig.store, SOURCES("file"), ways[i].to, NULL));
		assert_int_equal(access(ways[i].result, F_OK), -1);
		directory_each(directory, damage_partial, (void *)ways[i].directory);
		close(directory);
		OK(ways[i].copy(rig.store, SOURCES("file"), ways[i].to,
				ADV_OPTIONS(adv_copy_options, .on_progress = remember_progress,
					    .context = &last)));
		assert_int_equal(last.bytes_sent, FILE_BYTES - 4 * BLOCK);
		assert_int_equal(last.bytes_done, FILE_BYTES);
		assert_true(holds_noise(ways[i].result, 1));
	}
	assert_int_equal(count_entries("back") + count_entries("dir/.adverb/resume"), 1);
}

static void grow_source(void)
{
	assert_int_equal(truncate("file", FILE_BYTES + 1) || truncate("dir/file", FILE_BYTES + 1),
			 0);
}

static void a_source_that_changes_is_not_copied(void **state)
{
	struct adv_store *one_chunk = new_store(.pool_bytes = BLOCK);

	(void)state;
	put_noise("file", 1);
	put_noise("dir/file", 1);
	spy_trap("write *.part", 1, 0, grow_source);
	FAILS(-ESTALE, "changed while",
	      adv_copy_to_store(one_chunk, SOURCES("file"), "copy", NULL));
	put_noise("dir/file", 1);
	spy_trap("write *.part", 1, 0, grow_source);
	FAILS(-ESTALE, "changed while",
	      adv_copy_from_store(one_chunk, SOURCES("file"), "copy", NULL));
	assert_true(access("copy", F_OK) && access("dir/copy", F_OK));
	OK(adv_store_close(one_chunk));
}

/* Each of the eight threads is at its first file, so the last two have only been listed. */
static void grow_one_and_remove_another(void)
{
	assert_int_equal(system("for file in run/a*; do echo more >>$file; done; rm run/vanishes"),
			 0);
}

static void a_file_that_grows_or_vanishes_fails_alone(void **state)
{
	const struct adv_copy_options *recursive =
		ADV_OPTIONS(adv_copy_options, .flags = ADV_COPY_RECURSIVE);
	struct adv_store *one_chunk = new_store(.pool_bytes = BLOCK);

	(void)state;
	assert_int_equal(system("mkdir run && cd run && head -c 600000 /dev/urandom | tee a1 a2 a3 "
				"a4 a5 a6 a7 a8 vanishes >z"),
			 0);
	spy_trap("write *.part", 1, 0, grow_one_and_remove_another);
	assert_true(adv_copy_to_store(one_chunk, SOURCES("run"), "new", recursive) < 0);
	assert_non_null(strstr(adv_last_error(), "failed, and the rest was copied"));
	assert_int_equal(system("cmp run/z dir/new/z && ! test -e dir/new/vanishes"), 0);
	OK(adv_copy_to_store(one_chunk, SOURCES("run"), "new", recursive));
	assert_int_equal(system("diff -r run dir/new"), 0);
	OK(adv_store_close(one_chunk));
}

static uint8_t *mapped;

static void write_through_the_mapping(void)
{
	mapped[0]++;
}

static void map_write_and_leave(void)
{
	int fd = open("file", O_RDWR | O_CLOEXEC);

	mapped = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	write_through_the_mapping();
	munmap(mapped, BLOCK);
	close(fd);
}

static void a_source_that_is_written_through_a_mapping_is_not_copied(void **state)
{
	struct adv_store *one_chunk = new_store(.pool_bytes = BLOCK);
	int fd;

	(void)state;
	put_noise("file", 1);
	spy_trap("write *.part", 1, 0, map_write_and_leave);
	FAILS(-ESTALE, "changed while",
	      adv_copy_to_store(one_chunk, SOURCES("file"), "copy", NULL));

	/* The page is dirty before the copy starts, and the mapping outlives its descriptor. */
	assert_int_equal(link("file", "dir/file"), 0);
	fd = open("file", O_RDWR | O_CLOEXEC);
	mapped = mmap(NULL, BLOCK, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	write_through_the_mapping();
	spy_trap("write *.part", 1, 0, write_through_the_mapping);
	FAILS(-ESTALE, "changed while", adv_copy_to_store(one_chunk, SOURCES("file"), "up", NULL));
	spy_trap("write *.part", 1, 0, write_through_the_mapping);
	FAILS(-ESTALE, "changed while",
	      adv_copy_from_store(one_chunk, SOURCES("file"), "down", NULL));
	assert_true(access("dir/up", F_OK) && access("down", F_OK));

	/* A writer that is still is no hindrance. */
	OK(adv_copy_to_store(one_chunk, SOURCES("file"), "up", NULL));
	munmap(mapped, BLOCK);
	OK(adv_store_close(one_chunk));
}

static void an_error_that_may_pass_is_not_taken_for_damage(void **state)
{
	static const char *const reads[] = { "read */0/state", "read */0.manifest" };
	struct adv_checkpoint *checkpoint;

	(void)state;
	save(1);
	save(2);
	for (size_t i = 0; i < 2 * ARRAY_SIZE(reads); i++) {
		int error = i % 2 ? EIO : ESTALE;

		spy_trap(reads[i / 2], 1, error, NULL);
		FAILS(-error, strerror(error),
		      adv_checkpoint_open(rig.store, JOB, ADV_CHECKPOINT_LATEST, NULL,
					  &checkpoint));
		expect_numbers("1 2 ");
	}
	commit_part(write_part(rig.store, (struct part){ 3, 1, 0, 2 }));
	spy_trap("read */0.manifest", 1, EIO, NULL);
	serve();
	assert_true(spy_has_sprung());
	assert_int_equal(commit_part(write_part(rig.store, (struct part){ 3, 1, 1, 2 })),
			 ADV_CHECKPOINT_COMPLETE);
}

static const char *robbed;

static void rob(void)
{
	assert_int_equal(tree_remove(AT_FDCWD, robbed, NULL), 0);
}

/* As a second server would, where locks are missing. */
static void a_rank_that_has_lost_files_is_not_committed(void **state)
{
	static const char *const losses[] = { STAGED "/1", STAGED "/1/state", STAGED "/0/state",
					      STAGED "/0.manifest" };

	(void)state;
	serve(.keep = 1);
	save(1);
	for (size_t i = 0; i < ARRAY_SIZE(losses); i++) {
		if (access(STAGED "/0.manifest", F_OK))
			commit_part(write_part(rig.store, (struct part){ 2, 1, 0, 2 }));
		robbed = losses[i];
		spy_trap("write */1.part", 1, 0, rob);
		FAILS(-EBADMSG, "not as it was written", try_to_save((struct part){ 2, 1, 1, 2 }));
		expect_numbers("1 ");
	}
}

#define DESCRIBE "(cd out && find . -printf '%p %M %l\\n' -type f -exec cksum {} + | sort)"

static void a_restore_that_fails_at_any_call_leaves_the_destination_as_it_was(void **state)
{
	static const char *const calls[] = { "rename*", "write *.part", "fsync *.part" };
	struct adv_checkpoint *checkpoint;

	(void)state;
	assert_int_equal(
		system("mkdir -p new/a/b new/was-file && echo 1 >new/a/b/f && echo 2 >new/same && "
		       "echo 3 >new/was-directory && echo 4 >new/added && ln -s same new/link"),
		0);
	OK(begin_part(rig.store, (struct part){ 1, 1, 0, 1 }, &checkpoint));
	OK(adv_copy_to_checkpoint(checkpoint, SOURCES("new"), NULL));
	commit_part(checkpoint);
	checkpoint = open_number(1);
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		int nth = 0, result;

		assert_int_equal(system("rm -rf out && mkdir -p out/a/b out/was-directory/d && cp "
					"-p new/same out && "
					"echo old | tee out/a/b/f out/a/stray "
					"out/was-directory/d/f out/link >out/was-file && "
					"chmod 500 out/a/b && " DESCRIBE " >before"),
				 0);
		do {
			assert_int_equal(system(DESCRIBE " | cmp - before"), 0);
			spy_trap(calls[i], ++nth, EIO, NULL);
			result = adv_copy_from_checkpoint(
				checkpoint, 0, "out",
				ADV_OPTIONS(adv_copy_options, .flags = ADV_COPY_DELETE));
		} while (result && spy_has_sprung());
		OK(result);
		assert_true(nth > 3);
		assert_int_equal(system("diff -r --no-dereference new out"), 0);
	}
	spy_reset();
	adv_checkpoint_close(checkpoint);
}

static sem_t gave_up;

/* Cuts this process's connection to its server, and holds the server until the client knows. */
static void cut_connection(void)
{
	long port = strtol(strchr(adv_server_query(rig.server)->address, ':') + 1, NULL, 10);

	for (int fd = 3; fd < 256; fd++) {
		struct sockaddr_in peer = { 0 };

		if (!getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){ sizeof(peer) }) &&
		    peer.sin_family == AF_INET && ntohs(peer.sin_port) == port)
			shutdown(fd, SHUT_RDWR);
	}
	sem_timedwait(&gave_up, &(struct timespec){ .tv_sec = time(NULL) + 60 });
}

static void after_a_lost_reply_the_rank_learns_that_it_is_committed(void **state)
{
	struct part part = { 1, 1, 0, 1 };
	struct adv_checkpoint *checkpoint;
	int error;

	(void)state;
	sem_init(&gave_up, 0, 0);
	spy_trap("rename * *.manifest", 1, 0, cut_connection);
	FAILS(-ECONNRESET, "may or may not be committed", try_to_save(part));
	sem_post(&gave_up);
	FAILS(-ECONNRESET, "lost the server", begin_part(rig.store, part, &checkpoint));
	OK(adv_store_close(rig.store));
	rig.store = new_store();
	for (int tries = 0; (error = begin_part(rig.store, part, &checkpoint)) == -EBUSY; tries++) {
		assert_true(tries < 60000);
		usleep(1000);
	}
	FAILS(-EALREADY, "already", error);
	checkpoint = open_number(ADV_CHECKPOINT_LATEST);
	expect_part(checkpoint, part);
	adv_checkpoint_close(checkpoint);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIGGED(a_checkpoint_is_synced_before_it_shows_and_before_keep_removes),
		RIGGED(a_copy_is_synced_before_it_is_named_and_its_directories_after),
		RIGGED(a_commit_fails_with_any_of_its_calls_and_can_be_made_again),
		RIGGED(a_failed_copy_leaves_the_version_before_it),
		RIGGED(a_copy_resumes_from_the_first_block_that_differs),
		RIGGED(a_source_that_changes_is_not_copied),
		RIGGED(a_file_that_grows_or_vanishes_fails_alone),
		RIGGED(a_source_that_is_written_through_a_mapping_is_not_copied),
		RIGGED(an_error_that_may_pass_is_not_taken_for_damage),
		RIGGED(a_rank_that_has_lost_files_is_not_committed),
		RIGGED(a_restore_that_fails_at_any_call_leaves_the_destination_as_it_was),
		RIGGED(after_a_lost_reply_the_rank_learns_that_it_is_committed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
