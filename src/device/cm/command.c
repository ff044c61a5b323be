/* The commands that librdmacm writes to the kernel's rdma_cm device. */
#include "device/cm/command.h"

#include "device/cm/binding.h"
#include "device/cm/connection.h"
#include "device/cm/exchange.h"
#include "device/cm/iwarp.h"
#include "device/cm/multicast.h"
#include "device/cm/path.h"

#define MAX_ACK_TIMEOUT 31

/* From Linux 6.18, and so not in every header. */
#define COMMAND_WRITE_EVENT 24
struct write_event {
	uint32_t id, reserved, event, status;
	uint64_t argument;
};

struct call {
	struct cm_channel *channel;
	struct cm_id *id;
	/* Zero beyond what an older librdmacm has written. */
	union arguments {
		struct rdma_ucm_create_id create_id;
		struct rdma_ucm_destroy_id destroy_id;
		struct rdma_ucm_bind bind;
		struct rdma_ucm_bind_ip bind_ip;
		struct rdma_ucm_resolve_ip resolve_ip;
		struct rdma_ucm_resolve_addr resolve_addr;
		struct rdma_ucm_resolve_route resolve_route;
		struct rdma_ucm_query query;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_disconnect disconnect;
		struct rdma_ucm_init_qp_attr init_qp_attr;
		struct rdma_ucm_get_event get_event;
		struct rdma_ucm_set_option set_option;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_migrate_id migrate_id;
		struct rdma_ucm_join_mcast join;
		struct rdma_ucm_join_ip_mcast join_ip;
		struct write_event write_event;
	} in;
	union results {
		struct rdma_ucm_create_id_resp create_id;
		struct rdma_ucm_destroy_id_resp destroy_id;
		struct rdma_ucm_query_addr_resp ends;
		struct path_report path;
		struct rdma_ucm_query_route_resp route;
		struct ib_uverbs_qp_attr qp_attr;
		struct rdma_ucm_event_resp event;
		struct rdma_ucm_migrate_resp migrate_id;
	} out;
};

static int create_id(struct call *call)
{
	const struct rdma_ucm_create_id *in = &call->in.create_id;
	enum ibv_qp_type type = in->qp_type;

	if (in->ps == RDMA_PS_TCP)
		type = IBV_QPT_RC;
	else if (in->ps == RDMA_PS_UDP || in->ps == RDMA_PS_IPOIB)
		type = IBV_QPT_UD;
	else if (in->ps != RDMA_PS_IB ||
		 (type != IBV_QPT_RC && type != IBV_QPT_UC && type != IBV_QPT_UD &&
		  type != IBV_QPT_XRC_SEND && type != IBV_QPT_XRC_RECV))
		return EINVAL;

	struct cm_id *id = id_create(call->channel, in->ps, type);

	if (!id)
		return ENOMEM;
	id->cookie = in->uid;
	call->out.create_id.id = id_handle(id);
	return 0;
}

static int destroy_id(struct call *call)
{
	call->out.destroy_id.events_reported = call->id->events_reported;
	exchange_destroy(call->id);
	return 0;
}

static int bind_to(struct cm_id *id, const void *given)
{
	struct cm_address address;

	return address_import(&address, given) ?: binding_make(id, &address, false);
}

static int bind_id(struct call *call)
{
	return bind_to(call->id, &call->in.bind.addr);
}

static int bind_ip(struct call *call)
{
	return bind_to(call->id, &call->in.bind_ip.addr);
}

/* `from` may be NULL. */
static int resolve(struct cm_id *id, const void *from, const void *to)
{
	struct cm_address source, destination;
	int error = address_import(&destination, to);

	if (!error && from)
		error = address_import(&source, from);
	return error ?: path_resolve_address(id, from ? &source : NULL, &destination);
}

static int resolve_addr(struct call *call)
{
	const struct rdma_ucm_resolve_addr *in = &call->in.resolve_addr;

	return resolve(call->id, in->src_size ? &in->src_addr : NULL, &in->dst_addr);
}

static int resolve_ip(struct call *call)
{
	const struct rdma_ucm_resolve_ip *in = &call->in.resolve_ip;

	return resolve(call->id, in->src_addr.sin6_family ? &in->src_addr : NULL, &in->dst_addr);
}

static int resolve_route(struct call *call)
{
	return path_resolve_route(call->id);
}

static int query(struct call *call)
{
	uint32_t option = call->in.query.option;

	if (option == RDMA_USER_CM_QUERY_PATH)
		path_describe(call->id, &call->out.path);
	else if (option == RDMA_USER_CM_QUERY_ADDR || option == RDMA_USER_CM_QUERY_GID)
		path_describe_ends(call->id, option == RDMA_USER_CM_QUERY_GID, &call->out.ends);
	else
		return ENOSYS;
	return 0;
}

static int query_route(struct call *call)
{
	return path_describe_route(call->id, &call->out.route);
}

static int connect_id(struct call *call)
{
	return connection_connect(call->id, &call->in.connect.conn_param);
}

static int listen_id(struct call *call)
{
	return binding_listen(call->id, call->in.listen.backlog);
}

static int accept_id(struct call *call)
{
	if (!call->in.accept.conn_param.valid)
		return connection_confirm(call->id);

	int error = connection_accept(call->id, &call->in.accept.conn_param);

	if (!error)
		call->id->cookie = call->in.accept.uid;
	return error ?: iwarp_connect_qp(call->id);
}

static int reject_id(struct call *call)
{
	const struct rdma_ucm_reject *in = &call->in.reject;

	return connection_reject(call->id, in->reason, in->private_data, in->private_data_len);
}

static int disconnect_id(struct call *call)
{
	return connection_disconnect(call->id);
}

static int init_qp_attr(struct call *call)
{
	int error =
		path_qp_attributes(call->id, call->in.init_qp_attr.qp_state, &call->out.qp_attr);

	iwarp_adapt_attributes(&call->out.qp_attr);
	return error;
}

static int get_event(struct call *call)
{
	if (!channel_take(call->channel, &call->out.event))
		return EAGAIN;
	iwarp_adapt_event(&call->out.event);
	return 0;
}

static bool set_tos(struct cm_id *id, int value)
{
	id->flow.traffic_class = (uint8_t)value;
	return true;
}

static bool set_reuse_address(struct cm_id *id, int value)
{
	if (id->state != CM_IDLE && (!value || id->state == CM_LISTENING))
		return false;
	id->reuse_address = value;
	return true;
}

static bool set_one_family(struct cm_id *id, int value)
{
	if (id->state > CM_BOUND)
		return false;
	id->one_family = value;
	id->one_family_given = true;
	return true;
}

static bool set_ack_timeout(struct cm_id *id, int value)
{
	if ((id->qp_type != IBV_QPT_RC && id->qp_type != IBV_QPT_XRC_SEND) ||
	    value > MAX_ACK_TIMEOUT)
		return false;
	id->ack_timeout = (uint8_t)value;
	return true;
}

static const struct option {
	size_t size;
	bool (*set)(struct cm_id *id, int value);
} options[] = {
	[RDMA_OPTION_ID_TOS] = { sizeof(uint8_t), set_tos },
	[RDMA_OPTION_ID_REUSEADDR] = { sizeof(int), set_reuse_address },
	[RDMA_OPTION_ID_AFONLY] = { sizeof(int), set_one_family },
	[RDMA_OPTION_ID_ACK_TIMEOUT] = { sizeof(uint8_t), set_ack_timeout },
};

static int set_option(struct call *call)
{
	const struct rdma_ucm_set_option *in = &call->in.set_option;
	const uint8_t *given = (const uint8_t *)(uintptr_t)in->optval;

	if (in->level != RDMA_OPTION_ID || in->optname >= ARRAY_SIZE(options))
		return ENOSYS;
	if (in->optlen != options[in->optname].size)
		return EINVAL;
	if (!given)
		return EFAULT;

	int value = *given;

	if (in->optlen == sizeof(value))
		memcpy(&value, given, sizeof(value));
	return options[in->optname].set(call->id, value) ? 0 : EINVAL;
}

static int notify(struct call *call)
{
	return call->in.notify.event == IBV_EVENT_COMM_EST ? connection_establish(call->id)
							   : EINVAL;
}

static int join(struct call *call, const void *given, uint64_t cookie)
{
	struct cm_address group;

	return address_import(&group, given)
		       ?: membership_begin(call->id, &group, cookie, &call->out.create_id.id);
}

static int join_group(struct call *call)
{
	return join(call, &call->in.join.addr, call->in.join.uid);
}

static int join_ip(struct call *call)
{
	return join(call, &call->in.join_ip.addr, call->in.join_ip.uid);
}

static int leave_group(struct call *call)
{
	return membership_end(call->channel, call->in.destroy_id.id,
			      &call->out.destroy_id.events_reported);
}

/* The one command that is written to another channel than the id's. */
static int migrate_id(struct call *call)
{
	struct cm_id *id = id_find(CM_BY_HANDLE, call->in.migrate_id.id);

	if (!id || id->hidden)
		return ENOENT;
	if (id->channel->fd != (int)call->in.migrate_id.fd)
		return EINVAL;
	channel_adopt(call->channel, id);
	call->out.migrate_id.events_reported = id->events_reported;
	return 0;
}

static int write_event(struct call *call)
{
	const struct write_event *in = &call->in.write_event;

	if ((in->event != CM_EVENT_USER && in->event != CM_EVENT_INTERNAL) || !call->id->cookie)
		return EINVAL;

	struct cm_event *event = channel_post(call->id, in->event, (int)in->status);

	if (!event)
		return ENOMEM;
	memcpy(&event->report.param, &in->argument, sizeof(in->argument));
	return 0;
}

/* Places in the arguments count from 1, so that 0 can mean that there is no such field. */
#define ON_ID(member) .id_at = 1 + offsetof(union arguments, member.id)
#define RESPONDS(member, result)                                       \
	.response_at = 1 + offsetof(union arguments, member.response), \
	.response_bytes = sizeof(((union results *)0)->result)
/* The end of these has grown, and an older librdmacm has no room for it. */
#define MAY_LACK(result, field) \
	.optional_bytes =       \
		sizeof(((union results *)0)->result) - offsetof(union results, result.field)

/*
 * What is missing here fails with ENOSYS as on a device that lacks it. librdmacm uses the
 * commands that know only IP until its trial bind to AF_IB, which its other threads do not await.
 */
static const struct command {
	int (*run)(struct call *call);
	size_t id_at, response_at, response_bytes, optional_bytes;
} commands[] = {
	[RDMA_USER_CM_CMD_CREATE_ID] = { create_id, RESPONDS(create_id, create_id) },
	[RDMA_USER_CM_CMD_DESTROY_ID] = { destroy_id, ON_ID(destroy_id),
					  RESPONDS(destroy_id, destroy_id) },
	[RDMA_USER_CM_CMD_BIND] = { bind_id, ON_ID(bind) },
	[RDMA_USER_CM_CMD_RESOLVE_ADDR] = { resolve_addr, ON_ID(resolve_addr) },
	[RDMA_USER_CM_CMD_RESOLVE_ROUTE] = { resolve_route, ON_ID(resolve_route) },
	[RDMA_USER_CM_CMD_QUERY] = { query, ON_ID(query), RESPONDS(query, ends),
				     MAY_LACK(ends, ibdev_index) },
	[RDMA_USER_CM_CMD_CONNECT] = { connect_id, ON_ID(connect) },
	[RDMA_USER_CM_CMD_LISTEN] = { listen_id, ON_ID(listen) },
	[RDMA_USER_CM_CMD_ACCEPT] = { accept_id, ON_ID(accept) },
	[RDMA_USER_CM_CMD_REJECT] = { reject_id, ON_ID(reject) },
	[RDMA_USER_CM_CMD_DISCONNECT] = { disconnect_id, ON_ID(disconnect) },
	[RDMA_USER_CM_CMD_INIT_QP_ATTR] = { init_qp_attr, ON_ID(init_qp_attr),
					    RESPONDS(init_qp_attr, qp_attr) },
	[RDMA_USER_CM_CMD_GET_EVENT] = { get_event, RESPONDS(get_event, event),
					 MAY_LACK(event, reserved) },
	[RDMA_USER_CM_CMD_SET_OPTION] = { set_option, ON_ID(set_option) },
	[RDMA_USER_CM_CMD_NOTIFY] = { notify, ON_ID(notify) },
	[RDMA_USER_CM_CMD_JOIN_MCAST] = { join_group, ON_ID(join), RESPONDS(join, create_id) },
	[RDMA_USER_CM_CMD_LEAVE_MCAST] = { leave_group, RESPONDS(destroy_id, destroy_id) },
	[RDMA_USER_CM_CMD_MIGRATE_ID] = { migrate_id, RESPONDS(migrate_id, migrate_id) },
	[RDMA_USER_CM_CMD_BIND_IP] = { bind_ip, ON_ID(bind_ip) },
	[RDMA_USER_CM_CMD_RESOLVE_IP] = { resolve_ip, ON_ID(resolve_ip) },
	[RDMA_USER_CM_CMD_QUERY_ROUTE] = { query_route, ON_ID(query), RESPONDS(query, route),
					   MAY_LACK(route, ibdev_index) },
	[RDMA_USER_CM_CMD_JOIN_IP_MCAST] = { join_ip, ON_ID(join_ip),
					     RESPONDS(join_ip, create_id) },
	[COMMAND_WRITE_EVENT] = { write_event, ON_ID(write_event) },
};

static int find_id(struct call *call, size_t at)
{
	uint32_t handle;

	memcpy(&handle, (const char *)&call->in + at, sizeof(handle));
	call->id = id_find(CM_BY_HANDLE, handle);
	if (!call->id || call->id->hidden)
		return ENOENT;
	return call->id->channel == call->channel ? 0 : EINVAL;
}

static int run_and_respond(const struct command *command, struct call *call, size_t room)
{
	uint64_t response;

	memcpy(&response, (const char *)&call->in + command->response_at - 1, sizeof(response));
	if (room < command->response_bytes - command->optional_bytes)
		return ENOSPC;
	if (!response)
		return EFAULT;

	int error = command->run(call);

	if (!error)
		memcpy((void *)(uintptr_t)response, &call->out,
		       min_u64(room, command->response_bytes));
	return error;
}

int command_run(struct cm_channel *channel, const void *bytes, size_t length)
{
	struct rdma_ucm_cmd_hdr header;
	struct call call;

	if (length < sizeof(header))
		return EINVAL;
	memcpy(&header, bytes, sizeof(header));
	if (header.cmd >= ARRAY_SIZE(commands) || header.in > length - sizeof(header))
		return EINVAL;

	const struct command *command = &commands[header.cmd];

	if (!command->run)
		return ENOSYS;
	memset(&call, 0, sizeof(call));
	memcpy(&call.in, (const char *)bytes + sizeof(header), min_u64(header.in, sizeof(call.in)));
	call.channel = channel;

	int error = command->id_at ? find_id(&call, command->id_at - 1) : 0;

	if (error)
		return error;
	error = command->response_at ? run_and_respond(command, &call, header.out)
				     : command->run(&call);
	return error == EAGAIN && header.cmd != RDMA_USER_CM_CMD_GET_EVENT ? ENOMEM : error;
}

/* Hidden ids go with their listeners. */
void command_close(struct cm_channel *channel)
{
	while (!list_empty(&channel->ids)) {
		struct cm_id *id = container_of(channel->ids.next, struct cm_id, link);

		if (id->hidden) {
			list_remove(&id->link);
			list_append(&channel->ids, &id->link);
		} else {
			exchange_destroy(id);
		}
	}
}
