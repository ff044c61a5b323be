/*
 * Each request has a place in the requester's memory and one in the responder's. A WRITE's place is
 * marked after its completion, so that a second execution shows. Atomics share one counter, whose
 * every value is known beforehand.
 */
#include "stream.h"

#define POOL_BYTES (2 * MIB)
#define SPARE_PLACES 4U
#define MARK UINT64_C(0x6b72616d6b72616d)
#define INLINE_BYTES 64U

enum area { LOCAL, REMOTE, RECEIVED, AREAS };

/* Random bytes, of which every message is a part. */
static char pool[POOL_BYTES];
static struct ibv_mr *pool_mr;

static uint64_t *counter_of(const struct stream *stream)
{
	return (uint64_t *)(stream->memory + (size_t)AREAS * stream->places * stream->place_bytes);
}

static char *place(const struct stream *stream, enum area area, uint64_t number)
{
	return stream->memory +
	       (area * stream->places + number % stream->places) * stream->place_bytes;
}

static struct request *request_at(const struct stream *stream, uint64_t number)
{
	return &stream->requests[number % stream->places];
}

static bool writes(const struct request *request)
{
	return opcode_rules[request->opcode].remote_access == IBV_ACCESS_REMOTE_WRITE;
}

static void fill_pool(void)
{
	struct random random = { 0 };

	for (size_t at = 0; at < POOL_BYTES; at += sizeof(uint64_t))
		memcpy(pool + at, &(uint64_t){ random_next(&random) }, sizeof(uint64_t));
	pool_mr = sim_register(pool, POOL_BYTES, IBV_ACCESS_REMOTE_READ);
}

void stream_open(struct stream *stream, struct end *from, struct end *to, const struct load *load)
{
	uint32_t depth = to_qp(from->qp)->sq.depth, places = depth + SPARE_PLACES;
	uint32_t place_bytes = (uint32_t)align_up(load->most_bytes + 1, sizeof(uint64_t));
	size_t bytes = (size_t)AREAS * places * place_bytes + sizeof(uint64_t);

	if (!pool_mr)
		fill_pool();
	*stream = (struct stream){ from,
				   to,
				   *load,
				   { random_next(&network.random) },
				   depth,
				   places,
				   place_bytes,
				   calloc(places, sizeof(struct request)),
				   .memory = calloc(1, bytes) };
	require(stream->requests && stream->memory && load->most_bytes <= POOL_BYTES / 2);
	stream->mr = sim_register(stream->memory, bytes, FULL_ACCESS);
	for (uint32_t i = 0; i < places; i++)
		*(uint64_t *)place(stream, REMOTE, i) = MARK;
}

void stream_close(struct stream *stream)
{
	if (stream->mr)
		require(!mr_deregister(stream->mr));
	free(stream->requests);
	free(stream->memory);
	*stream = (struct stream){ 0 };
}

static void split(struct stream *stream, struct ibv_sge list[END_SGES], struct ibv_sge whole)
{
	uint32_t first = random_up_to(&stream->random, whole.length);

	list[0] = (struct ibv_sge){ whole.addr, first, whole.lkey };
	list[1] = (struct ibv_sge){ whole.addr + first, whole.length - first, whole.lkey };
}

static void plan_atomic(struct stream *stream, struct request *request, struct ibv_send_wr *wr)
{
	uint64_t operand = random_next(&stream->random);
	bool adds = wr->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD, misses = operand & 1;

	request->length = sizeof(uint64_t);
	request->data = (const char *)&request->original;
	wr->wr.atomic.remote_addr = (uintptr_t)counter_of(stream);
	wr->wr.atomic.rkey = stream->mr->rkey;
	wr->wr.atomic.compare_add = adds ? operand : stream->counter + misses;
	wr->wr.atomic.swap = operand;
	stream->counter = adds ? stream->counter + operand : misses ? stream->counter : operand;
}

/* Some READs fetch what the request before wrote, and some fenced requests pass on what it read. */
static struct ibv_sge plan(struct stream *stream, struct request *request, struct ibv_send_wr *wr)
{
	uint64_t number = wr->wr_id;
	const struct request *previous = request_at(stream, number + stream->places - 1);
	bool follows = number && random_one_in(&stream->random, 2);
	const char *local = place(stream, LOCAL, number);
	uint32_t lkey = stream->mr->lkey;

	wr->wr.rdma.remote_addr = (uintptr_t)place(stream, REMOTE, number);
	wr->wr.rdma.rkey = stream->mr->rkey;
	if (opcode_rules[wr->opcode].atomic) {
		plan_atomic(stream, request, wr);
	} else if (wr->opcode == IBV_WR_RDMA_READ && follows && writes(previous)) {
		request->data = previous->data;
		request->length = previous->length;
		wr->wr.rdma.remote_addr = (uintptr_t)place(stream, REMOTE, number - 1);
	} else if (wr->opcode == IBV_WR_RDMA_READ) {
		wr->wr.rdma.remote_addr = (uintptr_t)request->data;
		wr->wr.rdma.rkey = pool_mr->rkey;
	} else if (follows && previous->opcode == IBV_WR_RDMA_READ) {
		request->data = previous->data;
		request->length = previous->length;
		local = place(stream, LOCAL, number - 1);
		wr->send_flags |= IBV_SEND_FENCE;
	} else {
		local = request->data;
		lkey = pool_mr->lkey;
		wr->send_flags |= follows && request->length <= INLINE_BYTES ? IBV_SEND_INLINE : 0;
	}
	return (struct ibv_sge){ (uintptr_t)local, request->length, lkey };
}

static void post_request(struct stream *stream)
{
	const struct load *load = &stream->load;
	struct random *random = &stream->random;
	uint64_t number = stream->posted++;
	struct request *request = request_at(stream, number);
	struct ibv_sge list[END_SGES];
	struct ibv_send_wr *bad, wr = { number,
					NULL,
					list,
					END_SGES,
					.imm_data = (uint32_t)number,
					.qp_type.xrc.remote_srqn = stream->to->srq_num };

	do
		wr.opcode = random_up_to(random, DATA_OPCODE_COUNT - 1);
	while (!(load->opcodes & OPCODE_BIT(wr.opcode)));
	*request = (struct request){ wr.opcode,
				     load->fixed_length ? load->most_bytes
							: random_length(random, load->most_bytes),
				     pool + random_up_to(random, POOL_BYTES / 2), stream->counter,
				     load->fixed_length || stream->posted == load->requests ||
					     stream->posted % stream->depth == 0 ||
					     random_one_in(random, 2) };
	wr.send_flags = request->signaled ? IBV_SEND_SIGNALED : 0;
	split(stream, list, plan(stream, request, &wr));
	require(*(uint64_t *)place(stream, REMOTE, number) == MARK);
	require(!ibv_post_send(stream->from->qp, &wr, &bad));
}

static void check_effect(struct stream *stream, uint64_t number)
{
	const struct request *request = request_at(stream, number);

	if (writes(request))
		require(!memcmp(place(stream, REMOTE, number), request->data, request->length));
	if (opcode_rules[request->opcode].has_response)
		require(!memcmp(place(stream, LOCAL, number), request->data, request->length));
	if (opcode_rules[request->opcode].uses_receive)
		require(stream->delivered > number);
	/* The request before may still have been read by this one. */
	*(uint64_t *)place(stream, REMOTE, number + stream->places - 1) = MARK;
	stream->succeeded++;
	stream->completed_bytes += request->length;
}

static void take_completion(struct stream *stream, const struct ibv_wc *wc)
{
	require(wc->wr_id >= stream->completed && wc->wr_id < stream->posted);
	if (stream->error) {
		require(wc->status == IBV_WC_WR_FLUSH_ERR && wc->wr_id == stream->completed);
		stream->completed++;
		return;
	}
	for (; stream->completed < wc->wr_id; stream->completed++) {
		require(!request_at(stream, stream->completed)->signaled);
		check_effect(stream, stream->completed);
	}
	stream->error = wc->status;
	if (!wc->status)
		check_effect(stream, stream->completed);
	stream->completed++;
}

void stream_deliver(struct stream *stream, const struct ibv_wc *wc, const char *data)
{
	uint64_t number = max_u64(stream->delivered, stream->succeeded);
	const struct request *request;

	for (;; number++) {
		require(number < stream->posted);
		request = request_at(stream, number);
		if (writes(request))
			require(!memcmp(place(stream, REMOTE, number), request->data,
					request->length));
		if (opcode_rules[request->opcode].uses_receive)
			break;
	}
	require(wc->byte_len == request->length);
	require(wc->opcode == (writes(request) ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RECV));
	require(!!(wc->wc_flags & IBV_WC_WITH_IMM) == opcode_has_imm(request->opcode));
	require(!(wc->wc_flags & IBV_WC_WITH_IMM) || wc->imm_data == (uint32_t)number);
	require(writes(request) || !memcmp(data, request->data, request->length));
	stream->delivered = number + 1;
}

static void tend_receives(struct stream *stream)
{
	struct ibv_sge list[END_SGES];
	struct ibv_wc wc;

	while (ibv_poll_cq(stream->to->recv_cq, 1, &wc) > 0) {
		require(wc.wr_id == stream->receives_used++);
		if (wc.status)
			require(wc.status == IBV_WC_WR_FLUSH_ERR);
		else
			stream_deliver(stream, &wc, place(stream, RECEIVED, wc.wr_id));
	}
	while (stream->receives_posted - stream->receives_used < stream->depth &&
	       network.now_ns >= stream->pause_until_ns &&
	       to_qp(stream->to->qp)->state != IBV_QPS_ERR) {
		uint64_t number = stream->receives_posted++;

		split(stream, list,
		      (struct ibv_sge){ (uintptr_t)place(stream, RECEIVED, number),
					stream->load.most_bytes, stream->mr->lkey });
		require(!end_post_receive(stream->to, number, list, END_SGES));
		if (random_up_to(&stream->random, 999) < stream->load.late_receives)
			stream->pause_until_ns =
				network.now_ns + random_length(&stream->random, 8 * NS_PER_MS);
	}
}

/* True when it has finished. */
static bool tend(struct stream *stream)
{
	struct ibv_wc wc;

	if (stream->to->qp)
		tend_receives(stream);
	while (ibv_poll_cq(stream->from->send_cq, 1, &wc) > 0)
		take_completion(stream, &wc);
	while (!stream->error && stream->posted < stream->load.requests &&
	       stream->posted - stream->completed < stream->depth)
		post_request(stream);
	if (stream->completed != stream->posted)
		return false;
	require(stream->error || *counter_of(stream) == stream->counter);
	return true;
}

bool streams_run(struct stream *streams, uint32_t count, uint64_t most_ns)
{
	for (uint64_t end_ns = network.now_ns + most_ns; network.now_ns < end_ns; network_step()) {
		bool finished = true;

		for (uint32_t i = 0; i < count; i++)
			finished &= tend(&streams[i]);
		if (finished)
			return true;
	}
	return false;
}
