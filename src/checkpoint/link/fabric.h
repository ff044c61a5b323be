/* The RDMA resources that client and server set up alike. */
#pragma once
#include <adverb/engine.h>

#include "checkpoint/format/bounds.h"
#include "checkpoint/link/cipher.h"

#define POOL_BYTES_MAX (1024 * MIB)

struct fabric {
	struct adv_device *device;
	struct adv_pool *messages, *chunks;
	struct adv_engine *engine;
	int engine_fd;
	uint32_t message_count, chunk_count;
};

struct fabric_plan {
	const char *device; /* or else the one on the way to `host`, or else the first */
	const char *host;
	uint32_t messages, messages_min;
	uint64_t pool_bytes;
	uint32_t chunk_access;
};

/* Each pool is halved until it can be registered. Close it whatever the outcome. */
int fabric_open(struct fabric *fabric, const struct fabric_plan *plan);
void fabric_close(struct fabric *fabric);

/*
 * How long all beneath a client's time-out must bear silence. After a pause, a transport that backs
 * off can need as long again to retransmit.
 */
uint64_t fabric_silence_ns(uint64_t timeout_ns);

/* Creates one of a connection's QPs, with the options that both ends share added. */
int fabric_add_lane(struct fabric *fabric, struct adv_qp_options *options, uint64_t silence_ns,
		    struct adv_qp **qp);

/* Seals an encoded message in place, and posts it. -EAGAIN as for adv_send(). */
int fabric_send(struct adv_qp *qp, struct cipher *cipher, uint8_t *message, size_t size);
