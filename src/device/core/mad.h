/*
 * Management datagrams to and from QP 1, for the connection manager. They travel by TCP or UDP even
 * within a host. Callers hold the common shard's lock.
 *
 * On UDP the processes share QP 1. A request (REQ or SIDR_REQ) goes to the one that listens on
 * its service, or to any if none does. Every other message goes to the one whose node number is in
 * the top bits of the receiver's communication ID (for SIDR_REP, the request ID).
 */
#pragma once
#include "device/core/flow.h"
#include "device/core/node.h"

#define MAD_BYTES 256
#define MAD_QP 1
#define MAD_QKEY 0x80010000U
#define MAD_ID_NODE_SHIFT 22

static inline uint32_t mad_make_id(uint32_t random)
{
	return node.number << MAD_ID_NODE_SHIFT | (random & ((1U << MAD_ID_NODE_SHIFT) - 1));
}

/* Joins the node and opens the links; any number of calls. Returns 0 or an errno. */
int mad_open(void);

void mad_send(const struct flow *flow, const void *mad);

/* `service` is the low 32 bits of a service ID: port space and port. Returns 0 or an errno. */
int mad_listen(uint32_t service);
void mad_unlisten(uint32_t service);

/* The connection manager defines these. The datagram has passed its ICRC and Q_Key, and no more. */
void cm_receive(const struct flow *flow, const void *mad);
/* Whether an id keeps to the TCP stream with that id; and the news that it has closed. */
bool cm_uses_stream(uint32_t stream_id);
void cm_note_closed_stream(uint32_t stream_id);
/* A first packet has reached this QP, which may stand in for a lost RTU. */
void cm_note_established(uint32_t qp_num);
/* In a forked child, before the node is forgotten. */
void cm_forget(void);
