/*
 * The node: this process as the device knows it. Its lock is the locks of all shards. Set-up and
 * teardown take it, so whatever they change can be read under the lock of any one shard.
 */
#pragma once
#include "device/core/heap.h"
#include "device/core/shard.h"
#include "device/core/table.h"
#include "device/core/tables.h"

#include <errno.h>

struct node {
	/* Grows in a forked child, which must leave its parent's objects alone. */
	uint32_t generation;
	uint32_t number; /* 0 until the first QP or XRC SRQ */
	struct tables *tables; /* NULL until the first object that needs them */
	int tables_fd;
	bool is_locked;
	struct table qps, srqs, cqs, mrs, mws;
	struct heap heap;
	struct heap_view heap_view;
	struct shard shards[SHARDS];
};

extern __attribute__((visibility("hidden"))) struct node node;

/* What a process has only one of lies here: the wire, the connection manager and the checker. */
#define COMMON_SHARD (&node.shards[0])

#define for_each_shard(shard) \
	for (struct shard * (shard) = node.shards; (shard) < node.shards + SHARDS; (shard)++)

static inline _Atomic bool *shard_awaited(const struct shard *shard)
{
	return &node.tables->shards[shard->index].is_awaited;
}

/* The caller holds no shard. */
void node_lock(void);
bool node_try_lock(void);
void node_unlock(void);

/* Takes the lock, unless the object of that generation is a parent process's. */
static inline bool node_enter(uint32_t generation)
{
	if (unlikely(generation != node.generation))
		return false;
	node_lock();
	return true;
}

/* For a request that needs the whole node. If that is not held, the QP will be run again with it.
 */
static inline bool node_is_held_for(struct shard *shard)
{
	shard->needs_node |= !node.is_locked;
	return node.is_locked;
}

/* Sets errno as well, which rdma-core does and some programs rely on. */
static inline int failure(int error)
{
	if (error)
		errno = error;
	return error;
}

static inline void *null_failure(int error)
{
	errno = error;
	return NULL;
}

/* The rest needs the lock. This makes the tables, and returns 0 or an errno. */
int node_prepare(void);
void node_free(void);
uint64_t node_random(void);
/* In a forked child, which has inherited the lock as held and not the tables. */
void node_forget(void);

/* Hooks, which runtime/ fills. This one is to be called before the lock is first taken. */
void node_watch_forks(void);
/* These two count open contexts and take the lock. The last release frees all that a node holds. */
void node_hold(void);
void node_release(void);
/* Makes the node reachable, under the lock. Returns 0 or an errno. */
int node_join(void);
