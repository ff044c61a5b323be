/* The ways to wait, and the one order of arming and polling that loses no wake-up. */
#include "engine/wait.h"

#include "base/clock.h"
#include "common/options.h"
#include "engine/inbox.h"
#include "engine/pass.h"

/* Reading the clock costs as much as several empty polls. */
#define POLLS_PER_TICK 256
/* How far the coarse clock may be behind: two ticks of the slowest kernel. */
#define COARSE_LAG_NS (20 * NS_PER_MS)
/* Several times what those polls take. */
#define HEAD_START_NS (20 * NS_PER_US)

static bool has_error(const struct adv_engine *engine)
{
	return engine->error || !list_empty(&engine->unreported);
}

static __attribute__((cold)) int take_error(struct adv_engine *engine)
{
	int error = engine->error;

	if (!error)
		return qp_report(
			container_of(engine->unreported.next, struct adv_qp, unreported_node));
	engine->error = 0;
	return fail(error, "%s", engine->error_text);
}

/* Returns how long the engine may sleep: not long if a CQ can give no event. */
static uint64_t arm(struct adv_engine *engine)
{
	bool all = true;

	list_for_each(node, &engine->cqs)
		all &= cq_arm(container_of(node, struct adv_cq, node));
	return all ? ADV_TIMEOUT_MAX : engine->options.sleep_ns;
}

/* False if there is work after all. Nobody can ask a sleeper for buffers, so it keeps none. */
static bool fall_asleep(struct adv_engine *engine)
{
	list_for_each(node, &engine->caches)
		cache_return(container_of(node, struct cache, node));
	return doorbell_sleep(&engine->doorbell) && list_empty(&engine->ready);
}

/*
 * A completion that comes after the arming gives an event, and one that came before is found by the
 * pass that follows it. So the engine sleeps only when a pass after the arming has found nothing.
 */
static int doze(struct adv_engine *engine, uint64_t now_ns, uint64_t deadline_ns)
{
	uint64_t longest_ns = engine->options.sleep_ns;
	int result = 0;

	if (engine->options.wait != ADV_WAIT_SLEEP) {
		longest_ns = arm(engine);
		result = (int)engine_pass(engine, 1);
		if (result)
			return result;
	}
	deadline_ns = max_u64(min_u64(deadline_ns, timers_next_ns(&engine->timers)), now_ns);
	if (fall_asleep(engine))
		result = waiter_sleep(engine, min_u64(deadline_ns - now_ns, longest_ns));
	doorbell_rise(&engine->doorbell);
	return result;
}

int adv_engine_begin_sleep(struct adv_engine *engine, struct pollfd *fds, uint32_t room,
			   uint64_t *timeout_ns)
{
	int count = engine_refuse_handler(engine) ?: waiter_copy_fds(&engine->waiter, fds, room);

	if (count < 0)
		return count;
	engine_enter(engine);
	*timeout_ns = min_u64(*timeout_ns, arm(engine));
	if (engine->timers.running)
		*timeout_ns = min_u64(*timeout_ns, time_left_ns(timers_next_ns(&engine->timers)));
	if (engine_pass(engine, 1) || !fall_asleep(engine) || has_error(engine)) {
		doorbell_rise(&engine->doorbell);
		count = 0;
	}
	engine_leave(engine);
	return count;
}

int adv_engine_end_sleep(struct adv_engine *engine, const struct pollfd *fds)
{
	int error;

	engine_enter(engine);
	error = waiter_consume(engine, fds);
	doorbell_rise(&engine->doorbell);
	engine_leave(engine);
	return error;
}

/* Traffic, and not a timer or a time-out, is what makes more traffic likely. */
static uint64_t spin_until_ns(struct adv_engine *engine, uint64_t now_ns)
{
	if (engine->options.wait != ADV_WAIT_ADAPTIVE)
		return engine->options.wait == ADV_WAIT_SPIN ? UINT64_MAX : 0;
	if (engine->active || engine->chain.count)
		engine->spin_until_ns = now_ns + engine->options.spin_ns;
	engine->active = false;
	return engine->spin_until_ns;
}

static inline uint32_t passes_per_tick(const struct adv_engine *engine)
{
	return likely(engine->cq_count <= 1) ? POLLS_PER_TICK
					     : 1 + POLLS_PER_TICK / engine->cq_count;
}

/* The time, as exactly as the timers need it. The coarse clock costs a fraction of the other. */
static inline uint64_t rough_now_ns(const struct adv_engine *engine)
{
	uint64_t now_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE);

	if (engine->timers.running && timers_next_ns(&engine->timers) <= now_ns + COARSE_LAG_NS)
		return clock_now_ns();
	return now_ns;
}

/* Under load the next completion comes sooner than a deadline can be worked out, so look first. */
static inline uint32_t head_start(struct adv_engine *engine, uint64_t timeout_ns)
{
	enum adv_wait policy = engine->options.wait;
	uint32_t count;

	if (!engine->active || timeout_ns < HEAD_START_NS ||
	    (policy != ADV_WAIT_SPIN && policy != ADV_WAIT_ADAPTIVE))
		return 0;
	count = engine_tick(engine, rough_now_ns(engine));
	return count + engine_pass(engine, count ? 1 : passes_per_tick(engine));
}

static int time_out(void)
{
	error_set_literal("the time-out passed, and what was waited for had not happened");
	return -ETIMEDOUT;
}

/* How many things were handled, or a negative errno. Polls at least once. */
static int wait_until(struct adv_engine *engine, uint64_t now_ns, uint64_t deadline_ns)
{
	uint64_t spin_ns = min_u64(spin_until_ns(engine, now_ns), deadline_ns);

	for (;;) {
		uint32_t count = engine_tick(engine, now_ns);
		bool spins = now_ns < spin_ns;

		count += engine_pass(engine, spins && !count ? passes_per_tick(engine) : 1);
		if (count || unlikely(engine->error))
			return (int)count;
		if (now_ns >= deadline_ns)
			return time_out();
		if (!spins) {
			int result = doze(engine, now_ns, deadline_ns);

			if (result)
				return result;
		}
		now_ns = clock_now_ns();
	}
}

static inline void begin_visit(struct adv_engine *engine)
{
	progress_note_visit(&engine->progress);
	engine_enter(engine);
}

static inline void end_wait(struct adv_engine *engine)
{
	engine_leave(engine);
	engine_nudge(engine);
}

int adv_engine_wait(struct adv_engine *engine, uint64_t timeout_ns)
{
	int result;

	if ((result = engine_refuse_handler(engine)) || (result = timeout_check(timeout_ns)))
		return result;
	begin_visit(engine);
	if (likely(!has_error(engine)) && !(result = (int)head_start(engine, timeout_ns))) {
		uint64_t now_ns = clock_now_ns();

		result = wait_until(engine, now_ns, now_ns + timeout_ns);
	}
	if (unlikely(has_error(engine)))
		result = take_error(engine);
	end_wait(engine);
	return result;
}

/* Leaves the shared descriptor readable, or sure to become so when there is work. */
static int poll_for_other_loop(struct adv_engine *engine)
{
	uint64_t longest_ns, now_ns, wake_ns;
	uint32_t count, more;
	int error;

	doorbell_rise(&engine->doorbell);
	error = waiter_sleep(engine, 0);
	now_ns = clock_now_ns();
	count = engine_tick(engine, now_ns);
	count += engine_pass(engine, 1);
	longest_ns = arm(engine);
	more = engine_pass(engine, 1);

	wake_ns = timers_next_ns(&engine->timers);
	if (longest_ns < ADV_TIMEOUT_MAX)
		wake_ns = min_u64(wake_ns, now_ns + longest_ns);
	waiter_kick_at(&engine->waiter, wake_ns);
	if (!fall_asleep(engine) || more || has_error(engine))
		waiter_kick(engine);
	return error && error != -EINTR ? error : (int)(count + more);
}

int adv_engine_poll(struct adv_engine *engine)
{
	int result = engine_refuse_handler(engine);

	if (result)
		return result;
	begin_visit(engine);
	if (unlikely(waiter_is_shared(&engine->waiter))) {
		result = poll_for_other_loop(engine);
	} else {
		result = (int)engine_tick(engine, rough_now_ns(engine));
		result += (int)engine_pass(engine, 1);
	}
	if (unlikely(has_error(engine)))
		result = take_error(engine);
	engine_leave(engine);
	return result;
}

int adv_engine_spin(struct adv_engine *engine, uint32_t passes)
{
	int result = engine_refuse_handler(engine);

	if (result)
		return result;
	begin_visit(engine);
	result = (int)engine_pass_without_refill(engine, passes ?: 1);
	if (unlikely(has_error(engine)))
		result = take_error(engine);
	engine_leave(engine);
	return result;
}

/* Waits through signals and other QPs' traffic until `is_over`. The engine has been entered. */
static inline int wait_for(struct adv_engine *engine, uint64_t timeout_ns,
			   bool (*is_over)(const void *subject), const void *subject)
{
	uint64_t now_ns, deadline_ns;

	if (is_over(subject) || (head_start(engine, timeout_ns) && is_over(subject)))
		return 0;
	now_ns = clock_now_ns();
	deadline_ns = now_ns + timeout_ns;
	for (;;) {
		int result = wait_until(engine, now_ns, deadline_ns);

		if (is_over(subject))
			return 0;
		if (result < 0 && result != -EINTR)
			return result;
		if (engine->error)
			return take_error(engine);
		now_ns = clock_now_ns();
		if (now_ns >= deadline_ns)
			return time_out();
	}
}

int engine_wait_for(struct adv_engine *engine, uint64_t timeout_ns,
		    bool (*is_over)(const void *subject), const void *subject)
{
	int error;

	begin_visit(engine);
	error = wait_for(engine, timeout_ns, is_over, subject);
	end_wait(engine);
	return error;
}

struct awaited {
	const struct send_queue *sq;
	uint64_t ticket;
};

static bool is_reported(const void *subject)
{
	const struct awaited *request = subject;

	return request->sq->tail >= request->ticket;
}

static int outcome(struct adv_qp *qp, uint64_t ticket)
{
	if (ticket <= qp->sq.epoch)
		return fail(-ECANCELED, "QP %#x was reset after that request", qp->entry.number);
	return ticket <= qp->sq.first_failed ? 0 : qp_report(qp);
}

int adv_qp_wait(struct adv_qp *qp, uint64_t ticket, uint64_t timeout_ns)
{
	struct adv_engine *engine = qp->engine;
	int error;

	if ((error = engine_refuse_handler(engine)) || (error = timeout_check(timeout_ns)))
		return error;
	if (!ticket || ticket > qp->sq.last_awaited)
		return fail(-EINVAL, "QP %#x gave out no ticket %llu", qp->entry.number,
			    (unsigned long long)ticket);
	begin_visit(engine);
	error = wait_for(engine, timeout_ns, is_reported, &(struct awaited){ &qp->sq, ticket })
			?: outcome(qp, ticket);
	end_wait(engine);
	return error;
}

static bool has_news(const void *subject)
{
	const struct adv_qp *qp = subject;

	return qp->inbox || qp->state >= QP_FAILED;
}

static int take_message(struct adv_qp *qp, const struct adv_message **message)
{
	struct buffer *buffer = inbox_take(qp);

	if (!buffer)
		return qp_report(qp);
	/* A full backlog may have emptied the receive queue, and then no completion would come. */
	if (!list_empty(&qp->rq->needy_node))
		receives_refill(qp->engine, BY_OWNER);
	buffer_hand_out(buffer);
	*message = &buffer->message;
	return 0;
}

int adv_receive(struct adv_qp *qp, const struct adv_message **message, uint64_t timeout_ns)
{
	struct adv_engine *engine = qp->engine;
	int error;

	if ((error = engine_refuse_handler(engine)) || (error = timeout_check(timeout_ns)))
		return error;
	if (!qp->rq || qp->options.on_receive)
		return fail(-EINVAL, "adv_receive() is for a QP with receives and no on_receive");
	begin_visit(engine);
	error = wait_for(engine, timeout_ns, has_news, qp) ?: take_message(qp, message);
	end_wait(engine);
	return error;
}
