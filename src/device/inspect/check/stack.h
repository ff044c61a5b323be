/* The program's stacks, each kept once and for ever, and the names of their frames. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

#define MAX_FRAMES 16

struct stack {
	/* Findings with the same identity count as one. For a post it is the calling line alone. */
	const struct stack *identity;
	uint32_t depth;
	void *frames[MAX_FRAMES];
};

/* Where nothing is known. */
extern const struct stack no_stack;

bool is_device_code(const void *address);

/* The caller's, without the device's own frames. It takes microseconds, and is never NULL. */
const struct stack *stack_capture(void);

/*
 * The same for a post that returns to `site`; under the node's lock. Unless `whole` is set, only
 * the first few from each site are more than that one frame.
 */
const struct stack *stack_of_post(void *site, bool whole);

/* Strings are NULL, and the line 0, where they are unknown. */
struct frame {
	const char *symbol, *file, *module;
	uintptr_t offset; /* in the module, as addr2line wants it */
	int line;
	const char *function; /* the symbol, demangled; it lasts for the visit only */
};

/* Visits each frame, inlined calls too, up to main or until `visit` returns true. Returns that. */
bool stack_visit(const struct stack *stack, bool (*visit)(const struct frame *frame, void *context),
		 void *context);

/* Whether a frame is in a module whose file's name begins so. It needs no lock. */
bool stack_passes_through(const struct stack *stack, const char *name);
