/*
 * The statistics segment: counters in a memfd that `adverb top` finds among /proc/PID/fd.
 *
 * Each library that links this file has a segment of its own, made when its first record is opened.
 * A forked child starts with none; the records that it inherited stay writable, and private.
 */
#pragma once
#include <stdatomic.h>

#include "base/util.h"

#define STATS_MEMFD_NAME "adverb-stats"
#define STATS_MAGIC UINT64_C(0x7374617473766461)
#define STATS_VERSION 2 /* changes when a field moves or changes its meaning */
#define STATS_CAPACITY 65535
#define STATS_COUNTERS 12
#define STATS_LABEL_BYTES 20
#define STATS_LINK_BYTES 8
#define STATS_PEER_BYTES 56

enum stats_source { STATS_FROM_ENGINE, STATS_FROM_DEVICE };
enum stats_kind { STATS_UNUSED, STATS_CQ, STATS_QP, STATS_POOL, STATS_KINDS };

/* A counter only grows, unless it is called a gauge. */
enum stats_counter {
	STATS_CQ_COMPLETIONS = 0,
	STATS_CQ_BATCHES, /* polls that gave at least one completion */
	STATS_CQ_EMPTY_POLLS,
	STATS_CQ_ERRORS, /* completions with an error status */
	STATS_CQ_EVENTS, /* notifications on the completion channel */

	/* The first four share a cache line, and the rest another: one for each direction. */
	STATS_QP_SENDS = 0, /* work requests of any opcode posted to the send queue */
	STATS_QP_SEND_BYTES,
	STATS_QP_RNR, /* times that the peer had no receive posted */
	STATS_QP_RETRIES,
	STATS_QP_RECEIVES,
	STATS_QP_RECEIVE_BYTES,
	STATS_QP_DROPS,
	STATS_QP_ERRORS,
	STATS_QP_DEBT, /* gauge: receives that wait for a buffer */
	STATS_QP_STALLS, /* sends refused because the queue was full */
	STATS_QP_PORT, /* gauge: the GUID of a software device's port */

	STATS_POOL_BUFFERS = 0, /* gauge */
	STATS_POOL_BUFFER_BYTES, /* gauge */
	STATS_POOL_FREE, /* gauge: buffers that no engine or user holds */
	STATS_POOL_EMPTY, /* times that it ran dry */
};

struct stats_record {
	/* Stored last, with release, when the record is opened; a reader acquires it. */
	_Alignas(CACHE_LINE) _Atomic uint8_t kind;
	uint8_t source;
	bool on_heap;
	union {
		uint32_t id; /* a QP's number; for the others, whatever the owner counts by */
		uint32_t next_unused; /* index + 1, or 0 */
	};
	_Atomic uint32_t serial; /* differs between two uses of one slot */
	char label[STATS_LABEL_BYTES]; /* not terminated when full */
	_Atomic uint64_t counters[STATS_COUNTERS];
	char link[STATS_LINK_BYTES], peer[STATS_PEER_BYTES]; /* of a device's connected QP */
};

struct stats_segment {
	uint64_t magic;
	uint32_t version;
	uint32_t record_bytes;
	_Atomic uint32_t used; /* records beyond this were never opened; stored with release */
	_Atomic uint32_t unlisted; /* records that found no room here */
	_Alignas(2 * CACHE_LINE) struct stats_record records[STATS_CAPACITY];
};

/*
 * A record with all counters zero. Never fails: without a segment, or room in it, the record is one
 * that nobody else sees. `label` is cut to STATS_LABEL_BYTES. Safe from any thread; keeps errno.
 */
struct stats_record *stats_open(enum stats_source source, enum stats_kind kind, uint32_t id,
				const char *label);

/* Safe from any thread; ignores NULL. */
void stats_close(struct stats_record *record);

/* For a caller that opens records under a lock of its own: call this before its pthread_atfork. */
void stats_watch_forks(void);

/* Gives up the segment and its descriptor. Every record must be closed. */
void stats_end(void);

static inline uint64_t stats_get(const struct stats_record *record, enum stats_counter counter)
{
	return atomic_load_explicit(&record->counters[counter], memory_order_relaxed);
}

static inline void stats_set(struct stats_record *record, enum stats_counter counter,
			     uint64_t value)
{
	atomic_store_explicit(&record->counters[counter], value, memory_order_relaxed);
}

/* No locked instruction: two threads that add to one counter at once may lose a count. */
static inline void stats_add(struct stats_record *record, enum stats_counter counter,
			     uint64_t amount)
{
	stats_set(record, counter, stats_get(record, counter) + amount);
}
