/* Finds out whether memory is a shared mapping of a sealed memfd that the program holds open. */
#include "device/verbs/backing.h"
#include "device/core/memfd.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The argument of PROCMAP_QUERY, from Linux 6.11. */
struct map_query {
	uint64_t size, query_flags, query_address;
	uint64_t start, end, flags, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name_address, build_id_address;
};

#define MAP_QUERY _IOWR('f', 17, struct map_query)
#define MAP_IS_READABLE 0x01U
#define MAP_IS_WRITABLE 0x02U
#define MAP_IS_SHARED 0x08U

#define MAPS_PATH "/proc/thread-self/maps"

/* Opening it costs several times what a query does. -1 where the kernel answers none. */
static _Atomic int kept_maps = -1;

static bool query(int maps, uintptr_t address, struct map_query *map)
{
	*map = (struct map_query){ .size = sizeof(*map), .query_address = address };
	return !ioctl(maps, MAP_QUERY, map);
}

void backing_start(void)
{
	int maps = open(MAPS_PATH, O_RDONLY | O_CLOEXEC);
	struct map_query map;

	if (maps >= 0 && query(maps, (uintptr_t)&map, &map))
		store_release(&kept_maps, maps);
	else if (maps >= 0)
		close(maps);
}

void backing_stop(void)
{
	int maps = atomic_exchange(&kept_maps, -1);

	if (maps >= 0)
		close(maps);
}

static uint64_t next_number(char **text, int base)
{
	uint64_t number = strtoull(*text, text, base);

	if (**text)
		++*text;
	return number;
}

/* A line is "start-end perms offset major:minor inode name". */
static bool scan_maps(FILE *maps, struct map_query *map)
{
	char *line = NULL;
	size_t room = 0;
	bool found = false;

	while (!found && getline(&line, &room, maps) > 0) {
		char *at = line;

		map->start = next_number(&at, 16);
		map->end = next_number(&at, 16);
		found = map->query_address < map->end && strlen(at) > strlen("rwxs ");
		if (!found)
			continue;
		map->flags = (at[0] == 'r' ? MAP_IS_READABLE : 0) |
			     (at[1] == 'w' ? MAP_IS_WRITABLE : 0) |
			     (at[3] == 's' ? MAP_IS_SHARED : 0);
		at += strlen("rwxs ");
		map->offset = next_number(&at, 16);
		map->major = (uint32_t)next_number(&at, 16);
		map->minor = (uint32_t)next_number(&at, 16);
		map->inode = next_number(&at, 10);
	}
	free(line);
	return found && map->start <= map->query_address;
}

static bool find_mapping(uintptr_t address, struct map_query *map)
{
	int kept = load_acquire(&kept_maps);

	if (kept >= 0)
		return query(kept, address, map);

	FILE *maps = fopen(MAPS_PATH, "re");

	if (!maps)
		return false;

	bool found = query(fileno(maps), address, map) || (errno != ENOENT && scan_maps(maps, map));

	fclose(maps);
	return found;
}

uintptr_t backing_mapping_end(uintptr_t address)
{
	struct map_query map;

	return find_mapping(address, &map) ? map.end : 0;
}

/* /proc/self/map_files would give the file at once, but only to root. */
static void find_descriptor(struct backing *backing, size_t length)
{
	DIR *fds = opendir("/proc/thread-self/fd");

	for (struct dirent *entry; fds && backing->fd < 0 && (entry = readdir(fds));) {
		int fd = entry->d_name[0] == '.' ? -1 : (int)strtol(entry->d_name, NULL, 10);
		struct stat file;

		/* By name, because another thread may be closing that descriptor. */
		if (fd >= 0 && !fstatat(dirfd(fds), entry->d_name, &file, 0) &&
		    file.st_ino == backing->inode && file.st_dev == backing->device &&
		    memfd_holds(fd, backing->offset_bytes + length)) {
			backing->fd = fd;
			backing->file_bytes = (uint64_t)file.st_size;
		}
	}
	if (fds)
		closedir(fds);
}

void backing_find(struct backing *backing, uintptr_t address, size_t length)
{
	struct map_query map;

	*backing = (struct backing){ .fd = -1 };
	if (!length || !find_mapping(address, &map) || length > map.end - address)
		return;
	backing->readable = !map.inode && map.flags & MAP_IS_READABLE;
	backing->writable = !map.inode && map.flags & MAP_IS_WRITABLE;
	if (!(map.flags & MAP_IS_SHARED))
		return;
	backing->device = makedev(map.major, map.minor);
	backing->inode = map.inode;
	backing->offset_bytes = map.offset + (address - map.start);
	find_descriptor(backing, length);
}
