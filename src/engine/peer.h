/* The inside of a datagram peer. */
#pragma once
#include <adverb/engine.h>

#include "base/list.h"

struct adv_peer {
	struct ibv_ah *ah;
	uint32_t qp_number;
	uint32_t qkey;
	uint32_t references; /* the user's, a QP's whose default it is, and outstanding requests' */
	struct adv_engine *engine;
	struct list node;
};

void peer_free(struct adv_peer *peer);

/* Calls the handlers of the peers that threads have made, or with `all` will. Returns how many. */
uint32_t peer_lookups_finish(struct adv_engine *engine, bool all);
