/*
 * The stored formats of checkpoints. The input is tried as it is, and as the entries of a manifest
 * with right checksums, which no fuzzer would find. What decodes must encode to the same bytes.
 */
#include <assert.h>
#include <stdlib.h>

#include "checkpoint/format/manifest.h"
#include "checkpoint/format/resume.h"
#include "target.h"

static void try_manifest(const uint8_t *data, size_t size)
{
	struct manifest manifest;
	size_t again_size;
	uint8_t *again;

	if (manifest_decode(data, size, &manifest))
		return;
	assert(!manifest_encode(&manifest, &again, &again_size) && again_size == size);
	assert(!memcmp(again + MANIFEST_HEADER_BYTES, data + MANIFEST_HEADER_BYTES,
		       size - MANIFEST_HEADER_BYTES - CHECKSUM_BYTES));
	free(again);
	entries_free(&manifest.entries);
}

/* The input is a manifest's entries, or pairs of a position and a byte that change a good one. */
static void try_sealed(const uint8_t *data, size_t size, bool as_changes)
{
	struct entry entries[] = {
		{ .attributes = { .mode = S_IFDIR | 0755 }, .path = "a" },
		{ .attributes = { .mode = S_IFREG, .bytes = 3 * MIB },
		  .path = "a/b",
		  .blocks = (struct block[]){ { .index = 1 }, { .index = 5 } },
		  .block_count = 2 },
		{ .attributes = { .mode = S_IFLNK }, .path = "c", .target = "a" },
	};
	struct manifest good = { .summary.identity.ranks = 1,
				 .entries = { entries, ARRAY_SIZE(entries), 0 } };
	size_t good_size, body;
	struct codec codec;
	uint8_t *bytes;

	assert(!manifest_encode(&good, &bytes, &good_size));
	body = as_changes ? good_size - MANIFEST_HEADER_BYTES - CHECKSUM_BYTES : size;
	codec = encoder(NULL, MANIFEST_HEADER_BYTES + body + CHECKSUM_BYTES);
	codec.bytes = realloc(bytes, codec.size);
	assert(codec.bytes);
	if (!as_changes)
		memcpy(codec.bytes + MANIFEST_HEADER_BYTES, data, size);
	for (size_t i = 0; as_changes && i + 1 < size && i < 2 * (1 + size % 4); i += 2)
		codec.bytes[MANIFEST_HEADER_BYTES + data[i] % body] = data[i + 1];
	codec.at = MANIFEST_HEADER_BYTES + body;
	codec_seal(&codec);
	try_manifest(codec.bytes, codec.size);
	free(codec.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct resume_state state;

	try_manifest(data, size);
	try_sealed(data, size, false);
	try_sealed(data, size, true);
	if (resume_decode(data, size, &state))
		assert(strlen(state.path) <= PATH_BYTES_MAX);
	return 0;
}
