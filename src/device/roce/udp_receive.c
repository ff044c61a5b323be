/*
 * Receiving packets by UDP, and who does it. While there is traffic the program's polls read the
 * socket. The thread sleeps on it unless they can be relied on, for otherwise every packet would
 * wake it for nothing.
 */
#include "base/clock.h"
#include "device/core/node.h"
#include "device/core/progress.h"
#include "device/roce/port.h"
#include "device/roce/roce.h"
#include "device/roce/udp.h"
#include "device/roce/wire.h"

#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SOCKET_BYTES (8 * MIB)
#define RECENT_NS (20 * NS_PER_MS)
#define GROUP_BATCHES 64
#define THREAD_BATCHES 2
#define EARNEST_POLLS 4U
/* A program that has not polled for this long has left packets waiting. */
#define NEGLECT_NS (150 * NS_PER_US)
#define DOZE_NS (400 * NS_PER_US)
#define HABIT_DOZES 3U
#define FIRST_DISTRUST_NS (2 * NS_PER_MS)
#define LONGEST_DISTRUST_NS (256 * NS_PER_MS)

static struct receiver {
	struct watcher socket;
	uint32_t buffer_bytes, empty_polls, dozes;
	bool watched, readable;
	bool busy; /* there has been traffic lately */
	bool stirred; /* and more since the socket was last read */
	uint64_t traffic_ns, program_poll_ns;
	uint64_t distrust_until_ns, distrust_ns;
} receiver = { .socket.fd = -1 };

uint64_t wire_now_ns(void)
{
	return clock_now_ns();
}

uint32_t wire_buffer_bytes(void)
{
	return receiver.buffer_bytes;
}

static void note_readable(struct watcher *socket)
{
	(void)socket;
	receiver.readable = true;
	progress_defer(COMMON_SHARD);
	progress_note_demand();
}

int wire_open(void)
{
	int fd, bytes = SOCKET_BYTES;
	socklen_t length = sizeof(bytes);

	if (receiver.socket.fd >= 0)
		return 0;

	int error = port_join(&fd);

	if (error)
		return error;
	setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes));
	getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &length);
	/* The kernel reports twice what it grants, the other half being for its own records. */
	receiver = (struct receiver){ { fd, note_readable }, (uint32_t)bytes / 2, .watched = true };
	error = progress_watch(&receiver.socket);
	if (error)
		wire_close(false);
	store_relaxed(&COMMON_SHARD->has_sockets, !error);
	return error;
}

void wire_close(bool in_child)
{
	if (receiver.socket.fd >= 0 && receiver.watched)
		progress_unwatch(&receiver.socket);
	receiver = (struct receiver){ .socket.fd = -1 };
	udp_close_senders();
	udp_close_groups();
	port_leave(in_child);
}

void udp_note_traffic(void)
{
	receiver.stirred = true;
	if (!receiver.busy) {
		receiver.busy = true;
		progress_defer(COMMON_SHARD);
	}
}

static void set_watched(bool watch)
{
	if (receiver.socket.fd < 0 || watch == receiver.watched)
		return;
	if (watch)
		receiver.watched = !progress_watch(&receiver.socket);
	else
		progress_unwatch(&receiver.socket);
	receiver.watched &= watch;
}

void wire_attend(bool program_polls)
{
	set_watched(!program_polls || !receiver.busy ||
		    clock_now_ns() < receiver.distrust_until_ns);
}

/* Some programs poll and then spin on memory, and each packet for those would wait a tick. */
static void distrust_program(uint64_t now_ns)
{
	bool again =
		now_ns < receiver.distrust_until_ns + receiver.distrust_ns + 2 * FIRST_DISTRUST_NS;

	receiver.distrust_ns =
		again ? min_u64(4 * receiver.distrust_ns, LONGEST_DISTRUST_NS) : FIRST_DISTRUST_NS;
	receiver.distrust_until_ns = now_ns + receiver.distrust_ns;
	wire_attend(false);
}

/* Returns the size of the batch's segments, or 0 if it is one packet. */
static uint32_t read_controls(struct msghdr *message, struct flow *flow)
{
	int segment_bytes = 0;

	for (struct cmsghdr *c = CMSG_FIRSTHDR(message); c; c = CMSG_NXTHDR(message, c)) {
		const void *data = CMSG_DATA(c);
		int level = c->cmsg_level, type = c->cmsg_type;

		if (level == SOL_UDP && type == UDP_GRO) {
			segment_bytes = *(const int *)data;
		} else if (level == SOL_IPV6 && type == IPV6_PKTINFO) {
			memcpy(&flow->local, &((const struct in6_pktinfo *)data)->ipi6_addr,
			       sizeof(flow->local));
			flow->ifindex = ((const struct in6_pktinfo *)data)->ipi6_ifindex;
		} else if (level == SOL_IP && type == IP_PKTINFO) {
			flow->local = gid_from_ipv4(&((const struct in_pktinfo *)data)->ipi_addr);
			flow->ifindex = (uint32_t)((const struct in_pktinfo *)data)->ipi_ifindex;
		} else if (level == SOL_IP && type == IP_TOS) {
			flow->traffic_class = *(const uint8_t *)data;
		} else if (level == SOL_IPV6 && type == IPV6_TCLASS) {
			flow->traffic_class = (uint8_t) * (const int *)data;
		} else if ((level == SOL_IP && type == IP_TTL) ||
			   (level == SOL_IPV6 && type == IPV6_HOPLIMIT)) {
			flow->hop_limit = (uint8_t) * (const int *)data;
		}
	}
	return (uint32_t)segment_bytes;
}

static bool receive_batch(int fd, uint64_t *now_ns)
{
	static _Alignas(CACHE_LINE) char data[64 * KIB];
	_Alignas(struct cmsghdr) char controls[256];
	struct sockaddr_in6 from;
	struct iovec body = { data, sizeof(data) };
	struct msghdr message = { &from, sizeof(from), &body, 1, controls, sizeof(controls), 0 };
	struct flow flow = { 0 };
	int saved = errno;
	/* Raw, because the wrapper can cancel a thread. */
	long length = syscall(SYS_recvmsg, fd, &message, MSG_DONTWAIT);

	*now_ns = clock_now_ns();
	if (length < 0) {
		errno = saved;
		return false;
	}

	uint32_t total = (uint32_t)length, segment_bytes = read_controls(&message, &flow);

	if (!segment_bytes)
		segment_bytes = total;
	gid_from_sockaddr(&flow.remote, (struct sockaddr *)&from);
	/* The port is in the same place for both families. */
	for (uint32_t at = 0; at < total; at += segment_bytes)
		receiver.stirred |= roce_take(&flow, be16toh(from.sin6_port), data + at,
					      min_u32(segment_bytes, total - at), *now_ns);
	return true;
}

void udp_read_socket(int fd)
{
	uint64_t now_ns;

	for (int batches = 0; batches < GROUP_BATCHES && receive_batch(fd, &now_ns);)
		batches++;
}

/*
 * Even a distrusted program whose polls are empty will go on until a packet comes. The thread that
 * this woke would take the CPU from it, and then wait for its lock.
 */
static void follow_distrusted_program(bool received, uint64_t *now_ns)
{
	receiver.empty_polls = received ? 0 : receiver.empty_polls + 1;
	if (receiver.empty_polls == EARNEST_POLLS) {
		set_watched(false);
	} else if (received && !receiver.watched) {
		receive_batch(receiver.socket.fd, now_ns);
		set_watched(true);
	}
}

/* A program that sleeps between its polls would move one batch for each. */
static void note_poll(bool received, uint64_t *now_ns)
{
	bool dozed = *now_ns - receiver.program_poll_ns > DOZE_NS;

	receiver.dozes = dozed ? receiver.dozes + 1 : 0;
	if (unlikely(dozed))
		receiver.empty_polls = 0;
	if (unlikely(receiver.dozes >= HABIT_DOZES) && !receiver.watched)
		distrust_program(*now_ns);
	else if (unlikely(*now_ns < receiver.distrust_until_ns))
		follow_distrusted_program(received, now_ns);
	receiver.program_poll_ns = *now_ns;
}

bool wire_receive(bool by_program, bool *more)
{
	uint64_t now_ns;
	int batches = 0;

	if (!receiver.busy && !receiver.readable)
		return false;
	while (batches < (by_program ? 1 : THREAD_BATCHES) &&
	       receive_batch(receiver.socket.fd, &now_ns))
		batches++;
	receiver.readable = false;
	if (by_program)
		note_poll(batches, &now_ns);
	else if (batches && !receiver.watched && now_ns - receiver.program_poll_ns > NEGLECT_NS)
		distrust_program(now_ns);
	if (receiver.stirred) {
		receiver.stirred = false;
		receiver.traffic_ns = now_ns;
	}
	*more = receiver.busy = now_ns - receiver.traffic_ns < RECENT_NS;
	return batches;
}
