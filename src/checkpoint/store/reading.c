/* Chooses the checkpoint that readers get, holds it, and shares out its check. */
#include "checkpoint/store/reading.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/verify.h"
#include "common/error.h"

/* How long a newcomer may rely on the check that other readers made. */
#define VERDICT_LIFE_NS (10 * NS_PER_S)

struct reading {
	struct list node;
	char job[JOB_BYTES_MAX + 1];
	struct identity identity;
	int directory;

	/* Under the catalog's lock. */
	uint32_t readers;
	enum { UNDECIDED, WHOLE, DAMAGED } verdict;
	uint64_t verdict_ns;
	char damage[ERROR_TEXT_BYTES];
	uint32_t ranks_started, ranks_whole, steps_running;
	struct list paused; /* verifiers that are between steps */
};

static struct reading *find(struct catalog *catalog, const char *job, uint64_t number)
{
	list_for_each(node, &catalog->readings) {
		struct reading *reading = container_of(node, struct reading, node);

		if (reading->identity.number == number && !strcmp(reading->job, job))
			return reading;
	}
	return NULL;
}

bool reading_exists(struct catalog *catalog, const char *job, uint64_t number)
{
	return find(catalog, job, number);
}

void reading_detach(struct catalog *catalog, const char *job, uint64_t number)
{
	struct reading *reading = find(catalog, job, number);

	if (reading)
		list_remove(&reading->node);
}

int reading_directory(const struct reading *reading)
{
	return reading->directory;
}

static struct ceiling *find_ceiling(struct catalog *catalog, const char *job, uint64_t attempt)
{
	for (size_t i = 0; i < min_u64(catalog->ceilings_made, CEILINGS); i++)
		if (catalog->ceilings[i].attempt == attempt &&
		    !strcmp(catalog->ceilings[i].job, job))
			return &catalog->ceilings[i];
	return NULL;
}

void reading_lift_ceiling(struct catalog *catalog, const char *job, uint64_t attempt)
{
	struct ceiling *ceiling = find_ceiling(catalog, job, attempt);

	if (ceiling)
		*ceiling->job = '\0';
}

/* The attempt's first reader settles this for the others. */
static uint64_t ceiling_for(struct catalog *catalog, const char *job, uint64_t attempt,
			    const struct numbers *numbers)
{
	struct ceiling *ceiling = find_ceiling(catalog, job, attempt);

	if (!ceiling) {
		ceiling = &catalog->ceilings[catalog->ceilings_made++ % CEILINGS];
		snprintf(ceiling->job, sizeof(ceiling->job), "%s", job);
		ceiling->attempt = attempt;
		ceiling->below = numbers->count ? numbers->at[numbers->count - 1] + 1 : 0;
	}
	return ceiling->below;
}

/* Drops the numbers from `below` on, and then those at the end that are marked bad. */
static int cut_numbers(const struct catalog *catalog, const char *job, struct numbers *numbers,
		       uint64_t below)
{
	for (; numbers->count; numbers->count--) {
		uint64_t last = numbers->at[numbers->count - 1];
		int marks = last < below ? catalog_marks(catalog, job, last) : ADV_CHECKPOINT_BAD;

		if (marks < 0 || !(marks & ADV_CHECKPOINT_BAD))
			return marks < 0 ? marks : 0;
	}
	return 0;
}

static int choose_latest(struct catalog *catalog, const char *job, struct identity *identity)
{
	uint64_t below = min_u64(identity->number, NUMBER_MAX) + 1;
	struct numbers numbers;
	int error = catalog_numbers(catalog, job, &numbers)
			    ?: cut_numbers(catalog, job, &numbers, UINT64_MAX);
	bool agreed = false;

	if (!error && identity->attempt) {
		uint64_t ceiling = ceiling_for(catalog, job, identity->attempt, &numbers);

		agreed = ceiling && ceiling < below;
		below = min_u64(below, ceiling);
	}
	error = error ?: cut_numbers(catalog, job, &numbers, below);
	if (numbers.count)
		identity->number = numbers.at[numbers.count - 1];
	if (!error && agreed && (!numbers.count || identity->number != below - 1))
		error = fail(-ESTALE,
			     "the checkpoint that this attempt's other readers got has been "
			     "removed or marked bad; start again with a new attempt");
	else if (!error && !numbers.count)
		error = fail(-ENOENT, "job %s has no complete checkpoint", job);
	free(numbers.at);
	return error;
}

/* The note lets the number be written again, and keeps --keep from counting on this one. */
static void condemn(struct catalog *catalog, struct reading *reading, uint32_t rank)
{
	char name[CATALOG_NAME_BYTES];

	catalog_name(name, reading->job, reading->identity.number);
	snprintf(reading->damage, sizeof(reading->damage),
		 "checkpoint %s is damaged: rank %u: %.280s", name, rank, adv_last_error());
	reading->verdict = DAMAGED;
	catalog_notice(catalog, "%s", reading->damage);
	write_small_file(reading->directory, DAMAGE_NOTE, reading->damage, strlen(reading->damage));
}

static void drop_verifiers(struct reading *reading)
{
	list_for_each(node, &reading->paused)
		verifier_free(container_of(node, struct verifier, node));
	list_init(&reading->paused);
}

static int start_check(struct catalog *catalog, struct reading *reading, bool afresh)
{
	struct summary summary = { 0 };
	int error = summary_read(reading->directory, 0, MANIFEST_SUFFIX, &summary);
	ssize_t noted;

	if (error && error != -EBADMSG)
		return error;
	drop_verifiers(reading);
	reading->verdict = UNDECIDED;
	reading->ranks_started = reading->ranks_whole = 0;
	if (error) {
		condemn(catalog, reading, 0);
		return 0;
	}
	reading->identity.attempt = summary.identity.attempt;
	reading->identity.ranks = summary.identity.ranks;
	noted = afresh ? -1
		       : read_head(reading->directory, DAMAGE_NOTE, reading->damage,
				   sizeof(reading->damage) - 1);
	if (noted > 0) {
		reading->damage[noted] = '\0';
		reading->verdict = DAMAGED;
	}
	return 0;
}

static void destroy(struct reading *reading)
{
	drop_verifiers(reading);
	list_remove(&reading->node);
	close_if_open(reading->directory);
	free(reading);
}

static int take(struct catalog *catalog, const char *job, uint64_t number, bool afresh,
		struct reading **result)
{
	struct reading *reading = find(catalog, job, number);
	int error;

	if (reading) {
		bool stale = reading->verdict == WHOLE &&
			     clock_now_ns() - reading->verdict_ns > VERDICT_LIFE_NS;

		*result = reading;
		return reading->verdict != UNDECIDED && !reading->steps_running && (afresh || stale)
			       ? start_check(catalog, reading, afresh)
			       : 0;
	}
	reading = calloc(1, sizeof(*reading));
	if (!reading)
		return fail_no_memory();
	snprintf(reading->job, sizeof(reading->job), "%s", job);
	reading->identity.number = number;
	list_init(&reading->paused);
	list_append(&catalog->readings, &reading->node);
	reading->directory = catalog_open_checkpoint(catalog, job, number);
	error = reading->directory < 0 ? reading->directory : start_check(catalog, reading, afresh);
	if (error)
		destroy(reading);
	else
		*result = reading;
	return error;
}

int reading_take(struct catalog *catalog, const char *job, struct identity *identity,
		 uint16_t flags, struct reading **reading)
{
	int error;

	pthread_mutex_lock(&catalog->lock);
	error = flags & REQUEST_AT_MOST ? choose_latest(catalog, job, identity) : 0;
	if (!error &&
	    !(error = take(catalog, job, identity->number, flags & REQUEST_AFRESH, reading))) {
		(*reading)->readers++;
		*identity = (*reading)->identity;
	}
	pthread_mutex_unlock(&catalog->lock);
	return error;
}

void reading_release(struct catalog *catalog, struct reading *reading)
{
	pthread_mutex_lock(&catalog->lock);
	if (!--reading->readers) {
		list_remove(&reading->node);
		catalog_prune(catalog, reading->job);
		destroy(reading);
	}
	pthread_mutex_unlock(&catalog->lock);
}

/* Lets go of the lock while it reads. */
static int step(struct catalog *catalog, struct reading *reading, struct verifier *verifier)
{
	int result;

	reading->steps_running++;
	pthread_mutex_unlock(&catalog->lock);
	result = verifier_step(verifier, reading->directory);
	pthread_mutex_lock(&catalog->lock);
	reading->steps_running--;

	if (result == -EBADMSG && reading->verdict == UNDECIDED)
		condemn(catalog, reading, verifier->identity.rank);
	if (result != VERIFIER_DONE) {
		list_append(&reading->paused, &verifier->node);
		if (result < 0 && result != -EBADMSG)
			return fail(result,
				    "cannot check checkpoint %" PRIu64
				    ", rank %u: %s; try again, and if that lasts, `adverb mark "
				    "--bad` it",
				    reading->identity.number, verifier->identity.rank,
				    adv_last_error());
		return 0;
	}
	verifier_free(verifier);
	if (++reading->ranks_whole == reading->identity.ranks && reading->verdict == UNDECIDED) {
		reading->verdict = WHOLE;
		reading->verdict_ns = clock_now_ns();
		unlinkat(reading->directory, DAMAGE_NOTE, 0);
	}
	return 0;
}

static int advance(struct catalog *catalog, struct reading *reading)
{
	struct verifier *verifier;

	if (!list_empty(&reading->paused)) {
		verifier = container_of(reading->paused.next, struct verifier, node);
		list_remove(&verifier->node);
		return step(catalog, reading, verifier);
	}
	if (reading->ranks_started == reading->identity.ranks)
		return REPLY_WAIT;
	verifier = verifier_create(&reading->identity, reading->ranks_started);
	if (!verifier)
		return fail_no_memory();
	reading->ranks_started++;
	return step(catalog, reading, verifier);
}

int reading_verify(struct catalog *catalog, struct reading *reading)
{
	int result;

	pthread_mutex_lock(&catalog->lock);
	result = reading->verdict == UNDECIDED ? advance(catalog, reading) : 0;
	if (reading->verdict == WHOLE)
		result = REPLY_COMPLETE;
	else if (reading->verdict == DAMAGED)
		result = fail(-EBADMSG, "%s", reading->damage);
	pthread_mutex_unlock(&catalog->lock);
	return result;
}
