/*
 * A right program for ThreadSanitizer and valgrind. One thread posts requests of every size into
 * fresh memory of another process, and a second thread takes their completions. With MISTAKE the
 * two also share a counter.
 */
#include "../kit.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_BYTES (1U << 20)

static struct end end;
static volatile int counter;

static void *complete(void *unused)
{
	for (uint32_t bytes = 1; bytes <= MOST_BYTES; bytes *= 4) {
		struct ibv_wc wc = next_completion(&end);
		uint32_t *context = (uint32_t *)(uintptr_t)wc.wr_id;

		require(!wc.status && *context == bytes);
		free(context);
	}
	if (MISTAKE)
		counter++;
	return unused;
}

static void send_all(char *memory, uint32_t key)
{
	pthread_t thread;

	memset(memory, 7, MOST_BYTES);
	require(!pthread_create(&thread, NULL, complete, NULL));
	for (uint32_t bytes = 1; bytes <= MOST_BYTES; bytes *= 4) {
		struct request request = request_for(&end, &end, IBV_WR_SEND, bytes);
		uint32_t *context = malloc(sizeof(*context));

		require(context);
		*context = bytes;
		request.wr.wr_id = (uintptr_t)context;
		request.sge[0] = (struct ibv_sge){ (uintptr_t)memory, bytes, key };
		require(!try_post(&end, request));
	}
	counter++;
	require(!pthread_join(thread, NULL));
}

int main(void)
{
	int sockets[2], status = 0;
	char *memory = malloc(2 * MOST_BYTES), ready;

	require(memory && !socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));

	pid_t child = fork();

	end_open(&end, (struct plan){ .depth = 16, .cq_entries = 32 });
	end_connect_through(&end, sockets[!child]);

	struct ibv_mr *mr = ibv_reg_mr(end.pd, memory, 2 * MOST_BYTES, FULL_ACCESS);

	require(mr);
	if (child) {
		require(read(sockets[0], &ready, 1) == 1);
		send_all(memory, mr->lkey);
		require(wait(&status) == child);
	} else {
		for (uint32_t bytes = 1; bytes <= MOST_BYTES; bytes *= 4)
			require(!try_receive_into(&end, (struct ibv_sge){ (uintptr_t)memory + bytes,
									  bytes, mr->lkey }));
		require(write(sockets[1], "", 1) == 1);
		for (uint32_t bytes = 1; bytes <= MOST_BYTES; bytes *= 4) {
			sleep_ms(2);
			require(!next_completion(&end).status);
			require(memory[bytes] == 7 && memory[2 * bytes - 1] == 7);
			memory[bytes] = 0;
		}
	}
	require(!ibv_dereg_mr(mr));
	free(memory);
	end_close(&end);
	return status != 0;
}
