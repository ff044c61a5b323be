/* Lists and removes what a server holds. */
#include <adverb/copy.h>
#include <stdlib.h>

#include "checkpoint/client/side.h"
#include "checkpoint/format/names.h"
#include "common/options.h"

struct visitor {
	int (*visit)(void *context, const struct adv_checkpoint_info *checkpoint);
	void *context;
};

static int visit_listings(const struct adv_store *store, struct codec codec,
			  struct request *request, struct visitor visitor)
{
	bool is_complete = request->op == OP_CATALOG;
	int result = 0;

	while (!result && codec_left(&codec)) {
		struct listing listing = { 0 };
		const struct summary *summary = &listing.summary;

		codec_listing(&codec, &listing);
		if (codec.failed || (is_complete && summary->identity.number < request->offset))
			return fail(-EPROTO, "the server sent a malformed list of checkpoints");
		request->offset = is_complete ? summary->identity.number + 1 : request->offset + 1;
		result = visitor.visit(
			visitor.context,
			&(struct adv_checkpoint_info){
				.job = is_complete ? request->path : listing.job,
				.number = summary->identity.number,
				.files = summary->files,
				.bytes = summary->bytes,
				.committed_s = summary->committed_s,
				.ranks = summary->identity.ranks,
				.state = listing.state |
					 (store->in_memory ? ADV_CHECKPOINT_IN_MEMORY : 0),
				.attempt = summary->identity.attempt,
				.missing = is_complete ? NULL : listing.missing,
				.ranks_missing = listing.ranks_missing,
			});
	}
	return result;
}

static int list_job(struct adv_store *store, enum op op, const char *job, struct visitor visitor)
{
	struct request request = { .op = op, .path = job };
	struct codec codec;
	int result;

	do {
		struct chunk *chunk;
		uint8_t *copy = NULL;

		/* The visitor may need the chunk. */
		result = side_fetch(&(struct side){ .store = store }, &request, &chunk, &codec,
				    NULL);
		if (!result && !(copy = malloc(codec.size + 1)))
			result = fail_no_memory();
		if (!result)
			codec.bytes = memcpy(copy, codec.bytes, codec.size);
		store_give_chunk(store, chunk);
		if (!result)
			result = visit_listings(store, codec, &request, visitor);
		free(copy);
	} while (!result && codec.size);
	return result;
}

int adv_checkpoint_list(struct adv_store *store, const char *job,
			int (*visit)(void *context, const struct adv_checkpoint_info *checkpoint),
			void *context)
{
	struct visitor visitor = { visit, context };
	struct entries jobs;
	int result;

	if (job)
		return job_check(job) ?: list_job(store, OP_CATALOG, job, visitor);
	result = side_list(&(struct side){ .store = store }, "", REQUEST_JOBS, &jobs);
	for (size_t i = 0; !result && i < jobs.count; i++)
		if (S_ISDIR(jobs.at[i].attributes.mode) && !job_check(jobs.at[i].path + 1))
			result = list_job(store, OP_CATALOG, jobs.at[i].path + 1, visitor);
	entries_free(&jobs);
	return result;
}

int adv_checkpoint_list_unfinished(struct adv_store *store, const char *job,
				   int (*visit)(void *context,
						const struct adv_checkpoint_info *checkpoint),
				   void *context)
{
	int error = job ? job_check(job) : 0;

	return error ?: list_job(store, OP_UNFINISHED, job, (struct visitor){ visit, context });
}

int adv_checkpoint_mark(struct adv_store *store, const char *job, uint64_t number, uint32_t set,
			uint32_t clear)
{
	struct request request = {
		.op = OP_MARK, .path = job, .identity.number = number, .offset = set, .limit = clear
	};

	return job_check(job) ?: store_call(store, &request, NULL, NULL);
}

int adv_checkpoint_remove(struct adv_store *store, const char *job, uint64_t number)
{
	struct request request = { .op = OP_DISCARD, .path = job, .identity.number = number };

	return job_check(job) ?: store_call(store, &request, NULL, NULL);
}

int adv_store_list(struct adv_store *store, const char *given,
		   int (*visit)(void *context, const struct adv_file_info *file), void *context)
{
	struct side server = { .store = store };
	struct entries entries = { 0 };
	struct entry entry = { 0 };
	char path[PATH_ROOM];
	int result = side_settle_path(&server, given, path) ?: side_stat(&server, path, &entry);

	if (!result && S_ISDIR(entry.attributes.mode))
		result = side_list(&server, path, 0, &entries);
	else if (!result)
		result = entries_add(&entries, &entry);
	result = result ?: entries_visit(&entries, visit, context);
	entries_free(&entries);
	entry_free(&entry);
	return result;
}

int adv_store_remove(struct adv_store *store, const char *given, uint64_t flags)
{
	char path[PATH_ROOM];
	struct request request = { .op = OP_REMOVE,
				   .flags = flags & ADV_COPY_RECURSIVE ? REQUEST_RECURSIVE : 0,
				   .path = path };
	int error = option_check_flags(flags, "flags", ADV_COPY_RECURSIVE)
			    ?: side_settle_path(&(struct side){ .store = store }, given, path);

	if (error)
		return error;
	path_strip_slashes(path);
	return store_call(store, &request, NULL, NULL);
}
