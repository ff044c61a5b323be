/* Sharing a large copy between both ends. */
#include "device/shm/assist.h"

#include "base/clock.h"
#include "device/shm/region.h"

/* Both parts take about as long, so a short spin usually sees the end. */
#define COLLECT_SPIN_NS (100 * NS_PER_US)

bool assist_offer(struct link *link, uint32_t revocations, const struct offer *offer)
{
	struct job *job = &link->mine->job;
	struct ring_writer *ring = &link->tx;

	/* Offers to a stopped peer must not fill the ring. */
	if (link->cannot_assist || link->job_is_out || load_acquire(&job->state) == JOB_TAKEN ||
	    (ring->tail > ring->bytes / 4 &&
	     !ring_has_consumed(ring, ring->tail - ring->bytes / 4)))
		return false;
	/* Only a peer that has seen the last offer is likely to be polling. */
	if (!offer->wakes && !ring_has_consumed(ring, link->offer_mark))
		return false;

	struct record *record = ring_reserve(ring, 0);

	job->pulls = offer->writes;
	job->initiator = offer->local;
	job->helper = offer->remote;
	job->initiator_revocations = load_relaxed(&node.tables->revocations);
	job->helper_revocations = revocations;
	store_release(&job->state, JOB_OFFERED);
	link->job_is_out = true;
	record->kind = RECORD_JOB;
	ring_publish(ring, record, 0);
	link->offer_mark = ring->tail;
	if (offer->wakes)
		link_call(link, false);
	return true;
}

static uint32_t take_back(struct job *job)
{
	uint32_t state = JOB_OFFERED;

	return atomic_compare_exchange_strong(&job->state, &state, JOB_NONE) ? JOB_NONE : state;
}

enum job_state assist_collect(struct link *link)
{
	struct job *job = &link->mine->job;
	uint32_t state = take_back(job);

	for (uint64_t start_ns = clock_now_ns();
	     state == JOB_TAKEN && clock_now_ns() - start_ns < COLLECT_SPIN_NS; cpu_relax())
		state = load_acquire(&job->state);
	if (state != JOB_TAKEN)
		link->job_is_out = false;
	link->cannot_assist |= state == JOB_UNABLE;
	return (enum job_state)state;
}

void assist_abandon(struct link *link)
{
	take_back(&link->mine->job);
	link->job_is_out = false;
}

static enum job_state work(struct link *link, const struct job *job)
{
	const struct extent there = job->initiator, here = job->helper;
	struct warrant warrant = { job->initiator_revocations, 0 };
	bool pulls = job->pulls;
	struct cross_call call;

	/* The initiator checked our memory; that holds while we have revoked nothing. */
	if (!guard_nothing_revoked_since(job->helper_revocations) || there.length != here.length)
		return JOB_FAILED;

	char *theirs = here.region ? mapping_of(link, &there) : NULL;
	char *ours = theirs ? region_bytes(&here) : NULL;

	if (ours)
		return guard_copy(link, warrant, pulls ? ours : theirs, pulls ? theirs : ours,
				  here.length, 0) == COPY_DONE
			       ? JOB_DONE
			       : JOB_FAILED;
	if (!guard_can_cross(link))
		return here.region && there.region ? JOB_FAILED : JOB_UNABLE;
	cross_call_init(&call, !pulls);
	cross_call_add(&call, extent_bytes(&here), there.address, here.length, 0);
	return guard_cross(link, warrant, &call) == COPY_DONE ? JOB_DONE : JOB_FAILED;
}

void assist_serve(struct link *link)
{
	struct job *job = &link->theirs->job;
	uint32_t offered = JOB_OFFERED;

	if (atomic_compare_exchange_strong(&job->state, &offered, JOB_TAKEN))
		store_release(&job->state, work(link, job));
}
