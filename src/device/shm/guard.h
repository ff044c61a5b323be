/*
 * Touching a peer's memory so that it can always take the memory back, even from a process that is
 * stopped in the middle of a copy.
 *
 * A requester reads the peer's count of revocations, checks keys and QP, and passes the count in.
 * The copy shows itself in its ring's guard and compares the count again. The owner withdraws a
 * key, raises the count and looks at the guards: it waits for a copy however long that runs, and
 * one that is stopped can do no more harm. A cross-memory call that has not entered the kernel
 * reads its addresses from the guard, where the owner clears them; a mapped copy is a restartable
 * sequence, which the kernel sends back to the comparison whenever the thread has been off its CPU.
 */
#pragma once
#include "device/shm/peer.h"

enum copy_result {
	COPY_DONE,
	COPY_STALE, /* something was revoked, or the peer has gone: check again */
	COPY_REFUSED, /* the kernel does not allow it for this peer */
	COPY_FAULT, /* registered memory is no longer there, at one end or the other */
};

/* What a copy relies on. */
struct warrant {
	uint32_t revocations; /* the peer's count, from before the checks */
	uint32_t key; /* if all of the copy is under one; the end of others does not wait for it */
};

static inline uint32_t guard_revocations(const struct peer *peer)
{
	return load_acquire(&peer->tables->revocations);
}

/* Returns when no peer can touch memory by that key, or with 0 by any that has been withdrawn. */
void guards_revoke(uint32_t key);

/* This process's or thread's number in its /proc, by the link of that name; 0 if there is none. */
int32_t proc_id(const char *path);

bool guard_can_map(void);
bool guard_can_cross(struct peer *peer);

/* Two lists of the same total length. */
struct cross_call {
	bool writes;
	uint32_t local_count, remote_count;
	size_t bytes; /* afterwards, how many were copied */
	struct iovec local[2 * GUARD_IOVECS], remote[GUARD_IOVECS];
};

static inline void cross_call_init(struct cross_call *call, bool writes)
{
	call->writes = writes;
	call->local_count = call->remote_count = 0;
	call->bytes = 0;
}

/* Adds a range, whose last `tail_bytes` are stored after the rest. */
void cross_call_add(struct cross_call *call, void *local, uint64_t remote, uint32_t bytes,
		    uint32_t tail_bytes);

enum copy_result guard_cross(struct peer *peer, struct guard *guard, struct warrant warrant,
			     struct cross_call *call);

/* One of `to` and `from` is in a mapping. The last `tail_bytes` are stored after the rest. */
enum copy_result guard_copy(struct peer *peer, struct guard *guard, struct warrant warrant,
			    char *to, const char *from, uint32_t bytes, uint32_t tail_bytes);

/* `value` is the operand to add or compare with, and becomes the word's old value. */
enum copy_result guard_atomic(struct peer *peer, struct guard *guard, uint32_t revocations,
			      uint32_t opcode, void *word, uint64_t *value, uint64_t swap);
