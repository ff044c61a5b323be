/* Writes commands to the simulated connection manager as librdmacm does. */
#include "simulation.h"

#include <assert.h>

#define COOKIE 0xc00c1e

int sim_command(struct cm_channel *channel, uint32_t command, const void *in, size_t length)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		uint8_t in[sizeof(struct rdma_ucm_accept)];
	} written = { .header = { command, (uint16_t)length, UINT16_MAX } };

	assert(length <= sizeof(written.in));
	memcpy(written.in, in, length);
	return command_run(channel, &written, sizeof(written.header) + length);
}

static struct cm_channel *channel_of(uint32_t handle)
{
	struct cm_id *id = id_find(CM_BY_HANDLE, handle);

	return id ? id->channel : &sim.channels[0];
}

#define RUN(command, in) \
	sim_command(channel_of(handle), RDMA_USER_CM_CMD_##command, &(in), sizeof(in))

int sim_create(int channel, uint16_t port_space, enum ibv_qp_type type, uint32_t *handle)
{
	struct rdma_ucm_create_id in = { .uid = COOKIE,
					 .response = (uintptr_t)handle,
					 .ps = port_space,
					 .qp_type = (uint8_t)type };

	return sim_command(&sim.channels[channel], RDMA_USER_CM_CMD_CREATE_ID, &in, sizeof(in));
}

int sim_destroy(uint32_t handle)
{
	struct rdma_ucm_destroy_id_resp out;
	struct rdma_ucm_destroy_id in = { .response = (uintptr_t)&out, .id = handle };

	return RUN(DESTROY_ID, in);
}

int sim_listen(uint32_t handle, sa_family_t family, uint16_t port, uint32_t backlog)
{
	struct cm_address any = { .port = port, .family = family };
	struct rdma_ucm_bind bind = { .id = handle };
	struct rdma_ucm_listen listen = { .id = handle, .backlog = backlog };

	bind.addr_size = address_export(&any, &bind.addr);
	return RUN(BIND, bind) ?: RUN(LISTEN, listen);
}

int sim_resolve(uint32_t handle, enum sim_address from, enum sim_address to, uint16_t port)
{
	struct cm_address source = { .ip = sim_ip(from), .family = AF_INET };
	struct cm_address destination = { .ip = sim_ip(to), .port = port, .family = AF_INET };
	struct rdma_ucm_resolve_addr address = { .id = handle };
	struct rdma_ucm_resolve_route route = { .id = handle };

	address.src_size = address_export(&source, &address.src_addr);
	address.dst_size = address_export(&destination, &address.dst_addr);

	int error = RUN(RESOLVE_ADDR, address);

	return error ? error : RUN(RESOLVE_ROUTE, route);
}

int sim_connect(uint32_t handle, const struct rdma_ucm_conn_param *param)
{
	struct rdma_ucm_connect in = { .conn_param = *param, .id = handle };

	in.conn_param.valid = 1;
	return RUN(CONNECT, in);
}

int sim_accept(uint32_t handle, const struct rdma_ucm_conn_param *param)
{
	struct rdma_ucm_accept in = { .uid = COOKIE, .id = handle };

	if (param)
		in.conn_param = *param;
	in.conn_param.valid = !!param;
	return RUN(ACCEPT, in);
}

int sim_reject(uint32_t handle, uint8_t length)
{
	struct rdma_ucm_reject in = { .id = handle, .private_data_len = length };

	return RUN(REJECT, in);
}

int sim_disconnect(uint32_t handle)
{
	struct rdma_ucm_disconnect in = { .id = handle };

	return RUN(DISCONNECT, in);
}

int sim_migrate(uint32_t handle, int channel)
{
	struct rdma_ucm_migrate_resp out;
	struct rdma_ucm_migrate_id in = { (uintptr_t)&out, handle,
					  (uint32_t)channel_of(handle)->fd };

	return sim_command(&sim.channels[channel], RDMA_USER_CM_CMD_MIGRATE_ID, &in, sizeof(in));
}

int sim_qp_attributes(uint32_t handle, uint32_t state, struct ib_uverbs_qp_attr *attr)
{
	struct rdma_ucm_init_qp_attr in = { (uintptr_t)attr, handle, state };

	return RUN(INIT_QP_ATTR, in);
}

int sim_query(uint32_t handle, uint32_t option, struct rdma_ucm_query_addr_resp *result)
{
	struct rdma_ucm_query in = { (uintptr_t)result, handle, option };

	return RUN(QUERY, in);
}

int sim_event(int channel, struct rdma_ucm_event_resp *event)
{
	struct rdma_ucm_get_event in = { (uintptr_t)event };

	return sim_command(&sim.channels[channel], RDMA_USER_CM_CMD_GET_EVENT, &in, sizeof(in));
}
