/* Shared memory that leaves nothing in the file system and cannot shrink under a peer. */
#pragma once
#include "base/file.h"

#include <stdbool.h>
#include <stddef.h>

/* Whether `fd` is sealed against shrinking and holds at least `bytes`. */
bool memfd_holds(int fd, size_t bytes);

/* Maps `fd`, at `address` unless that is NULL. Returns NULL with errno on failure. */
void *memfd_map(int fd, size_t bytes, void *address);

/* Reserves zero pages, replacing what is at `address` unless that is NULL. */
void *map_zeros(size_t bytes, void *address);
