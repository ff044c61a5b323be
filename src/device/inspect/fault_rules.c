/* The faults that strike at a chosen call, request or time. */
#include "base/clock.h"
#include "base/verb_names.h"
#include "device/core/refusal.h"
#include "device/inspect/internal.h"
#include "device/verbs/mr.h"
#include "device/verbs/retry.h"

#include <inttypes.h>
#include <unistd.h>

bool ports_are_down;

static struct rule_state {
	uint64_t count, random;
	bool spent;
} states[MAX_FAULT_RULES];

static uint64_t start_ns, ports_up_ns;
static bool device_is_dead;

void fault_rules_start(void)
{
	uint64_t random = faults.seed;

	start_ns = clock_now_ns();
	ports_up_ns = 0;
	for (uint32_t i = 0; i < MAX_FAULT_RULES; i++)
		states[i] = (struct rule_state){ .random = fault_random(&random) };
}

/* Counts an occasion for the rule; true if it strikes there. */
static bool strikes(const struct fault_rule *rule)
{
	struct rule_state *state = &states[rule - faults.rules];

	state->count++;
	switch (rule->moment) {
	case FAULT_AT_COUNT:
		return state->count == rule->when;
	case FAULT_FROM_COUNT:
		return state->count >= rule->when;
	case FAULT_BY_CHANCE:
		return fault_random(&state->random) % FAULT_CERTAIN < rule->when;
	default:
		if (state->spent || clock_now_ns() - start_ns < rule->when)
			return false;
		return state->spent = true;
	}
}

#define for_each_rule(rule)                                  \
	for (const struct fault_rule *(rule) = faults.rules; \
	     (rule) < faults.rules + faults.rule_count; (rule)++)

static void raise_everywhere(enum ibv_event_type event)
{
	list_for_each(link, &contexts) {
		struct context *context = container_of(link, struct context, link);
		struct ibv_context *ibv = &context->verbs.context;
		const struct device *device = to_device(ibv->device);

		if (context->generation != node.generation)
			continue;
		if (event == IBV_EVENT_DEVICE_FATAL)
			events_raise(ibv, NULL, (struct ibv_async_event){ .event_type = event });
		else if (device->active)
			for (int port = PORT_NUMBER; device_has_port(device, (uint32_t)port);
			     port++)
				events_raise(
					ibv, NULL,
					(struct ibv_async_event){ { .port_num = port }, event });
	}
}

static void set_ports(bool down)
{
	if (ports_are_down == down)
		return;
	ports_are_down = down;
	table_for_each(struct qp, qp, &node.qps)
		store_release(&qp->shared->status, qp->status | (down ? STATE_UNPLUGGED : 0));
	raise_everywhere(down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE);
}

static void kill_qp(struct qp *qp)
{
	qp_raise(qp, IBV_EVENT_QP_FATAL);
	qp_fail(qp);
}

static void kill_device(void)
{
	if (device_is_dead)
		return;
	device_is_dead = true;
	raise_everywhere(IBV_EVENT_DEVICE_FATAL);
	table_for_each(struct qp, qp, &node.qps)
		if (qp_is_working(qp))
			qp_fail(qp);
}

static void strike_device(const struct fault_rule *rule)
{
	if (rule->kind == FAULT_FATAL_DEVICE) {
		kill_device();
		return;
	}
	ports_up_ns = max_u64(ports_up_ns, clock_now_ns() + rule->duration_ns);
	set_ports(true);
	inspect_wake_at(ports_up_ns);
}

/* Every QP that can send; if there is none, the rule waits for the next request. */
static bool kill_sending_qps(void)
{
	bool found = false;

	table_for_each(struct qp, qp, &node.qps)
		if (qp->state == IBV_QPS_RTS) {
			kill_qp(qp);
			found = true;
		}
	return found;
}

void faults_attend(void)
{
	uint64_t now_ns = clock_now_ns();

	for_each_rule(rule) {
		struct rule_state *state = &states[rule - faults.rules];

		if (rule->moment != FAULT_AT_TIME || rule->kind < FAULT_FATAL_QP || state->spent)
			continue;
		if (now_ns - start_ns < rule->when)
			inspect_wake_at(start_ns + rule->when);
		else if (rule->kind == FAULT_FATAL_QP)
			state->spent = kill_sending_qps();
		else if (strikes(rule))
			strike_device(rule);
	}
	if (now_ns >= ports_up_ns)
		set_ports(false);
	else
		inspect_wake_at(ports_up_ns);
	fault_release_requests();
}

/* Freeing cannot fail without a leak, and a count that takes in polls would not repeat. */
static bool covers(const struct fault_rule *rule, uint32_t verb)
{
	return rule->kind == FAULT_CALL &&
	       (rule->verb == FAULT_ANY_VERB ? !(verbs[verb].traits & (VERB_ENDS | VERB_SPINS))
					     : rule->verb == verb);
}

/* A dead card's objects can still be freed, and its queues flush. */
static bool needs_a_living_device(enum verb_id verb)
{
	return !(verbs[verb].traits & (VERB_ENDS | VERB_SPINS)) && verb != VERB_GET_DEVICE_LIST &&
	       verb != VERB_POST_SEND && verb != VERB_POST_RECV && verb != VERB_POST_SRQ_RECV;
}

int fault_for_call(uint32_t verb)
{
	int error = 0;

	node_watch_forks();
	node_lock();
	for (uint32_t i = 0; i < faults.rule_count; i++)
		if (covers(&faults.rules[i], verb) && strikes(&faults.rules[i]))
			error = faults.rules[i].error ?: verbs[verb].usual_error;
	if (device_is_dead && needs_a_living_device(verb))
		error = EIO;
	node_unlock();
	return error ? refusal_of_kind(FINDING_INJECTED, error, "ADVERB_FAULT asked for it") : 0;
}

static void meet_no_receive(const struct qp *qp, struct inspected_request *request,
			    uint64_t duration_ns)
{
	const struct shared_qp *responder = known_responder(qp) ?: qp->shared;
	uint64_t limit_ns = retry_rnr_limit_ns(&qp->attr, responder->min_rnr_timer);

	stats_add(qp->stats, STATS_QP_RNR, 1);
	request->due_ns = max_u64(request->due_ns, clock_now_ns() + min_u64(duration_ns, limit_ns));
	if (duration_ns >= limit_ns)
		request->doom = IBV_WC_RNR_RETRY_EXC_ERR;
}

void fault_for_request(struct qp *qp, const struct send_wqe *wqe, struct inspected_request *request)
{
	bool can_meet_rnr = qp_is_reliable(qp) && opcode_rules[wqe->opcode].uses_receive;

	request->due_ns = faults.lag_ns ? clock_now_ns() + faults.lag_ns : 0;
	request->doom = IBV_WC_SUCCESS;
	for_each_rule(rule) {
		if (rule->kind == FAULT_CALL || (rule->kind == FAULT_RNR && !can_meet_rnr) ||
		    !strikes(rule))
			continue;
		if (rule->kind == FAULT_REQUEST)
			request->doom = rule->error;
		else if (rule->kind == FAULT_RNR)
			meet_no_receive(qp, request, rule->duration_ns);
		else if (rule->kind != FAULT_FATAL_QP)
			strike_device(rule);
		else if (qp_is_working(qp))
			kill_qp(qp);
	}
}

/* As the kernel counts: whole pages, and again for each region that has them. */
static uint64_t locked_bytes(const void *address, size_t length)
{
	uint64_t page_bytes = (uint64_t)getpagesize();

	return length ? align_up((uintptr_t)address % page_bytes + length, page_bytes) : 0;
}

int fault_check_memlock(const void *address, size_t length)
{
	uint64_t before = 0;

	if (!faults.has_memlock)
		return 0;
	table_for_each(struct mr, mr, &node.mrs)
		before += locked_bytes(mr->ibv.addr, mr->ibv.length);
	if (before + locked_bytes(address, length) <= faults.memlock_bytes)
		return 0;
	return shortage(ENOMEM,
			"the region would lock %" PRIu64 " bytes beside %" PRIu64
			", and the limit is %" PRIu64 "; with a card, `ulimit -l` sets it",
			locked_bytes(address, length), before, faults.memlock_bytes);
}
