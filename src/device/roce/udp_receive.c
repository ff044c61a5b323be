/* Receiving packets by UDP. */
#include "base/clock.h"
#include "device/core/receiver.h"
#include "device/core/refusal.h"
#include "device/roce/port.h"
#include "device/roce/roce.h"
#include "device/roce/udp.h"
#include "device/roce/wire.h"
#include "device/verbs/device.h"

#include <netinet/udp.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SOCKET_BYTES (8 * MIB)
#define GROUP_BATCHES 64

static struct receiver receiver = { .socket.fd = -1 };
static uint32_t buffer_bytes;

uint64_t wire_now_ns(void)
{
	return clock_now_ns();
}

uint32_t wire_buffer_bytes(void)
{
	return buffer_bytes;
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

void udp_read_socket(struct watcher *socket)
{
	uint64_t now_ns;

	for (int batches = 0; batches < GROUP_BATCHES && receive_batch(socket->fd, &now_ns);)
		batches++;
}

static bool read_port(uint64_t *now_ns)
{
	return receive_batch(receiver.socket.fd, now_ns);
}

int wire_open(void)
{
	int fd, bytes = SOCKET_BYTES;
	socklen_t length = sizeof(bytes);

	if (buffer_bytes)
		return 0;
	if (link_choice == LINK_LOCAL)
		return refusal(EPERM, "this needs UDP port 4791, and ADVERB_LINK=local opens none");

	int error = port_join(&fd);

	if (error || (error = receiver_open(&receiver, fd, read_port))) {
		port_leave(false);
		return error;
	}
	setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes));
	getsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, &length);
	/* The kernel reports twice what it grants, the other half being for its own records. */
	buffer_bytes = (uint32_t)bytes / 2;
	return 0;
}

void wire_close(bool in_child)
{
	buffer_bytes = 0;
	receiver_close(&receiver);
	udp_close_senders();
	udp_close_groups();
	port_leave(in_child);
}

void udp_note_traffic(void)
{
	receiver_note_traffic(&receiver);
}

void wire_attend(bool program_polls)
{
	receiver_attend(&receiver, program_polls);
}

bool wire_receive(bool by_program, bool *more)
{
	return receiver_poll(&receiver, by_program, more);
}
