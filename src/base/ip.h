/* IP addresses of either family. */
#pragma once
#include <netinet/in.h>
#include <stdbool.h>

#define IP_TEXT_BYTES INET6_ADDRSTRLEN

union ip_address {
	struct sockaddr_in6 v6;
	struct sockaddr_in v4;
	struct sockaddr any;
};

/* An end of a socket; all zeros if it has none. An IPv4 address never comes as a mapped one. */
union ip_address ip_own_address(int fd);
union ip_address ip_peer_address(int fd);

/* Turns an IPv4 address that an IPv6 socket shows back into what it is. */
void ip_unmap(union ip_address *address);

static inline bool ip_is_v4(const union ip_address *address)
{
	return address->any.sa_family == AF_INET;
}

bool ip_is_loopback(const union ip_address *address);
socklen_t ip_length(const union ip_address *address);
uint16_t ip_port(const union ip_address *address);
union ip_address ip_with_port(const union ip_address *address, uint16_t port);

/* Compares all but the ports. */
bool ip_same_host(const union ip_address *a, const union ip_address *b);

/* Without the port. Returns `text`. */
const char *ip_text(const union ip_address *address, char text[IP_TEXT_BYTES]);
