/* Opens the checkpoint to restore, passing over damaged ones, and loads its manifests. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "checkpoint/client/checkpoint.h"
#include "checkpoint/client/fetcher.h"

#define OTHERS_VERIFY_US 10000

static int verify(struct adv_store *store, uint16_t handle)
{
	for (;;) {
		struct reply reply;
		int error =
			store_call(store, &(struct request){ .op = OP_VERIFY, .handle = handle },
				   NULL, &reply);

		if (error || reply.flags & REPLY_COMPLETE)
			return error;
		if (reply.flags & REPLY_WAIT)
			usleep(OTHERS_VERIFY_US);
	}
}

/* After -EBADMSG the checkpoint has the number of the one that is damaged. */
static int open_number(struct adv_checkpoint *checkpoint, struct request request)
{
	struct reply reply;
	int error = store_open_handle(checkpoint->store, &request, &reply);

	if (error)
		return error;
	checkpoint_adopt(checkpoint, request.handle, &reply.identity);
	if (reply.identity.number > request.identity.number)
		return fail(-EPROTO, "the server opened a later checkpoint than was asked");
	/* It has no ranks if its first manifest is damaged; the check says so at once. */
	if (request.flags || !reply.identity.ranks)
		error = verify(checkpoint->store, request.handle);
	if (error) {
		store_close_handle(checkpoint->store, request.handle);
		checkpoint->handle = 0;
	}
	return error;
}

static int note_damage(struct adv_checkpoint *checkpoint)
{
	char *all;

	if (asprintf(&all, "%s%s%s", checkpoint->fallback ?: "", checkpoint->fallback ? "; " : "",
		     adv_last_error()) < 0)
		return fail_no_memory();
	free(checkpoint->fallback);
	checkpoint->info.fallback = checkpoint->fallback = all;
	return 0;
}

static int open_latest(struct adv_checkpoint *checkpoint, struct request request)
{
	int error;

	request.flags |= REQUEST_AT_MOST;
	while ((error = open_number(checkpoint, request)) == -EBADMSG &&
	       !(error = note_damage(checkpoint))) {
		error = -ENOENT;
		if (!checkpoint->identity.number)
			break;
		request.identity.number = checkpoint->identity.number - 1;
	}
	if (error == -ENOENT && checkpoint->fallback)
		return fail(-EBADMSG, "job %s has no whole checkpoint: %s", checkpoint->job,
			    checkpoint->fallback);
	return error;
}

int adv_checkpoint_open(struct adv_store *store, const char *job, uint64_t number,
			const struct adv_checkpoint_options *given, struct adv_checkpoint **result)
{
	struct request request = { .op = OP_RESTORE, .path = job, .identity.number = number };
	struct adv_checkpoint_options options;
	struct adv_checkpoint *checkpoint;
	int error = checkpoint_new(store, job, given, &options, &checkpoint);

	if (error)
		return error;
	request.identity.attempt = options.attempt;
	request.flags = options.flags & ADV_CHECKPOINT_VERIFY ? REQUEST_AFRESH : 0;
	error = number == ADV_CHECKPOINT_LATEST ? open_latest(checkpoint, request)
						: open_number(checkpoint, request);
	if (!error && !(checkpoint->manifests =
				calloc(checkpoint->identity.ranks + 1, sizeof(struct manifest))))
		error = fail_no_memory();
	if (error) {
		adv_checkpoint_close(checkpoint);
		return error;
	}
	checkpoint->info.state |= ADV_CHECKPOINT_COMPLETE;
	*result = checkpoint;
	return 0;
}

static int open_stored(struct adv_checkpoint *checkpoint, const char *path, uint16_t *handle,
		       uint64_t *size)
{
	struct request request = { .op = OP_OPEN, .base = checkpoint->handle, .path = path };
	struct reply reply;
	int error = store_open_handle(checkpoint->store, &request, &reply);

	if (error == -ENOENT || error == -ELOOP || error == -ENOTDIR)
		return fail(-EBADMSG, "the checkpoint is damaged: %s", adv_last_error());
	if (error)
		return error;
	*handle = request.handle;
	*size = reply.attributes.bytes;
	return 0;
}

int checkpoint_open_stored(struct adv_checkpoint *checkpoint, uint32_t rank,
			   const struct entry *entry, uint16_t *handle)
{
	char path[PATH_BYTES_MAX + 1];
	uint64_t size;
	int error;

	snprintf(path, sizeof(path), "%u/%s", rank, entry->path);
	error = open_stored(checkpoint, path, handle, &size);
	if (error || size == entry->attributes.bytes)
		return error;
	store_close_handle(checkpoint->store, *handle);
	return fail(-EBADMSG, PATH_FORMAT " is damaged on the server: its size has changed",
		    entry->path);
}

/* The manifest has a checksum of its own. */
static int fetch_manifest(struct fetcher *fetcher, struct manifest *manifest)
{
	uint8_t *bytes = calloc(1, fetcher->size + 1);
	int error = bytes ? 0 : fail_no_memory();
	struct extent extent;

	for (uint64_t offset = 0;
	     !error && offset < fetcher->size && !(error = fetcher_take(fetcher, offset, &extent));
	     offset = extent.end) {
		if (extent.chunk) {
			memcpy(bytes + offset, extent.chunk->data, extent.payload.length);
			error = payload_check(&extent.payload, bytes + offset, "manifest");
		}
		store_give_chunk(fetcher->store, extent.chunk);
	}
	fetcher_cancel(fetcher);
	error = error ?: manifest_decode(bytes, fetcher->size, manifest);
	free(bytes);
	return error;
}

static int load(struct adv_checkpoint *checkpoint, uint32_t rank)
{
	struct fetcher fetcher = { .store = checkpoint->store };
	struct identity wanted = checkpoint->identity;
	struct manifest manifest = { 0 };
	char path[32];
	int error;

	wanted.rank = rank;
	snprintf(path, sizeof(path), "%u" MANIFEST_SUFFIX, rank);
	error = open_stored(checkpoint, path, &fetcher.handle, &fetcher.size);
	if (error)
		return error;
	if (fetcher.size > MANIFEST_BYTES_MAX)
		error = fail(-EBADMSG, "the manifest is too long");
	else if (!(error = fetch_manifest(&fetcher, &manifest)))
		error = identity_check(&manifest.summary.identity, &wanted);
	store_close_handle(checkpoint->store, fetcher.handle);
	if (error) {
		entries_free(&manifest.entries);
		return fail(error, "cannot read rank %u: %s", rank, adv_last_error());
	}
	checkpoint->manifests[rank] = manifest;
	return 0;
}

int checkpoint_entries(struct adv_checkpoint *checkpoint, uint32_t rank,
		       const struct entries **entries)
{
	int error = checkpoint_require(checkpoint, PHASE_READING);

	if (error)
		return error;
	if (rank >= checkpoint->identity.ranks)
		return fail(-EINVAL, "there is no rank %u among %u", rank,
			    checkpoint->identity.ranks);
	pthread_mutex_lock(&checkpoint->lock);
	if (!checkpoint->manifests[rank].summary.identity.ranks)
		error = load(checkpoint, rank);
	pthread_mutex_unlock(&checkpoint->lock);
	*entries = &checkpoint->manifests[rank].entries;
	return error;
}

int adv_checkpoint_files(struct adv_checkpoint *checkpoint, uint32_t rank,
			 int (*visit)(void *context, const struct adv_file_info *file),
			 void *context)
{
	const struct entries *entries;
	int error = checkpoint_entries(checkpoint, rank, &entries);

	return error ?: entries_visit(entries, visit, context);
}
