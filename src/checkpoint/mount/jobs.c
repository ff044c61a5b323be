/*
 * Shows a job's checkpoints as @JOB/NUMBER/RANK/..., from their manifests. A checkpoint is held on
 * the server only for a moment, so that the kernel's cache of names never keeps it from being
 * removed.
 */
#include <inttypes.h>
#include <stdio.h>

#include "checkpoint/client/checkpoint.h"
#include "checkpoint/format/names.h"
#include "checkpoint/mount/mount.h"

#define LATEST "latest"
#define DIRECTORY_MODE (S_IFDIR | 0555)

/* Where a node is. Such nodes are never renamed, so their parents and names need no lock. */
struct place {
	struct adv_mount *mount;
	const char *job;
	struct node *checkpoint, *rank;
	uint64_t number, rank_number;
	char path[PATH_ROOM]; /* RANK/... */
	const char *member; /* within `path` */
};

static bool parse(const char *name, uint64_t *number)
{
	return number_parse(name, &name, number) && !*name;
}

static int locate(struct adv_mount *mount, struct node *node, const char *name, struct place *place)
{
	char whole[PATH_ROOM];
	int error = node_path(mount, node, name, whole);
	const char *rest = strchrnul(whole, '/');

	*place = (struct place){ .mount = mount };
	rest = *rest ? strchrnul(rest + 1, '/') : rest;
	snprintf(place->path, sizeof(place->path), "%s", rest + !!*rest);
	place->member = strchrnul(place->path, '/');
	place->member += !!*place->member;
	for (; node->kind != NODE_JOB; node = node->parent)
		if (node->kind == NODE_CHECKPOINT && parse(node->name, &place->number))
			place->checkpoint = node;
		else if (node->kind == NODE_RANK && parse(node->name, &place->rank_number))
			place->rank = node;
	place->job = node->name + 1;
	return error;
}

static int check_attempt(const struct place *place, uint64_t attempt)
{
	if (node_facts(place->mount, place->checkpoint).inode == attempt)
		return 0;
	return fail(-ESTALE, "checkpoint %" PRIu64 " of %s has been replaced", place->number,
		    place->job);
}

static int load_rank(const struct side *side, void *context)
{
	const struct place *place = context;
	struct adv_checkpoint *checkpoint = NULL;
	const struct entries *entries;
	int error = adv_checkpoint_open(side->store, place->job, place->number, NULL, &checkpoint);

	if (!error && !(error = check_attempt(place, checkpoint->identity.attempt)) &&
	    !(error = checkpoint_entries(checkpoint, (uint32_t)place->rank_number, &entries))) {
		place->rank->entries = *entries;
		place->rank->is_loaded = true;
		checkpoint->manifests[place->rank_number].entries = (struct entries){ 0 };
	}
	adv_checkpoint_close(checkpoint);
	return error;
}

/* For a node within a rank. Afterwards the rank's entries do not change. */
static int locate_member(struct adv_mount *mount, struct node *node, const char *name,
			 struct place *place)
{
	int error = locate(mount, node, name, place);

	if (error || !place->rank)
		return error ?: -EINVAL;
	pthread_mutex_lock(&place->rank->file_lock);
	error = place->rank->is_loaded ? 0 : link_use(mount, true, load_rank, place);
	pthread_mutex_unlock(&place->rank->file_lock);
	return error;
}

struct survey {
	const char *job;
	struct entries *names; /* or NULL */
	uint64_t count, sum;
	int64_t committed_s;
	bool has_latest; /* one is not marked bad, though it may be damaged */
};

static int add_checkpoint(void *context, const struct adv_checkpoint_info *info)
{
	struct survey *survey = context;
	uint64_t key[] = { survey->sum, info->number, info->attempt };
	char name[24];

	survey->count++;
	survey->has_latest |= !(info->state & ADV_CHECKPOINT_BAD);
	if (info->state & (ADV_CHECKPOINT_DAMAGED | ADV_CHECKPOINT_BAD))
		return 0;
	survey->sum = checksum_of(key, sizeof(key)).low;
	survey->committed_s = info->committed_s;
	snprintf(name, sizeof(name), "%" PRIu64, info->number);
	return survey->names ? entries_add_name(survey->names, name, sizeof(name), S_IFDIR) : 0;
}

static int survey_job(const struct side *side, void *context)
{
	struct survey *survey = context;

	*survey = (struct survey){ .job = survey->job, .names = survey->names };
	return adv_checkpoint_list(side->store, survey->job, add_checkpoint, survey);
}

int job_describe(struct adv_mount *mount, const char *job, struct facts *facts)
{
	struct survey survey = { .job = job };
	int error = link_use(mount, true, survey_job, &survey);

	*facts = (struct facts){ { .modified_s = survey.committed_s, .mode = DIRECTORY_MODE },
				 .links = 1 };
	return error || survey.count ? error : fail(-ENOENT, "job %s has no checkpoint", job);
}

static int hold(const struct side *side, const struct place *place, uint16_t *handle,
		struct reply *reply)
{
	struct request request = { .op = OP_RESTORE,
				   .path = place->job,
				   .identity.number = place->number };
	int error = store_open_handle(side->store, &request, reply);

	*handle = request.handle;
	return error;
}

struct inquiry {
	const struct place *place;
	struct facts *facts;
};

static int describe_checkpoint(const struct side *side, void *context)
{
	const struct inquiry *inquiry = context;
	struct reply reply;
	uint16_t handle;
	int error = hold(side, inquiry->place, &handle, &reply);

	if (error)
		return error;
	store_close_handle(side->store, handle);
	*inquiry->facts =
		(struct facts){ reply.attributes, reply.identity.attempt, reply.identity.ranks };
	inquiry->facts->attributes.mode = DIRECTORY_MODE;
	return 0;
}

static int look_up_in_job(struct adv_mount *mount, struct node *job, const char *name,
			  enum node_kind *kind, struct facts *facts)
{
	struct survey survey = { .job = job->name + 1 };
	struct place place = { .job = survey.job };
	int error;

	*kind = parse(name, &place.number) ? NODE_CHECKPOINT : NODE_LATEST;
	if (*kind == NODE_CHECKPOINT)
		return link_use(mount, true, describe_checkpoint,
				&(struct inquiry){ &place, facts });
	if (strcmp(name, LATEST) != 0)
		return -ENOENT;
	error = link_use(mount, true, survey_job, &survey);
	*facts = (struct facts){ { .modified_s = survey.committed_s, .mode = S_IFLNK | 0777 },
				 .links = 1 };
	/* If there are only damaged ones, that must be an error, and not look like a first run. */
	return error || survey.has_latest ? error : -ENOENT;
}

int job_look_up(struct adv_mount *mount, struct node *parent, const char *name,
		enum node_kind *kind, struct facts *facts)
{
	const struct entry *entry;
	struct place place;
	uint64_t rank;
	int error;

	if (parent->kind == NODE_JOB)
		return look_up_in_job(mount, parent, name, kind, facts);
	*facts = node_facts(mount, parent);
	*kind = parent->kind == NODE_CHECKPOINT ? NODE_RANK : NODE_STORED;
	if (*kind == NODE_RANK)
		return parse(name, &rank) && rank < facts->links ? 0 : -ENOENT;
	error = locate_member(mount, parent, name, &place);
	if (error || !entries_hold(&place.rank->entries, place.member))
		return error ?: -ENOENT;
	entry = entries_find(&place.rank->entries, place.member);
	if (entry)
		facts->attributes = entry->attributes;
	facts->links = 1;
	return 0;
}

static int list_members(struct adv_mount *mount, struct node *node, struct entries *names)
{
	struct place place;
	int error = locate_member(mount, node, NULL, &place);

	for (size_t i = 0; !error && i < place.rank->entries.count; i++) {
		const struct entry *entry = &place.rank->entries.at[i];
		const char *name = entry->path + strlen(place.member);

		if (!path_is_beneath(entry->path, place.member) || !*name)
			continue;
		name += *name == '/';
		error = entries_add_name(names, name, strcspn(name, "/"),
					 strchr(name, '/') ? S_IFDIR : entry->attributes.mode);
	}
	return error;
}

int job_list(struct adv_mount *mount, struct node *node, struct entries *entries)
{
	int error = 0;

	if (node->kind == NODE_JOB) {
		error = link_use(mount, true, survey_job,
				 &(struct survey){ .job = node->name + 1, .names = entries });
		return error || !entries->count
			       ? error
			       : entries_add_name(entries, LATEST, sizeof(LATEST), S_IFLNK);
	}
	if (node->kind != NODE_CHECKPOINT)
		return list_members(mount, node, entries);
	for (uint32_t rank = node_facts(mount, node).links; !error && rank--;) {
		char name[16];

		snprintf(name, sizeof(name), "%u", rank);
		error = entries_add_name(entries, name, sizeof(name), S_IFDIR);
	}
	return error;
}

struct search {
	struct adv_mount *mount;
	struct node *job;
};

/* The server reads all of a checkpoint to check it, so the answer holds while the list is the same.
 */
static int find_latest(const struct side *side, void *context)
{
	const struct search *search = context;
	struct node *job = search->job;
	struct survey survey = { .job = job->name + 1 };
	struct adv_checkpoint *checkpoint;
	int error = survey_job(side, &survey);

	if (error || (survey.sum && survey.sum == job->listed))
		return error;
	error = adv_checkpoint_open(side->store, survey.job, ADV_CHECKPOINT_LATEST, NULL,
				    &checkpoint);
	if (error)
		return error;
	job->latest = checkpoint->info.number;
	job->listed = survey.sum;
	if (checkpoint->fallback)
		mount_notice(search->mount, "falling back to checkpoint %" PRIu64 ": %s",
			     job->latest, checkpoint->fallback);
	adv_checkpoint_close(checkpoint);
	return 0;
}

int job_read_link(struct adv_mount *mount, struct node *node, char target[PATH_ROOM])
{
	const struct entry *entry;
	struct place place;
	int error;

	if (node->kind == NODE_LATEST) {
		pthread_mutex_lock(&node->parent->file_lock);
		error = link_use(mount, true, find_latest, &(struct search){ mount, node->parent });
		snprintf(target, PATH_ROOM, "%" PRIu64, node->parent->latest);
		pthread_mutex_unlock(&node->parent->file_lock);
		return error;
	}
	error = locate_member(mount, node, NULL, &place);
	entry = error ? NULL : entries_find(&place.rank->entries, place.member);
	if (!entry || !entry->target)
		return error ?: -EINVAL;
	snprintf(target, PATH_ROOM, "%s", entry->target);
	return 0;
}

int job_open(struct adv_mount *mount, struct node *node, const struct side *side, uint16_t *handle,
	     const struct entry **entry)
{
	struct place place;
	struct request request = { .op = OP_OPEN, .path = place.path };
	struct reply reply;
	int error = locate_member(mount, node, NULL, &place)
			    ?: hold(side, &place, &request.base, &reply);

	if (error)
		return error;
	*entry = entries_find(&place.rank->entries, place.member);
	error = check_attempt(&place, reply.identity.attempt)
			?: store_open_handle(side->store, &request, NULL);
	store_close_handle(side->store, request.base);
	*handle = request.handle;
	return error == -ENOENT ? fail(-EBADMSG, "the checkpoint is damaged: %s", adv_last_error())
				: error;
}
