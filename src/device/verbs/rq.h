/*
 * Receive queues. They lie in the shared tables, so that a requester on this host can place a
 * message while the responder's program does not run.
 *
 * A QP's own queue is used in order. An SRQ's receives complete in any order, so its ring holds the
 * numbers of slots. Whoever places a message first claims its slot by compare-and-swap, and the
 * claim names the connection, so that the receive can be found again if either end fails.
 */
#pragma once
#include "device/core/heap.h"
#include "device/verbs/access.h"

struct stack;

/* A queue as any process sees it. */
struct rq_view {
	struct shared_rq *shared;
	char *wqes;
	_Atomic uint32_t *order; /* an SRQ's ring; NULL for a QP's own queue */
	_Atomic uint64_t *claims; /* an SRQ's, by slot: its position in the ring, and its holder */
	uint32_t mask, stride_bytes, max_sge, pd;
};

#define HOLDER_BITS 34
#define HOLDER_MASK ((UINT64_C(1) << HOLDER_BITS) - 1)
#define NOT_POSTED UINT64_MAX

/* The responding QP, and the requester's node, which is 0 on the wire. Never 0. */
static inline uint64_t make_holder(uint32_t qp_num, uint32_t sender_node)
{
	return (uint64_t)sender_node << 24 | qp_num;
}

/* A queue as its owner sees it. */
struct rq {
	struct rq_view view;
	uint32_t depth;
	uint32_t posted;
	uint32_t retired; /* for a QP's own queue, also the position of the next receive */
	uint32_t *free_slots; /* an SRQ's, as a stack of depth - (posted - retired) */
	uint32_t heap_offset_bytes, heap_bytes;
	const struct stack **stacks; /* by slot, where the checker saw it posted; or NULL */
};

/* False if the shape, which may be a peer's, makes no sense, or if addresses are short. */
bool rq_view_init(struct rq_view *view, struct heap_view *heap, const struct rq_shape *shape,
		  struct shared_rq *shared);

static inline struct recv_wqe *rq_wqe(const struct rq_view *view, uint32_t slot)
{
	return (struct recv_wqe *)(view->wqes + (size_t)(slot & view->mask) * view->stride_bytes);
}

/* Finds the oldest receive that nobody has taken. For a QP's own queue the two are the same. */
static inline bool rq_peek(const struct rq_view *view, uint32_t *position, uint32_t *slot)
{
	uint32_t at = load_acquire(&view->shared->taken);
	uint32_t posted = load_acquire(&view->shared->posted); /* released by rq_publish() */

	for (; (int32_t)(posted - at) > 0; at++) {
		*position = *slot = at;
		if (!view->order)
			return true;
		*slot = load_relaxed(&view->order[at & view->mask]) & view->mask;
		if (likely(load_relaxed(&view->claims[*slot]) == (uint64_t)at << HOLDER_BITS))
			return true;
	}
	return false;
}

/* For an SRQ, after rq_peek(). False if somebody else was quicker. */
static inline bool rq_claim(const struct rq_view *view, uint32_t position, uint32_t slot,
			    uint64_t holder)
{
	uint64_t unclaimed = (uint64_t)position << HOLDER_BITS;

	return atomic_compare_exchange_strong(&view->claims[slot], &unclaimed, unclaimed | holder);
}

static inline uint64_t rq_holder(const struct rq_view *view, uint32_t slot)
{
	return load_relaxed(&view->claims[slot & view->mask]) & HOLDER_MASK;
}

/* The SRQ's slot in which a message of that connection has begun to arrive. */
bool rq_find_held(const struct rq_view *view, uint64_t holder, uint32_t *slot);

/* The rest is for the owner. `shape` comes with max_sge, is_srq and pd. Returns 0 or an errno. */
int rq_init(struct rq *rq, uint32_t depth, struct rq_shape *shape, struct shared_rq *shared);
void rq_free(struct rq *rq);

static inline uint32_t rq_count(const struct rq *rq)
{
	return rq->posted - rq->retired;
}

static inline void rq_enqueue(struct rq *rq, uint32_t slot)
{
	if (rq->free_slots) {
		store_relaxed(&rq->view.order[rq->posted & rq->view.mask], slot);
		store_release(&rq->view.claims[slot], (uint64_t)rq->posted << HOLDER_BITS);
	}
	rq->posted++;
}

int rq_refuse(const struct rq *rq, const struct ibv_recv_wr *wr) __attribute__((cold));

/* Returns 0 or an errno. A bad key is no error until a message lands in the receive. */
static inline int rq_add(struct rq *rq, const struct ibv_recv_wr *wr)
{
	uint32_t count = (uint32_t)wr->num_sge, room = rq->depth - rq_count(rq);

	if (unlikely(!room || count > rq->view.max_sge))
		return rq_refuse(rq, wr);

	uint32_t slot = rq->free_slots ? rq->free_slots[room - 1] : rq->posted;
	struct recv_wqe *wqe = rq_wqe(&rq->view, slot);

	wqe->wr_id = wr->wr_id;
	wqe->num_sge = count;
	wqe->capacity_bytes = copy_list(wqe->sge, wr->sg_list, count);
	rq_enqueue(rq, slot);
	return 0;
}

static inline void rq_publish(struct rq *rq)
{
	store_release(&rq->view.shared->posted, rq->posted);
}

/* Frees the slot, and returns the receive's wr_id. */
static inline uint64_t rq_retire(struct rq *rq, uint32_t slot)
{
	if (rq->free_slots) {
		rq->free_slots[rq->depth - rq_count(rq)] = slot;
		store_relaxed(&rq->view.claims[slot], NOT_POSTED);
	}
	rq->retired++;
	return rq_wqe(&rq->view, slot)->wr_id;
}

/* Puts back an SRQ's receive that was claimed for a message that never came whole. */
void rq_requeue(struct rq *rq, uint32_t slot);
