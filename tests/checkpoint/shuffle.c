/*
 * usage: checkpoint-shuffle LOCAL MOUNTED SEED COUNT
 * Makes the same random calls in two directories, and fails at the first whose result differs.
 */
#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/util.h"

#define SLOTS 6
#define BYTES_MAX (1200 * KIB)
#define OFFSET_MAX (3 * MIB)

static const char *const names[] = { "a", "b", "c", "d/a", "d/b", "e/a", "d/e/a", "d", "e", "d/e" };
static uint8_t noise[2 * BYTES_MAX];

/* The arguments of one call. */
struct call {
	const char *name, *other;
	size_t slot, bytes, offset, choice;
};

struct side {
	int directory, slots[SLOTS];
	uint8_t seen[BYTES_MAX]; /* what the call read, and zeros behind that */
};

static long close_slot(struct side *side, const struct call *call)
{
	int fd = side->slots[call->slot];

	side->slots[call->slot] = -1;
	return close(fd);
}

static long open_slot(struct side *side, const struct call *call)
{
	static const int flags[] = { O_RDONLY,
				     O_RDWR,
				     O_RDWR | O_CREAT,
				     O_WRONLY | O_CREAT | O_TRUNC,
				     O_RDWR | O_CREAT | O_TRUNC,
				     O_WRONLY | O_CREAT | O_APPEND,
				     O_RDWR | O_CREAT | O_EXCL };

	if (side->slots[call->slot] >= 0 && close_slot(side, call))
		return -1;
	side->slots[call->slot] = openat(side->directory, call->name,
					 flags[call->choice % ARRAY_SIZE(flags)] | O_CLOEXEC, 0640);
	return side->slots[call->slot] < 0 ? -1 : 0;
}

static long write_at(struct side *side, const struct call *call)
{
	return pwrite(side->slots[call->slot], noise + call->choice % BYTES_MAX, call->bytes,
		      (off_t)call->offset);
}

static long write_on(struct side *side, const struct call *call)
{
	return write(side->slots[call->slot], noise + call->choice % BYTES_MAX, call->bytes);
}

static long read_at(struct side *side, const struct call *call)
{
	/* Half of the reads must come from the server. */
	if (call->choice % 2)
		posix_fadvise(side->slots[call->slot], 0, 0, POSIX_FADV_DONTNEED);
	return pread(side->slots[call->slot], side->seen, call->bytes, (off_t)call->offset);
}

static long write_mapped(struct side *side, const struct call *call)
{
	struct stat status;
	uint8_t *mapped;
	size_t bytes;

	if (fstat(side->slots[call->slot], &status) || !S_ISREG(status.st_mode) || !status.st_size)
		return 0;
	bytes = (size_t)status.st_size;
	mapped = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, side->slots[call->slot], 0);
	if (mapped == MAP_FAILED)
		return -1;
	side->seen[0] = mapped[call->offset % bytes]++;
	return munmap(mapped, bytes);
}

static long cut(struct side *side, const struct call *call)
{
	return ftruncate(side->slots[call->slot], (off_t)call->offset);
}

static long sync_slot(struct side *side, const struct call *call)
{
	return fsync(side->slots[call->slot]);
}

static long describe(struct side *side, const struct call *call)
{
	struct stat status;

	if (call->choice % 2 ? fstat(side->slots[call->slot], &status)
			     : fstatat(side->directory, call->name, &status, AT_SYMLINK_NOFOLLOW))
		return -1;
	memcpy(side->seen, &status.st_mode, sizeof(status.st_mode));
	return S_ISREG(status.st_mode) ? status.st_size : 0;
}

static long list(struct side *side, const struct call *call)
{
	struct dirent **entries;
	int count = scandirat(side->directory, call->choice % 2 ? "." : call->name, &entries, NULL,
			      alphasort);
	char *end = (char *)side->seen;

	for (int i = 0; i < count; i++) {
		end = stpcpy(end, entries[i]->d_name) + 1;
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
	return count;
}

static long move(struct side *side, const struct call *call)
{
	return renameat2(side->directory, call->name, side->directory, call->other,
			 call->choice % 4 ? 0 : RENAME_NOREPLACE);
}

/* Two names of one file have a cache each, so the first goes before the second is used. */
static long move_by_link(struct side *side, const struct call *call)
{
	for (size_t slot = 0; slot < SLOTS; slot++)
		if (side->slots[slot] >= 0 && close_slot(side, &(struct call){ .slot = slot }))
			return -1;
	return linkat(side->directory, call->name, side->directory, call->other, 0)
		       ?: unlinkat(side->directory, call->name, 0);
}

static long remove_name(struct side *side, const struct call *call)
{
	return unlinkat(side->directory, call->name, call->choice % 3 ? 0 : AT_REMOVEDIR);
}

static long make_directory(struct side *side, const struct call *call)
{
	return mkdirat(side->directory, names[ARRAY_SIZE(names) - 1 - call->choice % 3], 0750);
}

static long make_link(struct side *side, const struct call *call)
{
	if (call->choice % 2)
		return readlinkat(side->directory, call->name, (char *)side->seen, 100);
	return symlinkat(call->other, side->directory, call->name);
}

static long change_mode(struct side *side, const struct call *call)
{
	return fchmodat(side->directory, call->name, 0700 | (call->choice & 077), 0);
}

#define KIND(function, weight)              \
	{                                   \
#function, function, weight \
	}
static const struct kind {
	const char *name;
	long (*make)(struct side *side, const struct call *call);
	size_t weight; /* of 100 */
} kinds[] = { KIND(open_slot, 20),  KIND(close_slot, 3),     KIND(write_at, 12),
	      KIND(write_on, 12),   KIND(read_at, 14),	     KIND(write_mapped, 3),
	      KIND(cut, 4),	    KIND(sync_slot, 2),	     KIND(describe, 8),
	      KIND(list, 3),	    KIND(move, 7),	     KIND(move_by_link, 1),
	      KIND(remove_name, 5), KIND(make_directory, 3), KIND(make_link, 1),
	      KIND(change_mode, 2) };

static size_t below(unsigned short seed[3], size_t limit)
{
	return (size_t)nrand48(seed) % limit;
}

static void compare(struct side sides[2], unsigned short seed[3], long number)
{
	const struct kind *kind = kinds;
	struct call call;
	long results[2];

	for (size_t left = below(seed, 100); left >= kind->weight; kind++)
		left -= kind->weight;
	call.name = names[below(seed, ARRAY_SIZE(names))];
	call.other = names[below(seed, ARRAY_SIZE(names))];
	call.slot = below(seed, SLOTS);
	call.bytes = 1 + below(seed, below(seed, 4) ? 9000 : BYTES_MAX);
	call.offset = below(seed, below(seed, 2) ? 20000 : OFFSET_MAX);
	call.choice = below(seed, INT32_MAX);
	for (size_t i = 0; i < 2; i++) {
		memset(sides[i].seen, 0, max_u64(call.bytes, KIB));
		results[i] = kind->make(&sides[i], &call);
		results[i] = results[i] < 0 ? -errno : results[i];
	}
	if (getenv("SHUFFLE_TRACE"))
		printf("%ld: %s '%s' '%s' slot %zu, %zu at %zu, choice %zu: %ld\n", number,
		       kind->name, call.name, call.other, call.slot, call.bytes, call.offset,
		       call.choice, results[0]);
	if (results[0] != results[1] ||
	    memcmp(sides[0].seen, sides[1].seen, max_u64(call.bytes, KIB)) != 0)
		errx(EXIT_FAILURE,
		     "call %ld, %s, gave %ld locally and %ld on the mount, or other data; "
		     "SHUFFLE_TRACE=1 shows all",
		     number, kind->name, results[0], results[1]);
}

int main(int argc, char **argv)
{
	static struct side sides[2];
	unsigned short seed[3] = { 0, 7, 11 };

	if (argc != 5)
		errx(2, "usage: checkpoint-shuffle LOCAL MOUNTED SEED COUNT");
	seed[1] = (unsigned short)strtoul(argv[3], NULL, 10);
	for (size_t i = 0; i < sizeof(noise); i++)
		noise[i] = (uint8_t)below(seed, 256);
	for (size_t i = 0; i < 2; i++) {
		sides[i].directory = open(argv[1 + i], O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (sides[i].directory < 0)
			err(2, "%s", argv[1 + i]);
		memset(sides[i].slots, -1, sizeof(sides[i].slots));
	}
	for (long number = 0; number < strtol(argv[4], NULL, 10); number++)
		compare(sides, seed, number);
	for (size_t slot = 0; slot < SLOTS; slot++)
		if (sides[1].slots[slot] >= 0 && close(sides[1].slots[slot]))
			err(EXIT_FAILURE, "close");
	return EXIT_SUCCESS;
}
