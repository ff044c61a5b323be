/* What client and server need to know of the TCP connection on which they meet. */
#pragma once
#include "base/ip.h"
#include "base/util.h"

#define TCP_NAME_BYTES (IP_TEXT_BYTES + 32)

/* ADDRESS:PORT, with brackets for IPv6. */
void tcp_name(const union ip_address *address, char text[TCP_NAME_BYTES]);

/* Whether the other end is a socket of this user, on this host. */
bool tcp_peer_is_own_user(int fd);

/* Has the kernel end the connection once the peer's host has been silent for so long. */
void tcp_watch_peer(int fd, uint64_t silence_ns);

/*
 * After the greeting the connection carries only these, which explain trouble. They are not
 * authenticated, and can do no more than end a connection or double a time-out.
 */
struct status {
	uint8_t kind;
	char text[255];
};

enum status_kind {
	STATUS_NONE,
	STATUS_QUERY, /* from a client whose time-out has passed; one of the next two answers it */
	STATUS_WORKING, /* its requests wait for the disk */
	STATUS_WAITING, /* the server is waiting too */
	STATUS_FAREWELL, /* the sender gives up, and says why */
	STATUS_CLOSED, /* never sent: the connection has ended */
};

/* Neither waits. */
void tcp_send_status(int fd, enum status_kind kind, const char *text);
struct status tcp_receive_status(int fd);

/* Whether the peer's host has acknowledged all that was sent. */
bool tcp_is_acknowledged(int fd);
