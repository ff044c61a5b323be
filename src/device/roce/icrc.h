/*
 * The invariant CRC that ends each packet. It covers the IP and UDP headers too, among them the
 * IPv4 identification, which a UDP socket neither sets nor shows. An unconnected socket that
 * forbids fragmenting sends 0, and i on segment i of a batch; a receiver has to solve for it.
 */
#pragma once
#include "device/core/flow.h"

/* What the headers in front of a packet held. */
struct envelope {
	const union ibv_gid *source, *destination;
	uint16_t source_port;
};

/* The CRC-32 so far, up to the end of the headers of a packet of `length` bytes. */
uint32_t icrc_of_header(const struct envelope *envelope, uint16_t identification,
			const char *packet, uint32_t header_bytes, uint32_t length);

/* Fills in the last four of the packet's `length` bytes. */
void icrc_seal(const struct envelope *envelope, uint16_t identification, char *packet,
	       uint32_t length);

/* The identification that makes the ICRC right (0 for IPv6), or -1 if there is none. */
int32_t icrc_check(const struct envelope *envelope, const char *packet, uint32_t length);
