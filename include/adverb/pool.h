/*
 * Pools of registered, reference-counted buffers.
 *
 * A pool is one memory region of a fixed size. Any number of engines and threads may share it: each
 * engine keeps a small cache, and gives it back when it sleeps or when somebody else runs short.
 */
#ifndef ADVERB_POOL_H
#define ADVERB_POOL_H

#include <adverb/device.h>

struct adv_pool;

struct adv_pool_options {
	size_t size;
	const char *name; /* shown by `adverb top` */
	uint32_t buffers; /* default 1024; at most 2^24 */
	uint32_t buffer_bytes; /* default 4096; at most 2^31. A datagram's GRH takes none of it */
	uint32_t alignment; /* of each buffer: a power of two from 64 (the default) to 4096 */
	/* IBV_ACCESS_REMOTE_* flags. One key opens the whole pool. Default: no remote access. */
	uint32_t access;
};

/* The library owns this struct, and may add to its end. Only the bytes at `data` are yours. */
struct adv_buffer {
	void *data;
	uint32_t capacity;
	uint32_t lkey;
	uint32_t rkey;
};

/* Allocates and registers all the memory at once. Holds one file descriptor. */
ADV_API ADV_MUST_CHECK int adv_pool_create(struct adv_device *device,
					   const struct adv_pool_options *options,
					   struct adv_pool **pool);

/* -EBUSY, and nothing is freed, while a queue uses it or a buffer is held. Ignores NULL. */
ADV_API int adv_pool_destroy(struct adv_pool *pool);

/*
 * How many buffers are neither held nor posted, those in engines' caches included. Exact when no
 * other thread is using the pool.
 */
ADV_API uint32_t adv_pool_available(struct adv_pool *pool);

/*
 * A buffer with one reference, or NULL if there is none outside the engines' caches. Any thread.
 * On an engine's thread adv_qp_get_buffer() is cheaper.
 */
ADV_API ADV_MUST_CHECK struct adv_buffer *adv_pool_get(struct adv_pool *pool);

/* Adds a reference to a buffer that is held already, as it is during on_receive. Any thread. */
ADV_API void adv_buffer_hold(struct adv_buffer *buffer);

/*
 * Drops a reference. The last one returns the buffer, and wakes any engine that waits for one.
 * Any thread. Ignores NULL. -EINVAL, and nothing changes, unless the reference is yours: from a
 * call that gets a buffer, from adv_receive() or from adv_buffer_hold().
 */
ADV_API int adv_buffer_release(struct adv_buffer *buffer);

#endif
