/* Counting findings, holding back notes, and the verdict at exit. */
#include "device/inspect/check/finding.h"

#include "base/biased_lock.h"
#include "base/clock.h"
#include "base/settings.h"
#include "device/inspect/check/check.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_FINDINGS 1000U
#define NOTES_AT_FAILURE 8U /* the latest */

bool checks_all;

static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static struct list findings = { &findings, &findings }; /* the one that came last is last */
static struct suppressions suppressions;
static uint32_t kept, shown, error_exitcode;
static uint64_t uncounted;
static char *verdict_file;
static bool has_errors, verdict_is_filed;

/* Whoever holds it may hold the node's lock too, and so must not be cancelled. */
static int cancel_state;
static uint32_t depth;

void check_lock(void)
{
	pthread_mutex_lock(&mutex);
	own_plain_locks++;
	if (!depth++)
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
}

void check_unlock(void)
{
	if (!--depth)
		pthread_setcancelstate(cancel_state, NULL);
	own_plain_locks--;
	pthread_mutex_unlock(&mutex);
}

bool say_list(struct reason *reason, const char *format, va_list values)
{
	size_t room = sizeof(reason->text) - reason->length;
	/* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized): every caller has started it */
	int length = vsnprintf(reason->text + reason->length, room, format, values);

	reason->length += (uint32_t)min_u64((uint64_t)length, room - 1);
	reason->cause = format;
	return true;
}

bool say(struct reason *reason, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	say_list(reason, format, values);
	va_end(values);
	return true;
}

void end_sentence(struct reason *reason)
{
	const char *cause = reason->cause;

	say(reason, ".");
	reason->cause = cause;
}

static bool name_matches(const char *pattern, const char *name)
{
	return name && (!fnmatch(pattern, name, 0) || !fnmatch(pattern, basename(name), 0));
}

static bool frame_matches(const struct frame *frame, void *pattern)
{
	return name_matches(pattern, frame->function) || name_matches(pattern, frame->symbol) ||
	       name_matches(pattern, frame->file) || name_matches(pattern, frame->module);
}

static bool is_suppressed(const struct finding *finding)
{
	for (uint32_t i = 0; i < suppressions.count; i++) {
		struct suppression *item = &suppressions.at[i];

		if ((item->kind == finding->kind || item->kind == FINDING_KINDS) &&
		    (!*item->pattern || stack_visit(finding->stack, frame_matches, item->pattern)))
			return true;
	}
	return false;
}

static void file_verdict(void)
{
	int fd = verdict_file ? open(verdict_file, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;

	has_errors = true;
	if (fd < 0)
		return;
	verdict_is_filed = write(fd, "!", 1) == 1;
	close(fd);
}

void finding_show(struct finding *finding)
{
	int error = errno;

	check_lock();
	if (finding && finding->fate == FINDING_HELD) {
		finding->fate = is_suppressed(finding) ? FINDING_SUPPRESSED : FINDING_SHOWN;
		if (finding->fate == FINDING_SHOWN) {
			finding->number = ++shown;
			output_finding(finding);
			if (finding->kind < FIRST_NOTE && !has_errors)
				file_verdict();
		}
	}
	check_unlock();
	errno = error;
}

static struct finding *find(enum finding_kind kind, const struct stack *stack, const void *cause)
{
	for (struct list *link = findings.prev; link != &findings; link = link->prev) {
		struct finding *finding = container_of(link, struct finding, link);

		if (finding->kind == kind && finding->cause == cause &&
		    finding->stack->identity == stack->identity)
			return finding;
	}
	return NULL;
}

struct finding *report_later(enum finding_kind kind, const struct stack *stack,
			     const struct reason *reason)
{
	stack = stack ? stack : &no_stack;
	check_lock();

	struct finding *finding = find(kind, stack, reason->cause);

	/* Notes leave room for errors. */
	if (!finding && kept < (kind < FIRST_NOTE ? MAX_FINDINGS : MAX_FINDINGS / 2) &&
	    (finding = calloc(1, sizeof(*finding)))) {
		kept++;
		list_init(&finding->link);
		finding->kind = kind;
		finding->cause = reason->cause;
	}
	if (finding && finding->fate == FINDING_HELD) {
		finding->stack = finding->stack && finding->stack->depth > stack->depth
					 ? finding->stack
					 : stack;
		memcpy(finding->message, reason->text, reason->length + 1);
	}
	if (finding) {
		finding->count++;
		list_remove(&finding->link);
		list_append(&findings, &finding->link);
	}
	uncounted += !finding;
	if (checks_all && kind >= FIRST_NOTE)
		finding_show(finding);
	check_unlock();
	return finding;
}

struct finding *report(enum finding_kind kind, const struct stack *stack,
		       const struct reason *reason)
{
	struct finding *finding = report_later(kind, stack, reason);

	if (kind < FIRST_NOTE)
		finding_show(finding);
	return finding;
}

struct finding *reportf(enum finding_kind kind, const struct stack *stack, const char *format, ...)
{
	struct reason reason = { 0 };
	va_list values;

	va_start(values, format);
	say_list(&reason, format, values);
	va_end(values);
	return report(kind, stack, &reason);
}

static void show_latest_held(void)
{
	struct list *link = &findings;

	for (uint32_t held = 0; link->prev != &findings && held < NOTES_AT_FAILURE;) {
		link = link->prev;
		held += container_of(link, struct finding, link)->fate == FINDING_HELD;
	}
	for (; link != &findings; link = link->next)
		finding_show(container_of(link, struct finding, link));
}

/* A thread that a signal's handler has stopped may hold the lock for ever. */
static bool lock_at_the_end(void)
{
	struct timespec deadline = timespec_from_ns(clock_read_ns(CLOCK_REALTIME) + 10 * NS_PER_S);

	if (pthread_mutex_timedlock(&mutex, &deadline))
		return false;
	if (!depth)
		return true;
	pthread_mutex_unlock(&mutex); /* this thread was interrupted in the checker */
	return false;
}

void findings_explain_failure(void)
{
	if (!lock_at_the_end())
		return;
	show_latest_held();
	pthread_mutex_unlock(&mutex);
}

static void conclude(int status, void *unused)
{
	(void)unused;
	if (lock_at_the_end()) {
		if (status)
			show_latest_held();
		else
			calls_show_failed_verbs();
		/* A program that gives up seldom tidies up, and its leaks would bury the cause. */
		if (!status || checks_all)
			ledger_report_leaks(NULL);
		output_summary(&findings, uncounted);
		pthread_mutex_unlock(&mutex);
	}
	if (has_errors && error_exitcode && !verdict_is_filed) {
		fflush(NULL);
		_exit((int)error_exitcode);
	}
}

/* A handler that is added this late runs after the destructors of all other libraries. */
static __attribute__((destructor)) void await_the_end(void)
{
	if (inspecting(INSPECT_CHECK))
		on_exit(conclude, NULL);
}

void findings_forget(void)
{
	mutex = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
	pthread_mutex_lock(&mutex);
	list_for_each(link, &findings)
		free(container_of(link, struct finding, link));
	list_init(&findings);
	kept = shown = 0;
	uncounted = 0;
	has_errors = verdict_is_filed = false;
	ledger_forget();
	calls_forget();
}

bool findings_configure(void)
{
	const char *level = setting_value(SETTING_CHECK);
	const char *list = setting_value(SETTING_SUPPRESS), *verdict = getenv(VERDICT_VARIABLE);
	const char *file = setting_value(SETTING_SUPPRESS_FILE);
	char problem[SUPPRESSIONS_PROBLEM_BYTES];

	error_exitcode = setting_number(SETTING_ERROR_EXITCODE, 0);
	if (level ? !strcmp(level, "off") : !error_exitcode && !setting_value(SETTING_CHECK_LOG))
		return false;
	checks_all = level && !strcmp(level, "all");
	if (list)
		suppressions_parse(list, &suppressions);
	if (file && !suppressions_read(file, &suppressions, problem))
		fprintf(stderr, "adverb: ADVERB_SUPPRESS_FILE: %s\n", problem);
	verdict_file = verdict ? strdup(verdict) : NULL;
	output_configure();
	signals_configure();
	stack_capture(); /* the first loads a library */
	return true;
}
