/* Completion channels. */
#pragma once
#include "device/verbs/context.h"

struct channel {
	struct ibv_comp_channel ibv;
	uint32_t id; /* never 0, never reused: peers keep the descriptor under it */
	uint32_t generation;
	struct lock lock; /* for `cqs`; it is taken after the node's */
	struct list cqs;
	_Atomic uint32_t plain_reads; /* until its descriptor is next asked whether it blocks */
};

static inline struct channel *to_channel(struct ibv_comp_channel *channel)
{
	return container_of(channel, struct channel, ibv);
}

static inline bool notify_wants(uint32_t notify, bool solicited)
{
	return notify & (solicited ? CQ_ARMED : CQ_ARMED_ANY);
}

/* Disarms the CQ and counts an event, or else updates `notify`. Safe from any process. */
static inline bool notify_fire(struct shared_cq *cq, uint32_t *notify)
{
	return atomic_compare_exchange_weak(&cq->notify, notify,
					    (*notify & ~CQ_ARMED) + CQ_ONE_EVENT);
}

struct ibv_comp_channel *channel_create(struct ibv_context *context);
int channel_destroy(struct ibv_comp_channel *channel);
/* For a count that has been taken from the descriptor. NULL if that was left over. */
struct ibv_cq *channel_take_event(struct channel *channel);
void channel_ack_events(struct ibv_cq *cq, unsigned int count);

/* Signals any event that a peer counted and died before signalling. Needs the node's lock. */
void channels_recover(void);
