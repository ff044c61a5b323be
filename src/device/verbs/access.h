/* Key, bounds and permission checks. They read any node's tables, this one's or a peer's. */
#pragma once
#include "base/copy.h"
#include "device/core/tables.h"
#include "device/verbs/cause.h"

#define KEY_TAG_BITS 8

/* A key is a region's index between random bits. */
static inline uint32_t make_key(uint32_t index, uint32_t random)
{
	return (random & ~((MAX_MR - 1) << KEY_TAG_BITS)) | index << KEY_TAG_BITS;
}

static inline struct shared_mr *mr_of_key(struct tables *tables, uint32_t key)
{
	return &tables->mrs[key >> KEY_TAG_BITS & (MAX_MR - 1)];
}

/* A window's has a mark in its top bits, which no region's has. The tag is the program's. */
#define WINDOW_MARK 0xa8000000U
#define WINDOW_MARK_MASK (UINT32_MAX << (MR_INDEX_BITS + KEY_TAG_BITS))

static inline uint32_t make_window_key(uint32_t index, uint32_t random)
{
	return WINDOW_MARK | (random & ~WINDOW_MARK_MASK & ~((MAX_MW - 1) << KEY_TAG_BITS)) |
	       index << KEY_TAG_BITS;
}

static inline bool is_window_key(uint32_t key)
{
	return (key & WINDOW_MARK_MASK) == WINDOW_MARK;
}

static inline struct shared_mw *mw_of_key(struct tables *tables, uint32_t key)
{
	return &tables->mws[key >> KEY_TAG_BITS & (MAX_MW - 1)];
}

/* Checked memory, by its address in the process that owns it. */
struct extent {
	uint64_t address;
	uint32_t length;
	uint32_t file; /* see struct shared_mr */
	uint64_t file_offset;
};

/* A checked scatter list, without empty entries. */
struct extents {
	uint32_t count;
	struct extent at[MAX_SGE];
};

static inline bool extent_is_split(const struct extent *extent)
{
	return unlikely(extent->file & FILE_SPLIT);
}

/* split.c, for this node's own memory. */
void split_copy(struct extent extent, char *flat, uint32_t bytes, bool writes)
	__attribute__((cold));
uint64_t split_atomic(struct extent extent, uint32_t opcode, uint64_t compare_add, uint64_t swap)
	__attribute__((cold));

/* Unless it is split. */
static inline char *extent_bytes(const struct extent *extent)
{
	return (char *)(uintptr_t)extent->address;
}

static inline enum key_fault range_allows(const struct shared_mr *mr, uint32_t pd, uint32_t access,
					  uint64_t iova, uint64_t length)
{
	uint64_t offset = iova - mr->iova;

	if (unlikely(mr->pd != pd))
		return KEY_OTHER_PD;
	if (unlikely((mr->access & access) != access))
		return KEY_LACKS_RIGHT;
	return likely(offset <= mr->length && length <= mr->length - offset) ? KEY_FITS
									     : KEY_OUT_OF_BOUNDS;
}

/* A peer may be changing the entry; whoever touches its memory also holds a guard. */
static inline enum key_fault range_check(struct shared_mr *mr, uint32_t pd,
					 const struct ibv_sge *sge, uint32_t access,
					 struct extent *extent)
{
	bool is_known = load_acquire(&mr->key) == sge->lkey && sge->lkey;
	uint32_t file = load_acquire(&mr->file);
	uint64_t offset = sge->addr - mr->iova;

	*extent = (struct extent){ mr->address + offset, sge->length, file,
				   mr->file_offset + offset };
	return likely(is_known) ? range_allows(mr, pd, access, sge->addr, sge->length)
				: KEY_UNKNOWN;
}

/* Own memory, if it passes and is not split; else NULL, and a check that blames must tell. */
static inline char *region_bytes(struct tables *tables, uint32_t pd, struct ibv_sge sge,
				 uint32_t access)
{
	struct shared_mr *mr = mr_of_key(tables, sge.lkey);

	if (unlikely(load_acquire(&mr->key) != sge.lkey || !sge.lkey ||
		     (load_acquire(&mr->file) & FILE_SPLIT) ||
		     range_allows(mr, pd, access, sge.addr, sge.length)))
		return NULL;
	return (char *)(uintptr_t)(mr->address + (sge.addr - mr->iova));
}

/* Checks the entries that the first `bytes` of a message touch; a card looks no further. */
static inline bool list_check(struct tables *tables, uint32_t pd, const struct ibv_sge *list,
			      uint32_t count, uint32_t bytes, uint32_t access,
			      struct extents *extents)
{
	extents->count = 0;
	for (uint32_t i = 0; i < count && bytes; i++) {
		struct ibv_sge used = list[i];

		used.length = min_u32(used.length, bytes);
		if (!used.length)
			continue;

		enum key_fault fault = range_check(mr_of_key(tables, used.lkey), pd, &used, access,
						   &extents->at[extents->count++]);

		if (unlikely(fault)) {
			blame_key(fault, tables, used, access);
			return false;
		}
		bytes -= used.length;
	}
	return !bytes;
}

/* Returns the list's length, saturated. Field by field, as programs write them. */
static inline uint32_t copy_list(struct ibv_sge *to, const struct ibv_sge *from, uint32_t count)
{
	uint64_t length = 0;

	if (likely(count == 1)) {
		const volatile struct ibv_sge *only = from;

		to->addr = only->addr;
		to->lkey = only->lkey;
		return to->length = only->length;
	}
	for (uint32_t i = 0; i < count; i++)
		length += (to[i] = from[i]).length;
	return (uint32_t)min_u64(length, UINT32_MAX);
}

static inline bool extents_are_split(const struct extents *list)
{
	bool any = false;

	for (uint32_t i = 0; i < list->count; i++)
		any |= extent_is_split(&list->at[i]);
	return any;
}

/* Copies between `flat` and the part of a local list that starts at `offset`. */
static inline void extents_copy(const struct extents *list, uint32_t offset, char *flat,
				uint32_t bytes, bool into_list)
{
	for (uint32_t i = 0; i < list->count && bytes; i++) {
		const struct extent *extent = &list->at[i];

		if (offset >= extent->length) {
			offset -= extent->length;
			continue;
		}

		uint32_t part = min_u32(extent->length - offset, bytes);

		if (extent_is_split(extent))
			split_copy(
				(struct extent){ extent->address + offset, .file = extent->file },
				flat, part, into_list);
		else if (into_list)
			copy_bytes(extent_bytes(extent) + offset, flat, part);
		else
			copy_bytes(flat, extent_bytes(extent) + offset, part);
		flat += part;
		bytes -= part;
		offset = 0;
	}
}

static inline void extents_gather(const struct extents *list, uint32_t offset, void *to,
				  uint32_t bytes)
{
	extents_copy(list, offset, to, bytes, false);
}

static inline void extents_scatter(const struct extents *list, uint32_t offset, const void *from,
				   uint32_t bytes)
{
	extents_copy(list, offset, (char *)from, bytes, true);
}

/*
 * Programs spin on the end of a buffer to learn that a WRITE has landed, and copies do not store
 * in order. So the bytes of the last aligned word, which this counts, go last and by themselves.
 */
static inline uint32_t write_tail_bytes(uint64_t end_address, uint32_t length)
{
	return min_u32((uint32_t)((end_address - 1) & 7) + 1, length);
}

static inline void write_in_order(char *to, const char *from, uint32_t bytes)
{
	uint32_t tail = write_tail_bytes((uintptr_t)to + bytes, bytes), body = bytes - tail;
	uint64_t word;

	if (body)
		memmove(to, from, body);
	release_fence();
	if (tail == sizeof(word)) {
		memcpy(&word, from + body, sizeof(word));
		__atomic_store_n((uint64_t *)(to + body), word, __ATOMIC_RELEASE);
		return;
	}
	for (uint32_t i = body; i < bytes; i++)
		__atomic_store_n(&to[i], from[i], __ATOMIC_RELEASE);
}
