/* The files of its peers that this node has mapped. */
#include "device/shm/mapping.h"

#include "device/core/memfd.h"
#include "device/shm/guard.h"
#include "device/verbs/backing.h"

#include <sys/mman.h>

struct mapping {
	_Atomic uint32_t asked_id; /* any shard may ask; the rest changes under the node's lock */
	uint32_t id;
	char *base; /* NULL if it cannot be mapped */
	uint64_t bytes;
};

static void unmap(struct mapping *mapping)
{
	if (mapping->base)
		munmap(mapping->base, mapping->bytes);
	mapping->base = NULL;
	mapping->id = 0;
}

static __attribute__((noinline)) void ask_for(struct peer *peer, uint32_t id)
{
	struct mapping *all = peer->mappings, *none = NULL;

	if (!guard_can_map() || (!all && !(all = calloc(MAX_FILES, sizeof(*all)))))
		return;
	if (!atomic_compare_exchange_strong(&peer->mappings, &none, all) && none != all) {
		free(all);
		all = none;
	}

	_Atomic uint32_t *asked = &all[id % MAX_FILES].asked_id;

	if (load_relaxed(asked) != id && atomic_exchange(asked, id) != id &&
	    control_send(peer->socket.fd,
			 &(struct control){ .kind = CONTROL_FILE_WANTED, .id = id }, NULL, 0))
		store_relaxed(asked, 0);
}

char *mapping_of(struct peer *peer, const struct extent *extent)
{
	if (extent_is_split(extent))
		return NULL;
	if (peer->is_self)
		return extent_bytes(extent);
	if (!extent->file)
		return NULL;

	struct mapping *all = load_acquire(&peer->mappings);
	struct mapping *mapping = all ? &all[extent->file % MAX_FILES] : NULL;

	if (unlikely(!mapping || mapping->id != extent->file)) {
		ask_for(peer, extent->file);
		return NULL;
	}
	if (!mapping->base || extent->file_offset > mapping->bytes ||
	    extent->length > mapping->bytes - extent->file_offset)
		return NULL;
	return mapping->base + extent->file_offset;
}

void mappings_free(struct peer *peer, bool mapped)
{
	for (uint32_t i = 0; mapped && peer->mappings && i < MAX_FILES; i++)
		unmap(&peer->mappings[i]);
	free(peer->mappings);
}

void mappings_recall(uint32_t id)
{
	for_each_peer(peer)
		if (!peer->is_self)
			control_send(peer->socket.fd,
				     &(struct control){ .kind = CONTROL_FILE_GONE, .id = id }, NULL,
				     0);
}

bool mappings_take_control(struct peer *peer, const struct control *control, int fd)
{
	struct mapping *mapping = peer->mappings ? &peer->mappings[control->id % MAX_FILES] : NULL;
	const struct backing *file;

	switch (control->kind) {
	case CONTROL_FILE_WANTED:
		if ((file = file_offer(control->id)))
			control_send(peer->socket.fd,
				     &(struct control){ .kind = CONTROL_FILE,
							.id = control->id,
							.value = file->file_bytes },
				     &file->fd, 1);
		return true;
	case CONTROL_FILE:
		if (mapping && mapping->asked_id == control->id) {
			unmap(mapping);
			mapping->id = control->id;
			mapping->bytes = control->value;
			mapping->base = memfd_map(fd, control->value, NULL);
		}
		return true;
	case CONTROL_FILE_GONE:
		if (mapping && mapping->id == control->id)
			unmap(mapping);
		return true;
	default:
		return false;
	}
}
