/*
 * Buffers that are changed, deregistered or unmapped while a card could still be using them.
 *
 * A request is watched from its post until the program can know that it is done. A completion of
 * its own queue tells it so; but so may a reply, and then there is no telling a mistake from a
 * protocol. So every finished request is compared, for the last time, before a receive is shown.
 */
#include "device/core/crc32.h"
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"
#include "device/verbs/mr.h"
#include "device/verbs/srq.h"

#include <inttypes.h>

#define SHORT_BYTES 64U

/* QPs that have watched requests. */
static struct list watching = { &watching, &watching };

static bool is_inline(const struct send_wqe *wqe)
{
	return wqe->flags & IBV_SEND_INLINE;
}

/* A call of the CRC costs more than a small message does. Any one changed word changes this too. */
static inline uint64_t add_to_sum(uint64_t sum, const char *bytes, uint32_t length)
{
	const uint64_t odd = 0x9e3779b97f4a7c15U;
	uint64_t word = 0;

	if (length > SHORT_BYTES)
		return sum * odd + crc32_of(0, bytes, length);
	for (; length >= sizeof(word); bytes += sizeof(word), length -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		sum = ((sum << 29 | sum >> 35) ^ word) * odd;
	}
	while (length--)
		sum = (sum ^ (uint8_t)*bytes++) * odd;
	return sum;
}

/* False if the request has no buffer that is its to read. */
static inline bool sum_source(const struct qp *qp, const struct send_wqe *wqe, uint64_t *sum)
{
	if (is_inline(wqe) || opcode_rules[wqe->opcode].has_response ||
	    wqe->length > MAX_MESSAGE_BYTES)
		return false;
	*sum = 0;
	for (const struct ibv_sge *sge = wqe->sge; sge < wqe->sge + wqe->num_sge; sge++) {
		struct extent source;

		if (!sge->length)
			continue;
		if (range_check(mr_of_key(node.tables, sge->lkey), qp->pd, sge, 0, &source))
			return false;
		if (extent_is_split(&source)) { /* which reports it if it is unmapped */
			split_copy(source, &(char){ 0 }, 1, false);
			return false;
		}
		*sum = add_to_sum(*sum, extent_bytes(&source), source.length);
	}
	return wqe->num_sge;
}

/* It changes with each WRITE or atomic that the peer makes; 0 if the peer does not say. */
static uint32_t peer_writes(const struct qp *qp)
{
	const struct shared_qp *peer = known_responder(qp) ?: find_shared_qp(qp->attr.dest_qp_num);

	return peer ? load_relaxed(&peer->writes) : 0;
}

static const struct rq *receives_of(const struct qp *qp)
{
	return qp->srq ? &qp->srq->rq : &qp->rq;
}

void check_new_request(struct qp *qp, uint32_t position)
{
	const struct send_wqe *wqe = sq_wqe(&qp->sq, position);
	struct inspected_request *request = inspected_at(qp, position);

	if (opcode_rules[wqe->opcode].remote_access & ~IBV_ACCESS_REMOTE_READ)
		store_relaxed(&qp->shared->writes, load_relaxed(&qp->shared->writes) + 2);
	if (opcode_rules[wqe->opcode].has_response)
		check_reads(qp, position);
	request->summed = sum_source(qp, wqe, &request->sum);
	request->peer_writes = peer_writes(qp);
	request->receives_used = receives_of(qp)->retired;
	if (list_empty(&qp->inspected.watch_link)) {
		qp->inspected.watched = position;
		list_append(&watching, &qp->inspected.watch_link);
	}
}

static bool lists_overlap(const struct ibv_sge *a, uint32_t a_count, const struct ibv_sge *b,
			  uint32_t b_count)
{
	for (uint32_t i = 0; i < a_count; i++)
		for (uint32_t j = 0; j < b_count; j++)
			if (a[i].addr < b[j].addr + b[j].length &&
			    b[j].addr < a[i].addr + a[i].length)
				return true;
	return false;
}

/* Some programs send from the buffer that they receive in, and the reply then changes it. */
static bool may_hold_a_reply(const struct qp *qp, const struct send_wqe *wqe,
			     const struct inspected_request *request)
{
	const struct rq *rq = receives_of(qp);

	if (!rq->view.shared ||
	    (rq->retired == request->receives_used && wqe->length <= MTU_BYTES &&
	     !qp->link->is_wire && load_relaxed(&rq->view.shared->taken) == rq->retired))
		return false;
	for (uint32_t slot = 0; slot <= rq->view.mask && (rq->free_slots || slot < rq->posted);
	     slot++) {
		const struct recv_wqe *receive = rq_wqe(&rq->view, slot);

		if (lists_overlap(wqe->sge, wqe->num_sge, receive->sge,
				  min_u32(receive->num_sge, rq->view.max_sge)))
			return true;
	}
	return false;
}

/* The peer may have written over the buffer, or told the program through memory that it has it. */
static bool peer_may_have_written(const struct qp *qp, const struct inspected_request *request)
{
	if (!(qp->attr.qp_access_flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)))
		return false;
	if (qp->link->is_wire)
		return conn_of(qp) ? conn_of(qp)->responder.range.lkey : qp->established;

	uint32_t writes = peer_writes(qp);

	return !writes || writes != (request->peer_writes ?: PEER_COUNTS_WRITES);
}

static void compare(struct qp *qp, uint32_t position)
{
	const struct send_wqe *wqe = sq_wqe(&qp->sq, position);
	struct inspected_request *request = inspected_at(qp, position);
	uint32_t pages = replaced_pages;
	uint64_t sum;

	if (unlikely(wqe->length > 256))
		check_mtu(qp, position);
	if (!request->summed || qp->state == IBV_QPS_ERR || peer_may_have_written(qp, request) ||
	    !sum_source(qp, wqe, &sum) || likely(sum == request->sum) ||
	    pages != __atomic_load_n(&replaced_pages, __ATOMIC_RELAXED) ||
	    may_hold_a_reply(qp, wqe, request))
		return;

	struct reason reason = { 0 };

	say_request(&reason, qp, wqe);
	say(&reason,
	    " had its %u bytes at %#" PRIx64 " changed before its completion was polled. A card "
	    "reads them later than this device did; wait for the completion, or send inline.",
	    wqe->length, wqe->sge[0].addr);
	report(FINDING_BUFFER_CHANGED, request->stack, &reason);
}

static void compare_up_to(struct qp *qp, uint32_t end)
{
	struct inspected_qp *own = &qp->inspected;

	if (list_empty(&own->watch_link))
		return;
	for (; (int32_t)(end - own->watched) > 0; own->watched++)
		compare(qp, own->watched);
	if (own->watched == qp->sq.head)
		list_remove(&own->watch_link);
}

static void check_completion(const struct cqe *cqe)
{
	struct qp *qp = qp_at(cqe->wc.qp_num);

	if (unlikely(cqe->wc.status) && qp && qp->number == cqe->wc.qp_num) {
		if (qp->inspected.failure)
			finding_show(qp->inspected.failure);
		else if (cqe->wc.status == IBV_WC_WR_FLUSH_ERR && !qp->inspected.explained)
			reportf(FINDING_FLUSHED, &no_stack,
				"Requests on QP %#x end with WR_FLUSH_ERR: "
				"ibv_modify_qp, a disconnection or a fatal event has put it in "
				"ERR.",
				qp->number);
	}
	if (cqe->of_send) {
		compare_up_to(qp, cqe->sq_freed);
		return;
	}
	list_for_each(link, &watching) {
		qp = container_of(link, struct qp, inspected.watch_link);
		/* On the wire a reply may overtake the acknowledgement. */
		compare_up_to(qp, qp->link->is_wire ? qp->sq.head : qp->sq.next);
	}
}

void check_completions(struct cq *cq, uint32_t wanted)
{
	uint32_t head = load_relaxed(&cq->head), count = min_u32(cq_count(cq), wanted);

	for (uint32_t i = 0; i < count; i++)
		check_completion(&cq->entries[(head + i) & cq->mask]);
}

void check_forget_qps(void)
{
	list_init(&watching);
}

/* Memory of one region: all of it, or the entry that holds one address. */
struct wanted {
	uint32_t key;
	uint64_t first, last;
};

static bool names(const struct ibv_sge *list, uint32_t count, const struct wanted *wanted)
{
	for (uint32_t i = 0; i < count; i++)
		if (list[i].lkey == wanted->key && list[i].length && list[i].addr <= wanted->last &&
		    list[i].addr + list[i].length > wanted->first)
			return true;
	return false;
}

static const struct stack *find_receive(struct reason *reason, const struct rq *rq,
					const struct wanted *wanted)
{
	for (uint32_t i = 0; i < (rq->free_slots ? rq->depth : rq_count(rq)); i++) {
		uint32_t slot = rq->free_slots ? i : (rq->retired + i) & rq->view.mask;
		const struct recv_wqe *wqe = rq_wqe(&rq->view, slot);

		if ((rq->free_slots && load_relaxed(&rq->view.claims[slot]) == NOT_POSTED) ||
		    !names(wqe->sge, wqe->num_sge, wanted))
			continue;
		say(reason, "The receive with wr_id %#" PRIx64, wqe->wr_id);
		return receive_stack(rq, slot);
	}
	return NULL;
}

/* Names a request in flight that uses the memory, and returns where it was posted. */
static const struct stack *find_user(struct reason *reason, const struct wanted *wanted)
{
	const struct stack *stack;

	table_for_each(struct qp, qp, &node.qps) {
		bool watched = !list_empty(&qp->inspected.watch_link);

		if (qp->state == IBV_QPS_ERR)
			continue;
		for (uint32_t at = qp->inspected.watched; watched && at != qp->sq.head; at++) {
			const struct send_wqe *wqe = sq_wqe(&qp->sq, at);

			if (is_inline(wqe) || !names(wqe->sge, wqe->num_sge, wanted))
				continue;
			say_request(reason, qp, wqe);
			return request_stack(qp, at);
		}
		if ((stack = find_receive(reason, &qp->rq, wanted))) {
			say(reason, " on QP %#x", qp->number);
			return stack;
		}
	}
	table_for_each(struct srq, srq, &node.srqs)
		if ((srq->users || srq->xrcd) && (stack = find_receive(reason, &srq->rq, wanted))) {
			say(reason, " on an SRQ");
			return stack;
		}
	return NULL;
}

void check_deregistration(const struct ibv_mr *mr)
{
	struct reason reason = { 0 };

	if (container_of(mr, struct mr, ibv)->generation != node.generation ||
	    !find_user(&reason, &(struct wanted){ mr->lkey, 0, UINT64_MAX }))
		return;
	say(&reason,
	    " is still in flight, and its region (lkey %#x, %zu bytes at %p) is being "
	    "deregistered. Poll its completion, or destroy the queue, first.",
	    mr->lkey, mr->length, mr->addr);
	report(FINDING_BUFFER_DEREGISTERED, stack_capture(), &reason);
}

bool check_unmapped(uintptr_t address, const struct mr *only)
{
	const struct mr *holder = NULL;
	const struct stack *stack = NULL;
	struct reason reason = { 0 };

	table_for_each(struct mr, mr, &node.mrs) {
		uint64_t offset = address - (uintptr_t)mr->ibv.addr;
		uint64_t iova = mr_shared(mr)->iova + offset;

		if (stack || offset >= mr->ibv.length || (only && mr != only))
			continue;
		holder = mr;
		stack = find_user(&reason, &(struct wanted){ mr->ibv.lkey, iova, iova });
	}
	if (!holder)
		return false;
	if (!stack)
		say(&reason, "A request on the region that was registered here");
	say(&reason,
	    " uses the memory at %#" PRIxPTR ", which has been unmapped or freed while it is "
	    "registered (lkey %#x). A card would go on using the old pages, unseen by the program.",
	    address, holder->ibv.lkey);
	report(FINDING_BUFFER_UNMAPPED, stack ? stack : ledger_stack(holder), &reason);
	return true;
}
