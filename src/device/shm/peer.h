/*
 * A peer: another process of this host, or this one. The two share each other's tables, memory for
 * rings, and a socket that carries descriptors, wakes the other's thread and shows its death. A
 * ring leads from one shard of one to one shard of the other, and is opened when it is first
 * needed.
 */
#pragma once
#include "device/core/control.h"
#include "device/core/node.h"
#include "device/core/progress.h"
#include "device/shm/ring.h"
#include "device/verbs/access.h"

#include <sys/uio.h>

#define GUARD_IOVECS (2 * MAX_SGE)
#define LARGE_RING_BYTES (256U * 1024)
#define SMALL_RING_BYTES (128U * 1024)
#define RING_SLOTS (SHARDS * SHARDS)

/* One side's access to the other's memory; see guard.h. */
struct guard {
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t calls; /* odd during a copy */
	int32_t tid; /* as its /proc has it, or 0 */
	uint32_t in_kernel;
	_Atomic uint32_t key; /* see struct warrant */
	_Atomic uint32_t excused; /* the other side's: a stopped call that it has disarmed */
	struct iovec remote[GUARD_IOVECS]; /* the other side may clear the addresses */
};

/* The writer's offer of work to the reader; see assist.h. */
struct job {
	_Atomic uint32_t state; /* written by both; releases and acquires the rest */
	uint32_t pulls; /* the helper reads from the initiator */
	struct extent initiator, helper; /* equally long */
	uint32_t initiator_revocations, helper_revocations;
};

enum ring_end { WRITER, READER };

/* A ring, with all that its two ends share. */
struct ring_memory {
	struct ring_shared shared;
	/* The writer sleeps on unfinished work. The reader clears it, and calls, when it has moved.
	 */
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t waiting;
	_Atomic uint64_t idlers[2]; /* by end: the thread that last backed off, and its CPU */
	_Alignas(2 * CACHE_LINE) struct job job;
	_Alignas(4096) char records[];
};

/* Each side writes its own, unless a comment says otherwise. */
struct peer_side {
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t slots_used;
	_Atomic uint8_t shards[RING_SLOTS]; /* 1 + the reader's, once the ring is open */
	_Atomic bool has_joined; /* so it will find what is written to it */
	/* 1, or 2 if urgent; set by the other side, and cleared by this side's thread. */
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t rung;
	struct guard guards[RING_SLOTS][2]; /* of the rings that it writes, by end */
};

/* Side 0 is the one that accepted the connection. The rings follow, by turns of either side. */
struct peer_memory {
	struct peer_side sides[2];
	_Alignas(4096) char rings[];
};

/* The first rings may be large. The rest lie in a segment, which few peers ever need. */
#define FIRST_SLOTS SHARDS
#define RING_STRIDE_BYTES(bytes) (sizeof(struct ring_memory) + (bytes) + RING_SLACK_BYTES)
#define PEER_MEMORY_BYTES                                                       \
	align_up(sizeof(struct peer_memory) +                                   \
			 RING_STRIDE_BYTES(LARGE_RING_BYTES) * 2 * FIRST_SLOTS, \
		 64 * KIB)
#define MORE_RINGS_BYTES (RING_STRIDE_BYTES(SMALL_RING_BYTES) * 2 * (RING_SLOTS - FIRST_SLOTS))

enum peer_state { PEER_CLOSED, PEER_CALLING, PEER_READY };
enum cross_state { CROSS_UNTRIED, CROSS_WORKS, CROSS_REFUSED };

/* What is not atomic changes under the node's lock. */
struct peer {
	struct tables *tables;
	struct heap_view heap;
	struct peer_side *mine, *theirs;
	uint32_t ring_bytes;
	bool is_self;
	bool same_pids; /* the peer's process and thread ids mean the same here */
	bool sees_threads; /* by `proc_fd` or by our own /proc */
	_Atomic bool broken; /* dead or talking nonsense; the progress thread will close it */
	_Atomic bool cannot_assist;
	_Atomic enum cross_state cross;
	_Atomic uint64_t awaited_since_ns; /* by a datagram, before it had joined; or 0 */
	_Atomic uint32_t asked_cq; /* 1 + the last whose channel we asked for */
	struct mapping *_Atomic mappings;
	/* While calling: who listens, and descriptors held so that those of the welcome find room.
	 */
	pid_t listener_pid;
	int spare_fds[CONTROL_FDS];
	unsigned int spare_count;
	struct peer_channels *channels; /* NULL until one is lent, either way */
	/* What follows outlives a connection, since a poll may be looking at it without a lock. */
	enum peer_state state;
	uint32_t number;
	struct list link; /* among the ready ones */
	struct watcher socket;
	int proc_fd; /* its folder in a /proc that is not ours, or -1 */
	uint64_t redial_ns, calling_since_ns, rebuffed_since_ns;
	bool is_unwilling; /* it has turned our calls away for too long to be just busy */
	bool is_other_user;
	struct peer_memory *memory;
	struct segment more_rings;
	/* By our shard and then theirs, under our shard's lock. */
	struct outbox *outboxes[SHARDS][SHARDS];
	struct inbox *_Atomic inboxes[RING_SLOTS]; /* each under its shard's lock */
};

extern __attribute__((visibility("hidden"))) struct peer *peers[NODE_SLOTS];
extern struct list ready_peers;

#define for_each_peer(peer)                                                            \
	for (struct peer * (peer) = container_of(ready_peers.next, struct peer, link); \
	     &(peer)->link != &ready_peers;                                            \
	     (peer) = container_of((peer)->link.next, struct peer, link))

/* The ring in that slot of the side that writes it; NULL if addresses are short. */
struct ring_memory *peer_ring(struct peer *peer, const struct peer_side *writer, uint32_t slot);

static inline uint32_t peer_ring_bytes(const struct peer *peer, uint32_t slot)
{
	return slot < FIRST_SLOTS ? peer->ring_bytes : SMALL_RING_BYTES;
}

static inline uint32_t side_slots_used(struct peer_side *side)
{
	return min_u32(atomic_load(&side->slots_used), RING_SLOTS);
}

/* These need the node's lock. The first makes the entry if need be; NULL if memory is short. */
struct peer *peer_entry(uint32_t number);
/* Brings a peer into service. It may be this node itself. */
bool peer_establish(struct peer *peer, int tables_fd, int memory_fd, uint32_t ring_bytes,
		    unsigned int side);
/* Returns the descriptor of memory for a new pair of peers, or -1. */
int peer_make_memory(void);
void peer_free_spares(struct peer *peer);
void peer_close(struct peer *peer);
void peers_free(bool mapped);

/* Leaves the peer to be closed when no request is in the middle of a step. */
void peer_break(struct peer *peer);

static inline bool peer_lives(struct peer *peer)
{
	if (likely(tables_owner_lives(peer->tables)))
		return true;
	peer_break(peer);
	return false;
}

/*
 * Makes sure that the peer will look at its rings: within a tick, or at once if `urgent`. `cq` is
 * one whose channel we should like to fire ourselves next time, or NO_INDEX.
 */
void peer_call(struct peer *peer, bool urgent, uint32_t cq);
