/* The files of the view, with the names and formats that Linux gives them. */
#include "device/view/entries.h"

#include "base/stats_scan.h"
#include "device/verbs/device.h"
#include "device/verbs/query.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#define SHOW(text, ...) (snprintf(text, TREE_TEXT_BYTES - 1, __VA_ARGS__), 0)
/* The queries look at nothing else of a context. */
#define CONTEXT_OF(file) (&(struct ibv_context){ .device = (file)->device })

static int show_groups(char *text, const uint8_t *bytes, size_t count)
{
	for (size_t i = 0; i < count; i += 2)
		text += sprintf(text, "%s%02x%02x", i ? ":" : "", bytes[i], bytes[i + 1]);
	return 0;
}

static int show_guid(const struct tree_node *file, char *text)
{
	return show_groups(text, (const uint8_t *)&to_device(file->device)->guid, sizeof(__be64));
}

static int show_description(const struct tree_node *file, char *text)
{
	return SHOW(text, "adverb %s", file->device->name);
}

static int show_name(const struct tree_node *file, char *text)
{
	return SHOW(text, "%s", file->device->name);
}

static int show_ifindex(const struct tree_node *file, char *text)
{
	return SHOW(text, "%u", to_device(file->device)->ifindex);
}

enum { STATE, PHYS_STATE, LINK_LAYER, LID, LMC_BITS, SM_LID, CAP_MASK };

static int show_port(const struct tree_node *file, char *text)
{
	struct ibv_port_attr port;
	int error = query_port(CONTEXT_OF(file), file->port, &port, sizeof(port));

	if (error)
		return error;

	bool up = port.state == IBV_PORT_ACTIVE;

	switch (file->entry->which) {
	case STATE:
		return SHOW(text, "%d: %s", port.state, up ? "ACTIVE" : "DOWN");
	case PHYS_STATE:
		return SHOW(text, "%d: %s", port.phys_state, up ? "LinkUp" : "Disabled");
	case LINK_LAYER:
		return SHOW(text, "%s",
			    port.link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand");
	case LID:
		return SHOW(text, "0x%x", port.lid);
	case LMC_BITS:
		return SHOW(text, "%d", port.lmc);
	case SM_LID:
		return SHOW(text, "0x%x", port.sm_lid);
	default:
		return SHOW(text, "0x%08x", port.port_cap_flags);
	}
}

static int show_rate(const struct tree_node *file, char *text)
{
	uint64_t hundreds_of_mbps;
	int error = query_port_speed(CONTEXT_OF(file), file->port, &hundreds_of_mbps);

	return error ? error
		     : SHOW(text, "%s",
			    hundreds_of_mbps == 25 ? "2.5 Gb/sec (1X SDR)" : "100 Gb/sec (4X EDR)");
}

enum { GID, GID_TYPE, GID_INTERFACE };

/* An empty entry has a GID of zeros, and no type or interface. */
static int show_gid(const struct tree_node *file, char *text)
{
	bool roce = device_is_roce(to_device(file->device));
	union ibv_gid gid;

	if (query_gid(CONTEXT_OF(file), file->port, (int)file->gid_index, &gid))
		return EINVAL;
	if (file->entry->which == GID)
		return show_groups(text, gid.raw, sizeof(gid.raw));
	if (gid_is_zero(&gid))
		return EINVAL;
	if (file->entry->which == GID_TYPE)
		return SHOW(text, "%s", roce ? "RoCE v2" : "IB/RoCE v1");
	return roce ? SHOW(text, "%s", file->device->name + strlen(ROCE_NAME_PREFIX)) : EINVAL;
}

struct sum {
	uint64_t port_guid, total;
	enum stats_counter counter;
};

static void add_segment(void *context, const struct stats_sighting *sighting)
{
	const struct stats_segment *segment = sighting->segment;
	uint32_t used = segment ? min_u32(atomic_load(&segment->used), STATS_CAPACITY) : 0;
	struct sum *sum = context;

	for (uint32_t i = 0; i < used; i++) {
		const struct stats_record *record = &segment->records[i];

		if (atomic_load(&record->kind) == STATS_QP && record->source == STATS_FROM_DEVICE &&
		    stats_get(record, STATS_QP_PORT) == sum->port_guid)
			sum->total += stats_get(record, sum->counter);
	}
}

/* Over the port's QPs in all processes. Linux counts data in words of four bytes. */
static int show_counter(const struct tree_node *file, char *text)
{
	struct sum sum = { device_port_guid(to_device(file->device), file->port), 0,
			   (enum stats_counter)file->entry->which };
	bool is_data = sum.counter == STATS_QP_SEND_BYTES || sum.counter == STATS_QP_RECEIVE_BYTES;

	if (!stats_scan_all(add_segment, &sum))
		return EIO;
	return SHOW(text, "%" PRIu64, is_data ? sum.total / 4 : sum.total);
}

/* clang-format off */
#define LIST(...) (const struct tree_entry[]){ __VA_ARGS__, { .name = NULL } }
#define FOLDER(name, repeat, ...) { name, TREE_DIRECTORY, repeat, .children = LIST(__VA_ARGS__) }
#define TEXT(name, text) { name, TREE_FILE, .constant = (text) }
#define SHOWN(name, function, number) { name, TREE_FILE, .show = (function), .which = (number) }
#define EACH_GID(number) { "", TREE_FILE, TREE_EACH_GID, .show = show_gid, .which = (number) }
#define VERBS_NODES FOLDER("", TREE_EACH_VERBS_NODE, SHOWN("ibdev", show_name, 0), TEXT("abi_version", "1"))

static const struct tree_entry port_entries[] = {
	SHOWN("state", show_port, STATE),
	SHOWN("phys_state", show_port, PHYS_STATE),
	SHOWN("link_layer", show_port, LINK_LAYER),
	SHOWN("lid", show_port, LID),
	SHOWN("lid_mask_count", show_port, LMC_BITS),
	SHOWN("sm_lid", show_port, SM_LID),
	TEXT("sm_sl", "0"),
	SHOWN("cap_mask", show_port, CAP_MASK),
	SHOWN("rate", show_rate, 0),
	FOLDER("pkeys", TREE_ONCE, TEXT("0", "0xffff")),
	FOLDER("gids", TREE_ONCE, EACH_GID(GID)),
	FOLDER("gid_attrs", TREE_ONCE,
	       FOLDER("types", TREE_ONCE, EACH_GID(GID_TYPE)),
	       FOLDER("ndevs", TREE_ONCE, EACH_GID(GID_INTERFACE))),
	FOLDER("counters", TREE_ONCE,
	       SHOWN("port_xmit_data", show_counter, STATS_QP_SEND_BYTES),
	       SHOWN("port_xmit_packets", show_counter, STATS_QP_SENDS),
	       SHOWN("port_rcv_data", show_counter, STATS_QP_RECEIVE_BYTES),
	       SHOWN("port_rcv_packets", show_counter, STATS_QP_RECEIVES)),
	FOLDER("hw_counters", TREE_ONCE,
	       SHOWN("rnr_waits", show_counter, STATS_QP_RNR),
	       SHOWN("retries", show_counter, STATS_QP_RETRIES),
	       SHOWN("drops", show_counter, STATS_QP_DROPS),
	       SHOWN("qp_errors", show_counter, STATS_QP_ERRORS)),
	{ .name = NULL },
};

static const struct tree_entry device_entries[] = {
	FOLDER("", TREE_EACH_DEVICE,
	       TEXT("node_type", "1: CA"),
	       SHOWN("node_guid", show_guid, 0),
	       SHOWN("sys_image_guid", show_guid, 0),
	       SHOWN("node_desc", show_description, 0),
	       TEXT("fw_ver", ADVERB_VERSION),
	       TEXT("hca_type", "adverb"),
	       FOLDER("ports", TREE_ONCE,
		      { "", TREE_DIRECTORY, TREE_EACH_PORT, .children = port_entries }),
	       FOLDER("device", TREE_ONCE,
		      FOLDER("infiniband_verbs", TREE_ONCE, VERBS_NODES),
		      FOLDER("net", TREE_ONCE_ON_ROCE,
			     FOLDER("", TREE_EACH_INTERFACE,
				    SHOWN("ifindex", show_ifindex, 0),
				    TEXT("dev_port", "0"))))),
	{ .name = NULL },
};

const struct tree_entry tree_root = FOLDER("", TREE_ONCE,
	FOLDER("dev", TREE_ONCE,
	       FOLDER("infiniband", TREE_ONCE,
		      { "rdma_cm", .kind = TREE_CONNECTION_MANAGER },
		      { "", TREE_VERBS_NODE, .repeat = TREE_EACH_VERBS_NODE })),
	FOLDER("sys", TREE_ONCE, FOLDER("class", TREE_ONCE,
	       { "infiniband", .children = device_entries },
	       FOLDER("infiniband_verbs", TREE_ONCE, TEXT("abi_version", "6"), VERBS_NODES),
	       FOLDER("net", TREE_ONCE, FOLDER("", TREE_EACH_INTERFACE, FOLDER("device", TREE_ONCE,
		      { "infiniband", .children = device_entries },
		      FOLDER("infiniband_verbs", TREE_ONCE, VERBS_NODES)))))));
/* clang-format on */
