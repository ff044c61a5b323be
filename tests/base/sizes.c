/* The units of sizes, alone and in ADVERB_FAULT. */
#include <stdint.h>
#include <stdio.h>

#include "../unit.h"
#include "base/fault_spec.h"
#include "base/scan.h"
#include "base/util.h"

static const struct unit examples[] = {
	{ "7", 7 },
	{ "7B", 7 },
	{ "2k", 2000 },
	{ "2kb", 2000 },
	{ "2kB", 2000 },
	{ "2KB", 2000 },
	{ "2K", 2048 },
	{ "2kib", 2048 },
	{ "2KiB", 2048 },
	{ "3m", 3000000 },
	{ "3mb", 3000000 },
	{ "3MB", 3000000 },
	{ "3M", 3145728 },
	{ "3mib", 3145728 },
	{ "3MiB", 3145728 },
	{ "1.5g", 1500000000 },
	{ "1.5gb", 1500000000 },
	{ "1.5GB", 1500000000 },
	{ "1.5G", 1610612736 },
	{ "1.5gib", 1610612736 },
	{ "1.5GiB", 1610612736 },
	{ "1t", 1000000000000 },
	{ "1tb", 1000000000000 },
	{ "1TB", 1000000000000 },
	{ "1T", 1099511627776 },
	{ "1tib", 1099511627776 },
	{ "1TiB", 1099511627776 },
};

static bool read_size(const char *text, uint64_t *bytes)
{
	return scan_amount(&text, size_units, INT64_MAX, bytes) && !*text;
}

TEST(each_unit_has_its_value_wherever_it_stands)
{
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		struct fault_spec spec;
		char faults[64];
		uint64_t bytes = 0;

		assert_true(read_size(examples[i].name, &bytes));
		assert_int_equal(bytes, examples[i].size);
		snprintf(faults, sizeof(faults), "memlock=%s,seed=1", examples[i].name);
		assert_true(fault_spec_parse(faults, &spec));
		assert_int_equal(spec.memlock_bytes, examples[i].size);
	}
}

TEST(bits_and_other_endings_are_refused)
{
	static const char *const wrong[] = { "",      "K",   "-1", "1Mb",     "1Ki",
					     "1KiBs", "1 K", "1P", "8388608T" };
	uint64_t bytes;

	for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
		if (read_size(wrong[i], &bytes))
			fail_msg("'%s' passed", wrong[i]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_unit_has_its_value_wherever_it_stands),
		cmocka_unit_test(bits_and_other_endings_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
