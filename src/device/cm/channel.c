/* Event channels: the ids of one rdma_event_channel, and their undelivered events. */
#include "device/cm/channel.h"

#include "device/cm/host.h"

#include <stdlib.h>

void channel_init(struct cm_channel *channel, int fd)
{
	channel->fd = fd;
	list_init(&channel->ids);
	list_init(&channel->events);
}

static void enqueue(struct cm_channel *channel, struct cm_event *event)
{
	host_announce_event(channel, list_empty(&channel->events));
	list_append(&channel->events, &event->channel_link);
}

static void dequeue(struct cm_channel *channel, struct cm_event *event)
{
	list_remove(&event->channel_link);
	if (list_empty(&channel->events))
		host_clear_readable(channel);
}

struct cm_event *channel_post(struct cm_id *id, enum cm_event_type type, int status)
{
	struct cm_event *event = id->cookie ? calloc(1, sizeof(*event)) : NULL;

	if (!event)
		return NULL;
	event->id = id;
	event->report.uid = id->cookie;
	event->report.id = id_handle(id);
	event->report.event = type;
	event->report.status = (uint32_t)status;
	list_append(&id->events, &event->id_link);
	enqueue(id->channel, event);
	return event;
}

/* Returns its length. */
static uint8_t copy_private_data(uint8_t *data, const struct cm_id *id,
				 const struct cm_message *message)
{
	uint8_t opening_bytes = id_opening_bytes(id, message->kind);

	memcpy(mempcpy(data, message->opening, opening_bytes), message->private_data,
	       cm_private_bytes(message->kind));
	return opening_bytes + cm_private_bytes(message->kind);
}

static void describe_datagram(struct rdma_ucm_ud_param *param, const struct cm_id *id,
			      const struct cm_message *message)
{
	param->qp_num = message->qp_num;
	param->qkey = message->qkey;
	param->private_data_len = copy_private_data(param->private_data, id, message);
}

static void describe_connection(struct rdma_ucm_conn_param *param, const struct cm_id *id,
				const struct cm_message *message)
{
	param->qp_num = message->qp_num;
	/* A program may hand these back to rdma_accept, which refuses more than the device has. */
	param->responder_resources = (uint8_t)min_u32(message->initiator_depth, MAX_RD_ATOMIC);
	param->initiator_depth = (uint8_t)min_u32(message->responder_resources, MAX_RD_ATOMIC);
	param->flow_control = message->flow_control;
	param->retry_count = message->retry_count;
	param->rnr_retry_count = message->rnr_retry_count;
	param->srq = message->srq;
	param->private_data_len = copy_private_data(param->private_data, id, message);
}

void channel_describe(struct cm_event *event, const struct cm_message *message)
{
	if (event && id_is_datagram(event->id))
		describe_datagram(&event->report.param.ud, event->id, message);
	else if (event)
		describe_connection(&event->report.param.conn, event->id, message);
}

void channel_discard(struct cm_event *event)
{
	if (event->new_id) {
		event->new_id->hidden = false;
		event->id->backlog++;
	}
	dequeue(event->id->channel, event);
	list_remove(&event->id_link);
	free(event);
}

bool channel_take(struct cm_channel *channel, struct rdma_ucm_event_resp *report)
{
	if (list_empty(&channel->events))
		return false;

	struct cm_event *event = container_of(channel->events.next, struct cm_event, channel_link);

	*report = event->report;
	event->id->events_reported++;
	channel_discard(event);
	return true;
}

static void move_id(struct cm_channel *channel, struct cm_id *id)
{
	list_remove(&id->link);
	list_append(&channel->ids, &id->link);
	id->channel = channel;
}

void channel_adopt(struct cm_channel *channel, struct cm_id *id)
{
	list_for_each(link, &id->events) {
		struct cm_event *event = container_of(link, struct cm_event, id_link);

		dequeue(id->channel, event);
		enqueue(channel, event);
		if (event->new_id)
			move_id(channel, event->new_id);
	}
	move_id(channel, id);
}
