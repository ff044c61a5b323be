/* Regions that this node offers, and those of its peers that it has mapped. */
#include "device/shm/region.h"

#include "device/core/control.h"
#include "device/core/memfd.h"
#include "device/shm/guard.h"
#include "device/shm/shm.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* An id is a place in the table and a serial above it. Memory beyond these is copied to. */
#define MAX_REGIONS 128U

static struct region {
	uint32_t id, users;
	struct backing file; /* with a descriptor of our own */
	char *base; /* see region_bytes(); NULL until then */
	bool offered;
} regions[MAX_REGIONS];

struct mapping {
	uint32_t id; /* asked for */
	char *base; /* NULL until it has come, or if it cannot be mapped */
	uint64_t bytes;
};

uint32_t region_hold(const struct backing *backing)
{
	static uint32_t serial;
	struct region *vacant = NULL;

	if (backing->fd < 0)
		return 0;
	for (struct region *region = regions; region < regions + MAX_REGIONS; region++) {
		if (!region->users) {
			vacant = vacant ? vacant : region;
		} else if (region->file.inode == backing->inode &&
			   region->file.device == backing->device &&
			   region->file.file_bytes == backing->file_bytes) {
			region->users++;
			return region->id;
		}
	}

	int fd = vacant ? fcntl(backing->fd, F_DUPFD_CLOEXEC, 0) : -1;

	if (fd < 0)
		return 0;
	serial = serial % (UINT32_MAX / MAX_REGIONS) + 1;
	*vacant = (struct region){ serial * MAX_REGIONS + (uint32_t)(vacant - regions), 1, *backing,
				   NULL, false };
	vacant->file.fd = fd;
	return vacant->id;
}

void region_release(uint32_t id)
{
	struct region *region = &regions[id % MAX_REGIONS];

	if (!id || --region->users)
		return;
	close(region->file.fd);
	if (region->base)
		munmap(region->base, region->file.file_bytes);
	for (uint32_t i = 0; region->offered && i < load_relaxed(&watch_list.count); i++)
		control_send(watch_list.at[i].link->socket.fd,
			     &(struct control){ .kind = CONTROL_REGION_GONE, .id = id }, NULL, 0);
	region->id = 0;
}

char *region_bytes(const struct extent *extent)
{
	struct region *region = &regions[extent->region % MAX_REGIONS];

	if (!extent->region || region->id != extent->region ||
	    extent->region_offset > region->file.file_bytes ||
	    extent->length > region->file.file_bytes - extent->region_offset)
		return NULL;
	if (!region->base)
		region->base = memfd_map(region->file.fd, region->file.file_bytes, NULL);
	return region->base ? region->base + extent->region_offset : NULL;
}

void regions_forget(void)
{
	for (struct region *region = regions; region < regions + MAX_REGIONS; region++) {
		if (region->users)
			close(region->file.fd);
		*region = (struct region){ 0 };
	}
}

static void unmap(struct mapping *mapping)
{
	if (mapping->base)
		munmap(mapping->base, mapping->bytes);
	*mapping = (struct mapping){ 0 };
}

static void ask_for(struct link *link, uint32_t id)
{
	if (!guard_can_map() ||
	    (!link->mappings && !(link->mappings = calloc(MAX_REGIONS, sizeof(struct mapping)))))
		return;
	unmap(&link->mappings[id % MAX_REGIONS]);
	if (!control_send(link->socket.fd,
			  &(struct control){ .kind = CONTROL_REGION_WANTED, .id = id }, NULL, 0))
		link->mappings[id % MAX_REGIONS].id = id;
}

char *mapping_of(struct link *link, const struct extent *extent)
{
	if (link->is_self)
		return extent_bytes(extent);
	if (!extent->region)
		return NULL;

	struct mapping *mapping =
		link->mappings ? &link->mappings[extent->region % MAX_REGIONS] : NULL;

	if (unlikely(!mapping || mapping->id != extent->region)) {
		ask_for(link, extent->region);
		return NULL;
	}
	if (!mapping->base || extent->region_offset > mapping->bytes ||
	    extent->length > mapping->bytes - extent->region_offset)
		return NULL;
	return mapping->base + extent->region_offset;
}

void mappings_free(struct link *link, bool mapped)
{
	for (uint32_t i = 0; mapped && link->mappings && i < MAX_REGIONS; i++)
		unmap(&link->mappings[i]);
	free(link->mappings);
}

static void offer(struct link *link, uint32_t id)
{
	struct region *region = &regions[id % MAX_REGIONS];
	struct control note = { .kind = CONTROL_REGION,
				.id = id,
				.value = region->file.file_bytes };

	if (id && region->id == id) {
		region->offered = true;
		control_send(link->socket.fd, &note, &region->file.fd, 1);
	}
}

bool region_take_note(struct link *link, const struct control *note, int fd)
{
	struct mapping *mapping = link->mappings ? &link->mappings[note->id % MAX_REGIONS] : NULL;
	bool asked = mapping && mapping->id == note->id;

	switch (note->kind) {
	case CONTROL_REGION_WANTED:
		offer(link, note->id);
		return true;
	case CONTROL_REGION:
		if (asked && !mapping->base) {
			mapping->bytes = note->value;
			mapping->base = memfd_map(fd, note->value, NULL);
		}
		return true;
	case CONTROL_REGION_GONE:
		if (asked)
			unmap(mapping);
		return true;
	default:
		return false;
	}
}
