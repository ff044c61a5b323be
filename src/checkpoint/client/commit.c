/* Begins a rank, and commits it: its files, then its manifest, then the request that counts. */
#include <sodium.h>
#include <stdlib.h>

#include "base/thread.h"
#include "checkpoint/client/checkpoint.h"
#include "common/options.h"

static int settle_identity(uint64_t number, const struct adv_checkpoint_options *options,
			   struct identity *identity)
{
	*identity = (struct identity){ number, options->attempt, options->rank, options->ranks };
	if (options->ranks > 1 && !options->attempt)
		return fail(-EINVAL, "several ranks need an attempt: a number other than 0 that "
				     "they all give, and that changes with each restart");
	if (options->ranks > 1 && number == ADV_CHECKPOINT_NEXT)
		return fail(-EINVAL, "several ranks must all give the checkpoint's number");
	if (!identity->attempt)
		randombytes_buf(&identity->attempt, sizeof(identity->attempt));
	return 0;
}

int adv_checkpoint_begin(struct adv_store *store, const char *job, uint64_t number,
			 const struct adv_checkpoint_options *given, struct adv_checkpoint **result)
{
	struct request request = { .op = OP_BEGIN, .path = job };
	struct adv_checkpoint_options options;
	struct adv_checkpoint *checkpoint;
	struct reply reply;
	int error = checkpoint_new(store, job, given, &options, &checkpoint);

	if (error)
		return error;
	if ((error = settle_identity(number, &options, &request.identity)) ||
	    (error = store_open_handle(store, &request, &reply))) {
		adv_checkpoint_close(checkpoint);
		return error;
	}
	checkpoint_adopt(checkpoint, request.handle, &reply.identity);
	checkpoint->has_predecessor = reply.flags & REPLY_HAS_PREDECESSOR;
	checkpoint->may_be_empty = options.flags & ADV_CHECKPOINT_ALLOW_EMPTY;
	checkpoint->phase = PHASE_WRITING;
	*result = checkpoint;
	return 0;
}

int checkpoint_add_entry(struct adv_checkpoint *checkpoint, struct entry *entry)
{
	int error;

	pthread_mutex_lock(&checkpoint->entries_lock);
	error = entries_add(&checkpoint->entries, entry);
	pthread_mutex_unlock(&checkpoint->entries_lock);
	return error;
}

bool checkpoint_offer_known(const struct adv_checkpoint *checkpoint, struct request *write)
{
	if (!checkpoint || !checkpoint->has_predecessor || write->offset % BLOCK_BYTES ||
	    write->limit != write->payload.length)
		return false;
	write->flags |= REQUEST_MAY_BE_KNOWN;
	write->base = checkpoint->handle;
	return true;
}

static int send_manifest(struct adv_checkpoint *checkpoint, const uint8_t *bytes, size_t size)
{
	struct request request = { .op = OP_CREATE,
				   .flags = REQUEST_MANIFEST,
				   .base = checkpoint->handle,
				   .path = "manifest" };
	struct adv_store *store = checkpoint->store;
	struct outcome *outcome = &checkpoint->outcome;
	int error = store_take_handle(store, &request.handle);

	if (error)
		return error;
	store_send(store, &request, NULL, outcome, NULL);
	request = (struct request){ .op = OP_WRITE, .handle = request.handle };
	for (; request.offset < size; request.offset += request.limit) {
		request.limit = min_u64(size - request.offset, BLOCK_BYTES);
		request.payload = payload_of(bytes + request.offset, (uint32_t)request.limit);
		store_send_data(store, &request, bytes + request.offset, outcome);
	}
	request = (struct request){ .op = OP_FINISH,
				    .handle = request.handle,
				    .attributes = attributes_new(S_IFREG | 0600) };
	request.attributes.bytes = size;
	store_send(store, &request, NULL, outcome, NULL);
	store_give_handle(store, request.handle);
	return 0;
}

static int write_manifest(struct adv_checkpoint *checkpoint)
{
	struct manifest manifest = {
		.summary = { .identity = checkpoint->identity, .committed_s = time(NULL) },
		.entries = checkpoint->entries,
	};
	uint8_t *bytes = NULL;
	size_t size;
	int error =
		manifest_encode(&manifest, &bytes, &size) ?: send_manifest(checkpoint, bytes, size);

	free(bytes);
	return error;
}

static int commit(struct adv_checkpoint *checkpoint)
{
	struct request request = { .op = OP_COMMIT,
				   .flags = checkpoint->may_be_empty ? REQUEST_MAY_BE_EMPTY : 0,
				   .handle = checkpoint->handle };
	struct adv_store *store = checkpoint->store;
	struct reply reply;
	int error;

	if ((error = store_check(store, &checkpoint->outcome)) ||
	    (error = write_manifest(checkpoint)) ||
	    (error = store_wait(store, &checkpoint->outcome)))
		return error;
	error = store_call(store, &request, NULL, &reply);
	store_give_handle(store, checkpoint->handle);
	checkpoint->handle = 0;
	if (error == -ECONNRESET || error == -ETIMEDOUT)
		return fail(error, "%s; the rank may or may not be committed", adv_last_error());
	if (!error && reply.flags & REPLY_COMPLETE)
		checkpoint->info.state |= ADV_CHECKPOINT_COMPLETE;
	return error;
}

static void *commit_and_tell(void *context)
{
	struct adv_checkpoint *checkpoint = context;

	store_spoil(checkpoint->store, &checkpoint->outcome, commit(checkpoint));
	pthread_mutex_lock(&checkpoint->lock);
	checkpoint->phase = PHASE_ENDED;
	pthread_cond_broadcast(&checkpoint->ended);
	pthread_mutex_unlock(&checkpoint->lock);
	return NULL;
}

/* True for the one caller that is to go on and commit. */
static bool end_writing(struct adv_checkpoint *checkpoint)
{
	bool first;

	pthread_mutex_lock(&checkpoint->lock);
	first = checkpoint->phase == PHASE_WRITING;
	if (first) {
		checkpoint->phase = PHASE_COMMITTING;
		list_for_each(node, &checkpoint->files)
			writer_end(container_of(node, struct adv_file, node));
	}
	pthread_mutex_unlock(&checkpoint->lock);
	return first;
}

int adv_checkpoint_commit(struct adv_checkpoint *checkpoint)
{
	int error;

	if (checkpoint->phase == PHASE_READING)
		return checkpoint_require(checkpoint, PHASE_WRITING);
	if (end_writing(checkpoint))
		commit_and_tell(checkpoint);
	/* The commit itself ends when the server falls silent. */
	while ((error = adv_checkpoint_wait(checkpoint, ADV_TIMEOUT_MAX)) == -EINPROGRESS)
		continue;
	return error;
}

int adv_checkpoint_commit_async(struct adv_checkpoint *checkpoint)
{
	if (!end_writing(checkpoint))
		return checkpoint_require(checkpoint, PHASE_WRITING);
	checkpoint->has_committer =
		!thread_spawn(&checkpoint->committer, commit_and_tell, checkpoint);
	if (!checkpoint->has_committer)
		commit_and_tell(checkpoint);
	return 0;
}

int adv_checkpoint_wait(struct adv_checkpoint *checkpoint, uint64_t timeout_ns)
{
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;
	int error = timeout_check(timeout_ns);
	enum checkpoint_phase phase;

	if (error)
		return error;
	pthread_mutex_lock(&checkpoint->lock);
	while (checkpoint->phase == PHASE_COMMITTING &&
	       !condition_wait_until(&checkpoint->ended, &checkpoint->lock, deadline_ns))
		continue;
	phase = checkpoint->phase;
	pthread_mutex_unlock(&checkpoint->lock);
	if (phase == PHASE_COMMITTING)
		return fail(-EINPROGRESS, "the commit is still under way");
	if (phase != PHASE_ENDED)
		return fail(-EINVAL, "no commit was started");
	return store_check(checkpoint->store, &checkpoint->outcome);
}
