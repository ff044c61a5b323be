/* The dynamic sections of loaded objects. */
#pragma once
#include <link.h>

/* The value of that tag, or 0. */
uintptr_t elf_value(const struct link_map *object, ElfW(Sxword) tag);

/* A function that the object is known to define, found without dlsym or any call of libc. */
void *elf_function(const struct link_map *object, const char *name);

/* Binds each function that the object imports to what `choose` gives for it, unless that is NULL.
 */
void elf_rebind(const struct link_map *object, void *(*choose)(void *handle, const char *name),
		void *handle);
