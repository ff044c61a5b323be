/* What a copy is to do, listed before anything is changed. */
#pragma once
#include "checkpoint/client/side.h"

struct item {
	char *from, *to; /* "-" in `from` is standard input */
	char *target; /* of a link */
	char *staged; /* where a restore puts it first; else NULL */
	struct attributes attributes;
	const struct entry *stored; /* in the manifest of the checkpoint that it comes from */
	uint32_t rank; /* of that manifest */
	size_t parent; /* in a tree, until the plan is sorted: the position of its directory */
	bool is_stream;
	bool is_implied; /* a directory whose mode and time are not the copy's to set */
	bool is_new; /* a directory that the copy made */
	bool may_be_there, is_there; /* a file that the destination has already */
};

struct plan {
	struct item *items;
	size_t count, room;
	const char *const *excludes;
};

/* The plan owns the item's texts from now on, whatever the outcome. */
int plan_add(struct plan *plan, struct item item);
struct item item_of(const struct entry *entry, char *from, char *to);
void item_free(struct item *item);

int plan_add_stream(struct plan *plan, const char *to);
/* Adds one entry of a rank, to become `to`. */
int plan_add_stored(struct plan *plan, uint32_t rank, const struct entry *entry, const char *to);
/* Adds the rank's directory `top`, or all for "", with the directories that its entries imply. */
int plan_add_rank(struct plan *plan, uint32_t rank, const struct entries *entries, const char *top,
		  const char *to);
int plan_add_implied(struct plan *plan, const char *path, const char *to);

/* Whether a path within a tree is to be left out, or a directory on the way to it. */
bool plan_excludes(const struct plan *plan, const char *path, bool is_directory);

/* Sorts by destination, so that a directory precedes what it holds. Refuses two for one name. */
int plan_sort(struct plan *plan);
/* These two need a sorted plan. */
struct item *plan_find(const struct plan *plan, const char *to);
/* Whether the copy made the item's directory, so that nothing can be there. */
bool plan_is_in_new_directory(const struct plan *plan, const struct item *item);

void plan_free(struct plan *plan);
