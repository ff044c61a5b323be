/*
 * ISA-L multiplies 128 bits at a time unless there is AVX-512, which is half of what AMD's Zen 3
 * and Intel's desktop processors can do, and it cannot copy as it goes.
 */
#include "device/roce/crc.h"

#include "base/util.h"
#include "device/core/crc32.h"

#include <endian.h>
#include <string.h>

#define ONE 0x80000000U
#define SHORT_BYTES 32U

uint32_t crc_multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (; a; a <<= 1) {
		product ^= b & (uint32_t)((int32_t)a >> 31);
		b = b >> 1 ^ (CRC_POLYNOMIAL & -(b & 1));
	}
	return product;
}

uint32_t crc_power(uint32_t base, uint32_t exponent)
{
	uint32_t power = ONE;

	for (; exponent; exponent >>= 1) {
		if (exponent & 1)
			power = crc_multiply(power, base);
		base = crc_multiply(base, base);
	}
	return power;
}

/* For headers, which are too short to repay ISA-L's setting up. `length` is a multiple of 4. */
static uint32_t sum_words(uint32_t crc, const void *bytes, size_t length)
{
	static uint32_t tables[4][256]; /* what each byte of a word leaves after that word */

	if (unlikely(!tables[3][255]))
		for (uint32_t i = 0; i < 4 * 256; i++)
			tables[i / 256][i % 256] =
				crc_multiply(i % 256 << 8 * (i / 256), CRC_POLYNOMIAL);
	crc = ~crc;
	for (size_t at = 0; at < length; at += sizeof(uint32_t)) {
		uint32_t word;

		memcpy(&word, (const char *)bytes + at, sizeof(word));
		word = le32toh(word) ^ crc;
		crc = tables[0][word & 0xff] ^ tables[1][word >> 8 & 0xff] ^
		      tables[2][word >> 16 & 0xff] ^ tables[3][word >> 24];
	}
	return ~crc;
}

#if defined(__x86_64__)
#include <immintrin.h>

#define NARROW __attribute__((target("avx,pclmul")))
#define WIDE __attribute__((target("avx2,pclmul,vpclmulqdq")))
#define WIDER __attribute__((target("avx512f,pclmul,vpclmulqdq")))
#define ROUND_BYTES 128U
#define LANE_BYTES 16U
#define LANES (ROUND_BYTES / LANE_BYTES)

/* What moves each half of a 16-byte lane forward by so many bytes: x^(8n + 32) and x^(8n - 32). */
#define BY_16 _mm_set_epi64x(0x0ccaa009e, 0x1751997d0)
#define BY_32 _mm256_set_epi64x(0x15a546366, 0x0f1da05aa, 0x15a546366, 0x0f1da05aa)
#define BY_64 _mm256_set_epi64x(0x1c6e41596, 0x154442bd4, 0x1c6e41596, 0x154442bd4)
#define LANE_BY_128 _mm_set_epi64x(0x14a7fe880, 0x1e88ef372)
#define BY_128 _mm256_set_m128i(LANE_BY_128, LANE_BY_128)

static inline NARROW __m128i fold_lane(__m128i sum, __m128i by, __m128i next)
{
	return next ^ _mm_clmulepi64_si128(sum, by, 0x00) ^ _mm_clmulepi64_si128(sum, by, 0x11);
}

static inline NARROW __m128i take_lane(char *to, const char *from, size_t at)
{
	__m128i bytes = _mm_loadu_si128((const __m128i *)(from + at));

	__asm__("" : "+x"(bytes)); /* so that `from` is read once */
	_mm_storeu_si128((__m128i *)(to + at), bytes);
	return bytes;
}

/* Here and below, `length` is a multiple of ROUND_BYTES. */
static NARROW uint32_t copy_narrow(uint32_t crc, char *to, const char *from, size_t length)
{
	__m128i lanes[LANES];

#pragma GCC unroll 8
	for (size_t i = 0; i < LANES; i++)
		lanes[i] = take_lane(to, from, i * LANE_BYTES);
	lanes[0] ^= _mm_cvtsi32_si128((int)~crc);
	for (size_t at = ROUND_BYTES; at < length; at += ROUND_BYTES)
#pragma GCC unroll 8
		for (size_t i = 0; i < LANES; i++)
			lanes[i] = fold_lane(lanes[i], LANE_BY_128,
					     take_lane(to, from, at + i * LANE_BYTES));

	__m128i rest = lanes[0];

#pragma GCC unroll 8
	for (size_t i = 1; i < LANES; i++)
		rest = fold_lane(rest, BY_16, lanes[i]);
	return sum_words(~0U, &rest, sizeof(rest));
}

static inline WIDE __m256i fold(__m256i sum, __m256i by, __m256i next)
{
	return next ^ _mm256_clmulepi64_epi128(sum, by, 0x00) ^
	       _mm256_clmulepi64_epi128(sum, by, 0x11);
}

static inline WIDE __m256i take(char *to, const char *from, size_t at)
{
	__m256i bytes = _mm256_loadu_si256((const __m256i *)(from + at));

	if (to) {
		__asm__("" : "+x"(bytes));
		_mm256_storeu_si256((__m256i *)(to + at), bytes);
	}
	return bytes;
}

static inline WIDE uint32_t finish(__m256i a, __m256i b, __m256i c, __m256i d)
{
	d = fold(fold(a, BY_64, c), BY_32, fold(b, BY_64, d));

	__m128i rest = fold_lane(_mm256_castsi256_si128(d), BY_16, _mm256_extracti128_si256(d, 1));

	return sum_words(~0U, &rest, sizeof(rest));
}

/* `to` may be NULL. */
static inline __attribute__((always_inline)) WIDE uint32_t sum_rounds(uint32_t crc, char *to,
								      const char *from,
								      size_t length)
{
	__m256i a = take(to, from, 0) ^ _mm256_set_epi64x(0, 0, 0, ~crc), b = take(to, from, 32);
	__m256i c = take(to, from, 64), d = take(to, from, 96);

	for (size_t at = ROUND_BYTES; at < length; at += ROUND_BYTES) {
		a = fold(a, BY_128, take(to, from, at));
		b = fold(b, BY_128, take(to, from, at + 32));
		c = fold(c, BY_128, take(to, from, at + 64));
		d = fold(d, BY_128, take(to, from, at + 96));
	}
	return finish(a, b, c, d);
}

static WIDE uint32_t sum_wide(uint32_t crc, const char *from, size_t length)
{
	return sum_rounds(crc, NULL, from, length);
}

static __attribute__((nonnull)) WIDE uint32_t copy_wide(uint32_t crc, char *to, const char *from,
							size_t length)
{
	return sum_rounds(crc, to, from, length);
}

static inline WIDER __m512i take_line(char *to, const char *from, size_t at)
{
	__m512i bytes = _mm512_loadu_si512(from + at);

	__asm__("" : "+v"(bytes));
	_mm512_storeu_si512(to + at, bytes);
	return bytes;
}

static inline WIDER __m512i fold_line(__m512i sum, __m512i next)
{
	__m512i by = _mm512_broadcast_i64x4(BY_128);

	return next ^ _mm512_clmulepi64_epi128(sum, by, 0x00) ^
	       _mm512_clmulepi64_epi128(sum, by, 0x11);
}

static WIDER uint32_t copy_wider(uint32_t crc, char *to, const char *from, size_t length)
{
	__m512i a = take_line(to, from, 0) ^ _mm512_maskz_set1_epi32(1, (int)~crc);
	__m512i b = take_line(to, from, 64);

	for (size_t at = ROUND_BYTES; at < length; at += ROUND_BYTES) {
		a = fold_line(a, take_line(to, from, at));
		b = fold_line(b, take_line(to, from, at + 64));
	}
	return finish(_mm512_castsi512_si256(a), _mm512_extracti64x4_epi64(a, 1),
		      _mm512_castsi512_si256(b), _mm512_extracti64x4_epi64(b, 1));
}

static bool has_wide_products(void)
{
	return __builtin_cpu_supports("vpclmulqdq") && __builtin_cpu_supports("avx2");
}

/* These two do the whole rounds, if this processor gains by that, and return how many bytes. */
static size_t sum_front(uint32_t *crc, const char *from, size_t length)
{
	length -= length % ROUND_BYTES;
	if (!length || !has_wide_products() || __builtin_cpu_supports("avx512f"))
		return 0;
	*crc = sum_wide(*crc, from, length);
	return length;
}

static size_t copy_front(uint32_t *crc, char *to, const char *from, size_t length)
{
	length -= length % ROUND_BYTES;
	if (!length || !__builtin_cpu_supports("avx") || !__builtin_cpu_supports("pclmul"))
		return 0;
	*crc = (!has_wide_products()		    ? copy_narrow
		: __builtin_cpu_supports("avx512f") ? copy_wider
						    : copy_wide)(*crc, to, from, length);
	return length;
}
#else
#define sum_front(crc, from, length) 0
#define copy_front(crc, to, from, length) 0
#endif

uint32_t crc_extend(uint32_t crc, const void *bytes, size_t length)
{
	if (length <= SHORT_BYTES && !(length % 4))
		return sum_words(crc, bytes, length);

	size_t done = sum_front(&crc, bytes, length);

	return done == length ? crc : crc32_of(crc, (const uint8_t *)bytes + done, length - done);
}

uint32_t crc_copy(uint32_t crc, void *to, const void *from, size_t length)
{
	size_t done = copy_front(&crc, to, from, length);

	if (done == length)
		return crc;
	return crc32_of(crc, memcpy((char *)to + done, (const char *)from + done, length - done),
			length - done);
}
