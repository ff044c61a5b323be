/* This host's place in the network. */
#pragma once
#include <stdint.h>

/*
 * Its IPv4 address and that one's mask, in the host's order: of the interface of the default route,
 * or else of the first that is up and not loopback. 0 if there is none.
 */
uint32_t host_address(uint32_t *mask);
