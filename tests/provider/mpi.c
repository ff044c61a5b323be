/*
 * Collectives, wildcard receives and one-sided calls, with every value checked. The
 * arguments `flood` and `exchange` add what strains the provider's buffering.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LARGE 50000 /* integers: more than goes unasked */
#define RANKS_MAX 8
#define EXPECT(condition) expect(condition, #condition, __LINE__)

static int rank, ranks;
static int out[RANKS_MAX * LARGE], in[RANKS_MAX * LARGE];

static void expect(int holds, const char *text, int line)
{
	if (holds)
		return;
	fprintf(stderr, "rank %d, line %d: not true: %s\n", rank, line, text);
	MPI_Abort(MPI_COMM_WORLD, 1);
}

static int value(int from, int to, int index)
{
	return from * 1000003 + to * 10007 + index;
}

static void collectives(int count)
{
	for (int i = 0; i < ranks * count; i++)
		out[i] = value(rank, i / count, i % count);
	MPI_Alltoall(out, count, MPI_INT, in, count, MPI_INT, MPI_COMM_WORLD);
	for (int i = 0; i < ranks * count; i++)
		EXPECT(in[i] == value(i / count, rank, i % count));
	MPI_Allreduce(out, in, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
	MPI_Bcast(out, count, MPI_INT, 1, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		EXPECT(in[i] == value(ranks - 1, 0, i) && out[i] == value(1, 0, i));
}

/* Each rank's messages, short and long by turns, must come in the order of their tags. */
static void wildcards(void)
{
	static const int counts[] = { 1, LARGE, 3000, 0, LARGE / 2, 2 };
	enum { MESSAGES = sizeof(counts) / sizeof(*counts) };
	MPI_Request requests[MESSAGES];
	int next[RANKS_MAX] = { 0 };

	for (int i = 0; i < LARGE; i++)
		out[i] = value(rank, 0, i);
	for (int tag = 0; tag < MESSAGES; tag++)
		MPI_Isend(out, counts[tag], MPI_INT, 0, tag, MPI_COMM_WORLD, &requests[tag]);
	for (int i = 0; rank == 0 && i < ranks * MESSAGES; i++) {
		MPI_Message message;
		MPI_Status status;
		int count;

		if (i % 2) {
			MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
			MPI_Mrecv(in, LARGE, MPI_INT, &message, &status);
		} else {
			MPI_Recv(in, LARGE, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
				 &status);
		}
		MPI_Get_count(&status, MPI_INT, &count);
		EXPECT(status.MPI_TAG == next[status.MPI_SOURCE]++ &&
		       count == counts[status.MPI_TAG]);
		for (int at = 0; at < count; at++)
			EXPECT(in[at] == value(status.MPI_SOURCE, 0, at));
	}
	for (int tag = 0; tag < MESSAGES; tag++)
		MPI_Wait(&requests[tag], MPI_STATUS_IGNORE);
}

static void synchronous_and_cancelled(void)
{
	MPI_Request request;
	MPI_Status status;
	int cancelled;

	MPI_Issend(&rank, 1, MPI_INT, (rank + 1) % ranks, 998, MPI_COMM_WORLD, &request);
	MPI_Recv(in, 1, MPI_INT, (rank + ranks - 1) % ranks, 998, MPI_COMM_WORLD, &status);
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	EXPECT(in[0] == status.MPI_SOURCE);
	MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 999, MPI_COMM_WORLD, &request);
	MPI_Cancel(&request);
	MPI_Wait(&request, &status);
	MPI_Test_cancelled(&status, &cancelled);
	EXPECT(cancelled);
}

/* More bytes than a receiver keeps are sent before the message that it wants first. */
static void unexpected_flood(void)
{
	enum { MESSAGES = 1100, COUNT = 16384 };
	static MPI_Request requests[MESSAGES];

	for (int i = 0; i < COUNT + MESSAGES; i++)
		out[i] = i;
	for (int i = 0; rank == 0 && i < MESSAGES; i++)
		MPI_Isend(out + i, COUNT, MPI_INT, 1, 1, MPI_COMM_WORLD, &requests[i]);
	MPI_Barrier(MPI_COMM_WORLD);
	for (int i = 0; rank == 1 && i < MESSAGES; i++) {
		MPI_Recv(in, COUNT, MPI_INT, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		EXPECT(in[0] == i && in[COUNT - 1] == i + COUNT - 1);
	}
	for (int i = 0; rank == 0 && i < MESSAGES; i++)
		MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

/* The standard promises no buffering, but programs count on some. */
static void send_before_receiving(void)
{
	for (int count = 1; rank < 2 && count <= 4000; count = count * 2 + 1) {
		MPI_Send(out, count, MPI_INT, !rank, 2, MPI_COMM_WORLD);
		MPI_Recv(in, count, MPI_INT, !rank, 2, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		EXPECT(in[count - 1] == count - 1);
	}
}

/* The window has a counter, and then an array. */
static void one_sided(void)
{
	int right = (rank + 1) % ranks, left = (rank + ranks - 1) % ranks;
	long one = 1, ticket = -1, tickets = 0, *counter = calloc(1, 8 + LARGE * sizeof(int));
	MPI_Win window;

	MPI_Win_create(counter, 8 + LARGE * sizeof(int), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	for (int i = 0; i < LARGE; i++)
		out[i] = value(rank, right, i);
	MPI_Win_fence(0, window);
	MPI_Put(out, LARGE, MPI_INT, right, 8, LARGE, MPI_INT, window);
	MPI_Win_fence(0, window);
	MPI_Get(in, LARGE, MPI_INT, right, 8, LARGE, MPI_INT, window);
	MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
	for (int i = 0; i < LARGE; i++)
		EXPECT(((int *)(counter + 1))[i] == value(left, rank, i) && in[i] == out[i]);

	MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
	MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, 0, MPI_SUM, window);
	MPI_Win_unlock(0, window);
	ticket = 1L << ticket;
	MPI_Allreduce(&ticket, &tickets, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
	EXPECT(tickets == (1L << ranks) - 1);
	MPI_Win_free(&window);
	EXPECT(*counter == (rank ? 0 : ranks));
	free(counter);
}

int main(int argc, char **argv)
{
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	EXPECT(ranks > 1 && ranks <= RANKS_MAX);
	collectives(1);
	collectives(LARGE / 2);
#ifndef NO_WILDCARDS
	wildcards();
#endif
	MPI_Barrier(MPI_COMM_WORLD);
	synchronous_and_cancelled();
	one_sided();
	for (int i = 1; i < argc; i++)
		(strcmp(argv[i], "flood") ? send_before_receiving : unexpected_flood)();
	if (rank == 0)
		printf("%d ranks agree\n", ranks);
	return MPI_Finalize();
}
