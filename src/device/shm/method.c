/* Timing the methods of a large message against each other. */
#include "device/shm/method.h"

#include "device/shm/record.h"
#include "device/shm/stream.h"

/* Warming fills the ring and wakes a helper, which a long stream would pay for only once. */
#define WARM_BYTES (512 * KIB)
#define TIMED_BYTES (2 * MIB)
#define LEAST_TIMED_MESSAGES 3U
/* A rest is 8 timings long, and twice that for each win, so that losers cost under 1%. */
#define FIRST_REST_SHIFT 3U
#define MOST_WINS 5U
/* A method that took twice as long as the best is tried again only in one round of so many. */
#define HOPELESS_ROUNDS 8U

/* The guesses to begin with. */
#define USUAL_RING_BYTES (64 * KIB)
#define USUAL_SHARED_BYTES (128 * KIB)
#define LEAST_SHARE (COPY_SHARES / 4)

static uint32_t timed_messages(uint32_t length)
{
	return max_u32((uint32_t)(TIMED_BYTES / length), LEAST_TIMED_MESSAGES);
}

static void rest(struct probe *probe, uint32_t length)
{
	probe->phase = PROBE_RESTS;
	probe->method = probe->holder;
	probe->left = timed_messages(length) << (FIRST_REST_SHIFT + probe->wins);
}

static void warm(struct probe *probe, enum method method, uint32_t length)
{
	probe->phase = PROBE_WARMS;
	probe->method = method;
	probe->untried &= (uint8_t) ~(1U << method);
	probe->left = max_u32((uint32_t)(WARM_BYTES / length), 1);
}

struct probe *probe_for(struct probes *probes, enum probe_kind kind, bool mapped, uint32_t length)
{
	uint32_t size_class = 31U - (uint32_t)__builtin_clz((length - 1) / FRAGMENT_BYTES | 1);
	struct probe *probe =
		&probes->of[kind][mapped][min_u32(size_class, PROBE_SIZE_CLASSES - 1)];

	if (likely(probe->phase != PROBE_NEW))
		return probe;
	probe->methods = (uint8_t)(1 << METHOD_ALONE | 1 << METHOD_SHARED |
				   (kind == PROBE_OF_POLLED) << METHOD_RING |
				   (kind == PROBE_OF_POLLED && CAN_STREAM) << METHOD_STREAMED);
	probe->share = COPY_SHARES / 2;
	probe->holder = length >= USUAL_SHARED_BYTES ? METHOD_SHARED : METHOD_ALONE;
	if (kind == PROBE_OF_POLLED && !mapped && length <= USUAL_RING_BYTES)
		probe->holder = METHOD_RING;
	rest(probe, length);
	return probe;
}

static void end_timing(struct probe *probe, uint32_t length)
{
	uint64_t cost_ns = probe->spent_ns * KIB / probe->bytes;

	/* A sender is done while up to a ring, an eighth of what is timed, is still on its method.
	 */
	if (probe->method >= METHOD_RING)
		cost_ns += cost_ns / 8;
	cost_ns = min_u64(cost_ns, UINT32_MAX - 1);
	if (probe->method == probe->holder) {
		/* The machine has changed, so all deserve another try. */
		if (cost_ns / 2 > probe->holder_ns) {
			probe->untried |= probe->hopeless;
			probe->hopeless = 0;
		}
		probe->holder_ns = (uint32_t)cost_ns;
	}
	if (cost_ns / 2 > probe->to_beat_ns)
		probe->hopeless |= (uint8_t)(1U << probe->method);
	if (cost_ns < probe->to_beat_ns) {
		probe->leader = probe->method;
		/* A challenger must win by a margin, or noise would keep the rests short. */
		probe->to_beat_ns =
			(uint32_t)(cost_ns - (probe->method == probe->holder ? cost_ns / 16 : 0));
	}
	if (probe->untried) {
		warm(probe, (enum method)__builtin_ctz(probe->untried), length);
		return;
	}
	/* Two methods of like speed keep changing places, which is no reason to time them more. */
	if (probe->leader == probe->holder || probe->to_beat_ns > probe->holder_ns / 3 * 2) {
		probe->wins = (uint8_t)min_u32(probe->wins + 1U, MOST_WINS);
	} else {
		probe->wins = 0;
		probe->hopeless = 0;
	}
	probe->holder = probe->leader;
	rest(probe, length);
}

/* Even if the rest took no time. */
static bool has_lost(const struct probe *probe, uint32_t length)
{
	return probe->spent_ns >
	       (probe->bytes + (uint64_t)probe->left * length) / KIB * probe->to_beat_ns;
}

void probe_count(struct probe *probe, uint32_t length, uint64_t spent_ns)
{
	probe->left--;
	if (probe->phase == PROBE_TIMES) {
		probe->spent_ns += spent_ns;
		probe->bytes += length;
		if (!probe->left || has_lost(probe, length))
			end_timing(probe, length);
	} else if (probe->left) {
		return;
	} else if (probe->phase == PROBE_RESTS) {
		if (++probe->rounds % HOPELESS_ROUNDS == 0)
			probe->hopeless = 0;
		probe->untried = probe->methods & (uint8_t)~probe->hopeless;
		probe->to_beat_ns = UINT32_MAX;
		warm(probe, probe->holder, length);
	} else {
		probe->phase = PROBE_TIMES;
		probe->left = timed_messages(length);
		probe->spent_ns = probe->bytes = 0;
	}
}

void probe_balance(struct probe *probe, bool helper_was_late)
{
	if (helper_was_late)
		probe->share -= probe->share > LEAST_SHARE;
	else
		probe->share += probe->share < COPY_SHARES - LEAST_SHARE;
}
