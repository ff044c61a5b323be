/* The dynamic sections of loaded objects. */
#include "device/libc/elf.h"

#include "device/libc/forward.h"

#include <sys/mman.h>
#include <unistd.h>

uintptr_t elf_value(const struct link_map *object, ElfW(Sxword) tag)
{
	for (const ElfW(Dyn) *entry = object->l_ld; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

/* The loader has relocated the address only where the section is writable. */
static const void *table_of(const struct link_map *object, ElfW(Sxword) tag)
{
	uintptr_t address = elf_value(object, tag);

	return (const void *)(address < object->l_addr ? address + object->l_addr : address);
}

/* Where the symbols that the object defines end, by either kind of hash table. */
static uint32_t symbol_count(const struct link_map *object)
{
	if (elf_value(object, DT_HASH))
		return ((const uint32_t *)table_of(object, DT_HASH))[1];
	if (!elf_value(object, DT_GNU_HASH))
		return 0;

	const uint32_t *header = table_of(object, DT_GNU_HASH);
	const uint32_t *buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof(*header));
	uint32_t last = 0;

	for (uint32_t i = 0; i < header[0]; i++)
		last = max_u32(last, buckets[i]);
	while (last && !(buckets[header[0] + last - header[1]] & 1))
		last++;
	return last + 1;
}

void *elf_function(const struct link_map *object, const char *name)
{
	const ElfW(Sym) *symbol = table_of(object, DT_SYMTAB);
	const char *names = table_of(object, DT_STRTAB);

	for (uint32_t count = symbol_count(object); count--; symbol++)
		if (symbol->st_shndx != SHN_UNDEF && forward_matches(names + symbol->st_name, name))
			return (void *)(object->l_addr + symbol->st_value);
	return NULL;
}

/* Not the vDSO, whose addresses gVisor leaves as table_of() cannot tell. */
const struct link_map *elf_next_owner(const char *name)
{
	const struct link_map *found = NULL;
	bool is_behind = false;

	for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
		if (object->l_ld == _DYNAMIC) {
			is_behind = true;
		} else if (!forward_matches(object->l_name, "linux-*") &&
			   elf_function(object, name)) {
			found = object;
			if (is_behind)
				break;
		}
	}
	return found;
}

/* The loader has made the whole pages of PT_GNU_RELRO read-only. */
static void write_slot(const struct link_map *object, void **slot, void *function)
{
	uintptr_t page_bytes = (uintptr_t)getpagesize(), page = (uintptr_t)slot & -page_bytes;
	bool read_only = false;
	Dl_info found;

	if (!dladdr(slot, &found))
		return;

	const ElfW(Ehdr) *header = found.dli_fbase;
	const ElfW(Phdr) *segments = (const void *)((const char *)header + header->e_phoff);

	for (const ElfW(Phdr) *segment = segments; segment < segments + header->e_phnum;
	     segment++) {
		uintptr_t start = object->l_addr + segment->p_vaddr;

		read_only |= segment->p_type == PT_GNU_RELRO && page + page_bytes > start &&
			     page + page_bytes <= start + segment->p_memsz;
	}
	if (read_only && mprotect((void *)page, page_bytes, PROT_READ | PROT_WRITE))
		return;
	*slot = function;
	if (read_only)
		mprotect((void *)page, page_bytes, PROT_READ);
}

void elf_rebind(const struct link_map *object, elf_chooser *choose, void *handle)
{
	static const ElfW(Sxword)
		tags[][2] = { { DT_RELA, DT_RELASZ }, { DT_JMPREL, DT_PLTRELSZ } };
	const ElfW(Sym) *symbols = table_of(object, DT_SYMTAB);
	const char *names = table_of(object, DT_STRTAB);

	for (size_t table = 0; table < ARRAY_SIZE(tags); table++) {
		const ElfW(Rela) *relocation = table_of(object, tags[table][0]);
		size_t count = elf_value(object, tags[table][1]) / sizeof(*relocation);

		for (; count--; relocation++) {
			const ElfW(Sym) *symbol = &symbols[ELF64_R_SYM(relocation->r_info)];
			void **slot = (void **)(object->l_addr + relocation->r_offset), *function;

			if (symbol->st_name && symbol->st_shndx == SHN_UNDEF &&
			    (function =
				     choose(handle, names + symbol->st_name, table ? NULL : *slot)))
				write_slot(object, slot, function);
		}
	}
}
