/* What client and server need to know of the TCP connection on which they meet. */
#pragma once
#include "base/ip.h"
#include "base/util.h"

#define TCP_NAME_BYTES (IP_TEXT_BYTES + 32)

/* ADDRESS:PORT, with brackets for IPv6. */
void tcp_name(const union ip_address *address, char text[TCP_NAME_BYTES]);

/* Whether the other end is a socket of this user, on this host. */
bool tcp_peer_is_own_user(int fd);

/* Has the kernel end the connection within a minute of the peer's host going silent. */
void tcp_watch_peer(int fd);
