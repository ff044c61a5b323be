/*
 * Restores into a directory wholly or not at all. The files arrive in a hidden directory there, the
 * stage, under names that follow from their own, so that a restore that was killed goes on. Then
 * renames put them in place, and what they displace goes to the stage, until the last has worked.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "checkpoint/copy/copy.h"
#include "checkpoint/format/names.h"
#include "checkpoint/store/files.h"
#include "checkpoint/store/partial.h"

#define LOCK_NAME "lock"
#define LOCK_WAIT_MS 2000

/* One change to the destination, and what it takes to undo it. */
struct step {
	enum { STEP_DISPLACED, STEP_ADDED, STEP_MADE, STEP_UNLOCKED } kind;
	char *path;
	char backup[PARTIAL_NAME_BYTES]; /* STEP_DISPLACED */
	mode_t mode; /* STEP_UNLOCKED */
};

struct swap {
	struct copy *copy;
	char *stage_path;
	int stage, lock;
	struct step *steps;
	size_t count, room;
};

/* Comes before the change, so that none goes unrecorded. Undoing one not made does no harm. */
static struct step *record(struct swap *swap, struct step step, const char *path)
{
	struct step *steps = array_grow(swap->steps, swap->count, &swap->room, sizeof(step));

	swap->steps = steps ?: swap->steps;
	if (!steps || !(step.path = strdup(path)))
		return NULL;
	steps[swap->count] = step;
	return &steps[swap->count++];
}

/* Returns whether all came back. */
static bool undo(const struct swap *swap, size_t from)
{
	bool is_whole = true;

	for (size_t i = swap->count; i-- > from;) {
		const struct step *step = &swap->steps[i];

		if (step->kind == STEP_DISPLACED)
			is_whole &= !renameat(swap->stage, step->backup, AT_FDCWD, step->path) ||
				    errno == ENOENT;
		else if (step->kind == STEP_UNLOCKED)
			chmod(step->path, step->mode);
		else
			unlinkat(AT_FDCWD, step->path, step->kind == STEP_MADE ? AT_REMOVEDIR : 0);
	}
	return is_whole;
}

/* The functions from here to swap_all() return -1 and set errno. */
static int unlock_directory(struct swap *swap, const char *path)
{
	struct stat status;

	if (lstat(path, &status))
		return -1;
	if (!S_ISDIR(status.st_mode)) {
		errno = ENOTDIR;
		return -1;
	}
	if (!(~status.st_mode & S_IRWXU))
		return 0;
	if (!record(swap, (struct step){ STEP_UNLOCKED, .mode = status.st_mode & ALLPERMS }, path))
		return -1;
	chmod(path, (status.st_mode & ALLPERMS) | S_IRWXU);
	return 0;
}

static int make_directory(struct swap *swap, struct item *item)
{
	if (mkdir(item->to, (item->attributes.mode & ACCESSPERMS) | S_IRWXU))
		return errno == EEXIST ? unlock_directory(swap, item->to) : -1;
	item->is_new = true;
	return record(swap, (struct step){ .kind = STEP_MADE }, item->to) ? 0 : -1;
}

/* A second link keeps the name from ever being missing, where the file system has links. */
static int displace(struct swap *swap, const char *path, bool is_replaced)
{
	struct step *step = record(swap, (struct step){ .kind = STEP_DISPLACED }, path);

	if (!step)
		return -1;
	partial_unique_name(step->backup);
	if ((is_replaced && !linkat(AT_FDCWD, path, swap->stage, step->backup, 0)) ||
	    !renameat(AT_FDCWD, path, swap->stage, step->backup))
		return 0;
	if (is_replaced && errno == ENOENT)
		step->kind = STEP_ADDED;
	return errno == ENOENT ? 0 : -1;
}

static int remove_stray(struct swap *swap, const struct entry *stray)
{
	char parent[PATH_ROOM];

	snprintf(parent, sizeof(parent), "%.*s.", (int)(path_leaf(stray->path) - stray->path),
		 stray->path);
	if (unlock_directory(swap, parent) ||
	    (S_ISDIR(stray->attributes.mode) && unlock_directory(swap, stray->path)))
		return errno == ENOENT ? 0 : -1;
	return displace(swap, stray->path, false);
}

static int place(struct swap *swap, struct item *item)
{
	if (S_ISDIR(item->attributes.mode))
		return make_directory(swap, item);
	if (item->is_there)
		return 0;
	return displace(swap, item->to, true)
		       ?: renameat(swap->stage, path_leaf(item->staged), AT_FDCWD, item->to);
}

static int swap_all(struct swap *swap, const struct entries *strays)
{
	const struct plan *plan = &swap->copy->plan;

	for (size_t i = 0; i < strays->count; i++)
		if (remove_stray(swap, &strays->at[i]))
			return fail_errno("cannot remove " PATH_FORMAT, strays->at[i].path);
	for (size_t i = 1; i < plan->count; i++)
		if (place(swap, &plan->items[i]))
			return fail_errno("cannot put " PATH_FORMAT " in place", plan->items[i].to);
	return 0;
}

static int open_stage(struct swap *swap, const char *top, const char *name)
{
	struct stat status;

	close_if_open(swap->stage);
	close_if_open(swap->lock);
	free(swap->stage_path);
	swap->stage = swap->lock = -1;
	swap->stage_path = path_join(top, name);
	if (!swap->stage_path ||
	    (swap->stage = directory_make(AT_FDCWD, swap->stage_path, 0700)) < 0 ||
	    fstat(swap->stage, &status) || !is_own_file(swap->stage, &status))
		return -1;
	swap->lock = openat(swap->stage, LOCK_NAME, O_RDWR | O_CREAT | OPEN_FILE, 0600);
	if (swap->lock < 0 || (file_lock(swap->lock, LOCK_WAIT_MS) && errno != ENOLCK))
		return -1;
	/* Its last holder may have removed it meanwhile. */
	return fstat(swap->lock, &status) || !status.st_nlink ? -1 : 0;
}

static int make_stage(struct swap *swap, const char *top, uint32_t rank)
{
	char name[PARTIAL_NAME_BYTES], text[32];

	snprintf(text, sizeof(text), "rank/%u", rank);
	partial_name_for(name, text);
	if (!open_stage(swap, top, name))
		return 0;
	partial_unique_name(name);
	return open_stage(swap, top, name) ? fail_errno("cannot write in " PATH_FORMAT, top) : 0;
}

static int remove_unless_lock(void *context, int stage, const char *name)
{
	(void)context;
	if (strcmp(name, LOCK_NAME) != 0)
		tree_remove(stage, name, NULL);
	return 0;
}

/* NFS keeps a file that is open, so the lock is closed before its directory can go. */
static void remove_stage(struct swap *swap)
{
	if (swap->stage < 0)
		return;
	directory_each(swap->stage, remove_unless_lock, NULL);
	unlinkat(swap->stage, LOCK_NAME, 0);
	close_if_open(swap->lock);
	swap->lock = -1;
	rmdir(swap->stage_path);
}

static int name_staged(const struct swap *swap, size_t top_bytes)
{
	const struct plan *plan = &swap->copy->plan;

	for (struct item *item = plan->items + 1; item < plan->items + plan->count; item++) {
		const char *within = item->to + top_bytes + (item->to[top_bytes] == '/');
		struct checksum sum = checksum_of(within, strlen(within));

		if (asprintf(&item->staged, "%s/%016jx%016jx", swap->stage_path,
			     (uintmax_t)sum.high, (uintmax_t)sum.low) < 0) {
			item->staged = NULL;
			return fail_no_memory();
		}
	}
	return 0;
}

int copy_swap_in(struct copy *copy, uint32_t rank, const char *top, const struct entries *strays)
{
	struct swap swap = { .copy = copy, .stage = -1, .lock = -1 };
	struct item *first = copy->plan.items;
	int error = make_directory(&swap, first)
			    ? fail_errno("cannot make the directory " PATH_FORMAT, top)
			    : 0;
	size_t own_steps = swap.count;

	/* A directory that was there stays as its owner made it. */
	first->is_implied |= !first->is_new;
	error = error ?: make_stage(&swap, top, rank) ?: name_staged(&swap, strlen(top)) ?: copy_move_files(copy) ?: swap_all(&swap, strays);
	if (!error || undo(&swap, own_steps))
		remove_stage(&swap);
	else
		error_set("%s; not all could be put back, and the rest is in '%.160s'",
			  adv_last_error(), swap.stage_path);
	for (size_t i = own_steps; i < swap.count; i++)
		free(swap.steps[i].path);
	swap.count = own_steps;
	if (error || !first->is_new)
		undo(&swap, 0);
	while (swap.count)
		free(swap.steps[--swap.count].path);
	close_if_open(swap.stage);
	close_if_open(swap.lock);
	free(swap.stage_path);
	free(swap.steps);
	return error;
}
