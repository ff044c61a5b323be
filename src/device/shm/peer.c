/* A peer's memory, its end, and how one side gets the other's attention. */
#include "device/shm/peer.h"

#include "device/core/memfd.h"
#include "device/shm/channels.h"
#include "device/shm/inbox.h"
#include "device/shm/mapping.h"
#include "device/shm/route.h"
#include "device/shm/yama.h"
#include "device/verbs/srq.h"

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

struct peer *peers[NODE_SLOTS];
struct list ready_peers = { &ready_peers, &ready_peers };

struct peer *peer_entry(uint32_t number)
{
	if (!peers[number] && (peers[number] = alloc_apart(sizeof(struct peer))))
		*peers[number] = (struct peer){ .number = number, .socket.fd = -1, .proc_fd = -1 };
	return peers[number];
}

int peer_make_memory(void)
{
	return memfd_make("adverb-rings", PEER_MEMORY_BYTES + MORE_RINGS_BYTES);
}

/* A poll may still be looking at an earlier peer's rings, so their addresses stay ours. */
static bool map_memory(struct peer *peer, int tables_fd, int memory_fd)
{
	struct segment *more = &peer->more_rings;

	if (!peer->memory && !(peer->memory = map_zeros(PEER_MEMORY_BYTES, NULL)))
		return false;
	if (!memfd_holds(memory_fd, PEER_MEMORY_BYTES + MORE_RINGS_BYTES) ||
	    !memfd_map(memory_fd, PEER_MEMORY_BYTES, peer->memory) ||
	    !segment_open(more, memory_fd, PEER_MEMORY_BYTES, MORE_RINGS_BYTES))
		return false;
	peer->is_self = peer->number == node.number;
	peer->tables =
		peer->is_self ? node.tables : memfd_map(tables_fd, sizeof(struct tables), NULL);
	return peer->tables && heap_view_open(&peer->heap, tables_fd);
}

struct ring_memory *peer_ring(struct peer *peer, const struct peer_side *writer, uint32_t slot)
{
	size_t side = (size_t)(writer - peer->memory->sides);

	if (slot < FIRST_SLOTS)
		return (struct ring_memory *)(peer->memory->rings +
					      RING_STRIDE_BYTES(LARGE_RING_BYTES) *
						      (2 * slot + side));

	char *more = segment_base(&peer->more_rings);

	return more ? (struct ring_memory *)(more + RING_STRIDE_BYTES(SMALL_RING_BYTES) *
							    (2 * (slot - FIRST_SLOTS) + side))
		    : NULL;
}

bool peer_establish(struct peer *peer, int tables_fd, int memory_fd, uint32_t ring_bytes,
		    unsigned int side)
{
	pid_t pid;

	if (!map_memory(peer, tables_fd, memory_fd))
		return false;
	peer->ring_bytes = ring_bytes;
	peer->mine = &peer->memory->sides[side];
	peer->theirs = &peer->memory->sides[peer->is_self ? side : !side];
	peer->state = PEER_READY;
	peer->redial_ns = peer->calling_since_ns = peer->rebuffed_since_ns = 0;
	peer->is_unwilling = false;
	list_append(&ready_peers, &peer->link);
	if (!peer->is_self && control_peer_is_same_user(peer->socket.fd, &pid))
		peer->same_pids = pid == peer->tables->pid;
	yama_admit_peer();
	store_release(&peer->mine->has_joined, true);
	return true;
}

void peer_free_spares(struct peer *peer)
{
	while (peer->spare_count)
		close(peer->spare_fds[--peer->spare_count]);
}

static void release(struct peer *peer, bool mapped)
{
	peer_free_spares(peer);
	progress_close(&peer->socket);
	control_close_fds(&peer->proc_fd, 1);
	channels_free(peer);
	mappings_free(peer, mapped);
	heap_view_close(&peer->heap, mapped);
	if (!peer->more_rings.base)
		segment_close(&peer->more_rings, mapped);
	if (mapped && peer->tables && !peer->is_self)
		munmap(peer->tables, sizeof(struct tables));
	if (peer->state == PEER_READY)
		list_remove(&peer->link);
	memset(peer, 0, offsetof(struct peer, state));
	peer->state = PEER_CLOSED;
	peer->proc_fd = -1;
}

void peer_close(struct peer *peer)
{
	if (peer->state == PEER_READY) {
		inboxes_close(peer);
		outboxes_close(peer);
		routes_lose_closed();
		srqs_abandon_sender(peer->number);
		channels_recover();
		map_zeros(PEER_MEMORY_BYTES, peer->memory);
		if (peer->more_rings.base)
			map_zeros(MORE_RINGS_BYTES, peer->more_rings.base);
	}

	bool was_admitted = peer->same_pids;

	release(peer, true);
	if (was_admitted)
		yama_admit_peer();
}

void peers_free(bool mapped)
{
	for (uint32_t number = 0; number < NODE_SLOTS; number++) {
		struct peer *peer = peers[number];

		if (!peer)
			continue;
		release(peer, mapped);
		if (mapped && peer->memory)
			munmap(peer->memory, PEER_MEMORY_BYTES);
		segment_close(&peer->more_rings, mapped);
		for (uint32_t slot = 0; slot < RING_SLOTS; slot++) {
			free(peer->outboxes[slot / SHARDS][slot % SHARDS]);
			free(peer->inboxes[slot]);
		}
		free(peer);
		peers[number] = NULL;
	}
	for_each_shard(shard)
		memset(rings_of(shard), 0, sizeof(struct shard_rings));
}

/* The thread then finds the socket at its end, as if the peer had closed it. */
void peer_break(struct peer *peer)
{
	if (!peer->is_self && !atomic_exchange(&peer->broken, true))
		shutdown(peer->socket.fd, SHUT_RD);
}

void peer_call(struct peer *peer, bool urgent, uint32_t cq)
{
	full_fence(); /* either we see it asleep, or its last look sees our record */

	uint32_t attention = load_relaxed(&peer->tables->attention), level = 1 + urgent;
	_Atomic uint32_t *rung = &peer->theirs->rung;
	bool is_needed =
		attention == ATTENTION_ASLEEP || (attention == ATTENTION_TICKING && urgent);

	if (peer->is_self) {
		if (is_needed && urgent)
			progress_call();
		else if (is_needed)
			progress_start_ticking(COMMON_SHARD);
		return;
	}
	is_needed = is_needed && load_relaxed(rung) < level && atomic_exchange(rung, level) < level;
	is_needed |= cq != NO_INDEX && atomic_exchange(&peer->asked_cq, cq + 1) != cq + 1;
	if (is_needed &&
	    control_send(peer->socket.fd,
			 &(struct control){ .kind = CONTROL_DOORBELL, .id = cq, .value = urgent },
			 NULL, 0))
		store_relaxed(rung, 0);
}
