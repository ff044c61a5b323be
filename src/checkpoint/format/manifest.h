/* The manifest of one rank: what it holds, with its writer's checksum of every block. */
#pragma once
#include "checkpoint/format/entry.h"

#define MANIFEST_HEADER_BYTES 76
#define MANIFEST_SUFFIX ".manifest"

/* Which part of which checkpoint of a job. */
struct identity {
	uint64_t number, attempt;
	uint32_t rank, ranks;
};

/* A manifest's header; in a list, the sum of a checkpoint's headers. */
struct summary {
	struct identity identity;
	uint64_t files, bytes;
	int64_t committed_s;
};

struct manifest {
	struct summary summary;
	struct entries entries; /* sorted */
};

void codec_identity(struct codec *codec, struct identity *identity);
void codec_summary(struct codec *codec, struct summary *summary);

/* Adds a rank's header to the sum of its checkpoint's. The first says how many ranks there are. */
void summary_add(struct summary *total, const struct summary *part);

/* Sorts and counts the entries, and encodes all into `*bytes`, which is to be freed. */
int manifest_encode(struct manifest *manifest, uint8_t **bytes, size_t *size);

/* These two give -EBADMSG for damage, and -EPROTONOSUPPORT for a later version. */
int manifest_decode_header(const void *bytes, size_t size, struct summary *summary);
int manifest_decode(const void *bytes, size_t size, struct manifest *manifest);

/* -EBADMSG unless a manifest that was found as `wanted` says that it is. */
int identity_check(const struct identity *seen, const struct identity *wanted);
