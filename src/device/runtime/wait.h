/* A thread that has armed a CQ, and now waits: in ibv_get_cq_event, or in an event loop. */
#pragma once
#include "device/core/shard.h"

#include <infiniband/verbs.h>
#include <signal.h>

extern __thread __attribute__((tls_model("initial-exec"))) struct waiter {
	uint32_t shards; /* a bit for each in which it has armed a CQ since it last slept */
	bool has_worked; /* in the present turn of its spin */
	uint32_t spin_skips, spin_penalty;
	uint64_t next_read_ns;
} waiter;

/* One of the locked shard's CQs has been armed, so its program may be about to sleep. */
void wait_note_arming(struct shard *shard);

/* Whether a poll of an armed CQ may leave the sockets to the wait that will follow. */
bool wait_will_read_sockets(struct shard *shard);

/* ppoll or epoll_pwait, on the program's descriptors. A time-out of -1 is none. */
typedef int wait_function(void *descriptors, int64_t timeout_ns, const sigset_t *mask);

/* Does what one call of `wait` does. `mask` may be NULL. */
int wait_in_event_loop(wait_function *wait, void *descriptors, int64_t timeout_ns,
		       const sigset_t *mask);

int wait_for_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **cq_context);
