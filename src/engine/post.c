/* Checks requests, gathers them into chains, and decides which are signalled. */
#include "engine/post.h"

#include <endian.h>

#define KNOWN_FLAGS (ADV_MORE | ADV_IMMEDIATE | ADV_FENCE | ADV_SOLICITED | ADV_NO_INLINE)
#define ATOMIC_BYTES 8

static const struct {
	enum ibv_wr_opcode plain, with_immediate;
} verbs_opcodes[] = {
	[ADV_SEND] = { IBV_WR_SEND, IBV_WR_SEND_WITH_IMM },
	[ADV_WRITE] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM },
	[ADV_READ] = { .plain = IBV_WR_RDMA_READ },
	[ADV_COMPARE_SWAP] = { .plain = IBV_WR_ATOMIC_CMP_AND_SWP },
	[ADV_FETCH_ADD] = { .plain = IBV_WR_ATOMIC_FETCH_AND_ADD },
};

static inline bool carries_data(enum adv_opcode opcode)
{
	return opcode <= ADV_WRITE;
}

void post_tear(struct adv_qp *qp, int result)
{
	int error = fail_verbs(result, "the device refused a send");

	qp->sq.torn = true;
	qp_fail(qp, error, "%s", adv_last_error());
}

void chain_post(struct chain *chain)
{
	struct ibv_send_wr *last = &chain->requests[chain->count - 1], *after = last->next, *bad;
	struct adv_qp *qp = chain->qp;
	struct send_queue *sq = &qp->sq;
	int result;

	/* Nothing may follow this chain, so the last request that somebody awaits must signal. */
	if (sq->last_awaited > sq->last_signalled) {
		(last - (sq->head - sq->last_awaited))->send_flags |= IBV_SEND_SIGNALED;
		sq->last_signalled = sq->last_awaited;
	}
	last->next = NULL;
	result = ibv_post_send(qp->verbs, chain->requests, &bad);
	last->next = after;

	note_posted(qp, chain->count, chain->bytes, result);
	chain->count = chain->run_end = chain->sge_count = chain->copied_bytes = 0;
	chain->bytes = 0;
}

void adv_engine_flush(struct adv_engine *engine)
{
	chain_flush(&engine->chain);
}

/* 0 if the request may go after all: the program has connected an adopted QP itself. */
static __attribute__((cold)) int explain_refusal(struct adv_qp *qp, uint32_t opcode, uint32_t flags)
{
	int error;

	if (flags & ~KNOWN_FLAGS)
		return fail(-EINVAL, "the request has unknown flags %#x", flags & ~KNOWN_FLAGS);
	if (opcode >= ARRAY_SIZE(verbs_opcodes))
		return fail(-EINVAL, "the request has the unknown opcode %u", opcode);
	if (qp->state == QP_NEW && qp->connection && qp->connection->paired) {
		qp->sq.stalled = true;
		return fail(-EAGAIN, "the QP is still connecting; try again after a wait, or in "
				     "on_room");
	}
	error = qp_check_ready(qp);
	if (error)
		return error;
	if (!(qp->sq.opcodes & 1U << opcode))
		return fail(-EOPNOTSUPP,
			    "this %s QP cannot do that: UD only sends, UC also writes, and atomics "
			    "need a device that has them",
			    transport_name(qp->options.transport));
	return 0;
}

/* What is kept must go now, or the completions that would make room may never come. */
static __attribute__((noinline)) int stall(struct adv_qp *qp, const char *reason)
{
	qp->sq.stalled = true;
	stats_add(qp->stats, STATS_QP_STALLS, 1);
	chain_flush(&qp->engine->chain);
	error_set_literal(reason);
	return -EAGAIN;
}

static inline bool lies_within(const void *data, uint32_t length, const void *start, size_t size)
{
	uintptr_t offset = (uintptr_t)data - (uintptr_t)start;

	return offset <= size && length <= size - offset;
}

static __attribute__((noinline)) int copy_to_buffer(struct adv_qp *qp, struct ibv_sge *sge,
						    struct send_entry *entry)
{
	struct cache *cache = qp->cache;
	uint32_t limit = cache ? cache->pool->buffer_bytes : qp->sq.inline_bytes;

	if (!cache || sge->length > limit)
		return fail(-EMSGSIZE,
			    "%u bytes are more than the %u that this QP can copy; give it a pool "
			    "of larger buffers, or post registered memory",
			    sge->length, limit);
	engine_enter(qp->engine);
	entry->buffer = cache_get(cache);
	if (!entry->buffer && list_empty(&qp->starved_node))
		list_append(&cache->starved, &qp->starved_node);
	engine_leave(qp->engine);
	if (!entry->buffer)
		return stall(qp, "no buffer is free to copy the message into; try again later");
	memcpy(entry->buffer->public.data, (const void *)(uintptr_t)sge->addr, sge->length);
	sge->addr = (uintptr_t)entry->buffer->public.data;
	sge->lkey = entry->buffer->public.lkey;
	return 0;
}

static inline bool fits_inline(const struct send_queue *sq, const struct adv_request *request,
			       uint32_t length)
{
	return length <= sq->inline_bytes && carries_data(request->opcode) &&
	       !(request->flags & ADV_NO_INLINE);
}

static inline int check_length(const struct send_queue *sq, enum adv_opcode opcode, uint64_t length)
{
	if (unlikely(length > sq->length_max))
		return fail(-EMSGSIZE, "%llu bytes are more than this QP's largest message, %u",
			    (unsigned long long)length, sq->length_max);
	if (unlikely(opcode >= ADV_COMPARE_SWAP) && length != ATOMIC_BYTES)
		return fail(-EINVAL, "an atomic needs exactly 8 bytes for its result");
	return 0;
}

static __attribute__((noinline)) int gather_list(struct adv_qp *qp,
						 const struct adv_request *request,
						 struct ibv_send_wr *wr, struct send_entry *entry)
{
	uint64_t length = 0;
	int error;

	if (request->data || request->buffer || request->mr || !request->sges)
		return fail(-EINVAL, "with sge_count, give sges, and neither data, buffer nor mr");
	if (request->sge_count > qp->options.max_sges)
		return fail(-EINVAL, "the request has %u SGEs, and the QP's max_sges is %u",
			    request->sge_count, qp->options.max_sges);
	for (uint32_t i = 0; i < request->sge_count; i++) {
		/* Some cards take a length of 0 for 2 GiB. */
		if (request->sges[i].length)
			wr->sg_list[wr->num_sge++] = request->sges[i];
		length += request->sges[i].length;
	}
	error = check_length(&qp->sq, request->opcode, length);
	entry->length = (uint32_t)length;
	if (fits_inline(&qp->sq, request, entry->length))
		wr->send_flags |= IBV_SEND_INLINE;
	return error;
}

/* Describes the request's local memory in `wr`. On failure nothing is held. */
static inline int gather(struct adv_qp *qp, const struct adv_request *request, bool kept,
			 struct ibv_send_wr *wr, struct send_entry *entry)
{
	struct adv_buffer *buffer = request->buffer;
	const struct ibv_mr *mr = request->mr;
	struct ibv_sge *sge = wr->sg_list;
	uint32_t length = request->length;
	int error = check_length(&qp->sq, request->opcode, length);

	if (unlikely(error || !length))
		return error;
	*sge = (struct ibv_sge){ .addr = (uintptr_t)request->data, .length = length };
	wr->num_sge = 1;
	entry->length = length;
	if (buffer) {
		if (unlikely(!lies_within(request->data, length, buffer->data, buffer->capacity)))
			return fail(-EFAULT, "the request's data does not lie within its buffer");
		sge->lkey = buffer->lkey;
	} else if (mr) {
		if (unlikely(!lies_within(request->data, length, mr->addr, mr->length)))
			return fail(-EFAULT, "the request's data does not lie within its region");
		sge->lkey = mr->lkey;
	} else if (unlikely(!request->data || !carries_data(request->opcode))) {
		return fail(-EINVAL, "the request needs data, and for a READ or an atomic also the "
				     "buffer or mr that it lies in");
	}

	if (fits_inline(&qp->sq, request, length)) {
		wr->send_flags |= IBV_SEND_INLINE;
		if (kept && (buffer || !mr))
			sge->addr = keep_copy(&qp->engine->chain, request->data, length);
	} else if (buffer) {
		entry->buffer = buffer_of(buffer);
		buffer_reference(entry->buffer);
	} else if (!mr) {
		return copy_to_buffer(qp, sge, entry);
	}
	return 0;
}

/* Describes what the request does at the other end. */
static inline int direct(const struct adv_qp *qp, const struct adv_request *request,
			 struct ibv_send_wr *wr, struct send_entry *entry)
{
	wr->opcode = verbs_opcodes[request->opcode].plain;
	if (unlikely(request->flags & (ADV_IMMEDIATE | ADV_FENCE | ADV_SOLICITED))) {
		if (request->flags & ADV_IMMEDIATE) {
			if (!carries_data(request->opcode))
				return fail(-EINVAL, "only a SEND or a WRITE carries an immediate");
			if (qp->engine->device->network == NETWORK_IWARP)
				return fail(-EOPNOTSUPP,
					    "iWARP has no immediate data; send it in a "
					    "message");
			wr->opcode = verbs_opcodes[request->opcode].with_immediate;
			wr->imm_data = htobe32(request->immediate);
		}
		/* Only a QP that can READ has anything to fence, and others may refuse the flag. */
		if (request->flags & ADV_FENCE && qp->sq.opcodes & 1U << ADV_READ)
			wr->send_flags |= IBV_SEND_FENCE;
		if (request->flags & ADV_SOLICITED)
			wr->send_flags |= IBV_SEND_SOLICITED;
	}
	wr->qp_type.xrc.remote_srqn = qp->remote_srq_number;

	if (qp->options.transport == ADV_UD) {
		struct adv_peer *peer = request->peer ?: qp->peer;

		if (unlikely(!peer || peer->engine != qp->engine))
			return fail(-EDESTADDRREQ, "a datagram needs a peer made on this engine; "
						   "name one, or connect the QP");
		wr->wr.ud.ah = peer->ah;
		wr->wr.ud.remote_qpn = peer->qp_number;
		wr->wr.ud.remote_qkey = peer->qkey;
		entry->peer = peer;
	} else if (likely(request->opcode < ADV_COMPARE_SWAP)) {
		wr->wr.rdma.remote_addr = request->remote_address;
		wr->wr.rdma.rkey = request->rkey;
	} else {
		bool swaps = request->opcode == ADV_COMPARE_SWAP;

		wr->wr.atomic.remote_addr = request->remote_address;
		wr->wr.atomic.rkey = request->rkey;
		wr->wr.atomic.compare_add = swaps ? request->compare : request->operand;
		wr->wr.atomic.swap = request->operand;
	}
	return 0;
}

static inline void commit(struct send_queue *sq, const struct adv_request *request,
			  struct ibv_send_wr *wr, const struct send_entry *entry)
{
	take_slot(sq, wr);
	if (entry->on_done || entry->buffer)
		sq->last_awaited = sq->last_owing = sq->head;
	if (entry->peer) {
		entry->peer->references++;
		sq->last_owing = sq->head;
	}
	if (unlikely(request->ticket))
		*request->ticket = sq->last_awaited = sq->head;
}

int adv_post(struct adv_qp *qp, const struct adv_request *request)
{
	struct adv_engine *engine = qp->engine;
	bool kept = engine->coalescing || request->flags & ADV_MORE;
	struct chain *chain = &engine->chain;
	struct send_queue *sq = &qp->sq;
	struct send_entry *entry;
	struct ibv_send_wr *wr;
	int error;

	if (unlikely((uint32_t)request->opcode > ADV_FETCH_ADD ||
		     !(sq->opcodes & 1U << request->opcode) || request->flags & ~KNOWN_FLAGS) &&
	    (error = explain_refusal(qp, request->opcode, request->flags)))
		return error;
	if (unlikely(!send_room(sq)))
		return stall(qp, "the send queue is full; try again after a wait, or in on_room");
	if (unlikely(chain->qp != qp)) {
		chain_flush(chain);
		chain->qp = qp;
	}

	entry = &sq->ring[sq->head & sq->mask];
	*entry = (struct send_entry){
		.on_done = request->on_done,
		.context = request->context,
		.opcode = (uint8_t)request->opcode,
	};
	wr = &chain->requests[chain->count];
	wr->sg_list = &chain->sges[chain->sge_count];
	wr->num_sge = 0;
	wr->send_flags = 0;
	if (unlikely(error = direct(qp, request, wr, entry)))
		return error;
	error = unlikely(request->sge_count) ? gather_list(qp, request, wr, entry)
					     : gather(qp, request, kept, wr, entry);
	if (unlikely(error))
		return error;

	commit(sq, request, wr, entry);
	chain->count++;
	chain->run_end = 0;
	chain->sge_count += (uint32_t)wr->num_sge;
	chain->bytes += entry->length;
	if (!kept || chain_is_full(chain))
		chain_post(chain);
	else
		engine_nudge(engine);
	return 0;
}

struct adv_buffer *adv_qp_get_buffer(struct adv_qp *qp)
{
	struct buffer *buffer = NULL;

	engine_enter(qp->engine);
	if (qp->cache)
		buffer = cache_get(qp->cache);
	engine_leave(qp->engine);
	if (buffer)
		return buffer_hand_out(buffer);
	error_set_literal("the QP has no pool, or an empty one");
	return NULL;
}
