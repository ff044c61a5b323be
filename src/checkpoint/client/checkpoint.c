/* Makes and closes checkpoints and their files. */
#include "checkpoint/client/checkpoint.h"

#include <stdio.h>
#include <stdlib.h>

#include "checkpoint/format/names.h"
#include "common/options.h"

static void count_in_store(struct adv_store *store, int change)
{
	pthread_mutex_lock(&store->lock);
	store->checkpoints += (uint32_t)change;
	pthread_mutex_unlock(&store->lock);
}

int checkpoint_new(struct adv_store *store, const char *job,
		   const struct adv_checkpoint_options *given,
		   struct adv_checkpoint_options *options, struct adv_checkpoint **result)
{
	struct adv_checkpoint *checkpoint;
	int error;

	if ((error = options_copy(options, sizeof(*options), given)) ||
	    (error = option_check_flags(options->flags, "flags",
					ADV_CHECKPOINT_VERIFY | ADV_CHECKPOINT_ALLOW_EMPTY)) ||
	    (error = option_settle(&options->ranks, "ranks", 1, RANKS_MAX)) ||
	    (error = job_check(job)))
		return error;
	checkpoint = calloc(1, sizeof(*checkpoint));
	if (!checkpoint)
		return fail_no_memory();
	checkpoint->store = store;
	snprintf(checkpoint->job, sizeof(checkpoint->job), "%s", job);
	checkpoint->info.job = checkpoint->job;
	checkpoint->info.state = store->in_memory ? ADV_CHECKPOINT_IN_MEMORY : 0;
	pthread_mutex_init(&checkpoint->lock, NULL);
	pthread_mutex_init(&checkpoint->entries_lock, NULL);
	pthread_cond_init(&checkpoint->ended, NULL);
	list_init(&checkpoint->files);
	count_in_store(store, 1);
	*result = checkpoint;
	return 0;
}

void checkpoint_adopt(struct adv_checkpoint *checkpoint, uint16_t handle,
		      const struct identity *identity)
{
	checkpoint->handle = handle;
	checkpoint->identity = *identity;
	checkpoint->info.number = identity->number;
	checkpoint->info.ranks = identity->ranks;
	checkpoint->info.attempt = identity->attempt;
}

int checkpoint_require(const struct adv_checkpoint *checkpoint, enum checkpoint_phase phase)
{
	enum checkpoint_phase now = checkpoint->phase;

	if (now == phase)
		return 0;
	if (phase == PHASE_READING)
		return fail(-EBADF, "the checkpoint was begun for writing; open it to read it");
	return fail(-EBADF, now == PHASE_READING ? "the checkpoint was opened for reading"
						 : "nothing can be written after a commit");
}

void checkpoint_add_file(struct adv_checkpoint *checkpoint, struct adv_file *file)
{
	file->checkpoint = checkpoint;
	pthread_mutex_init(&file->lock, NULL);
	pthread_mutex_lock(&checkpoint->lock);
	list_append(&checkpoint->files, &file->node);
	pthread_mutex_unlock(&checkpoint->lock);
}

const struct adv_checkpoint_info *adv_checkpoint_query(const struct adv_checkpoint *checkpoint)
{
	return &checkpoint->info;
}

uint64_t adv_file_size(struct adv_file *file)
{
	uint64_t size;

	pthread_mutex_lock(&file->lock);
	size = file->size;
	pthread_mutex_unlock(&file->lock);
	return size;
}

static void file_free(struct adv_file *file)
{
	struct adv_checkpoint *checkpoint = file->checkpoint;

	pthread_mutex_lock(&checkpoint->lock);
	list_remove(&file->node);
	pthread_mutex_unlock(&checkpoint->lock);
	if (file->writes)
		writer_release(file);
	else
		reader_release(file);
	if (file->handle)
		store_close_handle(checkpoint->store, file->handle);
	pthread_mutex_destroy(&file->lock);
	free(file);
}

int adv_file_close(struct adv_file *file)
{
	int error = file && file->writes ? writer_end(file) : 0;

	if (file)
		file_free(file);
	return error;
}

void adv_checkpoint_close(struct adv_checkpoint *checkpoint)
{
	struct adv_store *store;

	if (!checkpoint)
		return;
	store = checkpoint->store;
	if (checkpoint->has_committer)
		pthread_join(checkpoint->committer, NULL);
	list_for_each(node, &checkpoint->files)
		file_free(container_of(node, struct adv_file, node));
	store_settle(store, &checkpoint->outcome);
	if (checkpoint->handle)
		store_close_handle(store, checkpoint->handle);

	for (size_t rank = 0; checkpoint->manifests && rank < checkpoint->identity.ranks; rank++)
		entries_free(&checkpoint->manifests[rank].entries);
	free(checkpoint->manifests);
	free(checkpoint->fallback);
	entries_free(&checkpoint->entries);
	pthread_cond_destroy(&checkpoint->ended);
	pthread_mutex_destroy(&checkpoint->entries_lock);
	pthread_mutex_destroy(&checkpoint->lock);
	free(checkpoint);
	count_in_store(store, -1);
}
