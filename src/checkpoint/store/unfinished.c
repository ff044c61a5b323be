/* Lists the attempts in the staging directory, with the ranks that they lack. */
#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/format/names.h"
#include "checkpoint/store/attempt.h"
#include "checkpoint/store/files.h"
#include "common/error.h"

struct survey {
	struct listing listing;
	uint8_t committed[RANKS_MAX / 8]; /* a bit for each rank */
};

struct lister {
	struct catalog *catalog;
	const char *job;
	uint64_t skip;
	struct codec codec;
	struct survey survey;
};

static int add_rank(void *context, int directory, const char *name)
{
	struct survey *survey = context;
	struct summary part;
	uint64_t rank;

	if (!number_parse(name, &name, &rank) || strcmp(name, MANIFEST_SUFFIX) != 0 ||
	    rank >= RANKS_MAX || summary_read(directory, (uint32_t)rank, MANIFEST_SUFFIX, &part))
		return 0;
	survey->committed[rank / 8] |= 1 << rank % 8;
	summary_add(&survey->listing.summary, &part);
	return 0;
}

static bool is_missing(const struct survey *survey, uint32_t rank)
{
	return rank < survey->listing.summary.identity.ranks &&
	       !(survey->committed[rank / 8] & 1 << rank % 8);
}

/* As in "1,4-7", with "..." for what does not fit. */
static void name_missing(struct survey *survey)
{
	struct listing *listing = &survey->listing;
	char *end = listing->missing;
	bool is_cut = false;

	for (uint32_t rank = 0; rank < listing->summary.identity.ranks; rank++) {
		uint32_t first = rank;

		if (!is_missing(survey, rank))
			continue;
		while (is_missing(survey, rank + 1))
			rank++;
		listing->ranks_missing += rank - first + 1;
		if (is_cut)
			continue;
		if (end > listing->missing)
			*end++ = ',';
		is_cut = end - listing->missing > MISSING_TEXT_MAX - 24;
		end += is_cut	       ? sprintf(end, "...")
		       : first == rank ? sprintf(end, "%u", rank)
				       : sprintf(end, "%u-%u", first, rank);
	}
}

static int list_attempt(void *context, int staging, const char *name)
{
	struct lister *lister = context;
	struct listing *listing = &lister->survey.listing;
	const struct attempt *live = attempt_find(lister->catalog, name);
	struct identity identity;
	const char *job = attempt_parse_name(name, &identity);
	int fd, result;

	if (!job || (*lister->job && strcmp(job, lister->job) != 0))
		return 0;
	if (lister->skip) {
		lister->skip--;
		return 0;
	}
	if (codec_left(&lister->codec) < 2 * sizeof(*listing))
		return 1;
	memset(&lister->survey, 0, sizeof(lister->survey));
	listing->summary.identity = identity;
	listing->summary.identity.ranks = live ? live->identity.ranks : 0;
	snprintf(listing->job, sizeof(listing->job), "%s", job);
	fd = openat(staging, name, OPEN_DIRECTORY);
	result = fd < 0 ? -1 : directory_each(fd, add_rank, &lister->survey);
	close_if_open(fd);
	name_missing(&lister->survey);
	codec_listing(&lister->codec, listing);
	return result;
}

int attempts_list(struct catalog *catalog, const char *job, uint64_t skip, void *payload,
		  uint32_t *length)
{
	struct lister *lister = calloc(1, sizeof(*lister));
	int error = 0;

	if (!lister)
		return fail_no_memory();
	lister->catalog = catalog;
	lister->job = job;
	lister->skip = skip;
	lister->codec = encoder(payload, *length);
	pthread_mutex_lock(&catalog->lock);
	if (directory_each(catalog->staging, list_attempt, lister) < 0)
		error = fail_errno("cannot list the unfinished checkpoints");
	pthread_mutex_unlock(&catalog->lock);
	*length = (uint32_t)lister->codec.at;
	free(lister);
	return error;
}
