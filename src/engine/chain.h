/*
 * The work requests that are being gathered for one call to ibv_post_send(). There is one chain for
 * each engine and not for each QP, so that memory follows the work in flight.
 */
#pragma once
#include <adverb/engine.h>

#include "base/util.h"

#define CHAIN_REQUESTS 32
#define REQUEST_SGES_MAX 32
#define REQUEST_INLINE_MAX 1024
#define CHAIN_SGES (CHAIN_REQUESTS + 3 * REQUEST_SGES_MAX)
#define CHAIN_COPY_BYTES (9 * REQUEST_INLINE_MAX)

#define RUN_BYTES_MAX 32

struct chain {
	struct adv_qp *qp; /* meaningful while `count` is not 0 */
	uint32_t count;
	/*
	 * Up to this count the chain is in a run: adv_send() has found that so many short messages
	 * of its QP will fit and need no signal, and looks at nothing else. 0 ends the run.
	 */
	uint32_t run_end;
	uint32_t sge_count;
	uint32_t copied_bytes;
	uint64_t bytes;
	struct ibv_send_wr single; /* for a request that goes alone */
	struct ibv_send_wr requests[CHAIN_REQUESTS]; /* each linked to the next once and for all */
	struct run_slot {
		struct ibv_sge sge; /* points to `bytes` once and for all */
		unsigned char bytes[RUN_BYTES_MAX];
	} run_slots[CHAIN_REQUESTS];
	struct ibv_sge sges[CHAIN_SGES];
	unsigned char copies[CHAIN_COPY_BYTES]; /* inline data whose owner has it back already */
};

static inline void chain_init(struct chain *chain)
{
	for (uint32_t i = 1; i < CHAIN_REQUESTS; i++) {
		chain->requests[i - 1].next = &chain->requests[i];
		chain->run_slots[i].sge.addr = (uintptr_t)chain->run_slots[i].bytes;
	}
}

/* True if the largest request might not fit. */
static inline bool chain_is_full(const struct chain *chain)
{
	return chain->count == CHAIN_REQUESTS || chain->sge_count > CHAIN_SGES - REQUEST_SGES_MAX ||
	       chain->copied_bytes > CHAIN_COPY_BYTES - REQUEST_INLINE_MAX;
}

/* The chain must not be empty. If the device refuses it, its QP fails. */
void chain_post(struct chain *chain);

static inline void chain_flush(struct chain *chain)
{
	if (chain->count)
		chain_post(chain);
}
