/*
 * Reading the lists that settings hold. Each function moves `*text` past what it has read. None
 * uses strtod, which follows the locale of whatever program we are in.
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct unit {
	const char *name; /* its spellings, with spaces between; empty for a bare number */
	uint64_t size;
};

/*
 * The units of every size that a user gives. Bare letters are as in qperf: a capital is a power of
 * 1,024, and a small one a power of 1,000.
 */
extern const struct unit size_units[];
/* In nanoseconds. A bare number is none of them. */
extern const struct unit time_units[];

void scan_space(const char **text);

bool scan_word(const char **text, const char *word);

/* Reads a name of letters, digits, dashes and underscores, if it is this one in either case. */
bool scan_name(const char **text, const char *name);

bool scan_number(const char **text, uint64_t least, uint64_t most, uint64_t *number);

/*
 * A number, as in 1.5, .5, 1e3 or 65,536, and then one of the units, which end with a NULL name.
 * Space may stand between the two, and zero needs no unit.
 */
bool scan_amount(const char **text, const struct unit *units, uint64_t most, uint64_t *amount);

/* Whether all of `text` is items with commas, and perhaps white space, between them. */
bool scan_list(const char *text, bool (*scan_item)(const char **text, void *result), void *result);
