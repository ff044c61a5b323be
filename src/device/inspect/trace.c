/*
 * Writing pcapng. Any number of processes append to one file: each block is one write, and each
 * process begins a section like all the others', so that it does not matter in whose a packet
 * falls.
 */
#include "device/inspect/trace.h"

#include "base/clock.h"
#include "base/pcapng.h"
#include "base/settings.h"
#include "device/verbs/ah.h"

#include <fcntl.h>
#include <netinet/ip.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_FILE_BYTES (1024 * MIB)

enum { BLOCK_INTERFACE = 1, BLOCK_PACKET = 6, LINK_RAW_IP = 101 };
enum { OPTION_FLAGS = 2, OPTION_RESOLUTION = 9, INBOUND = 1, OUTBOUND = 2 };

static int fd = -1;
static struct stat opened;

static void give_up(const char *why)
{
	dprintf(STDERR_FILENO, "adverb[%d]: the trace ends here: %s\n", getpid(), why);
	fd = -1;
}

bool trace_configure(void)
{
	const struct __attribute__((packed)) {
		uint32_t type, bytes, byte_order;
		uint16_t major, minor;
		int64_t section_bytes;
		uint32_t bytes_again;
		struct __attribute__((packed)) {
			uint32_t type, bytes;
			uint16_t link, reserved;
			uint32_t snap_bytes;
			uint16_t option, option_bytes;
			uint8_t decimals[4];
			uint32_t end_of_options, bytes_again;
		} interface;
	} header = {
		PCAPNG_SECTION,
		28,
		0x1a2b3c4d,
		1,
		0,
		-1,
		28,
		{ BLOCK_INTERFACE, 32, LINK_RAW_IP, 0, 0, OPTION_RESOLUTION, 1, { 9 }, 0, 32 }
	};
	const char *path = setting_value(SETTING_TRACE);

	if (!path)
		return false;
	/* It holds the program's data. The lock keeps another `adverb run` from emptying it. */
	fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);

	int own = fd;

	if (fd < 0 || flock(fd, LOCK_SH) || fstat(fd, &opened))
		give_up(strerror(errno));
	else if (!pcapng_may_use(fd))
		give_up("ADVERB_TRACE names something that is not a pcapng file");
	else if (write(fd, &header, sizeof(header)) != sizeof(header))
		give_up("the file cannot be written");
	if (fd < 0 && own >= 0)
		close(own);
	return fd >= 0;
}

/* The header that stands in for a GRH has the identification 0, and its checksum for that. */
static void identify(struct iphdr *ip, uint16_t identification)
{
	ip->id = htobe16(identification);

	uint32_t sum = (uint16_t)~ip->check + (uint32_t)ip->id;

	ip->check = (uint16_t) ~(sum + (sum >> 16));
}

/* The program may have closed the descriptor, and opened something of its own as it. */
static bool has_room(void)
{
	struct stat now;

	if (fstat(fd, &now) || now.st_dev != opened.st_dev || now.st_ino != opened.st_ino)
		give_up("the program has closed the file");
	else if (now.st_size >= (off_t)MAX_FILE_BYTES)
		give_up("the file has reached its limit of 1 GiB");
	return fd >= 0;
}

void trace_packet(const struct envelope *envelope, const struct flow *flow, uint16_t identification,
		  const char *bytes, uint32_t length, bool inbound)
{
	int error = errno;

	if (fd < 0 || !has_room())
		return;

	union {
		struct ibv_grh grh;
		struct {
			char unused[GRH_BYTES - sizeof(struct iphdr)];
			struct iphdr v4;
		};
	} ip;
	struct flow marks = { .traffic_class = flow->traffic_class,
			      .hop_limit = flow->hop_limit ?: IPDEFTTL };
	bool is_v4 = gid_is_ipv4(envelope->destination);
	struct udphdr udp = { .source = htobe16(envelope->source_port),
			      .dest = htobe16(ROCE_PORT),
			      .len = htobe16((uint16_t)(sizeof(udp) + length)) };
	uint32_t ip_bytes = is_v4 ? sizeof(ip.v4) : sizeof(ip);
	uint32_t captured = ip_bytes + (uint32_t)sizeof(udp) + length, padding = -captured % 4;
	uint64_t now_ns = clock_read_ns(CLOCK_REALTIME);
	uint32_t front[] = { BLOCK_PACKET,
			     44 + captured + padding,
			     0,
			     (uint32_t)(now_ns >> 32),
			     (uint32_t)now_ns,
			     captured,
			     captured };
	struct {
		uint16_t option, option_bytes;
		uint32_t flags, end_of_options, bytes_again;
	} back = { OPTION_FLAGS, 4, inbound ? INBOUND : OUTBOUND, 0, front[1] };
	struct iovec parts[] = {
		{ front, sizeof(front) },      { is_v4 ? (void *)&ip.v4 : &ip, ip_bytes },
		{ &udp, sizeof(udp) },	       { (void *)bytes, length },
		{ &(uint32_t){ 0 }, padding }, { &back, sizeof(back) },
	};

	grh_from_ip(&ip.grh, envelope->source, envelope->destination, &marks, length);
	if (is_v4)
		identify(&ip.v4, identification);
	/* A raw call, because the wrapper can cancel a thread. */
	if (syscall(SYS_writev, fd, parts, ARRAY_SIZE(parts)) != front[1])
		give_up("the file cannot be written");
	errno = error;
}
