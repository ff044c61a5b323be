/* Shared memory that leaves nothing in the file system and cannot shrink under a peer. */
#include "device/core/memfd.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

bool memfd_holds(int fd, size_t bytes)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat file;

	return seals >= 0 && (seals & F_SEAL_SHRINK) && !fstat(fd, &file) &&
	       (size_t)file.st_size >= bytes;
}

static void *map(int fd, size_t bytes, void *address, int flags)
{
	void *mapped = mmap(address, bytes, PROT_READ | PROT_WRITE,
			    flags | MAP_NORESERVE | (address ? MAP_FIXED : 0), fd, 0);

	return mapped == MAP_FAILED ? NULL : mapped;
}

void *memfd_map(int fd, size_t bytes, void *address)
{
	if (!memfd_holds(fd, bytes)) {
		errno = EINVAL;
		return NULL;
	}

	void *mapped = map(fd, bytes, address, MAP_SHARED);

	if (mapped) {
		/* A core dump would fill in every page, and a child has no business here. */
		madvise(mapped, bytes, MADV_DONTDUMP);
		madvise(mapped, bytes, MADV_DONTFORK);
	}
	return mapped;
}

void *map_zeros(size_t bytes, void *address)
{
	return map(-1, bytes, address, MAP_PRIVATE | MAP_ANONYMOUS);
}
