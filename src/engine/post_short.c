/* adv_send(), adv_send_to() and adv_write(): a short request needs none of adv_post()'s choices. */
#include "engine/post.h"

static inline void describe_short(struct adv_qp *qp, struct ibv_send_wr *wr, struct ibv_sge *sge,
				  enum ibv_wr_opcode opcode)
{
	wr->sg_list = sge;
	wr->num_sge = 1;
	wr->opcode = opcode;
	wr->send_flags = IBV_SEND_INLINE;
	wr->qp_type.xrc.remote_srqn = qp->remote_srq_number;
	take_slot(&qp->sq, wr);
}

/* Posts the engine's single request. The books are done afterwards, while it is on its way. */
static inline __attribute__((always_inline)) void post_alone(struct adv_qp *qp,
							     enum adv_opcode opcode,
							     struct adv_peer *peer,
							     const void *data, uint32_t length)
{
	struct ibv_sge sge = { .addr = (uintptr_t)data, .length = length };
	struct ibv_send_wr *wr = &qp->engine->chain.single, *bad;
	int result;

	describe_short(qp, wr, &sge, opcode == ADV_WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_SEND);
	result = ibv_post_send(qp->verbs, wr, &bad);
	qp->sq.ring[(qp->sq.head - 1) & qp->sq.mask] =
		(struct send_entry){ .peer = peer, .length = length, .opcode = (uint8_t)opcode };
	if (peer) {
		qp->sq.last_owing = qp->sq.head;
		peer->references++;
	}
	note_posted(qp, 1, length, result);
}

static inline bool may_go_alone(const struct adv_qp *qp, const void *data, uint32_t flags)
{
	return !flags && data && send_room(&qp->sq) && !qp->engine->coalescing &&
	       !qp->engine->chain.count;
}

static __attribute__((noinline)) int send_short_now(struct adv_qp *qp, const void *data,
						    uint32_t length)
{
	post_alone(qp, ADV_SEND, NULL, data, length);
	return 0;
}

/* The request that fills the chain or is signalled is left out, and so takes the way below. */
static inline void begin_run(struct chain *chain, const struct adv_qp *qp)
{
	const struct send_queue *sq = &qp->sq;
	uint32_t unsignalled = sq->signal_every - 1 - (uint32_t)(sq->head - sq->last_signalled);

	if (sq->short_bytes >= RUN_BYTES_MAX && !qp->xrc_target)
		chain->run_end = min_u32(chain->count + min_u32(unsignalled, send_room(sq)),
					 CHAIN_REQUESTS - 1);
}

static inline void continue_run(struct chain *chain, struct send_queue *sq, const void *data,
				uint32_t length)
{
	uint32_t index = chain->count++;
	struct ibv_send_wr *wr = &chain->requests[index];
	struct run_slot *slot = &chain->run_slots[index];
	uint64_t position = sq->head++;

	chain->bytes += length;
	sq->ring[position & sq->mask] = (struct send_entry){ .length = length };
	wr->wr_id = sq->key | (position & ROUTE_INDEX_MASK);
	wr->sg_list = &slot->sge;
	wr->num_sge = 1;
	wr->opcode = IBV_WR_SEND;
	wr->send_flags = IBV_SEND_INLINE;
	slot->sge.length = length;
	copy_bytes(slot->bytes, data, length);
}

static __attribute__((noinline)) int send_short_later(struct adv_qp *qp, const void *data,
						      uint32_t length)
{
	struct chain *chain = &qp->engine->chain;
	struct ibv_sge *sge = &chain->sges[chain->sge_count++];

	chain->qp = qp;
	chain->bytes += length;
	qp->sq.ring[qp->sq.head & qp->sq.mask] = (struct send_entry){ .length = length };
	describe_short(qp, &chain->requests[chain->count++], sge, IBV_WR_SEND);
	sge->length = length;
	sge->addr = keep_copy(chain, data, length);
	if (unlikely(chain_is_full(chain))) {
		chain_post(chain);
		return 0;
	}
	begin_run(chain, qp);
	engine_nudge(qp->engine);
	return 0;
}

static __attribute__((noinline)) int send_any(struct adv_qp *qp, struct adv_peer *peer,
					      const void *data, uint32_t length, uint32_t flags)
{
	return adv_post(qp, &(struct adv_request){
				    .flags = flags, .data = data, .length = length, .peer = peer });
}

int adv_send(struct adv_qp *qp, const void *data, uint32_t length, uint32_t flags)
{
	struct adv_engine *engine = qp->engine;
	struct chain *chain = &engine->chain;

	if (chain->count < chain->run_end &&
	    likely(chain->qp == qp && length - 8 <= RUN_BYTES_MAX - 8 && data &&
		   (flags == ADV_MORE || (!flags && engine->coalescing)))) {
		continue_run(chain, &qp->sq, data, length);
		return 0;
	}
	if (unlikely(length - 1 >= qp->sq.short_bytes || flags & ~ADV_MORE || !data ||
		     !send_room(&qp->sq)))
		return send_any(qp, NULL, data, length, flags);
	if (!flags && !engine->coalescing && !chain->count)
		return send_short_now(qp, data, length);
	if ((flags || engine->coalescing) && (!chain->count || chain->qp == qp))
		return send_short_later(qp, data, length);
	return send_any(qp, NULL, data, length, flags);
}

int adv_send_to(struct adv_qp *qp, struct adv_peer *peer, const void *data, uint32_t length,
		uint32_t flags)
{
	struct ibv_send_wr *wr = &qp->engine->chain.single;

	if (unlikely(length - 1 >= qp->sq.short_datagram_bytes || !may_go_alone(qp, data, flags) ||
		     !peer || peer->engine != qp->engine))
		return send_any(qp, peer, data, length, flags);
	wr->wr.ud.ah = peer->ah;
	wr->wr.ud.remote_qpn = peer->qp_number;
	wr->wr.ud.remote_qkey = peer->qkey;
	post_alone(qp, ADV_SEND, peer, data, length);
	return 0;
}

int adv_write(struct adv_qp *qp, const void *data, uint32_t length, uint64_t remote_address,
	      uint32_t rkey, uint32_t flags)
{
	struct ibv_send_wr *wr = &qp->engine->chain.single;

	if (unlikely(length - 1 >= qp->sq.short_bytes || !may_go_alone(qp, data, flags)))
		return adv_post(qp, &(struct adv_request){ .opcode = ADV_WRITE,
							   .flags = flags,
							   .data = data,
							   .length = length,
							   .rkey = rkey,
							   .remote_address = remote_address });
	wr->wr.rdma.remote_addr = remote_address;
	wr->wr.rdma.rkey = rkey;
	post_alone(qp, ADV_WRITE, NULL, data, length);
	return 0;
}
