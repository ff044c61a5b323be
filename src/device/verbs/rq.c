/* Receive queues. */
#include "device/verbs/rq.h"

#include "device/core/node.h"
#include "device/core/refusal.h"
#include "device/verbs/refuse_post.h"

#include <stdlib.h>

static uint32_t stride_bytes(const struct rq_shape *shape)
{
	return (uint32_t)(sizeof(struct recv_wqe) + shape->max_sge * sizeof(struct ibv_sge));
}

static uint32_t order_bytes(const struct rq_shape *shape)
{
	return shape->is_srq ? (uint32_t)align_up(shape->slots * sizeof(uint32_t), CACHE_LINE) : 0;
}

static uint32_t index_bytes(const struct rq_shape *shape)
{
	return 3 * order_bytes(shape); /* and the claims, which are twice as wide */
}

static uint32_t total_bytes(const struct rq_shape *shape)
{
	return index_bytes(shape) + shape->slots * stride_bytes(shape);
}

bool rq_view_init(struct rq_view *view, struct heap_view *heap, const struct rq_shape *published,
		  struct shared_rq *shared)
{
	struct rq_shape shape = *published;
	char *start = !shape.slots || shape.slots > MAX_WR || shape.max_sge > MAX_SGE
			      ? NULL
			      : heap_bytes_at(heap, shape.offset_bytes, total_bytes(&shape));

	if (!start)
		return false;
	*view = (struct rq_view){
		.shared = shared,
		.wqes = start + index_bytes(&shape),
		.order = shape.is_srq ? (_Atomic uint32_t *)start : NULL,
		.claims = (_Atomic uint64_t *)(start + order_bytes(&shape)),
		.mask = shape.slots - 1,
		.stride_bytes = stride_bytes(&shape),
		.max_sge = shape.max_sge,
		.pd = shape.pd,
	};
	return true;
}

bool rq_find_held(const struct rq_view *view, uint64_t holder, uint32_t *slot)
{
	for (*slot = 0; *slot <= view->mask; ++*slot)
		if (rq_holder(view, *slot) == holder)
			return true;
	return false;
}

int rq_init(struct rq *rq, uint32_t depth, struct rq_shape *shape, struct shared_rq *shared)
{
	/* A claim that a stopped sender makes late must not fit the next SRQ in this place. */
	uint32_t start = shape->is_srq ? (uint32_t)node_random() : 0;

	shape->slots = power_of_two(depth);
	*rq = (struct rq){ .depth = depth, .posted = start, .retired = start };

	int error = heap_take(&node.heap, node.tables_fd, total_bytes(shape), &shape->offset_bytes);

	if (error)
		return error;
	rq->heap_offset_bytes = shape->offset_bytes;
	rq->heap_bytes = total_bytes(shape);
	if ((shape->is_srq && !(rq->free_slots = malloc(depth * sizeof(*rq->free_slots)))) ||
	    !rq_view_init(&rq->view, &node.heap_view, shape, shared)) {
		rq_free(rq);
		return ENOMEM;
	}
	for (uint32_t i = 0; shape->is_srq && i < shape->slots; i++)
		store_relaxed(&rq->view.claims[i], NOT_POSTED);
	for (uint32_t i = 0; shape->is_srq && i < depth; i++)
		rq->free_slots[i] = depth - 1 - i;
	store_relaxed(&shared->taken, start);
	store_relaxed(&shared->posted, start);
	store_relaxed(&shared->limit, 0);
	store_relaxed(&shared->waiter, 0);
	return 0;
}

void rq_free(struct rq *rq)
{
	if (rq->heap_bytes)
		heap_give(&node.heap, rq->heap_offset_bytes, rq->heap_bytes);
	free(rq->free_slots);
	free(rq->stacks);
	*rq = (struct rq){ 0 };
}

int rq_refuse(const struct rq *rq, const struct ibv_recv_wr *wr)
{
	if (rq_count(rq) >= rq->depth)
		return shortage(ENOMEM, "the receive queue is full: it was made for %u receives",
				rq->depth);
	return refuse_long_list((size_t)wr->num_sge, rq->free_slots ? "max_sge" : "max_recv_sge",
				rq->view.max_sge);
}

void rq_requeue(struct rq *rq, uint32_t slot)
{
	rq->retired++;
	rq_enqueue(rq, slot);
	rq_publish(rq);
}
