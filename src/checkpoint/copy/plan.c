/* Collects, filters and sorts the items of a copy. */
#include "checkpoint/copy/plan.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/format/names.h"

void item_free(struct item *item)
{
	free(item->from);
	free(item->to);
	free(item->target);
	free(item->staged);
}

static int not_copied(const char *path)
{
	return fail(-EINVAL,
		    PATH_FORMAT
		    " is a device, FIFO or socket, which is not copied; give data from a "
		    "pipe as '-', or --exclude it",
		    path);
}

int plan_add(struct plan *plan, struct item item)
{
	mode_t mode = item.attributes.mode;
	struct item *items = NULL;
	int error = 0;

	if (item.from && item.to && (item.target || !S_ISLNK(mode)))
		items = array_grow(plan->items, plan->count, &plan->room, sizeof(item));
	plan->items = items ?: plan->items;
	if (!items)
		error = fail_no_memory();
	else if (strlen(item.to) > PATH_BYTES_MAX)
		error = path_check(item.to, PATH_BYTES_MAX);
	else if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode))
		error = not_copied(item.from);
	if (error)
		item_free(&item);
	else
		items[plan->count++] = item;
	return error;
}

struct item item_of(const struct entry *entry, char *from, char *to)
{
	return (struct item){ .from = from,
			      .to = to,
			      .target = entry->target ? strdup(entry->target) : NULL,
			      .attributes = entry->attributes };
}

static bool matches(const char *given, const char *path, bool is_directory)
{
	size_t length = strlen(given);
	char pattern[PATH_ROOM];

	if (length && given[length - 1] == '/' && (length--, !is_directory))
		return false;
	snprintf(pattern, sizeof(pattern), "%.*s", (int)min_u64(length, PATH_BYTES_MAX), given);
	if (*pattern == '/' || !strncmp(pattern, "./", 2))
		return !fnmatch(strchr(pattern, '/') + 1, path, FNM_PATHNAME);
	while (fnmatch(pattern, path, FNM_PATHNAME)) {
		path = strchr(path, '/');
		if (!path++)
			return false;
	}
	return true;
}

bool plan_excludes(const struct plan *plan, const char *path, bool is_directory)
{
	char part[PATH_ROOM], *slash;

	if (!plan->excludes || !*path)
		return false;
	snprintf(part, sizeof(part), "%s", path);
	for (;; *slash = '\0', is_directory = true) {
		for (const char *const *pattern = plan->excludes; *pattern; pattern++)
			if (matches(*pattern, part, is_directory))
				return true;
		slash = strrchr(part, '/');
		if (!slash)
			return false;
	}
}

int plan_add_stream(struct plan *plan, const char *to)
{
	return plan_add(plan, (struct item){ .from = strdup("-"),
					     .to = strdup(to),
					     .attributes = attributes_new(S_IFREG | 0600),
					     .is_stream = true });
}

int plan_add_implied(struct plan *plan, const char *path, const char *to)
{
	return plan_add(plan, (struct item){ .from = strdup(path),
					     .to = path_join(to, path),
					     .attributes.mode = S_IFDIR | 0777,
					     .is_implied = true });
}

/*
 * Each directory on the way is made, or found to be no link, before anything is written beneath it.
 * Names are sorted, so those that `previous` shares have been added. `skipped` bytes are the top's.
 */
static int add_parents(struct plan *plan, const struct entries *entries, const char *path,
		       size_t skipped, const char *previous, const char *to)
{
	char parent[PATH_BYTES_MAX + 1];
	int error = 0;

	for (const char *slash = strchr(path + skipped, '/'); slash && !error;
	     slash = strchr(slash + 1, '/')) {
		size_t length = (size_t)(slash - path);
		const struct entry *listed;

		if (!strncmp(previous, path, length + 1))
			continue;
		*(char *)mempcpy(parent, path, length) = '\0';
		listed = entries_find(entries, parent);
		if (!listed || !S_ISDIR(listed->attributes.mode))
			error = plan_add_implied(plan, parent + skipped, to);
	}
	return error;
}

int plan_add_stored(struct plan *plan, uint32_t rank, const struct entry *entry, const char *to)
{
	struct item item = item_of(entry, strdup(entry->path), strdup(to));

	item.stored = entry;
	item.rank = rank;
	return plan_add(plan, item);
}

int plan_add_rank(struct plan *plan, uint32_t rank, const struct entries *entries, const char *top,
		  const char *to)
{
	const struct entry *own = entries_find(entries, top);
	int error = own ? plan_add_stored(plan, rank, own, to) : plan_add_implied(plan, "", to);
	size_t skipped = *top ? strlen(top) + 1 : 0;
	const char *previous = "";

	for (size_t i = 0; !error && i < entries->count; i++) {
		const struct entry *entry = &entries->at[i];
		char *path;

		if (entry == own || !path_is_beneath(entry->path, top) ||
		    plan_excludes(plan, entry->path + skipped, S_ISDIR(entry->attributes.mode)))
			continue;
		path = path_join(to, entry->path + skipped);
		error = path ? plan_add_stored(plan, rank, entry, path) : fail_no_memory();
		error = error ?: add_parents(plan, entries, entry->path, skipped, previous, to);
		previous = entry->path;
		free(path);
	}
	return error;
}

static int by_destination(const void *a, const void *b)
{
	return strcmp(((const struct item *)a)->to, ((const struct item *)b)->to);
}

int plan_sort(struct plan *plan)
{
	if (plan->count)
		qsort(plan->items, plan->count, sizeof(*plan->items), by_destination);
	for (size_t i = 1; i < plan->count; i++) {
		const struct item *item = &plan->items[i];

		if (!by_destination(item - 1, item) &&
		    !(S_ISDIR(item[-1].attributes.mode) && S_ISDIR(item->attributes.mode)))
			return fail(-EEXIST, "'%.150s' and '%.150s' would both become '%.150s'",
				    item[-1].from, item->from, item->to);
	}
	return 0;
}

struct item *plan_find(const struct plan *plan, const char *to)
{
	return bsearch(&(struct item){ .to = (char *)to }, plan->items, plan->count,
		       sizeof(*plan->items), by_destination);
}

bool plan_is_in_new_directory(const struct plan *plan, const struct item *item)
{
	const char *slash = strrchr(item->to, '/');
	char path[PATH_BYTES_MAX + 1];
	const struct item *parent;

	if (!slash)
		return false;
	*(char *)mempcpy(path, item->to, (size_t)(slash - item->to)) = '\0';
	parent = plan_find(plan, path);
	return parent && parent->is_new;
}

void plan_free(struct plan *plan)
{
	for (size_t i = 0; i < plan->count; i++)
		item_free(&plan->items[i]);
	free(plan->items);
}
