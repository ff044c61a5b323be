/*
 * The event loop of the progress thread, and the ways to call that thread. Whoever is running does
 * the device's work: the program, inside its posts and polls. The thread does it when the program
 * does not poll; runtime/progress.c decides when that is.
 */
#pragma once
#include "device/core/shard.h"

/* A descriptor that the thread serves, under the node's lock. */
struct watcher {
	int fd;
	void (*ready)(struct watcher *watcher);
};

/* Returns 0 or an errno. */
int progress_watch(struct watcher *watcher);
void progress_unwatch(struct watcher *watcher);
/* Stops watching and closes the descriptor. */
void progress_close(struct watcher *watcher);

/* Has the thread look at once, and leave nothing to the program's polls. Needs no lock. */
void progress_call(void);
/* The same from a watcher, or from work that the thread may be doing: more is likely to follow. */
void progress_note_demand(void);

void progress_start_ticking(struct shard *shard);

/* Makes sure that the thread looks at the shard within a tick. Call it after leaving the work. */
static inline void progress_note_activity(struct shard *shard)
{
	atomic_signal_fence(memory_order_seq_cst); /* and see doze() in runtime/progress.c */
	if (unlikely(!load_relaxed(&shard->active)))
		progress_start_ticking(shard);
}

/* Notes unfinished work, which polls will retry, and the thread if there are none. */
static inline void progress_defer(struct shard *shard)
{
	shard->deferred = true;
	store_relaxed(&shard->work_pending, true);
	progress_note_activity(shard);
}

/* A hook, which runtime/ fills: starts the thread if need be. Returns 0 or an errno. */
int progress_start(void);

/* The rest is for runtime/. */
extern struct loop {
	_Atomic bool ticking; /* the thread will look again within a tick */
	_Atomic bool demand; /* set by anybody, and cleared by the thread */
} loop;

int loop_open(void);
void loop_close(void);
/* Waits, and serves the watchers that are ready. False if the program has closed our descriptors.
 */
bool loop_turn(int timeout_ms);
