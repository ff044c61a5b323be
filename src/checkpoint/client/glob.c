/* Expands a shell pattern by listing the server's directories, so that no shell ever sees it. */
#include <adverb/copy.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/client/side.h"
#include "checkpoint/format/names.h"

#define WILD "*?["

struct glob {
	struct side side;
	int (*visit)(void *context, const char *path);
	void *context;
	bool has_matched;
};

static bool is_absence(int error)
{
	return error == -ENOENT || error == -ENOTDIR || error == -ELOOP || error == -EACCES;
}

/* `given` is as the user wrote it. Visits it if it exists. */
static int try_path(struct glob *glob, const char *given)
{
	char path[PATH_ROOM];
	struct entry entry = { 0 };
	int result =
		side_settle_path(&glob->side, given, path) ?: side_stat(&glob->side, path, &entry);

	entry_free(&entry);
	if (result)
		return is_absence(result) ? 0 : result;
	glob->has_matched = true;
	return glob->visit(glob->context, given);
}

/* The first `fixed` bytes are names already, and no pattern. */
static int expand(struct glob *glob, const char *pattern, size_t fixed)
{
	const char *start = strpbrk(pattern + fixed, WILD), *rest;
	char name[PATH_ROOM], path[PATH_ROOM];
	struct entries entries = { 0 };
	int result, length;

	if (!start)
		return try_path(glob, pattern);
	rest = strchrnul(start, '/');
	while (start > pattern && start[-1] != '/')
		start--;
	length = (int)(start - pattern);
	snprintf(name, sizeof(name), "%.*s.", length, pattern);
	result = side_settle_path(&glob->side, name, path)
			 ?: side_list(&glob->side, path, 0, &entries);
	snprintf(name, sizeof(name), "%.*s", (int)(rest - start), start);
	for (size_t i = 0; !result && i < entries.count; i++) {
		const struct entry *entry = &entries.at[i];
		char *next;

		if ((*rest && S_ISREG(entry->attributes.mode)) ||
		    fnmatch(name, entry->path, FNM_PERIOD))
			continue;
		if (asprintf(&next, "%.*s%s%s", length, pattern, entry->path, rest) < 0) {
			result = fail_no_memory();
			break;
		}
		result = expand(glob, next, (size_t)length + strlen(entry->path));
		free(next);
	}
	length = (int)entries.count;
	entries_free(&entries);
	return !length && is_absence(result) ? 0 : result;
}

int adv_store_glob(struct adv_store *store, const char *pattern,
		   int (*visit)(void *context, const char *path), void *context)
{
	struct glob glob = { { .store = store }, visit, context, false };
	int result = strpbrk(pattern, WILD) ? try_path(&glob, pattern) : 0;

	if (!result && !glob.has_matched && strpbrk(pattern, WILD))
		result = expand(&glob, pattern, 0);
	return result || glob.has_matched ? result : visit(context, pattern);
}
