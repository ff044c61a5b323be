/* Tells the peer of this side's port, and makes the path to the peer's. */
#include "perf/verbs/path.h"

#include <inttypes.h>
#include <string.h>

#include "perf/protocol/extension.h"

#define HOP_LIMIT 64

int verbs_query_lid(const struct perf_flow *flow, const struct adv_device_info *device,
		    uint64_t port, uint32_t *lid)
{
	struct ibv_port_attr attributes;

	if (ibv_query_port(device->context, (uint8_t)port, &attributes))
		return fail(-ENODEV, "%s has no port %" PRIu64, device->name, port);
	*lid = attributes.lid +
	       (uint32_t)(flow->parameters.src_path_bits & ((1U << attributes.lmc) - 1));
	return 0;
}

static int swap_ports(struct perf_control *control, const struct perf_port *ours,
		      struct perf_port *theirs)
{
	json_t *json = NULL;
	int error = perf_control_send_json(control, perf_encode_port(ours), "its port") ?:
		    perf_control_receive_json(control, &json, "its port") ?:
		    perf_decode_port(json, theirs);

	json_decref(json);
	if (!error && ours->iwarp != theirs->iwarp)
		return fail(-ENETUNREACH, "one side is on iWARP and the other is not; choose "
					  "devices of one kind with --id");
	if (!error && ours->ethernet != theirs->ethernet)
		return fail(-ENETUNREACH, "one side is on InfiniBand and the other on RoCE; "
					  "choose devices of one kind with --id, or see whether "
					  "`adverb devices` shows a port that is down");
	return error;
}

/*
 * A path within one port needs no proof, nor does iWARP's, which is TCP's. On InfiniBand the
 * connection manager may take another path than this.
 */
static bool needs_probe(const struct perf_flow *flow, const struct perf_port *ours,
			const struct perf_port *theirs)
{
	bool is_same_port =
		ours->lid == theirs->lid && !memcmp(ours->gid, theirs->gid, sizeof(ours->gid));

	return flow->control->over_network && !is_same_port && !ours->iwarp &&
	       (ours->ethernet || !flow->parameters.use_cm);
}

int verbs_find_path(struct perf_flow *flow, const struct adv_device_info *port, uint32_t sent_bytes,
		    struct verbs_path *path)
{
	const struct perf_parameters *parameters = &flow->parameters;
	struct perf_port theirs, ours = {
		.ethernet = flow->on_ethernet,
		.iwarp = perf_is_iwarp(port),
		.global = flow->on_ethernet || *parameters->gid || parameters->traffic_class ||
			  port->port_attributes->flags & IBV_QPF_GRH_REQUIRED,
		.mtu_bytes = port->mtu_bytes,
	};
	int error = verbs_query_lid(flow, port, port->port, &ours.lid);

	memcpy(ours.gid, port->gid.raw, sizeof(ours.gid));
	*path = (struct verbs_path){
		.address = { .sl = (uint8_t)parameters->service_level,
			     .src_path_bits = (uint8_t)(ours.lid - port->port_attributes->lid),
			     .static_rate = (uint8_t)perf_static_rate(parameters->static_rate),
			     .port_num = (uint8_t)port->port },
		.mtu_bytes = port->mtu_bytes,
	};
	if (error || !flow->control->extended ||
	    (error = swap_ports(flow->control, &ours, &theirs)))
		return error;
	path->mtu_bytes = min_u32(ours.mtu_bytes, theirs.mtu_bytes);
	path->address.dlid = (uint16_t)theirs.lid;
	path->address.is_global = ours.global || theirs.global;
	if (path->address.is_global) {
		path->address.grh = (struct ibv_global_route){
			.sgid_index = (uint8_t)port->gid_index,
			.hop_limit = HOP_LIMIT,
			.traffic_class = (uint8_t)parameters->traffic_class,
		};
		memcpy(path->address.grh.dgid.raw, theirs.gid, sizeof(theirs.gid));
	}
	if (!needs_probe(flow, &ours, &theirs))
		return 0;
	return verbs_probe_path(flow, port, &path->address,
				min_u32(min_u32(sent_bytes, path->mtu_bytes),
					(uint32_t)parameters->mtu_size ?: UINT32_MAX));
}
