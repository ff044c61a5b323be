/* `adverb rm`. */
#include <adverb/copy.h>
#include <stdlib.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/remote.h"

static struct {
	const char *recursive;
	struct connection connection;
} given;

static const struct own_option options[] = {
	{ "recursive", NULL, "or -r: remove a tree, or all checkpoints of a job",
	  &given.recursive },
	SSH_OPTIONS(given.connection),
	CONNECTION_OPTIONS(given.connection),
};

static const struct usage usage = {
	.operands = "PLACE...",
	.description =
		"Removes from `adverb serve`.\n\n"
		"  HOST[:PORT]:PATH         a file or pattern, and any unfinished copy to it\n"
		"  HOST[:PORT]:@JOB/NUMBER  a checkpoint",
	.options = options,
	.option_count = ARRAY_SIZE(options),
	.letters = "r",
	.mixes = true,
};

struct removal {
	struct adv_store *store;
	bool found;
	int exit_code;
};

static int remove_listed(void *context, const struct adv_checkpoint_info *checkpoint)
{
	struct removal *removal = context;

	removal->found = true;
	if (checkpoint_exit_code(
		    adv_checkpoint_remove(removal->store, checkpoint->job, checkpoint->number)))
		removal->exit_code = EXIT_FAILURE;
	return 0;
}

static int remove_path(void *store, const char *path)
{
	return adv_store_remove(store, path, given.recursive ? ADV_COPY_RECURSIVE : 0);
}

/* Returns an exit code. */
static int remove_place(struct adv_store *store, const struct place *place)
{
	struct removal removal = { .store = store };
	int error;

	if (!place->is_checkpoint)
		return remote_glob(store, place, remove_path, store) ? EXIT_SUCCESS : EXIT_FAILURE;
	if (place->number != ADV_CHECKPOINT_LATEST)
		return checkpoint_exit_code(
			adv_checkpoint_remove(store, place->job, place->number));
	error = adv_checkpoint_list(store, place->job, remove_listed, &removal);
	if (error || removal.found)
		return checkpoint_exit_code(error) ?: removal.exit_code;
	cli_note("job %s has no checkpoint", place->job);
	return EXIT_NO_CHECKPOINT;
}

int rm_main(int argc, char **argv)
{
	char **operands = options_parse(&usage, argv);
	struct place place = places_require(operands);
	int exit_code = EXIT_SUCCESS;
	struct adv_store *store;

	(void)argc;
	for (size_t i = 0; operands[i] && place_parse(operands[i], &place); i++)
		if (place.member || place.says_latest)
			cli_fail(EXIT_USAGE, "'%s' cannot be removed; write HOST:@JOB/NUMBER",
				 operands[i]);
		else if (place.is_checkpoint && place.number == ADV_CHECKPOINT_LATEST &&
			 !given.recursive)
			cli_fail(EXIT_USAGE, "'%s' is a whole job; give a number, or -r",
				 operands[i]);
	store = remote_connect(&given.connection, &place);
	for (size_t i = 0; operands[i] && place_parse(operands[i], &place); i++)
		exit_code = remove_place(store, &place) ?: exit_code;
	remote_close(store);
	return exit_code;
}
