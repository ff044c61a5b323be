/* The dynamic sections of loaded objects. */
#pragma once
#include <link.h>

/* The value of that tag, or 0. */
uintptr_t elf_value(const struct link_map *object, ElfW(Sxword) tag);

/* A function that the object defines, or NULL; found without dlsym or any call of libc. */
void *elf_function(const struct link_map *object, const char *name);
/* In the same way: the first object after the device that defines it, or else the last before. */
const struct link_map *elf_next_owner(const char *name);

static inline void *elf_next_function(const char *name)
{
	return elf_function(elf_next_owner(name), name);
}

/* What an import is to be bound to, or NULL. `now` is what it holds; NULL for a PLT's slot. */
typedef void *elf_chooser(void *handle, const char *name, const void *now);

void elf_rebind(const struct link_map *object, elf_chooser *choose, void *handle);
