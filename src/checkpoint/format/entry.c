/* Encodes, decodes and collects entries. */
#include "checkpoint/format/entry.h"

#include <stdlib.h>

#include "base/clock.h"
#include "common/error.h"

void *array_grow(void *array, size_t count, size_t *room, size_t item_bytes)
{
	size_t more = *room ? 2 * *room : 1;

	if (count < *room)
		return array;
	array = reallocarray(array, more, item_bytes);
	if (array)
		*room = more;
	return array;
}

struct attributes attributes_of(const struct stat *status)
{
	bool regular = S_ISREG(status->st_mode);

	return (struct attributes){
		.bytes = regular ? (uint64_t)status->st_size : 0,
		.modified_s = status->st_mtim.tv_sec,
		.modified_ns = (uint32_t)status->st_mtim.tv_nsec,
		.mode = (uint16_t)status->st_mode,
		.sparse = regular && status->st_blocks < status->st_size / S_BLKSIZE,
	};
}

struct attributes attributes_new(mode_t mode)
{
	struct stat status = {
		.st_mode = mode,
		.st_mtim = timespec_from_ns(clock_read_ns(CLOCK_REALTIME)),
	};

	return attributes_of(&status);
}

bool attributes_match(const struct attributes *a, const struct attributes *b)
{
	return a->bytes == b->bytes && a->modified_s == b->modified_s &&
	       a->modified_ns == b->modified_ns;
}

void codec_attributes(struct codec *codec, struct attributes *attributes)
{
	codec_field(codec, attributes->bytes);
	codec_field(codec, attributes->modified_s);
	codec_field(codec, attributes->modified_ns);
	codec_field(codec, attributes->mode);
	codec_field(codec, attributes->sparse);
	codec_require(codec, attributes->bytes <= FILE_BYTES_MAX &&
				     attributes->modified_ns < NS_PER_S && attributes->sparse <= 1);
}

static void codec_string(struct codec *codec, char **string)
{
	char text[PATH_BYTES_MAX + 1];

	if (!codec->decoding) {
		if (codec_require(codec, *string))
			codec_text(codec, *string, PATH_BYTES_MAX);
		return;
	}
	*text = '\0';
	codec_text(codec, text, PATH_BYTES_MAX);
	*string = strdup(text);
	codec_require(codec, *string);
}

static void codec_blocks(struct codec *codec, struct entry *entry)
{
	uint64_t count = codec_number(codec, entry->block_count, 8);
	uint64_t in_file = (entry->attributes.bytes + BLOCK_BYTES - 1) / BLOCK_BYTES;

	if (!count || !codec_require(codec, count <= codec_left(codec) / BLOCK_RECORD_BYTES))
		return;
	if (codec->decoding) {
		entry->blocks = calloc(count, sizeof(*entry->blocks));
		if (!codec_require(codec, entry->blocks))
			return;
		entry->block_count = entry->block_room = count;
	}
	for (size_t i = 0; i < count; i++) {
		struct block *block = &entry->blocks[i];

		codec_block(codec, block);
		codec_require(codec,
			      block->index < in_file && (!i || block[-1].index < block->index));
	}
}

void codec_entry(struct codec *codec, struct entry *entry)
{
	codec_attributes(codec, &entry->attributes);
	codec_string(codec, &entry->path);
	if (S_ISLNK(entry->attributes.mode))
		codec_string(codec, &entry->target);
	else if (S_ISREG(entry->attributes.mode))
		codec_blocks(codec, entry);
}

void entry_free(struct entry *entry)
{
	free(entry->path);
	free(entry->target);
	free(entry->blocks);
	*entry = (struct entry){ 0 };
}

int entry_add_block(struct entry *entry, const struct block *block)
{
	struct block *blocks =
		array_grow(entry->blocks, entry->block_count, &entry->block_room, sizeof(*blocks));

	if (!blocks)
		return fail_no_memory();
	entry->blocks = blocks;
	blocks[entry->block_count++] = *block;
	return 0;
}

size_t entry_find_block(const struct entry *entry, uint64_t index)
{
	size_t low = 0, high = entry->block_count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (entry->blocks[middle].index < index)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

int entries_add(struct entries *entries, struct entry *entry)
{
	struct entry *at = array_grow(entries->at, entries->count, &entries->room, sizeof(*at));

	if (!at) {
		entry_free(entry);
		return fail_no_memory();
	}
	entries->at = at;
	at[entries->count++] = *entry;
	*entry = (struct entry){ 0 };
	return 0;
}

int entries_decode(struct entries *entries, struct codec *codec)
{
	int error = 0;

	while (!error && codec_left(codec)) {
		struct entry entry = { 0 };

		errno = 0;
		codec_entry(codec, &entry);
		if (codec->failed) {
			error = errno == ENOMEM ? fail_no_memory() : -EBADMSG;
			entry_free(&entry);
		} else {
			error = entries_add(entries, &entry);
		}
	}
	return error;
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct entry *)a)->path, ((const struct entry *)b)->path);
}

void entries_sort(struct entries *entries)
{
	if (entries->count)
		qsort(entries->at, entries->count, sizeof(*entries->at), by_path);
}

const struct entry *entries_find(const struct entries *sorted, const char *path)
{
	struct entry key = { .path = (char *)path };

	return sorted->count ? bsearch(&key, sorted->at, sorted->count, sizeof(key), by_path)
			     : NULL;
}

static int by_directory(const void *directory, const void *entry)
{
	const char *path = ((const struct entry *)entry)->path;
	size_t length = strlen(directory);

	return strncmp(directory, path, length) ?: '/' - (uint8_t)path[length];
}

bool entries_hold(const struct entries *sorted, const char *path)
{
	return entries_find(sorted, path) ||
	       (sorted->count &&
		bsearch(path, sorted->at, sorted->count, sizeof(*sorted->at), by_directory));
}

int entries_visit(const struct entries *entries,
		  int (*visit)(void *context, const struct adv_file_info *file), void *context)
{
	int result = 0;

	for (size_t i = 0; i < entries->count && !result; i++) {
		const struct entry *entry = &entries->at[i];
		struct adv_file_info info = {
			.name = entry->path,
			.target = entry->target,
			.bytes = entry->attributes.bytes,
			.modified_s = entry->attributes.modified_s,
			.modified_ns = entry->attributes.modified_ns,
			.mode = entry->attributes.mode,
		};

		if (*entry->path)
			result = visit(context, &info);
	}
	return result;
}

void entries_free(struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++)
		entry_free(&entries->at[i]);
	free(entries->at);
	*entries = (struct entries){ 0 };
}
