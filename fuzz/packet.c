/*
 * Fuzzes the packet parser and the transport behind it. An input is a script of what a program, the
 * network, the clock and a hostile peer do to a pair of real QPs. Only memory that is registered
 * for writing may change, none around it may be read, and each request completes once, in order.
 */
#include "device/roce/conn.h"
#include "device/verbs/ah.h"
#include "sim/end.h"
#include "target.h"

#include <sanitizer/asan_interface.h>

#define REGION_BYTES 16384U
#define GUARD_BYTES 8192U
#define PATTERN 0x5a
#define DEPTH 8U

/* FLEETING is deregistered by a step of the script. */
enum region { OPEN, FLEETING, READ_ONLY, FOREIGN, REGIONS };

static _Alignas(8) char arena[REGIONS + 1][GUARD_BYTES + REGION_BYTES];
static char pristine[REGION_BYTES];
static struct ibv_mr *mrs[REGIONS];
static uint32_t keys[REGIONS];

static const uint8_t *input, *input_end;
static struct terms terms;
static struct side {
	struct ibv_ah *ah;
	uint64_t posted, completed;
} sides[2];
static struct end ends[2];
static uint32_t losses; /* a bit for each of the next packets */

static uint32_t next(void)
{
	return input < input_end ? *input++ : 0;
}

static uint32_t next_bytes(uint32_t count)
{
	uint32_t value = 0;

	while (count--)
		value = value << 8 | next();
	return value;
}

static char *region_start(uint32_t region)
{
	return arena[region] + GUARD_BYTES;
}

static void register_region(enum region region, struct ibv_pd *pd, unsigned int access)
{
	char *start = region_start(region);

	ASAN_UNPOISON_MEMORY_REGION(start, REGION_BYTES);
	memset(start, PATTERN, REGION_BYTES);
	mrs[region] = mr_register(pd, start, REGION_BYTES, (uintptr_t)start, access);
	require(mrs[region]);
	keys[region] = mrs[region]->lkey;
}

static void prepare_memory(void)
{
	if (!mrs[OPEN]) {
		memset(pristine, PATTERN, REGION_BYTES);
		ASAN_POISON_MEMORY_REGION(arena, sizeof(arena));
		register_region(OPEN, sim_pd(), FULL_ACCESS);
		register_region(READ_ONLY, sim_pd(), IBV_ACCESS_REMOTE_READ);
		register_region(FOREIGN, pd_alloc(sim_pd()->context), FULL_ACCESS);
		ASAN_POISON_MEMORY_REGION(region_start(FOREIGN), REGION_BYTES);
	}
	if (!mrs[FLEETING])
		register_region(FLEETING, sim_pd(), FULL_ACCESS);
}

static uint32_t any_length(void)
{
	uint32_t choice = next(), mtu = mtu_bytes(terms.mtu);

	if (choice < 64)
		return choice;
	if (choice < 192)
		return choice % 64 * mtu + (choice < 128 ? 0 : next());
	return next_bytes(choice < 248 ? 2 : 4);
}

static struct ibv_sge any_range(void)
{
	uint32_t choice = next(), region = choice & 4 ? choice % REGIONS : OPEN;
	uint64_t address = (uintptr_t)region_start(region);

	if (choice & 8)
		address += (uint64_t)(int16_t)next_bytes(2);
	if (choice >= 248)
		address += (uint64_t)next_bytes(4) << 32;
	return (struct ibv_sge){ address, any_length(), keys[region] ^ (choice >> 4 == 14) };
}

/* Most lie near a number that the QP is waiting for. */
static uint32_t any_psn(uint32_t side, bool response)
{
	const struct conn *conn = conn_of(to_qp(ends[side].qp));
	uint32_t choice = next();

	if (!conn || choice >= 248)
		return next_bytes(3);
	return (response ? conn->requester.oldest : conn->responder.expected) +
	       (choice < 128 ? 0 : choice - 160);
}

/* From the heap and of its exact length, so that a read beyond it shows. */
static void inject(uint32_t side, const char *bytes, uint32_t length, uint32_t choice)
{
	char *copy = malloc(length ? length : 1);

	require(copy);
	memcpy(copy, bytes, length);
	network_inject(choice == 255 ? 2 : !side, side, choice >= 248 ? (uint16_t)next_bytes(2) : 0,
		       copy, length);
	free(copy);
}

static void send_raw_bytes(uint32_t side)
{
	uint32_t length = next(), choice = next(), qp_num = htobe32(ends[side].qp->qp_num);
	char bytes[256] = "", again[MAX_PACKET_BYTES];
	struct packet packet = { 0 }, second = { 0 };

	for (uint32_t i = 0; i < length; i++)
		bytes[i] = (char)next();
	if (packet_decode(&packet, bytes, length) && packet.payload_bytes % 4 == 0) {
		require(packet.payload + packet.payload_bytes <= bytes + length - ICRC_BYTES);
		packet_encode(&packet, again);
		require(packet_decode(&second, again, packet_bytes(&packet)));
		require(second.operation == packet.operation && second.psn == packet.psn &&
			second.payload_bytes == packet.payload_bytes);
	}
	if (choice & 1)
		memcpy(bytes + 4, &qp_num, sizeof(qp_num));
	inject(side, bytes, length, choice);
}

static void send_forgery(uint32_t side)
{
	static char bytes[MAX_PACKET_BYTES];
	const struct conn *conn = conn_of(to_qp(ends[side].qp));
	uint32_t choice = next();
	struct packet packet = { .transport = conn ? conn->transport : TRANSPORT_UD,
				 .operation = (uint8_t)(next() % OP_COUNT),
				 .solicited = choice & 1,
				 .wants_ack = choice & 2,
				 .qp_num = ends[side].qp->qp_num,
				 .qkey = END_QKEY ^ (choice >> 2 == 60),
				 .srq_num = ends[side].srq_num ^ (choice >> 2 == 61) };
	uint32_t traits = packet_traits(&packet);

	packet.psn = any_psn(side, traits & IS_RESPONSE);
	if (traits & (HAS_RETH | HAS_ATOMIC))
		packet.range = any_range();
	if (traits & HAS_AETH)
		packet.syndrome = (uint8_t)next();
	if (traits & HAS_PAYLOAD)
		packet.payload_bytes =
			choice & 4 ? mtu_bytes(terms.mtu) : min_u32(any_length(), MTU_BYTES);
	packet.swap_add = packet.original = choice;
	packet_encode(&packet, bytes);
	inject(side, bytes, packet_bytes(&packet), choice);
}

static void post_request(uint32_t side)
{
	uint32_t choice = next();
	struct ibv_sge list[END_SGES] = { any_range() }, remote = any_range();
	struct ibv_send_wr *bad,
		wr = { .wr_id = sides[side].posted,
		       .sg_list = list,
		       .num_sge = choice & 8 ? END_SGES : 1,
		       .opcode = (choice & 7) % DATA_OPCODE_COUNT,
		       .send_flags = IBV_SEND_SIGNALED | (choice & 16 ? IBV_SEND_FENCE : 0),
		       .wr.rdma = { remote.addr, remote.lkey },
		       .qp_type.xrc.remote_srqn = ends[!side].srq_num };

	if (choice & 8)
		list[1] = any_range();
	if (opcode_rules[wr.opcode].atomic) {
		list[0].length = sizeof(uint64_t);
		wr.wr.atomic.rkey = remote.lkey;
	}
	if (terms.type == IBV_QPT_UD) {
		wr.wr.ud.ah = sides[side].ah;
		wr.wr.ud.remote_qpn = ends[!side].qp->qp_num;
		wr.wr.ud.remote_qkey = END_QKEY;
	}
	sides[side].posted += !ibv_post_send(ends[side].qp, &wr, &bad);
}

static void post_receive(uint32_t side)
{
	struct ibv_sge list[END_SGES] = { any_range() };

	list[1] = any_range();
	end_post_receive(&ends[side], 0, list, END_SGES);
}

static void poll_queues(uint32_t side)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(ends[side].send_cq, 1, &wc) > 0)
		require(wc.wr_id == sides[side].completed++);
	while (ibv_poll_cq(ends[side].recv_cq, 1, &wc) > 0)
		require(wc.qp_num == ends[side].qp->qp_num);
}

static void pass_time(uint32_t side)
{
	uint32_t choice = next();

	network.now_ns += side ? NS_PER_US << choice % 24 : 0;
	for (uint32_t steps = 1 + choice / 24; steps; steps--)
		network_step();
}

static void change_state(uint32_t side)
{
	static const enum ibv_qp_state states[] = { IBV_QPS_SQD, IBV_QPS_RTS, IBV_QPS_ERR,
						    IBV_QPS_RESET };
	enum ibv_qp_state state = states[next() % ARRAY_SIZE(states)];

	end_enter(&ends[side], state);
	if (state == IBV_QPS_RESET) {
		sides[side].completed = sides[side].posted;
		end_connect(&ends[side], !side, ends[!side].qp->qp_num, &terms);
	}
}

static void withdraw(uint32_t side)
{
	if (side && ends[1].srq_num && ends[1].srq) {
		require(!srq_destroy(ends[1].srq));
		ends[1].srq = NULL;
	} else if (mrs[FLEETING]) {
		require(!mr_deregister(mrs[FLEETING]));
		mrs[FLEETING] = NULL;
		ASAN_POISON_MEMORY_REGION(region_start(FLEETING), REGION_BYTES);
	}
}

static void plan_losses(uint32_t side)
{
	losses = side ? UINT32_MAX : next_bytes(2);
}

static bool survives(uint32_t to_host, const struct packet *packet)
{
	bool lost = losses & 1;

	(void)to_host;
	(void)packet;
	losses >>= 1;
	return !lost;
}

static void begin(void)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_XRC_SEND, IBV_QPT_UC,
						  IBV_QPT_UD };
	uint32_t kind = next(), limits = next();

	terms = usual_terms;
	terms.type = types[kind % ARRAY_SIZE(types)];
	terms.srq = kind & 4;
	terms.mtu = IBV_MTU_256 + (kind >> 4) % 5;
	terms.depth = DEPTH;
	terms.rd_atomic = (uint8_t)(MAX_RD_ATOMIC >> limits % 8);
	terms.rnr_retry = (uint8_t)(7 - limits / 8 % 8);
	terms.retry_cnt = (uint8_t)(limits / 64);
	network_reset(0, &(struct path){ .delay_ns = 3 * NS_PER_US });
	network.ipv6 = kind & 8;
	network.tap = survives;
	losses = 0;
	prepare_memory();
	ends_join(ends, 0, 1, &terms);
	for (uint32_t side = 0; side < 2; side++) {
		struct ibv_ah_attr path = end_path(&ends[side], !side);

		sides[side] = (struct side){ .ah = ah_create(sim_pd(), &path) };
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const steps[])(uint32_t side) = {
		send_forgery, send_forgery, send_forgery, send_raw_bytes,
		post_request, post_request, post_receive, poll_queues,
		pass_time,    change_state, withdraw,	  plan_losses,
	};

	input = data;
	input_end = data + size;
	begin();
	while (input < input_end) {
		uint32_t choice = next();

		steps[choice / 2 % ARRAY_SIZE(steps)](choice % 2);
	}
	for (uint32_t side = 0; side < 2; side++) {
		end_enter(&ends[side], IBV_QPS_ERR);
		poll_queues(side);
		require(sides[side].completed == sides[side].posted);
		end_close(&ends[side]);
		ah_destroy(sides[side].ah);
	}
	require(!memcmp(region_start(READ_ONLY), pristine, REGION_BYTES));
	return 0;
}
