/*
 * A link: all that one pair of processes shares. It has a ring each way, and a socket that carries
 * descriptors, wakes the other's thread and shows its death. A node has a link to itself as well.
 */
#pragma once
#include "device/core/node.h"
#include "device/core/progress.h"
#include "device/core/thread.h"
#include "device/shm/ring.h"
#include "device/shm/shm.h"
#include "device/shm/way.h"
#include "device/verbs/access.h"
#include "device/verbs/rq.h"

#include <sys/uio.h>

struct cq;

#define GUARD_IOVECS (2 * MAX_SGE)
#define LARGE_RING_BYTES (256U * 1024)
#define SMALL_RING_BYTES (128U * 1024)

/* This side's access to the other's memory; see guard.h. */
struct guard {
	_Atomic uint32_t calls; /* odd during a copy */
	int32_t tid;
	uint32_t in_kernel;
	_Atomic uint32_t key; /* see struct warrant */
	struct iovec remote[GUARD_IOVECS]; /* the other side may clear the addresses */
};

/* This side's offer of work to the other; see assist.h. */
struct job {
	_Atomic uint32_t state; /* written by both; releases and acquires the rest */
	uint32_t pulls; /* the helper reads from the initiator */
	struct extent initiator, helper; /* equally long */
	uint32_t initiator_revocations, helper_revocations;
};

struct link_side {
	_Alignas(2 * CACHE_LINE) _Atomic uint64_t consumed; /* of the ring that this side reads */
	/* This side sleeps on unfinished work. The other clears it, and calls, when it has moved.
	 */
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t waiting;
	_Atomic int32_t starved_cpu; /* 1 + the CPU on which this side last polled long in vain */
	_Atomic uint32_t rung; /* set by the other side; this side's thread clears it */
	_Alignas(2 * CACHE_LINE) struct rq_intent intent;
	struct guard guard;
	_Alignas(2 * CACHE_LINE) struct job job;
};

/* Side 0 is the one that accepted the connection. Each side's outgoing ring follows, in order. */
struct link_memory {
	struct link_side sides[2];
	_Alignas(4096) char rings[];
};

/* See pace.h. */
struct pace {
	uint64_t tail; /* of the outgoing ring, at the last arrival */
	uint64_t since_ns;
	uint32_t unanswered; /* messages since then */
	bool streams;
	bool caught_up; /* the reader has found the ring empty */
};

enum link_state { LINK_CLOSED, LINK_CALLING, LINK_READY };
enum cross_state { CROSS_UNTRIED, CROSS_WORKS, CROSS_REFUSED };

struct link {
	struct ring_writer tx;
	struct ring_reader rx;
	struct tables *tables; /* the peer's */
	struct link_side *mine, *theirs;
	struct watch *watch;
	bool is_self;
	bool broken; /* dead or talking nonsense; shm_retry() will close it */
	bool same_pids; /* the peer's process and thread ids mean the same here */
	bool cannot_assist;
	enum cross_state cross;
	uint32_t excused_call; /* a stopped copy that shm_revoke() has already disarmed */
	uint64_t called_tail, nudge_ns, nudge_gap_ns;
	uint64_t head_at_last_look;
	struct pace pace;
	uint64_t stalled_since_ns, stalled_consumed; /* datagrams have been waiting on it */
	bool job_is_out;
	uint64_t offer_mark; /* the ring's tail after the last job */
	struct answer_queue *answers;
	struct mapping *mappings;
	/* While calling: who listens, and descriptors held so that those of the welcome find room.
	 */
	pid_t listener_pid;
	int spare_fds[2];
	unsigned int spare_count;
	struct link_channels *channels; /* NULL until one is lent, either way */
	struct way_trials trials;
	/* What follows outlives a connection. */
	enum link_state state;
	uint32_t number; /* the peer's */
	struct watcher socket;
	uint64_t redial_ns, rebuffed_since_ns;
	_Atomic unsigned int side;
	_Atomic uint32_t ring_bytes;
	struct link_memory *memory; /* reserved for the largest rings */
};

extern struct link *links[NODE_SLOTS];

static inline size_t link_memory_bytes(uint32_t ring_bytes)
{
	return sizeof(struct link_memory) + 2 * ((size_t)ring_bytes + RING_SLACK_BYTES);
}

/* The ring that this side writes. */
static inline char *link_ring(const struct link *link, unsigned int side, uint32_t ring_bytes)
{
	return link->memory->rings + side * ((size_t)ring_bytes + RING_SLACK_BYTES);
}

/* The entry for that node, made if need be; NULL if memory is short. */
struct link *link_entry(uint32_t number);

/* Brings a link into service. A negative `tables_fd` makes the one to this node. */
bool link_establish(struct link *link, int tables_fd, int memory_fd, uint32_t ring_bytes,
		    unsigned int side);
void link_free_spares(struct link *link);
void link_close(struct link *link);
void links_free(bool mapped);

/* Leaves the link to be closed when no request is in the middle of a step. */
void link_break(struct link *link);

static inline bool link_lives(struct link *link)
{
	if (likely(tables_owner_lives(link->tables)))
		return true;
	link_break(link);
	return false;
}

/* Makes sure that the peer will look at its ring: within a tick, or at once if `urgent`. */
void link_call(struct link *link, bool urgent);

/* This side has moved, and the other may be asleep waiting for that. */
static inline void link_call_back(struct link *link)
{
	if (unlikely(load_relaxed(&link->theirs->waiting))) {
		store_relaxed(&link->theirs->waiting, 0);
		link_call(link, true);
	}
}

/* After reading records: frees their room, and watches the place of the next. */
static inline void link_show_consumption(struct link *link)
{
	struct ring_reader ring = link->rx;
	struct watch *watch = link->watch;

	store_release(&link->mine->consumed, ring.head);
	store_relaxed(&watch->stamp, &ring_record(ring.base, ring.bytes, ring.head)->stamp);
	store_relaxed(&watch->expected, ring_stamp(ring.head));
	link_call_back(link);
}

/*
 * Called again and again while work waits for the peer to read its ring. `sleeping` means that
 * nobody here will poll, so the peer must call back.
 */
void link_await(struct link *link, bool sleeping, uint64_t patience_ns);

/* After a message's last record: whether its completion would fire the receiver's CQ. */
static inline bool link_sink_is_armed(const struct link *link, struct shared_sink sink,
				      bool solicited)
{
	if (sink.cq == NO_INDEX)
		return false;
	full_fence(); /* either we see the arming, or progress_hand_over() sees our record */
	return load_relaxed(&link->tables->cqs[sink.cq % MAX_CQ].notify) &
	       (solicited ? CQ_ARMED : CQ_ARMED_ANY);
}

void link_announce_slowly(struct link *link, struct shared_sink sink, bool solicited);

/* Follows the last record of a message: fires the receiver's CQ if that is armed. */
static inline void link_announce(struct link *link, struct shared_sink sink, bool solicited)
{
	if (sink.cq != NO_INDEX || sink.eager)
		link_announce_slowly(link, sink, solicited);
}

/* inbox.c: takes in records until the ring is empty or `cq`, if any, holds `wanted`. */
bool link_drain(struct link *link, struct cq *cq, uint32_t wanted);

/* Nobody else reads the ring that a node has to itself. */
static inline void link_drain_self(void)
{
	struct link *self = links[node.number];

	if (self && self->tx.tail != self->rx.head)
		link_drain(self, NULL, 0);
}
