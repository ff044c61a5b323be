/* The services that a session gives to drivers, and a flow's counts. */
#include "perf/flow.h"

#include <adverb/engine.h>
#include <arpa/inet.h>
#include <inttypes.h>
#include <sched.h>
#include <string.h>
#include <sys/eventfd.h>

int perf_flow_reserve(struct perf_flow *flow, uint64_t bytes)
{
	if (bytes <= *flow->memory_left_bytes) {
		*flow->memory_left_bytes -= bytes;
		return 0;
	}
	return perf_fail(-ENOMEM,
			 "the test needs more memory than %s: %" PRIu64 " MiB for one thread; use "
			 "smaller messages, or fewer threads or QPs",
			 flow->control->is_client || !flow->control->over_network
				 ? "this host has"
				 : "the server's --max_memory allows",
			 align_up(bytes, MIB) / MIB);
}

void perf_flow_set_place(struct perf_flow *flow, const struct adv_device *device)
{
	const struct adv_device_info *info = adv_device_query(device);
	struct perf_place *place = &flow->place;

	*place = (struct perf_place){ .port = info->port, .gid_index = info->gid_index };
	perf_copy_as_text(place->device, sizeof(place->device), info->name, SIZE_MAX);
	flow->on_ethernet = info->port_attributes->link_layer == IBV_LINK_LAYER_ETHERNET;
	if (flow->on_ethernet || *flow->parameters.gid)
		inet_ntop(AF_INET6, &info->gid, place->gid, sizeof(place->gid));
}

/*
 * The port whose GID is this end's address on the control connection is on the way to the peer.
 * A peer on this host is reached by any port, and a stock qperf takes the first.
 */
int perf_flow_open_device(struct perf_flow *flow, struct adv_device **device)
{
	const struct perf_control *control = flow->control;
	struct adv_device_options options = { .size = sizeof(options) };
	char name[PERF_NAME_BYTES], address[IP_TEXT_BYTES];
	int error = -ENODEV;

	perf_split_id(flow->parameters.id, name, &options.port);
	options.name = *name ? name : NULL;
	if (!*flow->parameters.gid && control->extended &&
	    (*name || !perf_control_is_local(control))) {
		options.gid = ip_text(&control->local, address);
		error = adv_device_open(&options, device);
	}
	if (error) {
		options.gid = *flow->parameters.gid ? flow->parameters.gid : NULL;
		error = perf_check(adv_device_open(&options, device));
	}
	if (!error)
		perf_flow_set_place(flow, *device);
	return error;
}

bool perf_flow_lids_reach_peer(const struct perf_flow *flow)
{
	return !flow->on_ethernet &&
	       (!perf_is_software(&flow->place) || perf_control_is_local(flow->control));
}

int perf_flow_wait_policy(const struct perf_flow *flow)
{
	cpu_set_t cpus;

	if (perf_is_given(&flow->parameters, PERF_POLL_MODE))
		return flow->parameters.poll_mode ? ADV_WAIT_SPIN : ADV_WAIT_EVENT;
	/* On one CPU a spinner only keeps a peer on this host from answering. */
	if (!flow->parameters.affinity && !flow->control->over_network &&
	    !sched_getaffinity(0, sizeof(cpus), &cpus) && CPU_COUNT(&cpus) == 1)
		return ADV_WAIT_EVENT;
	return ADV_WAIT_ADAPTIVE;
}

void perf_flow_finish(struct perf_flow *flow)
{
	flow->last_ns = clock_now_ns();
	atomic_store_explicit(&flow->finished, true, memory_order_release);
	eventfd_write(flow->news_fd, 1);
}

void perf_flow_reset(struct perf_flow *flow, bool warming_up, int news_fd)
{
	uint64_t limit = flow->is_load ? 0 : flow->parameters.no_msgs;

	flow->limit = limit ?: UINT64_MAX;
	flow->warming_up = warming_up;
	flow->news_fd = news_fd;
	atomic_store(&flow->order, PERF_GO);
	atomic_store(&flow->overdue, false);
	atomic_store(&flow->finished, false);
	for (enum perf_direction direction = 0; direction < PERF_DIRECTIONS; direction++) {
		atomic_store(&flow->messages[direction], 0);
		flow->errors[direction] = 0;
	}
	flow->first_ns = flow->last_ns = 0;
	flow->max_cqes = 0;
	memset(&flow->round_trips, 0, sizeof(flow->round_trips));
}

void perf_flow_add_to_tally(const struct perf_flow *flow, struct perf_tally *tally)
{
	for (enum perf_direction direction = 0; direction < PERF_DIRECTIONS; direction++) {
		uint64_t messages = perf_flow_counted(flow, direction);
		struct perf_count *count = &tally->counts[direction];

		if (flow->is_load) {
			if (direction == PERF_RECEIVED || direction == PERF_PEER_RECEIVED)
				tally->load_bytes += messages * flow->message_bytes;
			continue;
		}
		count->messages += messages;
		count->bytes += messages * flow->message_bytes;
		count->errors += flow->errors[direction];
	}
	if (flow->is_load)
		return;
	tally->max_cqes = max_u32(tally->max_cqes, flow->max_cqes);
	perf_histogram_merge(&tally->round_trips, &flow->round_trips);
}
