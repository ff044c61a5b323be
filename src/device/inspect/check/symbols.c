/* Naming a stack's frames, by debugging information if there is any. Under the checker's lock. */
#include "device/inspect/check/stack.h"

#include <dlfcn.h>
#include <libiberty/demangle.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#ifdef BACKTRACE_HEADER
#include BACKTRACE_HEADER
#endif

#define MAX_MODULES 64U

struct walk {
	bool (*visit)(const struct frame *frame, void *context);
	void *context;
	struct frame frame;
	bool named, stopped, at_main;
	char demangled[512];
};

static void append(const char *text, size_t length, void *context)
{
	struct walk *walk = context;
	size_t used = strlen(walk->demangled);

	snprintf(walk->demangled + used, sizeof(walk->demangled) - used, "%.*s", (int)length, text);
}

/* Without parameters. This demangler does not allocate, so it also serves in a crash. */
static const char *demangle(struct walk *walk, const char *symbol)
{
	walk->demangled[0] = '\0';
	return symbol && cplus_demangle_v3_callback(symbol, 0, append, walk) ? walk->demangled
									     : symbol;
}

static void take_frame(struct walk *walk)
{
	walk->named = true;
	if (walk->frame.file && strstr(walk->frame.file, "infiniband/verbs.h"))
		return;
	walk->frame.function = demangle(walk, walk->frame.symbol);
	walk->stopped = walk->stopped || walk->visit(&walk->frame, walk->context);
	walk->at_main |= walk->frame.function && !strcmp(walk->frame.function, "main");
}

#ifdef BACKTRACE_HEADER
static int take_line(void *context, uintptr_t address, const char *file, int line,
		     const char *function)
{
	struct walk *walk = context;

	(void)address;
	if (!file || !function)
		return 0;
	walk->frame.symbol = function;
	walk->frame.file = file;
	walk->frame.line = line;
	take_frame(walk);
	return 0;
}

static void take_symbol(void *context, uintptr_t address, const char *name, uintptr_t start,
			uintptr_t bytes)
{
	(void)address;
	(void)start;
	(void)bytes;
	if (name)
		((struct walk *)context)->frame.symbol = name;
}

static void ignore_error(void *context, const char *message, int error)
{
	(void)context;
	(void)message;
	(void)error;
}

/*
 * libbacktrace reads all modules that are loaded when it is first used, which takes a tenth of a
 * second where libc has debugging information. So each module gets a state of its own, when it
 * is first needed, and the linker sends that library's look at the modules through this filter.
 */
typedef int module_visitor(struct dl_phdr_info *module, size_t size, void *context);
int real_iterate(module_visitor *visit, void *context) __asm__("__real_dl_iterate_phdr");
int filtered_iterate(module_visitor *visit, void *context) __asm__("__wrap_dl_iterate_phdr");

static struct {
	uintptr_t base;
	module_visitor *visit;
} wanted;

static int pass_if_wanted(struct dl_phdr_info *module, size_t size, void *context)
{
	return module->dlpi_addr == wanted.base ? wanted.visit(module, size, context) : 0;
}

__attribute__((used)) int filtered_iterate(module_visitor *visit, void *context)
{
	wanted.visit = visit;
	return real_iterate(pass_if_wanted, context);
}

static struct backtrace_state *state_of_module(uintptr_t base)
{
	static struct {
		uintptr_t base;
		struct backtrace_state *state;
	} known[MAX_MODULES];

	wanted.base = base;
	for (size_t i = 0; i < MAX_MODULES; i++) {
		if (!known[i].state) {
			known[i].base = base;
			known[i].state = backtrace_create_state(NULL, false, ignore_error, NULL);
		}
		if (known[i].base == base)
			return known[i].state;
	}
	return NULL;
}

static void read_debugging_information(struct walk *walk, uintptr_t address)
{
	struct backtrace_state *state = state_of_module(address - walk->frame.offset);

	if (state)
		backtrace_pcinfo(state, address, take_line, ignore_error, walk);
	if (state && !walk->named)
		backtrace_syminfo(state, address, take_symbol, ignore_error, walk);
}
#else
#define read_debugging_information(walk, address) ((void)0)
#endif

bool stack_visit(const struct stack *stack, bool (*visit)(const struct frame *frame, void *context),
		 void *context)
{
	struct walk walk = { .visit = visit, .context = context };

	for (uint32_t i = 0; i < stack->depth && !walk.stopped && !walk.at_main; i++) {
		/* A return address may be on the next line already. */
		const char *call = (const char *)stack->frames[i] - 1;
		struct link_map *module;
		Dl_info symbol;

		walk.frame = (struct frame){ .offset = (uintptr_t)call };
		walk.named = false;
		if (dladdr1(call, &symbol, (void **)&module, RTLD_DL_LINKMAP))
			walk.frame = (struct frame){ .symbol = symbol.dli_sname,
						     .module = symbol.dli_fname,
						     .offset = (uintptr_t)call - module->l_addr };
		read_debugging_information(&walk, (uintptr_t)call);
		if (!walk.named)
			take_frame(&walk);
	}
	return walk.stopped;
}

bool stack_passes_through(const struct stack *stack, const char *name)
{
	Dl_info found;

	for (uint32_t i = 0; i < stack->depth; i++)
		if (dladdr(stack->frames[i], &found) &&
		    !strncmp(basename(found.dli_fname), name, strlen(name)))
			return true;
	return false;
}
