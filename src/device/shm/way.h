/*
 * Which way a large message goes. The fastest differs between machines, and on one machine with
 * where the two processes run and whether the peer polls. So each link times the ways on its own
 * traffic, for each kind and size of message, and keeps to the winner for ever longer stretches.
 * This has no clock of its own.
 */
#pragma once
#include <stdbool.h>
#include <stdint.h>

enum way {
	WAY_ALONE, /* one direct copy */
	WAY_SHARED, /* the same, about half of it by the peer */
	WAY_RING, /* two copies, one on each CPU */
	WAY_STREAMED, /* the same, the first of them past the caches */
};

enum way_kind { WAY_OF_SEND, WAY_OF_WRITE, WAY_OF_READ, WAY_KINDS };

/* Up to here there is no choice to make, and up to the second none but the ring's two. */
#define SMALL_MESSAGE_BYTES 2048U
#define RING_ONLY_BYTES 4096U

/* Sizes up to 4 KiB, up to 8 KiB, and so on; the last class has all above 2 MiB. */
#define WAY_SIZE_CLASSES 11U

#define WAY_SHARES 128U

struct way_trial {
	enum { TRIAL_NEW, TRIAL_RESTS, TRIAL_WARMS, TRIAL_TIMES } phase : 8;
	enum way way : 8; /* the one in use */
	enum way holder : 8; /* the winner of the last round, which is timed first */
	enum way leader : 8; /* of this round */
	uint8_t ways; /* as bits: those that there are */
	uint8_t untried; /* as bits */
	uint8_t hopeless; /* as bits: those that sit out the next rounds */
	uint8_t rounds;
	uint8_t wins; /* rounds in a row without a clear defeat of the holder */
	uint8_t share; /* the helper's, of WAY_SHARES */
	uint32_t left; /* messages in this phase */
	uint32_t holder_ns, to_beat_ns; /* for each KiB */
	uint64_t spent_ns, bytes;
};

struct way_trials {
	struct way_trial of[WAY_KINDS][2][WAY_SIZE_CLASSES];
};

/* The trial for such a message. Its `way` is the one to take. */
struct way_trial *trial_for(struct way_trials *trials, enum way_kind kind, bool mapped,
			    uint32_t length);

/* A message has gone the trial's way. `spent_ns` matters only in TRIAL_TIMES. */
void trial_count(struct way_trial *trial, uint32_t length, uint64_t spent_ns);

/*
 * The helper starts later, and its CPU may be the slower or the faster. So its share moves a little
 * with each copy, towards where both end together.
 */
void trial_balance(struct way_trial *trial, bool helper_was_late);
