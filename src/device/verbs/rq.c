/* Receive queues. */
#include "device/verbs/rq.h"

#include "device/core/refusal.h"
#include "device/verbs/access.h"
#include "device/verbs/cq.h"

#include <stdlib.h>

static uint32_t stride_bytes(const struct rq_shape *shape)
{
	return (uint32_t)(sizeof(struct recv_wqe) + shape->max_sge * sizeof(struct ibv_sge));
}

static uint32_t order_bytes(const struct rq_shape *shape)
{
	return shape->is_srq ? (uint32_t)align_up(shape->slots * sizeof(uint32_t), CACHE_LINE) : 0;
}

static uint32_t total_bytes(const struct rq_shape *shape)
{
	return order_bytes(shape) + shape->slots * stride_bytes(shape);
}

bool rq_view_init(struct rq_view *view, struct tables *tables, const struct rq_shape *published,
		  struct shared_rq *shared)
{
	struct rq_shape shape = *published;

	if (!shape.slots || shape.slots > MAX_WR || shape.max_sge > MAX_SGE ||
	    shape.offset_bytes % HEAP_UNIT_BYTES ||
	    shape.offset_bytes > HEAP_BYTES - total_bytes(&shape))
		return false;

	char *start = tables->heap + shape.offset_bytes;

	*view = (struct rq_view){
		.shared = shared,
		.wqes = start + order_bytes(&shape),
		.order = shape.is_srq ? (_Atomic uint32_t *)start : NULL,
		.mask = shape.slots - 1,
		.stride_bytes = stride_bytes(&shape),
		.max_sge = shape.max_sge,
		.pd = shape.pd,
	};
	return true;
}

bool rq_claim(const struct rq_view *view, uint32_t *slot, struct rq_intent *intent)
{
	uint32_t taken = load_acquire(&view->shared->taken);

	do {
		if (!rq_credits(view, taken))
			return false;
		*slot = load_relaxed(&view->order[taken & view->mask]);
		if (intent)
			store_release(&intent->position, taken);
	} while (!atomic_compare_exchange_weak(&view->shared->taken, &taken, taken + 1));
	return true;
}

int rq_init(struct rq *rq, uint32_t depth, struct rq_shape *shape, struct shared_rq *shared)
{
	shape->slots = power_of_two(depth);
	*rq = (struct rq){ .depth = depth, .sure_bytes = UINT32_MAX };
	if (shape->is_srq) {
		rq->free_slots = malloc(depth * sizeof(*rq->free_slots));
		rq->positions = malloc(depth * sizeof(*rq->positions));
	}
	if ((shape->is_srq && (!rq->free_slots || !rq->positions)) ||
	    !heap_take(&node.heap, total_bytes(shape), &shape->offset_bytes)) {
		rq_free(rq);
		return ENOMEM;
	}
	rq->heap_offset_bytes = shape->offset_bytes;
	rq->heap_bytes = total_bytes(shape);
	for (uint32_t i = 0; shape->is_srq && i < depth; i++) {
		rq->free_slots[i] = depth - 1 - i;
		rq->positions[i] = NOT_POSTED;
	}
	store_relaxed(&shared->taken, 0);
	store_relaxed(&shared->posted, 0);
	store_relaxed(&shared->sure_bytes, UINT32_MAX);
	store_relaxed(&shared->limit, 0);
	store_relaxed(&shared->waiter, 0);
	rq_view_init(&rq->view, node.tables, shape, shared);
	return 0;
}

void rq_free(struct rq *rq)
{
	if (rq->heap_bytes)
		heap_give(&node.heap, rq->heap_offset_bytes, rq->heap_bytes);
	free(rq->free_slots);
	free(rq->positions);
	free(rq->stacks);
	*rq = (struct rq){ 0 };
}

static void enqueue(struct rq *rq, uint32_t slot)
{
	if (rq->positions) {
		store_relaxed(&rq->view.order[rq->posted & rq->view.mask], slot);
		rq->positions[slot] = rq->posted;
	}
	rq->posted++;
}

static void be_sure_of(struct rq *rq, uint32_t bytes)
{
	if (unlikely(bytes < rq->sure_bytes)) {
		rq->sure_bytes = bytes;
		store_relaxed(&rq->view.shared->sure_bytes, bytes);
	}
}

__attribute__((noinline)) bool rq_vet(struct rq *rq, const struct ibv_sge *sge)
{
	const struct shared_mr *mr = mr_of_key(node.tables, sge->lkey);
	struct extent memory;

	if (!access_check(node.tables, rq->view.pd, sge, IBV_ACCESS_LOCAL_WRITE, &memory) ||
	    memory.address != sge->addr)
		return false;
	rq->vetted.lkey = sge->lkey;
	rq->vetted.start = mr->iova;
	rq->vetted.length = mr->length;
	be_sure_of(rq, sge->length);
	return true;
}

int rq_add(struct rq *rq, const struct ibv_recv_wr *wr)
{
	if (unlikely(rq_count(rq) >= rq->depth))
		return shortage(ENOMEM, "the receive queue is full: it was made for %u receives",
				rq->depth);
	if (unlikely((uint32_t)wr->num_sge > rq->view.max_sge))
		return refuse_long_list((size_t)wr->num_sge,
					rq->free_slots ? "max_sge" : "max_recv_sge",
					rq->view.max_sge);

	uint32_t slot = rq->free_slots ? rq->free_slots[rq->depth - rq_count(rq) - 1] : rq->posted;
	struct recv_wqe *wqe = rq_wqe(&rq->view, slot);
	uint64_t capacity = 0;
	bool valid = true;

	for (int i = 0; i < wr->num_sge; i++) {
		struct extent unused;

		wqe->sge[i] = wr->sg_list[i];
		capacity += wr->sg_list[i].length;
		valid &= !wr->sg_list[i].length ||
			 access_check(node.tables, rq->view.pd, &wr->sg_list[i],
				      IBV_ACCESS_LOCAL_WRITE, &unused);
	}
	wqe->wr_id = wr->wr_id;
	wqe->num_sge = (uint32_t)wr->num_sge;
	wqe->capacity_bytes = (uint32_t)min_u64(capacity, UINT32_MAX);

	/* A bad receive is no error until a message lands in it. */
	be_sure_of(rq, valid ? wqe->capacity_bytes : 0);
	rq->vetted.receives = 0;
	enqueue(rq, slot);
	return 0;
}

void rq_fail(struct rq *rq, uint32_t slot, struct cq *cq, uint32_t qp_num,
	     enum ibv_wc_status status)
{
	struct cqe *cqe = cq_reserve(cq);

	IF_CHECKING(explain_failed_receive(rq, slot, qp_num, status));
	cq->receives -= !rq->free_slots;
	*cqe = (struct cqe){ .wc = { .wr_id = rq_retire(rq, slot),
				     .status = status,
				     .opcode = IBV_WC_RECV,
				     .qp_num = qp_num },
			     .solicited = true };
	cq_commit(cq, cqe);
}

void rq_requeue(struct rq *rq, uint32_t slot)
{
	rq->retired++;
	enqueue(rq, slot);
	rq_publish(rq);
}
