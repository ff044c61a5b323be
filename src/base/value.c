/* Parses whole values: counts, sizes, times, rates, percentages, and hosts with ports. */
#include "base/value.h"

#include <string.h>

#include "base/clock.h"
#include "base/scan.h"

#define PARTS_OF_A_WHOLE 1000000000

/* "100G" and "10gb/s" are left out, since people mean bits by them as often as bytes. */
#define PER_SECOND(unit) unit " " unit "/s " unit "/sec " unit "ps "
#define RATES(prefix, small, size)                                                  \
	{ PER_SECOND(prefix "B") small "B/s", 8 * (size) },                         \
	{                                                                           \
		PER_SECOND(prefix "b")                                              \
		PER_SECOND(prefix "bit")                                            \
		PER_SECOND(prefix "bits") PER_SECOND(small "bit") small "bps", size \
	}

/* clang-format off */
static const struct unit bit_rate_units[] = {
	RATES("K", "k", 1000ULL),	RATES("Ki", "ki", 1ULL << 10),
	RATES("M", "m", 1000000ULL),	RATES("Mi", "mi", 1ULL << 20),
	RATES("G", "g", 1000000000ULL),	RATES("Gi", "gi", 1ULL << 30),
	RATES("T", "t", 1000000000000ULL), RATES("Ti", "ti", 1ULL << 40),
	RATES("", "", 1ULL), { "bytes/s bytes/sec", 8 }, { 0 },
};

static const struct unit count_units[] = {
	{ "thousand", 1000 }, { "million", 1000000 }, { "billion", 1000000000 },
	{ "trillion", 1000000000000 }, { "", 1 }, { 0 },
};
/* clang-format on */

static bool parse(const char *text, const struct unit *units, uint64_t *amount)
{
	scan_space(&text);
	if (!scan_amount(&text, units, INT64_MAX, amount))
		return false;
	scan_space(&text);
	return !*text;
}

bool parse_count(const char *text, uint64_t *count)
{
	/* "1.5" is no count, and "1.000" is a thousand to half the world. */
	return (!strpbrk(text, ".-") || strpbrk(text, "tmb+")) && parse(text, count_units, count);
}

bool parse_size(const char *text, uint64_t *bytes)
{
	uint64_t exact;

	scan_space(&text);
	if (!scan_amount(&text, size_units, INT64_MAX, bytes))
		return false;
	scan_space(&text);
	/* As in "64 KiB (65,536)". */
	if (scan_word(&text, "(") && (!scan_amount(&text, count_units, INT64_MAX, &exact) ||
				      exact != *bytes || !scan_word(&text, ")")))
		return false;
	scan_space(&text);
	return !*text;
}

bool parse_time(const char *text, uint64_t *ns)
{
	return parse(text, time_units, ns) ||
	       parse(text, (const struct unit[]){ { "", NS_PER_S }, { 0 } }, ns);
}

bool parse_rate(const char *text, uint64_t *bytes_per_second)
{
	uint64_t bits = 0;
	bool valid = parse(text, bit_rate_units, &bits);

	*bytes_per_second = (bits + 7) / 8;
	return valid;
}

bool parse_percent(const char *text, double *fraction)
{
	static const struct unit units[] = { { "%", PARTS_OF_A_WHOLE / 100 },
					     { "", PARTS_OF_A_WHOLE / 100 },
					     { 0 } };
	uint64_t parts = 0;
	bool valid = parse(text, units, &parts) && parts <= PARTS_OF_A_WHOLE;

	*fraction = (double)parts / PARTS_OF_A_WHOLE;
	return valid;
}

bool parse_host_port(const char *text, char host[HOST_BYTES], uint16_t *port)
{
	const char *name;
	uint64_t number;
	bool bracketed;
	size_t length;

	scan_space(&text);
	bracketed = scan_word(&text, "[");
	name = text;
	/* With two colons it is an IPv6 address, whose last part is no port. */
	length = strcspn(name, bracketed || strchr(name, ':') != strrchr(name, ':') ? "[] \t\r\n"
										    : "[] \t\r\n:");
	text += length;
	if (!length || length >= HOST_BYTES || (bracketed && !scan_word(&text, "]")))
		return false;
	if (scan_word(&text, ":")) {
		if (!scan_number(&text, 0, UINT16_MAX, &number))
			return false;
		*port = (uint16_t)number;
	}
	*(char *)mempcpy(host, name, length) = '\0';
	scan_space(&text);
	return !*text;
}
