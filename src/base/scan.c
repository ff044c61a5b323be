/* Reading the lists that settings hold. */
#include "base/scan.h"

#include <string.h>

#define WHITE_SPACE " \t\r\n"

/* A name comes before those that begin it. */
/* clang-format off */
const struct unit size_units[] = {
	{ "KiB", 1ULL << 10 }, { "MiB", 1ULL << 20 }, { "GiB", 1ULL << 30 }, { "TiB", 1ULL << 40 },
	{ "kib", 1ULL << 10 }, { "mib", 1ULL << 20 }, { "gib", 1ULL << 30 }, { "tib", 1ULL << 40 },
	{ "kB", 1000 }, { "KB", 1000 }, { "MB", 1000000 }, { "GB", 1000000000 }, { "TB", 1000000000000 },
	{ "kb", 1000 }, { "mb", 1000000 }, { "gb", 1000000000 }, { "tb", 1000000000000 },
	{ "K", 1ULL << 10 }, { "M", 1ULL << 20 }, { "G", 1ULL << 30 }, { "T", 1ULL << 40 },
	{ "k", 1000 }, { "m", 1000000 }, { "g", 1000000000 }, { "t", 1000000000000 },
	{ "B", 1 }, { "", 1 }, { 0 },
};
/* clang-format on */

bool scan_word(const char **text, const char *word)
{
	bool found = !strncmp(*text, word, strlen(word));

	if (found)
		*text += strlen(word);
	return found;
}

static int lower_case(char letter)
{
	return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool scan_name(const char **text, const char *name)
{
	size_t length = strspn(*text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				      "0123456789_-");

	if (length != strlen(name))
		return false;
	for (size_t i = 0; i < length; i++)
		if (lower_case((*text)[i]) != lower_case(name[i]))
			return false;
	*text += length;
	return true;
}

/* Digits are appended to `value`; returns how many, or 0 if it overflows. */
static unsigned int read_digits(const char **text, uint64_t *value)
{
	unsigned int count = 0;

	for (; **text >= '0' && **text <= '9'; ++*text, count++)
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, (uint64_t)(**text - '0'), value))
			return 0;
	return count;
}

bool scan_number(const char **text, uint64_t least, uint64_t most, uint64_t *number)
{
	*number = 0;
	return read_digits(text, number) && *number >= least && *number <= most;
}

bool scan_amount(const char **text, const struct unit *unit, uint64_t most, uint64_t *amount)
{
	uint64_t digits = 0;
	unsigned int decimals = 0;

	if (!read_digits(text, &digits) ||
	    (scan_word(text, ".") && !(decimals = read_digits(text, &digits))))
		return false;
	while (unit->name && !scan_word(text, unit->name))
		unit++;
	if ((!unit->name && digits) || __builtin_mul_overflow(digits, unit->size, amount))
		return false;
	while (decimals--)
		*amount /= 10;
	return *amount <= most;
}

bool scan_list(const char *text, bool (*scan_item)(const char **text, void *result), void *result)
{
	do {
		text += strspn(text, WHITE_SPACE);
		if (!scan_item(&text, result))
			return false;
		text += strspn(text, WHITE_SPACE);
	} while (scan_word(&text, ","));
	return !*text;
}
