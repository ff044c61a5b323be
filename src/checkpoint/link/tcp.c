/* Names the ends of a TCP connection, and finds the user of a local one. */
#include "checkpoint/link/tcp.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"

/* The kernel's table is read in parts, and can skip a socket while others come and go. */
#define TABLE_READINGS 3
#define TABLE_NAME_BYTES 40

void tcp_name(const union ip_address *address, char text[TCP_NAME_BYTES])
{
	char host[IP_TEXT_BYTES];

	snprintf(text, TCP_NAME_BYTES, ip_is_v4(address) ? "%.46s:%u" : "[%.46s]:%u",
		 ip_text(address, host), ip_port(address));
}

/* As /proc/net/tcp writes it, or /proc/net/tcp6, where an IPv4 address is a mapped one. */
static void table_name(const union ip_address *address, bool v6, char text[TABLE_NAME_BYTES])
{
	uint32_t words[4] = { 0, 0, htonl(0xffff), address->v4.sin_addr.s_addr };

	if (!ip_is_v4(address))
		memcpy(words, &address->v6.sin6_addr, sizeof(words));
	for (size_t i = v6 ? 0 : 3; i < ARRAY_SIZE(words); i++)
		text += sprintf(text, "%08X", words[i]);
	sprintf(text, ":%04X", ip_port(address));
}

/* The owner of the established socket from `from` to `to`, or -1. */
static long find_owner(const union ip_address *from, const union ip_address *to, bool v6)
{
	FILE *table = fopen(v6 ? "/proc/thread-self/net/tcp6" : "/proc/thread-self/net/tcp", "re");
	char from_name[TABLE_NAME_BYTES], to_name[TABLE_NAME_BYTES], wanted[96], line[256],
		user[16];
	long owner = -1;

	if (!table)
		return -1;
	table_name(from, v6, from_name);
	table_name(to, v6, to_name);
	snprintf(wanted, sizeof(wanted), ": %s %s %02X ", from_name, to_name, TCP_ESTABLISHED);
	while (owner < 0 && fgets(line, sizeof(line), table)) {
		const char *found = strstr(line, wanted);

		if (found && sscanf(found + strlen(wanted), "%*s %*s %*s %15s", user) == 1)
			owner = strtol(user, NULL, 10);
	}
	fclose(table);
	return owner;
}

bool tcp_peer_is_own_user(int fd)
{
	union ip_address own = ip_own_address(fd), peer = ip_peer_address(fd);
	long owner = -1;

	for (int i = 0; i < TABLE_READINGS && owner < 0 && ip_is_loopback(&peer); i++) {
		if (ip_is_v4(&peer))
			owner = find_owner(&peer, &own, false);
		if (owner < 0)
			owner = find_owner(&peer, &own, true);
	}
	return owner == (long)geteuid();
}

void tcp_watch_peer(int fd, uint64_t silence_ns)
{
	setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){ 20 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){ 5 }, sizeof(int));
	setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){ (int)(silence_ns / NS_PER_MS) },
		   sizeof(int));
}

void tcp_send_status(int fd, enum status_kind kind, const char *text)
{
	struct status status = { .kind = (uint8_t)kind };

	snprintf(status.text, sizeof(status.text), "%s", text);
	send(fd, &status, sizeof(status), MSG_DONTWAIT | MSG_NOSIGNAL);
}

struct status tcp_receive_status(int fd)
{
	struct status status = { 0 };
	ssize_t got = recv(fd, &status, sizeof(status), MSG_DONTWAIT);

	status.text[sizeof(status.text) - 1] = '\0';
	if (got == sizeof(status) || (got < 0 && (errno == EAGAIN || errno == EINTR)))
		return status;
	if (got < 0 && errno != ECONNRESET)
		return (struct status){ STATUS_FAREWELL,
					"its host is down, or the network is cut" };
	return (struct status){ STATUS_CLOSED, "it ended, or closed the connection" };
}

bool tcp_is_acknowledged(int fd)
{
	int waiting = 0;

	return !ioctl(fd, SIOCOUTQ, &waiting) && !waiting;
}
