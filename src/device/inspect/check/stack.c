/* Capturing stacks. */
#include "device/inspect/check/stack.h"

#include "device/inspect/check/finding.h"

#include <execinfo.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#define OWN_FRAMES 16
#define WHOLE_POSTS 16U /* from each site */
#define SITES 256U

/* The linker's marks around the device's code. */
extern __attribute__((visibility("hidden"))) const char own_start[] __asm__("__ehdr_start"),
	own_end[] __asm__("etext");

const struct stack no_stack = { .identity = &no_stack };

static int compare(const void *a, const void *b)
{
	const struct stack *one = a, *other = b;
	int is_post = one->identity && one->identity != one;
	int other_is_post = other->identity && other->identity != other;

	return is_post - other_is_post ?: memcmp(one->frames, other->frames, sizeof(one->frames));
}

static const struct stack *intern(const struct stack *stack)
{
	static void *known;
	struct stack *kept = NULL;

	check_lock();

	struct stack **found = tfind(stack, &known, compare);

	if (found) {
		kept = *found;
	} else if ((kept = malloc(sizeof(*kept)))) {
		*kept = *stack;
		kept->identity = stack->identity ?: kept;
		tsearch(kept, &known, compare);
	}
	check_unlock();
	return kept ? kept : &no_stack;
}

bool is_device_code(const void *address)
{
	return (uintptr_t)address >= (uintptr_t)own_start &&
	       (uintptr_t)address < (uintptr_t)own_end;
}

static const struct stack *capture(const struct stack *identity)
{
	void *frames[OWN_FRAMES + MAX_FRAMES];
	int count = backtrace(frames, ARRAY_SIZE(frames)), first = 0;
	struct stack stack = { .identity = identity };

	/* A sanitizer's wrapper may come before the device's frames. */
	while (first < count && !is_device_code(frames[first]))
		first++;
	while (first < count && is_device_code(frames[first]))
		first++;
	while (first < count && stack.depth < MAX_FRAMES)
		stack.frames[stack.depth++] = frames[first++];
	return intern(&stack);
}

const struct stack *stack_capture(void)
{
	return capture(NULL);
}

/* Without optimisation the header's inline verbs are functions, which end with `leave; ret`. */
static bool is_in_a_wrapper(const uint8_t *site)
{
#ifdef __x86_64__
	return site[0] == 0xc9 && site[1] == 0xc3;
#else
	(void)site;
	return false;
#endif
}

const struct stack *stack_of_post(void *site, bool whole)
{
	static struct site {
		void *address;
		const struct stack *line;
		uint32_t posts;
	} sites[SITES], *latest = sites;
	static uint32_t used;

	if (latest->address != site) {
		if (is_in_a_wrapper(site))
			return capture(NULL);
		for (latest = sites; latest < sites + used && latest->address != site;)
			latest++;
		if (latest == sites + used) {
			latest = used < SITES ? &sites[used++] : &sites[(uintptr_t)site % SITES];
			*latest = (struct site){ site, intern(&(struct stack){ NULL, 1, { site } }),
						 0 };
		}
	}
	if (likely(!whole && latest->posts == WHOLE_POSTS))
		return latest->line;
	latest->posts += !whole;
	return capture(latest->line);
}
