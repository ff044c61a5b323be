/* A link's memory, its end, and how one side gets the other's attention. */
#include "device/shm/link.h"

#include "base/clock.h"
#include "device/core/control.h"
#include "device/core/memfd.h"
#include "device/core/tally.h"
#include "device/shm/answer.h"
#include "device/shm/channels.h"
#include "device/shm/region.h"
#include "device/shm/route.h"
#include "device/shm/shm.h"
#include "device/verbs/srq.h"

#include <stdlib.h>
#include <sys/mman.h>

#define MAX_NUDGE_GAP_NS (16 * NS_PER_MS)
#define RESERVED_BYTES link_memory_bytes(LARGE_RING_BYTES)

struct link *links[NODE_SLOTS];
struct watch_list watch_list;

struct link *link_entry(uint32_t number)
{
	if (!links[number] && (links[number] = calloc(1, sizeof(struct link)))) {
		links[number]->number = number;
		links[number]->socket.fd = -1;
	}
	return links[number];
}

static bool map_memory(struct link *link, int tables_fd, int memory_fd, uint32_t ring_bytes)
{
	if (!link->memory && !(link->memory = map_zeros(RESERVED_BYTES, NULL)))
		return false;
	link->is_self = tables_fd < 0;
	if (link->is_self) {
		link->tables = node.tables;
		return true;
	}
	if (!memfd_map(memory_fd, link_memory_bytes(ring_bytes), link->memory))
		return false;
	link->tables = memfd_map(tables_fd, sizeof(struct tables), NULL);
	return link->tables;
}

bool link_establish(struct link *link, int tables_fd, int memory_fd, uint32_t ring_bytes,
		    unsigned int side)
{
	if (!map_memory(link, tables_fd, memory_fd, ring_bytes))
		return false;

	unsigned int other = link->is_self ? side : !side;
	uint32_t count = load_relaxed(&watch_list.count);

	store_relaxed(&link->side, side);
	store_relaxed(&link->ring_bytes, ring_bytes);
	link->mine = &link->memory->sides[side];
	link->theirs = &link->memory->sides[other];
	link->tx = (struct ring_writer){ link_ring(link, side, ring_bytes), ring_bytes,
					 .shared_consumed = &link->theirs->consumed };
	link->rx = (struct ring_reader){ link_ring(link, other, ring_bytes), ring_bytes, 0 };
	link->state = LINK_READY;
	link->rebuffed_since_ns = 0;
	link->watch = &watch_list.at[count];
	link->watch->link = link;
	store_relaxed(&link->watch->stamp, &((struct record *)link->rx.base)->stamp);
	store_relaxed(&link->watch->expected, ring_stamp(0));
	store_release(&watch_list.count, count + 1);
	return true;
}

static void unwatch(struct link *link)
{
	uint32_t count = load_relaxed(&watch_list.count) - 1;
	struct watch *last = &watch_list.at[count];

	last->link->watch = link->watch;
	link->watch->link = last->link;
	store_relaxed(&link->watch->stamp, load_relaxed(&last->stamp));
	store_relaxed(&link->watch->expected, load_relaxed(&last->expected));
	store_release(&watch_list.count, count);
}

void link_free_spares(struct link *link)
{
	while (link->spare_count)
		close(link->spare_fds[--link->spare_count]);
}

static void release(struct link *link, bool mapped)
{
	link_free_spares(link);
	progress_close(&link->socket);
	channels_free(link);
	mappings_free(link, mapped);
	free(link->answers);
	if (mapped && link->tables && !link->is_self)
		munmap(link->tables, sizeof(struct tables));
	memset(link, 0, offsetof(struct link, state));
	link->state = LINK_CLOSED;
}

/* The peer may have died between claiming an SRQ's receive and saying so in a record. */
static void recover_claim(struct link *link)
{
	uint32_t index = load_relaxed(&link->theirs->intent.srq);
	uint32_t position = load_relaxed(&link->theirs->intent.position);
	struct srq *srq = index ? table_get(&node.srqs, index - 1) : NULL;

	if (!srq || (int32_t)(load_acquire(&srq->shared->rq.taken) - position) <= 0)
		return;
	for (uint32_t i = 0; i < load_relaxed(&watch_list.count); i++) {
		struct link *other = watch_list.at[i].link;

		if (other != link && load_acquire(&other->theirs->intent.position) == position &&
		    load_relaxed(&other->theirs->intent.srq) == index)
			return; /* that one may have won it */
	}
	shm_receive_all();
	for (uint32_t slot = 0; slot < srq->rq.depth; slot++)
		if (srq->rq.positions[slot] == position && !srq->holds[slot].qp_num)
			rq_requeue(&srq->rq, slot);
}

void link_close(struct link *link)
{
	if (link->state == LINK_READY) {
		link_drain(link, NULL, 0); /* a completed SEND survives its sender */
		routes_lose(link);
		recover_claim(link);
		srqs_abandon_sender(link->number);
		channels_recover();
		unwatch(link);
		map_zeros(RESERVED_BYTES, link->memory); /* a poll may still be looking at it */
	}
	release(link, true);
}

void links_free(bool mapped)
{
	for (uint32_t number = 0; number < NODE_SLOTS; number++) {
		struct link *link = links[number];

		if (!link)
			continue;
		release(link, mapped);
		if (mapped && link->memory)
			munmap(link->memory, RESERVED_BYTES);
		free(link);
		links[number] = NULL;
	}
	store_relaxed(&watch_list.count, 0);
}

void link_break(struct link *link)
{
	if (!link->broken && !link->is_self) {
		link->broken = true;
		progress_defer();
	}
}

void link_call(struct link *link, bool urgent)
{
	if (link->is_self)
		return;
	full_fence(); /* either we see it asleep, or its last look sees our record */

	uint32_t attention = load_relaxed(&link->tables->attention);

	if (attention == ATTENTION_AWAKE || (attention == ATTENTION_NAPPING && !urgent))
		return;
	if (!load_relaxed(&link->theirs->rung) && !atomic_exchange(&link->theirs->rung, 1) &&
	    control_send(link->socket.fd, &(struct control){ .kind = CONTROL_DOORBELL }, NULL, 0))
		store_relaxed(&link->theirs->rung, 0);
}

void link_await(struct link *link, bool sleeping, uint64_t patience_ns)
{
	if (!link_lives(link))
		return;
	if (sleeping && !load_relaxed(&link->mine->waiting))
		store_relaxed(&link->mine->waiting, 1);

	uint64_t now_ns = clock_now_ns();

	if (link->called_tail != link->tx.tail) {
		link->called_tail = link->tx.tail;
		link->nudge_gap_ns = patience_ns;
		link_call(link, sleeping);
	} else if (now_ns >= link->nudge_ns) {
		/* The program that was polling there seems to have stopped. */
		link->nudge_gap_ns =
			min_u64(link->nudge_gap_ns * 4 + patience_ns, MAX_NUDGE_GAP_NS);
		link_call(link, true);
	} else {
		return;
	}
	link->nudge_ns = now_ns + link->nudge_gap_ns;
}

void link_announce_slowly(struct link *link, struct shared_sink sink, bool solicited)
{
	if (link->is_self)
		return;
	if (sink.eager)
		link_call(link, false);
	if (!link_sink_is_armed(link, sink, solicited))
		return;

	struct shared_cq *cq = &link->tables->cqs[sink.cq % MAX_CQ];
	int fd = channels_borrowed(link, cq->channel);

	if (fd < 0)
		link_call(link, true);
	else if (notify_fire(cq, solicited))
		tally_add(fd);
}
