/* Makes the statistics segment and hands out its records. */
#include "base/stats.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

_Static_assert(sizeof(struct stats_record) == (size_t)3 * CACHE_LINE, "the layout is versioned");

static pthread_once_t fork_handlers_once = PTHREAD_ONCE_INIT;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* All under `lock`. */
static struct stats_segment *segment;
static int segment_fd;
static struct stat segment_identity;
static uint32_t first_unused; /* index + 1, or 0 */
static uint32_t last_serial;

/* Shared by every caller for whom not even the heap has room. */
static struct stats_record last_resort;

static void lock_segment(void)
{
	pthread_mutex_lock(&lock);
}

static void unlock_segment(void)
{
	pthread_mutex_unlock(&lock);
}

/* The program may have closed our descriptor, and its number may now be another file's. */
static bool descriptor_is_ours(void)
{
	struct stat now;

	return !fstat(segment_fd, &now) && now.st_dev == segment_identity.st_dev &&
	       now.st_ino == segment_identity.st_ino;
}

static void forget_segment(void)
{
	if (descriptor_is_ours())
		close(segment_fd);
	segment = NULL;
	first_unused = 0;
}

/* Inherited records must stay writable without counting in the parent's segment. */
static void leave_segment_to_parent(void)
{
	if (segment) {
		(void)mmap(segment, sizeof(*segment), PROT_READ | PROT_WRITE,
			   MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		forget_segment();
	}
	unlock_segment();
}

static void install_fork_handlers(void)
{
	pthread_atfork(lock_segment, unlock_segment, leave_segment_to_parent);
}

void stats_watch_forks(void)
{
	pthread_once(&fork_handlers_once, install_fork_handlers);
}

void stats_end(void)
{
	lock_segment();
	if (segment) {
		munmap(segment, sizeof(*segment));
		forget_segment();
	}
	unlock_segment();
}

static void make_segment(void)
{
	int fd = memfd_make(STATS_MEMFD_NAME, sizeof(*segment));
	void *memory;

	if (fd < 0)
		return;
	if (fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) || fstat(fd, &segment_identity))
		goto close_fd;
	memory = mmap(NULL, sizeof(*segment), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		goto close_fd;

	segment = memory;
	segment_fd = fd;
	segment->version = STATS_VERSION;
	segment->record_bytes = sizeof(struct stats_record);
	segment->magic = STATS_MAGIC;
	return;

close_fd:
	close(fd);
}

static struct stats_record *take_from_segment(void)
{
	uint32_t used;

	if (!segment)
		make_segment();
	if (!segment)
		return NULL;
	if (first_unused) {
		struct stats_record *record = &segment->records[first_unused - 1];

		first_unused = record->next_unused;
		return record;
	}
	used = atomic_load_explicit(&segment->used, memory_order_relaxed);
	if (used >= STATS_CAPACITY) {
		atomic_fetch_add_explicit(&segment->unlisted, 1, memory_order_relaxed);
		return NULL;
	}
	atomic_store_explicit(&segment->used, used + 1, memory_order_release);
	return &segment->records[used];
}

static struct stats_record *take_from_heap(void)
{
	struct stats_record *record = aligned_alloc(CACHE_LINE, sizeof(*record));

	if (!record)
		return &last_resort;
	memset(record, 0, sizeof(*record));
	record->on_heap = true;
	return record;
}

struct stats_record *stats_open(enum stats_source source, enum stats_kind kind, uint32_t id,
				const char *label)
{
	struct stats_record *record;
	int saved_errno = errno;

	stats_watch_forks();
	lock_segment();
	record = take_from_segment();
	if (!record)
		record = take_from_heap();
	atomic_store_explicit(&record->serial, ++last_serial, memory_order_relaxed);
	record->source = (uint8_t)source;
	record->id = id;
	*record->link = *record->peer = '\0';
	memset(record->label, 0, sizeof(record->label));
	memcpy(record->label, label, strnlen(label, sizeof(record->label)));
	for (unsigned int counter = 0; counter < STATS_COUNTERS; counter++)
		stats_set(record, counter, 0);
	atomic_store_explicit(&record->kind, (uint8_t)kind, memory_order_release);
	unlock_segment();
	errno = saved_errno;
	return record;
}

void stats_close(struct stats_record *record)
{
	uintptr_t offset;

	if (!record)
		return;
	if (record->on_heap) {
		free(record);
		return;
	}
	lock_segment();
	offset = segment ? (uintptr_t)record - (uintptr_t)segment->records : UINTPTR_MAX;
	if (offset < sizeof(segment->records)) {
		atomic_store_explicit(&record->kind, STATS_UNUSED, memory_order_release);
		record->next_unused = first_unused;
		first_unused = (uint32_t)(offset / sizeof(*record)) + 1;
	}
	unlock_segment();
}
