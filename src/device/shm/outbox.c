/* The requester's end of a ring. */
#include "device/shm/outbox.h"

#include "device/core/tally.h"
#include "device/shm/channels.h"
#include "device/shm/guard.h"
#include "device/shm/route.h"

#include <assert.h>

#define MAX_NUDGE_GAP_NS (16 * NS_PER_MS)

struct outbox *outbox_open(struct shard *shard, struct peer *peer, uint32_t their_shard)
{
	struct outbox **place = &peer->outboxes[shard->index][their_shard], *outbox = *place;
	size_t requests_bytes = RING_REQUESTS * sizeof(struct ring_request);

	if (!outbox) {
		if (!(outbox = *place = alloc_apart(sizeof(*outbox) + requests_bytes)))
			return NULL;
		*outbox = (struct outbox){ 0 };
	}

	uint32_t slot = atomic_fetch_add(&peer->mine->slots_used, 1) % RING_SLOTS;
	struct ring_memory *memory = peer_ring(peer, peer->mine, slot);

	if (!memory) {
		peer_break(peer);
		return NULL;
	}
	memset(&outbox->peer, 0, sizeof(*outbox) - offsetof(struct outbox, peer));
	outbox->ring = (struct ring_writer){ memory->records, peer_ring_bytes(peer, slot),
					     .requests = (struct ring_request *)(outbox + 1),
					     .shared = &memory->shared };
	outbox->peer = peer;
	outbox->shard = shard;
	outbox->guard = &peer->mine->guards[slot][WRITER];
	outbox->reader = &peer->tables->shards[their_shard];
	store_relaxed(&outbox->memory, memory);
	store_relaxed(&outbox->seen_ack, 0);
	store_relaxed(&outbox->next, load_relaxed(&rings_of(shard)->outboxes));
	store_release(&rings_of(shard)->outboxes, outbox);
	atomic_store(&peer->mine->shards[slot], (uint8_t)(their_shard + 1));
	atomic_fetch_add(&peer->tables->rings_opened, 1); /* acquired in inboxes_adopt() */
	return outbox;
}

static void count_retired(struct outbox *outbox, uint32_t count)
{
	_Atomic uint32_t *unretired = &rings_of(outbox->shard)->unretired;

	assert(count <= load_relaxed(unretired));
	store_relaxed(unretired, load_relaxed(unretired) - count);
}

static const struct record *record_of(const struct outbox *outbox,
				      const struct ring_request *request)
{
	return ring_record(outbox->ring.base, outbox->ring.bytes, request->position);
}

/* From the newest, so that each QP is left at its oldest request that has not been carried out. */
static __attribute__((noinline)) void rewind_requests(struct outbox *outbox)
{
	struct ring_writer *ring = &outbox->ring;

	for (uint32_t count = ring->sent; count-- != ring->retired;) {
		const struct ring_request *request = ring_request_at(ring, count);

		if (request->owner)
			route_rewind(request->owner, record_of(outbox, request));
	}
	count_retired(outbox, ring_unretired(ring));
	outbox->needing_peer = 0;
	outbox->stalled_since_ns = 0;
	ring_start_round(ring);
}

void outbox_disown(struct outbox *outbox, const struct qp *qp)
{
	for (uint32_t count = outbox->ring.retired; count != outbox->ring.sent; count++)
		if (ring_request_at(&outbox->ring, count)->owner == qp)
			ring_request_at(&outbox->ring, count)->owner = NULL;
}

/* False if the request is to fail, which has to wait until its QP is run. */
static bool take_response(struct outbox *outbox, struct qp *qp, const struct record *record)
{
	const struct remote_request *remote = (const struct remote_request *)record->payload;
	enum cause cause =
		sq_place_response(qp, sq_wqe(&qp->sq, qp->sq.done), record->offset_bytes,
				  remote->rest, min_u32(remote->range.length, FRAGMENT_BYTES));

	if (likely(!cause))
		return true;
	outbox_disown(outbox, qp);
	route_rewind(qp, record);
	route_of(qp)->failure = cause;
	return false;
}

void outbox_collect(struct outbox *outbox, struct cq *cq, uint32_t wanted)
{
	struct ring_writer *ring = &outbox->ring;
	uint64_t ack = load_acquire(&ring->shared->ack);
	uint32_t first = ring->retired;

	if (unlikely(ack_count(ack) - first > ring_unretired(ring))) {
		peer_break(outbox->peer);
		return;
	}
	while (ring->retired != ack_count(ack) && !poll_is_served(cq, wanted)) {
		const struct ring_request *request = ring_request_at(ring, ring->retired++);
		struct qp *qp = request->owner;

		if (request->marks != MARK_LAST) {
			outbox->needing_peer -= !!(request->marks & MARK_NEEDS_PEER);
			if (qp && (request->marks & MARK_RESPONSE) &&
			    !take_response(outbox, qp, record_of(outbox, request)))
				continue;
			if (!(request->marks & MARK_LAST))
				continue;
		}
		if (likely(qp))
			sq_complete(qp);
	}
	count_retired(outbox, ring->retired - first);
	if (ring->retired != ack_count(ack))
		return;
	store_relaxed(&outbox->seen_ack, ack);
	if (unlikely(ack_ends_round(ack, ring)))
		rewind_requests(outbox);
}

bool outbox_can_withdraw(struct outbox *outbox)
{
	struct peer *peer = outbox->peer;

	return ring_unretired(&outbox->ring) > outbox->needing_peer &&
	       (peer->is_self || peer->mappings || guard_can_cross(peer));
}

void outbox_hurry(struct outbox *outbox, enum polling why, bool sleeping)
{
	struct ring_writer *ring = &outbox->ring;
	uint32_t polling = POLLING_NOW;

	outbox_collect(outbox, NULL, 0);
	if (ring_unretired(ring) > outbox->needing_peer &&
	    load_relaxed(&outbox->reader->polling) == POLLING_NOW)
		atomic_compare_exchange_strong(&outbox->reader->polling, &polling, why);
	if (outbox_can_withdraw(outbox) && ring_withdraw(ring)) {
		/* The reader may already have skipped records, and said so with the new round. */
		uint32_t round = ring->round;

		outbox_collect(outbox, NULL, 0);
		if (ring->round == round)
			rewind_requests(outbox);
	} else if (ring_unretired(ring)) {
		outbox_await(outbox, sleeping, ACK_TIMEOUT_NS);
	}
}

void outbox_land(struct outbox *outbox)
{
	struct ring_writer *ring = &outbox->ring;

	for (uint64_t since_ns = clock_now_ns();
	     ring_unretired(ring) > outbox->needing_peer && !outbox->peer->is_self &&
	     load_relaxed(&outbox->reader->polling) == POLLING_NOW &&
	     clock_now_ns() - since_ns < ACK_TIMEOUT_NS;)
		if (outbox_has_news(outbox))
			outbox_collect(outbox, NULL, 0);
	outbox_hurry(outbox, POLLING_MISSED, true);
}

void outboxes_close(struct peer *peer)
{
	for_each_shard(shard) {
		struct outbox *_Atomic *place = &rings_of(shard)->outboxes, *outbox;

		while ((outbox = load_relaxed(place))) {
			if (outbox->peer != peer) {
				place = &outbox->next;
				continue;
			}
			outbox_collect(outbox, NULL, 0);
			rewind_requests(outbox);
			store_relaxed(place, load_relaxed(&outbox->next));
			outbox->peer = NULL;
		}
	}
}

void outbox_await(struct outbox *outbox, bool sleeping, uint64_t timeout_ns)
{
	struct ring_memory *memory = load_relaxed(&outbox->memory);

	if (!peer_lives(outbox->peer))
		return;
	if (sleeping && !load_relaxed(&memory->waiting))
		atomic_store(&memory->waiting, 1);

	uint64_t now_ns = clock_now_ns();

	if (outbox->called_tail != outbox->ring.tail) {
		outbox->called_tail = outbox->ring.tail;
		outbox->nudge_gap_ns = timeout_ns;
		peer_call(outbox->peer,
			  sleeping || (ring_unretired(&outbox->ring) &&
				       load_relaxed(&outbox->reader->polling) != POLLING_NOW),
			  NO_INDEX);
	} else if (now_ns >= outbox->nudge_ns) {
		/* The program that was polling there seems to have stopped. */
		outbox->nudge_gap_ns =
			min_u64(outbox->nudge_gap_ns * 4 + timeout_ns, MAX_NUDGE_GAP_NS);
		peer_call(outbox->peer, true, NO_INDEX);
	} else {
		return;
	}
	outbox->nudge_ns = now_ns + outbox->nudge_gap_ns;
}

void sink_fire(struct outbox *outbox, struct shared_sink sink, bool solicited, bool sure)
{
	struct peer *peer = outbox->peer;
	struct shared_cq *cq = &peer->tables->cqs[sink.cq % MAX_CQ];
	uint32_t notify = load_acquire(&cq->notify); /* what was consumed before cq_notify() */
	int fd = channels_borrowed(peer, sink.cq);

	if (fd < 0 || !sure) {
		peer_call(peer, true, sink.cq);
		return;
	}
	/* If the reader has taken the record, the arming may be a later one, for the next. */
	while (notify_wants(notify, solicited) &&
	       !ring_has_consumed(&outbox->ring, outbox->ring.tail))
		if (notify_fire(cq, &notify)) {
			tally_add(fd);
			return;
		}
}
