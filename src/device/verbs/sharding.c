/* Which shard an object belongs to. */
#include "device/verbs/sharding.h"

#include "device/core/progress.h"
#include "device/verbs/srq.h"

#include <assert.h>

static bool datagrams_are_common; /* those of adv0 too */

/* The checker, the trace and the faults keep their records without locks of their own. */
static bool all_is_common(void)
{
	return inspecting(INSPECT_ANY) || faults_are_set;
}

static void move_cq(struct cq *cq, struct shard *to)
{
	if (cq_shard(cq))
		cq_shard(cq)->cq_count--;
	to->cq_count++;
	store_relaxed(&cq->shard, to);
}

void shard_choose(struct cq *cq)
{
	struct shard *best = COMMON_SHARD;

	for_each_shard(shard)
		if (load_relaxed(&shard->leader) == shard && shard->cq_count < best->cq_count &&
		    !all_is_common())
			best = shard;
	move_cq(cq, best);
}

/* A QP keeps its rings for life, so two shards that are in use can only become one for good. */
static void merge(struct shard *from, struct shard *into)
{
	assert(node.is_locked && from != COMMON_SHARD);
	for_each_shard(shard)
		if (load_relaxed(&shard->leader) == from)
			store_relaxed(&shard->leader, into);
	table_for_each(struct cq, cq, &node.cqs)
		if (cq_shard(cq) == from)
			move_cq(cq, into);
	table_for_each(struct srq, srq, &node.srqs)
		if (load_relaxed(&srq->shard) == from)
			store_relaxed(&srq->shard, into);
	table_for_each(struct qp, qp, &node.qps)
		if (qp_shard(qp) == from) {
			store_relaxed(&qp->shard, into);
			qp->shared->sink.shard = (uint16_t)into->index;
		}
	list_for_each(link, &from->waiting) {
		list_remove(link);
		list_append(&into->waiting, link);
	}
	into->has_overrun |= from->has_overrun;
	store_relaxed(&from->work_pending, false);
	links_call(merge, from, into);
	progress_defer(into);
}

void shard_make_common(struct shard *shard)
{
	if (shard != COMMON_SHARD)
		merge(shard, COMMON_SHARD);
}

void shard_gather_datagrams(void)
{
	if (!datagrams_are_common)
		table_for_each(struct qp, qp, &node.qps)
			if (qp->type == IBV_QPT_UD)
				shard_make_common(qp_shard(qp));
	datagrams_are_common = true;
}

/* `shard` is NULL, or that of the parts so far. Returns the one that they have with this part. */
static struct shard *unite(struct shard *shard, struct shard *part, bool in_use)
{
	if (!in_use || !shard || part == shard)
		return in_use ? part : shard;
	if (part > shard)
		merge(part, shard);
	else
		merge(shard, part);
	return part > shard ? shard : part;
}

void shard_gather(struct qp *qp)
{
	/* XRC lets any of a domain's QPs feed any of its SRQs, and a datagram may take the wire. */
	bool is_common = qp->xrcd || (qp->type == IBV_QPT_UD &&
				      (device_is_roce(qp_device(qp)) || datagrams_are_common));
	struct shard *shard = is_common || all_is_common() ? COMMON_SHARD : NULL;
	struct cq *cqs[] = { qp->send_cq, qp->recv_cq };

	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++)
		if (cqs[i])
			shard = unite(shard, cq_shard(cqs[i]), cqs[i]->users);
	if (qp->srq)
		shard = unite(shard, load_relaxed(&qp->srq->shard), qp->srq->users);
	if (!shard)
		shard = cq_shard(qp->send_cq);
	for (size_t i = 0; i < ARRAY_SIZE(cqs); i++)
		if (cqs[i])
			move_cq(cqs[i], shard);
	if (qp->srq)
		store_relaxed(&qp->srq->shard, shard);
	store_relaxed(&qp->shard, shard);
}
