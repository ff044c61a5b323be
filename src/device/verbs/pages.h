/*
 * A region is the pages that were there when it was registered, and not their address. A card pins
 * them. Here libc/memory.c tells of each call that is about to take them away, and they are moved
 * aside, or followed. A region that is then no longer one stretch which the process may touch is
 * *split*: only its owner reaches it, by split.c.
 */
#pragma once
#include "base/util.h"
#include "device/core/atomic.h"

struct mr;

/* glibc's end of the heap, and what the registered part of the heap lies below. */
extern void *__curbrk; /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern __attribute__((visibility("hidden"))) _Atomic uintptr_t pages_break;

/*
 * Whether the range may hold registered pages. If so, this takes the node's lock and keeps all
 * requests off them, until pages_leave(). It leaves errno alone, and so does the rest.
 */
bool pages_enter(const void *start, size_t bytes);
void pages_leave(void);

/* Between those two: the range has moved, or has another protection. */
void pages_follow(const void *start, size_t bytes, const void *to);
void pages_protect(const void *start, size_t bytes, int protection);

/* The range is about to be unmapped. Its first page keeps what it has before `start`. */
void pages_rescue(const void *start, size_t bytes);
/* The heap has shrunk below pages_break. Regions get new pages for those that have gone. */
void pages_replace_trimmed(void);

/* Under the node's lock. The first is for a region that is filled in, and shows where it is. */
void pages_hold(struct mr *mr);
void pages_release(struct mr *mr);
