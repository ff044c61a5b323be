/* The I/O threads. Work comes from the server's thread, and goes back to it when it is done. */
#pragma once
#include <pthread.h>

#include "base/list.h"

struct work {
	struct list node; /* the submitter's, until it releases the work */
	void (*run)(struct work *work); /* on an I/O thread */
	void (*after)(struct work *work); /* on the server's */
	void *scratch; /* while it runs: the thread's own BLOCK_BYTES, which are not registered */
	/* Under the workers' lock, once it is chained or released. */
	struct work *successor;
	bool is_released, is_behind, has_run;
};

struct workers {
	pthread_mutex_t lock;
	struct list runnable, done;
	struct list idle; /* threads, in the order in which they fell asleep */
	bool stopping;
	int done_fd; /* borrowed; an eventfd */
	struct worker *threads;
	uint32_t count;
};

/* Stop them whatever the outcome. */
int workers_start(struct workers *workers, uint32_t count, int done_fd);
/* No work may be left. Does nothing if they were never started. */
void workers_stop(struct workers *workers);

/* Has `work` run only after `predecessor`, whose `after` must be yet to come. */
void workers_chain(struct workers *workers, struct work *predecessor, struct work *work);
void workers_release(struct workers *workers, struct work *work);

/* Calls `after` for all that has run. */
void workers_collect(struct workers *workers);
