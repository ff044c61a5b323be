/* Taking completions out of a CQ, by either API, and arming it. */
#include "base/clock.h"
#include "device/core/progress.h"
#include "device/core/tally.h"
#include "device/shm/harvest.h"
#include "device/shm/rendezvous.h"
#include "device/shm/shm.h"
#include "device/verbs/cq.h"
#include "device/verbs/qp.h"

#define SPELL_POLLS 1024U
#define SHORT_SPELL_POLLS 64U

static __thread __attribute__((tls_model("initial-exec"))) uint32_t vain_polls, head_start;

/* Without the lock. An idle poll writes nothing that is shared. */
static inline bool may_have_news(struct cq *cq)
{
	if (unlikely(!load_relaxed(&node.polled)))
		store_relaxed(&node.polled, true);
	return cq_count(cq) || shm_has_news() || load_relaxed(&node.restless);
}

/* Counts an empty poll. True if that ends a spell of them. */
static inline bool count_vain_poll(struct cq *cq)
{
	stats_add(cq->stats, STATS_CQ_EMPTY_POLLS, 1);
	stop_reading_ahead();
	return unlikely(++vain_polls % SPELL_POLLS == 0);
}

/*
 * Without the lock. The caller then looks again: the peer may finish and disconnect meanwhile, and
 * a program that hears of that just after an empty poll takes it that nothing more has come.
 */
static void give_way(void)
{
	head_start =
		shm_yield_to_peer(vain_polls / SPELL_POLLS) ? SPELL_POLLS - SHORT_SPELL_POLLS : 0;
	vain_polls += head_start;
}

/* Without the lock. An overrun CQ gives up what it holds, and then fails. */
static inline int nothing_or_error(struct cq *cq)
{
	return load_relaxed(&cq->overrun) ? -EOVERFLOW : 0;
}

static inline void bring_in(struct cq *cq, uint32_t wanted)
{
	if (cq_count(cq) < wanted || cq->eager)
		progress_poll(cq, cq->eager ? UINT32_MAX : wanted);
}

static inline void count_batch(struct cq *cq, uint32_t completions)
{
	vain_polls = head_start;
	stats_add(cq->stats, STATS_CQ_BATCHES, 1);
	stats_add(cq->stats, STATS_CQ_COMPLETIONS, completions);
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

/*
 * We finish a burst at once where a card would finish it piece by piece, and programs that poll
 * once for each event count on the later pieces to bring more events. So what a poll leaves
 * behind in an armed CQ counts as arriving after it.
 */
static void fire_for_leftovers(struct cq *cq)
{
	if (cq_is_armed(cq) && cq_count(cq) && notify_fire(cq->shared, false))
		tally_add(cq->ibv.channel->fd);
}

static __attribute__((noinline)) uint32_t poll_generally(struct cq *cq, uint32_t wanted,
							 struct ibv_wc *wc)
{
	uint32_t count;

	bring_in(cq, wanted);
	IF_CHECKING(check_completions(cq, wanted));
	count = take_many(cq, wanted, wc);
	if (count)
		fire_for_leftovers(cq);
	return count;
}

static __attribute__((noinline)) int give_way_and_poll(struct cq *cq, uint32_t wanted,
						       struct ibv_wc *wc)
{
	give_way();
	if (!may_have_news(cq))
		return nothing_or_error(cq);
	node_lock();

	uint32_t count = poll_generally(cq, wanted, wc);

	if (count)
		count_batch(cq, count);
	node_unlock();
	return count ? (int)count : nothing_or_error(cq);
}

static inline int end_in_vain(struct cq *cq, uint32_t wanted, struct ibv_wc *wc)
{
	return count_vain_poll(cq) ? give_way_and_poll(cq, wanted, wc) : nothing_or_error(cq);
}

/* For an empty CQ. Whatever the short way leaves, the general one follows up. */
static inline uint32_t poll_rings(struct cq *cq, uint32_t wanted, struct ibv_wc *wc)
{
	uint32_t count = shm_harvest(cq, wc, wanted);

	if (count < wanted && (shm_has_news() || load_relaxed(&node.restless)))
		return count + poll_generally(cq, wanted - count, wc + count);
	if (unlikely(load_relaxed(&node.restless)))
		progress_poll(cq, 0);
	return count;
}

/*
 * The first arrival may take the short way. It keeps its place in the CQ while the rest come in, so
 * that an overrun shows as it would have.
 */
static __attribute__((noinline)) uint32_t poll_eagerly(struct cq *cq, uint32_t wanted,
						       struct ibv_wc *wc)
{
	if (cq_count(cq) || cq->ignores_overrun || !harvest_in_turn(cq, wc, 1))
		return poll_generally(cq, wanted, wc);
	if (!shm_has_news() && !load_relaxed(&node.restless))
		return 1;
	store_relaxed(&cq->head, load_relaxed(&cq->head) - 1);
	bring_in(cq, wanted);
	store_relaxed(&cq->head, load_relaxed(&cq->head) + 1);
	return 1 + take_many(cq, wanted - 1, wc + 1);
}

static __attribute__((noinline)) int poll_with_lock(struct cq *cq, uint32_t wanted,
						    struct ibv_wc *wc)
{
	uint32_t count = 0;

	node_lock();
	if (unlikely(cq->stamps || load_relaxed(&cq->overrun) || cq_is_armed(cq) ||
		     inspecting(INSPECT_ANY))) {
		count = poll_generally(cq, wanted, wc);
	} else if (unlikely(cq->eager)) {
		count = poll_eagerly(cq, wanted, wc);
	} else {
		if (cq_count(cq))
			count = take_many(cq, wanted, wc);
		if (count < wanted)
			count += poll_rings(cq, wanted - count, wc + count);
	}
	if (likely(count))
		count_batch(cq, count);
	node_unlock();
	return likely(count) ? (int)count : end_in_vain(cq, wanted, wc);
}

int cq_poll(struct ibv_cq *ibv, int wanted, struct ibv_wc *wc)
{
	struct cq *cq = to_cq(ibv);

	if (unlikely(cq->generation != node.generation))
		return -EIO;
	if (unlikely(wanted <= 0))
		return 0;
	return may_have_news(cq) ? poll_with_lock(cq, (uint32_t)wanted, wc)
				 : end_in_vain(cq, (uint32_t)wanted, wc);
}

int cq_arm(struct ibv_cq *ibv, int solicited_only)
{
	struct cq *cq = to_cq(ibv);

	if (!node_enter(cq->generation))
		return failure(EIO);
	if (ibv->channel) {
		/* What has arrived already is no cause for an event. */
		links_take_welcomes();
		shm_receive_all();
		atomic_fetch_or(&cq->shared->notify,
				solicited_only ? CQ_ARMED_SOLICITED : CQ_ARMED_ANY);
		progress_hand_over();
	}
	node_unlock();
	return 0;
}

static struct cq *from_ex(struct ibv_cq_ex *ex)
{
	return container_of(ex, struct cq, ex);
}

static bool take_current(struct cq *cq)
{
	if (!may_have_news(cq))
		return false;
	node_lock();
	bring_in(cq, 1);

	bool found = cq_count(cq);

	if (found) {
		IF_CHECKING(check_completions(cq, 1));
		cq->current = *take(cq, load_relaxed(&cq->head));
		store_relaxed(&cq->head, load_relaxed(&cq->head) + 1);
		count_batch(cq, 1);
	}
	node_unlock();
	return found;
}

static int next_in_batch(struct ibv_cq_ex *ex)
{
	struct cq *cq = from_ex(ex);
	bool found = take_current(cq);

	if (!found && count_vain_poll(cq)) {
		give_way();
		found = take_current(cq);
	}
	if (!found)
		return nothing_or_error(cq) ? EOVERFLOW : ENOENT;
	ex->status = cq->current.wc.status;
	ex->wr_id = cq->current.wc.wr_id;
	return 0;
}

static int start_batch(struct ibv_cq_ex *ex, struct ibv_poll_cq_attr *attr)
{
	struct cq *cq = from_ex(ex);

	if (unlikely(cq->generation != node.generation))
		return EIO;
	if (unlikely(attr && attr->comp_mask))
		return EINVAL;
	lock_take(&cq->batch_lock);

	int error = next_in_batch(ex);

	if (error)
		lock_drop(&cq->batch_lock);
	return error;
}

static void end_batch(struct ibv_cq_ex *ex)
{
	struct cq *cq = from_ex(ex);

	if (cq_is_armed(cq)) {
		node_lock();
		fire_for_leftovers(cq);
		node_unlock();
	}
	lock_drop(&cq->batch_lock);
}

#define READER(type, name, field)                  \
	static type name(struct ibv_cq_ex *ex)     \
	{                                          \
		return from_ex(ex)->current.field; \
	}

READER(enum ibv_wc_opcode, read_opcode, wc.opcode)
READER(uint32_t, read_vendor_err, wc.vendor_err)
READER(uint32_t, read_byte_len, wc.byte_len)
READER(__be32, read_imm_data, wc.imm_data)
READER(uint32_t, read_qp_num, wc.qp_num)
READER(uint32_t, read_src_qp, wc.src_qp)
READER(unsigned int, read_wc_flags, wc.wc_flags)
READER(uint32_t, read_slid, wc.slid)
READER(uint8_t, read_sl, wc.sl)
READER(uint8_t, read_dlid_path_bits, wc.dlid_path_bits)
READER(uint64_t, read_completion_ts, timestamp_ns)

static uint64_t read_completion_wallclock_ns(struct ibv_cq_ex *ex)
{
	return read_completion_ts(ex) + (clock_read_ns(CLOCK_REALTIME) - clock_now_ns());
}

void cq_set_batch_operations(struct ibv_cq_ex *ex)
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
