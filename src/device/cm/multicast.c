/* Joining a multicast group. Nobody has to be asked: the address is the group's GID. */
#include "device/cm/multicast.h"

#include "device/cm/path.h"

#include <stdlib.h>

/* A handle is the id's, above the lowest number that none of its other memberships has. */
#define NUMBER_BITS 16

static void describe(struct cm_id *id, const union ibv_gid *group, struct rdma_ucm_ud_param *param)
{
	path_address_vector(id, &param->ah_attr);
	memcpy(param->ah_attr.grh.dgid, group->raw, sizeof(group->raw));
	if (!device_is_roce(id->device))
		param->ah_attr.dlid = (uint16_t)(FIRST_MULTICAST_LID +
						 be64toh(group->global.interface_id) %
							 (PERMISSIVE_LID - FIRST_MULTICAST_LID));
	param->qp_num = MULTICAST_QP;
	param->qkey = CM_DATAGRAM_QKEY;
}

int membership_begin(struct cm_id *id, const struct cm_address *group, uint64_t cookie,
		     uint32_t *handle)
{
	uint32_t number = 0;

	if ((id->state != CM_BOUND && id->state != CM_ADDRESS_RESOLVED) || !id->device ||
	    !id_is_datagram(id) || !gid_is_multicast(&group->ip) ||
	    gid_is_ipv4(&group->ip) != gid_is_ipv4(&id->source.ip))
		return EINVAL;
	if (!id->memberships && !(id->memberships = calloc(MAX_MEMBERS, sizeof(bool))))
		return ENOMEM;
	while (number < MAX_MEMBERS && id->memberships[number])
		number++;

	struct cm_event *event =
		number < MAX_MEMBERS ? channel_post(id, CM_EVENT_MULTICAST_JOIN, 0) : NULL;

	if (!event)
		return ENOMEM;
	id->memberships[number] = true;
	event->report.uid = cookie;
	event->report.id = *handle = id_handle(id) << NUMBER_BITS | number;
	describe(id, &group->ip, &event->report.param.ud);
	return 0;
}

/* False if the program has taken the membership's one event already. */
static bool withdraw_event(struct cm_id *id, uint32_t handle)
{
	list_for_each(link, &id->events) {
		struct cm_event *event = container_of(link, struct cm_event, id_link);

		if (event->report.event == CM_EVENT_MULTICAST_JOIN && event->report.id == handle) {
			channel_discard(event);
			return true;
		}
	}
	return false;
}

int membership_end(struct cm_channel *channel, uint32_t handle, uint32_t *events_reported)
{
	struct cm_id *id = id_find(CM_BY_HANDLE, handle >> NUMBER_BITS);
	uint16_t number = (uint16_t)handle;

	if (!id || !id->memberships || number >= MAX_MEMBERS || !id->memberships[number])
		return ENOENT;
	if (id->channel != channel)
		return EINVAL;
	*events_reported = !withdraw_event(id, handle);
	id->memberships[number] = false;
	return 0;
}
