/*
 * A flow is one thread's share of a test, on one side, and all that a driver sees of a session.
 *
 * A session opens its flows one after another and then runs rounds: a warm-up, and one for each
 * repeat. A round is one call of the driver's `run`:
 *
 * - A flow that `leads` starts messages while perf_flow_may_start() allows it, waits until those
 *   are complete, and calls perf_flow_finish(). Then it may return, unless the peer leads too.
 * - A flow that answers or receives does so until perf_flow_must_leave(). The session orders that
 *   once as many messages were PERF_RECEIVED as the peer's leader has PERF_SENT, less those that
 * the leader itself counted as PERF_PEER_RECEIVED. A flow with nothing to do returns at once.
 * - Every wait checks perf_flow_must_leave(), and then returns 0. A blocking call gets EINTR, again
 *   and again, when there is such news. The session owns all deadlines.
 */
#pragma once
#include <adverb/device.h>
#include <stdatomic.h>

#include "perf/error.h"
#include "perf/host.h"
#include "perf/protocol/control.h"
#include "perf/tally.h"
#include "perf/test.h"
#include "perf/ticks.h"

enum perf_order { PERF_GO, PERF_STOP, PERF_LEAVE };

struct perf_flow {
	/* Set before `open`, which may change `parameters` and `message_bytes` to what it uses. */
	const struct perf_test *test;
	struct perf_parameters parameters;
	struct perf_control *control; /* for `open` and `close` only */
	uint64_t *memory_left_bytes; /* of the session; see perf_flow_reserve() */
	uint32_t message_bytes;
	bool leads;
	bool is_first, is_load;
	void *state; /* the driver's */
	struct perf_place place; /* the driver's, through perf_flow_open_device() */
	bool on_ethernet; /* likewise */
	const char *stall_causes; /* why no message might get through; the driver may know better */

	/* Set before each round. */
	uint64_t limit; /* the most messages to start */
	bool warming_up;
	int news_fd; /* an eventfd that wakes the session */

	/* The session writes these during a round. They carry no data, and are relaxed. */
	_Atomic enum perf_order order;
	atomic_bool overdue; /* see perf_flow_gives_up() */

	/* The flow's thread writes these. The session reads those that are not atomic after it. */
	_Atomic uint64_t messages[PERF_DIRECTIONS];
	_Atomic uint64_t late_answers; /* that came after they were given up */
	atomic_bool finished; /* released by perf_flow_finish(), to show the final counts */
	uint64_t errors[PERF_DIRECTIONS];
	uint64_t first_ns, last_ns;
	uint32_t max_cqes;
	struct perf_histogram round_trips;
};

/* The session calls these before and after each round. */
void perf_flow_reset(struct perf_flow *flow, bool warming_up, int news_fd);
void perf_flow_add_to_tally(const struct perf_flow *flow, struct perf_tally *tally);

/* Asks before a driver allocates: a server bounds what one request may take. */
int perf_flow_reserve(struct perf_flow *flow, uint64_t bytes);

/* Opens the device and GID that the parameters name, or else those that the route suggests. */
int perf_flow_open_device(struct perf_flow *flow, struct adv_device **device);

static inline bool perf_is_iwarp(const struct adv_device_info *device)
{
	return device->context->device->transport_type == IBV_TRANSPORT_IWARP;
}

/* What a GID of an Ethernet port stands for. */
union ip_address perf_address_of(const uint8_t gid[16]);

/* Records which port the flow uses. perf_flow_open_device() does this itself. */
void perf_flow_set_place(struct perf_flow *flow, const struct adv_device *device);

/* A driver's `count_retransmissions`. The session's first flow counts for the whole port. */
bool perf_flow_count_port_retransmissions(const struct perf_flow *flow, uint64_t *count);

/* Whether the peer can be reached from that port by a LID alone. */
bool perf_flow_lids_reach_peer(const struct perf_flow *flow);

/* ADV_WAIT_SPIN, ADV_WAIT_EVENT or ADV_WAIT_ADAPTIVE, by --cq_poll. */
int perf_flow_wait_policy(const struct perf_flow *flow);

/* Ends the leader's time, and tells the session. */
void perf_flow_finish(struct perf_flow *flow);

static inline uint64_t perf_flow_counted(const struct perf_flow *flow,
					 enum perf_direction direction)
{
	return atomic_load_explicit(&flow->messages[direction], memory_order_relaxed);
}

static inline void perf_flow_count(struct perf_flow *flow, enum perf_direction direction,
				   uint64_t messages)
{
	atomic_store_explicit(&flow->messages[direction],
			      perf_flow_counted(flow, direction) + messages, memory_order_relaxed);
}

/* The receiver of a stream calls this after each batch, so that its time is known. */
static inline void perf_flow_mark(struct perf_flow *flow)
{
	flow->last_ns = clock_now_ns();
	if (!flow->first_ns)
		flow->first_ns = flow->last_ns;
}

/* `started` counts from 0 in each round. The first message is always allowed. */
static inline bool perf_flow_may_start(const struct perf_flow *flow, uint64_t started)
{
	return started < flow->limit &&
	       (atomic_load_explicit(&flow->order, memory_order_relaxed) == PERF_GO || !started);
}

static inline bool perf_flow_must_leave(const struct perf_flow *flow)
{
	return atomic_load_explicit(&flow->order, memory_order_relaxed) == PERF_LEAVE;
}

/* Whether to stop waiting for an answer: the round is over, or the answer seems to be lost. */
static inline bool perf_flow_gives_up(struct perf_flow *flow)
{
	return perf_flow_must_leave(flow) ||
	       (atomic_load_explicit(&flow->overdue, memory_order_relaxed) &&
		atomic_exchange_explicit(&flow->overdue, false, memory_order_relaxed));
}

/*
 * The whole round of a latency test's leader. `await` returns 1 when the answer to `ask` has come,
 * and 0 if it gave up. The bookkeeping is done while the message is on its way.
 */
static inline __attribute__((always_inline)) int
perf_flow_ping_pong(struct perf_flow *flow, int (*ask)(struct perf_flow *flow),
		    int (*await)(struct perf_flow *flow))
{
	const struct perf_ticker ticker = perf_ticker();
	uint64_t asked = 0, now = perf_ticks(ticker);
	int answered = 0;

	for (uint64_t started = 0; answered >= 0; started++) {
		/* There is no figure until one answer has come in time. */
		bool goes_on =
			perf_flow_may_start(flow, started) ||
			(!answered && !flow->round_trips.count && !perf_flow_must_leave(flow));
		int error = goes_on ? ask(flow) : 0;

		if (answered)
			perf_histogram_add(&flow->round_trips,
					   perf_ticks_to_ns(ticker, asked, now));
		if (unlikely(error))
			return error;
		if (!goes_on) {
			perf_flow_finish(flow);
			return 0;
		}
		asked = now;
		answered = await(flow);
		now = perf_ticks(ticker);
	}
	return answered;
}
