/* The verbs that describe a device and its port. */
#include "device/verbs/query.h"

#include "base/clock.h"
#include "device/core/profile.h"
#include "device/verbs/context.h"
#include "device/verbs/hooks.h"

#include <string.h>

/* 4X EDR, 100 Gb/s. Programs use the rate to choose among devices; it limits nothing. */
enum { WIDTH_1X = 1, WIDTH_4X = 2, SPEED_SDR = 1, SPEED_EDR = 32 };
enum { PHYS_DISABLED = 3, PHYS_LINK_UP = 5 };

/* Programs take 0 for a broken device. This one is locally administered, and so no vendor's. */
#define LOCAL_OUI 0x02adb0

/* Callers may be built against a shorter or a longer struct than ours. */
static void copy_out(void *to, size_t to_size, const void *from, size_t from_size)
{
	memset(to, 0, to_size);
	memcpy(to, from, min_u64(to_size, from_size));
}

int query_device(struct ibv_context *context, struct ibv_device_attr *attr)
{
	const struct device *device = to_device(context->device);

	*attr = (struct ibv_device_attr){
		.fw_ver = ADVERB_VERSION,
		.node_guid = device_guid(context->device),
		.sys_image_guid = device_guid(context->device),
		.max_mr_size = MAX_MR_BYTES,
		.page_size_cap = ~UINT64_C(0xfff),
		.vendor_id = LOCAL_OUI,
		.max_qp = MAX_QP,
		.device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_SYS_IMAGE_GUID |
				    IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_XRC |
				    IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW |
				    IBV_DEVICE_MEM_WINDOW_TYPE_2B |
				    (device_is_roce(device) ? 0 : IBV_DEVICE_AUTO_PATH_MIG),
		.max_cq = MAX_CQ,
		.max_mr = MAX_MR,
		.max_pd = MAX_PD,
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_mw = MAX_MW,
		.max_mcast_grp = MAX_MEMBERS,
		.max_mcast_qp_attach = MAX_MEMBERS,
		.max_total_mcast_qp_attach = MAX_MEMBERS,
		.max_ah = MAX_AH,
		.max_srq = MAX_SRQ,
		.max_pkeys = 1,
		.local_ca_ack_delay = 15,
		.phys_port_cnt = (uint8_t)device_port_count(device),
	};
	card_describe(attr);
	return 0;
}

int query_device_ex(struct ibv_context *context, const struct ibv_query_device_ex_input *input,
		    struct ibv_device_attr_ex *attr, size_t attr_size)
{
	struct ibv_device_attr_ex all = {
		.completion_timestamp_mask = UINT64_MAX,
		.hca_core_clock = NS_PER_S / 1000, /* in kHz: a tick is a nanosecond */
		.phys_port_cnt_ex = device_port_count(to_device(context->device)),
	};

	if ((input && input->comp_mask) || attr_size < sizeof(all.orig_attr))
		return failure(EINVAL);
	query_device(context, &all.orig_attr);
	if (card.lacks & CARD_TIMESTAMPS)
		all.completion_timestamp_mask = all.hca_core_clock = 0;
	all.device_cap_flags_ex = all.orig_attr.device_cap_flags;
	copy_out(attr, attr_size, &all, sizeof(all));
	return 0;
}

int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
	       size_t attr_size)
{
	const struct device *device = to_device(context->device);
	bool roce = device_is_roce(device);

	node_lock();

	bool active = device->active && !ports_are_down;
	struct ibv_port_attr all = {
		.state = active ? IBV_PORT_ACTIVE : IBV_PORT_DOWN,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = device->mtu,
		.gid_tbl_len = (int)device_gid_count(device),
		.port_cap_flags = roce ? IBV_PORT_CM_SUP | IBV_PORT_IP_BASED_GIDS : 0,
		.max_msg_sz = MAX_MESSAGE_BYTES,
		.pkey_tbl_len = 1,
		.lid = device_lid(device, port, 0),
		.lmc = roce ? 0 : LMC,
		.sm_lid = device->lid,
		.max_vl_num = 1,
		.active_width = device_is_loopback(device) ? WIDTH_1X : WIDTH_4X,
		.active_speed = device_is_loopback(device) ? SPEED_SDR : SPEED_EDR,
		.phys_state = active ? PHYS_LINK_UP : PHYS_DISABLED,
		.link_layer = roce ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
		.flags = roce ? IBV_QPF_GRH_REQUIRED : 0,
	};

	node_unlock();
	if (device_check_port(device, "port_num", port))
		return failure(EINVAL);
	if (card.lacks & CARD_LIDS && !roce) {
		all.lid = all.sm_lid = all.lmc = 0;
		all.link_layer = IBV_LINK_LAYER_UNSPECIFIED;
	}
	copy_out(attr, attr_size, &all, sizeof(all));
	return 0;
}

int query_port_compat(struct ibv_context *context, uint8_t port, struct _compat_ibv_port_attr *attr)
{
	return query_port(context, port, (struct ibv_port_attr *)attr,
			  offsetof(struct ibv_port_attr, port_cap_flags2));
}

int query_port_speed(struct ibv_context *context, uint32_t port, uint64_t *speed)
{
	if (!device_has_port(to_device(context->device), port))
		return failure(EINVAL);
	*speed = device_is_loopback(to_device(context->device)) ? 25 : 1000; /* of 100 Mbit/s */
	return 0;
}

/* An empty entry has a zero GID. */
static int read_gid_entry(struct ibv_context *context, uint32_t port, uint32_t index,
			  struct ibv_gid_entry *entry)
{
	const struct device *device = to_device(context->device);

	if (!device_has_port(device, port) || index >= device_gid_count(device))
		return failure(EINVAL);
	node_lock();
	*entry = (struct ibv_gid_entry){ *device_gid(device, port, index), index, port,
					 device_is_roce(device) ? IBV_GID_TYPE_ROCE_V2
								: IBV_GID_TYPE_IB,
					 device->ifindex };
	node_unlock();
	return 0;
}

int query_gid_entry(struct ibv_context *context, uint32_t port, uint32_t index,
		    struct ibv_gid_entry *entry, uint32_t flags, size_t entry_size)
{
	struct ibv_gid_entry all;

	if (flags || entry_size < sizeof(all) || read_gid_entry(context, port, index, &all))
		return failure(EINVAL);
	if (gid_is_zero(&all.gid))
		return failure(ENODATA);
	copy_out(entry, entry_size, &all, sizeof(all));
	return 0;
}

ssize_t query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
			size_t max_entries, uint32_t flags, size_t entry_size)
{
	const struct device *device = to_device(context->device);
	uint32_t per_port = device_gid_count(device);
	struct ibv_gid_entry entry;
	size_t count = 0;

	if (flags || entry_size < sizeof(entry))
		return -failure(EINVAL);
	for (uint32_t i = 0; i < device_port_count(device) * per_port; i++) {
		if (read_gid_entry(context, PORT_NUMBER + i / per_port, i % per_port, &entry) ||
		    gid_is_zero(&entry.gid))
			continue;
		if (count == max_entries)
			return -failure(EINVAL);
		copy_out((char *)entries + count++ * entry_size, entry_size, &entry, sizeof(entry));
	}
	return (ssize_t)count;
}

int query_gid(struct ibv_context *context, uint8_t port, int index, union ibv_gid *gid)
{
	struct ibv_gid_entry entry;

	if (read_gid_entry(context, port, (uint32_t)index, &entry))
		return -1;
	*gid = entry.gid;
	return 0;
}

/* The type as sysfs has it: 1 for RoCE v2, and 0 for anything else, an empty entry too. */
int query_gid_type(struct ibv_context *context, uint8_t port, unsigned int index, int *type)
{
	struct ibv_gid_entry entry;

	if (read_gid_entry(context, port, index, &entry))
		return -1;
	*type = entry.gid_type == IBV_GID_TYPE_ROCE_V2 && !gid_is_zero(&entry.gid);
	return 0;
}

int query_pkey(struct ibv_context *context, uint8_t port, int index, __be16 *pkey)
{
	if (!device_has_port(to_device(context->device), port) || index) {
		errno = EINVAL;
		return -1;
	}
	*pkey = htobe16(DEFAULT_PKEY);
	return 0;
}

int query_pkey_index(struct ibv_context *context, uint8_t port, __be16 pkey)
{
	__be16 only;

	if (query_pkey(context, port, 0, &only))
		return -1;
	return failure(pkey == only ? 0 : ENOENT) ? -1 : 0;
}

int query_clock(struct ibv_context *context, struct ibv_values_ex *values)
{
	(void)context;
	if (values->comp_mask & ~(uint32_t)IBV_VALUES_MASK_RAW_CLOCK)
		return failure(EINVAL);
	/* Drivers give the raw count of ticks in tv_nsec. */
	if (values->comp_mask)
		values->raw_clock = (struct timespec){ .tv_nsec = (long)clock_now_ns() };
	return 0;
}
