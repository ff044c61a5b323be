/*
 * The fast paths, which runtime/ inlines in place of the link's operations. They decline whatever
 * is in any way unusual, and the slow path then finds the cause.
 */
#pragma once
#include "device/shm/inbox.h"
#include "device/shm/route.h"
#include "device/verbs/post.h"

/*
 * Reserves the record for `bytes` of a request, and copies them from `local` unless that is NULL.
 * Returns where they go, or NULL if the ring is full.
 */
static inline __attribute__((always_inline)) char *
request_begin(const struct qp *qp, const struct send_wqe *wqe, const struct opcode_rule *rule,
	      bool is_reliable, uint32_t offset_bytes, uint32_t bytes, const char *local,
	      struct record **place, uint32_t *payload_bytes)
{
	const struct route *route = route_of(qp);
	struct ring_writer *ring = &route->outbox->ring;

	*payload_bytes = rule->atomic ? 2 * sizeof(uint64_t) : bytes;
	*payload_bytes += rule->remote_access ? sizeof(struct remote_request) : 0;

	struct record *record = *place = ring_reserve_request(ring, *payload_bytes);

	if (unlikely(!record))
		return NULL;

	struct remote_request *remote = (struct remote_request *)record->payload;
	char *payload = rule->remote_access ? remote->rest : record->payload;

	/* The header last: the reader polls its line, and would take that back in between. */
	if (local)
		copy_bytes(payload, local, bytes);
	record->kind = wqe->opcode;
	record->flags = (wqe->flags & RECORD_SOLICITED) | (is_reliable ? RECORD_RELIABLE : 0) |
			(offset_bytes + bytes == wqe->length ? RECORD_LAST : 0);
	record->imm = wqe->imm;
	record->offset_bytes = offset_bytes;
	record->to = route->address;
	if (rule->remote_access)
		remote->range =
			(struct ibv_sge){ wqe->remote_addr + offset_bytes, bytes, wqe->rkey };
	if (rule->atomic)
		memcpy(remote->rest, (uint64_t[]){ wqe->compare_add, wqe->swap },
		       2 * sizeof(uint64_t));
	return payload;
}

/* Publishes a reliable request's record. */
static inline __attribute__((always_inline)) void
request_publish(struct qp *qp, struct record *record, uint32_t payload_bytes, uint32_t marks)
{
	struct shard *shard = qp_shard(qp);
	_Atomic uint32_t *unretired = &rings_of(shard)->unretired;

	ring_publish_request(&route_of(qp)->outbox->ring, record, payload_bytes, qp, marks);
	store_relaxed(unretired, load_relaxed(unretired) + 1);
	progress_note_activity(shard); /* its thread takes the request back if nobody else does */
}

/* requester.c: the same for UC. */
void request_publish_unreliably(struct qp *qp, struct record *record, uint32_t payload_bytes);

/* These two are out of line, and as shm_send_fast(): for mapped memory, and for UD. */
bool shm_copy_fast(struct qp *qp, struct send_wqe *wqe, char *local);
bool shm_send_datagram_fast(struct qp *qp, struct send_wqe *wqe);

static inline __attribute__((always_inline)) bool send_fast(struct qp *qp, struct send_wqe *wqe,
							    const struct opcode_rule *rule)
{
	struct route *route = route_of(qp);
	char *local = sq_local_bytes(qp, wqe, rule->has_response ? IBV_ACCESS_LOCAL_WRITE : 0);
	uint32_t bytes = wqe->length, payload_bytes;
	struct record *record;

	if (unlikely(!local || (wqe->flags & IBV_SEND_FENCE && qp->sq.done != qp->sq.next) ||
		     (rule->has_response && !qp->attr.max_rd_atomic) ||
		     load_relaxed(&route->responder->status) != route->status))
		return false;
	if (rule->remote_access && !rule->uses_receive && qp->sq.done == qp->sq.next &&
	    (is_window_key(wqe->rkey) || mr_of_key(route->outbox->peer->tables, wqe->rkey)->file) &&
	    shm_copy_fast(qp, wqe, local))
		return true;
	if (unlikely(bytes > FRAGMENT_BYTES || !route_target_polls(route) ||
		     !request_begin(qp, wqe, rule, qp->type != IBV_QPT_UC, 0, bytes,
				    rule->has_response ? NULL : local, &record, &payload_bytes)))
		return false;
	qp->sq.next++;
	if (likely(qp->type != IBV_QPT_UC)) {
		request_publish(qp, record, payload_bytes,
				MARK_LAST | (rule->has_response ? MARK_RESPONSE : 0));
	} else {
		request_publish_unreliably(qp, record, payload_bytes);
		sq_complete(qp);
	}
	return true;
}

/* Sends the request at sq.next of a QP that `is_fast`, if it is small and its target polls. */
static inline __attribute__((always_inline)) bool shm_send_fast(struct qp *qp, struct send_wqe *wqe)
{
	uint32_t opcode = wqe->opcode;

	if (qp->type == IBV_QPT_UD)
		return shm_send_datagram_fast(qp, wqe);
	if (likely(opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM))
		return send_fast(qp, wqe, &opcode_rules[IBV_WR_SEND]);
	return opcode < DATA_OPCODE_COUNT && send_fast(qp, wqe, &opcode_rules[opcode]);
}

/* Posts and sends the commonest request, a SEND of one stretch on RC, with the record first. */
static inline __attribute__((always_inline)) bool shm_post_fast(struct qp *qp,
								const struct ibv_send_wr *wr)
{
	uint32_t flags = wr->send_flags, payload_bytes;
	struct route *route = route_of(qp);
	struct record *record;
	struct ibv_sge sge;

	if (wr->opcode != IBV_WR_SEND || qp->type != IBV_QPT_RC || wr->num_sge != 1 ||
	    unlikely((flags & IBV_SEND_FENCE) || !qp->sq.max_sge ||
		     !sq_has_room_at(&qp->sq, qp->sq.head)))
		return false;

	const struct send_wqe head = { wr->wr_id, copy_list(&sge, wr->sg_list, 1), IBV_WR_SEND,
				       .flags = (uint8_t)((flags & (SEND_FLAGS | IBV_SEND_INLINE)) |
							  qp->sq.forced_flags) };
	bool is_inline = flags & IBV_SEND_INLINE;
	char *local =
		is_inline ? (char *)(uintptr_t)sge.addr : region_bytes(node.tables, qp->pd, sge, 0);

	if (unlikely(!local ||
		     sge.length > (is_inline ? qp->sq.max_inline_bytes : FRAGMENT_BYTES) ||
		     load_relaxed(&route->responder->status) != route->status ||
		     !route_target_polls(route) ||
		     !request_begin(qp, &head, &opcode_rules[IBV_WR_SEND], true, 0, sge.length,
				    local, &record, &payload_bytes)))
		return false;
	request_publish(qp, record, payload_bytes, MARK_LAST);

	struct send_wqe *wqe = sq_wqe(&qp->sq, qp->sq.next++);

	wqe->wr_id = head.wr_id;
	wqe->length = head.length;
	wqe->opcode = head.opcode;
	wqe->flags = head.flags;
	wqe->num_sge = !is_inline;
	if (is_inline)
		copy_bytes(wqe->sge, local, sge.length);
	else
		*wqe->sge = sge;
	post_admit(qp, sge.length);
	return true;
}

/* requester.c. True if requests have come back, so that the QP has to be run. */
bool shm_wake_for_requests(struct qp *qp, uint32_t first);

/* After the requests from `first` on have been sent: sees to it that nobody sleeps through them. */
static inline bool shm_finish_sending(struct qp *qp, uint32_t first)
{
	return qp->sq.done != qp->sq.next && unlikely(route_of(qp)->has_channel) &&
	       shm_wake_for_requests(qp, first);
}

/* Without the lock, and writing nothing. */
static inline bool shm_has_news(struct shard *shard)
{
	struct shard_rings *rings = rings_of(shard);

	for_each_ring(inbox, inbox, &rings->inboxes)
		if (inbox_has_news(inbox))
			return true;
	if (load_relaxed(&rings->unretired))
		for_each_ring(outbox, outbox, &rings->outboxes)
			if (outbox_has_news(outbox))
				return true;
	return inboxes_are_new(rings);
}

/* Takes acknowledgements and records until the poll is served. A busy ring starves no other. */
static inline __attribute__((always_inline)) void shm_poll(struct shard *shard, struct cq *cq,
							   uint32_t wanted)
{
	struct shard_rings *rings = rings_of(shard);

	if (load_relaxed(&rings->unretired)) {
		for_each_ring(outbox, outbox, &rings->outboxes)
			if (outbox_has_news(outbox))
				outbox_collect(outbox, cq, wanted);
		if (poll_is_served(cq, wanted))
			return;
	}
	if (inboxes_are_new(rings))
		inboxes_adopt(shard);

	struct inbox *first = load_relaxed(&rings->inboxes), *start = rings->turn ?: first;

	for (struct inbox *inbox = start, *next; inbox; inbox = next == start ? NULL : next) {
		next = load_relaxed(&inbox->next) ?: first;
		if (!inbox_has_news(inbox))
			continue;
		inbox_drain(inbox, cq, wanted);
		if (poll_is_served(cq, wanted) && !cq_may_have_overrun(cq)) {
			rings->turn = next;
			return;
		}
	}
}

/* Without the lock. */
static inline bool shm_needs_patrol(struct shard *shard)
{
	return load_relaxed(&rings_of(shard)->unretired) ||
	       load_relaxed(&node.tables->shards[shard->index].polling) != POLLING_NOW;
}

/* polling.c: what a poll does once in many, and when the progress thread has `ticked`. */
void shm_patrol(struct shard *shard, bool is_polled, bool ticked);

/*
 * yield.c, without the lock: this thread has backed off that many times in a row. True if it is
 * taking turns with a peer on one CPU, so that the next wait had better be short.
 */
bool shm_yield_to_peer(struct shard *shard, uint32_t back_offs);
