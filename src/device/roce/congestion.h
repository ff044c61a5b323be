/*
 * How many packets a requester keeps in flight, how fast it lets them go, and how long it waits for
 * an acknowledgement.
 *
 * Ordinary networks lose a few packets without being congested, so the window shrinks only when a
 * round loses more than a twentieth, or when the round trip shows a long queue. It grows past the
 * size that a receiver's socket holds only while there is none.
 */
#pragma once
#include "base/clock.h"
#include "base/util.h"

#define MAX_WINDOW_PACKETS 4096U
#define LONG_PATH_NS (2 * NS_PER_MS) /* of a round trip */

struct congestion {
	uint32_t window, threshold; /* it doubles each round below the threshold */
	uint32_t modest_window;
	uint32_t round_acked, round_lost;
	/* Packets that left before the window last shrank; their loss is no news. */
	uint32_t doomed;
	uint32_t wary; /* for so many more packets, a pause is soon taken for another loss */
	uint32_t disorder; /* by how many packets one may be overtaken, and still come */
	bool crowded; /* too many of our packets wait in a queue */
	uint64_t smoothed_rtt_ns, rtt_variation_ns, least_rtt_ns, last_rtt_ns;
	uint64_t paced_until_ns;
	uint32_t backoffs; /* time-outs since the last progress */
	uint32_t unsampled; /* time-outs since the last sample, each of which voids one */
};

void congestion_init(struct congestion *congestion, uint32_t modest_window);
void congestion_acked(struct congestion *congestion, uint32_t packets);
void congestion_sample(struct congestion *congestion, uint64_t rtt_ns);
void congestion_timed_out(struct congestion *congestion);
uint64_t congestion_timeout_ns(const struct congestion *congestion);
void congestion_lost(struct congestion *congestion, uint32_t packets);

/* A packet that was counted as lost has come twice. */
void congestion_found(struct congestion *congestion);

/* The peer has dropped all that followed a lost packet. */
void congestion_went_back(struct congestion *congestion);

/* The round trip is no longer than this. Only once it has been measured. */
void congestion_bound(struct congestion *congestion, uint64_t most_ns);

/* A packet that went again has been acknowledged, which may show the time-out to be long enough. */
void congestion_recovered(struct congestion *congestion, uint64_t took_ns);

/* For the timer alone, until there is a sample. */
void congestion_guess(struct congestion *congestion, uint64_t rtt_ns);

static inline bool congestion_is_measured(const struct congestion *congestion)
{
	return congestion->least_rtt_ns;
}

/* A long path holds more than its queue, so its window cannot leave at once. */
static inline bool congestion_is_paced(const struct congestion *congestion)
{
	return congestion->least_rtt_ns > LONG_PATH_NS;
}

/* On such a path, puts off the next packets until these have had their share of a round trip. */
void congestion_sent(struct congestion *congestion, uint32_t packets, uint64_t now_ns);
