/* Lists, prunes and removes complete checkpoints. */
#include "checkpoint/store/catalog.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "checkpoint/format/names.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/partial.h"
#include "checkpoint/store/reading.h"
#include "checkpoint/store/staging.h"
#include "common/error.h"

#define LISTINGS_AT_ONCE 256

void catalog_notice(const struct catalog *catalog, const char *format, ...)
{
	char text[2 * ERROR_TEXT_BYTES];
	va_list arguments;

	if (!catalog->on_notice)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	catalog->on_notice(catalog->context, text);
}

/* A server that died may have renamed a checkpoint into place without syncing that. */
static int sync_job(void *context, int root, const char *name)
{
	int fd = *name == JOB_MARK ? openat(root, name, OPEN_DIRECTORY) : -1;
	int result = fd < 0 ? 0 : directory_sync(fd);

	(void)context;
	close_if_open(fd);
	return result;
}

int catalog_open(struct catalog *catalog)
{
	int own = directory_make(catalog->root, PRIVATE_DIRECTORY, 0700), error = 0;
	uint64_t used_bytes = 0;

	pthread_mutex_init(&catalog->lock, NULL);
	pthread_mutex_init(&catalog->trash_lock, NULL);
	list_init(&catalog->attempts);
	list_init(&catalog->readings);
	catalog->has_trash = true;
	catalog->staging = own < 0 ? -1 : directory_make(own, "staging", 0700);
	catalog->trash = catalog->staging < 0 ? -1 : directory_make(own, "trash", 0700);
	if (catalog->trash < 0 || directory_sync(own) || directory_sync(catalog->root) ||
	    directory_each(catalog->root, sync_job, NULL) ||
	    (catalog->quota_bytes && tree_measure(catalog->root, ".", &used_bytes)))
		error = fail_errno("cannot set up the directory for checkpoints");
	close_if_open(own);
	catalog->used_bytes = used_bytes;
	if (error)
		catalog_close(catalog);
	else
		staging_recover(catalog);
	return error;
}

void catalog_close(struct catalog *catalog)
{
	close_if_open(catalog->staging);
	close_if_open(catalog->trash);
	pthread_mutex_destroy(&catalog->lock);
	pthread_mutex_destroy(&catalog->trash_lock);
}

static int add_number(void *context, int directory, const char *name)
{
	struct numbers *numbers = context;
	uint64_t number, *at;

	(void)directory;
	if (!number_parse(name, &name, &number) || *name)
		return 0;
	at = array_grow(numbers->at, numbers->count, &numbers->room, sizeof(*at));
	if (!at)
		return -1;
	numbers->at = at;
	at[numbers->count++] = number;
	return 0;
}

static int by_value(const void *a, const void *b)
{
	uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;

	return (left > right) - (left < right);
}

static int open_job(const struct catalog *catalog, const char *job)
{
	char name[CATALOG_NAME_BYTES];

	snprintf(name, sizeof(name), "%c%s", JOB_MARK, job);
	return openat(catalog->root, name, OPEN_DIRECTORY);
}

int catalog_numbers(const struct catalog *catalog, const char *job, struct numbers *numbers)
{
	int fd = open_job(catalog, job), error = 0;

	*numbers = (struct numbers){ 0 };
	if (fd < 0 ? errno != ENOENT : directory_each(fd, add_number, numbers) != 0) {
		error = fail_errno("cannot list the checkpoints of %s", job);
		numbers->count = 0;
	}
	close_if_open(fd);
	if (numbers->count)
		qsort(numbers->at, numbers->count, sizeof(*numbers->at), by_value);
	return error;
}

void catalog_name(char name[CATALOG_NAME_BYTES], const char *job, uint64_t number)
{
	snprintf(name, CATALOG_NAME_BYTES, "%c%s/%" PRIu64, JOB_MARK, job, number);
}

int catalog_open_checkpoint(const struct catalog *catalog, const char *job, uint64_t number)
{
	int parent = open_job(catalog, job), fd;
	char name[CATALOG_NAME_BYTES];

	catalog_name(name, job, number);
	fd = parent < 0 ? -1 : openat(parent, path_leaf(name), OPEN_DIRECTORY);
	close_if_open(parent);
	if (fd < 0 && errno == ENOENT)
		return fail(-ENOENT, "there is no complete checkpoint %s", name);
	return fd < 0 ? fail_errno("cannot open checkpoint %s", name) : fd;
}

static const struct note {
	const char *name;
	int mark;
} notes[] = { { DAMAGE_NOTE, ADV_CHECKPOINT_DAMAGED },
	      { PINNED_NOTE, ADV_CHECKPOINT_PINNED },
	      { BAD_NOTE, ADV_CHECKPOINT_BAD } };

int catalog_marks(const struct catalog *catalog, const char *job, uint64_t number)
{
	int fd = catalog_open_checkpoint(catalog, job, number), marks = fd < 0 ? fd : 0;

	for (size_t i = 0; marks >= 0 && i < ARRAY_SIZE(notes); i++) {
		int exists = name_exists(fd, notes[i].name);

		if (exists < 0)
			marks = fail_errno("cannot look into checkpoint %" PRIu64 " of %s", number,
					   job);
		else if (exists)
			marks |= notes[i].mark;
	}
	close_if_open(fd);
	return marks;
}

static int write_marks(int checkpoint, uint64_t set, uint64_t clear)
{
	for (const struct note *note = notes; note < notes + ARRAY_SIZE(notes); note++)
		if ((set & note->mark && write_small_file(checkpoint, note->name, "", 0)) ||
		    (clear & note->mark && unlinkat(checkpoint, note->name, 0) && errno != ENOENT))
			return -1;
	return directory_sync(checkpoint);
}

int catalog_mark(struct catalog *catalog, const char *job, uint64_t number, uint64_t set,
		 uint64_t clear)
{
	int fd, error;

	if ((set | clear) & ~(uint64_t)(ADV_CHECKPOINT_PINNED | ADV_CHECKPOINT_BAD) || set & clear)
		return fail(-EINVAL,
			    "only 'pinned' and 'bad' can be set or cleared, and not both at once");
	pthread_mutex_lock(&catalog->lock);
	error = fd = catalog_open_checkpoint(catalog, job, number);
	if (fd >= 0)
		error = write_marks(fd, set, clear)
				? fail_errno("cannot mark checkpoint %" PRIu64 " of %s", number,
					     job)
				: 0;
	pthread_mutex_unlock(&catalog->lock);
	close_if_open(fd);
	return error;
}

/* Only what the file system says is gone, or corrupt. NFS gives EIO and ESTALE for an outage. */
int damage_unless_passing(int error)
{
	return error == -ENOENT || error == -ELOOP || error == -ENOTDIR || error == -EISDIR ||
			       error == -ESPIPE || error == -EUCLEAN
		       ? -EBADMSG
		       : error;
}

int summary_read(int directory, uint32_t rank, const char *suffix, struct summary *summary)
{
	uint8_t header[MANIFEST_HEADER_BYTES];
	char name[CATALOG_NAME_BYTES];
	ssize_t size;

	snprintf(name, sizeof(name), "%u%s", rank, suffix);
	size = read_head(directory, name, header, sizeof(header));
	if (size < 0)
		return damage_unless_passing(fail_errno("cannot read the manifest"));
	return manifest_decode_header(header, (size_t)size, summary);
}

static int describe(int checkpoint, uint64_t number, int marks, struct listing *listing)
{
	struct summary *total = &listing->summary, part = { 0 };
	int error = 0;

	*listing = (struct listing){ .summary.identity.number = number };
	for (uint32_t rank = 0; !error && (!rank || rank < total->identity.ranks); rank++) {
		error = summary_read(checkpoint, rank, MANIFEST_SUFFIX, &part);
		if (!error)
			summary_add(total, &part);
	}
	listing->state = (uint8_t)(ADV_CHECKPOINT_COMPLETE | marks |
				   (error == -EBADMSG ? ADV_CHECKPOINT_DAMAGED : 0));
	return error == -EBADMSG || error == -EPROTONOSUPPORT ? 0 : error;
}

int catalog_list(struct catalog *catalog, const char *job, uint64_t from, void *payload,
		 uint32_t *length)
{
	struct codec codec = encoder(payload, *length);
	struct numbers numbers;
	size_t listed = 0;
	int error;

	pthread_mutex_lock(&catalog->lock);
	error = catalog_numbers(catalog, job, &numbers);
	for (size_t i = 0; i < numbers.count && !error && listed < LISTINGS_AT_ONCE; i++) {
		struct listing listing;
		int fd, marks;

		if (numbers.at[i] < from)
			continue;
		marks = catalog_marks(catalog, job, numbers.at[i]);
		fd = marks < 0 ? marks : catalog_open_checkpoint(catalog, job, numbers.at[i]);
		error = fd < 0 ? fd : describe(fd, numbers.at[i], marks, &listing);
		close_if_open(fd);
		if (!error)
			codec_listing(&codec, &listing);
		listed++;
	}
	pthread_mutex_unlock(&catalog->lock);
	free(numbers.at);
	*length = (uint32_t)codec.at;
	return codec.failed ? fail(-EMSGSIZE, "the list does not fit the buffer offered") : error;
}

int catalog_throw_away(struct catalog *catalog, int directory, const char *name)
{
	char unique[PARTIAL_NAME_BYTES];
	int result;

	partial_unique_name(unique);
	result = renameat(directory, name, catalog->trash, unique);
	catalog->has_trash = true;
	return result;
}

static int remove_trash(void *context, int trash, const char *name)
{
	struct catalog *catalog = context;
	uint64_t bytes = 0;

	if (tree_remove(trash, name, &bytes))
		catalog_notice(catalog, "cannot remove " PRIVATE_DIRECTORY "/trash/%s: %m", name);
	catalog->used_bytes -= min_u64(bytes, catalog->used_bytes);
	return 0;
}

void catalog_empty_trash(struct catalog *catalog)
{
	pthread_mutex_lock(&catalog->trash_lock);
	if (atomic_exchange(&catalog->has_trash, false)) {
		/* Whoever threw it away has synced that by now, so no crash brings half of it back.
		 */
		pthread_mutex_lock(&catalog->lock);
		pthread_mutex_unlock(&catalog->lock);
		directory_each(catalog->trash, remove_trash, catalog);
	}
	pthread_mutex_unlock(&catalog->trash_lock);
}

int catalog_charge(struct catalog *catalog, int64_t bytes)
{
	uint64_t measured = (uint64_t)bytes;

	catalog->used_bytes += (uint64_t)bytes;
	if (catalog->used_bytes <= catalog->quota_bytes || bytes <= 0)
		return 0;
	catalog_empty_trash(catalog);
	/* What a mount removes or cuts is not counted as it goes. */
	if (catalog->used_bytes > catalog->quota_bytes &&
	    !tree_measure(catalog->root, ".", &measured))
		catalog->used_bytes = measured;
	if (catalog->used_bytes <= catalog->quota_bytes)
		return 0;
	catalog->used_bytes -= (uint64_t)bytes;
	return fail(-ENOSPC,
		    "the server's %" PRIu64 " MiB in memory are full; remove something, "
		    "or raise --memory",
		    catalog->quota_bytes / MIB);
}

static int remove_checkpoint(struct catalog *catalog, const char *job, uint64_t number)
{
	int marks = catalog_marks(catalog, job, number), parent = open_job(catalog, job), error = 0;
	char name[CATALOG_NAME_BYTES];

	catalog_name(name, job, number);
	if (marks < 0)
		error = marks;
	else if (marks & ADV_CHECKPOINT_PINNED)
		error = fail(-EPERM, "checkpoint %s is pinned; first `adverb mark --unpin` it",
			     name);
	else if (reading_exists(catalog, job, number))
		error = fail(-EBUSY, "checkpoint %s is being restored; try again afterwards", name);
	else if (parent < 0 || catalog_throw_away(catalog, parent, path_leaf(name)) ||
		 directory_sync(parent))
		error = fail_errno("cannot remove checkpoint %s", name);
	else
		catalog_notice(catalog, "removed checkpoint %s", name);
	close_if_open(parent);
	return error;
}

int catalog_discard(struct catalog *catalog, const char *job, uint64_t number)
{
	char name[CATALOG_NAME_BYTES];
	int error;

	snprintf(name, sizeof(name), "%c%s", JOB_MARK, job);
	pthread_mutex_lock(&catalog->lock);
	error = remove_checkpoint(catalog, job, number);
	if (!error)
		unlinkat(catalog->root, name, AT_REMOVEDIR);
	pthread_mutex_unlock(&catalog->lock);
	return error;
}

uint64_t catalog_oldest_kept(const struct catalog *catalog, const char *job)
{
	struct numbers numbers = { 0 };
	uint64_t oldest = 0;
	uint32_t good = 0;

	if (catalog->keep)
		catalog_numbers(catalog, job, &numbers);
	for (size_t i = numbers.count; i-- && good < catalog->keep;) {
		int marks = catalog_marks(catalog, job, numbers.at[i]);

		if (marks >= 0 && !(marks & UNUSABLE) && ++good == catalog->keep)
			oldest = numbers.at[i];
	}
	free(numbers.at);
	return oldest;
}

/* One that is being restored stays, until its last reader leaves and prunes again. */
void catalog_prune(struct catalog *catalog, const char *job)
{
	uint64_t oldest = catalog_oldest_kept(catalog, job);
	struct numbers numbers;

	if (!oldest)
		return;
	catalog_numbers(catalog, job, &numbers);
	for (size_t i = 0; i < numbers.count && numbers.at[i] < oldest; i++) {
		int error = remove_checkpoint(catalog, job, numbers.at[i]);

		if (error && error != -EBUSY && error != -EPERM)
			catalog_notice(catalog, "%s", adv_last_error());
	}
	free(numbers.at);
}
