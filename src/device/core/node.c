/* The node's tables and its lock. */
#include "device/core/node.h"

#include "base/clock.h"
#include "device/core/memfd.h"

#include <assert.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

struct node node = { .tables_fd = -1 };

static uint64_t random_pool[32];
static size_t random_left;

struct shard *shard_lock_slowly(struct shard *_Atomic *place)
{
	for (;;) {
		struct shard *shard = load_relaxed(place);

		biased_lock_take(&shard->lock);
		if (shard == load_relaxed(place))
			return shard;
		shard_unlock(shard);
	}
}

void node_lock(void)
{
	for_each_shard(shard)
		biased_lock_seize(&shard->lock);
	node.is_locked = true;
}

bool node_try_lock(void)
{
	for_each_shard(shard) {
		if (biased_lock_try(&shard->lock))
			continue;
		for (struct shard *held = node.shards; held < shard; held++)
			shard_unlock(held);
		return false;
	}
	return node.is_locked = true;
}

void node_unlock(void)
{
	assert(node.is_locked);
	node.is_locked = false;
	for_each_shard(shard)
		shard_unlock(shard);
}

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

void node_free(void)
{
	table_free(&node.qps);
	table_free(&node.srqs);
	table_free(&node.cqs);
	table_free(&node.mrs);
	table_free(&node.mws);
	heap_clear(&node.heap);
	heap_view_close(&node.heap_view, node.tables);
	if (node.tables)
		munmap(node.tables, sizeof(*node.tables));
	if (node.tables_fd >= 0)
		close(node.tables_fd);
	node.tables = NULL;
	node.tables_fd = -1;
	node.number = 0;
	for_each_shard(shard) {
		store_relaxed(&shard->work_pending, false);
		store_relaxed(&shard->has_sockets, false);
	}
}

void node_forget(void)
{
	node.tables = NULL;
	node_free();
	node.generation++;
	random_left = 0;
	for_each_shard(shard)
		store_relaxed(&shard->lock.lock.waiters, 0);
}

int node_prepare(void)
{
	if (node.tables)
		return 0;
	node.tables_fd = memfd_make("adverb-tables", sizeof(*node.tables));
	if (node.tables_fd >= 0)
		node.tables = memfd_map(node.tables_fd, sizeof(*node.tables), NULL);
	if (!node.tables || !heap_view_open(&node.heap_view, node.tables_fd) ||
	    !table_init(&node.qps, MAX_QP, (uint32_t)node_random()) ||
	    !table_init(&node.srqs, MAX_SRQ, (uint32_t)node_random()) ||
	    !table_init(&node.cqs, MAX_CQ, 0) ||
	    !table_init(&node.mrs, MAX_MR, (uint32_t)node_random()) ||
	    !table_init(&node.mws, MAX_MW, (uint32_t)node_random())) {
		int error = errno;

		node_free();
		return error;
	}
	for_each_shard(shard) {
		shard->index = (uint32_t)(shard - node.shards);
		shard->cq_count = 0;
		list_init(&shard->waiting);
		store_relaxed(&shard->leader, shard);
		biased_lock_enable(&shard->lock);
	}
	node.tables->nonce = node_random() | 1;
	node.tables->nonce_address = (uintptr_t)&node.tables->nonce;
	return 0;
}
