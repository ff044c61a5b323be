/*
 * Lending the descriptors of completion channels to peers. A sender that has one wakes the program
 * itself, and not first its thread. Callers hold the node's lock.
 */
#pragma once
#include "device/shm/link.h"
#include "device/verbs/cq.h"

/* A channel's place is its id modulo this. One whose place is taken goes without. */
#define LINK_CHANNELS 256U

struct link_channels {
	uint32_t lent[LINK_CHANNELS]; /* the ids of ours, or 0 */
	struct {
		uint32_t id; /* or 0 */
		int fd;
	} borrowed[LINK_CHANNELS];
	uint32_t borrowed_count;
};

void channels_lend(struct link *link, const struct channel *channel);

/* If the CQ is armed, lets the sender fire its channel itself from now on. */
static inline void offer_channel(struct link *link, struct cq *cq)
{
	if (unlikely(cq_is_armed(cq)))
		channels_lend(link, to_channel(cq->ibv.channel));
}

/* The channel is being destroyed. */
void channels_recall(const struct channel *channel);

/* For a CONTROL_CHANNEL. Returns `fd` if the caller is to close it, else -1. */
int channels_borrow(struct link *link, uint32_t id, int fd);

/* The descriptor of the peer's channel, or -1. */
static inline int channels_borrowed(const struct link *link, uint32_t id)
{
	return id && link->channels && link->channels->borrowed[id % LINK_CHANNELS].id == id
		       ? link->channels->borrowed[id % LINK_CHANNELS].fd
		       : -1;
}

void channels_free(struct link *link);
