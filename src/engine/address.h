/* A QP's address, decoded and checked. */
#pragma once
#include <adverb/engine.h>

#include "engine/device.h"

struct address {
	enum adv_transport transport;
	enum ibv_mtu mtu;
	enum network network;
	uint8_t responder_resources; /* READs and atomics that it serves at once */
	uint16_t lid; /* on iWARP, the port at which its engine listens */
	uint32_t qp_number;
	uint32_t target_number; /* the QP to send to: for XRC the receiving half, else the same */
	uint32_t psn;
	uint32_t srq_number;
	uint32_t qkey;
	union ibv_gid gid; /* on iWARP, the IP address of that listener */
};

void address_of(const struct adv_qp *qp, struct address *address);

/* Fails unless the bytes are a sound address, and one that `qp` can talk to. */
int address_decode_for(const struct adv_qp *qp, const struct adv_address *bytes,
		       struct address *address);

/* The way from `qp` to `address`. */
struct ibv_ah_attr address_path(const struct adv_qp *qp, const struct address *address);
