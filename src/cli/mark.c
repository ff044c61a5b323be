/* `adverb mark`. */
#include <stdlib.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/remote.h"

static struct {
	const char *pin, *unpin, *bad, *good;
	struct connection connection;
} given;

static const struct own_option options[] = {
	{ "pin", NULL, "let nothing remove it, not even the server's --keep", &given.pin },
	{ "unpin", NULL, "undo --pin", &given.unpin },
	{ "bad", NULL, "never restore it as the latest; its number may be saved again",
	  &given.bad },
	{ "good", NULL, "undo --bad", &given.good },
	CONNECTION_OPTIONS(given.connection),
};

static const struct usage usage = {
	.operands = "HOST[:PORT]:@JOB/NUMBER...",
	.description = "Marks checkpoints that `adverb serve` holds. `adverb ls` shows the marks.",
	.options = options,
	.option_count = ARRAY_SIZE(options),
	.mixes = true,
};

int mark_main(int argc, char **argv)
{
	char **operands = options_parse(&usage, argv);
	uint32_t set =
		(given.pin ? ADV_CHECKPOINT_PINNED : 0) | (given.bad ? ADV_CHECKPOINT_BAD : 0);
	uint32_t clear =
		(given.unpin ? ADV_CHECKPOINT_PINNED : 0) | (given.good ? ADV_CHECKPOINT_BAD : 0);
	struct place place = places_require(operands);
	int exit_code = EXIT_SUCCESS;
	struct adv_store *store;

	(void)argc;
	if (!(set | clear) || set & clear)
		cli_fail(EXIT_USAGE, "give --pin or --unpin, or --bad or --good");
	for (size_t i = 0; operands[i] && place_parse(operands[i], &place); i++)
		if (place.number == ADV_CHECKPOINT_LATEST || place.member)
			cli_fail(EXIT_USAGE, "'%s' is not one checkpoint; write HOST:@JOB/NUMBER",
				 operands[i]);
	store = remote_connect(&given.connection, &place);
	for (size_t i = 0; operands[i] && place_parse(operands[i], &place); i++)
		exit_code = checkpoint_exit_code(
				    adv_checkpoint_mark(store, place.job, place.number, set, clear))
				    ?: exit_code;
	remote_close(store);
	return exit_code;
}
