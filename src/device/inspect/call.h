/* A call of a verb, as the faults and the checker see it. Callers do not hold the node's lock. */
#pragma once
#include "base/verb_names.h"
#include "device/verbs/hooks.h"

struct call {
	enum verb_id verb; /* VERB_COUNT for a function that is none of them */
	void *object; /* its first argument */
	const char *function;
	void *site; /* where it returns to */
	intptr_t result; /* if call_begin() refuses */
};

/* `cache` starts as 0. */
enum verb_id call_verb_of(const char *function, _Atomic uint8_t *cache);

/* False if the call is not to go on. */
bool call_begin(struct call *call);
void call_end(const struct call *call, intptr_t result);

/* The body of a verb, which `work` carries out. */
#define RETURN_INSPECTED(type, verb_id, first_argument, work)                              \
	do {                                                                               \
		struct call call = { .verb = VERB_COUNT };                                 \
		bool inspected = inspecting(INSPECT_ANY);                                  \
		if (inspected) {                                                           \
			call = (struct call){ verb_id, (void *)(first_argument), __func__, \
					      __builtin_return_address(0), 0 };            \
			if (!call_begin(&call))                                            \
				return (type)call.result;                                  \
		}                                                                          \
		type outcome = (work);                                                     \
		if (inspected)                                                             \
			call_end(&call, (intptr_t)outcome);                                \
		return outcome;                                                            \
	} while (0)
