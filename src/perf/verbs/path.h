/* The path from a flow's port to its peer's, on which all its QPs are connected. */
#pragma once
#include "perf/flow.h"

struct verbs_path {
	struct ibv_ah_attr address; /* with a stock qperf, the LID comes with each QP */
	uint32_t mtu_bytes; /* the lesser of the two ports' */
};

/*
 * Between adverbs, agrees on the path, and makes sure that it leads to the peer and carries this
 * side's messages: they have `sent_bytes`, which is 0 if not even an acknowledgement goes that way.
 */
int verbs_find_path(struct perf_flow *flow, const struct adv_device_info *port, uint32_t sent_bytes,
		    struct verbs_path *path);

/* The LID of that port of the device, with the flow's source path bits. */
int verbs_query_lid(const struct perf_flow *flow, const struct adv_device_info *device,
		    uint64_t port, uint32_t *lid);

/* path_probe.c */
int verbs_probe_path(struct perf_flow *flow, const struct adv_device_info *port,
		     const struct ibv_ah_attr *address, uint32_t packet_bytes);
