/* The links, the choice between them, and the operations that a new context gets. */
#include "device/roce/interfaces.h"
#include "device/roce/roce.h"
#include "device/runtime/traffic.h"
#include "device/shm/shm.h"
#include "device/verbs/context.h"

const struct link *const links[LINK_COUNT] = { &roce_link, &shm_link };

const struct link *link_for_path(const struct device *device, const struct ibv_ah_attr *path)
{
	return device_is_roce(device) && !(path && device_path_is_local(device, path)) ? &roce_link
										       : &shm_link;
}

void links_find_devices(void)
{
	interfaces_refresh();
}

int context_start(struct ibv_context *context)
{
	context->ops.post_send = post_send;
	context->ops.bind_mw = post_bind;
	context->ops.poll_cq = cq_poll;
	context->ops.req_notify_cq = cq_arm;
	return device_is_roce(to_device(context->device)) ? interfaces_watch() : 0;
}
