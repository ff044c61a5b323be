/*
 * Fuzzes the connection manager's parser and state machine. An input is a script of what programs,
 * the network, the clock and hostile peers do to a simulated host. Nothing may be left afterwards.
 */
#include "../tests/cm/simulation.h"
#include "target.h"

#include <assert.h>

#define SLOTS 8

static const uint8_t *input, *input_end;
static uint32_t handles[SLOTS];

static uint8_t next(void)
{
	return input < input_end ? *input++ : 0;
}

static uint32_t *any_slot(void)
{
	return &handles[next() % SLOTS];
}

static struct flow any_flow(void)
{
	uint8_t choice = next();

	return sim_flow(choice % SIM_ADDRESSES, choice / SIM_ADDRESSES % SIM_ADDRESSES);
}

static struct rdma_ucm_conn_param any_param(void)
{
	struct rdma_ucm_conn_param param = { .qp_num = next() };

	param.private_data_len = next();
	param.responder_resources = param.initiator_depth = param.retry_count = next();
	return param;
}

/* Whatever decodes means the same once it has been encoded again. */
static void receive(const struct flow *flow, const uint8_t *mad)
{
	struct cm_message first, second;
	uint8_t again[MAD_BYTES], third[MAD_BYTES];

	if (cm_decode(&first, mad)) {
		cm_encode(&first, again);

		bool decoded = cm_decode(&second, again);

		assert(decoded && first.sender_id == second.sender_id);
		cm_encode(&second, third);
		assert(!memcmp(again, third, MAD_BYTES));
	}
	cm_receive(flow, mad);
}

static void spoil(uint8_t *mad)
{
	for (int count = next() % 8; count; count--) {
		uint8_t place = next();

		mad[place] = next();
	}
}

static uint32_t create(void)
{
	static const uint16_t spaces[] = { RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IB, RDMA_PS_IPOIB };
	uint8_t choice = next();
	uint32_t *slot = any_slot();

	sim_create(choice & 1, spaces[choice >> 1 & 3], choice >> 3, slot);
	return *slot;
}

static void program_listens(void)
{
	uint32_t handle = create();
	uint8_t choice = next();

	sim_listen(handle, choice & 8 ? AF_IB : AF_INET6, SIM_PORT + (choice & 1), choice >> 1 & 3);
}

static void program_connects(void)
{
	uint32_t handle = create();
	struct rdma_ucm_conn_param param = any_param();
	uint8_t choice = next();

	sim_resolve(handle, choice & 1, choice >> 1 & 3, SIM_PORT + (choice >> 3 & 1));
	sim_connect(handle, &param);
}

static void program_takes_event(void)
{
	struct rdma_ucm_event_resp event;
	int channel = next() & 1;
	bool readable = sim.readable[channel];
	int error = sim_event(channel, &event);

	assert(readable == !error);
	if (!error)
		*any_slot() = event.id;
}

static void program_acts(void)
{
	uint32_t handle = *any_slot();
	struct rdma_ucm_conn_param param;
	struct rdma_ucm_query_addr_resp result;
	struct ib_uverbs_qp_attr attr;

	switch (next() % 8) {
	case 0:
		param = any_param();
		sim_accept(handle, &param);
		break;
	case 1:
		sim_accept(handle, NULL);
		break;
	case 2:
		sim_reject(handle, next());
		break;
	case 3:
		sim_disconnect(handle);
		break;
	case 4:
		sim_destroy(handle);
		break;
	case 5:
		sim_migrate(handle, next() & 1);
		break;
	case 6:
		sim_query(handle, next() % 4, &result);
		break;
	default:
		if (!sim_qp_attributes(handle, next() % 8, &attr))
			assert(attr.path_mtu <= IBV_MTU_4096 &&
			       attr.max_rd_atomic <= MAX_RD_ATOMIC && attr.timeout < 32 &&
			       attr.retry_cnt < 8 && attr.rnr_retry < 8);
	}
}

/* Loses, delivers, duplicates or spoils one of the datagrams under way. */
static void network_acts(void)
{
	if (!sim.queued)
		return;

	struct sim_datagram datagram = sim_take(next() % sim.queued);

	spoil(datagram.mad);
	for (int copies = next() % 3; copies; copies--)
		sim_deliver(&datagram);
}

static void stranger_sends_bytes(void)
{
	struct flow flow = any_flow();
	uint8_t mad[MAD_BYTES] = { 0 };

	for (int i = 0, length = next(); i <= length; i++)
		mad[i] = next();
	receive(&flow, mad);
}

static void stranger_requests(void)
{
	struct flow flow = any_flow();
	struct cm_message request = { .kind = next() & 1 ? CM_REQ : CM_SIDR_REQ,
				      .has_addresses = true,
				      .sender_ip = flow.remote,
				      .sender_gid = flow.remote,
				      .receiver_ip = flow.local,
				      .receiver_gid = flow.local,
				      .mtu = IBV_MTU_1024 };
	uint8_t mad[MAD_BYTES];

	request.sender_id = next();
	request.service = (request.kind == CM_REQ ? RDMA_PS_TCP : RDMA_PS_UDP) << 16 | SIM_PORT;
	cm_encode(&request, mad);
	spoil(mad);
	receive(&flow, mad);
}

/* One that knows the numbers of the connection, and so gets past the checks. */
static void peer_sends_anything(void)
{
	struct cm_id *id = id_find(CM_BY_HANDLE, *any_slot());
	uint8_t mad[MAD_BYTES];

	if (!id || !id_has_peer(id))
		return;

	struct flow flow = id->flow;
	struct cm_message message = { .kind = next() % CM_KINDS,
				      .sender_id = id->remote_id,
				      .receiver_id = id_local(id),
				      .qp_num = id->qp_num };

	cm_encode(&message, mad);
	spoil(mad);
	receive(&flow, mad);
}

static void peer_dies(void)
{
	struct cm_id *id = id_find(CM_BY_HANDLE, *any_slot());

	if (id && id->liveness)
		exchange_peer_gone(id);
}

static void packet_reaches_qp(void)
{
	cm_note_established(next());
}

static void time_passes(void)
{
	uint64_t step = next();

	sim_advance(step * step * NS_PER_MS / 4);
}

static void process_says_goodbye(void)
{
	ids_visit(exchange_at_exit);
}

static void (*const steps[])(void) = {
	sim_deliver_all,      program_listens, program_connects,     program_takes_event,
	program_acts,	      network_acts,    stranger_sends_bytes, stranger_requests,
	peer_sends_anything,  peer_dies,       packet_reaches_qp,    time_passes,
	process_says_goodbye,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	input = data;
	input_end = data + size;
	memset(handles, 0xff, sizeof(handles));
	sim_start(1);
	while (input < input_end)
		steps[next() % ARRAY_SIZE(steps)]();

	bool clean = sim_stop();

	assert(clean);
	return 0;
}
