/* Completion queues: making, filling, resizing and ending them. */
#include "device/verbs/cq.h"

#include "base/clock.h"
#include "device/core/profile.h"
#include "device/core/progress.h"
#include "device/core/refusal.h"
#include "device/core/tally.h"
#include "device/verbs/qp.h"
#include "device/verbs/sharding.h"

#include <stdlib.h>

#define TIMESTAMP_FLAGS \
	(IBV_WC_EX_WITH_COMPLETION_TIMESTAMP | IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK)

/* So many completions of a burst have arrived when the program arms the CQ; see cq_pace(). */
#define PACE_ENTRIES 16U

struct cqe *cq_reserve_when_full(struct cq *cq)
{
	static __thread struct cqe lost;

	if (cq->ignores_overrun) {
		store_relaxed(&cq->head, load_relaxed(&cq->head) + 1);
		return &cq->entries[load_relaxed(&cq->tail) & cq->mask];
	}
	if (!load_relaxed(&cq->overrun)) {
		store_relaxed(&cq->overrun, true);
		IF_CHECKING(explain_overrun(cq));
		events_raise(cq->ibv.context, &cq->async_events,
			     (struct ibv_async_event){ { .cq = &cq->ibv }, IBV_EVENT_CQ_ERR });
		cq_shard(cq)->has_overrun = true;
		progress_defer(cq_shard(cq));
	}
	return &lost;
}

static bool has_overrun(struct cq *cq)
{
	return cq && load_relaxed(&cq->overrun);
}

void cqs_fail_overrun(struct shard *shard)
{
	while (shard->has_overrun) {
		shard->has_overrun = false;
		table_for_each(struct qp, qp, &node.qps)
			if (qp_shard(qp) == shard && qp_is_working(qp) &&
			    (has_overrun(qp->send_cq) || has_overrun(qp->recv_cq))) {
				qp_raise(qp, IBV_EVENT_QP_FATAL);
				qp_fail(qp);
			}
	}
}

static bool fire(struct cq *cq, bool solicited)
{
	uint32_t notify = cq->ibv.channel ? load_relaxed(&cq->shared->notify) : 0;

	while (notify_wants(notify, solicited))
		if (notify_fire(cq->shared, &notify)) {
			tally_add(cq->ibv.channel->fd);
			return true;
		}
	return false;
}

void cq_announce(struct cq *cq, struct cqe *cqe, bool solicited)
{
	if (cq->stamps)
		cqe->timestamp_ns = clock_now_ns();
	fire(cq, solicited);
}

void cq_add_error(struct cq *cq, const struct ibv_wc *wc, struct sq *sq)
{
	cq_end_shortcut(cq); /* errors are counted as they leave the CQ */

	struct ibv_wc *place = cq_begin(cq);

	*place = *wc;
	cq_commit(cq, place, sq, true);
}

void cq_notify(struct cq *cq, bool solicited_only)
{
	cq->is_pacing = cq_count(cq) > PACE_ENTRIES;
	cq->paced_from = load_relaxed(&cq->head) + PACE_ENTRIES;
	cq->paced_until = load_relaxed(&cq->tail);
	atomic_fetch_or(&cq->shared->notify, solicited_only ? CQ_ARMED_SOLICITED : CQ_ARMED_ANY);
}

/*
 * We finish a long burst at once, where a card would still be at it when the program arms the CQ.
 * So the rest counts as arriving when the program has polled the start. Programs that poll once for
 * each event, as perftest does, count on that; the checker tells them that nothing promises it.
 */
void cq_pace(struct cq *cq)
{
	if (!cq->is_pacing || (int32_t)(load_relaxed(&cq->head) - cq->paced_from) < 0)
		return;
	cq->is_pacing = false;
	cq->has_paced = cq_count(cq) && fire(cq, false);
}

void cq_forget_qp(struct cq *cq, uint32_t qp_num)
{
	uint32_t kept = load_relaxed(&cq->head);

	for (uint32_t at = kept; at != load_relaxed(&cq->tail); at++)
		if (cq->entries[at & cq->mask].wc.qp_num != qp_num)
			cq->entries[kept++ & cq->mask] = cq->entries[at & cq->mask];
	store_relaxed(&cq->tail, kept);
}

static struct cqe *allocate_entries(uint32_t size)
{
	return alloc_apart(power_of_two(size) * sizeof(struct cqe));
}

static int check_attr(struct ibv_context *context, const struct ibv_cq_init_attr_ex *attr)
{
	const uint32_t flags =
		IBV_CREATE_CQ_ATTR_SINGLE_THREADED | IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN;

	if (!attr->cqe)
		return refusal(EINVAL, "cqe is 0, and a CQ needs room for one completion or more");
	if (exceeds("cqe", attr->cqe, card.cqe) ||
	    exceeds("comp_vector", attr->comp_vector, (uint32_t)context->num_comp_vectors - 1))
		return EINVAL;
	if (attr->channel && attr->channel->context != context)
		return refusal(EINVAL, "the channel was made in another ibv_context");
	if (attr->channel && to_channel(attr->channel)->generation != node.generation)
		return EIO;
	if ((attr->comp_mask &
	     ~(uint32_t)(IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD)) ||
	    ((attr->comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) && (attr->flags & ~flags)) ||
	    (attr->wc_flags & ~(uint64_t)(IBV_WC_STANDARD_FLAGS | TIMESTAMP_FLAGS)))
		return refusal(EOPNOTSUPP,
			       "comp_mask, flags or wc_flags asks for what the device lacks");
	return (attr->wc_flags & TIMESTAMP_FLAGS) && card_lacks(CARD_TIMESTAMPS) ? EOPNOTSUPP : 0;
}

static int enter(struct cq *cq)
{
	int error = node_prepare();

	if (error)
		return error;
	if (!table_add(&node.cqs, cq, &cq->ibv.handle))
		return ENOMEM;
	cq->generation = node.generation;
	cq->shared = &node.tables->cqs[cq->ibv.handle];
	store_relaxed(&cq->shared->notify, 0);
	shard_choose(cq);
	if (cq->ibv.channel) {
		cq->shared->channel = to_channel(cq->ibv.channel)->id;
		cq->ibv.channel->refcnt++;
		lock_take(&to_channel(cq->ibv.channel)->lock);
		list_append(&to_channel(cq->ibv.channel)->cqs, &cq->channel_link);
		lock_drop(&to_channel(cq->ibv.channel)->lock);
	}
	cq->stats = stats_open(STATS_FROM_DEVICE, STATS_CQ, cq->ibv.handle,
			       cq->ibv.context->device->name);
	inspect_cq(cq);
	return 0;
}

static void free_cq(struct cq *cq)
{
	free(cq->entries);
	free(cq);
}

struct ibv_cq_ex *cq_create_ex(struct ibv_context *context, struct ibv_cq_init_attr_ex *attr)
{
	int error = check_attr(context, attr);

	if (error)
		return null_failure(error);

	struct cq *cq = alloc_apart(sizeof(*cq));

	if (!cq)
		return NULL;
	*cq = (struct cq){ .ibv.context = context };
	cq->ibv.channel = attr->channel;
	cq->ibv.cq_context = attr->cq_context;
	cq->ibv.cqe = (int)attr->cqe;
	cq->mask = power_of_two(attr->cqe) - 1;
	cq->entries = allocate_entries(attr->cqe);
	cq->stamps = attr->wc_flags & TIMESTAMP_FLAGS;
	cq->special = cq->stamps || attr->channel;
	cq->ignores_overrun = attr->comp_mask && (attr->flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN);
	cq_set_operations(&cq->ex);
	node_lock();
	error = cq->entries ? enter(cq) : ENOMEM;
	node_unlock();
	if (error) {
		free_cq(cq);
		return null_failure(error);
	}
	return &cq->ex;
}

struct ibv_cq *cq_create(struct ibv_context *context, int size, void *cq_context,
			 struct ibv_comp_channel *channel, int comp_vector)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = (uint32_t)size,
					    .cq_context = cq_context,
					    .channel = channel,
					    .comp_vector = (uint32_t)comp_vector };

	return ibv_cq_ex_to_cq(cq_create_ex(context, &attr));
}

static int move_entries(struct cq *cq, uint32_t size)
{
	uint32_t mask = power_of_two(size) - 1;

	links_call(take_in, cq_shard(cq));
	if (cq_count(cq) > size || load_relaxed(&cq->overrun))
		return refusal(EINVAL,
			       "the CQ holds %u completions, which is more than %u or its own size",
			       cq_count(cq), size);

	struct cqe *entries = allocate_entries(size);

	if (!entries)
		return ENOMEM;
	for (uint32_t at = load_relaxed(&cq->head); at != load_relaxed(&cq->tail); at++)
		entries[at & mask] = cq->entries[at & cq->mask];
	free(cq->entries);
	cq->entries = entries;
	cq->mask = mask;
	cq->ibv.cqe = (int)size;
	return 0;
}

int cq_resize(struct ibv_cq *ibv, int size)
{
	struct cq *cq = to_cq(ibv);

	if (card_lacks(CARD_RESIZE_CQ))
		return failure(EOPNOTSUPP);
	if (size < 1)
		return failure(refusal(EINVAL, "cqe is %d, and must be 1 or more", size));
	if (exceeds("cqe", (uint32_t)size, card.cqe))
		return failure(EINVAL);
	if (!node_enter(cq->generation))
		return failure(EIO);

	int error = move_entries(cq, (uint32_t)size);

	node_unlock();
	return failure(error);
}

static void withdraw(struct cq *cq)
{
	if (cq->ibv.channel) {
		lock_take(&to_channel(cq->ibv.channel)->lock);
		atomic_fetch_and(&cq->shared->notify, ~CQ_ARMED);
		for (uint32_t unread = cq_unread_events(cq); unread; unread--)
			tally_take(cq->ibv.channel->fd);
		list_remove(&cq->channel_link);
		lock_drop(&to_channel(cq->ibv.channel)->lock);
		cq->ibv.channel->refcnt--;
	}
	events_discard(cq->ibv.context, &cq->async_events);
	table_remove(&node.cqs, cq->ibv.handle);
	cq_shard(cq)->cq_count--;
	stats_close(cq->stats);
}

void cq_end(struct cq *cq)
{
	withdraw(cq);
	free_cq(cq);
}

int cq_destroy(struct ibv_cq *ibv)
{
	struct cq *cq = to_cq(ibv);

	if (!node_enter(cq->generation))
		return failure(EIO);

	int error = check_handle(&node.cqs, ibv->handle, cq);

	if (!error && cq->users)
		error = refusal(EBUSY, "QPs or SRQs still complete to the CQ; destroy them first");
	if (!error)
		withdraw(cq);
	node_unlock();
	if (error)
		return failure(error);
	events_await_acks(&cq->completion_events);
	events_await_acks(&cq->async_events);
	free_cq(cq);
	return 0;
}

struct shared_sink cq_sink(const struct cq *cq, const struct shard *shard)
{
	return (struct shared_sink){ cq && cq->ibv.channel ? (uint16_t)cq->ibv.handle : NO_INDEX,
				     (uint16_t)shard->index };
}
