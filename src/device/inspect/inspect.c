/* Turning the faults, the checker and the trace on, and handing them what the device tells. */
#include "device/verbs/hooks.h"

#include "base/clock.h"
#include "base/settings.h"
#include "device/core/profile.h"
#include "device/core/progress.h"
#include "device/inspect/check/check.h"
#include "device/inspect/trace.h"
#include "device/roce/packet.h"

#include <stdlib.h>
#include <sys/timerfd.h>

#define PATROL_NS (100 * NS_PER_MS)

_Atomic uint32_t inspection = INSPECT_UNDECIDED;

static struct watcher alarm = { .fd = -1 };
static uint64_t alarm_ns; /* or 0 */

static void configure(void)
{
	uint32_t what = 0;

	profile_configure();
	if (!settings_first_invalid())
		what = (faults_configure() ? INSPECT_FAULTS : 0) |
		       (findings_configure() ? INSPECT_CHECK : 0) |
		       (trace_configure() ? INSPECT_TRACE : 0);
#ifndef __SANITIZE_THREAD__ /* which then sees the device's own locks */
	what |= __tsan_acquire && __tsan_release ? INSPECT_THREADS : 0;
#endif
	if (what)
		node_watch_forks();
	store_release(&inspection, what);
}

void inspect_configure(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, configure);
}

void inspect_wake_at(uint64_t time_ns)
{
	struct itimerspec when = { .it_value = timespec_from_ns(time_ns) };

	if (alarm.fd < 0 || (alarm_ns && alarm_ns <= time_ns))
		return;
	alarm_ns = time_ns;
	timerfd_settime(alarm.fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static void ring(struct watcher *watcher)
{
	alarm_ns = 0;
	timerfd_settime(watcher->fd, 0, &(struct itimerspec){ 0 }, NULL);
	faults_attend();
	if (!inspecting(INSPECT_CHECK))
		return;

	static uint64_t patrol_ns;
	uint64_t now_ns = clock_now_ns();

	signals_cover_this_thread();
	if (now_ns >= patrol_ns) {
		patrol_ns = now_ns + PATROL_NS;
		check_sleepers(now_ns);
		check_stalled_requests(now_ns);
	}
	inspect_wake_at(patrol_ns);
}

static int start_alarm(void)
{
	if (alarm.fd >= 0)
		return 0;

	int error = node_prepare();

	if (error || (error = progress_start()))
		return error;
	alarm = (struct watcher){ timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), ring };
	error = alarm.fd < 0 ? errno : progress_watch(&alarm);
	if (error)
		progress_close(&alarm);
	inspect_wake_at(clock_now_ns());
	return error;
}

void inspect_stop(void)
{
	progress_close(&alarm);
	alarm_ns = 0;
	fault_forget_requests();
	check_forget_qps();
}

static bool fork_holds_checker;

void inspect_before_fork(void)
{
	fork_holds_checker = inspecting(INSPECT_CHECK);
	if (fork_holds_checker)
		check_lock();
}

void inspect_after_fork(bool in_child)
{
	if (!fork_holds_checker)
		return;
	fork_holds_checker = false;
	if (in_child)
		findings_forget();
	check_unlock();
}

int inspect_context(struct context *context)
{
	if (!inspecting(INSPECT_ANY))
		return 0;
	operations_replace(&context->verbs);
	return start_alarm();
}

void inspect_qp(struct qp *qp)
{
	list_init(&qp->inspected.held_link);
	list_init(&qp->inspected.watch_link);
	store_relaxed(&qp->shared->writes, inspecting(INSPECT_CHECK) ? PEER_COUNTS_WRITES : 0);
	if (inspecting(INSPECT_ANY))
		operations_replace_in_qp(qp);
}

void inspect_cq(struct cq *cq)
{
	if (inspecting(INSPECT_ANY))
		operations_replace_in_cq(cq);
}

int inspect_enable(uint32_t what)
{
	int error = start_alarm();

	if (error)
		return error;
	if (atomic_fetch_or(&inspection, what))
		return 0;
	list_for_each(link, &contexts)
		operations_replace(&container_of(link, struct context, link)->verbs);
	table_for_each(struct cq, cq, &node.cqs)
		operations_replace_in_cq(cq);
	table_for_each(struct qp, qp, &node.qps)
		operations_replace_in_qp(qp);
	return 0;
}

void inspect_reset(struct qp *qp)
{
	struct inspected_qp *own = &qp->inspected;

	list_remove(&own->held_link);
	list_remove(&own->watch_link);
	own->first_position = qp->sq.head;
	own->traced_psns = 0;
	own->failure = NULL;
	own->explained = false;
	own->explained_until = qp->sq.head;
}

void inspect_post(struct qp *qp, uint32_t count)
{
	if (!qp->inspected.requests &&
	    !(qp->inspected.requests = calloc(qp->sq.mask + 1, sizeof(struct inspected_request))))
		return;

	uint32_t first = qp->sq.head - count;
	bool checks = inspecting(INSPECT_CHECK);
	const struct stack *stack = checks ? stack_of_post(visit.site, checks_all) : NULL;

	if (checks && unlikely(!first && count))
		check_cq_size(qp, sq_wqe(&qp->sq, 0)->flags & IBV_SEND_SIGNALED);
	for (uint32_t position = first; position != first + count; position++) {
		*inspected_at(qp, position) = (struct inspected_request){ .stack = stack };
		if (checks)
			check_new_request(qp, position);
		if (inspecting(INSPECT_TRACE))
			trace_request(qp, position);
	}
	if (inspecting(INSPECT_FAULTS))
		fault_hold_requests(qp, count);
}

void inspect_outcome(struct qp *qp, enum cause cause, enum ibv_wc_status status)
{
	if (inspecting(INSPECT_TRACE))
		trace_response(qp, qp->sq.done, status);
	if (unlikely(status))
		IF_CHECKING(explain_failed_request(qp, cause, status));
}

bool inspect_packet(const struct envelope *envelope, const struct flow *flow, const char *bytes,
		    uint32_t length)
{
	if (ports_are_down)
		return false;
	if (inspecting(INSPECT_TRACE) && length >= BTH_BYTES + ICRC_BYTES &&
	    length <= MAX_PACKET_BYTES) {
		int32_t identification = icrc_check(envelope, bytes, length);

		trace_packet(envelope, flow, (uint16_t)(identification < 0 ? 0 : identification),
			     bytes, length, true);
	}
	return true;
}

void inspect_batch(const struct envelope *envelope, const struct flow *flow, const char *bytes,
		   uint32_t length, uint32_t segment_bytes)
{
	for (uint32_t at = 0; inspecting(INSPECT_TRACE) && at < length; at += segment_bytes)
		trace_packet(envelope, flow, (uint16_t)(at / segment_bytes), bytes + at,
			     min_u32(segment_bytes, length - at), false);
}
