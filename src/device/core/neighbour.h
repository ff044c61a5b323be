/* Waiting for ARP, as the kernel does for a card's address handle. */
#pragma once
#include <netinet/in.h>

/*
 * 0 once the host is known, or ETIMEDOUT after a second. A host behind a router is not waited for.
 * Call it without any lock.
 */
int neighbour_await(uint32_t ifindex, struct in_addr host);
