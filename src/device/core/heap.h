/*
 * The heap that follows a node's tables in their memfd, and holds its receive queues. It grows with
 * use, in the file and in each process that maps it, by segments that no range crosses.
 */
#pragma once
#include "base/util.h"
#include "device/core/memfd.h"

#define HEAP_UNIT_BYTES 128U
#define HEAP_SEGMENTS 5U /* of 1, 4, 16, 64 and 256 MiB */

/* How one process sees a node's heap. */
struct heap_view {
	struct segment segments[HEAP_SEGMENTS];
};

bool heap_view_open(struct heap_view *view, int tables_fd);
void heap_view_close(struct heap_view *view, bool is_mapped);
/* NULL if the range, which may be a peer's, makes no sense, or if addresses are short. */
char *heap_bytes_at(struct heap_view *view, uint32_t offset_bytes, uint32_t bytes);

/* The owner's records, which are private to it. */
struct heap {
	struct gap *gaps; /* in order of offset, and none adjacent within a segment */
	uint32_t segments; /* that the file has */
};

/* First fit. Returns 0 or an errno. */
int heap_take(struct heap *heap, int tables_fd, uint32_t bytes, uint32_t *offset_bytes);
void heap_give(struct heap *heap, uint32_t offset_bytes, uint32_t bytes);
void heap_clear(struct heap *heap);
