/* `adverb env`: prints the variables that `adverb run` would set. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/json_text.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/preload.h"

/*
 * A Dockerfile cannot quote a newline, and a quoted escape sequence still reaches the terminal.
 * Everything is checked before anything is printed, so that `eval` gets all or nothing.
 */
static void refuse_control_characters(const char *const *names)
{
	for (; *names; names++)
		for (const char *at = getenv(*names); at && *at; at++)
			if (iscntrl((unsigned char)*at))
				cli_fail(EXIT_FAILURE,
					 "%s would hold a control character ('%s'); "
					 "remove it, or use --json",
					 *names, getenv(*names));
}

static void print_sh(const char *const *names)
{
	refuse_control_characters(names);
	for (; *names; names++) {
		printf("export %s='", *names);
		for (const char *at = getenv(*names); at && *at; at++) {
			if (*at == '\'')
				fputs("'\\''", stdout);
			else
				putchar(*at);
		}
		puts("'");
	}
}

static void print_dockerfile(const char *const *names)
{
	refuse_control_characters(names);
	for (; *names; names++) {
		printf("ENV %s=\"", *names);
		for (const char *at = getenv(*names); at && *at; at++) {
			if (strchr("\"\\$", *at))
				putchar('\\');
			putchar(*at);
		}
		puts("\"");
	}
}

static void print_json(const char *const *names)
{
	json_t *object = json_object();

	for (; *names; names++)
		if (json_object_set_new(object, *names, json_string(getenv(*names))))
			cli_fail(EXIT_FAILURE, "%s is not UTF-8, as JSON needs; use --format sh",
				 *names);
	json_print(object);
}

static const struct format {
	const char *name;
	void (*print)(const char *const *names);
} formats[] = {
	{ "sh", print_sh },
	{ "dockerfile", print_dockerfile },
	{ "json", print_json },
};

int env_main(int argc __attribute__((unused)), char **argv)
{
	const char *format = "sh";
	const struct own_option options[] = {
		{ "format", "FORMAT", "sh (the default), dockerfile or json", &format },
		{ "json", NULL, "the same as --format json", &format },
	};
	const struct usage usage = {
		.description = "Prints the variables that `adverb run` would set. In a shell:\n"
			       "  eval \"$(adverb env)\"",
		.options = options,
		.option_count = ARRAY_SIZE(options),
	};

	options_parse(&usage, argv);
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (!strcmp(format, formats[i].name)) {
			formats[i].print(preload_set_variables());
			return EXIT_SUCCESS;
		}
	}
	cli_fail(EXIT_USAGE, "--format must be sh, dockerfile or json, not '%s'", format);
}
