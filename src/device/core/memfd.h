/* Shared memory that leaves nothing in the file system and cannot shrink under a peer. */
#pragma once
#include "base/file.h"

#include <stdbool.h>
#include <stddef.h>

/* Whether `fd` is sealed against shrinking and holds at least `bytes`. */
bool memfd_holds(int fd, size_t bytes);

/* Maps `fd`, at `address` unless that is NULL. Returns NULL with errno on failure. */
void *memfd_map(int fd, size_t bytes, void *address);

/* Reserves zero pages, replacing what is at `address` unless that is NULL. */
void *map_zeros(size_t bytes, void *address);

/* A part of a memfd that takes one page of addresses until it is needed, and no descriptor. */
struct segment {
	char *_Atomic base; /* NULL until then */
	char *anchor;
	size_t bytes;
};

/* It is zeroed, or open. One that has its addresses keeps them. */
bool segment_open(struct segment *segment, int fd, size_t offset_bytes, size_t bytes);
/* Any thread may call this. NULL if addresses are short. */
char *segment_base(struct segment *segment);
/* A forked child has none of its parent's mappings. */
void segment_close(struct segment *segment, bool is_mapped);
