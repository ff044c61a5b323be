/* Makes pools, and moves buffers on and off their shared stacks. */
#include "engine/pool.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/options.h"

#define POOL_BUFFERS_MAX (1U << 24)
#define BUFFER_BYTES_MAX (1U << 31)
#define ALIGNMENT_MAX 4096

static uint64_t next_top(uint64_t top, uint32_t first)
{
	return ((top >> 32) + 1) << 32 | first;
}

static uint32_t link_to(const struct adv_pool *pool, const struct buffer *buffer)
{
	return (uint32_t)(buffer - pool->buffers) + 1;
}

static uint32_t pop(struct adv_pool *pool, struct buffer **buffers, uint32_t wanted)
{
	uint64_t top = atomic_load(&pool->top);
	uint32_t count, link;

	/* The walk may follow links that another thread is changing; the exchange then fails. */
	do {
		link = (uint32_t)top;
		for (count = 0; link && count < wanted; count++) {
			buffers[count] = &pool->buffers[link - 1];
			link = atomic_load_explicit(&buffers[count]->next_free,
						    memory_order_relaxed);
		}
		if (!count)
			return 0;
	} while (!atomic_compare_exchange_weak(&pool->top, &top, next_top(top, link)));
	stats_set(pool->stats, STATS_POOL_FREE, atomic_fetch_sub(&pool->free, count) - count);
	return count;
}

uint32_t pool_take(struct adv_pool *pool, struct buffer **buffers, uint32_t wanted)
{
	uint32_t count = pop(pool, buffers, wanted);

	if (count)
		return count;
	/* Set, then look again; pool_give() pushes, then looks. One of the two sees the other. */
	if (!atomic_load(&pool->hungry) && !atomic_exchange(&pool->hungry, true))
		stats_add(pool->stats, STATS_POOL_EMPTY, 1);
	return pop(pool, buffers, wanted);
}

static void ring_members(struct adv_pool *pool)
{
	pthread_mutex_lock(&pool->lock);
	list_for_each(node, &pool->members)
		doorbell_ring(container_of(node, struct pool_member, node)->doorbell, RING_BUFFERS);
	pthread_mutex_unlock(&pool->lock);
}

void pool_give(struct adv_pool *pool, struct buffer *const *buffers, uint32_t count)
{
	uint64_t top = atomic_load(&pool->top);

	if (!count)
		return;
	for (uint32_t i = 1; i < count; i++)
		atomic_store_explicit(&buffers[i - 1]->next_free, link_to(pool, buffers[i]),
				      memory_order_relaxed);
	/* Counted before the push, so that a taker never brings the count below zero. */
	stats_set(pool->stats, STATS_POOL_FREE, atomic_fetch_add(&pool->free, count) + count);
	do {
		atomic_store_explicit(&buffers[count - 1]->next_free, (uint32_t)top,
				      memory_order_relaxed);
	} while (!atomic_compare_exchange_weak(&pool->top, &top,
					       next_top(top, link_to(pool, buffers[0]))));
	if (unlikely(atomic_load(&pool->hungry)) && atomic_exchange(&pool->hungry, false))
		ring_members(pool);
}

void pool_join(struct adv_pool *pool, struct pool_member *member)
{
	pthread_mutex_lock(&pool->lock);
	list_append(&pool->members, &member->node);
	pthread_mutex_unlock(&pool->lock);
}

void pool_leave(struct adv_pool *pool, struct pool_member *member)
{
	pthread_mutex_lock(&pool->lock);
	list_remove(&member->node);
	pthread_mutex_unlock(&pool->lock);
}

int pool_promise(struct adv_pool *pool, uint32_t depth)
{
	int error = 0;

	pthread_mutex_lock(&pool->lock);
	if (pool->promised + depth < pool->count)
		pool->promised += depth;
	else
		error = fail(-ENOBUFS,
			     "a pool of %u buffers cannot keep %u receives posted and have one to "
			     "spare; give a larger pool, a smaller receive depth, or an SRQ",
			     pool->count, pool->promised + depth);
	pthread_mutex_unlock(&pool->lock);
	return error;
}

void pool_unpromise(struct adv_pool *pool, uint32_t depth)
{
	pthread_mutex_lock(&pool->lock);
	pool->promised -= depth;
	pthread_mutex_unlock(&pool->lock);
}

static int check_size(size_t bytes)
{
	uint64_t ram_bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
	struct rlimit limit;

	if (bytes > ram_bytes)
		return fail(-ENOMEM, "a pool of %zu MiB is larger than this host's memory",
			    bytes / MIB);
	/* Growing the memfd beyond this would kill the program with SIGXFSZ. */
	if (!getrlimit(RLIMIT_FSIZE, &limit) && bytes > limit.rlim_cur)
		return fail(-EFBIG, "a pool of %zu bytes is above the file size limit (ulimit -f)",
			    bytes);
	return 0;
}

/*
 * A sealed memfd is ordinary memory to a card, and memory that a software device's peer can map
 * without fear of SIGBUS. The descriptor stays open so that such a device can find it.
 */
static int map_memory(struct adv_pool *pool, uint32_t access)
{
	int error = check_size(pool->memory_bytes);

	if (error)
		return error;
	pool->fd = memfd_create("adverb-pool", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (pool->fd < 0)
		return fail_errno("cannot make a pool's memory");
	if (ftruncate(pool->fd, (off_t)pool->memory_bytes) ||
	    fcntl(pool->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)) {
		error = fail_errno("cannot size a pool of %zu bytes", pool->memory_bytes);
		goto close_fd;
	}
	pool->memory =
		mmap(NULL, pool->memory_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, pool->fd, 0);
	if (pool->memory == MAP_FAILED) {
		error = fail_errno("cannot map a pool of %zu bytes", pool->memory_bytes);
		goto close_fd;
	}
	pool->mr = ibv_reg_mr(pool->device->info.pd, pool->memory, pool->memory_bytes,
			      IBV_ACCESS_LOCAL_WRITE | access);
	if (pool->mr)
		return 0;
	error = fail_errno("cannot register a pool of %zu bytes", pool->memory_bytes);

	munmap(pool->memory, pool->memory_bytes);
close_fd:
	close(pool->fd);
	return error;
}

static void lay_out_buffers(struct adv_pool *pool, size_t offset, size_t stride)
{
	for (uint32_t i = 0; i < pool->count; i++) {
		struct buffer *buffer = &pool->buffers[i];
		void *data = (char *)pool->memory + offset + i * stride;

		*buffer = (struct buffer){
			.public = { data, pool->buffer_bytes, pool->mr->lkey, pool->mr->rkey },
			.pool = pool,
			.references = 1,
			.next_free = i + 1 < pool->count ? i + 2 : 0,
			.message = { .buffer = &buffer->public, .data = data },
		};
	}
	atomic_init(&pool->top, 1);
	atomic_init(&pool->free, pool->count);
}

static int settle_options(struct adv_pool_options *options, const struct adv_pool_options *given)
{
	int error;

	if ((error = options_copy(options, sizeof(*options), given)) ||
	    (error = option_settle(&options->buffers, "buffers", 1024, POOL_BUFFERS_MAX)) ||
	    (error = option_settle(&options->buffer_bytes, "buffer_bytes", 4096,
				   BUFFER_BYTES_MAX)) ||
	    (error = option_settle(&options->alignment, "alignment", CACHE_LINE, ALIGNMENT_MAX)))
		return error;
	if (options->alignment < CACHE_LINE ||
	    power_of_two(options->alignment) != options->alignment)
		return fail(-EINVAL, "alignment is %u, and must be a power of two from %d to %d",
			    options->alignment, CACHE_LINE, ALIGNMENT_MAX);
	return 0;
}

int adv_pool_create(struct adv_device *device, const struct adv_pool_options *given,
		    struct adv_pool **result)
{
	static atomic_uint pools_made;
	struct adv_pool_options options;
	struct adv_pool *pool;
	size_t stride;
	int error = settle_options(&options, given);

	if (error)
		return error;
	pool = aligned_alloc(CACHE_LINE, sizeof(*pool));
	if (!pool)
		return fail_no_memory();
	stride = align_up((uint64_t)options.buffer_bytes + GRH_BYTES, options.alignment);
	*pool = (struct adv_pool){
		.device = device,
		.count = options.buffers,
		.buffer_bytes = options.buffer_bytes,
		.memory_bytes = options.alignment + options.buffers * stride,
		.buffers = aligned_alloc(CACHE_LINE, options.buffers * sizeof(struct buffer)),
	};
	error = pool->buffers ? map_memory(pool, options.access) : fail_no_memory();
	if (error) {
		free(pool->buffers);
		free(pool);
		return error;
	}
	lay_out_buffers(pool, options.alignment, stride);
	pthread_mutex_init(&pool->lock, NULL);
	list_init(&pool->members);

	pool->stats =
		stats_open(STATS_FROM_ENGINE, STATS_POOL, atomic_fetch_add(&pools_made, 1) + 1,
			   options.name ? options.name : "");
	stats_set(pool->stats, STATS_POOL_BUFFERS, pool->count);
	stats_set(pool->stats, STATS_POOL_BUFFER_BYTES, pool->buffer_bytes);
	stats_set(pool->stats, STATS_POOL_FREE, pool->count);
	atomic_fetch_add(&device->users, 1);
	*result = pool;
	return 0;
}

int adv_pool_destroy(struct adv_pool *pool)
{
	bool has_members;
	int result;

	if (!pool)
		return 0;
	pthread_mutex_lock(&pool->lock);
	has_members = !list_empty(&pool->members);
	pthread_mutex_unlock(&pool->lock);
	if (has_members)
		return fail(-EBUSY, "a QP or SRQ still uses the pool; close it first");
	if (atomic_load(&pool->free) != pool->count)
		return fail(-EBUSY, "%u of the pool's buffers are still held; release them first",
			    pool->count - atomic_load(&pool->free));
	result = ibv_dereg_mr(pool->mr);
	if (result)
		return fail_verbs(result, "cannot deregister a pool");

	atomic_fetch_sub(&pool->device->users, 1);
	stats_close(pool->stats);
	pthread_mutex_destroy(&pool->lock);
	munmap(pool->memory, pool->memory_bytes);
	close(pool->fd);
	free(pool->buffers);
	free(pool);
	return 0;
}

uint32_t adv_pool_available(struct adv_pool *pool)
{
	uint32_t count = atomic_load(&pool->free);

	pthread_mutex_lock(&pool->lock);
	list_for_each(node, &pool->members)
		count += atomic_load_explicit(&container_of(node, struct pool_member, node)->cached,
					      memory_order_relaxed);
	pthread_mutex_unlock(&pool->lock);
	return count;
}

struct adv_buffer *adv_pool_get(struct adv_pool *pool)
{
	struct buffer *buffer;

	if (pool_take(pool, &buffer, 1))
		return buffer_hand_out(buffer);
	error_set_literal("the pool is empty; release a buffer, or make a larger pool");
	return NULL;
}

void adv_buffer_hold(struct adv_buffer *buffer)
{
	buffer_reference(buffer_of(buffer));
	atomic_fetch_add_explicit(&buffer_of(buffer)->held, 1, memory_order_relaxed);
}

/* False if the program has no reference. A sole holder pays for no locked instruction. */
static bool give_back(struct buffer *buffer)
{
	bool alone = atomic_load_explicit(&buffer->references, memory_order_acquire) == 1;
	uint32_t held = atomic_load_explicit(&buffer->held, memory_order_relaxed);

	if (alone)
		atomic_store_explicit(&buffer->held, 0, memory_order_relaxed);
	while (!alone && held && !atomic_compare_exchange_weak(&buffer->held, &held, held - 1))
		continue;
	return held;
}

int adv_buffer_release(struct adv_buffer *buffer)
{
	if (!buffer)
		return 0;
	if (unlikely(!give_back(buffer_of(buffer))))
		return fail(-EINVAL, "the program does not hold this buffer: it was released "
				     "already, or is that of a message in on_receive, which the "
				     "engine releases");
	buffer_release(buffer_of(buffer));
	return 0;
}
