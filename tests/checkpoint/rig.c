/* Starts and stops the tests' server, and writes and checks simple checkpoints. */
#include "rig.h"

#include <dirent.h>
#include <inttypes.h>

#include "checkpoint/store/files.h"

#define STATE_BYTES (BLOCK + 1000)
#define PATIENCE_MS 60000

struct rig rig;
static char scratch[4096];

void rig_expect(int error, const char *words, int64_t result, const char *file, int line)
{
	if (result == error && (!error || strstr(adv_last_error(), words)))
		return;
	print_error("result %" PRId64 ", not %d with '%s'; last error: %s\n", result, error, words,
		    adv_last_error());
	_fail(file, line);
}

static void *run_server(void *server)
{
	return (void *)(intptr_t)adv_server_run(server);
}

struct adv_store *rig_connect(struct adv_store_options *options)
{
	struct adv_store *store = NULL;

	options->server = adv_server_query(rig.server)->address;
	OK(adv_store_connect(options, &store));
	return store;
}

void rig_stop(void)
{
	void *result;

	OK(adv_store_close(rig.store));
	if (rig.server) {
		adv_server_stop(rig.server);
		adv_server_stop(rig.server);
		pthread_join(rig.thread, &result);
		assert_null(result);
		adv_server_destroy(rig.server);
	}
	rig = (struct rig){ 0 };
}

void rig_serve(struct adv_server_options *options)
{
	rig_stop();
	options->directory = "dir";
	options->listen = "127.0.0.1:0";
	OK(adv_server_create(options, &rig.server));
	assert_int_equal(pthread_create(&rig.thread, NULL, run_server, rig.server), 0);
	rig.store = new_store(.key_file = options->key_file,
			      .flags = options->flags & ADV_STORE_NO_ENCRYPT);
}

int rig_enter(void **state)
{
	(void)state;
	rig = (struct rig){ 0 };
	snprintf(scratch, sizeof(scratch), "%s/adverb-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	assert_non_null(mkdtemp(scratch));
	assert_int_equal(chdir(scratch), 0);
	serve();
	return 0;
}

int rig_leave(void **state)
{
	(void)state;
	rig_stop();
	return chdir("/") || tree_remove(AT_FDCWD, scratch, NULL);
}

uint8_t *noise(size_t bytes, uint64_t seed)
{
	uint64_t *words = malloc(bytes + sizeof(*words));

	assert_non_null(words);
	for (size_t i = 0; i <= bytes / sizeof(*words); i++) {
		seed = seed * 6364136223846793005U + 1442695040888963407U;
		words[i] = seed ^ seed >> 29;
	}
	return (uint8_t *)words;
}

static uint8_t *state_of(struct part part)
{
	return noise(STATE_BYTES, part.number << 32 | part.attempt << 16 | part.rank);
}

int begin_part(struct adv_store *store, struct part part, struct adv_checkpoint **checkpoint)
{
	return adv_checkpoint_begin(store, JOB, part.number,
				    ADV_OPTIONS(adv_checkpoint_options, .attempt = part.attempt,
						.rank = part.rank, .ranks = part.ranks),
				    checkpoint);
}

struct adv_checkpoint *write_part(struct adv_store *store, struct part part)
{
	struct adv_checkpoint *checkpoint;
	uint8_t *state = state_of(part);
	struct adv_file *file;

	OK(begin_part(store, part, &checkpoint));
	OK(adv_file_create(checkpoint, "state", &file));
	OK(adv_file_append(file, state, STATE_BYTES));
	free(state);
	return checkpoint;
}

uint32_t commit_part(struct adv_checkpoint *checkpoint)
{
	uint32_t state;

	OK(adv_checkpoint_commit(checkpoint));
	state = adv_checkpoint_query(checkpoint)->state;
	adv_checkpoint_close(checkpoint);
	return state;
}

void save(uint64_t number)
{
	assert_true(commit_part(write_part(rig.store, (struct part){ number, 1, 0, 1 })) &
		    ADV_CHECKPOINT_COMPLETE);
}

struct adv_checkpoint *open_number(uint64_t number)
{
	struct adv_checkpoint *checkpoint = NULL;

	OK(adv_checkpoint_open(rig.store, JOB, number, NULL, &checkpoint));
	return checkpoint;
}

void expect_file(struct adv_checkpoint *checkpoint, uint32_t rank, const char *name,
		 const void *data, size_t bytes)
{
	uint8_t *seen = malloc(bytes + 1);
	struct adv_file *file;

	OK(adv_file_open(checkpoint, rank, name, &file));
	OK(adv_file_read(file, seen, bytes + 1, 0) - (int64_t)bytes);
	assert_true(!memcmp(seen, data, bytes));
	OK(adv_file_close(file));
	free(seen);
}

void expect_part(struct adv_checkpoint *checkpoint, struct part part)
{
	uint8_t *state = state_of(part);

	assert_int_equal(adv_checkpoint_query(checkpoint)->number, part.number);
	assert_int_equal(adv_checkpoint_query(checkpoint)->ranks, part.ranks);
	expect_file(checkpoint, part.rank, "state", state, STATE_BYTES);
	free(state);
}

static int print_number(void *stream, const struct adv_checkpoint_info *checkpoint)
{
	fprintf(stream, "%" PRIu64 "%s ", checkpoint->number,
		checkpoint->state & ADV_CHECKPOINT_DAMAGED ? "!" : "");
	return 0;
}

void expect_numbers(const char *numbers)
{
	char seen[256] = "";
	FILE *stream = fmemopen(seen, sizeof(seen), "w");

	OK(adv_checkpoint_list(rig.store, JOB, print_number, stream));
	fclose(stream);
	assert_string_equal(seen, numbers);
}

void flip_byte(const char *path, off_t offset)
{
	int fd = open(path, O_RDWR | O_CLOEXEC);
	uint8_t byte = 0;

	assert_int_equal(pread(fd, &byte, 1, offset), 1);
	byte ^= 1;
	assert_int_equal(pwrite(fd, &byte, 1, offset), 1);
	close(fd);
}

void put_file(const char *path, const void *data, size_t bytes)
{
	assert_int_equal(write_small_file(AT_FDCWD, path, data, bytes), 0);
}

size_t count_entries(const char *directory)
{
	DIR *stream = opendir(directory);
	size_t count = 0;

	assert_non_null(stream);
	while (stream && readdir(stream))
		count++;
	if (stream)
		closedir(stream);
	return count - 2;
}

void await_entries(const char *directory, size_t count)
{
	for (int waited_ms = 0; count_entries(directory) != count; waited_ms++) {
		assert_true(waited_ms < PATIENCE_MS);
		usleep(1000);
	}
}
