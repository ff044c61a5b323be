/* Timing the ways of a large message against each other. */
#include "device/shm/way.h"

#include "device/shm/stream.h"

/* Warming fills the ring and wakes a helper, which a long stream would pay for only once. */
#define WARM_BYTES (512 * KIB)
#define TIMED_BYTES (2 * MIB)
#define LEAST_TIMED_MESSAGES 3U
/* A rest is 8 timings long, and twice that for each win, so that losers cost under 1%. */
#define FIRST_REST_SHIFT 3U
#define MOST_WINS 5U
/* A way that took twice as long as the best is tried again only in one round of so many. */
#define HOPELESS_ROUNDS 8U

/* Below the first a job costs more than it saves. The others are the guesses to begin with. */
#define LEAST_SHARED_BYTES (16 * KIB)
#define USUAL_RING_BYTES (64 * KIB)
#define USUAL_SHARED_BYTES (128 * KIB)
#define LEAST_SHARE (WAY_SHARES / 4)

static uint32_t timed_messages(uint32_t length)
{
	return max_u32((uint32_t)(TIMED_BYTES / length), LEAST_TIMED_MESSAGES);
}

static void rest(struct way_trial *trial, uint32_t length)
{
	trial->phase = TRIAL_RESTS;
	trial->way = trial->holder;
	trial->left = timed_messages(length) << (FIRST_REST_SHIFT + trial->wins);
}

static void warm(struct way_trial *trial, enum way way, uint32_t length)
{
	trial->phase = TRIAL_WARMS;
	trial->way = way;
	trial->untried &= (uint8_t) ~(1U << way);
	trial->left = max_u32((uint32_t)(WARM_BYTES / length), 1);
}

struct way_trial *trial_for(struct way_trials *trials, enum way_kind kind, bool mapped,
			    uint32_t length)
{
	uint32_t size_class = 31U - (uint32_t)__builtin_clz((length - 1) / SMALL_MESSAGE_BYTES | 1);
	struct way_trial *trial =
		&trials->of[kind][mapped][min_u32(size_class, WAY_SIZE_CLASSES - 1)];

	if (likely(trial->phase != TRIAL_NEW))
		return trial;
	trial->ways = (uint8_t)((length > RING_ONLY_BYTES) << WAY_ALONE |
				(length > LEAST_SHARED_BYTES) << WAY_SHARED |
				(kind == WAY_OF_SEND) << WAY_RING |
				(kind == WAY_OF_SEND && CAN_STREAM) << WAY_STREAMED);
	trial->share = WAY_SHARES / 2;
	trial->holder = length >= USUAL_SHARED_BYTES ? WAY_SHARED : WAY_ALONE;
	if (kind == WAY_OF_SEND && length <= (mapped ? RING_ONLY_BYTES : USUAL_RING_BYTES))
		trial->holder = WAY_RING;
	rest(trial, length);
	return trial;
}

static void end_timing(struct way_trial *trial, uint32_t length)
{
	uint64_t cost_ns = trial->spent_ns * KIB / trial->bytes;

	/* A sender is done while up to a ring, an eighth of what is timed, is still on its way. */
	if (trial->way >= WAY_RING)
		cost_ns += cost_ns / 8;
	cost_ns = min_u64(cost_ns, UINT32_MAX - 1);
	if (trial->way == trial->holder) {
		/* The machine has changed, so all deserve another try. */
		if (cost_ns / 2 > trial->holder_ns) {
			trial->untried |= trial->hopeless;
			trial->hopeless = 0;
		}
		trial->holder_ns = (uint32_t)cost_ns;
	}
	if (cost_ns / 2 > trial->to_beat_ns)
		trial->hopeless |= (uint8_t)(1U << trial->way);
	if (cost_ns < trial->to_beat_ns) {
		trial->leader = trial->way;
		/* A challenger must win by a margin, or noise would keep the rests short. */
		trial->to_beat_ns =
			(uint32_t)(cost_ns - (trial->way == trial->holder ? cost_ns / 16 : 0));
	}
	if (trial->untried) {
		warm(trial, (enum way)__builtin_ctz(trial->untried), length);
		return;
	}
	/* Two ways of like speed keep changing places, which is no reason to time them more. */
	if (trial->leader == trial->holder || trial->to_beat_ns > trial->holder_ns / 3 * 2) {
		trial->wins = (uint8_t)min_u32(trial->wins + 1U, MOST_WINS);
	} else {
		trial->wins = 0;
		trial->hopeless = 0;
	}
	trial->holder = trial->leader;
	rest(trial, length);
}

/* Even if the rest took no time. */
static bool has_lost(const struct way_trial *trial, uint32_t length)
{
	return trial->spent_ns >
	       (trial->bytes + (uint64_t)trial->left * length) / KIB * trial->to_beat_ns;
}

void trial_count(struct way_trial *trial, uint32_t length, uint64_t spent_ns)
{
	trial->left--;
	if (trial->phase == TRIAL_TIMES) {
		trial->spent_ns += spent_ns;
		trial->bytes += length;
		if (!trial->left || has_lost(trial, length))
			end_timing(trial, length);
	} else if (trial->left) {
		return;
	} else if (trial->phase == TRIAL_RESTS) {
		if (++trial->rounds % HOPELESS_ROUNDS == 0)
			trial->hopeless = 0;
		trial->untried = trial->ways & (uint8_t)~trial->hopeless;
		trial->to_beat_ns = UINT32_MAX;
		warm(trial, trial->holder, length);
	} else {
		trial->phase = TRIAL_TIMES;
		trial->left = timed_messages(length);
		trial->spent_ns = trial->bytes = 0;
	}
}

void trial_balance(struct way_trial *trial, bool helper_was_late)
{
	if (helper_was_late)
		trial->share -= trial->share > LEAST_SHARE;
	else
		trial->share += trial->share < WAY_SHARES - LEAST_SHARE;
}
