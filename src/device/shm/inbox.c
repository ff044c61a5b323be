/* The responder's end of a ring: hands each record to verbs/responder.h, and acknowledges. */
#include "device/shm/inbox.h"

#include "device/shm/assist.h"
#include "device/shm/path.h"
#include "device/shm/route.h"
#include "device/verbs/responder.h"

#include <assert.h>

/* Acknowledging sooner makes the line bounce, and later leaves a requester's window empty. */
#define ACK_BYTES (16U * CACHE_LINE)

static void watch_head(struct inbox *inbox)
{
	struct ring_reader *ring = &inbox->ring;

	store_relaxed(&inbox->stamp, &ring_record(ring->base, ring->bytes, ring->head)->stamp);
	store_relaxed(&inbox->expected, ring_stamp(ring->head));
}

static bool adopt(struct shard *shard, struct peer *peer, uint32_t slot)
{
	struct ring_memory *memory = peer_ring(peer, peer->theirs, slot);
	struct inbox *inbox = peer->inboxes[slot];

	if (inbox && inbox->shard)
		return true;
	if (!memory) {
		peer_break(peer);
		return true;
	}
	if (!inbox) {
		if (!(inbox = alloc_apart(sizeof(*inbox))))
			return false;
		*inbox = (struct inbox){ .peer = peer };
		peer->inboxes[slot] = inbox;
	}
	inbox->ring = (struct ring_reader){ memory->records, peer_ring_bytes(peer, slot),
					    .shared = &memory->shared };
	inbox->shard = shard;
	inbox->guard = &peer->theirs->guards[slot][READER];
	watch_head(inbox);
	store_relaxed(&inbox->memory, memory);
	store_relaxed(&inbox->next, load_relaxed(&rings_of(shard)->inboxes));
	store_release(&rings_of(shard)->inboxes, inbox);
	return true;
}

void inboxes_adopt(struct shard *shard)
{
	uint32_t opened = atomic_load(&node.tables->rings_opened);
	bool has_all = true;

	for_each_peer(peer)
		for (uint32_t slot = 0; slot < side_slots_used(peer->theirs); slot++) {
			uint32_t index = atomic_load(&peer->theirs->shards[slot]) - 1U;

			if (index < SHARDS && load_relaxed(&node.shards[index].leader) == shard)
				has_all &= adopt(shard, peer, slot);
		}
	if (has_all)
		store_relaxed(&rings_of(shard)->rings_seen, opened);
}

void inboxes_close(struct peer *peer)
{
	for_each_shard(shard) {
		struct inbox *_Atomic *place = &rings_of(shard)->inboxes, *inbox;

		inboxes_adopt(shard);
		rings_of(shard)->turn = NULL;
		while ((inbox = load_relaxed(place))) {
			if (inbox->peer != peer) {
				place = &inbox->next;
				continue;
			}
			inbox_drain(inbox, NULL, 0);
			store_relaxed(place, load_relaxed(&inbox->next));
			inbox->shard = NULL;
		}
	}
}

/* The QP that a record names, unless it has been reset or destroyed since. */
static inline struct qp *find_qp(const struct inbox *inbox, const struct record_address *address)
{
	struct qp *qp = qp_at(address->qp_num);

	return likely(qp && qp->number == address->qp_num &&
		      qp_shard(qp) == load_relaxed(&inbox->shard) &&
		      status_epoch(qp->status) == address->epoch)
		       ? qp
		       : NULL;
}

static inline struct target target_of(const struct inbox *inbox,
				      const struct record_address *address, struct srq *srq)
{
	return (struct target){ find_qp(inbox, address), srq, address->qp_num,
				address->source_qp_num, inbox->peer->number };
}

static inline struct srq *find_srq(const struct inbox *inbox, const struct record_address *address)
{
	struct srq *srq = table_get(&node.srqs, address->srq);

	return likely(srq && srq->epoch == address->srq_epoch &&
		      load_relaxed(&srq->shard) == load_relaxed(&inbox->shard))
		       ? srq
		       : NULL;
}

/* False if the record comes too late. */
static inline bool is_ready(const struct target *to)
{
	if (likely(to->qp))
		return state_receives(to->qp->state);
	return to->srq && to->srq->xrcd && node_of(to->qp_num) != node.number;
}

RESPONDER_INLINE enum cause respond(const struct target *to, uint32_t opcode,
				    struct remote_request *remote, uint32_t rest_bytes)
{
	bool is_read = opcode == IBV_WR_RDMA_READ;
	uint64_t operands[2];
	struct extent memory;

	if (unlikely(is_read ? remote->range.length != rest_bytes
			     : remote->range.length != sizeof(uint64_t) ||
				       rest_bytes != sizeof(operands)))
		return CAUSE_PACKET_SIZE;

	enum cause cause = responder_check_access(to, opcode, remote->range, &memory);

	if (unlikely(cause))
		return cause;
	if (is_read) {
		if (extent_is_split(&memory))
			split_copy(memory, remote->rest, rest_bytes, false);
		else
			copy_bytes(remote->rest, extent_bytes(&memory), rest_bytes);
		return CAUSE_NONE;
	}
	memcpy(operands, remote->rest, sizeof(operands));
	operands[0] = responder_atomic(opcode, &memory, operands[0], operands[1]);
	memcpy(remote->rest, operands, sizeof(*operands));
	return CAUSE_NONE;
}

/* Before a first fragment, so that a message which is going to fail changes nothing. */
static __attribute__((noinline)) enum cause check_whole(struct target to,
							const struct record *record)
{
	const struct rq_view *rq = &target_rq(&to)->view;
	uint32_t position, slot;
	struct extents unused;

	assert(to.qp || to.srq);
	slot = target_rq(&to)->retired;
	if (to.srq ? !responder_find_held(to, false, &slot) && !rq_peek(rq, &position, &slot)
		   : !rq_count(target_rq(&to)))
		return CAUSE_NO_RECEIVE;
	return opcode_rules[record->kind].remote_access
		       ? CAUSE_NONE
		       : check_receive(node.tables, rq, slot, record->message_bytes, &unused);
}

RESPONDER_INLINE enum cause execute(const struct target *to, uint32_t opcode, struct record *record,
				    uint32_t payload_bytes, bool is_whole)
{
	struct remote_request *remote = (struct remote_request *)record->payload;
	const struct opcode_rule *rule = &opcode_rules[opcode];
	struct request request = { opcode,
				   is_whole || (record->flags & RECORD_LAST),
				   record->flags & RECORD_SOLICITED,
				   { record->imm },
				   is_whole ? 0 : record->offset_bytes,
				   payload_bytes,
				   .payload = record->payload };

	if (!to->qp && !to->srq)
		__builtin_unreachable(); /* by is_ready() */
	if (rule->remote_access) {
		request.bytes -= sizeof(*remote);
		request.payload = remote->rest;
		request.range = remote->range;
		if (unlikely(payload_bytes < sizeof(*remote)))
			return CAUSE_PACKET_SIZE;
		if (rule->has_response)
			return respond(to, opcode, remote, request.bytes);
		if (unlikely(request.range.length != request.bytes))
			return CAUSE_PACKET_SIZE;
	}
	if (unlikely(!request.last) && !request.offset_bytes && rule->uses_receive) {
		enum cause cause = check_whole(*to, record);

		if (cause)
			return cause;
	}
	return responder_execute(to, &request);
}

/* The commonest opcodes each get code of their own. */
RESPONDER_INLINE enum cause execute_any(const struct target *to, struct record *record,
					uint32_t payload_bytes)
{
	uint32_t opcode = record->kind;

	if (unlikely(!is_ready(to)))
		return CAUSE_PEER_STATE;
	if (likely(opcode == IBV_WR_SEND))
		return execute(to, IBV_WR_SEND, record, payload_bytes, false);
	if (opcode == IBV_WR_RDMA_WRITE)
		return execute(to, IBV_WR_RDMA_WRITE, record, payload_bytes, false);
	if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		return execute(to, IBV_WR_RDMA_WRITE_WITH_IMM, record, payload_bytes, false);
	if (opcode == IBV_WR_RDMA_READ)
		return execute(to, IBV_WR_RDMA_READ, record, payload_bytes, false);
	if (unlikely(opcode >= OPCODE_COUNT || opcode_rules[opcode].local))
		return CAUSE_UNKNOWN_OPCODE;
	return execute(to, opcode, record, payload_bytes, false);
}

static __attribute__((noinline)) enum cause
execute_on_srq(const struct inbox *inbox, struct record *record, uint32_t payload_bytes)
{
	struct target to = target_of(inbox, &record->to, find_srq(inbox, &record->to));

	if (unlikely(!to.srq))
		return CAUSE_UNKNOWN_SRQ;
	if (unlikely(record->flags & RECORD_HELD))
		responder_find_held(to, true, &(uint32_t){ 0 });

	enum cause cause = execute_any(&to, record, payload_bytes);

	if (unlikely(consequences[cause].receive))
		record->flags |= RECORD_HELD;
	return cause;
}

static __attribute__((noinline)) enum cause
execute_on_qp(const struct inbox *inbox, struct record *record, uint32_t payload_bytes)
{
	struct target to = target_of(inbox, &record->to, NULL);

	return execute_any(&to, record, payload_bytes);
}

RESPONDER_INLINE enum cause take_request(const struct inbox *inbox, struct record *record,
					 uint32_t payload_bytes)
{
	if (record->to.srq != NO_INDEX)
		return execute_on_srq(inbox, record, payload_bytes);
	if (record->kind != IBV_WR_SEND ||
	    unlikely(!(record->flags & RECORD_LAST) || record->offset_bytes))
		return execute_on_qp(inbox, record, payload_bytes);

	struct target to = target_of(inbox, &record->to, NULL);

	return likely(is_ready(&to)) ? execute(&to, IBV_WR_SEND, record, payload_bytes, true)
				     : CAUSE_PEER_STATE;
}

/* UC cannot try again, so its responder refuses, and then drops the rest of that message. */
static __attribute__((noinline)) void take_unreliably(const struct inbox *inbox,
						      struct record *record, uint32_t payload_bytes)
{
	struct target to = target_of(inbox, &record->to, NULL);

	if (!is_ready(&to) || to.qp->link != &shm_link ||
	    (record->offset_bytes && route_of(to.qp)->drops_message))
		return;

	enum cause cause = take_request(inbox, record, payload_bytes);

	route_of(to.qp)->drops_message = cause;
	to.srq = to.qp->srq;
	if (unlikely(cause))
		responder_refuse(to, record->kind, cause, NULL);
}

static __attribute__((noinline)) void
take_datagram(const struct inbox *inbox, const struct record *record, uint32_t payload_bytes)
{
	struct target to = target_of(inbox, &record->to, NULL);
	uint32_t flags = record->flags, grh_bytes = flags & RECORD_HAS_GRH ? GRH_BYTES : 0;
	struct request request = { flags & RECORD_HAS_IMM ? IBV_WR_SEND_WITH_IMM : IBV_WR_SEND,
				   true,
				   flags & RECORD_SOLICITED,
				   { record->imm },
				   .bytes = payload_bytes - grh_bytes,
				   .payload = record->payload + grh_bytes };
	struct datagram datagram = { record->qkey,
				     { .slid = record->to.source_lid,
				       .sl = (uint8_t)record->to.service_level,
				       .dlid_path_bits = (uint8_t)record->to.path_bits },
				     grh_bytes ? record->payload : NULL };

	if (unlikely(!is_ready(&to) || to.qp->type != IBV_QPT_UD || payload_bytes < grh_bytes))
		return;
	to.srq = to.qp->srq;
	if (likely(!to.srq))
		responder_take_datagram(
			&(struct target){ to.qp, NULL, to.qp_num, to.source_qp_num, 0 }, request,
			&datagram);
	else
		responder_take_datagram(&to, request, &datagram);
}

/* The sender's checker has the cause in words; ours gets them by the same check. */
static void take_refusal(struct target to, const struct record *record, const struct notice *notice)
{
	enum cause cause = notice->cause;
	bool has_receive = consequences[cause].receive && (to.srq || !target_is_xrc(&to));
	struct extents unused;

	evidence = (struct evidence){ 0 };
	if (has_receive)
		check_receive(node.tables, &target_rq(&to)->view, notice->slot,
			      record->offset_bytes, &unused);
	responder_refuse(to, notice->opcode, cause, has_receive ? &notice->slot : NULL);
}

static bool names_receive(const struct target *to, uint32_t slot)
{
	if (to->srq)
		return slot < to->srq->rq.depth &&
		       rq_holder(&to->srq->rq.view, slot) == target_holder(to);
	return to->qp && rq_count(&to->qp->rq) && slot == to->qp->rq.retired;
}

static bool take_notice(const struct inbox *inbox, struct record *record)
{
	struct notice *notice = (struct notice *)record->payload;
	bool names_srq = record->to.srq != NO_INDEX;
	struct target to =
		target_of(inbox, &record->to, names_srq ? find_srq(inbox, &record->to) : NULL);
	uint32_t open = NOTICE_OPEN;

	if (notice->opcode >= OPCODE_COUNT || notice->cause >= CAUSE_NAK_INVALID ||
	    (notice->cause && notice->cause < FIRST_REMOTE_CAUSE))
		return false;

	bool needs_receive = !notice->cause || (consequences[notice->cause].receive &&
						(names_srq || !target_is_xrc(&to)));
	uint32_t slot = notice->slot;

	if (slot == SLOT_HELD && needs_receive && to.srq && to.qp &&
	    responder_find_held(to, false, &slot))
		to.qp->held_slot = 0;

	bool has_receive = needs_receive && names_receive(&to, slot);

	if ((names_srq && !to.srq) || has_receive != needs_receive)
		return true;
	if (notice->cause && is_ready(&to)) {
		take_refusal(to, record, notice);
	} else if (!notice->cause && (is_ready(&to) || (to.qp && to.qp->is_flushing)) &&
		   atomic_compare_exchange_strong(&notice->state, &open, NOTICE_TAKEN)) {
		/* It arrived before this poll, and so takes its place in the CQ. */
		cq_end_shortcut(target_cq(&to));
		responder_complete(&to,
				   &(struct request){ notice->opcode,
						      true,
						      record->flags & RECORD_SOLICITED,
						      { record->imm },
						      .bytes = record->offset_bytes },
				   slot, 0);
		if (to.srq)
			srq_check_limit(to.srq);
	} else if (to.srq && has_receive) {
		rq_requeue(&to.srq->rq, slot);
	}
	return true;
}

/* False if the record makes no sense. */
static __attribute__((noinline)) bool take_other(struct inbox *inbox, struct record *record,
						 uint32_t payload_bytes)
{
	struct qp *qp;

	switch (record->kind) {
	case RECORD_NOTICE:
		return payload_bytes == sizeof(struct notice) && take_notice(inbox, record);
	case RECORD_CONTACT:
		if ((qp = find_qp(inbox, &record->to)) && state_receives(qp->state) &&
		    !qp->established)
			qp_establish(qp);
		return true;
	case RECORD_PATH:
		return path_take(find_qp(inbox, &record->to), record, payload_bytes);
	case RECORD_JOB:
		assist_serve(inbox->peer, inbox->guard, &load_relaxed(&inbox->memory)->job);
		rings_of(inbox->shard)->served++;
		return true;
	default:
		take_unreliably(inbox, record, payload_bytes);
		return true;
	}
}

void inbox_drain(struct inbox *inbox, struct cq *cq, uint32_t wanted)
{
	struct shard_rings *rings = rings_of(load_relaxed(&inbox->shard));
	struct ring_reader *ring = &inbox->ring;
	uint64_t start = ring->head, shown = start;
	uint32_t executed = ring->executed;
	struct record *record;

	rings->is_reading = true;
	while ((record = ring_peek(ring))) {
		uint32_t payload_bytes = record->payload_bytes, kind = record->kind;
		bool makes_sense = payload_bytes <= MAX_PAYLOAD_BYTES;

		if (likely(makes_sense && (record->flags & RECORD_RELIABLE))) {
			if (unlikely(!ring_claim(ring, record)))
				;
			else if (likely(!take_request(inbox, record, payload_bytes)))
				ring->executed++;
			else
				ring_decline(ring);
		} else if (likely(makes_sense && kind == RECORD_DATAGRAM)) {
			take_datagram(inbox, record, payload_bytes);
		} else if (!makes_sense || !take_other(inbox, record, payload_bytes)) {
			peer_break(inbox->peer);
			break;
		}
		ring->head += record_bytes(payload_bytes);
		/* What has landed has arrived, even if that overruns the CQ. A job takes long. */
		if (kind == RECORD_JOB ? cq && (cq_count(cq) || cq->out != cq->out_start)
				       : poll_is_served(cq, wanted) && kind != RECORD_NOTICE)
			break;
		if (unlikely(ring->head - shown >= ACK_BYTES)) {
			/* One lap covers all that was there, and a fast sender cannot keep us here.
			 */
			if (ring->head - start >= ring->bytes)
				break;
			ring_acknowledge(ring);
			shown = ring->head;
		}
	}
	ring_release(ring);
	watch_head(inbox);
	rings->is_reading = false;
	rings->served += ring->executed - executed;

	_Atomic uint32_t *waiting = &load_relaxed(&inbox->memory)->waiting;

	if (unlikely(load_relaxed(waiting))) {
		store_relaxed(waiting, 0);
		peer_call(inbox->peer, true, NO_INDEX);
	}
}
