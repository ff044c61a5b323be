/* Makes, reads and looks up names. */
#include <ctype.h>
#include <netdb.h>
#include <stdio.h>

#include "provider/provider.h"

#define MAGIC "advn"

_Static_assert(sizeof(struct name) == sizeof(struct adv_address), "all addresses have one size");

/* IPv4 comes first, since a server with no node of its own listens only there. */
int name_make(const char *node, const char *service, struct name *name)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct addrinfo *all, *chosen;
	char *end = NULL;
	int result = 0;

	*name = (struct name){ 0 };
	if (!node && !service)
		return 0;
	if ((service && strtoul(service, &end, 10) > UINT16_MAX && !*end) ||
	    getaddrinfo(node, service, &hints, &all))
		return -FI_ENODATA;
	for (chosen = all; chosen->ai_family != AF_INET && chosen->ai_next;)
		chosen = chosen->ai_next;
	memcpy(name->magic, MAGIC, sizeof(name->magic));
	name->port = ((struct sockaddr_in *)chosen->ai_addr)->sin_port;
	if (node)
		result = getnameinfo(chosen->ai_addr, chosen->ai_addrlen, name->host,
				     sizeof(name->host), NULL, 0, NI_NUMERICHOST);
	freeaddrinfo(all);
	return result ? -FI_ENODATA : 0;
}

bool format_is_socket(uint32_t format)
{
	return format == FI_SOCKADDR || format == FI_SOCKADDR_IN;
}

bool name_to_socket(const struct name *name, struct sockaddr_in *socket)
{
	*socket = (struct sockaddr_in){ .sin_family = AF_INET, .sin_port = name->port };
	return !*name->host || inet_pton(AF_INET, name->host, &socket->sin_addr) == 1;
}

static bool read_socket(const void *bytes, struct name *name)
{
	struct sockaddr_in socket;

	memcpy(&socket, bytes, sizeof(socket));
	*name = (struct name){ .port = socket.sin_port };
	memcpy(name->magic, MAGIC, sizeof(name->magic));
	if (socket.sin_addr.s_addr)
		inet_ntop(AF_INET, &socket.sin_addr, name->host, sizeof(name->host));
	return socket.sin_family == AF_INET;
}

bool name_read(const void *bytes, size_t length, struct name *name)
{
	static const struct name any;

	if (length == sizeof(struct sockaddr_in))
		return read_socket(bytes, name);
	if (length != sizeof(*name))
		return false;
	memcpy(name, bytes, sizeof(*name));
	return !memcmp(name, &any, sizeof(any)) ||
	       (!memcmp(name->magic, MAGIC, sizeof(name->magic)) &&
		!name->host[sizeof(name->host) - 1]);
}

int name_look_up(const struct name *name, uint64_t timeout_ns, struct adv_address *address)
{
	return adv_endpoint_look_up(*name->host ? name->host : NULL, ntohs(name->port), address,
				    timeout_ns);
}

/* The digits at its end are counted on, and keep their width. */
bool name_count_on(const char *first, size_t steps, char *text, size_t room)
{
	size_t length = strlen(first), stem = length;

	while (stem && isdigit((unsigned char)first[stem - 1]))
		stem--;
	if (stem == length)
		return !steps && (size_t)snprintf(text, room, "%s", first) < room;
	return (size_t)snprintf(text, room, "%.*s%0*llu", (int)stem, first, (int)(length - stem),
				strtoull(first + stem, NULL, 10) + steps) < room;
}
