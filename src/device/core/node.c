/* The life of the node: made on demand, ended with the last context, forgotten in a child. */
#include "device/core/node.h"

#include "base/barrier.h"
#include "base/clock.h"
#include "base/stats.h"
#include "device/core/memfd.h"
#include "device/core/progress.h"
#include "device/roce/mad.h"
#include "device/roce/roce.h"
#include "device/shm/shm.h"
#include "device/verbs/hooks.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

struct node node = { .tables_fd = -1, .waiting = { &node.waiting, &node.waiting } };

/* Held around node.lock by whoever may end the node, which has to wait for the thread. */
static pthread_mutex_t life_mutex = PTHREAD_MUTEX_INITIALIZER;

static uint64_t random_pool[32];
static size_t random_left;

uint64_t node_random(void)
{
	if (!random_left) {
		random_left = ARRAY_SIZE(random_pool);
		if (getrandom(random_pool, sizeof(random_pool), 0) != sizeof(random_pool))
			for (size_t i = 0; i < random_left; i++)
				random_pool[i] = (clock_now_ns() + i) * 0x9e3779b97f4a7c15U;
	}
	return random_pool[--random_left];
}

static void free_tables(void)
{
	table_free(&node.qps);
	table_free(&node.srqs);
	table_free(&node.cqs);
	table_free(&node.mrs);
	table_free(&node.mws);
	heap_clear(&node.heap);
	if (node.tables)
		munmap(node.tables, sizeof(*node.tables));
	if (node.tables_fd >= 0)
		close(node.tables_fd);
	node.tables = NULL;
	node.tables_fd = -1;
	node.number = 0;
	list_init(&node.waiting);
}

int node_prepare(void)
{
	if (node.tables)
		return 0;
	node.tables_fd = memfd_make("adverb-tables", sizeof(*node.tables));
	if (node.tables_fd >= 0)
		node.tables = memfd_map(node.tables_fd, sizeof(*node.tables), NULL);
	if (!node.tables || !table_init(&node.qps, MAX_QP, (uint32_t)node_random()) ||
	    !table_init(&node.srqs, MAX_SRQ, (uint32_t)node_random()) ||
	    !table_init(&node.cqs, MAX_CQ, 0) ||
	    !table_init(&node.mrs, MAX_MR, (uint32_t)node_random()) ||
	    !table_init(&node.mws, MAX_MW, (uint32_t)node_random())) {
		int error = errno;

		free_tables();
		return error;
	}
	biased_lock_enable(&node.lock);
	node.tables->takes_barriers = barrier_request(MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED);
	node.tables->nonce = node_random() | 1;
	node.tables->nonce_address = (uintptr_t)&node.tables->nonce;
	return 0;
}

int node_join(void)
{
	int error = node_prepare();

	if (!error)
		error = progress_start();
	return error || node.number ? error : shm_start();
}

static void before_fork(void)
{
	pthread_mutex_lock(&life_mutex);
	biased_lock_take_slowly(&node.lock); /* so that no other thread holds any part of it */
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
	progress_forget();
	inspect_stop();
	cm_forget();
	roce_stop(true);
	shm_forget();
	node.tables = NULL; /* not inherited */
	free_tables();
	node.generation++;
	random_left = 0;
	store_relaxed(&node.lock.lock.waiters, 0);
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
	node.contexts++;
	pthread_mutex_unlock(&life_mutex);
}

void node_release(void)
{
	pthread_mutex_lock(&life_mutex);
	if (!--node.contexts) {
		progress_stop();
		node_lock();
		inspect_stop();
		roce_stop(false);
		shm_stop();
		progress_forget();
		free_tables();
		stats_end();
		node_unlock();
	}
	pthread_mutex_unlock(&life_mutex);
}
