/* Copying straight between this process's memory and a peer's. */
#include "device/shm/assist.h"
#include "device/shm/mapping.h"
#include "device/shm/step.h"

#include <sys/mman.h>
#include <unistd.h>

/* A helper that takes this long has been stopped or starved, and we do its part ourselves. */
#define HELPER_TIMEOUT_NS (2 * NS_PER_MS)
#define MAX_BATCHED_BYTES (16U * 1024)
/* Shorter spans of a scatter list are gathered into one call, and never shared. */
#define GATHERED_BYTES (128U * 1024)

/* Two copies through the ring, one on each CPU, beat the kernel's one up to here. */
#define MOST_RING_BYTES (512U * 1024)
/* Below this a job costs more than it saves. */
#define LEAST_SHARED_BYTES (64U * 1024)
/* The helper's part of a shared copy is half, and up to a quarter more or less. */
#define COPY_SHARES 128

/* A stretch that is contiguous at both ends. */
struct span {
	struct extent local, remote;
	uint32_t tail_bytes; /* to be stored last */
};

bool step_is_mapped(struct step *step)
{
	bool mapped = true;

	for (uint32_t i = 0; i < step->remote.count; i++)
		mapped &= mapping_of(step->peer, &step->remote.at[i]) != NULL;
	return mapped;
}

bool step_takes_ring(struct step *step, bool is_mapped)
{
	struct transfer *transfer = &step->route->transfer;
	const struct opcode_rule *rule = step->rule;
	uint32_t length = step->wqe->length;
	bool polls = route_target_polls(step->route);

	if (transfer->claimed || transfer->assisted_bytes)
		return false;
	if (transfer->needs_ring || (!is_mapped && !guard_can_cross(step->peer)))
		return true;
	/* A store into mapped memory beats the ring, unless it has a notice to send or must wait.
	 */
	if (length <= FRAGMENT_BYTES)
		return polls && (!is_mapped || rule->uses_receive || !route_is_clear(step->qp));
	return polls && length <= MOST_RING_BYTES && !is_mapped && !rule->has_response &&
	       (transfer->held || !transfer->offset_bytes);
}

/* The rest of the extent that holds `offset`. */
static struct extent extent_from(const struct extents *list, uint32_t offset)
{
	const struct extent *extent = list->at;

	while (offset >= extent->length)
		offset -= extent++->length;
	return (struct extent){ extent->address + offset, extent->length - offset, extent->file,
				extent->file_offset + offset };
}

static struct span span_at(const struct step *step, uint32_t offset, uint32_t most_bytes)
{
	struct span span = { extent_from(&step->local, offset), extent_from(&step->remote, offset),
			     0 };
	uint32_t length = min_u32(min_u32(span.local.length, span.remote.length), most_bytes);

	span.local.length = span.remote.length = length;
	if (step->rule->remote_access == IBV_ACCESS_REMOTE_WRITE &&
	    offset + length == step->wqe->length)
		span.tail_bytes = write_tail_bytes(span.remote.address + length, length);
	return span;
}

static void add_span(struct cross_call *call, const struct span *span)
{
	cross_call_add(call, extent_bytes(&span->local), span->remote.address, span->remote.length,
		       span->tail_bytes);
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
	struct transfer *transfer = &step->route->transfer;

	if (unlikely(result == COPY_FAULT)) {
		if (!is_mapped_here(&step->local))
			return CAUSE_LOCAL_UNMAPPED;
		return report_refusal(step, step->rule->remote_access ? CAUSE_REMOTE_UNMAPPED
								      : CAUSE_RECEIVE_UNMAPPED);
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

static enum copy_result copy_span(const struct step *step, const struct span *span)
{
	char *local = extent_bytes(&span->local), *mapped = mapping_of(step->peer, &span->remote);
	bool reads = step->rule->has_response;
	struct cross_call call;

	if (mapped)
		return guard_copy(step->peer, step->route->outbox->guard, warrant_of(step),
				  reads ? local : mapped, reads ? mapped : local,
				  span->remote.length, span->tail_bytes);
	if (!guard_can_cross(step->peer))
		return COPY_REFUSED;
	cross_call_init(&call, !reads);
	add_span(&call, span);
	return guard_cross(step->peer, step->route->outbox->guard, warrant_of(step), &call);
}

/* Waits for the job. Whatever it or we failed to copy is done again, alone. */
static int collect(struct step *step)
{
	struct transfer *transfer = &step->route->transfer;
	enum job_state state = assist_collect(step->route->outbox);
	uint32_t bytes = transfer->assisted_bytes;

	if (state == JOB_TAKEN) {
		if (clock_now_ns() < transfer->until_ns)
			return wait_for_ring(step->qp, step->route->outbox);
		route_drop_job(step->qp);
	}
	transfer->assisted_bytes = 0;
	transfer->until_ns = 0;
	if (state == JOB_NONE && !transfer->alone) {
		struct span part =
			span_at(step, transfer->offset_bytes,
				load_relaxed(&step->route->outbox->memory)->job.helper.length);

		return after_copy(step, copy_span(step, &part), bytes);
	}
	transfer->alone |= state != JOB_DONE;
	return after_copy(step, transfer->alone ? COPY_STALE : COPY_DONE, bytes);
}

/* Whether the owner of the memory has said that the bytes of a WRITE may land in any order. */
static bool is_relaxed(const struct step *step)
{
	uint32_t key = step->wqe->rkey;

	return !is_window_key(key) &&
	       mr_of_key(step->peer->tables, key)->access & IBV_ACCESS_RELAXED_ORDERING;
}

/* The helper has the front part, and the tail is left for a later step. False if it declines. */
static bool share(struct step *step, const struct span *span, bool is_mapped)
{
	struct outbox *outbox = step->route->outbox;
	struct transfer *transfer = &step->route->transfer;
	uint32_t bytes = span->remote.length -
			 (span->tail_bytes && !is_relaxed(step) ? span->tail_bytes : 0);

	/* A helper that has to ask the kernel is too slow a partner for one who need not. */
	if (step->wqe->length < LEAST_SHARED_BYTES || transfer->alone || step->peer->is_self ||
	    span->remote.length < min_u32(step->wqe->length, GATHERED_BYTES) ||
	    (is_mapped && !span->local.file))
		return false;

	uint32_t part =
		bytes / COPY_SHARES * (uint32_t)(COPY_SHARES / 2 + outbox->extra_shares) & ~4095U;
	struct span front = span_at(step, transfer->offset_bytes, part);
	struct span back = span_at(step, transfer->offset_bytes + part, bytes - part);
	enum job_state progress;

	if (!part || !assist_offer(outbox, step->revocations,
				   &(struct offer){ front.local, front.remote,
						    !step->rule->has_response, !is_mapped }))
		return false;
	transfer->alone = copy_span(step, &back) != COPY_DONE;
	progress = assist_state(outbox);
	/* The helper starts later, and its CPU may be slower or faster. Both are to end together.
	 */
	if (progress == JOB_TAKEN)
		outbox->extra_shares -= outbox->extra_shares > -COPY_SHARES / 4;
	else if (progress == JOB_DONE)
		outbox->extra_shares += outbox->extra_shares < COPY_SHARES / 4;
	transfer->assisted_bytes = bytes;
	transfer->until_ns = clock_now_ns() + HELPER_TIMEOUT_NS;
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
	struct transfer *transfer = &step->route->transfer;
	uint32_t offset = transfer->offset_bytes, length = step->wqe->length;

	if (transfer->assisted_bytes)
		return collect(step);

	struct span span = span_at(step, offset, STEP_BYTES);
	bool is_mapped = mapping_of(step->peer, &span.remote);
	struct cross_call call;

	if (share(step, &span, is_mapped))
		return collect(step);
	if (is_mapped)
		return after_copy(step, copy_span(step, &span), span.remote.length);
	cross_call_init(&call, !step->rule->has_response);
	for (add_span(&call, &span); offset + call.bytes < length && call.bytes < GATHERED_BYTES;
	     add_span(&call, &span))
		span = span_at(step, offset + (uint32_t)call.bytes, GATHERED_BYTES);
	if (!STORES_ARE_ORDERED)
		leave_out_tail(&call, span.tail_bytes);

	enum copy_result result =
		guard_cross(step->peer, step->route->outbox->guard, warrant_of(step), &call);

	return after_copy(step, result, (uint32_t)call.bytes);
}

/* Adds a later request to the call, if it is as plain as the first. */
static bool add_to_batch(struct cross_call *call, const struct step *first, struct send_wqe *wqe)
{
	struct qp *qp = first->qp;
	struct route *route = first->route;
	struct ibv_sge range = { wqe->remote_addr, wqe->length, wqe->rkey };
	struct step step;

	step.wqe = wqe;
	step.rule = first->rule;
	if (wqe->opcode != first->wqe->opcode ||
	    (wqe != first->wqe && (wqe->flags & IBV_SEND_FENCE)) || !wqe->length ||
	    wqe->length > MAX_BATCHED_BYTES || sq_check_local(qp, wqe, &step.local) ||
	    step.local.count != 1 || extent_is_split(step.local.at) ||
	    check_access(first->peer->tables, route->responder, route->pd, step.rule, range,
			 step.remote.at) ||
	    step.remote.at[0].file)
		return false;

	struct span span = span_at(&step, 0, wqe->length);

	add_span(call, &span);
	return true;
}

bool step_copy_batch(struct step *step)
{
	struct qp *qp = step->qp;
	struct sq *sq = &qp->sq;
	uint32_t most = min_u32(sq->head - sq->held - sq->next, GUARD_IOVECS), count = 0, done = 0;
	struct cross_call call;

	if (most < 2 || step->rule->uses_receive || qp->state != IBV_QPS_RTS ||
	    qp->type == IBV_QPT_XRC_SEND || route_is_midway(qp) ||
	    (!STORES_ARE_ORDERED && !step->rule->has_response))
		return false;
	cross_call_init(&call, !step->rule->has_response);
	while (count < most && add_to_batch(&call, step, sq_wqe(sq, sq->next + count)))
		count++;
	if (count < 2)
		return false;
	guard_cross(step->peer, step->route->outbox->guard,
		    (struct warrant){ step->revocations, 0 }, &call);
	for (; done < count && call.bytes >= sq_wqe(sq, sq->next + done)->length; done++)
		call.bytes -= sq_wqe(sq, sq->next + done)->length;
	for (uint32_t i = 1; i < done; i++) {
		sq->next++;
		sq_complete(qp);
	}
	return done;
}
