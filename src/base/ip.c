/* Reads, compares and prints IP addresses. */
#include "base/ip.h"

#include <arpa/inet.h>
#include <string.h>

void ip_unmap(union ip_address *address)
{
	struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = address->v6.sin6_port };

	if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr))
		return;
	memcpy(&v4.sin_addr, &address->v6.sin6_addr.s6_addr[12], sizeof(v4.sin_addr));
	address->v4 = v4;
}

union ip_address ip_own_address(int fd)
{
	union ip_address address = { 0 };

	getsockname(fd, &address.any, &(socklen_t){ sizeof(address) });
	ip_unmap(&address);
	return address;
}

union ip_address ip_peer_address(int fd)
{
	union ip_address address = { 0 };

	getpeername(fd, &address.any, &(socklen_t){ sizeof(address) });
	ip_unmap(&address);
	return address;
}

bool ip_is_loopback(const union ip_address *address)
{
	return ip_is_v4(address) ? ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
				 : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

socklen_t ip_length(const union ip_address *address)
{
	return ip_is_v4(address) ? sizeof(address->v4) : sizeof(address->v6);
}

uint16_t ip_port(const union ip_address *address)
{
	return ntohs(ip_is_v4(address) ? address->v4.sin_port : address->v6.sin6_port);
}

union ip_address ip_with_port(const union ip_address *address, uint16_t port)
{
	union ip_address result = *address;

	*(ip_is_v4(address) ? &result.v4.sin_port : &result.v6.sin6_port) = htons(port);
	return result;
}

bool ip_same_host(const union ip_address *a, const union ip_address *b)
{
	if (a->any.sa_family != b->any.sa_family)
		return false;
	return ip_is_v4(a) ? a->v4.sin_addr.s_addr == b->v4.sin_addr.s_addr
			   : IN6_ARE_ADDR_EQUAL(&a->v6.sin6_addr, &b->v6.sin6_addr);
}

const char *ip_text(const union ip_address *address, char text[IP_TEXT_BYTES])
{
	if (ip_is_v4(address))
		inet_ntop(AF_INET, &address->v4.sin_addr, text, IP_TEXT_BYTES);
	else
		inet_ntop(AF_INET6, &address->v6.sin6_addr, text, IP_TEXT_BYTES);
	return text;
}
