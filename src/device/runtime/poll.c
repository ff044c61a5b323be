/* Taking completions out of a CQ, by either API, and arming it. A poll does the device's work. */
#include "device/runtime/traffic.h"
#include "device/runtime/wait.h"
#include "device/shm/fast.h"
#include "device/verbs/post.h"

#include <sched.h>

/* A prime, so that each of several CQs that are polled in turn has some. */
#define PATROL_POLLS 61U
#define BACK_OFF_POLLS 1024U
#define SHORT_BACK_OFF_POLLS 64U
#define BATCH_ENTRIES 16U /* that ibv_start_poll brings in at a time */

static __thread __attribute__((tls_model("initial-exec"))) struct poller {
	uint32_t until_patrol, empty_polls, head_start;
	bool yields; /* its wait will be long, and the peer may need this CPU */
} poller;

/* The thread that last patrolled each shard in a poll of one of its own CQs. */
static _Alignas(2 * CACHE_LINE) struct poller *_Atomic pollers[SHARDS];

/* One thread may have CQs in several shards, and wait on one for what needs another. */
static void patrol_others(const struct shard *polled)
{
	for (uint32_t i = 0; i < SHARDS; i++) {
		struct shard *shard = &node.shards[i];

		if (load_relaxed(&pollers[i]) != &poller || shard == polled ||
		    !(shm_has_news(shard) || load_relaxed(&rings_of(shard)->unretired) ||
		      load_relaxed(&shard->work_pending)))
			continue;
		shard = shard_lock(&shard->leader);
		shm_patrol(shard, false, false);
		if (load_relaxed(&shard->work_pending))
			shard_retry(shard, true);
		sq_unlock(shard);
	}
}

/* What a poll does only now and then, and after each look of the progress thread. */
static __attribute__((noinline)) void patrol(struct cq *cq)
{
	struct shard *shard = cq_shard(cq);
	bool ticked = !load_relaxed(&shard->polled);

	if (ticked)
		store_relaxed(&shard->polled, true);
	else if (load_relaxed(&shard->armed))
		store_relaxed(&shard->armed, false);
	if (load_relaxed(&pollers[shard->index]) != &poller)
		store_relaxed(&pollers[shard->index], &poller);
	poller.until_patrol = PATROL_POLLS;
	if (ticked || shm_needs_patrol(shard)) {
		shard = shard_lock(&cq->shard);
		shm_patrol(shard, true, ticked);
		shard_unlock(shard);
	}
	patrol_others(shard);
}

/* Without the lock. An idle poll writes nothing that is shared. */
static inline bool has_news(struct cq *cq)
{
	struct shard *shard = cq_shard(cq);

	return cq_count(cq) || shm_has_news(shard) || load_relaxed(&shard->work_pending);
}

static inline bool begin_poll(struct cq *cq)
{
	if (unlikely(!poller.until_patrol-- || !load_relaxed(&cq_shard(cq)->polled)))
		patrol(cq);
	return has_news(cq);
}

/* True if the caller's polls have now been empty for long enough to back off. */
static inline bool count_empty_poll(struct cq *cq)
{
	stats_add(cq->stats, STATS_CQ_EMPTY_POLLS, 1);
	/* An acknowledgement and a reply are two lines, which had better be fetched together. */
	if (!load_relaxed(&rings_of(cq_shard(cq))->unretired))
		stop_reading_ahead();
	return unlikely(++poller.empty_polls % BACK_OFF_POLLS == 0);
}

/*
 * Without the lock. The caller then looks again: the peer may finish and disconnect meanwhile, and
 * a program that hears of that just after an empty poll takes it that nothing more has come.
 */
static __attribute__((noinline)) bool back_off(struct cq *cq)
{
	if (poller.yields)
		sched_yield();
	poller.yields = false;
	poller.head_start = shm_yield_to_peer(cq_shard(cq), poller.empty_polls / BACK_OFF_POLLS)
				    ? BACK_OFF_POLLS - SHORT_BACK_OFF_POLLS
				    : 0;
	poller.empty_polls += poller.head_start;
	return has_news(cq);
}

static inline void count_batch(struct cq *cq, uint32_t completions)
{
	poller.empty_polls = poller.head_start;
	stats_add(cq->stats, STATS_CQ_BATCHES, 1);
	stats_add(cq->stats, STATS_CQ_COMPLETIONS, completions);
}

static inline __attribute__((always_inline)) void bring_in(struct shard *shard, struct cq *cq,
							   uint32_t wanted)
{
	shm_poll(shard, cq, wanted);
	if (unlikely(load_relaxed(&shard->work_pending))) {
		shard->awaits_bulk = false;
		poller.yields = !shard_retry(shard, true) && shard->awaits_bulk;
		poller.empty_polls |= poller.yields ? BACK_OFF_POLLS - 1 : 0;
	}
}

static inline void unlock(struct shard *shard)
{
	if (unlikely(shard->needs_node))
		sq_unlock(shard);
	else
		shard_unlock(shard);
}

static inline const struct cqe *take(struct cq *cq, uint32_t at)
{
	const struct cqe *cqe = &cq->entries[at & cq->mask];

	if (cqe->of_send)
		store_release(&qp_at(cqe->wc.qp_num)->sq.freed, cqe->sq_freed);
	if (unlikely(cqe->wc.status))
		stats_add(cq->stats, STATS_CQ_ERRORS, 1);
	return cqe;
}

static inline uint32_t take_many(struct cq *cq, uint32_t wanted, struct ibv_wc *wc)
{
	uint32_t count = min_u32(cq_count(cq), wanted), head = load_relaxed(&cq->head);

	for (uint32_t i = 0; i < count; i++)
		wc[i] = take(cq, head + i)->wc;
	store_relaxed(&cq->head, head + count);
	return count;
}

/* Every completion passes through the CQ, where it is stamped, fires the channel and is checked. */
static __attribute__((noinline)) uint32_t poll_slowly(struct shard *shard, struct cq *cq,
						      uint32_t wanted, struct ibv_wc *wc)
{
	if (cq_count(cq) < wanted || cq_may_have_overrun(cq)) {
		if (cq_is_armed(cq) && !poller.empty_polls && wait_will_read_sockets(shard))
			shm_poll(shard, cq, wanted);
		else
			bring_in(shard, cq, wanted);
	}
	IF_CHECKING(check_completions(cq, wanted));

	uint32_t count = take_many(cq, wanted, wc);

	cq_pace(cq);
	return count;
}

static __attribute__((noinline)) uint32_t poll_with_lock(struct cq *cq, uint32_t wanted,
							 struct ibv_wc *wc)
{
	struct shard *shard = shard_lock(&cq->shard);
	uint32_t count = 0;

	if (unlikely((cq->special && (cq->stamps || cq_is_armed(cq))) ||
		     load_relaxed(&cq->overrun) || inspecting(INSPECT_ANY) ||
		     cq_may_have_overrun(cq))) {
		count = poll_slowly(shard, cq, wanted, wc);
	} else if (!cq_count(cq) || (count = take_many(cq, wanted, wc)) < wanted) {
		cq->out_start = wc;
		cq->out = wc + count;
		cq->out_end = wc + wanted;
		bring_in(shard, cq, 0);
		count = (uint32_t)(cq->out - wc);
		cq->out_start = cq->out = cq->out_end = NULL;
		if (count < wanted && unlikely(cq_count(cq)))
			count += poll_slowly(shard, cq, wanted - count, wc + count);
	}
	if (likely(count))
		count_batch(cq, count);
	unlock(shard);
	return count;
}

int cq_poll(struct ibv_cq *ibv, int wanted, struct ibv_wc *wc)
{
	struct cq *cq = to_cq(ibv);
	uint32_t count;

	if (unlikely(cq->generation != node.generation))
		return -EIO;
	if (unlikely(wanted <= 0))
		return 0;
	if ((begin_poll(cq) && (count = poll_with_lock(cq, (uint32_t)wanted, wc))) ||
	    (count_empty_poll(cq) && back_off(cq) &&
	     (count = poll_with_lock(cq, (uint32_t)wanted, wc))))
		return (int)count;
	return load_relaxed(&cq->overrun) ? -EOVERFLOW : 0; /* once it has given up what it holds */
}

int cq_arm(struct ibv_cq *ibv, int solicited_only)
{
	struct cq *cq = to_cq(ibv);

	if (cq->generation != node.generation)
		return failure(EIO);
	if (!ibv->channel)
		return 0;

	struct shard *shard = shard_lock(&cq->shard);

	/* What has arrived already is no cause for an event. */
	links_call(take_in, shard);
	cq_notify(cq, solicited_only);
	poller.until_patrol = PATROL_POLLS;
	wait_note_arming(shard);
	sq_unlock(shard);
	return 0;
}

static struct cq *from_ex(struct ibv_cq_ex *ex)
{
	return container_of(ex, struct cq, ex);
}

/* Makes the next completion the current one, if there is any, and unlocks the shard. */
static bool take_current(struct shard *shard, struct cq *cq)
{
	if (!cq_count(cq))
		bring_in(shard, cq, BATCH_ENTRIES);

	bool found = cq_count(cq);

	if (found) {
		uint32_t head = load_relaxed(&cq->head);

		IF_CHECKING(check_completions(cq, 1));
		cq->current = *take(cq, head);
		cq->ex.status = cq->current.wc.status;
		cq->ex.wr_id = cq->current.wc.wr_id;
		store_relaxed(&cq->head, head + 1);
		store_relaxed(&cq->in_batch, true);
		count_batch(cq, 1);
		if (unlikely(cq->is_pacing))
			cq_pace(cq);
	}
	unlock(shard);
	return found;
}

static int none_or_error(struct cq *cq)
{
	return load_relaxed(&cq->overrun) ? EOVERFLOW : ENOENT;
}

static int start_batch(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = from_ex(ex);

	if (unlikely(cq->generation != node.generation))
		return EIO;
	if (unlikely(attr && attr->comp_mask))
		return EINVAL;
	if ((begin_poll(cq) && take_current(batch_lock(&cq->shard, &cq->in_batch), cq)) ||
	    (count_empty_poll(cq) && back_off(cq) &&
	     take_current(batch_lock(&cq->shard, &cq->in_batch), cq)))
		return 0;
	return none_or_error(cq);
}

static int next_in_batch(struct ibv_cq_ex *ex)
{
	struct cq *cq = from_ex(ex);

	/* A program may stay in one batch for good. */
	return (cq_count(cq) || begin_poll(cq)) && take_current(shard_lock(&cq->shard), cq)
		       ? 0
		       : none_or_error(cq);
}

static void end_batch(struct ibv_cq_ex *ex)
{
	store_release(&from_ex(ex)->in_batch, false);
}

#define FIELD_READER(type, name, field)            \
	static type name(struct ibv_cq_ex *ex)     \
	{                                          \
		return from_ex(ex)->current.field; \
	}

FIELD_READER(enum ibv_wc_opcode, read_opcode, wc.opcode)
FIELD_READER(uint32_t, read_vendor_err, wc.vendor_err)
FIELD_READER(uint32_t, read_byte_len, wc.byte_len)
FIELD_READER(__be32, read_imm_data, wc.imm_data)
FIELD_READER(uint32_t, read_qp_num, wc.qp_num)
FIELD_READER(uint32_t, read_src_qp, wc.src_qp)
FIELD_READER(unsigned int, read_wc_flags, wc.wc_flags)
FIELD_READER(uint32_t, read_slid, wc.slid)
FIELD_READER(uint8_t, read_sl, wc.sl)
FIELD_READER(uint8_t, read_dlid_path_bits, wc.dlid_path_bits)
FIELD_READER(uint64_t, read_completion_ts, timestamp_ns)

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	return read_completion_ts(ex) + (clock_read_ns(CLOCK_REALTIME) - clock_now_ns());
}

void cq_set_operations(struct ibv_cq_ex *ex)
{
	ex->start_poll = start_batch;
	ex->next_poll = next_in_batch;
	ex->end_poll = end_batch;
	ex->read_opcode = read_opcode;
	ex->read_vendor_err = read_vendor_err;
	ex->read_byte_len = read_byte_len;
	ex->read_imm_data = read_imm_data;
	ex->read_qp_num = read_qp_num;
	ex->read_src_qp = read_src_qp;
	ex->read_wc_flags = read_wc_flags;
	ex->read_slid = read_slid;
	ex->read_sl = read_sl;
	ex->read_dlid_path_bits = read_dlid_path_bits;
	ex->read_completion_ts = read_completion_ts;
	ex->read_completion_wallclock_ns = read_completion_wallclock_ns;
}
