/* The memory that messages come from and go to. */
#include <stdlib.h>
#include <string.h>

#include "perf/pattern.h"
#include "perf/verbs/link.h"

#define PAGE_BYTES 4096
#define POOL_BYTES_MAX (UINT64_C(1) << 31)

static int take_from_heap(const struct verbs_link *link, struct verbs_area *area, size_t bytes,
			  uint32_t access)
{
	area->heap = aligned_alloc(PAGE_BYTES, align_up(bytes, PAGE_BYTES));
	if (!area->heap)
		return fail_no_memory();
	area->mr = ibv_reg_mr(link->info->pd, area->heap, bytes, IBV_ACCESS_LOCAL_WRITE | access);
	if (!area->mr)
		return fail_errno("cannot register %zu bytes (see `ulimit -l`)", bytes);
	area->data = area->heap;
	area->lkey = area->mr->lkey;
	area->rkey = area->mr->rkey;
	return 0;
}

static int take_from_pool(const struct verbs_link *link, struct verbs_area *area, size_t bytes,
			  uint32_t access)
{
	int error = perf_check(
		adv_pool_create(link->device,
				ADV_OPTIONS(adv_pool_options, .name = link->flow->test->name,
					    .buffers = 1, .buffer_bytes = (uint32_t)bytes,
					    .alignment = PAGE_BYTES, .access = access),
				&area->pool));

	if (error)
		return error;
	area->buffer = adv_pool_get(area->pool);
	area->data = area->buffer->data;
	area->lkey = area->buffer->lkey;
	area->rkey = area->buffer->rkey;
	return 0;
}

/* It is written once, so that no page is first touched, or shared with others, during the test. */
static int open_area(const struct verbs_link *link, struct verbs_area *area, uint32_t access,
		     int fill)
{
	size_t header = link->transport == ADV_UD ? CACHE_LINE : 0;
	size_t bytes = link->stride * (link->slots > 1 ? link->slots * link->lane_count : 1);
	bool from_heap = !strcmp(link->flow->parameters.memory, "heap") || bytes > POOL_BYTES_MAX;
	int error =
		perf_flow_reserve(link->flow, bytes)
			?: (from_heap ? take_from_heap : take_from_pool)(link, area, bytes, access);

	if (error)
		return error;
	memset(area->data, fill, bytes);
	area->data += header;
	return 0;
}

/* The peer may do only what the test needs. */
static uint32_t access_to_sink(const struct verbs_link *link)
{
	if (verbs_is_atomic(link))
		return link->flow->leads ? 0 : IBV_ACCESS_REMOTE_ATOMIC;
	/* iWARP's answer to a READ is placed as a WRITE is. */
	if (link->operation == VERBS_READ)
		return perf_is_iwarp(link->info) ? IBV_ACCESS_REMOTE_WRITE : 0;
	return link->operation == VERBS_WRITE || link->operation == VERBS_WRITE_POLLED
		       ? IBV_ACCESS_REMOTE_WRITE
		       : 0;
}

int verbs_open_memory(struct verbs_link *link)
{
	const struct perf_flow *flow = link->flow;
	bool reads = link->operation == VERBS_READ;
	bool both = flow->test->flags & PERF_BOTH_WAYS ||
		    (flow->test->figure == PERF_LATENCY && !reads);
	bool gives = !verbs_is_atomic(link) && flow->leads != reads;
	int error = 0;

	/* A datagram's GRH goes just before its slot. */
	link->stride = align_up(flow->message_bytes, CACHE_LINE) +
		       (link->transport == ADV_UD ? CACHE_LINE : 0);
	if (both || gives)
		error = open_area(link, &link->source, reads ? IBV_ACCESS_REMOTE_READ : 0, 0xa5);
	if (!error && (both || !gives))
		error = open_area(link, &link->sink, access_to_sink(link), 0);
	for (size_t i = 0; !error && link->slots > 1 && i < link->lane_count; i++) {
		size_t offset = i * link->slots * link->stride;

		link->lanes[i].offset = offset;
		for (uint32_t slot = 0; reads && gives && slot < link->slots; slot++)
			perf_pattern_fill(link->source.data + offset + slot * link->stride,
					  flow->message_bytes, verbs_key(i, slot));
	}
	return error;
}

static void close_area(struct verbs_area *area)
{
	adv_buffer_release(area->buffer);
	adv_pool_destroy(area->pool);
	if (area->mr)
		ibv_dereg_mr(area->mr);
	free(area->heap);
}

void verbs_close_memory(struct verbs_link *link)
{
	close_area(&link->source);
	close_area(&link->sink);
}
