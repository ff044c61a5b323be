/* Copying straight between this process's memory and a peer's. */
#include "base/clock.h"
#include "device/shm/assist.h"
#include "device/shm/region.h"
#include "device/shm/shm.h"
#include "device/shm/step.h"

#include <sys/mman.h>
#include <unistd.h>

/* A helper that takes this long has been stopped or starved, and we do its part ourselves. */
#define HELPER_PATIENCE_NS (2 * NS_PER_MS)
#define MAX_BATCHED_BYTES (16U * 1024)
/* Shorter pieces of a scatter list are gathered into one call, and never shared. */
#define GATHERED_BYTES (128U * 1024)

/* A stretch that is contiguous at both ends. */
struct piece {
	struct extent local, remote;
	uint32_t tail_bytes; /* to be stored last */
};

enum directness step_directness(struct step *step)
{
	struct link *link = step->qp->route.link;
	bool mapped = true;

	if (step->qp->route.transfer.assisted_bytes)
		return DIRECT_CROSS; /* any direct way, until the job is collected */
	for (uint32_t i = 0; i < step->remote.count; i++)
		mapped &= mapping_of(link, &step->remote.at[i]) != NULL;
	if (mapped)
		return DIRECT_MAPPED;
	return guard_can_cross(link) ? DIRECT_CROSS : DIRECT_IMPOSSIBLE;
}

enum way step_way(struct step *step, enum directness directness)
{
	struct route *route = &step->qp->route;
	struct transfer *transfer = &route->transfer;
	enum way_kind kind = !step->rule->remote_access ? WAY_OF_SEND
			     : step->rule->answered	? WAY_OF_READ
							: WAY_OF_WRITE;

	if (transfer->trial)
		return transfer->way;
	transfer->trial = trial_for(&route->link->trials, kind, directness == DIRECT_MAPPED,
				    step->wqe->length);
	transfer->way = transfer->trial->way;
	if (transfer->trial->phase == TRIAL_TIMES && !transfer->started_ns)
		transfer->started_ns = clock_now_ns();
	return transfer->way;
}

/* Other QPs may have moved the trial on meanwhile. */
void step_count_way(struct transfer *transfer, uint32_t length)
{
	bool timed = transfer->trial->phase == TRIAL_TIMES;

	if (transfer->way == transfer->trial->way && (!timed || transfer->started_ns))
		trial_count(transfer->trial, length,
			    timed ? clock_now_ns() - transfer->started_ns : 0);
}

/* The rest of the extent that holds `offset`. */
static struct extent extent_from(const struct extents *list, uint32_t offset)
{
	const struct extent *extent = list->at;

	while (offset >= extent->length)
		offset -= extent++->length;
	return (struct extent){ extent->address + offset, extent->length - offset, extent->region,
				extent->region_offset + offset };
}

static struct piece piece_at(const struct step *step, uint32_t offset, uint32_t most_bytes)
{
	struct piece piece = { extent_from(&step->local, offset),
			       extent_from(&step->remote, offset), 0 };
	uint32_t length = min_u32(min_u32(piece.local.length, piece.remote.length), most_bytes);

	piece.local.length = piece.remote.length = length;
	if (step->rule->remote_access == IBV_ACCESS_REMOTE_WRITE &&
	    offset + length == step->wqe->length)
		piece.tail_bytes = write_tail_bytes(piece.remote.address + length, length);
	return piece;
}

static void add_piece(struct cross_call *call, const struct piece *piece)
{
	cross_call_add(call, extent_bytes(&piece->local), piece->remote.address,
		       piece->remote.length, piece->tail_bytes);
}

static bool is_mapped_here(const struct extents *list)
{
	uintptr_t page_mask = (uintptr_t)getpagesize() - 1;

	for (const struct extent *extent = list->at; extent < list->at + list->count; extent++)
		if (madvise((void *)(uintptr_t)(extent->address & ~page_mask),
			    (extent->address & page_mask) + extent->length, MADV_NORMAL) &&
		    errno == ENOMEM)
			return false;
	return true;
}

static int after_copy(struct step *step, enum copy_result result, uint32_t bytes)
{
	struct transfer *transfer = &step->qp->route.transfer;

	if (unlikely(result == COPY_FAULT)) {
		if (!is_mapped_here(&step->local))
			return IBV_WC_LOC_PROT_ERR;
		return report_fault(step, step->rule->remote_access ? VERDICT_DENIED
								    : VERDICT_BAD_RECEIVE);
	}
	if (likely(result == COPY_DONE))
		transfer->offset_bytes += bytes;
	return transfer->offset_bytes == step->wqe->length ? STEP_DONE : STEP_MORE;
}

static struct warrant warrant_of(const struct step *step)
{
	return (struct warrant){ step->revocations,
				 step->rule->remote_access ? step->wqe->rkey : 0 };
}

static enum copy_result copy_piece(const struct step *step, const struct piece *piece)
{
	struct link *link = step->qp->route.link;
	char *local = extent_bytes(&piece->local), *mapped = mapping_of(link, &piece->remote);
	bool reads = step->rule->answered;
	struct cross_call call;

	if (mapped)
		return guard_copy(link, warrant_of(step), reads ? local : mapped,
				  reads ? mapped : local, piece->remote.length, piece->tail_bytes);
	if (!guard_can_cross(link))
		return COPY_REFUSED;
	cross_call_init(&call, !reads);
	add_piece(&call, piece);
	return guard_cross(link, warrant_of(step), &call);
}

/* Waits for the job. Whatever it or we failed to copy is done again, alone. */
static int collect(struct step *step)
{
	struct link *link = step->qp->route.link;
	struct transfer *transfer = &step->qp->route.transfer;
	enum job_state state = assist_collect(link);
	uint32_t bytes = transfer->assisted_bytes;

	if (state == JOB_TAKEN) {
		if (clock_now_ns() - transfer->obstacle_since_ns < HELPER_PATIENCE_NS)
			return wait_for_ring(step->qp, link);
		route_drop_job(step->qp);
	}
	transfer->assisted_bytes = 0;
	if (state == JOB_NONE && !transfer->alone) {
		struct piece part =
			piece_at(step, transfer->offset_bytes, link->mine->job.helper.length);

		return after_copy(step, copy_piece(step, &part), bytes);
	}
	transfer->alone |= state != JOB_DONE;
	return after_copy(step, transfer->alone ? COPY_STALE : COPY_DONE, bytes);
}

/* Whether the owner of the memory has said that the bytes of a WRITE may land in any order. */
static bool is_relaxed(const struct step *step)
{
	uint32_t key = step->wqe->rkey;

	return !is_window_key(key) &&
	       mr_of_key(step->qp->route.link->tables, key)->access & IBV_ACCESS_RELAXED_ORDERING;
}

/* The helper has the front part, and the tail is left for a later step. False if it declines. */
static bool share(struct step *step, const struct piece *piece, bool is_mapped)
{
	struct qp *qp = step->qp;
	struct transfer *transfer = &qp->route.transfer;
	uint32_t bytes = piece->remote.length -
			 (piece->tail_bytes && !is_relaxed(step) ? piece->tail_bytes : 0);

	/* A helper that has to ask the kernel is too slow a partner for one who need not. */
	if (transfer->way != WAY_SHARED || transfer->alone || qp->route.link->is_self ||
	    piece->remote.length < min_u32(step->wqe->length, GATHERED_BYTES) ||
	    (is_mapped && !piece->local.region))
		return false;

	uint32_t part = bytes / WAY_SHARES * transfer->trial->share & ~4095U;
	struct piece front = piece_at(step, transfer->offset_bytes, part);
	struct piece back = piece_at(step, transfer->offset_bytes + part, bytes - part);
	enum job_state progress;

	if (!part || !assist_offer(qp->route.link, step->revocations,
				   &(struct offer){ front.local, front.remote,
						    !step->rule->answered, !is_mapped }))
		return false;
	transfer->alone = copy_piece(step, &back) != COPY_DONE;
	progress = assist_state(qp->route.link);
	if (progress == JOB_TAKEN || progress == JOB_DONE)
		trial_balance(transfer->trial, progress == JOB_TAKEN);
	transfer->assisted_bytes = bytes;
	transfer->obstacle = OBSTACLE_NONE;
	transfer->obstacle_since_ns = clock_now_ns();
	return true;
}

/* The kernel puts no fence between the parts of one call, so the tail needs a call of its own. */
static void leave_out_tail(struct cross_call *call, uint32_t tail_bytes)
{
	if (!tail_bytes || call->bytes == tail_bytes)
		return;
	call->local_count--;
	call->remote[call->remote_count - 1].iov_len -= tail_bytes;
	call->bytes -= tail_bytes;
}

int step_copy(struct step *step)
{
	struct link *link = step->qp->route.link;
	struct transfer *transfer = &step->qp->route.transfer;
	uint32_t offset = transfer->offset_bytes, length = step->wqe->length;

	if (transfer->assisted_bytes)
		return collect(step);

	struct piece piece = piece_at(step, offset, STEP_BYTES);
	bool is_mapped = mapping_of(link, &piece.remote);
	struct cross_call call;

	if (share(step, &piece, is_mapped))
		return collect(step);
	if (is_mapped)
		return after_copy(step, copy_piece(step, &piece), piece.remote.length);
	cross_call_init(&call, !step->rule->answered);
	for (add_piece(&call, &piece); offset + call.bytes < length && call.bytes < GATHERED_BYTES;
	     add_piece(&call, &piece))
		piece = piece_at(step, offset + (uint32_t)call.bytes, GATHERED_BYTES);
	if (!STORES_ARE_ORDERED)
		leave_out_tail(&call, piece.tail_bytes);

	enum copy_result result = guard_cross(link, warrant_of(step), &call);

	return after_copy(step, result, (uint32_t)call.bytes);
}

/* Adds a later request to the call, if it is as plain as the first. */
static bool add_to_batch(struct cross_call *call, const struct step *first, struct send_wqe *wqe)
{
	struct qp *qp = first->qp;
	struct route *route = &qp->route;
	struct ibv_sge range = { wqe->remote_addr, wqe->length, wqe->rkey };
	struct step step;

	step.wqe = wqe;
	step.rule = first->rule;
	if (wqe->opcode != first->wqe->opcode || !wqe->length || wqe->length > MAX_BATCHED_BYTES ||
	    sq_check_local(qp, wqe, &step.local) || step.local.count != 1 ||
	    judge_access(route->link->tables, route->responder, route->pd, step.rule, &range,
			 &step.remote) ||
	    step.remote.at[0].region)
		return false;

	struct piece piece = piece_at(&step, 0, wqe->length);

	add_piece(call, &piece);
	return true;
}

bool step_copy_batch(struct step *step)
{
	struct qp *qp = step->qp;
	struct sq *sq = &qp->sq;
	uint32_t most = min_u32(sq->head - sq->held - sq->next, GUARD_IOVECS), count = 0, done = 0;
	struct cross_call call;

	if (most < 2 || step->rule->uses_receive || qp->state != IBV_QPS_RTS ||
	    qp->type == IBV_QPT_XRC_SEND || shm_is_midway(qp) ||
	    (!STORES_ARE_ORDERED && !step->rule->answered))
		return false;
	cross_call_init(&call, !step->rule->answered);
	while (count < most && add_to_batch(&call, step, sq_wqe(sq, sq->next + count)))
		count++;
	if (count < 2)
		return false;
	guard_cross(qp->route.link, (struct warrant){ step->revocations, 0 }, &call);
	for (; done < count && call.bytes >= sq_wqe(sq, sq->next + done)->length; done++)
		call.bytes -= sq_wqe(sq, sq->next + done)->length;
	if (done)
		sq->next += done - 1;
	return done;
}
