/* Has the kernel resolve a neighbour, and watches its table. */
#include "device/core/neighbour.h"

#include "base/clock.h"

#include <errno.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define DISCARD_PORT 9

static bool is_incomplete(int fd, struct arpreq *entry)
{
	return !ioctl(fd, SIOCGARP, entry) && !(entry->arp_flags & ATF_COM);
}

int neighbour_await(uint32_t ifindex, struct in_addr host)
{
	struct sockaddr_in to = { .sin_family = AF_INET,
				  .sin_port = htons(DISCARD_PORT),
				  .sin_addr = host };
	uint64_t deadline_ns = clock_now_ns() + NS_PER_S;
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), error = 0;
	struct arpreq entry = { 0 };

	if (fd < 0)
		return errno;
	memcpy(&entry.arp_pa, &to, sizeof(to));
	if_indextoname(ifindex, entry.arp_dev);
	sendto(fd, NULL, 0, MSG_DONTROUTE | MSG_DONTWAIT, (struct sockaddr *)&to, sizeof(to));
	while (!error && is_incomplete(fd, &entry)) {
		poll(NULL, 0, 1);
		error = clock_now_ns() < deadline_ns ? 0 : ETIMEDOUT;
	}
	close(fd);
	return error;
}
