/*
 * A node and a service, in the shape of an address. As a source it says where an endpoint is to
 * listen; as a destination, where to ask for the endpoint's own address. All zeros is any source.
 * A program that asks for FI_SOCKADDR_IN sees only names, spelt as IPv4 sockets.
 */
#pragma once
#include <adverb/endpoint.h>
#include <arpa/inet.h>
#include <stdbool.h>

struct name {
	char magic[4];
	uint16_t port; /* big-endian; 0 if there is no service */
	char host[sizeof(struct adv_address) - 6]; /* in numbers; empty if there is no node */
};

/* Either may be NULL. -FI_ENODATA if it is unknown. */
int name_make(const char *node, const char *service, struct name *name);

/* Whether a program with that address format spells names as `struct sockaddr_in`. */
bool format_is_socket(uint32_t format);

/* False if the name's node is IPv6. */
bool name_to_socket(const struct name *name, struct sockaddr_in *socket);

/* False unless the bytes are a sound name in either spelling, or all zeros. */
bool name_read(const void *bytes, size_t length, struct name *name);

/* Asks the endpoint there for its address. */
int name_look_up(const struct name *name, uint64_t timeout_ns, struct adv_address *address);

/* The node that comes `steps` after this one, in libfabric's way of counting hosts and services. */
bool name_count_on(const char *first, size_t steps, char *text, size_t room);
