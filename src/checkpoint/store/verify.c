/* Reads a rank back from the disk, and finds what differs from what its writer sent. */
#include "checkpoint/store/verify.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "checkpoint/format/names.h"
#include "checkpoint/store/catalog.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/scan.h"
#include "common/error.h"

#define STEP_NS (50 * NS_PER_MS)

struct verifier *verifier_create(const struct identity *checkpoint, uint32_t rank)
{
	struct verifier *verifier = calloc(1, sizeof(*verifier));

	if (verifier) {
		verifier->identity = *checkpoint;
		verifier->identity.rank = rank;
	}
	return verifier;
}

void verifier_free(struct verifier *verifier)
{
	entries_free(&verifier->manifest.entries);
	free(verifier);
}

int manifest_load(int checkpoint, const struct identity *identity, const char *suffix,
		  struct manifest *manifest)
{
	char name[CATALOG_NAME_BYTES];
	uint8_t *bytes = NULL;
	struct stat status;
	ssize_t size = -1;
	int error;

	snprintf(name, sizeof(name), "%u%s", identity->rank, suffix);
	if (!fstatat(checkpoint, name, &status, AT_SYMLINK_NOFOLLOW)) {
		size_t room = min_u64((uint64_t)status.st_size, MANIFEST_BYTES_MAX);

		bytes = malloc(room + 1);
		size = bytes ? read_head(checkpoint, name, bytes, room) : -1;
	}
	if (size < 0)
		error = damage_unless_passing(fail_errno("cannot read the manifest"));
	else
		error = manifest_decode(bytes, (size_t)size, manifest);
	free(bytes);
	return error ?: identity_check(&manifest->summary.identity, identity);
}

int stored_file_open(int checkpoint, uint32_t rank, const struct entry *entry)
{
	char path[PATH_BYTES_MAX + 1];
	int directory, fd, error = 0;
	struct stat status;

	snprintf(path, sizeof(path), "%u/%s", rank, entry->path);
	directory = directory_beneath(checkpoint, path, false);
	fd = directory < 0 ? -1 : openat(directory, path_leaf(path), O_RDONLY | OPEN_FILE);
	if (fd < 0 || fstat(fd, &status))
		error = damage_unless_passing(fail_errno("cannot read '%.160s'", entry->path));
	else if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size != entry->attributes.bytes)
		error = fail(-EBADMSG, "'%.160s' has %jd bytes, not %" PRIu64, entry->path,
			     (intmax_t)status.st_size, entry->attributes.bytes);
	close_if_open(directory);
	if (error)
		close_if_open(fd);
	return error ?: fd;
}

/* Each file is opened, since NFS would answer a stat() from its cache. */
int rank_check_presence(int checkpoint, const struct identity *identity, const char *suffix,
			uint64_t *bytes)
{
	struct manifest manifest = { 0 };
	int error = manifest_load(checkpoint, identity, suffix, &manifest);

	for (size_t i = 0; !error && i < manifest.entries.count; i++) {
		const struct entry *entry = &manifest.entries.at[i];
		int fd;

		if (!S_ISREG(entry->attributes.mode))
			continue;
		fd = stored_file_open(checkpoint, identity->rank, entry);
		error = fd < 0 ? fd : 0;
		close_if_open(fd);
	}
	*bytes += manifest.summary.bytes;
	entries_free(&manifest.entries);
	if (error == -EBADMSG)
		return fail(error,
			    "rank %u is not as it was written: %s; does another server use the "
			    "directory?",
			    identity->rank, adv_last_error());
	return error;
}

static int differs(const struct entry *entry, uint64_t index)
{
	return fail(-EBADMSG, "'%.160s' has changed in the %zu KiB from byte %" PRIu64, entry->path,
		    BLOCK_BYTES / KIB, index * BLOCK_BYTES);
}

static int compare(struct verifier *verifier, const struct entry *entry, const struct scan *scan)
{
	size_t next = verifier->block;

	for (size_t i = 0; i < scan->count; i++, next++) {
		if (next == entry->block_count)
			return differs(entry, scan->blocks[i].index);
		if (!block_equal(&scan->blocks[i], &entry->blocks[next]))
			return differs(entry,
				       min_u64(scan->blocks[i].index, entry->blocks[next].index));
	}
	if (next < entry->block_count && entry->blocks[next].index * BLOCK_BYTES < scan->end)
		return differs(entry, entry->blocks[next].index);
	verifier->block = next;
	verifier->offset = scan->end;
	return 0;
}

static int check_some(struct verifier *verifier, int checkpoint, const struct entry *entry)
{
	int fd = stored_file_open(checkpoint, verifier->identity.rank, entry), error;
	struct scan scan;

	if (fd < 0)
		return fd;
	if (scan_file(fd, verifier->offset, entry->attributes.bytes, &scan))
		error = damage_unless_passing(fail_errno("cannot read '%.160s'", entry->path));
	else
		error = compare(verifier, entry, &scan);
	close_if_open(fd);
	return error;
}

/* Directories and links are restored from the manifest alone, so only files can be damaged. */
int verifier_step(struct verifier *verifier, int checkpoint)
{
	const struct entries *entries = &verifier->manifest.entries;
	int error = verifier->loaded ? 0
				     : manifest_load(checkpoint, &verifier->identity,
						     MANIFEST_SUFFIX, &verifier->manifest);
	uint64_t deadline_ns = clock_now_ns() + STEP_NS;

	verifier->loaded = !error;
	if (error)
		entries_free(&verifier->manifest.entries);

	while (!error && verifier->entry < entries->count) {
		const struct entry *entry = &entries->at[verifier->entry];
		bool is_file = S_ISREG(entry->attributes.mode);

		if (clock_now_ns() > deadline_ns)
			return 0;
		error = is_file ? check_some(verifier, checkpoint, entry) : 0;
		if (!error && (!is_file || verifier->offset >= entry->attributes.bytes)) {
			verifier->entry++;
			verifier->block = verifier->offset = 0;
		}
	}
	return error ?: VERIFIER_DONE;
}
