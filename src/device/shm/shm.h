/*
 * The shared-memory link, as the rest of the device sees it. It joins the processes of one host.
 * Callers hold the node's lock unless a comment says otherwise.
 */
#pragma once
#include "device/core/tables.h"

struct cq;
struct extents;
struct qp;
struct send_wqe;

/* rendezvous.c: takes a node number and listens for peers. Returns 0 or an errno. */
int shm_start(void);
void shm_stop(void);
/* In a forked child, which has the descriptors but not the mappings. */
void shm_forget(void);

/* route.c: the QP has been given a path, or has stopped sending. */
void shm_attach(struct qp *qp);
void shm_detach(struct qp *qp);
/* path.c: the QP's path or its state of migration has changed, perhaps in mid-request. */
void shm_change_path(struct qp *qp);
/* Whether part of the request at sq.next has been sent. */
bool shm_is_midway(const struct qp *qp);

/* requester.c: carries out what it can of the send queue. True if anything moved. */
bool shm_advance(struct qp *qp);

/* datagram.c: returns STEP_*. */
int shm_send_datagram(struct qp *qp, const struct send_wqe *wqe, const struct extents *local);

/*
 * guard.c: call this before withdrawing a key or a QP, and shm_revoke() after. It takes in every
 * SEND that its sender counts as complete; later ones wait to hear how they fared. That is
 * dear, and `reliably` may be false if no reliable SEND can be concerned.
 */
void shm_settle(bool reliably);
/* Returns when no peer can touch memory whose key or QP has been withdrawn. */
void shm_revoke(void);
/* The same where only that key has been, so that copies under others need not be waited for. */
void shm_revoke_key(uint32_t key);

/* inbox.c: takes in records until `cq` holds `wanted` completions. */
void shm_receive(struct cq *cq, uint32_t wanted);
/* Takes in all that has arrived. True if there was anything. */
bool shm_receive_all(void);
/* Takes in what this node has sent to itself, which nobody else will. */
void shm_receive_own(void);
/* Takes in what the polling program has not touched since the last call. */
void shm_receive_neglected(void);
/* Sends answers that were owed and closes dead links. True if some of that remains. */
bool shm_retry(bool *moved);
/* A sender has asked to be told of the next receive. */
void shm_wake_waiter(struct shared_rq *rq);

/*
 * courtesy.c, without the lock: this thread has polled in vain for that many spells in a row. True
 * if it is taking turns with a peer on one CPU, so that the next spell had better be short.
 */
bool shm_yield_to_peer(uint32_t spells);

/* Where each link's next record will show. Its memory stays mapped, so no lock is needed. */
extern struct watch_list {
	_Atomic uint32_t count;
	uint32_t turn;
	struct watch {
		_Atomic uint32_t *_Atomic stamp;
		_Atomic uint32_t expected;
		struct link *_Atomic link; /* without the lock, only for its `memory` and atomics */
	} at[NODE_SLOTS];
} watch_list;

/* Each in turn, so that a busy link cannot starve the others. */
static inline struct watch *watch_next(void)
{
	if (++watch_list.turn >= load_relaxed(&watch_list.count))
		watch_list.turn = 0;
	return &watch_list.at[watch_list.turn];
}

/* Without the lock the place may be stale and hold payload by now, which at worst gives a false
 * yes. */
static inline __attribute__((no_sanitize("thread"))) bool watch_has_news(struct watch *watch)
{
	return load_relaxed(load_relaxed(&watch->stamp)) == load_relaxed(&watch->expected);
}

/* Without the lock. */
static inline bool shm_has_news(void)
{
	uint32_t count = load_acquire(&watch_list.count); /* released in link_establish() */

	for (uint32_t i = 0; i < count; i++)
		if (watch_has_news(&watch_list.at[i]))
			return true;
	return false;
}
