/*
 * Receive queues. They lie in the shared tables, where a sender finds out whether its message has
 * a receive, whether it fits, and where a large one goes.
 *
 * A QP's own queue is used in order. An SRQ's receives complete in any order, so its ring holds
 * the numbers of slots, and a sender claims the next by compare-and-swap.
 */
#pragma once
#include "device/core/tables.h"

struct cq;
struct stack;

/* A queue as any process sees it. */
struct rq_view {
	struct shared_rq *shared;
	char *wqes;
	_Atomic uint32_t *order; /* an SRQ's ring; NULL for a QP's own queue */
	uint32_t mask, stride_bytes, max_sge, pd;
};

#define NOT_POSTED UINT64_MAX

/* What holds until the node next revokes something, so that the short ways need not check again. */
struct vetted {
	uint32_t revocations;
	uint32_t receives; /* this many of the newest are one good stretch, at its own address */
	uint32_t lkey; /* of the region that the last of them lies in */
	uint64_t start, length;
};

/* A queue as its owner sees it. */
struct rq {
	struct rq_view view;
	uint32_t depth;
	uint32_t posted;
	uint32_t retired; /* for a QP's own queue, also the position of the next receive */
	uint32_t sure_bytes; /* a copy, because senders keep pulling the shared line away */
	struct vetted vetted;
	uint32_t *free_slots; /* an SRQ's, as a stack of depth - (posted - retired) */
	uint64_t *positions; /* an SRQ's: where in the ring each slot was posted, or NOT_POSTED */
	uint32_t heap_offset_bytes, heap_bytes;
	const struct stack **stacks; /* by slot, where the checker saw it posted; or NULL */
};

/* False if the shape, which may be a peer's, makes no sense. */
bool rq_view_init(struct rq_view *view, struct tables *tables, const struct rq_shape *shape,
		  struct shared_rq *shared);

static inline struct recv_wqe *rq_wqe(const struct rq_view *view, uint32_t slot)
{
	return (struct recv_wqe *)(view->wqes + (size_t)(slot & view->mask) * view->stride_bytes);
}

static inline uint32_t rq_credits(const struct rq_view *view, uint32_t taken)
{
	return load_acquire(&view->shared->posted) - taken;
}

/* What a sender is about to claim, so that the receive can be found again if it dies. */
struct rq_intent {
	_Atomic uint32_t srq; /* 1 + its index, or 0 */
	_Atomic uint32_t position;
};

/* Claims an SRQ's oldest receive. The owner needs no `intent`. */
bool rq_claim(const struct rq_view *view, uint32_t *slot, struct rq_intent *intent);

/* The rest is for the owner, under the node's lock. `shape` comes with max_sge, is_srq and pd. */
int rq_init(struct rq *rq, uint32_t depth, struct rq_shape *shape, struct shared_rq *shared);
void rq_free(struct rq *rq);

/* Returns 0 or an errno. Senders see the receive after rq_publish(). */
int rq_add(struct rq *rq, const struct ibv_recv_wr *wr);

static inline void rq_publish(struct rq *rq)
{
	store_release(&rq->view.shared->posted, rq->posted);
}

static inline uint32_t rq_count(const struct rq *rq)
{
	return rq->posted - rq->retired;
}

/* Makes the entry's region the vetted one, if the entry is good and lies at its own address. */
bool rq_vet(struct rq *rq, const struct ibv_sge *sge);

static inline bool is_vetted(const struct vetted *vetted, const struct ibv_sge *sge)
{
	uint64_t offset = sge->addr - vetted->start;

	return sge->lkey == vetted->lkey && offset < vetted->length &&
	       sge->length <= vetted->length - offset;
}

/*
 * The short way, for a QP's own queue: adds the receives that have one good stretch of memory.
 * Returns the rest of the chain, for rq_add().
 */
static inline struct ibv_recv_wr *rq_add_plain(struct rq *rq, uint32_t revocations,
					       struct ibv_recv_wr *wr)
{
	uint32_t posted = rq->posted, end = rq->retired + rq->depth;

	if (unlikely(rq->vetted.revocations != revocations))
		rq->vetted = (struct vetted){ .revocations = revocations };
	for (; wr && likely(posted != end && wr->num_sge == 1); wr = wr->next) {
		const struct ibv_sge *sge = wr->sg_list;

		if (unlikely(sge->length < rq->sure_bytes || !is_vetted(&rq->vetted, sge)) &&
		    !rq_vet(rq, sge))
			break;

		struct recv_wqe *wqe = rq_wqe(&rq->view, posted++);

		wqe->wr_id = wr->wr_id;
		wqe->capacity_bytes = sge->length;
		wqe->num_sge = 1;
		wqe->sge[0].addr = sge->addr;
		wqe->sge[0].length = sge->length;
		wqe->sge[0].lkey = sge->lkey;
	}
	rq->vetted.receives = min_u32(rq->vetted.receives + (posted - rq->posted), rq->depth);
	rq->posted = posted;
	return wr;
}

/* Frees the slot, and returns the receive's wr_id. */
static inline uint64_t rq_retire(struct rq *rq, uint32_t slot)
{
	if (rq->free_slots) {
		rq->free_slots[rq->depth - rq_count(rq)] = slot;
		rq->positions[slot] = NOT_POSTED;
	}
	rq->retired++;
	return rq_wqe(&rq->view, slot)->wr_id;
}

/* Ends a receive with an error. */
void rq_fail(struct rq *rq, uint32_t slot, struct cq *cq, uint32_t qp_num,
	     enum ibv_wc_status status);

/* Puts back an SRQ's receive that was claimed for a message that nobody took. */
void rq_requeue(struct rq *rq, uint32_t slot);
