/* Begins, commits and clears the ranks of unfinished checkpoints. */
#include "checkpoint/store/staging.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "checkpoint/format/names.h"
#include "checkpoint/store/attempt.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/predecessor.h"
#include "checkpoint/store/verify.h"
#include "common/error.h"

struct rank_names {
	char directory[16], part[32], manifest[32];
};

static struct rank_names names_of(uint32_t rank)
{
	struct rank_names names;

	snprintf(names.directory, sizeof(names.directory), "%u", rank);
	snprintf(names.part, sizeof(names.part), "%u" MANIFEST_PART_SUFFIX, rank);
	snprintf(names.manifest, sizeof(names.manifest), "%u" MANIFEST_SUFFIX, rank);
	return names;
}

/* As name_exists(). */
static int find_commit(int directory, uint32_t rank)
{
	return name_exists(directory, names_of(rank).manifest);
}

static void clear_rank(struct catalog *catalog, int directory, uint32_t rank)
{
	struct rank_names names = names_of(rank);

	catalog_throw_away(catalog, directory, names.part);
	catalog_throw_away(catalog, directory, names.directory);
}

static int choose_number(struct catalog *catalog, const char *job, struct identity *identity)
{
	struct numbers numbers;
	int error = catalog_numbers(catalog, job, &numbers);

	identity->number = numbers.count ? numbers.at[numbers.count - 1] + 1 : 1;
	free(numbers.at);
	list_for_each(node, &catalog->attempts) {
		const struct attempt *attempt = container_of(node, struct attempt, node);

		if (!strcmp(attempt->job, job))
			identity->number = max_u64(identity->number, attempt->identity.number + 1);
	}
	return error;
}

static int check_number(struct catalog *catalog, const char *job, const struct identity *identity)
{
	if (identity->number > NUMBER_MAX)
		return fail(-EINVAL, "a checkpoint's number may be at most 2^63 - 1");
	if (identity->number < catalog_oldest_kept(catalog, job))
		return fail(
			-ERANGE,
			"the server keeps %u checkpoints of %s, and has that many above %" PRIu64
			"; take a higher number, or remove them",
			catalog->keep, job, identity->number);
	return attempt_check_vacant(catalog, job, identity);
}

static int join(struct catalog *catalog, struct attempt *attempt, struct rank *rank)
{
	const struct identity *identity = &rank->identity;
	int committed;

	if (attempt->identity.ranks != identity->ranks)
		return fail(-EINVAL, "another rank of this attempt gave %u ranks, and this one %u",
			    attempt->identity.ranks, identity->ranks);
	list_for_each(node, &attempt->writers)
		if (container_of(node, struct rank, node)->identity.rank == identity->rank)
			return fail(-EBUSY,
				    "rank %u has a writer already; give each its own rank, and a "
				    "restarted job a new attempt",
				    identity->rank);
	committed = find_commit(attempt->directory, identity->rank);
	if (committed < 0)
		return fail_errno("cannot look for rank %u", identity->rank);
	if (committed)
		return fail(-EALREADY, "rank %u of this attempt is committed already",
			    identity->rank);

	clear_rank(catalog, attempt->directory, identity->rank);
	if (mkdirat(attempt->directory, names_of(identity->rank).directory, 0777) ||
	    (rank->directory = openat(attempt->directory, names_of(identity->rank).directory,
				      OPEN_DIRECTORY)) < 0)
		return fail_errno("cannot make a directory for rank %u", identity->rank);
	rank->attempt = attempt;
	rank->attempt_directory = attempt->directory;
	list_append(&attempt->writers, &rank->node);
	return 0;
}

int staging_begin(struct catalog *catalog, const char *job, struct identity *identity,
		  struct rank **result)
{
	struct attempt *attempt;
	struct rank *rank;
	int error = 0;

	if (identity->rank >= identity->ranks)
		return fail(-EINVAL, "there is no rank %u among %u", identity->rank,
			    identity->ranks);
	if (catalog->draining)
		return fail(-ESHUTDOWN, "the server is stopping, and begins no more checkpoints");
	rank = calloc(1, sizeof(*rank));
	if (!rank)
		return fail_no_memory();
	pthread_mutex_lock(&catalog->lock);
	if (identity->number == ADV_CHECKPOINT_NEXT)
		error = choose_number(catalog, job, identity);
	rank->identity = *identity;
	if (!error && !(error = check_number(catalog, job, identity)) &&
	    !(error = attempt_get(catalog, job, identity, &attempt)) &&
	    (error = join(catalog, attempt, rank)))
		attempt_put(catalog, attempt);
	pthread_mutex_unlock(&catalog->lock);
	if (error) {
		free(rank);
		return error;
	}
	rank->predecessor = predecessor_open(catalog, job, identity->rank);
	*result = rank;
	return 0;
}

/* All that the manifest names is durable before the manifest has its name. */
static int make_durable(const struct catalog *catalog, const struct rank *rank)
{
	struct rank_names names = names_of(rank->identity.rank);
	int directory = rank->attempt_directory;
	int error = rank_check_presence(directory, &rank->identity, MANIFEST_PART_SUFFIX,
					&(uint64_t){ 0 });

	if (error)
		return error;
	if (!tree_sync_directories(directory, names.directory) && !directory_sync(directory) &&
	    !renameat(directory, names.part, directory, names.manifest) &&
	    !directory_sync(directory) && !directory_sync(catalog->staging))
		return 0;
	error = fail_errno("cannot sync rank %u, which is dropped", rank->identity.rank);
	renameat(directory, names.manifest, directory, names.part);
	return error;
}

int staging_commit(struct catalog *catalog, struct rank *rank, bool may_be_empty, bool *complete)
{
	struct attempt *attempt = rank->attempt;
	int error = make_durable(catalog, rank);

	if (error)
		return error;
	pthread_mutex_lock(&catalog->lock);
	rank->committed = true;
	*complete = ++attempt->committed == attempt->identity.ranks;
	if (!*complete && attempt->superseded)
		error = attempt_check_vacant(catalog, attempt->job, &attempt->identity);
	pthread_mutex_unlock(&catalog->lock);
	if (!*complete)
		return error;

	error = attempt_check_whole(attempt, may_be_empty);
	pthread_mutex_lock(&catalog->lock);
	if (!error) {
		error = attempt_publish(catalog, attempt);
	} else {
		/* This rank can then be written again, and the others still count. */
		struct rank_names names = names_of(rank->identity.rank);

		rank->committed = catalog_throw_away(catalog, attempt->directory, names.manifest);
		attempt->committed -= !rank->committed;
		attempt->superseded |= error == -EBADMSG || error == -ENODATA;
	}
	pthread_mutex_unlock(&catalog->lock);
	return error;
}

void staging_leave(struct catalog *catalog, struct rank *rank)
{
	pthread_mutex_lock(&catalog->lock);
	if (!rank->committed)
		clear_rank(catalog, rank->attempt_directory, rank->identity.rank);
	list_remove(&rank->node);
	attempt_put(catalog, rank->attempt);
	pthread_mutex_unlock(&catalog->lock);
	predecessor_close(rank->predecessor);
	close(rank->directory);
	free(rank);
}

static int clear_if_uncommitted(void *context, int directory, const char *name)
{
	uint64_t rank;

	if (number_parse(name, &name, &rank) && !find_commit(directory, (uint32_t)rank))
		clear_rank(context, directory, (uint32_t)rank);
	return 0;
}

static int recover_attempt(void *context, int staging, const char *name)
{
	struct catalog *catalog = context;
	struct identity identity;
	const char *job = attempt_parse_name(name, &identity);
	struct attempt *attempt;
	int error = 0;

	if (!job || faccessat(staging, name, F_OK, 0) ||
	    attempt_get(catalog, job, &identity, &attempt))
		return 0;
	directory_each(attempt->directory, clear_if_uncommitted, catalog);
	if (directory_sync(attempt->directory) || directory_sync(staging) ||
	    !attempt->identity.ranks)
		attempt->superseded = true;
	else if (attempt->committed == attempt->identity.ranks &&
		 (error = attempt_check_whole(attempt, false) ?: attempt_publish(catalog, attempt)))
		catalog_notice(catalog, "%s", adv_last_error());
	attempt->superseded |= error == -EBADMSG || error == -ENODATA;
	attempt_put(catalog, attempt);
	return 0;
}

void staging_recover(struct catalog *catalog)
{
	pthread_mutex_lock(&catalog->lock);
	directory_each(catalog->staging, recover_attempt, catalog);
	pthread_mutex_unlock(&catalog->lock);
}

struct sweep {
	struct catalog *catalog;
	int64_t before_s;
};

static int sweep_attempt(void *context, int staging, const char *name)
{
	const struct sweep *sweep = context;
	struct stat status;

	if (!attempt_find(sweep->catalog, name) &&
	    !fstatat(staging, name, &status, AT_SYMLINK_NOFOLLOW) &&
	    status.st_mtime < sweep->before_s && !catalog_throw_away(sweep->catalog, staging, name))
		catalog_notice(sweep->catalog, "cleared the abandoned attempt %s", name);
	return 0;
}

void staging_sweep(struct catalog *catalog, int64_t before_s)
{
	pthread_mutex_lock(&catalog->lock);
	directory_each(catalog->staging, sweep_attempt, &(struct sweep){ catalog, before_s });
	pthread_mutex_unlock(&catalog->lock);
}
