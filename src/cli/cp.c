/* `adverb cp`. */
#include <adverb/copy.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/json_text.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/progress_bar.h"
#include "cli/remote.h"

static struct {
	const char *recursive, *quiet, *progress, *json, *rank, *ranks, *attempt;
	struct connection connection;
} given;

static const struct own_option options[] = {
	{ "recursive", NULL, "or -r: copy directories and all that they hold", &given.recursive },
	{ "quiet", NULL, "or -q: show no progress", &given.quiet },
	{ "progress", NULL, "show progress, even if not to a terminal", &given.progress },
	{ "json", NULL, "print what was copied, as JSON", &given.json },
	{ "rank", "N", "of a checkpoint: the one to save or restore; default 0", &given.rank },
	{ "ranks", "N", "how many save the checkpoint; default 1", &given.ranks },
	{ "attempt", "N", "the same for all ranks, and new after each restart", &given.attempt },
	CONNECTION_OPTIONS(given.connection),
};

static const struct usage usage = {
	.operands = "SOURCE... DEST",
	.description =
		"Copies to or from `adverb serve`, and ends once all is on disk. Run it again to\n"
		"resume. One side is on the server, and the other is local paths or '-'.\n\n"
		"  HOST[:PORT]:PATH         a file or directory; HOST may be empty for this host\n"
		"  HOST[:PORT]:@JOB         the job's next checkpoint, or its latest\n"
		"  HOST[:PORT]:@JOB/NUMBER  that checkpoint",
	.options = options,
	.option_count = ARRAY_SIZE(options),
	.letters = "rq",
	.mixes = true,
};

struct order {
	char **sources;
	const char *destination;
	bool to_server;
	struct place place;
	struct adv_checkpoint_options checkpoint;
	struct adv_copy_options copy;
	struct progress_bar bar;
};

static void read_operands(struct order *order, char **operands)
{
	struct place place;
	size_t count = 0;

	while (operands[count])
		count++;
	if (count < 2)
		cli_fail(EXIT_USAGE, "name a source and a destination; see `adverb cp --help`");
	order->destination = operands[count - 1];
	order->sources = operands;
	operands[--count] = NULL;
	order->to_server = place_parse(order->destination, &order->place);
	if (!order->to_server)
		order->place = places_require(operands);
	for (size_t i = 0; i < count; i++) {
		if (!place_parse(operands[i], &place))
			continue;
		if (order->to_server)
			cli_fail(EXIT_USAGE,
				 "'%s' and '%s' are both on a server; put ./ before a local name "
				 "that has a colon",
				 operands[i], order->destination);
		if (place.is_checkpoint && count > 1)
			cli_fail(EXIT_USAGE, "a checkpoint must be the only source");
		operands[i] = (char *)place.path;
	}
}

static void read_options(struct order *order)
{
	order->checkpoint =
		*ADV_OPTIONS(adv_checkpoint_options,
			     .attempt = option_number("attempt", given.attempt, 1, INT64_MAX),
			     .rank = (uint32_t)option_number("rank", given.rank, 0, (1U << 20) - 1),
			     .ranks = (uint32_t)option_number("ranks", given.ranks, 1, 1U << 20));
	order->copy = *ADV_OPTIONS(adv_copy_options, .on_progress = progress_bar_update,
				   .context = &order->bar,
				   .flags = given.recursive ? ADV_COPY_RECURSIVE : 0);
	if ((given.rank || given.ranks || given.attempt) && !order->place.is_checkpoint)
		cli_fail(EXIT_USAGE,
			 "--rank, --ranks and --attempt are for a checkpoint: HOST:@JOB");
	if (given.json && !strcmp(order->destination, "-"))
		cli_fail(EXIT_USAGE, "--json and the data cannot both go to standard output");
}

static int save(struct order *order, struct adv_store *store, struct adv_checkpoint **checkpoint)
{
	int error = adv_checkpoint_begin(store, order->place.job, order->place.number,
					 &order->checkpoint, checkpoint);

	if (error || (error = adv_copy_to_checkpoint(
			      *checkpoint, (const char *const *)order->sources, &order->copy)))
		return error;
	return adv_checkpoint_commit(*checkpoint);
}

static int restore(struct order *order, struct adv_store *store, struct adv_checkpoint **checkpoint)
{
	int error = adv_checkpoint_open(store, order->place.job, order->place.number,
					&order->checkpoint, checkpoint);
	const struct adv_checkpoint_info *info;

	if (error)
		return error;
	info = adv_checkpoint_query(*checkpoint);
	if (info->fallback)
		cli_note("falling back to checkpoint %" PRIu64 ": %s", info->number,
			 info->fallback);
	if (info->ranks > 1 && !given.rank)
		cli_fail(EXIT_FAILURE, "the checkpoint has %u ranks; choose one with --rank",
			 info->ranks);
	return adv_copy_from_checkpoint(*checkpoint, order->checkpoint.rank, order->destination,
					&order->copy);
}

static int carry_out(struct order *order, struct adv_store *store,
		     struct adv_checkpoint **checkpoint)
{
	const char *const *sources = (const char *const *)order->sources;

	if (order->place.is_checkpoint)
		return (order->to_server ? save : restore)(order, store, checkpoint);
	if (order->to_server)
		return adv_copy_to_store(store, sources, order->place.path, &order->copy);
	return adv_copy_from_store(store, sources, order->destination, &order->copy);
}

static void print_json(const struct adv_copy_progress *done, const struct adv_checkpoint_info *info)
{
	json_t *result =
		json_pack("{sI sI sI}", "files", (json_int_t)done->files_done, "bytes",
			  (json_int_t)done->bytes_done, "bytes_sent", (json_int_t)done->bytes_sent);

	if (info) {
		json_set_text(result, "job", info->job);
		json_object_update_new(
			result, json_pack("{sI sb sb}", "number", (json_int_t)info->number,
					  "complete", info->state & ADV_CHECKPOINT_COMPLETE,
					  "in_memory", info->state & ADV_CHECKPOINT_IN_MEMORY));
	}
	json_print(result);
}

static void report(const struct order *order, const struct adv_checkpoint_info *info)
{
	if (info && order->to_server && info->state & ADV_CHECKPOINT_IN_MEMORY)
		cli_note("the server holds this checkpoint in memory: it is not on disk");
	if (given.json) {
		print_json(&order->bar.last, info);
	} else if (info && strcmp(order->destination, "-") != 0) {
		char *name = cli_format("@%s/%" PRIu64, info->job, info->number);

		cli_put_line(stdout, name);
		free(name);
	}
}

int cp_main(int argc, char **argv)
{
	struct adv_checkpoint *checkpoint = NULL;
	struct order order = { 0 };
	struct adv_store *store;
	int error;

	(void)argc;
	read_operands(&order, options_parse(&usage, argv));
	read_options(&order);
	store = remote_connect(&given.connection, &order.place);
	progress_bar_start(&order.bar, !given.quiet && (given.progress || isatty(STDERR_FILENO)));
	error = carry_out(&order, store, &checkpoint);
	progress_bar_end(&order.bar);
	if (error)
		cli_note("%s", adv_last_error());
	else
		report(&order, checkpoint ? adv_checkpoint_query(checkpoint) : NULL);
	adv_checkpoint_close(checkpoint);
	adv_store_close(store);
	return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
