/*
 * Lending the descriptors of completion channels to peers. A sender that has one wakes the program
 * itself, and not first its thread. Callers hold the node's lock, unless a comment says otherwise.
 */
#pragma once
#include "device/shm/peer.h"
#include "device/verbs/cq.h"

/* A channel's place is its id modulo this. One whose place is taken goes without. */
#define PEER_CHANNELS 256U

struct peer_channels {
	uint32_t lent[PEER_CHANNELS]; /* the ids of ours, or 0 */
	struct {
		uint32_t id; /* or 0 */
		int fd;
	} borrowed[PEER_CHANNELS];
	uint32_t borrowed_count;
};

/* The peer has found that CQ armed, and may fire its channel itself from now on. */
void channels_lend(struct peer *peer, uint32_t cq_index);

/* The channel is being destroyed. */
void channels_recall(const struct channel *channel);

/* For a CONTROL_CHANNEL. Returns `fd` if the caller is to close it, else -1. */
int channels_borrow(struct peer *peer, uint32_t id, int fd);

/* The descriptor of the channel of that CQ of the peer's, or -1; under any shard's lock. */
int channels_borrowed(const struct peer *peer, uint32_t cq_index);

void channels_free(struct peer *peer);
