/*
 * Carries out a plan: directories, then files on several threads, then links, and last the modes
 * and times of the directories, which are synced with that.
 */
#include "base/thread.h"
#include "checkpoint/copy/copy.h"

/* Small files wait for their syncs side by side. */
#define COPIERS_MAX 8
#define PROGRESS_NS (100 * NS_PER_MS)

struct crew {
	struct copy *copy;
	struct adv_copy_progress progress;
	pthread_mutex_t lock;
	pthread_cond_t left;
	size_t working;
};

static void notice(const struct copy *copy, const char *text)
{
	if (copy->options.on_notice)
		copy->options.on_notice(copy->options.context, text);
}

void copy_tell_file(const struct copy *copy, const char *from, const char *to)
{
	if (copy->options.on_file)
		copy->options.on_file(copy->options.context, from, to);
}

void copy_heed(struct copy *copy, uint16_t reply_flags)
{
	/* A checkpoint's manifest has them. */
	if (reply_flags & REPLY_ATTRIBUTES_REFUSED && !copy->saved &&
	    !atomic_exchange(&copy->has_warned, true))
		notice(copy, "the destination's file system refuses to set modes or times");
}

/* A checkpoint is of use only whole, and so is a stream. The rest would fail every file. */
static bool ends_all(struct copy *copy, int error)
{
	return copy->saved || copy->restored || copy->to_output || error == -ENOSPC ||
	       error == -EDQUOT || error == -EROFS || error == -ENOMEM || error == -ECONNRESET ||
	       error == -ETIMEDOUT || error == -EPROTO;
}

int copy_bear(struct copy *copy, int error)
{
	if (!error || ends_all(copy, error))
		return error;
	if (copy->failures++)
		notice(copy, adv_last_error());
	else
		store_spoil(copy->store, &copy->alone, error);
	return 0;
}

/* Takes the outcome of copying a file or link. */
static int conclude(struct copy *copy, const struct item *item, int error)
{
	if (error && item->staged)
		error_set("cannot restore '%.120s': %s", item->to, adv_last_error());
	copy->files_done += !error;
	if (!error && !item->is_there)
		copy_tell_file(copy, item->from, item->to);
	return store_spoil(copy->store, &copy->outcome, copy_bear(copy, error));
}

static void tell_progress(struct crew *crew)
{
	struct copy *copy = crew->copy;

	crew->progress.files_done = copy->files_done;
	crew->progress.bytes_done = copy->bytes_done;
	crew->progress.bytes_sent = copy->bytes_sent;
	if (copy->options.on_progress)
		copy->options.on_progress(copy->options.context, &crew->progress);
}

static void *copy_files(void *context)
{
	struct crew *crew = context;
	struct copy *copy = crew->copy;
	size_t next;

	while (!store_check(copy->store, &copy->outcome) &&
	       (next = copy->next_item++) < copy->plan.count) {
		struct item *item = &copy->plan.items[next];

		if (S_ISREG(item->attributes.mode))
			conclude(copy, item, copy_file(copy, item));
	}
	pthread_mutex_lock(&crew->lock);
	crew->working--;
	pthread_cond_signal(&crew->left);
	pthread_mutex_unlock(&crew->lock);
	return NULL;
}

static int run_crew(struct crew *crew)
{
	size_t wanted =
		crew->copy->to_output ? 1 : min_u64(crew->progress.files_total, COPIERS_MAX);
	pthread_t threads[COPIERS_MAX];
	size_t started = 0;
	int result = 0;

	pthread_mutex_lock(&crew->lock);
	while (started < wanted && !(result = thread_spawn(&threads[started], copy_files, crew)))
		crew->working = ++started;
	while (crew->working) {
		if (!condition_wait_until(&crew->left, &crew->lock, clock_now_ns() + PROGRESS_NS))
			continue;
		pthread_mutex_unlock(&crew->lock);
		tell_progress(crew);
		pthread_mutex_lock(&crew->lock);
	}
	pthread_mutex_unlock(&crew->lock);
	if (result && !started)
		return fail_verbs(result, "cannot start a thread");
	while (started)
		pthread_join(threads[--started], NULL);
	return store_check(crew->copy->store, &crew->copy->outcome);
}

static int add_to_manifest(struct copy *copy, const struct item *item)
{
	struct entry entry = { .attributes = item->attributes,
			       .path = strdup(item->to),
			       .target = item->target ? strdup(item->target) : NULL };

	if (entry.path && (entry.target || !item->target))
		return checkpoint_add_entry(copy->saved, &entry);
	entry_free(&entry);
	return fail_no_memory();
}

static struct request request_for(const struct copy *copy, enum op op, const struct item *item)
{
	bool is_marked = copy->marker && item == copy->plan.items;

	return (struct request){
		.op = op,
		.flags = is_marked && !(op == OP_SETTLE && copy->failures) ? REQUEST_MARKER : 0,
		.base = copy->to.base,
		.offset = is_marked ? copy->marker : 0,
		.attributes = item->attributes,
		.path = item->staged && op == OP_SYMLINK ? item->staged : item->to
	};
}

static int make_directory(struct copy *copy, struct item *item)
{
	struct request request = request_for(copy, OP_MKDIR, item);
	struct reply reply;
	int error = side_call(&copy->to, &request, NULL, &reply);

	if (error)
		return error;
	item->is_new = reply.flags & REPLY_CREATED;
	return copy->saved ? add_to_manifest(copy, item) : 0;
}

static int make_link(struct copy *copy, const struct item *item)
{
	struct request request = request_for(copy, OP_SYMLINK, item);
	struct reply reply = { 0 };
	int error;

	if (copy_has(copy, ADV_COPY_DRY_RUN))
		return 0;
	error = side_call_with_text(&copy->to, &request, item->target, &reply);
	copy_heed(copy, reply.flags);
	return error || !copy->saved ? error : add_to_manifest(copy, item);
}

static int settle(struct copy *copy, const struct item *item)
{
	struct request request = request_for(copy, OP_SETTLE, item);
	struct reply reply = { 0 };
	int error;

	if (item->is_implied)
		request.attributes.mode = 0;
	error = side_call(&copy->to, &request, NULL, &reply);
	copy_heed(copy, reply.flags);
	return error;
}

int copy_move_files(struct copy *copy)
{
	struct crew crew = { .copy = copy,
			     .lock = PTHREAD_MUTEX_INITIALIZER,
			     .left = PTHREAD_COND_INITIALIZER };
	const struct item *items = copy->plan.items;
	int error;

	for (size_t i = 0; i < copy->plan.count; i++) {
		if (copy->to_output && !S_ISREG(items[i].attributes.mode))
			return fail(-EINVAL, PATH_FORMAT " is not a file, and cannot go to a pipe",
				    items[i].from);
		crew.progress.files_total += !S_ISDIR(items[i].attributes.mode);
		crew.progress.bytes_total += items[i].attributes.bytes;
	}
	error = run_crew(&crew);
	for (size_t i = 0; !error && i < copy->plan.count; i++)
		if (S_ISLNK(items[i].attributes.mode))
			error = conclude(copy, &items[i], make_link(copy, &items[i]));
	store_spoil(copy->store, &copy->outcome, error);
	tell_progress(&crew);
	return store_check(copy->store, &copy->outcome);
}

int copy_settle(struct copy *copy, const char *parent)
{
	const struct item *items = copy->plan.items;
	int error = 0;

	for (size_t i = copy->plan.count; !error && i--;)
		if (S_ISDIR(items[i].attributes.mode))
			error = settle(copy, &items[i]);
	if (!error && parent)
		error = settle(copy, &(struct item){ .to = (char *)parent, .is_implied = true });
	return error;
}

int copy_run(struct copy *copy, const char *parent)
{
	int error = copy->to_output ? 0 : plan_sort(&copy->plan);
	bool changes = !copy->to_output && !copy_has(copy, ADV_COPY_DRY_RUN);
	struct item *items = copy->plan.items;

	for (size_t i = 0; !error && changes && i < copy->plan.count; i++)
		if (S_ISDIR(items[i].attributes.mode))
			error = make_directory(copy, &items[i]);
	for (size_t i = 0; !error && i < copy->plan.count; i++)
		items[i].may_be_there = !copy->saved && !copy->to_output && !items[i].is_stream &&
					!plan_is_in_new_directory(&copy->plan, &items[i]);
	error = error ?: copy_move_files(copy);
	/* A commit syncs its directories, and its manifest has their modes. */
	if (!error && changes && !copy->saved)
		error = copy_settle(copy, parent);
	if (error || !(error = store_check(copy->store, &copy->alone)) || copy->plan.count == 1)
		return error;
	return fail(error, "%s; %zu failed, and the rest was copied", adv_last_error(),
		    (size_t)copy->failures);
}
