/* Fills, checks and reads buffers. */
#include "perf/pattern.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "base/util.h"
#include "perf/error.h"

#define STEP UINT64_C(0x9e3779b97f4a7c15)

static uint64_t first_word(uint64_t key)
{
	uint64_t word = (key + 1) * UINT64_C(0xd1342543de82ef95);

	return word ^ word >> 32;
}

void perf_pattern_fill(void *data, size_t bytes, uint64_t key)
{
	uint64_t word = first_word(key), stored;
	size_t at = 0;

	for (; at + sizeof(word) <= bytes; at += sizeof(word), word += STEP) {
		stored = htole64(word);
		memcpy((char *)data + at, &stored, sizeof(stored));
	}
	stored = htole64(word);
	memcpy((char *)data + at, &stored, bytes - at);
}

int perf_pattern_check(const void *data, size_t bytes, uint64_t key, uint64_t message)
{
	const uint8_t *seen = data;
	uint64_t word = first_word(key), stored;
	size_t at = 0;

	for (; at + sizeof(word) <= bytes; at += sizeof(word), word += STEP) {
		memcpy(&stored, seen + at, sizeof(stored));
		if (unlikely(stored != htole64(word)))
			break;
	}
	for (size_t end = min_u64(at + sizeof(word), bytes); at < end; at++, word >>= 8)
		if (seen[at] != (uint8_t)word)
			return fail(-EBADMSG,
				    "verification failed: byte %zu of message %" PRIu64
				    " is 0x%02x, and should be 0x%02x",
				    at, message, seen[at], (uint8_t)word);
	return 0;
}

int perf_pattern_check_word(uint64_t found, uint64_t due, uint64_t atomic)
{
	if (found == due)
		return 0;
	return fail(-EBADMSG,
		    "verification failed: atomic %" PRIu64 " found %#" PRIx64
		    ", and should have found %#" PRIx64,
		    atomic, found, due);
}

void perf_touch(const void *data, size_t bytes)
{
	uint64_t sum = 0, word;
	size_t at = 0;

	for (; at + sizeof(word) <= bytes; at += sizeof(word)) {
		memcpy(&word, (const char *)data + at, sizeof(word));
		sum += word;
	}
	for (; at < bytes; at++)
		sum += ((const uint8_t *)data)[at];
	__asm__ volatile("" : : "r"(sum));
}
