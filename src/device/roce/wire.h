/*
 * All that the protocol needs from the world: a clock, and a way to send. Tests put a simulated
 * network behind it. Callers hold the common shard's lock.
 */
#pragma once
#include "device/core/flow.h"
#include "device/roce/packet.h"
#include "device/verbs/access.h"

#define MAX_SEGMENTS 64U /* in one batch */
#define BATCH_BYTES 65488U /* what an IPv6 packet can hold */

/* Makes this node reachable on the UDP port; any number of calls. Returns 0 or an errno. */
int wire_open(void);

/* Receives the group's packets on that interface, until as many leaves. Returns 0 or an errno. */
int wire_join(const union ibv_gid *group, uint32_t ifindex);
void wire_leave(const union ibv_gid *group, uint32_t ifindex);

uint64_t wire_now_ns(void);

/* How many bytes of payload the receiving socket holds; 0 until it is open. */
uint32_t wire_buffer_bytes(void);

/* The packet leaves by the next wire_flush(). Its payload starts at `offset` within `memory`. */
void wire_send(const struct flow *flow, const struct packet *packet, const struct extents *memory,
	       uint32_t offset);
void wire_flush(void);

/* Takes in what has arrived, through roce_take(). `*more` says that traffic is recent. */
bool wire_receive(bool by_program, bool *more);

/* Whether the program's polls can be left to find arriving packets, without waking the thread. */
void wire_attend(bool program_polls);

void wire_close(bool in_child);
