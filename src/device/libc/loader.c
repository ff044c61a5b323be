/*
 * Two things pass a preload by: a lookup through a library's handle, as in NCCL and language
 * bindings, and a plug-in that is opened with RTLD_DEEPBIND. Here both are led to the device.
 *
 * The loader tells by the return address who is calling, and so which search path and scope apply.
 * Calls therefore leave by a jump: this file is always optimised and never sanitized.
 */
#include "device/inspect/check/stack.h"
#include "device/libc/elf.h"
#include "device/libc/forward.h"
#include "device/view/cards.h"

#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define OUT_OF_LINE __attribute__((noinline))
#define NEXT(name) ((__typeof__(name) *)next_function(#name, &next_##name))

static void *_Atomic next_dlopen, *_Atomic next_dlsym, *_Atomic next_dlvsym, *_Atomic own_handle;

/* This thread has opened a plug-in with RTLD_DEEPBIND, which its next dlsym is to rebind. */
static __thread bool rebinding_is_due;

static struct link_map *object_at(const void *address)
{
	struct link_map *object;
	Dl_info found;

	return dladdr1(address, &found, (void **)&object, RTLD_DL_LINKMAP) ? object : NULL;
}

/* By libc's dlsym, which cannot be called by name from here. It lies beside dlmopen. */
static OUT_OF_LINE void *next_function(const char *name, void *_Atomic *cache)
{
	if (!load_relaxed(cache)) {
		__typeof__(dlsym) *look_up = elf_function(object_at(dlmopen), "dlsym");

		store_relaxed(cache, look_up(RTLD_NEXT, name));
	}
	return load_relaxed(cache);
}

static void *own_export(const char *name)
{
	if (!load_relaxed(&own_handle))
		store_relaxed(&own_handle, NEXT(dlopen)(object_at(&own_handle)->l_name,
							RTLD_LAZY | RTLD_NOLOAD));

	void *function = NEXT(dlsym)(load_relaxed(&own_handle), name);

	return is_device_code(function) ? function : NULL;
}

static bool is_verb(const char *name)
{
	return forward_matches(name + (*name == '_'), "ibv_*");
}

/* Ours, if the handle would lead to libibverbs for it, even to one that is too old to have it. */
static void *verb_for(void *handle, const char *name)
{
	void *own = own_export(name);
	const struct link_map *source =
		object_at(NEXT(dlsym)(handle, name) ?: NEXT(dlsym)(handle, "ibv_open_device"));

	return own && source && cards_is_library(source->l_name) && !cards_chosen() ? own : NULL;
}

/*
 * A function of libc is replaced only if ours passes on to the very one that the plug-in would have
 * had, and is also what any object without RTLD_DEEPBIND gets.
 */
static void *import_for(void *handle, const char *name, const void *now)
{
	void *own = own_export(name), *theirs = own ? NEXT(dlsym)(handle, name) : NULL;

	if (!own || (now && now != theirs)) /* a pointer that a constructor has changed */
		return NULL;
	if (is_verb(name))
		return verb_for(handle, name);
	return NEXT(dlsym)(RTLD_DEFAULT, name) == own && NEXT(dlsym)(RTLD_NEXT, name) == theirs
		       ? own
		       : NULL;
}

/* The libraries that a plug-in has brought in follow it in the loader's list. */
static OUT_OF_LINE void *rebind(void *handle)
{
	struct link_map *object;
	int error = errno;

	rebinding_is_due = false;
	if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &object))
		return handle;
	for (; object; object = object->l_next)
		elf_rebind(object, import_for, handle);
	dlerror();
	errno = error;
	return handle;
}

static OUT_OF_LINE bool depends_on_caller(const char *file, const void *call)
{
	const struct link_map *caller = object_at(call);

	return !strchr(file, '/') || strchr(file, '$') || (caller && elf_value(caller, DT_RPATH));
}

EXPORT void *dlopen(const char *file, int mode)
{
	if (file && (mode & RTLD_DEEPBIND)) {
		if (!depends_on_caller(file, __builtin_return_address(0)))
			return rebind(NEXT(dlopen)(file, mode));
		rebinding_is_due = true;
	}
	return NEXT(dlopen)(file, mode);
}

/* NULL leaves the lookup to the loader. One by version would skip our symbols, which have none. */
static OUT_OF_LINE void *intercept(void *handle, const char *name)
{
	if (handle != RTLD_DEFAULT && handle != RTLD_NEXT && rebinding_is_due)
		rebind(handle);
	if (handle == RTLD_NEXT || !is_verb(name) || !own_export(name))
		return NULL;

	void *function =
		handle == RTLD_DEFAULT ? NEXT(dlsym)(handle, name) : verb_for(handle, name);

	dlerror();
	return function;
}

EXPORT void *dlsym(void *handle, const char *name)
{
	return intercept(handle, name) ?: NEXT(dlsym)(handle, name);
}

EXPORT void *dlvsym(void *handle, const char *name, const char *version)
{
	return intercept(handle, name) ?: NEXT(dlvsym)(handle, name, version);
}
