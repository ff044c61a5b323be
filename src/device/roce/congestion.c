/* The congestion window and the retransmission timer. */
#include "device/roce/congestion.h"

#define LEAST_WINDOW 4U
#define FIRST_WINDOW 32U
#define SHORTEST_ROUND 128U /* packets; in fewer, a chance loss would look like many */
#define TOLERATED_LOSS 20U /* one in */
#define SHORT_QUEUE_NS NS_PER_MS
#define FIRST_TIMEOUT_NS (4 * NS_PER_MS)
/* A software peer may take a tick to respond, and a needless probe costs only one packet. */
#define LEAST_TIMEOUT_NS (500 * NS_PER_US)
#define WARY_TIMEOUT_NS (60 * NS_PER_US)
#define WARY_PACKETS 1024U
#define MOST_UNSAMPLED 4U
#define MOST_DISORDER 64U
#define PACE_SLACK_NS (2 * NS_PER_MS) /* what a late tick may make up for */
#define LONGEST_BACKOFF_NS (16 * NS_PER_MS)

void congestion_init(struct congestion *congestion, uint32_t modest_window)
{
	modest_window = min_u32(max_u32(modest_window, LEAST_WINDOW), MAX_WINDOW_PACKETS);
	*congestion = (struct congestion){ .window = min_u32(FIRST_WINDOW, modest_window),
					   .threshold = MAX_WINDOW_PACKETS,
					   .modest_window = modest_window };
}

static void shrink_to(struct congestion *congestion, uint32_t window)
{
	congestion->threshold = congestion->window = max_u32(window, LEAST_WINDOW);
}

static void end_slow_start(struct congestion *congestion)
{
	congestion->threshold = min_u32(congestion->threshold,
					max_u32(congestion->window, congestion->modest_window));
}

static uint32_t round_packets(const struct congestion *congestion)
{
	return max_u32(congestion->window, SHORTEST_ROUND);
}

static void grow(struct congestion *congestion, uint32_t packets)
{
	bool queued = !congestion_is_measured(congestion) ||
		      congestion->last_rtt_ns > congestion->least_rtt_ns * 3 / 2;
	uint32_t most = queued ? max_u32(congestion->window, congestion->modest_window)
			       : MAX_WINDOW_PACKETS;

	if (!congestion->crowded)
		congestion->window = min_u32(congestion->window + packets, most);
}

void congestion_acked(struct congestion *congestion, uint32_t packets)
{
	congestion->backoffs = 0;
	congestion->round_acked += packets;
	congestion->doomed -= min_u32(congestion->doomed, packets);
	congestion->wary -= min_u32(congestion->wary, packets);
	/* A queue shows a round late, and by then a long path's window must not have doubled. */
	if (congestion->window < congestion->threshold && !congestion->round_lost)
		grow(congestion,
		     congestion->window < congestion->modest_window ? packets : (packets + 3) / 4);
	if (congestion->round_acked < round_packets(congestion))
		return;
	grow(congestion,
	     max_u32(congestion->window / 32, congestion->window < FIRST_WINDOW ? 2 : 4));
	congestion->round_acked = congestion->round_lost = 0;
	congestion->disorder -= !!congestion->disorder;
}

static void count_loss(struct congestion *congestion, uint32_t packets)
{
	if (congestion->doomed)
		return;
	congestion->round_lost += packets;
	if (congestion->round_lost * TOLERATED_LOSS <= round_packets(congestion))
		return;
	congestion->doomed = congestion->window;
	congestion->round_acked = congestion->round_lost = 0;
	shrink_to(congestion, congestion->window * 7 / 10);
}

void congestion_lost(struct congestion *congestion, uint32_t packets)
{
	congestion->wary = WARY_PACKETS;
	end_slow_start(congestion);
	count_loss(congestion, packets);
}

void congestion_found(struct congestion *congestion)
{
	congestion->round_lost -= !!congestion->round_lost;
	congestion->disorder =
		min_u32(congestion->disorder + 2, min_u32(congestion->window / 4, MOST_DISORDER));
}

/* With such a peer, each packet that waits in a queue is one more to send again after a loss. */
void congestion_went_back(struct congestion *congestion)
{
	bool queued = congestion->last_rtt_ns / 2 > congestion->least_rtt_ns;

	if (!congestion_is_measured(congestion))
		return; /* the first time-out was a guess */
	congestion_lost(congestion, 1);
	if (queued)
		shrink_to(congestion, congestion->window * 7 / 10);
}

void congestion_sent(struct congestion *congestion, uint32_t packets, uint64_t now_ns)
{
	uint64_t quarters = congestion->window < congestion->modest_window ? 8 : 5;

	congestion->paced_until_ns =
		max_u64(congestion->paced_until_ns, now_ns - PACE_SLACK_NS) +
		4 * congestion->least_rtt_ns * packets / (quarters * congestion->window);
}

/* The longer the path's queue, the fewer of our packets may wait in it. */
static void heed_delay(struct congestion *congestion, uint64_t rtt_ns)
{
	uint64_t queue_ns = rtt_ns - min_u64(rtt_ns, congestion->least_rtt_ns);
	uint64_t waiting = congestion->window * queue_ns / max_u64(rtt_ns, 1);
	uint64_t allowed = max_u64(congestion->modest_window * SHORT_QUEUE_NS /
					   max_u64(queue_ns, SHORT_QUEUE_NS),
				   FIRST_WINDOW);

	congestion->crowded = waiting > allowed;
	if (congestion->crowded)
		shrink_to(congestion, congestion->window - (uint32_t)(waiting - allowed) / 4);
}

void congestion_guess(struct congestion *congestion, uint64_t rtt_ns)
{
	congestion->smoothed_rtt_ns = max_u64(rtt_ns, 1);
	congestion->rtt_variation_ns = rtt_ns / 2;
}

/* As RFC 6298 has it. */
void congestion_sample(struct congestion *congestion, uint64_t rtt_ns)
{
	uint64_t smoothed = congestion->smoothed_rtt_ns;
	uint64_t error = smoothed > rtt_ns ? smoothed - rtt_ns : rtt_ns - smoothed;

	rtt_ns = max_u64(rtt_ns, 1);
	congestion->unsampled = 0;
	if (congestion_is_measured(congestion)) {
		congestion->rtt_variation_ns = (3 * congestion->rtt_variation_ns + error) / 4;
		congestion->smoothed_rtt_ns = (7 * smoothed + rtt_ns) / 8;
		congestion->least_rtt_ns = min_u64(congestion->least_rtt_ns, rtt_ns);
	} else {
		congestion_guess(congestion, rtt_ns);
		congestion->least_rtt_ns = rtt_ns;
	}
	if (rtt_ns > congestion->least_rtt_ns + congestion->least_rtt_ns / 16)
		end_slow_start(congestion);
	/* One long round trip may be a peer that lost its CPU. */
	heed_delay(congestion, min_u64(rtt_ns, congestion->last_rtt_ns));
	congestion->last_rtt_ns = rtt_ns;
}

/* Under steady loss there is no other sample, and the first may be of a peer that was asleep. */
void congestion_bound(struct congestion *congestion, uint64_t most_ns)
{
	if (most_ns < congestion->smoothed_rtt_ns)
		congestion_guess(congestion, (congestion->smoothed_rtt_ns + most_ns) / 2);
	congestion->least_rtt_ns = min_u64(congestion->least_rtt_ns, max_u64(most_ns, 1));
	/* Waiting behind gaps counts as a queue: a larger window would only add to it. */
	congestion->last_rtt_ns = most_ns;
}

void congestion_recovered(struct congestion *congestion, uint64_t took_ns)
{
	if (!congestion->backoffs && took_ns < congestion->smoothed_rtt_ns)
		congestion->unsampled = 0;
}

/* One time-out may be a peer that lost its CPU for a while; several in a row are the network. */
void congestion_timed_out(struct congestion *congestion)
{
	congestion->unsampled += !congestion->backoffs++ && congestion->unsampled < MOST_UNSAMPLED;
	if (!congestion->smoothed_rtt_ns)
		return; /* the path may just be long */
	count_loss(congestion, 1);
	if (congestion->backoffs == (congestion->wary ? 8 : 5))
		shrink_to(congestion, congestion->window / 2);
}

uint64_t congestion_timeout_ns(const struct congestion *congestion)
{
	uint64_t timeout_ns =
		congestion->smoothed_rtt_ns
			? max_u64(congestion->smoothed_rtt_ns + 4 * congestion->rtt_variation_ns,
				  congestion->wary ? WARY_TIMEOUT_NS : LEAST_TIMEOUT_NS)
			: FIRST_TIMEOUT_NS;

	/* If the round trip has outgrown the time-out, only a longer one lets that be measured. */
	uint32_t doublings = max_u32(congestion->backoffs, congestion->unsampled);

	/* A probe is one packet, so it need not grow rare; many must fit in the QP's time-out. */
	return min_u64(timeout_ns << min_u32(doublings, 16),
		       max_u64(LONGEST_BACKOFF_NS, 2 * congestion->smoothed_rtt_ns));
}
