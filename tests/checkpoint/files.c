/* Writing and reading the files of a checkpoint. */
#include <sys/resource.h>

#include "rig.h"

#define MODEL_BYTES (12 * MIB)
#define THREADS 6
#define RECORDS 3000

static unsigned long rounds = 3; /* or the argument */

static struct adv_checkpoint *begin(struct adv_store *store, uint64_t number)
{
	struct adv_checkpoint *checkpoint = NULL;

	OK(adv_checkpoint_begin(
		store, JOB, number,
		ADV_OPTIONS(adv_checkpoint_options, .flags = ADV_CHECKPOINT_ALLOW_EMPTY),
		&checkpoint));
	return checkpoint;
}

static struct adv_file *create(struct adv_checkpoint *checkpoint, const char *name)
{
	struct adv_file *file = NULL;

	OK(adv_file_create(checkpoint, name, &file));
	return file;
}

static size_t below(unsigned short seed[3], size_t limit)
{
	return (size_t)nrand48(seed) % limit;
}

/* Of every size and alignment, often at the last one's end, and sometimes of zeros. */
static size_t write_at_random(struct adv_file *file, uint8_t *model, unsigned short seed[3])
{
	static const size_t limits[] = { 20, 600, 600, 600, 70000, 70000, 2 * BLOCK, 6 * MIB };
	uint8_t *data = noise(7 * MIB, seed[0]), *zeros = calloc(1, 6 * MIB);
	size_t size = 0, offset = 0;

	for (size_t left = 1 + below(seed, 60); left--;) {
		size_t bytes = below(seed, limits[below(seed, ARRAY_SIZE(limits))]);
		const uint8_t *from = below(seed, 8) ? data + below(seed, MIB) : zeros;

		if (!below(seed, 3) || offset + bytes > MODEL_BYTES)
			offset = below(seed, MODEL_BYTES - bytes);
		if (!below(seed, 4))
			offset -= offset % BLOCK;
		OK(adv_file_write(file, from, bytes, offset));
		memcpy(model + offset, from, bytes);
		offset += bytes;
		size = bytes ? max_u64(size, offset) : size;
		assert_int_equal(adv_file_size(file), size);
	}
	free(zeros);
	free(data);
	return size;
}

static void read_at_random(struct adv_file *file, const uint8_t *model, size_t size,
			   unsigned short seed[3])
{
	uint8_t *seen = malloc(3 * BLOCK);
	size_t offset = 0;

	for (int i = 0; i < 30; i++) {
		size_t bytes = below(seed, below(seed, 2) ? 1000 : 3 * BLOCK), expected;

		if (!below(seed, 3))
			offset = below(seed, size + 10);
		expected = min_u64(bytes, size - min_u64(size, offset));
		OK(adv_file_read(file, seen, bytes, offset) - (int64_t)expected);
		assert_true(!memcmp(seen, model + offset, expected));
		offset += expected;
	}
	free(seen);
}

static void compare_with_a_model(struct adv_store *store, unsigned short round)
{
	struct adv_checkpoint *checkpoint = begin(store, round);
	unsigned short seed[3] = { round, 7, 11 };
	uint8_t *model = calloc(1, MODEL_BYTES + 10);
	struct adv_file *file = create(checkpoint, "a/b/data");
	size_t size;

	print_message("seed %u\n", round);
	size = write_at_random(file, model, seed);
	commit_part(checkpoint);
	/* To open the latest, the server compares what it stored with the writer's checksums. */
	OK(adv_checkpoint_open(store, JOB, ADV_CHECKPOINT_LATEST, NULL, &checkpoint));
	assert_int_equal(adv_checkpoint_query(checkpoint)->number, round);
	expect_file(checkpoint, 0, "a/b/data", model, size);
	OK(adv_file_open(checkpoint, 0, "a/b/data", &file));
	read_at_random(file, model, size, seed);
	adv_checkpoint_close(checkpoint);
	free(model);
}

static void random_writes_and_reads_agree_with_a_model(void **state)
{
	struct adv_store *one_chunk = new_store(.pool_bytes = BLOCK);

	(void)state;
	for (unsigned short round = 0; round < (unsigned short)(2 * rounds); round++) {
		compare_with_a_model(round % 2 ? one_chunk : rig.store, round);
		OK(adv_checkpoint_remove(rig.store, JOB, round));
	}
	OK(adv_store_close(one_chunk));
}

static void encrypted_files_agree_with_the_model_too(void **state)
{
	(void)state;
	OK(adv_key_generate("key"));
	serve(.key_file = "key", .flags = ADV_STORE_ENCRYPT, .pool_bytes = BLOCK, .threads = 1);
	compare_with_a_model(rig.store, 1000);
}

struct appender {
	pthread_t thread;
	struct adv_file *shared, *own;
	uint32_t id;
	int error;
};

struct record {
	uint32_t id, sequence, filling[23];
};

static void *append_records(void *context)
{
	struct appender *appender = context;

	for (uint32_t i = 0; i < RECORDS && !appender->error; i++) {
		struct record record = { appender->id, i, { [22] = appender->id + i } };

		appender->error =
			adv_file_append(appender->shared, &record, sizeof(record))
				?: adv_file_append(appender->own, &record, sizeof(record));
	}
	return NULL;
}

static void expect_records(struct adv_checkpoint *checkpoint, const char *name, size_t count)
{
	uint32_t next[THREADS] = { 0 };
	struct adv_file *file;
	struct record record;

	OK(adv_file_open(checkpoint, 0, name, &file));
	assert_int_equal(adv_file_size(file), count * sizeof(record));
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(adv_file_read(file, &record, sizeof(record), i * sizeof(record)),
				 sizeof(record));
		assert_in_range(record.id, 0, THREADS - 1);
		assert_int_equal(record.sequence, next[record.id]++);
		assert_int_equal(record.filling[22], record.id + record.sequence);
	}
}

static void appends_of_more_threads_than_chunks_do_not_interleave(void **state)
{
	struct adv_store *store = new_store(.pool_bytes = 4 * BLOCK);
	struct adv_checkpoint *checkpoint = begin(store, 1);
	struct adv_file *shared = create(checkpoint, "shared");
	struct appender appenders[THREADS];

	(void)state;
	for (uint32_t i = 0; i < THREADS; i++) {
		appenders[i] = (struct appender){ .shared = shared,
						  .own = create(checkpoint, &"abcdef"[i]),
						  .id = i };
		pthread_create(&appenders[i].thread, NULL, append_records, &appenders[i]);
	}
	for (size_t i = 0; i < THREADS; i++) {
		pthread_join(appenders[i].thread, NULL);
		assert_int_equal(appenders[i].error, 0);
	}
	commit_part(checkpoint);
	OK(adv_store_close(store));
	checkpoint = open_number(ADV_CHECKPOINT_LATEST);
	expect_records(checkpoint, "shared", (size_t)THREADS * RECORDS);
	for (size_t i = 0; i < THREADS; i++)
		expect_records(checkpoint, &"abcdef"[i], RECORDS);
	adv_checkpoint_close(checkpoint);
}

static void the_next_checkpoint_is_written_while_one_commits(void **state)
{
	struct part first = { 1, 1, 0, 1 }, second = { 2, 1, 0, 1 };
	struct adv_checkpoint *committing = write_part(rig.store, first), *next;
	struct adv_file *file;

	(void)state;
	FAILS(-EINVAL, "no commit", adv_checkpoint_wait(committing, 0));
	OK(adv_checkpoint_commit_async(committing));
	FAILS(-EBADF, "after a commit", adv_file_create(committing, "late", &file));
	FAILS(-EBADF, "after a commit", adv_checkpoint_commit_async(committing));
	next = write_part(rig.store, second);
	OK(adv_checkpoint_wait(committing, 60 * ADV_SECOND));
	assert_int_equal(commit_part(committing), ADV_CHECKPOINT_COMPLETE);
	OK(adv_checkpoint_commit_async(next));
	adv_checkpoint_close(next);
	expect_numbers("1 2 ");
	next = open_number(1);
	expect_part(next, first);
	adv_checkpoint_close(next);
}

static void a_hole_of_a_terabyte_takes_no_time_or_space(void **state)
{
	struct adv_checkpoint *checkpoint = begin(rig.store, ADV_CHECKPOINT_NEXT);
	const uint64_t far = (UINT64_C(1) << 40) - 2;
	struct adv_file *file = create(checkpoint, "sparse");
	char seen[16];

	(void)state;
	OK(adv_file_write(file, "tail", 4, far));
	OK(adv_file_close(create(checkpoint, "empty")));
	commit_part(checkpoint);
	checkpoint = open_number(ADV_CHECKPOINT_LATEST);
	assert_int_equal(adv_checkpoint_query(checkpoint)->number, 1);
	OK(adv_file_open(checkpoint, 0, "sparse", &file));
	assert_int_equal(adv_file_read(file, seen, sizeof(seen), far - 3), 7);
	assert_memory_equal(seen, "\0\0\0tail", 7);
	expect_file(checkpoint, 0, "empty", "", 0);
	adv_checkpoint_close(checkpoint);
}

static void misuse_is_refused_and_named(void **state)
{
	struct adv_checkpoint *checkpoint = begin(rig.store, 1), *other;
	struct adv_file *file = create(checkpoint, "a"), *second;
	char name[4002] = { 0 };

	(void)state;
	FAILS(-EINVAL, "job's name", adv_checkpoint_begin(rig.store, "a/b", 1, NULL, &other));
	FAILS(-EINVAL, "2^63", adv_checkpoint_begin(rig.store, JOB, UINT64_MAX - 1, NULL, &other));
	FAILS(-EINVAL, "attempt", begin_part(rig.store, (struct part){ 2, 0, 0, 2 }, &other));
	FAILS(-EINVAL, "no rank 2", begin_part(rig.store, (struct part){ 2, 1, 2, 2 }, &other));
	FAILS(-EINVAL, "'..'", adv_file_create(checkpoint, "../a", &second));
	FAILS(-EEXIST, "'a'", adv_file_create(checkpoint, "a", &second));
	FAILS(-ENAMETOOLONG, "4000",
	      adv_file_create(checkpoint, memset(name, 'x', sizeof(name) - 1), &second));
	FAILS(-EBADF, "for writing", adv_file_read(file, name, 1, 0));
	FAILS(-EBUSY, "close them", adv_store_close(rig.store));
	OK(adv_checkpoint_commit(checkpoint));
	FAILS(-EBADF, "after a commit", adv_file_append(file, "x", 1));
	adv_checkpoint_close(checkpoint);

	FAILS(-ENOENT, "@job/2", adv_checkpoint_open(rig.store, JOB, 2, NULL, &other));
	checkpoint = open_number(1);
	FAILS(-ENOENT, "no file 'b'", adv_file_open(checkpoint, 0, "b", &file));
	FAILS(-EINVAL, "no rank 1", adv_file_open(checkpoint, 1, "a", &file));
	FAILS(-EBADF, "for reading", adv_checkpoint_commit(checkpoint));
	OK(adv_file_open(checkpoint, 0, "a", &file));
	FAILS(-EBADF, "for reading", adv_file_append(file, "x", 1));
	adv_checkpoint_close(checkpoint);
}

static void a_failed_write_fails_the_commit(void **state)
{
	struct adv_checkpoint *checkpoint = begin(rig.store, 1);

	(void)state;
	FAILS(-EFBIG, "2^62", adv_file_write(create(checkpoint, "a"), "x", 1, UINT64_MAX));
	FAILS(-EFBIG, "2^62", adv_checkpoint_commit(checkpoint));
	adv_checkpoint_close(checkpoint);
	expect_numbers("");
}

static void open_files_and_clients_have_limits(void **state)
{
	struct adv_checkpoint *checkpoint;
	struct adv_file *file = NULL;
	struct adv_store *store;
	struct rlimit files;
	int error = 0, count = 0;

	(void)state;
	serve(.clients = 1);
	FAILS(-EUSERS, "--clients",
	      adv_store_connect(ADV_OPTIONS(adv_store_options,
					    .server = adv_server_query(rig.server)->address),
				&store));
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	save(1);
	checkpoint = open_number(1);
	while (!error && count++ < 2000)
		error = adv_file_open(checkpoint, 0, "state", &file);
	FAILS(-EMFILE, "close some", error);
	assert_in_range(count, 1001, 1024);
	OK(adv_file_close(file));
	expect_part(checkpoint, (struct part){ 1, 1, 0, 1 });
	adv_checkpoint_close(checkpoint);
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		RIGGED(random_writes_and_reads_agree_with_a_model),
		RIGGED(encrypted_files_agree_with_the_model_too),
		RIGGED(appends_of_more_threads_than_chunks_do_not_interleave),
		RIGGED(the_next_checkpoint_is_written_while_one_commits),
		RIGGED(a_hole_of_a_terabyte_takes_no_time_or_space),
		RIGGED(misuse_is_refused_and_named),
		RIGGED(a_failed_write_fails_the_commit),
		RIGGED(open_files_and_clients_have_limits),
	};

	if (argc > 1)
		rounds = min_u64(strtoul(argv[1], NULL, 10), 30000);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
