/* Sums leave the upper halves of the vector registers empty; see base/vectors.h. */
#include <stdint.h>
#include <string.h>

#include "../unit.h"
#include "checkpoint/format/checksum.h"
#include "device/core/crc32.h"

static uint8_t bytes[8192];

/* Each of the first eight registers goes to memory as it is. */
static void expect_tidy(void)
{
#if defined(__x86_64__)
	uint64_t registers[8][4] = { 0 };

	if (!__builtin_cpu_supports("avx"))
		skip();
	__asm__ volatile(".irp n,0,1,2,3,4,5,6,7\n vmovdqu %%ymm\\n, 32*\\n(%0)\n.endr"
			 :
			 : "r"(registers)
			 : "memory");
	for (size_t i = 0; i < 8; i++)
		assert_int_equal(registers[i][2] | registers[i][3], 0);
#else
	skip();
#endif
}

TEST(after_a_checksum)
{
	memset(bytes, 0x5a, sizeof(bytes));
	checksum_of(bytes, sizeof(bytes));
	expect_tidy();
}

TEST(after_a_crc)
{
	memset(bytes, 0x5a, sizeof(bytes));
	crc32_of(0, bytes, sizeof(bytes));
	expect_tidy();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(after_a_checksum),
		cmocka_unit_test(after_a_crc),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
