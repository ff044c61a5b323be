/*
 * The calls that unmap, move or protect memory, for the sake of registered pages; see
 * verbs/pages.h. Allocators and dlsym itself make these calls, so the next function is found
 * without either.
 */
#include "device/libc/elf.h"
#include "device/libc/forward.h"
#include "device/verbs/backing.h"
#include "device/verbs/pages.h"

#include <malloc.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MEMORY_ENTRY(type, name, parameters)                                                 \
	__attribute__((visibility("default"))) type export_##name parameters __asm__(#name); \
	static void *_Atomic next_##name;                                                    \
	type export_##name parameters
#define NEXT(name) ((__typeof__(export_##name) *)next_function(#name, &next_##name))

/* The sanitizers' allocators map each block that is larger by itself. */
#define SANITIZER_SHARED_BYTES (128 * KIB)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
void __libc_free(void *block);
int __sanitizer_install_malloc_and_free_hooks(void (*on_malloc)(const void *, size_t),
					      void (*on_free)(const void *)) __attribute__((weak));
size_t __sanitizer_get_allocated_size(const void *block) __attribute__((weak));
int __sanitizer_get_ownership(const void *block) __attribute__((weak));
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void *next_function(const char *name, void *_Atomic *cache)
{
	if (unlikely(!load_relaxed(cache)))
		store_relaxed(cache, elf_next_function(name));
	return load_relaxed(cache);
}

static bool starts_page(const void *address)
{
	return !((uintptr_t)address % (size_t)getpagesize());
}

MEMORY_ENTRY(int, munmap, (void *start, size_t bytes))
{
	if (starts_page(start))
		pages_rescue(start, bytes);
	return NEXT(munmap)(start, bytes);
}

/* A call that is going to fail must leave the pages where they are, so it is tried elsewhere. */
static void prepare_to_replace(void *start, size_t bytes, int protection, int flags, int fd,
			       off_t offset)
{
	if (!(flags & MAP_FIXED) || (flags & MAP_FIXED_NOREPLACE) || !starts_page(start) ||
	    !pages_enter(start, bytes))
		return;
	pages_leave();

	long trial = syscall(SYS_mmap, NULL, bytes, protection, flags & ~(MAP_FIXED | MAP_POPULATE),
			     fd, offset);

	if (trial != -1)
		syscall(SYS_munmap, trial, bytes);
	if (trial != -1 || errno == ENOMEM)
		pages_rescue(start, bytes);
}

#define MMAP(name)                                                                                 \
	MEMORY_ENTRY(void *, name,                                                                 \
		     (void *start, size_t bytes, int protection, int flags, int fd, off_t offset)) \
	{                                                                                          \
		prepare_to_replace(start, bytes, protection, flags, fd, offset);                   \
		return NEXT(name)(start, bytes, protection, flags, fd, offset);                    \
	}

MMAP(mmap)
MMAP(mmap64)

MEMORY_ENTRY(void *, mremap, (void *start, size_t bytes, size_t new_bytes, int flags, ...))
{
	size_t kept_bytes = align_up(new_bytes, (size_t)getpagesize());
	void *place = NULL;
	va_list rest;

	va_start(rest, flags);
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP))
		place = va_arg(rest, void *);
	va_end(rest);
	if (starts_page(start) && new_bytes) {
		if ((flags & MREMAP_FIXED) && (flags & MREMAP_MAYMOVE) && starts_page(place))
			pages_rescue(place, new_bytes);
		if (kept_bytes < bytes)
			pages_rescue((char *)start + kept_bytes, bytes - kept_bytes);
	}
	if (!pages_enter(start, bytes))
		return NEXT(mremap)(start, bytes, new_bytes, flags, place);
	place = NEXT(mremap)(start, bytes, new_bytes, flags, place);
	if (place != MAP_FAILED)
		pages_follow(start, bytes, place);
	pages_leave();
	return place;
}

MEMORY_ENTRY(int, mprotect, (void *start, size_t bytes, int protection))
{
	if (!pages_enter(start, bytes))
		return NEXT(mprotect)(start, bytes, protection);

	int result = NEXT(mprotect)(start, bytes, protection);

	if (!result)
		pages_protect(start, bytes, protection);
	pages_leave();
	return result;
}

MEMORY_ENTRY(int, shmdt, (const void *start))
{
	uintptr_t end = backing_mapping_end((uintptr_t)start);

	if (end && starts_page(start))
		pages_rescue(start, end - (uintptr_t)start);
	return NEXT(shmdt)(start);
}

/* glibc unmaps and trims without a call that a preload would see, but its header tells of it. */
static bool has_own_mapping(const void *block)
{
	return block && (((const size_t *)block)[-1] & 2);
}

static __attribute__((noinline)) void rescue_block(void *block)
{
	pages_rescue(block, malloc_usable_size(block));
}

static void watch_trimming(void)
{
	if (unlikely((uintptr_t)__curbrk < load_relaxed(&pages_break)))
		pages_replace_trimmed();
}

static void free_in_glibc(void *block)
{
	if (unlikely(has_own_mapping(block)))
		rescue_block(block);
	__libc_free(block);
	watch_trimming();
}

static void choose_free(void *block);
static void (*_Atomic chosen_free)(void *block) = choose_free;

static void choose_free(void *block)
{
	bool is_glibc = elf_next_owner("free") == elf_next_owner("gnu_get_libc_version");

	chosen_free = is_glibc ? free_in_glibc : (void (*)(void *))elf_next_function("free");
	chosen_free(block);
}

__attribute__((visibility("default"))) void export_free(void *block) __asm__("free");
void export_free(void *block)
{
	load_relaxed (&chosen_free)(block);
}

MEMORY_ENTRY(void *, realloc, (void *block, size_t bytes))
{
	void *moved;

	if (load_relaxed(&chosen_free) != free_in_glibc)
		return NEXT(realloc)(block, bytes);
	if (!has_own_mapping(block) || !pages_enter(block, malloc_usable_size(block))) {
		moved = NEXT(realloc)(block, bytes);
		watch_trimming();
		return moved;
	}
	pages_leave();
	if ((moved = bytes ? malloc(bytes) : NULL))
		memcpy(moved, block, min_u64(bytes, malloc_usable_size(block)));
	if (moved || !bytes)
		free_in_glibc(block);
	return moved;
}

MEMORY_ENTRY(int, malloc_trim, (size_t pad_bytes))
{
	int result = NEXT(malloc_trim)(pad_bytes);

	watch_trimming();
	return result;
}

static void ignore_malloc(const void *block, size_t bytes)
{
	(void)block, (void)bytes;
}

static void before_sanitizer_frees(const void *block)
{
	size_t bytes = __sanitizer_get_ownership(block) ? __sanitizer_get_allocated_size(block) : 0;

	if (bytes > SANITIZER_SHARED_BYTES)
		pages_rescue(block, bytes);
}

static __attribute__((constructor)) void watch_allocator(void)
{
	load_relaxed (&chosen_free)(NULL);
	if (__sanitizer_install_malloc_and_free_hooks)
		__sanitizer_install_malloc_and_free_hooks(ignore_malloc, before_sanitizer_frees);
}
