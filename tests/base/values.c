/* Values as people type them, alone and in ADVERB_FAULT. */
#include <stdint.h>
#include <stdio.h>

#include "../unit.h"
#include "base/fault_spec.h"
#include "base/scan.h"
#include "base/util.h"
#include "base/value.h"

static const struct unit examples[] = {
	{ "7", 7 },
	{ "7B", 7 },
	{ "7 bytes", 7 },
	{ "64 KiB", 65536 },
	{ "64\xc2\xa0KiB", 65536 },
	{ "65,536", 65536 },
	{ "1e3", 1000 },
	{ ".5K", 512 },
	{ "1.001k", 1001 },
	{ "2Gi", 2147483648 },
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

TEST(each_size_has_its_value_wherever_it_stands)
{
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		struct fault_spec spec;
		char faults[64];
		uint64_t bytes = 0;

		assert_true(parse_size(examples[i].name, &bytes));
		assert_int_equal(bytes, examples[i].size);
		snprintf(faults, sizeof(faults), "memlock=%s,seed=1", examples[i].name);
		assert_true(fault_spec_parse(faults, &spec));
		assert_int_equal(spec.memlock_bytes, examples[i].size);
	}
}

static void check(bool (*parse)(const char *, uint64_t *), const struct unit *right,
		  const char *const *wrong)
{
	uint64_t value;

	for (; right->name; right++)
		if (!parse(right->name, &value) || value != right->size)
			fail_msg("'%s' was misread", right->name);
	for (; *wrong; wrong++)
		if (parse(*wrong, &value))
			fail_msg("'%s' passed", *wrong);
}

/* clang-format off */
TEST(a_size_may_be_as_printed_but_not_in_bits)
{
	check(parse_size,
	      (const struct unit[]){ { "64 KiB (65,536)", 65536 }, { " 1 MB\r\n", 1000000 }, { 0 } },
	      (const char *[]){ "", "K", ".", "-1", "1Mb", "1KiBs", "1P", "8388608T", "1,5G", "0,500K",
				"1234,567", "0.1", "1e", "1e99", "1K (1000)", "1 2", "1GB/s", NULL });
}

TEST(a_time_is_seconds_unless_it_says_otherwise)
{
	check(parse_time,
	      (const struct unit[]){ { "120", 120000000000 }, { "120s", 120000000000 },
				     { "2 min", 120000000000 }, { "10 ms", 10000000 },
				     { "1.5 sec", 1500000000 }, { "3 \xc2\xb5s", 3000 },
				     { "1,200 ns", 1200 }, { "1e-3", 1000000 }, { "0", 0 }, { 0 } },
	      (const char *[]){ "", "nan", "inf", "1y", "0.1ns", "1 m s", "1ms/GB", NULL });
}

TEST(a_rate_tells_bits_from_bytes)
{
	check(parse_rate,
	      (const struct unit[]){ { "100Gbps", 12500000000 }, { "100 gbps", 12500000000 },
				     { "100 Gbit/s", 12500000000 }, { "80Gb/sec", 10000000000 },
				     { "10GB", 10000000000 }, { "10 GBps", 10000000000 },
				     { "1e+05 GB/s", 100000000000000 }, { "1.5 MiB/s", 1572864 },
				     { "2 kB/s", 2000 }, { "12 bytes/sec", 12 }, { "80 bits/sec", 10 },
				     { "5 B/s", 5 }, { 0 } },
	      (const char *[]){ "100", "100G", "10gb/s", "10GBPS", "1GB/h", NULL });
}

TEST(a_count_is_whole)
{
	check(parse_count,
	      (const struct unit[]){ { "1,000", 1000 }, { "1e6", 1000000 }, { "1.5 million", 1500000 },
				     { 0 } },
	      (const char *[]){ "1.5", "1.000", "15e-1", "1x", "-1", "99999999999999999999", NULL });
}
/* clang-format on */

TEST(a_port_is_split_from_a_host_but_not_from_an_ipv6_address)
{
	static const struct {
		const char *text, *host;
		uint16_t port;
	} cases[] = {
		{ "a", "a", 7 },	{ " a.b:80\r", "a.b", 80 }, { "::1", "::1", 7 },
		{ "[::1]", "::1", 7 },	{ "[::1]:80", "::1", 80 },  { "1::80", "1::80", 7 },
		{ "a:", NULL, 0 },	{ ":80", NULL, 0 },	    { "a:65536", NULL, 0 },
		{ "[::1:80", NULL, 0 }, { "a b", NULL, 0 },	    { "a[1]", NULL, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char host[HOST_BYTES];
		uint16_t port = 7;

		assert_int_equal(parse_host_port(cases[i].text, host, &port), !!cases[i].host);
		if (!cases[i].host)
			continue;
		assert_string_equal(host, cases[i].host);
		assert_int_equal(port, cases[i].port);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_size_has_its_value_wherever_it_stands),
		cmocka_unit_test(a_size_may_be_as_printed_but_not_in_bits),
		cmocka_unit_test(a_time_is_seconds_unless_it_says_otherwise),
		cmocka_unit_test(a_rate_tells_bits_from_bytes),
		cmocka_unit_test(a_count_is_whole),
		cmocka_unit_test(a_port_is_split_from_a_host_but_not_from_an_ipv6_address),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
