/* Loads attempts, and publishes them. */
#include "checkpoint/store/attempt.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "checkpoint/format/names.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/reading.h"
#include "checkpoint/store/verify.h"
#include "common/error.h"

const char *attempt_parse_name(const char *name, struct identity *identity)
{
	char *job;

	*identity = (struct identity){ 0 };
	if (!number_parse(name, &name, &identity->number) || *name != '.')
		return NULL;
	identity->attempt = strtoull(name + 1, &job, 16);
	return *job == '.' && !job_check(job + 1) ? job + 1 : NULL;
}

struct attempt *attempt_find(struct catalog *catalog, const char *name)
{
	list_for_each(node, &catalog->attempts) {
		struct attempt *attempt = container_of(node, struct attempt, node);

		if (!strcmp(attempt->name, name))
			return attempt;
	}
	return NULL;
}

static int count_committed(void *context, int directory, const char *name)
{
	struct attempt *attempt = context;
	struct summary summary;
	uint64_t rank;
	int error;

	if (!number_parse(name, &name, &rank) || strcmp(name, MANIFEST_SUFFIX) != 0 ||
	    attempt->committed++)
		return 0;
	error = summary_read(directory, (uint32_t)rank, MANIFEST_SUFFIX, &summary);
	if (!error)
		attempt->identity.ranks = summary.identity.ranks;
	errno = -error;
	return error && error != -EBADMSG ? -1 : 0;
}

int attempt_get(struct catalog *catalog, const char *job, const struct identity *identity,
		struct attempt **result)
{
	char name[CATALOG_NAME_BYTES];
	struct attempt *attempt;
	int error;

	snprintf(name, sizeof(name), "%" PRIu64 ".%016" PRIx64 ".%s", identity->number,
		 identity->attempt, job);
	*result = attempt_find(catalog, name);
	if (*result)
		return 0;
	attempt = malloc(sizeof(*attempt));
	if (!attempt)
		return fail_no_memory();
	*attempt = (struct attempt){
		.identity = *identity,
		.directory = directory_make(catalog->staging, name, 0777),
	};
	if (attempt->directory < 0 ||
	    directory_each(attempt->directory, count_committed, attempt)) {
		error = fail_errno("cannot make a directory for the checkpoint");
		close_if_open(attempt->directory);
		free(attempt);
		return error;
	}
	snprintf(attempt->job, sizeof(attempt->job), "%s", job);
	memcpy(attempt->name, name, sizeof(name));
	list_init(&attempt->writers);
	list_append(&catalog->attempts, &attempt->node);
	*result = attempt;
	return 0;
}

void attempt_put(struct catalog *catalog, struct attempt *attempt)
{
	if (!list_empty(&attempt->writers))
		return;
	if (!list_empty(&attempt->node) && (!attempt->committed || attempt->superseded))
		catalog_throw_away(catalog, catalog->staging, attempt->name);
	list_remove(&attempt->node);
	close(attempt->directory);
	free(attempt);
}

int attempt_check_vacant(const struct catalog *catalog, const char *job,
			 const struct identity *identity)
{
	int marks = catalog_marks(catalog, job, identity->number), fd, error;
	char name[CATALOG_NAME_BYTES];
	struct summary summary = { 0 };

	if (marks < 0)
		return marks == -ENOENT ? 0 : marks;
	if (marks & UNUSABLE && !(marks & ADV_CHECKPOINT_PINNED))
		return 0;
	fd = catalog_open_checkpoint(catalog, job, identity->number);
	error = fd < 0 ? fd : summary_read(fd, 0, MANIFEST_SUFFIX, &summary);
	close_if_open(fd);
	catalog_name(name, job, identity->number);
	if (!error && summary.identity.attempt == identity->attempt)
		return fail(-EALREADY, "this attempt has completed checkpoint %s already", name);
	return fail(-EEXIST, "checkpoint %s is complete already; remove it, or take a new number",
		    name);
}

int attempt_check_whole(const struct attempt *attempt, bool may_be_empty)
{
	struct identity identity = attempt->identity;
	uint64_t bytes = 0;
	int error = 0;

	for (identity.rank = 0; !error && identity.rank < identity.ranks; identity.rank++)
		error = rank_check_presence(attempt->directory, &identity, MANIFEST_SUFFIX, &bytes);
	if (error || bytes || may_be_empty)
		return error;
	return fail(-ENODATA,
		    "the checkpoint holds no data, and is dropped so that it displaces no "
		    "other; give --allow-empty if that is meant");
}

static int move_into_place(struct catalog *catalog, struct attempt *attempt, int job,
			   const char *number)
{
	int saved_errno;

	/* Only a damaged or bad one can be in the way. */
	reading_detach(catalog, attempt->job, attempt->identity.number);
	if ((catalog_throw_away(catalog, job, number) && errno != ENOENT) ||
	    renameat(catalog->staging, attempt->name, job, number))
		return -1;
	if (!directory_sync(job) && !directory_sync(catalog->staging))
		return 0;
	/* A second fsync would prove nothing, so what is not known to be durable must not show. */
	saved_errno = errno;
	catalog_throw_away(catalog, job, number);
	errno = saved_errno;
	return -1;
}

struct successor {
	struct catalog *catalog;
	const struct attempt *attempt;
};

static int supersede(void *context, int staging, const char *name)
{
	const struct successor *successor = context;
	struct attempt *live = attempt_find(successor->catalog, name);
	struct identity identity;
	const char *job = attempt_parse_name(name, &identity);

	if (!job || strcmp(job, successor->attempt->job) != 0 ||
	    identity.number > successor->attempt->identity.number)
		return 0;
	if (live)
		live->superseded = true;
	else
		catalog_throw_away(successor->catalog, staging, name);
	return 0;
}

int attempt_publish(struct catalog *catalog, struct attempt *attempt)
{
	int job = -1, error = attempt_check_vacant(catalog, attempt->job, &attempt->identity);
	char name[CATALOG_NAME_BYTES], job_name[CATALOG_NAME_BYTES];

	catalog_name(name, attempt->job, attempt->identity.number);
	snprintf(job_name, sizeof(job_name), "%c%s", JOB_MARK, attempt->job);
	if (!error && ((job = directory_make(catalog->root, job_name, 0777)) < 0 ||
		       directory_sync(catalog->root) ||
		       move_into_place(catalog, attempt, job, path_leaf(name))))
		error = fail_errno("cannot complete checkpoint %s, which is dropped", name);
	close_if_open(job);
	list_remove(&attempt->node);
	if (error) {
		catalog_throw_away(catalog, catalog->staging, attempt->name);
		return error;
	}
	catalog_notice(catalog, "completed checkpoint %s", name);
	reading_lift_ceiling(catalog, attempt->job, attempt->identity.attempt);
	directory_each(catalog->staging, supersede, &(struct successor){ catalog, attempt });
	catalog_prune(catalog, attempt->job);
	return 0;
}
