/*
 * Posting work requests: the checks that a driver makes at once, before a card sees anything.
 * Callers hold the QP's lock or its batch, and those that return an int give 0 or an errno.
 */
#pragma once
#include "device/verbs/qp.h"
#include "device/verbs/refuse_post.h"

#define SEND_FLAGS (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED)

static inline bool state_takes_sends(enum ibv_qp_state state)
{
	return state >= IBV_QPS_RTS;
}

/* The steps that ibv_post_send and ibv_wr_* share. `wqe` is the slot at `position`. */
static inline int wqe_begin(struct qp *qp, struct send_wqe *wqe, uint32_t position, uint64_t wr_id,
			    uint32_t opcode, uint32_t flags)
{
	if (unlikely(opcode >= OPCODE_COUNT || !(qp->sq.opcodes & 1U << opcode) ||
		     !sq_has_room_at(&qp->sq, position)))
		return refuse_request(qp, opcode);
	wqe->wr_id = wr_id;
	wqe->length = 0;
	wqe->opcode = (uint8_t)opcode;
	wqe->flags = (uint8_t)((flags & SEND_FLAGS) | qp->sq.forced_flags);
	wqe->num_sge = 0;
	return 0;
}

static inline int wqe_set_list(const struct qp *qp, struct send_wqe *wqe,
			       const struct ibv_sge *list, size_t count)
{
	if (unlikely(count > qp->sq.max_sge))
		return refuse_long_list(count, "max_send_sge", qp->sq.max_sge);
	wqe->num_sge = (uint8_t)count;
	wqe->length = copy_list(wqe->sge, list, (uint32_t)count);
	return unlikely(opcode_rules[wqe->opcode].atomic && wqe->length != sizeof(uint64_t))
		       ? refuse_atomic_length(wqe)
		       : 0;
}

static inline int wqe_add_inline(const struct qp *qp, struct send_wqe *wqe, const void *bytes,
				 size_t length)
{
	if (unlikely(opcode_rules[wqe->opcode].has_response || wqe->num_sge ||
		     length > qp->sq.max_inline_bytes - wqe->length))
		return refuse_inline(qp, wqe, length);
	copy_bytes((char *)wqe->sge + wqe->length, bytes, length);
	wqe->length += (uint32_t)length;
	wqe->flags |= IBV_SEND_INLINE;
	return 0;
}

int wqe_set_datagram(const struct qp *qp, struct send_wqe *wqe, struct ibv_ah *ah, uint32_t qpn,
		     uint32_t qkey);
int wqe_set_binding(const struct qp *qp, struct send_wqe *wqe, const struct ibv_mw *mw,
		    uint32_t rkey, const struct ibv_mw_bind_info *info);

static inline int wqe_set_data(const struct qp *qp, struct send_wqe *wqe,
			       const struct ibv_send_wr *wr)
{
	int error = 0;

	if (!(wr->send_flags & IBV_SEND_INLINE) || !wr->num_sge)
		return wqe_set_list(qp, wqe, wr->sg_list, (size_t)wr->num_sge);
	if (unlikely((uint32_t)wr->num_sge > qp->sq.max_sge))
		return refuse_long_list((size_t)wr->num_sge, "max_send_sge", qp->sq.max_sge);
	for (int i = 0; i < wr->num_sge && !error; i++)
		error = wqe_add_inline(qp, wqe, (const void *)(uintptr_t)wr->sg_list[i].addr,
				       wr->sg_list[i].length);
	return error;
}

static inline __attribute__((always_inline)) int
wqe_build(struct qp *qp, struct send_wqe *wqe, uint32_t position, const struct ibv_send_wr *wr)
{
	int error = wqe_begin(qp, wqe, position, wr->wr_id, wr->opcode, wr->send_flags);

	if (unlikely(error))
		return error;

	const struct opcode_rule *rule = &opcode_rules[wr->opcode];

	wqe->imm = wr->imm_data; /* or the key to invalidate */
	if (unlikely(rule->local))
		return wr->opcode == IBV_WR_BIND_MW
			       ? wqe_set_binding(qp, wqe, wr->bind_mw.mw, wr->bind_mw.rkey,
						 &wr->bind_mw.bind_info)
			       : 0;
	if (unlikely(error = wqe_set_data(qp, wqe, wr)))
		return error;
	if (qp->type == IBV_QPT_UD)
		return wqe_set_datagram(qp, wqe, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					wr->wr.ud.remote_qkey);
	wqe->destination = wr->qp_type.xrc.remote_srqn & NUMBER_MASK;
	if (rule->atomic) {
		wqe->remote_addr = wr->wr.atomic.remote_addr;
		wqe->rkey = wr->wr.atomic.rkey;
		wqe->compare_add = wr->wr.atomic.compare_add;
		wqe->swap = wr->wr.atomic.swap;
	} else if (rule->remote_access) {
		wqe->remote_addr = wr->wr.rdma.remote_addr;
		wqe->rkey = wr->wr.rdma.rkey;
	}
	return 0;
}

/* Adds the request at sq.head to the queue. */
static inline void post_admit(struct qp *qp, uint32_t length)
{
	qp->sq.head++;
	stats_add(qp->stats, STATS_QP_SENDS, 1);
	stats_add(qp->stats, STATS_QP_SEND_BYTES, length);
}

/* Adds the next `count` requests, and sets them going. */
void post_commit(struct qp *qp, uint32_t count);

/* Builds and commits a chain, as far as it is good. It may be empty. */
int post_chain(struct qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad);

/* The verbs, which take the lock. */
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

struct shard *batch_await(struct shard *_Atomic *place, _Atomic bool *in_batch);

/*
 * Locks a QP or a CQ at a moment when no other thread is in a batch of the extended API on it. The
 * lock cannot be kept for a batch, in which the program may call other verbs.
 */
static inline struct shard *batch_lock(struct shard *_Atomic *place, _Atomic bool *in_batch)
{
	struct shard *shard = shard_lock(place);

	if (likely(!load_acquire(in_batch)))
		return shard;
	shard_unlock(shard);
	return batch_await(place, in_batch);
}

/* post_batch.c: fills in all of ibv_wr_* but ibv_wr_complete, which ends the batch by this. */
void batch_set_operations(struct ibv_qp_ex *qp);
void batch_refuse_unfinished(struct qp *qp) __attribute__((cold));

/* A request that lacks a setter which it needs fails the batch. */
static inline void batch_finish_request(struct qp *qp)
{
	const struct send_wqe *wqe = qp->batch.wqe;

	if (wqe && unlikely(qp->batch.lacks_destination ||
			    (!wqe->length && opcode_rules[wqe->opcode].atomic)))
		batch_refuse_unfinished(qp);
}

/* A hook, which runtime/ fills: all of ibv_wr_*. */
void qp_set_operations(struct ibv_qp_ex *qp);
