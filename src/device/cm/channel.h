/* Event channels: the ids of one rdma_event_channel, and their undelivered events. */
#pragma once
#include "device/cm/id.h"

#include <rdma/rdma_user_cm.h>

/* The values of librdmacm's enum rdma_cm_event_type, whose header clashes with the kernel's. */
enum cm_event_type {
	CM_EVENT_ADDR_RESOLVED = 0,
	CM_EVENT_ADDR_ERROR = 1,
	CM_EVENT_ROUTE_RESOLVED = 2,
	CM_EVENT_CONNECT_REQUEST = 4,
	CM_EVENT_CONNECT_RESPONSE = 5,
	CM_EVENT_CONNECT_ERROR = 6,
	CM_EVENT_UNREACHABLE = 7,
	CM_EVENT_REJECTED = 8,
	CM_EVENT_ESTABLISHED = 9,
	CM_EVENT_DISCONNECTED = 10,
	CM_EVENT_MULTICAST_JOIN = 12,
	CM_EVENT_TIMEWAIT_EXIT = 15,
	CM_EVENT_USER = 18,
	CM_EVENT_INTERNAL = 19,
};

struct cm_channel {
	struct list link; /* for the host */
	int fd;
	struct list ids, events;
};

struct cm_event {
	struct list channel_link, id_link;
	struct cm_id *id;
	struct cm_id *new_id; /* the id that a request made; `id` is then the listener */
	struct rdma_ucm_event_resp report;
};

void channel_init(struct cm_channel *channel, int fd);

/* Queues an event for the caller to complete. NULL if the id gets no events, or memory is short. */
struct cm_event *channel_post(struct cm_id *id, enum cm_event_type type, int status);

/* Copies the parameters and private data of a message into an event, as its receiver sees them. */
void channel_describe(struct cm_event *event, const struct cm_message *message);

/* Takes the oldest event. False if there is none. */
bool channel_take(struct cm_channel *channel, struct rdma_ucm_event_resp *report);

/* Withdraws an undelivered event. */
void channel_discard(struct cm_event *event);

/* Moves an id with its events, and with the ids that those would bring. */
void channel_adopt(struct cm_channel *channel, struct cm_id *id);
