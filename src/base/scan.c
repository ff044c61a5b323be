/* Reading the lists that settings hold. */
#include "base/scan.h"

#include <string.h>

#include "base/clock.h"

#define WHITE_SPACE " \t\r\n"
#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define EXPONENT_MAX 99
#define MINUTE_NS (60 * NS_PER_S)
#define HOUR_NS (60 * MINUTE_NS)

/* clang-format off */
const struct unit size_units[] = {
	{ "KiB Ki kib K", 1ULL << 10 },	{ "kB KB kb k", 1000 },
	{ "MiB Mi mib M", 1ULL << 20 },	{ "MB mb m", 1000000 },
	{ "GiB Gi gib G", 1ULL << 30 },	{ "GB gb g", 1000000000 },
	{ "TiB Ti tib T", 1ULL << 40 },	{ "TB tb t", 1000000000000 },
	{ "B byte bytes", 1 }, { "", 1 }, { 0 },
};

/* The micro sign, and the Greek letter that looks the same. */
const struct unit time_units[] = {
	{ "ns nsec", 1 },
	{ "us usec \xc2\xb5s \xce\xbcs", NS_PER_US },
	{ "ms msec", NS_PER_MS },
	{ "s S sec secs second seconds", NS_PER_S },
	{ "m M min mins minute minutes", MINUTE_NS },
	{ "h H hour hours", HOUR_NS },
	{ "d D day days", 24 * HOUR_NS },
	{ 0 },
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
	size_t length = strspn(*text, LETTERS DIGITS "_-");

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

void scan_space(const char **text)
{
	/* A page or a word processor puts the last three between a number and its unit. */
	do
		*text += strspn(*text, WHITE_SPACE);
	while (scan_word(text, "\xc2\xa0") || scan_word(text, "\xe2\x80\xaf") ||
	       scan_word(text, "\xe2\x80\x89"));
}

/* The number is `*digits` times ten to the `*exponent`. */
static bool read_decimal(const char **text, uint64_t *digits, int *exponent)
{
	bool may_be_grouped = **text != '0' && strspn(*text, DIGITS) <= 3;
	bool has_whole = strspn(*text, DIGITS);
	const char *rest;
	uint64_t power;

	if (has_whole && !read_digits(text, digits))
		return false;
	while (has_whole && may_be_grouped && **text == ',' && strspn(*text + 1, DIGITS) == 3) {
		++*text;
		if (!read_digits(text, digits))
			return false;
	}
	if (scan_word(text, ".") && strspn(*text, DIGITS)) {
		*exponent = -(int)read_digits(text, digits);
		if (!*exponent)
			return false;
	} else if (!has_whole) {
		return false;
	}
	rest = *text;
	if (scan_word(&rest, "e") || scan_word(&rest, "E")) {
		bool is_negative = !scan_word(&rest, "+") && scan_word(&rest, "-");

		if (!scan_number(&rest, 0, EXPONENT_MAX, &power))
			return false;
		*exponent += is_negative ? -(int)power : (int)power;
		*text = rest;
	}
	return true;
}

static bool read_unit(const char **text, const struct unit *unit, uint64_t *size)
{
	for (; unit->name; unit++)
		for (const char *name = unit->name;; name++) {
			size_t length = strcspn(name, " ");

			if (!strncmp(*text, name, length) && !strspn(*text + length, LETTERS "/")) {
				*text += length;
				*size = unit->size;
				return true;
			}
			name += length;
			if (!*name)
				break;
		}
	return false;
}

bool scan_amount(const char **text, const struct unit *units, uint64_t most, uint64_t *amount)
{
	uint64_t digits = 0, size = 0;
	unsigned __int128 product;
	int exponent = 0;

	if (!read_decimal(text, &digits, &exponent))
		return false;
	scan_space(text);
	if (!read_unit(text, units, &size) && digits)
		return false;
	product = (unsigned __int128)digits * size;
	for (; exponent > 0 && product <= most; exponent--)
		product *= 10;
	for (; exponent < 0; exponent++)
		product /= 10;
	*amount = (uint64_t)product;
	/* Zero often means "no limit", which a small fraction does not ask for. */
	return product <= most && (product || !digits);
}

bool scan_list(const char *text, bool (*scan_item)(const char **text, void *result), void *result)
{
	do {
		scan_space(&text);
		if (!scan_item(&text, result))
			return false;
		scan_space(&text);
	} while (scan_word(&text, ","));
	return !*text;
}
