/* Makes, finds and frees ids. */
#include "device/cm/id.h"

#include "device/cm/channel.h"
#include "device/cm/host.h"
#include "device/cm/timer.h"

#include <assert.h>
#include <stdlib.h>

#define BUCKET_BITS 12
#define HANDLE_MASK 0xffffU /* librdmacm's own table goes no further */
#define DEFAULT_ACK_TIMEOUT 17 /* 0.54 s */
#define DEFAULT_HOP_LIMIT 64

static struct cm_id *buckets[CM_INDEXES][1U << BUCKET_BITS];
static uint64_t multiplier; /* secret, so that a peer cannot aim at one bucket */
static struct list orphans = { &orphans, &orphans };
static uint32_t count, orphan_count, last_handle;

static struct cm_id **bucket_of(enum cm_index index, uint32_t key)
{
	return &buckets[index][key * multiplier >> (64 - BUCKET_BITS)];
}

void id_index(struct cm_id *id, enum cm_index index, uint32_t key)
{
	struct cm_id **bucket = bucket_of(index, key);
	struct cm_entry *entry = &id->entries[index];

	assert(!entry->previous);
	*entry = (struct cm_entry){ *bucket, bucket, key };
	if (entry->next)
		entry->next->entries[index].previous = &entry->next;
	*bucket = id;
}

void id_unindex(struct cm_id *id, enum cm_index index)
{
	struct cm_entry *entry = &id->entries[index];

	if (!entry->previous)
		return;
	*entry->previous = entry->next;
	if (entry->next)
		entry->next->entries[index].previous = entry->previous;
	*entry = (struct cm_entry){ 0 };
}

static struct cm_id *first_match(struct cm_id *id, enum cm_index index, uint32_t key)
{
	while (id && id->entries[index].key != key)
		id = id->entries[index].next;
	return id;
}

struct cm_id *id_find(enum cm_index index, uint32_t key)
{
	return first_match(*bucket_of(index, key), index, key);
}

struct cm_id *id_find_next(const struct cm_id *id, enum cm_index index)
{
	return first_match(id->entries[index].next, index, id->entries[index].key);
}

struct cm_id *id_create(struct cm_channel *channel, uint16_t port_space, enum ibv_qp_type qp_type)
{
	struct cm_id *id = count - orphan_count < CM_MAX_IDS ? calloc(1, sizeof(*id)) : NULL;

	if (!id)
		return NULL;
	if (!count++)
		multiplier = node_random() | 1;
	id->channel = channel;
	id->port_space = port_space;
	id->qp_type = qp_type;
	id->port_lock = -1;
	id->ack_timeout = DEFAULT_ACK_TIMEOUT;
	id->flow.hop_limit = DEFAULT_HOP_LIMIT;
	list_init(&id->events);
	list_append(&channel->ids, &id->link);
	do
		last_handle = (last_handle + 1) & HANDLE_MASK;
	while (id_find(CM_BY_HANDLE, last_handle));
	id_index(id, CM_BY_HANDLE, last_handle);
	return id;
}

void id_choose_numbers(struct cm_id *id)
{
	uint32_t number;

	do
		number = mad_make_id((uint32_t)node_random());
	while (id_find(CM_BY_LOCAL_ID, number));
	id_index(id, CM_BY_LOCAL_ID, number);
	id->receive_psn = node_random() & PSN_MASK;
}

void id_abandon(struct cm_id *id)
{
	if (orphan_count == CM_MAX_ORPHANS)
		id_free(container_of(orphans.next, struct cm_id, link));
	id_unindex(id, CM_BY_HANDLE);
	list_remove(&id->link);
	list_append(&orphans, &id->link);
	orphan_count++;
	id->channel = NULL;
	id->cookie = 0;
}

void id_free(struct cm_id *id)
{
	assert(!id->channel && list_empty(&id->events) && id->port_lock < 0);
	for (enum cm_index index = 0; index < CM_INDEXES; index++)
		id_unindex(id, index);
	free(id->memberships);
	timer_cancel(id);
	liveness_unwatch(id);
	list_remove(&id->link);
	orphan_count--;
	count--;
	free(id);
}

void id_keep_to_stream(struct cm_id *id, const struct flow *flow)
{
	id->flow.stream_id = flow->stream_id;
	if (flow->stream_id)
		id_index(id, CM_BY_STREAM, flow->stream_id);
}

uint32_t ids_count(void)
{
	return count;
}

void ids_visit(void (*visit)(struct cm_id *id))
{
	for (size_t i = 0; count > orphan_count && i < ARRAY_SIZE(buckets[0]); i++) {
		for (struct cm_id *id = buckets[CM_BY_HANDLE][i], *next; id; id = next) {
			next = id->entries[CM_BY_HANDLE].next;
			visit(id);
		}
	}
	list_for_each(link, &orphans)
		visit(container_of(link, struct cm_id, link));
}
