/* Shared memory that leaves nothing in the file system and cannot shrink under a peer. */
#include "device/core/memfd.h"
#include "base/lock.h"
#include "device/core/atomic.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

bool memfd_holds(int fd, size_t bytes)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat file;

	return seals >= 0 && (seals & F_SEAL_SHRINK) && !fstat(fd, &file) &&
	       (size_t)file.st_size >= bytes;
}

static size_t page_bytes(void)
{
	return (size_t)getpagesize();
}

/* One page, which mlockall has no hold on, and so has none on what it grows into. */
static void *map_anchor(int fd, size_t offset_bytes)
{
	char *page = mmap(NULL, page_bytes(), PROT_READ | PROT_WRITE,
			  MAP_NORESERVE | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED), fd,
			  (off_t)offset_bytes);

	if (page == MAP_FAILED)
		return NULL;
	munlock(page, page_bytes());
	if (fd >= 0) {
		/* A core dump would fill in every page, and a child has no business here. */
		madvise(page, page_bytes(), MADV_DONTDUMP);
		madvise(page, page_bytes(), MADV_DONTFORK);
	}
	return page;
}

/* Raw, because the hook of UCX 1.13 drops the last argument of mremap. */
static void *remap(void *mapped, size_t bytes, size_t new_bytes, void *address)
{
	long result = syscall(SYS_mremap, mapped, bytes, new_bytes,
			      MREMAP_MAYMOVE | (address ? MREMAP_FIXED : 0), address);

	return result == -1 ? NULL : (void *)result;
}

/* Not while it grows, or valgrind would lose its protection. Unmaps it if this fails. */
static void *move(void *mapped, size_t bytes, void *address)
{
	if (remap(mapped, bytes, bytes, address))
		return address;
	munmap(mapped, bytes);
	return NULL;
}

static void *map(int fd, size_t offset_bytes, size_t bytes, void *address)
{
	void *anchor = map_anchor(fd, offset_bytes),
	     *mapped = anchor ? remap(anchor, page_bytes(), bytes, NULL) : NULL;

	if (anchor && !mapped)
		munmap(anchor, page_bytes());
	return mapped && address ? move(mapped, bytes, address) : mapped;
}

void *memfd_map(int fd, size_t bytes, void *address)
{
	if (!memfd_holds(fd, bytes)) {
		errno = EINVAL;
		return NULL;
	}
	return map(fd, 0, bytes, address);
}

void *map_zeros(size_t bytes, void *address)
{
	return map(-1, 0, bytes, address);
}

bool segment_open(struct segment *segment, int fd, size_t offset_bytes, size_t bytes)
{
	if (segment->base)
		return map(fd, offset_bytes, bytes, segment->base);
	segment_close(segment, true);
	*segment = (struct segment){ NULL, map_anchor(fd, offset_bytes), bytes };
	return segment->anchor;
}

char *segment_base(struct segment *segment)
{
	static struct lock lock;

	if (likely(load_acquire(&segment->base)))
		return segment->base;
	lock_take(&lock);
	if (!segment->base)
		store_release(&segment->base,
			      remap(segment->anchor, page_bytes(), segment->bytes, NULL));
	lock_drop(&lock);
	return segment->base;
}

void segment_close(struct segment *segment, bool is_mapped)
{
	if (is_mapped && segment->anchor)
		munmap(segment->base ?: segment->anchor,
		       segment->base ? segment->bytes : page_bytes());
	*segment = (struct segment){ .bytes = 0 };
}
