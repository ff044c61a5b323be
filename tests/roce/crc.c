/* The CRC against its definition, bit by bit. */
#include "device/roce/crc.h"

#include <stdlib.h>
#include <string.h>

#include "../unit.h"

static uint32_t by_definition(uint32_t crc, const unsigned char *bytes, size_t length)
{
	crc = ~crc;
	for (size_t i = 0; i < 8 * length; i++) {
		crc ^= i % 8 ? 0 : bytes[i / 8];
		crc = crc >> 1 ^ (crc & 1 ? CRC_POLYNOMIAL : 0);
	}
	return ~crc;
}

TEST(every_length_and_alignment_sums_and_copies_right)
{
	static unsigned char from[4300], to[4300];
	unsigned int seed = 1;

	assert_int_equal(by_definition(0, (const unsigned char *)"123456789", 9), 0xcbf43926);
	for (size_t i = 0; i < sizeof(from); i++)
		from[i] = (unsigned char)rand_r(&seed);
	for (size_t length = 0; length <= 4200; length += length < 600 ? 1 : 8) {
		uint32_t start = (uint32_t)rand_r(&seed) * 3;
		const unsigned char *source = from + length % 37;
		unsigned char *copy = to + length % 61;
		uint32_t expected = by_definition(start, source, length);

		memset(to, 0, sizeof(to));
		assert_int_equal(crc_extend(start, source, length), expected);
		assert_int_equal(crc_copy(start, copy, source, length), expected);
		assert_true(!memcmp(copy, source, length) && !copy[length]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_length_and_alignment_sums_and_copies_right),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
