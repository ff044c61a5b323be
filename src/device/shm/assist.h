/*
 * Sharing a large copy between both ends. The initiator offers about half as a job and
 * copies the rest. If by then nobody has taken the job it takes it back, so it never depends
 * on a peer that is busy or asleep.
 */
#pragma once
#include "device/shm/guard.h"
#include "device/shm/outbox.h"

enum job_state { JOB_NONE, JOB_OFFERED, JOB_TAKEN, JOB_DONE, JOB_FAILED, JOB_UNABLE };

/* Equally long stretches of the two processes. */
struct offer {
	struct extent local, remote;
	bool writes;
	bool wakes; /* the copy is slow enough to be worth waking the peer's thread for */
};

/* False if no job can be offered just now. */
bool assist_offer(struct outbox *outbox, uint32_t revocations, const struct offer *offer);

static inline enum job_state assist_state(struct outbox *outbox)
{
	return (enum job_state)load_relaxed(&load_relaxed(&outbox->memory)->job.state);
}

/* JOB_NONE if it was taken back, JOB_TAKEN if the helper is still at it, or else how it ended. */
enum job_state assist_collect(struct outbox *outbox);

/* The owner loses interest. It then calls guards_revoke(), which stops a helper. */
void assist_abandon(struct outbox *outbox);

/* The helper's side. */
void assist_serve(struct peer *peer, struct guard *guard, struct job *job);
