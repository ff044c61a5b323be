/*
 * Fuzzes the TCP link's parser and the transport behind it. An input is a script of what a program
 * and a hostile peer do to a real QP, whose stream is a socket pair. Only memory that is registered
 * for writing may change, none around it may be read, and each request completes once, in order.
 */
#include "device/tcp/conn.h"
#include "sim/end.h"
#include "target.h"

#include <sanitizer/asan_interface.h>
#include <unistd.h>

#define REGION_BYTES (2 * COPIED_BYTES)
#define GUARD_BYTES 4096U
#define PEER_NODE 5U
#define PEER_QP_NUM (PEER_NODE << INDEX_BITS | 7)

enum region { OPEN, READ_ONLY, REGIONS };

static _Alignas(8) char arena[REGIONS + 1][GUARD_BYTES + REGION_BYTES];
static const char zeros[sizeof(arena)];
static struct ibv_mr *mrs[REGIONS];
static const uint8_t *input, *input_end;
static struct end end;
static struct stream *stream;
static int peer_fd;
static uint64_t posted, completed;

/* The linker puts these in place of the functions that they are named for. */
int __wrap_stream_listen(const struct flow *flow, uint16_t port, uint32_t service);
struct stream *__wrap_stream_dial(const struct flow *flow, uint16_t port, uint32_t service);

int __wrap_stream_listen(const struct flow *flow, uint16_t port, uint32_t service)
{
	(void)flow;
	(void)port;
	(void)service;
	return streams_start();
}

struct stream *__wrap_stream_dial(const struct flow *flow, uint16_t port, uint32_t service)
{
	int ends[2];

	(void)service;
	if (stream)
		return stream;
	require(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends));
	peer_fd = ends[1];
	stream_hold(&stream, stream_make(ends[0]));
	require(stream);
	stream->flow = *flow;
	stream->node = PEER_NODE;
	stream->dialled_port = port;
	return stream;
}

static uint32_t next(void)
{
	return input < input_end ? *input++ : 0;
}

static uint32_t any_length(void)
{
	uint32_t choice = next();

	return choice < 64 ? choice : choice < 248 ? (choice - 64) * 256 + next() : next() << 24;
}

static char *region_start(uint32_t region)
{
	return arena[region] + GUARD_BYTES;
}

static struct ibv_sge any_range(void)
{
	uint32_t choice = next(), region = choice % 8 == 7 ? READ_ONLY : OPEN;
	int64_t offset = choice & 16 ? (int64_t)(int8_t)next() * 264 : 0;

	return (struct ibv_sge){ (uintptr_t)region_start(region) + (uint64_t)offset, any_length(),
				 mrs[region]->lkey ^ (choice >> 4 == 14) };
}

/* In two parts, with a read between, so that frames are cut anywhere. */
static void inject(const char *bytes, uint32_t length)
{
	uint32_t parts[] = { min_u32(any_length(), length), 0 };

	parts[1] = length - parts[0];
	for (size_t i = 0; i < ARRAY_SIZE(parts); bytes += parts[i++]) {
		send(peer_fd, bytes, parts[i], MSG_NOSIGNAL);
		node_lock();
		stream_read(stream, next() & 1);
		node_unlock();
	}
}

/* Most fields are those that the QP is waiting for. */
static void send_frame(enum frame_kind kind)
{
	static char bytes[FRAME_BYTES + 2 * REGION_BYTES];
	const struct qp *qp = to_qp(end.qp);
	const struct tcp_conn *conn = tcp_conn_of(qp);
	struct ibv_sge range = any_range();
	struct frame frame = { kind,
			       .flags = next() ^ FRAME_FIRST,
			       .qp_num = qp->number,
			       .source_qp_num = PEER_QP_NUM,
			       .length = range.length,
			       .rkey = range.lkey,
			       .address = range.addr };

	if (kind == FRAME_REQUEST) {
		frame.opcode = next() % OPCODE_COUNT;
		frame.psn = conn->responder.expected_psn;
		frame.attempt = next() / 16;
		frame.payload_bytes = opcode_rules[frame.opcode].atomic		? 16
				      : opcode_rules[frame.opcode].has_response ? 0
				      : next() < 64				? range.length
										: any_length();
	} else {
		frame.nak = kind == FRAME_ACK ? next() / 8 % NAK_KINDS : 0;
		frame.psn = conn->requester.oldest_psn + next() / 16;
		frame.attempt = kind == FRAME_WELCOME ? conn->nonce : conn->requester.attempt;
		if (kind == FRAME_RESPONSE)
			frame.payload_bytes =
				next() < 64 ? sq_wqe(&qp->sq, qp->sq.done)->length : any_length();
	}
	frame.payload_bytes = min_u32(frame.payload_bytes, 2 * REGION_BYTES);
	memset(bytes, 0x5a, FRAME_BYTES + frame.payload_bytes);
	frame_encode(&frame, bytes);
	if (next() >= 192)
		bytes[next() % FRAME_BYTES] = (char)next();
	inject(bytes, FRAME_BYTES + frame.payload_bytes);
}

static void post_request(void)
{
	struct ibv_sge local = any_range();
	struct ibv_send_wr wr = { .wr_id = posted,
				  .sg_list = &local,
				  .num_sge = 1,
				  .opcode = next() % DATA_OPCODE_COUNT,
				  .send_flags = IBV_SEND_SIGNALED },
			   *bad;

	if (opcode_rules[wr.opcode].atomic)
		local.length = sizeof(uint64_t);
	posted += !ibv_post_send(end.qp, &wr, &bad);
}

static void poll_all(void)
{
	static char unread[4 * REGION_BYTES];
	struct ibv_wc wc;

	while (recv(peer_fd, unread, sizeof(unread), 0) > 0)
		;
	while (ibv_poll_cq(end.send_cq, 1, &wc) > 0)
		require(wc.wr_id == completed++);
	while (ibv_poll_cq(end.recv_cq, 1, &wc) > 0)
		require(wc.status || wc.byte_len <= REGION_BYTES);
}

static void take_step(void)
{
	static const enum frame_kind kinds[] = { FRAME_REQUEST, FRAME_REQUEST, FRAME_RESPONSE,
						 FRAME_ACK,	FRAME_WELCOME, FRAME_GREETING };
	uint32_t choice = next(), step = choice % (ARRAY_SIZE(kinds) + 3);
	struct ibv_sge range;

	if (choice >= 252) {
		uint32_t length = min_u32(next(), (uint32_t)(input_end - input));

		inject((const char *)input, length);
	} else if (step < ARRAY_SIZE(kinds)) {
		send_frame(kinds[step]);
	} else if (step == ARRAY_SIZE(kinds)) {
		post_request();
	} else if (step == ARRAY_SIZE(kinds) + 1) {
		range = any_range();
		end_post_receive(&end, 0, &range, 1);
	} else {
		poll_all();
	}
}

static void check_memory(void)
{
	ASAN_UNPOISON_MEMORY_REGION(arena, sizeof(arena));
	memset(region_start(OPEN), 0, REGION_BYTES);
	require(!memcmp(arena, zeros, sizeof(arena)));
	for (size_t i = 0; i < REGIONS; i++)
		ASAN_POISON_MEMORY_REGION(arena[i], GUARD_BYTES);
	ASAN_POISON_MEMORY_REGION(arena[REGIONS], sizeof(arena[REGIONS]));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct terms terms = usual_terms;

	input = data;
	input_end = data + size;
	if (!mrs[OPEN]) {
		mrs[OPEN] = sim_register(region_start(OPEN), REGION_BYTES, FULL_ACCESS);
		mrs[READ_ONLY] =
			sim_register(region_start(READ_ONLY), REGION_BYTES, IBV_ACCESS_REMOTE_READ);
		link_choice = LINK_TCP;
	}
	terms.type = next() % 4 == 3 ? IBV_QPT_UC : IBV_QPT_RC;
	terms.srq = next() & 1;
	terms.depth = 8;
	terms.timeout = 0;
	posted = completed = 0;
	end_open(&end, 0, &terms);
	end_connect(&end, 1, PEER_QP_NUM, &terms);
	require(to_qp(end.qp)->link == &tcp_link);
	send_frame(FRAME_WELCOME);
	while (input < input_end && stream_is_open(stream) && to_qp(end.qp)->state != IBV_QPS_ERR)
		take_step();
	require(!end_enter(&end, IBV_QPS_ERR));
	poll_all();
	require(completed == posted);
	end_close(&end);
	node_lock();
	if (stream_is_open(stream))
		stream_end(stream, ESHUTDOWN);
	stream_hold(&stream, NULL);
	streams_progress(false, &(bool){ false });
	node_unlock();
	close(peer_fd);
	check_memory();
	return 0;
}
