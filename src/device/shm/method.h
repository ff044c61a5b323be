/*
 * Which copy method a message of more than one record takes. The fastest differs between machines,
 * and on one machine with where the two processes run and whether the peer polls. So each ring
 * times the methods on its own traffic, for each kind and size of message, and keeps to the winner
 * for ever longer stretches. This has no clock of its own. ADVERB_COPY pins one method instead.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum method {
	METHOD_ALONE, /* one direct copy */
	METHOD_SHARED, /* the same, about half of it by the peer */
	METHOD_RING, /* two copies, one on each CPU */
	METHOD_STREAMED, /* the same, the first of them past the caches */
};

/* Only a SEND or a WRITE to a target that polls has the choice of the ring. */
enum probe_kind { PROBE_OF_POLLED, PROBE_OF_UNPOLLED, PROBE_OF_READ, PROBE_KINDS };

/* Sizes up to 32 KiB, up to 64 KiB, and so on; the last class has all above 2 MiB. */
#define PROBE_SIZE_CLASSES 8U

#define COPY_SHARES 128U

struct probe {
	enum { PROBE_NEW, PROBE_RESTS, PROBE_WARMS, PROBE_TIMES } phase : 8;
	enum method method : 8; /* the one in use */
	enum method holder : 8; /* the winner of the last round, which is timed first */
	enum method leader : 8; /* of this round */
	uint8_t methods; /* as bits: those that there are */
	uint8_t untried; /* as bits */
	uint8_t hopeless; /* as bits: those that sit out the next rounds */
	uint8_t rounds;
	uint8_t wins; /* rounds in a row without a clear defeat of the holder */
	uint8_t share; /* the helper's, of COPY_SHARES */
	uint32_t left; /* messages in this phase */
	uint32_t holder_ns, to_beat_ns; /* for each KiB */
	uint64_t spent_ns, bytes;
};

struct probes {
	struct probe of[PROBE_KINDS][2]
		       [PROBE_SIZE_CLASSES]; /* and by whether the memory is mapped */
};

/* The probe for such a message. Its `method` is the one to take. */
struct probe *probe_for(struct probes *probes, enum probe_kind kind, bool mapped, uint32_t length);

/* A message has gone the probe's method. `spent_ns` matters only in PROBE_TIMES. */
void probe_count(struct probe *probe, uint32_t length, uint64_t spent_ns);

/*
 * The helper starts later, and its CPU may be the slower or the faster. So its share moves a little
 * with each copy, towards where both end together.
 */
void probe_balance(struct probe *probe, bool helper_was_late);
