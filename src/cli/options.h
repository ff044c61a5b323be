/* The command line of a subcommand that takes the ADVERB_* settings as options. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An option that is the subcommand's own, and no setting. */
struct own_option {
	const char *name;
	const char *placeholder; /* NULL if the option takes no value */
	const char *help;
	const char **value; /* receives the value, or the name if there is none */
};

struct usage {
	const char *operands; /* as the synopsis shows them; NULL if none are allowed */
	const char *description;
	const struct own_option *options;
	size_t option_count;
	const char *letters; /* the short forms of the first options; they may be joined */
	bool mixes; /* options may follow operands, and "-" is an operand */
	bool has_no_settings; /* it uses no device */
};

/*
 * Moves each setting given as an option into its variable, checks all settings, and returns the
 * operands. Exits after --help and on wrong usage.
 */
char **options_parse(const struct usage *usage, char **argv);

/* An option's value, or 0 if it was not given. The rules are those of base/value.h. */
uint64_t option_number(const char *name, const char *value, uint64_t least, uint64_t most);
uint64_t option_size(const char *name, const char *value);
uint64_t option_time(const char *name, const char *value, uint64_t least_ns, uint64_t most_ns);

/* Exits unless there is just one, which is a `what`. */
const char *only_operand(char **operands, const char *what);
