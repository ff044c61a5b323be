/* Encodes and checks manifests. docs/checkpoint-formats.md has the layout. */
#include "checkpoint/format/manifest.h"

#include <stdlib.h>

#include "checkpoint/format/names.h"
#include "common/error.h"

#define MANIFEST_VERSION 1

void codec_identity(struct codec *codec, struct identity *identity)
{
	codec_field(codec, identity->number);
	codec_field(codec, identity->attempt);
	codec_field(codec, identity->rank);
	codec_field(codec, identity->ranks);
	codec_require(codec, identity->ranks <= RANKS_MAX);
}

void codec_summary(struct codec *codec, struct summary *summary)
{
	codec_identity(codec, &summary->identity);
	codec_field(codec, summary->files);
	codec_field(codec, summary->bytes);
	codec_field(codec, summary->committed_s);
}

void summary_add(struct summary *total, const struct summary *part)
{
	if (!total->identity.ranks) {
		total->identity.ranks = part->identity.ranks;
		total->identity.attempt = part->identity.attempt;
	}
	total->files += part->files;
	total->bytes += part->bytes;
	if (part->committed_s > total->committed_s)
		total->committed_s = part->committed_s;
}

/* Every version keeps this header, so that a later version can be told from a damaged one. */
static uint32_t codec_header(struct codec *codec, struct summary *summary)
{
	uint32_t version = MANIFEST_VERSION;

	codec_magic(codec, "ADVMANIF");
	codec_field(codec, version);
	codec_summary(codec, summary);
	codec_seal(codec);
	return version;
}

static void encode(struct codec *codec, struct manifest *manifest)
{
	codec_header(codec, &manifest->summary);
	for (size_t i = 0; i < manifest->entries.count; i++)
		codec_entry(codec, &manifest->entries.at[i]);
	codec_seal(codec);
}

static int check_entries(const struct entries *entries)
{
	for (size_t i = 0; i < entries->count; i++) {
		const struct entry *entry = &entries->at[i];
		mode_t mode = entry->attributes.mode;
		int error = path_check(entry->path, MEMBER_BYTES_MAX);

		if (error)
			return error;
		if (i && strcmp(entry[-1].path, entry->path) >= 0)
			return fail(-EEXIST, PATH_FORMAT " is in the rank twice", entry->path);
		if (!S_ISDIR(mode) && (!*entry->path || !(S_ISREG(mode) || S_ISLNK(mode))))
			return fail(-EINVAL, PATH_FORMAT " is of a kind that a rank cannot hold",
				    entry->path);
	}
	return 0;
}

int manifest_encode(struct manifest *manifest, uint8_t **bytes, size_t *size)
{
	struct codec codec = encoder(NULL, MANIFEST_BYTES_MAX);
	int error;

	entries_sort(&manifest->entries);
	error = check_entries(&manifest->entries);
	if (error)
		return error;
	manifest->summary.files = manifest->summary.bytes = 0;
	for (size_t i = 0; i < manifest->entries.count; i++) {
		const struct attributes *attributes = &manifest->entries.at[i].attributes;

		manifest->summary.files += !S_ISDIR(attributes->mode);
		manifest->summary.bytes += attributes->bytes;
	}
	encode(&codec, manifest);
	if (codec.failed)
		return fail(-EFBIG, "the rank's manifest is above %zu MiB; use more ranks",
			    MANIFEST_BYTES_MAX / MIB);
	*size = codec.at;
	*bytes = malloc(*size);
	if (!*bytes)
		return fail_no_memory();
	codec = encoder(*bytes, *size);
	encode(&codec, manifest);
	return 0;
}

static int damaged(void)
{
	return fail(-EBADMSG, "the manifest is damaged");
}

int manifest_decode_header(const void *bytes, size_t size, struct summary *summary)
{
	struct codec codec = decoder(bytes, size);
	uint32_t version;

	*summary = (struct summary){ 0 };
	version = codec_header(&codec, summary);
	if (codec.failed)
		return damaged();
	if (version != MANIFEST_VERSION)
		return fail(-EPROTONOSUPPORT,
			    "the manifest has version %u, which adverb " ADVERB_VERSION
			    " cannot read; install a newer one",
			    version);
	return summary->identity.rank < summary->identity.ranks ? 0 : damaged();
}

int manifest_decode(const void *bytes, size_t size, struct manifest *manifest)
{
	struct codec codec = decoder(bytes, size);
	int error = manifest_decode_header(bytes, size, &manifest->summary);

	manifest->entries = (struct entries){ 0 };
	if (error)
		return error;
	if (size < MANIFEST_HEADER_BYTES + CHECKSUM_BYTES)
		return damaged();
	codec.at = size - CHECKSUM_BYTES;
	codec_seal(&codec);
	if (codec.failed)
		return damaged();

	codec = decoder(bytes, size - CHECKSUM_BYTES);
	codec.at = MANIFEST_HEADER_BYTES;
	error = entries_decode(&manifest->entries, &codec) ?: check_entries(&manifest->entries);
	if (!error)
		return 0;
	entries_free(&manifest->entries);
	return error == -ENOMEM ? error : damaged();
}

int identity_check(const struct identity *seen, const struct identity *wanted)
{
	if (seen->number == wanted->number && seen->attempt == wanted->attempt &&
	    seen->rank == wanted->rank && seen->ranks == wanted->ranks)
		return 0;
	return fail(-EBADMSG, "the manifest is that of another checkpoint, attempt or rank");
}
