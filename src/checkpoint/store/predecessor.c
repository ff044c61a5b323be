/* Indexes the blocks of a stored rank by their sums. */
#include "checkpoint/store/predecessor.h"

#include <stdlib.h>

#include "checkpoint/store/files.h"
#include "checkpoint/store/verify.h"

struct known {
	const struct block *block;
	const struct entry *entry;
};

struct predecessor {
	int directory; /* it may be removed meanwhile, and then nothing is found */
	struct manifest manifest;
	struct known *known; /* by sum */
	size_t count;
};

static int by_sum(const void *a, const void *b)
{
	return memcmp(&((const struct known *)a)->block->sum,
		      &((const struct known *)b)->block->sum, sizeof(struct checksum));
}

static bool load(struct predecessor *predecessor, uint32_t rank)
{
	const struct entries *entries = &predecessor->manifest.entries;
	struct summary summary;
	size_t count = 0;

	if (predecessor->directory < 0 ||
	    summary_read(predecessor->directory, rank, MANIFEST_SUFFIX, &summary) ||
	    summary.identity.rank != rank ||
	    manifest_load(predecessor->directory, &summary.identity, MANIFEST_SUFFIX,
			  &predecessor->manifest))
		return false;
	for (size_t i = 0; i < entries->count; i++)
		count += entries->at[i].block_count;
	predecessor->known = count ? calloc(count, sizeof(struct known)) : NULL;
	if (!predecessor->known)
		return false;
	for (const struct entry *entry = entries->at; entry < entries->at + entries->count; entry++)
		for (size_t i = 0; i < entry->block_count; i++)
			predecessor->known[predecessor->count++] =
				(struct known){ &entry->blocks[i], entry };
	qsort(predecessor->known, count, sizeof(struct known), by_sum);
	return true;
}

struct predecessor *predecessor_open(struct catalog *catalog, const char *job, uint32_t rank)
{
	struct predecessor *predecessor = calloc(1, sizeof(*predecessor));
	struct numbers numbers;

	if (!predecessor)
		return NULL;
	pthread_mutex_lock(&catalog->lock);
	catalog_numbers(catalog, job, &numbers);
	predecessor->directory =
		numbers.count ? catalog_open_checkpoint(catalog, job, numbers.at[numbers.count - 1])
			      : -1;
	pthread_mutex_unlock(&catalog->lock);
	free(numbers.at);
	if (load(predecessor, rank))
		return predecessor;
	predecessor_close(predecessor);
	return NULL;
}

void predecessor_close(struct predecessor *predecessor)
{
	if (!predecessor)
		return;
	close_if_open(predecessor->directory);
	entries_free(&predecessor->manifest.entries);
	free(predecessor->known);
	free(predecessor);
}

/* What is read is summed, so that damage to the old checkpoint never gets into the new. */
bool predecessor_read(const struct predecessor *predecessor, const struct payload *payload,
		      void *data)
{
	const struct known *known =
		bsearch(&(struct known){ .block = &(struct block){ .sum = payload->sum } },
			predecessor->known, predecessor->count, sizeof(*known), by_sum);
	int fd = known ? stored_file_open(predecessor->directory,
					  predecessor->manifest.summary.identity.rank, known->entry)
		       : -1;
	bool is_read = fd >= 0 && read_fully(fd, data, payload->length,
					     known->block->index * BLOCK_BYTES) == payload->length;

	close_if_open(fd);
	return is_read && checksum_equal(checksum_of(data, payload->length), payload->sum);
}
