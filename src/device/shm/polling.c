/*
 * Whether a shard is being polled. While it is, requesters leave small requests in the ring, which
 * is ten times cheaper than to place them; but a request that the program then leaves there costs a
 * time-out. So each such miss makes the program poll for longer before it is trusted again, unless
 * the ring had paid for it. One that polls once for each message, and otherwise spins on its
 * memory, is soon not trusted at all.
 */
#include "device/shm/polling.h"

#include "device/shm/fast.h"

/* An event loop comes to the rings only between its turns. */
#define LOOP_TIMEOUT_NS (500 * NS_PER_US)
#define MOST_PATROLS 4096U
/* So many requests save what a miss costs, if a poll finds it and if only a thread does. */
#define MISS_REQUESTS 64U
#define LONG_MISS_REQUESTS 2048U

static _Atomic uint32_t *polling_of(const struct shard *shard)
{
	return &node.tables->shards[shard->index].polling;
}

static void end_offer(struct shard_rings *rings, enum polling why)
{
	if (rings->is_offered && why != POLLING_NOT)
		rings->patrols_needed =
			rings->served >=
					(why == POLLING_MISSED ? MISS_REQUESTS : LONG_MISS_REQUESTS)
				? 0
				: min_u32(4 * rings->patrols_needed + 3, MOST_PATROLS);
	rings->is_offered = false;
	rings->patrols = 0;
}

static void offer(struct shard *shard)
{
	struct shard_rings *rings = rings_of(shard);
	enum polling state = load_relaxed(polling_of(shard));

	if (state == POLLING_NOW)
		return;
	if (rings->is_offered)
		end_offer(rings, state);
	if (rings->patrols++ <= rings->patrols_needed)
		return;
	rings->is_offered = true;
	rings->served = 0;
	store_relaxed(polling_of(shard), POLLING_NOW);
}

static void patrol_outbox(struct outbox *outbox, uint64_t now_ns)
{
	struct ring_writer *ring = &outbox->ring;
	uint32_t count = ack_count(load_relaxed(&ring->shared->ack));
	uint64_t timeout_ns =
		load_relaxed(&outbox->reader->is_awaited) ? LOOP_TIMEOUT_NS : ACK_TIMEOUT_NS;

	if (!outbox->stalled_since_ns || outbox->stalled_count != count || count == ring->sent) {
		outbox->stalled_since_ns = count == ring->sent ? 0 : now_ns;
		outbox->stalled_count = count;
	} else if (now_ns - outbox->stalled_since_ns >= timeout_ns ||
		   load_relaxed(&outbox->reader->polling) != POLLING_NOW) {
		outbox_hurry(outbox, POLLING_MISSED, false);
	}
}

void shm_patrol(struct shard *shard, bool is_polled, bool ticked)
{
	struct shard_rings *rings = rings_of(shard);

	if (is_polled)
		offer(shard);
	else
		shm_poll(shard, NULL, 0);
	if (load_relaxed(&rings->unretired)) {
		uint64_t now_ns = clock_now_ns();

		for_each_ring(outbox, outbox, &rings->outboxes)
			if (ring_unretired(&outbox->ring))
				patrol_outbox(outbox, now_ns);
	}
	if (!ticked)
		return;
	/* Polls that always find enough in their CQ never come to the rings. */
	if (inboxes_are_new(rings))
		inboxes_adopt(shard);
	for_each_ring(inbox, inbox, &rings->inboxes) {
		if (inbox->ring.head == inbox->head_at_last_tick && inbox_has_news(inbox))
			inbox_drain(inbox, NULL, 0);
		inbox->head_at_last_tick = inbox->ring.head;
	}
}

void polling_attend(struct shard *shard, bool program_polls)
{
	struct shard_rings *rings = rings_of(shard);

	if (program_polls)
		return;
	if (load_relaxed(shard_awaited(shard))) {
		store_relaxed(shard_awaited(shard), false);
		full_fence(); /* pairs with the one in sink_is_armed() */
	}
	if (rings->is_offered) {
		enum polling state = atomic_exchange(polling_of(shard), POLLING_NOT);

		if (state == POLLING_NOW)
			state = shard->unattended && shm_has_news(shard) ? POLLING_MISSED_LONG
									 : POLLING_NOT;
		end_offer(rings, state);
	}
	rings->patrols = 0;
	if (!load_relaxed(&rings->unretired))
		return;
	for_each_ring(outbox, outbox, &rings->outboxes)
		if (ring_unretired(&outbox->ring) && shard->unattended)
			outbox_hurry(outbox, POLLING_MISSED_LONG, true);
		else if (ring_unretired(&outbox->ring))
			outbox_land(outbox);
}

bool polling_has_work(struct shard *shard)
{
	return shm_has_news(shard) || load_relaxed(&rings_of(shard)->unretired);
}

void polling_merge(struct shard *from, struct shard *into)
{
	struct shard_rings *old = rings_of(from), *rings = rings_of(into);

	for (struct inbox *inbox; (inbox = load_relaxed(&old->inboxes));) {
		store_relaxed(&old->inboxes, load_relaxed(&inbox->next));
		inbox->shard = into;
		store_relaxed(&inbox->next, load_relaxed(&rings->inboxes));
		store_release(&rings->inboxes, inbox);
	}
	for (struct outbox *outbox; (outbox = load_relaxed(&old->outboxes));) {
		store_relaxed(&old->outboxes, load_relaxed(&outbox->next));
		outbox->shard = into;
		store_relaxed(&outbox->next, load_relaxed(&rings->outboxes));
		store_release(&rings->outboxes, outbox);
	}
	rings->unretired += atomic_exchange(&old->unretired, 0);
	old->turn = NULL;
	old->is_offered = false;
	store_relaxed(polling_of(from), POLLING_NOT);
	inboxes_adopt(into);
}
