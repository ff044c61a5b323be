/*
 * The RDMA resources of a flow.
 *
 * The engine waits. The QPs and their requests are plain verbs, since a stock qperf, an alternate
 * path, and one buffer for all receives each need what the engine's QPs hide. So is a spinning
 * poll, so that its figures are the device's alone, as perftest's are.
 */
#pragma once
#include <adverb/engine.h>

#include "common/qp_states.h"
#include "perf/flow.h"
#include "perf/protocol/qperf.h"
#include "perf/verbs/path.h"

#define GRH_BYTES 40
#define ATOMIC_BYTES 8

/* A wr_id is one of these bits or none, the lane, and a receive's slot or the count of requests. */
#define RECEIVE_ID (UINT64_C(1) << 47)
#define CREDIT_ID (UINT64_C(1) << 46)
#define LANE_SHIFT 32

/* A test's `operation`. Its `transport` is an enum adv_transport. */
enum verbs_operation {
	VERBS_SEND,
	VERBS_WRITE,
	VERBS_WRITE_POLLED, /* the target watches its memory */
	VERBS_READ,
	VERBS_COMPARE_SWAP,
	VERBS_FETCH_ADD,
};

/* Registered memory, in slots of one message. Unless data are checked, all lanes share one slot. */
struct verbs_area {
	uint8_t *data; /* the first slot; NULL if this side needs none */
	uint32_t lkey, rkey;
	struct adv_pool *pool;
	struct adv_buffer *buffer;
	void *heap;
	struct ibv_mr *mr;
};

/* One QP and what it has carried, in all rounds. */
struct verbs_lane {
	struct ibv_qp *qp;
	uint64_t posted, signalled, completed, received;
	struct ibv_send_wr request; /* the next one */
	struct ibv_sge sge;
	uint32_t index;
	size_t offset; /* of its slots, in either area and in the peer's */
	uint64_t remote_address;
	struct ibv_ah *ah; /* UD */
	struct ibv_qp *target; /* XRC's receiving half */
	struct ibv_srq *srq; /* XRC */
	struct adv_qp *dialled; /* `qp`, as the engine knows it for the connection manager */

	/* With `credits`: how many receives the peer is known to have posted, and where it says so.
	 */
	uint64_t credit, credit_address;
	uint32_t credit_rkey;
	bool asks_for_credit;
};

/* Counts of receives, little-endian: this side's, which the peer READs, and the peer's. */
struct verbs_credit {
	uint64_t granted, fetched;
};

struct verbs_link {
	struct perf_flow *flow;
	struct adv_engine *engine;
	struct ibv_cq *cq;
	bool spins; /* on a CQ of its own, which is not the engine's */
	struct verbs_lane *lanes;
	uint32_t lane_count, next_lane;
	enum adv_transport transport;
	enum verbs_operation operation;
	enum ibv_wr_opcode opcode;
	bool checks; /* the contents of every message */
	bool tagged; /* messages may be lost, so an immediate says which one this is */
	bool receives;
	uint16_t stock_lid; /* the one that a stock qperf has named, and has not proved */
	uint32_t depth, signal_every, receive_depth;
	uint32_t slots; /* of each lane */
	size_t stride;
	uint64_t wait_ns;
	struct verbs_area source, sink;
	struct verbs_credit *credits; /* for each lane; only in a stream of SENDs on iWARP */
	int error; /* the first that a handler met */

	/* Of a ping-pong. */
	bool answered;
	uint32_t tag;
	uint8_t heard; /* the last byte of the sink, when it last changed */
	struct verbs_lane *owed; /* where an answer is due */

	struct adv_device *device;
	const struct adv_device_info *info;
	struct verbs_path path;
	struct ibv_mr *credit_mr;
	struct ibv_xrcd *xrcd;
	uint32_t inline_bytes;
	bool migrated;
};

static inline bool verbs_is_atomic(const struct verbs_link *link)
{
	return link->operation >= VERBS_COMPARE_SWAP;
}

/* The key of a message's pattern. */
static inline uint64_t verbs_key(uint64_t lane, uint32_t number)
{
	return lane << 32 | number;
}

/* link.c: a driver's `open` and `close`. */
int verbs_open(struct perf_flow *flow);
void verbs_close(struct perf_flow *flow);

/* memory.c */
int verbs_open_memory(struct verbs_link *link);
void verbs_close_memory(struct verbs_link *link);

/* lane.c */
int verbs_create_lane(struct verbs_link *link, struct verbs_lane *lane);
void verbs_destroy_lane(struct verbs_lane *lane);

/* connect.c */
int verbs_connect_lane(struct verbs_link *link, struct verbs_lane *lane);
/* Moves every QP to its alternate path, if --migrate asks for that and the time has come. */
int verbs_migrate_if_due(struct verbs_link *link);

/* cm.c: the same through the connection manager. */
int verbs_open_device_by_cm(struct verbs_link *link);
int verbs_connect_by_cm(struct verbs_link *link, struct verbs_lane *lane);

/* iwarp.c. On another kind of device the first three do nothing. */
int verbs_adapt_to_iwarp(struct verbs_link *link);
int verbs_open_credits(struct verbs_link *link);
void verbs_close_credits(struct verbs_link *link);
void verbs_grant_credit(struct verbs_link *link, const struct verbs_lane *lane);
/* Starts a READ of the peer's count, if little credit is left and none is under way. */
int verbs_ask_for_credit(struct verbs_link *link, struct verbs_lane *lane);
void verbs_take_credit(struct verbs_link *link, struct verbs_lane *lane);

/* traffic.c: the completion handler, and drivers' `run`. */
void verbs_complete(void *link, const struct ibv_wc *completion);
int verbs_post_receive(struct verbs_link *link, struct verbs_lane *lane, uint32_t slot);
int verbs_run_stream(struct perf_flow *flow);
int verbs_run_ping_pong(struct perf_flow *flow);
int verbs_run_polled(struct perf_flow *flow);
