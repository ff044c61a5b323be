/* Sharing a large copy between both ends. */
#include "device/shm/assist.h"

#include "base/clock.h"
#include "device/shm/mapping.h"
#include "device/verbs/backing.h"

/* Both parts take about as long, so a short spin usually sees the end. */
#define COLLECT_SPIN_NS (100 * NS_PER_US)

bool assist_offer(struct outbox *outbox, uint32_t revocations, const struct offer *offer)
{
	struct job *job = &load_relaxed(&outbox->memory)->job;
	struct ring_writer *ring = &outbox->ring;

	/* Offers to a stopped peer must not fill the ring. */
	if (load_relaxed(&outbox->peer->cannot_assist) || outbox->job_is_out ||
	    load_acquire(&job->state) == JOB_TAKEN ||
	    (ring->tail > ring->bytes / 4 &&
	     !ring_has_consumed(ring, ring->tail - ring->bytes / 4)))
		return false;
	/* Only a peer that has seen the last offer is likely to be polling. */
	if (!offer->wakes && !ring_has_consumed(ring, outbox->offer_mark))
		return false;

	struct record *record = ring_reserve(ring, 0);

	if (!record)
		return false;
	job->pulls = offer->writes;
	job->initiator = offer->local;
	job->helper = offer->remote;
	job->initiator_revocations = load_relaxed(&node.tables->revocations);
	job->helper_revocations = revocations;
	store_release(&job->state, JOB_OFFERED);
	outbox->job_is_out = true;
	record->kind = RECORD_JOB;
	record->flags = 0;
	ring_publish(ring, record, 0);
	outbox->offer_mark = ring->tail;
	if (offer->wakes)
		peer_call(outbox->peer, load_relaxed(&outbox->reader->polling) != POLLING_NOW,
			  NO_INDEX);
	return true;
}

static uint32_t take_back(struct job *job)
{
	uint32_t state = JOB_OFFERED;

	return atomic_compare_exchange_strong(&job->state, &state, JOB_NONE) ? JOB_NONE : state;
}

enum job_state assist_collect(struct outbox *outbox)
{
	struct job *job = &load_relaxed(&outbox->memory)->job;
	uint32_t state = take_back(job);

	for (uint64_t start_ns = clock_now_ns();
	     state == JOB_TAKEN && clock_now_ns() - start_ns < COLLECT_SPIN_NS; cpu_relax())
		state = load_acquire(&job->state);
	if (state != JOB_TAKEN)
		outbox->job_is_out = false;
	if (state == JOB_UNABLE)
		store_relaxed(&outbox->peer->cannot_assist, true);
	return (enum job_state)state;
}

void assist_abandon(struct outbox *outbox)
{
	take_back(&load_relaxed(&outbox->memory)->job);
	outbox->job_is_out = false;
}

static enum job_state work(struct peer *peer, struct guard *guard, const struct job *job)
{
	const struct extent there = job->initiator, here = job->helper;
	struct warrant warrant = { job->initiator_revocations, 0 };
	bool pulls = job->pulls;
	struct cross_call call;

	/* The initiator checked our memory; that holds while we have revoked nothing. */
	if (atomic_load(&node.tables->revocations) != job->helper_revocations ||
	    there.length != here.length)
		return JOB_FAILED;

	char *theirs = here.file ? mapping_of(peer, &there) : NULL;
	char *ours = theirs ? file_bytes(&here) : NULL;

	if (ours)
		return guard_copy(peer, guard, warrant, pulls ? ours : theirs,
				  pulls ? theirs : ours, here.length, 0) == COPY_DONE
			       ? JOB_DONE
			       : JOB_FAILED;
	if (!guard_can_cross(peer))
		return here.file && there.file ? JOB_FAILED : JOB_UNABLE;
	cross_call_init(&call, !pulls);
	cross_call_add(&call, extent_bytes(&here), there.address, here.length, 0);
	return guard_cross(peer, guard, warrant, &call) == COPY_DONE ? JOB_DONE : JOB_FAILED;
}

void assist_serve(struct peer *peer, struct guard *guard, struct job *job)
{
	uint32_t offered = JOB_OFFERED;

	if (atomic_compare_exchange_strong(&job->state, &offered, JOB_TAKEN))
		store_release(&job->state, work(peer, guard, job));
}
