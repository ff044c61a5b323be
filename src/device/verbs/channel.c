/* Completion channels. The descriptor counts the events of all its CQs; each CQ counts its own. */
#include "device/verbs/channel.h"

#include "base/clock.h"
#include "base/settings.h"
#include "device/core/refusal.h"
#include "device/core/tally.h"
#include "device/verbs/cq.h"
#include "device/verbs/link.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#define DEFAULT_SPIN_US 50U
#define MOST_SPIN_SKIPS 256U

struct ibv_comp_channel *channel_create(struct ibv_context *context)
{
	static _Atomic uint32_t last_id;
	struct channel *channel = alloc_apart(sizeof(*channel));

	if (!channel)
		return NULL;
	*channel = (struct channel){ .ibv = { .context = context, .fd = tally_open() } };
	if (channel->ibv.fd < 0) {
		free(channel);
		return NULL;
	}
	channel->id = atomic_fetch_add(&last_id, 1) + 1;
	channel->generation = node.generation;
	channel->spin_ns = setting_number(SETTING_EVENT_SPIN, DEFAULT_SPIN_US) * NS_PER_US;
	list_init(&channel->cqs);
	return &channel->ibv;
}

int channel_destroy(struct ibv_comp_channel *ibv)
{
	node_lock();

	bool used = ibv->refcnt;

	if (!used)
		links_call(forget_channel, to_channel(ibv));
	node_unlock();
	if (used)
		return failure(refusal(EBUSY, "CQs still use the channel; destroy them first"));
	close(ibv->fd);
	free(to_channel(ibv));
	return 0;
}

/* The CQ with an event that was served longest ago, which then goes to the back. */
static struct cq *take_event(struct channel *channel)
{
	list_for_each(link, &channel->cqs) {
		struct cq *cq = container_of(link, struct cq, channel_link);

		if (!cq_unread_events(cq))
			continue;
		cq->completion_events.delivered++;
		stats_add(cq->stats, STATS_CQ_EVENTS, 1);
		list_remove(link);
		list_append(&channel->cqs, link);
		return cq;
	}
	return NULL;
}

/*
 * A sleep and its wake-up cost as much as a hundred messages, and a reply is often nearer than
 * that. A spin that fails may have kept the peer off this CPU, so those become ever rarer.
 */
static bool spin_for_event(struct channel *channel)
{
	uint32_t skips = load_relaxed(&channel->spin_skips), penalty;
	int fd = channel->ibv.fd;
	bool found;

	if (skips || !channel->spin_ns) {
		store_relaxed(&channel->spin_skips, skips - !!skips);
		return false;
	}
	if ((found = tally_take(fd)) || errno != EAGAIN || (fcntl(fd, F_GETFL) & O_NONBLOCK))
		return found;
	for (uint64_t start_ns = clock_now_ns();
	     !found && clock_now_ns() - start_ns < channel->spin_ns;)
		found = tally_take(fd);
	penalty = load_relaxed(&channel->spin_penalty);
	penalty = found ? penalty / 2 : min_u32(2 * penalty + 1, MOST_SPIN_SKIPS);
	store_relaxed(&channel->spin_penalty, penalty);
	store_relaxed(&channel->spin_skips, found ? 0 : penalty / 2);
	return found;
}

int channel_get_event(struct ibv_comp_channel *ibv, struct ibv_cq **fired, void **cq_context)
{
	struct channel *channel = to_channel(ibv);
	struct cq *cq = NULL;

	if (channel->generation != node.generation) {
		errno = EIO;
		return -1;
	}
	while (!cq) {
		if (!spin_for_event(channel) && tally_wait(ibv->fd))
			return -1;
		lock_take(&channel->lock);
		cq = take_event(channel);
		lock_drop(&channel->lock);
	}
	*fired = &cq->ibv;
	*cq_context = cq->ibv.cq_context;
	return 0;
}

void channel_ack_events(struct ibv_cq *cq, unsigned int count)
{
	events_acknowledge(&to_cq(cq)->completion_events, count);
}

void channels_recover(void)
{
	table_for_each(struct cq, cq, &node.cqs) {
		if (!cq->ibv.channel || !cq_unread_events(cq))
			continue;

		struct pollfd readable = { .fd = cq->ibv.channel->fd, .events = POLLIN };

		if (!poll(&readable, 1, 0))
			tally_add(readable.fd);
	}
}
