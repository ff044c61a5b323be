/*
 * An MPI solver that survives being killed: heat along a rod, with a checkpoint every so
 * many steps. Started again, on any hosts and with any number of ranks, it goes on from the
 * latest checkpoint and ends with the same bits.
 *
 *	mpirun -n 4 heat SERVER JOB STEPS EVERY [KEY_FILE] >temperatures
 */
#include <adverb/checkpoint.h>
#include <errno.h>
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

#define CELLS 27720 /* which any number of ranks up to 12 divides */

static int rank, ranks, cells;
static double rod[CELLS + 2]; /* this rank's cells, between one of each neighbour's */
static struct adv_store *store;
static struct adv_checkpoint_options part = { .size = sizeof(part) };

static void check(int64_t result)
{
	if (result >= 0)
		return;
	fprintf(stderr, "rank %d: %s\n", rank, adv_last_error());
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

static void advance(void)
{
	int left = rank ? rank - 1 : MPI_PROC_NULL;
	int right = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
	double before;

	MPI_Sendrecv(&rod[1], 1, MPI_DOUBLE, left, 0, &rod[cells + 1], 1, MPI_DOUBLE, right, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	MPI_Sendrecv(&rod[cells], 1, MPI_DOUBLE, right, 0, &rod[0], 1, MPI_DOUBLE, left, 0,
		     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	before = rod[0];
	for (int i = 1; i <= cells; i++) {
		double here = rod[i];

		rod[i] += 0.1 * (before - 2 * here + rod[i + 1]);
		before = here;
	}
}

/* The commit goes on while the solver does. */
static struct adv_checkpoint *start_saving(const char *job, uint64_t step)
{
	struct adv_checkpoint *checkpoint;
	struct adv_file *file;
	int error = adv_checkpoint_begin(store, job, step, &part, &checkpoint);

	if (error == -EEXIST) /* the killed run completed this one after all */
		return NULL;
	check(error);
	check(adv_file_create(checkpoint, "cells", &file));
	for (int i = 1; i <= cells; i++) /* writes this small are gathered */
		check(adv_file_append(file, &rod[i], sizeof(rod[i])));
	check(adv_checkpoint_commit_async(checkpoint));
	return checkpoint;
}

static void finish_saving(struct adv_checkpoint *checkpoint)
{
	int error = checkpoint ? adv_checkpoint_commit(checkpoint) : 0;

	check(error == -EEXIST ? 0 : error);
	adv_checkpoint_close(checkpoint);
}

/* Returns the step. Each rank reads its cells from whichever ranks wrote them. */
static uint64_t restore(const char *job)
{
	const struct adv_checkpoint_info *info;
	struct adv_checkpoint *checkpoint;
	int error = adv_checkpoint_open(store, job, ADV_CHECKPOINT_LATEST, &part, &checkpoint);
	uint64_t step;

	if (error == -ENOENT)
		return 0;
	check(error);
	info = adv_checkpoint_query(checkpoint);
	if (info->fallback && !rank)
		fprintf(stderr, "%s\n", info->fallback);
	for (size_t done = 0; done < (size_t)cells;) {
		size_t theirs = CELLS / info->ranks, cell = (size_t)rank * (size_t)cells + done;
		struct adv_file *file;
		int64_t got;

		check(adv_file_open(checkpoint, (uint32_t)(cell / theirs), "cells", &file));
		got = adv_file_read(file, &rod[1 + done], ((size_t)cells - done) * sizeof(*rod),
				    cell % theirs * sizeof(*rod));
		check(got ?: -ENODATA);
		check(adv_file_close(file));
		done += (size_t)got / sizeof(*rod);
	}
	step = info->number;
	adv_checkpoint_close(checkpoint);
	return step;
}

static void solve(const char *job, uint64_t steps, uint64_t every)
{
	struct adv_checkpoint *saving = NULL;
	uint64_t step;

	for (int i = 1; i <= cells; i++)
		rod[i] = (rank * cells + i) * 7919 % 1000;
	step = restore(job);
	if (!rank)
		fprintf(stderr, "starting from step %" PRIu64 "\n", step);
	while (step++ < steps) {
		advance();
		if (step % every)
			continue;
		finish_saving(saving);
		saving = start_saving(job, step);
	}
	finish_saving(saving);
}

int main(int argc, char **argv)
{
	static double whole[CELLS];

	MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &(int){ 0 });
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (argc < 5 || argc > 6 || !strtoull(argv[4], NULL, 10) || CELLS % ranks) {
		fputs("usage: heat SERVER JOB STEPS EVERY [KEY_FILE], on 1 to 12 ranks\n", stderr);
		MPI_Abort(MPI_COMM_WORLD, 2);
	}
	cells = CELLS / ranks;
	part.rank = (uint32_t)rank;
	part.ranks = (uint32_t)ranks;
	/* A new attempt for each run keeps out whatever ranks of an earlier one are still alive. */
	check(getrandom(&part.attempt, sizeof(part.attempt), 0));
	MPI_Bcast(&part.attempt, 1, MPI_UINT64_T, 0, MPI_COMM_WORLD);
	check(adv_store_connect(
		ADV_OPTIONS(adv_store_options, .server = argv[1], .key_file = argv[5]), &store));

	solve(argv[2], strtoull(argv[3], NULL, 10), strtoull(argv[4], NULL, 10));
	MPI_Gather(&rod[1], cells, MPI_DOUBLE, whole, cells, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	for (int i = 0; !rank && i < CELLS; i++)
		printf("%a\n", whole[i]);
	check(adv_store_close(store));
	return MPI_Finalize();
}
