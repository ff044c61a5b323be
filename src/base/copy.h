/* Copying bytes that are mostly few, where a call to memcpy() would cost more than the copy. */
#pragma once
#include <string.h>

#include "base/util.h"

/* By words, as headers are written: a wider load would have to wait for those stores to settle. */
static inline void copy_word(void *to, const void *from, size_t offset)
{
	uint64_t word;

	memcpy(&word, (const char *)from + offset, sizeof(word));
	memcpy((char *)to + offset, &word, sizeof(word));
}

/* The two must not overlap. With no bytes, either may be NULL. */
static inline __attribute__((always_inline)) void copy_bytes(void *to, const void *from,
							     size_t bytes)
{
	if (likely(bytes - 8 <= 24)) {
		copy_word(to, from, 0);
		if (bytes > 16) {
			copy_word(to, from, 8);
			copy_word(to, from, bytes - 16);
		}
		copy_word(to, from, bytes - 8);
	} else if (bytes - 1 < 3) {
		((char *)to)[0] = ((const char *)from)[0];
		((char *)to)[bytes / 2] = ((const char *)from)[bytes / 2];
		((char *)to)[bytes - 1] = ((const char *)from)[bytes - 1];
	} else if (bytes) {
		/* Knowing a bound, gcc would use a string instruction, at a fifth of the speed. */
		__asm__("" : "+r"(bytes));
		memcpy(to, from, bytes);
	}
}
