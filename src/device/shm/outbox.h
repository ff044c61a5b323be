/* A ring that this process writes: opening it, retiring its requests, and waking its reader. */
#pragma once
#include "base/clock.h"
#include "device/shm/peer.h"
#include "device/verbs/qp.h"

/* A polling target acknowledges well within this, even if a tick of some thread comes between. */
#define ACK_TIMEOUT_NS (30 * NS_PER_US)

enum request_marks {
	MARK_LAST = 1, /* of its work request */
	MARK_RESPONSE = 2,
	MARK_NEEDS_PEER = 4, /* it would be no use to withdraw it */
};

struct outbox {
	struct ring_writer ring;
	/* A poll reads these without the lock. The ack is the last that has been wholly retired. */
	struct outbox *_Atomic next;
	struct ring_memory *_Atomic memory;
	_Atomic uint64_t seen_ack;
	struct peer *peer; /* NULL while it is closed */
	struct shard *shard;
	struct guard *guard;
	struct shared_shard *reader;
	uint32_t needing_peer; /* of the unretired requests */
	uint32_t stalled_count; /* of the retired ones, when they were last seen to stand still */
	uint64_t stalled_since_ns; /* or 0 */
	uint64_t called_tail, nudge_ns, nudge_gap_ns;
	uint64_t full_since_ns, full_limit; /* datagrams have been waiting for room */
	bool job_is_out;
	uint64_t offer_mark; /* the ring's tail after the last job */
	int extra_shares; /* of the next job; see direct.c */
};

/* The rings of a shard. A poll reads the atomic fields, and walks the lists, without the lock. */
struct shard_rings {
	struct inbox *_Atomic inboxes;
	struct outbox *_Atomic outboxes;
	_Atomic uint32_t unretired; /* requests in all of the latter */
	_Atomic uint32_t rings_seen; /* the node's rings_opened, when they were last looked for */
	struct inbox *turn; /* the next to be read first, or NULL */
	bool is_reading;
	/* See polling.c. */
	bool is_offered;
	uint32_t patrols, patrols_needed, served;
};

static inline struct shard_rings *rings_of(struct shard *shard)
{
	_Static_assert(sizeof(struct shard_rings) <= SHARD_LINK_BYTES, "the shard has room");
	return (struct shard_rings *)shard->link_state;
}

#define for_each_ring(type, ring, first) \
	for (struct type * (ring) = load_acquire(first); ring; (ring) = load_acquire(&(ring)->next))

struct outbox *outbox_open(struct shard *shard, struct peer *peer, uint32_t their_shard);

/* The ring from our shard to that of a ready peer; NULL if memory is short. */
static inline struct outbox *outbox_to(struct shard *shard, struct peer *peer, uint32_t their_shard)
{
	struct outbox *outbox = peer->outboxes[shard->index][their_shard % SHARDS];

	return likely(outbox && outbox->peer) ? outbox
					      : outbox_open(shard, peer, their_shard % SHARDS);
}

/* Under the node's lock. Requests that are not acknowledged go back to their QPs. */
void outboxes_close(struct peer *peer);

static inline bool outbox_has_news(struct outbox *outbox)
{
	return load_relaxed(&load_relaxed(&outbox->memory)->shared.ack) !=
	       load_relaxed(&outbox->seen_ack);
}

/* Whether a poll has enough. `cq` is NULL for work that is to take all there is. */
static inline bool poll_is_served(struct cq *cq, uint32_t wanted)
{
	return cq && cq->out == cq->out_end && cq_count(cq) >= wanted;
}

/* Retires what has been acknowledged. After a decline, the rest goes back to the QPs. */
void outbox_collect(struct outbox *outbox, struct cq *cq, uint32_t wanted);

/* Whether there are requests in the ring that this side could carry out itself. */
bool outbox_can_withdraw(struct outbox *outbox);

/* The reader does not seem to poll: takes requests back where that helps, and else calls it. */
void outbox_hurry(struct outbox *outbox, enum polling why, bool sleeping);

/* Nobody here is going to poll: waits a moment for acknowledgements, and then hurries. */
void outbox_land(struct outbox *outbox);

/* The QP has stopped sending, and is to hear no more of its requests. */
void outbox_disown(struct outbox *outbox, const struct qp *qp);

/*
 * Called again and again while work waits for the peer to read the ring. `sleeping` means that
 * nobody here will poll, so the peer must call back.
 */
void outbox_await(struct outbox *outbox, bool sleeping, uint64_t timeout_ns);

/* After a message's last record: whether its completion would fire the receiver's CQ. */
static inline bool sink_is_armed(const struct peer *peer, struct shared_sink sink, bool solicited)
{
	if (likely(sink.cq == NO_INDEX))
		return false;
	full_fence(); /* either we see the arming, or cq_arm() sees our record */
	return notify_wants(load_relaxed(&peer->tables->cqs[sink.cq % MAX_CQ].notify), solicited);
}

/* Fires the armed CQ if the last record is `sure` to complete there; else the peer decides. */
void sink_fire(struct outbox *outbox, struct shared_sink sink, bool solicited, bool sure);

/* Follows a message that nobody will acknowledge, so that it lands soon. */
static inline void outbox_announce(struct outbox *outbox, struct shared_sink sink,
				   struct shared_rq *rq, bool solicited)
{
	struct peer *peer = outbox->peer;

	if (unlikely(sink_is_armed(peer, sink, solicited)))
		sink_fire(outbox, sink, solicited,
			  load_relaxed(&rq->posted) != load_relaxed(&rq->taken));
	if (unlikely(load_relaxed(&peer->tables->attention) == ATTENTION_ASLEEP))
		peer_call(peer, false, NO_INDEX);
}
