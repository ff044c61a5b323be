/* Mappable files: memfds that hold registered memory, which a peer reaches with a plain copy. */
#pragma once
#include "device/verbs/access.h"

/* An id is a place in a table and a serial above it. Memory beyond so many is copied to. */
#define MAX_FILES 128U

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
/* Of the mapping that holds the address, or 0. */
uintptr_t backing_mapping_end(uintptr_t address);

/* file.c, under the node's lock. An id is 0 for memory that cannot be mapped. */
uint32_t file_hold(const struct backing *backing);
void file_release(uint32_t id);
void files_forget(void);
/* For a peer that is going to map it; NULL if it has gone. */
const struct backing *file_offer(uint32_t id);

/* Our own memory, through a mapping that the program cannot take away. NULL if there is none. */
char *file_bytes(const struct extent *extent);
