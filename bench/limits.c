/* What this machine allows any software device: `bench-limits PROBE` prints one number. */
#include <err.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/util.h"
#include "group.h"

/* Two lines apart, since some processors fetch cache lines in pairs. */
static struct board {
	_Alignas(2 * CACHE_LINE) atomic_uint ping; /* written by rank 0 */
	_Alignas(2 * CACHE_LINE) atomic_uint pong; /* written by rank 1 */
	_Alignas(2 * CACHE_LINE) pid_t target; /* written by rank 1, before a barrier */
} * board;

/* Nothing else is published through the counters, so they need no ordering. */
static void await(atomic_uint *counter, unsigned int value)
{
	while (atomic_load_explicit(counter, memory_order_relaxed) != value)
		;
}

static void bounce_line(void)
{
	static unsigned int turn;

	atomic_store_explicit(&board->ping, ++turn, memory_order_relaxed);
	await(&board->pong, turn);
}

static void cache_line(int rank)
{
	enum { BATCHES = 50000 };

	group_barrier();
	if (rank == 0) {
		printf("%.4f\n", group_median_ns(bounce_line, BATCHES) / 2 / NS_PER_US);
		return;
	}
	for (unsigned int turn = 1; turn <= BATCHES * GROUP_BATCH_STEPS; turn++) {
		await(&board->ping, turn);
		atomic_store_explicit(&board->pong, turn, memory_order_relaxed);
	}
}

static int wakers[2]; /* by rank */

static void wake_and_sleep(void)
{
	eventfd_t count;

	if (eventfd_write(wakers[1], 1) || eventfd_read(wakers[0], &count))
		err(EXIT_FAILURE, "cannot use an eventfd");
}

static void wake(int rank)
{
	enum { BATCHES = 1000 };
	eventfd_t count;

	group_barrier();
	if (rank == 0)
		printf("%.4f\n", group_median_ns(wake_and_sleep, BATCHES) / 2 / NS_PER_US);
	for (int turn = 0; rank == 1 && turn < BATCHES * GROUP_BATCH_STEPS; turn++)
		if (eventfd_read(wakers[1], &count) || eventfd_write(wakers[0], 1))
			err(EXIT_FAILURE, "cannot use an eventfd");
}

static void write_across(void)
{
	/* At the same address in both processes, which come from one fork. */
	static uint64_t word;
	struct iovec vector = { &word, sizeof(word) };

	if (process_vm_writev(board->target, &vector, 1, &vector, 1, 0) != sizeof(word))
		err(EXIT_FAILURE, "this machine refuses process_vm_writev");
}

static void cross_memory_8(int rank)
{
	enum { BATCHES = 10000 };

	if (rank == 1) {
		/* Yama lets a sibling in only by invitation. Without Yama the call just fails. */
		prctl(PR_SET_PTRACER, getppid());
		board->target = getpid();
	}
	group_barrier();
	if (rank == 0)
		printf("%.4f\n", group_median_ns(write_across, BATCHES) / NS_PER_US);
	group_barrier();
}

static void copy_mapped_1m(int rank __attribute__((unused)))
{
	enum { COPIES = 16384 };
	char *source = aligned_alloc(4 * KIB, MIB), *target = group_shared_memory(MIB);
	uint64_t start_ns;

	if (!source)
		err(EXIT_FAILURE, "cannot allocate the source");
	memset(source, 1, MIB);
	memset(target, 2, MIB);
	start_ns = clock_now_ns();
	for (int i = 0; i < COPIES; i++) {
		memcpy(target, source, MIB);
		/* Or the compiler would keep the last copy alone. */
		__asm__ volatile("" : : "r"(source), "r"(target) : "memory");
	}
	printf("%.4f\n", (double)(COPIES * MIB) / (double)(clock_now_ns() - start_ns));
	free(source);
}

static const struct probe {
	const char *name;
	void (*member)(int rank);
	int processes;
	const char *description;
} probes[] = {
	{ "cache_line", cache_line, 2, "median microseconds until another core sees a store" },
	{ "wake", wake, 2, "median microseconds to wake a process on another core" },
	{ "cross_memory_8", cross_memory_8, 2,
	  "median microseconds of an 8-byte process_vm_writev" },
	{ "copy_mapped_1m", copy_mapped_1m, 1, "GB/s of a 1 MiB memcpy into shared memory" },
};

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 2 && i < ARRAY_SIZE(probes); i++) {
		if (!strcmp(argv[1], probes[i].name)) {
			board = group_shared_memory(sizeof(*board));
			wakers[0] = eventfd(0, 0);
			wakers[1] = eventfd(0, 0);
			group_run(probes[i].processes, probes[i].member);
			return EXIT_SUCCESS;
		}
	}
	fputs("usage: bench-limits PROBE\n", stderr);
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++)
		fprintf(stderr, "  %-16s %s\n", probes[i].name, probes[i].description);
	return 2;
}
