/*
 * Watches over a round while the workers make the traffic.
 *
 * With a stock qperf each side simply leaves when its own time is up. Between adverbs the leaders
 * finish what they started, each side tells the other how much that was, and both leave once it has
 * all arrived. So every message is counted, and what is missing was lost.
 */
#include "perf/round.h"

#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "perf/protocol/extension.h"
#include "perf/worker.h"

#define PULSE_NS (250 * NS_PER_MS)
#define SILENCE_MIN_NS (4 * PULSE_NS)
#define DRAIN_CHECK_NS NS_PER_MS
/* An unreliable message that has not come by now is lost. */
#define ANSWER_NS (25 * NS_PER_MS)
#define ANSWER_NS_PER_BYTE 10
#define ANSWER_DOUBLINGS_MAX 6
#define STRAGGLER_NS (50 * NS_PER_MS)
#define STOCK_STRAGGLER_NS NS_PER_S

struct watch {
	struct perf_worker worker;
	uint64_t progress, progress_ns; /* its latest count, and when that was first seen */
	uint64_t prodded_ns;
	uint64_t quiet_ns; /* the pauses of the drain since then, without any time that we were kept
			      waiting */
};

struct round {
	struct perf_session *session;
	struct perf_control *control;
	struct watch *watches;
	size_t count;
	uint64_t number, time_ns;
	uint64_t start_ns, now_ns, heard_ns, pulsed_ns;
	int news_fd;
	bool done, peer_done, over;
	uint64_t done_ns; /* when the later of the two sides was done */
	uint64_t expected[PERF_FLOWS_MAX];
};

static struct perf_flow *flow_at(const struct round *round, size_t index)
{
	return &round->session->flows[index];
}

static bool is_unreliable(const struct perf_flow *flow)
{
	return flow->test->flags & PERF_UNRELIABLE;
}

static bool is_leading(const struct perf_flow *flow)
{
	return flow->leads && !atomic_load_explicit(&flow->finished, memory_order_acquire);
}

static bool awaits_lossy_answers(const struct round *round, const struct perf_flow *flow)
{
	return round->control->extended && is_leading(flow) && is_unreliable(flow) &&
	       flow->test->figure == PERF_LATENCY;
}

/* The load, which is last, starts first. */
static int start_workers(struct round *round, bool leaders)
{
	int error = 0;

	for (size_t i = round->count; i-- && !error;)
		if (flow_at(round, i)->leads == leaders)
			error = perf_worker_start(&round->watches[i].worker);
	return error;
}

static uint64_t progress_of(const struct perf_flow *flow)
{
	uint64_t progress = perf_flow_counted(flow, PERF_RECEIVED);

	if (flow->test->figure == PERF_LATENCY)
		return progress;
	return progress + perf_flow_counted(flow, PERF_SENT) +
	       perf_flow_counted(flow, PERF_PEER_RECEIVED);
}

/* Each answer that came after all shows that the wait was too short. */
static void prod_if_overdue(struct round *round, struct watch *watch)
{
	struct perf_flow *flow = watch->worker.flow;
	uint64_t late = atomic_load_explicit(&flow->late_answers, memory_order_relaxed);

	if (round->now_ns - max_u64(watch->progress_ns, watch->prodded_ns) <
	    (ANSWER_NS << min_u64(late, ANSWER_DOUBLINGS_MAX)) +
		    (uint64_t)flow->message_bytes * ANSWER_NS_PER_BYTE)
		return;
	watch->prodded_ns = round->now_ns;
	atomic_store_explicit(&flow->overdue, true, memory_order_relaxed);
	perf_worker_interrupt(&watch->worker);
}

static int check_worker(struct round *round, struct watch *watch)
{
	const struct perf_flow *flow = watch->worker.flow;
	uint64_t progress = progress_of(flow);

	if (progress != watch->progress || !watch->progress_ns) {
		watch->progress = progress;
		watch->progress_ns = round->now_ns;
		watch->quiet_ns = 0;
	}
	if (awaits_lossy_answers(round, flow))
		prod_if_overdue(round, watch);
	if (is_leading(flow) &&
	    round->now_ns - watch->progress_ns > round->control->patience_ns + SILENCE_MIN_NS)
		return fail(-ETIMEDOUT, "no message has got through for %.3g s; %s",
			    (double)(round->now_ns - watch->progress_ns) / 1e9, flow->stall_causes);
	return perf_worker_error(&watch->worker);
}

static bool time_is_up(const struct round *round)
{
	return round->time_ns && round->now_ns - round->start_ns >= round->time_ns;
}

/* The load lasts for as long as the measured flows do, on whichever side those lead. */
static bool steer_leaders(struct round *round)
{
	bool measuring = !flow_at(round, 0)->leads && !round->peer_done, all_finished = true;

	for (size_t i = 0; i < round->count; i++) {
		struct perf_flow *flow = flow_at(round, i);

		if (!is_leading(flow))
			continue;
		if (flow->is_load ? !measuring : time_is_up(round))
			atomic_store_explicit(&flow->order, PERF_STOP, memory_order_relaxed);
		measuring = true;
		all_finished = false;
	}
	return all_finished;
}

static int say_done(struct round *round)
{
	uint64_t messages[PERF_FLOWS_MAX] = { 0 };

	for (size_t i = 0; i < round->count; i++) {
		const struct perf_flow *flow = flow_at(round, i);

		if (flow->leads)
			messages[i] = perf_flow_counted(flow, PERF_SENT) -
				      perf_flow_counted(flow, PERF_PEER_RECEIVED);
	}
	round->done = true;
	round->done_ns = round->now_ns;
	return perf_control_send_json(round->control, perf_encode_done(messages, round->count),
				      "its count");
}

/* Ends the round once each flow has got what it expects, or will get no more. */
static int drain(struct round *round, uint64_t straggler_ns)
{
	round->over = true;
	for (size_t i = 0; i < round->count; i++) {
		const struct perf_flow *flow = flow_at(round, i);
		uint64_t received = perf_flow_counted(flow, PERF_RECEIVED);
		uint64_t quiet_ns =
			round->now_ns - max_u64(round->watches[i].progress_ns, round->done_ns);

		round->watches[i].quiet_ns += DRAIN_CHECK_NS;
		if (received >= round->expected[i] ||
		    (is_unreliable(flow) &&
		     (received ? round->watches[i].quiet_ns > straggler_ns
			       : quiet_ns > round->control->patience_ns / 2)))
			continue;
		if (quiet_ns > round->control->patience_ns)
			return fail(-ETIMEDOUT,
				    "%" PRIu64 " messages were due, and %" PRIu64 " arrived; %s",
				    round->expected[i], received, flow->stall_causes);
		round->over = false;
	}
	return 0;
}

static int steer_with_stock(struct round *round)
{
	const struct perf_flow *flow = flow_at(round, 0);

	round->over = time_is_up(round) || (flow->leads && !is_leading(flow));
	round->expected[0] = flow->limit;
	if (round->over || flow->leads || !flow->parameters.no_msgs)
		return 0;
	return drain(round, STOCK_STRAGGLER_NS);
}

static int steer_with_adverb(struct round *round)
{
	uint64_t silence_ns = max_u64(round->control->patience_ns, SILENCE_MIN_NS);
	int error = !round->done && steer_leaders(round) ? say_done(round) : 0;

	if (error || (round->done && round->peer_done))
		return error ?: drain(round, STRAGGLER_NS);
	if (round->now_ns - round->heard_ns > silence_ns)
		return fail(-ETIMEDOUT, "the %s has been silent for %.3g s",
			    perf_control_peer_name(round->control), (double)silence_ns / 1e9);
	return 0;
}

static int pulse(struct round *round)
{
	struct perf_session *session = round->session;
	struct perf_progress progress = { round->number, round->now_ns - round->start_ns, 0,
					  flow_at(round, 0)->message_bytes };

	round->pulsed_ns = round->now_ns;
	if (session->deadline_ns && round->now_ns > session->deadline_ns)
		return fail(-ETIMEDOUT, "the test has taken longer than --max_time allows");
	for (size_t i = 0; i < session->parameters.threads; i++)
		progress.messages += max_u64(perf_flow_counted(flow_at(round, i), PERF_SENT),
					     perf_flow_counted(flow_at(round, i), PERF_RECEIVED));
	if (session->on_progress)
		session->on_progress(session->context, &progress);
	return round->control->extended ? perf_control_send_pulse(round->control, 0) : 0;
}

static int hear_peer(struct round *round)
{
	uint8_t clients_ahead;
	json_t *json;
	int error = perf_control_attend(round->control, &json, &clients_ahead);

	round->heard_ns = round->now_ns;
	if (error || !json)
		return error;
	error = perf_decode_done(json, round->expected, round->count);
	round->peer_done = true;
	round->done_ns = round->now_ns;
	json_decref(json);
	return error;
}

/* Each wake-up may delay a worker, so there are few of them while the traffic runs. */
static uint64_t next_look_ns(const struct round *round)
{
	const struct perf_flow *flow = flow_at(round, 0);
	uint64_t look_ns = round->pulsed_ns + PULSE_NS;

	if (round->control->extended ? round->done && round->peer_done
				     : !flow->leads && flow->parameters.no_msgs)
		look_ns = round->now_ns + DRAIN_CHECK_NS;
	for (size_t i = 0; i < round->count; i++)
		if (awaits_lossy_answers(round, flow_at(round, i)))
			look_ns = min_u64(look_ns, round->now_ns + ANSWER_NS);
	if (round->time_ns && !time_is_up(round))
		look_ns = min_u64(look_ns, round->start_ns + round->time_ns);
	return look_ns;
}

/* What the peer says after both are done belongs to the next step. */
static int await_news(struct round *round)
{
	struct pollfd watches[] = {
		{ .fd = round->news_fd, .events = POLLIN },
		{ .fd = round->done && round->peer_done ? -1 : round->control->fd,
		  .events = perf_control_events(round->control) },
	};
	struct timespec left =
		timespec_from_ns(max_u64(next_look_ns(round), round->now_ns) - round->now_ns);
	eventfd_t news;

	ppoll(watches, ARRAY_SIZE(watches), &left, NULL);
	round->now_ns = clock_now_ns();
	if (watches[0].revents)
		eventfd_read(round->news_fd, &news);
	return watches[1].revents ? hear_peer(round) : 0;
}

static int supervise(struct round *round)
{
	for (;;) {
		int error = 0;

		for (size_t i = 0; i < round->count && !error; i++)
			error = check_worker(round, &round->watches[i]);
		if (!error)
			error = round->control->extended ? steer_with_adverb(round)
							 : steer_with_stock(round);
		if (error || round->over)
			return error;
		if (round->now_ns - round->pulsed_ns >= PULSE_NS)
			error = pulse(round);
		if (error || (error = await_news(round)))
			return error;
	}
}

static void add_flows(const struct round *round, struct perf_tally *tally)
{
	uint64_t first_ns = UINT64_MAX, last_ns = 0;

	for (size_t i = 0; i < round->count; i++) {
		const struct perf_flow *flow = flow_at(round, i);

		perf_flow_add_to_tally(flow, tally);
		if (flow->is_load || !flow->first_ns)
			continue;
		first_ns = min_u64(first_ns, flow->first_ns);
		last_ns = max_u64(last_ns, is_leading(flow) ? round->now_ns : flow->last_ns);
	}
	tally->active_ns = last_ns > first_ns ? last_ns - first_ns : 0;
}

static bool count_retransmissions(const struct round *round, uint64_t *count)
{
	bool is_known = false;

	for (size_t i = 0; i < round->count; i++) {
		const struct perf_flow *flow = flow_at(round, i);

		is_known |=
			!flow->is_load && flow->test->driver->count_retransmissions(flow, count);
	}
	return is_known;
}

/* The flows that only answer are running before the peer is told to begin. */
static int play(struct round *round, struct perf_tally *tally)
{
	struct perf_control *control = round->control;
	uint64_t before_ns[PERF_CLOCKS], after_ns[PERF_CLOCKS];
	int error;

	if ((error = start_workers(round, false)) || (error = perf_control_synchronize(control)))
		return error;
	perf_read_clocks(before_ns);
	error = start_workers(round, true);
	round->done_ns = round->start_ns = round->now_ns = round->heard_ns = round->pulsed_ns =
		clock_now_ns();
	error = error ?: supervise(round);
	for (size_t i = 0; i < round->count; i++)
		atomic_store_explicit(&flow_at(round, i)->order, PERF_LEAVE, memory_order_relaxed);
	perf_read_clocks(after_ns);
	for (enum perf_clock clock = 0; clock < PERF_CLOCKS; clock++)
		tally->clocks_ns[clock] =
			max_u64(after_ns[clock], before_ns[clock]) - before_ns[clock];
	return error;
}

int perf_run_round(struct perf_session *session, uint64_t number, struct perf_tally *tally)
{
	struct round round = {
		.session = session,
		.control = session->control,
		.watches = calloc(session->flow_count, sizeof(*round.watches)),
		.count = session->flow_count,
		.number = number,
		.time_ns = number ? session->parameters.time_ns : session->parameters.warm_up_ns,
	};
	uint64_t resent_before = 0, resent_after = 0;
	int error;

	if (!round.watches)
		return fail_no_memory();
	round.news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	for (size_t i = 0; i < round.count; i++) {
		round.watches[i].worker.flow = flow_at(&round, i);
		perf_flow_reset(flow_at(&round, i), !number, round.news_fd);
	}
	*tally = (struct perf_tally){ .cpus = (uint32_t)sysconf(_SC_NPROCESSORS_ONLN) };
	count_retransmissions(&round, &resent_before);
	error = round.news_fd < 0 ? fail_errno("cannot make an eventfd") : play(&round, tally);
	for (size_t i = 0; i < round.count; i++) {
		perf_worker_join(&round.watches[i].worker);
		error = error ?: perf_worker_error(&round.watches[i].worker);
	}
	add_flows(&round, tally);
	tally->counts_retransmissions = count_retransmissions(&round, &resent_after);
	tally->retransmissions = max_u64(resent_after, resent_before) - resent_before;
	if (round.news_fd >= 0)
		close(round.news_fd);
	free(round.watches);
	return error;
}
