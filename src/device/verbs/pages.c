/* Keeping a region's pages when the program unmaps, moves or protects them. */
#include "device/verbs/pages.h"

#include "device/verbs/backing.h"
#include "device/verbs/mr.h"
#include "device/verbs/mw.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define GRANULE_BITS 18
#define GRANULES 16384U
#define SPARE_BYTES 65536U

_Atomic uintptr_t pages_break;

/* How many regions may have pages in each granule of addresses, which wrap around. */
static _Atomic uint32_t watchers[GRANULES];
static struct part *spare_parts;

/* The callers may be inside an allocator or a library's hook, so all calls here are raw. */
static char *map_fresh(size_t bytes)
{
	long mapped = syscall(SYS_mmap, NULL, bytes, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (mapped == -1)
		abort(); /* to go on would let a peer write to whatever takes the address */
	return (char *)mapped;
}

static void give_part(struct part *part)
{
	part->next = spare_parts;
	spare_parts = part;
}

static struct part *copy_of(const struct part *from)
{
	struct part *part = spare_parts;

	if (!part) {
		part = (struct part *)map_fresh(SPARE_BYTES);
		for (size_t i = 1; i < SPARE_BYTES / sizeof(*part); i++)
			part[i - 1].next = &part[i];
	}
	spare_parts = part->next;
	*part = *from;
	if (part->aside)
		part->aside->users++;
	return part;
}

static void leave_aside(struct part *aside)
{
	if (!aside || --aside->users)
		return;
	syscall(SYS_munmap, aside->address, aside->bytes);
	give_part(aside);
}

/* Adds `change` to the range's granules, and says whether any then has a watcher. */
static bool count_watchers(uintptr_t start, uintptr_t end, int change)
{
	uintptr_t first = start >> GRANULE_BITS;
	size_t count = start < end ? min_u64(((end - 1) >> GRANULE_BITS) - first + 1, GRANULES) : 0;
	uint32_t any = 0;

	for (size_t i = 0; i < count; i++) {
		_Atomic uint32_t *place = &watchers[(first + i) % GRANULES];

		if (change)
			store_relaxed(place, load_relaxed(place) + (uint32_t)change);
		any |= load_relaxed(place);
	}
	return any;
}

static void watch(struct mr *mr, uintptr_t start, uintptr_t end)
{
	count_watchers(start, end, 1);
	count_watchers(mr->watched_start, mr->watched_end, -1);
	mr->watched_start = start;
	mr->watched_end = end;
}

/* Memcheck would not see a peer's copy, and take its bytes for uninitialised. */
static bool memcheck_is_running(void)
{
	static int is_running = -1;

	if (is_running < 0)
		is_running = strstr(getenv("LD_PRELOAD") ?: "", "vgpreload_memcheck") != NULL;
	return is_running;
}

static bool is_protected(const struct mr *mr, const struct part *part)
{
	int needed =
		mr_shared(mr)->access & IBV_ACCESS_LOCAL_WRITE ? PROT_READ | PROT_WRITE : PROT_READ;

	return (part->protection & needed) != needed;
}

static void show(struct mr *mr, bool is_split)
{
	struct shared_mr *shared = mr_shared(mr);

	if (!is_split)
		shared->address = mr->parts.address;
	/* Acquired in range_check(). */
	store_release(&shared->file,
		      is_split ? FILE_SPLIT | (uint32_t)(shared - node.tables->mrs) : mr->file);
	if (mr->windows)
		windows_follow(mr);
}

/* Joins the parts that fit together again. The checker wants to hear of any that are aside. */
static void update(struct mr *mr)
{
	uintptr_t start = UINTPTR_MAX, end = 0;

	for (struct part *part = &mr->parts, *next; part; part = part->next) {
		while ((next = part->next) && next->address == part->address + part->bytes &&
		       next->aside == part->aside && next->protection == part->protection) {
			part->bytes += next->bytes;
			part->next = next->next;
			leave_aside(next->aside);
			give_part(next);
		}
		if (!part->aside) {
			start = min_u64(start, part->address);
			end = max_u64(end, part->address + part->bytes);
		}
	}
	watch(mr, start, end);
	mr->is_held_up = false;
	show(mr, mr->parts.next || is_protected(mr, &mr->parts) || memcheck_is_running() ||
			 (mr->parts.aside && inspecting(INSPECT_CHECK)));
}

void pages_hold(struct mr *mr)
{
	mr->parts = (struct part){ .address = (uintptr_t)mr->ibv.addr,
				   .bytes = mr->ibv.length,
				   .protection = PROT_READ | PROT_WRITE };
	update(mr);
	store_relaxed(&pages_break, max_u64(load_relaxed(&pages_break), (uintptr_t)__curbrk));
}

void pages_release(struct mr *mr)
{
	watch(mr, 0, 0);
	leave_aside(mr->parts.aside);
	for (struct part *part; (part = mr->parts.next); give_part(part)) {
		mr->parts.next = part->next;
		leave_aside(part->aside);
	}
}

static uintptr_t page_down(uintptr_t address)
{
	return address & -(uintptr_t)getpagesize();
}

static uintptr_t page_end(const void *start, size_t bytes)
{
	return align_up((uintptr_t)start + bytes, (size_t)getpagesize());
}

static void cut(struct part *part, uintptr_t at)
{
	if (at <= part->address || at >= part->address + part->bytes)
		return;
	part->next = copy_of(part);
	part->bytes = at - part->address;
	part->next->address = at;
	part->next->bytes -= part->bytes;
}

/* The first part from this one on that the program has in the range, cut to fit; or NULL. */
static struct part *next_within(struct part *part, uintptr_t start, uintptr_t end)
{
	for (; part; part = part->next) {
		if (part->aside || part->address >= end)
			continue;
		cut(part, start);
		cut(part, end);
		if (part->address >= start && part->bytes)
			return part;
	}
	return NULL;
}

#define for_each_part(part, start, end)                                                          \
	table_for_each(struct mr, mr, &node.mrs)                                                 \
		for (struct part * (part) = mr->is_held_up ? next_within(&mr->parts, start, end) \
							   : NULL;                               \
		     part; (part) = next_within((part)->next, start, end))

bool pages_enter(const void *start, size_t bytes)
{
	uintptr_t end = page_end(start, bytes);
	int error = errno;
	bool found = false;

	/* Under one of our locks it is our own memory that goes. */
	if (!count_watchers((uintptr_t)start, end, 0) || biased_lock_any_is_held())
		return false;
	node_lock();
	table_for_each(struct mr, mr, &node.mrs) {
		if (mr->watched_start >= end || mr->watched_end <= (uintptr_t)start)
			continue;
		found = mr->is_held_up = true;
		show(mr, true);
	}
	if (found)
		links_call(revoke, 0);
	else
		node_unlock();
	errno = error;
	return found;
}

void pages_leave(void)
{
	table_for_each(struct mr, mr, &node.mrs)
		if (mr->is_held_up)
			update(mr);
	node_unlock();
}

void pages_follow(const void *start, size_t bytes, const void *to)
{
	for_each_part(part, (uintptr_t)start, page_end(start, bytes)) part->address +=
		(uintptr_t)to - (uintptr_t)start;
}

void pages_protect(const void *start, size_t bytes, int protection)
{
	for_each_part(part, (uintptr_t)start, page_end(start, bytes)) part->protection = protection;
}

/* Whole words, into zeros. A sanitizer would object to reading its own red zones. */
static __attribute__((no_sanitize("address", "thread"))) void copy_words(void *to, const void *from,
									 size_t bytes)
{
	for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
		if (((const volatile uint64_t *)from)[i])
			((volatile uint64_t *)to)[i] = ((const volatile uint64_t *)from)[i];
}

/* Mapping by mapping. The program is left with empty ones, which it is about to unmap. */
static void move_pages(char *to, uintptr_t from, uintptr_t end)
{
	for (uintptr_t at = from, until; at < end; at = until) {
		char *place = to + (at - from);
		size_t bytes;

		until = min_u64(backing_mapping_end(at) ?: at + (size_t)getpagesize(), end);
		bytes = until - at;
		if (syscall(SYS_mremap, at, bytes, bytes,
			    MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, place) != -1) {
			syscall(SYS_mprotect, place, bytes, PROT_READ | PROT_WRITE);
			continue;
		}
		/* Huge pages, old kernels and valgrind. A move that fails may have unmapped
		 * `place`. */
		syscall(SYS_mmap, place, bytes, PROT_READ | PROT_WRITE,
			MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
		if (!syscall(SYS_mprotect, at, bytes, PROT_READ | PROT_WRITE) ||
		    !syscall(SYS_mprotect, at, bytes, PROT_READ))
			copy_words(place, (char *)at, bytes);
	}
}

/* Gives the parts in the range, which ends with a page, other pages: their own, if `moves`. */
static void set_aside(uintptr_t start, uintptr_t end, bool moves)
{
	uintptr_t first = page_down(start), low = end, high = 0;

	for_each_part(part, first, end)
	{
		low = min_u64(low, page_down(part->address));
		high = max_u64(high, page_end((void *)part->address, part->bytes));
	}
	if (low >= high)
		return;

	char *pages = map_fresh(high - low);
	struct part *aside =
		copy_of(&(struct part){ .address = (uintptr_t)pages, .bytes = high - low });
	int error = errno;

	if (moves)
		move_pages(pages, low, high);
	if (low < start) /* an allocator's header */
		copy_words((void *)low, pages, start - low);
	syscall(SYS_madvise, pages, high - low, MADV_DONTFORK);
	errno = error;
	for_each_part(part, first, end)
	{
		part->address += aside->address - low;
		part->protection = PROT_READ | PROT_WRITE;
		part->aside = aside;
		aside->users++;
	}
}

void pages_rescue(const void *start, size_t bytes)
{
	if (!pages_enter(start, bytes))
		return;
	set_aside((uintptr_t)start, page_end(start, bytes), true);
	pages_leave();
}

void pages_replace_trimmed(void)
{
	if (biased_lock_any_is_held())
		return;

	uintptr_t end = atomic_exchange(&pages_break, (uintptr_t)__curbrk);
	uintptr_t start = page_end(__curbrk, 0);

	if (start >= end || !pages_enter((void *)start, end - start))
		return;
	/* The heap may have grown again meanwhile. */
	set_aside(page_end(__curbrk, 0), page_end((void *)end, 0), false);
	pages_leave();
}
