/* `adverb keygen`: makes the key of a server. */
#include <adverb/server.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/remote.h"

/* A failure shows when the key is written. */
static void make_directories(const char *file)
{
	char *path = cli_format("%s", file);

	for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	free(path);
}

int keygen_main(int argc, char **argv)
{
	static const struct usage usage = {
		.operands = "[FILE]",
		.description = "Writes a new key to FILE, which only you can read. Give the server "
			       "and each client\n"
			       "a copy, with --key. Where a key is needed and none is given, they "
			       "all use the\n"
			       "default FILE: $ADVERB_KEY, or else ~/.config/adverb/key.",
		.mixes = true,
		.has_no_settings = true,
	};
	char **operands = options_parse(&usage, argv);
	const char *path = *operands ? NULL : adv_key_default_path();

	(void)argc;
	if (path)
		make_directories(path);
	require_success(adv_key_generate(path ?: only_operand(operands, "file for the key")));
	if (path)
		cli_put_line(stdout, path);
	return EXIT_SUCCESS;
}
