/* Copying to and from scatter lists. What lies beyond a list's end is left out. */
#pragma once
#include <sys/uio.h>

#include "base/copy.h"

/* UINT64_MAX if the sum overflows. */
static inline uint64_t iov_length(const struct iovec *iov, uint32_t count)
{
	uint64_t length = 0;

	for (uint32_t i = 0; i < count; i++)
		if (__builtin_add_overflow(length, iov[i].iov_len, &length))
			return UINT64_MAX;
	return length;
}

/* An empty entry may have no memory, and C forbids adding even 0 to a null pointer. */
static inline char *iov_at(const struct iovec *iov, uint64_t offset)
{
	return (char *)((uintptr_t)iov->iov_base + offset);
}

static __attribute__((noinline, unused)) void iov_copy(const struct iovec *iov, uint32_t count,
						       uint64_t offset, char *flat, size_t bytes,
						       bool into_list)
{
	for (; bytes && count; iov++, count--) {
		if (offset >= iov->iov_len) {
			offset -= iov->iov_len;
			continue;
		}

		size_t piece = min_u64(bytes, iov->iov_len - offset);
		char *listed = iov_at(iov, offset);

		copy_bytes(into_list ? listed : flat, into_list ? flat : listed, piece);
		flat += piece;
		bytes -= piece;
		offset = 0;
	}
}

static inline void iov_gather(const struct iovec *iov, uint32_t count, uint64_t offset, void *to,
			      size_t bytes)
{
	if (likely(count && offset + bytes <= iov->iov_len))
		copy_bytes(to, iov_at(iov, offset), bytes);
	else
		iov_copy(iov, count, offset, to, bytes, false);
}

static inline void iov_scatter(const struct iovec *iov, uint32_t count, uint64_t offset,
			       const void *from, size_t bytes)
{
	if (likely(count && offset + bytes <= iov->iov_len))
		copy_bytes(iov_at(iov, offset), from, bytes);
	else
		iov_copy(iov, count, offset, (char *)from, bytes, true);
}
