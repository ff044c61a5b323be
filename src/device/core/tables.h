/*
 * The tables of a node, in a sparse memfd that its peers map. They hold what a card would know
 * about a process, so that a requester can carry out a request itself while the responder's
 * program does not run. The heap follows them in the file. The owner writes every field, unless a
 * comment says otherwise.
 */
#pragma once
#include "device/core/atomic.h"
#include "device/core/caps.h"

#include <infiniband/verbs.h>
#include <linux/futex.h>

/* How soon a node's progress thread will look at its rings without being called. */
enum attention {
	ATTENTION_ASLEEP, /* never */
	ATTENTION_TICKING,
	ATTENTION_AWAKE, /* it is spinning */
};

/* Whether the program polls a shard, so that a requester can leave requests in the ring. */
enum polling {
	POLLING_NOT,
	POLLING_NOW,
	POLLING_MISSED, /* it seemed to, and a requester has had to take its requests back */
	POLLING_MISSED_LONG, /* the same, found out only by a progress thread */
};

struct shared_shard {
	/* A requester writes the last two values. */
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t polling;
	/* An event loop serves the shard, armed CQs too, and says so before it sleeps. */
	_Atomic bool is_awaited;
};

struct shared_mr {
	_Atomic uint32_t key; /* 0 while free; released after the rest is filled in */
	uint32_t pd;
	uint32_t access;
	_Atomic uint32_t file; /* the id of the mappable memfd that holds it, or 0; or see below */
	uint64_t iova;
	uint64_t length;
	uint64_t address;
	uint64_t file_offset;
};

/* With its index, in place of the file of a region that is split; see verbs/pages.h. */
#define FILE_SPLIT (1U << 31)

struct shared_mw {
	struct shared_mr range; /* its key is 0 unless it is bound */
	uint32_t qp; /* the index of the one QP that may use it, or NO_INDEX */
	uint32_t last_key; /* whether or not it is still bound; 0 once the window is freed */
};

struct recv_wqe {
	uint64_t wr_id;
	uint32_t capacity_bytes;
	uint32_t num_sge;
	struct ibv_sge sge[];
};

/* Where a receive queue lies in the heap. An SRQ's slots follow its ring and its claims. */
struct rq_shape {
	uint32_t offset_bytes;
	uint32_t slots; /* a power of two */
	uint16_t max_sge;
	uint16_t is_srq;
	uint32_t pd;
};

struct shared_rq {
	/* Receives that messages have used, written by whoever placed the last. An SRQ's may lag.
	 */
	_Alignas(CACHE_LINE) _Atomic uint32_t taken;
	/* Released after the receive is filled in; acquired in rq_peek(). */
	_Atomic uint32_t posted;
	_Atomic uint32_t limit; /* an SRQ's armed limit */
	_Atomic uint32_t waiter; /* set by a sender: the node to wake at the next receive */
};

#define NO_INDEX 0xffffU

/*
 * A status word is an epoch, which changes whenever a slot starts anew, and a state. A QP's also
 * has its state of path migration.
 */
#define STATUS_MIGRATION_SHIFT 8

static inline uint32_t make_status(uint16_t epoch, uint32_t state)
{
	return (uint32_t)epoch << 16 | state;
}

static inline uint16_t status_epoch(uint32_t status)
{
	return (uint16_t)(status >> 16);
}

static inline uint32_t status_state(uint32_t status)
{
	return status & 0xff;
}

static inline enum ibv_mig_state status_migration(uint32_t status)
{
	return (enum ibv_mig_state)(status >> STATUS_MIGRATION_SHIFT & 0xff);
}

/* What identifies an XRC domain across processes: the inode of its file. */
struct xrc_domain {
	uint64_t device, inode;
};

/* Where the completions of a receive queue go. */
struct shared_sink {
	uint16_t cq; /* the CQ's index if it has a channel, else NO_INDEX */
	uint16_t shard;
};

/* Two QPs talk through shared memory only if they have the same, and it is not the wire. */
enum medium { MEDIUM_INFINIBAND, MEDIUM_ROCE, MEDIUM_WIRE };

struct shared_qp {
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t status; /* released after the fields below */
	uint8_t type;
	uint8_t access;
	uint8_t min_rnr_timer;
	uint8_t max_dest_rd_atomic;
	uint32_t pd;
	uint32_t dest_qpn;
	uint32_t rq_psn;
	uint32_t qkey;
	uint16_t srq; /* its index, or NO_INDEX */
	uint8_t medium;
	uint8_t port;
	struct shared_sink sink;
	struct rq_shape shape;
	struct xrc_domain domain;
	uint8_t peer_port; /* where its path leads, or 0 */
	uint8_t path_mtu;
	/* Intel's processors fetch lines in pairs, and every request reads the status. */
	_Alignas(2 * CACHE_LINE) struct shared_rq rq;
	_Atomic uint32_t writes; /* for the peer's checker; see inspect/check/buffers.c */
};

struct shared_srq {
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t status; /* state 1 while it exists */
	struct shared_sink sink; /* of an XRC SRQ */
	struct rq_shape shape;
	struct xrc_domain domain;
	struct shared_rq rq;
};

#define CQ_ARMED_SOLICITED 1U
#define CQ_ARMED_ANY 2U
#define CQ_ARMED (CQ_ARMED_SOLICITED | CQ_ARMED_ANY)
#define CQ_ONE_EVENT 4U

struct shared_cq {
	/* The arming, and above it a count of events. Whoever completes a request fires it. */
	_Alignas(CACHE_LINE) _Atomic uint32_t notify;
	uint32_t channel;
};

/* A QP in a multicast group. */
struct shared_member {
	_Atomic uint32_t qp_num; /* 0 while free; released after the rest is filled in */
	uint16_t lid;
	union ibv_gid gid;
};

struct tables {
	/* A robust futex of the progress thread: the kernel marks it at exit, SIGKILL and exec. */
	_Atomic uint32_t life;
	/* Grows whenever access is withdrawn; see shm/guard.h. */
	_Atomic uint32_t revocations;
	uint64_t nonce; /* tells this process from a later one with the same number */
	uint64_t nonce_address;
	int32_t pid, tid; /* in the owner's PID namespace; tid is the progress thread's */
	int32_t proc_pid; /* as its /proc has it, or 0 */
	_Atomic uint32_t members_used; /* all beyond are free */
	_Atomic uint32_t rings_opened; /* a peer adds one when it has opened a ring to this node */
	_Alignas(2 * CACHE_LINE) _Atomic uint32_t attention;
	struct shared_shard shards[SHARDS];
	struct shared_qp qps[MAX_QP];
	struct shared_srq srqs[MAX_SRQ];
	struct shared_cq cqs[MAX_CQ];
	struct shared_mr mrs[MAX_MR];
	struct shared_mw mws[MAX_MW];
	struct shared_member members[MAX_MEMBERS];
};

static inline bool tables_owner_lives(struct tables *tables)
{
	return !(load_relaxed(&tables->life) & FUTEX_OWNER_DIED);
}
