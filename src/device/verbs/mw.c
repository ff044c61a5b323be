/* Memory windows. Type 2 is the specification's 2B: it belongs to a PD and the QP that bound it. */
#include "device/verbs/mw.h"

#include "device/core/profile.h"
#include "device/core/refusal.h"
#include "device/verbs/checks.h"
#include "device/verbs/mr.h"

#include <stdlib.h>

#define REMOTE_CHANGES (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static struct shared_mw *shared_of(const struct mw *mw)
{
	return &node.tables->mws[mw->ibv.handle];
}

static int enter(struct mw *mw)
{
	int error = node_prepare();

	if (error)
		return error;
	if (!table_add(&node.mws, mw, &mw->ibv.handle))
		return ENOMEM;
	mw->generation = node.generation;
	mw->ibv.rkey = shared_of(mw)->last_key =
		make_window_key(mw->ibv.handle, (uint32_t)node_random());
	shared_of(mw)->qp = NO_INDEX;
	to_pd(mw->ibv.pd)->users++;
	return 0;
}

struct ibv_mw *mw_alloc(struct ibv_pd *pd, enum ibv_mw_type type)
{
	if (card_lacks(CARD_WINDOWS))
		return null_failure(EOPNOTSUPP);
	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return null_failure(refusal(EINVAL, "type is %u, and a window's is 1 or 2", type));

	struct mw *mw = calloc(1, sizeof(*mw));

	if (!mw)
		return NULL;
	mw->ibv = (struct ibv_mw){ pd->context, pd, .type = type };
	node_lock();

	int error = enter(mw);

	node_unlock();
	if (!error)
		return &mw->ibv;
	free(mw);
	return null_failure(error);
}

static void unbind(struct mw *mw)
{
	if (!mw->mr)
		return;
	store_relaxed(&shared_of(mw)->range.key, 0);
	links_call(revoke, 0);
	mw->mr->windows--;
	mw->mr = NULL;
}

void mw_end(struct mw *mw)
{
	unbind(mw);
	shared_of(mw)->last_key = 0;
	table_remove(&node.mws, mw->ibv.handle);
	to_pd(mw->ibv.pd)->users--;
	free(mw);
}

int mw_dealloc(struct ibv_mw *ibv)
{
	struct mw *mw = container_of(ibv, struct mw, ibv);

	if (!node_enter(mw->generation))
		return failure(EIO);

	int error = check_handle(&node.mws, ibv->handle, mw);

	if (!error)
		mw_end(mw);
	node_unlock();
	return failure(error);
}

/* A request names its window by key, since the program may free that before the request's turn. */
static struct mw *find(const struct qp *qp, uint32_t key)
{
	struct mw *mw = table_get(&node.mws, key >> KEY_TAG_BITS);

	return mw && !((shared_of(mw)->last_key ^ key) >> KEY_TAG_BITS) &&
			       mw->ibv.pd->handle == qp->pd
		       ? mw
		       : NULL;
}

/* The region that holds the range and allows such a window, or NULL. */
static struct mr *find_region(const struct qp *qp, const struct binding *binding)
{
	struct shared_mr *shared = mr_of_key(node.tables, binding->lkey);
	struct ibv_sge range = { binding->address, (uint32_t)min_u64(binding->length, UINT32_MAX),
				 binding->lkey };
	uint32_t needed = IBV_ACCESS_MW_BIND |
			  (binding->access & REMOTE_CHANGES ? IBV_ACCESS_LOCAL_WRITE : 0);
	struct extent memory;
	enum key_fault fault =
		range_check(shared, qp->pd, &range, needed, &memory)
			?: range_allows(shared, qp->pd, needed, binding->address, binding->length);

	if (!fault)
		return table_get(&node.mrs, binding->lkey >> KEY_TAG_BITS);
	blame_key(fault, node.tables, range, needed);
	return NULL;
}

static void follow(const struct mw *mw)
{
	const struct shared_mr *region = mr_shared(mw->mr);

	shared_of(mw)->range.address = region->address + mw->offset_bytes;
	store_release(&shared_of(mw)->range.file, load_relaxed(&region->file));
}

void windows_follow(const struct mr *mr)
{
	table_for_each(struct mw, mw, &node.mws)
		if (mw->mr == mr)
			follow(mw);
}

static void publish(struct mw *mw, const struct qp *qp, const struct binding *binding)
{
	const struct shared_mr *region = mr_shared(mw->mr);
	struct shared_mr *range = &shared_of(mw)->range;

	mw->offset_bytes = binding->address - region->iova;
	shared_of(mw)->qp = mw->ibv.type == IBV_MW_TYPE_2 ? index_of(qp->number) : NO_INDEX;
	range->pd = qp->pd;
	range->access = binding->access;
	range->file_offset = region->file_offset + mw->offset_bytes;
	follow(mw);
	range->iova = binding->access & IBV_ACCESS_ZERO_BASED ? 0 : binding->address;
	range->length = binding->length;
	store_release(&range->key, binding->rkey); /* acquired in range_check() */
}

static enum cause bind_window(struct qp *qp, const struct binding *binding)
{
	struct mw *mw = find(qp, binding->rkey);
	struct mr *mr = binding->length ? find_region(qp, binding) : NULL;

	if (binding->length && !mr)
		return CAUSE_BIND_KEY;
	/* Type 1 is freed by an empty range or by its next one, and type 2 only by invalidation. */
	if (!mw || (mw->ibv.type == IBV_MW_TYPE_1 ? binding->access & IBV_ACCESS_ZERO_BASED
						  : mw->mr || !mr || qp->type == IBV_QPT_XRC_SEND))
		return CAUSE_BIND_WINDOW;
	unbind(mw);
	shared_of(mw)->last_key = binding->rkey;
	mw->mr = mr;
	if (mr) {
		mr->windows++;
		publish(mw, qp, binding);
	}
	return CAUSE_NONE;
}

/* The owner may do it by any QP of the PD. */
static enum cause invalidate(struct qp *qp, uint32_t key)
{
	struct mw *mw = find(qp, key);

	if (!mw || shared_of(mw)->last_key != key || mw->ibv.type != IBV_MW_TYPE_2)
		return CAUSE_LOCAL_INVALIDATION;
	if (mw->mr && shared_of(mw)->qp != index_of(qp->number))
		IF_CHECKING(explain_foreign_invalidation(qp));
	unbind(mw);
	return CAUSE_NONE;
}

enum cause mw_execute(struct qp *qp, const struct send_wqe *wqe)
{
	return wqe->opcode == IBV_WR_BIND_MW ? bind_window(qp, &wqe->binding)
					     : invalidate(qp, wqe->invalidate_rkey);
}

enum cause mw_invalidate_for_peer(struct qp *qp, uint32_t key)
{
	enum cause cause = check_invalidation(node.tables, qp ? qp->shared : NULL, key);

	if (!cause)
		unbind(table_get(&node.mws, key >> KEY_TAG_BITS));
	return cause;
}
