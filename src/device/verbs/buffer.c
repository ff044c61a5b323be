/* Buffers that the device allocates for a program: sealed memfds, as the fastest path wants. */
#include "device/verbs/buffer.h"

#include "device/core/memfd.h"
#include "device/verbs/mr.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Past this many, buffers are plain memory, which costs no descriptor. */
#define MAX_MAPPABLE_BUFFERS 32U

struct buffer {
	char *base;
	size_t bytes;
	int fd;
};

static _Atomic uint32_t mappable_buffers;

static void close_memfd(int fd)
{
	if (fd >= 0)
		close(fd);
	atomic_fetch_sub(&mappable_buffers, 1);
}

static void map_buffer(struct buffer *buffer)
{
	if (atomic_fetch_add(&mappable_buffers, 1) < MAX_MAPPABLE_BUFFERS)
		buffer->fd = memfd_make("buffer-from-adverb", buffer->bytes);
	if (buffer->fd >= 0 && (buffer->base = memfd_map(buffer->fd, buffer->bytes, NULL)))
		return;
	close_memfd(buffer->fd);
	buffer->fd = -1;
	buffer->base = map_zeros(buffer->bytes, NULL);
}

void *buffer_alloc(struct ibv_pd *pd, size_t bytes, struct buffer **handle)
{
	if (!pd || !bytes || bytes > MAX_MR_BYTES)
		return null_failure(EINVAL);

	struct buffer *buffer = malloc(sizeof(*buffer));

	if (!buffer)
		return NULL;
	*buffer = (struct buffer){ .bytes = bytes, .fd = -1 };
	map_buffer(buffer);
	if (!buffer->base) {
		free(buffer);
		return null_failure(ENOMEM);
	}
	*handle = buffer;
	return buffer->base;
}

void buffer_free(struct buffer *buffer)
{
	if (!buffer)
		return;
	munmap(buffer->base, buffer->bytes);
	if (buffer->fd >= 0)
		close_memfd(buffer->fd);
	free(buffer);
}

struct ibv_mr *buffer_register(struct ibv_pd *pd, const struct buffer *buffer, void *address,
			       size_t length, uint64_t iova, int access)
{
	uintptr_t offset = buffer ? (uintptr_t)address - (uintptr_t)buffer->base : 0;

	if (!buffer || offset > buffer->bytes || length > buffer->bytes - offset)
		return null_failure(EINVAL);
	return mr_register(pd, address, length, iova, (unsigned int)access);
}
