/* Completion channels. The descriptor counts the events of all its CQs; each CQ counts its own. */
#include "device/verbs/channel.h"

#include "device/core/refusal.h"
#include "device/core/tally.h"
#include "device/verbs/cq.h"
#include "device/verbs/link.h"

#include <poll.h>
#include <stdlib.h>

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

/* It is of the CQ that was served longest ago, which then goes to the back. */
struct ibv_cq *channel_take_event(struct channel *channel)
{
	struct ibv_cq *found = NULL;

	lock_take(&channel->lock);
	list_for_each(link, &channel->cqs) {
		struct cq *cq = container_of(link, struct cq, channel_link);

		if (!cq_unread_events(cq))
			continue;
		cq->completion_events.delivered++;
		stats_add(cq->stats, STATS_CQ_EVENTS, 1);
		list_remove(link);
		list_append(&channel->cqs, link);
		found = &cq->ibv;
		break;
	}
	lock_drop(&channel->lock);
	return found;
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
