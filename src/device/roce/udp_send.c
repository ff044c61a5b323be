/* Sending packets by UDP, as many as possible in one segmented batch. */
#include "device/core/mad.h"
#include "device/core/route.h"
#include "device/roce/crc.h"
#include "device/roce/icrc.h"
#include "device/roce/udp.h"
#include "device/roce/wire.h"
#include "device/verbs/hooks.h"

#include <netinet/udp.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SUM_AS_COPIED_BYTES 256U
#define SENDERS 64U
#define FULL_SOCKET_TIMEOUT_MS 10

/*
 * A receiver may merge what comes from one port and hand it all to one process, so each has its
 * own. So has each path and class, which the kernel is slow to take with every message.
 */
struct sender {
	int fd;
	uint16_t port; /* 0 while it is closed */
	uint16_t node;
	bool segments;
	struct flow flow;
};

static struct sender senders[SENDERS];

static struct batch {
	struct sender *sender;
	uint32_t count, segment_bytes, bytes;
	_Alignas(CACHE_LINE) char data[BATCH_BYTES];
} batch;

static void close_sender(struct sender *sender)
{
	if (sender->port)
		syscall(SYS_close, sender->fd);
	sender->port = 0;
}

static void empty_batch(void)
{
	batch.count = batch.bytes = 0;
}

void udp_close_senders(void)
{
	for (uint32_t i = 0; i < SENDERS; i++)
		close_sender(&senders[i]);
	empty_batch();
}

/* Unconnected and never fragmenting, which makes the IPv4 identification known. */
static bool open_sender(struct sender *sender, const struct flow *flow, uint16_t to_node)
{
	union ip_address address = gid_to_sockaddr(&flow->local, 0, flow->ifindex);
	socklen_t length = sizeof(address), option_bytes = sizeof(int);
	int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	bool ipv4 = address.any.sa_family == AF_INET;
	int level = ipv4 ? SOL_IP : SOL_IPV6, segment_bytes;

	if (fd < 0)
		return false;
	socket_set(fd, SOL_SOCKET, SO_SNDBUF, 4 * MIB);
	socket_set(fd, SOL_SOCKET, SO_RCVBUF, 0);
	socket_set(fd, level, ipv4 ? IP_TOS : IPV6_TCLASS, flow->traffic_class & (int)~ECN_BITS);
	socket_set(fd, level, ipv4 ? IP_TTL : IPV6_UNICAST_HOPS, flow->hop_limit ?: -1);
	if (to_node == node_of(MULTICAST_QP)) {
		socket_set(fd, level, ipv4 ? IP_MULTICAST_TTL : IPV6_MULTICAST_HOPS,
			   flow->hop_limit ?: -1);
		if (!ipv4) /* IPv4 leaves by the interface that has the source address */
			socket_set(fd, level, IPV6_MULTICAST_IF, (int)flow->ifindex);
	} else if (route_bypasses_interface(flow)) {
		socket_set(fd, level, ipv4 ? IP_UNICAST_IF : IPV6_UNICAST_IF,
			   (int)htobe32(flow->ifindex));
	}
	if (!socket_set(fd, level, ipv4 ? IP_MTU_DISCOVER : IPV6_MTU_DISCOVER, IP_PMTUDISC_DO) ||
	    bind(fd, &address.any, length) || getsockname(fd, &address.any, &length)) {
		syscall(SYS_close, fd);
		return false;
	}
	*sender = (struct sender){
		fd, be16toh(address.v4.sin_port), to_node,
		!getsockopt(fd, SOL_UDP, UDP_SEGMENT, &segment_bytes, &option_bytes), *flow
	};
	return true;
}

static bool serves(const struct sender *sender, const struct flow *flow, uint32_t to_node)
{
	return sender->port && sender->node == to_node &&
	       !memcmp(flow, &sender->flow,
		       offsetof(struct flow, hop_limit) + sizeof(flow->hop_limit));
}

/* Only while the batch is empty. */
static struct sender *find_sender(const struct flow *flow, uint32_t to_node)
{
	static uint32_t next_victim;

	if (batch.sender && serves(batch.sender, flow, to_node))
		return batch.sender;
	for (uint32_t i = 0; i < SENDERS; i++)
		if (serves(&senders[i], flow, to_node))
			return &senders[i];

	struct sender *sender = &senders[next_victim++ % SENDERS];

	close_sender(sender);
	return open_sender(sender, flow, (uint16_t)to_node) ? sender : NULL;
}

/* A raw call, because the wrappers can cancel a thread. */
static bool try_sending(struct iovec bytes, uint16_t segment_bytes)
{
	union ip_address to =
		gid_to_sockaddr(&batch.sender->flow.remote, ROCE_PORT, batch.sender->flow.ifindex);
	union {
		struct cmsghdr header;
		char bytes[CMSG_SPACE(sizeof(segment_bytes))];
	} control = { .bytes = "" };
	struct msghdr message = { &to, sizeof(to), &bytes, 1, &control, sizeof(control), 0 };

	if (!segment_bytes)
		return syscall(SYS_sendto, batch.sender->fd, bytes.iov_base, bytes.iov_len, 0, &to,
			       sizeof(to)) >= 0;
	control.header.cmsg_len = CMSG_LEN(sizeof(segment_bytes));
	control.header.cmsg_level = SOL_UDP;
	control.header.cmsg_type = UDP_SEGMENT;
	memcpy(CMSG_DATA(&control.header), &segment_bytes, sizeof(segment_bytes));
	return syscall(SYS_sendmsg, batch.sender->fd, &message, 0) >= 0;
}

/* Returns 0 or an errno; what cannot be sent is lost, as it might be further on. */
static int transmit(struct iovec bytes, uint16_t segment_bytes)
{
	struct pollfd room = { .fd = batch.sender->fd, .events = POLLOUT };
	struct timespec timeout = { .tv_nsec = FULL_SOCKET_TIMEOUT_MS * 1000000L };

	if (likely(try_sending(bytes, segment_bytes)))
		return 0;
	if (errno == EAGAIN && syscall(SYS_ppoll, &room, 1, &timeout, NULL, 0) > 0 &&
	    try_sending(bytes, segment_bytes))
		return 0;
	return errno;
}

static struct envelope envelope(void)
{
	return (struct envelope){ &batch.sender->flow.local, &batch.sender->flow.remote,
				  batch.sender->port };
}

/* For a route that cannot segment; each packet then has identification 0. */
static void transmit_singly(void)
{
	struct envelope around = envelope();

	for (uint32_t at = 0; at < batch.bytes; at += batch.segment_bytes) {
		uint32_t bytes = min_u32(batch.segment_bytes, batch.bytes - at);

		icrc_seal(&around, 0, batch.data + at, bytes);
		transmit((struct iovec){ batch.data + at, bytes }, 0);
	}
}

void wire_flush(void)
{
	if (!batch.count)
		return;
	if (inspecting(INSPECT_TRACE)) {
		struct envelope around = envelope();

		inspect_batch(&around, &batch.sender->flow, batch.data, batch.bytes,
			      batch.segment_bytes);
	}

	int saved = errno;
	int error = transmit((struct iovec){ batch.data, batch.bytes },
			     batch.count > 1 ? (uint16_t)batch.segment_bytes : 0);

	if (unlikely(error == EIO || error == EINVAL) && batch.count > 1) {
		batch.sender->segments = error != EIO;
		transmit_singly();
	}
	empty_batch();
	errno = saved;
}

/* A batch is segments of one size, but for a shorter last one, all for one process. */
static bool fits_batch(const struct flow *flow, uint32_t to_node, uint32_t bytes)
{
	return bytes <= batch.segment_bytes && batch.bytes == batch.count * batch.segment_bytes &&
	       batch.count < MAX_SEGMENTS && batch.bytes + bytes <= BATCH_BYTES &&
	       batch.sender->segments && serves(batch.sender, flow, to_node);
}

/* Room for a packet at the end of the batch, or NULL if there is no socket to send it by. */
static char *reserve(const struct flow *flow, uint32_t to_node, uint32_t bytes)
{
	if (batch.count && !fits_batch(flow, to_node, bytes))
		wire_flush();
	if (!batch.count) {
		batch.sender = find_sender(flow, to_node);
		if (!batch.sender)
			return NULL;
		batch.segment_bytes = bytes;
		if (to_node != node_of(MAD_QP))
			udp_note_traffic();
	}
	return batch.data + batch.bytes;
}

static void commit(uint32_t bytes)
{
	struct envelope around = envelope();

	icrc_seal(&around, (uint16_t)batch.count++, batch.data + batch.bytes, bytes);
	batch.bytes += bytes;
}

/* Assembles and commits in one pass over the payload, which needs no padding. */
static void commit_long(char *room, const struct packet *packet, const char *payload,
			uint32_t bytes)
{
	struct envelope around = envelope();
	char *copy = packet_encode(packet, room);
	uint32_t crc = icrc_of_header(&around, (uint16_t)batch.count++, room,
				      (uint32_t)(copy - room), bytes);

	crc = htole32(crc_copy(crc, copy, payload, packet->payload_bytes));
	memcpy(copy + packet->payload_bytes, &crc, sizeof(crc));
	batch.bytes += bytes;
}

static void assemble(char *bytes, const struct packet *packet, const struct extents *memory,
		     uint32_t offset)
{
	char *payload = packet_encode(packet, bytes);

	if (packet->payload_bytes)
		extents_gather(memory, offset, payload, packet->payload_bytes);
}

/* A packet that a fault has taken out of the stream. */
struct stray {
	struct flow flow;
	uint32_t to_node, bytes;
	char data[MAX_PACKET_BYTES];
};

static void send_stray(const void *item, uint64_t damage)
{
	const struct stray *stray = item;
	char *bytes = reserve(&stray->flow, stray->to_node, stray->bytes);

	if (!bytes)
		return;
	memcpy(bytes, stray->data, stray->bytes);
	commit(stray->bytes);
	/* The payload, or else the ICRC: the bits that choose the receiving process must stay. */
	if (damage)
		((uint8_t *)bytes)[BTH_BYTES + (damage >> 3) % (stray->bytes - BTH_BYTES)] ^=
			1U << (damage & 7);
}

void wire_send(const struct flow *flow, const struct packet *packet, const struct extents *memory,
	       uint32_t offset)
{
	uint32_t to_node = node_of(packet->qp_num), bytes = packet_bytes(packet);
	struct fate fate;

	if (unlikely(fault_strikes(&fate))) {
		struct stray stray = { *flow, to_node, bytes, "" };

		assemble(stray.data, packet, memory, offset);
		fault_carry_out(&fate, send_stray, &stray, offsetof(struct stray, data) + bytes);
		return;
	}

	char *room = reserve(flow, to_node, bytes);

	if (unlikely(!room))
		return;

	if (packet->payload_bytes >= SUM_AS_COPIED_BYTES && !(packet->payload_bytes % 4) &&
	    memory->count == 1 && !extent_is_split(memory->at)) {
		commit_long(room, packet, extent_bytes(&memory->at[0]) + offset, bytes);
	} else {
		assemble(room, packet, memory, offset);
		commit(bytes);
	}
}
