/*
 * A node and a service, in the shape of an address. As a source it says where an endpoint is to
 * listen; as a destination, where to ask for the endpoint's own address. All zeros is any source.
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

/* False unless the bytes are a sound name, or all zeros. */
bool name_read(const void *bytes, size_t length, struct name *name);

/* Asks the endpoint there for its address. */
int name_look_up(const struct name *name, uint64_t timeout_ns, struct adv_address *address);

/* The node that comes `steps` after this one, in libfabric's way of counting hosts and services. */
bool name_count_on(const char *first, size_t steps, char *text, size_t room);
