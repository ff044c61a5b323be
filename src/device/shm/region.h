/*
 * Regions: memfds that hold registered memory. A peer that maps one reaches that memory with a
 * plain copy. It asks for the descriptor when it first needs it, and goes another way meanwhile.
 */
#pragma once
#include "device/verbs/access.h"

struct link;
struct control;

/* Where some memory lies in a memfd that a peer may map. */
struct backing {
	int fd; /* the program's own; -1 for any other memory */
	uint64_t device, inode, file_bytes, offset_bytes;
	bool readable, writable; /* known of memory that is all in one anonymous mapping */
};

/* backing.c. Finding needs no lock, and is faster between a start and a stop. */
void backing_start(void);
void backing_stop(void);
void backing_find(struct backing *backing, uintptr_t address, size_t length);

/* The owner's side. An id is 0 for memory that cannot be mapped. */
uint32_t region_hold(const struct backing *backing);
void region_release(uint32_t id);
void regions_forget(void);

/* Our own memory, through a mapping that the program cannot take away. NULL if there is none. */
char *region_bytes(const struct extent *extent);

/* Where the peer's memory is mapped here, or NULL if it is not, or not yet. */
char *mapping_of(struct link *link, const struct extent *extent);
void mappings_free(struct link *link, bool mapped);

/* False if the note is not about regions. */
bool region_take_note(struct link *link, const struct control *note, int fd);
