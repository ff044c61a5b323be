/* The multicast groups that an id has joined. librdmacm attaches the QP itself. */
#pragma once
#include "device/cm/channel.h"

/* Each returns 0 or an errno. `cookie` is librdmacm's name for the membership, `handle` ours. */
int membership_begin(struct cm_id *id, const struct cm_address *group, uint64_t cookie,
		     uint32_t *handle);
int membership_end(struct cm_channel *channel, uint32_t handle, uint32_t *events_reported);
