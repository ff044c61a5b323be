/* The checker's part in each verb: explaining its failure, and keeping the ledger. */
#include "device/core/refusal.h"
#include "device/inspect/check/check.h"

#include <stdarg.h>

__thread struct visit visit;

static __thread struct {
	enum finding_kind kind;
	struct reason reason;
} given;

/* Under the checker's lock. */
static struct {
	struct finding *note;
	bool succeeded;
} records[VERB_COUNT];

/* The first reason stands, as the first error does in a batch of requests. */
static __attribute__((format(printf, 3, 0))) int give_reason(enum finding_kind kind, int error,
							     const char *format, va_list values)
{
	if (!inspecting(INSPECT_CHECK) || visit.refused)
		return error;
	visit.refused = true;
	given.kind = error == EOPNOTSUPP && kind != FINDING_INJECTED ? FINDING_UNSUPPORTED : kind;
	given.reason.length = 0;
	say_list(&given.reason, format, values);
	return error;
}

#define GIVE_REASON(kind)                                 \
	va_list values;                                   \
	va_start(values, format);                         \
	error = give_reason(kind, error, format, values); \
	va_end(values);                                   \
	return error

int refusal(int error, const char *format, ...)
{
	GIVE_REASON(FINDING_REFUSED);
}

int shortage(int error, const char *format, ...)
{
	GIVE_REASON(FINDING_LIMIT);
}

int refusal_of_kind(enum finding_kind kind, int error, const char *format, ...)
{
	GIVE_REASON(kind);
}

static void explain_failure(enum verb_id verb, const char *function, int error)
{
	const struct stack *stack = stack_capture();
	struct reason reason = { 0 };

	if (error == EOPNOTSUPP)
		refusal(error, "the software device does not do that");
	else if (error == EINVAL)
		refusal(error, "one of its arguments is not valid");
	else if (error == EIO)
		refusal(error, "the object was made before a fork, and stays the parent's");
	else
		shortage(error, "%s", strerror(error));
	say(&reason, "%s failed with %s: %s.", function, error_name(error) ?: "an error",
	    given.reason.text);
	reason.cause = given.reason.cause;
	check_lock();

	struct finding *finding = report(given.kind, stack, &reason);

	if (verb != VERB_COUNT && given.kind == FINDING_LIMIT)
		records[verb].note = finding;
	check_unlock();
	visit.refused = false;
}

void check_failed_call(enum verb_id verb, int error)
{
	int saved = errno;

	/* A full queue may be tried again and again, and a stack takes long to capture. */
	static __thread struct {
		void *site;
		uint32_t generation;
		const char *cause;
	} last;

	if (visit.refused && given.kind == FINDING_LIMIT && last.site == visit.site &&
	    last.cause == given.reason.cause && last.generation == node.generation) {
		check_lock();
		if (records[verb].note)
			records[verb].note->count++;
		check_unlock();
		visit.refused = false;
		return;
	}
	explain_failure(verb, verbs[verb].name, error);
	last.site = visit.site;
	last.cause = given.reason.cause;
	last.generation = node.generation;
	/* Back-pressure is no sign that the verb never works. */
	check_lock();
	records[verb].succeeded = true;
	check_unlock();
	errno = saved;
}

static void check_use(const struct call *call)
{
	if (call->verb == VERB_GET_CQ_EVENT) {
		check_sleep(call->object);
	} else if (call->verb == VERB_CLOSE_DEVICE) {
		ledger_report_leaks(call->object);
	} else if (call->verb == VERB_DEREG_MR) {
		node_lock();
		check_deregistration(call->object);
		node_unlock();
	}
}

bool check_call_begin(struct call *call)
{
	int error = errno;

	if (call->verb == VERB_COUNT)
		return true;
	if (verbs[call->verb].takes != OBJECT_NONE && !ledger_vouch(call->verb, call->object))
		return false;
	check_use(call);
	/* Afterwards another thread may make an object at the same address. */
	if (verbs[call->verb].traits & VERB_ENDS)
		ledger_set_destroyed(call->object, true);
	errno = error;
	return true;
}

/* 0 if it succeeded. */
static int error_of(const struct verb *verb, intptr_t result)
{
	switch (verb->failure) {
	case FAILS_WITH_ERRNO:
		return (int)result;
	case FAILS_WITH_NULL:
		return result ? 0 : errno;
	case FAILS_WITH_MINUS_ONE:
		return result < 0 ? errno : 0;
	default:
		return result < 0 ? (int)-result : 0;
	}
}

/* A CQ may still be resized between a QP's making and its connection. */
static void check_changed_qp(struct qp *qp)
{
	node_lock();
	if (qp->state == IBV_QPS_RTR)
		check_cq_size(qp, qp->sq.forced_flags);
	node_unlock();
}

void check_call_end(const struct call *call, intptr_t result)
{
	int saved = errno;

	if (call->verb == VERB_COUNT) {
		if (visit.refused)
			explain_failure(VERB_COUNT,
					strstr(call->function, "ibv_") ?: call->function, saved);
		errno = saved;
		return;
	}

	const struct verb *verb = &verbs[call->verb];
	int error = error_of(verb, result);

	if (error && (verb->traits & VERB_ENDS) &&
	    !(visit.refused && given.kind == FINDING_INJECTED))
		ledger_set_destroyed(call->object, false);
	if (error && (visit.refused || !(verb->traits & VERB_ASKS)))
		explain_failure(call->verb, verb->name, error);
	if (!error) {
		check_lock();
		records[call->verb].succeeded = true;
		check_unlock();
		if (verb->makes != OBJECT_NONE)
			ledger_add(verb->makes, (void *)result);
		if (call->verb == VERB_MODIFY_QP)
			check_changed_qp(to_qp(call->object));
	}
	errno = saved;
}

void calls_show_failed_verbs(void)
{
	for (enum verb_id verb = 0; verb < VERB_COUNT; verb++)
		if (!records[verb].succeeded)
			finding_show(records[verb].note);
}

void calls_forget(void)
{
	memset(records, 0, sizeof(records));
}
