/* Hands out ranges of the tables' heap, first fit. Its own records are private to the process. */
#pragma once
#include "base/util.h"

struct heap {
	struct hole *holes; /* in order of offset, none adjacent */
	uint32_t used_bytes; /* everything from here on is free */
};

bool heap_take(struct heap *heap, uint32_t bytes, uint32_t *offset_bytes);
void heap_give(struct heap *heap, uint32_t offset_bytes, uint32_t bytes);
void heap_clear(struct heap *heap);
