/* A file, directory or link, as listings and manifests describe it. */
#pragma once
#include <adverb/checkpoint.h>
#include <sys/stat.h>

#include "checkpoint/format/bounds.h"
#include "checkpoint/format/checksum.h"

struct attributes {
	uint64_t bytes;
	int64_t modified_s;
	uint32_t modified_ns;
	uint16_t mode; /* st_mode, whose values are the same on every Linux */
	uint8_t sparse; /* 1 if it may have holes */
};

struct entry {
	struct attributes attributes;
	char *path;
	char *target; /* of a link, else NULL */
	struct block *blocks; /* by index; only in a manifest */
	size_t block_count, block_room;
};

/* It owns what its entries point to. */
struct entries {
	struct entry *at;
	size_t count, room;
};

struct attributes attributes_of(const struct stat *status);
/* Those of something made now. */
struct attributes attributes_new(mode_t mode);
/* Whether size and time agree. */
bool attributes_match(const struct attributes *a, const struct attributes *b);
void codec_attributes(struct codec *codec, struct attributes *attributes);

/* Decoding fills a zeroed entry, which is then to be freed, whatever the outcome. */
void codec_entry(struct codec *codec, struct entry *entry);
void entry_free(struct entry *entry);
/* Blocks must come in rising order. */
int entry_add_block(struct entry *entry, const struct block *block);
/* The position of the first block from `index` on, or `block_count`. */
size_t entry_find_block(const struct entry *entry, uint64_t index);

/* Moves `entry` to the list, or frees it; either way it is left zeroed. */
int entries_add(struct entries *entries, struct entry *entry);
/* Decodes entries until the bytes end. -EBADMSG, without a message, if one is malformed. */
int entries_decode(struct entries *entries, struct codec *codec);
/* By path, so that a directory comes before what it holds. */
void entries_sort(struct entries *entries);
const struct entry *entries_find(const struct entries *sorted, const char *path);
/* Whether an entry has that path, or lies beneath it. */
bool entries_hold(const struct entries *sorted, const char *path);
/* Leaves out the entry for the top directory, whose path is "". */
int entries_visit(const struct entries *entries,
		  int (*visit)(void *context, const struct adv_file_info *file), void *context);
void entries_free(struct entries *entries);

/* Makes room for one more of `count` items. Returns the array, or NULL and leaves it as it was. */
void *array_grow(void *array, size_t count, size_t *room, size_t item_bytes);
