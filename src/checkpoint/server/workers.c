/* Runs work on a pool of threads, each piece after its predecessor. */
#include "checkpoint/server/workers.h"

#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/thread.h"
#include "checkpoint/format/bounds.h"
#include "common/error.h"

struct worker {
	struct list node;
	struct workers *workers;
	pthread_t thread;
	sem_t woken;
	void *scratch;
};

/* Returns whether the server's thread has to be told. */
static bool pass_on(struct workers *workers, struct work *work)
{
	bool is_first = list_empty(&workers->done);

	work->has_run = true;
	if (work->successor) {
		work->successor->is_behind = false;
		if (work->successor->is_released)
			list_append(&workers->runnable, &work->successor->node);
	}
	list_append(&workers->done, &work->node);
	return is_first;
}

static struct work *take(struct workers *workers)
{
	struct list *node = workers->runnable.next;

	if (list_empty(&workers->runnable))
		return NULL;
	list_remove(node);
	return container_of(node, struct work, node);
}

static void sleep_until_woken(struct worker *worker)
{
	list_append(&worker->workers->idle, &worker->node);
	pthread_mutex_unlock(&worker->workers->lock);
	while (sem_wait(&worker->woken))
		continue;
	pthread_mutex_lock(&worker->workers->lock);
}

/*
 * The one that fell asleep last, so that a stream stays on one thread: the scheduler then sees that
 * it is busy, and keeps the server's thread and a local client off its core.
 */
static struct worker *take_idle(struct workers *workers)
{
	struct list *node = workers->idle.prev;

	if (list_empty(&workers->idle))
		return NULL;
	list_remove(node);
	return container_of(node, struct worker, node);
}

/* A thread that frees a successor looks for work itself next, so it wakes no other. */
static void *work_until_stopped(void *context)
{
	struct worker *worker = context;
	struct workers *workers = worker->workers;

	pthread_mutex_lock(&workers->lock);
	while (!workers->stopping) {
		struct work *work = take(workers);

		if (!work) {
			sleep_until_woken(worker);
			continue;
		}
		pthread_mutex_unlock(&workers->lock);
		work->scratch = worker->scratch;
		work->run(work);
		pthread_mutex_lock(&workers->lock);
		if (pass_on(workers, work)) {
			pthread_mutex_unlock(&workers->lock);
			eventfd_write(workers->done_fd, 1);
			pthread_mutex_lock(&workers->lock);
		}
	}
	pthread_mutex_unlock(&workers->lock);
	return NULL;
}

int workers_start(struct workers *workers, uint32_t count, int done_fd)
{
	*workers = (struct workers){ .lock = PTHREAD_MUTEX_INITIALIZER,
				     .done_fd = done_fd,
				     .threads = calloc(count, sizeof(struct worker)) };
	list_init(&workers->runnable);
	list_init(&workers->done);
	list_init(&workers->idle);
	if (!workers->threads)
		return fail_no_memory();
	for (; workers->count < count; workers->count++) {
		struct worker *worker = &workers->threads[workers->count];
		int result;

		worker->workers = workers;
		sem_init(&worker->woken, 0, 0);
		worker->scratch = aligned_alloc(CACHE_LINE, BLOCK_BYTES);
		result = worker->scratch ? thread_spawn(&worker->thread, work_until_stopped, worker)
					 : ENOMEM;
		if (result) {
			free(worker->scratch);
			return fail_verbs(result, "cannot start %u I/O threads", count);
		}
	}
	return 0;
}

void workers_stop(struct workers *workers)
{
	if (!workers->threads)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->stopping = true;
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < workers->count; i++) {
		sem_post(&workers->threads[i].woken);
		pthread_join(workers->threads[i].thread, NULL);
		free(workers->threads[i].scratch);
	}
	free(workers->threads);
	workers->threads = NULL;
}

void workers_chain(struct workers *workers, struct work *predecessor, struct work *work)
{
	pthread_mutex_lock(&workers->lock);
	if (!predecessor->has_run) {
		predecessor->successor = work;
		work->is_behind = true;
	}
	pthread_mutex_unlock(&workers->lock);
}

void workers_release(struct workers *workers, struct work *work)
{
	struct worker *worker = NULL;

	pthread_mutex_lock(&workers->lock);
	work->is_released = true;
	if (!work->is_behind) {
		list_append(&workers->runnable, &work->node);
		worker = take_idle(workers);
	}
	pthread_mutex_unlock(&workers->lock);
	if (worker)
		sem_post(&worker->woken);
}

void workers_collect(struct workers *workers)
{
	struct list done;

	list_init(&done);
	pthread_mutex_lock(&workers->lock);
	list_for_each(node, &workers->done) {
		list_remove(node);
		list_append(&done, node);
	}
	pthread_mutex_unlock(&workers->lock);
	list_for_each(node, &done) {
		struct work *work = container_of(node, struct work, node);

		list_remove(node);
		work->after(work);
	}
}
