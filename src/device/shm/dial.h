/* How nodes find each other. */
#pragma once
#include "device/shm/peer.h"
#include "device/verbs/sq.h"

int peer_dial(struct shard *shard, uint32_t number);

/*
 * Starts to connect to the node if need be, and never waits. Returns 0 if peers[number] is ready,
 * STEP_WAIT if the process is there and has not answered yet, and else CAUSE_NO_PROCESS.
 */
static inline int peer_reach(struct shard *shard, uint32_t number)
{
	struct peer *peer = peers[number];

	if (unlikely(!peer || peer->state != PEER_READY))
		return peer_dial(shard, number);
	if (unlikely(!peer_lives(peer)))
		return CAUSE_NO_PROCESS;
	return likely(load_acquire(&peer->theirs->has_joined)) ? 0 : STEP_WAIT;
}

void shm_stop(bool in_child);
