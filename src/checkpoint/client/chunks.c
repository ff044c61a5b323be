/* Lends the store's chunks. The last one back goes out first, since it is still in the cache. */
#include <stdlib.h>

#include "checkpoint/client/store.h"

int store_make_chunks(struct adv_store *store)
{
	size_t count = store->fabric.chunk_count;

	store->chunks = calloc(count, sizeof(*store->chunks));
	if (store->encrypts)
		store->plain = aligned_alloc(CACHE_LINE, count * BLOCK_BYTES);
	if (!store->chunks || (store->encrypts && !store->plain))
		return fail_no_memory();
	for (size_t i = 0; i < count; i++) {
		struct chunk *chunk = &store->chunks[i];

		chunk->wire = adv_pool_get(store->fabric.chunks);
		if (!chunk->wire)
			return fail_no_memory();
		chunk->data =
			store->plain ? (char *)store->plain + i * BLOCK_BYTES : chunk->wire->data;
		store_release_chunk(store, chunk);
	}
	return 0;
}

void store_free_chunks(struct adv_store *store)
{
	for (size_t i = 0; store->chunks && i < store->fabric.chunk_count; i++)
		adv_buffer_release(store->chunks[i].wire);
	free(store->chunks);
	free(store->plain);
}

void store_release_chunk(struct adv_store *store, struct chunk *chunk)
{
	if (!chunk)
		return;
	chunk->next_free = store->free_chunks;
	store->free_chunks = chunk;
}

static struct chunk *pop(struct adv_store *store)
{
	struct chunk *chunk = store->free_chunks;

	if (chunk)
		store->free_chunks = chunk->next_free;
	return chunk;
}

int store_take_chunk(struct adv_store *store, struct chunk **chunk)
{
	*chunk = NULL;
	pthread_mutex_lock(&store->lock);
	store->chunk_waiters++;
	while (!store->link.error && !(*chunk = pop(store)))
		store_await_news(store);
	store->chunk_waiters--;
	pthread_mutex_unlock(&store->lock);
	return *chunk ? 0 : fail(store->link.error, "%s", store->link.text);
}

struct chunk *store_try_chunk(struct adv_store *store)
{
	struct chunk *chunk;

	pthread_mutex_lock(&store->lock);
	chunk = pop(store);
	pthread_mutex_unlock(&store->lock);
	return chunk;
}

void store_give_chunk(struct adv_store *store, struct chunk *chunk)
{
	if (!chunk)
		return;
	pthread_mutex_lock(&store->lock);
	store_release_chunk(store, chunk);
	if (store->chunk_waiters)
		adv_engine_wake(store->fabric.engine);
	pthread_mutex_unlock(&store->lock);
}

bool store_start_keeping(struct adv_store *store)
{
	bool allowed;

	pthread_mutex_lock(&store->lock);
	allowed = store->chunks_kept < store->fabric.chunk_count / 2;
	store->chunks_kept += allowed;
	pthread_mutex_unlock(&store->lock);
	return allowed;
}

void store_stop_keeping(struct adv_store *store)
{
	pthread_mutex_lock(&store->lock);
	store->chunks_kept--;
	pthread_mutex_unlock(&store->lock);
}
