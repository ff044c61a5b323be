/* Parses options and prints help, both from the table of settings. */
#include "cli/options.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/settings.h"
#include "base/value.h"
#include "cli/commands.h"
#include "cli/message.h"

enum { HELP_COLUMN = 20 };

static void print_option(const char *name, const char *placeholder, const char *help)
{
	int width = printf("  --%s %s", name, placeholder ? placeholder : "");

	printf("%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", help);
}

static void print_help(const struct usage *usage, const char *command)
{
	printf("Usage: adverb %s [OPTION...]", command);
	if (usage->operands)
		printf(" %s", usage->operands);
	printf("\n\n%s\n\nOptions:\n", usage->description);
	for (size_t i = 0; i < usage->option_count; i++)
		print_option(usage->options[i].name, usage->options[i].placeholder,
			     usage->options[i].help);
	for (enum setting_id id = 0; id < SETTING_COUNT && !usage->has_no_settings; id++) {
		print_option(settings[id].option, settings[id].placeholder, settings[id].help);
		printf("%*s (or set %s)\n", HELP_COLUMN, "", settings[id].variable);
	}
	print_option("help", NULL, "print this text");
}

/* Whether `word` is --NAME or --NAME=VALUE. */
static bool names_option(const char *word, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(word, "--", 2) && !strncmp(word + 2, name, length) &&
	       (!word[2 + length] || word[2 + length] == '=');
}

/* The value of the option at `*cursor`, which moves on if the value is a word of its own. */
static const char *take_value(char ***cursor, const char *placeholder)
{
	const char *word = **cursor, *equals = strchr(word, '=');

	if (equals)
		return equals + 1;
	if (!*++*cursor || !strcmp(**cursor, "--"))
		cli_fail(EXIT_USAGE, "%s needs a value: %s %s", word, word, placeholder);
	return **cursor;
}

static bool take_setting(char ***cursor)
{
	for (const struct setting *setting = settings; setting < settings + SETTING_COUNT;
	     setting++) {
		const char *value;

		if (!names_option(**cursor, setting->option))
			continue;
		value = setting->bare_value && !strchr(**cursor, '=')
				? setting->bare_value
				: take_value(cursor, setting->placeholder);
		if (!setting->accepts(value))
			cli_fail(EXIT_USAGE, "--%s must be %s, not '%s'", setting->option,
				 setting->expected, value);
		cli_set_variable(setting->variable, cli_format("%s", value));
		return true;
	}
	return false;
}

static bool take_own_option(const struct usage *usage, char ***cursor)
{
	for (size_t i = 0; i < usage->option_count; i++) {
		const struct own_option *option = &usage->options[i];

		if (!names_option(**cursor, option->name))
			continue;
		if (option->placeholder)
			*option->value = take_value(cursor, option->placeholder);
		else if (strchr(**cursor, '='))
			cli_fail(EXIT_USAGE, "--%s takes no value", option->name);
		else
			*option->value = option->name;
		return true;
	}
	return false;
}

/* As in -r, -rq, -o FILE and -oFILE. */
static bool take_letters(const struct usage *usage, char ***cursor)
{
	const char *word = **cursor;

	for (const char *at = word + 1; *at; at++) {
		const char *letter = usage->letters ? strchr(usage->letters, *at) : NULL;
		const struct own_option *option;

		if (!letter)
			return false;
		option = &usage->options[letter - usage->letters];
		*option->value = option->name;
		if (option->placeholder) {
			*option->value = at[1] ? at + 1 : take_value(cursor, option->placeholder);
			break;
		}
	}
	return word[1];
}

char **options_parse(const struct usage *usage, char **argv)
{
	const char *command = argv[0];
	const struct setting *invalid;
	size_t operands = 0; /* that came between options; they are gathered at the front */
	char **cursor;

	for (cursor = argv + 1; *cursor && (**cursor == '-' || usage->mixes); cursor++) {
		if (usage->mixes && (**cursor != '-' || !(*cursor)[1])) {
			argv[1 + operands++] = *cursor;
			continue;
		}
		if (!strcmp(*cursor, "--")) {
			cursor++;
			break;
		}
		if (!strcmp(*cursor, "--help") || !strcmp(*cursor, "-h")) {
			print_help(usage, command);
			cli_exit(EXIT_SUCCESS);
		}
		if ((usage->has_no_settings || !take_setting(&cursor)) &&
		    !take_own_option(usage, &cursor) && !take_letters(usage, &cursor))
			cli_fail(EXIT_USAGE, "unknown option '%s'; `adverb %s --help` lists them",
				 *cursor, command);
	}
	cursor = memmove(cursor - operands, argv + 1, operands * sizeof(*argv));
	if (*cursor && !usage->operands)
		cli_fail(EXIT_USAGE, "unexpected argument '%s'; see `adverb %s --help`", *cursor,
			 command);
	invalid = usage->has_no_settings ? NULL : settings_first_invalid();
	if (invalid)
		cli_fail(EXIT_USAGE, "%s must be %s, not '%s'", invalid->variable,
			 invalid->expected, getenv(invalid->variable));
	return cursor;
}

uint64_t option_number(const char *name, const char *value, uint64_t least, uint64_t most)
{
	uint64_t number = 0;

	if (value && (!parse_count(value, &number) || number < least || number > most))
		cli_fail(EXIT_USAGE,
			 "--%s must be a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
			 name, least, most, value);
	return number;
}

uint64_t option_size(const char *name, const char *value)
{
	uint64_t bytes = 0;

	if (value && (!parse_size(value, &bytes) || !bytes))
		cli_fail(EXIT_USAGE, "--%s must be a size such as 512M or 16GiB, not '%s'", name,
			 value);
	return bytes;
}

uint64_t option_time(const char *name, const char *value, uint64_t least_ns, uint64_t most_ns)
{
	uint64_t ns = 0;

	if (value && (!parse_time(value, &ns) || ns < least_ns || ns > most_ns))
		cli_fail(EXIT_USAGE,
			 "--%s must be %.10g to %.10g seconds, as in 30, 500ms or 2min, not '%s'",
			 name, (double)least_ns / NS_PER_S, (double)most_ns / NS_PER_S, value);
	return ns;
}

const char *only_operand(char **operands, const char *what)
{
	if (!operands[0] || operands[1])
		cli_fail(EXIT_USAGE, "name one %s", what);
	return operands[0];
}
