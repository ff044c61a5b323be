/* The RoCEv2 link. Callers hold the common shard's lock. */
#pragma once
#include "device/roce/icrc.h"
#include "device/verbs/link.h"

extern const struct link roce_link;

/* ingress.c: a packet from the network. True if it was for one of the program's QPs. */
bool roce_take(const struct flow *flow, uint16_t source_port, const char *bytes, uint32_t length,
	       uint64_t now_ns);

void roce_send_mad(const struct flow *flow, const void *mad);
