/* The life of the node: started on demand, ended with the last context, forgotten in a child. */
#include "base/stats.h"
#include "device/core/mad.h"
#include "device/runtime/progress.h"
#include "device/runtime/thread.h"
#include "device/shm/shm.h"
#include "device/verbs/hooks.h"

#include <pthread.h>

/* Held around the node's lock by whoever may end the node, which has to wait for the thread. */
static pthread_mutex_t life_mutex = PTHREAD_MUTEX_INITIALIZER;
static uint32_t open_contexts;

int node_join(void)
{
	int error = node_prepare() ?: progress_start();

	return error || node.number ? error : shm_start();
}

static void before_fork(void)
{
	pthread_mutex_lock(&life_mutex);
	node_lock();
	inspect_before_fork();
}

static void after_fork_in_parent(void)
{
	inspect_after_fork(false);
	node_unlock();
	pthread_mutex_unlock(&life_mutex);
}

/* A child that kept the sockets would keep the node's number taken and hide its death. */
static void after_fork_in_child(void)
{
	inspect_after_fork(true);
	thread_watch_main();
	progress_forget();
	inspect_stop();
	cm_forget();
	links_call(stop, true);
	node_forget();
	after_fork_in_parent();
}

static void watch_forks(void)
{
	stats_watch_forks();
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

void node_watch_forks(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, watch_forks);
}

void node_hold(void)
{
	node_watch_forks();
	pthread_mutex_lock(&life_mutex);
	open_contexts++;
	pthread_mutex_unlock(&life_mutex);
}

void node_release(void)
{
	pthread_mutex_lock(&life_mutex);
	if (!--open_contexts) {
		progress_stop();
		node_lock();
		inspect_stop();
		links_call(stop, false);
		progress_forget();
		node_free();
		stats_end();
		node_unlock();
	}
	pthread_mutex_unlock(&life_mutex);
}
