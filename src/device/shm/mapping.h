/*
 * Peers' mappable files; see verbs/backing.h. A requester asks for the descriptor when it first
 * needs it, and uses another method meanwhile.
 */
#pragma once
#include "device/shm/peer.h"

/* Where the peer's memory is mapped here, or NULL if it is not, or not yet. */
char *mapping_of(struct peer *peer, const struct extent *extent);

/* The rest needs the node's lock. */
void mappings_free(struct peer *peer, bool mapped);
/* A file of ours has gone. */
void mappings_recall(uint32_t id);
/* False if the message is not about files. */
bool mappings_take_control(struct peer *peer, const struct control *control, int fd);
