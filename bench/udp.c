/*
 * What plain sockets achieve between two hosts. Prints one number.
 *
 * usage: bench-udp FAR_NAMESPACE NEAR_ADDRESS FAR_ADDRESS latency|tcp|segmented PACKET_BYTES
 *
 * `latency` is the median microseconds one way, with both ends spinning, and `tcp` the same by TCP.
 * `segmented` is the GB/s that arrive when full batches are sent into a GRO socket under a window
 * of 128 KiB.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/util.h"
#include "group.h"

enum { PORT = 4790, LATENCY_BATCHES = 2000, BATCH_BYTES = 62 * 1024, WINDOW_BYTES = 128 * 1024 };
#define STREAM_NS (500 * NS_PER_MS)

static struct board {
	_Alignas(2 * CACHE_LINE) _Atomic uint64_t arrived_bytes; /* written by rank 1 */
	_Alignas(2 * CACHE_LINE) atomic_bool over; /* written by rank 0 */
} * board;

static const char *far_namespace;
static struct sockaddr_in addresses[2], *peer;
static int packet_bytes, fd;
static bool by_tcp;
static char buffer[64 * KIB];

static void open_stream(int rank)
{
	const struct sockaddr *near = (struct sockaddr *)&addresses[0];
	int on = 1;

	fd = socket(AF_INET, SOCK_STREAM, 0);
	if (setsockopt(fd, SOL_TCP, TCP_NODELAY, &on, sizeof(on)) ||
	    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    (!rank && (bind(fd, near, sizeof(*addresses)) || listen(fd, 1))))
		err(EXIT_FAILURE, "cannot make a TCP socket");
	group_barrier();
	if (rank ? connect(fd, near, sizeof(*addresses)) : (fd = accept(fd, NULL, NULL)) < 0)
		err(EXIT_FAILURE, "cannot connect");
}

static void open_socket(int rank)
{
	int room = 4 * MIB, on = 1;

	if (rank)
		group_enter_host(far_namespace);
	if (by_tcp) {
		open_stream(rank);
		return;
	}
	peer = &addresses[!rank];
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&addresses[rank], sizeof(*addresses)) ||
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &room, sizeof(room)) ||
	    setsockopt(fd, SOL_UDP, UDP_GRO, &on, sizeof(on)))
		err(EXIT_FAILURE, "cannot make a UDP socket");
	group_barrier();
}

static void transmit(size_t bytes)
{
	if (sendto(fd, buffer, bytes, 0, (struct sockaddr *)peer, peer ? sizeof(*peer) : 0) < 0)
		err(EXIT_FAILURE, "cannot send");
}

/* 0 once the run is over. */
static size_t spin_receive(void)
{
	ssize_t bytes;

	while ((bytes = recv(fd, buffer, sizeof(buffer), MSG_DONTWAIT)) < 0)
		if (board->over)
			return 0;
	return (size_t)bytes;
}

static void bounce(void)
{
	transmit((size_t)packet_bytes);
	spin_receive();
}

static void latency(int rank)
{
	open_socket(rank);
	while (rank && spin_receive())
		transmit((size_t)packet_bytes);
	if (!rank)
		printf("%.4f\n", group_median_ns(bounce, LATENCY_BATCHES) / 2 / NS_PER_US);
	board->over = true;
}

static void segmented(int rank)
{
	size_t bytes, batch_bytes = BATCH_BYTES - BATCH_BYTES % (size_t)packet_bytes;
	uint64_t sent_bytes = 0, start_ns;

	open_socket(rank);
	if (rank) {
		while ((bytes = spin_receive()))
			board->arrived_bytes += bytes;
		return;
	}
	if (setsockopt(fd, SOL_UDP, UDP_SEGMENT, &packet_bytes, sizeof(packet_bytes)))
		err(EXIT_FAILURE, "this kernel cannot segment UDP");
	for (start_ns = clock_now_ns(); clock_now_ns() - start_ns < STREAM_NS;)
		if (sent_bytes - board->arrived_bytes < WINDOW_BYTES) {
			transmit(batch_bytes);
			sent_bytes += batch_bytes;
		}
	printf("%.4f\n", (double)board->arrived_bytes / (double)(clock_now_ns() - start_ns));
	board->over = true;
}

int main(int argc, char **argv)
{
	bool segments = argc == 6 && !strcmp(argv[4], "segmented");

	by_tcp = argc == 6 && !strcmp(argv[4], "tcp");

	bool valid = segments || by_tcp || (argc == 6 && !strcmp(argv[4], "latency"));

	for (int rank = 0; valid && rank < 2; rank++) {
		addresses[rank] =
			(struct sockaddr_in){ .sin_family = AF_INET, .sin_port = htons(PORT) };
		valid = inet_pton(AF_INET, argv[2 + rank], &addresses[rank].sin_addr) == 1;
	}
	packet_bytes = valid ? (int)strtol(argv[5], NULL, 10) : 0;
	if (packet_bytes <= 0 || packet_bytes > BATCH_BYTES)
		errx(2, "usage: bench-udp FAR_NAMESPACE NEAR_ADDRESS FAR_ADDRESS "
			"latency|tcp|segmented PACKET_BYTES");
	far_namespace = argv[1];
	board = group_shared_memory(sizeof(*board));
	group_run(2, segments ? segmented : latency);
	return EXIT_SUCCESS;
}
