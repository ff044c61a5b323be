/* Mapping a heap, and handing out its ranges. */
#include "device/core/heap.h"

#include "device/core/tables.h"

#include <errno.h>
#include <stdlib.h>

#define HEAP_START_BYTES align_up(sizeof(struct tables), 64 * KIB)

struct gap {
	struct gap *next;
	uint32_t start, end;
};

static uint32_t segment_start(uint32_t index)
{
	return ((1U << 2 * index) - 1) / 3 * (uint32_t)MIB;
}

static uint32_t segment_of(uint32_t offset_bytes)
{
	uint32_t index = 0;

	while (index < HEAP_SEGMENTS - 1 && offset_bytes >= segment_start(index + 1))
		index++;
	return index;
}

bool heap_view_open(struct heap_view *view, int tables_fd)
{
	for (uint32_t i = 0; i < HEAP_SEGMENTS; i++)
		if (!segment_open(&view->segments[i], tables_fd,
				  HEAP_START_BYTES + segment_start(i),
				  segment_start(i + 1) - segment_start(i)))
			return false;
	return true;
}

void heap_view_close(struct heap_view *view, bool is_mapped)
{
	for (uint32_t i = 0; i < HEAP_SEGMENTS; i++)
		segment_close(&view->segments[i], is_mapped);
}

char *heap_bytes_at(struct heap_view *view, uint32_t offset_bytes, uint32_t bytes)
{
	uint32_t index = segment_of(offset_bytes);
	char *base = offset_bytes % HEAP_UNIT_BYTES ||
				     (uint64_t)offset_bytes + bytes > segment_start(index + 1)
			     ? NULL
			     : segment_base(&view->segments[index]);

	return base ? base + (offset_bytes - segment_start(index)) : NULL;
}

static void unlink_gap(struct gap **place)
{
	struct gap *gap = *place;

	*place = gap->next;
	free(gap);
}

static bool take_from_gaps(struct heap *heap, uint32_t bytes, uint32_t *offset_bytes)
{
	for (struct gap **place = &heap->gaps, *gap; (gap = *place); place = &gap->next) {
		if (gap->end - gap->start < bytes)
			continue;
		*offset_bytes = gap->start;
		gap->start += bytes;
		if (gap->start == gap->end)
			unlink_gap(place);
		return true;
	}
	return false;
}

int heap_take(struct heap *heap, int tables_fd, uint32_t bytes, uint32_t *offset_bytes)
{
	while (!take_from_gaps(heap, (uint32_t)align_up(bytes, HEAP_UNIT_BYTES), offset_bytes)) {
		uint32_t start = segment_start(heap->segments);
		uint32_t end = segment_start(heap->segments + 1);

		if (heap->segments == HEAP_SEGMENTS)
			return ENOMEM;
		if (!file_grow(tables_fd, HEAP_START_BYTES + end))
			return errno;
		heap->segments++;
		heap_give(heap, start, end - start);
	}
	return 0;
}

void heap_give(struct heap *heap, uint32_t offset_bytes, uint32_t bytes)
{
	uint32_t start = offset_bytes, end = start + (uint32_t)align_up(bytes, HEAP_UNIT_BYTES);
	uint32_t index = segment_of(start);
	struct gap **place = &heap->gaps, *gap = malloc(sizeof(*gap));

	if (!gap)
		return; /* the range stays out of use */
	while (*place && ((*place)->end < start || segment_of((*place)->start) < index))
		place = &(*place)->next;
	while (*place && (*place)->start <= end && segment_of((*place)->start) == index) {
		start = min_u32(start, (*place)->start);
		end = max_u32(end, (*place)->end);
		unlink_gap(place);
	}
	*gap = (struct gap){ *place, start, end };
	*place = gap;
}

void heap_clear(struct heap *heap)
{
	while (heap->gaps)
		unlink_gap(&heap->gaps);
	heap->segments = 0;
}
