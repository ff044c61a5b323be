/* Why a key, a range or a receive did not pass. The tables are this process's or a peer's. */
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"
#include "device/verbs/responder.h"

#include <inttypes.h>

static uint64_t distance(const struct shared_mr *mr, uint64_t address)
{
	if (address < mr->iova)
		return mr->iova - address;
	return address - mr->iova < mr->length ? 0 : address - mr->iova - mr->length + 1;
}

/* A peer's table has no index, so all of it is read. */
static struct shared_mr *nearest_region(struct tables *tables, uint64_t address)
{
	bool own = tables == node.tables;
	uint32_t first = own ? node.mrs.base : 0, count = own ? node.mrs.window : MAX_MR;
	struct shared_mr *nearest = NULL;

	for (uint32_t i = 0; i < count; i++) {
		struct shared_mr *mr = &tables->mrs[(first + i) % MAX_MR];

		if (load_acquire(&mr->key) &&
		    (!nearest || distance(mr, address) < distance(nearest, address)))
			nearest = mr;
	}
	return nearest;
}

static bool explain_key(struct reason *reason, struct tables *tables, const char *name,
			const struct ibv_sge *range)
{
	struct shared_mr *nearest = nearest_region(tables, range->addr);
	uint32_t key = nearest ? load_relaxed(&nearest->key) : 0;

	say(reason, "%s %#x names no region", name, range->lkey);
	if (!nearest)
		return say(reason, ", and there is none: it may have been deregistered");
	if (range->lkey == __builtin_bswap32(key))
		return say(reason, ", but %#x does, which is the same in the other byte order",
			   key);
	if (!distance(nearest, range->addr))
		return say(reason, "; the address %#" PRIx64 " lies in the region with key %#x",
			   range->addr, key);
	return say(reason,
		   ", and none holds the address %#" PRIx64 "; the nearest has key %#x and %" PRIu64
		   " bytes at %#" PRIx64,
		   range->addr, key, nearest->length, nearest->iova);
}

static bool explain_bounds(struct reason *reason, const struct shared_mr *mr, const char *name,
			   const struct ibv_sge *range)
{
	say(reason,
	    "%s %#x covers %" PRIu64 " bytes at %#" PRIx64 ", and the %u bytes at %#" PRIx64, name,
	    range->lkey, mr->length, mr->iova, range->length, range->addr);
	if (!distance(mr, range->addr))
		return say(reason, " end %" PRIu64 " beyond them",
			   range->addr + range->length - mr->iova - mr->length);
	if (!distance(mr, __builtin_bswap64(range->addr)))
		return say(reason, " would be among them in the other byte order");
	if (range->addr < mr->length)
		return say(reason, " lie outside; an address is absolute, not an offset");
	if (range->addr >> 32 == 0 && range->addr - (uint32_t)mr->iova < mr->length)
		return say(reason, " lie outside; the address seems to be cut to 32 bits");
	return say(reason, " lie outside");
}

/* For a region or window that has the key. */
static bool explain_terms(struct reason *reason, const struct shared_mr *mr, const char *name,
			  uint32_t pd, const struct ibv_sge *range, uint32_t access)
{
	const char *holder = is_window_key(range->lkey) ? "window" : "region";

	if (mr->pd != pd)
		return say(reason, "the %s of %s %#x is in another PD than the queue that uses it",
			   holder, name, range->lkey);
	if ((mr->access & access) != access)
		return say(reason, "the %s of %s %#x lacks %s; it has %s", holder, name,
			   range->lkey, access_names(access & ~mr->access).text,
			   access_names(mr->access & ~IBV_ACCESS_OPTIONAL_RANGE).text);
	return !range_allows(mr, pd, access, range->addr, range->length) &&
	       explain_bounds(reason, mr, name, range);
}

bool explain_range(struct reason *reason, struct tables *tables, uint32_t pd,
		   const struct ibv_sge *range, uint32_t access)
{
	struct shared_mr *mr = mr_of_key(tables, range->lkey);
	const char *name =
		access & ~(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND) ? "rkey" : "lkey";

	if (!range->length)
		return false;
	if (!range->lkey || load_acquire(&mr->key) != range->lkey)
		return explain_key(reason, tables, name, range);
	return explain_terms(reason, mr, name, pd, range, access);
}

static bool explain_window(struct reason *reason, struct tables *tables, const struct shared_qp *qp,
			   uint32_t pd, const struct ibv_sge *range, uint32_t access)
{
	struct shared_mw *mw = mw_of_key(tables, range->lkey);
	uint32_t key = load_acquire(&mw->range.key);

	if (!key)
		return say(reason, "rkey %#x names no region, and no window that is bound",
			   range->lkey);
	if (key != range->lkey)
		return say(reason, "rkey %#x is out of date: its window is now bound as %#x",
			   range->lkey, key);
	if (mw->qp != NO_INDEX && qp != &tables->qps[index_of(mw->qp)])
		return say(reason,
			   "the window of rkey %#x is of type 2, and was bound by another QP", key);
	return explain_terms(reason, &mw->range, "rkey", pd, range, access);
}

bool explain_list(struct reason *reason, struct tables *tables, uint32_t pd,
		  const struct ibv_sge *list, uint32_t count, uint32_t access)
{
	for (uint32_t i = 0; i < count; i++)
		if (explain_range(reason, tables, pd, &list[i], access))
			return true;
	return false;
}

bool explain_remote_access(struct reason *reason, struct tables *tables, const struct shared_qp *qp,
			   uint32_t pd, uint32_t opcode, const struct ibv_sge *range)
{
	const struct opcode_rule *rule = &opcode_rules[opcode];

	if (!rule->remote_access)
		return false;
	if (!(qp->access & rule->remote_access))
		return say(reason, "the responding QP's qp_access_flags lack %s",
			   access_names(rule->remote_access).text);
	if (rule->answered && !qp->max_dest_rd_atomic)
		return say(reason, "the responding QP has max_dest_rd_atomic = 0");
	if (rule->atomic && range->addr % sizeof(uint64_t))
		return say(reason, "the address %#" PRIx64 " is not a multiple of 8", range->addr);
	/* A region's key in the wrong byte order may look like a window's. */
	if (range->length && is_window_key(range->lkey) &&
	    load_acquire(&mr_of_key(tables, __builtin_bswap32(range->lkey))->key) !=
		    __builtin_bswap32(range->lkey))
		return explain_window(reason, tables, qp, pd, range, rule->remote_access);
	return explain_range(reason, tables, pd, range, rule->remote_access);
}

bool explain_receive(struct reason *reason, struct tables *tables, const struct rq_view *rq,
		     uint32_t slot, uint32_t bytes)
{
	const struct recv_wqe *wqe = rq_wqe(rq, slot);

	if (bytes > wqe->capacity_bytes)
		return say(reason, "the message has %u bytes, and the receive only %u", bytes,
			   wqe->capacity_bytes);
	return explain_list(reason, tables, rq->pd, wqe->sge, min_u32(wqe->num_sge, rq->max_sge),
			    IBV_ACCESS_LOCAL_WRITE);
}
