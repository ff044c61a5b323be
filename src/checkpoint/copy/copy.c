/* The four kinds of copy: where each source goes. */
#include "checkpoint/copy/copy.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/format/names.h"
#include "common/options.h"

#define KNOWN_FLAGS (2 * ADV_COPY_DRY_RUN - 1)

static int check_flags(uint64_t flags)
{
	if (flags & ADV_COPY_DELETE && flags & ADV_COPY_MERGE)
		return fail(-EINVAL, "give --delete or --merge, not both");
	if (flags & ADV_COPY_FOLLOW_LINKS && flags & ADV_COPY_KEEP_LINKS)
		return fail(-EINVAL, "give -L or --keep-links, not both");
	return option_check_flags(flags, "flags", KNOWN_FLAGS);
}

static int copy_new(struct adv_store *store, bool to_server, const struct adv_copy_options *given,
		    struct copy **result)
{
	struct adv_copy_options options;
	struct copy *copy;
	int error = options_copy(&options, sizeof(options), given) ?: check_flags(options.flags);

	if (error)
		return error;
	copy = calloc(1, sizeof(*copy));
	if (!copy)
		return fail_no_memory();
	copy->store = copy->from.store = copy->to.store = store;
	copy->options = options;
	copy->plan.excludes = options.excludes;
	session_start(&copy->local, NULL, -1, -1);
	(to_server ? &copy->from : &copy->to)->local = &copy->local;
	*result = copy;
	return 0;
}

static int copy_end(struct copy *copy, int error)
{
	session_end(&copy->local);
	plan_free(&copy->plan);
	free(copy);
	return error;
}

static bool is_pipe(const struct side *side, const char *path)
{
	return side->local && !strcmp(path, "-");
}

static bool ends_with_slash(const char *path)
{
	return *path && !*path_leaf(path);
}

/* The name that a source gets in a directory; "" for one like ".", whose contents go there. */
static void name_of(const char *given, char name[NAME_MAX + 1])
{
	char path[PATH_ROOM];

	snprintf(path, sizeof(path), "%s", given);
	path_strip_slashes(path);
	snprintf(name, NAME_MAX + 1, "%.*s", NAME_MAX, path_leaf(path));
	if (!strcmp(name, ".") || !strcmp(name, ".."))
		*name = '\0';
}

static void parent_of(const struct side *side, const char *path, char parent[PATH_ROOM])
{
	int length = (int)(path_leaf(path) - path);

	if (side_is_native(side))
		snprintf(parent, PATH_ROOM, "%.*s.", length, path);
	else
		snprintf(parent, PATH_ROOM, "%.*s", length ? length - 1 : 0, path);
}

enum { FOUND_DIRECTORY = 1, FOUND_MARKED };

/*
 * Returns 0 if it is no directory, one of the above, or an error. A native path of a directory gets
 * a slash at its end, as it may be a link.
 */
static int find_directory(const struct side *side, char path[PATH_ROOM], uint64_t marker)
{
	struct request request = {
		.op = OP_STAT, .flags = marker ? REQUEST_MARKER : 0, .offset = marker, .path = path
	};
	struct entry entry;
	struct reply reply;
	int result;

	path_strip_slashes(path);
	if (side_is_native(side) && !ends_with_slash(path) && strlen(path) < PATH_BYTES_MAX)
		memcpy(path + strlen(path), "/", 2);
	result = side_describe(side, &request, &entry, &reply) ?: S_ISDIR(entry.attributes.mode);
	entry_free(&entry);
	if (result == FOUND_DIRECTORY)
		return reply.flags & REPLY_MARKED ? FOUND_MARKED : FOUND_DIRECTORY;
	path_strip_slashes(path);
	return result == -ENOENT || (result == -ENOTDIR && side_is_native(side)) ? 0 : result;
}

/* Makes each directory that a slash follows in `given`, durably. */
static int make_parents(struct copy *copy, const char *given)
{
	char part[PATH_ROOM], path[PATH_ROOM], parent[PATH_ROOM];
	int result = 0;

	if (!copy_has(copy, ADV_COPY_MAKE_PARENTS) || copy_has(copy, ADV_COPY_DRY_RUN) || !*given)
		return 0;
	for (const char *slash = strchr(given + 1, '/'); slash && result >= 0;
	     slash = strchr(slash + 1, '/')) {
		snprintf(part, sizeof(part), "%.*s", (int)(slash - given), given);
		result = side_settle_path(&copy->to, part, path)
				 ?: find_directory(&copy->to, path, 0);
		if (result)
			continue;
		parent_of(&copy->to, path, parent);
		result = side_call(&copy->to,
				   &(struct request){
					   .op = OP_MKDIR, .attributes.mode = 0777, .path = path },
				   NULL, NULL)
				 ?: side_call(&copy->to,
					      &(struct request){ .op = OP_SETTLE, .path = parent },
					      NULL, NULL);
	}
	return result < 0 ? result : 0;
}

/* From the member of a rank, which is `given`, to `to`. */
static int add_member(struct copy *copy, const char *given, const char *to)
{
	const struct entries *entries;
	const struct entry *entry;
	char path[PATH_ROOM];
	int error = path_normalize(given, path)
			    ?: checkpoint_entries(copy->restored, copy->rank, &entries);

	if (error)
		return error;
	entry = entries_find(entries, path);
	if (entry && !S_ISDIR(entry->attributes.mode))
		return plan_add_stored(&copy->plan, copy->rank, entry, to);
	if (!entries_hold(entries, path))
		return fail(-ENOENT, "rank %u has no " PATH_FORMAT, copy->rank, path);
	if (!copy_has(copy, ADV_COPY_RECURSIVE))
		return fail(-EISDIR, PATH_FORMAT " is a directory; copy it with -r", path);
	return plan_add_rank(&copy->plan, copy->rank, entries, path, to);
}

static int add_source(struct copy *copy, const char *given, const char *destination, bool into)
{
	char from[PATH_ROOM], name[NAME_MAX + 1] = "stdin", *to;
	int error = side_settle_path(&copy->from, given, from);

	if (error)
		return error;
	if (!is_pipe(&copy->from, given))
		name_of(side_is_native(&copy->from) ? from : given, name);
	else if (into && !copy->saved)
		return fail(-EISDIR, "standard input has no name; give the file's whole path");
	to = path_join(destination, into ? name : "");
	if (!to)
		return fail_no_memory();
	if (copy->restored)
		error = add_member(copy, given, to);
	else
		error = is_pipe(&copy->from, given) ? plan_add_stream(&copy->plan, to)
						    : copy_add_source(copy, from, to);
	free(to);
	return error;
}

static int add_sources(struct copy *copy, const char *const *sources, const char *destination,
		       bool into)
{
	int error = 0;

	for (size_t i = 0; !error && sources[i]; i++)
		error = add_source(copy, sources[i], destination, into);
	return error;
}

static int require_sources(const char *const *sources)
{
	return sources && *sources ? 0 : fail(-EINVAL, "a copy needs a source");
}

/* The copy of one tree to a new name leaves a marker there, so that a second run does not nest. */
static uint64_t marker_for(const struct copy *copy, const char *const *sources)
{
	char name[NAME_MAX + 1];

	name_of(*sources, name);
	if (sources[1] || !*name || !copy_has(copy, ADV_COPY_RECURSIVE))
		return 0;
	return checksum_of(name, strlen(name)).low % FILE_BYTES_MAX + 1;
}

static int copy_paths(struct copy *copy, const char *const *sources, const char *given)
{
	char destination[PATH_ROOM], parent[PATH_ROOM];
	bool needs_directory;
	int found, error = require_sources(sources);

	if (error)
		return error;
	if (is_pipe(&copy->to, given)) {
		copy->to_output = true;
		return add_sources(copy, sources, "-", false) ?: copy_run(copy, NULL);
	}
	needs_directory = sources[1] || ends_with_slash(given);
	found = side_settle_path(&copy->to, given, destination)
			?: find_directory(&copy->to, destination, marker_for(copy, sources));
	if (found < 0)
		return found;
	if (found == FOUND_DIRECTORY ||
	    (!found && needs_directory && copy_has(copy, ADV_COPY_MAKE_PARENTS))) {
		snprintf(parent, sizeof(parent), "%.4095s/", destination);
		return add_sources(copy, sources, destination, true) ?: make_parents(copy, parent) ?: copy_run(copy, destination);
	}
	path_strip_slashes(destination);
	error = add_sources(copy, sources, destination, false);
	if (error)
		return error;
	if (S_ISDIR(copy->plan.items->attributes.mode) && !sources[1])
		copy->marker = marker_for(copy, sources);
	else if (needs_directory)
		return fail(-ENOTDIR,
			    "there is no directory " PATH_FORMAT " to copy into; --mkpath makes it",
			    given);
	parent_of(&copy->to, destination, parent);
	return make_parents(copy, destination) ?: copy_run(copy, parent);
}

int adv_copy_to_store(struct adv_store *store, const char *const *sources, const char *destination,
		      const struct adv_copy_options *options)
{
	struct copy *copy;
	int error = copy_new(store, true, options, &copy);

	return error ?: copy_end(copy, copy_paths(copy, sources, destination));
}

int adv_copy_from_store(struct adv_store *store, const char *const *sources,
			const char *destination, const struct adv_copy_options *options)
{
	struct copy *copy;
	int error = copy_new(store, false, options, &copy);

	return error ?: copy_end(copy, copy_paths(copy, sources, destination));
}

static int save(struct copy *copy, const char *const *sources)
{
	char only[PATH_ROOM];
	int error = require_sources(sources);

	if (error)
		return error;
	if (!sources[1] && !is_pipe(&copy->from, *sources) &&
	    !side_settle_path(&copy->from, *sources, only) &&
	    find_directory(&copy->from, only, 0) > 0)
		error = add_source(copy, only, "", false);
	else
		error = add_sources(copy, sources, "", true);
	if (!error && !copy_has(copy, ADV_COPY_KEEP_LINKS))
		error = copy_check_links(copy);
	return error ?: copy_run(copy, NULL);
}

int adv_copy_to_checkpoint(struct adv_checkpoint *checkpoint, const char *const *sources,
			   const struct adv_copy_options *options)
{
	struct copy *copy;
	int error = checkpoint_require(checkpoint, PHASE_WRITING);

	if (error || (error = copy_new(checkpoint->store, true, options, &copy)))
		return error;
	copy->saved = checkpoint;
	copy->to.base = checkpoint->handle;
	if (copy_has(copy, ADV_COPY_DRY_RUN))
		store_spoil(checkpoint->store, &checkpoint->outcome,
			    fail(-ECANCELED, "a dry run cannot be committed"));
	return store_spoil(checkpoint->store, &checkpoint->outcome,
			   copy_end(copy, save(copy, sources)));
}

static int restore_to_output(struct copy *copy)
{
	const struct entries *entries;
	struct entries only = { 0 };
	int error = checkpoint_entries(copy->restored, copy->rank, &entries);

	for (size_t i = 0; !error && i < entries->count; i++)
		if (!S_ISDIR(entries->at[i].attributes.mode) && !only.count++)
			only.at = &entries->at[i];
	if (!error && only.count != 1)
		return fail(-EINVAL,
			    "rank %u has %zu files; name one, or restore it into a directory",
			    copy->rank, only.count);
	copy->to_output = true;
	return error ?: plan_add_stored(&copy->plan, copy->rank, only.at, "-") ?: copy_run(copy, NULL);
}

static int add_rank(struct copy *copy, uint32_t rank, const char *to)
{
	const struct entries *entries;

	return checkpoint_entries(copy->restored, rank, &entries)
		       ?: plan_add_rank(&copy->plan, rank, entries, "", to);
}

static int add_all_ranks(struct copy *copy, const char *top)
{
	int error = plan_add_implied(&copy->plan, "", top);

	for (uint32_t rank = 0; !error && rank < copy->restored->identity.ranks; rank++) {
		char number[16], *to;

		snprintf(number, sizeof(number), "%u", rank);
		to = path_join(top, number);
		error = to ? add_rank(copy, rank, to) : fail_no_memory();
		free(to);
	}
	return error;
}

static int restore(struct copy *copy, const char *given)
{
	bool of_all = copy->rank == ADV_ALL_RANKS;
	char top[PATH_ROOM], parent[PATH_ROOM];
	struct entries strays = { 0 };
	int error;

	if (of_all && (copy->options.member || is_pipe(&copy->to, given)))
		return fail(-EINVAL, "all ranks can only be restored whole, into a directory");
	if (copy->options.member)
		return copy_paths(copy, (const char *const[]){ copy->options.member, NULL }, given);
	if (is_pipe(&copy->to, given))
		return restore_to_output(copy);
	error = side_settle_path(&copy->to, given, top) ?: find_directory(&copy->to, top, 0);
	if (error < 0)
		return error;
	parent_of(&copy->to, top, parent);
	error = (of_all ? add_all_ranks(copy, top) : add_rank(copy, copy->rank, top)) ?: plan_sort(&copy->plan)
			?: (ends_with_slash(top) ? copy_find_strays(copy, of_all, top, &strays) : make_parents(copy, top));
	if (!error && copy_has(copy, ADV_COPY_DRY_RUN))
		error = copy_move_files(copy);
	else if (!error)
		error = copy_swap_in(copy, copy->rank, top, &strays) ?: copy_settle(copy, parent);
	for (size_t i = 0; !error && i < strays.count; i++)
		copy_tell_file(copy, NULL, strays.at[i].path);
	entries_free(&strays);
	return error;
}

int adv_copy_from_checkpoint(struct adv_checkpoint *checkpoint, uint32_t rank,
			     const char *destination, const struct adv_copy_options *options)
{
	struct copy *copy;
	int error = copy_new(checkpoint->store, false, options, &copy);

	if (error)
		return error;
	copy->restored = checkpoint;
	copy->rank = rank;
	return copy_end(copy, restore(copy, destination));
}
