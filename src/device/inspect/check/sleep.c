/*
 * Waits that nothing is going to end. A program with one thread is told at once. In one with more,
 * another thread may yet arm, poll or acknowledge, so the wait must first have lasted a while.
 */
#include "device/inspect/check/check.h"
#include "device/inspect/check/threads.h"

#include <fcntl.h>

static bool has_missed_completions(struct cq *cq)
{
	return (load_relaxed(&cq->shared->notify) & CQ_ARMED_ANY) && cq_count(cq) &&
	       !cq_unread_events(cq);
}

static void report_neglect(struct cq *cq, bool missed, const struct stack *stack)
{
	cq->inspected.neglect_is_known = true;
	if (missed)
		reportf(FINDING_MISSED_COMPLETION, stack,
			"The program sleeps on a completion channel while its CQ holds %u "
			"completion%s from before the arming, for which no event comes. Poll the "
			"CQ until it is empty after each ibv_req_notify_cq.",
			cq_count(cq), cq_count(cq) == 1 ? "" : "s");
	else
		reportf(FINDING_UNARMED, stack,
			"The program sleeps on a completion channel, and its CQ, which holds %u "
			"completion%s, is not armed. Call ibv_req_notify_cq %s.",
			cq_count(cq), cq_count(cq) == 1 ? "" : "s",
			cq->completion_events.delivered ? "again after each event" : "first");
}

/* See cq_pace(). A program that polls until the CQ is empty leaves nothing for that event. */
static void check_pacing(struct cq *cq)
{
	if (cq->has_paced && cq_count(cq) &&
	    (int32_t)(cq->paced_until - load_relaxed(&cq->head)) > 0)
		reportf(FINDING_MISSED_COMPLETION, stack_capture(),
			"The program waits for an event while its CQ holds completions from "
			"before the arming. One comes here, as from a card that was still "
			"finishing the burst, but nothing promises it. Poll the CQ until it is "
			"empty after each ibv_req_notify_cq.");
	cq->has_paced = false;
}

static void check_channel(struct channel *channel)
{
	struct cq *missed = NULL, *unarmed = NULL;
	bool armed = false;

	list_for_each(link, &channel->cqs) {
		struct cq *cq = container_of(link, struct cq, channel_link);

		check_pacing(cq);
		/* In this order, since a peer's message turns the one into the other. */
		armed |= cq_is_armed(cq);
		if (cq_unread_events(cq))
			return;
		unarmed = cq;
		missed = has_missed_completions(cq) ? cq : missed;
	}
	if ((!missed && (armed || !unarmed)) || (fcntl(channel->ibv.fd, F_GETFL) & O_NONBLOCK) ||
	    !program_has_one_thread())
		return;
	report_neglect(missed ?: unarmed, missed, stack_capture());
}

void check_sleep(struct ibv_comp_channel *channel)
{
	if (!node_enter(to_channel(channel)->generation))
		return;
	lock_take(&to_channel(channel)->lock);
	check_channel(to_channel(channel));
	lock_drop(&to_channel(channel)->lock);
	node_unlock();
}

/* This also finds those that sleep in poll, select or epoll, where the device is not called. */
void check_sleepers(uint64_t now_ns)
{
	table_for_each(struct cq, cq, &node.cqs) {
		struct inspected_cq *seen = &cq->inspected;
		uint32_t head = load_relaxed(&cq->head);

		if (!cq->ibv.channel || seen->neglect_is_known)
			continue;

		bool armed = cq_is_armed(cq), missed = has_missed_completions(cq);
		bool neglected = missed || (!armed && cq_count(cq) && !cq_unread_events(cq));

		if (!neglected || head != seen->neglected_head || !seen->neglected_since_ns) {
			seen->neglected_since_ns = neglected ? now_ns : 0;
			seen->neglected_head = head;
			continue;
		}
		if ((now_ns - seen->neglected_since_ns < THREADS_TIMEOUT_NS &&
		     !program_has_one_thread()) ||
		    !a_thread_sleeps_on(cq->ibv.channel->fd))
			continue;
		report_neglect(cq, missed, ledger_stack(cq));
	}
}

bool explain_unacknowledged(uint32_t events, bool has_waited)
{
	bool hopeless = program_has_one_thread();

	if (hopeless || has_waited)
		reportf(FINDING_UNACKNOWLEDGED, stack_capture(),
			"The object is being destroyed with %u event%s read and not acknowledged, "
			"which with a card blocks until they are. Call ibv_ack_cq_events, or "
			"ibv_ack_async_event, first.",
			events, events == 1 ? "" : "s");
	return hopeless;
}

void explain_excess_acknowledgements(uint32_t excess)
{
	reportf(FINDING_OVERACKNOWLEDGED, stack_capture(),
		"The program has acknowledged %u event%s more than it has read. With a card, "
		"destroying the object then blocks for ever.",
		excess, excess == 1 ? "" : "s");
}
