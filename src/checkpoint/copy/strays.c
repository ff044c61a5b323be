/* Compares the destination of a restore with the checkpoint, before anything is changed. */
#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/copy/copy.h"
#include "checkpoint/format/names.h"

#define NAMES_SHOWN 5

struct survey {
	struct copy *copy;
	bool heeds_other_ranks; /* which may be restored into the same directory */
	size_t top_bytes;
	struct entries *strays;
};

static const char *within(const struct survey *survey, const char *path)
{
	path += survey->top_bytes;
	return path + (*path == '/');
}

/* 1 if some rank has it. */
static int find_in_ranks(const struct survey *survey, const char *path)
{
	struct adv_checkpoint *checkpoint = survey->copy->restored;
	int result = 0;

	for (uint32_t rank = 0;
	     !result && survey->heeds_other_ranks && rank < checkpoint->identity.ranks; rank++) {
		const struct entries *entries;

		result = checkpoint_entries(checkpoint, rank, &entries)
				 ?: entries_hold(entries, path);
	}
	return result;
}

static int survey_directory(const struct survey *survey, const char *path);

/* Returns 1 if it stays, and 0 if it is a stray. A directory stays if anything in it does. */
static int survey_entry(const struct survey *survey, const char *path, mode_t mode)
{
	struct copy *copy = survey->copy;
	struct item *item = plan_find(&copy->plan, path);
	bool is_in_the_way = item && S_ISDIR(item->attributes.mode) != S_ISDIR(mode);
	struct entry stray = { .attributes.mode = (uint16_t)mode };
	int stays = item && !is_in_the_way;

	if (is_in_the_way && !copy_has(copy, ADV_COPY_DELETE))
		return fail(-ENOTEMPTY,
			    PATH_FORMAT
			    " is %s, but not in the checkpoint; give --delete to replace it",
			    path, S_ISDIR(mode) ? "a directory" : "a file or link");
	if (item)
		item->may_be_there = S_ISREG(mode);
	else if (copy_has(copy, ADV_COPY_MERGE) ||
		 plan_excludes(&copy->plan, within(survey, path), S_ISDIR(mode)) ||
		 !strcmp(within(survey, path), "lost+found"))
		return 1;
	else
		stays = find_in_ranks(survey, within(survey, path));
	if (stays >= 0 && S_ISDIR(mode))
		stays = survey_directory(survey, path) ?: stays;
	if (stays < 0 || (stays && !is_in_the_way))
		return stays;
	stray.path = strdup(path);
	return stray.path ? entries_add(survey->strays, &stray) : fail_no_memory();
}

/* Returns 1 if anything in it stays. */
static int survey_directory(const struct survey *survey, const char *path)
{
	struct entries entries;
	int stays = side_list(&survey->copy->to, path, 0, &entries);

	for (size_t i = 0; stays >= 0 && i < entries.count; i++) {
		char *inner = path_join(path, entries.at[i].path);

		stays = (inner ? survey_entry(survey, inner, entries.at[i].attributes.mode)
			       : fail_no_memory())
				?: stays;
		free(inner);
	}
	entries_free(&entries);
	return stays == -ENOENT ? 0 : stays;
}

/* An empty directory mixes nothing in. */
static int refuse(const struct survey *survey, const char *top)
{
	char names[NAMES_SHOWN * 48 + 8] = "", *end = names;
	size_t count = 0;

	for (size_t i = 0; i < survey->strays->count; i++) {
		const struct entry *stray = &survey->strays->at[i];

		if (!S_ISDIR(stray->attributes.mode) && count++ < NAMES_SHOWN)
			end += sprintf(end, "%s'%.40s'", count > 1 ? ", " : "",
				       within(survey, stray->path));
	}
	if (!count)
		return 0;
	return fail(
		-ENOTEMPTY,
		"'%.120s' has %zu file%s that the checkpoint lacks: %s%s; give --delete to remove "
		"such files, or --merge to keep them",
		top, count, count > 1 ? "s" : "", names, count > NAMES_SHOWN ? ", ..." : "");
}

int copy_find_strays(struct copy *copy, bool of_all_ranks, const char *top, struct entries *strays)
{
	struct survey survey = { copy, !of_all_ranks, strlen(top), strays };
	int result = survey_directory(&survey, top);

	if (result < 0 || copy_has(copy, ADV_COPY_DELETE))
		return result < 0 ? result : 0;
	result = refuse(&survey, top);
	entries_free(strays);
	return result;
}
