/* Every object that the program has made: where, and whether it has been destroyed. */
#include "device/inspect/check/check.h"

#include <search.h>
#include <stdlib.h>

struct holding {
	const void *object;
	enum verb_object type;
	const struct ibv_context *context;
	const struct stack *made;
	bool destroyed; /* it stays until the address is used again */
	bool gone_with_context;
	bool kept_for_good; /* no leak at exit */
};

static const char *const type_names[] = {
	[OBJECT_CONTEXT] = "context",
	[OBJECT_PD] = "PD",
	[OBJECT_XRCD] = "XRC domain",
	[OBJECT_MR] = "memory region",
	[OBJECT_MW] = "memory window",
	[OBJECT_CHANNEL] = "completion channel",
	[OBJECT_CQ] = "CQ",
	[OBJECT_SRQ] = "SRQ",
	[OBJECT_QP] = "QP",
	[OBJECT_AH] = "address handle",
};

static void *entries;

static int compare(const void *a, const void *b)
{
	uintptr_t one = (uintptr_t)((const struct holding *)a)->object;
	uintptr_t other = (uintptr_t)((const struct holding *)b)->object;

	return (one > other) - (one < other);
}

static struct holding *find(const void *object)
{
	struct holding **found = tfind(&(struct holding){ .object = object }, &entries, compare);

	return found ? *found : NULL;
}

/*
 * librdmacm keeps a context and its domains for as long as the process lives, and so does Open MPI
 * with one of UCX's. Their callers cannot free those. It is decided now, since they may be
 * unloaded.
 */
static bool is_kept_for_good(enum verb_object type, const struct stack *made)
{
	return type == OBJECT_CONTEXT ||
	       ((type == OBJECT_PD || type == OBJECT_XRCD) &&
		(stack_passes_through(made, "librdmacm") || stack_passes_through(made, "libmpi.")));
}

void ledger_add(enum verb_object type, void *object)
{
	/* Every public struct but the context's begins with its context. */
	struct holding made = { object, type,
				type == OBJECT_CONTEXT ? object : *(struct ibv_context **)object,
				.made = stack_capture() };

	made.kept_for_good = is_kept_for_good(type, made.made);
	check_lock();

	struct holding *entry = find(object) ?: malloc(sizeof(*entry));

	if (entry) {
		*entry = made;
		if (!tsearch(entry, &entries, compare))
			free(entry);
	}
	check_unlock();
}

bool ledger_vouch(enum verb_id verb, const void *object)
{
	const char *name = verbs[verb].name, *type = type_names[verbs[verb].takes];

	check_lock();

	struct holding *entry = find(object);
	bool stale = entry && entry->destroyed && entry->type == verbs[verb].takes;

	if (!object)
		reportf(FINDING_STALE_OBJECT, stack_capture(),
			"%s was given NULL for its %s. A driver would crash.", name, type);
	else if (stale)
		reportf(FINDING_STALE_OBJECT, stack_capture(),
			"%s was given the %s at %p, which %s. A driver would use freed memory.",
			name, type, object,
			entry->gone_with_context ? "ended when its context was closed"
						 : "has been destroyed");
	check_unlock();
	return object && !stale;
}

void ledger_set_destroyed(const void *object, bool destroyed)
{
	check_lock();

	struct holding *entry = find(object);

	if (entry)
		entry->destroyed = destroyed;
	check_unlock();
}

const struct stack *ledger_stack(const void *object)
{
	check_lock();

	struct holding *entry = find(object);
	const struct stack *stack = entry ? entry->made : &no_stack;

	check_unlock();
	return stack;
}

static void report_if_leaked(const void *place, VISIT order, void *context)
{
	struct holding *entry = *(struct holding *const *)place;

	if ((order != postorder && order != leaf) || entry->destroyed ||
	    (context ? entry->context != context || entry->object == context
		     : entry->kept_for_good))
		return;
	entry->destroyed = entry->gone_with_context = context;
	reportf(FINDING_LEAK, entry->made, "The %s that was made here was still there %s.",
		type_names[entry->type], context ? "when its context was closed" : "at exit");
}

void ledger_report_leaks(const struct ibv_context *context)
{
	check_lock();
	twalk_r(entries, report_if_leaked, (void *)context);
	check_unlock();
}

void ledger_forget(void)
{
	tdestroy(entries, free);
	entries = NULL;
}
