/* Parses counts, sizes, times and bandwidths. */
#include "perf/quantity.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/scan.h"

/* `endings` may follow a unit, and mean nothing. */
static bool parse(const char *text, const struct unit *units, const char *const *endings,
		  uint64_t *result)
{
	char *suffix;
	long double number = strtold(text, &suffix);

	if (suffix == text || (!isdigit((unsigned char)*text) && *text != '.'))
		return false;
	for (; units->name; units++) {
		size_t length = strlen(units->name);
		/* The little extra keeps 1.001k, which binary cannot hold, from becoming 1000. */
		long double value = number * (long double)units->size + 1e-6L;

		if (strncmp(suffix, units->name, length) != 0 || value >= 0x1p63L)
			continue;
		for (const char *const *ending = endings; *ending; ending++) {
			if (strcmp(suffix + length, *ending) != 0)
				continue;
			*result = (uint64_t)value;
			/* Zero often means "no limit", which a small fraction does not ask for. */
			return *result || number == 0;
		}
	}
	return false;
}

static const char *const no_ending[] = { "", NULL };

bool perf_parse_count(const char *text, uint64_t *count)
{
	static const struct unit units[] = { { "", 1 }, { NULL, 0 } };

	return !text[strspn(text, "0123456789")] && parse(text, units, no_ending, count);
}

bool perf_parse_size(const char *text, uint64_t *bytes)
{
	return parse(text, size_units, no_ending, bytes);
}

bool perf_parse_time(const char *text, uint64_t *ns)
{
	static const struct unit units[] = {
		{ "", NS_PER_S },
		{ "ns", 1 },
		{ "us", NS_PER_US },
		{ "ms", NS_PER_MS },
		{ "s", NS_PER_S },
		{ "S", NS_PER_S },
		{ "m", 60 * NS_PER_S },
		{ "M", 60 * NS_PER_S },
		{ "h", 3600 * NS_PER_S },
		{ "H", 3600 * NS_PER_S },
		{ "d", 86400 * NS_PER_S },
		{ "D", 86400 * NS_PER_S },
		{ NULL, 0 },
	};

	return parse(text, units, no_ending, ns);
}

bool perf_parse_bandwidth(const char *text, uint64_t *bytes_per_second)
{
	static const struct unit units[] = {
		{ "KB", 1000 },		  { "MB", 1000000 },	       { "GB", 1000000000 },
		{ "TB", 1000000000000 },  { "Kb", 1000 / 8 },	       { "Mb", 1000000 / 8 },
		{ "Gb", 1000000000 / 8 }, { "Tb", 1000000000000 / 8 }, { NULL, 0 },
	};
	static const char *const endings[] = { "", "/s", "/sec", NULL };

	return parse(text, units, endings, bytes_per_second);
}
