/* Computes and encodes checksums. */
#include "checkpoint/format/checksum.h"

#include "base/vectors.h"

/* The dispatcher picks AVX2 or AVX-512 at run time, where the library was built with it. */
#ifdef HAVE_XXH_DISPATCH
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

#ifdef HAVE_XXH_DISPATCH
/* It makes its choice at the first call, without a lock. */
__attribute__((constructor)) static void choose_instructions(void)
{
	static const uint8_t long_enough[256];
	volatile uint64_t unused = checksum_of(long_enough, sizeof(long_enough)).low;

	(void)unused;
}
#endif

struct checksum checksum_of(const void *data, size_t bytes)
{
	XXH128_hash_t hash = XXH3_128bits(data, bytes);

	vectors_tidy();
	return (struct checksum){ hash.low64, hash.high64 };
}

void codec_checksum(struct codec *codec, struct checksum *sum)
{
	codec_field(codec, sum->low);
	codec_field(codec, sum->high);
}

void codec_block(struct codec *codec, struct block *block)
{
	codec_field(codec, block->index);
	codec_checksum(codec, &block->sum);
}

void codec_seal(struct codec *codec)
{
	struct checksum right = { 0 }, seen;

	if (codec->bytes)
		right = checksum_of(codec->bytes, codec->at);
	seen = right;
	codec_checksum(codec, &seen);
	codec_require(codec, checksum_equal(seen, right));
}
