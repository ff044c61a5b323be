/* Reaching the memory of a split region; see pages.h. */
#include "device/verbs/mr.h"
#include "device/verbs/responder.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct lock atomics_lock, protection_lock; /* between shards */

/*
 * The kernel lets a debugger past a private page's protection. Where it does not, the page is open
 * for a moment to the program too.
 */
static void copy_protected(const struct part *part, char *address, char *flat, size_t bytes,
			   bool writes)
{
	size_t before = (uintptr_t)address % (size_t)getpagesize();
	int error = errno;
	long fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/mem", O_RDWR | O_CLOEXEC);

	lock_take(&protection_lock);
	if (syscall(writes ? SYS_pwrite64 : SYS_pread64, fd, flat, bytes, address) != (long)bytes &&
	    !syscall(SYS_mprotect, address - before, before + bytes,
		     part->protection | PROT_READ | (writes ? PROT_WRITE : 0))) {
		memcpy(writes ? address : flat, writes ? flat : address, bytes);
		syscall(SYS_mprotect, address - before, before + bytes, part->protection);
	}
	lock_drop(&protection_lock);
	if (fd >= 0)
		syscall(SYS_close, fd);
	errno = error;
}

/* The part that holds a byte of the extent, and the byte's offset in that part. */
static const struct part *find_part(struct extent extent, uint64_t *offset)
{
	const struct mr *mr = table_get(&node.mrs, extent.file);
	const struct part *part = &mr->parts;
	uint64_t in_region = extent.address - mr_shared(mr)->address;

	for (*offset = in_region; *offset >= part->bytes; part = part->next)
		*offset -= part->bytes;
	if (part->aside)
		IF_CHECKING((void)check_unmapped((uintptr_t)mr->ibv.addr + in_region, mr));
	return part;
}

void split_copy(struct extent extent, char *flat, uint32_t bytes, bool writes)
{
	for (uint32_t done; bytes; extent.address += done, flat += done, bytes -= done) {
		uint64_t offset;
		const struct part *part = find_part(extent, &offset);
		char *address = (char *)part->address + offset;

		done = (uint32_t)min_u64(part->bytes - offset, bytes);
		if (!(part->protection & (writes ? PROT_WRITE : PROT_READ)))
			copy_protected(part, address, flat, done, writes);
		else if (writes)
			write_in_order(address, flat, done);
		else
			memcpy(flat, address, done);
	}
}

uint64_t split_atomic(struct extent extent, uint32_t opcode, uint64_t compare_add, uint64_t swap)
{
	uint64_t offset, word, old;
	const struct part *part = find_part(extent, &offset);

	if (part->protection & PROT_WRITE)
		return execute_atomic(opcode, (char *)part->address + offset, compare_add, swap);
	lock_take(&atomics_lock);
	split_copy(extent, (char *)&word, sizeof(word), false);
	old = execute_atomic(opcode, &word, compare_add, swap);
	split_copy(extent, (char *)&word, sizeof(word), true);
	lock_drop(&atomics_lock);
	return old;
}
