/* Names, locks, resumes and clears unfinished copies. */
#include "checkpoint/store/partial.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "checkpoint/format/names.h"
#include "checkpoint/format/resume.h"
#include "checkpoint/store/files.h"

#define PREFIX ".adverb-"
#define DATA_SUFFIX ".part"
#define STATE_SUFFIX ".resume"
#define NAME_DIGITS 32

/* A killed writer's lock lasts until its last write or sync has ended. */
#define LOCK_WAIT_MS 2000

static void make_name(char name[PARTIAL_NAME_BYTES], struct checksum sum, const char *suffix)
{
	snprintf(name, PARTIAL_NAME_BYTES, PREFIX "%016" PRIx64 "%016" PRIx64 "%s", sum.high,
		 sum.low, suffix);
}

void partial_name_for(char name[PARTIAL_NAME_BYTES], const char *text)
{
	make_name(name, checksum_of(text, strlen(text)), DATA_SUFFIX);
}

static void name_data(char name[PARTIAL_NAME_BYTES], const char *path)
{
	partial_name_for(name, path_leaf(path));
}

/* States that share one directory are told apart by their whole path. */
static void name_state(char name[PARTIAL_NAME_BYTES], const char *path, bool beside)
{
	path = beside ? path_leaf(path) : path;
	make_name(name, checksum_of(path, strlen(path)), STATE_SUFFIX);
}

bool is_partial_name(const char *name)
{
	if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
		return false;
	name += strlen(PREFIX);
	return strspn(name, "0123456789abcdef") == NAME_DIGITS &&
	       (!strcmp(name + NAME_DIGITS, DATA_SUFFIX) ||
		!strcmp(name + NAME_DIGITS, STATE_SUFFIX));
}

void partial_unique_name(char name[PARTIAL_NAME_BYTES])
{
	struct checksum random;

	randombytes_buf(&random, sizeof(random));
	make_name(name, random, DATA_SUFFIX);
}

static int create(int directory, const char *name)
{
	return openat(directory, name, O_RDWR | O_CREAT | O_EXCL | OPEN_FILE, 0600);
}

bool is_own_file(int directory, const struct stat *status)
{
	char name[PARTIAL_NAME_BYTES];
	struct stat probe;
	bool is_own;
	int fd;

	if (status->st_uid == geteuid())
		return true;
	partial_unique_name(name);
	fd = create(directory, name);
	if (fd < 0)
		return false;
	is_own = !fstat(fd, &probe) && probe.st_uid == status->st_uid;
	close(fd);
	unlinkat(directory, name, 0);
	return is_own;
}

static bool is_named(int fd, int directory, const char *name, struct stat *status)
{
	struct stat named;

	return !fstat(fd, status) && !fstatat(directory, name, &named, AT_SYMLINK_NOFOLLOW) &&
	       named.st_ino == status->st_ino;
}

/*
 * Opens and locks what an earlier writer left; fails as file_lock() does. That writer may have
 * renamed it before the lock came, and in a shared directory anybody may have put a file or a hard
 * link under that name.
 */
static int open_left(int directory, const char *name, int access, unsigned int wait_ms,
		     struct stat *status)
{
	int fd = openat(directory, name, access | OPEN_FILE);

	if (fd >= 0 && !file_lock(fd, wait_ms)) {
		if (is_named(fd, directory, name, status) && S_ISREG(status->st_mode) &&
		    status->st_nlink == 1 && is_own_file(directory, status))
			return fd;
		errno = EWOULDBLOCK;
	}
	close_if_open(fd);
	return -1;
}

static bool remove_unless_locked(int directory, const char *name)
{
	struct stat status;
	int fd = open_left(directory, name, O_RDONLY, 0, &status);
	bool removed = (fd >= 0 || errno == ENOLCK) && !unlinkat(directory, name, 0);

	close_if_open(fd);
	return removed;
}

static int create_locked(struct partial *partial, struct stat *status)
{
	int fd = create(partial->directory, partial->name);

	if (fd < 0)
		return -1;
	partial->is_unlocked = file_lock(fd, 0);
	if ((!partial->is_unlocked || errno != EWOULDBLOCK) &&
	    is_named(fd, partial->directory, partial->name, status))
		return fd;
	close(fd);
	errno = EWOULDBLOCK;
	return -1;
}

static int open_own(struct partial *partial, unsigned int wait_ms, struct stat *status)
{
	int fd = create_locked(partial, status);

	if (fd >= 0 || errno != EEXIST)
		return fd;
	fd = open_left(partial->directory, partial->name, O_RDWR, wait_ms, status);
	if (fd >= 0)
		return fd;
	/* One that was left between getting its mode and its name may be read-only. */
	if (errno == ENOLCK || errno == EACCES)
		remove_unless_locked(partial->directory, partial->name);
	return create_locked(partial, status);
}

static bool read_state(int states, const char *name, struct resume_state *state)
{
	uint8_t bytes[RESUME_BYTES_MAX];
	ssize_t size = read_head(states, name, bytes, sizeof(bytes));

	return size > 0 && resume_decode(bytes, (size_t)size, state);
}

static int write_state(const struct partial *partial, const char *path,
		       const struct attributes *source)
{
	struct resume_state state = { .source = *source };
	uint8_t bytes[RESUME_BYTES_MAX];

	snprintf(state.path, sizeof(state.path), "%s", path);
	return write_small_file(partial->states, partial->state_name, bytes,
				resume_encode(&state, bytes));
}

int partial_open(struct partial *partial, const char *path, const struct attributes *source)
{
	struct resume_state state;
	struct stat status;
	int fd, saved_errno;

	name_data(partial->name, path);
	partial->fd = fd = open_own(partial, source ? LOCK_WAIT_MS : 0, &status);
	if (fd < 0) {
		/* Two copies to one name each end whole, and the later one stays. */
		partial_unique_name(partial->name);
		return partial->fd = create(partial->directory, partial->name);
	}
	if (source || status.st_size)
		name_state(partial->state_name, path, partial->states == partial->directory);
	if (source && read_state(partial->states, partial->state_name, &state) &&
	    attributes_match(&state.source, source))
		return fd;
	if ((!status.st_size || !ftruncate(fd, 0)) &&
	    (!source || !write_state(partial, path, source)))
		return fd;
	saved_errno = errno;
	partial_remove(partial);
	close(fd);
	errno = saved_errno;
	return -1;
}

static void remove_state(struct partial *partial)
{
	if (*partial->state_name)
		unlinkat(partial->states, partial->state_name, 0);
	*partial->state_name = '\0';
}

static bool has_its_name(const struct partial *partial)
{
	struct stat status;

	return is_named(partial->fd, partial->directory, partial->name, &status);
}

/* Moves it to a name that no other writer can take. The second look settles a race with one. */
static int withdraw(struct partial *partial)
{
	char unique[PARTIAL_NAME_BYTES];

	partial_unique_name(unique);
	if (has_its_name(partial)) {
		if (renameat(partial->directory, partial->name, partial->directory, unique))
			return -1;
		memcpy(partial->name, unique, sizeof(unique));
		if (has_its_name(partial))
			return 0;
		unlinkat(partial->directory, unique, 0);
	}
	*partial->name = *partial->state_name = '\0';
	errno = EBUSY;
	return -1;
}

int partial_rename(struct partial *partial, const char *leaf)
{
	if (partial->is_unlocked && withdraw(partial))
		return -1;
	if (renameat(partial->directory, partial->name, partial->directory, leaf))
		return -1;
	*partial->name = '\0';
	remove_state(partial);
	return 0;
}

void partial_remove(struct partial *partial)
{
	if (*partial->name && has_its_name(partial))
		unlinkat(partial->directory, partial->name, 0);
	*partial->name = '\0';
	remove_state(partial);
}

bool partial_discard(int directory, int states, const char *path)
{
	char name[PARTIAL_NAME_BYTES];

	name_data(name, path);
	if (!remove_unless_locked(directory, name))
		return false;
	name_state(name, path, states == directory);
	unlinkat(states, name, 0);
	return true;
}

static int remove_if_left(void *context, int directory, const char *name)
{
	(void)context;
	return !remove_unless_locked(directory, name);
}

static int is_other(void *context, int directory, const char *name)
{
	(void)context;
	(void)directory;
	return !is_partial_name(name);
}

int partials_remove_directory(int parent, const char *name)
{
	int fd = openat(parent, name, OPEN_DIRECTORY);

	if (fd >= 0 && !directory_each(fd, is_other, NULL))
		directory_each(fd, remove_if_left, NULL);
	close_if_open(fd);
	return unlinkat(parent, name, AT_REMOVEDIR);
}

struct sweep {
	int root;
	int64_t before_s;
};

static int sweep_one(void *context, int states, const char *state_name)
{
	const struct sweep *sweep = context;
	char name[PARTIAL_NAME_BYTES];
	struct resume_state state;
	struct stat status;
	int directory;

	if (fstatat(states, state_name, &status, 0) || status.st_mtime >= sweep->before_s)
		return 0;
	if (!read_state(states, state_name, &state) || path_check(state.path, PATH_BYTES_MAX)) {
		unlinkat(states, state_name, 0);
		return 0;
	}
	name_data(name, state.path);
	directory = directory_beneath(sweep->root, state.path, false);
	if (directory < 0 || fstatat(directory, name, &status, AT_SYMLINK_NOFOLLOW))
		unlinkat(states, state_name, 0);
	else if (status.st_mtime < sweep->before_s)
		partial_discard(directory, states, state.path);
	close_if_open(directory);
	return 0;
}

void partials_sweep(int root, int states, int64_t before_s)
{
	directory_each(states, sweep_one, &(struct sweep){ root, before_s });
}
