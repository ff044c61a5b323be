/* Walks the sources of a copy, and follows or checks their links. */
#include <stdlib.h>

#include "checkpoint/copy/copy.h"
#include "checkpoint/format/names.h"

/* Makes the item what its link leads to. */
static int follow(const struct side *side, struct item *item)
{
	struct entry entry = { 0 };
	char *resolved = NULL;
	int error =
		side_resolve(side, item->from, 0, &resolved) ?: side_stat(side, resolved, &entry);

	if (!error) {
		free(item->from);
		free(item->target);
		item->from = resolved;
		item->target = resolved = NULL;
		item->attributes = entry.attributes;
	}
	free(resolved);
	entry_free(&entry);
	return error;
}

/* With links followed all paths are resolved, so a directory that holds itself shows by its name.
 */
static int check_loop(const struct plan *plan, const struct item *item, size_t top)
{
	for (size_t at = item->parent; S_ISDIR(item->attributes.mode);
	     at = plan->items[at].parent) {
		if (path_is_beneath(plan->items[at].from, item->from))
			return fail(-ELOOP,
				    "the link " PATH_FORMAT
				    " leads to a directory that holds it; --exclude it",
				    item->to);
		if (at == top)
			break;
	}
	return 0;
}

static int add_entry(struct copy *copy, size_t top, size_t parent, const struct entry *entry)
{
	struct plan *plan = &copy->plan;
	struct item item = item_of(entry, path_join(plan->items[parent].from, entry->path),
				   path_join(plan->items[parent].to, entry->path));
	const char *within = item.to ? item.to + strlen(plan->items[top].to) : "";
	int error = 0;

	item.parent = parent;
	if (S_ISLNK(item.attributes.mode) && item.from && item.to &&
	    copy_has(copy, ADV_COPY_FOLLOW_LINKS))
		error = follow(&copy->from, &item) ?: check_loop(plan, &item, top);
	if (plan_excludes(plan, within + (*within == '/'), S_ISDIR(item.attributes.mode))) {
		item_free(&item);
		return 0;
	}
	if (!error)
		return plan_add(plan, item);
	item_free(&item);
	return copy_bear(copy, error);
}

static int add_contents(struct copy *copy, size_t top, size_t parent)
{
	struct entries entries;
	int error = side_list(&copy->from, copy->plan.items[parent].from, 0, &entries);

	if (error) {
		entries_free(&entries);
		return parent == top ? error : copy_bear(copy, error);
	}
	for (size_t i = 0; !error && i < entries.count; i++)
		error = add_entry(copy, top, parent, &entries.at[i]);
	entries_free(&entries);
	return error;
}

int copy_add_source(struct copy *copy, const char *from, const char *to)
{
	bool is_recursive = copy_has(copy, ADV_COPY_RECURSIVE);
	bool follows = copy_has(copy, ADV_COPY_FOLLOW_LINKS);
	struct plan *plan = &copy->plan;
	size_t top = plan->count;
	struct entry entry;
	struct item item;
	int error = side_stat(&copy->from, from, &entry);

	item = item_of(&entry, strdup(from), strdup(to));
	item.parent = top;
	entry_free(&entry);
	if (!error && item.from &&
	    (follows ||
	     (S_ISLNK(item.attributes.mode) && !is_recursive && side_is_native(&copy->from))))
		error = follow(&copy->from, &item);
	if (error == -ENOENT && S_ISLNK(item.attributes.mode) && !strncmp(from, "/dev/fd/", 8))
		error = fail(-EINVAL, PATH_FORMAT " is a pipe; give its data as '-'", from);
	if (!error && S_ISDIR(item.attributes.mode) && !is_recursive && !copy->saved)
		error = fail(-EISDIR, PATH_FORMAT " is a directory; copy it with -r",
			     *from ? from : ".");
	if (error) {
		item_free(&item);
		return error;
	}
	error = plan_add(plan, item);
	for (size_t next = top; !error && next < plan->count; next++)
		if (S_ISDIR(plan->items[next].attributes.mode))
			error = add_contents(copy, top, next);
	return error;
}

/* The resolved paths of the sources that were named. */
static int find_tops(const struct plan *plan, struct entries *tops)
{
	int error = 0;

	for (size_t i = 0; !error && i < plan->count; i++) {
		const struct item *item = &plan->items[i];
		struct entry top = { 0 };

		if (item->parent == i && !item->is_stream && !item->target &&
		    (top.path = realpath(item->from, NULL)))
			error = entries_add(tops, &top);
	}
	return error;
}

/* A link to nothing, or to a device, loses no data. */
static bool leads_outside(const struct item *link, const struct entries *tops)
{
	char *resolved = realpath(link->from, NULL);
	struct stat status;
	bool is_outside = resolved && !stat(resolved, &status) &&
			  (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));

	for (size_t i = 0; is_outside && i < tops->count; i++)
		is_outside = !path_is_beneath(resolved, tops->at[i].path);
	free(resolved);
	return is_outside;
}

int copy_check_links(const struct copy *copy)
{
	struct entries tops = { 0 };
	int error = find_tops(&copy->plan, &tops);

	for (size_t i = 0; !error && i < copy->plan.count; i++) {
		const struct item *item = &copy->plan.items[i];

		if (item->target && leads_outside(item, &tops))
			error = fail(-EXDEV,
				     "the link '%.160s' leads outside the checkpoint, to '%.160s'; "
				     "give -L to "
				     "save the data there, or --keep-links to save only the link",
				     item->from, item->target);
	}
	entries_free(&tops);
	return error;
}
